"""What the values of a diagnosis column mean."""

from collections.abc import Iterable, Sequence

import pandas as pd

from nipype_adsig.dataset.cells import words
from nipype_adsig.dataset.tables import column_key, matching_columns
from nipype_adsig.errors import InputError

EXCLUDE = "exclude"
# These hold the diagnosis at entry, which says nothing of a later visit.
ENTRY_COLUMNS = ("diagnosis_bl", "diagnosis_sc", "dx_bl", "baseline_diagnosis", "diagnosis_baseline", "baseline_dx")
LABEL_COLUMNS = ("diagnosis", "dx", "dxcurren", "dx_group", "group", "research group", *ENTRY_COLUMNS)
_SPELLINGS = {
    "CN": "cn nc hc nl ctl ctrl control controls normal healthy healthycontrol normalcontrol "
    "cognitivelynormal nondemented",
    "MCI": "mci emci lmci amci earlymci latemci mildcognitiveimpairment",
    "AD": "ad dementia demented alzheimer alzheimers alzheimerdisease alzheimersdisease",
}
USUAL = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def is_entry_column(name: str) -> bool:
    """
    >>> is_entry_column("DX.bl"), is_entry_column("CDR at baseline"), is_entry_column("DX")
    (True, True, False)
    """
    return bool(words(name) & {"bl", "baseline", "sc", "screening", "entry"} or matching_columns([name], ENTRY_COLUMNS))


def value_key(value: str) -> str:
    """0.5, 0.50 and 0,5 are one value, as are AD and ad."""
    try:
        return repr(float(value.replace(",", ".")))
    except ValueError:
        return " ".join(value.casefold().split())


def usual_meaning(value: str) -> str | None:
    # A sign or a question mark changes the meaning ("AD?", "MCI+"), so only word punctuation is dropped.
    plain = not set(value) & set("?+/()<>=!*") and not value.endswith("-")
    return USUAL.get(column_key(value)) if plain else None


def parse_label_map(pairs: Sequence[str]) -> dict[str, str]:
    classes = {name.casefold(): name for name in (*_SPELLINGS, EXCLUDE)}
    mapping: dict[str, str] = {}
    for pair in pairs:
        value, _, name = pair.rpartition("=")
        if not value or name.strip().casefold() not in classes:
            raise InputError(f"--label-map {pair!r}: write VALUE=CN, VALUE=MCI, VALUE=AD or VALUE=exclude")
        meaning = classes[name.strip().casefold()]
        if mapping.setdefault(value_key(value), meaning) != meaning:
            raise InputError(f"--label-map gives {value!r} two meanings")
    return mapping


def map_diagnoses(values: Iterable[str], label_map: Sequence[str], source: object) -> dict[str, str]:
    """The class of each value; a value that could mean several things is refused, never guessed."""
    given = parse_label_map(label_map)
    mapping = {value: given.get(value_key(value)) or usual_meaning(value) or "" for value in sorted(set(values))}
    if unknown := [value for value, meaning in mapping.items() if not meaning]:
        listed = ", ".join(map(repr, unknown[:8])) + (", ..." if len(unknown) > 8 else "")
        raise InputError(
            f"{source}: {listed} could mean several things; say which with --label-map VALUE=CLASS, "
            "where CLASS is CN, MCI, AD or exclude"
        )
    return mapping


def find_label_column(table: pd.DataFrame, source: object) -> str | None:
    """The one column that holds diagnoses. Several are accepted only if they say the same."""
    filled = [column for column in matching_columns(table, LABEL_COLUMNS) if table[column].notna().any()]
    meanings = {tuple(usual_meaning(v) or v for v in table[column].fillna("")) for column in filled}
    if len(meanings) > 1:
        raise InputError(f"{source}: {' and '.join(filled)} could each be the diagnosis; choose with --label-column")
    return filled[0] if filled else None
