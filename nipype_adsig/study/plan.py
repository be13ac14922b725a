"""Reading a dataset and settling, before any job runs, what will be done with it."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from nipype_adsig.dataset.derivatives import Derivatives, check_outside
from nipype_adsig.dataset.diagnoses import EXCLUDE
from nipype_adsig.dataset.labels import Labelled, read_labels
from nipype_adsig.dataset.rejections import read_rejections
from nipype_adsig.dataset.scans import Scan, chosen_people, describe_dataset, find_scans, is_synthetic
from nipype_adsig.descriptors.shared_regions import check_roi_image
from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings
from nipype_adsig.study.candidates import find_candidates, scans_by_visit
from nipype_adsig.study.design import design_experiments, design_tasks
from nipype_adsig.study.evaluation_jobs import forecasts
from nipype_adsig.study.external import mark_by_column, refuse_overlap
from nipype_adsig.study.people import people_table
from nipype_adsig.study.provenance import refuse_replacing
from nipype_adsig.study.records import Candidate, Exclusion, Plan, exclusion_of


def _start(bids_dir: Path, out_dir: Path, settings: Settings) -> Plan:
    bids_dir, out_dir = bids_dir.absolute(), out_dir.absolute()
    name = str(describe_dataset(bids_dir).get("Name", bids_dir.name))
    plan = Plan(settings=settings, out_dir=out_dir, source=bids_dir, source_name=name)
    plan.settings = settings = settings.model_copy(update={"work_dir": plan.work_dir})
    for dataset in filter(None, (bids_dir, settings.test_dataset)):
        plan.synthetic |= is_synthetic(dataset)
        check_outside(out_dir, dataset, "OUT_DIR")
        check_outside(plan.work_dir, dataset, "--work-dir")
    Derivatives(out_dir, settings.study).check_ours()
    if settings.roi_image:
        check_roi_image(settings.roi_image, settings.roi)
    if settings.backend == "fsl" and any(character.isspace() for character in str(plan.work_dir)):
        raise InputError(f"FSL cannot work in {plan.work_dir}, a path with a space: give another --work-dir")
    return plan


def _accepted(plan: Plan, scans: Sequence[Scan]) -> list[Scan]:
    """The scans that the user's options leave; those rejected by eye are noted in the plan."""
    people = chosen_people(scans, plan.settings.participant_label)
    rejected = read_rejections(plan.settings.exclude, scans) if plan.settings.exclude else {}
    scans = [scan for scan in scans if scan.participant_id in people]
    plan.exclusions += [exclusion_of(scan, "user", rejected[scan.key]) for scan in scans if scan.key in rejected]
    return [scan for scan in scans if scan.key not in rejected]


def plan_preprocessing(bids_dir: Path, out_dir: Path, settings: Settings) -> Plan:
    """The ``participant`` level: every scan, and no labels."""
    plan = _start(bids_dir, out_dir, settings)
    plan.scans = _accepted(plan, find_scans(plan.source, settings.bids_filter_file))
    return plan


def scans_to_run(candidates: Sequence[Candidate], scans: Sequence[Scan], settings: Settings) -> list[Scan]:
    """The candidates' scans, and the T1 scans that help to place regions on them."""
    keys = {key for candidate in candidates for keys in candidate.scans.values() for key in keys}
    visits = {(scan.participant_id, scan.session_id) for scan in scans if scan.key in keys}
    helping = [s for s in scans if s.modality == "T1w" and (s.participant_id, s.session_id) in visits]
    keys |= set() if settings.roi_image else {scan.key for scan in helping}
    return [scan for scan in scans if scan.key in keys]


def _read_datasets(plan: Plan) -> tuple[list[Scan], Labelled]:
    settings = plan.settings
    if settings.test_column and settings.test_dataset:
        raise InputError("give either --test-column or --test-dataset, not both")
    if settings.test_labels and not settings.test_dataset:
        raise InputError("--test-labels needs --test-dataset")
    scans = find_scans(plan.source, settings.bids_filter_file)
    labelled = read_labels(plan.source, scans, settings, settings.labels)
    if settings.test_column:
        mark_by_column(labelled.visits, settings.test_column)
    if settings.test_dataset:
        test_scans = find_scans(settings.test_dataset, settings.bids_filter_file)
        test = read_labels(settings.test_dataset, test_scans, settings, settings.test_labels)
        labelled.visits += [visit.model_copy(update={"external": True}) for visit in test.visits]
        labelled.mapping |= test.mapping
        scans += test_scans
    refuse_overlap(labelled.visits)
    return scans, labelled


def plan_study(bids_dir: Path, out_dir: Path, settings: Settings) -> Plan:
    """The ``group`` level. Whatever can be refused without computing is refused here."""
    plan = _start(bids_dir, out_dir, settings)
    found, labelled = _read_datasets(plan)
    scans = _accepted(plan, found)
    remaining = {scan.participant_id for scan in scans}
    visits = [visit for visit in labelled.visits if visit.participant_id in remaining]
    by_visit = scans_by_visit(scans)
    diagnosed = [visit for visit in visits if visit.diagnosis not in (None, EXCLUDE)]
    maps_by_visit = [{m for s in by_visit[v.participant_id, v.session_id] for m in s.maps} for v in diagnosed]
    cells = pd.DataFrame([visit.cells for visit in diagnosed])
    plan.settings, plan.experiments, plan.notes = design_experiments(plan.settings, maps_by_visit, cells)
    maps = {name for experiment in plan.experiments for name in experiment.maps}
    plan.candidates, left_out = find_candidates(visits, scans, maps, settings.join_days)
    plan.exclusions += left_out
    if not settings.participant_label:
        reason = f"in {Path(labelled.source).name}, but has no scan"
        plan.exclusions += [Exclusion(participant_id=p, kind="no-scan", reason=reason) for p in labelled.without_scans]
    plan.diagnoses = {visit.participant_id: visit.diagnosis for visit in reversed(labelled.visits) if visit.diagnosis}
    plan.scans = scans_to_run(plan.candidates, scans, settings)
    plan.label_column, plan.label_mapping = labelled.column, labelled.mapping
    plan.tasks, skipped = design_tasks(plan.candidates, settings)
    plan.notes += skipped
    plan.forecasts = forecasts(plan)
    people_table(plan, plan.candidates)  # A bad or missing column is refused now, not after hours of work.
    refuse_replacing(plan)
    return plan
