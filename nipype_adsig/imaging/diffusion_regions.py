"""Placing the hippocampus and amygdala on diffusion maps."""

from functools import partial
from typing import NamedTuple

import nibabel as nib
import numpy as np

from nipype_adsig.imaging.atlas import carry_regions, temporal_atlas, temporal_grid
from nipype_adsig.imaging.contrast import t1w_like
from nipype_adsig.imaging.deform import deform
from nipype_adsig.imaging.grids import Grid, from_ras, resample, to_ras
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.quality import Placement, check_regions, first_passing
from nipype_adsig.imaging.templates import load_template


class OwnT1w(NamedTuple):
    """The same person's preprocessed T1-weighted scan."""

    corrected: nib.Nifti1Image
    mask: nib.Nifti1Image
    regions: nib.Nifti1Image
    affine: np.ndarray


def place_regions(
    fa: nib.Nifti1Image, md: nib.Nifti1Image, mask: nib.Nifti1Image | None = None, t1w: OwnT1w | None = None
) -> Placement:
    """Raises :class:`UnusableScanError` if no route passes the quality gate."""
    anatomy = t1w_like(fa, md, mask)
    return first_passing(
        {
            "template": partial(_attempt, anatomy, False),
            "template, wide search": partial(_attempt, anatomy, True),
        }
    )


def _attempt(anatomy: nib.Nifti1Image, wide: bool, route: str) -> Placement:
    image = to_ras(anatomy)
    affine = find_brain(image, wide)
    grid = temporal_grid(2.0)
    warp = deform(
        grid, resample(image, grid.moved(affine)), resample(load_template(), grid), "30x30", (2.0, 0.7)
    )
    regions = from_ras(carry_regions(temporal_atlas(), Grid.of(image), affine, warp), anatomy)
    return Placement(regions, affine, check_regions(anatomy, regions, affine, route))
