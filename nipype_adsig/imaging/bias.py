"""Bias-field correction, by N4."""

import nibabel as nib
import numpy as np
import SimpleITK as sitk

from nipype_adsig.imaging.grids import Grid, resample, shrink, values


def correct_bias(image: nib.Nifti1Image, brain: nib.Nifti1Image) -> nib.Nifti1Image:
    """Divide the whole image by a field fitted inside ``brain``, a mask on any grid."""
    small = shrink(image, 5.0)
    inside = (resample(brain, Grid.of(small)) > 0.9) & (values(small) > 0)
    if inside.sum() < 100:
        return image
    # CSF and partial volumes would be taken for a dip in the field.
    inside &= values(small) > 0.6 * np.median(values(small)[inside])
    log_field = _fit_log_field(values(small), inside)
    field = Grid.of(small).image(np.exp(log_field - np.median(log_field[inside])))
    return Grid.of(image).image(values(image) / resample(field, Grid.of(image), mode="nearest"))


def _fit_log_field(data: np.ndarray, inside: np.ndarray) -> np.ndarray:
    # N4's inner filters heed only the global setting, and their sums depend on the number of threads.
    threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        intensities = sitk.GetImageFromArray(data)
        n4 = sitk.N4BiasFieldCorrectionImageFilter()
        n4.SetMaximumNumberOfIterations([15, 15, 10])
        n4.Execute(intensities, sitk.GetImageFromArray(inside.astype(np.uint8)))
        return sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(intensities))
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
