"""A scan's regions outlined on four slices, drawn with OpenCV since there may be thousands."""

from pathlib import Path

import cv2
import numpy as np

from nipype_adsig.descriptors.scan import Box, ScanImages, sample
from nipype_adsig.files import atomic
from nipype_adsig.imaging.labels import REGION_LABELS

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
    for region, sides in REGION_LABELS.items():
        mask = scan.mask(list(sides.values()), box).take(0, plane).T[::-1].astype(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(picture, contours, -1, _BGR[region], 1)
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
    with atomic(path) as partial:
        partial.write_bytes(cv2.imencode(".jpg", np.hstack(views), [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes())
