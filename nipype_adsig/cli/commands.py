"""What each command does and prints."""

import logging
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from nipype_adsig import Results, Study
from nipype_adsig.allocation import allotted_cpus
from nipype_adsig.api.results import read_result
from nipype_adsig.errors import InputError
from nipype_adsig.report.messages import SYNTHETIC, exclusion_lines, own_score_lines, prediction_lines
from nipype_adsig.report.wording import counted
from nipype_adsig.settings import load_settings

DEMO_PARTICIPANTS, DEMO_EFFECT = 28, 2.0
DEMO_STUDY = {"method": "sift-bow:FA+MD", "fusion": "feature", "folds": 5, "repeats": 2, "inner_folds": 3}
DEMO_STUDY |= {"correct_motion": False}  # The phantoms keep nearly still, and it would add a third to the time.


@contextmanager
def _talking() -> Iterator[None]:
    """What the package logs of a run is printed."""
    logger = logging.getLogger("nipype_adsig")
    handler = logging.StreamHandler(sys.stdout)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _show(results: Results | None) -> None:
    if results:
        print(results)


@_talking()
def run(bids_dir: Path, out_dir: Path, level: str, **options: Any) -> None:
    study = Study(bids_dir, out_dir, **options)
    _show(study.run() if level == "group" else study.preprocess())


@_talking()
def table(file: Path, out_dir: Path, **options: Any) -> None:
    _show(Study.from_table(file, out_dir, **options).run())


def check(bids_dir: Path, out_dir: Path | None = None, **options: Any) -> None:
    with tempfile.TemporaryDirectory() as unused_folder:
        make_study = Study.from_table if bids_dir.is_file() else Study
        print(findings := make_study(bids_dir, out_dir or unused_folder, **options).check())
    if findings.problems:
        raise InputError(f"{bids_dir} has {counted(len(findings.problems), 'problem')}")


def _show_deviations(visits: pd.DataFrame, file: Path) -> None:
    print(f"{(visits['scored'] > 0).sum()} of {len(visits)} visits have z-scores. Research use only.")
    notes = read_result(file).drop_duplicates(["participant_id", "session_id"])["note"]
    for note, count in notes.value_counts().head(5).items():
        print(f"For {count}: {note}")
    if flagged := visits["unlike_training"].sum():
        print(f"{flagged} are unlike the controls; the column flags of predictions.tsv says how.")
    if visits["synthetic"].any():
        print(SYNTHETIC)
    print(f"Deviations: {file}")


@_talking()
def predict(model: Path, bids_dir: Path, out_dir: Path, **options: Any) -> None:
    from nipype_adsig import load_model

    trained = load_model(model)
    predictions = trained.predict(bids_dir, out_dir, **options)
    if predictions is None:
        return
    left_out = out_dir.absolute() / "exclusions.tsv"
    for line in exclusion_lines(read_result(left_out), left_out):
        print(line)
    if trained.about.norms_alone:
        _show_deviations(predictions, left_out.with_name("deviations.tsv"))
        return
    print(*prediction_lines(predictions), sep="\n")
    if "truth" in predictions and (scores := left_out.with_name("metrics.tsv")).exists():
        print(*own_score_lines(read_result(scores)), sep="\n")
    print(f"Predictions: {left_out.with_name('predictions.tsv')}")


@_talking()
def norms(source: Path, out_dir: Path, **options: Any) -> None:
    from nipype_adsig import fit_norms

    if fitted := fit_norms(source, out_dir, **options):
        print(fitted.describe(), f"Norms: {fitted.file}", sep="\n\n")
    else:
        print("Run the same command again when the jobs are done, to fit the norms.")


def describe(model: Path) -> None:
    from nipype_adsig import load_model

    print(load_model(model).describe())


def import_slices(table: Path, bids_dir: Path, **options: Any) -> None:
    from nipype_adsig.bids import slice_import

    roi_image = slice_import.import_slices(table, bids_dir, tell=print, **options)
    command = ["adsig", "run", bids_dir, "OUT_DIR", "group", "--method", "kmeans-cnn", "--roi-image", roi_image]
    print(f"Dataset: {bids_dir.absolute()}\nNext: {shlex.join(map(str, command))}")


def simulate(dir: Path, participants: int, nprocs: str | None = None, **options: Any) -> None:
    from nipype_adsig.simulate.cohort import simulate_cohort

    workers = load_settings(nprocs=nprocs).nprocs or allotted_cpus()
    with tqdm(total=participants, desc="Simulating", unit="person", mininterval=2, delay=1) as bar:
        simulate_cohort(dir, participants, nprocs=workers, progress=bar.update, **options)
    print(f"Synthetic dataset: {dir.absolute()}")


def demo(dir: Path, **options: Any) -> None:
    simulate(dir / "phantoms", DEMO_PARTICIPANTS, options.get("nprocs"), effect=DEMO_EFFECT, demo=True)
    run(dir / "phantoms", dir / "results", "group", **DEMO_STUDY | options)
    print(f"Three scans were spoiled on purpose. Look at them in {dir.absolute() / 'results' / 'review.html'}")
