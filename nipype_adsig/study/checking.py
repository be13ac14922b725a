"""Every problem of a dataset at once, before anything is computed."""

import filecmp
import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from nipype_adsig.dataset.checks import scan_problems
from nipype_adsig.dataset.columns import available, person_column
from nipype_adsig.dataset.diagnoses import EXCLUDE
from nipype_adsig.dataset.labels import NoLabelsError, read_labels
from nipype_adsig.dataset.scans import Scan
from nipype_adsig.dataset.tracers import only_tracer, with_tracer
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings
from nipype_adsig.study.cohort import refuse_biased_loss, usable_visits
from nipype_adsig.study.design import design_tasks, people_by_diagnosis
from nipype_adsig.study.overview import write_overview
from nipype_adsig.study.plan import accepted_scans, dataset_scans
from nipype_adsig.study.records import Plan, ScanStatus

WHOLE_DATASET = "dataset"


@dataclass
class Findings:
    """``problems`` pairs a participant, or the whole dataset, with a line."""

    scans: Counter[str]
    problems: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)
    usable: Counter[str] = field(default_factory=Counter)


def _check_labels(plan: Plan, found: list[Scan], sound: set[tuple[str, str]], findings: Findings) -> None:
    labelled = read_labels(plan.source, found, plan.settings, plan.settings.labels)
    chosen = {scan.participant_id for scan in plan.scans}
    visits = [v for v in labelled.visits if v.diagnosis not in (None, EXCLUDE) and v.participant_id in chosen]
    usable = [visit for visit in visits if (visit.participant_id, visit.session_id) in sound]
    findings.classes, findings.usable = people_by_diagnosis(visits), people_by_diagnosis(usable)
    mapping = ", ".join(f"{value} -> {meaning}" for value, meaning in labelled.mapping.items())
    findings.notes.append(f"Labels from {labelled.source}, column {labelled.column!r}: {mapping}")
    unlabelled = sorted(chosen - {visit.participant_id for visit in labelled.visits if visit.diagnosis})
    for people, what in ((unlabelled, "No diagnosis"), (labelled.without_scans, "In the table but without a scan")):
        findings.notes += [f"{what} ({len(people)}): {' '.join(people)}"] * bool(people)
    cells = pd.DataFrame([visit.cells for visit in visits])
    for name in available(cells, ["age", "sex"]):
        try:
            person_column(cells, name, "the demographics baseline")
        except InputError as error:
            findings.problems.append((WHOLE_DATASET, str(error)))
    try:
        tasks, skipped = design_tasks(usable, plan.settings)
        findings.notes += [f"Tasks: {' '.join(tasks)}", *skipped]
    except InputError as error:
        findings.notes.append(f"No study yet: {error}")


def _copies(scans: list[Scan]) -> Iterator[tuple[str, str]]:
    """Identical files under two ids. A run also finds copies that were compressed or oriented anew."""
    owners: dict[bytes, Scan] = {}
    for scan in [scan for scan in scans if scan.source.is_file()]:
        with scan.source.open("rb") as stream:
            stream.seek(size := scan.source.stat().st_size // 2)
            first = owners.setdefault(b"%d:" % size + hashlib.sha256(stream.read(2**16)).digest(), scan)
        if first.participant_id != scan.participant_id and filecmp.cmp(first.source, scan.source, shallow=False):
            yield scan.participant_id, f"{scan.source.name} is the same scan as {first.source.name}"


def check_dataset(bids_dir: Path, settings: Settings) -> Findings:
    plan = Plan(settings=settings, source=bids_dir.absolute(), out_dir=Path())
    found = dataset_scans(plan.source, settings)
    plan.scans = accepted_scans(plan, found)
    findings, sound = Findings(Counter(scan.modality for scan in plan.scans)), set()
    for scan in plan.scans:
        problems = scan_problems(scan)
        findings.problems += [(scan.participant_id, str(problem)) for problem in problems]
        sound |= set() if problems else {(scan.participant_id, scan.session_id)}
    findings.problems += _copies(plan.scans)
    try:
        only_tracer(with_tracer(plan.scans, settings.tracer))
    except InputError as error:
        findings.notes.append(f"For a PET study: {error}")
    try:
        _check_labels(plan, found, sound, findings)
    except NoLabelsError as error:
        findings.notes.append(f"Only the participant level can run: {error}")
    except InputError as error:
        findings.problems += [(who or WHOLE_DATASET, line) for who, line in error.problems]
    findings.problems.sort()
    return findings


def precheck(plan: Plan, sole_writer: Callable[[Plan], AbstractContextManager[None]]) -> list[ScanStatus]:
    """The scans that are plainly unusable. A study that they would stop is stopped now, not hours later."""
    statuses = []
    for scan in plan.scans:
        verdict = [{"state": "excluded", "kind": p.kind, "reason": p.reason} for p in scan_problems(scan)]
        statuses.append(ScanStatus.model_validate({"scan": scan} | (verdict[0] if verdict else {})))
    unusable = [status for status in statuses if status.state != "ok"]
    try:
        refuse_biased_loss(plan, usable_visits(plan.candidates, statuses))
    except InputError:
        plan.derivatives.describe(plan.source_name, plan.synthetic)
        with sole_writer(plan):
            write_overview(plan, unusable)
        raise
    return unusable
