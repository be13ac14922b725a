"""What every route to a T1 scan's regions ends with: the measures of the image, and the gate's verdict on them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import nibabel as nib
import numpy as np

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.gate import Quality, Route, exclusion_reason, first_passing, judge, merge_quality, rounded
from nipype_adsig.imaging.grids import Grid, shrink, to_ras, values
from nipype_adsig.imaging.limits import LEAST_BRAIN_FIT
from nipype_adsig.imaging.pose import brain_fit, find_brain
from nipype_adsig.imaging.quality import Anatomy
from nipype_adsig.imaging.t1w.artefacts import clipped_share, measure_motion, measure_noise
from nipype_adsig.imaging.t1w.head_size import HeadSize, measure_head, shape_oddness
from nipype_adsig.imaging.t1w.limits import CONTRAST, IMAGE, MOST_CLIPPED, VOXELS
from nipype_adsig.imaging.t1w.shading import measure_shading, without_shading
from nipype_adsig.imaging.t1w.tissues import tissue_levels

# Under a wrong pose all tissues look alike, so a contrast is blamed for a failure only if the brain fits this well.
SURE_BRAIN_FIT = 0.6


def first_usable(t1w: nib.Nifti1Image, routes: Mapping[str, Route[Anatomy]], overrule: str = "") -> Anatomy:
    """The first route that passes, with the image's measures, head size and flags added to its quality.

    Raises :class:`UnusableScanError`, with the measures and images so far, if none does.
    """
    with explained(t1w):
        return first_passing({name: partial(_assessed, t1w, route) for name, route in routes.items()}, overrule)


@contextmanager
def explained(t1w: nib.Nifti1Image) -> Iterator[None]:
    """Give a refusal the scan's picture and measures, and name a wrong contrast if that is its cause."""
    try:
        yield
    except UnusableScanError as error:
        image = to_ras(t1w)
        affine, fit = _pose_in_any_contrast(image)
        quality: Quality = {}
        if fit >= LEAST_BRAIN_FIT:
            # A bias field can make grey matter look as bright as white.
            quality = measure_image(image, without_shading(image, affine), affine)
        images = {"T1w": t1w} | error.images
        if fit >= SURE_BRAIN_FIT and (reason := exclusion_reason(CONTRAST, quality)):
            raise UnusableScanError("quality", reason, error.quality | quality, images, error.gate) from error
        raise UnusableScanError(error.kind, error.reason, quality | error.quality, images, error.gate) from error


def measure_image(raw: nib.Nifti1Image, image: nib.Nifti1Image, affine: np.ndarray) -> Quality:
    """The measures of a scan, before and after its bias correction; ``affine`` takes the template to it."""
    image = to_ras(image)
    small = shrink(image, 2.0)
    measures = {"shape_oddness": shape_oddness(affine)}
    head = HeadSize.by_registration(affine)
    if levels := tissue_levels(small, affine):
        # Finer voxels are noisier, but the regions are found at about 1 mm.
        fine = shrink(image, 1.0)
        measures |= {"grey_white_ratio": levels.grey / levels.white, "csf_white_ratio": levels.csf / levels.white}
        measures["clipped"] = clipped_share(raw, affine)
        if measures["clipped"] <= MOST_CLIPPED:  # Clipping flattens the noise away.
            measures |= measure_noise(fine, affine, levels)
        measures |= measure_motion(small, affine, levels.white) | measure_shading(small, affine)
        if before := measure_shading(shrink(to_ras(raw), 2.0), affine):
            measures |= {"raw_bias": before["residual_bias"], "raw_side_bias": before["side_bias"]}
        head = measure_head(fine, small, affine, levels)
    measures["head_size_mm3"] = round(head.mm3)
    quality = rounded(measures) | {"head_size_from": head.source}
    details = measures | {
        "head_by_brain_ml": head.by_brain_mm3 / 1000,
        "thickness_mm": nib.affines.voxel_sizes(raw.affine).max(),
    }
    if not exclusion_reason(CONTRAST, quality):
        quality = judge(IMAGE, quality, details=details)
    return judge(VOXELS, quality, details=details)


def _assessed(t1w: nib.Nifti1Image, route: Route[Anatomy], name: str, overrule: str) -> Anatomy:
    anatomy = route(name, overrule)
    quality = merge_quality(anatomy.quality, measure_image(t1w, anatomy.corrected, anatomy.affine))
    return replace(anatomy, quality=judge(CONTRAST, quality, overrule, images={"regions": anatomy.regions}))


def _pose_in_any_contrast(image: nib.Nifti1Image) -> tuple[np.ndarray, float]:
    """The better pose and fit, of the scan and of a copy in which all that is brighter than tissue is dark."""
    small = shrink(image, 2.0)
    data = values(small)
    head = data[data > data.mean()]
    tissue = np.percentile(head, 30) if len(head) else 0.0
    folded = Grid.of(small).image(np.clip(1.5 * tissue - 0.5 * data, 0, data).astype(np.float32))
    poses = [(affine := find_brain(each), brain_fit(each, affine)) for each in (small, folded)]
    return max(poses, key=lambda pose: pose[1])
