"""What the workflow costs on a study of phantoms: against direct calls, on two cores, and with nothing to do.

python benchmarks/overhead.py FOLDER [--participants N] [--folds N]

Each timing is a new process, start-up included. It needs two idle cores. The direct calls and the workflow on one core
run side by side, since a shared machine's speed drifts by more than they differ.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from nipype_adsig.allocation import JOB_ENVIRONMENT, claim_process

STUDY = {"repeats": 1, "inner_folds": 3}
ADSIG = [sys.executable, "-m", "nipype_adsig"]


def direct_scan(plan, scan):
    """A diffusion scan through the bodies of its three interfaces, with no node, status file or fingerprint."""
    from nipype_adsig.core.maps import MAP_OF_PARAM
    from nipype_adsig.descriptors.profile import content_digest, scan_profile
    from nipype_adsig.files import read_json
    from nipype_adsig.imaging.diffusion.views import Views
    from nipype_adsig.interfaces.dwi import FitTensor, PlaceDiffusionRegions
    from nipype_adsig.interfaces.regions import MeasureRegions
    from nipype_adsig.report.figures.scan_pictures import PICTURES, draw_scan
    from nipype_adsig.study.features import StoredFeatures, write_channel_features
    from nipype_adsig.study.records import ScanStatus
    from nipype_adsig.study.scans.fingerprints import scan_mark
    from nipype_adsig.study.scans.sidecars import write_sidecars

    folder = plan.out_dir / scan.key
    folder.mkdir()
    made = FitTensor(**{f"{role}_file": scan.files[role] for role in ("dwi", "bval", "bvec")})._compute(folder)
    maps = {name: made[name] for name in ("fa_file", "md_file", "mask_file")}
    made |= PlaceDiffusionRegions(tensor_quality_file=made["quality_file"], **maps)._compute(folder)
    maps = {name: made[f"{param}_file"] for param, name in MAP_OF_PARAM.items()}
    made |= MeasureRegions(map_files=maps, regions_file=made["regions_file"])._compute(folder)
    outputs = maps | {role: made[f"{role}_file"] for role in ("regions", "affine")}
    status = ScanStatus(
        scan=scan,
        fingerprint=scan.key,
        content=content_digest(scan.source),
        mark=scan_mark(scan, plan.store),  # The review page names each scan by it.
        outputs={role: str(Path(file).relative_to(plan.out_dir)) for role, file in outputs.items()},
        quality=read_json(made["quality_file"]),
        measures=read_json(made["measures_file"]),
    )
    images = status.images(plan.out_dir, plan.regions.anchor)
    pictures = {role: folder / plan.derivatives.scan_file(scan, role).name for role in PICTURES}
    draw_scan(images, plan.regions.described.further, Views.under(folder), pictures)
    status.profile = scan_profile(images)
    write_sidecars(plan, status, folder)
    stored = StoredFeatures(plan, plan.extractions())
    images = status.images(plan.out_dir, plan.regions.described)
    for (method, channel), file in stored.missing(status).items():
        write_channel_features(images, method, plan.settings.method_settings.get(method, {}), channel, file)
    return stored.with_files(status)


def direct_study(bids_dir, out_dir, options):
    from nipype_adsig.report.publishing import publish_study
    from nipype_adsig.settings import Settings
    from nipype_adsig.study.cohort.assembly import assemble_cohort
    from nipype_adsig.study.evaluation.fits import Fits
    from nipype_adsig.study.evaluation.jobs import fit_jobs
    from nipype_adsig.study.plan import plan_study
    from nipype_adsig.workflows.backends import settle_backend

    plan = plan_study(bids_dir, out_dir, Settings(**options))
    settle_backend(plan)
    plan.describe_output()
    cohort = assemble_cohort(plan, [direct_scan(plan, scan) for scan in plan.scans])
    fits = Fits(cohort)
    for job in fit_jobs(plan):
        fits.run(job)
    publish_study(cohort)


def timed(title, command):
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=os.environ | JOB_ENVIRONMENT)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{title} failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{title:<28}{wall:8.1f} s wall {cpu:8.1f} s CPU", flush=True)
    return wall, cpu


def compare(phantoms, results, options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]

    def run(name, cores):
        return [*ADSIG, "run", phantoms, results / name, "group", *flags, f"--nprocs={cores}"]

    call = [sys.executable, __file__, phantoms, "--direct", results / "direct", json.dumps(options)]
    with ThreadPoolExecutor(2) as pool:
        direct, one = pool.map(timed, ("direct calls", "one core"), (call, run("one", 1)))
    two = timed("two cores", run("two", 2))
    rerun = timed("rerun", run("two", 2))
    answer = min(timed("--help", [*ADSIG, "--help"]) for _ in range(3))
    tables = {(results / name / "group" / "predictions.tsv").read_text() for name in ("direct", "one", "two")}
    print(f"\nPredictions are {'identical' if len(tables) == 1 else 'DIFFERENT'}")
    print(f"Overhead   {1 - direct[0] / one[0]:.1%} of wall time ({1 - direct[1] / one[1]:.1%} of CPU time)")
    print(f"Two cores  {one[0] / two[0]:.2f} times as fast as one")
    print(f"Rerun      {rerun[0] / two[0]:.1%} of the first run on two cores")
    print(f"--help     {answer[0]:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="keeps the phantoms from one run to the next")
    parser.add_argument("--participants", type=int, default=30)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--direct", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.direct:
        claim_process()  # As the command does, so that its settings for memory do not count in the workflow's favour.
        return direct_study(arguments.folder, Path(arguments.direct[0]), json.loads(arguments.direct[1]))

    people = arguments.participants
    phantoms = arguments.folder.absolute() / f"phantoms-{people}"
    if not phantoms.exists():
        subprocess.run([*ADSIG, "simulate", phantoms, f"--participants={people}"], check=True)
    results = Path(tempfile.mkdtemp(dir=phantoms.parent))
    compare(phantoms, results, STUDY | {"folds": arguments.folds})
    shutil.rmtree(results)


if __name__ == "__main__":
    main()
