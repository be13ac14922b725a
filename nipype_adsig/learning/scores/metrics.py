"""Scores of held-out predictions, fold by fold, and their 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from nipype_adsig.learning.scores.statistics import wilson_interval
from nipype_adsig.learning.splits import Split

SCORES = ("balanced_accuracy", "accuracy", "sensitivity", "specificity", "auc")
_BY_ROW = ("fold", "person", "truth", "predicted", "probabilities")


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def mean_auc(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One-against-rest AUC of many candidates at once; ``scores`` is (..., rows, classes)."""
    ranks = rankdata(scores, axis=-2)
    aucs = []
    for label in np.unique(y):
        n = int((y == label).sum())
        aucs.append((ranks[..., y == label, label].sum(-1) - n * (n + 1) / 2) / (n * max(len(y) - n, 1)))
    return np.mean(aucs, axis=0)


def inner_auc(scores: np.ndarray, y: np.ndarray, splits: Sequence[Split]) -> np.ndarray:
    """Return ``mean_auc`` averaged over the splits' test rows."""
    return np.mean([mean_auc(scores[..., test, :], y[test]) for _, test in splits], axis=0)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)


@dataclass
class HeldOut:
    """Held-out predictions as arrays, a row each. Folds, people and classes are numbered from 0.

    ``fold`` counts on through the repeats. ``people`` is how many the folds were drawn from, so that those outside a
    fold trained its model. An external set is one fold of them all: it tests a given model.
    What is given for each fold is NaN where the fold lacks a class for it.
    """

    fold: np.ndarray
    person: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    people: int

    @classmethod
    def from_table(cls, predictions: pd.DataFrame, classes: Sequence[str], people: int | None = None) -> Self:
        names = pd.Index(classes)
        return cls(
            predictions.groupby(["repeat", "fold"]).ngroup().to_numpy(),
            pd.factorize(predictions["participant_id"])[0],
            names.get_indexer(predictions["truth"]),
            names.get_indexer(predictions["predicted"]),
            predictions[probability_columns(classes)].to_numpy(dtype=float),
            people or predictions["participant_id"].nunique(),
        )

    def first_folds(self, count: int) -> Self:
        if (kept := self.fold < count).all():
            return self
        return replace(self, **{name: getattr(self, name)[kept] for name in _BY_ROW})

    @property
    def scored_classes(self) -> list[int]:
        """Those that are set against the rest: the positive one of two, and otherwise all."""
        classes = self.probabilities.shape[1]
        return [1] if classes == 2 else list(range(classes))

    def _fold_means(self, values: np.ndarray, among: np.ndarray) -> np.ndarray:
        return _ratio(np.bincount(self.fold, np.where(among, values, 0)), np.bincount(self.fold, among))

    def _placements(self, label: int) -> np.ndarray:
        """For each row, the share of its fold's other side (class against rest) that it is rightly ranked against."""
        member = self.truth == label
        rank = np.unique(self.probabilities[:, label], return_inverse=True)[1]
        order = self.fold * len(rank) + rank
        below = np.empty(len(rank))
        for side in (member, ~member):
            others = np.sort(order[~side])
            fold = self.fold[side]
            sizes = np.bincount(self.fold[~side], minlength=self.fold.max() + 1)
            position = (others.searchsorted(order[side], "left") + others.searchsorted(order[side], "right")) / 2
            below[side] = _ratio(position - (sizes.cumsum() - sizes)[fold], sizes[fold])
        return np.where(member, below, 1 - below)

    @cached_property
    def placements(self) -> dict[int, np.ndarray]:
        return {label: self._placements(label) for label in self.scored_classes}

    @cached_property
    def aucs(self) -> np.ndarray:
        return np.mean([self._fold_means(own, self.truth == c) for c, own in self.placements.items()], axis=0)

    @cached_property
    def scores(self) -> np.ndarray:
        """(folds, SCORES)."""
        right, scored = self.truth == self.predicted, self.scored_classes
        recall = np.array([self._fold_means(right, self.truth == c) for c in range(self.probabilities.shape[1])])
        specificity = np.mean([self._fold_means(self.predicted != c, self.truth != c) for c in scored], axis=0)
        accuracy = self._fold_means(right, self.truth >= 0)
        return np.column_stack([recall.mean(axis=0), accuracy, recall[scored].mean(axis=0), specificity, self.aucs])

    @property
    def brier(self) -> float:
        """The probabilities' squared error over all rows: the positive class's of two, and otherwise their sum."""
        errors = self.probabilities - np.eye(self.probabilities.shape[1])[self.truth]
        return float((errors[:, self.scored_classes] ** 2).sum(axis=1).mean())

    @cached_property
    def _person_in_fold(self) -> np.ndarray:
        return np.unique(self.fold * (self.person.max() + 1) + self.person, return_inverse=True)[1]

    @cached_property
    def _first_visits(self) -> np.ndarray:
        """One row for each person in each fold."""
        return np.unique(self._person_in_fold, return_index=True)[1]

    @property
    def external(self) -> bool:
        return not self.fold.any() and len(self._first_visits) == self.people

    def _per_person(self, among: np.ndarray) -> np.ndarray:
        """One over each fold's effective number of such people (Kish), to whom a second visit adds nothing."""
        visits = np.bincount(self._person_in_fold, among)[self._person_in_fold]
        return _ratio(self._fold_means(visits, among), np.bincount(self.fold, among))

    @cached_property
    def sampling_variances(self) -> np.ndarray:
        """(folds, SCORES): the variance that a fold's size gives a true score of s, in units of s * (1 - s).

        It is binomial for the shares, and Mann and Whitney's for the AUC.
        """
        classes, scored = self.probabilities.shape[1], self.scored_classes
        inside = np.array([self._per_person(self.truth == c) for c in range(classes)])
        outside = np.array([self._per_person(self.truth != c) for c in scored])
        auc = (inside[scored] + outside + inside[scored] * outside) / 3
        return np.column_stack([
            inside.mean(axis=0) / classes,
            self._per_person(self.truth >= 0),
            inside[scored].mean(axis=0) / len(scored),
            outside.mean(axis=0) / len(scored),
            auc.mean(axis=0) / (classes - 1),  # Probabilities sum to one, so one class's AUC follows from the others.
        ])  # fmt: skip

    def variance_of_mean(self, expected: np.ndarray, seen: float) -> float:
        """Nadeau and Bengio's variance of a mean over folds: it covers both the test and the training samples.

        ``expected`` is each fold's sampling variance, and ``seen`` how much the folds really varied, which is more
        where they are sites that differ. Repeats test nobody new, so only folds' worth of different people count.
        """
        used = np.isfinite(expected)
        tested = np.bincount(self.fold[self._first_visits])
        folds = len(np.unique(self.person[used[self.fold]])) / tested[used].mean()
        training = 0 if self.external else np.mean((expected * tested / (self.people - tested))[used])
        return float(np.fmax(expected[used].mean(), seen) / folds + training)

    @cached_property
    def influences(self) -> np.ndarray:
        """How far each person of each fold moves the mean AUC: DeLong's components, summed over their visits."""
        rows = np.zeros(len(self.fold))
        used = np.isfinite(self.aucs)[self.fold]
        for label, placements in self.placements.items():
            for side in (used & (self.truth == label), used & (self.truth != label)):
                weights = 1 / np.bincount(self.fold, side)[self.fold[side]]
                rows[side] += weights * (placements[side] - np.average(placements[side], weights=weights))
        return np.bincount(self._person_in_fold, rows) / len(self.placements)

    def delong_variance(self, influences: np.ndarray) -> float:
        """Of a single fold's AUC, or of a difference of two; it takes two people of each class."""
        classes = [influences[self.truth[self._first_visits] == c] for c in range(self.probabilities.shape[1])]
        return float(sum(len(own) * own.var(ddof=1) if len(own) > 1 else np.nan for own in classes))


def fold_scores(predictions: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """A row of SCORES for each repeat and fold."""
    folds = list(predictions.groupby(["repeat", "fold"]).size().index)
    return pd.DataFrame(HeldOut.from_table(predictions, classes).scores, index=folds, columns=list(SCORES))


def score_intervals(held_out: HeldOut) -> dict[str, float]:
    """Each score's mean over folds, with ``_sd`` over folds and a 95% interval (``_low``, ``_high``)."""
    summary: dict[str, float] = {"n": len(np.unique(held_out.person))}
    for name, all_scores, expected in zip(SCORES, held_out.scores.T, held_out.sampling_variances.T, strict=True):
        mean = sd = low = high = np.nan
        if len(scores := all_scores[np.isfinite(all_scores)]):
            mean = scores.mean()
            sd = scores.std(ddof=1) if len(scores) > 1 else np.nan
            seen = held_out.delong_variance(held_out.influences) if held_out.external and name == "auc" else sd**2
            variance = held_out.variance_of_mean(expected, seen / (mean * (1 - mean)) if 0 < mean < 1 else 0)
            low, high = wilson_interval(mean, trials=1 / variance)
        summary |= {name: float(mean), f"{name}_sd": float(sd), f"{name}_low": low, f"{name}_high": high}
    return summary | {"brier": held_out.brier}
