"""Whether a scan that is said to share a space really lies as the others do: nothing else registers it."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import ndimage

from nipype_adsig.core.regions import RegionSet
from nipype_adsig.descriptors.scan import ScanImages, sample
from nipype_adsig.imaging.grids import Grid
from nipype_adsig.imaging.images import load_image

# Below this correlation with their mean, the training scans have too little anatomy in common to judge by.
LEAST_COMMON = 0.6


@lru_cache(maxsize=256)
def _coarse(file: str, stamp: str, shape: tuple[int, ...], affine: bytes) -> np.ndarray:
    values = sample(load_image(file), Grid(shape, np.frombuffer(affine).reshape(4, 4)), order=1)
    coarse = ndimage.uniform_filter(values, 2)[::2, ::2, ::2].ravel()
    return (coarse - coarse.mean()) / max(coarse.std(), 1e-12)


def coarse_view(file: str, stamp: str, box: Grid) -> np.ndarray:
    """The map on the box at half its resolution, standardised. ``stamp`` changes with the file's content."""
    return _coarse(file, stamp, tuple(map(int, box.shape)), box.affine.astype(float).tobytes())


def surroundings(regions_file: str, roi: Sequence[str] | RegionSet) -> Grid:
    scan = ScanImages({}, regions_file, roi)
    return scan.box([label for side in scan.sides().values() for label in side], margin_mm=20, voxel_mm=1.5)


def likeness(view: np.ndarray, mean: np.ndarray) -> float:
    return float(np.mean(view * (mean - mean.mean())) / max(mean.std(), 1e-12))


def usual_layout(views: Sequence[np.ndarray], box: Grid) -> dict[str, np.ndarray] | None:
    """The views' mean, and the likeness to it below which a scan is odd, and far."""
    total = np.sum(views, axis=0)
    own = [likeness(view, total - view) for view in views]
    low, typical = np.percentile(own, [10, 50])
    if typical < LEAST_COMMON:
        return None
    limits = [low - 0.1, min(low - 0.1, max(1 - 4 * (1 - typical), typical - 0.3))]
    return {"mean": total / len(views), "limits": np.array(limits), "shape": np.array(box.shape), "affine": box.affine}
