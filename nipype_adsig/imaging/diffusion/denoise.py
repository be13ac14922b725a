"""Marchenko-Pastur PCA (Veraart et al. 2016) on overlapping blocks.

DIPY's ``mppca`` decomposes a block at every voxel, in a Python loop. A block at every third voxel,
decomposed in batches, averages fewer estimates and takes a fraction of a second.
"""

import numpy as np
from scipy import sparse

STRIDE = 3
BATCH = 256


def denoise_volumes(series: np.ndarray, mask: np.ndarray) -> None:
    """Filter ``series`` (x, y, z, volume) in place, in the blocks that touch ``mask``."""
    widths = _block_widths(series)
    starts = [np.unique([*range(0, n - w, STRIDE), n - w]) for n, w in zip(mask.shape, widths, strict=True)]
    corners = np.ravel_multi_index(np.ix_(*starts), mask.shape).ravel()
    block = np.ravel_multi_index(np.ix_(*map(np.arange, widths)), mask.shape).ravel()
    blocks = corners[:, None] + block
    blocks = blocks[mask.ravel()[blocks].any(axis=1)]
    total = np.zeros((mask.size, series.shape[3]), np.float32)
    weight = np.zeros(mask.size, np.float32)
    for start in range(0, len(blocks), BATCH):
        voxels = blocks[start : start + BATCH]
        filtered, trust = _filter(series[np.unravel_index(voxels, mask.shape)].astype(float))
        # A sparse product adds up the blocks where they overlap. A batch touches only a run of the voxels.
        first = voxels.min()
        places = (voxels - first).ravel()
        shares = sparse.csc_array((trust.repeat(len(block)), places, np.arange(len(places) + 1)))
        touched = slice(first, first + shares.shape[0])
        total[touched] += shares @ filtered.reshape(len(places), -1)
        weight[touched] += shares.sum(axis=1)
    done = (weight > 0).reshape(mask.shape)
    total /= np.maximum(weight, 1e-6)[:, None]
    np.copyto(series, total.reshape(series.shape), where=done[..., None])


def noise_levels(series: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The noise's standard deviation in the block around each of these voxels."""
    widths = _block_widths(series)
    corners = np.clip(centres - widths // 2, 0, series.shape[:3] - widths)
    blocks = series[tuple(corners.T[:, :, None] + np.indices(tuple(widths)).reshape(3, 1, -1))].astype(float)
    variances, _, noise_count = _components(blocks - blocks.mean(axis=1, keepdims=True))
    total = np.cumsum(variances, axis=1)[np.arange(len(centres)), noise_count - 1]
    return np.sqrt(np.maximum(total, 0) / np.maximum(noise_count, 1))


def _block_widths(series: np.ndarray) -> np.ndarray:
    return np.minimum(5 if series.shape[3] < 100 else 7, series.shape[:3])


def _components(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's variances from the least, their components, and how many have the spread of pure noise."""
    _, voxels, volumes = centred.shape
    variances, components = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred / voxels)
    counts = np.arange(1, volumes + 1)
    noise_width = 4 * np.sqrt(counts / voxels) * np.cumsum(variances, axis=1) / counts
    return variances, components, np.max(counts * (variances - variances[:, :1] <= noise_width), axis=1)


def _filter(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop the components of noise; trust simple blocks more."""
    volumes = blocks.shape[2]
    # As a product, since numpy's mean is slow along a middle axis.
    mean = np.full((1, blocks.shape[1]), 1 / blocks.shape[1]) @ blocks
    centred = blocks - mean
    _, components, noise_count = _components(centred)
    kept = components * (np.arange(volumes) >= noise_count[:, None])[:, None, :]
    return mean + centred @ (kept @ kept.transpose(0, 2, 1)), 1 / (1 + volumes - noise_count)
