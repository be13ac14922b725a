"""The plan of a study on a table of features."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from nipype_adsig.dataset.columns import USUAL_NAMES, person_column
from nipype_adsig.dataset.diagnoses import EXCLUDE
from nipype_adsig.dataset.feature_table import label_rows, names_rows, read_rows
from nipype_adsig.dataset.tables import matching_columns, named_column
from nipype_adsig.dataset.visits import ID_COLUMNS, SESSION_COLUMNS, Source, Visit
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings
from nipype_adsig.study.design import design_experiments
from nipype_adsig.study.external import mark_by_column, refuse_overlap
from nipype_adsig.study.people import people_table
from nipype_adsig.study.plan import finish_plan
from nipype_adsig.study.records import Candidate, Exclusion, Plan

DEFAULT_METHODS = ["clinical", "rules"]
_FINGERPRINT_COLUMNS = 5


def start_table_plan(file: Path, out_dir: Path, settings: Settings) -> Plan:
    plan = Plan(settings=settings, out_dir=out_dir.absolute(), source=file.absolute(), source_name=file.name)
    plan.settings = settings.model_copy(update={"work_dir": plan.work_dir})
    plan.derivatives.check_ours()
    plan.derivatives.check_not_input(file)
    return plan


def _feature_columns(
    source: Source, cells: pd.DataFrame, label: str, settings: Settings
) -> tuple[list[str], list[str]]:
    """Those named; else every column that is not there for another purpose. Also a note on any skipped."""
    dropped = [named_column(source.table, name, source.name, "--drop-columns") for name in settings.drop_columns]
    if settings.columns:
        named = [named_column(source.table, name, source.name, "--columns") for name in settings.columns]
        return [name for name in named if name not in dropped], []
    roles = (settings.harmonize, settings.site_column, (settings.test_column or "").partition("=")[0])
    others = [
        *filter(None, roles),
        *USUAL_NAMES["site"],
        *settings.covariates,
        *ID_COLUMNS,
        *SESSION_COLUMNS,
        "synthetic",
    ]
    spoken_for = {label, source.session_column, source.date_column, *dropped, *matching_columns(cells, others)}
    left = [name for name in source.table if name in cells and name not in spoken_for]
    skipped = [name for name in left if names_rows(cells[name])]
    note = f"Not used, as they name rows and measure nothing: {', '.join(skipped)}."
    return [name for name in left if name not in skipped], [note] * bool(skipped)


def _refuse_copied_rows(plan: Plan) -> None:
    table = people_table(plan, plan.candidates).select_dtypes("number")
    table = table.loc[:, table.nunique() > len(table) / 2]
    measured = table[table.notna().sum(axis=1) >= _FINGERPRINT_COLUMNS]
    if measured.empty:
        return
    people = pd.Series([candidate.participant_id for candidate in plan.candidates])[measured.index]
    for ids in people.groupby(pd.util.hash_pandas_object(measured, index=False)).unique():
        if len(ids) > 1:
            raise InputError(
                f"{plan.source}: {ids[0]} and {ids[1]} have the same measurements, so one person could be on both "
                "sides of a split: give them one id, or remove one"
            )


def _forget_unreadable(visits: Sequence[Visit], cells: pd.DataFrame, settings: Settings) -> None:
    """A dropped age or sex still serves the baseline, unless it was dropped because it cannot be read."""
    for name in matching_columns(cells, settings.drop_columns):
        try:
            person_column(cells, name, "--drop-columns")
        except InputError:
            for visit in visits:
                visit.cells.pop(name, None)


def plan_table(file: Path, out_dir: Path, settings: Settings) -> Plan:
    """``adsig table``: by default every row counts, and a person's rows stay in one fold."""
    plan = start_table_plan(file, out_dir, settings)
    source, visits = read_rows(file, settings)
    labelled = label_rows(source, visits, settings)
    if settings.test_column:
        mark_by_column(visits, settings.test_column)
    refuse_overlap(visits)
    _forget_unreadable(visits, source.table, settings)
    for visit in visits:
        if visit.diagnosis in (None, EXCLUDE):
            kind, reason = (
                ("label-excluded", "--label-map excludes the diagnosis")
                if visit.diagnosis
                else ("no-label", "no diagnosis")
            )
            plan.exclusions.append(
                Exclusion(participant_id=visit.participant_id, session_id=visit.session_id, kind=kind, reason=reason)
            )
        else:
            plan.candidates.append(Candidate(**dict(visit)))
    cells = pd.DataFrame([candidate.cells for candidate in plan.candidates])
    columns, notes = _feature_columns(source, cells, labelled.column, settings)
    if not plan.candidates:
        raise InputError(f"{file}, column {labelled.column!r}: no row has a diagnosis")
    if not columns:
        raise InputError(f"{file} has no column left to serve as a feature")
    chosen: dict[str, object] = {"columns": columns, "method": settings.method or DEFAULT_METHODS}
    chosen |= {} if "sessions" in settings.model_fields_set else {"sessions": "all"}
    plan.synthetic = "synthetic" in cells and bool((cells["synthetic"].str.casefold() == "true").any())
    plan.settings, plan.experiments, plan.notes = design_experiments(plan.settings.model_copy(update=chosen), [], cells)
    plan.notes += notes
    _refuse_copied_rows(finish_plan(plan, labelled))
    return plan
