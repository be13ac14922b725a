"""Finding slices whose signal dropped out, and replacing them with what the other volumes predict.

The head's movement during a diffusion gradient darkens a slice, and never brightens it. As in Andersson et al. (2016),
a slice is compared with a Gaussian process's prediction from the other volumes, at the same place in the head.
"""

from typing import NamedTuple

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from nipype_adsig.imaging.diffusion.gradients import Gradients, prediction_weights, shell_numbers
from nipype_adsig.imaging.diffusion.mask import inner_voxels
from nipype_adsig.imaging.grids import Grid, values

POINTS = 30_000
# A slice needs this share of the fullest slice's points to be judged.
LEAST_AREA = 0.12
# A drop-out loses at least this much, in log signal, and this many times the usual scatter of slices.
LEAST_LOSS, LEAST_SCATTERS = 0.1, 4.5
# What drift and the gradients' calibration may take from a whole volume.
MOST_DRIFT = 0.1
# For a b0 that has only the slices next to it to go by.
LEAST_LONE_LOSS = 0.25


class Dropouts(NamedTuple):
    """``losses`` has a row a volume and a column a slice along ``axis``: the log signal lost, or 0 if it is sound."""

    axis: int
    losses: np.ndarray
    judged: int

    @property
    def dark_slices(self) -> int:
        return int(np.count_nonzero(self.losses))

    def spared(self, mask: np.ndarray) -> np.ndarray:
        """The part of a mask that lies in slices that are sound in every volume."""
        return mask & np.expand_dims(~self.losses.any(axis=0), tuple({0, 1, 2} - {self.axis}))


def find_dropouts(series: nib.Nifti1Image, gradients: Gradients, mask: np.ndarray, motion: np.ndarray) -> Dropouts:
    """``motion`` takes the head to each volume. Files do not always keep slices on the last axis, so all are tried."""
    grid = Grid.of(series)
    data = values(series)
    voxels = inner_voxels(grid.image(mask), 4.5, POINTS)
    moved = np.rint([apply_affine(np.linalg.solve(grid.affine, m @ grid.affine), voxels) for m in motion]).astype(int)
    nearest = np.clip(moved, 0, np.array(grid.shape) - 1)
    signal = np.array([data[(*own.T, index)] for index, own in enumerate(nearest)])
    logs = np.log(np.maximum(signal, 0.01 * np.median(signal) + 1e-30))
    # In CSF the weighted signal is mostly noise.
    level = _upper_median(logs[gradients.weighted] if gradients.weighted.any() else logs)
    tissue = level > np.median(level) - 0.9
    seen = (moved == nearest).all(axis=2)[:, tissue]
    found = [_along(axis, nearest[:, tissue, axis], seen, logs[:, tissue], gradients, grid) for axis in (2, 1, 0)]
    return max(found, key=lambda each: np.sum(each.losses**2) / each.judged)


def replace_dropouts(series: nib.Nifti1Image, gradients: Gradients, motion: np.ndarray, dropouts: Dropouts) -> None:
    """In place. A volume that is alone in its shell has nothing to be predicted from, and is brightened instead."""
    grid = Grid.of(series)
    data = values(series)
    axis = dropouts.axis
    shells = shell_numbers(gradients.bvals)
    dark = dropouts.losses > 0
    for volume, number in np.argwhere(dark):
        plane = np.moveaxis(data[..., volume], axis, 0)[number]
        others = np.flatnonzero((shells == shells[volume]) & (np.arange(len(shells)) != volume))
        if not len(others):
            plane *= np.exp(dropouts.losses[volume, number])
            continue
        voxels = np.insert(np.indices(plane.shape).reshape(2, -1), axis, number, axis=0).T
        to_head = np.linalg.solve(motion[volume], grid.affine)
        places = [apply_affine(np.linalg.solve(grid.affine, motion[other] @ to_head), voxels).T for other in others]
        signal, spoiled = np.zeros((2, len(others) + 1, len(voxels)), np.float32)
        spoiled[0] = 1
        for row, (other, place) in enumerate(zip(others, places, strict=True), 1):
            signal[row] = ndimage.map_coordinates(data[..., other], place, order=1, mode="nearest")
            spoiled[row] = np.interp(place[axis], np.arange(dark.shape[1]), dark[other])
        logs = np.log(np.maximum(signal, 0.01 * signal.mean() + 1e-30))
        weights = _weights(gradients.bvecs[np.r_[volume, others]])
        # Where there is only noise, a prediction can run wild.
        predicted = np.minimum(_filled(logs, spoiled > 0.1, weights)[0], logs.max(axis=0) + 0.2)
        plane[:] = np.exp(predicted).reshape(plane.shape)


def _along(
    axis: int, slices: np.ndarray, seen: np.ndarray, logs: np.ndarray, gradients: Gradients, grid: Grid
) -> Dropouts:
    """The drop-outs, if slices lie along ``axis``. ``slices`` says in which one each volume has each point."""
    size = grid.shape[axis]
    shells = shell_numbers(gradients.bvals)
    cells = np.arange(len(logs))[:, None] * size + slices
    counts = np.bincount(cells[seen], minlength=len(logs) * size).reshape(-1, size)
    judged = counts > LEAST_AREA * counts.max()

    def slice_losses(own: np.ndarray, differences: np.ndarray) -> np.ndarray:
        ratios = np.exp(np.minimum(differences, 1)) * seen[own]
        totals = np.bincount(cells[own].ravel(), ratios.ravel(), counts.size).reshape(-1, size)[own]
        return -np.log(np.where(judged[own], totals / np.maximum(counts[own], 1), np.nan))

    losses = np.zeros(counts.shape)
    for own in (np.flatnonzero((shells == shell) & judged.any(axis=1)) for shell in np.unique(shells)):
        if len(own) == 1 and not gradients.weighted[own[0]] and gradients.weighted.any():
            ratios = logs[own[0]] - _upper_median(logs[gradients.weighted])
            losses[own] = _lone_losses(ratios, slices[own[0]], judged[own[0]])
        if len(own) < 2:
            continue
        weights = _weights(gradients.bvecs[own])
        # Drop-outs spoil each other's predictions, so the suspects are first picked by a cruder one.
        loss = slice_losses(own, logs[own] - _upper_median(logs[own]))
        drift = np.clip(np.nanmedian(loss, axis=1, keepdims=True), -MOST_DRIFT, MOST_DRIFT)
        level = logs[own] + drift.astype(np.float32)
        dark = loss - drift > LEAST_LOSS
        for _ in range(3):
            suspect = np.take_along_axis(dark, slices[own], axis=1)
            loss = slice_losses(own, level - weights @ _filled(level, suspect, weights))
            loss -= np.nanmedian(loss)
            before = dark
            dark = loss > max(LEAST_LOSS, LEAST_SCATTERS * 1.48 * np.nanmedian(np.abs(loss)))
            if np.array_equal(before, dark):
                break
        losses[own] = np.where(dark, loss, 0)
    return Dropouts(axis, losses, max(int(judged.sum()), 1))


def _lone_losses(ratios: np.ndarray, slices: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Where the log ratio of the only b0 to the weighted volumes dips below that of the slices around."""
    losses = np.zeros(len(judged))
    numbers = np.flatnonzero(judged)
    profile = np.array([np.median(ratios[slices == number]) for number in numbers])
    dark = ndimage.median_filter(profile, 9, mode="mirror") - profile > LEAST_LONE_LOSS
    losses[numbers] = np.interp(numbers, numbers[~dark], profile[~dark]) - profile
    return np.maximum(losses, 0)


def _upper_median(logs: np.ndarray) -> np.ndarray:
    """Over the volumes. For so few, sorting is several times as fast as numpy's median."""
    return np.sort(logs, axis=0)[len(logs) // 2]


def _weights(bvecs: np.ndarray) -> np.ndarray:
    # In logs, the level is far from zero and a tensor's terms leave little unexplained.
    return prediction_weights(bvecs, 100, 0.05).astype(np.float32)


def _filled(logs: np.ndarray, missing: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``logs`` with each missing value predicted from those that are not, by Gauss-Seidel steps."""
    columns = np.flatnonzero(missing.any(axis=0))
    part, gaps = logs[:, columns], missing[:, columns]
    known = (~gaps).sum(axis=0)
    part = np.where(gaps, np.where(known, (part * ~gaps).sum(axis=0) / np.maximum(known, 1), part.max(axis=0)), part)
    for _ in range(4):
        for row in np.flatnonzero(gaps.any(axis=1)):
            part[row] = np.where(gaps[row], weights[row] @ part, part[row])
    filled = logs.copy()
    filled[:, columns] = part
    return filled
