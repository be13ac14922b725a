"""Giving each visit its diagnosis, and whatever else the tables say of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from nipype_adsig.dataset.diagnoses import ENTRY_COLUMNS, find_label_column, map_diagnoses, usual_meaning
from nipype_adsig.dataset.ids import People, session_key
from nipype_adsig.dataset.scans import Scan
from nipype_adsig.dataset.tables import column_key, matching_columns, named_column
from nipype_adsig.dataset.visits import (
    Source,
    Visit,
    list_visits,
    read_source,
    rows_of_visit,
    sessions_source,
)
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings


class NoLabelsError(InputError):
    """The dataset has no diagnoses, which only a study needs."""


@dataclass
class Labelled:
    """A dataset's visits, each person's earliest first, and how their labels were read."""

    visits: list[Visit]
    source: str = ""
    column: str = ""
    mapping: dict[str, str] = field(default_factory=dict)
    without_scans: list[str] = field(default_factory=list)


def _sources(root: Path, labels: Path | None, settings: Settings) -> tuple[list[Source], Source | None]:
    """From the most general table to the most specific; and the sessions files."""
    named = (settings.id_column, settings.session_column, settings.date_column)
    sources = []
    if (root / "participants.tsv").exists():
        own = read_source(root / "participants.tsv", *(() if labels else named))
        own.date_column = None if labels or not settings.date_column else own.date_column
        sources.append(own)
    if sessions := sessions_source(root):
        sources.append(sessions)
    return [*sources, *([read_source(labels, *named)] if labels else [])], sessions


def _label_source(candidates: Sequence[Source], named: str | None, root: Path) -> tuple[Source, str]:
    """A visit's own diagnosis outranks the person's."""
    for source in reversed(candidates):
        if not named and (found := find_label_column(source.table, source.name)):
            return source, found
        if named and (matching_columns(source.table, [named]) or source is candidates[0]):
            return source, named_column(source.table, named, source.name, "--label-column")
    if not candidates:
        raise NoLabelsError(f"{root} has no participants.tsv or sessions files: give the diagnoses with --labels")
    raise NoLabelsError(
        f"{candidates[0].name} has no diagnosis column: name it with --label-column, or give a table with --labels"
    )


def _matches(source: Source, visits: dict[str, list[Visit]], window: int) -> Iterator[tuple[Visit, list[int]]]:
    rows = source.rows_by_person(People(visits))
    for participant, own in visits.items():
        for visit in own if participant in rows else ():
            yield visit, rows_of_visit(source, rows[participant], visit, len(own) == 1, window)


def _fill_cells(
    sources: Sequence[Source], sessions: Source | None, visits: dict[str, list[Visit]], window: int
) -> None:
    """Later tables win, but for the sessions files' age: a study-wide table often has the age at entry."""
    spelling: dict[str, str] = {}
    ages = [replace(sessions, table=sessions.table.filter(regex="(?i)^(age|session_id|acq_time)$"))] if sessions else []
    for source in [*sources, *(replace(s, date_column=None) for s in ages if s.session_column in s.table)]:
        names = [spelling.setdefault(column_key(column), column) for column in source.table]
        values = source.table.to_numpy()
        for visit, rows in _matches(source, visits, window):
            said = [{value for value in column if isinstance(value, str)} for column in values[rows].T]
            # Where several rows could be this visit's and they differ, none is picked.
            visit.cells.update({name: min(own) for name, own in zip(names, said, strict=True) if len(own) == 1})


def _listed_visits(root: Path, scans: Sequence[Scan], sessions: Source | None) -> tuple[dict, list[Visit]]:
    visits = list_visits(root, scans, sessions)
    return visits, [visit for own in visits.values() for visit in own]


def read_visits(root: Path, scans: Sequence[Scan], settings: Settings) -> list[Visit]:
    """The visits with their cells, and no diagnosis."""
    sources, sessions = _sources(root, settings.labels, settings)
    visits, flat = _listed_visits(root, scans, sessions)
    _fill_cells(sources, sessions, visits, settings.date_window)
    return flat


def _unambiguous(said: Sequence[tuple[Visit, set[str]]], label_map: Sequence[str], where: str) -> dict[str, str]:
    """What each value means; unknown values and contradictions are all found before any is refused."""
    mapping, problems = {}, []
    try:
        mapping = map_diagnoses({value for _, found in said for value in found}, label_map, where)
    except InputError as error:
        problems += error.problems
    for visit, found in said:
        if len({mapping.get(value) or usual_meaning(value) or value for value in found}) > 1:
            who = f"{visit.participant_id} {visit.session_id}".strip()
            line = f"{where}: {who} has two diagnoses, {' and '.join(sorted(found))}: keep the scanned visit's row"
            problems.append(
                (visit.participant_id, f"{line}, or tell visits apart with --session-column or --date-column")
            )
    if problems:
        more = f" ({len(problems) - 1} more: see adsig check)" if len(problems) > 1 else ""
        raise InputError(problems[0][1] + more, problems)
    return mapping


def read_labels(root: Path, scans: Sequence[Scan], settings: Settings, labels: Path | None) -> Labelled:
    """Label every visit from ``labels``, else from the sessions files, else from participants.tsv."""
    sources, sessions = _sources(root, labels, settings)
    visits, flat = _listed_visits(root, scans, sessions)
    _fill_cells(sources, sessions, visits, settings.date_window)
    source, column = _label_source(sources[-1:] if labels else sources, settings.label_column, root)
    where, values = f"{source.name}, column {column!r}", source.table[column].to_numpy()
    # A row without a diagnosis must not hide a dated one that lies a little further from the scan.
    given = source.table[column].notna().to_numpy()
    diagnosed = Source(source.name, source.table[given], source.ids[given], source.session_column, source.date_column)
    said = [(v, set(values[given][rows])) for v, rows in _matches(diagnosed, visits, settings.date_window)]
    mapping = _unambiguous(said, settings.label_map, where)
    for visit, found in said:
        later = visit is not visits[visit.participant_id][0] or re.fullmatch(
            r"m[1-9]\d*", session_key(visit.session_id)
        )
        if found and not (later and matching_columns([column], ENTRY_COLUMNS)):
            visit.diagnosis = mapping[min(found)]
    if not any(visit.diagnosis for visit in flat):
        example = f"{flat[0].participant_id} {flat[0].session_id}".strip()
        raise InputError(
            f"{where}: no diagnosis matches a scanned visit such as {example}; "
            "check --id-column, --session-column and --date-window"
        )
    strangers = source.ids.iloc[source.rows_by_person(People(visits)).get(None, [])]
    return Labelled(flat, source.name, column, mapping, sorted(set(strangers)))
