"""The way from template space to a PET scan: a warp, then an affine matrix."""

from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine

from nipype_adsig.core.regions import LABEL_TYPE
from nipype_adsig.imaging.deform import Warp
from nipype_adsig.imaging.grids import Grid, resample, sample, values


class Transform(NamedTuple):
    affine: np.ndarray
    warp: Warp | None = None

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return apply_affine(self.affine, points if self.warp is None else self.warp(points))

    def back(self, points: np.ndarray) -> np.ndarray:
        """From the scan to the template."""
        target = points = apply_affine(np.linalg.inv(self.affine), points)
        if self.warp is not None:
            # A smooth warp is inverted by stepping back along its own error.
            for _ in range(5):
                points = points + target - self.warp(points)
        return points

    def of_grid(self, grid: Grid) -> np.ndarray:
        """The same for all the points of a grid, where the warp can be read much faster."""
        points = grid.points()
        if self.warp is not None:
            own = self.warp.grid
            axes = [resample(own.image(self.warp.displacement[..., n]), grid, mode="nearest") for n in range(3)]
            points = points + np.stack(axes, axis=-1).reshape(-1, 3) * own.contains(points)[:, None]
        return apply_affine(self.affine, points)

    def sample(self, image: nib.Nifti1Image, points: np.ndarray) -> np.ndarray:
        return sample(image, self(points))

    def pull(self, image: nib.Nifti1Image, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """The scan on a grid in template space, and which voxels lie inside the scan."""
        points = self.of_grid(grid)
        return sample(image, points).reshape(grid.shape), Grid.of(image).contains(points).reshape(grid.shape)

    def push(self, labels: nib.Nifti1Image, grid: Grid) -> np.ndarray:
        """Labels of template space on a scan's grid."""
        labelled = Grid.of(labels).points(values(labels) > 0)
        box = Grid.box(labelled.min(axis=0) - 15, labelled.max(axis=0) + 15, 4.0)
        near = resample(box.moved(self.affine).image(np.ones(box.shape, np.uint8)), grid, 0, "constant") > 0
        found = np.zeros(grid.shape, LABEL_TYPE)
        found[near] = sample(labels, self.back(grid.points(near)), order=0)
        return found
