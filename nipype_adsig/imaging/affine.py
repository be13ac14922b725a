"""Affine registration on a few thousand points, quick enough to run from many starts.

The fit is the multiple correlation between the image at the moved points and a ``basis``: columns
that say what the image should look like there, up to a linear mix. One column gives plain
correlation; more allow for another contrast. Mutual information is there for where no mix will do.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Literal

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import linalg, optimize

from nipype_adsig.imaging.grids import Grid, values

Model = Literal["rigid", "affine"]
# The cost of the values found at the points, and its derivative by each.
Mismatch = Callable[[np.ndarray], tuple[float, np.ndarray]]
FEWEST_POINTS = 100
_CUBE = np.moveaxis(np.indices((2, 2, 2)), 0, -1)


def register_points(
    image: nib.Nifti1Image,
    points: np.ndarray,
    basis: np.ndarray,
    start: np.ndarray,
    model: Model = "affine",
    stiffness: float = 0.0,
    mutual: bool = False,
) -> tuple[np.ndarray, float]:
    """Refine ``start``, the matrix that takes ``points`` into ``image``; return it and its fit (0 to 1).

    ``stiffness`` weighs the squared stretch and shear, relative to ``start``, against the squared fit.
    With ``mutual``, ``basis`` comes from :func:`intensity_bins` and the fit is by mutual information.
    """
    inside = Grid.of(image).contains(apply_affine(start, points))
    if inside.sum() < FEWEST_POINTS:
        return start, 0.0
    centre = points[inside].mean(axis=0)
    offsets = np.column_stack([points[inside] - centre, np.ones(inside.sum())])
    from_centre = nib.affines.from_matvec(np.eye(3), centre)
    to_index = (np.linalg.solve(image.affine, start) @ from_centre)[:3]
    data = np.ascontiguousarray(values(image))
    mismatch = _lost_information(basis[inside], data.max()) if mutual else _unexplained(basis[inside])
    directions = _directions(model, radius=float(np.sqrt(np.mean(offsets[:, :3] ** 2))))

    columns = np.ascontiguousarray(offsets.T, np.float32)

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        change = np.tensordot(parameters, directions, 1)
        found, slopes = _interpolate(data, (to_index + to_index[:, :3] @ change).astype(columns.dtype) @ columns)
        lost, pull = mismatch(found)
        gradient = to_index[:, :3].T @ ((slopes * pull) @ offsets)
        strain = (change[:, :3] + change[:, :3].T) / 2
        gradient[:, :3] += 2 * stiffness * strain
        return lost + stiffness * np.sum(strain**2), np.tensordot(directions, gradient, 2)

    options = {"maxiter": 30, "maxfun": 60, "ftol": 1e-6, "gtol": 1e-5}
    best = optimize.minimize(cost, np.zeros(len(directions)), jac=True, method="L-BFGS-B", options=options)
    step = np.eye(4)
    step[:3] += np.tensordot(best.x, directions, 1)
    if model == "rigid":
        step[:3, :3] = linalg.polar(step[:3, :3])[0]
    return start @ from_centre @ step @ np.linalg.inv(from_centre), float(np.sqrt(max(1 - best.fun, 0)))


def intensity_bins(intensities: np.ndarray, count: int = 16) -> np.ndarray:
    """A basis for any piecewise linear function of the intensities, and so for another contrast."""
    low, high = np.percentile(intensities, [1, 99])
    knots = np.linspace(low, high, count)
    return np.column_stack([np.interp(intensities, knots, peak) for peak in np.eye(count)])


def _unexplained(basis: np.ndarray) -> Mismatch:
    """One less the squared multiple correlation."""
    centred = (basis - basis.mean(axis=0, dtype=float)).reshape(len(basis), -1)
    # An orthonormal basis, at a fraction of the cost of an SVD of all the rows.
    variances, axes = np.linalg.eigh(centred.T @ centred)
    kept = variances > 1e-10 * variances[-1]
    expected = centred @ (axes[:, kept] / np.sqrt(variances[kept]))

    def mismatch(found: np.ndarray) -> tuple[float, np.ndarray]:
        found = found - found.mean()
        total = found @ found
        if total <= 0:
            return 1.0, found
        explained = expected @ (found @ expected)
        share = found @ explained / total
        return 1 - share, 2 * (share * found - explained) / total

    return mismatch


def _lost_information(bins: np.ndarray, highest: float) -> Mismatch:
    """exp(-2 MI), which for Gaussian values equals :func:`_unexplained`."""
    knots, width = np.linspace(0, max(highest, 1e-6), 20, retstep=True)

    def mismatch(found: np.ndarray) -> tuple[float, np.ndarray]:
        distance = (found[:, None] - knots) / width
        window = np.exp(-2 * distance**2) + 1e-12
        window /= window.sum(axis=1, keepdims=True)
        joint = bins.T @ window / len(found) + 1e-12
        surprise = np.log(joint / joint.sum(axis=0) / joint.sum(axis=1, keepdims=True))
        lost = np.exp(-2 * np.sum(joint * surprise))
        slope = -4 / width * window * (distance - np.sum(window * distance, axis=1, keepdims=True))
        return lost, -2 * lost * np.sum(bins @ surprise * slope, axis=1) / len(found)

    return mismatch


def _directions(model: Model, radius: float) -> np.ndarray:
    """Changes to the top three rows of the matrix, each of which moves the points by about 1 mm."""
    entries = np.eye(12).reshape(3, 4, 3, 4)
    if model == "rigid":
        linear = np.array([entries[i, j] - entries[j, i] for i, j in combinations(range(3), 2)])
    else:
        linear = entries[:, :3].reshape(9, 3, 4)
    return np.concatenate([entries[:, 3], linear / radius])


def _interpolate(data: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trilinear values and their exact slopes, which scipy does not give, from one look-up."""
    last = np.array(data.shape, index.dtype)[:, None] - 1
    clipped = np.minimum(np.maximum(index, 0), last)
    corner = np.minimum(np.floor(clipped), np.maximum(last - 1, 0))
    x, y, z = (clipped - corner).astype(np.float32, copy=False)
    strides = np.array([data.shape[1] * data.shape[2], data.shape[2], 1])
    i, j, k = corner.astype(np.intp)
    first = i * strides[0] + j * strides[1] + k
    cube = data.ravel().take((_CUBE @ strides)[..., None] + first, mode="clip")
    along_x = cube[1] - cube[0]
    face = cube[0] + x * along_x
    along_y = face[1] - face[0]
    edge = face[0] + y * along_y
    along_z = edge[1] - edge[0]
    along_x = along_x[0] + y * (along_x[1] - along_x[0])
    slopes = np.array([along_x[0] + z * (along_x[1] - along_x[0]), along_y[0] + z * (along_y[1] - along_y[0]), along_z])
    return (edge[0] + z * along_z).astype(float), slopes * (clipped == index)


def scale_range(affine: np.ndarray) -> dict[str, float]:
    """The least and the most that a matrix stretches any direction."""
    scales = np.linalg.svd(affine[:3, :3], compute_uv=False)
    return {"least_scale": scales.min(), "most_scale": scales.max()}


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's r, or zero where either side is flat."""
    if len(first) < 2 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
