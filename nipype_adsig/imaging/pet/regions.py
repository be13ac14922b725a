"""The standard grid, and the Desikan-Killiany regions on it over which SUVR is averaged."""

from collections.abc import Iterable, Mapping
from functools import cache

import nibabel as nib
import numpy as np

from nipype_adsig.core.asymmetry import with_asymmetry
from nipype_adsig.core.regions import CORTEX, FREESURFER, LABEL_TYPE, MEDIAL, PET_REGIONS, labels_of
from nipype_adsig.imaging.grids import Grid, grown, nearest_known, resample, sample, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.imaging.templates import packaged_file

#: MNI152NLin6Asym at 2 mm, in RAS order.
STANDARD_GRID = Grid.box((-90, -126, -72), (90, 90, 108), 2.0)
FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
# The regions that are taken from the person's T1, as far as its label image has them.
_GYRUS = labels_of("entorhinal parahippocampal")
_MEDIAL_TEMPORAL = (*MEDIAL.labels, *_GYRUS)


@cache
def fine_parcels() -> nib.Nifti1Image:
    """The atlas as it is stored, at 1 mm."""
    return load_image(packaged_file("atlases/atlas_desikan_killiany.nii.gz"))


@cache
def parcels() -> np.ndarray:
    return resample(fine_parcels(), STANDARD_GRID, order=0).astype(LABEL_TYPE)


def region_mask(labels: Iterable[int]) -> np.ndarray:
    return np.isin(parcels(), list(labels))


@cache
def _nearest_cortex() -> np.ndarray:
    return nearest_known(parcels(), region_mask(CORTEX.labels))


def own_parcels(t1w_regions: nib.Nifti1Image, to_t1w: Transform) -> np.ndarray:
    """The atlas, with the medial temporal regions as the person's T1 draws them."""
    near = grown(region_mask(_MEDIAL_TEMPORAL), 6)
    drawn = sample(t1w_regions, to_t1w(STANDARD_GRID.points(near)), order=0).astype(LABEL_TYPE)
    own = np.intersect1d(drawn, _MEDIAL_TEMPORAL).tolist()
    # The segmenter's tracers end the entorhinal cortex in front of where Braak regions do, so the atlas names it.
    named = np.where(np.isin(drawn, _GYRUS), _nearest_cortex()[near], drawn)
    labels = np.where(region_mask(own), 0, parcels())
    labels[near] = np.where(np.isin(drawn, own), named, labels[near])
    return labels


def template_regions(labels: np.ndarray | None = None) -> nib.Nifti1Image:
    """Hippocampus and amygdala on the standard grid, of the atlas or of the person's own ``labels``."""
    labels = parcels() if labels is None else labels
    return STANDARD_GRID.image(labels * np.isin(labels, MEDIAL.labels))


def is_standard(image: nib.Nifti1Image) -> bool:
    """Whether an image in RAS order lies on the standard grid."""
    return image.shape == STANDARD_GRID.shape and np.allclose(image.affine, STANDARD_GRID.affine, atol=0.01)


def regional_means(means: Mapping[int, float], sizes: Mapping[int, float]) -> dict[str, float]:
    """From each label's SUVR and size: each region's mean over both sides, and its asymmetry."""

    def mean(labels: Iterable[int]) -> float | None:
        found = [label for label in labels if label in means]
        return float(np.average([means[n] for n in found], weights=[sizes[n] for n in found])) if found else None

    joined = {f"{name}_SUVR": mean(labels) for name, labels in PET_REGIONS.items()}
    sided = {
        f"{name}_{side}_SUVR": mean(set(labels) & set(FREESURFER.sides[side]))
        for name, labels in PET_REGIONS.items()
        for side in ("left", "right")
    }
    measures = with_asymmetry({name: value for name, value in (joined | sided).items() if value is not None})
    return {name: value for name, value in measures.items() if name not in sided}


def regional_suvr(suvr: nib.Nifti1Image, labels: np.ndarray | None = None) -> dict[str, float]:
    """As :func:`regional_means`, over the atlas or the person's own ``labels``. Zero marks what was not seen."""
    data = values(suvr)
    seen = (parcels() if labels is None else labels)[data != 0]
    sizes = np.bincount(seen)
    totals = np.bincount(seen, data[data != 0])
    return regional_means({n: totals[n] / sizes[n] for n in np.flatnonzero(sizes).tolist()}, dict(enumerate(sizes)))
