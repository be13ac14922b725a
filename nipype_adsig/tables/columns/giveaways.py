"""Recognising the columns that give an outcome or a conversion away."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nipype_adsig.core.columns import Role
from nipype_adsig.settings import Settings
from nipype_adsig.tables.cells import words
from nipype_adsig.tables.columns.hindsight import is_later, later_in_series, tells_course
from nipype_adsig.tables.columns.measure_names import overlap
from nipype_adsig.tables.columns.reading import person_column, person_columns
from nipype_adsig.tables.columns.recoding import SOME_LEVELS
from nipype_adsig.tables.columns.roles import role_of, same_column
from nipype_adsig.tables.columns.score_names import score_of
from nipype_adsig.tables.io import column_key

# Rank correlations: of the outcome in other units, and of a version of it that is named for it.
SAME_ORDER, NAMESAKE_ORDER = 0.995, 0.8
FEWEST_ROWS = 12
# Columns that leave less of the outcome's variance than this add up to it, but for rounding.
UNEXPLAINED, MOST_TERMS, MOST_LEFT_OUT = 0.002, 200, 4
_BIRTH = {"birth", "birthyear", "born", "dob", "yob", "ptdobyy", "birthyr"}


def _bins(column: pd.Series, outcome: pd.Series) -> bool:
    """Whether a column of few values cuts the outcome into ranges."""
    if not 1 < column.nunique() <= min(SOME_LEVELS, len(column) / 5) or column.value_counts().nlargest(2).min() < 3:
        return False
    ranges = outcome.groupby(column.to_numpy()).agg(["min", "max"]).sort_values(["min", "max"]).to_numpy()
    return bool((ranges[1:, 0] > ranges[:-1, 1]).all())


def _restates(name: str, column: pd.Series, outcome: pd.Series) -> bool:
    known = column.notna() & outcome.notna()
    column, outcome, own = column[known], outcome[known], str(outcome.name)
    if same_column(name, own) or (len(column) >= FEWEST_ROWS and _bins(column, outcome)):
        return True
    if len(column) < FEWEST_ROWS or not pd.api.types.is_numeric_dtype(column) or column.nunique() < 2:
        return False
    namesake = words(own) <= words(name) and column_key(own) in column_key(name)
    namesake |= same_column(own, "age") and bool(words(name) & (_BIRTH | {"age"}))
    order = abs(np.corrcoef(column.rank(), outcome.rank())[0, 1]) if outcome.nunique() > 1 else 0
    return bool(order >= (NAMESAKE_ORDER if namesake else SAME_ORDER))


def _is_named_as_part(name: str, outcome: str) -> bool:
    """An item of the outcome's test, or a side or part of its structure. A baseline may predict a later value."""
    if role_of(name) != role_of(outcome) or (is_later(outcome) and not is_later(name)):
        return False
    if role_of(name) == Role.BRAIN_MEASURE:
        return overlap(name, outcome)
    score, total = score_of(name), score_of(outcome)
    return bool(score and total and score.instrument and score.instrument == total.instrument)


def _parts(columns: Mapping[str, pd.Series], outcome: pd.Series) -> set[str]:
    """The columns of which the outcome is a weighted sum, a product or a ratio, whatever their names."""
    table = pd.DataFrame({name: column for name, column in columns.items() if column.dtype == float}, outcome.index)
    scales: list[tuple[Any, Any]] = [(table, outcome)]
    if outcome.min() > 0:
        scales.append((np.log(table.loc[:, table.min() > 0]), np.log(outcome)))
    found = set[str]()
    for values, truth in scales:
        terms = _terms(values, truth)
        # A total hides the columns that add up to it.
        found |= terms.union(*(_terms(values.drop(columns=name), truth) for name in sorted(terms)[:MOST_LEFT_OUT]))
    return found


def _terms(table: pd.DataFrame, outcome: pd.Series) -> set[str]:
    """The columns of which the outcome is a weighted sum."""
    table = table.loc[outcome.notna()]
    table = table.loc[:, (table.notna().mean() > 0.8) & (table.std() > 0)]
    if table.empty or not outcome.std() > 0:
        return set()
    table = (table - table.mean()) / table.std()
    truth = (outcome[table.index] - outcome.mean()) / outcome.std()
    closest = (truth @ table.fillna(0)).abs().nlargest(min(MOST_TERMS, len(table) // 3)).index
    # The more columns, the fewer rows are complete, so the closest few are tried first.
    for count in sorted({min(count, len(closest)) for count in (4, 16, 64, MOST_TERMS)}):
        rows = table[closest[:count]].dropna()
        spare = len(rows) - count - 1
        if spare < FEWEST_ROWS:
            break
        design = (rows - rows.mean()).to_numpy()
        target = (truth[rows.index] - truth[rows.index].mean()).to_numpy()
        weights = np.linalg.lstsq(design, target, rcond=1e-6)[0]
        if np.sum((target - design @ weights) ** 2) / spare < UNEXPLAINED * target.var():
            return set(rows.columns[np.abs(weights) > 0.03])
    return set()


def giveaways(cells: pd.DataFrame, names: Sequence[str], settings: Settings) -> list[str]:
    """Those of the columns that restate the study's outcome or are parts of it, or that tell what came later."""
    if not names or not (settings.outcome or settings.transition):
        return []
    columns = person_columns(cells, dict.fromkeys(names, "the study's columns"))
    if not settings.outcome:
        later = later_in_series(cells.columns)
        return [name for name, column in columns.items() if name in later or is_later(name) or tells_course(column)]
    outcome = person_column(cells, settings.outcome, "--outcome").rename(settings.outcome)
    found = {name for name, column in columns.items() if _restates(name, column, outcome)}
    found |= _parts({name: column for name, column in columns.items() if name not in found}, outcome)
    return [name for name in columns if name in found or _is_named_as_part(name, settings.outcome)]
