"""The bias field, as it shows in white matter, which should be equally bright everywhere."""

from functools import cache
from itertools import product

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from numpy.polynomial.polynomial import polyvander
from scipy.spatial import KDTree

from nipype_adsig.core.regions import HIPPOCAMPUS
from nipype_adsig.imaging.atlas import atlas_points
from nipype_adsig.imaging.grids import Grid, grown, resample, sample, shrink, values
from nipype_adsig.imaging.t1w.tissues import white_points

# Real scans that needed no more than N4 measured up to 1.28 and 1.04.
MILD_BIAS = {"residual_bias": 1.4, "side_bias": 1.05}
DEGREE = 4
FEWEST_POINTS = 1000


def measure_shading(small: nib.Nifti1Image, affine: np.ndarray) -> dict[str, float]:
    """White matter's brightest part over its darkest, and the brighter temporal lobe's over the other's.

    ``small`` is the scan at about 2 mm. Nothing is measured if most white matter is out of view.
    """
    found = _white_matter(small, affine)
    left, right = (found[side][found[side] > 0] for side in _beside_hippocampi())
    near = found[_neighbourhoods()]
    levels = np.percentile(near[(near > 0).all(axis=1)], 75, axis=1)
    if min(len(left), len(right), len(levels)) < 50:
        return {}
    darkest, brightest = np.percentile(levels, [2, 98])
    dim, bright = sorted(np.percentile(side, 75) for side in (left, right))
    return {"residual_bias": brightest / darkest, "side_bias": bright / dim}


def exceeds(shading: dict[str, float], limits: dict[str, float]) -> bool:
    return any(shading.get(name, 1) > limit for name, limit in limits.items())


def without_shading(image: nib.Nifti1Image, affine: np.ndarray) -> nib.Nifti1Image:
    """Divide the whole image by a field whose logarithm is a polynomial of position."""
    found = _white_matter(shrink(image, 2.0), affine)
    if (found > 0).sum() < FEWEST_POINTS:
        return image
    terms = _powers(white_points()[found > 0])
    weights = _upper_quartile_fit(terms, np.log(found[found > 0]))
    coarse = Grid.of(shrink(image, 5.0))
    points = apply_affine(np.linalg.inv(affine), coarse.points())
    # In pieces that fit the processor's cache.
    log_field = np.concatenate([_powers(piece) @ weights for piece in np.array_split(points, 32)])
    log_field -= np.median(terms @ weights)
    field = coarse.image(np.exp(np.clip(log_field, -3, 3)).reshape(coarse.shape))
    return Grid.of(image).image(values(image) / resample(field, Grid.of(image), mode="nearest"))


def _white_matter(small: nib.Nifti1Image, affine: np.ndarray) -> np.ndarray:
    """The brightest voxel beside each point, since an affine matrix misses thin white matter by a voxel."""
    return sample(Grid.of(small).image(grown(values(small))), apply_affine(affine, white_points()))


def _upper_quartile_fit(terms: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """All that strays into the template's white matter is darker than it: cortex, wide ventricles and lesions."""
    trust = np.ones(len(levels))
    for step in range(20):
        trusted = terms.T * trust
        weights = np.linalg.solve(trusted @ terms + 1e-3 * np.eye(len(trusted)), trusted @ levels)
        error = levels - terms @ weights
        trust = np.where(error > 0, 0.75, 0.25) / np.maximum(abs(error), 0.01)
        if step >= 10:
            trust *= error > -0.25
    return weights


def _powers(points: np.ndarray) -> np.ndarray:
    scaled = (points - [0, -18, 10]) / [70, 88, 75]
    # Held level beyond the brain, where a polynomial would run away.
    scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1)
    x, y, z = (polyvander(axis, DEGREE).T for axis in scaled.T)
    orders = [order for order in product(range(DEGREE + 1), repeat=3) if sum(order) <= DEGREE]
    return np.array([x[i] * y[j] * z[k] for i, j, k in orders]).T


@cache
def _neighbourhoods() -> np.ndarray:
    """A row of indices into the white matter's points for each of 400 places; each spans about 30 mm."""
    return KDTree(white_points()).query(white_points()[:400], 100)[1]


@cache
def _beside_hippocampi() -> list[np.ndarray]:
    return [KDTree(atlas_points(label)[::20]).query(white_points())[0] < 20 for label in HIPPOCAMPUS.labels.values()]
