"""Cutting each side of each training scan out once, in its own voxels, so that a step has little to resample."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import fft, ndimage

from nipype_adsig.core.regions import LEFT, RIGHT
from nipype_adsig.imaging.grids import Grid, resample, to_ras, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.segmenter.box import grey_and_white, side_box
from training import labels as classes
from training.drawing import plain_intensities
from training.split import DONOR_HEAD, HELD_OUT, OLDER, traced_scans

SIDES = (LEFT, RIGHT)
MARGIN_VOXELS = 6


@dataclass
class Crop:
    """``image`` holds intensities with white matter near 1, or a label map's numbers."""

    image: np.ndarray
    labels: np.ndarray
    box_to_voxels: np.ndarray


@dataclass
class TracedCrop(Crop):
    """``shrinkage`` is the displacement that shrinks the hippocampus, and then the one that shrinks its neighbours.

    ``distances`` are those to the hippocampus's roof, to its surface (negative inside), and to outlined grey matter.
    """

    shrinkage: np.ndarray
    distances: np.ndarray
    older: bool


@dataclass
class Crops:
    traced: list[TracedCrop]
    maps: list[Crop]
    heads: list[Crop]


def cut_crops(data: Path) -> Crops:
    traced = []
    cortex_counts = np.zeros((3, *side_box(RIGHT).shape), np.float32)
    for name, (scan, tracing_file) in traced_scans(data).items():
        if name in HELD_OUT:
            continue
        image = to_ras(load_image(scan))
        tracing = to_ras(load_image(tracing_file))
        affine = find_brain(image)
        for side in SIDES:
            box = side_box(side).moved(affine)
            traced.append(_traced_crop(image, tracing, box, side, name in OLDER))
            numbers = resample(tracing, box, order=0)
            labels = classes.from_tracing(numbers, side)
            cortex = numbers >= classes.FIRST_TRACED_CORTEX
            cortex_counts += [labels == classes.ENTORHINAL, labels == classes.PARAHIPPOCAMPAL, cortex]
    counts = ndimage.gaussian_filter(cortex_counts, 1.5, axes=(1, 2, 3))
    # Where few people have cortex at all, no share is high.
    shares = counts[:2] / (counts[2] + 3)
    maps = [crop for path in sorted(data.glob("label-maps/*.nii.gz")) for crop in _map_crops(path, shares)]
    return Crops(traced, maps, _head_crops(data / DONOR_HEAD))


def _cut(image: nib.Nifti1Image, box: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The voxels around ``box``, and the matrix from the box's voxels to them."""
    near = Grid.of(image).box_around(box, MARGIN_VOXELS)
    return values(image)[near].copy(), np.linalg.solve(Grid.of(image).part(near).affine, box.affine)


def in_crop(maps: np.ndarray, box_to_voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Maps over the box, one on each index of the first axis, on a crop's voxels."""
    return np.array([resample(nib.Nifti1Image(each, box_to_voxels), Grid(shape, np.eye(4))) for each in maps])


def _head_crops(path: Path) -> list[Crop]:
    image = to_ras(load_image(path))
    affine = find_brain(image)
    crops = []
    for side in SIDES:
        box = side_box(side).moved(affine)
        voxels, matrix = _cut(image, box)
        _, white = grey_and_white(resample(image, box))
        crops.append(Crop(voxels / white, np.zeros(voxels.shape, np.uint8), matrix))
    return crops


def _map_crops(path: Path, cortex_shares: np.ndarray) -> list[Crop]:
    label_map = to_ras(load_image(path))
    affine = find_brain(Grid.of(label_map).image(plain_intensities()[values(label_map).astype(int)]))
    crops = []
    for side in SIDES:
        numbers, matrix = _cut(label_map, side_box(side).moved(affine))
        shares = in_crop(cortex_shares, matrix, numbers.shape)
        crops.append(Crop(numbers, classes.from_label_map(numbers, side, shares), matrix))
    return crops


def _traced_crop(image: nib.Nifti1Image, tracing: nib.Nifti1Image, box: Grid, side: str, older: bool) -> TracedCrop:
    voxels, matrix = _cut(image, box)
    labels = classes.from_tracing(_cut(tracing, box)[0], side)
    _, white = grey_and_white(resample(image, box))
    return labelled_crop(Crop(voxels / white, labels, matrix), side, older)


def labelled_crop(crop: Crop, side: str, older: bool) -> TracedCrop:
    """A crop of 1 mm RAS voxels, with what it takes to plant atrophy in it."""
    labels = crop.labels
    hippocampus = labels == classes.HIPPOCAMPUS
    grey = (labels > 0) & (labels != classes.HORN)
    shrinkage = np.concatenate([shrinking_field(hippocampus), shrinking_field(grey & ~hippocampus)])
    roof = _roof(hippocampus, side) & ~grey | (labels == classes.HORN)
    distances = np.array([ndimage.distance_transform_edt(~mask) for mask in (roof, hippocampus, grey)], np.float32)
    distances[1] = np.where(hippocampus, 0.5 - ndimage.distance_transform_edt(hippocampus), distances[1] - 0.5)
    return TracedCrop(crop.image, labels, crop.box_to_voxels, shrinkage, distances, older)


def _roof(hippocampus: np.ndarray, side: str) -> np.ndarray:
    """The layer above and lateral to the hippocampus, where fluid gathers as it shrinks."""
    slope = np.gradient(ndimage.gaussian_filter(hippocampus.astype(np.float32), 2.0))
    lateral = slope[0] if side == LEFT else -slope[0]
    facing = (0.6 * lateral - 0.3 * slope[1] - 0.74 * slope[2]) / (np.linalg.norm(slope, axis=0) + 1e-6)
    return ndimage.binary_dilation(hippocampus) & (facing > 0.25)


def shrinking_field(mask: np.ndarray, reach: float = 12.0) -> np.ndarray:
    """A displacement in voxels whose divergence is nearly 1 in ``mask``. Sampling through it shrinks the mask.

    It is the gradient of a screened Poisson equation's solution, so it fades within about ``reach`` voxels.
    """
    frequencies = [fft.fftfreq(mask.shape[0]), fft.fftfreq(mask.shape[1]), fft.rfftfreq(mask.shape[2])]
    squared = sum((2 * np.pi * each) ** 2 for each in np.meshgrid(*frequencies, indexing="ij", sparse=True))
    potential = fft.irfftn(-fft.rfftn(mask.astype(np.float32)) / (squared + reach**-2), mask.shape)
    return np.array(np.gradient(potential), np.float32)
