"""Reading a dataset and settling, before any job runs, what will be done with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from nipype_adsig.bids.acquisition.diffusion_runs import with_free_water, with_joined_runs
from nipype_adsig.bids.acquisition.tracers import only_tracer, with_tracer
from nipype_adsig.bids.checks import scan_problems
from nipype_adsig.bids.further_maps import find_further_maps, with_further_maps
from nipype_adsig.bids.labels import read_labels
from nipype_adsig.bids.other_tools import with_other_tools
from nipype_adsig.bids.region_names import with_default_regions
from nipype_adsig.bids.rejections import read_rejections
from nipype_adsig.bids.scans import Scan, chosen_people, describe_dataset, find_scans, is_synthetic
from nipype_adsig.core.maps import OPTIONAL_MAPS, modality_of
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.files import StrPath
from nipype_adsig.imaging.regions.drawings import check_atlas
from nipype_adsig.modalities import MODALITIES
from nipype_adsig.settings import Settings
from nipype_adsig.study.cohort.people import people_table, refuse_bad_columns
from nipype_adsig.study.cohort.protocols import check_protocols, cohort_traits, keep_shared_runs
from nipype_adsig.study.cohort.timeline import site_column, time_scans, timed_visits, unstudied_visits
from nipype_adsig.study.evaluation.jobs import forecasts
from nipype_adsig.study.planning.candidates import find_candidates, scans_by_visit
from nipype_adsig.study.planning.design import FREE_WATER_NEEDS, design_experiments, design_tasks, refuse_nobody
from nipype_adsig.study.planning.external import mark_by_column, refuse_overlap
from nipype_adsig.study.planning.families import with_families
from nipype_adsig.study.planning.folders import check_folders, check_results_fit, check_scan_folders
from nipype_adsig.study.provenance import inputs_digest, refuse_other_preprocessing, refuse_replacing
from nipype_adsig.study.records import Candidate, Exclusion, Labels, Plan, Provenance, Selection, exclusion_of
from nipype_adsig.study.review.decisions import obey_decisions, rejected_in_review
from nipype_adsig.tables.columns.choice import dataset_columns
from nipype_adsig.tables.diagnoses import EXCLUDE
from nipype_adsig.tables.labelled import Labelled


def start_plan(bids_dir: StrPath, out_dir: StrPath, settings: Settings) -> Plan:
    bids_dir = Path(bids_dir).absolute()
    out_dir = Path(out_dir).absolute()
    name = str(describe_dataset(bids_dir).get("Name", bids_dir.name))
    plan = Plan(settings=settings, out_dir=out_dir, source=bids_dir, provenance=Provenance(source_name=name))
    plan.settings = settings = settings.model_copy(update={"work_dir": plan.work_dir})
    plan.synthetic = any(map(is_synthetic, filter(None, (bids_dir, settings.test_dataset))))
    check_folders(plan)
    plan.settings = settings = with_default_regions(settings)
    plan.settings = settings.model_copy(update={"roi": list(plan.regions.described)})
    if settings.atlas:
        check_atlas(settings.atlas)
    return plan


def dataset_scans(root: Path, settings: Settings) -> list[Scan]:
    """The dataset's scans, or what other tools made of them, less those of other tracers."""
    filter_file = settings.bids_filter_file
    scans = find_scans(root, filter_file)
    own_folder = root if describe_dataset(root).get("DatasetType") == "derivative" and not settings.roi_image else None
    shared = bool(settings.roi_image)
    names = settings.further_maps()
    further = [path for folder in (root, *settings.derivatives) for path in find_further_maps(folder, names)]
    if settings.derivatives or own_folder:
        # A tool's folder may also hold the people of the study's other dataset.
        known = {scan.participant_id for scan in scans}
        scans = with_other_tools(scans, settings.derivatives, filter_file, own_folder, shared, root, further)
        scans = [scan for scan in scans if scan.participant_id in known or not (known and settings.test_dataset)]
    scans = with_further_maps(scans, further, filter_file, shared)
    if not scans:
        allowed = f" that {filter_file} allows" if filter_file else ""
        raise InputError(f"{root} has no diffusion, T1 or PET scan{allowed}")
    return with_tracer(scans, settings.tracer)


def find_datasets(plan: Plan) -> dict[Path, list[Scan]]:
    """The scans of the study's dataset, and of its external test set."""
    return {
        root: dataset_scans(root, plan.settings) for root in filter(None, (plan.source, plan.settings.test_dataset))
    }


def accepted_scans(plan: Plan, datasets: Mapping[Path, Sequence[Scan]], shell: str | None = None) -> list[Scan]:
    """The scans that the user's options leave, with their runs joined; those rejected by eye are noted in the plan."""
    settings = plan.settings
    found = [scan for scans in datasets.values() for scan in scans]
    people = chosen_people(found, settings.participant_label)
    rejected = read_rejections(settings.exclude, found) if settings.exclude else {}
    plan.selection = Selection(
        participants=sorted(people) if settings.participant_label else [],
        rejected=[scan for scan in found if scan.key in rejected and scan.participant_id in people],
    )
    plan.exclusions += [exclusion_of(scan, "user", rejected[scan.key]) for scan in plan.selection.rejected]
    # Everybody has a say in the cohort's shell, so that runs for a few people each agree on it.
    kept = {root: [scan for scan in scans if scan.key not in rejected] for root, scans in datasets.items()}
    joined = [scan for root, scans in kept.items() for scan in with_joined_runs(root, scans, settings, shell)]
    return obey_decisions(plan, with_free_water(joined, settings))


def _check_outputs(plan: Plan) -> None:
    refuse_other_preprocessing(plan)
    if plan.experiments:
        refuse_replacing(plan)
    check_scan_folders(plan, plan.scans)
    check_results_fit(plan)


def plan_preprocessing(bids_dir: StrPath, out_dir: StrPath, settings: Settings) -> Plan:
    """Plan the ``participant`` level, for ``init_preprocessing_wf``: every scan, and no labels.

    Parameters
    ----------
    bids_dir, out_dir, settings
        As for :func:`plan_study`.
    """
    plan = with_every_scan(start_plan(bids_dir, out_dir, settings))
    plan.notes += _lacking_maps(plan)
    return plan


def _lacking_maps(plan: Plan) -> list[str]:
    """Return a note for each map that was asked for and that only some acquisitions give."""
    notes = []
    for name in [name for name in plan.settings.maps if name in OPTIONAL_MAPS]:
        own = [scan for scan in plan.scans if scan.modality == modality_of(name)]
        if lacking := sum(name not in scan.maps for scan in own):
            notes.append(f"{lacking} of {len(own)} scans give no {name}. {FREE_WATER_NEEDS}.")
    return notes


def with_every_scan(plan: Plan, shell: str | None = None) -> Plan:
    """``shell`` is the one to fit, in place of the commonest."""
    found = dataset_scans(plan.source, plan.settings)
    plan.scans = accepted_scans(plan, {plan.source: found}, shell)
    for name, modality in MODALITIES.items():
        if own := [scan for scan in plan.scans if scan.modality == name]:
            modality.acquisition.check_together(own, plan.settings.recipe(name))
    time_scans(plan, found)
    _check_outputs(plan)
    return plan


def fatal_problems(scan: Scan) -> list[UnusableScanError]:
    """A scan can do without a broken field map."""
    return scan_problems(scan, with_fieldmaps=False)


def scans_to_run(candidates: Sequence[Candidate], scans: Sequence[Scan], settings: Settings) -> list[Scan]:
    """The candidates' scans, and the T1 scans that help to place regions on them."""
    keys = {key for candidate in candidates for keys in candidate.scans.values() for key in keys}
    visits = {(scan.participant_id, scan.session_id) for scan in scans if scan.key in keys}
    helping = [s for s in scans if s.is_anatomical and (s.participant_id, s.session_id) in visits]
    if not settings.roi_image:
        keys |= {scan.key for scan in helping}
    return [scan for scan in scans if scan.key in keys]


def _read_labels(plan: Plan, datasets: Mapping[Path, Sequence[Scan]]) -> Labelled:
    settings = plan.settings
    if settings.test_column and settings.test_dataset:
        raise InputError("give either --test-column or --test-dataset, not both")
    if settings.test_labels and not settings.test_dataset:
        raise InputError("--test-labels needs --test-dataset")
    labelled = read_labels(plan.source, datasets[plan.source], settings, settings.labels)
    if settings.test_column:
        mark_by_column(labelled.visits, settings.test_column)
    if settings.test_dataset:
        test = read_labels(settings.test_dataset, datasets[settings.test_dataset], settings, settings.test_labels)
        labelled.visits += [visit.model_copy(update={"external": True}) for visit in test.visits]
        labelled.mapping |= test.mapping
        labelled.left_out |= test.left_out
        labelled.notes += test.notes
    refuse_overlap(labelled.visits)
    plan.follow_up = plan.follow_up.replace(visits=timed_visits(labelled.visits, site_column(settings)))
    return labelled


def settle_tasks(plan: Plan, labelled: Labelled) -> None:
    """For a plan that has its candidates and experiments."""
    diagnoses = {visit.participant_id: visit.diagnosis for visit in reversed(labelled.visits) if visit.diagnosis}
    plan.labels = Labels(column=labelled.column, mapping=labelled.mapping, diagnoses=diagnoses)
    for place, exclusion in enumerate(plan.exclusions):
        if exclusion.kind == "no-label" and (why := labelled.left_out.get(exclusion.participant_id)):
            plan.exclusions[place] = exclusion.model_copy(update={"kind": why[0], "reason": why[1]})
    plan.settings, kin = with_families(plan.candidates, plan.settings)
    try:
        plan.tasks, skipped = design_tasks(plan.candidates, plan.settings, validated=plan.validated)
    except InputError:
        people_table(plan, plan.candidates)  # A bad column is named even where there are too few people as well.
        raise
    plan.notes += labelled.notes + kin + skipped
    refuse_bad_columns(plan)  # It reads every column, so a bad one is refused now and not after hours of work.


def finish_plan(plan: Plan, labelled: Labelled, undecided: Sequence[Candidate] = ()) -> Plan:
    """``undecided`` are the candidates as they would be without decisions.tsv, which does not make it another study."""
    settle_tasks(plan, labelled)
    plan.provenance = plan.provenance.replace(inputs_digest=inputs_digest(plan, undecided or plan.candidates))
    _check_outputs(plan)
    plan.forecasts = forecasts(plan)
    return plan


def plan_study(bids_dir: StrPath, out_dir: StrPath, settings: Settings) -> Plan:
    """Plan the ``group`` level, for ``init_study_wf``. Whatever can be refused without computing is refused here.

    Parameters
    ----------
    bids_dir, out_dir : path
        The dataset, and where the results go.
    settings : Settings
        From :func:`~nipype_adsig.settings.load_settings`.
    """
    plan = start_plan(bids_dir, out_dir, settings)
    return design_study(plan, find_datasets(plan))


def _settle_scans(plan: Plan, scans: Sequence[Scan]) -> None:
    """Choose the scans to run, and refuse those that are too unlike to be pooled."""
    settings = plan.settings
    serving = scans_to_run(plan.candidates, scans, settings)
    if settings.roi_image:
        for scan in serving:
            MODALITIES[scan.modality].acquisition.check_shared_space(scan)
    plan.settings = settings.model_copy(update={"tracer": only_tracer(serving)})
    plan.protocols = plan.protocols.replace(traits=cohort_traits(serving, settings))
    keep_shared_runs(plan)
    plan.scans = scans_to_run(plan.candidates, serving, settings)
    compared = {scan.key for scan in plan.scans if MODALITIES[scan.modality].acquisition.has_protocol(scan)}
    plan.notes += check_protocols(plan, compared)


def design_study(plan: Plan, datasets: Mapping[Path, Sequence[Scan]]) -> Plan:
    """Complete a plan from :func:`start_plan`."""
    settings = plan.settings
    labelled = _read_labels(plan, datasets)
    scans = accepted_scans(plan, datasets)
    remaining = {scan.participant_id for scan in scans}
    visits = [visit for visit in labelled.visits if visit.participant_id in remaining]
    by_visit = scans_by_visit(scans)
    diagnosed = [visit for visit in visits if visit.diagnosis not in (None, EXCLUDE)]
    refuse_nobody(diagnosed, labelled)
    maps_by_visit = [{m for s in by_visit[v.participant_id, v.session_id] for m in s.maps} for v in diagnosed]
    cells = pd.DataFrame([visit.cells for visit in diagnosed])
    external = [visit.external for visit in diagnosed]
    plan.columns, plan.settings, column_notes = dataset_columns(diagnosed, labelled.column, plan.settings)
    plan.settings, plan.experiments, plan.notes = design_experiments(
        plan.settings, maps_by_visit, cells, external, [visit.diagnosis for visit in diagnosed]
    )
    plan.notes += column_notes
    maps = {name for experiment in plan.experiments for name in experiment.maps}
    plan.candidates, left_out = find_candidates(visits, scans, maps, settings.join_days)
    plan.exclusions += left_out
    if not settings.participant_label:
        reason = f"in {Path(labelled.source).name}, but has no scan"
        plan.exclusions += [Exclusion(participant_id=p, kind="no-scan", reason=reason) for p in labelled.without_scans]
    every_scan = sorted([*scans, *rejected_in_review(plan)], key=lambda scan: scan.key)
    undecided, _ = find_candidates(labelled.visits, every_scan, maps, settings.join_days)
    _settle_scans(plan, scans)
    plan.notes += unstudied_visits(plan)
    return finish_plan(plan, labelled, undecided)
