"""The fits of a study in pieces, each small enough for one job."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Literal

from pydantic import BaseModel

from nipype_adsig.study.records import Plan

FITS_A_JOB = 10


class FitJob(BaseModel):
    """``rounds`` are repeats, or the numbers of label shuffles. With ``fold``, only that fold of them is run."""

    experiment: str
    task: str
    kind: Literal["cv", "external", "shuffled", "model"]
    rounds: list[int] = [0]
    fold: int | None = None
    fits: int = 1


def _batches(count: int, size: int) -> Iterator[list[int]]:
    return (list(range(start, min(start + size, count))) for start in range(0, count, size))


def fit_jobs(plan: Plan) -> Iterator[FitJob]:
    """The same jobs whoever turns out to be usable, so that the graph is fixed before it runs."""
    settings = plan.settings
    fitted = list(product([e for e in plan.experiments if not e.voters], plan.tasks))
    per_round = 1 if settings.validation == "monte-carlo" else settings.folds
    for experiment, task in fitted:
        method = plan.method(experiment.method)
        name = experiment.name
        size = 1 if method.trains_network() else max(FITS_A_JOB // per_round, 1) * (20 if method.baseline else 1)
        by_fold = method.trains_network() and settings.validation == "k-fold"
        folds: list[int | None] = [*range(settings.folds)] if by_fold else [None]
        for rounds, fold in product(_batches(plan.repeats(experiment), size), folds):
            fits = 1 if by_fold else len(rounds) * per_round
            yield FitJob(experiment=name, task=task, kind="cv", rounds=rounds, fold=fold, fits=fits)
        for rounds in _batches(settings.permutations, size):
            yield FitJob(experiment=name, task=task, kind="shuffled", rounds=rounds, fits=len(rounds) * per_round)
    yield from (FitJob(experiment=experiment.name, task=task, kind="model") for experiment, task in fitted)
    if settings.test_column or settings.test_dataset:
        yield from (FitJob(experiment=experiment.name, task=task, kind="external") for experiment, task in fitted)


def forecasts(plan: Plan) -> list[str]:
    """What the methods that train for long expect to take."""
    fits = Counter[str]()
    people = len({candidate.participant_id for candidate in plan.candidates})
    for job in fit_jobs(plan):
        if job.kind != "external":  # It applies the saved model.
            fits[plan.experiment(job.experiment).method] += job.fits
    return [text for name, count in fits.items() if (text := plan.method(name).forecast(people, count, plan.settings))]
