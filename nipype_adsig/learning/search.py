"""The inner loop of nested cross-validation, as an estimator that tunes itself on its training people."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import validate_data

from nipype_adsig.errors import InputError
from nipype_adsig.learning.calibration import CalibratedClassifier
from nipype_adsig.learning.classifiers import ArrayClassifier, KernelSVM, Logistic, class_indices
from nipype_adsig.learning.corrections.confounds import ConfoundRemover
from nipype_adsig.learning.encoders import Columns, NamedValues, with_drawn_values
from nipype_adsig.learning.final import FinalEstimator, Grid
from nipype_adsig.learning.folds import InnerFold
from nipype_adsig.learning.regressors import LinearRidge
from nipype_adsig.learning.scores.metrics import inner_auc
from nipype_adsig.learning.selection import FisherSelector, Selector
from nipype_adsig.learning.splits import Split, row_groups, smallest_class, stratified_folds
from nipype_adsig.learning.trees import BoostedTrees, RandomForest


def named_classifier(name: str, seed: int = 0) -> dict[str, Any]:
    """The ``classifier`` and ``grid`` arguments of TunedClassifier for a ``--classifier`` name."""
    classifier, grid = {
        "rbf-svm": (KernelSVM("rbf"), {"C": [0.5, 2.0, 8.0], "gamma": [0.1, 0.3, 1.0]}),
        "linear-svm": (KernelSVM("linear"), {"C": [0.1, 0.5, 2.0, 8.0]}),
        "logistic": (Logistic(), {"C": [0.1, 1.0, 10.0, 100.0]}),
        "random-forest": (RandomForest(random_state=seed), {"min_samples_leaf": [3]}),
        "boosted-trees": (BoostedTrees(random_state=seed), {"max_depth": [1, 3]}),
    }[name]
    return {"classifier": classifier, "grid": grid}


def inner_splits(y: np.ndarray, groups: ArrayLike | None, folds: int, seed: int) -> list[Split]:
    """Folds of the training people; fewer than asked where a class is smaller than that."""
    people = row_groups(groups, len(y))
    smallest = smallest_class(y, people)
    if smallest < 2:
        raise InputError("a class has one training person, and tuning needs two: add people or drop the task")
    return stratified_folds(y, people, min(folds, smallest), seed)


class Choice(NamedTuple):
    """An encoder's best candidate, with its inner ``score`` and the ``held_out`` scores of the training rows."""

    score: float
    encoder: BaseEstimator | None
    features: np.ndarray
    keep: float
    setting: dict[str, Any]
    held_out: np.ndarray


class Search(BaseEstimator):
    """Encode, remove confounds, select and fit, with the settings that score best in inner folds.

    Encoding sees no label, so it is fitted once on all the training people and shared by the inner folds.
    Confound removal, scaling, selection and the final estimator are refitted in each inner fold.
    Each kind of target has a subclass, which gives the methods that are not implemented here.
    """

    encoders: Sequence[BaseEstimator] | None
    keep: Sequence[float]
    confounds: ConfoundRemover | None

    def _learn_truth(self, y: ArrayLike) -> np.ndarray:
        """Note the classes or the range, and return ``y`` as the final estimator takes it."""
        raise NotImplementedError

    def _inner_splits(self, y: np.ndarray, groups: np.ndarray) -> list[Split]:
        raise NotImplementedError

    def _search_space(self) -> tuple[FinalEstimator, Grid]:
        raise NotImplementedError

    def _selector(self, keep: float, standardise: bool) -> Selector:
        raise NotImplementedError

    def _inner_scores(self, held_out: np.ndarray, y: np.ndarray, splits: list[Split]) -> np.ndarray:
        """Return a score for each candidate's held-out scores; higher is better."""
        raise NotImplementedError

    def _refit(self, choice: Choice, X: Any, y: np.ndarray, groups: np.ndarray) -> None:
        """Keep the result of ``_fit_final``, and learn what is to be learnt from the held-out scores."""
        raise NotImplementedError

    def _held_out_scores(
        self, encoder: Any, features: np.ndarray, X: Any, y: np.ndarray, groups: np.ndarray, splits: list[Split]
    ) -> np.ndarray:
        """Return an array of (keep x grid, rows, ...). Rows that no split tests score zero."""
        final, grid = self._search_space()
        selectors = [self._selector(keep, final.needs_scaling) for keep in self.keep]
        folds = []
        for train, test in splits:
            prepared = InnerFold(self.confounds, X, train, test).prepare(features, final.needs_scaling, encoder)
            of_fold = final.with_groups(groups[train])
            merits = selectors[0].merits(prepared.train, y[train]) if min(self.keep) < 1 else None
            scores = []
            for selector in selectors:
                kept = slice(None) if merits is None else selector.best(merits)
                scores += of_fold.grid_scores(grid, prepared.train[:, kept], y[train], prepared.test[:, kept])
            folds.append(scores)
        tested = np.concatenate(folds, axis=1)
        held_out = np.zeros((len(tested), len(y), *tested.shape[2:]))
        held_out[:, np.concatenate([test for _, test in splits])] = tested
        return held_out

    def _choose(self, encoder: Any, X: Any, y: np.ndarray, groups: np.ndarray, splits: list[Split]) -> Choice:
        features = self._features(encoder, X)
        is_linear = isinstance(self._search_space()[0], Logistic | LinearRidge)  # It cannot single out the mean.
        if isinstance(encoder, Columns | NamedValues) and not is_linear:
            features = with_drawn_values(features, encoder.blanks(X))
        held_out = self._held_out_scores(encoder, features, X, y, groups, splits)
        scores = self._inner_scores(held_out, y, splits).round(10)
        best = int(scores.argmax())
        keep, setting = list(product(self.keep, self._search_space()[1]))[best]
        return Choice(float(scores[best]), encoder, features, keep, setting, held_out[best])

    def _fit_final(
        self, choice: Choice, X: Any, y: np.ndarray, groups: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> tuple[Any, np.ndarray]:
        """Fit the chosen steps on ``rows``. Return the final estimator and the features that it saw."""
        final = clone(self._search_space()[0]).set_params(**choice.setting).with_groups(groups[rows])
        fold = InnerFold(self.confounds, X, np.arange(len(y))[rows])
        prepared = fold.prepare(choice.features, scaled=False, encoder=choice.encoder)
        self.confounds_ = prepared.confounds
        self.selector_ = self._selector(choice.keep, final.needs_scaling).fit(prepared.train, y[rows])
        selected = self.selector_.transform(prepared.train)
        return final.fit(selected, y[rows]), selected

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """``groups`` names each row's person, where a person has several rows."""
        if not self.encoders:
            y = validate_data(self, X, y, dtype=np.float64)[1]
        truth = self._learn_truth(y)
        people = row_groups(groups, len(truth))
        splits = self._inner_splits(truth, people)
        encoders = (clone(encoder).fit(X) for encoder in self.encoders) if self.encoders else [None]
        choice = max((self._choose(encoder, X, truth, people, splits) for encoder in encoders), key=lambda c: c.score)
        self.encoder_ = choice.encoder
        self._refit(choice, X, truth, people)
        return self

    def _features(self, encoder: Any, X: Any) -> np.ndarray:
        return validate_data(self, X, reset=False, dtype=np.float64) if encoder is None else encoder.transform(X)

    def encode(self, X: Any) -> np.ndarray:
        """Return the features as selection sees them."""
        features = self._features(self.encoder_, X)
        return features if self.confounds_ is None else self.confounds_.transform(features, X)


class TunedClassifier(CalibratedClassifier, Search):
    """The search for classes: selection by Fisher score, and settings chosen by inner AUC.

    The inner folds' held-out scores give the last correction for covariates, and probabilities for equally common
    classes.

    Parameters
    ----------
    encoders : list of transformers, optional
        Candidates for turning ``X`` into a matrix. Without any, ``X`` is the matrix.
    classifier : ArrayClassifier, optional
        By default an RBF SVM.
    grid : dict, optional
        The classifier's settings to try.
    keep : list of float
        The shares of features to try keeping.
    confounds : ConfoundRemover, optional
        Reads its covariates and site from the columns of ``X``.
    inner_folds, random_state : int
        Number and seed of the inner folds.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(40, centers=2, random_state=1)
    >>> TunedClassifier(**named_classifier("rbf-svm")).fit(X[:30], y[:30]).score(X[30:], y[30:])
    1.0
    """

    def __init__(
        self,
        encoders: Sequence[BaseEstimator] | None = None,
        classifier: ArrayClassifier | None = None,
        grid: dict[str, list[Any]] | None = None,
        keep: Sequence[float] = (1.0,),
        confounds: ConfoundRemover | None = None,
        inner_folds: int = 5,
        random_state: int = 0,
    ) -> None:
        self.encoders = encoders
        self.classifier = classifier
        self.grid = grid
        self.keep = keep
        self.confounds = confounds
        self.inner_folds = inner_folds
        self.random_state = random_state

    def _learn_truth(self, y: ArrayLike) -> np.ndarray:
        self.classes_, labels = class_indices(y)
        return labels

    def _inner_splits(self, y: np.ndarray, groups: np.ndarray) -> list[Split]:
        return inner_splits(y, groups, self.inner_folds, self.random_state)

    def _search_space(self) -> tuple[FinalEstimator, Grid]:
        return KernelSVM() if self.classifier is None else self.classifier, list(ParameterGrid(self.grid or {}))

    def _selector(self, keep: float, standardise: bool) -> Selector:
        return FisherSelector(keep, standardise=standardise)

    def _inner_scores(self, held_out: np.ndarray, y: np.ndarray, splits: list[Split]) -> np.ndarray:
        return inner_auc(held_out, y, splits)

    def _refit(self, choice: Choice, X: Any, y: np.ndarray, groups: np.ndarray) -> None:
        self.inner_auc_ = choice.score
        self.classifier_, selected = self._fit_final(choice, X, y, groups)
        self._calibrate(choice.held_out, y, X)
        if self.correction_ is not None:
            self.correction_.limit_to(self.classifier_.class_scores(selected), choice.held_out)

    def _covariates(self) -> Sequence[str]:
        return () if self.confounds is None else self.confounds.score_covariates(self.encoder_)

    def class_scores(self, X: Any) -> np.ndarray:
        return self.classifier_.class_scores(self.selector_.transform(self.encode(X)))
