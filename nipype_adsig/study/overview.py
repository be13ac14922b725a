"""The tables at the top of the output folder, which cover every scan preprocessed into it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from nipype_adsig.dataset.derivatives import Derivatives
from nipype_adsig.dataset.tables import read_table, write_table
from nipype_adsig.dataset.written import STUDY_FILE
from nipype_adsig.ownership import files_under, scratch
from nipype_adsig.report.pages import write_preprocessing_report
from nipype_adsig.study.records import Exclusion, Plan, ScanStatus, read_status

EXCLUSIONS_FILE = "exclusions.tsv"


def exclusion_table(exclusions: Iterable[Exclusion]) -> pd.DataFrame:
    rows = [exclusion.model_dump() for exclusion in dict.fromkeys(exclusions)]
    return pd.DataFrame(rows, columns=list(Exclusion.model_fields)).sort_values(["participant_id", "file"])


def scan_columns(status: ScanStatus) -> dict[str, str]:
    scan = status.scan
    return {"participant_id": scan.participant_id, "session_id": scan.session_id, "file": scan.source.name}


@contextmanager
def top_files(plan: Plan, stale: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields a folder whose files then take their place at the top of the output folder."""
    with scratch(plan.out_dir) as aside:
        yield aside
        plan.derivatives.top_ledger(plan.settings.overwrite).install(files_under(aside, plan.out_dir), stale)


def write_quality(plan: Plan, statuses: Sequence[ScanStatus], folder: Path) -> list[ScanStatus]:
    """Write quality.tsv for these scans and those of other runs, and return them all."""
    stored = filter(None, map(read_status, plan.derivatives.status_files()))
    everyone = list({status.scan.key: status for status in [*stored, *statuses]}.values())
    rows = [scan_columns(s) | {"modality": s.scan.modality, "status": s.state} | s.quality for s in everyone]
    if rows:
        write_table(folder / "quality.tsv", pd.DataFrame(rows))
    return everyone


def write_overview(plan: Plan, statuses: Sequence[ScanStatus]) -> str:
    """quality.tsv, exclusions.tsv and a report of the outlines, without disturbing a finished study's."""
    main = Derivatives(plan.out_dir)
    with top_files(plan) as aside:
        everyone = write_quality(plan, statuses, aside)
        exclusions = plan.exclusions + [status.exclusion() for status in everyone if status.state != "ok"]
        if (main.group / STUDY_FILE).exists() and (main.group / EXCLUSIONS_FILE).exists():
            earlier = read_table(main.group / EXCLUSIONS_FILE).fillna("")
            exclusions += [Exclusion(**row) for row in earlier.to_dict("records")]
        table = exclusion_table(exclusions)
        write_table(aside / EXCLUSIONS_FILE, table)
        write_preprocessing_report(aside / main.overview.name, plan, everyone, table)
    return str(main.overview)
