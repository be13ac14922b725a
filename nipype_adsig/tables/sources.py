"""Reading a table whose rows are tied to people, and perhaps to their visits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nipype_adsig.core.visit_columns import DATE_COLUMNS, DATE_PARTS, DAY_COLUMNS, ID_COLUMNS, SESSION_COLUMNS
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings
from nipype_adsig.tables.cells import category_key, typed_column, words
from nipype_adsig.tables.cleaning import clean_cells, listed
from nipype_adsig.tables.columns.roles import USUAL_NAMES
from nipype_adsig.tables.io import MOST_ROWS, column_key, matching_columns, named_column, read_table
from nipype_adsig.tables.people.dates import dates_from_parts, read_dates
from nipype_adsig.tables.people.ids import People
from nipype_adsig.tables.people.timepoints import DAYS, Timepoint, roster_number, timepoint
from nipype_adsig.tables.people.visit_ids import Split, possible_splits, split_id
from nipype_adsig.tables.summary_rows import summary_lines

_UNIT_WORDS = {
    "d": {"day", "days", "delay", "naccfdys"},
    "w": {"week", "weeks"},
    "m": {"month", "months"},
    "y": {"year", "years"},
}
_RELATIVES = {"twin", "twins", "zygosity", "family", "fam", "pair", "sib", "sibling", "mz", "dz"}


@dataclass
class Source:
    """``ids`` name people, and ``codes`` are each row's names for its visit, the most telling first."""

    name: str
    table: pd.DataFrame
    ids: pd.Series
    codes: list[tuple[str, ...]]
    session_column: str | None = None
    date_column: str | None = None
    day_column: str | None = None
    date_order: str | None = None
    notes: list[str] = field(default_factory=list)
    unscanned: set[int] = field(default_factory=set)  # The rows whose brain measures were of another visit.

    def rows_by_person(self, people: People) -> dict[str | None, list[int]]:
        rows = defaultdict(list)
        for row, text in enumerate(self.ids):
            rows[people.find(text, self.name) if isinstance(text, str) else None].append(row)
        return rows

    def where(self, column: str | None) -> str:
        return f"{self.name}, column {column!r}"

    @property
    def _date_parts(self) -> list[str]:
        """The columns of year, month and day, if the column of dates is the first of such three."""
        found = (matching_columns(self.table, names) for names in DATE_PARTS)
        return next((parts for parts in found if len(parts) == 3 and parts[0] == self.date_column), [])

    def find_times(self, named: str | None = None) -> None:
        """Settle the columns of dates and of time since entry. One that the user named is the only one."""
        if named and (_unit(self.table, named) or self.table[named].str.fullmatch(r"(ses-)?d\d+", na=True).all()):
            self.day_column = named
        elif named:
            self.date_column = named
        else:
            split = [names[0] for names in DATE_PARTS if len(matching_columns(self.table, names)) == 3]
            years = [name for name in matching_columns(self.table, split) if not _unit(self.table, name)]
            self.date_column = filled_column(self.table, [*DATE_COLUMNS, *years])
            self.day_column = self.day_column or filled_column(self.table, DAY_COLUMNS)

    # Read only on demand: dates that nothing needs should not have a table refused.
    @cached_property
    def dates(self) -> list[date | None]:
        if self._date_parts:
            return dates_from_parts(self.table[self._date_parts].to_numpy())
        cells = self.table[self.date_column] if self.date_column else [None] * len(self.table)
        return read_dates(cells, self.where(self.date_column), self.date_order)

    @cached_property
    def days(self) -> list[float | None]:
        """Days since entry."""
        if not self.day_column:
            return [None] * len(self.table)
        cells = self.table[self.day_column].map(lambda text: re.sub(r"(?i)^(ses-)?d", "", text), na_action="ignore")
        if (days := typed_column(cells, self.name)).dtype != float:
            raise InputError(f"{self.where(self.day_column)}: {cells.dropna().iloc[0]!r} is not a number of days")
        scale = DAYS[_unit(self.table, self.day_column) or "d"]
        return [None if np.isnan(day) else day * scale for day in days]

    def timepoint(self, code: str, person: str) -> Timepoint:
        return timepoint(code, roster_number(person, column_key(self.session_column or "").startswith("viscode")))

    def without_times(self) -> Self:
        return replace(self, date_column=None, day_column=None)


def filled_column(table: pd.DataFrame, names: Iterable[str]) -> str | None:
    """The first column by one of these names that has anything in it."""
    return next((column for column in matching_columns(table, names) if table[column].notna().any()), None)


def _column(table: pd.DataFrame, given: str | None, usual: Sequence[str], path: Path, option: str) -> str | None:
    return named_column(table, given, path, option) if given else filled_column(table, usual)


def _unit(table: pd.DataFrame, column: str) -> str | None:
    """The unit in which a column counts the time since entry. Excel's dates and the calendar's years are larger."""
    for unit, names in _UNIT_WORDS.items():
        count = r"-?1?\d{1,4}([.,]\d+)?" if unit == "d" else r"-?\d{1,3}([.,]\d+)?"
        if words(column) & names and table[column].dropna().str.fullmatch(count).all():
            return unit
    return None


def _could_be_visits(parts: Split, table: pd.DataFrame) -> bool:
    """Rows that differ in sex, or grow younger, or are said to be relatives, are of different people."""
    people, visits = (pd.Series(part, table.index) for part in zip(*parts, strict=True))
    # A column such as family_id lists relatives, and family_history does not.
    listed_as_relatives = any(set() < words(name) - {"id"} <= _RELATIVES for name in table.columns)
    bare = visits.str.fullmatch(r"\d*|[A-Za-z]").all()
    if bare and (listed_as_relatives or any(words(person) & _RELATIVES for person in set(people))):
        return False
    repeated = people.duplicated(keep=False)
    table = table[repeated].loc[visits[repeated].str.zfill(12).sort_values(kind="stable").index]
    for name in matching_columns(table, USUAL_NAMES["sex"])[:1]:
        if (table[name].map(category_key, na_action="ignore").groupby(people).nunique() > 1).mean() > 0.1:
            return False
    for name in matching_columns(table, USUAL_NAMES["age"])[:1]:
        steps = pd.to_numeric(table[name].str.replace(",", "."), errors="coerce").groupby(people).diff().dropna()
        twins = len(steps) and (steps == 0).all() and set(visits.str.casefold()) == {"a", "b"}
        if twins or (steps.abs() > 25).any() or ((steps < 0).mean() > 0.2 and visits.str.fullmatch(r"\D?\d*").all()):
            return False
    return True


def people_and_visits(ids: pd.Series, table: pd.DataFrame, sessions: str | None, people: People | None) -> Split:
    """Each id's person, and its visit if it names one. The other columns, or the dataset's people, settle doubts."""
    plain = [split_id(text) for text in ids]
    if people:
        ways = [plain, *reversed(possible_splits(ids.tolist(), by_shape=False))]
        return max(ways, key=lambda parts: sum(people.knows(person) for person, _ in parts))
    for parts in possible_splits(ids.tolist()):
        # Beside a column of sessions, an ending names a visit only if it changes with the session.
        visits = set(zip([person for person, _ in parts], table[sessions], strict=True)) if sessions else set(parts)
        if len(visits) >= 0.9 * len(set(parts)) and _could_be_visits(parts, table):
            return parts
    return plain


def _codes(table: pd.DataFrame, sessions: str | None, in_ids: Sequence[str]) -> list[tuple[str, ...]]:
    if sessions:  # Folders may be named by either of ADNI's two codes.
        names = [sessions, *(matching_columns(table, ["viscode"]) if column_key(sessions) == "viscode2" else ())]
        return [tuple(code for code in row if isinstance(code, str)) for row in table[names].to_numpy()]
    for name in matching_columns(table, ID_COLUMNS):  # Such as OASIS's session label beside the person's id.
        in_ids = in_ids if any(in_ids) else [split_id(text)[1] for text in table[name].fillna("")]
    return [(code,) if code else () for code in in_ids]


def read_source(path: Path, settings: Settings, people: People | None = None, most_rows: int = MOST_ROWS) -> Source:
    """``people`` are the dataset's, if the table is about one; they settle whether P01_2 is a visit of P01."""
    table = read_table(path, [settings.id_column] if settings.id_column else ID_COLUMNS, most_rows=most_rows)
    table = table[table.notna().any(axis=1)]
    if not len(table):
        raise InputError(f"{path} has a header and no rows")
    id_column = _column(table, settings.id_column, ID_COLUMNS, path, "--id-column")
    if id_column is None:
        raise InputError(f"{path} has no column of ids such as participant_id; name it with --id-column")
    summaries = summary_lines(table, id_column)
    titles = [f"line {line} ({table.loc[line].dropna().iloc[0]})" for line in summaries]
    table = table.drop(index=summaries)
    if not len(table):
        raise InputError(f"{path} has only totals and means, and no row of a person")
    if (ids := table.pop(id_column)).isna().any():
        raise InputError(f"{path}, line {ids.index[ids.isna()][0]}: the row has no {id_column}")
    table, notes = clean_cells(table, path.name, settings)
    if titles:
        notes.append(f"{path.name}: left out, as totals, means or units and no person: {listed(titles)}.")

    by_date = settings.date_column
    sessions = None if by_date else _column(table, settings.session_column, SESSION_COLUMNS, path, "--session-column")
    days = None
    if sessions and _unit(table, sessions) == "d":
        sessions, days = None, sessions

    parts = people_and_visits(ids, table, sessions, people)
    persons = pd.Series([person for person, _ in parts], ids.index, object, ids.name)
    if persons.nunique() < ids.nunique():
        line = persons.index[persons.duplicated(keep=False) & (persons != ids)][0]
        notes.append(
            f"{path.name}: its ids name visits, as {ids[line]} is one of {persons[line]}; "
            f"{ids.nunique()} ids are {persons.nunique()} people."
        )
    elif parts == [split_id(text) for text in ids] and not people:
        persons = ids  # Results keep the ids as written wherever that joins or parts nobody.
    codes = _codes(table, sessions, [visit for _, visit in parts])
    if by_date:
        codes = [()] * len(table)
    source = Source(str(path), table, persons, codes, sessions, None, days, settings.date_order, notes)
    source.find_times(by_date and named_column(table, by_date, path, "--date-column"))
    return source


def own_tables(settings: Settings) -> Settings:
    """The options that name columns are about another table than this one."""
    return settings.model_copy(update=dict.fromkeys(("id_column", "session_column", "date_column")))


def sessions_source(root: Path, settings: Settings) -> Source | None:
    """The people's sessions files as one table."""
    paths = sorted(root.glob("sub-*/sub-*_sessions.tsv"))
    if not paths:
        return read_source(root / "sessions.tsv", own_tables(settings)) if (root / "sessions.tsv").exists() else None
    tables = []
    for path in paths:
        table = read_table(path, ["session_id"])
        table = table.rename(columns={named_column(table, "session_id", path, "BIDS needs it"): "session_id"})
        tables.append(table.assign(participant_id=path.parent.name))
    table = pd.concat(tables, ignore_index=True).astype(object)
    ids = table.pop("participant_id")
    table, notes = clean_cells(table, "the sessions files", settings)
    name = f"{root}/sub-*/*_sessions.tsv"
    source = Source(
        name, table, ids, _codes(table, "session_id", ()), "session_id", None, None, settings.date_order, notes
    )
    source.find_times()
    return source
