"""Intervals and significance tests that allow for how cross-validated scores were made."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy  # scipy.stats is slow to load, and loads on first use.
from numpy.typing import ArrayLike
from scipy import special

_Z = float(special.ndtri(0.975))


def wilson_interval(share: float, trials: float) -> tuple[float, float]:
    """Wilson's 95% interval, which stays within 0 and 1 and has a width even at either end.

    >>> [round(end, 2) for end in wilson_interval(1.0, 10)]
    [0.72, 1.0]
    """
    k = _Z**2 / trials
    centre, margin = (share + k / 2) / (1 + k), np.sqrt(k * share * (1 - share) + k**2 / 4) / (1 + k)
    return float(np.clip(centre - margin, 0, share)), float(np.clip(centre + margin, share, 1))


def t_test(difference: float, error: float, freedom: float = np.inf) -> dict[str, float]:
    """Of a difference between two scores, with its 95% interval; by default against the normal distribution."""
    margin = special.stdtrit(freedom, 0.975) * error
    low, high = np.clip([difference - margin, difference + margin], -1, 1).tolist()
    p = float(2 * special.stdtr(freedom, -abs(difference) / error))
    test = {"difference": float(difference), "low": low, "high": high, "p": p}
    return test | {"error": error, "freedom": freedom, "largest_possible": 1.0}


def group_test(values: pd.Series, groups: np.ndarray) -> tuple[str, float]:
    """The test's name and p-value: ranks for numbers, chi-square for categories."""
    known = values.notna().to_numpy()
    values, groups = values[known], groups[known]
    if values.nunique() < 2 or len(set(groups)) < 2:
        return "", np.nan
    if pd.api.types.is_numeric_dtype(values):
        return "Kruskal-Wallis", scipy.stats.kruskal(*(values[groups == name] for name in set(groups))).pvalue
    return "chi-square", scipy.stats.chi2_contingency(pd.crosstab(values.to_numpy(), groups)).pvalue


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjustment for several comparisons; one that could not be made does not count.

    >>> holm([0.01, 0.04, 0.03]).round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def permutation_p(observed: float, shuffled: Sequence[float]) -> float:
    """The observed labelling counts as one of the permutations, so p is never zero."""
    return (1 + sum(score >= observed for score in shuffled)) / (1 + len(shuffled))
