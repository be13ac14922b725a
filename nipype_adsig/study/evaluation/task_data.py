"""One experiment's view of one task: its rows, features and splits."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from nipype_adsig import __version__
from nipype_adsig.core.estimator_text import code_versions
from nipype_adsig.errors import InputError
from nipype_adsig.files import digest, file_digest
from nipype_adsig.learning import splits
from nipype_adsig.learning.corrections.confounds import SMALLEST_SITE
from nipype_adsig.learning.corrections.corrected import CorrectedClassifier, CorrectedRegressor
from nipype_adsig.learning.targets.kinds import trainable
from nipype_adsig.methods.base import Exhibit, Experiment, Training
from nipype_adsig.study.cohort.people import SITE, estimator_columns, feature_files, feature_table, people_table
from nipype_adsig.study.evaluation.shared import SharedFolds, SharedWords
from nipype_adsig.study.planning.covariates import batch_columns, experiment_settings
from nipype_adsig.study.planning.families import family_heads
from nipype_adsig.study.planning.overlap import NOT_GIVEN
from nipype_adsig.study.records import Cohort

# Raise it when the evaluator or a shared estimator changes its results, so that cached folds are redone.
EVALUATOR_VERSION = 6


def _order_by_content(cohort: Cohort, table: pd.DataFrame, people: np.ndarray, y: np.ndarray) -> np.ndarray:
    """An order of the rows that neither ids nor a file's order touch. A person's visits stay together and in turn.

    People are sorted by their features. Only those who are alike in every column are sorted by their labels.
    """
    features = {name for e in cohort.experiments if not cohort.method(e.method).baseline for name in e.columns}
    names = sorted(table, key=lambda name: (name not in features, name))
    ranks = [pd.factorize(table[name], sort=True)[0] for name in names]
    row_rank = np.unique(np.column_stack([*ranks, y]), axis=0, return_inverse=True)[1].ravel()
    visits: dict[str, list[int]] = {}
    for row, person in enumerate(people):
        visits.setdefault(person, []).append(row)
    return np.concatenate(sorted(visits.values(), key=lambda own: row_rank[own].tolist()))


class TaskRows:
    """The cohort's visits that take part in a task. The splits depend on nothing else, so methods share them.

    ``people`` are the rows' ids. Splits are drawn in the order of ``person_keys``, and keep ``groups`` whole: the
    families, or else the people.
    """

    def __init__(self, cohort: Cohort, task: str) -> None:
        self.cohort = cohort
        self.task = task
        self.target = trainable(cohort.target(task))
        self.classes = self.target.classes
        rows, self.y = self.target.truth(cohort.members)
        table = people_table(cohort, cohort.members)
        people = np.array([member.participant_id for member in cohort.members])
        has_images = any(experiment.channels for experiment in cohort.experiments)
        if not has_images:
            order = _order_by_content(cohort, table.iloc[rows], people[rows], self.y)
            rows, self.y = np.asarray(rows)[order], self.y[order]
        self.cohort_rows = rows
        self.shared = SharedFolds.of(cohort)
        self.members = [cohort.members[row] for row in rows]
        self.people = people[rows]
        self.person_keys = pd.factorize(self.people, sort=has_images)[0]
        families = family_heads(cohort.members, cohort.settings)[rows]
        self.groups = pd.factorize(families, sort=has_images)[0]
        self.table = table.iloc[rows].reset_index(drop=True)
        external = np.array([member.external for member in self.members])
        self.training = np.flatnonzero(~external)
        self.external = np.flatnonzero(external)
        self.batches = {name for experiment in cohort.experiments for name in batch_columns(cohort, experiment)}

    def _batch(self, name: str) -> pd.Series:
        """Training people without a site are a site of their own, since they may all come from one."""
        values = self.table[name].astype(object)
        return values.mask(values.isna() & values.index.isin(self.training), NOT_GIVEN)

    def _without_small_batches(self, y: np.ndarray, split: splits.Split) -> splits.Split:
        train, test = split
        for name in sorted(self.batches):
            batches = pd.factorize(self._batch(name))[0]
            train = splits.without_small_batches((train, test), batches, self.groups, SMALLEST_SITE)
        # In a study of a dozen people, every batch may be small.
        return split if self.target.lacking(y[train], self.groups[train]) else (train, test)

    def shared_splits(self, y: np.ndarray, repeat: int) -> list[splits.Split] | None:
        """The task's part of the folds of all tasks, where there are such and each of them tests all its classes."""
        if self.shared is None or not np.array_equal(y, self.y):  # Shuffled labels need their own strata.
            return None
        own = self.shared.within(self.cohort_rows, repeat)
        for train, test in own:
            if len(np.unique(y[test])) < len(self.classes) or self.target.lacking(y[train], self.groups[train]):
                return None
        return own

    def outer_splits(self, y: np.ndarray, repeat: int) -> list[splits.Split]:
        """One repeat's outer splits of the training people; external people are in none."""
        if shared := self.shared_splits(y, repeat):
            return [self._without_small_batches(y, split) for split in shared]
        settings = self.cohort.settings
        rows = self.training
        groups = self.groups[rows]
        seed = splits.repeat_seed(settings.seed, repeat)
        strata = self.target.strata(y[rows], groups, settings.folds)
        if settings.validation == "site":
            local = splits.site_folds(self.table[SITE].fillna("n/a").to_numpy()[rows], groups)
            self._check_site_folds(y[rows], local)
        elif settings.validation == "monte-carlo":
            local = splits.monte_carlo_split(strata, groups, 1 / settings.folds, seed)
        else:
            local = splits.stratified_folds(strata, groups, settings.folds, seed)
        return [self._without_small_batches(y, (rows[train], rows[test])) for train, test in local]

    @cached_property
    def splitting(self) -> str:
        """A fingerprint of how the people are split."""
        return digest([[train.tolist(), test.tolist()] for train, test in self.outer_splits(self.y, 0)])

    def _check_site_folds(self, y: np.ndarray, folds: list[splits.Split]) -> None:
        for train, test in folds:
            if lacking := self.target.lacking(y[train], self.person_keys[self.training[train]]):
                site = self.table[SITE].iloc[self.training[test[0]]]
                raise InputError(f"{self.task}: without site {site!r}, {lacking}")


class TaskData(TaskRows):
    def __init__(self, cohort: Cohort, task: str, experiment: Experiment) -> None:
        super().__init__(cohort, task)
        self.experiment = experiment
        self.method = cohort.method(experiment.method)
        self.settings = experiment_settings(cohort, experiment)
        names = [experiment.image_only, "clinical"] if experiment.image_only else []
        self.parts: list[TaskData] = [TaskData(cohort, task, cohort.experiment(name)) for name in names]
        read = [name for data in self.parts or [self] for name in estimator_columns(data.experiment, data.settings)]
        self.columns = self.table[list(dict.fromkeys(read))].assign(
            **{name: self._batch(name) for name in self.batches if name in read}
        )

    @cached_property
    def X(self) -> pd.DataFrame:
        return feature_table(self.experiment, self.members, self.columns)

    def estimator(self) -> BaseEstimator:
        if self.parts:
            return self.target.stack({part.experiment.name: part.estimator() for part in self.parts})
        return self.method.corrected_estimator(self.experiment, self.settings)

    def with_shared_words(self, repeat: int, fold: int) -> tuple[BaseEstimator, dict[str, np.ndarray]]:
        """Return the estimator for a shared fold, and the further columns of ``X`` that it reads."""
        if self.parts:
            parts = {part.experiment.name: part.with_shared_words(repeat, fold) for part in self.parts}
            columns = {name: cells for _, own in parts.values() for name, cells in own.items()}
            return self.target.stack({name: estimator for name, (estimator, _) in parts.items()}), columns
        estimator, columns = self._words.replace_in(self.estimator(), repeat, fold)
        return estimator, {name: cells[self.cohort_rows] for name, cells in columns.items()}

    @cached_property
    def _words(self) -> SharedWords:
        assert self.shared is not None
        return SharedWords(self.shared, self.experiment)

    @cached_property
    def sharing(self) -> str:
        """A fingerprint of the other tasks' people, whose scans help to build a shared fold's vocabularies."""
        if self.shared is None:
            return ""
        files = feature_files(self.experiment, self.cohort.members)
        return digest([[*map(self._feature_mark, own)] for own in files], self.shared.strata.tolist())

    def forget_features(self) -> None:
        """Free their memory; they are read again if needed."""
        for data in (self, *self.parts):
            vars(data).pop("X", None)
            vars(data).pop("_words", None)

    def explain(self, fitted: Any, training: Training, stem: Path) -> list[Exhibit]:
        """Images with columns hold the very model of the images alone, which is explained there."""
        if self.parts:
            return []
        if isinstance(fitted, CorrectedClassifier | CorrectedRegressor):
            training = replace(training, X=fitted.corrected(training.X))
            fitted = fitted.estimator_
        y, bands = self.target.bands(training.y)
        explain = self.method.explain if self.classes else self.method.explain_outcome
        return explain(self.experiment, fitted, replace(training, y=y, classes=bands), stem)

    def _feature_mark(self, file: str) -> str:
        """In the store a file's name tells its content."""
        return Path(file).name if Path(file).is_relative_to(self.cohort.work_dir) else file_digest(file)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a fit depends on."""
        learning = {"classifier", "covariates", "harmonize", "inner_folds", "seed"}
        features = [[*map(self._feature_mark, files)] for files in feature_files(self.experiment, self.members)]
        return digest(
            (__version__, EVALUATOR_VERSION, self.method.version, self.method.model_dump()),
            (self.experiment.model_dump(), self.task, self.target.risk_columns),
            self.settings.model_dump(include=learning),
            [(m.participant_id, m.session_id, m.diagnosis, m.external) for m in self.members],
            (self.columns.to_dict("list"), features),
            [part.fingerprint for part in self.parts],
            (self.y.tolist(), self.groups.tolist()),
            code_versions(self.settings.classifier),
        )
