"""Making diffusion maps look like a T1-weighted scan, so that they can be matched to one."""

import nibabel as nib
import numpy as np

from nipype_adsig.imaging.grids import Grid, values


def t1w_like(
    fa: nib.Nifti1Image, md: nib.Nifti1Image, mask: nib.Nifti1Image | None = None
) -> nib.Nifti1Image:
    """CSF dark from MD (mm2/s), white matter bright from FA, and zero outside the brain."""
    inside = values(md) > 0
    if mask is not None:
        inside &= values(mask) > 0
    tissue = np.interp(values(md), [0.8e-3, 2.6e-3], [1, 0])
    white = np.interp(values(fa), [0.12, 0.45], [0, 1])
    return Grid.of(md).image((inside * (0.25 + tissue * (0.45 + 0.3 * white))).astype(np.float32))
