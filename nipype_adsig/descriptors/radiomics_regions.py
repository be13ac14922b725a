"""The regions over which the regional methods describe a map."""

from typing import NamedTuple

import nibabel as nib
import numpy as np

from nipype_adsig.core.regions import PAPER_REGIONS
from nipype_adsig.descriptors.scan import ScanImages, sample
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import Grid, values
from nipype_adsig.imaging.pet.regions import is_standard, region_mask


class Region(NamedTuple):
    box: Grid
    mask: np.ndarray


def has_paper_regions(scan: ScanImages, name: str) -> bool:
    return name == "SUVR" and is_standard(scan.map(name))


def described_regions(scan: ScanImages, name: str, voxel_mm: float) -> dict[str, Region]:
    """The tau paper's ten for SUVR on the standard grid, else each side's hippocampus and amygdala as one region.

    Each side of a further region is added by itself. Voxels are cubes.
    """
    further = {region.part_name(side): [label] for region, side, label in scan.described.further.parts}
    if has_paper_regions(scan, name):
        regions = {key: _atlas_region(scan.map(name), labels, voxel_mm) for key, labels in PAPER_REGIONS.items()}
        wanted = further
    else:
        regions = {}
        wanted = {side: own for side, own in scan.described.medial.sides.items() if scan.present & set(own)} | further
    for key, own in wanted.items():
        if not scan.present & set(own):
            raise UnusableScanError("coverage", f"the label image has no {key.replace('_', ' ')} region")
        box = scan.box(own, 2 * voxel_mm, voxel_mm)
        # A thin region may fill no cube by half.
        regions[key] = Region(box, mask if (mask := scan.mask(own, box)).any() else scan.mask(own, box, 0))
    for key, region in regions.items():
        if not region.mask.any():
            raise UnusableScanError("coverage", f"the {key.replace('_', ' ')} region holds no voxel of {name}")
    return regions


def _atlas_region(suvr: nib.Nifti1Image, labels: tuple[int, ...], voxel_mm: float) -> Region:
    grid = Grid.of(suvr)
    member = region_mask(labels)
    points = grid.points(member)
    box = Grid.box(points.min(axis=0), points.max(axis=0), voxel_mm)
    # Zero marks what the scanner did not see.
    return Region(box, sample(grid.image(member & (values(suvr) != 0)), box, order=1) > 0.49)
