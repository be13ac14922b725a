"""FSL's conventions for images, matrices and gradients, translated to and from RAS millimetres."""

import re

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from scipy.linalg import polar

from nipype_adsig.imaging.grids import Grid, from_ras, to_ras, values


def to_fsl(image: nib.Nifti1Image, axes: str = "LAS") -> nib.Nifti1Image:
    """The same voxels in a left-handed order, in which FSL's coordinates are plain scaled voxel indices."""
    turned = image.as_reoriented(ornt_transform(io_orientation(image.affine), axcodes2ornt(axes)))
    return nib.Nifti1Image(values(turned), turned.affine)


def from_fsl(image: nib.Nifti1Image, original: nib.Nifti1Image) -> nib.Nifti1Image:
    """Undo :func:`to_fsl` for an image that FSL made on the reordered grid of ``original``."""
    return from_ras(values(to_ras(image)), original)


def to_flirt(affine: np.ndarray, scan: Grid, template: Grid) -> np.ndarray:
    """FLIRT's matrix from scan to template, given ours from template to scan. Both grids are left-handed."""
    return _scaled_voxels(template) @ np.linalg.inv(_scaled_voxels(scan) @ affine)


def from_flirt(matrix: np.ndarray, scan: Grid, template: Grid) -> np.ndarray:
    """The inverse of :func:`to_flirt`."""
    return np.linalg.solve(matrix @ _scaled_voxels(scan), _scaled_voxels(template))


def _scaled_voxels(grid: Grid) -> np.ndarray:
    return np.diag([*voxel_sizes(grid.affine), 1]) @ np.linalg.inv(grid.affine)


def along_axes(directions: np.ndarray, grid: Grid) -> np.ndarray:
    """RAS directions, a row each, along the voxel axes of a left-handed grid: FSL's b-vectors."""
    turned = np.linalg.solve(grid.affine[:3, :3] / voxel_sizes(grid.affine), directions.T).T
    return turned / np.maximum(np.linalg.norm(turned, axis=1, keepdims=True), 1e-12)


def phase_encoding(direction: str, grid: Grid) -> np.ndarray:
    """A BIDS ``PhaseEncodingDirection``, such as ``j-``, as an RAS direction."""
    return grid.affine[:3, "ijk".index(direction[0])] * (-1 if direction.endswith("-") else 1)


def logged_matrices(log: str) -> list[np.ndarray]:
    """FLIRT's matrix for each volume, from ``eddy_correct``'s log."""
    blocks = re.findall(r"Final result:\s*((?:\S+\s+){16})", log)
    return [np.array(block.split(), float).reshape(4, 4) for block in blocks]


def rotate_by_log(bvecs: np.ndarray, log: str) -> np.ndarray:
    """Turn each b-vector (a row) as ``eddy_correct`` turned its volume, by the matrices in its log."""
    matrices = logged_matrices(log)
    # Scaling and shear come from eddy currents, which do not turn the head.
    return np.array([polar(matrix[:3, :3])[0] @ bvec for matrix, bvec in zip(matrices, bvecs, strict=True)])
