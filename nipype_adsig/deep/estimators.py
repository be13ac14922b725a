"""scikit-learn estimators that train a network on their training people, and keep its weights as arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from nipype_adsig.deep.recipe import Recipe
from nipype_adsig.learning.calibration import CalibratedClassifier
from nipype_adsig.learning.search import TunedClassifier, inner_splits
from nipype_adsig.learning.splits import Split, row_groups


class SliceNetwork(BaseEstimator):
    """A network on the uint8 slices in ``columns``, a column a channel; ``recipe`` has the fields of a Recipe.

    ``transform`` gives each row the mean over its slices of the recipe's ``output``.
    """

    # No parameters, so that no saved model holds a path or asks for a GPU.
    _device: str = "cpu"
    _checkpoints: Path | None = None

    def __init__(self, columns: Sequence[str] = (), recipe: dict[str, Any] | None = None) -> None:
        self.columns = columns
        self.recipe = recipe

    def running_on(self, device: str, work_dir: Path | None) -> Self:
        self._device, self._checkpoints = device, work_dir and work_dir / "checkpoints"
        return self

    def __sklearn_clone__(self) -> Self:
        fresh = super().__sklearn_clone__()
        fresh._device, fresh._checkpoints = self._device, self._checkpoints
        return fresh

    def _recipe(self) -> Recipe:
        fields = dict(self.recipe or {})
        fields["size"] = tuple(fields["size"])  # A model file gives back lists.
        return Recipe(**fields)

    def _scans(self, X: pd.DataFrame) -> list[np.ndarray]:
        if len(self.columns) == 1:  # Views, so that the cohort is not copied.
            return [slices[:, None] for slices in X[self.columns[0]]]
        return [np.stack(maps, axis=1) for maps in zip(*(X[column] for column in self.columns), strict=True)]

    def fit(self, X: pd.DataFrame, y: np.ndarray, split: Split) -> Self:
        """``split`` has the rows to train on and those to stop on."""
        from nipype_adsig.deep.training import train_network

        self.n_classes_ = int(y.max()) + 1
        self.weights_, self.losses_ = train_network(
            self._recipe(), self._scans(X), y, split, self._device, self._checkpoints
        )
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        from nipype_adsig.deep.inference import apply_network

        return apply_network(self._recipe(), self.weights_, self.n_classes_, self._scans(X), self._device)


class NetworkClassifier(CalibratedClassifier):
    """The network's own scores. One in ``inner_folds`` of the people is held out, to stop, correct and calibrate."""

    def __init__(
        self, network: SliceNetwork, inner_folds: int = 5, random_state: int = 0, covariates: Sequence[str] = ()
    ) -> None:
        self.network = network
        self.inner_folds = inner_folds
        self.random_state = random_state
        self.covariates = covariates

    def fit(self, X: pd.DataFrame, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        self.classes_, labels = np.unique(np.asarray(y), return_inverse=True)
        split = _, held_out = inner_splits(labels, groups, self.inner_folds, self.random_state)[0]
        self.network_ = clone(self.network).fit(X, labels, split)
        self._calibrate(self.class_scores(X.iloc[held_out]), labels[held_out], X.iloc[held_out])
        return self

    def _covariates(self) -> Sequence[str]:
        return self.covariates

    def class_scores(self, X: pd.DataFrame) -> np.ndarray:
        return self.network_.transform(X)


class SideBySide(BaseEstimator):
    """Several encoders' features joined. Networks among them learn from the labels of ``split``; the rest see none.

    Each feature is held within its training range: standardised, a filter that barely fired in training would
    otherwise outweigh all the others in someone for whom it does fire.
    """

    def __init__(self, parts: Sequence[BaseEstimator] = ()) -> None:
        self.parts = parts

    def fit(self, X: pd.DataFrame, y: Any = None, split: Any = None) -> Self:
        fresh = [clone(part) for part in self.parts]
        self.parts_ = [part.fit(X, y, split) if isinstance(part, SliceNetwork) else part.fit(X) for part in fresh]
        features = self._joined(X if split is None else X.iloc[split[0]])
        self.low_ = features.min(axis=0)
        self.high_ = features.max(axis=0)
        return self

    def _joined(self, X: pd.DataFrame) -> np.ndarray:
        return np.hstack([part.transform(X) for part in self.parts_])

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        return np.clip(self._joined(X), self.low_, self.high_)


class HoldOutClassifier(TunedClassifier):
    """A TunedClassifier whose one encoder, a SideBySide, learns from labels.

    Inner folds would score the classifier on people whom the networks have learnt. So one in ``inner_folds``
    of the people is kept from both, and stops the networks, chooses the settings and calibrates.
    """

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        labels = self._learn_truth(y)
        people = row_groups(groups, len(labels))
        split = self._inner_splits(labels, people)[0]
        train, held_out = split
        (encoder,) = self.encoders or ()
        self.encoder_ = clone(encoder).fit(X, labels, split)
        choice = self._choose(self.encoder_, X, labels, people, [split])
        self.inner_auc_ = choice.score
        self.classifier_ = self._fit_final(choice, X, labels, people, train)[0]
        self._calibrate(choice.held_out[held_out], labels[held_out], X.iloc[held_out])
        return self
