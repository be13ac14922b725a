"""A map's smoothed voxels around each region, on a grid that is the same size for everyone."""

from collections.abc import Iterator

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from nipype_adsig.core.regions import AMYGDALA, HIPPOCAMPUS, Region
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import Grid
from nipype_adsig.imaging.regions.drawings import drawn_points

# Width, length and height in template mm: the atlas's region, and a rim for the fluid around it.
EXTENT_MM = {HIPPOCAMPUS: (36, 48, 44), AMYGDALA: (30, 24, 30)}
# A region that each person has drawn for them gets one box for everybody, which holds both medial temporal lobes.
INDIVIDUAL_EXTENT_MM = (88, 64, 64)
_RIM_MM = 4
_SIGMA_PER_FWHM = 1 / np.sqrt(8 * np.log(2))


def labelled_regions(scan: ScanImages) -> list[tuple[Region, int]]:
    """Each of the study's regions with the label of each of its sides.

    A label image that everyone shares may leave a side out. One person's own may not: their features would not
    line up with the others'.
    """
    found = []
    for region in scan.described.values():
        missing = [side for side, label in region.labels.items() if label not in scan.present]
        if len(missing) > (scan.affine_file is None and len(region.labels) > 1):
            raise UnusableScanError("coverage", f"the label image has no {region.part_words(' or '.join(missing))}")
        found += [(region, label) for label in region.labels.values() if label in scan.present]
    return found


def individual_centre(scan: ScanImages, region: Region, label: int) -> np.ndarray:
    """Return the middle of a region of the scan's own label image, in mm. It must fit the box that all such get."""
    points = scan.points([label]) @ scan.rotation
    if (np.ptp(points, axis=0) > INDIVIDUAL_EXTENT_MM).any():
        size = " x ".join(map(str, INDIVIDUAL_EXTENT_MM))
        reason = f"{region.name} is larger than the {size} mm that this method describes of a scan's own region"
        raise UnusableScanError("coverage", f"{reason}: if all the scans share the label image, give it as roi_file")
    return scan.rotation @ (points.min(axis=0) + points.max(axis=0)) / 2


def _extent(region: Region, label: int) -> tuple[int, ...]:
    if region in EXTENT_MM:
        return EXTENT_MM[region]
    points = drawn_points(region, label)
    return tuple(np.ceil(2 * (abs(points - points.mean(axis=0)).max(axis=0) + _RIM_MM)).astype(int).tolist())


def _boxes(scan: ScanImages) -> Iterator[Grid]:
    linear = scan.from_template[:3, :3]
    for region, label in labelled_regions(scan):
        if region.individual:
            shape: tuple[int, ...] = INDIVIDUAL_EXTENT_MM
            centre = individual_centre(scan, region, label)
        else:
            shape = _extent(region, label)
            centre = scan.points([label]).mean(axis=0)
        yield Grid(shape, from_matvec(linear, centre - linear @ (np.array(shape) - 1) / 2))


def voxel_positions(scan: ScanImages, voxel_mm: int) -> np.ndarray:
    """Where each value of :func:`region_voxels` lies, in template mm or in the space that the scans share."""
    grids = [Grid(box.shape, box.affine).moved(np.linalg.inv(scan.from_template)) for box in _boxes(scan)]
    lattices = [grid.points().reshape(*grid.shape, 3)[::voxel_mm, ::voxel_mm, ::voxel_mm] for grid in grids]
    return np.vstack([lattice.reshape(-1, 3) for lattice in lattices])


def region_voxels(scan: ScanImages, name: str, fwhm_mm: float = 4.0, voxel_mm: int = 2) -> np.ndarray:
    """One vector of all the regions' boxes, each centred on its region and scaled to the template's head size.

    Values run from 0 to 1, and are NaN outside the image.
    """
    vectors = []
    for box in _boxes(scan):
        smoothed = ndimage.gaussian_filter(scan.windowed(name, box, order=1), fwhm_mm * _SIGMA_PER_FWHM, mode="nearest")
        seen = Grid.of(scan.map(name)).covers(Grid(box.shape, box.affine))
        vectors.append(np.where(seen, smoothed, np.nan)[::voxel_mm, ::voxel_mm, ::voxel_mm].ravel())
    return np.concatenate(vectors, dtype=np.float32)
