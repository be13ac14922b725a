"""What a visit's code says of its time, counted from the person's entry into the study."""

import re
from dataclasses import dataclass
from functools import lru_cache

from nipype_adsig.tables.people.ids import person_key, session_key

DAYS = {"d": 1, "w": 7, "m": 365.25 / 12, "y": 365.25}
# One visit in all but name: ADNI scans at screening, and Clinica files that scan under month 0.
ENTRY_KEYS = ("m0", "sc", "scmri", "enrol")
_ADNI2 = {"v1": "sc", "v2": "scmri", "v3": "m0", "v4": "m3", "v5": "m6"}
_ROLLOVER = ("init", "4init", "initialvisit")
_STAGES = {"enrol": 0, "sc": 1, "scmri": 2, "m0": 3, "pre": 3, "test": 3, "0": 4, "1": 5} | dict.fromkeys(_ROLLOVER, 5)


@dataclass(frozen=True)
class Timepoint:
    """``days`` since entry and ``number`` in the series of visits, as far as the code gives them."""

    key: str
    days: float | None = None
    number: int | None = None
    later: bool = False


def roster_number(person: str, adni: bool = False) -> int | None:
    """ADNI's RID. A bare number is one only in a table that is known to be ADNI's."""
    found = re.fullmatch(r"(\d{3}s|adni)?(\d+)", person_key(person))
    return int(found[2]) if found and (adni or found[1]) else None


def _adni_key(key: str, code: str, roster: int) -> str | None:
    """Later phases count from the start of the phase, which is entry only for those whom that phase enrolled."""
    enrolled = 4 if roster >= 10000 else 3 if roster >= 6000 else 2 if roster >= 3000 else 1
    if key in _ADNI2:
        return _ADNI2[key]
    if year := re.fullmatch(r"v([1-5])([12])", key):
        return f"m{12 * int(year[1]) + 6 * (year[2] == '2')}" if enrolled == 2 else None
    if key.startswith("y"):
        return key if enrolled == (2 if code.casefold().startswith("adni2") else 3) else None
    if re.match(r"(ses-)?4_?[a-z]", code, re.IGNORECASE) and key not in _ROLLOVER:
        return session_key(key[1:]) if enrolled == 4 else None
    return None if key in _ROLLOVER or re.fullmatch(r"v\d+", key) else key


@lru_cache(2**16)
def timepoint(code: str, roster: int | None = None) -> Timepoint:
    """
    >>> timepoint("ses-d0129").days, timepoint("v11", roster=4213).key, timepoint("v11", roster=413).days
    (129, 'm12', None)
    """
    written = session_key(code)
    key = written if roster is None else _adni_key(written, code, roster)
    if key is None:
        return Timepoint(written, later=True)
    if key in ENTRY_KEYS:
        return Timepoint(key, 0)
    if span := re.fullmatch(r"([dwmy])(x?)(\d+)", key):
        days = int(span[3]) * DAYS[span[1]] * (-1 if span[2] else 1)
        return Timepoint(f"m{12 * int(span[3])}" if span[1] == "y" else key, days, later=span[1] != "d" and days > 0)
    if counted := re.fullmatch(r"(?:v|vis|visit|ses|session|t|tp|time|timepoint|wave|mri?|scan|s)?(\d{1,2})", key):
        return Timepoint(str(int(counted[1])), number=int(counted[1]))
    return Timepoint(key, later=bool(re.fullmatch(r"(fu|followup)\d*|post", key)))


def stage(point: Timepoint) -> int | None:
    """The visits with which a study begins come in a known order, and before any other."""
    return _STAGES.get(point.key, max(_STAGES.values()) + 1) if point.key else None


def series_place(key: str) -> tuple[str, float] | None:
    """The series that a code counts in, and its number there.

    >>> series_place("10"), series_place("followup2"), series_place("1x5"), series_place("b")
    (('', 10.0), ('followup', 2.0), ('', 1.5), None)
    """
    found = re.fullmatch(r"(|v|visit|[dwmy]|4m|fu|followup)(\d{1,4}(?:x\d+)?)", key)
    return (found[1], float(found[2].replace("x", "."))) if found else None
