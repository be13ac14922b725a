"""Median-filtered coronal slices through a scan's regions."""

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from nipype_adsig.descriptors.scan import ScanImages, sample
from nipype_adsig.imaging.grids import Grid


def coronal_slices(
    scan: ScanImages,
    name: str,
    count: int,
    size_mm: tuple[float, float] = (64.0, 128.0),
    pixel_mm: float = 1.0,
) -> np.ndarray:
    """``count`` slices of a map, spread evenly from the back of the regions to their front.

    Each is ``size_mm`` high and wide, centred between the left and right regions, and follows the head's tilt.

    Returns
    -------
    numpy.ndarray
        (count, rows, columns) of float32 from 0 to 1, after a 3x3 median filter. The first row is the most
        superior and the first column the leftmost; what lies outside the image is 0.
    """
    sides = [scan.points(labels) @ scan.rotation for labels in scan.sides().values()]
    centre = np.mean([side.mean(axis=0) for side in sides], axis=0)
    depths = np.concatenate(sides)[:, 1]
    # The regions end half a voxel beyond their outermost voxel centres.
    back = depths.min() - 0.5
    length = np.ptp(depths) + 1
    rows, columns = (max(round(mm / pixel_mm), 1) for mm in size_mm)
    corner = centre + pixel_mm * np.array([1 - columns, 0, rows - 1]) / 2
    axes = scan.rotation @ np.diag([pixel_mm, 1, -pixel_mm])
    slices = []
    for depth in np.clip(back + length * (np.arange(count) + 0.5) / count, depths.min(), depths.max()):
        plane = Grid((columns, 1, rows), from_matvec(axes, scan.rotation @ [corner[0], depth, corner[2]]))
        slices.append(sample(scan.map(name), plane, order=1, mode="grid-constant")[:, 0].T)
    return ndimage.median_filter(scan.scaled(name, np.array(slices)), size=(1, 3, 3))
