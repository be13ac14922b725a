"""Whether the groups differ in something other than the disease, and how scores vary with it."""

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nipype_adsig.core.target import in_order
from nipype_adsig.learning.encoders import Columns
from nipype_adsig.learning.evaluation import cross_validate
from nipype_adsig.learning.scores.statistics import group_test
from nipype_adsig.study.cohort.people import SITE, people_table
from nipype_adsig.study.evaluation.results import Runs
from nipype_adsig.study.evaluation.task_data import TaskRows
from nipype_adsig.study.records import PROTOCOL, Cohort, Member
from nipype_adsig.tables.columns.roles import same_column

_SHOWN = {"age": "age", "education": "education", "sex": "sex", SITE: "site", PROTOCOL: "protocol"}
SIGNIFICANCE = 0.05


def first_visits(cohort: Cohort) -> list[Member]:
    """Of the training people."""
    return list({m.participant_id: m for m in reversed(cohort.members) if not m.external}.values())


def diagnosis_groups(cohort: Cohort) -> list[str]:
    return in_order((member.diagnosis for member in first_visits(cohort)), cohort.targets)


def heading(diagnosis: str) -> str:
    """A class's column in a table by diagnosis, where a class named "test" must not take the place of the tests."""
    taken = ("variable", "missing", "test", "p", "p_holm", "modality", "measure", "meaning", "differs")
    return f"{diagnosis} (class)" if diagnosis in taken else diagnosis


def level_counts(values: pd.Series) -> str:
    return ", ".join(f"{level}: {n}" for level, n in values.value_counts().sort_index().items())


def demographic_table(cohort: Cohort) -> pd.DataFrame:
    """The training people at their first visit, by diagnosis."""
    first = first_visits(cohort)
    table = people_table(cohort, first)
    diagnosis = np.array([member.diagnosis for member in first])
    groups = diagnosis_groups(cohort)
    rows: list[dict[str, object]] = [{"variable": "people"} | {heading(n): str((diagnosis == n).sum()) for n in groups}]
    shown = dict(_SHOWN)
    outcome = cohort.settings.outcome
    if outcome and not any(same_column(outcome, name) for name in _SHOWN):
        table[outcome], shown[outcome] = [member.outcome for member in first], outcome
    for column, title in shown.items():
        if column not in table:
            continue
        values = table[column].astype(object) if column == "sex" else table[column]
        cells = {}
        for name in groups:
            own = values[diagnosis == name].dropna()
            if pd.api.types.is_numeric_dtype(values):
                cells[heading(name)] = f"{own.mean():.1f} ± {own.std():.1f}" if len(own) > 1 else "n/a"
            else:
                cells[heading(name)] = level_counts(own)
        test, p = group_test(values, diagnosis)
        rows.append({"variable": title} | cells | {"missing": str(values.isna().sum()), "test": test, "p": p})
    return pd.DataFrame(rows, columns=["variable", *map(heading, groups), "missing", "test", "p"])


def _predicts_alone(data: TaskRows, column: str, folds: int, seed: int) -> dict[str, object]:
    target = data.target
    table = data.table.iloc[data.training]
    y = data.y[data.training]
    people = data.person_keys[data.training]
    estimator = make_pipeline(Columns([column]), StandardScaler(), target.plain_estimator())
    predictions = cross_validate(estimator, table, y, people, target, min(folds, target.most_folds(y, people)), 1, seed)
    scores = target.summary(target.held_out(predictions))
    first = np.unique(people, return_index=True)[1]
    p = target.association(table[column].iloc[first], y[first])
    return scores | {"p": p, "predicts": bool(scores[target.unitless_score] > target.chance and p < SIGNIFICANCE)}


def confound_table(cohort: Cohort) -> pd.DataFrame:
    """How well age, site or protocol alone predicts each task's label in cross-validation."""
    rows = []
    for task in cohort.tasks:
        data = TaskRows(cohort, task)
        for column, values in data.table.iloc[data.training].filter(["age", SITE, PROTOCOL]).items():
            if values.nunique() > 1 and not same_column(column, task):
                scores = _predicts_alone(data, column, cohort.settings.folds, cohort.settings.seed)
                rows.append({"task": task, "variable": _SHOWN[column]} | scores)
    score = data.target.unitless_score
    return pd.DataFrame(rows, columns=["task", "variable", score, f"{score}_low", f"{score}_high", "p", "predicts"])


def subgroup_table(cohort: Cohort, runs: Runs) -> pd.DataFrame:
    """Scores by sex, site and protocol."""
    tasks = {task: TaskRows(cohort, task) for task in cohort.tasks}
    rows = []
    for (name, task, validation), run in runs.items():
        for column, values in tasks[task].table.filter(["sex", SITE, PROTOCOL]).items():
            if validation == "shuffled" or values.nunique() < 2:
                continue
            for level, part in run.groupby(values.to_numpy()[run["row"]]):
                row = {"experiment": name, "task": task, "validation": validation, "by": _SHOWN[column]}
                row |= {"group": str(level), "n": part["participant_id"].nunique()}
                rows.append(row | tasks[task].target.subgroup_scores(part))
    return pd.DataFrame(rows)
