"""From a raw diffusion scan to its brain mask and tensor maps."""

from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage
from skimage.filters import threshold_otsu

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.files import StrPath
from nipype_adsig.imaging.denoise import denoise_volumes
from nipype_adsig.imaging.gradients import Gradients, read_gradients, tensor_volumes, to_world
from nipype_adsig.imaging.grids import Grid, from_ras, largest_component, smooth, to_ras, values, voxel_mm3
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.motion import estimate_motion, rotate_bvecs, undo_motion
from nipype_adsig.imaging.tensor_fit import fit_voxels

SMALLEST_BRAIN_MM3 = 100_000


class TensorMaps(NamedTuple):
    """On the scan's grid; diffusivities in mm2/s."""

    fa: nib.Nifti1Image
    md: nib.Nifti1Image
    rd: nib.Nifti1Image
    ad: nib.Nifti1Image
    mask: nib.Nifti1Image


def load_diffusion(dwi_file: StrPath, bval_file: StrPath, bvec_file: StrPath) -> tuple[nib.Nifti1Image, Gradients]:
    """The volumes that a tensor is fitted to, and their gradients in RAS."""
    series = load_image(dwi_file, ndim=4)
    gradients = read_gradients(bval_file, bvec_file, series.shape[3])
    used = tensor_volumes(gradients)
    if not used.all():
        series = Grid.of(series).image(values(series)[..., used])
    return series, Gradients(gradients.bvals[used], to_world(gradients.bvecs[used], series.affine))


def fit_tensor(
    dwi_file: StrPath,
    bval_file: StrPath,
    bvec_file: StrPath,
    denoise: bool = True,
    correct_motion: bool = True,
    fit: str = "WLS",
) -> TensorMaps:
    """Filter noise, undo motion and eddy currents, and fit DIPY's tensor (``WLS`` or ``OLS``)."""
    series, gradients = load_diffusion(dwi_file, bval_file, bvec_file)
    stored = Grid.of(series).image(np.zeros(series.shape[:3], np.uint8))
    series = to_ras(series)
    mask = mask_brain(series, gradients)
    _check_signal(series, gradients, mask, Path(dwi_file).name)
    if denoise:
        denoise_volumes(values(series), mask)
    if correct_motion:
        matrices = estimate_motion(series, gradients, mask)
        undo_motion(series, matrices)
        gradients = Gradients(gradients.bvals, rotate_bvecs(gradients.bvecs, matrices))
        mask = mask_brain(series, gradients)
    tensors = fit_voxels(values(series)[mask], gradients, fit)
    maps = np.zeros((4, *mask.shape), np.float32)
    maps[:, mask] = tensors.fa, tensors.md, tensors.rd, tensors.ad
    return TensorMaps(*(from_ras(data, stored) for data in (*maps, mask)))


def mask_brain(series: nib.Nifti1Image, gradients: Gradients) -> np.ndarray:
    """The brain and its CSF: what is bright in the weighted volumes or in b0, less thin bridges."""
    grid = Grid.of(series)
    brightness = np.zeros(grid.shape, np.float32)
    for group in (gradients.weighted, ~gradients.weighted):
        mean = values(smooth(grid.image(values(series).mean(axis=3, where=group)), 1.5))
        bright = mean[mean > threshold_otsu(mean.ravel())]
        if len(bright):
            brightness += np.minimum(mean / np.median(bright), 1)
    head = brightness > threshold_otsu(brightness.ravel())
    spacing = voxel_sizes(series.affine)
    core = largest_component(ndimage.distance_transform_edt(head, spacing) > 6)
    if core.sum() * voxel_mm3(series) < SMALLEST_BRAIN_MM3:
        raise UnusableScanError("quality", "no brain was found in the diffusion volumes")
    near = ndimage.distance_transform_edt(~core, spacing) <= 9
    return ndimage.binary_fill_holes(ndimage.binary_dilation(head & near))


def _check_signal(series: nib.Nifti1Image, gradients: Gradients, mask: np.ndarray, name: str) -> None:
    """One blank or mislabelled volume would spoil every tensor, yet leave maps that look like a brain."""
    levels = np.array([np.median(values(series)[..., index][mask]) for index in range(series.shape[3])])
    plain, weighted = levels[~gradients.weighted], levels[gradients.weighted]
    if levels.min() <= 0.1 * np.median(weighted):
        raise UnusableScanError("quality", f"{name} has a volume with next to no signal in the brain")
    if weighted.max() >= plain.min() * 1.1:
        raise UnusableScanError(
            "gradients", f"{name} has a weighted volume brighter than b0: check the b-values' order"
        )
