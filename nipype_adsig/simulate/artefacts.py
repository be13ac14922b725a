"""What spoils an echo-planar image: the coil's shading, the uneven field, and slices that lose their signal."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from nipype_adsig.simulate.fields import RandomField

# The gain of a many-channel coil, at the brain's centre and at its rim (an ellipsoid, in template mm).
CENTRE_GAIN, RIM_GAIN = 0.45, 1.2
RIM_CENTRE, RIM_RADII = (0, -18, 0), (70, 88, 75)
# Where air bends the field (template mm), over what sigma (mm) and by how much (Hz): the frontal and sphenoid
# sinuses, and the ear canals.
AIR = (((0, 42, -24), 17, 110), ((0, 0, -34), 22, 70), ((-50, -16, -38), 18, 85), ((50, -16, -38), 18, 85))
SHIM_SD_HZ = 8.0
DROPPED_VOLUMES, DROPPED_SLICES, SIGNAL_LEFT = 2, 3, (0.1, 0.4)


class DropOut(NamedTuple):
    volume: int
    slice: int
    signal_left: float


def coil_shading(points: np.ndarray) -> np.ndarray:
    squared = np.sum(((points - RIM_CENTRE) / RIM_RADII) ** 2, axis=1)
    return (CENTRE_GAIN + (RIM_GAIN - CENTRE_GAIN) * np.minimum(squared, 1.4)).astype(np.float32)


def off_resonance(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The field in Hz at template points."""
    field = SHIM_SD_HZ * RandomField.draw(rng, (150, 400))(points)[:, 0]
    for centre, sigma, hertz in AIR:
        field += hertz * rng.uniform(0.8, 1.2) * np.exp(-np.sum((points - centre) ** 2, axis=1) / (2 * sigma**2))
    return field


class Distortion:
    """Moves each voxel's signal by ``shift`` voxels along the second axis, so that it piles up or thins out."""

    def __init__(self, shift: np.ndarray) -> None:
        line = np.arange(shift.shape[1])
        self._origins = np.indices(shift.shape, np.float32)
        self._origins[1] -= np.apply_along_axis(lambda along: np.interp(line, line + along, along), 1, shift)
        self._density = np.gradient(self._origins[1], axis=1)

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(volume, self._origins, order=2, mode="nearest") * self._density


def draw_drop_outs(bvals: np.ndarray, middle_slice: int, rng: np.random.Generator) -> list[DropOut]:
    """Slices are taken in two interleaved passes, so one jerk of the head darkens every second slice."""
    drop_outs = []
    for volume in sorted(rng.choice(np.flatnonzero(bvals), DROPPED_VOLUMES, replace=False)):
        first = middle_slice - DROPPED_SLICES + rng.integers(2)
        for step in range(DROPPED_SLICES):
            drop_outs.append(DropOut(int(volume), int(first + 2 * step), round(rng.uniform(*SIGNAL_LEFT), 3)))
    return drop_outs
