"""A random scanner: contrast agent, bias field, resolution, slice direction and noise."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nipype_adsig.imaging.segmenter.box import PITCH_DEGREES, SHAPE

# The side of a square that holds the box's sagittal section at any pitch.
_TURNED_SIZE = 94
ENHANCED_CHANCE = 0.25
THICK_CHANCE, COARSE_CHANCE = 0.32, 0.16
MOST_NOISE = 0.085


def scan(image: Tensor, grey: Tensor, rng: np.random.Generator) -> Tensor:
    """``grey`` marks the outlined grey matter, which no vessel may cover."""
    if rng.random() < ENHANCED_CHANCE:
        image = enhance(image, grey, rng)
    image = with_bias_and_noise(image, MOST_NOISE, rng)
    return acquire(image, random_voxel(rng, THICK_CHANCE, COARSE_CHANCE), rng)


def with_bias_and_noise(image: Tensor, most_noise: float, rng: np.random.Generator) -> Tensor:
    image = image * torch.exp(rng.uniform(0, 0.12) * smooth_noise(rng, 30))
    noise = torch.from_numpy(rng.standard_normal(SHAPE, np.float32))
    if rng.random() < 0.5:
        noise = 1.7 * blur(noise, 0.55)
    return (image + most_noise * rng.random() ** 1.5 * noise * (image > 0)).abs()


def random_voxel(rng: np.random.Generator, thick_chance: float, coarse_chance: float) -> np.ndarray:
    """Its sides in mm: a thick slice, most often axial, or a coarse cube, or 1 mm."""
    voxel = np.ones(3)
    kind = rng.random()
    if kind < thick_chance:
        voxel[rng.choice(3, p=[0.27, 0.27, 0.46])] = rng.uniform(2.5, 6)
    elif kind < thick_chance + coarse_chance:
        voxel *= rng.uniform(1.3, 2.4)
    return voxel


def _along_axes(image: Tensor, matrices: list[np.ndarray]) -> Tensor:
    """Apply a matrix to the lines along each axis, which is far quicker than a 3D filter."""
    first, second, third = (torch.from_numpy(matrix).float() for matrix in matrices)
    image = second @ (image @ third.T)
    return (first @ image.flatten(1)).reshape(-1, *image.shape[1:])


def _gaussian_weights(offsets: np.ndarray, sigma: float) -> np.ndarray:
    # Cut off, since numbers that are nearly zero slow a processor down.
    return np.exp(-0.5 * (offsets / sigma) ** 2) * (np.abs(offsets) < 4 * sigma)


def blur(image: Tensor, sigma: float) -> Tensor:
    weights = [_gaussian_weights(np.arange(size)[:, None] - np.arange(size), sigma) for size in image.shape]
    return _along_axes(image, [each / each.sum(axis=1, keepdims=True) for each in weights])


def smooth_noise(rng: np.random.Generator, spacing: float, shape: tuple[int, ...] = SHAPE) -> Tensor:
    """A field over the box with a standard deviation of 1, which varies over about ``spacing`` mm."""
    counts = [int(size / spacing) + 2 for size in SHAPE]
    weights = [
        _gaussian_weights(np.linspace(0, count - 1, size)[:, None] - np.arange(count), 0.65)
        for size, count in zip(shape, counts, strict=True)
    ]
    knots = torch.from_numpy(rng.standard_normal(counts, np.float32))
    return _along_axes(knots, [each / np.linalg.norm(each, axis=1, keepdims=True) for each in weights])


def enhance(image: Tensor, grey: Tensor, rng: np.random.Generator) -> Tensor:
    """Bright patches in fluid for choroid plexus and dura, and bright tubes for vessels."""
    dark = ((0.65 - image) / 0.2).clamp(0, 1) * (image > 0)
    patches = (2 * (smooth_noise(rng, rng.uniform(2.5, 7)) - rng.uniform(0, 1.3))).clamp(0, 1)
    # Two smooth fields are both zero along curves.
    tubes = torch.exp(-((smooth_noise(rng, 8) ** 2 + smooth_noise(rng, 8) ** 2) / 0.04).clamp(max=20))
    enhancing = blur(torch.maximum(patches * dark, tubes * (image < 0.8) * (image > 0)) * ~grey, 0.55)
    return image + rng.uniform(0.4, 1.8) * enhancing


def acquire(image: Tensor, voxel: np.ndarray, rng: np.random.Generator) -> Tensor:
    """Average into voxels of that size and interpolate back, at any pitch from upright to along the hippocampus."""
    if (voxel == 1).all():
        return image
    pitch = np.radians(-PITCH_DEGREES + rng.uniform(-45, 25))
    turned = _pitched(image, pitch, (_TURNED_SIZE, _TURNED_SIZE))
    matrices = [_slicing(size, spacing, rng) for size, spacing in zip(turned.shape, voxel, strict=True)]
    return _pitched(_along_axes(turned, matrices), -pitch, SHAPE[1:])


def _slicing(size: int, spacing: float, rng: np.random.Generator) -> np.ndarray:
    if spacing == 1:
        return np.eye(size)
    offsets = np.abs(np.arange(-rng.uniform(0, spacing), size + spacing, spacing)[:, None] - np.arange(size))
    thickness = spacing * rng.uniform(0.6, 1.1)
    averaging = np.clip(thickness / 2 + 0.5 - offsets, 0, 1) + 1e-6 * np.exp(-offsets.clip(max=20))
    interpolation = np.clip(1 - offsets / spacing, 0, 1).T
    return interpolation @ (averaging / averaging.sum(axis=1, keepdims=True))


def _pitched(image: Tensor, angle: float, shape: tuple[int, ...]) -> Tensor:
    """Turn each sagittal slice about its middle."""
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    y, z = torch.meshgrid(*(torch.arange(size) - (size - 1) / 2 for size in shape), indexing="ij")
    grid = torch.stack([(sin * y + cos * z) / image.shape[2], (cos * y - sin * z) / image.shape[1]], dim=-1)
    return functional.grid_sample(image[None], 2 * grid[None], padding_mode="border", align_corners=False)[0]
