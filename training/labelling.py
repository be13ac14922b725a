"""Labelling whole heads that nobody traced, so that the network sees the anatomy of older people and another scanner.

The labels are a model's: the first stage's network, and the tracings registered to each head. The two err in
different ways, so their mean is better than either.
"""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from nipype_adsig.imaging.deform import deform
from nipype_adsig.imaging.grids import Grid, resample, shrink, to_ras, values, within
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.segmenter.box import DARKEST, SHAPE, grey_and_white, normalise, side_box
from nipype_adsig.imaging.segmenter.network import predict
from training import labels as classes
from training.crops import MARGIN_VOXELS, SIDES, Crop, TracedCrop, labelled_crop

BOX = Grid(SHAPE, np.eye(4))
ATLASES_PER_HEAD = 10
# The network finds the edge of fluid better than a warp does.
NETWORK_WEIGHT = 0.6


@dataclass
class Atlas:
    image: np.ndarray
    labels: np.ndarray


@dataclass
class Opinions:
    """One side of a head: the joint probability of each region, and its size in voxels by network and by atlases."""

    head: nib.Nifti1Image
    box: Grid
    side: str
    chances: np.ndarray
    network_sizes: np.ndarray
    atlas_sizes: np.ndarray


def label_heads(paths: list[Path], traced: list[TracedCrop], weights: Path) -> list[TracedCrop]:
    atlases = [_atlas(crop) for crop in traced]
    near = within(np.mean([atlas.labels > 0 for atlas in atlases], axis=0) > 0.2, 5)
    sides = []
    for path in paths:
        head = to_ras(load_image(path))
        affine = find_brain(head)
        for side in SIDES:
            box = side_box(side).moved(affine)
            voxels = resample(head, box)
            learned = predict(voxels, weights)
            voted = _vote(normalise(voxels), atlases, near)
            chances = NETWORK_WEIGHT * learned + (1 - NETWORK_WEIGHT) * voted
            sides.append(Opinions(head, box, side, chances, learned.sum(axis=(1, 2, 3)), voted.sum(axis=(1, 2, 3))))
    # Votes shrink every region in a coarse scan, so the atlases only say how a head differs from the others.
    ratios = np.array([each.atlas_sizes / each.network_sizes for each in sides])
    factors = np.sqrt(ratios / np.median(ratios, axis=0))
    # Few of the traced people have a horn to warp.
    factors[:, classes.HORN - 1] = 1
    return [_crop(each, each.network_sizes * factor) for each, factor in zip(sides, factors, strict=True)]


def _atlas(crop: Crop) -> Atlas:
    to_box = np.linalg.inv(crop.box_to_voxels)
    image = resample(nib.Nifti1Image(crop.image, to_box), BOX)
    return Atlas(normalise(image), resample(nib.Nifti1Image(crop.labels, to_box), BOX, order=0))


def _halved(voxels: np.ndarray) -> np.ndarray:
    return values(shrink(BOX.image(voxels), 2.0))


def _vote(image: np.ndarray, atlases: list[Atlas], near: np.ndarray) -> np.ndarray:
    """Each region's probability by the likest atlases, each weighted by how well it matches nearby."""
    coarse = shrink(BOX.image(image), 2.0)
    compared = _halved(near) > 0.5
    points = BOX.points()
    likest = sorted(atlases, key=lambda atlas: -np.corrcoef(image[near], atlas.image[near])[0, 1])
    votes = np.zeros((len(classes.CLASSES), *SHAPE), np.float32)
    for atlas in likest[:ATLASES_PER_HEAD]:
        warp = deform(Grid.of(coarse), values(coarse), _halved(atlas.image), "20x20", (1.5, 0.4), compared)
        source = warp(points).T.reshape(3, *SHAPE)
        warped = ndimage.map_coordinates(atlas.image, source, order=1, mode="nearest")
        # Outside this range lie air and fat, which the stripped atlases lack.
        difference = ndimage.gaussian_filter(warped.clip(0.2, 1.1), 0.7) - image.clip(0.2, 1.1)
        weight = (ndimage.gaussian_filter(difference**2, 2.0) + 1e-3) ** -2
        labels = ndimage.map_coordinates(atlas.labels, source, order=0)
        votes += [weight * (labels == label) for label in classes.CLASSES]
    return votes[1:] / votes.sum(axis=0)


def _likeliest_voxels(chances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Labels with so many voxels for each region. A threshold of a half would shrink the thin ones."""
    labels = np.zeros(chances[0].size, np.uint8)
    for label, (chance, size) in enumerate(zip(chances, sizes, strict=True), 1):
        labels[np.argsort(-chance.ravel() * (labels == 0))[: round(size)]] = label
    return labels.reshape(chances[0].shape)


def _crop(opinions: Opinions, sizes: np.ndarray) -> TracedCrop:
    """In voxels of 1 mm and with the contrast of the traced scans, which the planted changes assume."""
    corners = opinions.box.points()
    grid = Grid.box(corners.min(axis=0) - MARGIN_VOXELS, corners.max(axis=0) + MARGIN_VOXELS, 1.0)
    levels = grey_and_white(resample(opinions.head, opinions.box))
    image = (normalise(resample(opinions.head, grid), levels) - DARKEST) / (1 - DARKEST)
    labels = resample(opinions.box.image(_likeliest_voxels(opinions.chances, sizes)), grid, order=0)
    box_to_voxels = np.linalg.solve(grid.affine, opinions.box.affine)
    return labelled_crop(Crop(image, labels, box_to_voxels), opinions.side, older=False)
