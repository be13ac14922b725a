"""A model's answers for people whose features are extracted, with its checks of each."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_adsig.descriptors.layout import likeness
from nipype_adsig.errors import InputError
from nipype_adsig.imaging.grids import Grid
from nipype_adsig.learning.targets.kinds import trainable
from nipype_adsig.study.cohort.people import feature_table
from nipype_adsig.study.cohort.protocols import (
    experiment_protocol,
    mark_trained_batches,
)
from nipype_adsig.study.models import range_checks
from nipype_adsig.study.models.model import About, Model, member_profile, member_view
from nipype_adsig.study.models.range_checks import RangeCheck
from nipype_adsig.study.models.self_scoring import truth_columns
from nipype_adsig.study.models.trainees import Trainees
from nipype_adsig.study.records import Member, Plan
from nipype_adsig.study.scans.recipe_versions import is_preprocessed
from nipype_adsig.tables.columns.reading import person_column, person_columns
from nipype_adsig.tables.columns.roles import USUAL_NAMES
from nipype_adsig.tables.io import column_key
from nipype_adsig.tables.people.visits import Visit


def model_columns(about: About, visits: Sequence[Visit], blank: Sequence[str]) -> pd.DataFrame:
    """A column that only corrects the features may be absent, and any ``blank``; each person is then told so."""
    cells = pd.DataFrame([visit.cells for visit in visits], index=range(len(visits)))
    cells = cells.reindex(columns=cells.columns.union(blank, sort=False)).astype(object)
    kinds = dict.fromkeys(about.column_records, "number") | about.columns
    features = set(about.experiment.columns)
    present = set(map(column_key, cells))
    columns = {}
    numbers = [name for name in about.experiment.columns if kinds[name] == "number"]
    read = person_columns(cells, dict.fromkeys(numbers, "the model needs it"))  # At once, as there may be thousands.
    for name, kind in kinds.items():
        if name not in features and not present & set(map(column_key, USUAL_NAMES.get(name.casefold(), [name]))):
            columns[name] = pd.Series(np.nan, cells.index, object if kind == "text" else float)
            continue
        with nullcontext() if name in about.columns else suppress(InputError):  # Otherwise it is only looked at.
            column = read[name] if name in read else person_column(cells, name, "the model needs it", kind == "text")
            if kind == "number" and not pd.api.types.is_numeric_dtype(column):
                raise InputError(f"column {name!r} holds text, and the model was trained on numbers there")
            columns[name] = column
    return pd.DataFrame(columns, index=cells.index)


def _check_layout(model: Model, out_dir: Path, member: Member) -> RangeCheck:
    check = RangeCheck()
    if not all(status.outputs for status in member.statuses.values()):
        return check
    for name, layout in model.layouts.items():
        view = member_view(out_dir, member, name, Grid(tuple(layout["shape"]), layout["affine"]))
        correlation = likeness(view, layout["mean"])
        warning_limit, error_limit = layout["limits"]
        if correlation < warning_limit:
            found = check.errors if correlation < error_limit else check.warnings
            found.append(
                f"{name} correlates by only {correlation:.2f} with the training scans around the regions: "
                "is it in their space, and the right way up?"
            )
    return check


def _check_measurement(model: Model, plan: Plan, member: Member) -> RangeCheck:
    about = model.about
    protocol = experiment_protocol(plan, member, about.experiment)
    for modality, status in member.statuses.items():
        if not is_preprocessed(status.scan, bool(plan.settings.roi_image)):
            protocol.pop(f"{modality} back end", None)
    check = range_checks.check_profile(member_profile(member, about.experiment), about.profile_ranges)
    check += range_checks.check_protocol(protocol, about.preprocessing, model.regions is not None)
    return check + _check_layout(model, plan.out_dir, member)


def _range_checks(
    model: Model, plan: Plan, members: Sequence[Member], rows: pd.DataFrame
) -> tuple[list[RangeCheck], list[str]]:
    """Return all that was found of each member, and the errors that rule out centiles too."""
    about = model.about
    records = about.column_records
    values = range_checks.check_values(rows, records, about.norms_alone)
    missing = range_checks.check_missing(rows[list(about.columns)], records, about.experiment.columns)
    checks = []
    incomparable = []
    for member, of_values, of_missing in zip(members, values, missing, strict=True):
        check = of_values + _check_measurement(model, plan, member)
        incomparable.append("; ".join(check.errors))
        if not about.norms_alone:  # Norms fill in no blanks.
            check += of_missing
        if why := plan.prediction.not_at_risk.get(member.participant_id, {}).get(member.session_id):
            check.errors.insert(0, why)
        if (about.experiment.columns and not records) or (about.experiment.maps and not about.preprocessing):
            check.notes.append("only partly checked, as the model does not record how its training data were prepared")
        checks.append(check)
    return checks, incomparable


def _trainees(model: Model) -> Trainees | None:
    if model.about.trained_on:
        return Trainees(salt=model.about.salt, marks=model.about.trained_on)
    return Trainees.beside(model.file) if model.file else None


def _flags(member: Member, check: RangeCheck, recognised: str) -> str:
    phrases = [*check.errors, *check.warnings, *check.notes]
    if recognised:
        phrases.append(f"{recognised} as in training")
    phrases += [str(flags) for status in member.statuses.values() if (flags := status.quality.get("flags"))]
    return "; ".join(phrases)


def classify(model: Model, plan: Plan, members: Sequence[Member]) -> tuple[pd.DataFrame, list[str]]:
    """Return the table of predictions, a row a member, and for each why the model's norms cannot serve, if so."""
    about = model.about
    if about.batch_traits:
        mark_trained_batches(plan, members, about.batch_traits, about.batch_site, about.batches, about.preprocessing)
    rows = model_columns(about, members, plan.prediction.blank_columns)
    X = feature_table(about.experiment, members, rows[list(about.columns)])
    who = [(m.participant_id, m.session_id, about.experiment.name, about.task) for m in members]
    table = pd.DataFrame(who, columns=["participant_id", "session_id", "experiment", "task"])
    checks, incomparable = _range_checks(model, plan, members, rows)
    trainees = _trainees(model)
    seen = trainees.recognise(members, rows[list(about.experiment.columns)]) if trainees else [""] * len(members)
    if not about.norms_alone:
        answers = trainable(about.target).answers(model.estimator, X)
        table = table.join(answers[[not check.errors for check in checks]])
        if len(truth := truth_columns(about, members)):
            table = table.join(truth)
    table["in_training"] = np.array(seen) != "" if trainees else None
    table["unlike_training"] = [bool(check.errors or check.warnings) for check in checks]
    table["flags"] = list(map(_flags, members, checks, seen))
    return table, incomparable
