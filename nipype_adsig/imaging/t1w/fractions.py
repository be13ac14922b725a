"""Each tissue's fraction of the voxels of a T1 scan. A voxel that mixes two tissues lies between their levels."""

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import Grid, resample, shrink, smooth, values
from nipype_adsig.imaging.t1w.artefacts import robust_sd
from nipype_adsig.imaging.t1w.tissues import Levels, intensities, tissue_levels, ventricle_points, white_points

# Grey matter's level differs by a tenth or more between lobes, so levels are taken over this distance (a sigma).
LEVEL_MM = 10.0
# Shares of the gap from grey to white: how near its level a pure voxel lies, and how much it changes in a millimetre.
NEAR_LEVEL, FLAT = 0.2, 0.25
# So many standard deviations of noise around a level count as pure tissue.
PURE_WITHIN = 1.7


def tissue_fractions(
    head: nib.Nifti1Image, affine: np.ndarray, grid: Grid, brain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The fractions of tissue and of white matter on ``grid``, on which ``brain`` is a mask.

    ``head`` is free of bias, and ``affine`` is the matrix from the template to it.
    """
    levels = _usual_levels(head, affine)
    # Blur, the scanner's or that of linear interpolation, mixes white matter and CSF into what looks like grey.
    image = grid.image(resample(_sharpened(shrink(head, 1.2)), grid, order=3))
    gap = levels.white - levels.grey
    slope = ndimage.gaussian_gradient_magnitude(values(image), 0.6) / voxel_sizes(grid.affine).mean()
    flat = brain * np.exp(-((slope / (FLAT * gap)) ** 2))
    grey, white = (_local_level(image, flat, level, gap) for level in (levels.grey, levels.white))
    noise = robust_sd(intensities(grid.image(values(image) / white), affine, white_points(True)))
    spread = noise * levels.white
    return mixture(values(image), levels.csf, grey, spread), mixture(values(image), grey, white, spread)


def mixture(intensity: np.ndarray, low: np.ndarray | float, high: np.ndarray | float, spread: float) -> np.ndarray:
    """The fraction of the brighter of two tissues, whose intensities each have a standard deviation of ``spread``.

    Noise alone would take from grey matter at both ends, so what lies near a level is pure. Further off, the
    fraction is linear again.
    """
    pure = min(PURE_WITHIN * spread / np.median(high - low), 0.25)
    between = (intensity - low) / np.maximum(high - low, 1e-6)
    return np.interp(between, [pure, 2 * pure, 1 - 2 * pure, 1 - pure], [0, 2 * pure, 1 - 2 * pure, 1]).astype("f4")


def _sharpened(image: nib.Nifti1Image) -> nib.Nifti1Image:
    """Undo a blur that is one voxel wide at half its height, to the first order."""
    variance = 1 / (8 * np.log(2))
    return Grid.of(image).image(values(image) - np.float32(variance / 2) * ndimage.laplace(values(image)))


def _usual_levels(head: nib.Nifti1Image, affine: np.ndarray) -> Levels:
    levels = tissue_levels(shrink(head, 2.0), affine)
    if levels is None or levels.white <= levels.grey:
        raise UnusableScanError("quality", "--pvc gtm needs a T1 scan in which grey and white matter can be told apart")
    # Small ventricles fill only part of the template's, so their darker voxels give the level of CSF.
    ventricles = intensities(head, affine, ventricle_points())
    csf = np.percentile(ventricles, 20) if len(ventricles) else 0.0
    # Stripping can make it black.
    return levels._replace(csf=float(np.clip(csf, 0.25 * levels.grey, 0.5 * levels.grey)))


def _local_level(image: nib.Nifti1Image, flat: np.ndarray, usual: float, gap: float) -> np.ndarray:
    """At each voxel, the commonest intensity of the flat voxels around it: a mean shift from ``usual``."""
    grid = Grid.of(image)
    level = np.full(grid.shape, usual, np.float32)
    for _ in range(5):
        weight = flat * np.exp(-0.5 * ((values(image) - level) / (NEAR_LEVEL * gap)) ** 2)
        total, count = (smooth(shrink(grid.image(each), 5.0), LEVEL_MM) for each in (weight * values(image), weight))
        # Far from any such tissue, the usual level holds.
        nearby = (values(total) + 0.002 * usual) / (values(count) + 0.002)
        level = resample(Grid.of(total).image(nearby), grid, mode="nearest")
    return level
