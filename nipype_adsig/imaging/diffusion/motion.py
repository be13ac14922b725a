"""Head motion and eddy currents: one affine matrix a volume, and b-vectors turned to match."""

from collections.abc import Sequence
from itertools import pairwise, product

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import linalg, ndimage

from nipype_adsig.imaging.affine import Model, intensity_bins, register_points
from nipype_adsig.imaging.diffusion.gradients import Gradients, prediction_weights
from nipype_adsig.imaging.grids import Grid, bounds, resample, sample, shrink, smooth, values

POINTS = 12_000
# Shells whose b-values differ by more than this factor are aligned apart.
UNLIKE_B = 1.3
# A match across contrasts is off by about a millimetre in real scans, so only a larger shift is surely the head's.
MATCH_ERROR_MM, SURE_SHIFT_MM = 1.0, (1.5, 2.5)
NEIGHBOURS_IN_TIME = 6


def estimate_motion(series: nib.Nifti1Image, gradients: Gradients, mask: np.ndarray) -> np.ndarray:
    """For each volume, the matrix from RAS mm of the first b0 to its own. ``gradients`` are in RAS.

    A shell's volumes are first aligned with each other, since they look alike, then together to the next lower
    shell or the b0. One of several runs may lack either kind; without a b0, the matrices start from its first volume.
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

    def average(indices: np.ndarray) -> nib.Nifti1Image:
        moved = [resample(volumes[i], small.moved(matrices[i]), mode="nearest") for i in indices]
        return small.image(np.mean(moved, axis=0))

    placed, lower = plain, plain[:1]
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
        if len(placed):
            matched = _match_contrasts(average(shell), average(lower), points)
            matrices[shell] = matrices[shell] @ _weigh_against_stillness(matched, matrices, shell, placed, points)
        placed, lower = np.concatenate([placed, shell]), shell
    return matrices


def _alike_volumes(bvals: np.ndarray, weighted: np.ndarray) -> list[np.ndarray]:
    """Groups of like b. CSF shows at low b only, so an affine match across shells would change the brain's size."""
    ordered = weighted[np.argsort(bvals[weighted], kind="stable")]
    gaps = np.flatnonzero(np.diff(np.log(bvals[ordered])) > np.log(UNLIKE_B)) + 1
    return [np.sort(group) for group in np.split(ordered, gaps) if len(group)]


def _weigh_against_stillness(
    matched: np.ndarray, matrices: np.ndarray, shell: np.ndarray, placed: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Between the shell's ``matched`` place, and the one at which the head kept still from the volumes next in time.

    In a calm scan the second is the more exact. Its error shows in how those neighbours differ.
    """
    pairs = sorted(product(shell, placed), key=lambda pair: abs(pair[0] - pair[1]))[:NEIGHBOURS_IN_TIME]
    centre = points.mean(axis=0)
    places = [_rigid(np.linalg.solve(matrices[own], matrices[other]), centre) for own, other in pairs]
    # Medians, so that one jerk among them changes nothing.
    from_centre = from_matvec(np.eye(3), centre)
    still = _rigid(np.median(places @ from_centre, axis=0) @ np.linalg.inv(from_centre), centre)
    variance = np.median([_apart_mm(place, still, points) for place in places]) ** 2
    trust = variance / (variance + MATCH_ERROR_MM**2)
    trust = np.interp(_apart_mm(matched, still, points), SURE_SHIFT_MM, (trust, 1))
    return _rigid(trust * matched + (1 - trust) * still, centre)


def _rigid(matrix: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The matrix without its stretch and shear about ``centre``."""
    turn = linalg.polar(matrix[:3, :3])[0]
    return from_matvec(turn, apply_affine(matrix, centre) - turn @ centre)


def _apart_mm(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> float:
    """The root mean square, over some of the points."""
    return float(np.sqrt(np.mean(np.sum(apply_affine(first - second, points[:500]) ** 2, axis=1))))


def _match_contrasts(average: nib.Nifti1Image, lower: nib.Nifti1Image, points: np.ndarray) -> np.ndarray:
    """Match a shell's mean to that of a lower b by mutual information, with the coil's shading taken out.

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
    bins = intensity_bins(sample(grid.image(values(lower) / shading), points))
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
    poses = ([_rigid(matrix, centre) for matrix in matrices] for matrices in runs)
    return [_apart_mm(before, after, points) for run in poses for before, after in pairwise(run)]


def motion_measures(runs: Sequence[np.ndarray], points: np.ndarray) -> dict[str, float]:
    steps = motion_steps(runs, points)
    return {"motion_mean_mm": round(float(np.mean(steps)), 2), "motion_max_mm": round(max(steps), 2)}


def _spread_points(grid: Grid, mask: np.ndarray) -> np.ndarray:
    """Random points in and around the brain, away from the first and last slices."""
    around = ndimage.maximum_filter(mask, 2 * np.ceil(5 / voxel_sizes(grid.affine)).astype(int) + 1)
    inner = np.zeros_like(around)
    inner[tuple(slice(1, -1) if size > 4 else slice(None) for size in mask.shape)] = True
    return grid.random_points(around & inner, POINTS)
