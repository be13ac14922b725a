"""Finding the brain in a prepared PET scan: the affine matrix from the template, or from the person's T1."""

from functools import cache
from itertools import product

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from nipype_adsig.imaging.affine import intensity_bins, register_points
from nipype_adsig.imaging.diffusion.regions import OwnT1w
from nipype_adsig.imaging.grids import Grid, resample, sample, shrink, smooth, to_ras, values
from nipype_adsig.imaging.pet.uptake import BLUR_MM, GRID, compartments, template_points

# In the template, the middle of the brain's blob of activity. The template is larger than most heads.
BRAIN_CENTRE = np.array([0.0, -20.0, 8.0])
TYPICAL_SCALE = 0.88
TEXTURE_MM = 12.0


def find_pose(image: nib.Nifti1Image, wide: bool = False) -> np.ndarray:
    """The matrix from template to scan; ``wide`` tries five times as many poses."""
    coarse = smooth(shrink(image, 4.0), 2.0)
    texture = _texture(coarse)
    poses = _starts(_brain_centre(coarse), wide)
    for spacing, stiffness, kept in ((12.0, 1.0, 8), (12.0, 0.5, 3), (8.0, 0.3, 1)):
        points, basis = _template_texture(spacing)
        fits = [register_points(texture, points, basis, pose, stiffness=stiffness) for pose in poses]
        # A pose that hangs out of the image is judged on fewer points, and must not win by that.
        scores = [fit * Grid.of(image).contains(apply_affine(pose, points)).mean() ** 0.5 for pose, fit in fits]
        poses = [fits[index][0] for index in np.argsort(scores)[::-1][:kept]]
    pose = poses[0]
    # Stiffness is relative to the start, so each round lets go of it a little more.
    for _ in range(3):
        pose = register_points(image, *template_points(5.0), pose, stiffness=0.1)[0]
    return pose


def blurred_tissues(t1w: OwnT1w) -> list[nib.Nifti1Image]:
    """In template space and as PET would blur them: the person's brain by intensity, and last what lies outside it."""
    box = Grid.box(GRID.affine[:3, 3], apply_affine(GRID.affine, np.array(GRID.shape) - 1), 2.0)
    intensity = resample(shrink(to_ras(t1w.corrected), 2.0), box.moved(t1w.affine))
    brain = resample(to_ras(t1w.mask), box.moved(t1w.affine), order=0) > 0
    tissues = np.zeros((*box.shape, 5), np.float32)
    tissues[brain] = intensity_bins(intensity[brain], 5)
    outside = ~brain * np.minimum(intensity / np.median(intensity[brain]), 1)
    return [smooth(box.image(share), BLUR_MM) for share in [*np.moveaxis(tissues, 3, 0), outside]]


def align_to_t1w(image: nib.Nifti1Image, t1w: OwnT1w, tissues: list[nib.Nifti1Image], pose: np.ndarray) -> np.ndarray:
    """The matrix from template to scan that passes rigidly through the T1, starting near ``pose``."""
    points, shares = template_points(5.0)
    # The compartments allow for uptake that differs by lobe.
    basis = np.column_stack([*(sample(tissue, points) for tissue in tissues), shares])
    in_t1w = apply_affine(t1w.affine, points)
    matrix = rigid_start(t1w.affine, pose)
    for _ in range(2):
        matrix = register_points(image, in_t1w, basis, matrix, "rigid")[0]
    return matrix @ t1w.affine


def rigid_start(t1w_affine: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """The rigid matrix from T1 to PET that best agrees with where the template lies in each."""
    in_t1w, in_pet = (apply_affine(matrix, template_points(12.0)[0]) for matrix in (t1w_affine, pose))
    turn = Rotation.align_vectors(in_pet - in_pet.mean(axis=0), in_t1w - in_t1w.mean(axis=0))[0].as_matrix()
    return from_matvec(turn, in_pet.mean(axis=0) - turn @ in_t1w.mean(axis=0))


def _starts(centre: np.ndarray, wide: bool) -> list[np.ndarray]:
    """Tilts about upright, and every quarter turn: a header that mislabels the axes must not pass half-fitted."""
    if wide:
        random = np.random.default_rng(0)
        turns = [
            Rotation.from_rotvec(random.normal(0, 0.35, (100, 3))),
            Rotation.from_quat(random.normal(size=(60, 4))),
        ]
        centres = centre + random.normal(0, 12, (160, 3))
    else:
        tilts = [*product((-35, 0, 35), (0,), (-20, 20)), (-35, 0, 0), (-18, 0, 0), (18, 0, 0), (35, 0, 0)]
        turns = [Rotation.from_euler("xyz", tilts, degrees=True), Rotation.create_group("O")]
        centres = np.tile(centre, (sum(map(len, turns)), 1))
    linear = TYPICAL_SCALE * Rotation.concatenate(turns).as_matrix()
    return [from_matvec(turn, at - turn @ BRAIN_CENTRE) for turn, at in zip(linear, centres, strict=True)]


def _texture(coarse: nib.Nifti1Image) -> nib.Nifti1Image:
    """Detail, capped so that the step from scalp to air counts no more than the fainter edges of the brain."""
    data = values(coarse) - values(smooth(coarse, TEXTURE_MM))
    typical = np.median(abs(data[values(coarse) >= values(coarse).mean()]))
    return Grid.of(coarse).image(np.tanh(data / max(2 * typical, 1e-6)))


@cache
def _template_texture(spacing: float) -> tuple[np.ndarray, np.ndarray]:
    points, basis = template_points(spacing)
    return points, basis - np.column_stack([sample(share, points) for share in _broad_compartments()])


@cache
def _broad_compartments() -> list[nib.Nifti1Image]:
    return [smooth(shrink(GRID.image(share), 6.0), TEXTURE_MM) for share in compartments()]


def _brain_centre(coarse: nib.Nifti1Image) -> np.ndarray:
    """The middle of the brightest blob of a brain's size, which neck and shoulders do not move."""
    small = shrink(coarse, 8.0)
    corners = Grid.of(small).points()
    box = Grid.box(corners.min(axis=0) - 80, corners.max(axis=0) + 80, 8.0)
    padded = box.image(np.minimum(resample(small, box), 1))
    blobs = values(smooth(padded, 32.0)) - values(smooth(padded, 50.0))
    return apply_affine(box.affine, np.unravel_index(blobs.argmax(), box.shape))
