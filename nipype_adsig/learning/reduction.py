"""Classifiers that first reduce their features, so that the reduction is refitted in every inner fold."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from nipype_adsig.learning.classifiers import ArrayClassifier, Logistic, balanced_weights
from nipype_adsig.learning.final import Grid

_NESTED = "classifier__"


class ReducingClassifier(ArrayClassifier):
    """Subclasses ``_learn`` once from the training rows, and ``_reduce`` as their own settings say."""

    classifier: ArrayClassifier | None

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        raise NotImplementedError

    def _reduce(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _inner(self) -> ArrayClassifier:
        return Logistic() if self.classifier is None else clone(self.classifier)

    def with_groups(self, groups: np.ndarray) -> Self:
        return clone(self).set_params(classifier=self._inner().with_groups(groups))

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self._learn(X, y)
        self.classifier_ = self._inner().fit(self._reduce(X), y)

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        return self.classifier_.class_scores(self._reduce(X))

    def grid_scores(self, grid: Grid, X: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> list[np.ndarray]:
        learnt = clone(self)
        learnt._learn(X, y)
        own = [tuple((k, v) for k, v in setting.items() if not k.startswith(_NESTED)) for setting in grid]
        inner = [{k.removeprefix(_NESTED): v for k, v in s.items() if k.startswith(_NESTED)} for s in grid]
        scores: dict[int, np.ndarray] = {}
        for reduction in set(own):
            learnt.set_params(**dict(reduction))
            places = [place for place, setting in enumerate(own) if setting == reduction]
            found = self._inner().grid_scores(
                [inner[p] for p in places], learnt._reduce(X), y, learnt._reduce(held_out)
            )
            scores.update(zip(places, found, strict=True))
        return [scores[place] for place in range(len(grid))]

    def around(self, classifier: ArrayClassifier, grid: dict[str, list[Any]], **own: list[Any]) -> dict[str, Any]:
        """TunedClassifier's ``classifier`` and ``grid``, with this reduction in front and its ``own`` grid added."""
        nested = {_NESTED + name: values for name, values in grid.items()}
        return {"classifier": clone(self).set_params(classifier=classifier), "grid": nested | own}


class PrincipalComponents(ReducingClassifier):
    """Classify the leading principal components, which keep their relative sizes.

    ``components`` is their number or, below 1, the share of the variance to keep. It is not for a grid.
    """

    def __init__(self, classifier: ArrayClassifier | None = None, components: float = 50) -> None:
        self.classifier = classifier
        self.components = components

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        self.mean_ = X.mean(axis=0)
        centred = X - self.mean_
        # With far fewer people than voxels, the people's Gram matrix is much quicker than an SVD.
        squares, loadings = np.linalg.eigh(centred @ centred.T)
        squares = np.maximum(squares[::-1], 1e-12)
        loadings = loadings[:, ::-1]
        shares = np.cumsum(squares) / squares.sum()
        wanted = self.components if self.components >= 1 else np.searchsorted(shares, self.components) + 1
        count = int(min(wanted, np.count_nonzero(squares > 1e-10 * squares[0])))
        self.variance_kept_ = float(shares[count - 1])
        # One common scale gives the components a mean variance of 1, as the classifiers' grids expect.
        scale = np.sqrt(squares[:count] * squares[:count].mean() / len(X))
        self.axes_ = (centred.T @ (loadings[:, :count] / scale)).astype(np.float32)

    def _reduce(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean_) @ self.axes_


def histogram_merits(histograms: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How much of the labels each of the (rows, histograms, bins) predicts by itself, from 1 down to about 0.

    The judge is a class-weighted least-squares SVM, whose leave-one-out errors have a closed form.
    """
    weights = balanced_weights(y)
    bins = histograms.shape[2]
    root = np.sqrt(weights)[:, None]
    targets = root * (np.eye(y.max() + 1)[y] - 1 / (y.max() + 1))
    design = root * np.moveaxis(histograms - np.average(histograms, axis=0, weights=weights), 1, 0)
    solved = design @ np.linalg.inv(design.swapaxes(1, 2) @ design + 2 * bins * np.eye(bins))
    leverage = (solved * design).sum(axis=2, keepdims=True) + weights[:, None] / len(y)
    errors = (targets - solved @ (design.swapaxes(1, 2) @ targets)) / (1 - leverage)
    return 1 - (errors**2).sum(axis=(1, 2)) / (targets**2).sum()


class BestHistograms(ReducingClassifier):
    """Classify the ``share`` of whole histograms, each of ``bins`` features, that classify best by themselves."""

    def __init__(self, classifier: ArrayClassifier | None = None, bins: int = 1, share: float = 0.25) -> None:
        self.classifier = classifier
        self.bins = bins
        self.share = share

    def _learn(self, X: np.ndarray, y: np.ndarray) -> None:
        self.merits_ = histogram_merits(X.reshape(len(X), -1, self.bins), y)

    def chosen(self) -> np.ndarray:
        """The numbers of the histograms that are kept, best first."""
        return np.argsort(-self.merits_, kind="stable")[: max(round(self.share * len(self.merits_)), 1)]

    def _reduce(self, X: np.ndarray) -> np.ndarray:
        return X.reshape(len(X), -1, self.bins)[:, self.chosen()].reshape(len(X), -1)
