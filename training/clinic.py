"""A random clinical scan: little contrast between grey and white matter, gadolinium, motion and thick slices."""

import numpy as np
import torch
from torch import Tensor

from nipype_adsig.imaging.segmenter.box import SHAPE
from training import labels as classes
from training.scanner import acquire, blur, enhance, random_voxel, smooth_noise, with_bias_and_noise

SPIN_ECHO_CHANCE = 0.25
GADOLINIUM_CHANCE = 0.35
MOTION_CHANCE = 0.18
THICK_CHANCE, COARSE_CHANCE = 0.55, 0.15
MOST_NOISE = 0.055
# In the box's voxels: the choroid plexus lies behind the first, and the tentorium below the second.
CHOROIDAL_POINT, TENTORIUM_TOP = 44, 24
_, _FORWARD, _UP = torch.meshgrid(*map(torch.arange, SHAPE), indexing="ij")


def clinical_scan(image: Tensor, labels: Tensor, rng: np.random.Generator) -> Tensor:
    grey = classes.may_be_grey(labels)
    tissue = image > 0
    level = float(image[grey].median().clamp(0.3, 0.95))
    gadolinium = _gadolinium(image, labels, level, rng) * ~grey if rng.random() < GADOLINIUM_CHANCE else None
    whitening = rng.uniform(0.3, 0.85) if rng.random() < SPIN_ECHO_CHANCE else rng.uniform(-0.25, 0.3)
    knots = [0, level + whitening * (1 - level), 1, 3]
    image = torch.from_numpy(np.interp(image.numpy(), [0, level, 1, 3], knots)).float()
    if gadolinium is not None:
        image = image + blur(gadolinium, rng.uniform(0.5, 0.8))
        if rng.random() < 0.7:
            image = enhance(image, grey, rng)
    if rng.random() < MOTION_CHANCE:
        image = _with_motion(image, rng)
    voxel = random_voxel(rng, THICK_CHANCE, COARSE_CHANCE)
    # Clinics spend the signal of larger voxels on shorter scans, so averaging must not remove the noise.
    noise = MOST_NOISE * np.sqrt(min(voxel.prod(), 6))
    image = with_bias_and_noise(image, noise, rng)
    # Flowing blood leaves ghosts, which look like coarse noise.
    image = image + 0.035 * rng.random() ** 3 * smooth_noise(rng, rng.uniform(2.5, 5)) * tissue
    return acquire(image, voxel, rng)


def _with_motion(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Some lines of k-space are read with the head a few mm away. Those at the centre say where it seems to be."""
    axis = int(rng.integers(3))
    moved = image.roll(np.rint(rng.normal(0, 2.0, 3)).astype(int).tolist(), (0, 1, 2))
    frequencies = np.fft.rfftfreq(SHAPE[axis])
    shares = rng.uniform(0.1, 0.5) * rng.uniform(0.3, 1.7, len(frequencies)) * (frequencies > rng.uniform(0.01, 0.08))
    change = torch.fft.rfft((moved - image).movedim(axis, -1)) * torch.from_numpy(shares).float()
    return (image + torch.fft.irfft(change).movedim(-1, axis)).abs() * (image > 0)


def _gadolinium(image: Tensor, labels: Tensor, grey_level: float, rng: np.random.Generator) -> Tensor:
    """What the choroid plexus adds on the roof of the hippocampus, and the dura under the temporal lobe."""
    hippocampus = blur((labels == classes.HIPPOCAMPUS).float(), 1.0)
    lifted = hippocampus.roll(int(rng.integers(1, 5)), dims=2)
    roof = (3 * (lifted - hippocampus) - 0.3).clamp(0, 1) * (rng.normal(CHOROIDAL_POINT, 3) > _FORWARD)
    not_white = ((1.05 - image) / 0.3).clamp(0, 1)
    plexus = roof * not_white * (smooth_noise(rng, rng.uniform(4, 9)) + rng.uniform(-0.3, 0.9)).clamp(0, 1)
    brain = blur((image > 0.75 * grey_level).float(), rng.uniform(1.0, 2.0))
    surface = (1 - (brain - rng.uniform(0.15, 0.35)).abs() / 0.18).clamp(min=0) * (image < 0.75 * grey_level)
    below = (TENTORIUM_TOP + 4 * smooth_noise(rng, 20) - _UP).clamp(0, 1)
    dura = surface * below * (smooth_noise(rng, 14) + rng.uniform(0, 1.2)).clamp(0, 1)
    return rng.uniform(0.6, 2.8) * plexus + rng.uniform(0, 2.4) * dura
