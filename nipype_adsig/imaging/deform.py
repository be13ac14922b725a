"""Deformable registration of two images on one grid, by greedy."""

import io

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from picsl_greedy import Greedy3D
from scipy import ndimage

from nipype_adsig.imaging.grids import Grid, sample


class Warp:
    """Takes points of the fixed image to the moving image: displacements in mm on an RAS box."""

    def __init__(self, grid: Grid, displacement: np.ndarray) -> None:
        self.grid = grid
        self.displacement = displacement

    def __call__(self, points: np.ndarray) -> np.ndarray:
        index = self.grid.in_voxels(points)
        axes = [ndimage.map_coordinates(self.displacement[..., a], index, order=1, mode="nearest") for a in range(3)]
        return points + np.column_stack(axes) * self.grid.holds(index)[:, None]

    def pull(self, moving: nib.Nifti1Image) -> np.ndarray:
        """The moving image, deformed, on the warp's grid."""
        return sample(moving, self.grid.points() + self.displacement.reshape(-1, 3)).reshape(self.grid.shape)


def deform(
    grid: Grid,
    fixed: np.ndarray,
    moving: np.ndarray,
    iterations: str,
    smoothing: tuple[float, float],
    mask: np.ndarray | None = None,
    radius: int = 2,
) -> Warp:
    """Match local correlation over ``radius`` voxels, inside ``mask``, on a grid from :meth:`Grid.box`.

    ``iterations`` counts steps from coarse to fine, as in ``30x20x10``; ``smoothing`` is the sigma of
    each step and of the whole warp, in voxels.
    """
    images = {"fixed": _to_itk(fixed), "moving": _to_itk(moving)}
    command = (
        f"-i fixed moving -o warp -m NCC {radius}x{radius}x{radius} -n {iterations} "
        f"-s {smoothing[0]}vox {smoothing[1]}vox -wp 0 -seed 1 -threads 1 -V 0"
    )
    if mask is not None:
        images["mask"] = _to_itk(mask)
        command += " -gm mask"
    greedy = Greedy3D()
    greedy.execute(command, out=io.StringIO(), err=io.StringIO(), warp=None, **images)
    in_voxels = sitk.GetArrayFromImage(greedy["warp"]).transpose(2, 1, 0, 3)
    return Warp(grid, (in_voxels * grid.affine[0, 0]).astype(np.float32))


def _to_itk(data: np.ndarray) -> sitk.Image:
    """With unit spacing and no rotation, ITK's millimetres are our voxel indices."""
    return sitk.GetImageFromArray(np.ascontiguousarray(data.T, dtype=np.float64))
