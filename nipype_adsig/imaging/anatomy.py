"""From a T1-weighted scan to its brain mask, hippocampus and amygdala."""

from dataclasses import dataclass
from functools import partial

import nibabel as nib
import numpy as np

from nipype_adsig.imaging.atlas import carry_regions, temporal_atlas, temporal_grid
from nipype_adsig.imaging.bias import correct_bias
from nipype_adsig.imaging.deform import deform
from nipype_adsig.imaging.grids import Grid, from_ras, resample, to_ras, values
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.quality import Placement, check_regions, first_passing
from nipype_adsig.imaging.templates import load_brain_mask, load_template


@dataclass(frozen=True)
class Anatomy(Placement):
    """A placement, with the bias-corrected scan and its brain mask on the same grid."""

    corrected: nib.Nifti1Image
    mask: nib.Nifti1Image


def preprocess_t1w(t1w: nib.Nifti1Image) -> Anatomy:
    """Raises :class:`UnusableScanError` if no route passes the quality gate."""
    return first_passing(
        {"template": partial(_attempt, t1w, False), "template, wide search": partial(_attempt, t1w, True)}
    )


def _attempt(t1w: nib.Nifti1Image, wide: bool, route: str) -> Anatomy:
    image = to_ras(t1w)
    affine = find_brain(image, wide)
    brain = Grid.of(load_brain_mask()).moved(affine).image(values(load_brain_mask()))
    corrected = correct_bias(image, brain)
    mask = resample(brain, Grid.of(image), order=0) > 0
    grid = temporal_grid(1.0)
    warp = deform(
        grid, resample(corrected, grid.moved(affine)), resample(load_template(), grid), "40x30x15", (1.7, 0.7)
    )
    regions = carry_regions(temporal_atlas(), Grid.of(image), affine, warp)
    if regions.any():
        regions[values(corrected) < 0.65 * np.median(values(corrected)[regions > 0])] = 0
    quality = check_regions(corrected, Grid.of(image).image(regions), affine, route)
    return Anatomy(
        from_ras(regions, t1w), affine, quality, from_ras(values(corrected), t1w), from_ras(mask, t1w)
    )
