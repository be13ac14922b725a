"""Head size, if possible from the skull, which atrophy does not change; and whether a head's proportions are human."""

from functools import cache
from typing import Literal, NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec, voxel_sizes
from scipy import ndimage
from scipy.spatial import KDTree

from nipype_adsig.imaging.measures import scaled_head_mm3
from nipype_adsig.imaging.t1w.brain_surface import fit_brain_surface, is_stripped
from nipype_adsig.imaging.t1w.rays import Rays, template_rays, through_vault
from nipype_adsig.imaging.t1w.tissues import Levels

DEPTHS_MM = np.arange(-8, 22, 0.5)
# Shares of white matter's brightness. CSF and compact bone make a dark band, which ends where it brightens by RISE.
# A fixed level would find the marrow in one contrast and the scalp in another.
DARK_BELOW, RISE = 0.65, 0.2
# How far that edge lies outside a brain with no atrophy. It puts skull and brain on one scale.
EDGE_DEPTH_MM = 4.7
LEAST_VAULT_SEEN = 0.6
# The skull's size over the brain's. Outside these, something else was taken for the skull.
SKULL_SHARES = (0.85, 1.4)
# Of adult brains, relative to the template: the logs of width over length, and of height over their geometric mean.
USUAL_SHAPE = np.array([-0.035, -0.09])
SHAPE_SD = np.array([0.06, 0.04])


class HeadSize(NamedTuple):
    """The best estimate of the intracranial volume, what it was measured on, and the estimate without the skull."""

    mm3: float
    source: Literal["skull", "brain", "registration"]
    by_brain_mm3: float

    @classmethod
    def by_registration(cls, affine: np.ndarray) -> "HeadSize":
        return cls(scaled_head_mm3(affine), "registration", scaled_head_mm3(affine))


def measure_head(fine: nib.Nifti1Image, small: nib.Nifti1Image, affine: np.ndarray, levels: Levels) -> HeadSize:
    """From a bias-corrected scan at about 1 mm and 2 mm, and its pose."""
    if is_stripped(small, affine, levels.white):
        size = scaled_head_mm3(fit_brain_surface(small, affine, levels))
        return HeadSize(size, "brain", size)
    if (skull := fit_skull(fine, affine, levels.white)) is not None:
        return HeadSize(scaled_head_mm3(skull), "skull", scaled_head_mm3(affine))
    return HeadSize.by_registration(affine)


def fit_skull(image: nib.Nifti1Image, affine: np.ndarray, white: float) -> np.ndarray | None:
    """The matrix from template to scan that fits the skull, from one that fits the brain; None with no skull."""
    skull = affine
    for _ in range(2):
        rays = template_rays().moved(skull)
        depths = _edge_depths(rays.profiles(image, DEPTHS_MM) / white)
        seen = np.isfinite(depths)
        if seen[through_vault()].mean() < LEAST_VAULT_SEEN:
            return None
        skull = _stretch_to(Rays(rays.origins[seen], rays.normals[seen]), depths[seen] - EDGE_DEPTH_MM) @ skull
    return skull if SKULL_SHARES[0] < np.linalg.det(skull) / np.linalg.det(affine) < SKULL_SHARES[1] else None


def shape_oddness(affine: np.ndarray) -> float:
    """How far the brain's proportions are from the usual ones, in standard deviations."""
    width, length, height = np.log(voxel_sizes(affine))
    shape = np.array([width - length, height - (width + length) / 2])
    # The template is taller than real heads, and a scan that was normalised to it is no fault.
    return float(min(np.linalg.norm((shape - USUAL_SHAPE) / SHAPE_SD), np.linalg.norm(shape / SHAPE_SD) + 1.2))


def _edge_depths(profiles: np.ndarray) -> np.ndarray:
    """Where the dark band of CSF and bone around the brain ends on each ray; NaN if it does not.

    Where the band begins depends on the brain, but where it ends does not.
    """
    # The median of neighbouring rays has no sulci or vessels in it.
    around = np.sort(profiles[_neighbours()], axis=1)
    profiles = ndimage.gaussian_filter1d(around[:, around.shape[1] // 2], 1.0, axis=1)
    scalp = DEPTHS_MM[np.where(DEPTHS_MM > 3, profiles, 0).argmax(axis=1), None]
    between = np.where((DEPTHS_MM > -3) & (scalp > DEPTHS_MM), profiles, np.inf)
    darkest = between.min(axis=1, keepdims=True)
    trough = DEPTHS_MM[between.argmin(axis=1), None]
    past = (profiles > darkest + RISE) & (trough < DEPTHS_MM) & (darkest < DARK_BELOW)
    return np.where(past.any(axis=1), DEPTHS_MM[past.argmax(axis=1)], np.nan)


def _stretch_to(rays: Rays, distances: np.ndarray) -> np.ndarray:
    """The affine change that moves the rays' origins outward by about these distances.

    It follows the nearer edges, since thick bone, sinuses and dark marrow all put an edge too far out.
    """
    centre = rays.origins.mean(axis=0)
    radius = 70.0
    offsets = np.column_stack([(rays.origins - centre) / radius, np.ones(len(distances))])
    terms = (rays.normals[:, :, None] * offsets[:, None, :]).reshape(-1, 12)
    trust = np.ones(len(distances))
    for _ in range(25):
        trusted = terms.T * trust
        change = np.linalg.solve(trusted @ terms + 0.5 * np.eye(12), trusted @ distances)
        error = distances - terms @ change
        trust = np.where(error > 0, 0.3, 0.7) / np.maximum(abs(error), 0.3)
    stretch = change.reshape(3, 4)[:, :3] / radius
    shift = change.reshape(3, 4)[:, 3]
    return from_matvec(np.eye(3) + stretch, shift - stretch @ centre)


@cache
def _neighbours() -> np.ndarray:
    return KDTree(template_rays().origins).query(template_rays().origins, 9)[1]
