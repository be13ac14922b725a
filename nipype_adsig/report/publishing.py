"""Writing a finished study's folder and report."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from nipype_adsig.bids.outputs.written import DEVIATIONS_FILE, STUDY_FILE
from nipype_adsig.core.protocol import PROTOCOL_COLUMN
from nipype_adsig.files import copy_file, file_digest
from nipype_adsig.methods.base import Exhibit
from nipype_adsig.ownership import files_under, scratch
from nipype_adsig.report.card import write_cards
from nipype_adsig.report.columns import column_table, describe_columns
from nipype_adsig.report.measures import publish_measures, usable_scans
from nipype_adsig.report.pages.overview import (
    EXCLUSIONS_FILE,
    all_statuses,
    exclusion_table,
    exclusions_of_others,
    keep_previous,
    scan_columns,
    top_files,
    write_quality,
)
from nipype_adsig.report.pages.review import write_review
from nipype_adsig.report.pages.sections.base import StudyTables
from nipype_adsig.report.pages.study import write_study_report
from nipype_adsig.report.published import UNSAVED_FILE, note_published
from nipype_adsig.study.change import find_courses
from nipype_adsig.study.cohort.people import SITE, people_table
from nipype_adsig.study.cohort.protocols import measured_protocols, member_protocol
from nipype_adsig.study.evaluation.confounding import confound_table, demographic_table, subgroup_table
from nipype_adsig.study.evaluation.fits import Fits
from nipype_adsig.study.evaluation.quality import quality_table
from nipype_adsig.study.evaluation.results import collect_scores
from nipype_adsig.study.measured import Measured
from nipype_adsig.study.models.model import EXHIBITS_FILE, model_name, read_exhibits, save_vote
from nipype_adsig.study.norms import Deviations, study_deviations
from nipype_adsig.study.provenance import write_study_file
from nipype_adsig.study.records import PROTOCOL, Cohort, Member
from nipype_adsig.tables.io import write_table


def _regional_features(cohort: Cohort) -> pd.DataFrame:
    """A row a scan; for a study of a table, the columns that it used."""

    def labels(member: Member) -> dict[str, object]:
        outcome = cohort.settings.outcome
        return {"diagnosis": member.diagnosis} | ({outcome: member.outcome} if outcome else {})

    if not any(member.statuses for member in cohort.members):
        who = [m.model_dump(include={"participant_id", "session_id"}) | labels(m) for m in cohort.members]
        used = people_table(cohort, cohort.members).drop(columns=[SITE, PROTOCOL, *who[0]], errors="ignore")
        if any(protocols := [str(member_protocol(cohort, member)) for member in cohort.members]):
            used[PROTOCOL_COLUMN] = protocols
        return pd.DataFrame(who).join(used)
    scans = [(member, status) for member in cohort.members for status in member.statuses.values()]
    rows = []
    for (member, status), protocol in zip(scans, measured_protocols(cohort, [s for _, s in scans]), strict=True):
        about = {"synthetic": cohort.synthetic, PROTOCOL_COLUMN: str(protocol)}
        rows.append(scan_columns(status) | labels(member) | about | status.measures)
    return pd.DataFrame(rows)


def _copy_models(cohort: Cohort, models: Sequence[Path], group: Path) -> dict[tuple[str, str], list[Exhibit]]:
    """Returns the exhibits of each model that has any, by experiment and task."""
    exhibits = {}
    for folder, stem in [(model.parent, model.stem) for model in models]:
        for file in [file for file in folder.iterdir() if file.name.startswith(stem) and file.is_file()]:
            if file.suffix == ".adsig":
                copy_file(file, group / "models" / file.name)
                exhibits[file.name] = read_exhibits(folder)
            elif file.is_file() and file.name != EXHIBITS_FILE:
                copy_file(file, group / "explanations" / file.name)
    for experiment in cohort.experiments:
        for task in cohort.tasks:
            if experiment.voters and all(model_name(voter, task) in exhibits for voter in experiment.voters):
                save_vote(cohort, experiment, task, group / "models")
    names = {(e.name, task): model_name(e.name, task) for e in cohort.experiments for task in cohort.tasks}
    return {key: exhibits[name] for key, name in names.items() if exhibits.get(name)}


def _write_norms(cohort: Cohort, deviations: Deviations, group: Path) -> None:
    write_table(group / DEVIATIONS_FILE, deviations.table())
    for experiment in cohort.experiments:
        if reference := deviations.carried_by(experiment):
            for task in cohort.tasks:
                if (model := group / "models" / model_name(experiment.name, task)).exists():
                    reference.add_to(model)


def _write_study(cohort: Cohort, tables: StudyTables, models: Sequence[Path], group: Path, report: Path) -> None:
    results = tables.results
    written = {
        "metrics": results.metrics,
        "predictions": results.predictions(),
        "features": _regional_features(cohort),
        "columns": column_table(cohort.columns),
        "comparisons": results.comparisons,
        "comparisons_external": results.external_comparisons,
        "quality_by_diagnosis": tables.quality,
        "permutations": results.permutations,
        "demographics": tables.demographics,
        "confounds": tables.confounds,
        "subgroups": tables.subgroups,
    }
    for name, table in written.items():
        if len(table):
            write_table(group / f"{name}.tsv", table)
    write_table(group / EXCLUSIONS_FILE, tables.exclusions)
    write_study_file(cohort, group / STUDY_FILE)
    write_study_report(report, cohort, tables, _copy_models(cohort, models, group), group)
    if tables.deviations:
        _write_norms(cohort, tables.deviations, group)
    write_cards(cohort, results.metrics, tables.confounds, tables.quality, group / "models")


def _swap_in(cohort: Cohort, group: Path, report: Path) -> None:
    """File by file, so that the user's own files never move. study.toml, which marks a finished study, comes last."""
    out, overwrite = cohort.derivatives, cohort.settings.overwrite
    ledger = out.study_ledger(overwrite)
    top = out.top_ledger(overwrite)
    made = files_under(group, out.group)
    made[out.group / STUDY_FILE] = made.pop(out.group / STUDY_FILE)
    top.refuse_foreign([out.report])
    earlier = ledger.files()
    predictions = out.group / "predictions.tsv"
    if predictions in earlier and not overwrite and file_digest(predictions) != file_digest(made[predictions]):
        keep_previous(cohort, [*earlier, *top.files(out.report.name)])
    ledger.install(made, stale=sorted(earlier, key=lambda file: file.name != STUDY_FILE))
    top.install({out.report: report})


def publish_study(cohort: Cohort) -> str:
    """Build everything aside and then swap it in, so that no file of an earlier study stays among the new."""
    fits = Fits(cohort)
    results = collect_scores(fits)
    exclusions = cohort.exclusions + exclusions_of_others(cohort)
    everyone = [] if cohort.source.is_file() else all_statuses(cohort, cohort.statuses)
    usable = usable_scans(everyone, exclusions)
    measured = Measured.of(cohort)
    tables = StudyTables(
        results, demographic_table(cohort), confound_table(cohort), subgroup_table(cohort, results.runs),
        exclusion_table(cohort.exclusions), quality_table(cohort), measured,
        deviations=study_deviations(cohort, measured), courses=find_courses(cohort, usable),
    )  # fmt: skip
    unsaved = [f"{reason}. Its scores hold, but it has no model file." for reason in fits.unsaved()]
    with scratch(cohort.out_dir) as aside:
        noted = cohort.model_copy(update={"notes": cohort.notes + unsaved})
        _write_study(noted, tables, fits.models(), aside / "group", aside / "report.html")
        if unsaved:
            (aside / "group" / UNSAVED_FILE).write_text("".join(f"{line}\n" for line in unsaved), encoding="utf-8")
        describe_columns(aside / "group")
        _swap_in(cohort, aside / "group", aside / "report.html")
    publish_measures(cohort, usable, tables.courses)
    with top_files(cohort) as aside:
        if cohort.statuses:
            write_quality(cohort, everyone, exclusions, aside)
            write_review(cohort, everyone, exclusions, aside)
        if cohort.settings.study is None or not (cohort.out_dir / EXCLUSIONS_FILE).exists():
            write_table(aside / EXCLUSIONS_FILE, exclusion_table(exclusions))
    note_published(cohort)
    return str(cohort.derivatives.report)
