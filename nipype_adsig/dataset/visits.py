"""Joining a dataset's tables, and the user's label file, to the visits that have scans."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from nipype_adsig.dataset.ids import People, session_key, session_order
from nipype_adsig.dataset.scans import Scan
from nipype_adsig.dataset.tables import matching_columns, named_column, read_table
from nipype_adsig.errors import InputError

# Plain "ID" comes last: in ADNI's tables it numbers the records, not the people.
ID_COLUMNS = ("participant_id", "ptid", "rid", "subject_id", "subject", "participant", "oasisid", "id")
SESSION_COLUMNS = ("session_id", "session", "viscode2", "viscode", "visit")
DATE_COLUMNS = ("acq_time", "examdate", "examination_date", "date")


class Visit(BaseModel):
    """One session of one person. ``cells`` is what the tables say of it, as text."""

    participant_id: str
    session_id: str = ""
    day: date | None = None
    diagnosis: str | None = None
    cells: dict[str, str] = {}
    external: bool = False


@dataclass
class Source:
    """A table whose rows are tied to people, and perhaps to sessions or dates."""

    name: str
    table: pd.DataFrame
    ids: pd.Series
    session_column: str | None = None
    date_column: str | None = None

    def rows_by_person(self, people: People) -> dict[str | None, list[int]]:
        rows = defaultdict(list)
        for row, text in enumerate(self.ids):
            rows[people.find(text, self.name) if isinstance(text, str) else None].append(row)
        return rows


def _column(table: pd.DataFrame, given: str | None, usual: Sequence[str], path: Path, option: str) -> str | None:
    if given:
        return named_column(table, given, path, option)
    return next((column for column in matching_columns(table, usual) if table[column].notna().any()), None)


def read_source(
    path: Path,
    id_column: str | None = None,
    session_column: str | None = None,
    date_column: str | None = None,
) -> Source:
    table = read_table(path, [id_column] if id_column else ID_COLUMNS)
    if not len(table):
        raise InputError(f"{path} has a header and no rows")
    ids = _column(table, id_column, ID_COLUMNS, path, "--id-column")
    if ids is None:
        raise InputError(f"{path} has no column of ids such as participant_id; name it with --id-column")
    if table[ids].isna().any():
        raise InputError(f"{path}, line {table.index[table[ids].isna()][0]}: the row has no {ids}")
    sessions = None if date_column else _column(table, session_column, SESSION_COLUMNS, path, "--session-column")
    dates = _column(table, date_column, DATE_COLUMNS, path, "--date-column")
    return Source(str(path), table.drop(columns=ids), table[ids], sessions, dates)


def sessions_source(root: Path) -> Source | None:
    """The people's sessions files as one table."""
    paths = sorted(root.glob("sub-*/sub-*_sessions.tsv"))
    if not paths:
        return read_source(root / "sessions.tsv") if (root / "sessions.tsv").exists() else None
    tables = []
    for path in paths:
        table = read_table(path, ["session_id"])
        table = table.rename(columns={named_column(table, "session_id", path, "BIDS needs it"): "session_id"})
        tables.append(table.assign(participant_id=path.parent.name))
    table = pd.concat(tables)
    dates = next(iter(matching_columns(table, DATE_COLUMNS)), None)
    return Source(f"{root}/sub-*/*_sessions.tsv", table, table.pop("participant_id"), "session_id", dates)


def parse_day(text: object, source: str) -> date | None:
    if not isinstance(text, str):
        return None
    try:
        return date.fromisoformat(text[:10].replace("/", "-"))
    except ValueError as error:
        raise InputError(f"{source}: {text!r} is not a date written as YYYY-MM-DD") from error


def _scan_day(root: Path, visit: Visit) -> date | None:
    """From the session's scans file, else from a session that is named by its date."""
    for path in (root / visit.participant_id / visit.session_id).glob("*_scans.tsv"):
        table = read_table(path, ["filename"])
        if "acq_time" in table and table["acq_time"].notna().any():
            return parse_day(table["acq_time"].dropna().min(), str(path))
    named = re.fullmatch(r"ses-((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)", visit.session_id)
    return parse_day(named[1], visit.session_id) if named else None


def rows_of_visit(source: Source, rows: list[int], visit: Visit, only_visit: bool, window: int) -> list[int]:
    """Of a person's rows, those that speak of this visit: by session, else by nearest date, else all."""
    if source.session_column and visit.session_id:
        sessions = source.table[source.session_column].to_numpy()[rows]
        key = session_key(visit.session_id)
        named = [row for row, s in zip(rows, sessions, strict=True) if isinstance(s, str) and session_key(s) == key]
        if named or not (source.date_column and visit.day):
            return named
    if source.date_column and visit.day:
        days = [parse_day(text, source.name) for text in source.table[source.date_column].to_numpy()[rows]]
        gaps = {row: abs((day - visit.day).days) for row, day in zip(rows, days, strict=True) if day}
        return [row for row, gap in gaps.items() if gap == min(gaps.values()) <= window]
    if source.date_column and not only_visit:
        raise InputError(
            f"{source.name} gives dates, but {visit.participant_id} {visit.session_id} has none: "
            "add acq_time to its sessions file, or match by --session-column"
        )
    return rows


def list_visits(root: Path, scans: Iterable[Scan], sessions: Source | None) -> dict[str, list[Visit]]:
    """Each person's visits, the earliest first."""
    visits = defaultdict(list)
    for participant, session in sorted({(scan.participant_id, scan.session_id) for scan in scans}):
        visits[participant].append(Visit(participant_id=participant, session_id=session))
    rows = sessions.rows_by_person(People(visits)) if sessions else {}
    for participant, own in visits.items():
        for visit in own:
            if sessions and sessions.date_column and visit.session_id:
                for row in rows_of_visit(sessions, rows.get(participant, []), visit, True, 0):
                    visit.day = parse_day(sessions.table[sessions.date_column].iloc[row], sessions.name)
            visit.day = visit.day or _scan_day(root, visit)
        own.sort(key=lambda visit: session_order(visit.session_id))
        if all(visit.day for visit in own):
            own.sort(key=lambda visit: visit.day or date.min)
    return dict(visits)
