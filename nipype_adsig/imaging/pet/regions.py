"""The standard grid, and the Desikan-Killiany regions on it over which SUVR is averaged."""

from collections.abc import Iterable
from functools import cache

import nibabel as nib
import numpy as np

from nipype_adsig.core.regions import LABEL_TYPE, MEDIAL, PET_REGIONS, labels_of
from nipype_adsig.imaging.grids import Grid, resample, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.templates import packaged_file

#: MNI152NLin6Asym at 2 mm, in RAS order.
STANDARD_GRID = Grid.box((-90, -126, -72), (90, 90, 108), 2.0)
# The cerebellum below this height is out of reach of spill from the occipital and temporal lobes.
INFERIOR_CEREBELLUM_MM = -36


@cache
def fine_parcels() -> nib.Nifti1Image:
    """The atlas as it is stored, at 1 mm."""
    return load_image(packaged_file("atlases/atlas_desikan_killiany.nii.gz"))


@cache
def parcels() -> np.ndarray:
    return resample(fine_parcels(), STANDARD_GRID, order=0).astype(LABEL_TYPE)


def region_mask(labels: Iterable[int]) -> np.ndarray:
    return np.isin(parcels(), list(labels))


def reference_mask(name: str) -> np.ndarray:
    top = {"cerebellar-cortex": np.inf, "inferior-cerebellum": INFERIOR_CEREBELLUM_MM}[name]
    heights = STANDARD_GRID.affine[2, 3] + STANDARD_GRID.affine[2, 2] * np.arange(STANDARD_GRID.shape[2])
    return region_mask(labels_of("cerebellar-cortex")) & (heights <= top)


def template_regions() -> nib.Nifti1Image:
    """Hippocampus and amygdala on the standard grid."""
    return STANDARD_GRID.image(parcels() * region_mask(MEDIAL.labels))


def is_standard(image: nib.Nifti1Image) -> bool:
    """Whether an image in RAS order lies on the standard grid."""
    return image.shape == STANDARD_GRID.shape and np.allclose(image.affine, STANDARD_GRID.affine, atol=0.01)


def regional_suvr(suvr: nib.Nifti1Image) -> dict[str, float]:
    """Each region's mean over both sides, on the standard grid. Zero marks what the scanner did not see."""
    data = values(suvr)
    seen = {name: data[region_mask(labels) & (data != 0)] for name, labels in PET_REGIONS.items()}
    return {f"{name}_SUVR": float(found.mean(dtype=float)) for name, found in seen.items()}
