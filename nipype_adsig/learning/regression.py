"""Estimators of a number, which tune themselves on their training people."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import lsq_linear
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import check_is_fitted

from nipype_adsig.learning.corrections.confounds import ConfoundRemover
from nipype_adsig.learning.disclosure import inner_range
from nipype_adsig.learning.evaluation import fit_fresh
from nipype_adsig.learning.final import FinalEstimator, Grid
from nipype_adsig.learning.regressors import PENALTIES, ArrayRegressor, LinearRidge
from nipype_adsig.learning.search import Choice, Search
from nipype_adsig.learning.selection import CorrelationSelector, Selector
from nipype_adsig.learning.splits import Split, outcome_strata, row_groups, stratified_folds


class BoundedRegressor(RegressorMixin, BaseEstimator):
    """Subclasses give ``deviations`` from the training mean. No prediction lies outside the training values."""

    predicts = "prediction"
    _held_out: np.ndarray

    def _learn_range(self, y: ArrayLike) -> np.ndarray:
        values = np.asarray(y, dtype=float)
        self.mean_ = float(values.mean())
        self.limits_ = list(inner_range(values))
        return values

    @property
    def held_out(self) -> np.ndarray:
        """The training rows' held-out deviations, for blending. They are about people, so no model file holds them."""
        return self._held_out

    def _keep_held_out(self, deviations: np.ndarray, y: np.ndarray) -> None:
        self._held_out = deviations
        self.inner_r2_ = float(1 - np.mean((y - self.mean_ - deviations) ** 2) / (y.var() or 1))

    def deviations(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.clip(self.mean_ + self.deviations(X), self.limits_[0], self.limits_[1])


class TrainingMean(BoundedRegressor):
    """The same answer for everybody."""

    def fit(self, X: Any, y: ArrayLike) -> Self:
        self._learn_range(y)
        return self

    def deviations(self, X: Any) -> np.ndarray:
        return np.zeros(len(X))


class TunedRegressor(BoundedRegressor, Search):
    """The search for a number: selection by correlation, and settings chosen by inner squared error.

    The parameters are those of TunedClassifier. The default ``regressor`` is ridge regression with its penalty
    searched, and ``block`` neighbouring features are kept or dropped together.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> X, y = make_regression(80, 3, noise=5, random_state=1)
    >>> TunedRegressor().fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.9
    True
    """

    def __init__(
        self,
        encoders: Sequence[BaseEstimator] | None = None,
        regressor: ArrayRegressor | None = None,
        grid: dict[str, list[Any]] | None = None,
        keep: Sequence[float] = (1.0,),
        confounds: ConfoundRemover | None = None,
        inner_folds: int = 5,
        random_state: int = 0,
        block: int = 1,
    ) -> None:
        self.encoders = encoders
        self.regressor = regressor
        self.grid = grid
        self.keep = keep
        self.confounds = confounds
        self.inner_folds = inner_folds
        self.random_state = random_state
        self.block = block

    def _learn_truth(self, y: ArrayLike) -> np.ndarray:
        return self._learn_range(y)

    def _inner_splits(self, y: np.ndarray, groups: np.ndarray) -> list[Split]:
        folds = min(self.inner_folds, len(np.unique(groups)))
        return stratified_folds(outcome_strata(y, groups, folds), groups, folds, self.random_state)

    def _search_space(self) -> tuple[FinalEstimator, Grid]:
        if self.regressor is None:
            return LinearRidge(), list(ParameterGrid(self.grid or {"alpha": PENALTIES}))
        return self.regressor, list(ParameterGrid(self.grid or {}))

    def _selector(self, keep: float, standardise: bool) -> Selector:
        return CorrelationSelector(keep, self.block, standardise)

    def _inner_scores(self, held_out: np.ndarray, y: np.ndarray, splits: list[Split]) -> np.ndarray:
        return -((y - self.mean_ - held_out) ** 2).mean(axis=1) / (y.var() or 1)

    def _held_out_scores(
        self, encoder: Any, features: np.ndarray, X: Any, y: np.ndarray, groups: np.ndarray, splits: list[Split]
    ) -> np.ndarray:
        if not features.size:
            return np.zeros((1, len(y)))
        return super()._held_out_scores(encoder, features, X, y, groups, splits)

    def _refit(self, choice: Choice, X: Any, y: np.ndarray, groups: np.ndarray) -> None:
        self._keep_held_out(choice.held_out, y)
        self.feature_count_ = choice.features.shape[1]
        if self.feature_count_:
            self.regressor_ = self._fit_final(choice, X, y, groups)[0]

    def deviations(self, X: Any) -> np.ndarray:
        if not self.feature_count_:  # Such as a part of the brain that the training scans do not show.
            return np.zeros(len(X))
        return self.regressor_.predict(self.selector_.transform(self.encode(X))) - self.mean_


class Blend(BoundedRegressor):
    """Fit each part by itself, and add up their weighted deviations from the mean.

    A weight runs from 0 to 1, which is right for parts that know different things. It comes from the parts' inner
    folds. ``weighting`` is ``each`` for a weight a part, ``shared`` for one weight, which is all that a hundred
    people support where the parts are many, or ``mean`` for their plain mean.
    """

    def __init__(
        self, parts: dict[str, BaseEstimator] | None = None, weighting: Literal["each", "shared", "mean"] = "mean"
    ) -> None:
        self.parts = parts
        self.weighting = weighting

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        values = self._learn_range(y)
        people = row_groups(groups, len(values))
        self.parts_ = {name: fit_fresh(part, X, np.asarray(y), people) for name, part in (self.parts or {}).items()}
        self.weights_ = np.full(len(self.parts_), 1 / len(self.parts_))
        # Another package's regressor has no held-out predictions, and leaves the plain mean.
        if all(hasattr(part, "held_out") for part in self.parts_.values()):
            held_out = np.column_stack([part.held_out for part in self.parts_.values()])
            if self.weighting != "mean":
                design = held_out if self.weighting == "each" else held_out.sum(axis=1, keepdims=True)
                self.weights_[:] = lsq_linear(design, values - self.mean_, (0, 1), "bvls").x
            self._keep_held_out(held_out @ self.weights_, values)
        return self

    @classmethod
    def mean_of_fitted(cls, parts: dict[str, BaseEstimator], y: ArrayLike) -> Self:
        blend = cls()
        blend._learn_range(y)
        blend.parts_ = parts
        blend.weights_ = np.full(len(parts), 1 / len(parts))
        return blend

    def deviations(self, X: Any) -> np.ndarray:
        return self.weights_ @ [part.predict(X) - self.mean_ for part in self.parts_.values()]
