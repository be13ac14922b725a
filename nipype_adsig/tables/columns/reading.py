"""The columns about people that a study uses, found under their usual names and typed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from nipype_adsig.core.columns import Role
from nipype_adsig.errors import InputError
from nipype_adsig.tables.cells import categories, category_key, number, plain_numbers, typed_column, without_years
from nipype_adsig.tables.columns.roles import USUAL_NAMES, role_of
from nipype_adsig.tables.io import column_key, columns_by_key, matching_columns, named_column

SOURCE = "the table of people"
_SEXES = dict.fromkeys(("male", "man", "men"), "M") | dict.fromkeys(("female", "woman", "women", "w"), "F")


def _sexes(cells: pd.Series) -> pd.Series:
    """M and F, or the table's own numbers: which number is which sex differs between studies."""
    keys = {text: category_key(text) for text in cells.dropna()}
    spelt = {text: _SEXES.get(key, text if number(text) is None else key) for text, key in keys.items()}
    values = categories(cells.map(spelt.get, na_action="ignore"))
    counts = Counter(values.dropna())
    coded = {value for value in counts if number(value) is not None}
    two_numberings = coded == {"0", "1", "2"} and min(counts.values()) > counts.total() / 10
    if two_numberings or (coded and set(counts) & {"M", "F"}):
        raise InputError(
            f"{SOURCE}, column {cells.name!r}: sex is coded in two ways ({', '.join(sorted(counts))}); "
            "write M and F throughout, and name any code for a missing value with --missing"
        )
    return values


def _joined(cells: pd.DataFrame, name: str, option: str, by_key: Mapping[str, list[str]]) -> pd.Series:
    """Two datasets of one study may spell a column differently, so each row takes the first that it has."""
    usual = USUAL_NAMES.get(name.casefold())
    spellings = [column for own in usual or [name] for column in by_key.get(column_key(own), ())]
    first, *others = sorted(spellings, key=lambda own: own != name) or [named_column(cells, name, SOURCE, option)]
    values = cells[first].astype(object)
    if name.casefold() in (Role.HEAD_SIZE, Role.PROTOCOL):  # Two such columns are of different tools, or traits.
        return next((cells[own].astype(object) for own in (first, *others) if cells[own].notna().any()), values)
    for other in others:
        if usual or not (values.notna() & cells[other].notna()).any():  # Else two measures, as a_1_11 and a_11_1.
            values = values.where(values.notna(), cells[other])
    return values


def _typed(values: pd.Series, name: str, text: bool) -> pd.Series:
    if name.casefold() == "sex":
        return _sexes(values)
    if role_of(name) == Role.AGE:
        values = values.map(without_years, na_action="ignore")
    is_category = text or name.casefold() in (Role.SITE, Role.FAMILY, Role.PROTOCOL)
    return categories(values) if is_category else typed_column(values, SOURCE)


def person_column(cells: pd.DataFrame, name: str, option: str = "", text: bool = False) -> pd.Series:
    """A column by the user's name for it; a role, such as age or head size, goes by all its usual names."""
    return _typed(_joined(cells, name, option, columns_by_key(cells.columns.tolist())), name, text)


def person_columns(cells: pd.DataFrame, options: Mapping[str, str]) -> dict[str, pd.Series]:
    """Many columns at once, each given with the option that asked for it."""
    by_key = columns_by_key(cells.columns.tolist())
    written = dict(zip(cells.columns, cells.to_numpy(object).T.tolist(), strict=True))
    columns = {}
    for name, option in options.items():
        alone = name.casefold() not in USUAL_NAMES and by_key.get(column_key(name)) == [name]
        filled = [isinstance(cell, str) for cell in written[name]] if alone else []
        # Most of a wide table is plain numbers, and looking each column up in the frame would take far longer.
        if alone and (plain := plain_numbers(list(compress(written[name], filled)))):
            values = np.full(len(cells), np.nan)
            values[filled] = plain
            columns[name] = pd.Series(values, cells.index, name=name)
        else:
            columns[name] = _typed(_joined(cells, name, option, by_key), name, False)
    return columns


def available(cells: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Those of the usual columns that the tables have."""
    return [name for name in names if matching_columns(cells, USUAL_NAMES[name])]
