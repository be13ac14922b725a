"""Noise and motion in a bias-corrected T1-weighted scan. ``small`` is the scan at about 2 mm."""

from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

from nipype_adsig.imaging.grids import Grid, grown, resample_mask, smooth, values
from nipype_adsig.imaging.t1w.rays import Rays, template_rays, through_vault
from nipype_adsig.imaging.t1w.tissues import Levels, grey_points, intensities, small_template, white_points, without_csf

AIR_DEPTHS_MM = np.arange(0.0, 50.0)
SCALP_DEPTH_MM = 8
FEWEST_AIR_SAMPLES = 500
LOUD_PERCENTILE = 90


def measure_noise(image: nib.Nifti1Image, affine: np.ndarray, levels: Levels) -> dict[str, float]:
    """SNR, CNR, and the coefficient of joint variation (Ganzetti et al. 2016); nothing if the image has no noise."""
    noise = _noise_sd(image, affine)
    if noise < 1e-3 * levels.white:
        return {}
    grey, white = (
        robust_sd(without_csf(intensities(image, affine, at), min(levels.white, 1.5 * levels.grey)))
        for at in (grey_points(), white_points(True))
    )
    contrast = max(abs(levels.white - levels.grey), 1e-3 * levels.white)
    return {"snr": levels.white / noise, "cnr": contrast / noise, "cjv": (grey + white) / contrast}


def clipped_share(raw: nib.Nifti1Image, affine: np.ndarray) -> float:
    """The share of white matter that has the scan's highest value, before any bias correction."""
    white = intensities(raw, affine, white_points(True))
    return float(np.mean(white >= 0.999 * values(raw).max())) if len(white) else 0.0


def robust_sd(found: np.ndarray) -> float:
    """The standard deviation, by the median absolute deviation."""
    return float(1.4826 * np.median(abs(found - np.median(found))))


def _noise_sd(image: nib.Nifti1Image, affine: np.ndarray) -> float:
    """In white matter, since air may be blank, and under parallel imaging has other noise than the brain.

    Differences along all three axes at once cancel anatomy (Coupe et al. 2010). They are taken over 2 mm,
    since interpolation makes neighbouring voxels share their noise.
    """
    steps = np.maximum(np.rint(2 / voxel_sizes(image.affine)), 1).astype(int)
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    first = np.rint(apply_affine(np.linalg.solve(image.affine, affine), white_points(True))).astype(int) - steps // 2
    first = first[np.all((first >= 0) & (first + steps < image.shape), axis=1)]
    cubes = values(image)[*(first[:, None] + corners * steps).T].T
    cubes = cubes[(cubes > 0).all(axis=1)]
    return robust_sd(cubes @ (-1.0) ** corners.sum(axis=1)) / 8**0.5 if len(cubes) else 0.0


def measure_motion(small: nib.Nifti1Image, affine: np.ndarray, white: float) -> dict[str, float]:
    """``ghosting`` if there is air around the head, and ``ripple`` if the slices are thin enough to show it."""
    found = {"ghosting": _ghosting(small, affine, white), "ripple": _ripple(small, affine)}
    return {name: value for name, value in found.items() if value is not None}


def _ghosting(small: nib.Nifti1Image, affine: np.ndarray, white: float) -> float | None:
    """Signal in the air around the vault beyond its noise floor, as a share of white matter's.

    Air that the scanner blanked counts as quiet. What it left beside the scalp is then too little to be a ghost.
    """
    rays = template_rays().moved(affine)
    vault = Rays(rays.origins[through_vault()], rays.normals[through_vault()])
    grid = Grid.of(small)
    recorded = vault.profiles(grid.image(~grown(values(small) <= 0)), AIR_DEPTHS_MM) > 0.5
    if recorded[:, SCALP_DEPTH_MM < AIR_DEPTHS_MM].sum() < FEWEST_AIR_SAMPLES:  # The scan is stripped.
        return None
    profiles = vault.profiles(smooth(small, 1.0), AIR_DEPTHS_MM) / white
    floor = np.percentile(profiles[recorded], 5)
    skin = np.where((profiles > min(floor + 0.25, 0.4)) & (AIR_DEPTHS_MM < 32), AIR_DEPTHS_MM, 0).max(axis=1)
    in_view = grid.contains(vault.points(AIR_DEPTHS_MM).reshape(-1, 3)).reshape(profiles.shape)
    air = in_view & (skin[:, None] + 6 < AIR_DEPTHS_MM)
    if air.sum() < FEWEST_AIR_SAMPLES:
        return None
    if np.mean(recorded[air]) < 1 - LOUD_PERCENTILE / 100:
        return 0.0
    quiet = np.percentile(profiles[air & recorded], 10)
    loud = np.percentile(profiles[air], LOUD_PERCENTILE)
    # MP2RAGE fills the air with noise as bright as tissue. Plain noise varies by about a third from place to place.
    return None if quiet > 0.35 else float(max(loud - 1.3 * quiet, 0))


def _ripple(small: nib.Nifti1Image, affine: np.ndarray) -> float | None:
    """Fine detail, less noise, in the smoothest hundredth of the brain, over the brain's usual amount of it.

    Motion blurs the anatomy and spreads it over places that should be flat. Atrophy leaves such places:
    in white matter, or else in the wide ventricles.
    """
    sizes = voxel_sizes(small.affine)
    inside = resample_mask(_inner_brain(), Grid.of(small).moved(np.linalg.inv(affine)), order=0)
    inside &= values(small) > 0
    if sizes.max() > 3 or inside.sum() < 10_000:
        return None
    crop = ndimage.find_objects(inside.astype(np.uint8))[0]
    data = values(small)[crop]
    inside = inside[crop]

    def band(array: np.ndarray) -> np.ndarray:
        fine = ndimage.gaussian_filter(array, 1.2 / sizes)
        return fine - ndimage.gaussian_filter(fine, 2.0 / sizes)

    finest = data
    for axis in range(3):
        finest = ndimage.correlate1d(finest, np.array([1, -2, 1]) / 6**0.5, axis)
    detail, noise = (ndimage.gaussian_filter(each**2, 3.0 / sizes)[inside] for each in (band(data), finest))
    impulse = np.pad(np.ones((1, 1, 1)), 8)
    smoothest = detail <= np.percentile(detail, 1)
    left = detail[smoothest].mean() - noise[smoothest].mean() * np.sum(band(impulse) ** 2)
    return float(np.sqrt(left / np.median(detail))) if left > 0 else 0.0


@cache
def _inner_brain() -> nib.Nifti1Image:
    template = small_template()
    return Grid.of(template).image(ndimage.binary_erosion(values(template) > 0, iterations=5))
