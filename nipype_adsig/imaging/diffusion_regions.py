"""Placing the hippocampus and amygdala on diffusion maps."""

from functools import partial
from typing import NamedTuple

import nibabel as nib
import numpy as np
from scipy import ndimage

from nipype_adsig.imaging.affine import correlation, register_points
from nipype_adsig.imaging.atlas import (
    LEAST_CHANCE,
    carry_regions,
    filled_template,
    temporal_atlas,
    temporal_grid,
)
from nipype_adsig.imaging.contrast import t1w_like
from nipype_adsig.imaging.deform import deform
from nipype_adsig.imaging.grids import Grid, from_ras, resample, sample, shrink, smooth, to_ras, values
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.quality import Placement, check_regions, first_passing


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
        {"": partial(_attempt, anatomy, t1w, False), ", wide search": partial(_attempt, anatomy, t1w, True)}
    )


class _Source(NamedTuple):
    """What regions are carried from, in template space, and the matrix from there to the maps."""

    image: nib.Nifti1Image
    probabilities: dict[int, nib.Nifti1Image]
    affine: np.ndarray


def _attempt(anatomy: nib.Nifti1Image, t1w: OwnT1w | None, wide: bool, suffix: str) -> Placement:
    """Carry the regions from each source, and keep the best match that passes the gate."""
    image = to_ras(anatomy)
    affine = find_brain(image, wide)
    sources = {"template": _Source(filled_template(), temporal_atlas(), affine)}
    if t1w is not None:
        sources["own T1w"] = _own_source(t1w, image, affine)
    carried = {name + suffix: (*_carry(source, image), source.affine) for name, source in sources.items()}

    def checked(route: str) -> Placement:
        match, labels, matrix = carried[route]
        regions = from_ras(labels, anatomy)
        quality = check_regions(anatomy, regions, matrix, route)
        return Placement(regions, matrix, {**quality, "match": round(match, 4)})

    return first_passing(dict.fromkeys(sorted(carried, key=lambda route: -carried[route][0]), checked))


def _own_source(t1w: OwnT1w, image: nib.Nifti1Image, affine: np.ndarray) -> _Source:
    corrected, mask, regions = (to_ras(each) for each in t1w[:3])
    to_template = np.linalg.inv(t1w.affine)
    brain = Grid.of(corrected).moved(to_template).image(values(corrected) * (values(mask) > 0))
    brain = smooth(shrink(brain, 2.0), 1.0)
    points = Grid.of(brain).points(ndimage.binary_dilation(values(brain) > 0.1 * values(brain).max()))[::23]
    refined = register_points(smooth(image, 1.0), points, sample(brain, points), affine, stiffness=0.2)[0]
    box = temporal_grid(1.0)
    labels = resample(regions, box.moved(t1w.affine), order=0)
    return _Source(brain, {label: smooth(box.image(labels == label), 0.8) for label in temporal_atlas()}, refined)


def _carry(source: _Source, image: nib.Nifti1Image) -> tuple[float, np.ndarray]:
    """How well the deformed source matches around the regions, and the labels that it gives."""
    box = temporal_grid(2.0)
    fixed = resample(image, box.moved(source.affine), mode="nearest")
    warp = deform(box, fixed, resample(source.image, box), "30x30", (2.0, 0.7))
    around = ndimage.maximum_filter(sum(resample(each, box) for each in temporal_atlas().values()) > 0.5, 7)
    match = correlation(fixed[around], warp.pull(source.image)[around])
    return match, carry_regions(source.probabilities, Grid.of(image), source.affine, warp, LEAST_CHANCE)
