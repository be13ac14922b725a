"""Recognising a column that says the diagnosis in other words, or by where it is blank."""

import numpy as np
import pandas as pd
import scipy

from nipype_adsig.tables.diagnoses import usual_meaning

FEW_LEVELS, SOME_LEVELS = 6, 12
# A rating from which the diagnosis was made agrees with it but for a few borderline visits.
AGREEMENT, ROWS_FOR_AGREEMENT = 0.9, 40
# Between two classes' shares of filled cells. The blanks alone would then score an AUC of 0.625.
FILLED_GAP = 0.25


def recodes_label(column: pd.Series, y: np.ndarray) -> bool:
    """Whether a column of few values tells the class for all but a few people; being blank is a value too."""
    counts = pd.crosstab(pd.factorize(column)[0], y, normalize="columns").to_numpy()
    levels = len(counts)
    if counts.shape[1] < 2 or levels > SOME_LEVELS or len(y) < 5 * levels:
        return False
    needed = AGREEMENT if levels <= FEW_LEVELS and len(y) >= ROWS_FOR_AGREEMENT else 1
    return bool(counts.max(axis=1).sum() / counts.shape[1] >= needed - 1e-9)


def holds_diagnoses(column: pd.Series) -> bool:
    """Whether most of a column is diagnoses in words, as an entry diagnosis beside the current one is."""
    named = [usual_meaning(value) for value in column.dropna() if isinstance(value, str)]
    return len(set(named) - {None}) > 1 and named.count(None) < len(named) / 2


def filled_by_class(filled: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column of ``filled``, whether one class has it filled in far more often than another."""
    classes, sizes = np.unique(y, return_counts=True)
    counts = np.array([filled[y == own].sum(axis=0) for own in classes])
    shares = counts / sizes[:, None]
    most = shares.argmax(axis=0)
    least = shares.argmin(axis=0)
    columns = np.arange(filled.shape[1])
    gap = np.ptp(shares, axis=0)
    found = gap >= FILLED_GAP
    for column in columns[found]:
        pair = [most[column], least[column]]
        p = scipy.stats.fisher_exact([counts[pair, column], sizes[pair] - counts[pair, column]]).pvalue
        found[column] = p < (0.05 if gap[column] >= 2 * FILLED_GAP else 0.001)
    return found
