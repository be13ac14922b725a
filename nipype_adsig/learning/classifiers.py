"""Class-weighted classifiers that predict from plain arrays.

That is what lets a saved model give the same answers under any later scikit-learn.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import fmin_l_bfgs_b
from sklearn import config_context
from sklearn.base import ClassifierMixin, clone
from sklearn.svm import SVC
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from nipype_adsig.learning.final import FinalEstimator, Grid


def balanced_weights(y: np.ndarray) -> np.ndarray:
    """Row weights that give each class the same total."""
    counts = np.bincount(y)
    return len(y) / (len(counts) * counts[y])


def class_indices(y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each row's index among them."""
    labels = column_or_1d(y, warn=True)
    if labels.dtype.kind != "i":  # Integers are always classes, and the check costs as much as a small fit.
        check_classification_targets(labels)
    classes, indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("a classifier cannot be trained on one class")
    return classes, indices


class ArrayClassifier(ClassifierMixin, FinalEstimator):
    """Subclasses give ``_fit`` on class indices, and ``class_scores``: a column a class, higher is likelier."""

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        raise NotImplementedError

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, labels = validate_data(self, X, y, dtype=np.float64)
        self.classes_, indices = class_indices(labels)
        self._fit(features, indices)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        scores = self.class_scores(validate_data(self, X, reset=False, dtype=np.float64))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]

    def grid_scores(self, grid: Grid, X: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> list[np.ndarray]:
        return [clone(self).set_params(**setting).fit(X, y).class_scores(held_out) for setting in grid]


def _similarity(kernel: str, A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """What a kernel needs of the data, per feature, so that one grid suits any number of features."""
    products = A @ B.T
    if kernel == "rbf":
        products = 2 * products - (A * A).sum(axis=1)[:, None] - (B * B).sum(axis=1)
    return products / A.shape[1]


def _kernel(kernel: str, similarity: np.ndarray, gamma: float) -> np.ndarray:
    return np.exp(gamma * similarity) if kernel == "rbf" else similarity


def _solve_duels(K: np.ndarray, y: np.ndarray, C: float) -> tuple[np.ndarray, np.ndarray]:
    """LIBSVM's one-against-one machines: weights (rows, pairs) and offsets, positive for the later class."""
    n_classes = y.max() + 1
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svm = SVC(kernel="precomputed", C=C).fit(K, y, sample_weight=balanced_weights(y))
    pairs = list(combinations(range(n_classes), 2))
    weights = np.zeros((len(y), len(pairs)))
    owner = y[svm.support_]
    for duel, (first, second) in enumerate(pairs):
        weights[svm.support_[owner == first], duel] = svm.dual_coef_[second - 1, owner == first]
        weights[svm.support_[owner == second], duel] = svm.dual_coef_[first, owner == second]
    # scikit-learn turns LIBSVM's signs round for two classes, and only then.
    sign = 1 if n_classes == 2 else -1
    weights, offsets, bounds = sign * weights, sign * svm.intercept_, C * balanced_weights(y)
    for duel, (first, second) in enumerate(pairs):
        rows = (y == first) | (y == second)
        # With every row at its bound the offset is free within an interval, and rounding sends LIBSVM to one
        # end of it, where everybody gets one class. The point halfway between the classes is as good a solution.
        if np.allclose(np.abs(weights[rows, duel]), bounds[rows]):
            margins = K @ weights[:, duel]
            middle = -(margins[y == first].mean() + margins[y == second].mean()) / 2
            offsets[duel] = np.clip(middle, -1 - margins[y == first].min(), 1 - margins[y == second].max())
    return weights, offsets


def _worst_duel(duels: np.ndarray, n_classes: int) -> np.ndarray:
    """A class scores its narrowest margin: continuous, and it agrees with any outright winner of the vote."""
    scores = np.full((len(duels), n_classes), np.inf)
    for margin, (first, second) in zip(duels.T, combinations(range(n_classes), 2), strict=True):
        scores[:, first] = np.minimum(scores[:, first], -margin)
        scores[:, second] = np.minimum(scores[:, second], margin)
    return scores


class KernelSVM(ArrayClassifier):
    """A support vector machine, ``rbf`` or ``linear``; the kernel is scaled by the number of features."""

    def __init__(self, kernel: str = "rbf", C: float = 1.0, gamma: float = 1.0) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        K = _kernel(self.kernel, _similarity(self.kernel, X, X), self.gamma)
        weights, self.offsets_ = _solve_duels(K, y, self.C)
        if self.kernel == "linear":  # Collapsed, so that the model holds nobody's features.
            self.vectors_ = weights.T @ X
            self.weights_ = np.eye(weights.shape[1])
        else:
            support = weights.any(axis=1)
            self.vectors_, self.weights_ = X[support], weights[support]

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        K = _kernel(self.kernel, _similarity(self.kernel, X, self.vectors_), self.gamma)
        return _worst_duel(K @ self.weights_ + self.offsets_, len(self.classes_))

    def grid_scores(self, grid: Grid, X: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> list[np.ndarray]:
        similarity = _similarity(self.kernel, np.vstack([X, held_out]), X)
        gammas = [setting.get("gamma", self.gamma) for setting in grid]
        kernels = {gamma: _kernel(self.kernel, similarity, gamma) for gamma in set(gammas)}
        scores = []
        for setting, gamma in zip(grid, gammas, strict=True):
            weights, offsets = _solve_duels(kernels[gamma][: len(X)], y, setting.get("C", self.C))
            scores.append(_worst_duel(kernels[gamma][len(X) :] @ weights + offsets, y.max() + 1))
        return scores


def _in_row_space(X: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The centred rows along their principal axes, and the way back from weights there to weights of features.

    An L2-penalised fit lies in that space, so wide data shrink without loss.
    """
    if X.shape[1] <= len(X):
        centred = X - X.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred)[1]
        return centred @ axes, lambda weights: axes @ weights
    # Centring the products spares a copy of the data.
    products = X @ X.T
    products -= products.mean(axis=0)
    products -= products.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(products)
    kept = values >= max(values[-1], 1e-12) * 1e-10
    if not kept.any():
        return np.zeros((len(X), 1)), lambda weights: np.zeros((X.shape[1], weights.shape[1]))
    vectors = vectors[:, kept] - vectors[:, kept].mean(axis=0)
    lengths = np.sqrt(values[kept])
    # The basis itself is as wide as the data, and forming it would cost more than all the rest.
    return vectors * lengths, lambda weights: (((vectors / lengths) @ weights).T @ X).T


def log_shares(scores: np.ndarray) -> np.ndarray:
    """The log of the softmax over axis 1. SciPy's spends most of its time on checks, for arrays as small as ours."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def logistic_path(X: np.ndarray, y: np.ndarray, Cs: Sequence[float]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the weights (features, classes) and offsets of class-weighted logistic regression, for each ``C``.

    The loss is that of scikit-learn's LogisticRegression. The fits are independent, so one run of L-BFGS on the sum
    of their losses solves them all.
    """
    n_classes = y.max() + 1
    X = np.asarray(X, float)
    rows, widened = _in_row_space(X)
    design = np.column_stack([rows, np.ones(len(y))])
    row_weights = balanced_weights(y)
    targets = np.eye(n_classes)[:, y] * row_weights
    # With two classes scikit-learn penalises their weights' difference. The offset is free.
    strengths = (2 if n_classes == 2 else 1) / np.array(Cs)
    penalties = strengths[:, None, None] * np.append(np.ones(rows.shape[1]), 0)
    # The columns are orthogonal, so in these units the loss is about as steep every way, and a few steps suffice.
    units = 1 / np.sqrt(row_weights @ design**2 / (2 * n_classes) + penalties)
    shape = (len(Cs), n_classes, design.shape[1])

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = point.reshape(shape) * units
        logs = log_shares(weights @ design.T)
        shrinkage = penalties * weights
        gradient = (np.exp(logs) * row_weights - targets) @ design + shrinkage
        return (shrinkage * weights).sum() / 2 - (targets * logs).sum(), (gradient * units).ravel()

    solution = fmin_l_bfgs_b(loss_and_gradient, np.zeros(shape).ravel(), factr=1, pgtol=5e-7, maxiter=1000)[0]
    fits = (solution.reshape(shape) * units).reshape(-1, design.shape[1])
    weights = widened(fits[:, :-1].T)
    offsets = fits[:, -1] - X.mean(axis=0) @ weights
    return list(zip(np.split(weights, len(Cs), axis=1), np.split(offsets, len(Cs)), strict=True))


class Logistic(ArrayClassifier):
    """L2-penalised logistic regression; ``C`` is divided by the number of features."""

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        [(self.weights_, self.offsets_)] = logistic_path(X, y, [self.C / X.shape[1]])

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        return X @ self.weights_ + self.offsets_

    def grid_scores(self, grid: Grid, X: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> list[np.ndarray]:
        fits = logistic_path(X, y, [setting.get("C", self.C) / X.shape[1] for setting in grid])
        return [held_out @ weights + offsets for weights, offsets in fits]
