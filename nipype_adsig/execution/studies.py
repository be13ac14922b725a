"""Running a plan from start to end."""

import gc
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.execution.finished import Finished, FitReceipts, finished_scans
from nipype_adsig.execution.nodes import JobNode
from nipype_adsig.execution.progress import count_jobs
from nipype_adsig.execution.run_folders import Run, new_run, remove
from nipype_adsig.execution.runner import Runner
from nipype_adsig.execution.summaries import cohort_or_overview
from nipype_adsig.settings import Settings
from nipype_adsig.study.prediction import plan_prediction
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


@contextmanager
def _set_aside(paths: list[Path], folder: Path) -> Iterator[None]:
    """No exit status will tell of a failure, so earlier results must not wait where the new ones are expected."""
    moved = [path for path in paths if path.exists()]
    with ExitStack() as put_back:
        for path in moved:
            remove([folder / path.name])
            folder.mkdir(exist_ok=True)
            put_back.callback(shutil.move, shutil.move(path, folder / path.name), path)
        yield
        put_back.pop_all()
    if moved:
        print(f"The earlier results were moved to {folder}")


@dataclass
class _Driver:
    plan: Plan
    record: Run
    runner: Runner
    progress: bool

    def run(self, workflow: Workflow, title: str) -> dict[str, Node]:
        with count_jobs(title, _job_count(workflow) if self.progress else 0) as advance:
            return self.runner.run(workflow, lambda node: self.progress and not node.brief and advance())

    def finish(self, workflow: Workflow, title: str, replaces: list[Path]) -> Path | None:
        """Returns the last node's one output, unless the graph is left to SLURM."""
        if self.plan.settings.plugin != "SLURMGraph" or not _job_count(workflow):
            (result,) = self.run(workflow, title)[LAST_NODE].result.outputs.get().values()
            return Path(result)
        with _set_aside(replaces, self.plan.work_dir / "previous"):
            numbers = self.runner.submit(workflow)
        self.record.detach()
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
    replaces = [plan.derivatives.group, plan.derivatives.report]
    return driver.finish(init_study_wf(plan, finished=finished), "Folds and models", replaces)


def run_plan(plan: Plan, progress: bool = False) -> Path | None:
    """Preprocess, and run the study if the plan has one. Returns the report, or None if it is left to SLURM."""
    with _driver(plan, plan.derivatives.report if plan.experiments else None, progress) as driver:
        if plan.experiments:
            return _study(plan, driver)
        return driver.finish(init_preprocessing_wf(plan, finished=Finished(finished_scans(plan))), "Scans", [])


def predict(model_file: Path, bids_dir: Path, out_dir: Path, settings: Settings, progress: bool = False) -> Path | None:
    """Apply a saved model to a dataset. Returns predictions.tsv, or None if it is left to SLURM."""
    plan = plan_prediction(model_file, bids_dir, out_dir, settings)
    result = plan.out_dir / "predictions.tsv"
    with _driver(plan, result, progress) as driver:
        workflow = init_prediction_wf(model_file, plan, finished=Finished(finished_scans(plan)))
        return driver.finish(workflow, "Scans", [result])
