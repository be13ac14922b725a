"""The plan of a study on a table of features."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from nipype_adsig.core.columns import UNCORRECTED, Role
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings
from nipype_adsig.study.cohort.protocols import check_protocols
from nipype_adsig.study.cohort.timeline import time_rows
from nipype_adsig.study.plan import finish_plan
from nipype_adsig.study.planning.design import design_experiments, refuse_nobody
from nipype_adsig.study.planning.external import mark_by_column, refuse_overlap
from nipype_adsig.study.planning.hidden_confounds import hidden_confounds, is_named_as_batch, marked
from nipype_adsig.study.provenance import STUDY_FILE
from nipype_adsig.study.records import Candidate, Exclusion, Plan, Provenance
from nipype_adsig.tables.cells import typed_column
from nipype_adsig.tables.cleaning import listed
from nipype_adsig.tables.columns.choice import Choice
from nipype_adsig.tables.columns.reading import person_column
from nipype_adsig.tables.columns.roles import USUAL_NAMES
from nipype_adsig.tables.copies import copied_people
from nipype_adsig.tables.diagnoses import EXCLUDE
from nipype_adsig.tables.feature_table import label_rows, read_rows, refuse_scan_ids
from nipype_adsig.tables.io import matching_columns
from nipype_adsig.tables.people.visits import Visit
from nipype_adsig.tables.sources import Source

DEFAULT_METHODS = ["clinical", "rules"]
# A copied row shows in any few hundred columns.
_MOST_COMPARED = 500
_DEMOGRAPHICS = (*USUAL_NAMES["age"], *USUAL_NAMES["sex"], *USUAL_NAMES["education"])


def start_table_plan(file: Path, out_dir: Path, settings: Settings) -> Plan:
    plan = Plan(
        settings=settings,
        out_dir=out_dir.absolute(),
        source=file.absolute(),
        provenance=Provenance(source_name=file.name),
    )
    plan.settings = settings.model_copy(update={"work_dir": plan.work_dir})
    plan.derivatives.check_ours()
    plan.derivatives.check_not_input(file)
    return plan


def table_choice(source: Source, visits: Sequence[Visit], label: str, settings: Settings) -> Choice:
    found = {source.session_column: Role.VISIT, source.date_column: Role.TIME, source.day_column: Role.TIME}
    found |= {label: Role.LABEL, str(source.ids.name): Role.ID}
    known = {name: role for name, role in found.items() if name}
    names = [str(source.ids.name), *source.table.columns]
    return Choice(visits, names, known, settings, source.name, by_default=True)


def _refuse_copied_rows(source: str, visits: Sequence[Visit], choices: Sequence[Sequence[str]]) -> None:
    """A copy shows best among all the columns, unless those that are no features were filled in anew."""
    choices = [columns[:: len(columns) // _MOST_COMPARED + 1] for columns in choices]
    typed = {}
    for name in {name for columns in choices for name in columns}:
        cells = pd.Series([visit.cells.get(name) for visit in visits], dtype=object, name=name)
        with suppress(InputError):
            if cells.notna().any():
                typed[name] = typed_column(cells, source)
    for columns in dict.fromkeys(tuple(name for name in own if name in typed) for own in choices):
        if len(columns) == len(matching_columns(columns, _DEMOGRAPHICS)):
            continue  # Twins and matched controls share these.
        table = pd.DataFrame({name: typed[name] for name in columns})
        if pairs := copied_people(table, [visit.participant_id for visit in visits]):
            more = f" (so have {len(pairs) - 1} more pairs: {listed([' and '.join(p) for p in pairs[1:6]])})"
            raise InputError(
                f"{source}: {' and '.join(pairs[0])} have the same measurements{more * (len(pairs) > 1)}, so one "
                "person could be on both sides of a split: give them one id, or remove one"
            )


def _choose_rows(plan: Plan, visits: Sequence[Visit], choice: Choice) -> list[str]:
    """Set the plan's candidates and exclusions, and return notes. ``visits`` have each person's earliest first."""
    plan.candidates, plan.exclusions = [], []
    taken = set[str]()
    unused = 0
    for visit in visits:
        lack = None
        if visit.diagnosis == EXCLUDE:
            lack = ("label-excluded", "--label-map excludes the diagnosis")
        elif visit.diagnosis is None:
            lack = ("no-label", "no diagnosis")
        elif not choice.has_features(visit):
            lack = ("no-features", "no value of any feature")
        if plan.settings.sessions == "first" and visit.participant_id in taken:
            unused += lack is None
        elif lack:
            who = {"participant_id": visit.participant_id, "session_id": visit.session_id}
            plan.exclusions.append(Exclusion(**who, kind=lack[0], reason=lack[1]))
        else:
            plan.candidates.append(Candidate(**dict(visit)))
            taken.add(visit.participant_id)
    notes = (
        [f"Each person's first labelled visit is used; --sessions all would add {unused} later ones."] if unused else []
    )
    if empty := sum(exclusion.kind == "no-features" for exclusion in plan.exclusions):
        notes.append(f"Left out, as they have no value of any feature: {empty} labelled rows.")
    return notes


def _refuse_lost_class(source: str, diagnosed: Sequence[Visit], choice: Choice) -> None:
    """Where the features are those of one class alone, a count of the people left would not name the cause."""
    left = {visit.diagnosis for visit in diagnosed if choice.has_features(visit)}
    lost = sorted({str(visit.diagnosis) for visit in diagnosed if visit.diagnosis not in left})
    if lost and len(left) < (1 if choice.settings.outcome else 2):
        raise InputError(f"{source}: nobody with {' or '.join(lost)} has a value of {listed(list(choice.asked))}")


def _forget_unreadable(visits: Sequence[Visit], cells: pd.DataFrame, settings: Settings) -> None:
    """A dropped age or sex still serves the baseline, unless it was dropped because it cannot be read."""
    for name in matching_columns(cells, settings.drop_columns):
        try:
            person_column(cells, name, "--drop-columns")
        except InputError:
            for visit in visits:
                visit.cells.pop(name, None)


def _sessions(plan: Plan, visits: Sequence[Visit]) -> str:
    """With a row a person, "first" and "all" are one study, so a finished one keeps the word that it recorded."""
    if len({visit.participant_id for visit in visits}) == len(visits):
        with suppress(OSError, ValueError, KeyError):
            return tomllib.loads((plan.derivatives.group / STUDY_FILE).read_text(encoding="utf-8"))["sessions"]
    return plan.settings.sessions


def _with_hidden_confounds(plan: Plan, settings: Settings) -> tuple[Settings, list[str]]:
    """A column that acts as a batch, and is named like one, stands in for a site. Any other is marked and warned of."""
    names = hidden_confounds(plan.candidates, plan.columns, settings)
    has_sites = settings.harmonize or plan.columns.with_role(Role.SITE)
    if not has_sites and (batch := next(filter(is_named_as_batch, names), None)):
        settings = settings.model_copy(update={"site_column": batch})
        plan.columns = marked(plan.columns, [batch], role=Role.SITE, why="acts as a batch")
        names.remove(batch)
    plan.columns = marked(plan.columns, names, why=UNCORRECTED)
    return settings, list(filter(None, [plan.columns.uncorrected()]))


def plan_table(file: Path, out_dir: Path, settings: Settings) -> Plan:
    """``adsig table``: each person's first labelled row, or all of them, kept in one fold."""
    plan = start_table_plan(file, out_dir, settings)
    source, visits = read_rows(file, settings)
    refuse_scan_ids(source, visits, settings)
    has_features = None
    if settings.transition:
        has_features = table_choice(source, visits, settings.label_column or "", settings).has_features
    labelled = label_rows(source, visits, settings, has_features)
    if settings.test_column:
        mark_by_column(visits, settings.test_column)
    refuse_overlap(visits)
    _forget_unreadable(visits, source.table, settings)
    diagnosed = [visit for visit in visits if visit.diagnosis not in (None, EXCLUDE)]
    refuse_nobody(diagnosed, labelled)
    if not diagnosed:
        raise InputError(f"{file}, column {labelled.column!r}: no row has a diagnosis")
    choice = table_choice(source, visits, labelled.column, settings)
    choice.refuse_none()
    _refuse_lost_class(source.name, diagnosed, choice)
    notes = _choose_rows(plan, labelled.visits, choice)
    if choice.screen(plan.candidates):
        choice.refuse_none()
        notes = _choose_rows(plan, labelled.visits, choice)
    plan.columns = choice.columns()
    columns = list(choice.asked)
    notes += choice.notes()
    _refuse_copied_rows(source.name, diagnosed, [choice.measured(), columns])
    cells = pd.DataFrame([candidate.cells for candidate in plan.candidates], dtype=object)
    methods = settings.method or (DEFAULT_METHODS if settings.target_kind == "classes" else ["clinical"])
    spelt = {"columns": columns, "method": methods, "sessions": _sessions(plan, diagnosed)}
    chosen = plan.settings.model_copy(update=spelt)
    chosen, warnings = _with_hidden_confounds(plan, chosen)
    plan.synthetic = "synthetic" in cells and bool((cells["synthetic"].str.casefold() == "true").any())
    external = [candidate.external for candidate in plan.candidates]
    diagnoses = [candidate.diagnosis for candidate in plan.candidates]
    plan.settings, plan.experiments, designed = design_experiments(chosen, [], cells, external, diagnoses)
    plan.notes += notes + designed + warnings
    plan.notes += check_protocols(plan)
    time_rows(plan, source, visits, columns)
    return finish_plan(plan, labelled)
