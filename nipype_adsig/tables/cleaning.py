"""Giving a table's cells the form that they would have in a clean table, and saying what was changed."""

import re
from collections.abc import Sequence

import pandas as pd

from nipype_adsig.settings import Settings
from nipype_adsig.tables.cells import number, plain_numbers, respellings, settled_numbers
from nipype_adsig.tables.columns.roles import USUAL_NAMES
from nipype_adsig.tables.diagnoses import LABEL_COLUMNS, own_names, parse_label_map, value_key
from nipype_adsig.tables.io import matching_columns
from nipype_adsig.tables.missing import missing_cells, named_missing
from nipype_adsig.tables.question import named_classes

MOST_LISTED, MOST_CATEGORIES = 20, 100
Changes = dict[str, dict[str, str | None]]


class KeepImpossible(Settings):
    """Settings under which an impossible measure stays as it is written, so that a model can refuse its row."""


def listed(items: Sequence[str], separator: str = ", ") -> str:
    more = f"{separator}and {len(items) - MOST_LISTED} more" if len(items) > MOST_LISTED else ""
    return separator.join(items[:MOST_LISTED]) + more


def _has_words(texts: set[str]) -> bool:
    return plain_numbers(texts) is None and any(number(text) is None for text in texts)


def _limits(texts: set[str]) -> dict[str, str | None]:
    """An assay's <200 or >1700, in a column of numbers."""
    found = {text: limit[1] for text in texts if (limit := re.fullmatch(r"[<>≤≥]=? ?([\d.,]+)", text))}
    rest = texts - set(found)
    return dict(found) if found and len(rest) > len(found) and all(number(t) is not None for t in rest) else {}


def _missing(columns: dict[str, list[object]], labels: Sequence[str], settings: Settings) -> Changes:
    missing = missing_cells(columns, settings.missing, isinstance(settings, KeepImpossible))
    mapped = parse_label_map(settings.label_map) | own_names(named_classes(settings))
    for name in set(labels) & set(missing):
        missing[name] = {text for text in missing[name] if value_key(text) not in mapped}
    roles = [*USUAL_NAMES["site"], *USUAL_NAMES["family"], settings.site_column, settings.family_column]
    roles += [settings.harmonize_column, (settings.test_column or "").split("=")[0]]
    for name in matching_columns(missing, filter(None, roles)):  # Site 99 is a name, however far from site 5.
        named = named_missing(name, missing[name], settings.missing)
        missing[name] = {text for text in missing[name] if text in named or (number(text) or -1) < 0}
    return {name: dict.fromkeys(sorted(texts)) for name, texts in missing.items() if texts}


def clean_cells(table: pd.DataFrame, source: str, settings: Settings) -> tuple[pd.DataFrame, list[str]]:
    """Codes for missing become blanks, an assay's limits numbers, and each category gets one spelling."""
    columns = dict(zip(table.columns, table.to_numpy().T.tolist(), strict=True))
    labels = matching_columns(table, [*LABEL_COLUMNS, *filter(None, [settings.label_column])])
    notes = []

    def apply(changes: Changes, what: str) -> None:
        said = []
        for name, own in changes.items():
            count = sum(cell in own for cell in columns[name])
            values = [f"{old} as {new}" if new else old for old, new in own.items()]
            said.append(f"{listed(values)} in {name} ({count} {'cell' if count == 1 else 'cells'})")
            columns[name] = [own.get(cell, cell) for cell in columns[name]]
        if said:
            notes.append(f"{source}: {what}: {listed(said, '; ')}.")

    written = {
        name: {cell for cell in columns[name] if isinstance(cell, str)} for name in columns if name not in labels
    }
    if settled := settled_numbers(written):
        columns |= {name: [own.get(cell, cell) for cell in columns[name]] for name, own in settled.items()}
        notes.append(f"{source}: read with the decimal mark of the other columns: {listed(list(settled))}.")
    apply(_missing(columns, labels, settings), "read as missing")
    texts = {name: {cell for cell in cells if isinstance(cell, str)} for name, cells in columns.items()}
    worded = {name: own for name, own in texts.items() if name not in labels and _has_words(own)}
    apply({name: found for name, own in worded.items() if (found := _limits(own))}, "read at the limit")
    spelt = {name: respellings(columns[name]) for name, own in worded.items() if len(own) <= MOST_CATEGORIES}
    apply({name: dict(own) for name, own in spelt.items() if own}, "one category written in two ways, read")
    rows = list(zip(*columns.values(), strict=True)) if columns else None
    return pd.DataFrame(rows, table.index, table.columns, dtype=object), notes
