"""Placing the hippocampus and amygdala on diffusion maps, and with them the other regions that a T1 scan outlined."""

from functools import partial
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

from nipype_adsig.core.regions import LABEL_TYPE
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.affine import FEWEST_POINTS, correlation, register_points
from nipype_adsig.imaging.atlas import (
    LEAST_CHANCE,
    carry_regions,
    filled_template,
    temporal_atlas,
    temporal_grid,
)
from nipype_adsig.imaging.deform import Warp, deform
from nipype_adsig.imaging.diffusion.contrast import t1w_like
from nipype_adsig.imaging.diffusion.gate import check_maps
from nipype_adsig.imaging.gate import Quality, first_passing, flagged, merge_quality
from nipype_adsig.imaging.grids import Grid, detail, from_ras, resample, sample, shrink, smooth, to_ras, values
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.quality import Placement, check_pose, check_regions
from nipype_adsig.imaging.segmenter.box import OUTLINED

# Thicker slices show less of the hippocampus than the template does.
COARSEST_T1W_MM = 2.5
# The folds of a whole brain correlated 0.75 or more with the same person's, and mostly under 0.5 with another's.
LEAST_LIKENESS = 0.55


class OwnT1w(NamedTuple):
    """The same person's preprocessed T1-weighted scan."""

    corrected: nib.Nifti1Image
    mask: nib.Nifti1Image
    regions: nib.Nifti1Image
    affine: np.ndarray


def place_regions(
    fa: nib.Nifti1Image,
    md: nib.Nifti1Image,
    mask: nib.Nifti1Image | None = None,
    t1w: OwnT1w | None = None,
    overrule: str = "",
) -> Placement:
    """Raises :class:`UnusableScanError` if no route passes the quality gate.

    The regions come from the T1 scan if it is fine enough and shows the same brain, else from the template. A contest
    between the two would be decided by atrophy, and the route would then tell the diagnosis.
    """
    anatomy = t1w_like(fa, md, mask, adapt=True)
    if t1w is not None and voxel_sizes(t1w.corrected.affine).max() > COARSEST_T1W_MM:
        t1w = None
    attempt = partial(_attempt, anatomy, t1w)
    try:
        return first_passing({"": partial(attempt, False), ", wide search": partial(attempt, True)}, overrule)
    except UnusableScanError as error:
        error.images |= {"FA": fa, "MD": md}
        raise


class _Source(NamedTuple):
    """What regions are carried from, in template space, and the matrix from there to the maps."""

    image: nib.Nifti1Image
    probabilities: dict[int, nib.Nifti1Image]
    affine: np.ndarray


def _attempt(anatomy: nib.Nifti1Image, t1w: OwnT1w | None, wide: bool, suffix: str, overrule: str) -> Placement:
    """Carry the regions from one source after the other, until they pass the gate."""
    image = to_ras(anatomy)
    affine = find_brain(image, wide)
    own = "own T1w" + suffix
    sources = {}
    if t1w is not None and _likeness(source := _own_source(t1w, image, affine), image) >= LEAST_LIKENESS:
        sources[own] = source
    sources["template" + suffix] = _Source(filled_template(), temporal_atlas(), affine)

    def checked(route: str, overrule: str) -> Placement:
        match, warp = _fit_warp(sources[route], image)
        matrix = sources[route].affine
        labels = carry_regions(sources[route].probabilities, Grid.of(image), matrix, warp, LEAST_CHANCE)
        regions = from_ras(labels, anatomy)
        found: Quality = {"route": route, "match": round(match, 4)}
        try:
            # A hole also spoils the fit, and is the better reason to give; but it means nothing in a wrong pose.
            check_pose(image, matrix, overrule)
            # In the maps' own pose, so that the limits mean the same on both routes.
            found |= check_maps(anatomy, regions, affine, overrule)
            quality = merge_quality(check_regions(anatomy, regions, matrix, route, overrule), found)
        except UnusableScanError as error:
            error.quality = found | error.quality
            error.images["regions"] = regions
            raise
        if t1w is not None and route != own:
            quality = flagged(quality, "the T1 scan does not fit the diffusion maps, and was not used")
        elif t1w is not None:
            # After the gate, whose limits are for the hippocampus and amygdala.
            regions = from_ras(np.where(labels, labels, _further_labels(t1w, image, matrix, warp)), anatomy)
        return Placement(regions, matrix, quality)

    return first_passing(dict.fromkeys(sources, checked), overrule)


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


def _likeness(source: _Source, image: nib.Nifti1Image) -> float:
    """The correlation of fine detail over the whole brain, before any deformation."""
    brain = ndimage.binary_fill_holes(values(source.image) > 0.1 * values(source.image).max())
    points = Grid.of(source.image).points(ndimage.binary_erosion(brain, iterations=5))[::7]
    points = points[sample(image, apply_affine(source.affine, points), order=0) > 0]
    if len(points) < FEWEST_POINTS:
        return 0.0
    found = sample(detail(shrink(image, 2.0), 1.5, 5.0), apply_affine(source.affine, points))
    return correlation(found, sample(detail(source.image, 1.0, 5.0), points))


def _further_labels(t1w: OwnT1w, image: nib.Nifti1Image, affine: np.ndarray, warp: Warp) -> np.ndarray:
    """The segmenter's other regions, at those voxels of the maps that have a value."""
    grid = Grid.of(image)
    points = warp(apply_affine(np.linalg.inv(affine), grid.points(values(image) > 0)))
    found = sample(t1w.regions, apply_affine(t1w.affine, points), order=0)
    labels = np.zeros(grid.shape, LABEL_TYPE)
    labels[values(image) > 0] = found * np.isin(found, OUTLINED.further.labels)
    return labels


def _fit_warp(source: _Source, image: nib.Nifti1Image) -> tuple[float, Warp]:
    """How well the deformed source matches around the regions, and its deformation."""
    box = temporal_grid(2.0)
    fixed = resample(image, box.moved(source.affine), mode="nearest")
    # A slab often ends just under the temporal lobes, and what lies beyond must not pull on them.
    seen = Grid.of(image).covers(box.moved(source.affine))
    cut = seen.any() and not seen.all()
    warp = deform(box, fixed, resample(source.image, box), "30x15", (2.0, 0.7), seen if cut else None)
    around = ndimage.maximum_filter(sum(resample(each, box) for each in temporal_atlas().values()) > 0.5, 7)
    match = correlation(fixed[around], warp.pull(source.image)[around])
    return match, warp
