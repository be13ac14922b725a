"""Moving values between voxel grids. Every matrix here works on RAS millimetres."""

from itertools import product
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from numpy.typing import ArrayLike
from scipy import ndimage

from nipype_adsig.imaging.quick import gaussian, spline_in_passes, trilinear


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
        return apply_affine(self.affine, np.indices(self.shape).reshape(3, -1).T if where is None else indices(where))

    def jittered_points(self) -> np.ndarray:
        """A fixed random point in each voxel of a box. A lattice would favour poses that line up with a scan's."""
        points = self.points()
        spacing = self.affine[0, 0]
        return points + np.random.default_rng(0).uniform(-spacing / 2, spacing / 2, points.shape)

    def random_points(self, where: np.ndarray, count: int) -> np.ndarray:
        """A fixed random choice of positions in the mask ``where``."""
        random = np.random.default_rng(0)
        voxels = random.choice(np.argwhere(where), count)
        return apply_affine(self.affine, voxels + random.uniform(-0.5, 0.5, voxels.shape))

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self.holds(self.in_voxels(points))

    def covers(self, other: "Grid") -> np.ndarray:
        """Which voxels of ``other`` lie in this grid's field of view."""
        return self.contains(other.points()).reshape(other.shape)

    def in_voxels(self, points: np.ndarray) -> np.ndarray:
        """A row for each axis."""
        inverse = np.linalg.inv(self.affine)
        return inverse[:3, :3] @ np.transpose(points) + inverse[:3, 3:]

    def holds(self, index: np.ndarray) -> np.ndarray:
        x, y, z = ((row >= -0.5) & (row <= size - 0.5) for row, size in zip(index, self.shape, strict=True))
        return x & y & z

    def part(self, box: tuple[slice, ...]) -> "Grid":
        corner = nib.affines.from_matvec(np.eye(3), np.array([side.start for side in box]))
        return Grid(tuple(int(side.stop - side.start) for side in box), self.affine @ corner)

    def box_around(self, other: "Grid", margin: int = 0) -> tuple[slice, ...]:
        """The part of this grid that reaches a voxel of ``other`` beyond it, and ``margin`` of its own further."""
        corners = list(product(*((-1, size) for size in other.shape)))
        index = apply_affine(np.linalg.solve(self.affine, other.affine), corners)
        ends = index.min(axis=0) - margin, index.max(axis=0) + 1 + margin
        return tuple(map(slice, *(np.clip(end, 0, self.shape).astype(int) for end in ends)))

    def moved(self, matrix: np.ndarray) -> "Grid":
        return Grid(self.shape, matrix @ self.affine)

    def image(self, data: np.ndarray) -> nib.Nifti1Image:
        return nib.Nifti1Image(data.astype(np.uint8) if data.dtype == bool else data, self.affine)


def values(image: nib.Nifti1Image) -> np.ndarray:
    return np.asarray(image.dataobj)


def moved(image: nib.Nifti1Image, matrix: np.ndarray) -> nib.Nifti1Image:
    """The same voxels, where ``matrix`` puts them."""
    return Grid.of(image).moved(matrix).image(values(image))


def bounds(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds all that is not zero."""
    across = np.asarray(mask.any(axis=0))
    used = [np.flatnonzero(each) for each in (mask.any(axis=(1, 2)), across.any(axis=1), across.any(axis=0))]
    return tuple(slice(each[0], each[-1] + 1) if len(each) else slice(0, 0) for each in used)


def indices(mask: np.ndarray) -> np.ndarray:
    """As ``np.argwhere``, which is slow to walk a whole scan for a small region."""
    box = bounds(mask)
    return np.argwhere(mask[box]) + np.array([side.start for side in box])


def grown(data: np.ndarray, voxels: int = 1) -> np.ndarray:
    """The greatest value up to so many voxels away along each axis: scipy's maximum filter, at a fifth of its cost."""
    for axis in (0, 1, 2) * voxels:
        lines = np.moveaxis(data, axis, 0)
        wider = lines.copy(order="K")
        np.maximum(wider[1:], lines[:-1], out=wider[1:])
        np.maximum(wider[:-1], lines[1:], out=wider[:-1])
        data = np.moveaxis(wider, 0, axis)
    return data


def within(mask: np.ndarray, reach: float, spacing: np.ndarray | None = None) -> np.ndarray:
    """What lies up to ``reach`` from the mask: in mm, or with no ``spacing`` in voxels, at most 10.

    Squared distances add up axis by axis, and a short reach needs few steps where a distance transform goes everywhere.
    """
    squared = np.where(mask, np.uint8(0), np.uint8(127)) if spacing is None else np.where(mask, 0.0, np.inf)
    for axis, size in enumerate([1, 1, 1] if spacing is None else spacing):
        before = np.moveaxis(squared.copy(), axis, 0)
        after = np.moveaxis(squared, axis, 0)
        for step in range(1, int(reach / size) + 1):
            further = before + (step * size) ** 2
            np.minimum(after[step:], further[:-step], out=after[step:])
            np.minimum(after[:-step], further[step:], out=after[:-step])
    return squared <= reach**2


def nearest_known(data: np.ndarray, known: np.ndarray, spacing: np.ndarray | None = None) -> np.ndarray:
    """At each voxel, the value of the nearest one in the mask ``known``."""
    return data[tuple(ndimage.distance_transform_edt(~known, spacing, return_distances=False, return_indices=True))]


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
    grid = Grid.of(image)
    index = grid.in_voxels(points)
    return ndimage.map_coordinates(values(image), index, np.float32, order, mode="nearest") * grid.holds(index)


def resample(image: nib.Nifti1Image, grid: Grid, order: int = 1, mode: str = "grid-constant") -> np.ndarray:
    """The image on ``grid``; ``mode`` is scipy's rule for what lies outside it."""
    matrix = np.linalg.solve(image.affine, grid.affine)
    if order == 1:
        return trilinear(values(image), matrix, grid.shape, mode)
    slight = grid.shape == image.shape and np.abs(matrix[:3, :3] - np.eye(3)).max() < 0.1
    if (order, mode) == (2, "nearest") and slight:
        return spline_in_passes(values(image), matrix)
    return ndimage.affine_transform(
        values(image), matrix, output_shape=grid.shape, output=np.float32, order=order, mode=mode
    )


def resample_mask(mask: nib.Nifti1Image, grid: Grid, order: int = 1, mode: str = "constant") -> np.ndarray:
    """Where a mask is above a half on ``grid``. Only the box around it is computed, which saves most of the time."""
    found = np.zeros(grid.shape, bool)
    box = grid.box_around(Grid.of(mask).part(bounds(values(mask) > 0)))
    if found[box].size:
        found[box] = resample(mask, grid.part(box), order, mode) > 0.5
    return found


def smooth(image: nib.Nifti1Image, sigma_mm: float) -> nib.Nifti1Image:
    sigma = sigma_mm / voxel_sizes(image.affine)
    return nib.Nifti1Image(gaussian(values(image), sigma), image.affine)


def detail(image: nib.Nifti1Image, fine_mm: float, coarse_mm: float) -> nib.Nifti1Image:
    """What is left between two blurs. Outlines alone match in many poses, but detail only in the right one."""
    return Grid.of(image).image(values(smooth(image, fine_mm)) - values(smooth(image, coarse_mm)))


def shrink(image: nib.Nifti1Image, spacing: float) -> nib.Nifti1Image:
    """Average blocks of voxels into ones of about ``spacing`` mm. Coarse enough voxels are shared, not copied."""
    factors = np.clip(np.floor(spacing / voxel_sizes(image.affine) + 0.45).astype(int), 1, image.shape)
    data = values(image).astype(np.float32, copy=False)
    for axis in np.flatnonzero(factors > 1):
        lines = np.moveaxis(data, axis, 0)
        factor = factors[axis]
        end = len(lines) // factor * factor
        total = lines[0:end:factor] + lines[1:end:factor]
        for start in range(2, factor):
            total += lines[start:end:factor]
        total /= np.float32(factor)
        data = np.moveaxis(total, 0, axis)
    blocks = nib.affines.from_matvec(np.diag(factors).astype(float), (factors - 1) / 2)
    return nib.Nifti1Image(np.ascontiguousarray(data), image.affine @ blocks)


def largest_component(mask: np.ndarray) -> np.ndarray:
    components, count = ndimage.label(mask)
    return components == np.bincount(components[mask]).argmax() if count else mask
