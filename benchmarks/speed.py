"""Time each way in against another checkout, in CPU seconds of the whole command and all that it starts.

    python benchmarks/speed.py BASELINE FOLDER [--only 'table*' ...] [--people 200] [--rows 2000] [--set repeats=1 ...]

BASELINE is a source tree, such as `git worktree add` makes of a release. Both trees run on this Python, side by side,
since a machine's speed drifts. FOLDER keeps the synthetic inputs and the logs. The scans are phantoms, unless --bids
names a raw T1 dataset with CN, MCI and AD. A step that another needs is run and timed too. "failed" in the baseline's
column may mean that it lacks the feature: see its log.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from nipype_adsig.allocation import JOB_ENVIRONMENT

HERE = Path(__file__).resolve().parents[1]
METHODS = {
    "T1w": ("sift-bow", "surf-bow", "ensemble", "sphog", "pca-mlp", "voxels", "volume", "kmeans-cnn"),
    "dwi": ("sift-bow", "ensemble", "rules"),
    "pet": ("suvr", "radiomics", "dlr"),
}


@dataclass
class Way:
    """Python's arguments, run in a tree's own folder. ``inputs`` are found in FOLDER, which is ``..`` from there."""

    arguments: list[str]
    inputs: str = ""
    after: str = ""


def adsig(line: str) -> list[str]:
    return ["-m", "nipype_adsig", *line.split()]


def python(call: str) -> list[str]:
    return ["-c", f"from nipype_adsig import Study, load_model; {call}"]


def ways(scans: dict[str, str], table: str, visits: str) -> dict[str, Way]:
    """Return them in the order in which they run."""
    t1w = scans["T1w"]
    config = "--config ../study.toml"
    model = "study/group/models/ensemble_T1w_CN-vs-AD.adsig"
    study = f"run ../{t1w} study group {config}"
    of_table = f"Study.from_table('../{table}', 'table-{{}}', config='../study.toml')"
    in_nipype = "flow = {}.workflow(); flow.base_dir = 'nipype'; flow.run('Linear')"
    found = {
        "help": Way(adsig("--help")),
        "check table": Way(adsig(f"check ../{table}"), table),
        "table": Way(adsig(f"table ../{table} table {config}"), table),
        "table again": Way(adsig(f"table ../{table} table {config}"), after="table"),
        "table, Python": Way(python(of_table.format("python") + ".run()"), table),
        "table, nipype": Way(python(in_nipype.format(of_table.format("nipype"))), table),
        "predict rows": Way(
            adsig(f"predict table/group/models/clinical_CN-vs-AD.adsig ../{table} rows"), after="table"
        ),
        "norms": Way(adsig(f"norms ../{table} norms"), table),
        "time to event": Way(adsig(f"table ../{visits} event --time-to-event MCI AD {config}"), visits),
        "check scans": Way(adsig(f"check ../{t1w}"), t1w),
        "study": Way(adsig(study), t1w),
        "study again": Way(adsig(study), after="study"),
        "report": Way(adsig(study), after="study"),
        "predict one": Way(adsig(f"predict {model} ../T1w-1 one"), "T1w-1", "study"),
        "predict one, Python": Way(python(f"load_model('{model}').predict('../T1w-1')"), "T1w-1", "study"),
        "predict many": Way(adsig(f"predict {model} ../T1w-9 many"), "T1w-9", "study"),
        "one rejection": Way(adsig(study), after="study"),
        "study, nipype": Way(python(in_nipype.format(f"Study('../{t1w}', 'flow', config='../study.toml')")), t1w),
        "change": Way(adsig("run ../T1w-3-visits change participant"), "T1w-3-visits"),
    }
    for modality, dataset in scans.items():
        first = f"preprocess {modality}"
        found[first] = Way(adsig(f"run ../{dataset} {modality} participant"), dataset)
        for method in METHODS[modality]:
            line = f"run ../{dataset} {modality} group --method {method} --study {method.replace('-', '')} {config}"
            found[f"{modality} {method}"] = Way(adsig(line), after=first)
    return found


def write_table(file: Path, rows: int, with_visits: bool) -> None:
    random = np.random.default_rng(0)
    stage = np.arange(rows) % 3
    table = pd.DataFrame({"participant_id": [f"sub-{n:05d}" for n in range(rows)]})
    table["diagnosis"] = np.array(["CN", "MCI", "AD"])[stage]
    table["age"] = random.integers(60, 90, rows)
    for region, size in {"Hippocampus": 3800, "Amygdala": 1500, "Putamen": 4600, "Caudate": 3400}.items():
        for side in ("Left", "Right"):
            table[f"{side}-{region}"] = (size * random.normal(1 - 0.04 * stage, 0.1)).round(1)
    if with_visits:
        later = table[["participant_id"]].assign(diagnosis=np.where(stage > 0, "AD", "MCI"))
        later["months"] = random.integers(6, 72, rows)
        table = pd.concat([table.assign(diagnosis="MCI", months=0), later])
    table.to_csv(file, index=False)


def make_input(path: Path) -> None:
    """Its name says what it is: ``table-200.csv``, ``visits-200.csv``, ``dwi-30`` or ``T1w-3-visits``."""
    kind, size, *visits = path.stem.split("-")
    if path.suffix:
        write_table(path, int(size), with_visits=kind == "visits")
        return
    modalities = "T1w pet" if kind == "pet" else kind
    options = f"--participants {size} --seed {size} --modalities {modalities} --visits {2 if visits else 1}"
    subprocess.run([sys.executable, *adsig(f"simulate {path.name} {options}")], cwd=path.parent, check=True)


def prepare(name: str, folder: Path) -> None:
    """Do what a user does between two runs."""
    if name == "report":
        (folder / "study" / "report.html").unlink(missing_ok=True)
    if name == "one rejection":
        scan = pd.read_csv(folder / "study" / "quality.tsv", sep="\t")["file"][0]
        (folder / "study" / "decisions.tsv").write_text(f"file\tdecision\n{Path(scan).name}\treject\n")


def cpu_seconds(name: str, way: Way, tree: Path, folder: Path) -> float:
    """Return NaN if the command fails."""
    prepare(name, folder)
    environment = os.environ | JOB_ENVIRONMENT | {"PYTHONPATH": str(tree)}
    with (folder / f"{name}.log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *way.arguments], cwd=folder, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
    return np.nan if status else usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=["*"], help="names of ways, or patterns")
    parser.add_argument("--people", type=int, default=36)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--bids", type=Path)
    parser.add_argument("--set", nargs="+", default=[], help="lines of TOML for every study")
    asked = parser.parse_args()
    if not (asked.baseline / "nipype_adsig").is_dir():  # Python would fall back on the installed package.
        parser.error(f"{asked.baseline} holds no nipype_adsig")

    folder = asked.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "study.toml").write_text("\n".join(asked.set))
    scans = {modality: f"{modality}-{asked.people}" for modality in METHODS}
    if asked.bids:
        scans["T1w"] = "given"
        (folder / "given").unlink(missing_ok=True)
        (folder / "given").symlink_to(asked.bids.resolve())
    known = ways(scans, f"table-{asked.rows}.csv", f"visits-{asked.rows}.csv")
    wanted = {name for name in known if any(fnmatch(name, pattern) for pattern in asked.only)}
    for name in reversed(known):
        if name in wanted:
            wanted.add(known[name].after)

    trees = [asked.baseline.resolve(), HERE]
    outputs = [Path(tempfile.mkdtemp(prefix=prefix, dir=folder)) for prefix in ("baseline-", "this-")]
    print(f"{'CPU seconds':28}{'baseline':>10}{'this tree':>10}{'ratio':>10}")
    for name, way in known.items():
        if name not in wanted:
            continue
        if way.inputs and not (folder / way.inputs).exists():
            make_input(folder / way.inputs)
        with ThreadPoolExecutor() as pool:
            before, now = pool.map(partial(cpu_seconds, name, way), trees, outputs)
        print(f"{name:28}" + f"{before:10.1f}{now:10.1f}{before / now:10.2f}".replace("   nan", "failed"), flush=True)
    print("Outputs and logs:", *outputs)


if __name__ == "__main__":
    main()
