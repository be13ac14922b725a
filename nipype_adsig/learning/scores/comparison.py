"""Whether two methods that were tested on the same people differ in AUC."""

import numpy as np

from nipype_adsig.learning.scores.metrics import HeldOut
from nipype_adsig.learning.scores.statistics import t_test

# With fewer people in a class, DeLong's variance is too rough for the normal distribution.
SMALL_CLASS = 20
# Nadeau and Bengio's t has a degree of freedom less than the folds. A few large folds say as much as ten small ones.
LEAST_FREEDOM = 9


def _corrected_variance(first: HeldOut, second: HeldOut, used: np.ndarray) -> float:
    """Hanley and McNeil's variance of a difference between correlated AUCs, with Nadeau and Bengio's correction.

    The spread of the folds' differences will not do alone: it is smallest just when chance separates the methods.
    """
    own, other = first.influences, second.influences
    scale = np.linalg.norm(own) * np.linalg.norm(other)
    correlation = own @ other / scale if scale > 1e-12 else 0
    auc = (first.aucs + second.aucs)[used].mean() / 2
    differences = (first.aucs - second.aucs)[used]
    expected = 2 * (1 - correlation) * auc * (1 - auc) * first.sampling_variances[:, -1]
    return first.variance_of_mean(expected, differences.var(ddof=1) if len(differences) > 1 else 0)


def compare_aucs(first: HeldOut, second: HeldOut) -> dict[str, float]:
    """The first's AUC less the second's, on the same rows: ``difference``, 95% ``low`` and ``high``, and ``p``.

    On an external set it is DeLong's test.
    """
    # A method that trains a network has fewer repeats, and they are the others' first ones.
    folds = min(len(first.aucs), len(second.aucs))
    first = first.first_folds(folds)
    second = second.first_folds(folds)
    used = np.isfinite(first.aucs)
    if not used.any():
        return t_test(np.nan, np.nan)
    fewest = min(len(np.unique(first.person[first.truth == label])) for label in np.unique(first.truth))
    if first.external:
        variance = first.delong_variance(first.influences - second.influences)
        freedom = fewest - 1 if fewest < SMALL_CLASS else np.inf
    else:
        variance = _corrected_variance(first, second, used)
        freedom = max(used.sum() - 1, LEAST_FREEDOM)
    # That nobody tested tells the two apart does not show that nobody would: allow for one person who does.
    error = 1 / fewest if variance < 1e-12 else np.sqrt(variance)
    return t_test((first.aucs - second.aucs)[used].mean(), error, freedom)
