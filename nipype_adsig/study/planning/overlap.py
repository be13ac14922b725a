"""Whether the classes have enough in common, in age and site, for a correction to part those from the diagnosis."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from nipype_adsig.core.target import Target
from nipype_adsig.learning.scores.statistics import group_test
from nipype_adsig.settings import Settings
from nipype_adsig.study.records import PROTOCOL
from nipype_adsig.tables.columns.choice import class_codes
from nipype_adsig.tables.columns.reading import person_column
from nipype_adsig.tables.people.visits import Visit

NOT_GIVEN = "not given"
# Below this share, a correction rests on a handful of people and on a straight line carried across the gap.
LEAST_OVERLAP = 1 / 6
# A gap in the classes' shares of missing values lets about that share of a covariate's effect through.
WIDEST_MISSING_GAP = 0.2
# A handful of people may fall apart by chance, and their score's interval shows how little it means.
_BEYOND_CHANCE = 0.01


def overlap(values: pd.Series, second: np.ndarray) -> float:
    """The common support of two classes, as a share of the smaller one.

    It counts the people whom the best cut in a number, or the best sorting of categories, puts in the wrong class.

    >>> overlap(pd.Series([60, 65, 72, 70, 75, 80, 85]), np.arange(7) > 2)
    0.3333333333333333
    """
    counts = pd.crosstab(values.to_numpy(), second).to_numpy()
    sizes = counts.sum(axis=0)
    if not pd.api.types.is_numeric_dtype(values):
        return float(counts.min(axis=1).sum() / sizes.min())
    below = counts.cumsum(axis=0)
    return float((below + (sizes - below)[:, ::-1]).min() / sizes.min())


def missing_by_class(values: pd.Series, classes: np.ndarray) -> bool:
    """Whether the values are missing much more often in one class than in another."""
    missing = values.isna()
    shares = missing.groupby(classes).mean()
    return (
        shares.max() - shares.min() >= WIDEST_MISSING_GAP and group_test(missing.map(str), classes)[1] < _BEYOND_CHANCE
    )


def _confounds(cells: pd.DataFrame, settings: Settings) -> Iterator[tuple[str, pd.Series, str]]:
    """Each column that is corrected for: its name, its values, and the option that turns the correction off."""
    for name in settings.covariates:
        if not (settings.match and name.casefold() in ("age", "sex")):
            yield name, person_column(cells, name, "--covariates"), "--covariates none"
    if site := settings.harmonize_column:
        yield site, person_column(cells, site, "--harmonize", text=True).fillna(NOT_GIVEN), "--harmonize none"
    if PROTOCOL in cells and settings.harmonize == settings.harmonize_column:
        yield "protocol", cells[PROTOCOL].fillna(NOT_GIVEN), "--harmonize none"


def _why_inseparable(name: str, values: pd.Series, classes: np.ndarray) -> str | None:
    if len(set(classes)) < 2:
        return None
    first, second = np.unique(classes)
    if missing_by_class(values, classes):
        missing = values.isna().groupby(classes).agg(["sum", "size"])
        counts = " and ".join(f"{row['sum']} of {row['size']} {own}" for own, row in missing.iterrows())
        return f"{name} is missing for {counts}, so one class would be corrected and the other not. Fill it in"
    known = values.notna().to_numpy()
    if len(set(classes[known])) < 2 or overlap(values[known], classes[known] == second) >= LEAST_OVERLAP:
        return None
    if not group_test(values, classes)[1] < _BEYOND_CHANCE:  # Last, since its library is slow to load.
        return None
    return (
        f"{first} and {second} hardly overlap in {name}, so {name} and diagnosis cannot be told apart, and no "
        f"correction can part them. Add people of both classes who are alike in {name}"
    )


def _classes(task: str, visits: Sequence[Visit], settings: Settings) -> tuple[list[str], np.ndarray]:
    """The names of the classes, and each visit's place among them or -1. An outcome is cut at its median."""
    if not settings.outcome:
        target = Target(task, settings.target_kind)
        return target.groups, target.encode(visit.diagnosis for visit in visits)
    codes = class_codes(visits, settings)
    return [f"low {task}", f"high {task}"], codes[0] if codes else np.full(len(visits), -1)


def inseparable_confound(task: str, visits: Sequence[Visit], settings: Settings) -> str | None:
    """Say why the task can have no corrected score, if so. Each training person counts once."""
    training = [visit for visit in visits if not visit.external]
    cells = pd.DataFrame([visit.cells for visit in visits], dtype=object)
    classes, labels = _classes(task, visits, settings)
    first = {visit.participant_id: visit for visit in reversed(training)}
    counted = np.array([first.get(visit.participant_id) is visit for visit in visits])
    for name, values, off in _confounds(cells, settings):
        for pair in combinations(range(len(classes)), 2):
            rows = counted & np.isin(labels, pair)
            if reason := _why_inseparable(name, values[rows], np.array(classes)[labels[rows]]):
                return f"{task}: {reason}, or give {off} for an uncorrected score, which may reflect {name} alone"
    return None
