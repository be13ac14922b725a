"""Coarse measures of atrophy beyond the temporal lobes: the ventricles, and the cortex with its sulci."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import ndimage, stats

from nipype_adsig.descriptors.morphometry import anatomy_image, tissue_levels, tissue_shares
from nipype_adsig.descriptors.reference import rough_pose
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.imaging.grids import Grid, resample
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.templates import load_brain_mask, packaged_file

_SPACING_MM = 2
# Symmetric about the midline, so that reversing its first axis swaps the sides.
_GRID = Grid.box((-71, -104, -48), (71, 72, 80), _SPACING_MM)
# No deformable fit is made here, so the maps are smoothed over the width of a gyrus.
_SIGMA_MM, _STEP_MM = 4, 8
# Enlarged ventricles reach this far beyond the template's, and sulci this far beyond its cortex.
_VENTRICLE_MM, _CORTEX_MM = 12, 2
# FreeSurfer's numbers for the left side.
_VENTRICLES, _CORTEX = (4, 14), tuple(range(1001, 1036))
_TEMPORAL_CORTEX = (1001, 1007, 1009, 1015, 1030, 1033, 1034)


@cache
def _zones() -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Masks of the brain, of the ventricles' surroundings, and of the temporal and the remaining cortex."""
    atlas = resample(load_image(packaged_file("atlases/atlas_desikan_killiany.nii.gz")), _GRID, order=0)

    def around(labels: Sequence[int], mm: float) -> np.ndarray:
        left = np.isin(atlas, labels)
        return ndimage.distance_transform_edt(~(left | left[::-1]), _SPACING_MM) <= mm

    brain = resample(load_brain_mask(), _GRID, order=0) > 0
    brain &= brain[::-1]
    ventricles, temporal = around(_VENTRICLES, _VENTRICLE_MM), around(_TEMPORAL_CORTEX, _CORTEX_MM)
    return brain, ventricles, [brain & temporal, brain & around(_CORTEX, _CORTEX_MM) & ~temporal & ~ventricles]


def _pooled(volume: np.ndarray) -> np.ndarray:
    """Gaussian means of both sides, at a lattice of points on the left."""
    step, sums = _STEP_MM // _SPACING_MM, np.add(volume, volume[::-1], dtype=np.float32) / 2
    for size, end in zip(volume.shape, (len(volume) // 2, *volume.shape[1:]), strict=True):
        offsets = np.arange(size)[:, None] - np.arange(step // 2, end, step)
        sums = np.tensordot(sums, stats.norm.pdf(offsets, scale=_SIGMA_MM / _SPACING_MM).astype(np.float32), (0, 0))
    return sums


def describe_brain(scan: ScanImages, maps: Sequence[str]) -> dict[str, np.ndarray]:
    """Vectors whose entries mean the same place in everyone, and are NaN where the scan does not reach.

    Returns
    -------
    dict
        ``brain``: square roots of the smoothed shares of grey matter and of fluid on a coarse lattice, the two sides averaged.
        ``atrophy``: the log of the fluid around the ventricles, then the grey matter and the log of the fluid of
        the temporal and of the remaining cortex.
    """
    brain, ventricles, cortex = _zones()
    # Not the pose that is fitted to the temporal lobes: its errors grow with the distance from them.
    image, grid = anatomy_image(scan, maps), _GRID.moved(rough_pose(scan))
    seen = np.zeros_like(brain)
    seen[brain] = Grid.of(image).contains(grid.points(brain))
    anatomy = resample(image, grid, mode="nearest")
    inside = anatomy[seen & (anatomy > 0)]
    grey, fluid = tissue_shares(anatomy, tissue_levels(inside) if len(inside) else np.arange(3.0))

    def mean(volume: np.ndarray, zone: np.ndarray) -> float:
        return float(volume[zone & seen].mean()) if (zone & seen).sum() > 0.02 * zone.sum() else np.nan

    atrophy = [np.log(mean(fluid, ventricles) + 1e-3)]
    for zone in cortex:
        atrophy += [mean(grey, zone), np.log(mean(fluid, zone) + 1e-3)]
    whole, weight = _pooled(brain), _pooled(seen)
    weight[weight <= 0.25 * whole] = np.nan
    shares = np.array([(_pooled(volume * seen) / weight)[whole > 0.5] for volume in (grey, fluid)])
    return {"brain": np.sqrt(shares, dtype=np.float32), "atrophy": np.array(atrophy, np.float32)}
