"""Running a plan from start to end."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.bids.outputs.written import PREDICTIONS_FILE
from nipype_adsig.execution.failures import signals_interrupt
from nipype_adsig.execution.progress import count_jobs
from nipype_adsig.execution.run_folders import Run, new_run
from nipype_adsig.execution.runner import Runner
from nipype_adsig.report.messages import plan_lines, unusable_lines
from nipype_adsig.report.pages.overview import cohort_or_overview, keep_previous, refuse_early, sole_writer
from nipype_adsig.report.published import is_published
from nipype_adsig.study.evaluation.jobs import fit_jobs
from nipype_adsig.study.records import Plan
from nipype_adsig.study.scans.finished import finished_scans
from nipype_adsig.workflows.backends import settle_backend
from nipype_adsig.workflows.jobs.graph import Remaining
from nipype_adsig.workflows.jobs.nodes import JobNode
from nipype_adsig.workflows.study import (
    LAST_NODE,
    init_cohort_wf,
    init_prediction_wf,
    init_preprocessing_wf,
    init_study_wf,
)

logger = logging.getLogger(__name__)


def _job_count(workflow: Workflow) -> int:
    return sum(isinstance(node, JobNode) and not node.brief for node in workflow._graph)


def _share_libraries() -> None:
    """Load now what the driver will need in the end, so that the workers that it forks have it too."""
    for module in ("study.evaluation.fits", "report.publishing"):
        import_module(f"nipype_adsig.{module}")


def _set_aside(plan: Plan, result: Path | None) -> None:
    """No exit status will tell of a failure, so earlier results must not wait where the new ones are expected."""
    if result is None:
        return
    study = plan.derivatives.study_ledger()
    top = plan.derivatives.top_ledger()
    if earlier := [*study.files(), *top.files(result.name)]:
        keep_previous(plan, earlier)
        study.install({}, stale=study.files())
        top.withdraw([result])
        logger.info("The earlier results were moved to %s", plan.work_dir / "previous")


@dataclass
class _Driver:
    plan: Plan
    record: Run
    runner: Runner
    progress: bool

    def run(self, workflow: Workflow, title: str) -> dict[str, Node]:
        with count_jobs(title, _job_count(workflow) if self.progress else 0) as advance:
            return self.runner.run(workflow, lambda node: self.progress and not node.brief and advance())

    def finish(self, workflow: Workflow, title: str) -> Path | None:
        """Returns the last node's file, unless the graph is left to SLURM."""
        if self.plan.settings.plugin != "SLURMGraph" or not _job_count(workflow):
            return Path(self.run(workflow, title)[LAST_NODE].result.outputs.out_file)
        with sole_writer(self.plan):  # The last job waits for this, so it cannot publish first.
            numbers = self.runner.submit(workflow)
            self.record.detach()
            _set_aside(self.plan, self.record.result)
        logger.info("%d SLURM jobs, %d to %d, named %s", len(numbers), numbers[0], numbers[-1], self.record.folder.name)
        logger.info("Job %d is the last, and tells the outcome in %s.log", numbers[-1], self.record.logs / LAST_NODE)
        logger.info("Submitted. The results will be in %s", self.plan.out_dir)
        return None

    def carry_out(self) -> Path | None:
        plan = self.plan
        plan.start_output()
        work = Remaining(plan, Path(plan.write(self.record.folder / "plan.json")), finished_scans(plan))
        if plan.prediction.model_file:
            return self.finish(
                init_prediction_wf(plan.prediction.model_file, work), "Scans" if plan.scans else "Predictions"
            )
        if not plan.experiments:
            return self.finish(init_preprocessing_wf(work), "Scans")
        if len(work.done) < len(plan.scans) and plan.settings.plugin != "SLURMGraph":
            # A driver that stays can see the scans through first. It then knows which fits are missing, and their size.
            _share_libraries()
            self.run(init_cohort_wf(work), "Scans")
            work = replace(work, done=finished_scans(plan))
        if len(work.done) < len(plan.scans):
            return self.finish(init_study_wf(replace(work, fits=list(fit_jobs(plan)))), "Folds and models")
        cohort = cohort_or_overview(plan, [work.done[scan.key] for scan in plan.scans])
        if is_published(cohort):
            return plan.derivatives.report
        from nipype_adsig.study.evaluation.fits import Fits  # It loads scikit-learn.

        _share_libraries()
        work = replace(work, cohort=cohort, fits=Fits(cohort).missing())
        return self.finish(init_study_wf(work), "Folds and models")


def run_plan(plan: Plan, progress: bool = False) -> Path | None:
    """Returns the report or a model's predictions; None if the work is left to SLURM."""
    settle_backend(plan)
    for line in plan_lines(plan):
        logger.info("%s", line)
    for line in unusable_lines(refuse_early(plan)):
        logger.info("%s", line)
    result = plan.out_dir / PREDICTIONS_FILE if plan.prediction.model_file else plan.derivatives.report
    with (
        signals_interrupt(),
        new_run(plan, result if plan.experiments else None) as run,
        closing(Runner(run.folder, plan.settings, run.logs)) as runner,
    ):
        return _Driver(plan, run, runner, progress).carry_out()
