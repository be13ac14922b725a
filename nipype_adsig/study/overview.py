"""The tables at the top of the output folder, which cover every scan preprocessed into it."""

from collections.abc import Iterable, Sequence

import pandas as pd

from nipype_adsig.dataset.derivatives import Derivatives
from nipype_adsig.dataset.tables import read_table, write_table
from nipype_adsig.report.pages import write_preprocessing_report
from nipype_adsig.study.provenance import STUDY_FILE
from nipype_adsig.study.records import Exclusion, Plan, ScanStatus

EXCLUSIONS_FILE = "exclusions.tsv"


def exclusion_table(exclusions: Iterable[Exclusion]) -> pd.DataFrame:
    rows = [exclusion.model_dump() for exclusion in dict.fromkeys(exclusions)]
    return pd.DataFrame(rows, columns=list(Exclusion.model_fields)).sort_values(["participant_id", "file"])


def scan_columns(status: ScanStatus) -> dict[str, str]:
    scan = status.scan
    return {"participant_id": scan.participant_id, "session_id": scan.session_id, "file": scan.source.name}


def write_quality(plan: Plan, statuses: Sequence[ScanStatus]) -> list[ScanStatus]:
    """Write quality.tsv for these scans and those of other runs, and return them all."""
    stored = map(ScanStatus.read, plan.derivatives.status_files())
    everyone = list({status.scan.key: status for status in [*stored, *statuses]}.values())
    rows = [scan_columns(s) | {"modality": s.scan.modality, "status": s.state} | s.quality for s in everyone]
    if rows:
        write_table(plan.out_dir / "quality.tsv", pd.DataFrame(rows))
    return everyone


def write_overview(plan: Plan, statuses: Sequence[ScanStatus]) -> str:
    """quality.tsv, exclusions.tsv and a report of the outlines, without disturbing a finished study's."""
    everyone = write_quality(plan, statuses)
    exclusions = plan.exclusions + [status.exclusion() for status in everyone if status.state != "ok"]
    main = Derivatives(plan.out_dir)
    finished = (main.group / STUDY_FILE).exists()
    if finished and (main.group / EXCLUSIONS_FILE).exists():
        earlier = read_table(main.group / EXCLUSIONS_FILE).fillna("")
        exclusions += [Exclusion(**row) for row in earlier.to_dict("records")]
    table = exclusion_table(exclusions)
    write_table(plan.out_dir / EXCLUSIONS_FILE, table)
    report = plan.out_dir / "preprocessing.html" if finished else main.report
    return write_preprocessing_report(report, plan, everyone, table)
