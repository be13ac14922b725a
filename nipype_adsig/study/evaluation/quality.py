"""Whether the diagnoses differ in image quality, which a classifier would take for disease."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from nipype_adsig.learning.scores.statistics import group_test, holm
from nipype_adsig.study.evaluation.confounding import (
    SIGNIFICANCE,
    diagnosis_groups,
    first_visits,
    heading,
    level_counts,
)
from nipype_adsig.study.records import Cohort, ScanStatus

# Only what the scanner and the person's stillness decide. Disease itself moves measures such as the atlas's fit.
MEASURES = {
    "snr": "signal to noise",
    "cnr": "contrast to noise",
    "ripple": "motion ripple",
    "ghosting": "ghosting",
    "ghost_ratio": "ghosting",
    "residual_bias": "residual shading",
    "motion_mean_mm": "mean motion",
    "motion_max_mm": "largest motion",
    "motion_mm": "motion between frames",
    "largest_displacement_mm": "distortion",
    "outlier_slices": "outlier slices",
    "head_size_from": "source of head size",
    "flags": "flagged scans",
}


def _measures(statuses: list[ScanStatus]) -> Iterator[tuple[str, pd.Series]]:
    table = pd.DataFrame([status.quality for status in statuses], index=range(len(statuses)))
    table["flags"] = ["flagged" if status.quality.get("flags") else "clear" for status in statuses]
    if "ghost_ratio" in table:  # Sound scans read up to half of this, by their anatomy and not by any ghost.
        table["ghost_ratio"] = table["ghost_ratio"].astype(float).clip(lower=0.02)
    return ((name, table[name]) for name in MEASURES if name in table and table[name].nunique() > 1)


def _described(values: pd.Series) -> str:
    if not pd.api.types.is_numeric_dtype(values):
        return level_counts(values)
    return "{:.3g} ({:.3g} to {:.3g})".format(*values.quantile([0.5, 0.25, 0.75])) if len(values) else "n/a"


def quality_table(cohort: Cohort) -> pd.DataFrame:
    """A row for each measure that varies among the training people's first scans, with its median and quartiles."""
    people = first_visits(cohort)
    rows = []
    groups = diagnosis_groups(cohort)
    for modality in sorted({modality for member in people for modality in member.statuses}):
        scanned = [member for member in people if modality in member.statuses]
        diagnosis = np.array([member.diagnosis for member in scanned])
        for name, values in _measures([member.statuses[modality] for member in scanned]):
            cells = [_described(values[diagnosis == group].dropna()) for group in groups]
            rows.append([modality, name, MEASURES[name], *cells, *group_test(values, diagnosis)])
    table = pd.DataFrame(rows, columns=["modality", "measure", "meaning", *map(heading, groups), "test", "p"])
    adjusted = holm(table["p"])
    return table.assign(p_holm=adjusted, differs=adjusted < SIGNIFICANCE)
