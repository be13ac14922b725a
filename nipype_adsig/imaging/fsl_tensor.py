"""What goes into FSL's diffusion tools, and the maps that come out of them."""

from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.files import StrPath
from nipype_adsig.imaging.diffusion.denoise import denoise_volumes
from nipype_adsig.imaging.diffusion.gradients import Gradients
from nipype_adsig.imaging.diffusion.tensor import TensorMaps, load_diffusion, mask_brain
from nipype_adsig.imaging.fsl_space import along_axes, from_fsl, phase_encoding, rotate_by_log, to_fsl
from nipype_adsig.imaging.grids import Grid, to_ras, values


class StagedSeries(NamedTuple):
    """A series that begins with a b0, with its gradients and phase encoding along its own voxel axes."""

    series: nib.Nifti1Image
    gradients: Gradients
    encoding: np.ndarray
    original: nib.Nifti1Image


def stage_series(
    dwi_file: StrPath, bval_file: StrPath, bvec_file: StrPath, denoise: bool, direction: str | None = None
) -> StagedSeries:
    """Check a scan and keep its low shell. ``direction`` is the sidecar's ``PhaseEncodingDirection``."""
    series, gradients = load_diffusion(dwi_file, bval_file, bvec_file)
    if not values(series).any(axis=(0, 1, 2)).all():
        raise UnusableScanError("quality", f"{Path(dwi_file).name} has a blank volume, which FSL cannot align")
    original = Grid.of(series).image(np.zeros(series.shape[:3], np.uint8))
    series = to_ras(series)
    # Also refuses a scan with no brain, on which BET would run without complaint.
    mask = mask_brain(series, gradients)
    if denoise:
        denoise_volumes(values(series), mask)
    encoding = phase_encoding(direction, Grid.of(original)) if direction else np.zeros(3)
    # Eddy takes phase encoding along the first two axes only.
    upright = np.abs(along_axes(encoding[None], Grid.of(series))).argmax() == 2
    first = gradients.weighted.argmin()
    order = np.r_[first, np.delete(np.arange(series.shape[3]), first)]
    series = to_fsl(Grid.of(series).image(values(series)[..., order]), "LIA" if upright else "LAS")
    grid = Grid.of(series)
    return StagedSeries(
        series,
        Gradients(gradients.bvals[order], along_axes(gradients.bvecs[order], grid)),
        np.rint(along_axes(encoding[None], grid)[0]).astype(int),
        original,
    )


def split_series(series: nib.Nifti1Image, gradients: Gradients) -> tuple[list[nib.Nifti1Image], nib.Nifti1Image]:
    """The b0 volumes, and the weighted ones with their mean in front as ``eddy_correct``'s reference.

    With a b0 as its reference, it stretches the weighted volumes by up to a tenth to cover the CSF around the
    brain, which is dark in them.
    """
    grid, data = Grid.of(series), values(series)
    weighted = data[..., gradients.weighted]
    b0s = [grid.image(data[..., index]) for index in np.flatnonzero(~gradients.weighted)]
    return b0s, grid.image(np.concatenate([weighted.mean(axis=3, keepdims=True), weighted], axis=3))


def join_series(
    b0s: list[nib.Nifti1Image], corrected: nib.Nifti1Image, log: str, gradients: Gradients
) -> tuple[nib.Nifti1Image, np.ndarray]:
    """Undo :func:`split_series` after the alignment, and turn the b-vectors by ``eddy_correct``'s log."""
    weighted = gradients.weighted
    data = np.empty((*corrected.shape[:3], len(weighted)), np.float32, order="F")
    data[..., weighted] = values(corrected)[..., 1:]
    data[..., ~weighted] = np.stack([values(b0) for b0 in b0s], axis=3)
    bvecs = gradients.bvecs.copy()
    bvecs[weighted] = rotate_by_log(np.vstack([np.zeros(3), bvecs[weighted]]), log)[1:]
    return Grid.of(corrected).image(data), bvecs


def tensor_maps(
    fa: nib.Nifti1Image, eigenvalues: list[nib.Nifti1Image], mask: nib.Nifti1Image, original: nib.Nifti1Image
) -> TensorMaps:
    """DTIFit's results on the grid of ``original``, with RD, which it does not give.

    It leaves noisy voxels with negative eigenvalues and an FA above 1; these are clipped.
    """
    largest, middle, smallest = (np.maximum(values(image), 0) for image in eigenvalues)
    maps = [
        np.clip(values(fa), 0, 1),
        (largest + middle + smallest) / 3,
        (middle + smallest) / 2,
        largest,
        values(mask) > 0,
    ]
    return TensorMaps(*(from_fsl(Grid.of(fa).image(data), original) for data in maps))
