"""Writing a finished study's folder and report."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from nipype_adsig.dataset.tables import write_table
from nipype_adsig.files import copy_file
from nipype_adsig.methods.base import Exhibit
from nipype_adsig.report.study import StudyTables, write_study_report
from nipype_adsig.study.confounding import confound_table, demographic_table, subgroup_table
from nipype_adsig.study.models import EXHIBITS_FILE, read_exhibits, save_vote
from nipype_adsig.study.overview import EXCLUSIONS_FILE, exclusion_table, scan_columns, write_quality
from nipype_adsig.study.people import SITE, people_table
from nipype_adsig.study.provenance import STUDY_FILE, write_study_file
from nipype_adsig.study.records import Cohort
from nipype_adsig.study.results import collect_results


def _regional_features(cohort: Cohort) -> pd.DataFrame:
    """A row a scan; for a study of a table, the columns that it used."""
    if not any(member.statuses for member in cohort.members):
        who = [member.model_dump(include={"participant_id", "session_id", "diagnosis"}) for member in cohort.members]
        used = people_table(cohort, cohort.members).drop(columns=[SITE, *who[0]], errors="ignore")
        return pd.DataFrame(who).join(used)
    rows = [
        scan_columns(status) | {"diagnosis": member.diagnosis, "synthetic": cohort.synthetic} | status.measures
        for member in cohort.members
        for status in member.statuses.values()
    ]
    return pd.DataFrame(rows)


def _copy_models(cohort: Cohort, folders: Sequence[str], group: Path) -> dict[str, list[Exhibit]]:
    """Returns each model's exhibits, by ``<experiment>_<task>``."""
    exhibits = {}
    for folder in map(Path, folders):
        for file in folder.glob("[!.]*"):
            if file.suffix == ".adsig":
                copy_file(file, group / "models" / file.name)
                exhibits[file.stem] = read_exhibits(folder)
            elif file.name != EXHIBITS_FILE:
                copy_file(file, group / "explanations" / file.name)
    for experiment in cohort.experiments:
        for task in cohort.tasks if experiment.voters else ():
            save_vote(cohort, experiment, task, group / "models")
    return exhibits


def publish_study(cohort: Cohort, prediction_files: Sequence[str], model_folders: Sequence[str]) -> str:
    """Build everything aside and then swap it in, so that no file of an earlier study stays among the new."""
    results = collect_results(cohort, prediction_files)
    tables = StudyTables(
        results, demographic_table(cohort), confound_table(cohort), subgroup_table(cohort, results.runs),
        exclusion_table(cohort.exclusions),
    )  # fmt: skip
    derivatives = cohort.derivatives
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=cohort.out_dir) as aside:
        group, report = Path(aside, "group"), Path(aside, "report.html")
        written = {
            "metrics": results.metrics,
            "predictions": results.predictions(),
            "features": _regional_features(cohort),
            "comparisons": results.comparisons,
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
        write_study_report(report, cohort, tables, _copy_models(cohort, model_folders, group), group / "explanations")
        if derivatives.group.exists():
            shutil.move(derivatives.group, Path(aside, "replaced"))
        group.rename(derivatives.group)
        report.replace(derivatives.report)
    if cohort.statuses:
        write_quality(cohort, cohort.statuses)
    if cohort.settings.study is None or not (cohort.out_dir / EXCLUSIONS_FILE).exists():
        write_table(cohort.out_dir / EXCLUSIONS_FILE, tables.exclusions)
    return str(derivatives.report)
