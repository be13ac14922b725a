"""SIFT and SURF on one slice. With several maps, every map is described at the keypoints of all."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

# Keypoints are rows of (row, column, diameter), in pixels; descriptors are rows too.
Described = tuple[np.ndarray, np.ndarray]
LENGTHS = {"sift": 128, "surf": 64}
# mahotas drops every keypoint whose filter or window would cross the edge, so slices are padded.
_DETECTION_BORDER, _DESCRIPTION_BORDER = 10, 48


def sift_slice(images: Sequence[np.ndarray], mask: np.ndarray, upright: bool) -> Described:
    # Half of Lowe's contrast threshold: tissue contrast is low beside that of photographs.
    sift = cv2.SIFT.create(contrastThreshold=0.02, enable_precise_upscale=True)
    if len(images) == 1 and not upright:
        points, descriptors = sift.detectAndCompute(images[0], mask.astype(np.uint8))
        blocks = [descriptors]
    else:
        points = [point for image in images for point in sift.detect(image, mask.astype(np.uint8))]
        if upright:  # One place is listed once for each of its orientations.
            points = [
                cv2.KeyPoint(p.pt[0], p.pt[1], p.size, 0, octave=p.octave) for p in {p.pt: p for p in points}.values()
            ]
        blocks = [sift.compute(image, points)[1] for image in images if points]
    if not points:
        return np.empty((0, 3)), np.empty((0, LENGTHS["sift"] * len(images)), np.uint8)
    return np.array([(p.pt[1], p.pt[0], p.size) for p in points]), np.hstack(blocks).astype(np.uint8)


@lru_cache(maxsize=1024)
def _surf_points(pixels: bytes, shape: tuple[int, ...]) -> np.ndarray:
    """Remembered, since this is most of SURF's cost and a fused channel asks for each slice again."""
    from mahotas.features import surf  # Linux on Arm may lack it.

    image = np.pad(np.frombuffer(pixels, np.uint8).reshape(shape), _DETECTION_BORDER, mode="edge")
    points = surf.interest_points(image, nr_octaves=2, nr_scales=4, initial_step_size=1, threshold=0.1)
    points[:, :2] += _DESCRIPTION_BORDER - _DETECTION_BORDER
    return points


def surf_slice(images: Sequence[np.ndarray], mask: np.ndarray, upright: bool) -> Described:
    """mahotas always orients its keypoints, so ``upright`` must be false."""
    from mahotas.features import surf

    if upright:
        raise ValueError("mahotas has no upright SURF")
    border = _DESCRIPTION_BORDER
    points = np.vstack([_surf_points(image.tobytes(), image.shape) for image in images])
    rows, columns = np.rint(points[:, :2]).astype(int).T
    points = points[np.pad(mask, border)[rows, columns]]
    if not len(points):
        return np.empty((0, 3)), np.empty((0, LENGTHS["surf"] * len(images)), np.float16)
    described = [surf.descriptors(np.pad(image, border, mode="edge"), points) for image in images]
    places = described[0][:, :3] * [1, 1, 2] - [border, border, 0]
    return places, np.nan_to_num(np.hstack([rows[:, 6:] for rows in described])).astype(np.float16)
