"""The pieces of a study's evaluation, each small enough for one job and cached by its content."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from nipype_adsig.files import digest, read_json, write_json
from nipype_adsig.learning.evaluation import evaluate
from nipype_adsig.learning.splits import Split, repeat_seed, shuffle_labels
from nipype_adsig.study.records import Cohort, Plan
from nipype_adsig.study.task_data import TaskData

FITS_A_JOB = 10


class EvaluationJob(BaseModel):
    """``rounds`` are repeats, or the numbers of label shuffles. With ``fold``, only that fold of them is run."""

    experiment: str
    task: str
    validation: Literal["cv", "external", "shuffled"]
    rounds: list[int] = [0]
    fold: int | None = None


def _batches(count: int, size: int) -> Iterator[list[int]]:
    return (list(range(start, min(start + size, count))) for start in range(0, count, size))


def evaluation_jobs(plan: Plan) -> Iterator[EvaluationJob]:
    """The same jobs whoever turns out to be usable, so that the graph is fixed before it runs."""
    settings = plan.settings
    for experiment, task in product([e for e in plan.experiments if not e.voters], plan.tasks):
        method = plan.method(experiment.method)
        size = FITS_A_JOB if settings.validation == "monte-carlo" else max(FITS_A_JOB // settings.folds, 1)
        size = 1 if method.trains_network() else size * 20 if method.baseline else size
        by_fold = method.trains_network() and settings.validation == "k-fold"
        folds: list[int | None] = [*range(settings.folds)] if by_fold else [None]
        for rounds, fold in product(_batches(plan.repeats(experiment), size), folds):
            yield EvaluationJob(experiment=experiment.name, task=task, validation="cv", rounds=rounds, fold=fold)
        for rounds in _batches(settings.permutations, size):
            yield EvaluationJob(experiment=experiment.name, task=task, validation="shuffled", rounds=rounds)
        if settings.test_column or settings.test_dataset:
            yield EvaluationJob(experiment=experiment.name, task=task, validation="external")


def forecasts(plan: Plan) -> list[str]:
    """What the methods that train for long expect to take."""
    settings, fits = plan.settings, Counter[str]()
    for job in evaluation_jobs(plan):
        one_fit = job.validation == "external" or job.fold is not None or settings.validation == "monte-carlo"
        fits[plan.experiment(job.experiment).method] += len(job.rounds) * (1 if one_fit else settings.folds)
    for experiment in plan.experiments:
        fits[experiment.method] += 0 if experiment.voters else len(plan.tasks)
    people = len({candidate.participant_id for candidate in plan.candidates})
    return [text for name, count in fits.items() if (text := plan.method(name).forecast(people, count, settings))]


def _round(data: TaskData, job: EvaluationJob, number: int) -> tuple[np.ndarray, dict[int, Split]]:
    """The round's labels, and its splits by fold number."""
    y = data.y.copy()
    if job.validation == "external":
        return y, {0: (data.training, data.external)} if len(data.external) else {}
    if job.validation == "shuffled":
        seed = repeat_seed(data.cohort.settings.seed + 1, number)
        y[data.training] = shuffle_labels(y[data.training], data.people[data.training], seed)
    splits = data.outer_splits(y, 0 if job.validation == "shuffled" else number)
    return y, {fold: split for fold, split in enumerate(splits) if job.fold in (None, fold)}


def run_evaluation(cohort: Cohort, job: EvaluationJob) -> list[str]:
    """Write each round's held-out predictions unless they exist, and return the files."""
    if job.task not in cohort.tasks:
        return []
    data = TaskData(cohort, job.task, cohort.experiment(job.experiment))
    fingerprint, files = data.fingerprint(), []
    for number in job.rounds:
        y, splits = _round(data, job, number)
        if not splits:
            continue
        tested = {fold: test.tolist() for fold, (_, test) in splits.items()}
        file = cohort.work_dir / "folds" / f"{digest(fingerprint, job.validation, number, y.tolist(), tested)}.json"
        if not file.exists():
            table = evaluate(data.estimator(), data.X, y, data.people, data.classes, list(splits.values()))
            table["fold"] = np.array(list(splits))[table["fold"]]
            table["session_id"] = [data.members[row].session_id for row in table["row"]]
            table = table.assign(experiment=job.experiment, task=job.task, validation=job.validation, repeat=number)
            write_json(file, {"data": table.to_dict("list")})
        files.append(str(file))
    return files


def read_predictions(file: str | Path) -> pd.DataFrame:
    return pd.DataFrame(**read_json(file))
