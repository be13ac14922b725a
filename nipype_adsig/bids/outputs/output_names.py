"""Whose visit another tool's output belongs to, going by the names of its folders."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from nipype_adsig.tables.people.ids import People, session_key
from nipype_adsig.tables.people.timepoints import roster_number, timepoint

VisitKey = tuple[str, str]


def _stage(name: str, roster: int | None = None) -> str | None:
    """Whether a name is that of a first visit, a later one or a dated one; None if it need not be a visit's."""
    if re.search(r"\.|^t[12]$", name.casefold()):  # A version, or a contrast.
        return None
    time = timepoint(name, roster)
    if time.days == 0 or time.number in (0, 1) or time.key == "pre":
        return "first"
    if time.later or time.number:
        return "later"
    return "dated" if time.days or re.fullmatch(r"(19|20)\d{6}", time.key) else None


def _same_sessions(name: str, own: set[str], roster: int | None) -> list[str]:
    spelled = [session for session in own if session and session_key(session) == session_key(name)]
    key = timepoint(name, roster).key if _stage(name) else None
    return spelled or [session for session in own if timepoint(session, roster).key == key]


def _session_named(names: Iterable[str], own: set[str], roster: int | None) -> str | None:
    """Of a person's sessions, the one that these names mean; None if they mean a visit that is not among them."""
    sole = next(iter(own)) if len(own) == 1 else None
    stage = None
    for name in sorted(names, key=lambda name: _stage(name) is None):
        if len(same := _same_sessions(name, own, roster)) == 1:
            return same[0]
        if stage := _stage(name, roster):
            break
    if stage == "first" and len(firsts := [session for session in own if _stage(session, roster) == "first"]) == 1:
        return firsts[0]
    if stage is None:
        return sole or ""
    # A sole session whose name says nothing is taken for the first visit.
    return sole if stage != "later" and not _stage(sole or "", roster) else None


class OutputNames:
    """``sessions`` holds each of the dataset's people with their sessions, which are {""} if it has none."""

    def __init__(self, sessions: Mapping[str, set[str]]) -> None:
        self._sessions = sessions
        self._people = People(sessions)

    def _split(self, name: str, source: Path) -> tuple[str, list[str]] | None:
        """The person whose id a name begins with, and the words that follow it."""
        words = re.split(r"([_.-])", name)
        found = None
        for end in range(len(words), 0, -2):
            start = "".join(words[:end])
            rest = "".join(words[end + 1 :]).split("_")
            # 002_S_9999 is not person 2, and 001_2 is not person 12.
            if len(rest) > 1 and not _stage(rest[0]) and rest[0].casefold() not in ("mr", "mri"):
                continue
            if end > 1 and (digits := "".join(words[:end:2])).isdigit() and f"sub-{digits}" not in self._sessions:
                continue
            # An id can hold a visit, as OAS1_0001_MR2 does, so the shortest that names the person counts.
            if (person := self._people.find(start, source)) and (found is None or person == found[0]):
                found = person, rest
        return found

    def _person(self, parts: list[str], source: Path) -> tuple[str, list[str]] | None:
        if named := re.search(r"(?:^|[/_])sub-([A-Za-z0-9]+)", "/".join(parts)):
            person = f"sub-{named[1]}"
            own = [part.removeprefix(f"{person}_") for part in parts if part.startswith(f"{person}_")]
            return person, [word for part in own for word in part.split("_")]
        return next(filter(None, (self._split(part, source) for part in parts)), None)

    def visit_of(self, path: Path, folder: Path) -> VisitKey | None:
        """None for someone unknown, or for a visit that the dataset does not have.

        The session is empty where the names give none and the person has several.
        """
        *folders, file = (part.partition(".long.")[0] for part in (folder.name, *path.relative_to(folder).parts))
        parts = [*folders, re.sub(r"_(all_.*|dti.*|[^_]*)$", "", file)]
        if (found := self._person(parts, path)) is None:
            return None
        person, words = found
        own = self._sessions.get(person, set())
        roster = roster_number(person)
        if named := re.search(r"(?:^|[/_])(ses-[A-Za-z0-9]+)", "/".join(parts)):
            if own == {""}:  # Clinica names a session even where the dataset has none.
                return (person, "") if _stage(named[1]) != "later" else None
            alike = _same_sessions(named[1], own, roster)
            return person, alike[0] if len(alike) == 1 else named[1]
        visit_folders = [name for name in folders[1:] if not name.isdigit() or not self._people.find(name, path)]
        session = _session_named(filter(None, ["_".join(words), *words, *visit_folders]), own or {""}, roster)
        return None if session is None else (person, session)
