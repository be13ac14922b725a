"""The PET quality gate. It sees the scan and its way into template space, not how that was found."""

import nibabel as nib
import numpy as np
from scipy import ndimage

from nipype_adsig.core.regions import PET_REGIONS
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.affine import correlation
from nipype_adsig.imaging.grids import Grid, smooth, to_ras, values
from nipype_adsig.imaging.overruling import PET_VIEW, refuse
from nipype_adsig.imaging.pet.regions import STANDARD_GRID, reference_mask, region_mask
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.imaging.pet.uptake import GRID, distance_from_brain, expected_image
from nipype_adsig.imaging.quality import SCALES

LEAST_FIT = 0.45
# Of the reference region and of each measured region. Many scanners cut the cerebellum's lowest slices.
LEAST_COVERAGE = 0.8
# Any bright blob has an outline and smooth changes. So the outer voxels are left out, and this sigma is taken off.
OUTER_VOXELS, DETAIL_MM = 3, 9.0


def check_fit(image: nib.Nifti1Image, transform: Transform) -> float:
    """The correlation of a prepared scan's detail with what the template leads one to expect, inside the brain."""
    scales = np.linalg.svd(transform.affine[:3, :3], compute_uv=False)
    found, seen = transform.pull(image, GRID)
    brain = seen & ndimage.binary_erosion(distance_from_brain() == 0, iterations=OUTER_VOXELS)
    fit = 0.0
    if brain.any():
        expected = values(expected_image(image, transform.affine))
        fit = correlation(_detail(found, brain), _detail(expected, brain))
    if fit < LEAST_FIT or scales.min() < SCALES[0] or scales.max() > SCALES[1]:
        raise UnusableScanError(
            "quality",
            f"no brain was found in the PET scan (fit to the template {fit:.2f}, "
            f"at {scales.min():.2f} to {scales.max():.2f} times its size)",
        )
    return fit


def check_coverage(pet: nib.Nifti1Image, transform: Transform, reference_region: str | None) -> float:
    """The least share in view of any region that is measured or divided by."""
    seen = np.zeros(STANDARD_GRID.shape, bool)
    masks = {name: region_mask(labels) for name, labels in PET_REGIONS.items()}
    if reference_region:
        masks = {reference_region: reference_mask(reference_region)} | masks
    needed = np.any(list(masks.values()), axis=0)
    seen[needed] = transform.sample(field_of_view(pet), STANDARD_GRID.points(needed)) > 0.5
    shares = {name: float(seen[mask].mean()) for name, mask in masks.items()}
    for name, share in shares.items():
        if share < LEAST_COVERAGE:
            region = name.replace("-", " ") if name == reference_region else f"{name.replace('_', ' ')} region"
            error = UnusableScanError("coverage", f"the PET field of view holds only {share:.0%} of the {region}")
            if not min(shares.values()):
                raise error
            refuse(PET_VIEW, error)
    return min(shares.values())


def field_of_view(pet: nib.Nifti1Image) -> nib.Nifti1Image:
    """Where there are data: resampling and masking leave stretches of zeros, noise only single ones."""
    image = to_ras(pet)
    return Grid.of(image).image(ndimage.minimum_filter(ndimage.maximum_filter(values(image) != 0, 3), 3))


def _detail(data: np.ndarray, inside: np.ndarray) -> np.ndarray:
    total, share = (values(smooth(GRID.image(each), DETAIL_MM))[inside] for each in (data * inside, inside))
    return data[inside] - total / share
