"""The one renderer of a scan's slices and outlines. It draws with OpenCV, since a study may have thousands."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from nipype_adsig.files import atomic, write_text
from nipype_adsig.imaging.grids import Grid

SAGITTAL, CORONAL, AXIAL = range(3)
CLOSE_MM = (110.0, 92.0)
WHOLE_MM = 200.0
STEP_MM = 0.7
INK_BGR = (215, 215, 215)


@dataclass(frozen=True)
class Slice:
    """``centre`` is in millimetres along the head's own axes, and ``size`` counts the samples across and up.

    OpenCV enlarges the samples by ``zoom``, which is much quicker than taking more of them.
    """

    plane: int
    centre: np.ndarray
    size: tuple[int, int]
    rotation: np.ndarray
    step_mm: float = STEP_MM
    zoom: int = 2

    def sample(self, image: nib.Nifti1Image) -> np.ndarray:
        """Only the rectangle that the image covers is interpolated, which for a region's mask is small."""
        width, height = self.size
        across, up = np.delete(self.rotation.T, self.plane, axis=0) * self.step_mm
        corner = self.rotation @ self.centre - across * (width - 1) / 2 + up * (height - 1) / 2
        grid = Grid((1, height, width), from_matvec(np.column_stack([np.cross(across, up), -up, across]), corner))
        samples = np.zeros(grid.shape, np.float32)
        near = grid.box_around(Grid.of(image))
        if samples[near].size:
            samples[near] = ndimage.affine_transform(
                image.dataobj,
                np.linalg.solve(image.affine, grid.part(near).affine),
                output_shape=samples[near].shape,
                output=np.float32,
                order=1,
                mode="grid-constant",
            )
        return cv2.resize(samples[0], None, fx=self.zoom, fy=self.zoom, interpolation=cv2.INTER_CUBIC)


@dataclass
class Tile:
    """``outlines`` pairs a colour, as ``#rrggbb``, with a mask of the picture's size."""

    picture: np.ndarray
    title: str = ""
    outlines: list[tuple[str, np.ndarray]] = field(default_factory=list)
    shows_both_sides: bool = False


Rows = Sequence[Sequence[Tile]]


def to_bytes(brightness: np.ndarray) -> np.ndarray:
    return (255 * np.clip(brightness, 0, 1)).astype(np.uint8)


def to_grey(brightness: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(to_bytes(brightness), cv2.COLOR_GRAY2BGR)


def put_text(picture: np.ndarray, text: str, x: int, y: int, scale: float = 0.55) -> None:
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    cv2.rectangle(picture, (x - 4, y - height - 3), (x + width + 3, y + below), (0, 0, 0), -1)
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, INK_BGR, 1, cv2.LINE_AA)


def _tight_mask(points: np.ndarray, affine: np.ndarray) -> nib.Nifti1Image:
    voxels = np.rint(apply_affine(np.linalg.inv(affine), points)).astype(int)
    low = voxels.min(axis=0) - 1
    inside = np.zeros(voxels.max(axis=0) - low + 2, np.uint8)
    inside[tuple((voxels - low).T)] = 1
    return nib.Nifti1Image(inside, affine @ from_matvec(np.eye(3), low))


class Slicer:
    """Cuts tiles from one image, in which ``white`` is the brightest value shown.

    ``rotation`` has the head's own axes as its columns. ``low`` and ``high`` bound the field of view along them.
    """

    def __init__(self, image: nib.Nifti1Image, white: float, rotation: np.ndarray) -> None:
        self.image = image
        self.white = white
        self.rotation = rotation
        corners = np.indices((2, 2, 2)).reshape(3, -1).T * np.array(image.shape) - 0.5
        view = apply_affine(image.affine, corners) @ rotation
        self.low = view.min(axis=0)
        self.high = view.max(axis=0)
        self._regions: list[tuple[str, np.ndarray, nib.Nifti1Image]] = []

    def outline(self, colour: str, points: np.ndarray, affine: np.ndarray) -> None:
        """Outline, on every tile, the voxels of the grid ``affine`` that lie at these points."""
        if len(points):
            self._regions.append((colour, points @ self.rotation, _tight_mask(points, affine)))

    def close(self, plane: int, centre: np.ndarray, height_of: int | None = None) -> Slice:
        """A slice around ``centre``, kept in the field of view. ``height_of`` names another plane to be as high as."""
        span = self.high - self.low
        up = np.delete(span, plane if height_of is None else height_of)[1]
        size_mm = np.minimum(CLOSE_MM, (span[:2].max(), up))
        room = np.insert(np.minimum(size_mm, np.delete(span, plane)), plane, 0) / 2
        size = np.maximum(np.rint(size_mm / STEP_MM), 2).astype(int)
        return Slice(plane, np.clip(centre, self.low + room, self.high - room), (size[0], size[1]), self.rotation)

    def whole(self, plane: int, through: np.ndarray, middle: np.ndarray, height_of: int | None = None) -> Slice:
        """The whole head around ``middle``, at the depth of ``through``."""
        size = self.close(plane, through, height_of).size
        span = np.minimum(self.high - self.low, WHOLE_MM)
        centre = np.clip(middle, self.low + span / 2 - 1e-6, self.high - span / 2)
        centre[plane] = through[plane]
        return Slice(plane, centre, size, self.rotation, float((np.delete(span, plane) / size).max()))

    def tile(self, cut: Slice, title: str = "") -> Tile:
        depth = cut.centre[cut.plane]
        outlines = [
            (colour, cut.sample(mask) > 0.49)
            for colour, points, mask in self._regions
            if np.abs(points[:, cut.plane] - depth).min() < 5
        ]
        return Tile(to_grey(cut.sample(self.image) / self.white), title, outlines, cut.plane != SAGITTAL)


Outline = tuple[str, Sequence[np.ndarray]]


def _lay_out(rows: Rows, text_scale: float) -> tuple[np.ndarray, list[Outline]]:
    """The tiles as one picture, and each outline's colour and contours on it. A row's tiles are equally high."""
    height = sum(row[0].picture.shape[0] + 2 for row in rows)
    width = max(sum(tile.picture.shape[1] + 2 for tile in row) for row in rows)
    sheet = np.full((height, width, 3), 24, np.uint8)
    outlines: list[Outline] = []
    top = 1
    for row in rows:
        left = 1
        for tile in row:
            height, width = tile.picture.shape[:2]
            if tile.title and min(height, width) > 80:
                put_text(tile.picture, tile.title, 4, 16, text_scale)
            if tile.shows_both_sides and width > 40:
                put_text(tile.picture, "L", 4, height - 6, text_scale)
                put_text(tile.picture, "R", width - 14, height - 6, text_scale)
            sheet[top : top + height, left : left + width] = tile.picture
            for colour, mask in tile.outlines:
                contours, _ = cv2.findContours(
                    mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
                )
                if contours:
                    outlines.append((colour, contours))
            left += width + 2
        top += height + 2
    return sheet, outlines


def _save_jpeg(picture: np.ndarray, file: Path) -> None:
    with atomic(file) as partial:
        partial.write_bytes(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes())


def _svg_path(colour: str, contours: Sequence[np.ndarray]) -> str:
    loops = (" ".join(map(str, cv2.approxPolyDP(contour, 0.75, True).ravel().tolist())) for contour in contours)
    steps = "".join(f"M{loop}Z" for loop in loops)
    return f'<path stroke="{colour}" stroke-width="1.2" vector-effect="non-scaling-stroke" d="{steps}"/>'


def save_flat(rows: Rows, file: Path) -> None:
    """One JPEG, with the outlines drawn in."""
    sheet, outlines = _lay_out(rows, text_scale=0.4)
    for colour, contours in outlines:
        blue_green_red = tuple(reversed(bytes.fromhex(colour.removeprefix("#"))))
        cv2.drawContours(sheet, contours, -1, blue_green_red, 1)
    _save_jpeg(sheet, file)


def save_layered(rows: Rows, picture_file: Path, outlines_file: Path) -> bool:
    """A JPEG, and an SVG of the outlines that a page can lay over it. Returns whether there were any to write."""
    sheet, outlines = _lay_out(rows, text_scale=0.55)
    _save_jpeg(sheet, picture_file)
    if outlines:
        paths = "".join(_svg_path(*outline) for outline in outlines)
        write_text(
            outlines_file,
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-0.5 -0.5 {sheet.shape[1]} {sheet.shape[0]}" '
            f'fill="none" stroke-linejoin="round">{paths}</svg>',
        )
    return bool(outlines)
