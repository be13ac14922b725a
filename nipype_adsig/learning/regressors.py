"""Regressors that predict from plain arrays, so that a saved model outlives its scikit-learn."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer
from sklearn.utils.validation import check_is_fitted, validate_data

from nipype_adsig.learning.disclosure import FEWEST_SHARING, coarsened
from nipype_adsig.learning.final import FinalEstimator, Grid
from nipype_adsig.learning.trees import pack_trees, sum_of_leaves

# From next to predicting the mean down to next to least squares, so that a tie goes to the simpler model.
PENALTIES = [10 ** (half / 2) for half in range(7, -7, -1)]


class ArrayRegressor(RegressorMixin, FinalEstimator):
    """Subclasses give ``_fit`` and ``_predict``, of the outcome less its training mean."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        raise NotImplementedError

    def _predict(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, values = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        self.mean_ = float(values.mean())
        self._fit(features, values - self.mean_)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.mean_ + self._predict(validate_data(self, X, reset=False, dtype=np.float64))

    def grid_scores(self, grid: Grid, X: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> list[np.ndarray]:
        """A score is a prediction less the training mean, which in a fold would count against the features."""
        return [clone(self).set_params(**setting).fit(X, y).predict(held_out) - y.mean() for setting in grid]


def _spectrum(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that are more than rounding, the largest first, and their vectors."""
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > 1e-10 * max(values[-1], 1e-2))[::-1]
    return values[kept], vectors[:, kept]


class LinearRidge(ArrayRegressor):
    """Ridge regression. ``alpha`` is multiplied by the number of features, so that one grid suits any number.

    ``components`` keeps only so many principal components or, below 1, that share of the variance.
    """

    def __init__(self, alpha: float = 1.0, components: float | None = None) -> None:
        self.alpha = alpha
        self.components = components

    def _decomposition(self, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the kept eigenvalues and vectors, and whether these are of the rows' products or the columns'."""
        wide = centred.shape[1] > len(centred)
        values, vectors = _spectrum(centred @ centred.T if wide else centred.T @ centred)
        if self.components:
            enough = np.searchsorted(values.cumsum(), self.components * values.sum()) + 1
            count = int(self.components if self.components >= 1 else enough)
            values, vectors = values[:count], vectors[:, :count]
        return values, vectors, wide

    def _weights(self, centred: np.ndarray, y: np.ndarray, alphas: list[float]) -> np.ndarray:
        """A column for each alpha, from one decomposition."""
        values, vectors, wide = self._decomposition(centred)
        along = vectors.T @ (y if wide else centred.T @ y)
        solved = vectors @ (along[:, None] / (values[:, None] + centred.shape[1] * np.array(alphas)))
        return centred.T @ solved if wide else solved

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.centre_ = X.mean(axis=0)
        self.weights_ = self._weights(X - self.centre_, y, [self.alpha])[:, 0]

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre_) @ self.weights_

    def grid_scores(self, grid: Grid, X: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> list[np.ndarray]:
        centre = X.mean(axis=0)
        alphas = [setting.get("alpha", self.alpha) for setting in grid]
        return list(((held_out - centre) @ self._weights(X - centre, y - y.mean(), alphas)).T)


class RbfRidge(ArrayRegressor):
    """Kernel ridge regression; ``gamma`` is divided by the number of features."""

    def __init__(self, alpha: float = 1.0, gamma: float = 0.3) -> None:
        self.alpha = alpha
        self.gamma = gamma

    @staticmethod
    def _solve(X: np.ndarray, y: np.ndarray, gamma: float, alphas: list[float]) -> tuple[np.ndarray, np.ndarray]:
        """The rows' weights and the offset, for each alpha. The offset is not penalised."""
        kernel = rbf_kernel(X, gamma=gamma / X.shape[1])
        values, vectors = _spectrum(KernelCenterer().fit_transform(kernel))
        weights = vectors @ ((vectors.T @ y)[:, None] / (values[:, None] + alphas))
        return weights, -kernel.mean(axis=0) @ weights

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        weights, offsets = self._solve(X, y, self.gamma, [self.alpha])
        self.vectors_ = X
        self.weights_ = weights[:, 0]
        self.offset_ = float(offsets[0])

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return rbf_kernel(X, self.vectors_, gamma=self.gamma / X.shape[1]) @ self.weights_ + self.offset_

    def grid_scores(self, grid: Grid, X: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> list[np.ndarray]:
        gammas, alphas = (np.array([s.get(name, getattr(self, name)) for s in grid]) for name in ("gamma", "alpha"))
        predictions = np.empty((len(held_out), len(grid)))
        for gamma in set(gammas):
            weights, offsets = self._solve(X, y - y.mean(), gamma, list(alphas[gammas == gamma]))
            predictions[:, gammas == gamma] = rbf_kernel(held_out, X, gamma=gamma / X.shape[1]) @ weights + offsets
        return list(predictions.T)


class RegressionTrees(ArrayRegressor):
    """A random forest or, given a ``boosted_depth``, gradient-boosted trees of that depth."""

    def __init__(self, boosted_depth: int | None = None, n_estimators: int = 100, random_state: int = 0) -> None:
        self.boosted_depth = boosted_depth
        self.n_estimators = n_estimators
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        shared = {"n_estimators": self.n_estimators, "max_features": "sqrt", "random_state": self.random_state}
        shared["min_samples_leaf"] = FEWEST_SHARING  # A leaf holds its people's mean outcome.
        X = coarsened(X)
        if self.boosted_depth:
            boosted = GradientBoostingRegressor(max_depth=self.boosted_depth, init="zero", **shared).fit(X, y)
            members = boosted.estimators_.ravel()
            weight = boosted.learning_rate
        else:
            members = RandomForestRegressor(**shared).fit(X, y).estimators_
            weight = 1 / self.n_estimators
        trees = [member.tree_ for member in members]
        self.nodes_ = pack_trees(trees, [weight * tree.value[:, 0, 0] for tree in trees])

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return sum_of_leaves(self.nodes_, X)
