"""The quality gate. It sees only the scan, the regions and the affine, not how they were found."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import SupportsFloat, TypeVar

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.core.regions import HIPPOCAMPUS
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.affine import correlation, register_points
from nipype_adsig.imaging.atlas import atlas_points, filled_template, temporal_atlas, temporal_grid
from nipype_adsig.imaging.grids import Grid, detail, resample, sample, shrink, to_ras, values, voxel_mm3
from nipype_adsig.imaging.overruling import REGIONS, is_overruled, overruling, refuse
from nipype_adsig.imaging.pose import brain_fit

LEAST_COVERAGE = 0.9
LEAST_BRAIN_FIT = 0.35
# Right placements measured 0.53 or more, even with added atrophy, and wrong ones 0.39 or less.
LEAST_FIT = 0.42
MOST_OFFSET_MM = 8.0
LEAST_SYMMETRY = 0.35
# Each hippocampus as a share of the atlas's at this head size. Severe atrophy leaves about 0.4.
VOLUME_SHARES = (0.2, 1.8)
# Each axis of the head as a share of the template's.
SCALES = (0.6, 1.3)

Quality = dict[str, float | str]


@dataclass(frozen=True)
class Placement:
    """Regions on a scan's grid, the matrix from template to scan, and the gate's measures."""

    regions: nib.Nifti1Image
    affine: np.ndarray
    quality: Quality


@dataclass(frozen=True)
class Anatomy(Placement):
    """A placement, with the bias-corrected scan and its brain mask on the same grid."""

    corrected: nib.Nifti1Image
    mask: nib.Nifti1Image


Placed = TypeVar("Placed", bound=Placement)


def check_regions(anatomy: nib.Nifti1Image, regions: nib.Nifti1Image, affine: np.ndarray, route: str) -> Quality:
    """Measure a registration, and raise :class:`UnusableScanError` if it cannot be trusted.

    Parameters
    ----------
    anatomy
        A T1-weighted scan, stripped or not, or :func:`~.contrast.t1w_like` of diffusion maps.
    regions
        The label image.
    affine
        From template RAS mm to the scan's RAS mm.
    route
        How the regions were placed; only recorded.
    """
    anatomy, regions = to_ras(anatomy), to_ras(regions)
    whole, coverage = check_pose(anatomy, affine)
    fine = _detail(anatomy)
    sides = {side: _measure_side(fine, regions, affine, label) for side, label in HIPPOCAMPUS.labels.items()}
    fits, offsets, shares = zip(*sides.values(), strict=True)
    symmetry = min(shares) / max(shares) if max(shares) else 0.0
    measured = {
        "fit": min(fits),
        "symmetry": symmetry,
        "coverage": coverage,
        "brain_fit": whole,
        "offset_mm": max(offsets),
        "volume_share": np.mean(shares),
    }
    quality: Quality = {"route": route, **rounded(measured)}
    faults = [fault for side, found in sides.items() for fault in _side_faults(side, *found)]
    if symmetry < LEAST_SYMMETRY:
        faults.append(f"one hippocampus has only {symmetry:.0%} of the other's volume")
    if faults:
        error = UnusableScanError("quality", faults[0], quality, {"regions": regions})
        if not min(shares):
            raise error
        refuse(REGIONS, error)
    return quality


def rounded(measures: Mapping[str, SupportsFloat]) -> Quality:
    return {name: round(float(value), 4) for name, value in measures.items()}


def check_pose(anatomy: nib.Nifti1Image, affine: np.ndarray) -> tuple[float, float]:
    """The part of the gate that needs no regions: the whole brain's fit, and the coverage."""
    whole = brain_fit(anatomy, affine)
    quality = rounded({"brain_fit": whole})
    if whole < LEAST_BRAIN_FIT:
        raise UnusableScanError("quality", f"no brain was found (fit to the template {whole:.2f})", quality)
    coverage = min(_coverage(anatomy, affine, label) for label in HIPPOCAMPUS.labels.values())
    quality |= rounded({"coverage": coverage})
    if coverage < LEAST_COVERAGE:
        error = UnusableScanError("coverage", f"the field of view holds only {coverage:.0%} of a hippocampus", quality)
        if not coverage:
            raise error
        refuse(REGIONS, error)
    scales = np.linalg.svd(affine[:3, :3], compute_uv=False)
    if scales.min() < SCALES[0] or scales.max() > SCALES[1]:
        sizes = f"{scales.min():.2f} to {scales.max():.2f}"
        reason = f"the brain was matched at {sizes} times the template's size"
        refuse(REGIONS, UnusableScanError("quality", reason, quality))
    return whole, coverage


def first_passing(routes: Mapping[str, Callable[[str], Placed]]) -> Placed:
    """Call each route with its name until one passes the gate; else raise a failure, of coverage if any.

    Where that failure is overruled, its route is taken: the one whose regions the person saw.
    """
    failures = {}
    for name, route in routes.items():
        try:
            with overruling(""):
                return route(name)
        except UnusableScanError as error:
            failures[name] = error
    name = min(failures, key=lambda name: failures[name].kind != "coverage")
    if is_overruled(failures[name].gate):
        return routes[name](name)
    raise failures[name]


def _coverage(anatomy: nib.Nifti1Image, affine: np.ndarray, label: int) -> float:
    """The share of the expected hippocampus that lies in the image, and not in a blanked part of it."""
    grid = temporal_grid(2.0)
    seen = ndimage.maximum_filter(resample(anatomy, grid.moved(affine), order=0) != 0, 3)
    seen = ndimage.minimum_filter(seen, 3)
    return float(sample(grid.image(seen), atlas_points(label), order=0).mean())


def _measure_side(
    fine: nib.Nifti1Image, regions: nib.Nifti1Image, affine: np.ndarray, label: int
) -> tuple[float, float, float]:
    """One hippocampus's local fit, its distance from where the anatomy puts it, and its volume share."""
    inside = values(regions) == label
    share = inside.sum() * voxel_mm3(regions) / len(atlas_points(label)) / abs(np.linalg.det(affine))
    atlas_centre = atlas_points(label).mean(axis=0)
    points, expected = _surroundings(label)
    local = register_points(fine, points, expected, affine, stiffness=1.0)[0]
    fit = correlation(sample(fine, apply_affine(local, points)), expected)
    if not share:
        return fit, 0.0, 0.0
    centre = Grid.of(regions).points(inside).mean(axis=0)
    return fit, float(np.linalg.norm(centre - apply_affine(local, atlas_centre))), share


def _side_faults(side: str, fit: float, offset: float, share: float) -> Iterator[str]:
    if not VOLUME_SHARES[0] <= share <= VOLUME_SHARES[1]:
        yield f"the {side} hippocampus has {share:.0%} of the expected volume"
    if fit < LEAST_FIT:
        yield f"the {side} temporal lobe fits the template poorly ({fit:.2f})"
    if offset > MOST_OFFSET_MM:
        yield f"the {side} hippocampus lies {offset:.0f} mm from where the anatomy puts it"


@cache
def _surroundings(label: int) -> tuple[np.ndarray, np.ndarray]:
    """Points within 14 mm of a region, and the template's detail there."""
    grid = temporal_grid(2.0)
    distance = ndimage.distance_transform_edt(resample(temporal_atlas()[label], grid) <= 0.5, 2.0)
    points = grid.points(distance <= 14)
    return points, sample(_detail(filled_template()), points)


def _detail(anatomy: nib.Nifti1Image) -> nib.Nifti1Image:
    return detail(shrink(anatomy, 2.0), 1.5, 5.0)
