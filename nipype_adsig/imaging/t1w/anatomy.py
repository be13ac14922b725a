"""From a T1-weighted scan to its brain mask, and the outlines and volumes of its medial temporal regions."""

from collections.abc import Iterator
from functools import cache, partial

import nibabel as nib
import numpy as np
from scipy import ndimage

from nipype_adsig.core.regions import HIPPOCAMPUS
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.gate import Quality, judge, rounded
from nipype_adsig.imaging.grids import (
    Grid,
    from_ras,
    largest_component,
    resample,
    resample_mask,
    sample,
    shrink,
    smooth,
    to_ras,
    values,
    within,
)
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.quality import Anatomy, check_regions
from nipype_adsig.imaging.segmenter.box import OUTLINED
from nipype_adsig.imaging.segmenter.outlines import Outline, label_image, segment
from nipype_adsig.imaging.segmenter.parts import part_volumes
from nipype_adsig.imaging.t1w.bias import pose_and_unbias
from nipype_adsig.imaging.t1w.gate import first_usable
from nipype_adsig.imaging.t1w.limits import OUTLINES
from nipype_adsig.imaging.t1w.mp2rage import without_noisy_background
from nipype_adsig.imaging.templates import load_brain_mask


def preprocess_t1w(t1w: nib.Nifti1Image, unbias: bool = True, overrule: str = "") -> Anatomy:
    """Raises :class:`UnusableScanError` if no route passes the quality gate."""
    t1w = without_noisy_background(t1w)
    if values(t1w).min() < 0:
        lowest, highest = np.percentile(values(t1w), [1, 99])
        if lowest < -0.2 * abs(highest):
            reason = "the intensities are far below zero, so tissues cannot be told apart"
            raise UnusableScanError("quality", reason, images={"T1w": t1w})
    attempt = partial(_attempt, t1w, unbias)
    routes = {"segmenter": partial(attempt, False), "segmenter, wide search": partial(attempt, True)}
    return first_usable(t1w, routes, overrule)


def _attempt(t1w: nib.Nifti1Image, unbias: bool, wide: bool, route: str, overrule: str) -> Anatomy:
    image = to_ras(t1w)
    affine, corrected, correction = pose_and_unbias(image, partial(find_brain, wide=wide), unbias)
    outlines = segment(image, affine)
    regions = label_image(outlines, Grid.of(image))
    of_outlines = _predicted_quality(outlines) | _brightness(corrected, outlines)
    quality = check_regions(corrected, regions, affine, route, overrule, of_outlines) | {"bias_correction": correction}
    quality = judge(OUTLINES, quality, overrule, images={"regions": regions})
    mask = mask_brain(corrected, affine) | (values(regions) > 0)
    return Anatomy(
        regions=from_ras(values(regions), t1w),
        affine=affine,
        quality=quality,
        corrected=from_ras(values(corrected), t1w),
        mask=from_ras(mask, t1w),
        volumes=_volumes(outlines, affine),
    )


def _predicted_quality(outlines: dict[int, Outline]) -> Quality:
    """Of the worse hippocampus, and of each outline. Thin regions read low even when sound, so they judge no scan."""
    worst = min(outlines[label].agreement for label in HIPPOCAMPUS.labels.values())
    each = {f"{region.part_name(side)}_quality": outlines[label].agreement for region, side, label in OUTLINED.parts}
    return rounded({"outline_quality": worst} | each)


def _brightness(image: nib.Nifti1Image, outlines: dict[int, Outline]) -> Quality:
    """Of the darker hippocampus over the brighter amygdala. Both are grey matter, so it is near 1 in any contrast."""

    def medians(region: str) -> Iterator[float]:
        for label in OUTLINED[region].labels.values():
            soft = outlines[label].soft
            if len(points := Grid.of(soft).points(values(soft) > 0.5)):
                yield float(np.median(sample(image, points, order=0)))

    hippocampus = min(medians("hippocampus"), default=None)
    amygdala = max(medians("amygdala"), default=0)
    return rounded({"outline_brightness": hippocampus / amygdala}) if hippocampus is not None and amygdala > 0 else {}


def _volumes(outlines: dict[int, Outline], affine: np.ndarray) -> dict[str, float]:
    volumes = {f"{region.part_name(side)}_mm3": outlines[label].volume_mm3 for region, side, label in OUTLINED.parts}
    for side, label in HIPPOCAMPUS.labels.items():
        for part, volume in part_volumes(outlines[label].soft, affine).items():
            volumes[f"{HIPPOCAMPUS.part_name(side)}_{part}_mm3"] = volume
    return volumes


@cache
def _expected_brain() -> tuple[Grid, np.ndarray, np.ndarray]:
    """A grid of 2 mm in the template's space, the brain on it, and the deep part of that."""
    grid = Grid.box((-90, -124, -84), (90, 90, 100), 2.0)
    expected = resample(load_brain_mask(), grid, order=0) > 0
    return grid, expected, ndimage.binary_erosion(expected, iterations=5)


def mask_brain(image: nib.Nifti1Image, affine: np.ndarray) -> np.ndarray:
    """Tissue near the template's brain, cut loose from the scalp, with sulci and ventricles closed."""
    grid, expected, deep = _expected_brain()
    small = shrink(image, 1.6)
    head = resample(smooth(small, 0.5), grid.moved(affine))
    white = np.percentile(head[expected], 80)
    tissue = (head > 0.45 * white) & (head < 1.3 * white) & within(expected, 3)
    core = largest_component(ndimage.binary_erosion(tissue, iterations=2) & expected)
    brain = ndimage.binary_dilation(core, iterations=4, mask=tissue) | deep
    closed = ~within(~within(brain, 4), 3.25)
    filled = grid.moved(affine).image(~largest_component(~(closed | brain)))
    # Turning is the slow part of resampling, so it is done on coarse voxels.
    coarse = Grid.of(small)
    return resample_mask(coarse.image(resample(filled, coarse)), Grid.of(image), mode="nearest")
