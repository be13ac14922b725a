"""Slices through the whole of a scan, for networks."""

import cv2
import numpy as np
from nibabel.affines import from_matvec, voxel_sizes

from nipype_adsig.descriptors.scan import ScanImages, sample
from nipype_adsig.imaging.grids import Grid

# The template's field of view, which is also that of the 91 x 109 x 91 grid.
_TEMPLATE_CENTRE = np.array([0.0, -18, 18])
_TEMPLATE_EXTENT = np.array([182.0, 218, 182])
# Across that field, 1 mm for T1 and 2 mm for the other maps, which hold nothing finer.
_FINE_PIXELS, _COARSE_PIXELS = 218, 109


def _field(scan: ScanImages, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The matrix from millimetres about the field's centre to the scan's, and the field's extent."""
    if scan.affine_file is not None:
        return scan.from_template @ from_matvec(np.eye(3), _TEMPLATE_CENTRE), _TEMPLATE_EXTENT
    image = scan.map(name)
    sizes = voxel_sizes(image.affine)
    shape = np.array(image.shape)
    return image.affine @ from_matvec(np.diag(1 / sizes), (shape - 1) / 2), sizes * shape


def axial_slices(scan: ScanImages, name: str, count: int, most_pixels: int, window: float) -> np.ndarray:
    """``count`` square axial slices, spread evenly through the template's field or a shared space's.

    A slab, under half as thick as it is long, is cut in its own plane instead.

    Returns
    -------
    numpy.ndarray
        (count, rows, columns) of uint8, in which 255 stands for ``window`` or more. Columns run from left to
        right. Nothing is enlarged here: a side has no more pixels than the map has detail.
    """
    to_scan, extent = _field(scan, name)
    across = int(extent.argmin()) if 2 * extent.min() < extent.max() else 2
    columns, rows = (axis for axis in range(3) if axis != across)
    pixels = _FINE_PIXELS if name == "T1w" else _COARSE_PIXELS
    pixel_mm = max(extent[columns], extent[rows]) / pixels
    axes = np.eye(3)[:, [across, rows, columns]] * [extent[across] / count, -pixel_mm, pixel_mm]
    shape = np.array([count, pixels, pixels])
    box = Grid(tuple(shape), to_scan @ from_matvec(axes, axes @ (1 - shape) / 2))
    slices = np.clip(sample(scan.map(name), box, order=1, mode="grid-constant") / window, 0, 1)
    if most_pixels < pixels:
        slices = np.array([cv2.resize(s, (most_pixels, most_pixels), interpolation=cv2.INTER_AREA) for s in slices])
    return np.rint(255 * slices).astype(np.uint8)
