"""Running a plan from start to end."""

import shutil
import sys
import tempfile
from pathlib import Path

from nipype.pipeline.engine import Workflow
from tqdm import tqdm

from nipype_adsig.execution.runner import run_workflow
from nipype_adsig.settings import Settings
from nipype_adsig.study.prediction import plan_prediction
from nipype_adsig.study.records import Plan
from nipype_adsig.workflows.study import init_prediction_wf, init_preprocessing_wf, init_study_wf

_STAGES = {"scan": "Scans", "evaluate": "Folds", "model": "Models"}


def _run(workflow: Workflow, plan: Plan, progress: bool) -> Path:
    """Each run has a folder of its own, so nipype can never take an earlier run's result for this one's."""
    (plan.work_dir / "runs").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=plan.work_dir / "runs"))
    counted = [name for name in workflow.list_node_names() if name.split("_")[0] in _STAGES]
    interval = 0.5 if sys.stderr.isatty() else 20
    with tqdm(total=len(counted), unit="job", disable=not progress, mininterval=interval, miniters=1) as bar:

        def advance(node: object) -> None:
            if stage := _STAGES.get(str(node).split(".")[-1].split("_")[0]):
                bar.set_description(stage, refresh=False)
                bar.update()

        nodes = run_workflow(workflow, folder, plan.settings, advance)
    (result,) = nodes["report"].result.outputs.get().values()
    shutil.rmtree(folder)
    return Path(result)


def _check_backend(plan: Plan) -> None:
    if plan.settings.backend == "fsl":
        from nipype_adsig.workflows.fsl import require_fsl

        plan.tools["FSL"] = require_fsl()


def run_plan(plan: Plan, progress: bool = False) -> Path:
    """Preprocess, and run the study if the plan has one; returns the report."""
    _check_backend(plan)
    return _run(init_study_wf(plan) if plan.experiments else init_preprocessing_wf(plan), plan, progress)


def predict(model_file: Path, bids_dir: Path, out_dir: Path, settings: Settings, progress: bool = False) -> Path:
    """Apply a saved model to a dataset; returns predictions.tsv."""
    plan = plan_prediction(model_file, bids_dir, out_dir, settings)
    _check_backend(plan)
    return _run(init_prediction_wf(model_file, plan), plan, progress)
