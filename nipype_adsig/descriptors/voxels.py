"""A map's smoothed voxels around each region, on a grid that is the same size for everyone."""

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from nipype_adsig.core.regions import MEDIAL
from nipype_adsig.descriptors.scan import Box, ScanImages
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import Grid

# Width, length and height in template mm: the atlas's region, and a rim for the fluid around it.
EXTENT_MM = {"hippocampus": (36, 48, 44), "amygdala": (30, 24, 30)}
_SIGMA_PER_FWHM = 1 / np.sqrt(8 * np.log(2))


def labelled_regions(scan: ScanImages) -> list[tuple[str, int]]:
    """The name and label of each of the study's regions, left and right.

    A label image that everyone shares may leave a side out. One person's own may not: their features would not
    line up with the others'.
    """
    present = np.unique(np.asarray(scan.regions.dataobj))
    found = []
    for region in scan.roi:
        missing = [side for side, label in MEDIAL[region].labels.items() if label not in present]
        if len(missing) > (scan.affine_file is None):
            raise UnusableScanError("coverage", f"the label image has no {' or '.join(missing)} {region}")
        found += [(region, label) for label in MEDIAL[region].labels.values() if label in present]
    return found


def region_voxels(scan: ScanImages, name: str, fwhm_mm: float = 4.0, voxel_mm: int = 2) -> np.ndarray:
    """One vector of all the regions' boxes, each centred on its region and scaled to the template's head size.

    Values run from 0 to 1, and are NaN outside the image.
    """
    linear, vectors = scan.from_template[:3, :3], []
    for region, label in labelled_regions(scan):
        shape = EXTENT_MM[region]
        corner = scan.points([label]).mean(axis=0) - linear @ (np.array(shape) - 1) / 2
        box = Box(shape, from_matvec(linear, corner))
        smoothed = ndimage.gaussian_filter(scan.windowed(name, box, order=1), fwhm_mm * _SIGMA_PER_FWHM, mode="nearest")
        seen = Grid.of(scan.map(name)).contains(Grid(shape, box.affine).points()).reshape(shape)
        vectors.append(np.where(seen, smoothed, np.nan)[::voxel_mm, ::voxel_mm, ::voxel_mm].ravel())
    return np.concatenate(vectors, dtype=np.float32)
