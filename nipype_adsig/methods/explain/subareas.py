"""The sub-areas whose histograms a pyramid-HOG model kept."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.figure import Figure
from nibabel.affines import from_matvec
from scipy import ndimage

from nipype_adsig.methods.base import Exhibit, Experiment, Training, channel_column
from nipype_adsig.methods.explain.location import draw_location

_PAD_MM = 16
_LEAST_MERIT = 0.01


def subarea_map(cells: np.ndarray, merits: np.ndarray) -> nib.Nifti1Image:
    """On a 1 mm grid, the summed merits of the (cells, 2 corners, 3) that hold each voxel, with a peak of 1."""
    low = np.floor(cells.min(axis=(0, 1))) - _PAD_MM
    corners = np.rint(np.sort(cells, axis=1) - low).astype(int)
    painted = np.zeros(corners.max(axis=(0, 1)) + _PAD_MM, np.float32)
    for (start, stop), merit in zip(corners, np.maximum(merits, _LEAST_MERIT), strict=True):
        painted[tuple(map(slice, start, np.maximum(stop, start + 1)))] += merit
    # A trace of blur inside the cells puts the peak in the middle of the best one, not in its corner.
    painted *= 1 + 0.05 * ndimage.gaussian_filter(painted / painted.max(), 4)
    return nib.Nifti1Image(painted / painted.max(), from_matvec(np.eye(3), low + 0.5))


def explain_subareas(experiment: Experiment, fitted: Any, training: Training, stem: Path) -> list[Exhibit]:
    """A cell's place is its mean over the training scans."""
    cells = np.concatenate([
        scale.transform(list(training.X[channel_column(channel, "cells")])).mean(axis=0).reshape(-1, 2, 3)
        for channel, scale in zip(experiment.channels, fitted.encoder_.encoders_, strict=True)
    ])  # fmt: skip
    chosen = fitted.classifier_.chosen()
    location = subarea_map(cells[chosen], fitted.classifier_.merits_[chosen])
    figure = Figure(figsize=(6.4, 3.3))
    where = draw_location(figure, location, training, experiment.maps[0], stem, "subareas")
    caption = (
        f"The {len(chosen)} of {len(cells)} sub-areas whose histograms were kept, brighter where they classify "
        f"better and overlap; {where.caption}"
    )
    return [where.model_copy(update={"caption": caption})]
