"""Standardising features and keeping those with the best Fisher scores."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data


def fisher_scores(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each feature's variance between classes over its variance within them."""
    between, within, centre = np.zeros(X.shape[1]), np.zeros(X.shape[1]), X.mean(axis=0)
    for label in np.unique(y):
        members = X[y == label]
        between += len(members) * (members.mean(axis=0) - centre) ** 2
        within += len(members) * members.var(axis=0)
    return between / (within + 1e-12)


def standardisation(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean and spread; the spread of a constant feature is taken as 1."""
    mean, spread = X.mean(axis=0), X.std(axis=0)
    return mean, np.where(spread > 1e-10 * np.abs(mean) + 1e-12, spread, 1.0)


def best_features(scores: np.ndarray, keep: float) -> np.ndarray:
    return np.sort(np.argsort(-scores, kind="stable")[: max(round(keep * len(scores)), 1)])


class FisherSelector(TransformerMixin, BaseEstimator):
    """Keep the share ``keep`` of features with the highest Fisher scores, standardised."""

    def __init__(self, keep: float = 0.5) -> None:
        self.keep = keep

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, labels = validate_data(self, X, y, dtype=np.float64)
        self.scores_ = fisher_scores(features, labels)
        self.selected_ = best_features(self.scores_, self.keep)
        self.mean_, self.scale_ = standardisation(features[:, self.selected_])
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        features = validate_data(self, X, reset=False, dtype=np.float64)
        return (features[:, self.selected_] - self.mean_) / self.scale_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
