"""What the quality gate asks of diffusion maps besides: no hole near the regions, and a head of a possible size."""

from functools import cache

import nibabel as nib
import numpy as np
from scipy import ndimage

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.atlas import filled_template, temporal_atlas
from nipype_adsig.imaging.diffusion.findings import Findings, merge_findings
from nipype_adsig.imaging.diffusion.series_quality import Limit, judge
from nipype_adsig.imaging.grids import Grid, resample, to_ras, values, voxel_mm3
from nipype_adsig.imaging.overruling import REGIONS

# As far as descriptors read around a region, and as far as the registration looks.
NEAR_MM = 20.0
# Nearer the brain's surface than this, distortion and a tight mask leave gaps in sound maps too.
DEPTH_MM = 8.0
# The template is darker than this in CSF. Masks often leave out the cisterns, the more so as atrophy widens them.
TEMPLATE_TISSUE = 4000.0
_SIZE = "the brain is {:.2f} times as long as the template's: check the voxel size"
# By mask. Models that were trained on Otsu's have seen its gaps of up to 2 mL, and still take such scans.
HOLE = {
    mask: {"hole_mm3": Limit(150, most, "the maps have a hole of {:.0f} mm3 near the regions")}
    for mask, most in (("robust", 750), ("otsu", 5000))
}
TOO_SMALL, TOO_LARGE = {"brain_scale": Limit(0.825, 0.7, _SIZE)}, {"brain_scale": Limit(1.09, 1.2, _SIZE)}
STRETCH = {
    "brain_stretch": Limit(1.3, np.inf, "the brain is stretched {:.2f} times along one axis: check the voxel size")
}


def check_maps(
    anatomy: nib.Nifti1Image, regions: nib.Nifti1Image, affine: np.ndarray, dwi_mask: str = "robust"
) -> Findings:
    """The measures and their flags; raises :class:`UnusableScanError` past a limit.

    The arguments are those of :func:`~.quality.check_regions`: ``anatomy`` is zero where the maps have no value.
    """
    scales = np.linalg.svd(affine[:3, :3], compute_uv=False)
    found: Findings = {
        "hole_mm3": round(hole_mm3(to_ras(anatomy), to_ras(regions), affine)),
        "brain_scale": round(float(np.prod(scales) ** (1 / 3)), 3),
        "brain_stretch": round(float(scales[0] / scales[2]), 3),
    }
    try:
        return merge_findings(*(judge(found, own, REGIONS) for own in (HOLE[dwi_mask], TOO_SMALL, TOO_LARGE, STRETCH)))
    except UnusableScanError as error:
        error.images["regions"] = regions
        raise


def hole_mm3(anatomy: nib.Nifti1Image, regions: nib.Nifti1Image, affine: np.ndarray) -> float:
    """The largest connected piece without values that lies near the regions, where there must be tissue."""
    grid, blank = Grid.of(anatomy), values(anatomy) == 0
    enclosed = ndimage.binary_fill_holes(~blank)
    near, deep = (resample(zone, grid.moved(np.linalg.inv(affine)), 0, "constant") > 0 for zone in _zones())
    hole = blank & ((near & (deep | enclosed)) | (values(regions) > 0))
    pieces = ndimage.label(hole)[0][hole]
    return float(np.bincount(pieces, minlength=1).max() * voxel_mm3(anatomy))


@cache
def _zones() -> tuple[nib.Nifti1Image, nib.Nifti1Image]:
    """In the template: the tissue near the regions, and what is deep in the brain."""
    grid = Grid.box((-64, -70, -62), (64, 30, 34), 2.0)
    chance = sum(resample(each, grid) for each in temporal_atlas().values())
    template = resample(filled_template(), grid)
    brain, tissue = ndimage.binary_fill_holes(template > 0), ndimage.binary_erosion(template > TEMPLATE_TISSUE)
    near = tissue & (ndimage.distance_transform_edt(chance <= 0.5, 2.0) <= NEAR_MM)
    return grid.image(near), grid.image(ndimage.distance_transform_edt(brain, 2.0) > DEPTH_MM)
