"""The measures of a placement. They see only the scan, the regions and the affine, not how those were found."""

from dataclasses import dataclass, field
from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.core.regions import HIPPOCAMPUS
from nipype_adsig.imaging import limits
from nipype_adsig.imaging.affine import correlation, register_points, scale_range
from nipype_adsig.imaging.atlas import atlas_points, temporal_atlas, temporal_grid
from nipype_adsig.imaging.gate import Quality, judge, rounded
from nipype_adsig.imaging.grids import Grid, detail, resample, sample, shrink, to_ras, values, voxel_mm3
from nipype_adsig.imaging.pose import brain_fit
from nipype_adsig.imaging.t1w.tissues import small_template, without_vessels


@dataclass(frozen=True)
class Placement:
    """Regions on a scan's grid, the matrix from template to scan, and the gate's measures."""

    regions: nib.Nifti1Image
    affine: np.ndarray
    quality: Quality


@dataclass(frozen=True)
class Anatomy(Placement):
    """A placement, with the bias-corrected scan and its brain mask on the same grid.

    ``volumes`` are those of the segmenter's soft labels, by the measures' names. Other routes have none.
    """

    corrected: nib.Nifti1Image
    mask: nib.Nifti1Image
    volumes: dict[str, float] = field(default_factory=dict)


def check_regions(
    anatomy: nib.Nifti1Image,
    regions: nib.Nifti1Image,
    affine: np.ndarray,
    route: str,
    overrule: str = "",
    of_outlines: Quality | None = None,
) -> Quality:
    """Measure a registration, and raise :class:`UnusableScanError` if it cannot be trusted.

    Parameters
    ----------
    anatomy
        A T1-weighted scan, stripped or not, or :func:`~.contrast.t1w_like` of diffusion maps.
    regions
        The label image.
    affine
        From template RAS mm to the scan's RAS mm.
    route
        How the regions were placed; only recorded.
    overrule
        The gate that a reviewer overruled, if any.
    of_outlines
        The segmenter's own measures, if it drew the regions.
    """
    anatomy = to_ras(anatomy)
    regions = to_ras(regions)
    pose = check_pose(anatomy, affine, overrule)
    fine = _detail(without_vessels(shrink(anatomy, 2.0), affine))
    sides = {side: _measure_side(fine, regions, affine, label) for side, label in HIPPOCAMPUS.labels.items()}
    shares = [side["volume_share"] for side in sides.values()]
    measured = {
        "fit": min(side["fit"] for side in sides.values()),
        "symmetry": min(shares) / max(shares) if max(shares) else 0.0,
        "coverage": pose["coverage"],
        "brain_fit": pose["brain_fit"],
        "offset_mm": max(side["offset_mm"] for side in sides.values()),
        "volume_share": float(np.mean(shares)),
    }
    quality: Quality = {"route": route, **rounded(measured), **(of_outlines or {})}
    images = {"regions": regions}
    for side, found in sides.items():
        details = {"side": side, **found}
        quality = judge(limits.EACH_HIPPOCAMPUS, quality, overrule, details=details, images=images, final=0 in shares)
    return judge(limits.BOTH_HIPPOCAMPI, quality, overrule, details=measured, images=images)


def check_pose(anatomy: nib.Nifti1Image, affine: np.ndarray, overrule: str = "") -> dict[str, float]:
    """The part of the gate that needs no regions. Return ``brain_fit`` and ``coverage``."""
    measured = {"brain_fit": brain_fit(anatomy, affine)}
    judge(limits.BRAIN, rounded(measured), details=measured)
    measured["coverage"] = min(_coverage(anatomy, affine, label) for label in HIPPOCAMPUS.labels.values())
    details = measured | scale_range(affine)
    judge(limits.POSE, rounded(measured), overrule, details=details, final=not measured["coverage"])
    return measured


def _coverage(anatomy: nib.Nifti1Image, affine: np.ndarray, label: int) -> float:
    """The share of the expected hippocampus that lies in the image, and not in a blanked part of it."""
    grid = temporal_grid(2.0)
    seen = ndimage.maximum_filter(resample(anatomy, grid.moved(affine), order=0) != 0, 3)
    seen = ndimage.minimum_filter(seen, 3)
    return float(sample(grid.image(seen), atlas_points(label), order=0).mean())


def _measure_side(fine: nib.Nifti1Image, regions: nib.Nifti1Image, affine: np.ndarray, label: int) -> dict[str, float]:
    """One hippocampus's local fit, its distance from where the anatomy puts it, and its volume share."""
    inside = values(regions) == label
    share = inside.sum() * voxel_mm3(regions) / len(atlas_points(label)) / abs(np.linalg.det(affine))
    atlas_centre = atlas_points(label).mean(axis=0)
    points, expected = _surroundings(label)
    local = register_points(fine, points, expected, affine, stiffness=1.0)[0]
    fit = correlation(sample(fine, apply_affine(local, points)), expected)
    offset = 0.0
    if share:
        centre = Grid.of(regions).points(inside).mean(axis=0)
        offset = float(np.linalg.norm(centre - apply_affine(local, atlas_centre)))
    return {"fit": fit, "offset_mm": offset, "volume_share": share}


@cache
def _surroundings(label: int) -> tuple[np.ndarray, np.ndarray]:
    """Points within 14 mm of a region, and the template's detail there."""
    grid = temporal_grid(2.0)
    distance = ndimage.distance_transform_edt(resample(temporal_atlas()[label], grid) <= 0.5, 2.0)
    points = grid.points(distance <= 14)
    return points, sample(_detail(small_template()), points)


def _detail(small: nib.Nifti1Image) -> nib.Nifti1Image:
    return detail(small, 1.5, 5.0)
