"""Carrying the atlas's regions onto a scan."""

from collections.abc import Callable
from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine

from nipype_adsig.imaging.grids import Grid, resample, sample, values
from nipype_adsig.imaging.templates import load_atlas

# Both medial temporal lobes and a margin, in template mm: all that is registered finely.
TEMPORAL_BOX = ((-48, -54, -42), (49, 15, 17))


def temporal_grid(spacing: float) -> Grid:
    return Grid.box(*TEMPORAL_BOX, spacing)


@cache
def temporal_atlas() -> dict[int, nib.Nifti1Image]:
    grid = temporal_grid(1.0)
    return {label: grid.image(resample(image, grid, order=0)) for label, image in load_atlas().items()}


@cache
def atlas_points(label: int) -> np.ndarray:
    """The template positions that more likely than not belong to a region."""
    probability = temporal_atlas()[label]
    return Grid.of(probability).points(values(probability) > 0.5)


def carry_regions(
    probabilities: dict[int, nib.Nifti1Image],
    grid: Grid,
    affine: np.ndarray,
    warp: Callable[[np.ndarray], np.ndarray],
    threshold: float = 0.5,
) -> np.ndarray:
    """Label ``grid``. Its points go through the inverse of ``affine``, then ``warp``, to ``probabilities``."""
    box = temporal_grid(2.0)
    near = resample(box.moved(affine).image(np.ones(box.shape, np.float32)), grid, 0, "constant") > 0
    points = warp(apply_affine(np.linalg.inv(affine), grid.points(near)))
    chances = np.array([sample(probability, points) for probability in probabilities.values()])
    likeliest = np.array(list(probabilities))[chances.argmax(axis=0)]
    regions = np.zeros(grid.shape, np.uint8)
    regions[near] = likeliest * (chances.sum(axis=0) > threshold)
    return regions
