"""Whole-dataset graphs: a node a scan, then a fixed number of evaluation nodes.

Given what is ``finished``, a factory leaves those nodes out. Such a graph must be run at once, and only once.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from nipype.interfaces.utility import IdentityInterface
from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.dataset.scans import Scan
from nipype_adsig.execution.finished import Finished, described_scans, helping_scans
from nipype_adsig.execution.needs import fit_needs, prediction_needs, scan_needs, summary_needs
from nipype_adsig.execution.nodes import JobNode
from nipype_adsig.files import digest
from nipype_adsig.interfaces import study as jobs
from nipype_adsig.study.evaluation_jobs import evaluation_jobs
from nipype_adsig.study.records import Context, Plan

LAST_NODE = "report"
Edge = tuple[Node, Node, list[tuple[str, str]]]


def _gather(nodes: Sequence[Node], field: str, into: Node) -> list[Edge]:
    inputs = into.interface.add_inputs(len(nodes))
    return [(node, into, [(field, name)]) for node, name in zip(nodes, inputs, strict=True)]


def _scans_then(last: Node, plan: Plan, finished: Finished | None) -> list[Edge]:
    """Every scan of the plan is run, and its status handed to ``last``."""
    plan.derivatives.describe(plan.source_name, plan.synthetic)
    last.inputs.plan_file = plan.write(plan.work_dir / "plans" / f"{digest(plan.model_dump())}.json")
    context = Context(settings=plan.settings, out_dir=plan.out_dir).model_dump_json()
    extractions, described, done = plan.extractions(), described_scans(plan), finished.scans if finished else {}
    nodes = {}
    for number, scan in enumerate(plan.scans):
        if scan.key not in done:
            own = extractions if scan.key in described else []
            interface = jobs.ProcessScan(context=context, scan=scan.model_dump_json())
            interface.inputs.extractions = [extraction.model_dump() for extraction in own]
            nodes[scan.key] = JobNode(interface, f"scan_{number:05d}", scan.source.name, scan_needs(plan, scan, own))

    def statuses(scans: Sequence[Scan], into: Node) -> list[Edge]:
        into.inputs.finished = [done[scan.key].model_dump_json() for scan in scans if scan.key in done]
        return _gather([nodes[scan.key] for scan in scans if scan.key in nodes], "status_file", into)

    helping = helping_scans(plan)
    return [edge for key, node in nodes.items() for edge in statuses(helping[key], node)] + statuses(plan.scans, last)


def _workflow(name: str, edges: list[Edge], last: Node, field: str) -> Workflow:
    workflow = Workflow(name)
    # All at once: each call to connect walks the whole graph.
    workflow.connect([*edges, (last, Node(IdentityInterface([field]), name="outputnode"), [(field, field)])])
    return workflow


def _cohort_node(plan: Plan) -> JobNode:
    return JobNode(jobs.AssembleCohort(), "cohort", "choosing the cohort", summary_needs(plan), brief=True)


def _fit_jobs(plan: Plan) -> Iterator[tuple[str, Any, dict[str, Any], int]]:
    """Each job's kind, interface and inputs, and how many fits it makes."""
    settings = plan.settings
    for job in evaluation_jobs(plan):
        one_fit = job.validation == "external" or job.fold is not None or settings.validation == "monte-carlo"
        yield "evaluate", jobs.Evaluate, job.model_dump(), len(job.rounds) * (1 if one_fit else settings.folds)
    for experiment, task in product([e for e in plan.experiments if not e.voters], plan.tasks):
        yield "model", jobs.FitModel, {"experiment": experiment.name, "task": task}, 2  # Explaining costs one more.


def init_preprocessing_wf(plan: Plan, name: str = "preprocessing_wf", finished: Finished | None = None) -> Workflow:
    """Preprocess every scan of a plan from :func:`~nipype_adsig.study.plan.plan_preprocessing`.

    Outputs
    -------
    report_file
        The page of outlines.
    """
    report = JobNode(jobs.ReportScans(), LAST_NODE, "writing the report", summary_needs(plan), brief=True)
    return _workflow(name, _scans_then(report, plan, finished), report, "report_file")


def init_cohort_wf(plan: Plan, name: str = "cohort_wf", finished: Finished | None = None) -> Workflow:
    """The first half of a study: preprocess its scans, extract their features and choose who is in.

    Outputs
    -------
    cohort_file
        JSON of the study's people and their scans' files.
    """
    cohort = _cohort_node(plan)
    return _workflow(name, _scans_then(cohort, plan, finished), cohort, "cohort_file")


def init_study_wf(plan: Plan, name: str = "study_wf", finished: Finished | None = None) -> Workflow:
    """Run a whole study from a plan of :func:`~nipype_adsig.study.plan.plan_study`.

    Outputs
    -------
    report_file
        The study's report; its tables and models lie beside it.
    """
    cohort, receipts = _cohort_node(plan), finished.fits if finished else None
    report = JobNode(jobs.PublishStudy(), LAST_NODE, "writing the report", summary_needs(plan), brief=True)
    nodes = []
    for number, (kind, interface, job, fits) in enumerate(_fit_jobs(plan)):
        if (files := receipts.files(job) if receipts else None) is not None:
            report.inputs.finished += files
            continue
        needs = fit_needs(receipts.cohort if receipts else plan, plan.experiment(job["experiment"]), fits)
        nodes.append(
            JobNode(interface(job=job), f"{kind}_{number:05d}", f"{job['experiment']} on {job['task']}", needs)
        )
    edges = _scans_then(cohort, plan, finished) + _gather(nodes, "out_files", report)
    edges += [(cohort, node, [("cohort_file", "cohort_file")]) for node in [*nodes, report]]
    return _workflow(name, edges, report, "report_file")


def init_prediction_wf(
    model_file: Path, plan: Plan, name: str = "prediction_wf", finished: Finished | None = None
) -> Workflow:
    """Apply a model by a plan from :func:`~nipype_adsig.study.prediction.plan_prediction`.

    Outputs
    -------
    predictions_file
        A row a usable visit.
    """
    interface = jobs.PredictPeople(model_file=str(model_file.absolute()))
    report = JobNode(interface, LAST_NODE, "applying the model", prediction_needs(plan))
    return _workflow(name, _scans_then(report, plan, finished), report, "predictions_file")
