"""The mean of the tracings, and its opinion of another scan. All images are normalised boxes."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nipype_adsig.imaging.deform import deform
from nipype_adsig.imaging.grids import Grid, within
from nipype_adsig.imaging.segmenter.box import SHAPE
from training import labels as classes

BOX = Grid(SHAPE, np.eye(4))
# Outside this range lie air and fat, which the stripped scans lack.
TISSUE_RANGE = (0.1, 1.15)
# The mean image is blurred at first, so the first round is coarse.
ROUNDS = ("20x15x0", "20x20x5")
SMOOTHING = (2.0, 0.7)
# A voxel stops being grey matter this far below and above its region's median.
GREY_KNOTS = np.array([-0.5, -0.25, 0.1, 0.35])


@dataclass
class Atlas:
    """``chances`` holds the probability of each region of grey matter. Only what is ``near`` them is registered."""

    image: np.ndarray
    chances: np.ndarray
    near: np.ndarray

    def opinion(self, image: np.ndarray) -> np.ndarray:
        """Each region's probability in ``image``. A smooth warp misses thin fluid, so intensities have a say."""
        displacement = _register(image, self.image, ROUNDS[-1], self.near)
        denoised = ndimage.gaussian_filter(image, 0.6)
        carried = [_pull(chance, displacement) for chance in self.chances]
        return np.array([chance * _greyness(denoised, chance > 0.8 * chance.max()) for chance in carried])


def mean_atlas(images: list[np.ndarray], tracings: list[np.ndarray]) -> Atlas:
    """Register every image to the mean of all, and average them again."""
    near = within(np.mean([tracing > 0 for tracing in tracings], axis=0) > 0.2, 6)
    images = [image.clip(*TISSUE_RANGE) for image in images]
    mean = np.mean(images, axis=0)
    for iterations in ROUNDS:
        displacements = np.array([_register(mean, image, iterations, near) for image in images])
        # Or the mean's shape would drift from that of the average person.
        displacements -= displacements.mean(axis=0)
        mean = np.mean(list(map(_pull, images, displacements)), axis=0)
    chances = [
        np.mean([_pull(tracing == label, each) for tracing, each in zip(tracings, displacements, strict=True)], axis=0)
        for label in classes.GREY
    ]
    return Atlas(mean, np.array(chances), near)


def _register(fixed: np.ndarray, moving: np.ndarray, iterations: str, near: np.ndarray) -> np.ndarray:
    warp = deform(BOX, fixed.clip(*TISSUE_RANGE), moving, iterations, SMOOTHING, near)
    return np.moveaxis(warp.displacement, -1, 0)


def _pull(voxels: np.ndarray, displacement: np.ndarray) -> np.ndarray:
    source = np.indices(SHAPE, np.float32) + displacement
    return ndimage.map_coordinates(voxels, source, np.float32, order=1, mode="nearest")


def _greyness(image: np.ndarray, core: np.ndarray) -> np.ndarray:
    return np.interp(image, np.median(image[core]) + GREY_KNOTS, [0, 1, 1, 0]).astype(np.float32)
