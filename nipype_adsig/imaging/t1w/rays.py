"""Lines from inside the template's brain out through its surface, along which skull, scalp and air are read."""

from functools import cache
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.imaging.grids import Grid, sample, shrink, values
from nipype_adsig.imaging.pose import BRAIN_CENTRE
from nipype_adsig.imaging.templates import load_brain_mask


class Rays(NamedTuple):
    """Points on the surface of the template's brain, and the outward unit normal at each."""

    origins: np.ndarray
    normals: np.ndarray

    def moved(self, affine: np.ndarray) -> "Rays":
        normals = self.normals @ np.linalg.inv(affine[:3, :3])
        return Rays(apply_affine(affine, self.origins), normals / np.linalg.norm(normals, axis=1, keepdims=True))

    def points(self, depths_mm: np.ndarray) -> np.ndarray:
        """Shape (rays, depths, 3)."""
        return self.origins[:, None] + depths_mm[:, None] * self.normals[:, None]

    def profiles(self, image: nib.Nifti1Image, depths_mm: np.ndarray) -> np.ndarray:
        """Shape (rays, depths); zero outside the image."""
        return sample(image, self.points(depths_mm).reshape(-1, 3)).reshape(len(self.origins), -1)


@cache
def template_rays(count: int = 2000) -> Rays:
    """Evenly spread over all directions."""
    turn = np.arange(count) + 0.5
    height, angle = 1 - 2 * turn / count, np.pi * (1 + 5**0.5) * turn
    ways = np.column_stack([np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height])
    small = shrink(load_brain_mask(), 2.0)
    brain = Grid.of(small).image(ndimage.gaussian_filter(values(small), 2.0, mode="constant"))
    inside = Rays(np.tile(BRAIN_CENTRE, (count, 1)), ways).profiles(brain, np.arange(0.5, 110)) > 0.5
    origins = BRAIN_CENTRE + inside.sum(axis=1, keepdims=True) * ways
    slopes = np.column_stack([sample(brain, origins - step) - sample(brain, origins + step) for step in 4 * np.eye(3)])
    return Rays(origins, slopes / np.linalg.norm(slopes, axis=1, keepdims=True))


@cache
def through_vault() -> np.ndarray:
    """Which rays leave above a line from over the brows to under the back of the head, clear of face and ears."""
    _, y, z = template_rays().origins.T
    return z > np.interp(y, [-70, -20, 60], [-25, 0, 10])
