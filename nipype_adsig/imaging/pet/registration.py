"""Taking an averaged PET scan to template space, through the person's T1 where there is one."""

from dataclasses import dataclass, replace
from functools import cache, partial

import nibabel as nib
import numpy as np

from nipype_adsig.core.regions import LABEL_TYPE, MEDIAL
from nipype_adsig.imaging.atlas import filled_template
from nipype_adsig.imaging.deform import Warp, deform
from nipype_adsig.imaging.diffusion.regions import OwnT1w
from nipype_adsig.imaging.gate import Route, first_passing, flagged, rounded
from nipype_adsig.imaging.grids import Grid, from_ras, resample, shrink, smooth, to_ras, values
from nipype_adsig.imaging.pet.gate import OTHER_BRAIN, check_coverage, check_fit, check_same_brain
from nipype_adsig.imaging.pet.pose import align_to_t1w, blurred_tissues, find_pose
from nipype_adsig.imaging.pet.regions import template_regions
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.imaging.pet.uptake import GRID, MARGIN_MM, distance_from_brain, prepared
from nipype_adsig.imaging.pet.warp import fit_warp
from nipype_adsig.imaging.quality import Placement


@dataclass(frozen=True)
class PetPlacement(Placement):
    """A placement, with the warp that template points take before the matrix."""

    warp: Warp | None


def register_pet(
    pet: nib.Nifti1Image, reference_region: str | None, t1w: OwnT1w | None = None, overrule: str = ""
) -> PetPlacement:
    """Raises :class:`UnusableScanError` if no route passes the quality gate."""
    image = prepared(pet)
    pose = cache(partial(find_pose, image))

    def attempt(own: OwnT1w | None, wide: bool, route: str, overrule: str) -> PetPlacement:
        if own is None:
            affine = pose(wide)
            # Before the warp too, which could bend anything towards a brain.
            check_fit(image, Transform(affine))
            return place(pet, Transform(affine, fit_warp(image, affine)), reference_region, route, overrule)
        tissues = blurred_tissues(own)
        affine = align_to_t1w(image, own, tissues, pose(wide))
        warp = deform(GRID, *t1w_pair(own), "30x20x8", (1.7, 0.7), distance_from_brain() <= MARGIN_MM)
        placement = place(pet, Transform(affine, warp), reference_region, route, overrule)
        # After the gate, so that a scan with no brain in it is not blamed on the T1.
        check_same_brain(image, tissues, affine, pose(wide))
        return placement

    sources = {"template": None} if t1w is None else {"own T1w": t1w, "template": None}
    routes: dict[str, Route[PetPlacement]] = {
        name + (", wide search" if wide else ""): partial(attempt, own, wide)
        for wide in (False, True)
        for name, own in sources.items()
    }
    placement = first_passing(routes, overrule)
    if t1w is None or is_through_t1w(placement.quality["route"]):
        return placement
    return replace(placement, quality=flagged(placement.quality, f"{OTHER_BRAIN}, and was not used"))


def is_through_t1w(route: object) -> bool:
    return "own T1w" in str(route)


def t1w_medial_regions(pet: nib.Nifti1Image, affine: np.ndarray, t1w: OwnT1w) -> nib.Nifti1Image:
    """The T1's own hippocampus and amygdala on the grid of a scan that was aligned to it."""
    grid = Grid.of(pet)
    labels = resample(t1w.regions, grid.moved(t1w.affine @ np.linalg.inv(affine)), order=0).astype(LABEL_TYPE)
    return grid.image(labels * np.isin(labels, MEDIAL.labels))


def t1w_pair(t1w: OwnT1w) -> tuple[np.ndarray, np.ndarray]:
    """The template's brain and the person's, after its affine matrix, on :data:`~.uptake.GRID`."""
    brain = to_ras(Grid.of(t1w.corrected).image(values(t1w.corrected) * (values(t1w.mask) > 0)))
    template, own = (smooth(shrink(each, 2.0), 1.0) for each in (filled_template(), brain))
    return resample(template, GRID), resample(own, GRID.moved(t1w.affine))


def place(
    pet: nib.Nifti1Image, transform: Transform, reference_region: str | None, route: str, overrule: str = ""
) -> PetPlacement:
    """Put a transform through the gate, and bring the hippocampus and amygdala back along it."""
    measured = {
        "fit": check_fit(prepared(pet), transform),
        "coverage": check_coverage(pet, transform, reference_region, overrule),
    }
    regions = from_ras(transform.push(template_regions(), Grid.of(to_ras(pet))), pet)
    return PetPlacement(regions, transform.affine, {"route": route, **rounded(measured)}, transform.warp)
