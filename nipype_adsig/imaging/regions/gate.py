"""The quality gate of the further regions. No limit is on how small a region is, so atrophy cannot fail it."""

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.core.regions import Region, RegionSet
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.affine import correlation
from nipype_adsig.imaging.atlas import filled_template
from nipype_adsig.imaging.deform import Warp
from nipype_adsig.imaging.grids import Grid, detail, resample, sample, shrink
from nipype_adsig.imaging.overruling import REGIONS, refuse
from nipype_adsig.imaging.quality import Quality, rounded
from nipype_adsig.imaging.regions.drawings import drawn_points
from nipype_adsig.imaging.regions.labelled import labelled_voxels
from nipype_adsig.imaging.regions.tissue import Tissues

# An affine matrix puts a tenth of a cortical region outside a stripped brain.
LEAST_COVERAGE = 0.8
# Real scans measured 0.72 or more, a badly atrophied one included, and noise in place of a region 0.41.
LEAST_FIT = 0.5
AROUND_MM = 8


def check_further(
    tissues: Tissues,
    regions: nib.Nifti1Image,
    atlas: nib.Nifti1Image,
    affine: np.ndarray,
    warp: Warp | None,
    described: RegionSet,
) -> Quality:
    """The worst ``roi_coverage`` and ``roi_fit`` of any side of a region; without a ``warp`` there is no fit."""
    voxels, labels = labelled_voxels(regions, atlas)
    seen = _seen(tissues)
    details = None if warp is None else _details(tissues.brain, affine, warp)
    quality: dict[str, float] = {}
    for region, side, label in described.parts:
        words, points = region.part_words(side), apply_affine(regions.affine, voxels[labels == label])
        found = {"roi_coverage": _coverage(seen, affine, region, label)}
        if warp is not None and details is not None:
            found["roi_fit"] = _fit(*details, warp.grid.moved(affine), points)
        quality |= {name: min(value, quality.get(name, value)) for name, value in found.items()}
        if found["roi_coverage"] < LEAST_COVERAGE or not len(points):
            share = found["roi_coverage"] if len(points) else 0
            error = UnusableScanError("coverage", f"the scan holds only {share:.0%} of the {words}", rounded(quality))
            if not share:
                raise error
            refuse(REGIONS, error)
        if found.get("roi_fit", 1) < LEAST_FIT:
            reason = f"the scan fits the template poorly around the {words} ({found['roi_fit']:.2f})"
            refuse(REGIONS, UnusableScanError("quality", reason, rounded(quality)))
    return rounded(quality)


def _seen(tissues: Tissues) -> nib.Nifti1Image:
    """The field of view, less what is blank and more than about 4 mm from any signal."""
    small = shrink(Grid.of(tissues.brain).image(tissues.seen), 2.0)
    return Grid.of(small).image(ndimage.maximum_filter(np.asarray(small.dataobj) > 0, 5))


def _coverage(seen: nib.Nifti1Image, affine: np.ndarray, region: Region, label: int) -> float:
    return float(sample(seen, apply_affine(affine, drawn_points(region, label)), order=0).mean())


def _details(brain: nib.Nifti1Image, affine: np.ndarray, warp: Warp) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """On the warp's grid: the fine detail of the scan and of the deformed template, and what is in view."""
    grid = warp.grid.moved(affine)
    scan, template = (
        np.asarray(detail(warp.grid.image(each), 1.0, 5.0).dataobj)
        for each in (resample(shrink(brain, 2.0), grid, mode="nearest"), warp.pull(filled_template()))
    )
    return scan, template, Grid.of(brain).contains(grid.points()).reshape(grid.shape)


def _fit(scan: np.ndarray, template: np.ndarray, seen: np.ndarray, grid: Grid, points: np.ndarray) -> float:
    index = np.rint(apply_affine(np.linalg.inv(grid.affine), points)).astype(int).clip(0, np.array(grid.shape) - 1)
    inside = np.zeros(grid.shape, bool)
    inside[tuple(index.T)] = True
    around = ndimage.maximum_filter(inside, AROUND_MM + 1) & seen  # Voxels are 2 mm.
    return correlation(scan[around], template[around])
