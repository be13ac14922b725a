"""A scan's labelled voxels. Those of a lab's atlas come from an image of their own, since they may overlap ours."""

import nibabel as nib
import numpy as np

from nipype_adsig.imaging.grids import indices, values


def labelled_voxels(regions: nib.Nifti1Image, atlas: nib.Nifti1Image | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the labelled voxels, a row each, and their labels; the atlas's are negative."""
    images = [values(regions), *([] if atlas is None else [-values(atlas)])]
    found = [indices(each) for each in images]
    return np.vstack(found), np.concatenate([each[tuple(own.T)] for each, own in zip(images, found, strict=True)])
