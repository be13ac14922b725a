"""What the quality gate measures of a PET scan. It sees the scan and its transform, not how that was found."""

import nibabel as nib
import numpy as np
from scipy import ndimage

from nipype_adsig.core.regions import PET_REGIONS
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.affine import correlation, scale_range
from nipype_adsig.imaging.gate import judge
from nipype_adsig.imaging.grids import Grid, resample, smooth, to_ras, values
from nipype_adsig.imaging.pet.limits import BRAIN, EACH_REGION
from nipype_adsig.imaging.pet.reference import reference_mask, reference_words
from nipype_adsig.imaging.pet.regions import STANDARD_GRID, parcels, region_mask
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.imaging.pet.uptake import GREY_GROUPS, GRID, compartments, distance_from_brain, expected_image

# Any bright blob has an outline and smooth changes. So the outer voxels are left out, and this sigma is taken off.
OUTER_VOXELS, DETAIL_MM = 3, 9.0
OTHER_BRAIN = "the T1 scan does not fit the PET scan"


def check_fit(image: nib.Nifti1Image, transform: Transform) -> float:
    """The correlation of a prepared scan's detail with what the template leads one to expect, inside the brain."""
    found, brain = _inner_brain(image, transform)
    fit = 0.0
    if brain.any():
        expected = values(expected_image(image, transform.affine))
        fit = correlation(_detail(found, brain), _detail(expected, brain))
    judge(BRAIN, {}, details={"fit": fit, **scale_range(transform.affine)})
    return fit


def check_same_brain(
    image: nib.Nifti1Image, tissues: list[nib.Nifti1Image], through_t1w: np.ndarray, direct: np.ndarray
) -> None:
    """A person's own tissues explain a scan's detail better than the template's do, and another person's worse."""
    own = _explained(image, through_t1w, [resample(tissue, GRID) for tissue in tissues[:-1]])
    *grey, white, csf = compartments()[: len(GREY_GROUPS) + 2]
    if own < _explained(image, direct, [np.sum(grey, axis=0), white, csf]):
        raise UnusableScanError("quality", OTHER_BRAIN)


def check_coverage(
    pet: nib.Nifti1Image, transform: Transform, reference_region: str | None, overrule: str = ""
) -> float:
    """The least share in view of any region that is measured or divided by."""
    masks = {reference_words(reference_region): reference_mask(reference_region)} if reference_region else {}
    needed = np.any([region_mask(set().union(*PET_REGIONS.values())), *masks.values()], axis=0)
    seen = transform.sample(field_of_view(pet), STANDARD_GRID.points(needed)) > 0.5
    labels = parcels()[needed]
    shares = {name: float(seen[mask[needed]].mean()) for name, mask in masks.items()}
    for name, own in PET_REGIONS.items():
        shares[f"{name.replace('_', ' ')} region"] = float(seen[np.isin(labels, own)].mean())
    least = min(shares.values())
    for region, share in shares.items():
        judge(EACH_REGION, {}, overrule, details={"coverage": share, "region": region}, final=not least)
    return least


def field_of_view(pet: nib.Nifti1Image) -> nib.Nifti1Image:
    """Where there are data: resampling and masking leave stretches of zeros, noise only single ones."""
    image = to_ras(pet)
    return Grid.of(image).image(ndimage.minimum_filter(ndimage.maximum_filter(values(image) != 0, 3), 3))


def _inner_brain(image: nib.Nifti1Image, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
    """The scan in template space, and where it is compared."""
    found, seen = transform.pull(image, GRID)
    return found, seen & ndimage.binary_erosion(distance_from_brain() == 0, iterations=OUTER_VOXELS)


def _explained(image: nib.Nifti1Image, affine: np.ndarray, shares: list[np.ndarray]) -> float:
    """The correlation of the scan's detail with the best mix of the shares'."""
    found, brain = _inner_brain(image, Transform(affine))
    if not brain.any():
        return 0.0
    detail = _detail(found, brain)
    basis = np.column_stack([_detail(share, brain) for share in shares])
    return correlation(detail, basis @ np.linalg.lstsq(basis, detail, rcond=None)[0])


def _detail(data: np.ndarray, inside: np.ndarray) -> np.ndarray:
    total, share = (values(smooth(GRID.image(each), DETAIL_MM))[inside] for each in (data * inside, inside))
    return data[inside] - total / share
