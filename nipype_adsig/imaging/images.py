"""Reading and writing NIfTI images, with one message for each way that a file can be bad."""

import zlib
from pathlib import Path

import nibabel as nib
import numpy as np

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.files import StrPath, atomic


def load_image(path: StrPath, ndim: int = 3) -> nib.Nifti1Image:
    """Read an image as finite float32 values on its own grid."""
    name = Path(path).name
    try:
        image = nib.Nifti1Image.from_image(nib.load(path))
        data = image.get_fdata(dtype=np.float32)
    except (OSError, EOFError, zlib.error, nib.filebasedimages.ImageFileError) as error:
        raise UnusableScanError("unreadable", f"{name} is not a whole NIfTI image ({error})") from error
    if ndim == 3 and data.ndim == 4 and data.shape[3] == 1:
        data = data[..., 0]
    if data.ndim != ndim:
        raise UnusableScanError("unreadable", f"{name} has {data.ndim} dimensions where {ndim} are needed")
    return nib.Nifti1Image(np.nan_to_num(data, nan=0.0, posinf=0.0, neginf=0.0), image.affine)


def load_labels(path: StrPath) -> nib.Nifti1Image:
    """Read a label image; rounding undoes the error of a scaled data type."""
    image = load_image(path)
    return nib.Nifti1Image(np.rint(np.asarray(image.dataobj)).astype(np.int16), image.affine)


def save_image(image: nib.Nifti1Image, path: StrPath) -> str:
    with atomic(path) as partial:
        nib.save(image, partial)
    return str(path)
