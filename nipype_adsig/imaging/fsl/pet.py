"""What goes into FLIRT and FNIRT for PET, and the transform that comes out of them."""

from functools import partial
from typing import NamedTuple

import nibabel as nib
import numpy as np

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.deform import Warp
from nipype_adsig.imaging.diffusion.regions import OwnT1w
from nipype_adsig.imaging.fsl.gate import RETRY, as_retry
from nipype_adsig.imaging.fsl.space import from_flirt, to_flirt, to_fsl
from nipype_adsig.imaging.gate import Route, first_passing
from nipype_adsig.imaging.grids import Grid, resample, shrink, smooth, to_ras, values
from nipype_adsig.imaging.pet.gate import check_fit, check_same_brain
from nipype_adsig.imaging.pet.pose import blurred_tissues, find_pose, rigid_start
from nipype_adsig.imaging.pet.registration import PetPlacement, place, register_pet, t1w_pair
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.imaging.pet.uptake import GRID, MARGIN_MM, distance_from_brain, expected_image, prepared


class FlirtInputs(NamedTuple):
    scan: nib.Nifti1Image
    reference: nib.Nifti1Image
    weight: nib.Nifti1Image
    start: np.ndarray


def staged_frame(frame: nib.Nifti1Image) -> nib.Nifti1Image:
    """Smoothed, or noise would favour the poses in which interpolation blurs most."""
    return to_fsl(smooth(shrink(to_ras(frame), 2.0), 3.0))


def flirt_inputs(pet: nib.Nifti1Image, t1w: OwnT1w | None) -> FlirtInputs:
    """The reference is the person's T1, else the expected uptake. A scan with no brain is refused before FSL runs."""
    image = prepared(pet)
    pose = find_pose(image)
    try:
        check_fit(image, Transform(pose))
    except UnusableScanError:
        pose = find_pose(image, wide=True)
        check_fit(image, Transform(pose))
    near = distance_from_brain() <= MARGIN_MM
    if t1w is None:
        reference = to_fsl(expected_image(image, pose))
        weight = GRID.image(near)
        start = pose
    else:
        reference = to_fsl(smooth(shrink(to_ras(t1w.corrected), 2.0), 2.0))
        weight = GRID.moved(t1w.affine).image(near)
        start = rigid_start(t1w.affine, pose)
    scan = to_fsl(image)
    grid = Grid.of(reference)
    return FlirtInputs(scan, reference, grid.image(resample(weight, grid, 0)), to_flirt(start, Grid.of(scan), grid))


def fitted_affine(
    matrix: np.ndarray, scan: nib.Nifti1Image, reference: nib.Nifti1Image, t1w: OwnT1w | None
) -> np.ndarray:
    """From FLIRT's matrix to the one from template to scan."""
    to_scan = from_flirt(matrix, Grid.of(scan), Grid.of(reference))
    return to_scan if t1w is None else to_scan @ t1w.affine


def fnirt_inputs(scan: nib.Nifti1Image, affine: np.ndarray, t1w: OwnT1w | None) -> list[nib.Nifti1Image]:
    """Reference, moving image and mask, all on one grid in template space, with the brain near 100."""
    mask = distance_from_brain() <= MARGIN_MM
    if t1w is None:
        mask &= Grid.of(scan).covers(GRID.moved(affine))
        pair = values(expected_image(scan, affine)), resample(scan, GRID.moved(affine), mode="nearest")
    else:
        pair = t1w_pair(t1w)
    scaled = [data * np.float32(100 / np.percentile(data[distance_from_brain() == 0], 75)) for data in pair]
    return [to_fsl(GRID.image(data)) for data in (*scaled, mask)]


def gate_pet(
    pet: nib.Nifti1Image,
    affine: np.ndarray,
    field: nib.Nifti1Image,
    reference_region: str | None,
    t1w: OwnT1w | None,
    overrule: str = "",
) -> PetPlacement:
    """FNIRT's field through the gate, with the built-in registration as the retry."""
    # FSL's first axis runs to the left.
    warp = Warp(GRID, values(to_ras(field)) * np.array([-1, 1, 1], np.float32))
    name = "FLIRT and FNIRT to template" if t1w is None else "FLIRT to own T1w, FNIRT to template"

    def checked(route: str, overrule: str) -> PetPlacement:
        if t1w is not None:
            image = prepared(pet)
            check_same_brain(image, blurred_tissues(t1w), affine, find_pose(image))
        return place(pet, Transform(affine, warp), reference_region, route, overrule)

    routes: dict[str, Route[PetPlacement]] = {
        name: checked,
        RETRY: as_retry(partial(register_pet, pet, reference_region, t1w)),
    }
    return first_passing(routes, overrule)
