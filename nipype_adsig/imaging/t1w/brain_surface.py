"""The size of a stripped brain, from the outer surface of its cortex.

The pose will not do. With no scalp to stop it, it spreads past all that the stripping left, and wide ventricles
push it further.
"""

from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine

from nipype_adsig.imaging.affine import register_points
from nipype_adsig.imaging.grids import Grid, largest_component, resample, sample, smooth, within
from nipype_adsig.imaging.measures import scaled_head_mm3
from nipype_adsig.imaging.t1w.rays import template_rays, through_vault
from nipype_adsig.imaging.t1w.tissues import Levels, small_template, tissue_levels

SCALP_DEPTHS_MM = np.arange(8.0, 21.0, 2.0)
# As a share of white matter's brightness.
SCALP_ABOVE = 0.3
VOXEL_MM = 2.5
# Eroding by this cuts the brain loose from dura and marrow.
EROSION_MM = 5.0
# Growing back further depends less on the contrast, but takes in more of what a loose stripping left.
REGROWTH_MM = 9.0
# Closing by this bridges the sulci of an atrophied brain.
CLOSING_MM = 10.0
# Around the template's brain, with room for the closing.
_GRID = Grid.box((-88, -123, -86), (88, 90, 98), VOXEL_MM)


def is_stripped(small: nib.Nifti1Image, affine: np.ndarray, white: float) -> bool:
    """Whether most of the vault that is in view has no scalp over it. ``small`` is the scan at about 2 mm."""
    rays = template_rays().moved(affine)
    seen = through_vault() & Grid.of(small).contains(rays.origins)
    has_scalp = rays.profiles(small, SCALP_DEPTHS_MM).max(axis=1) > SCALP_ABOVE * white
    return bool(has_scalp[seen].sum() < seen.sum() / 4)


def fit_brain_surface(small: nib.Nifti1Image, affine: np.ndarray, levels: Levels) -> np.ndarray:
    """The matrix from template to scan that fits the brain's surface, from the pose of a stripped scan."""
    points, expected = _template_surface()
    seen = Grid.of(small).contains(apply_affine(affine, points))
    surface = register_points(_envelope(small, affine, levels), points[seen], expected[seen], affine)[0]
    # The pose never lies inside the brain, so a larger surface has taken in skull that the stripping left.
    return min(surface, affine, key=scaled_head_mm3)


def _envelope(small: nib.Nifti1Image, affine: np.ndarray, levels: Levels) -> nib.Nifti1Image:
    """A soft mask of the brain, without the dura and marrow around it, and with sulci and ventricles closed."""
    grid = _GRID.moved(affine)
    data = resample(small, grid, mode="nearest")
    # In a weak contrast, the thin gyri of a coarse scan are much darker than deep grey matter.
    darkest = min(0.7 * levels.grey, 0.5 * levels.white)
    tissue = (data > darkest) & (data < 1.3 * levels.white)
    core = largest_component(~within(~tissue, EROSION_MM / VOXEL_MM))
    brain = tissue & within(core, REGROWTH_MM / VOXEL_MM)
    closing = CLOSING_MM / VOXEL_MM
    outside = largest_component(within(~within(brain, closing), closing))
    return smooth(grid.image((~outside).astype(np.float32)), 3.0)


@cache
def _template_surface() -> tuple[np.ndarray, np.ndarray]:
    """Points on both sides of the template's surface, and its envelope there."""
    template = small_template()
    levels = tissue_levels(template, np.eye(4))
    assert levels is not None
    points = template_rays().points(np.arange(-12.0, 13.0, 4.0)).reshape(-1, 3)
    return points, sample(_envelope(template, np.eye(4), levels), points)
