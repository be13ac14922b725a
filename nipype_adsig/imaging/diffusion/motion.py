"""Head motion and eddy currents: one affine matrix a volume, and b-vectors turned to match."""

from collections.abc import Sequence

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import linalg, ndimage

from nipype_adsig.imaging.affine import Model, intensity_bins, register_points
from nipype_adsig.imaging.diffusion.gradients import Gradients, prediction_weights
from nipype_adsig.imaging.grids import Grid, bounds, resample, sample, shrink, smooth, values

POINTS = 12_000
# Shells whose b-values differ by more than this factor are aligned apart.
UNLIKE_B = 1.3


def estimate_motion(series: nib.Nifti1Image, gradients: Gradients, mask: np.ndarray) -> np.ndarray:
    """For each volume, the matrix from RAS mm of the first b0 to its own. ``gradients`` are in RAS.

    A shell's volumes are first aligned with each other, since they look alike, then together to the b0. One of
    several runs may lack either kind; without a b0, the matrices start from its first volume.
    """
    grid = Grid.of(series)
    volumes = [smooth(shrink(grid.image(values(series)[..., index]), 2.0), 1.5) for index in range(series.shape[3])]
    points = _spread_points(grid, mask)
    plain = np.flatnonzero(~gradients.weighted)
    weighted = np.flatnonzero(gradients.weighted)
    matrices = np.tile(np.eye(4), (len(volumes), 1, 1))

    def aligned(indices: np.ndarray) -> np.ndarray:
        return np.array([sample(volumes[i], apply_affine(matrices[i], points)) for i in indices])

    def align(index: np.intp, basis: np.ndarray, model: Model, step: int = 1) -> None:
        matrices[index] = register_points(volumes[index], points[::step], basis[::step], matrices[index], model)[0]

    b0 = aligned(plain[:1] if len(plain) else weighted[:1])[0]
    for index in plain[1:]:
        align(index, b0, "rigid")
    from_b0 = intensity_bins(b0)
    small = Grid.of(volumes[0])
    small = small.part(small.box_around(grid.part(bounds(mask)), 2))
    for shell in _alike_volumes(gradients.bvals, weighted):
        for index in shell:
            align(index, from_b0, "rigid", step=4)
        mean = aligned(shell).mean(axis=0)
        for index in shell:
            align(index, mean, "affine", step=3)
        found = aligned(shell)
        predicted = prediction_weights(gradients.bvecs[shell], 10, 0.1) @ found
        mean = found.mean(axis=0)
        for index, prediction in zip(shell, predicted, strict=True):
            align(index, np.column_stack([mean, prediction]), "affine")
        if len(plain):
            average = np.mean([resample(volumes[i], small.moved(matrices[i]), mode="nearest") for i in shell], 0)
            unweighted = small.image(resample(volumes[plain[0]], small))
            matrices[shell] = matrices[shell] @ _align_to_b0(small.image(average), unweighted, points)
    return matrices


def _alike_volumes(bvals: np.ndarray, weighted: np.ndarray) -> list[np.ndarray]:
    """Groups of like b. CSF shows at low b only, so an affine match across shells would change the brain's size."""
    ordered = weighted[np.argsort(bvals[weighted], kind="stable")]
    gaps = np.flatnonzero(np.diff(np.log(bvals[ordered])) > np.log(UNLIKE_B)) + 1
    return [np.sort(group) for group in np.split(ordered, gaps) if len(group)]


def _align_to_b0(average: nib.Nifti1Image, b0: nib.Nifti1Image, points: np.ndarray) -> np.ndarray:
    """Match the mean weighted volume by mutual information, with the coil's shading taken out.

    Rigidly: CSF is dark in it, so an affine fit finds the brain up to a tenth smaller than in b0.
    """
    grid = Grid.of(average)
    data = values(average)
    typical = np.percentile(sample(average, points), 75)
    if typical <= 0:
        return np.eye(4)
    tissue = data > 0.4 * typical
    total, share = (values(smooth(grid.image(each), 12.0)) for each in (data * tissue, tissue))
    shading = (total + 1e-3 * typical) / (share + 1e-3)
    bins = intensity_bins(sample(grid.image(values(b0) / shading), points))
    flat = grid.image(np.clip(data / shading, 0, 1.4))
    return register_points(flat, points, bins, np.eye(4), "rigid", mutual=True)[0]


def undo_motion(series: nib.Nifti1Image, matrices: np.ndarray) -> None:
    """Resample each volume of ``series`` in place."""
    grid = Grid.of(series)
    data = values(series)
    for index, matrix in enumerate(matrices):
        if np.array_equal(matrix, np.eye(4)):
            continue
        volume = grid.image(data[..., index].copy())
        moved = grid.moved(matrix)
        # Linear interpolation alone blurs the volumes that moved; a spline alone can ring below zero.
        spline, linear = (resample(volume, moved, order, "nearest") for order in (2, 1))
        data[..., index] = np.maximum(spline, linear / 2)


def rotate_bvecs(bvecs: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Each RAS gradient as the head felt it: turned back by the rotation in its volume's matrix."""
    return np.array([linalg.polar(m[:3, :3])[0].T @ bvec for bvec, m in zip(bvecs, matrices, strict=True)])


def motion_steps(runs: Sequence[np.ndarray], points: np.ndarray) -> list[float]:
    """How far the head moved from one volume of a run to the next, as the root mean square over ``points``.

    Stretch and shear are the eddy currents' and do not count.
    """
    centre = points.mean(axis=0)
    steps: list[float] = []
    for matrices in runs:
        places = [apply_affine(m, centre) + (points[:500] - centre) @ linalg.polar(m[:3, :3])[0].T for m in matrices]
        steps += np.sqrt(np.mean(np.sum(np.diff(places, axis=0) ** 2, axis=2), axis=1)).tolist()
    return steps


def motion_measures(runs: Sequence[np.ndarray], points: np.ndarray) -> dict[str, float]:
    steps = motion_steps(runs, points)
    return {"motion_mean_mm": round(float(np.mean(steps)), 2), "motion_max_mm": round(max(steps), 2)}


def _spread_points(grid: Grid, mask: np.ndarray) -> np.ndarray:
    """Random points in and around the brain, away from the first and last slices."""
    around = ndimage.maximum_filter(mask, 2 * np.ceil(5 / voxel_sizes(grid.affine)).astype(int) + 1)
    inner = np.zeros_like(around)
    inner[tuple(slice(1, -1) if size > 4 else slice(None) for size in mask.shape)] = True
    return grid.random_points(around & inner, POINTS)
