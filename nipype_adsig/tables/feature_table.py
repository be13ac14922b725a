"""A table of features, a row a visit."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from nipype_adsig.core.columns import Role
from nipype_adsig.core.visit_columns import PERSON_COLUMNS, REGISTER_COLUMNS
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings
from nipype_adsig.tables.columns.roles import columns_with
from nipype_adsig.tables.conversion import refuse_fixed_diagnoses
from nipype_adsig.tables.diagnoses import EXCLUDE, find_label_column, is_entry_column
from nipype_adsig.tables.io import matching_columns, named_column
from nipype_adsig.tables.labelled import Labelled, NoLabelsError, may_lack_diagnoses
from nipype_adsig.tables.outcomes import give_outcomes
from nipype_adsig.tables.people.clock import Clock
from nipype_adsig.tables.people.ids import person_key
from nipype_adsig.tables.people.scan_dates import date_by_scans
from nipype_adsig.tables.people.timepoints import ENTRY_KEYS
from nipype_adsig.tables.people.traits import person_cells
from nipype_adsig.tables.people.visit_ids import split_id
from nipype_adsig.tables.people.visits import Visit, is_after_entry
from nipype_adsig.tables.question import check_question, classes_of
from nipype_adsig.tables.sources import Source, read_source
from nipype_adsig.tables.time_to_event import label_baselines

MOST_ROWS = 20_000
_ORDER_REMEDY = (
    "name a column of dates or of the time since entry with --date-column, or one of visit numbers with "
    "--session-column"
)


def _person(text: str) -> str:
    """No folder name has to be matched here, so 01-002 and 10-02 keep their parts and stay two people."""
    key = person_key(text)
    text = split_id(text)[0]
    in_parts = re.search(r"\d[\W_]\d", text.removesuffix(".0")) and not key.startswith("oasis")
    return re.sub(r"[\W_]+", "-", text.casefold()) if in_parts else key


def read_rows(path: Path, settings: Settings) -> tuple[Source, list[Visit]]:
    """The rows in the file's order. Ids that differ only in spelling, or in the visit they name, are one person."""
    source = read_source(path, settings, most_rows=MOST_ROWS)
    keys = source.ids.map(_person)
    people = source.ids.groupby(keys).transform("first").tolist()
    sites = source.ids.str.extract(r"(?i)(?<!\d)(\d{3})_?S_?\d{4}", expand=False)
    if sites.notna().all() and sites.nunique() > 1 and not columns_with(source.table, Role.SITE):
        source.table = source.table.assign(site=sites.astype(object))
        source.notes.append("Each person's site is taken from their ADNI id.")
    scans = date_by_scans(source, people, settings)
    clock = Clock(source, people)
    shared, notes = person_cells(clock, settings)
    source.notes += notes
    names = source.table.columns.tolist()
    visits = []
    for person, row, own in zip(people, source.table.to_numpy(), shared, strict=True):
        cells = {name: value for name, value in zip(names, row, strict=True) if isinstance(value, str)}
        visits.append(Visit(participant_id=person, cells=cells | own))
    for rows in clock.rows_of.values():
        years = (scans.years(rows) if scans else {}) or clock.years(rows)
        for place, row in enumerate(clock.earliest_first(rows), 1):
            numbered = str(place) if len(rows) > 1 else ""
            visits[row].session_id = next(iter(source.codes[row]), numbered)
            visits[row].years = years.get(row)
    if clock.unreadable and len(clock.rows_of) < len(visits):
        source.notes.append(f"These times are not used: {clock.unreadable}")
    return source, visits


def refuse_scan_ids(source: Source, visits: Sequence[Visit], settings: Settings) -> None:
    """Ids of scans or records would count as people, though another column says whose they are."""
    if matching_columns([str(source.ids.name)], PERSON_COLUMNS):
        return
    ids = pd.Series([visit.participant_id for visit in visits], source.table.index)
    kept = source.table.columns.difference(matching_columns(source.table, settings.drop_columns))
    for name in matching_columns(kept, PERSON_COLUMNS + REGISTER_COLUMNS):
        counts = ids.groupby(source.table[name]).nunique()
        if len(counts) > counts.max() > 1:
            raise InputError(
                f"{source.where(name)}: {counts.idxmax()} has {counts.max()} ids in {source.ids.name!r}, and would "
                f"count as several people: use --id-column {name!r}, or --drop-columns {name!r} if it names nobody"
            )


def _in_order(clock: Clock, visits: Sequence[Visit]) -> list[Visit]:
    """Each person's visits together, the earliest first."""
    return [visits[row] for rows in clock.rows_of.values() for row in clock.earliest_first(rows)]


def _entry_rows(clock: Clock, window: int) -> set[int]:
    """Those for which a diagnosis at entry holds."""
    early = {row for row, point in enumerate(clock.points) if point.key in ENTRY_KEYS}
    for rows in clock.rows_of.values():
        clock.refuse_unordered(rows, _ORDER_REMEDY)
        early.add(clock.earliest_first(rows)[0])
    return {row for row in early if not is_after_entry(clock.points[row], clock.days_since_entry(row), window)}


def _diagnosed(clock: Clock, visits: Sequence[Visit], settings: Settings) -> Labelled:
    source = clock.source
    if settings.label_column:
        column: str | None = named_column(source.table, settings.label_column, source.name, "--label-column")
    else:
        column = find_label_column(source.table, source.name)
    if column is None:
        raise NoLabelsError(f"{source.name} has no diagnosis column: name it with --label-column")
    if settings.transition:
        refuse_fixed_diagnoses(source, column)
    where = source.where(column)
    mapping = classes_of(source.table[column].dropna(), settings, where)
    rows = sorted(_entry_rows(clock, settings.date_window)) if is_entry_column(column) else range(len(visits))
    said: dict[tuple[str, str], str] = {}
    for visit in [visits[row] for row in rows]:
        visit.diagnosis = diagnosis = mapping.get(visit.cells.get(column, ""))
        if diagnosis and said.setdefault((visit.participant_id, visit.session_id), diagnosis) != diagnosis:
            raise InputError(
                f"{where}: {visit.participant_id} has two diagnoses at visit {visit.session_id}: "
                "correct the table, or tell the visits apart with --session-column"
            )
    notes = list(source.notes)
    if later := len(visits) - len(rows):
        notes.append(f"{column} is the diagnosis at entry, so {later} rows of later visits have no label.")
    return Labelled(_in_order(clock, visits), source.name, column, mapping, notes=notes)


def _label_conversions(
    labelled: Labelled,
    clock: Clock,
    visits: Sequence[Visit],
    settings: Settings,
    has_features: Callable[[Visit], bool] | None,
) -> None:
    """Only each person's baseline stays: their first row with a diagnosis and features, not of another visit's scan."""
    diagnoses = {row: visit.diagnosis for row, visit in enumerate(visits) if visit.diagnosis}
    firsts = []
    for rows in clock.rows_of.values():
        diagnosed = clock.earliest_first([row for row in rows if row in diagnoses] or rows)
        scanned = [row for row in diagnosed if row not in clock.source.unscanned]
        measured = [row for row in scanned if has_features is None or has_features(visits[row])]
        firsts.append((measured or scanned or diagnosed)[0])
    labelled.visits = [visits[row] for row in firsts]
    for visit in visits:
        visit.diagnosis = None
    baselines = [(visits[row], row) for row in firsts if row in diagnoses]
    labelled.left_out, note = label_baselines(clock, labelled.column, diagnoses, baselines, settings)
    labelled.notes.append(note)
    if clock.source.unscanned and not any(visit.diagnosis for visit in labelled.visits):
        raise InputError(f"{clock.source.name}: nobody is left. {' '.join(labelled.notes)}")


def label_rows(
    source: Source, visits: Sequence[Visit], settings: Settings, has_features: Callable[[Visit], bool] | None = None
) -> Labelled:
    """``visits`` are as ``read_rows`` gave them. ``has_features`` tells which can be a person's baseline."""
    check_question(settings)
    clock = Clock(source, [visit.participant_id for visit in visits])
    labelled = None
    with may_lack_diagnoses(settings):
        labelled = _diagnosed(clock, visits, settings)
    if labelled is None:
        for visit in visits:
            visit.diagnosis = None
        labelled = Labelled(_in_order(clock, visits), source.name, notes=list(source.notes))
    if settings.transition:
        _label_conversions(labelled, clock, visits, settings, has_features)
    if settings.outcome:
        labelled.left_out = give_outcomes(labelled.visits, settings.outcome)
    if settings.sessions == "first":
        for rows in clock.rows_of.values():
            rivals = [row for row in rows if visits[row].diagnosis not in (None, EXCLUDE)]
            clock.refuse_unordered(rivals, f"{_ORDER_REMEDY}; or use every visit with --sessions all")
    return labelled
