"""Recognising a column that merely says the diagnosis in other words."""

import numpy as np
import pandas as pd

FEW_LEVELS, SOME_LEVELS = 6, 12
# A rating from which the diagnosis was made agrees with it but for a few borderline visits.
AGREEMENT = 0.97


def recodes_label(column: pd.Series, y: np.ndarray) -> bool:
    """Whether a column of few values tells the class for all but a few people; being blank is a value too."""
    counts = pd.crosstab(pd.factorize(column)[0], y, normalize="columns").to_numpy()
    levels = len(counts)
    if counts.shape[1] < 2 or levels > SOME_LEVELS or len(y) < 5 * levels:
        return False
    return bool(counts.max(axis=1).sum() / counts.shape[1] >= (AGREEMENT if levels <= FEW_LEVELS else 1 - 1e-9))
