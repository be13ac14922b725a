"""Making diffusion maps look like a T1-weighted scan, so that they can be matched to one."""

import nibabel as nib
import numpy as np

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import Grid, values


def t1w_like(fa: nib.Nifti1Image, md: nib.Nifti1Image, mask: nib.Nifti1Image | None = None) -> nib.Nifti1Image:
    """CSF dark from MD (mm2/s), white matter bright from FA, and zero outside the brain."""
    for name, other in (("FA", fa), ("brain mask", mask)):
        if other is not None and (other.shape != md.shape or not np.allclose(other.affine, md.affine, atol=0.01)):
            raise UnusableScanError("unreadable", f"the {name} image is not on the grid of the MD map")
    inside = values(md) > 0
    if mask is not None:
        inside &= values(mask) > 0
    typical = np.median(values(md)[inside]) if inside.any() else 0.0
    if not 0.1e-3 < typical < 4e-3:
        raise UnusableScanError("quality", f"the median MD is {typical:.2g}, where a brain has about 0.0008 mm2/s")
    tissue = np.interp(values(md), [0.8e-3, 2.6e-3], [1, 0])
    white = np.interp(values(fa), [0.12, 0.45], [0, 1])
    return Grid.of(md).image((inside * (0.25 + tissue * (0.45 + 0.3 * white))).astype(np.float32))
