"""An inner fold: its rows, and their features as a final estimator takes them."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from nipype_adsig.learning.corrections.confounds import ConfoundRemover
from nipype_adsig.learning.selection import standardisation, standardise


class Prepared(NamedTuple):
    """The features of a fold's training and test rows, and what was fitted on the first to get them."""

    train: np.ndarray
    test: np.ndarray
    confounds: ConfoundRemover | None
    mean: np.ndarray
    scale: np.ndarray


class InnerFold:
    """What is learnt from ``table`` is learnt once, and serves every matrix of features.

    Each fold fits its own ``confounds``. Residuals of one regression are tied to each other, so that with many
    features a held-out person would look unlike the training people of their own age.
    """

    def __init__(
        self, confounds: ConfoundRemover | None, table: Any, train: np.ndarray, test: np.ndarray | None = None
    ) -> None:
        self._training_rows = len(train)
        self._rows = train if test is None else np.concatenate([train, test])
        # Cloning would cost as much as the fit.
        self._confounds = None if confounds is None else copy(confounds).fit_terms(table.iloc[train])
        if self._confounds is not None:
            self._terms = self._confounds.terms(table)[self._rows]
            self._training_terms = self._terms[: len(train)]

    def prepare(self, features: np.ndarray, scaled: bool, encoder: BaseEstimator | None = None) -> Prepared:
        """Remove the confounds, and standardise if ``scaled``. ``encoder`` is the fitted one that made the features."""
        matrix = np.ascontiguousarray(features[self._rows], np.float64)
        train, test = np.split(matrix, [self._training_rows])
        confounds = copy(self._confounds)
        if confounds is not None:
            confounds.fit_effects(train, self._training_terms, encoder).remove_effects(matrix, self._terms)
        if not scaled:
            return Prepared(train, test, confounds, *standardisation(train, wanted=False))
        return Prepared(train, test, confounds, *standardise(matrix, len(train)))
