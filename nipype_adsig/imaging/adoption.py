"""Taking over another tool's maps and segmentation."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.files import StrPath
from nipype_adsig.imaging.anatomy import Anatomy
from nipype_adsig.imaging.bias import correct_bias
from nipype_adsig.imaging.grids import Grid, from_ras, resample, to_ras, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.quality import check_regions, first_passing
from nipype_adsig.imaging.shared_regions import labels_on_grid
from nipype_adsig.imaging.templates import load_brain_mask

TYPICAL_DIFFUSIVITY = 0.9e-3


def _in_mm2_per_s(data: np.ndarray, name: str) -> np.ndarray:
    """The usual units (m2/s, mm2/s, um2/ms, um2/s) differ by factors of 1,000, and brains do not."""
    typical = float(np.median(data[data > 0])) if (data > 0).any() else 0.0
    factor = 1000.0 ** round(np.log10(typical / TYPICAL_DIFFUSIVITY) / 3) if typical else 1.0
    if not 0.25 < typical / factor / TYPICAL_DIFFUSIVITY < 4:
        raise UnusableScanError("unreadable", f"{name} has a median of {typical:.2g}, a diffusivity in no known unit")
    return data / np.float32(factor)


def load_map(files: Sequence[StrPath], name: str) -> nib.Nifti1Image:
    """A map in the package's units; the mean of several files, as RD is of two eigenvalues."""
    images, label = [load_image(file) for file in files], Path(files[0]).name
    if any(image.shape != images[0].shape for image in images):
        raise UnusableScanError("unreadable", f"{label} and {Path(files[-1]).name} are on different grids")
    data = np.asarray(np.mean([values(image) for image in images], axis=0, dtype=np.float32))
    if name in ("MD", "RD", "AxD"):
        data = _in_mm2_per_s(data, label)
    if name == "FA" and (data > 0).any() and np.median(data[data > 0]) > 1:
        raise UnusableScanError("unreadable", f"{label} is mostly above 1, so it is not plain FA")
    return nib.Nifti1Image(data, images[0].affine)


def _attempt(anatomy: nib.Nifti1Image, labels: nib.Nifti1Image, unbias: bool, wide: bool, route: str) -> Anatomy:
    image = to_ras(anatomy)
    affine = find_brain(image, wide)
    brain = Grid.of(load_brain_mask()).moved(affine).image(values(load_brain_mask()))
    image = correct_bias(image, brain) if unbias else image
    regions = labels_on_grid(labels, image)
    quality = check_regions(image, Grid.of(image).image(regions), affine, route)
    mask = (resample(brain, Grid.of(image), order=0) > 0) | (regions > 0)
    return Anatomy(
        from_ras(regions, anatomy), affine, quality, from_ras(values(image), anatomy), from_ras(mask, anatomy)
    )


def adopt_regions(anatomy: nib.Nifti1Image, labels: nib.Nifti1Image, unbias: bool = False) -> Anatomy:
    """Keep the given labels, but find the head's pose and put them through the quality gate like our own."""
    attempt = partial(_attempt, anatomy, labels, unbias)
    return first_passing({"given labels": partial(attempt, False), "given labels, wide search": partial(attempt, True)})
