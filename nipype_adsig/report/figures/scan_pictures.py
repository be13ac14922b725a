"""Which slices show a scan: a thumbnail for the reports, and a sheet that fills the screen in review.html."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import nibabel as nib
import numpy as np
from scipy import ndimage

from nipype_adsig.core.maps import is_map
from nipype_adsig.core.regions import MEDIAL, RegionSet
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.diffusion.limits import DOUBTFUL_MOTION_MM
from nipype_adsig.imaging.diffusion.views import COLOURS, Views
from nipype_adsig.imaging.grids import Grid, values
from nipype_adsig.imaging.images import load_image, read_header
from nipype_adsig.imaging.segmenter.box import OUTLINED
from nipype_adsig.report.figures.slicing import (
    AXIAL,
    CORONAL,
    INK_BGR,
    SAGITTAL,
    WHOLE_MM,
    Rows,
    Slice,
    Slicer,
    Tile,
    put_text,
    save_flat,
    save_layered,
    to_bytes,
    to_grey,
)

#: The roles of the files: the thumbnail, the sheet, and the sheet's outlines.
PICTURES = ("figure", "slices", "outlines")
_THUMBNAIL_STEP_MM = 0.6
_THUMBNAIL_HEIGHT_MM = 100
_SHEET_COLUMNS = 5
_MOST_FURTHER = 6
_REGION_COLOURS = {
    "hippocampus": "#ffc828",
    "amygdala": "#3cc8ff",
    "entorhinal": "#ff7ad9",
    "parahippocampal": "#ff6a3c",
    "temporal-horn": "#a08cff",
}
_FURTHER_COLOUR = "#5aff5a"
_REFERENCE_COLOUR = "#e678ff"
_EDGE_COLOUR = "#ff5a5a"
_WARNING_BGR = (40, 140, 255)
_WHITE_FA = 0.65
_WHITE_MD = 2.2e-3
_PLANE_TITLES = {CORONAL: "coronal", AXIAL: "axial", SAGITTAL: "sagittal"}


def _brightest(image: nib.Nifti1Image) -> float:
    some = np.asarray(image.dataobj)[::2, ::2, ::2]
    return float(np.percentile(some[some > 0], 99)) if (some > 0).any() else 1.0


def _first_volume(file: Path) -> tuple[nib.Nifti1Image, float]:
    """The image, and the value to show as white."""
    image = load_image(file, len(read_header(file, (3, 4))[0]))
    volume = nib.as_closest_canonical(image.slicer[..., 0] if image.ndim == 4 else image)
    return volume, _brightest(volume)


def _shown_map(scan: ScanImages) -> tuple[nib.Nifti1Image, float]:
    """The image, and the value to show as white."""
    if "MD" in scan.map_files:
        return scan.map("MD"), _WHITE_MD
    name = next(iter(scan.map_files))
    return scan.map(name), scan.window(name) if scan.has_window(name) else _brightest(scan.map(name))


def _at_depth(centre: np.ndarray, plane: int, depth: float) -> np.ndarray:
    return np.where(np.arange(3) == plane, depth, centre)


def _box_centre(points: np.ndarray) -> np.ndarray:
    return np.asarray((points.min(axis=0) + points.max(axis=0)) / 2)


def _fullest_slice(points: np.ndarray, plane: int) -> np.ndarray:
    """The centre of a region within the slice that shows most of it."""
    depths = np.rint(points[:, plane])
    levels, counts = np.unique(depths, return_counts=True)
    return np.asarray(points[depths == levels[counts.argmax()]].mean(axis=0))


def _thumbnail(slicer: Slicer, sides: Sequence[np.ndarray], further: Mapping[str, np.ndarray]) -> Rows:
    """Coronal, axial, and a sagittal slice through each side. Under these, two slices of each further region."""

    def tile(plane: int, centre: np.ndarray, width_mm: int, title: str = "") -> Tile:
        size = (round(width_mm / _THUMBNAIL_STEP_MM), round(_THUMBNAIL_HEIGHT_MM / _THUMBNAIL_STEP_MM))
        return slicer.tile(Slice(plane, centre, size, slicer.rotation, _THUMBNAIL_STEP_MM, zoom=1), title)

    upward = np.array([0, 0, 1])
    centres = [side.mean(axis=0) for side in sides]
    middle = np.mean(centres, axis=0)
    first_row = [tile(CORONAL, middle + 15 * upward, 140), tile(AXIAL, middle, 120)]
    titles = ["left", "right"] if len(centres) == 2 else [""] * len(centres)
    first_row += [tile(SAGITTAL, at + 10 * upward, 100, title) for at, title in zip(centres, titles, strict=True)]
    tiles = []
    for name, points in further.items():
        for plane, title in ((CORONAL, name), (SAGITTAL, "")):
            centre = _at_depth(_box_centre(points), plane, _fullest_slice(points, plane)[plane])
            tiles.append(tile(plane, centre, 115, title))
    return [first_row, *(tiles[start : start + 4] for start in range(0, len(tiles), 4))]


def _region_rows(slicer: Slicer, sides: Sequence[np.ndarray], head: np.ndarray) -> list[list[Tile]]:
    """The whole head and four close slices in each plane: front to back, bottom to top, and left to right."""
    points = np.vstack(sides)
    middle = _box_centre(points)
    if len(sides) == 1:
        across = np.percentile(points[:, 0], [12, 38, 64, 88])
    else:
        across = np.ravel([np.percentile(side[:, 0], [25, 70]) for side in sides[:2]])
    depths = {
        CORONAL: np.percentile(points[:, 1], [90, 65, 35, 10]),
        AXIAL: np.percentile(points[:, 2], [12, 38, 64, 88]),
        SAGITTAL: across,
    }
    rows = []
    for plane, own in depths.items():
        centres = [_at_depth(middle, plane, depth) for depth in own]
        titles = ["left", "left", "right", "right"] if plane == SAGITTAL and len(sides) == 2 else [""] * 4
        row = [slicer.tile(slicer.whole(plane, centres[1], head), _PLANE_TITLES[plane])]
        row += [slicer.tile(slicer.close(plane, centre), title) for centre, title in zip(centres, titles, strict=True)]
        rows.append(row)
    return rows


def _motion_tile(steps: Sequence[float], shape: tuple[int, ...]) -> Tile:
    """A bar for each step from one volume to the next. The scale is the same for all who kept fairly still."""
    picture = np.zeros(shape, np.uint8)
    if not steps:
        return Tile(picture, "motion was not estimated")
    height, width = shape[:2]
    most = max(2 * DOUBTFUL_MOTION_MM, float(np.ceil(max(steps))))
    left, right, top, floor = 30, width - 6, 36, height - 22

    def level(mm: float) -> int:
        return round(floor - (floor - top) * mm / most)

    for mm in (0, most / 2, most):
        cv2.line(picture, (left, level(mm)), (right, level(mm)), (70, 70, 70))
        put_text(picture, f"{mm:g}", 4, level(mm) + 4)
    edges = np.linspace(left, right, len(steps) + 1).astype(int).tolist()
    for start, end, mm in zip(edges, edges[1:], steps, strict=False):
        colour = _WARNING_BGR if mm > DOUBTFUL_MOTION_MM else INK_BGR
        cv2.rectangle(picture, (start, level(mm)), (max(start, end - 2), floor), colour, -1)
    put_text(picture, f"{len(steps)} steps", left, height - 6)
    return Tile(picture, "motion between volumes, mm")


def _series_tiles(slicer: Slicer, views: Views, regions: np.ndarray, head: np.ndarray) -> Iterator[Tile]:
    """Colour FA, motion, and b0 at the level of the regions, where the air of the sinuses and ears distorts it."""
    images = views.images
    if set(COLOURS) <= set(images):
        for cut in (slicer.whole(AXIAL, head, head), slicer.whole(CORONAL, regions, head, height_of=AXIAL)):
            colours = np.dstack([cut.sample(images[name]) for name in reversed(COLOURS)])
            yield Tile(to_bytes(colours / _WHITE_FA), "colour FA")
    low = slicer.whole(AXIAL, regions, head)
    yield _motion_tile(views.motion, (low.zoom * low.size[1], low.zoom * low.size[0], 3))
    white = _brightest(images["before"])
    if "after" not in images:
        for cut in (low, slicer.whole(SAGITTAL, head, head, height_of=AXIAL)):
            yield Tile(to_grey(cut.sample(images["before"]) / white), "b0, distortion not corrected")
        return
    before, after = (low.sample(images[name]) / white for name in ("before", "after"))
    brain = (after > 0.2) & (low.sample(slicer.image) > 0.05 * slicer.white)
    edge = ndimage.binary_fill_holes(ndimage.binary_opening(brain, iterations=2))
    yield Tile(to_grey(before), "b0 before distortion correction", [(_EDGE_COLOUR, edge)])
    yield Tile(to_grey(after), "b0 after", [(_EDGE_COLOUR, edge)])


def _pet_rows(slicer: Slicer, views: Views, head: np.ndarray) -> list[list[Tile]]:
    """The reference region in two planes; then the outline of the T1's brain on the T1 and on PET."""
    tiles = []
    white = _brightest(slicer.image)  # The fixed window of the other rows leaves a scan without disease dim.
    if reference := views.images.get("reference"):
        points = Grid.of(reference).points(values(reference) > 0) @ slicer.rotation
        for plane in (CORONAL, SAGITTAL):
            cut = slicer.whole(plane, _fullest_slice(points, plane), head, height_of=AXIAL)
            outline = (_REFERENCE_COLOUR, cut.sample(reference) > 0.49)
            tiles.append(Tile(to_grey(cut.sample(slicer.image) / white), "reference region", [outline]))
    if t1w := views.images.get("t1w"):
        for plane, title in ((AXIAL, "the person's T1"), (AXIAL, "T1's edges on PET"), (SAGITTAL, "T1's edges on PET")):
            cut = slicer.whole(plane, head + np.array([8, 0, 5]), head, height_of=AXIAL)
            anatomy = cut.sample(t1w) / _brightest(t1w)
            picture = to_grey(cut.sample(slicer.image) / white if "PET" in title else anatomy)
            tiles.append(Tile(picture, title, [(_EDGE_COLOUR, ndimage.gaussian_filter(anatomy, 3) > 0.45)]))
    return [tiles] if tiles else []


def _with_regions(
    scan: ScanImages, image: nib.Nifti1Image, white: float, further: RegionSet, views: Views
) -> tuple[Rows, Rows]:
    """The thumbnail and the sheet."""
    slicer = Slicer(image, white, scan.rotation)
    # The segmenter's regions are measured unasked, so they are shown too.
    drawn = OUTLINED if "T1w" in scan.map_files else MEDIAL
    for name, region in drawn.items():
        slicer.outline(_REGION_COLOURS[name], scan.points(list(region.labels.values())), scan.regions.affine)
    others = [label for label in further.labels if label not in drawn.labels]
    slicer.outline(_FURTHER_COLOUR, scan.points(others), scan.regions.affine)
    sides = [scan.points(labels) @ scan.rotation for labels in scan.sides().values()]
    present = [region for region in further.values() if scan.present & set(region.labels.values())]
    shown = {r.name: scan.points(list(r.labels.values())) @ scan.rotation for r in present[:_MOST_FURTHER]}

    head = np.vstack(sides).mean(axis=0) + np.array([0, 0, 25])  # The hippocampi lie under the brain's middle.
    rows = _region_rows(slicer, sides, head)
    for number, (name, points) in enumerate(shown.items()):
        row = number % len(_PLANE_TITLES)
        cut = slicer.close(CORONAL, _fullest_slice(points, CORONAL), height_of=list(_PLANE_TITLES)[row])
        rows[row].append(slicer.tile(cut, name))
    if "SUVR" in scan.map_files:
        rows += _pet_rows(slicer, views, head)
    elif "before" in views.images:
        rows.append(list(_series_tiles(slicer, views, _box_centre(np.vstack(sides)), head)))
    return _thumbnail(slicer, sides, shown), rows


def _without_regions(image: nib.Nifti1Image, white: float, views: Views) -> tuple[Rows, Rows]:
    """The thumbnail, through the middle of the field of view, and the sheet, evenly through all of it."""
    slicer = Slicer(image, white, np.eye(3))
    middle = (slicer.low + slicer.high) / 2
    span = np.minimum(slicer.high - slicer.low, WHOLE_MM)
    rows = []
    for plane, title in _PLANE_TITLES.items():
        depths = middle[plane] + span[plane] * np.linspace(-0.25, 0.25, _SHEET_COLUMNS)
        rows.append([slicer.tile(slicer.whole(plane, _at_depth(middle, plane, depth), middle)) for depth in depths])
        rows[-1][0].title = title
    if "before" in views.images:
        rows.append(list(_series_tiles(slicer, views, middle, middle)))
    cuts = [slicer.whole(plane, middle, middle, height_of=AXIAL) for plane in _PLANE_TITLES]
    return [[slicer.tile(replace(cut, zoom=1)) for cut in cuts]], rows


def _save(thumbnail: Rows, sheet: Rows, files: Mapping[str, Path]) -> dict[str, Path]:
    save_flat(thumbnail, files["figure"])
    outlined = save_layered(sheet, files["slices"], files["outlines"])
    return {role: files[role] for role in PICTURES if outlined or role != "outlines"}


def draw_scan(scan: ScanImages, further: RegionSet, views: Views, files: Mapping[str, Path]) -> dict[str, Path]:
    """Write the :data:`PICTURES` to ``files``, and return those that were written, by role."""
    return _save(*_with_regions(scan, *_shown_map(scan), further, views), files)


def draw_excluded(
    source: Path, images: Mapping[str, str], further: RegionSet, views: Views, files: Mapping[str, Path]
) -> dict[str, Path]:
    """As :func:`draw_scan`, with outlines if ``images`` has regions. Nothing if the scan cannot even be read."""
    if "regions" in images:
        scan = ScanImages({role: file for role, file in images.items() if is_map(role)}, images["regions"], MEDIAL)
        with suppress(UnusableScanError):
            image, white = _shown_map(scan) if scan.map_files else _first_volume(source)
            return _save(*_with_regions(scan, image, white, further, views), files)
    with suppress(UnusableScanError):
        return _save(*_without_regions(*_first_volume(source), views), files)
    return {}
