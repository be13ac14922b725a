"""A region's share of CSF, and the values that its tissue would have without it.

CSF enters a region in two ways. Some voxels are largely fluid, and their MD gives them away. And every voxel near the
edge holds a little of what lies outside, too little to see in one voxel, but more as the region shrinks. So the first
are weighted down, and the rest are regressed on their exposure to the outside; the intercept is the tissue's value.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize

# How far the outside reaches into a region. That depends on the scan's blur, the outline's error and the shape of the
# loss, so the fit chooses among these.
EDGES_MM = (1.2, 2.0, 3.0)
# A voxel whose MD lies this share of the way from the tissue's to CSF's has a weight of 0.6.
FLUID_SHARE = 0.1
# With fewer voxels, the slope would be mostly noise.
_FEWEST_VOXELS = 20
_ROUNDS = 30


class Mixture(NamedTuple):
    """For each voxel of a region: how little CSF it has, from 0 to 1, and its weight in the intercept."""

    purity: np.ndarray
    coefficients: np.ndarray

    def tissue_value(self, found: np.ndarray) -> float:
        return float(np.clip(self.coefficients @ found, found.min(), found.max()))


def csf_fraction(md: np.ndarray, tissue_md: float, csf_md: float) -> float:
    """MD rises nearly in proportion to CSF's share of a voxel's volume, if both ends are the scan's own."""
    shares = (np.minimum(md, csf_md) - tissue_md) / max(csf_md - tissue_md, 1e-9)
    return float(np.clip(shares.mean(dtype=float), 0, 1))


def _exposure(voxels: np.ndarray, voxel_mm: np.ndarray, edge_mm: float) -> np.ndarray:
    """The share of each voxel's surroundings that lies outside the region."""
    places = tuple((voxels - voxels.min(axis=0)).T)
    region = np.zeros(np.ptp(voxels, axis=0) + 1)
    region[places] = 1
    outside = 1 - ndimage.gaussian_filter(region, edge_mm / voxel_mm, mode="constant")[places]
    # A thin region has no inside, so its values are carried only a little beyond those of its deepest voxels.
    return outside - max(outside.min() - outside.std(), 0)


def fit_mixture(md: np.ndarray, voxels: np.ndarray, voxel_mm: np.ndarray, csf_md: float) -> Mixture:
    """``md`` has a value for each row of indices in ``voxels``. Only a high MD counts against a voxel."""
    exposures = [_exposure(voxels, voxel_mm, edge) for edge in EDGES_MM] if len(md) >= _FEWEST_VOXELS else []
    design = np.column_stack([np.ones(len(md)), *(each for each in exposures if np.ptp(each) > 0.01)])
    expected = np.percentile(md, 25)
    width = FLUID_SHARE * max(csf_md - expected, expected)
    for _ in range(_ROUNDS):
        purity = np.exp(-0.5 * (np.maximum(md - expected, 0) / width) ** 2)
        root = np.sqrt(purity)
        # Fluid can only raise MD. Free slopes would cancel each other, and make the intercept noisy.
        slopes = optimize.nnls(design * root[:, None], md * root)[0]
        expected = design @ slopes
    used = design[:, [0, *1 + np.flatnonzero(slopes[1:])]]
    return Mixture(purity, (np.linalg.pinv(used * root[:, None]) * root)[0])
