"""Which parts of the image vary with a score that was computed from it."""

from collections.abc import Sequence

import nibabel as nib
import numpy as np
from scipy import ndimage

from nipype_adsig.imaging.grids import Grid, resample
from nipype_adsig.methods.base import Training
from nipype_adsig.methods.explain.location import SMOOTHING_MM

SCANS_AT_EACH_END = 30
_STEP = 2
# Of a map's window: voxels that vary less, such as the background, explain nothing.
_LEAST_SPREAD = 1e-3


def pattern_map(training: Training, maps: Sequence[str], score: np.ndarray, within: nib.Nifti1Image) -> nib.Nifti1Image:
    """The maps' squared correlation with each person's ``score`` inside a 1 mm mask, smoothed, with a peak of 1."""
    order = np.argsort(score, kind="stable")
    rows = np.unique([order[:SCANS_AT_EACH_END], order[-SCANS_AT_EACH_END:]])  # Bounds the files to read.
    standard = (score[rows] - score[rows].mean()) / (score[rows].std() or 1)
    grid = within.affine @ np.diag([_STEP] * 3 + [1])
    shape = tuple(size // _STEP + 1 for size in within.shape)

    def values(row: int, name: str) -> np.ndarray:
        scan = training.images(row, name)
        found = resample(scan.map(name), Grid(shape, scan.from_template @ grid))
        return scan.scaled(name, found)

    explained = np.zeros(shape)
    for name in maps:
        scans = np.array([values(row, name) for row in rows])
        explained += (np.tensordot(standard, scans, 1) / len(rows) / (scans.std(axis=0) + _LEAST_SPREAD)) ** 2
    smooth = nib.Nifti1Image(ndimage.gaussian_filter(explained, SMOOTHING_MM / _STEP), grid)
    pattern = resample(smooth, Grid.of(within), mode="nearest") * np.asarray(within.dataobj)
    return nib.Nifti1Image(pattern / (pattern.max() or 1), within.affine)
