"""A scan's regions outlined on four slices, drawn with OpenCV since there may be thousands."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import cv2
import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes

from nipype_adsig.core.regions import MEDIAL
from nipype_adsig.dataset.scans import MODALITY_OF_MAP
from nipype_adsig.descriptors.scan import Box, ScanImages, sample
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.files import atomic
from nipype_adsig.imaging.images import load_image, read_header

PIXEL_MM = 0.6
_BGR = {"hippocampus": (40, 200, 255), "amygdala": (255, 200, 60)}


def _view(scan: ScanImages, name: str, plane: int, centre: np.ndarray, size_mm: tuple[int, int]) -> np.ndarray:
    shape = np.insert(np.rint(np.array(size_mm) / PIXEL_MM).astype(int), plane, 1)
    affine = np.eye(4)
    affine[:3, :3] = scan.rotation * PIXEL_MM
    affine[:3, 3] = scan.rotation @ (centre - PIXEL_MM * (shape - 1) / 2)
    box = Box(tuple(shape), affine)
    grey = np.clip(sample(scan.map(name), box, 1, "grid-constant") / scan.window(name), 0, 1).take(0, plane).T[::-1]
    picture = cv2.cvtColor((255 * grey).astype(np.uint8), cv2.COLOR_GRAY2BGR)
    for region in MEDIAL.values():
        mask = scan.mask(list(region.labels.values()), box).take(0, plane).T[::-1].astype(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(picture, contours, -1, _BGR[region.name], 1)
    return picture


def draw_outlines(scan: ScanImages, path: Path) -> None:
    """Coronal, axial, and a sagittal slice through each side; the person's left is on the left."""
    name = "MD" if "MD" in scan.map_files else next(iter(scan.map_files))
    sides = [(scan.points(labels) @ scan.rotation).mean(axis=0) for labels in scan.sides().values()]
    middle = np.mean(sides, axis=0)
    views = [
        _view(scan, name, 1, middle + np.array([0, 0, 15]), (140, 100)),
        _view(scan, name, 2, middle, (120, 100)),
    ]
    views += [_view(scan, name, 0, side + np.array([0, 0, 10]), (100, 100)) for side in sides]
    _save(views, path)


def _save(views: list[np.ndarray], path: Path) -> None:
    with atomic(path) as partial:
        partial.write_bytes(cv2.imencode(".jpg", np.hstack(views), [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes())


def _draw_middle(file: Path, path: Path) -> None:
    """Three planes through the middle of the field of view; of a series, its first volume."""
    image = load_image(file, len(read_header(file, (3, 4))[0]))
    image = nib.as_closest_canonical(image.slicer[..., 0] if image.ndim == 4 else image)
    data, side = np.asarray(image.dataobj), round(100 / PIXEL_MM)
    size_mm, white = np.array(data.shape) * voxel_sizes(image.affine), max(float(np.percentile(data, 99.5)), 1e-12)
    views = []
    for plane in (1, 2, 0):
        grey = (255 * np.clip(data.take(data.shape[plane] // 2, plane).T[::-1] / white, 0, 1)).astype(np.uint8)
        width, height = np.maximum(np.delete(size_mm, plane) / size_mm.max() * side, 1).astype(int).tolist()
        views.append(
            np.pad(cv2.resize(grey, (width, height)), (((side - height) // 2, (side - height + 1) // 2), (2, 2)))
        )
    _save(views, path)


def draw_excluded(source: Path, images: Mapping[str, str], path: Path) -> bool:
    """With its outlines if ``images`` has regions, else as it came. False if the scan cannot even be read."""
    if "regions" in images and (maps := {role: file for role, file in images.items() if role in MODALITY_OF_MAP}):
        with suppress(UnusableScanError):
            draw_outlines(ScanImages(maps, images["regions"], list(MEDIAL)), path)
            return True
    with suppress(UnusableScanError):
        _draw_middle(source, path)
        return True
    return False
