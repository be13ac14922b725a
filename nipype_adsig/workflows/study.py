"""Whole-dataset graphs: a node a scan, then a fixed number of evaluation nodes."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from nipype.interfaces.utility import IdentityInterface, Merge
from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.files import digest
from nipype_adsig.interfaces import study as jobs
from nipype_adsig.study.candidates import scans_by_visit
from nipype_adsig.study.evaluation_jobs import evaluation_jobs
from nipype_adsig.study.records import Context, Plan

SCAN_MEMORY_GB = {"T1w": 1.5, "dwi": 3.0, "pet": 2.0}


def _gather(workflow: Workflow, name: str, nodes: Sequence[Node], field: str, into: Node, as_field: str) -> None:
    if nodes:
        merge = Node(Merge(len(nodes)), name=name, run_without_submitting=True, overwrite=True)
        edges = [(node, merge, [(field, f"in{number}")]) for number, node in enumerate(nodes, 1)]
        workflow.connect([*edges, (merge, into, [("out", as_field)])])


def _scans_then(last: Node, plan: Plan, name: str) -> Workflow:
    """A workflow that runs every scan of the plan, and hands their statuses to ``last``."""
    plan.derivatives.describe(plan.source_name, plan.synthetic)
    last.inputs.plan_file = plan.write(plan.work_dir / "plans" / f"{digest(plan.model_dump())}.json")
    context = Context(settings=plan.settings, out_dir=plan.out_dir).model_dump_json()
    extractions = [extraction.model_dump() for extraction in plan.extractions()]
    described = {key for candidate in plan.candidates for keys in candidate.scans.values() for key in keys}
    workflow, nodes = Workflow(name), {}
    for number, scan in enumerate(plan.scans):
        interface = jobs.ProcessScan(context=context, scan=scan.model_dump_json())
        interface.inputs.extractions = extractions if scan.key in described else []
        nodes[scan.key] = Node(interface, name=f"scan_{number:05d}", mem_gb=SCAN_MEMORY_GB[scan.modality])
    workflow.add_nodes([last, *nodes.values()])
    for scans in [] if plan.settings.roi_image else scans_by_visit(plan.scans).values():
        anatomy = [nodes[scan.key] for scan in scans if scan.modality == "T1w"]
        for node in [nodes[scan.key] for scan in scans if scan.modality != "T1w"]:
            _gather(workflow, f"t1w_for_{node.name}", anatomy, "status_file", node, "t1w_status_files")
    _gather(workflow, "statuses", list(nodes.values()), "status_file", last, "status_files")
    return workflow


def _with_output(workflow: Workflow, node: Node, field: str) -> Workflow:
    workflow.connect(node, field, Node(IdentityInterface([field]), name="outputnode"), field)
    return workflow


def init_preprocessing_wf(plan: Plan, name: str = "preprocessing_wf") -> Workflow:
    """Preprocess every scan of a plan from :func:`~nipype_adsig.study.plan.plan_preprocessing`.

    Outputs
    -------
    report_file
        The page of outlines.
    """
    report = Node(jobs.ReportScans(), name="report", mem_gb=1)
    return _with_output(_scans_then(report, plan, name), report, "report_file")


def init_study_wf(plan: Plan, name: str = "study_wf") -> Workflow:
    """Run a whole study from a plan of :func:`~nipype_adsig.study.plan.plan_study`.

    Outputs
    -------
    report_file
        The study's report; its tables and models lie beside it.
    """
    cohort, report = (
        Node(jobs.AssembleCohort(), name="cohort"),
        Node(jobs.PublishStudy(), name="report", mem_gb=1),
    )
    workflow = _scans_then(cohort, plan, name)
    evaluations = [
        Node(jobs.Evaluate(job=job.model_dump()), name=f"evaluate_{number:05d}", mem_gb=1.5)
        for number, job in enumerate(evaluation_jobs(plan))
    ]
    fitted = product([experiment for experiment in plan.experiments if not experiment.voters], plan.tasks)
    models = [
        Node(jobs.FitModel(experiment=experiment.name, task=task), name=f"model_{number:05d}", mem_gb=1.5)
        for number, (experiment, task) in enumerate(fitted)
    ]
    workflow.connect([(cohort, node, [("cohort_file", "cohort_file")]) for node in [*evaluations, *models, report]])
    _gather(workflow, "predictions", evaluations, "out_files", report, "prediction_files")
    _gather(workflow, "models", models, "out_files", report, "model_folders")
    return _with_output(workflow, report, "report_file")


def init_prediction_wf(model_file: Path, plan: Plan, name: str = "prediction_wf") -> Workflow:
    """Apply a model by a plan from :func:`~nipype_adsig.study.prediction.plan_prediction`.

    Outputs
    -------
    predictions_file
        A row a usable visit.
    """
    report = Node(jobs.PredictPeople(model_file=str(model_file.absolute())), name="report", mem_gb=1.5)
    return _with_output(_scans_then(report, plan, name), report, "predictions_file")
