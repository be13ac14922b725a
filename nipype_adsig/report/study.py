"""The study's report."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_adsig.core.target import in_order
from nipype_adsig.methods.base import Exhibit
from nipype_adsig.report.change import change_section
from nipype_adsig.report.charts import line_styles, task_chart
from nipype_adsig.report.norms import norms_section
from nipype_adsig.report.pages import render, worst_first
from nipype_adsig.report.paragraph import methods_paragraph
from nipype_adsig.report.wording import confound_warnings, quality_warnings
from nipype_adsig.study.change import Courses
from nipype_adsig.study.evaluation.comparisons import KINDS, pairs
from nipype_adsig.study.evaluation.results import Scores
from nipype_adsig.study.features import SECONDS
from nipype_adsig.study.norms import Deviations
from nipype_adsig.study.people import feature_files
from nipype_adsig.study.records import Cohort


@dataclass
class StudyTables:
    results: Scores
    demographics: pd.DataFrame
    confounds: pd.DataFrame
    subgroups: pd.DataFrame
    exclusions: pd.DataFrame
    quality: pd.DataFrame = field(default_factory=pd.DataFrame)
    deviations: Deviations | None = None
    courses: Courses | None = None


def confusion_matrix(run: pd.DataFrame, classes: list[str]) -> list[list[tuple[float, float]]]:
    """For each true and predicted class, the people and their share of the row.

    Each person counts once, shared among their visits and repeats.
    """
    shares = 1 / run.groupby("participant_id")["truth"].transform("size")
    counts = pd.crosstab(run["truth"], run["predicted"], shares, aggfunc="sum")
    counts = counts.reindex(index=classes, columns=classes).fillna(0)
    return [[(n, n / (row.sum() or 1)) for n in row] for row in counts.to_numpy()]


def _comparisons(cohort: Cohort, table: pd.DataFrame, task: str) -> dict[str, list[dict[Any, Any]]]:
    """A task's tests by their kind."""
    kinds, rows = pairs(cohort), table[table["task"] == task].drop(columns="task").to_dict("records")
    return {kind: [row for row in rows if kinds[row["experiment"], row["baseline"]] == kind] for kind in KINDS}


def _sections(cohort: Cohort, tables: StudyTables, baselines: list[str]) -> list[dict[str, Any]]:
    styles = line_styles([e.name for e in cohort.experiments if e.name not in baselines], baselines)
    sections = []
    for (task, validation), metrics in tables.results.metrics.groupby(["task", "validation"], sort=False):
        if not (classes := cohort.target(task).classes):
            continue
        runs = {name: tables.results.runs[name, task, validation] for name in metrics["experiment"]}
        section = {"task": task, "validation": validation, "classes": classes, "metrics": metrics}
        section["chart"] = task_chart(metrics, runs, classes, styles)
        section["confusions"] = {name: confusion_matrix(run, classes) for name, run in runs.items()}
        tests = tables.results.comparisons if validation == "cv" else tables.results.external_comparisons
        section["comparisons"] = _comparisons(cohort, tests, task)
        sections.append(section)
    return sections


def _run_times(cohort: Cohort, results: Scores) -> list[dict[str, Any]]:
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
    names = in_order(diagnosis for diagnosis, _ in counts)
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
        warnings=confound_warnings(tables.confounds) + quality_warnings(tables.quality),
        sections=_sections(cohort, tables, baselines),
        run_times=_run_times(cohort, tables.results),
        losses=_losses(cohort),
        exhibits=exhibits,
        exhibit_folder=exhibit_folder,
        scans=worst_first(cohort.statuses),
        used=used,
        norms=tables.deviations and norms_section(tables.deviations, cohort.targets),
        change=tables.courses and change_section(tables.courses, cohort.targets, not cohort.timeline_columns),
        paragraph=paragraph,
        references=references,
    )
