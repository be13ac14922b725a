"""Standardising features and keeping those that tell most of the target."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data


def fisher_scores(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each feature's variance between classes over its variance within them."""
    between = np.zeros(X.shape[1])
    within = np.zeros(X.shape[1])
    centre = X.mean(axis=0)
    for label in np.unique(y):
        members = X[y == label]
        between += len(members) * (members.mean(axis=0) - centre) ** 2
        within += len(members) * members.var(axis=0)
    return between / (within + 1e-12)


def standardisation(X: np.ndarray, wanted: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and spread; the spread of a constant feature is taken as 1. Unless ``wanted``, 0 and 1."""
    if not wanted:
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    return standardise(X.astype(np.float64), len(X))


def standardise(X: np.ndarray, fitted_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Standardise ``X`` in place by its first rows, and return their :func:`standardisation`."""
    fitted = X[:fitted_rows]
    mean = fitted.mean(axis=0)
    X -= mean
    spread = np.sqrt(np.einsum("ij,ij->j", fitted, fitted) / fitted_rows)
    scale = np.where(spread > 1e-10 * np.abs(mean) + 1e-12, spread, 1.0)
    X *= 1 / scale
    return mean, scale


class Selector(TransformerMixin, BaseEstimator):
    """Keep the share ``keep`` of features with the highest ``merits``, and ``standardise`` them.

    Each run of ``block`` features, such as the bins of a histogram, is kept or dropped whole.
    """

    def __init__(self, keep: float = 0.5, block: int = 1, standardise: bool = True) -> None:
        self.keep = keep
        self.block = block
        self.standardise = standardise

    def merits(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def best(self, merits: np.ndarray) -> np.ndarray:
        """Return the places of the features to keep, in order."""
        of_blocks = merits.reshape(-1, self.block).mean(axis=1)
        count = max(round(self.keep * len(of_blocks)), 1)
        blocks = np.sort(np.argsort(-of_blocks, kind="stable")[:count])
        return (self.block * blocks[:, None] + np.arange(self.block)).ravel()

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, truth = validate_data(self, X, y, dtype=np.float64)
        self.scores_ = self.merits(features, truth)
        self.selected_ = self.best(self.scores_)
        self.mean_, self.scale_ = standardisation(features[:, self.selected_], self.standardise)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        features = validate_data(self, X, reset=False, dtype=np.float64)
        return (features[:, self.selected_] - self.mean_) / self.scale_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class FisherSelector(Selector):
    """Keep the share ``keep`` of features with the highest Fisher scores, standardised."""

    def merits(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return fisher_scores(X, y)


class CorrelationSelector(Selector):
    """Keep the share ``keep`` of features that correlate best with the outcome, standardised."""

    def merits(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return ((y - y.mean()) @ X / standardisation(X)[1]) ** 2
