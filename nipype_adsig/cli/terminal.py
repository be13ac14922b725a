"""What the terminal shows before and after the work."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import pandas as pd

from nipype_adsig.learning.tasks import DIAGNOSES
from nipype_adsig.report.wording import confound_warnings, interval
from nipype_adsig.study.checking import Findings
from nipype_adsig.study.design import people_by_diagnosis
from nipype_adsig.study.overview import EXCLUSIONS_FILE
from nipype_adsig.study.records import Plan, ScanStatus

SYNTHETIC = "SYNTHETIC phantom data: these results say nothing about patients."


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype={"participant_id": str})


def print_plan(plan: Plan) -> None:
    if plan.scans:
        print(f"{len(plan.scans)} scans of {len({scan.participant_id for scan in plan.scans})} people")
    if plan.experiments:
        mapping = ", ".join(f"{value} -> {meaning}" for value, meaning in plan.label_mapping.items())
        counts = ", ".join(f"{n} {name}" for name, n in sorted(people_by_diagnosis(plan.candidates).items()))
        print(f"Labels from column {plan.label_column!r}: {mapping} ({counts})")
        print(f"Experiments: {' '.join(experiment.name for experiment in plan.experiments)}")
        print(f"Tasks: {' '.join(plan.tasks)}")
    print("".join(f"{note}\n" for note in plan.notes + plan.forecasts), end="", flush=True)


def print_unusable(statuses: Sequence[ScanStatus]) -> None:
    for status in statuses[:10]:
        print(f"Unusable: {status.scan.participant_id}: {status.reason}")
    if len(statuses) > 10:
        print(f"... and {len(statuses) - 10} more, which adsig check lists")


def print_findings(findings: Findings) -> None:
    print("Scans: " + ", ".join(f"{count} {modality}" for modality, count in sorted(findings.scans.items())))
    print("".join(f"{note}\n" for note in findings.notes), end="")
    for name in [name for name in DIAGNOSES if name in findings.classes]:
        print(f"{name}: {findings.classes[name]} people, {findings.usable[name]} with a sound scan")
    for who, problems in groupby(findings.problems, key=lambda problem: problem[0]):
        print(who + "".join(f"\n  {line}" for _, line in problems))
    if not findings.problems:
        print("No problems found.")


def _print_exclusions(path: Path) -> None:
    exclusions = _read(path)
    for row in exclusions[exclusions["file"].notna()].head(5).itertuples():
        print(f"Excluded {row.file}: {row.reason}")
    if len(exclusions):
        print(f"{len(exclusions)} left out: {path}")


def _score_table(metrics: pd.DataFrame) -> str:
    table = metrics[["task", "experiment", "validation", "n"]].copy()
    for score, title in (("balanced_accuracy", "balanced accuracy (95%)"), ("auc", "AUC (95%)")):
        table[title] = [interval(row, score) for row in metrics.to_dict("records")]
    rows = [list(table), *table.astype(str).to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def print_outcome(plan: Plan, report: Path) -> None:
    group = plan.derivatives.group
    _print_exclusions((group if plan.experiments else plan.out_dir) / EXCLUSIONS_FILE)
    if plan.experiments:
        if (group / "confounds.tsv").exists():
            print(
                "".join(f"Warning: {text}\n" for text in confound_warnings(_read(group / "confounds.tsv"))),
                end="",
            )
        print(f"\n{_score_table(_read(group / 'metrics.tsv'))}\n")
    if plan.synthetic:
        print(SYNTHETIC)
    print(f"Report: {report}")


def print_predictions(file: Path) -> None:
    table = _read(file)
    _print_exclusions(file.with_name(EXCLUSIONS_FILE))
    counts = ", ".join(f"{n} {name}" for name, n in table["predicted"].value_counts().items())
    print(f"Predicted {counts}. Research use only.")
    print(f"{table['in_training'].sum()} were in the training data; {table['unlike_training'].sum()} are unlike it.")
    if table["synthetic"].any():
        print(SYNTHETIC)
    print(f"Predictions: {file}")
