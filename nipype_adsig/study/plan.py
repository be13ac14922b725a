"""Reading a dataset and settling, before any job runs, what will be done with it."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from nipype_adsig.dataset.diagnoses import EXCLUDE
from nipype_adsig.dataset.labels import Labelled, read_labels
from nipype_adsig.dataset.other_tools import with_other_tools
from nipype_adsig.dataset.rejections import read_rejections
from nipype_adsig.dataset.scans import Scan, chosen_people, describe_dataset, find_scans, is_synthetic
from nipype_adsig.dataset.tracers import only_tracer, with_tracer
from nipype_adsig.errors import InputError
from nipype_adsig.imaging.shared_regions import check_roi_image
from nipype_adsig.interfaces.fsl_support.staging import require_plain_path
from nipype_adsig.settings import Settings
from nipype_adsig.study.candidates import find_candidates, scans_by_visit
from nipype_adsig.study.design import design_experiments, design_tasks
from nipype_adsig.study.evaluation_jobs import forecasts
from nipype_adsig.study.external import mark_by_column, refuse_overlap
from nipype_adsig.study.folders import check_folders, check_results_fit, check_scan_folders
from nipype_adsig.study.people import refuse_bad_columns
from nipype_adsig.study.provenance import inputs_digest, refuse_other_preprocessing, refuse_replacing
from nipype_adsig.study.records import Candidate, Exclusion, Plan, exclusion_of


def _start(bids_dir: Path, out_dir: Path, settings: Settings) -> Plan:
    bids_dir, out_dir = bids_dir.absolute(), out_dir.absolute()
    name = str(describe_dataset(bids_dir).get("Name", bids_dir.name))
    plan = Plan(settings=settings, out_dir=out_dir, source=bids_dir, source_name=name)
    plan.settings = settings = settings.model_copy(update={"work_dir": plan.work_dir})
    plan.synthetic = any(map(is_synthetic, filter(None, (bids_dir, settings.test_dataset))))
    check_folders(plan)
    refuse_other_preprocessing(plan)
    if settings.roi_image:
        check_roi_image(settings.roi_image, settings.roi)
    if settings.backend == "fsl":
        require_plain_path(plan.work_dir)
    return plan


def dataset_scans(root: Path, settings: Settings) -> list[Scan]:
    """The dataset's scans, or what other tools made of them, less those of other tracers."""
    scans, filter_file = find_scans(root, settings.bids_filter_file), settings.bids_filter_file
    own_folder = root if describe_dataset(root).get("DatasetType") == "derivative" and not settings.roi_image else None
    if settings.derivatives or own_folder:
        # A tool's folder may also hold the people of the study's other dataset.
        known = {scan.participant_id for scan in scans}
        scans = with_other_tools(scans, settings.derivatives, filter_file, own_folder, bool(settings.roi_image))
        scans = [scan for scan in scans if scan.participant_id in known or not (known and settings.test_dataset)]
    if not scans:
        raise InputError(f"{root} has no diffusion, T1 or PET scan" + f" that {filter_file} allows" * bool(filter_file))
    return with_tracer(scans, settings.tracer)


def accepted_scans(plan: Plan, scans: Sequence[Scan]) -> list[Scan]:
    """The scans that the user's options leave; those rejected by eye are noted in the plan."""
    people = chosen_people(scans, plan.settings.participant_label)
    rejected = read_rejections(plan.settings.exclude, scans) if plan.settings.exclude else {}
    scans = [scan for scan in scans if scan.participant_id in people]
    plan.exclusions += [exclusion_of(scan, "user", rejected[scan.key]) for scan in scans if scan.key in rejected]
    return [scan for scan in scans if scan.key not in rejected]


def plan_preprocessing(bids_dir: Path, out_dir: Path, settings: Settings) -> Plan:
    """The ``participant`` level: every scan, and no labels."""
    plan = _start(bids_dir, out_dir, settings)
    plan.scans = accepted_scans(plan, dataset_scans(plan.source, settings))
    check_scan_folders(plan, plan.scans)
    check_results_fit(plan)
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
    scans = dataset_scans(plan.source, settings)
    labelled = read_labels(plan.source, scans, settings, settings.labels)
    if settings.test_column:
        mark_by_column(labelled.visits, settings.test_column)
    if settings.test_dataset:
        test_scans = dataset_scans(settings.test_dataset, settings)
        test = read_labels(settings.test_dataset, test_scans, settings, settings.test_labels)
        labelled.visits += [visit.model_copy(update={"external": True}) for visit in test.visits]
        labelled.mapping |= test.mapping
        scans += test_scans
    refuse_overlap(labelled.visits)
    return scans, labelled


def finish_plan(plan: Plan, labelled: Labelled) -> Plan:
    """Settle the tasks of a plan that has its candidates and experiments."""
    plan.diagnoses = {visit.participant_id: visit.diagnosis for visit in reversed(labelled.visits) if visit.diagnosis}
    plan.label_column, plan.label_mapping = labelled.column, labelled.mapping
    plan.tasks, skipped = design_tasks(plan.candidates, plan.settings)
    plan.notes += skipped
    refuse_bad_columns(plan)  # It reads every column, so a bad one is refused now and not after hours of work.
    plan.inputs_digest = inputs_digest(plan)
    refuse_replacing(plan)
    check_scan_folders(plan, plan.scans)
    check_results_fit(plan)
    plan.forecasts = forecasts(plan)
    return plan


def plan_study(bids_dir: Path, out_dir: Path, settings: Settings) -> Plan:
    """The ``group`` level. Whatever can be refused without computing is refused here."""
    plan = _start(bids_dir, out_dir, settings)
    found, labelled = _read_datasets(plan)
    scans = accepted_scans(plan, found)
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
    plan.scans = scans_to_run(plan.candidates, scans, settings)
    if settings.roi_image and any("pet" in scan.files for scan in plan.scans):
        raise InputError("--roi-image cannot serve PET that is not yet SUVR: the reference region needs the atlas")
    plan.settings = plan.settings.model_copy(update={"tracer": only_tracer(plan.scans)})
    return finish_plan(plan, labelled)
