"""Significance tests that allow for how cross-validated scores were made."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def corrected_t_test(differences: ArrayLike, test_to_train: float) -> dict[str, float]:
    """Nadeau and Bengio's test of per-fold score differences, whose training sets overlap."""
    values = np.asarray(differences, dtype=float)
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return dict.fromkeys(("difference", "low", "high", "p"), np.nan)
    mean, freedom = float(values.mean()), len(values) - 1
    error = max(float(np.sqrt((1 / len(values) + test_to_train) * values.var(ddof=1))), 1e-12)
    margin = float(stats.t.ppf(0.975, freedom)) * error
    p = float(2 * stats.t.sf(abs(mean) / error, freedom))
    return {"difference": mean, "low": mean - margin, "high": mean + margin, "p": p}


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjustment for several comparisons.

    >>> holm([0.01, 0.04, 0.03]).round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * (len(p) - np.arange(len(p))))
    return np.minimum(adjusted, 1)


def permutation_p(observed: float, shuffled: Sequence[float]) -> float:
    """The observed labelling counts as one of the permutations, so p is never zero."""
    return (1 + sum(score >= observed for score in shuffled)) / (1 + len(shuffled))
