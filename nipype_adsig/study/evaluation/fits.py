"""Running a study's fits, and finding their results in the store."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_adsig.allocation import is_own_process
from nipype_adsig.files import read_json, write_json
from nipype_adsig.learning.evaluation import evaluate
from nipype_adsig.learning.own.storage import UnsavableError
from nipype_adsig.learning.splits import Split, repeat_seed, shuffle_labels
from nipype_adsig.study.evaluation.jobs import FitJob, fit_jobs
from nipype_adsig.study.evaluation.task_data import TaskData
from nipype_adsig.study.models.model import load_model, model_file, store_model
from nipype_adsig.study.records import Cohort
from nipype_adsig.study.store import make_once

_UNSAVED_FILE = "unsaved.json"


def _round(data: TaskData, job: FitJob, number: int) -> tuple[np.ndarray, dict[int, Split]]:
    """The round's labels, and its splits by fold number."""
    y = data.y.copy()
    if job.kind == "shuffled":
        seed = repeat_seed(data.cohort.settings.seed + 1, number)
        rows = data.training
        y[rows] = shuffle_labels(y[rows], data.person_keys[rows], seed, data.groups[rows])
    splits = data.outer_splits(y, 0 if job.kind == "shuffled" else number)
    return y, {fold: split for fold, split in enumerate(splits) if job.fold in (None, fold)}


def _write_predictions(table: pd.DataFrame, data: TaskData, job: FitJob, number: int, file: Path) -> None:
    table["session_id"] = [data.members[row].session_id for row in table["row"]]
    table = table.assign(experiment=job.experiment, task=job.task, validation=job.kind, repeat=number)
    write_json(file, {"data": table.to_dict("list")})


def _cross_validate(data: TaskData, job: FitJob, number: int, file: Path) -> None:
    y, splits = _round(data, job, number)
    is_shared = job.kind == "cv" and data.shared_splits(y, number) is not None
    tables = []
    for fold, split in splits.items():
        estimator, words = data.with_shared_words(number, fold) if is_shared else (data.estimator(), {})
        table = evaluate(estimator, data.X.assign(**words), y, data.people, data.target, [split], data.groups)
        tables.append(table.assign(fold=fold))
    _write_predictions(pd.concat(tables, ignore_index=True), data, job, number, file)


def _train(data: TaskData, job: FitJob, number: int, file: Path) -> None:
    """An estimator that no model file can hold leaves the reason in the model's place, and the study goes on."""
    try:
        store_model(data, file)
    except UnsavableError as error:
        write_json(file.with_name(_UNSAVED_FILE), str(error))


def _classify_external(data: TaskData, job: FitJob, number: int, file: Path) -> None:
    """The test set is scored by the very model that the study saves."""
    rows = data.external
    if (model := model_file(data)).exists():
        table = data.target.answers(load_model(model).estimator, data.X.iloc[rows])
        truth = data.target.truth_columns(data.y[rows])
        table = table.assign(row=rows, participant_id=data.people[rows], **truth, fold=0, fit_seconds=0.0)
    else:  # It could not be saved, so the same fit is made again.
        split = (data.training, rows)
        table = evaluate(data.estimator(), data.X, data.y, data.people, data.target, [split], data.groups)
    _write_predictions(table, data, job, number, file)


_RUNNERS = {"cv": _cross_validate, "shuffled": _cross_validate, "model": _train, "external": _classify_external}


class Fits:
    """Where a cohort's jobs leave their results in the store, and running them."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self._views: dict[tuple[str, str], TaskData] = {}
        self._model_files: dict[TaskData, Path] = {}
        self._latest: TaskData | None = None

    def _data(self, job: FitJob) -> TaskData:
        key = (job.experiment, job.task)
        if key not in self._views:
            self._views[key] = TaskData(self.cohort, job.task, self.cohort.experiment(job.experiment))
        if self._latest and self._latest is not self._views[key]:  # Jobs come in order, and their features are large.
            self._latest.forget_features()
        self._latest = self._views[key]
        return self._latest

    def files(self, job: FitJob) -> list[Path]:
        """A model, or each round's held-out predictions; none if the cohort no longer allows the job."""
        if job.task not in self.cohort.tasks:
            return []
        data = self._data(job)
        if job.kind == "model":
            if data not in self._model_files:
                self._model_files[data] = model_file(data)
            model = self._model_files[data]
            unsaved = model.with_name(_UNSAVED_FILE)
            return [unsaved if unsaved.exists() else model]
        if job.kind == "external" and not len(data.external):
            return []
        sources = (data.fingerprint, data.splitting, data.sharing, job.kind, job.fold)
        return [self.cohort.store.path("folds", sources, number, suffix=".json") for number in job.rounds]

    def missing(self) -> list[FitJob]:
        return [job for job in fit_jobs(self.cohort) if not all(file.exists() for file in self.files(job))]

    def run(self, job: FitJob) -> list[Path]:
        """Make the job's files that are missing, and return them all."""
        for number, file in zip(job.rounds, self.files(job), strict=False):
            make_once(file, partial(_RUNNERS[job.kind], self._data(job), job, number))
        return self.files(job)

    def predictions(self) -> Iterator[pd.DataFrame]:
        files = (file for job in fit_jobs(self.cohort) if job.kind != "model" for file in self.files(job))
        return (pd.DataFrame(**read_json(file)) for file in files)

    def _trained(self) -> list[Path]:
        return [file for job in fit_jobs(self.cohort) if job.kind == "model" for file in self.files(job)]

    def models(self) -> list[Path]:
        return [file for file in self._trained() if file.name != _UNSAVED_FILE]

    def unsaved(self) -> list[str]:
        """Return each reason for which a model could not be saved."""
        return list(dict.fromkeys(read_json(file) for file in self._trained() if file.name == _UNSAVED_FILE))


@lru_cache(maxsize=1)
def _latest_fits(cohort_json: bytes) -> Fits:
    return Fits(Cohort.model_validate_json(cohort_json))


def read_fits(cohort_file: str) -> Fits:
    """A worker keeps the features for its next job. A host's process, which may live for days, does not."""
    return _latest_fits(Path(cohort_file).read_bytes()) if is_own_process() else Fits(Cohort.read(cohort_file))
