"""A table of features, a row a visit."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import pandas as pd

from nipype_adsig.dataset.diagnoses import find_label_column, map_diagnoses
from nipype_adsig.dataset.ids import person_key, session_order
from nipype_adsig.dataset.labels import Labelled
from nipype_adsig.dataset.tables import named_column
from nipype_adsig.dataset.visits import Source, Visit, parse_day, read_source
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings

MOST_ROWS, MOST_COLUMNS, MOST_LEVELS = 20_000, 20_000, 20


def _person(text: str) -> str:
    """No folder name has to be matched here, so 01-002 and 10-02 keep their parts and stay two people."""
    key = person_key(text)
    in_parts = re.search(r"\d[\W_]\d", text.removesuffix(".0")) and not key.startswith("oasis")
    return re.sub(r"[\W_]+", "-", text.casefold()) if in_parts else key


def read_rows(path: Path, settings: Settings) -> tuple[Source, list[Visit]]:
    """Ids that differ only in spelling, as OAS1_0061_MR1 and OAS1_0061_MR2 do, are one person."""
    source = read_source(path, settings.id_column, settings.session_column)
    if len(source.table) > MOST_ROWS or source.table.shape[1] > MOST_COLUMNS:
        raise InputError(f"{path} is past the limit of {MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns")
    keys = source.ids.map(_person)
    people, repeated, seen = source.ids.groupby(keys).transform("first"), keys.duplicated(keep=False), Counter[str]()
    visits = []
    for line, row in zip(source.table.index, source.table.to_dict("records"), strict=True):
        cells = {str(name): value for name, value in row.items() if isinstance(value, str)}
        seen[people[line]] += 1
        session = cells.get(source.session_column or "", str(seen[people[line]]) if repeated[line] else "")
        visits.append(Visit(participant_id=people[line], session_id=session, cells=cells))
    if source.session_column:
        visits.sort(key=lambda visit: session_order(visit.session_id))
    elif source.date_column and settings.sessions == "first" and "sessions" in settings.model_fields_set:
        visits.sort(key=lambda visit: parse_day(visit.cells.get(source.date_column or ""), source.name) or date.max)
    return source, visits


def label_rows(source: Source, visits: Sequence[Visit], settings: Settings) -> Labelled:
    if settings.label_column:
        column: str | None = named_column(source.table, settings.label_column, source.name, "--label-column")
    else:
        column = find_label_column(source.table, source.name)
    if column is None:
        raise InputError(f"{source.name} has no diagnosis column: name it with --label-column")
    where = f"{source.name}, column {column!r}"
    mapping = map_diagnoses(source.table[column].dropna(), settings.label_map, where)
    said: dict[tuple[str, str], str] = {}
    for visit in visits:
        visit.diagnosis = mapping.get(visit.cells.get(column, ""))
        if (
            visit.diagnosis
            and said.setdefault((visit.participant_id, visit.session_id), visit.diagnosis) != visit.diagnosis
        ):
            raise InputError(
                f"{where}: {visit.participant_id} has two diagnoses at visit {visit.session_id}: "
                "correct the table, or tell the visits apart with --session-column"
            )
    return Labelled(list(visits), source.name, column, mapping)


def names_rows(cells: pd.Series) -> bool:
    """Text with a new value every few rows, such as a scan's id or a date, describes nobody."""
    text = cells.dropna()
    is_number = text.str.fullmatch(r"[-+\N{MINUS SIGN}]?[\d.,'\s]+([eE][-+]?\d+)?%?")
    return bool(text.nunique() > min(MOST_LEVELS, len(cells) // 2) and not is_number.any())
