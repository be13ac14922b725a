"""What the terminal shows before and after the work."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import pandas as pd

from nipype_adsig.learning.tasks import DIAGNOSES
from nipype_adsig.report.wording import confound_warnings, interval, quality_warnings
from nipype_adsig.study.checking import Findings
from nipype_adsig.study.design import people_by_diagnosis
from nipype_adsig.study.overview import EXCLUSIONS_FILE
from nipype_adsig.study.records import Plan, ScanStatus

MOST_NAMES = 10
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
    for why, unused in groupby(sorted(findings.unused, key=lambda item: item[::-1]), key=lambda item: item[1]):
        names = [path.name for path, _ in unused]
        more = f"  ... and {len(names) - MOST_NAMES} more\n" * (len(names) > MOST_NAMES)
        print(f"Not used, as {why}:\n" + "".join(f"  {name}\n" for name in names[:MOST_NAMES]) + more, end="")
    for name in [name for name in DIAGNOSES if name in findings.classes]:
        print(f"{name}: {findings.classes[name]} people, {findings.usable[name]} with a sound scan")
    for who, problems in groupby(findings.problems, key=lambda problem: problem[0]):
        print(who + "".join(f"\n  {line}" for _, line in problems))
    if not findings.problems:
        print("No problems found.")


def _print_exclusions(path: Path) -> None:
    exclusions = _read(path)
    named = exclusions[exclusions["file"].notna() | (exclusions["kind"] == "protocol")].fillna({"file": ""})
    for row in named.head(5).itertuples():
        print(f"Excluded {row.file or row.participant_id}: {row.reason}")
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
        for name, warnings in (("confounds", confound_warnings), ("quality_by_diagnosis", quality_warnings)):
            if (file := group / f"{name}.tsv").exists():
                print("".join(f"Warning: {text}\n" for text in warnings(_read(file))), end="")
        print(f"\n{_score_table(_read(group / 'metrics.tsv'))}\n")
    if plan.synthetic:
        print(SYNTHETIC)
    print(f"Report: {report}")


def print_predictions(file: Path) -> None:
    table = _read(file)
    _print_exclusions(file.with_name(EXCLUSIONS_FILE))
    counts = ", ".join(f"{n} {name}" for name, n in table["predicted"].value_counts().items())
    print(f"Predicted {counts or 'no class'}. Research use only.")
    withheld = table[table["predicted"].isna()]
    for row in withheld.head(5).itertuples():
        print(f"No class for {row.participant_id}: {row.flags}")
    if len(withheld):
        print(f"{len(withheld)} of {len(table)} get no class; the column flags says why.")
    print(f"{table['in_training'].sum()} were in the training data; {table['unlike_training'].sum()} are unlike it.")
    remarks = table["flags"].drop(withheld.index).dropna().astype(str).str.split("; ").explode()
    for remark, count in remarks[~remarks.str.endswith("as in training")].value_counts().head(5).items():
        print(f"For {count}: {remark}")
    if table["synthetic"].any():
        print(SYNTHETIC)
    print(f"Predictions: {file}")
