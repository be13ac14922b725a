"""Local descriptors on a region's sagittal, coronal and axial slices."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.descriptors.keypoints import sift_slice, surf_slice
from nipype_adsig.descriptors.scan import ScanImages, sample
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import Grid

CONTEXT_MM = 10
DESCRIBERS = {"sift": sift_slice, "surf": surf_slice}


def _mirrored(box: Grid) -> Grid:
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = box.shape[0] - 1
    return Grid(box.shape, box.affine @ flip)


def _enlarged(image: np.ndarray, zoom: int) -> np.ndarray:
    large = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    return np.clip(np.rint(large * 255), 0, 255).astype(np.uint8)


def _grey(scan: ScanImages, name: str, scaled: np.ndarray) -> np.ndarray:
    """A map with no window gets a fixed contrast: a tenfold change spans black to white.

    Its level only shifts the greys, which SIFT and SURF do not see, since they describe gradients.
    """
    if scan.has_window(name) or not scaled.any():
        return scaled
    size = np.maximum(abs(scaled), np.finfo(np.float32).tiny)
    return np.clip(0.5 + np.log10(size) - np.median(np.log10(size[scaled != 0])), 0, 1)


def describe_region(
    scan: ScanImages,
    maps: Sequence[str],
    descriptor: str = "sift",
    margin_mm: float = 4.0,
    upright: bool = False,
) -> dict[str, np.ndarray]:
    """Describe the keypoints in and around the scan's regions.

    The rim of fluid around a shrunken hippocampus is signal, so keypoints within ``margin_mm`` count and
    nothing is zeroed. The right side is mirrored, so that both sides share words.

    Returns
    -------
    dict
        ``features``, a descriptor a row, those of ``maps`` joined end to end; and ``places``, for each row its
        template x, y and z, its plane (0 sagittal, 1 coronal, 2 axial) and its diameter in mm.
    """
    # The ensemble asks for the same words as sift-bow.
    recipe = (tuple(maps), descriptor, margin_mm, upright)
    return dict(scan.remembered(("keypoints", *recipe), lambda: _described(scan, *recipe)))


def _surroundings(scan: ScanImages, side: str, margin_mm: float) -> tuple[Grid, np.ndarray]:
    """Return the box around one side's regions, and its voxels whose keypoints count."""
    labels = scan.sides()[side]
    box = scan.box(labels, margin_mm + CONTEXT_MM)
    if side == "right":
        box = _mirrored(box)
    return box, ndimage.distance_transform_edt(~scan.mask(labels, box)) <= margin_mm


def _described(
    scan: ScanImages, maps: Sequence[str], descriptor: str, margin_mm: float, upright: bool
) -> dict[str, np.ndarray]:
    # Diffusion and PET voxels hold nothing finer than 2 mm. SIFT doubles each slice again by itself.
    fine = "T1w" in maps
    step, zoom = (1, 2) if fine else (2, 1)
    zoom += descriptor == "surf"
    descriptors, places = [], []
    for side in scan.sides():
        box, near = scan.remembered(("near", side, margin_mm), partial(_surroundings, scan, side, margin_mm))
        volumes = [_grey(scan, name, scan.windowed(name, box)) for name in maps]
        to_template = np.linalg.inv(scan.from_template) @ box.affine
        for plane in range(3):
            for index in np.flatnonzero(np.moveaxis(near, plane, 0).any(axis=(1, 2)))[::step]:
                images = [_enlarged(volume.take(index, plane), zoom) for volume in volumes]
                mask = near.take(index, plane).repeat(zoom, 0).repeat(zoom, 1)
                points, rows = DESCRIBERS[descriptor](images, mask, upright)
                voxels = np.insert((points[:, :2] + 0.5) / zoom - 0.5, plane, index, axis=1)
                where = apply_affine(to_template, voxels)
                places.append(np.column_stack([where, np.full(len(rows), plane), points[:, 2] / zoom]))
                descriptors.append(rows)
    if not sum(map(len, descriptors)):
        raise UnusableScanError("quality", f"{'+'.join(maps)} has no {descriptor.upper()} keypoint in the region")
    return {"features": np.vstack(descriptors), "places": np.vstack(places).astype(np.float32)}


def patch_mm(places: np.ndarray) -> np.ndarray:
    """The width of the square that each keypoint's descriptor covers."""
    return np.clip(6 * places[..., 4], 12, 40)


def patch_at(scan: ScanImages, name: str, place: np.ndarray, pixels: int = 40) -> np.ndarray:
    """The part of the map that a keypoint's descriptor covers, from 0 to 1, upright for display."""
    plane = int(place[3])
    width = float(patch_mm(place))
    shape = np.where(np.arange(3) == plane, 1, pixels)
    affine = np.eye(4)
    affine[:3, :3] = scan.rotation * width / pixels
    affine[:3, 3] = apply_affine(scan.from_template, place[:3]) - affine[:3, :3] @ ((shape - 1) / 2)
    values = sample(scan.map(name), Grid(tuple(shape), affine), order=2)
    return _grey(scan, name, scan.scaled(name, values)).take(0, plane).T[::-1]
