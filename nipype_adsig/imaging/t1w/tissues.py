"""Where the template expects each tissue, and how bright a scan is there."""

from functools import cache
from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.imaging.atlas import atlas_points, filled_template, temporal_atlas
from nipype_adsig.imaging.grids import Grid, sample, shrink, values

# The template's intensities.
WHITE_ABOVE = 6800
GREY_BETWEEN = (4600, 5800)
CSF_BELOW = 2600
# As a share of white matter's brightness.
BRIGHTEST_TISSUE = 1.05


class Levels(NamedTuple):
    """The usual intensity of each tissue."""

    csf: float
    grey: float
    white: float


@cache
def small_template() -> nib.Nifti1Image:
    return shrink(filled_template(), 2.0)


@cache
def white_points(deep: bool = False) -> np.ndarray:
    """Template positions in white matter; ``deep`` keeps 4 mm from its edge."""
    white = values(small_template()) > WHITE_ABOVE
    return _some_points(ndimage.binary_erosion(white, iterations=2) if deep else white)


@cache
def grey_points() -> np.ndarray:
    """Half in the cortex, and half in hippocampus and amygdala, which are thicker than any error of the pose."""
    data = values(small_template())
    cortex = (data > GREY_BETWEEN[0]) & (data < GREY_BETWEEN[1]) & (ndimage.minimum_filter(data, 3) > 0)
    medial = np.vstack([atlas_points(label) for label in temporal_atlas()])[::5]
    return np.vstack([_some_points(cortex)[: len(medial)], medial])


@cache
def ventricle_points() -> np.ndarray:
    points = Grid.of(small_template()).points(values(small_template()) < CSF_BELOW)
    return points[np.all((points > [-25, -45, 8]) & (points < [25, 25, 30]), axis=1)]


def _some_points(where: np.ndarray, count: int = 6000) -> np.ndarray:
    return np.random.default_rng(0).permutation(Grid.of(small_template()).points(where))[:count]


def intensities(image: nib.Nifti1Image, affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The scan at those template positions where it is not blank."""
    found = sample(image, apply_affine(affine, points), order=0)
    return found[found > 0]


def without_csf(found: np.ndarray, white: float) -> np.ndarray:
    """Atrophy puts CSF where the template has tissue."""
    return found[found > 0.5 * white]


def without_vessels(image: nib.Nifti1Image, affine: np.ndarray) -> nib.Nifti1Image:
    """Clip what is brighter than white matter: fat, and vessels and dura after gadolinium. The template has none."""
    white = intensities(image, affine, white_points(True))
    if not len(white):
        return image
    return Grid.of(image).image(np.minimum(values(image), BRIGHTEST_TISSUE * float(np.median(white))))


def tissue_levels(image: nib.Nifti1Image, affine: np.ndarray) -> Levels | None:
    """None if a tissue is out of view. No order of brightness is assumed, so this tells contrasts apart."""
    csf, grey, white = (
        intensities(image, affine, at) for at in (ventricle_points(), grey_points(), white_points(True))
    )
    if len(white) < 100 or not len(grey):
        return None
    level = float(np.median(white))
    tissue = without_csf(grey, min(level, 1.2 * np.percentile(grey, 75)))
    return Levels(float(np.median(csf)) if len(csf) else 0.0, float(np.median(tissue)), level)
