"""What each command does and prints."""

import gc
import shlex
from pathlib import Path
from typing import Any

from tqdm import tqdm

from nipype_adsig.cli import terminal
from nipype_adsig.dataset import slice_import
from nipype_adsig.errors import InputError
from nipype_adsig.execution import studies
from nipype_adsig.execution.allocation import allotted_cpus
from nipype_adsig.execution.runner import silence_nipype
from nipype_adsig.execution.summaries import sole_writer
from nipype_adsig.settings import load_settings
from nipype_adsig.simulate.cohort import simulate_cohort
from nipype_adsig.study.checking import check_dataset, precheck
from nipype_adsig.study.plan import plan_preprocessing, plan_study
from nipype_adsig.study.records import Plan
from nipype_adsig.study.table_plan import plan_table

DEMO_PARTICIPANTS = 30
DEMO_STUDY = {"folds": 5, "repeats": 1, "inner_folds": 3}


def _prepare_process() -> None:
    silence_nipype()
    # nipype collects garbage at every poll, which would walk all the loaded libraries each time.
    gc.freeze()


def _carry_out(plan: Plan) -> None:
    terminal.print_plan(plan)
    terminal.print_unusable(precheck(plan, sole_writer))
    if report := studies.run_plan(plan, progress=True):
        terminal.print_outcome(plan, report)
    else:
        print(f"Submitted. The results will be in {plan.out_dir}")


def run(bids_dir: Path, out_dir: Path, level: str, config: Path | None = None, **options: Any) -> None:
    _prepare_process()
    planner = plan_study if level == "group" else plan_preprocessing
    _carry_out(planner(bids_dir, out_dir, load_settings(config, **options)))


def table(file: Path, out_dir: Path, config: Path | None = None, **options: Any) -> None:
    _prepare_process()
    _carry_out(plan_table(file, out_dir, load_settings(config, **options)))


def check(bids_dir: Path, config: Path | None = None, **options: Any) -> None:
    findings = check_dataset(bids_dir, settings := load_settings(config, **options))
    if settings.backend == "fsl":
        from nipype_adsig.workflows.fsl import require_fsl

        try:
            require_fsl()
        except InputError as error:
            findings.problems.append(("this machine", str(error)))
    terminal.print_findings(findings)
    if findings.problems:
        raise InputError(f"{bids_dir} has {len(findings.problems)} problem{'s' * (len(findings.problems) > 1)}")


def predict(model: Path, bids_dir: Path, out_dir: Path, **options: Any) -> None:
    _prepare_process()
    if file := studies.predict(model, bids_dir, out_dir, load_settings(**options), progress=True):
        terminal.print_predictions(file)
    else:
        print(f"Submitted. The results will be in {out_dir.absolute()}")


def import_slices(table: Path, bids_dir: Path, **options: Any) -> None:
    roi_image = slice_import.import_slices(table, bids_dir, tell=print, **options)
    command = ["adsig", "run", bids_dir, "OUT_DIR", "group", "--method", "kmeans-cnn", "--roi-image", roi_image]
    print(f"Dataset: {bids_dir.absolute()}\nNext: {shlex.join(map(str, command))}")


def simulate(dir: Path, participants: int, nprocs: str | None = None, **options: Any) -> None:
    workers = load_settings(nprocs=nprocs).nprocs or allotted_cpus()
    with tqdm(total=participants, desc="Simulating", unit="person", mininterval=2, delay=1) as bar:
        simulate_cohort(dir, participants, nprocs=workers, progress=bar.update, **options)
    print(f"Synthetic dataset: {dir.absolute()}")


def demo(dir: Path, **options: Any) -> None:
    simulate(dir / "phantoms", DEMO_PARTICIPANTS, options.get("nprocs"))
    run(dir / "phantoms", dir / "results", "group", None, **DEMO_STUDY | options)
