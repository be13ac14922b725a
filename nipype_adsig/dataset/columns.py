"""The columns about people that a study uses, found under their usual names and typed."""

from collections.abc import Sequence
from functools import reduce

import pandas as pd

from nipype_adsig.dataset.tables import categories, matching_columns, named_column, typed_column

SOURCE = "the table of people"
USUAL_NAMES = {
    "age": ("age", "age_at_scan", "age_bl", "ptage"),
    "sex": ("sex", "gender", "ptgender", "m/f"),
    "education": ("education", "educ", "pteducat", "education_level"),
    "site": ("site", "site_id", "centre", "center"),
}
_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F"}


def person_column(cells: pd.DataFrame, name: str, option: str, text: bool = False) -> pd.Series:
    """A column by the user's name for it; age, sex, education and site also go by their usual others."""
    # Two datasets of one study may spell a column differently, so each row takes the first that it has.
    spellings = matching_columns(cells, USUAL_NAMES.get(name.casefold(), [name]))
    spellings = sorted(spellings, key=lambda spelling: spelling != name) or [named_column(cells, name, SOURCE, option)]
    values = reduce(pd.Series.combine_first, (cells[spelling].astype(object) for spelling in spellings))
    if name.casefold() == "sex":
        return values.map(lambda v: _SEXES.get(v.casefold(), v), na_action="ignore").astype(object)
    if name.casefold() == "age":  # BIDS has written the oldest as 89+.
        values = values.map(lambda v: v.removesuffix("+"), na_action="ignore")
    return categories(values) if text or name.casefold() == "site" else typed_column(values, SOURCE)


def available(cells: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Those of the usual columns that the tables have."""
    return [name for name in names if matching_columns(cells, USUAL_NAMES[name])]
