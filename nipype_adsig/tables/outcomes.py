"""Giving each visit the number that a study predicts."""

from collections.abc import Sequence

import pandas as pd

from nipype_adsig.core.target import UNKNOWN
from nipype_adsig.errors import InputError
from nipype_adsig.tables.columns.reading import person_column
from nipype_adsig.tables.diagnoses import EXCLUDE
from nipype_adsig.tables.people.visits import Visit


def give_outcomes(visits: Sequence[Visit], column: str) -> dict[str, tuple[str, str]]:
    """A visit is labelled if it has the number, with or without a diagnosis. Returns why anyone's would not be."""
    cells = pd.DataFrame([visit.cells for visit in visits], index=range(len(visits)), dtype=object)
    values = person_column(cells, column, "--outcome")
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(
            f"--outcome {column} needs numbers, and the column holds {values.dropna().iloc[0]!r}: "
            "to predict a class, name the column with --label-column and its classes with --task"
        )
    for visit, value in zip(visits, values, strict=True):
        if pd.notna(value):
            visit.outcome = float(value)
            visit.diagnosis = visit.diagnosis or UNKNOWN
        elif visit.diagnosis != EXCLUDE:
            visit.diagnosis = None
    return {visit.participant_id: ("no-outcome", f"no {column}") for visit in visits if visit.outcome is None}
