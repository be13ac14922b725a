"""The study's report."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_adsig.learning.tasks import task_classes
from nipype_adsig.methods.base import Exhibit
from nipype_adsig.report.charts import line_styles, task_chart
from nipype_adsig.report.pages import render, worst_first
from nipype_adsig.report.paragraph import methods_paragraph
from nipype_adsig.report.wording import confound_warnings
from nipype_adsig.study.extraction import SECONDS
from nipype_adsig.study.people import feature_files
from nipype_adsig.study.records import Cohort
from nipype_adsig.study.results import Results


@dataclass
class StudyTables:
    results: Results
    demographics: pd.DataFrame
    confounds: pd.DataFrame
    subgroups: pd.DataFrame
    exclusions: pd.DataFrame


def _confusion(run: pd.DataFrame, classes: list[str]) -> list[list[tuple[float, float]]]:
    """For each true and predicted class, the mean count in a repeat and its share of the row."""
    counts = pd.crosstab(run["truth"], run["predicted"]).reindex(index=classes, columns=classes, fill_value=0)
    return [[(n / run["repeat"].nunique(), n / max(row.sum(), 1)) for n in row] for row in counts.to_numpy()]


def _sections(cohort: Cohort, tables: StudyTables, baselines: list[str]) -> list[dict[str, Any]]:
    styles = line_styles([e.name for e in cohort.experiments if e.name not in baselines], baselines)
    sections = []
    for (task, validation), metrics in tables.results.metrics.groupby(["task", "validation"], sort=False):
        classes = task_classes(task)
        runs = {name: tables.results.runs[name, task, validation] for name in metrics["experiment"]}
        section = {"task": task, "validation": validation, "classes": classes, "metrics": metrics}
        section["chart"] = task_chart(metrics, runs, classes, styles)
        section["confusions"] = {name: _confusion(run, classes) for name, run in runs.items()}
        sections.append(section)
    return sections


def _run_times(cohort: Cohort, results: Results) -> list[dict[str, Any]]:
    """CPU seconds, as they were when the work was first done."""
    rows = []
    for experiment in cohort.experiments:
        seconds = 0.0
        for file in (file for files in feature_files(experiment, cohort.members) for file in files):
            with np.load(file) as archive:
                seconds += float(archive[SECONDS])
        runs = {task: results.runs[experiment.name, task, "cv"] for task in cohort.tasks}
        fits = {task: run.groupby(["repeat", "fold"])["fit_seconds"].first().mean() for task, run in runs.items()}
        rows.append({"experiment": experiment.name, "extraction": seconds / len(cohort.members), "fits": fits})
    return rows


def _losses(cohort: Cohort) -> list[dict[str, Any]]:
    """People by diagnosis: how many are in, and how many are out for each kind of reason."""
    inside = {member.participant_id: member.diagnosis for member in reversed(cohort.members)}
    out = {e.participant_id: e.kind for e in cohort.exclusions if e.participant_id not in inside}
    counts = Counter((diagnosis, "included") for diagnosis in inside.values())
    counts.update((cohort.diagnoses.get(person, "unknown"), kind) for person, kind in out.items())
    kinds = ["included", *sorted(set(out.values()))]
    names = [name for name in ("CN", "MCI", "AD", "exclude", "unknown") if any(key[0] == name for key in counts)]
    return [{"diagnosis": name} | {kind: counts[name, kind] for kind in kinds} for name in names]


def write_study_report(
    path: Path, cohort: Cohort, tables: StudyTables, exhibits: dict[str, list[Exhibit]], exhibit_folder: Path
) -> str:
    baselines = [e.name for e in cohort.experiments if cohort.method(e.method).baseline]
    paragraph, references = methods_paragraph(cohort)
    used = {status.scan.key for member in cohort.members for status in member.statuses.values()}
    return render(
        path,
        "study.html",
        cohort,
        tables=tables,
        scores={(r["experiment"], r["task"], r["validation"]): r for r in tables.results.metrics.to_dict("records")},
        baselines=baselines,
        warnings=confound_warnings(tables.confounds),
        sections=_sections(cohort, tables, baselines),
        run_times=_run_times(cohort, tables.results),
        losses=_losses(cohort),
        exhibits=exhibits,
        exhibit_folder=exhibit_folder,
        scans=worst_first(cohort.statuses),
        used=used,
        paragraph=paragraph,
        references=references,
    )
