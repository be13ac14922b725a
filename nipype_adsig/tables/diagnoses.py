"""What the values of a diagnosis column mean."""

from collections.abc import Iterable, Sequence

import pandas as pd

from nipype_adsig.core.target import pool
from nipype_adsig.errors import InputError
from nipype_adsig.tables.cells import category_key, words
from nipype_adsig.tables.io import column_key, matching_columns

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
        if not value or not name.strip():
            raise InputError(f"--label-map {pair!r}: write VALUE=CLASS, such as 0=CN, or VALUE=exclude")
        meaning = classes.setdefault(name.strip().casefold(), " ".join(name.split()))
        if mapping.setdefault(value_key(value), meaning) != meaning:
            raise InputError(f"--label-map gives {value!r} two meanings")
    return mapping


def own_names(classes: Sequence[str]) -> dict[str, str]:
    """Of the classes that a user named, and their pooled parts, those that are not CN, MCI or AD, by ``value_key``."""
    names = [own for name in reversed(classes) for own in {name, *pool(name)}]
    return {value_key(name): name for name in names if not set(pool(name.upper())) <= set(_SPELLINGS)}


def _refuse_doubtful_pools(classes: Sequence[str], found: set[str], source: object) -> None:
    for name in classes:
        if len(parts := pool(name)) > 1 and value_key(name) in found and found & set(map(value_key, parts)):
            raise InputError(
                f"{source}: {name!r} could be that value, or pool {' and '.join(parts)}; "
                "give the value another name with --label-map"
            )


def map_diagnoses(
    values: Iterable[str], label_map: Sequence[str], source: object, classes: Sequence[str] = (), any_name: bool = False
) -> dict[str, str]:
    """The class of each value: as ``label_map`` says, else itself if ``classes`` name it, else its usual meaning.

    Any other value is refused, never guessed, since it could mean CN, MCI or AD. Where the user has classes of their
    own, or with ``any_name``, it stands for itself.
    """
    given = parse_label_map(label_map)
    own = {category_key(name): name for name in own_names(classes).values()}
    if not (classes or any_name) and (new := sorted(set(given.values()) - {*_SPELLINGS, EXCLUDE})):
        raise InputError(
            f"--label-map: write VALUE=CN, VALUE=MCI, VALUE=AD or VALUE=exclude, or name {new[0]!r} in a --task, "
            "such as A-vs-B"
        )
    mapping = {}
    spellings = dict(own)
    for value in sorted(set(values)):
        meaning = given.get(value_key(value)) or own.get(category_key(value)) or usual_meaning(value)
        meaning = meaning or (value if own or any_name else "")
        mapping[value] = spellings.setdefault(category_key(meaning), meaning)
    if unknown := [value for value, meaning in mapping.items() if not meaning]:
        listed = ", ".join(map(repr, unknown[:8])) + (", ..." if len(unknown) > 8 else "")
        raise InputError(
            f"{source}: {listed} could mean several things; say which with --label-map VALUE=CLASS, "
            "where CLASS is CN, MCI, AD or exclude, or name your own classes with --task A-vs-B"
        )
    _refuse_doubtful_pools(classes, set(map(value_key, mapping.values())), source)
    return mapping


def find_label_column(table: pd.DataFrame, source: object) -> str | None:
    """The one column that holds diagnoses. Several are accepted only if they say the same."""
    filled = [column for column in matching_columns(table, LABEL_COLUMNS) if table[column].notna().any()]
    meanings = {tuple(usual_meaning(v) or v for v in table[column].fillna("")) for column in filled}
    if len(meanings) > 1:
        raise InputError(f"{source}: {' and '.join(filled)} could each be the diagnosis; choose with --label-column")
    return filled[0] if filled else None
