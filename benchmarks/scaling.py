"""How the work grows from 200 to 2,000 people: checking, building the graph, scheduling, fitting, and the report.

python benchmarks/scaling.py FOLDER [--people 200 2000] [--nprocs N] [--borrow]

The people are the tests' synthetic T1 blocks of 44 x 16 x 24 voxels, and the study is sift-bow with its default
vocabularies, in three folds on MultiProc. Times are CPU seconds, so they hold on a busy machine. With chromium on the
PATH, opening the report is timed too.

With --borrow, most people are given the images and features of one of the first twenty beforehand. Every job is still
submitted, so building and scheduling are the same, but the scans' jobs have little to do and the scores mean nothing.
They are also given random regional measures, so that norms are fitted.
"""

import argparse
import multiprocessing
import os
import resource
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np

from nipype_adsig.allocation import JOB_ENVIRONMENT
from nipype_adsig.execution.worker import nipype_silenced


def command_seconds(*command):
    """Wall and CPU."""
    before, start = os.times(), time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


def time_calls(owner, name, seconds):
    function = getattr(owner, name)

    def timed(*arguments, **options):
        start = time.process_time()
        try:
            return function(*arguments, **options)
        finally:
            seconds[f"{owner.__name__.split('.')[-1]}.{name}"] += time.process_time() - start

    setattr(owner, name, timed)


def drive(arguments):
    """In a process of its own, whose peak memory is the driver's."""
    from nipype.pipeline.engine import Workflow

    from nipype_adsig.cli.main import main
    from nipype_adsig.execution import driver, scheduler

    spent = Counter()
    watched = [(driver, "init_cohort_wf"), (driver, "init_study_wf"), (driver, "finished_scans")]
    for owner, name in [*watched, (Workflow, "run"), (scheduler.Scheduler, "run"), (scheduler, "run_node")]:
        time_calls(owner, name, spent)
    # The first look finds nothing, so that borrowed scans are submitted too.
    looks = iter([lambda plan: {}, driver.finished_scans])
    driver.finished_scans = lambda plan: next(looks)(plan)
    sys.stdout = sys.stderr
    if main(arguments):
        raise SystemExit(1)
    building = spent["driver.init_cohort_wf"] + spent["driver.init_study_wf"]
    own, jobs = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    gigabyte = 2**30 if sys.platform == "darwin" else 2**20
    return {
        "graph building, s": building + spent["Workflow.run"] - spent["Scheduler.run"],
        "scheduling, s": spent["Scheduler.run"] - spent["scheduler.run_node"],
        "finding finished scans, s": spent["driver.finished_scans"],
        "norms and report, s": spent["scheduler.run_node"],
        "driver in all, s": time.process_time(),
        "driver's peak memory, GB": own.ru_maxrss / gigabyte,
        "jobs, s": jobs.ru_utime + jobs.ru_stime,
        "largest job's memory, GB": jobs.ru_maxrss / gigabyte,
    }


@nipype_silenced()
def lend_results(root, config, out):
    from nipype_adsig.methods.bag_of_words import SiftBow
    from nipype_adsig.settings import load_settings
    from nipype_adsig.study.features import read_arrays
    from nipype_adsig.study.plan import plan_study
    from nipype_adsig.study.scans.fingerprints import scan_fingerprint
    from nipype_adsig.workflows.jobs.extraction import extract_features, run_scan

    plan = plan_study(root, out, load_settings(config))
    lenders = [run_scan(plan, scan, plan.extractions(), []) for scan in plan.scans[:20]]
    rng = np.random.default_rng(0)

    def measures():
        return {f"hippocampus_{side}_volume_mm3": rng.normal(3500, 400) for side in ("left", "right")}

    for scan, lender in zip(plan.scans[20:], cycle(lenders)):
        files = {role: plan.derivatives.scan_file(scan, role) for role in lender.outputs}
        for role, file in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            os.link(out / lender.outputs[role], file)
        own = {"scan": scan, "content": scan.key, "fingerprint": scan_fingerprint(plan, scan, None)}
        own |= {"outputs": {role: str(file.relative_to(out)) for role, file in files.items()}, "measures": measures()}
        status = lender.model_copy(update=own)
        status.write(plan.derivatives.scan_file(scan, "status"))
        arrays = {name.partition(":")[2]: array for name, array in read_arrays(*lender.features.values()).items()}
        with patch.object(SiftBow, "extract", return_value=arrays):
            extract_features(plan, status, plan.extractions())


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def opening_seconds(page):
    with tempfile.TemporaryDirectory() as profile:
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-first-run"]
        shot = [f"--user-data-dir={profile}", f"--screenshot={profile}/page.png", page.as_uri()]
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
        return command_seconds("chromium", "--headless", "--disable-gpu", *offline, *sandbox, *shot)[0]


def measure(folder, people, nprocs, borrow):
    make_dataset = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "conftest.py"))["make_tiny_dataset"]
    shutil.rmtree(folder, ignore_errors=True)
    dataset, out, adsig = make_dataset(folder, people), folder / "out", [sys.executable, "-m", "nipype_adsig"]
    dataset.config.write_text(dataset.config.read_text().partition("[sift-bow]")[0])
    wall, cpu = command_seconds(*adsig, "check", dataset.root)
    figures = {"adsig check, s": cpu, "adsig check, s of wall": wall}
    arguments = dataset.arguments(out, "--plugin=MultiProc", *([f"--nprocs={nprocs}"] if nprocs else []))
    if borrow:
        in_new_process(lend_results, dataset.root, dataset.config, out)
    figures |= in_new_process(drive, arguments)
    figures["rerun, s"] = command_seconds(*adsig, *arguments)[1]
    if borrow and not (out / "group" / "deviations.tsv").exists():
        raise SystemExit("The study fitted no norms")
    figures["report, MB"] = (out / "report.html").stat().st_size / 1e6
    if shutil.which("chromium"):
        figures["opening it, s of wall"] = opening_seconds(out / "report.html")
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="gets a folder adsig-scaling-N for each size, made anew")
    parser.add_argument("--people", type=int, nargs=2, default=[200, 2000])
    parser.add_argument("--nprocs", type=int)
    parser.add_argument("--borrow", action="store_true")
    arguments = parser.parse_args()
    os.environ.update(JOB_ENVIRONMENT)
    folder, (few, many) = arguments.folder.absolute(), arguments.people
    small, large = (measure(folder / f"adsig-scaling-{n}", n, arguments.nprocs, arguments.borrow) for n in (few, many))
    print(f"{'people':<28}{few:9}{many:9}{many / few:8.1f}x")
    for name, value in small.items():
        print(f"{name:<28}{value:9.2f}{large[name]:9.2f}{large[name] / value:8.1f}x")


if __name__ == "__main__":
    main()
