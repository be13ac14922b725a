"""Linear resampling with the results of scipy's ``affine_transform``, in a fraction of its time.

``matrix`` takes indices of ``shape`` to those of ``data``, and ``mode`` is scipy's rule for what lies outside.
"""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

_PADDING = {"grid-constant": "constant", "constant": "edge", "nearest": "edge"}


def trilinear(data: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], mode: str) -> np.ndarray:
    steps = np.diag(matrix)[:3]
    if np.abs(matrix[:3, :3] - np.diag(steps)).max() < 1e-13:
        return _axis_by_axis(data, steps, matrix[:3, 3], shape, mode)
    corners = apply_affine(matrix, list(product(*((0, size - 1) for size in shape))))
    low, high = np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int) + 1
    if mode != "nearest":  # ITK gives zero beyond a rim of one voxel.
        low, high = np.maximum(low, -1), np.minimum(high, np.add(data.shape, 1))
    part = data[tuple(map(slice, np.maximum(low, 0), np.maximum(high, 0)))]
    if not part.size or np.prod(high - low) > 8 * max(np.prod(shape), data.size):  # It lies far outside.
        return ndimage.affine_transform(data, matrix, output_shape=shape, output=np.float32, order=1, mode=mode)
    beyond = np.column_stack([np.maximum(-low, 0), np.maximum(high - data.shape, 0)])
    found = _by_itk(np.pad(part, beyond, _PADDING[mode]), matrix[:3, :3], matrix[:3, 3] - low, shape)  # type: ignore[call-overload]
    if mode == "constant":
        for axis in np.flatnonzero(beyond.any(axis=1)):
            found *= _lies_within(matrix[axis], shape, data.shape[axis] - 1)
    return found


def _axis_by_axis(
    data: np.ndarray, steps: np.ndarray, starts: np.ndarray, shape: tuple[int, ...], mode: str
) -> np.ndarray:
    """Where the two grids have the same axes, each is interpolated by one product of matrices."""
    x, y, z = (
        ndimage.affine_transform(np.eye(old), np.diag([step, 1]), (start, 0), (new, old), order=1, mode=mode)
        for old, new, step, start in zip(data.shape, shape, steps, starts, strict=True)
    )
    found = np.empty(shape, np.float32)
    for plane, weights in zip(found, x, strict=True):
        used = np.flatnonzero(weights)
        plane[:] = y @ np.tensordot(weights[used], data[used], 1) @ z.T
    return found


def _by_itk(data: np.ndarray, linear: np.ndarray, shift: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """With unit spacing ITK's millimetres are indices, though in the reverse order."""
    import SimpleITK as sitk

    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfWorkUnits(1)
    resampler.SetSize([int(size) for size in shape[::-1]])
    resampler.SetTransform(sitk.AffineTransform(linear[::-1, ::-1].ravel().tolist(), shift[::-1].tolist()))
    resampler.SetOutputPixelType(sitk.sitkFloat32)
    image = sitk.GetImageFromArray(data.view(np.uint8) if data.dtype == bool else data)
    return sitk.GetArrayFromImage(resampler.Execute(image))


def _lies_within(row: np.ndarray, shape: tuple[int, ...], last: int) -> np.ndarray:
    i, j, k = np.ogrid[tuple(map(slice, shape))]
    start, along = row[0] * i + row[1] * j + row[3], row[2] * k
    return (along >= -start) & (along <= last - start)
