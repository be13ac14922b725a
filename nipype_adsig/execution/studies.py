"""Running a plan from start to end."""

import gc
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.execution.finished import Finished, FitReceipts, finished_scans
from nipype_adsig.execution.nodes import JobNode
from nipype_adsig.execution.progress import count_jobs
from nipype_adsig.execution.run_folders import Run, new_run
from nipype_adsig.execution.runner import Runner
from nipype_adsig.execution.summaries import cohort_or_overview, sole_writer
from nipype_adsig.settings import Settings
from nipype_adsig.study.prediction import plan_prediction
from nipype_adsig.study.publishing import keep_previous
from nipype_adsig.study.records import Plan
from nipype_adsig.workflows.study import (
    LAST_NODE,
    init_cohort_wf,
    init_prediction_wf,
    init_preprocessing_wf,
    init_study_wf,
)


def _job_count(workflow: Workflow) -> int:
    return sum(isinstance(node, JobNode) and not node.brief for node in workflow._graph)


def _set_aside(plan: Plan, result: Path | None) -> None:
    """No exit status will tell of a failure, so earlier results must not wait where the new ones are expected."""
    if result is None:
        return
    study, top = plan.derivatives.study_ledger(), plan.derivatives.top_ledger()
    if earlier := [*study.files(), *top.files(result.name)]:
        keep_previous(plan, earlier)
        study.install({}, stale=study.files())
        top.withdraw([result])
        print(f"The earlier results were moved to {plan.work_dir / 'previous'}")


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
        """Returns the last node's one output, unless the graph is left to SLURM."""
        if self.plan.settings.plugin != "SLURMGraph" or not _job_count(workflow):
            (result,) = self.run(workflow, title)[LAST_NODE].result.outputs.get().values()
            return Path(result)
        with sole_writer(self.plan):  # The last job waits for this, so it cannot publish first.
            numbers = self.runner.submit(workflow)
            self.record.detach()
            _set_aside(self.plan, self.record.result)
        print(f"{len(numbers)} SLURM jobs, {numbers[0]} to {numbers[-1]}, named {self.record.folder.name}")
        print(f"Job {numbers[-1]} is the last, and tells the outcome in {self.record.logs / LAST_NODE}.log")
        return None


@contextmanager
def _driver(plan: Plan, result: Path | None, progress: bool) -> Iterator[_Driver]:
    if plan.settings.backend == "fsl":
        from nipype_adsig.workflows.fsl import require_fsl

        plan.tools["FSL"] = require_fsl()
    with new_run(plan, result) as run, closing(Runner(run.folder, plan.settings, run.logs)) as runner:
        usual = gc.get_threshold()
        if plan.settings.plugin != "Linear":
            # Building and copying a large graph would set off one full collection after another.
            gc.set_threshold(100_000)
        try:
            yield _Driver(plan, run, runner, progress)
        finally:
            gc.set_threshold(*usual)


def _study(plan: Plan, driver: _Driver) -> Path | None:
    finished = Finished(finished_scans(plan))
    if len(finished.scans) < len(plan.scans) and plan.settings.plugin != "SLURMGraph":
        # A driver that stays can see the scans through first. It then knows which fits are missing, and their size.
        driver.run(init_cohort_wf(plan, finished=finished), "Scans")
        finished = Finished(finished_scans(plan))
    if len(finished.scans) == len(plan.scans):
        finished.fits = FitReceipts(cohort_or_overview(plan, [finished.scans[scan.key] for scan in plan.scans]))
    return driver.finish(init_study_wf(plan, finished=finished), "Folds and models")


def run_plan(plan: Plan, progress: bool = False) -> Path | None:
    """Preprocess, and run the study if the plan has one. Returns the report, or None if it is left to SLURM."""
    with _driver(plan, plan.derivatives.report if plan.experiments else None, progress) as driver:
        if plan.experiments:
            return _study(plan, driver)
        return driver.finish(init_preprocessing_wf(plan, finished=Finished(finished_scans(plan))), "Scans")


def predict(model_file: Path, bids_dir: Path, out_dir: Path, settings: Settings, progress: bool = False) -> Path | None:
    """Apply a saved model to a dataset. Returns predictions.tsv, or None if it is left to SLURM."""
    plan = plan_prediction(model_file, bids_dir, out_dir, settings)
    print("".join(f"{note}\n" for note in plan.notes if progress), end="")
    result = plan.out_dir / "predictions.tsv"
    with _driver(plan, result, progress) as driver:
        workflow = init_prediction_wf(model_file, plan, finished=Finished(finished_scans(plan)))
        return driver.finish(workflow, "Scans")
