"""A multilayer perceptron that scikit-learn trains, and that predicts from plain arrays."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from nipype_adsig.learning.classifiers import ArrayClassifier


class Perceptron(ArrayClassifier):
    """Rectified ``hidden`` layers with weight ``decay`` on the mean loss; its scores are for equally common classes."""

    def __init__(self, hidden: Sequence[int] = (32,), decay: float = 0.01, random_state: int = 0) -> None:
        self.hidden = hidden
        self.decay = decay
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        # Repeating the smaller classes' rows weights them; the perceptron takes no weights before scikit-learn 1.7.
        largest = np.bincount(y).max()
        rows = np.concatenate([np.resize(np.flatnonzero(y == label), largest) for label in range(y.max() + 1)])
        # scikit-learn divides alpha by the number of rows, which would crush the weights in a small cohort.
        alpha = self.decay * len(rows)
        network = MLPClassifier(
            tuple(self.hidden), solver="lbfgs", alpha=alpha, max_iter=100, random_state=self.random_state
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # The cap on steps is meant.
            network.fit(X[rows], y[rows])
        self.weights_, self.offsets_ = network.coefs_, network.intercepts_

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        for weights, offsets in zip(self.weights_[:-1], self.offsets_[:-1], strict=True):
            X = np.maximum(X @ weights + offsets, 0)
        scores = X @ self.weights_[-1] + self.offsets_[-1]
        return scores * [-0.5, 0.5] if scores.shape[1] == 1 else scores
