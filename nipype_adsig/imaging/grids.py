"""Moving values between voxel grids. Every matrix here works on RAS millimetres."""

from itertools import product
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from numpy.typing import ArrayLike
from scipy import ndimage


class Grid(NamedTuple):
    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def of(cls, image: nib.Nifti1Image) -> "Grid":
        return cls(image.shape[:3], image.affine)

    @classmethod
    def box(cls, low: ArrayLike, high: ArrayLike, spacing: float) -> "Grid":
        """An RAS grid of cubic voxels between two corners."""
        shape = np.floor(np.subtract(high, low) / spacing).astype(int) + 1
        return cls(tuple(shape.tolist()), nib.affines.from_matvec(np.eye(3) * spacing, np.asarray(low)))

    def points(self, where: np.ndarray | None = None) -> np.ndarray:
        """The positions of all voxels, or of those in the mask ``where``, a row each."""
        return apply_affine(self.affine, np.argwhere(np.ones(self.shape, bool) if where is None else where))

    def contains(self, points: np.ndarray) -> np.ndarray:
        index = apply_affine(np.linalg.inv(self.affine), points)
        return np.all((index >= -0.5) & (index <= np.array(self.shape) - 0.5), axis=1)

    def moved(self, matrix: np.ndarray) -> "Grid":
        return Grid(self.shape, matrix @ self.affine)

    def image(self, data: np.ndarray) -> nib.Nifti1Image:
        return nib.Nifti1Image(data.astype(np.uint8) if data.dtype == bool else data, self.affine)


def values(image: nib.Nifti1Image) -> np.ndarray:
    return np.asarray(image.dataobj)


def voxel_mm3(image: nib.Nifti1Image) -> float:
    return float(abs(np.linalg.det(image.affine)))


def to_ras(image: nib.Nifti1Image) -> nib.Nifti1Image:
    """The same voxels in RAS order, so that no step sees how a file's axes were stored."""
    ras = nib.as_closest_canonical(image)
    return nib.Nifti1Image(np.ascontiguousarray(ras.dataobj), ras.affine)


def from_ras(data: np.ndarray, original: nib.Nifti1Image) -> nib.Nifti1Image:
    """Undo :func:`to_ras` for values computed on the reordered grid of ``original``."""
    back = nib.orientations.ornt_transform(nib.orientations.axcodes2ornt("RAS"), nib.io_orientation(original.affine))
    return Grid.of(original).image(nib.apply_orientation(data, back))


def sample(image: nib.Nifti1Image, points: np.ndarray, order: int = 1) -> np.ndarray:
    """The image at ``points``; zero outside it."""
    index = apply_affine(np.linalg.inv(image.affine), points).T
    found = ndimage.map_coordinates(values(image), index, np.float32, order, mode="nearest")
    return found * Grid.of(image).contains(points)


def resample(image: nib.Nifti1Image, grid: Grid, order: int = 1, mode: str = "grid-constant") -> np.ndarray:
    """The image on ``grid``; ``mode`` is scipy's rule for what lies outside it."""
    matrix = np.linalg.solve(image.affine, grid.affine)
    return ndimage.affine_transform(
        values(image), matrix, output_shape=grid.shape, output=np.float32, order=order, mode=mode
    )


def resample_mask(mask: nib.Nifti1Image, grid: Grid, order: int = 1) -> np.ndarray:
    """Where a mask is above a half on ``grid``. Only the box around it is computed, which saves most of the time."""
    found = np.zeros(grid.shape, bool)
    for box in ndimage.find_objects((values(mask) > 0).astype(np.uint8)):
        corners = list(product(*((side.start - 1, side.stop) for side in box)))
        index = apply_affine(np.linalg.solve(grid.affine, mask.affine), corners)
        low, high = (np.clip(end, 0, grid.shape).astype(int) for end in (index.min(axis=0), index.max(axis=0) + 1))
        part = Grid(tuple(high - low), grid.affine @ nib.affines.from_matvec(np.eye(3), low))
        found[tuple(map(slice, low, high))] = resample(mask, part, order, "constant") > 0.5
    return found


def smooth(image: nib.Nifti1Image, sigma_mm: float) -> nib.Nifti1Image:
    sigma = sigma_mm / voxel_sizes(image.affine)
    blurred = ndimage.gaussian_filter(values(image), sigma, output=np.float32, mode="nearest", truncate=3)
    return nib.Nifti1Image(blurred, image.affine)


def detail(image: nib.Nifti1Image, fine_mm: float, coarse_mm: float) -> nib.Nifti1Image:
    """What is left between two blurs. Outlines alone match in many poses, but detail only in the right one."""
    return Grid.of(image).image(values(smooth(image, fine_mm)) - values(smooth(image, coarse_mm)))


def shrink(image: nib.Nifti1Image, spacing: float) -> nib.Nifti1Image:
    """Average blocks of voxels into ones of about ``spacing`` mm, never enlarging the grid."""
    factors = np.clip(np.floor(spacing / voxel_sizes(image.affine) + 0.45).astype(int), 1, image.shape)
    data = values(image)
    for axis, factor in enumerate(factors):
        lines = np.moveaxis(data, axis, 0)
        end = len(lines) // factor * factor
        total = np.asarray(sum(lines[start:end:factor].astype(np.float32) for start in range(factor)))
        data = np.moveaxis(total / np.float32(factor), 0, axis)
    blocks = nib.affines.from_matvec(np.diag(factors).astype(float), (factors - 1) / 2)
    return nib.Nifti1Image(np.ascontiguousarray(data), image.affine @ blocks)


def largest_component(mask: np.ndarray) -> np.ndarray:
    components, count = ndimage.label(mask)
    return components == np.bincount(components[mask]).argmax() if count else mask
