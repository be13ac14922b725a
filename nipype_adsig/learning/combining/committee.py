"""A committee of classifiers, each of which sees one kind of feature."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import check_consistent_length

from nipype_adsig.errors import InputError
from nipype_adsig.learning.calibration import CalibratedClassifier, fit_sharpness
from nipype_adsig.learning.classifiers import ArrayClassifier, Logistic, class_indices
from nipype_adsig.learning.corrections.confounds import ConfoundRemover
from nipype_adsig.learning.folds import InnerFold
from nipype_adsig.learning.scores.metrics import inner_auc
from nipype_adsig.learning.search import inner_splits
from nipype_adsig.learning.splits import row_groups


class Member(BaseEstimator):
    """One kind of feature, free of confounds and standardised, and the classifier that sees it."""

    classifier_: ArrayClassifier
    weight_: float
    inner_auc_: float

    def __init__(self, encoder: BaseEstimator, confounds: ConfoundRemover | None = None) -> None:
        self.encoder = encoder
        self.confounds = confounds

    def learn_encoding(self, X: pd.DataFrame) -> np.ndarray:
        """Fit the encoder, which sees no label, and return the training rows' features."""
        self.encoder_ = clone(self.encoder).fit(X)
        return self.encoder_.transform(X)

    def learn_classes(self, classifier: ArrayClassifier, features: np.ndarray, y: np.ndarray, rows: InnerFold) -> None:
        prepared = rows.prepare(features, classifier.needs_scaling)
        self.confounds_ = prepared.confounds
        self.mean_ = prepared.mean
        self.scale_ = prepared.scale
        self.classifier_ = classifier.fit(prepared.train, y)

    def log_odds(self, X: pd.DataFrame) -> np.ndarray:
        features = self.encoder_.transform(X)
        features = features if self.confounds_ is None else self.confounds_.transform(features, X)
        return self.weight_ * self.classifier_.class_scores((features - self.mean_) / self.scale_)


class Committee(CalibratedClassifier):
    """Add up the members' calibrated log-odds, and calibrate the sum.

    Calibration on the inner folds is all the weighting there is: a member that knows nothing falls silent, and
    no weight is fitted to another member's errors, which a hundred people would not support.

    Parameters
    ----------
    encoders : dict
        Each member's name, and the transformer that turns ``X`` into its matrix. One that gives no column sits out.
    classifier : ArrayClassifier, optional
        Each member has a copy; by default logistic regression.
    grid : dict, optional
        The classifier's settings to try. All members get the one with the best inner AUC of the committee.
    confounds : ConfoundRemover, optional
        Applied to each member's features.
    inner_folds, random_state : int
        Number and seed of the inner folds.
    """

    def __init__(
        self,
        encoders: dict[str, BaseEstimator],
        classifier: ArrayClassifier | None = None,
        grid: dict[str, list[Any]] | None = None,
        confounds: ConfoundRemover | None = None,
        inner_folds: int = 5,
        random_state: int = 0,
    ) -> None:
        self.encoders = encoders
        self.classifier = classifier
        self.grid = grid
        self.confounds = confounds
        self.inner_folds = inner_folds
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """``groups`` names each row's person, where a person has several rows."""
        self.classes_, labels = class_indices(y)
        check_consistent_length(X, labels)
        people = row_groups(groups, len(labels))
        splits = inner_splits(labels, people, self.inner_folds, self.random_state)
        classifier = Logistic() if self.classifier is None else self.classifier
        grid = list(ParameterGrid(self.grid or {}))
        members = {name: Member(encoder, self.confounds) for name, encoder in self.encoders.items()}
        features = {name: found for name, member in members.items() if (found := member.learn_encoding(X)).size}
        if not features:
            raise InputError("the training scans have no part of the regions in common")
        scores = np.empty((len(grid), len(features), len(labels), len(self.classes_)))
        for train, test in splits:
            fold = InnerFold(self.confounds, X, train, test)
            of_fold = classifier.with_groups(people[train])
            for number, matrix in enumerate(features.values()):
                prepared = fold.prepare(matrix, classifier.needs_scaling)
                scores[:, number, test] = of_fold.grid_scores(grid, prepared.train, labels[train], prepared.test)
        weights = np.array([[fit_sharpness(member, labels) for member in setting] for setting in scores])
        sums = np.einsum("gm,gmrc->grc", weights, scores)
        aucs = inner_auc(sums, labels, splits).round(10)
        best = aucs.argmax()
        self.members_ = {name: members[name] for name in features}
        everyone = InnerFold(self.confounds, X, np.arange(len(labels)))
        for number, (name, member) in enumerate(self.members_.items()):
            chosen = clone(classifier).set_params(**grid[best]).with_groups(people)
            member.learn_classes(chosen, features[name], labels, everyone)
            member.weight_ = float(weights[best, number])
            member.inner_auc_ = float(inner_auc(scores[best, number], labels, splits))
        self.inner_auc_ = float(aucs[best])
        self._calibrate(sums[best], labels, X)
        return self

    @property
    def n_features_in_(self) -> int:
        return next(iter(self.members_.values())).encoder_.n_features_in_

    def _covariates(self) -> Sequence[str]:
        return () if self.confounds is None else self.confounds.score_covariates()

    def class_scores(self, X: pd.DataFrame) -> np.ndarray:
        return np.sum([member.log_odds(X) for member in self.members_.values()], axis=0)
