"""The second stage's labels, each the mean of two opinions that err in different ways.

One opinion is the atlas's. The other is the tracer's, or for a whole head that nobody traced, the first stage's
network's. Tracings need this too: two of one person differ by up to 17% in volume, and a network learns that noise.
"""

from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from nipype_adsig.imaging.atlas import LEAST_CHANCE
from nipype_adsig.imaging.grids import Grid, resample, to_ras
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.segmenter.box import DARKEST, grey_and_white, normalise, side_box
from nipype_adsig.imaging.segmenter.network import predict
from training import labels as classes
from training.atlas import BOX, Atlas, mean_atlas
from training.crops import MARGIN_VOXELS, SIDES, Crop, TracedCrop, in_crop, labelled_crop

# Tracers and the network find the edge of fluid better than a warp does.
ATLAS_WEIGHT = 0.4
TRACING_BLUR = 0.7


@dataclass
class Opinions:
    """One side, on its crop's voxels: each region's joint probability, and its size by each opinion."""

    image: np.ndarray
    box_to_voxels: np.ndarray
    side: str
    older: bool
    chances: np.ndarray
    sizes: np.ndarray
    atlas_sizes: np.ndarray


def label_scans(
    traced: list[TracedCrop], heads: list[Path], weights: Path
) -> tuple[list[TracedCrop], list[TracedCrop]]:
    """The traced crops with new labels, and labelled crops of the heads."""
    atlas = mean_atlas(
        [normalise(_in_box(crop.image, crop.box_to_voxels)) for crop in traced],
        [_in_box(crop.labels, crop.box_to_voxels, order=0) for crop in traced],
    )
    return (
        _consensus([_of_tracing(crop, side, atlas) for crop, side in zip(traced, cycle(SIDES))]),
        _consensus([side for path in heads for side in _of_head(path, weights, atlas)]),
    )


def _in_box(voxels: np.ndarray, box_to_voxels: np.ndarray, order: int = 1) -> np.ndarray:
    return resample(nib.Nifti1Image(voxels, np.linalg.inv(box_to_voxels)), BOX, order=order)


def _of_tracing(crop: TracedCrop, side: str, atlas: Atlas) -> Opinions:
    masks = np.array([crop.labels == label for label in classes.CLASSES[1:]], np.float32)
    chances = ndimage.gaussian_filter(masks, TRACING_BLUR, axes=(1, 2, 3))
    return _with_atlas(crop.image, crop.box_to_voxels, side, crop.older, chances, atlas)


def _of_head(path: Path, weights: Path, atlas: Atlas) -> list[Opinions]:
    """In voxels of 1 mm and with the contrast of the traced scans, which the planted changes assume."""
    head = to_ras(load_image(path))
    affine = find_brain(head)
    sides = []
    for side in SIDES:
        box = side_box(side).moved(affine)
        voxels = resample(head, box)
        corners = box.points()
        grid = Grid.box(corners.min(axis=0) - MARGIN_VOXELS, corners.max(axis=0) + MARGIN_VOXELS, 1.0)
        image = (normalise(resample(head, grid), grey_and_white(voxels)) - DARKEST) / (1 - DARKEST)
        box_to_voxels = np.linalg.solve(grid.affine, box.affine)
        chances = in_crop(predict(voxels, weights), box_to_voxels, grid.shape)
        sides.append(_with_atlas(image, box_to_voxels, side, False, chances, atlas))
    return sides


def _with_atlas(
    image: np.ndarray, box_to_voxels: np.ndarray, side: str, older: bool, chances: np.ndarray, atlas: Atlas
) -> Opinions:
    carried = in_crop(atlas.opinion(normalise(_in_box(image, box_to_voxels))), box_to_voxels, image.shape)
    sizes = chances.sum(axis=(1, 2, 3))
    # Few of the traced people have a horn to warp, so the atlas has none.
    grey = slice(len(carried))
    atlas_sizes = sizes.copy()
    atlas_sizes[grey] = (carried > LEAST_CHANCE).sum(axis=(1, 2, 3))
    joint = chances.copy()
    joint[grey] += ATLAS_WEIGHT * (carried - chances[grey])
    return Opinions(image, box_to_voxels, side, older, joint, sizes, atlas_sizes)


def _consensus(sides: list[Opinions]) -> list[TracedCrop]:
    # The atlas draws every region too small, so it only says how one side differs from the others.
    ratios = np.array([(each.atlas_sizes + 1) / (each.sizes + 1) for each in sides])
    factors = np.sqrt(ratios / np.median(ratios, axis=0))
    crops = []
    for each, factor in zip(sides, factors, strict=True):
        labels = _likeliest_voxels(each.chances, each.sizes * factor)
        crops.append(labelled_crop(Crop(each.image, labels, each.box_to_voxels), each.side, each.older))
    return crops


def _likeliest_voxels(chances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Labels with so many voxels for each region. A threshold of a half would shrink the thin ones."""
    labels = np.zeros(chances[0].size, np.uint8)
    for label, (chance, size) in enumerate(zip(chances, sizes, strict=True), 1):
        labels[np.argsort(-chance.ravel() * (labels == 0))[: round(size)]] = label
    return labels.reshape(chances[0].shape)
