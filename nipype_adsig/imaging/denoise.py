"""Marchenko-Pastur PCA (Veraart et al. 2016) on overlapping blocks.

DIPY's ``mppca`` decomposes a block at every voxel, in a Python loop. A block at every third voxel,
decomposed in batches, averages fewer estimates and takes a fraction of a second.
"""

import numpy as np

STRIDE = 3
BATCH = 1024


def denoise_volumes(series: np.ndarray, mask: np.ndarray) -> None:
    """Filter ``series`` (x, y, z, volume) in place, in the blocks that touch ``mask``."""
    width = 5 if series.shape[3] < 100 else 7
    widths = np.minimum(width, mask.shape)
    starts = [np.unique([*range(0, n - w, STRIDE), n - w]) for n, w in zip(mask.shape, widths, strict=True)]
    corners = np.ravel_multi_index(np.ix_(*starts), mask.shape).ravel()
    block = np.ravel_multi_index(np.ix_(*map(np.arange, widths)), mask.shape).ravel()
    blocks = corners[:, None] + block
    blocks = blocks[mask.ravel()[blocks].any(axis=1)]
    total, weight = np.zeros((mask.size, series.shape[3]), np.float32), np.zeros(mask.size, np.float32)
    for start in range(0, len(blocks), BATCH):
        voxels = blocks[start : start + BATCH]
        filtered, trust = _filter(series[np.unravel_index(voxels, mask.shape)].astype(float))
        # Within one position of the block, no voxel comes twice.
        for position in range(len(block)):
            total[voxels[:, position]] += filtered[:, position] * trust[:, None]
            weight[voxels[:, position]] += trust
    done = (weight > 0).reshape(mask.shape)
    total /= np.maximum(weight, 1e-6)[:, None]
    np.copyto(series, total.reshape(series.shape), where=done[..., None])


def _filter(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop the components whose spread is that of pure noise; trust simple blocks more."""
    _, voxels, volumes = blocks.shape
    mean = blocks.mean(axis=1, keepdims=True)
    centred = blocks - mean
    variances, components = np.linalg.eigh(centred.transpose(0, 2, 1) @ centred / voxels)
    counts = np.arange(1, volumes + 1)
    noise_width = 4 * np.sqrt(counts / voxels) * np.cumsum(variances, axis=1) / counts
    noise_count = np.max(counts * (variances - variances[:, :1] <= noise_width), axis=1)
    kept = components * (counts > noise_count[:, None])[:, None, :]
    return mean + centred @ (kept @ kept.transpose(0, 2, 1)), 1 / (1 + volumes - noise_count)
