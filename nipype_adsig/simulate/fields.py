"""Values at points in space, read from an image or from a smooth random field.

Points are arrays of shape (N, 3), in millimetres.
"""

from dataclasses import dataclass

import nibabel as nib
import numpy as np
from scipy import ndimage

WAVES = 16
POINTS_AT_ONCE = 50_000


def move(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply an affine in single precision, which halves the cost of a scan."""
    affine = affine.astype(np.float32)
    return points @ affine[:3, :3].T + affine[:3, 3]


def grid_points(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """The centre of every voxel, in C order."""
    return move(affine, np.indices(shape, np.float32).reshape(3, -1).T)


def sample(image: nib.Nifti1Image, points: np.ndarray, order: int = 1) -> np.ndarray:
    """A 3D image's values at the points; zero outside it."""
    data = np.asarray(image.dataobj)
    voxels = move(np.linalg.inv(image.affine), points)
    inside = ((voxels >= 0) & (voxels <= np.array(data.shape, np.float32) - 1)).all(axis=1)
    values = np.zeros(len(points), data.dtype)
    values[inside] = ndimage.map_coordinates(data, voxels[inside].T, order=order)
    return values


def ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """0 at ``low``, 1 at ``high`` and flat beyond both."""
    return np.clip((values - low) / (high - low), 0, 1)


@dataclass(frozen=True)
class RandomField:
    """A sum of plane waves with mean 0 and variance 1, which any grid can read without interpolation."""

    frequencies: np.ndarray
    phases: np.ndarray
    amplitudes: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator, wavelengths: tuple[float, float], components: int = 1) -> "RandomField":
        directions = rng.normal(size=(3, WAVES))
        directions /= np.linalg.norm(directions, axis=0)
        return cls(
            (2 * np.pi * directions / rng.uniform(*wavelengths, WAVES)).astype(np.float32),
            rng.uniform(0, 2 * np.pi, WAVES).astype(np.float32),
            (rng.choice([-1, 1], (WAVES, components)) * np.sqrt(2 / WAVES)).astype(np.float32),
        )

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Shape (N, components)."""
        pieces = np.array_split(points, len(points) // POINTS_AT_ONCE + 1)
        return np.concatenate([np.sin(piece @ self.frequencies + self.phases) @ self.amplitudes for piece in pieces])
