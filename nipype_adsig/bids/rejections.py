"""The user's own list of people and scans to leave out."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from nipype_adsig.bids.scans import Scan, parse_name
from nipype_adsig.errors import InputError
from nipype_adsig.tables.io import matching_columns, read_table, read_text
from nipype_adsig.tables.people.ids import People, session_key

REASON = "rejected by the user"
_COLUMNS = ("participant_id", "session_id", "file", "reason")


def _entries(path: Path) -> list[list[str]]:
    """(person, session, file, reason), from a table like exclusions.tsv or from a plain list."""
    lines = [line.partition("#")[0].strip() for line in read_text(path).splitlines()]
    if not any(lines):
        return []
    table = read_table(path, _COLUMNS[::2]) if "participant" in "".join(lines).casefold() or "file" in lines else None
    if table is None or not matching_columns(table, _COLUMNS[::2]):
        return [["", "", line, ""] for line in lines if line]
    found = [matching_columns(table, [name]) for name in _COLUMNS]
    return [[row[c[0]] if c else "" for c in found] for _, row in table.fillna("").iterrows()]


def _named(scan: Scan, name: str) -> bool:
    """Whether all the entities in ``name``, and its suffix if it has one, are the scan's."""
    entities, suffix = parse_name(Path(name))
    if "-" in suffix:
        entities, suffix = parse_name(Path(f"{name}_"))
    files = [parse_name(Path(file)) for file in scan.files.values()]
    return any(entities.items() <= own.items() and suffix in ("", own_suffix) for own, own_suffix in files)


class ScanFinder:
    """Finds the scans that a person's id, or all or part of a file's name, means."""

    def __init__(self, scans: Sequence[Scan]) -> None:
        self._by_person = defaultdict(list)
        for scan in scans:
            self._by_person[scan.participant_id].append(scan)
        self._people = People(self._by_person)

    def find(self, person: str, session: str, file: str, source: Path) -> list[Scan]:
        name = PureWindowsPath(file).name  # Splits at either kind of slash.
        is_scan = name.startswith("sub-") and "_" in name
        owner = self._people.find(name.split("_")[0] if is_scan else person or name, source)
        return [
            scan
            for scan in self._by_person.get(owner or "", [])
            if (not is_scan or _named(scan, name))
            and (not session or session_key(session) == session_key(scan.session_id))
        ]


def read_rejections(path: Path, scans: Sequence[Scan]) -> dict[str, str]:
    """The reason for each rejected scan, by the scan's key. An entry that matches nothing is refused."""
    finder = ScanFinder(scans)
    rejected = dict[str, str]()
    for person, session, file, reason in _entries(path):
        matches = finder.find(person, session, file, path)
        if not matches:
            raise InputError(f"{path}: {' '.join(filter(None, (person, session, file)))!r} matches no person or scan")
        rejected |= {scan.key: f"{REASON}: {reason}" if reason else REASON for scan in matches}
    return rejected
