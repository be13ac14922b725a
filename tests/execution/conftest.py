import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from nipype.interfaces.utility import Function, Merge
from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.cli.main import main
from nipype_adsig.settings import load_settings
from nipype_adsig.study.plan import plan_study
from nipype_adsig.workflows.jobs.nodes import JobNode, Needs


@dataclass
class Study:
    """Six people and one experiment: six scan jobs, one for the folds and one for the model."""

    dataset: object
    out: Path

    def arguments(self, *more, level="group"):
        return self.dataset.arguments(self.out, *more, level=level)

    def start(self, *more, level="group"):
        """As a user's shell would, in a process group of its own."""
        return subprocess.Popen(
            [sys.executable, "-m", "nipype_adsig", *self.arguments(*more, level=level)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def plan(self):
        return plan_study(self.dataset.root, self.out, load_settings(self.dataset.config))

    def predictions(self):
        return (self.out / "group" / "predictions.tsv").read_text()

    def statuses(self):
        return sorted(self.out.glob("sub-*/log/*_status.json"))

    def swap_scans(self):
        first, second = self.dataset.scan(0), self.dataset.scan(1)
        content = first.read_bytes()
        shutil.copyfile(second, first)
        second.write_bytes(content)

    def leftovers(self):
        patterns = ("**/.partial-*", "**/.*.lock", "work/runs/*", "work/scratch/*")
        return [path for pattern in patterns for path in self.out.glob(pattern)]

    @staticmethod
    def jobs(printed):
        """How many jobs of each stage a run submitted."""
        return {title: int(total) for title, total in re.findall(r"^(\w+)[ \w]*: 0 of (\d+) jobs", printed, re.M)}


def _study_in(folder, dataset):
    data = folder / "données d'été"
    moved = replace(dataset, root=data / "bids", roi=data / "roi.nii.gz", config=data / "study.toml")
    return Study(moved, folder / "résultats [100%j] d'été")


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    """Every test's study lies here in turn, since jobs count as finished only at the path where they ran."""
    return tmp_path_factory.mktemp("stage") / "study"


@pytest.fixture(scope="session")
def reference(tiny_dataset, stage):
    """Finished with Linear; tests only read it."""
    dataset = tiny_dataset(people=6)
    table = dataset.root / "participants.tsv"
    table.write_text("".join("\t".join(row.split("\t")[:2]) + "\n" for row in table.read_text().splitlines()))
    study = _study_in(stage, dataset)
    shutil.copytree(dataset.root.parent, study.dataset.root.parent)
    assert main(study.arguments()) == 0
    return _study_in(stage.rename(stage.with_name("reference")), dataset)


@pytest.fixture
def finished(reference, stage):
    shutil.rmtree(stage, ignore_errors=True)
    return _study_in(shutil.copytree(reference.out.parent, stage), reference.dataset)


@pytest.fixture
def study(finished):
    """Not yet run."""
    shutil.rmtree(finished.out)
    return finished


@pytest.fixture
def scanned(study, reference):
    """With five of its six scans preprocessed, and nothing else done."""
    for person in sorted(reference.out.glob("sub-*"))[1:]:
        shutil.copytree(person, study.out / person.name)
    return study


@pytest.fixture
def host_of(tmp_path):
    """Puts one of our workflows into a lab's own, whose node ``after`` takes the report."""

    def build(ours):
        host = Workflow("lab", base_dir=str(tmp_path))
        host.config["execution"] = {"poll_sleep_duration": 0.2, "crashdump_dir": str(tmp_path)}
        host.connect(ours, "outputnode.report_file", Node(Merge(1), "after", run_without_submitting=True), "in1")
        return host

    return build


def _step(folder, name, deaths, waits, earlier=None):
    import os
    import time
    from pathlib import Path

    with Path(folder, f"{name}.starts").open("a") as starts:
        print(os.getpid(), os.environ.get("SLURM_MEM_PER_NODE"), os.environ["OMP_NUM_THREADS"], file=starts)
    if len(Path(folder, f"{name}.starts").read_text().splitlines()) <= deaths:
        os.kill(os.getpid(), 9)
    deadline = time.monotonic() + 200
    while waits and not Path(folder, "go").exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    Path(folder, f"{name}.done").touch()
    return name


class Steps:
    """A workflow of jobs that start far sooner than a scan's, and die or wait when told to."""

    def __init__(self, folder):
        self.folder, self.workflow = folder, Workflow("steps")
        folder.mkdir()

    def add(self, name, deaths=0, waits=False, after=None, **needs):
        interface = Function(function=_step)
        interface.inputs.trait_set(folder=str(self.folder), name=name, deaths=deaths, waits=waits)
        node = JobNode(interface, name, f"step {name}", Needs(**needs))
        self.workflow.add_nodes([node])
        if after:
            self.workflow.connect(after, "out", node, "earlier")
        return node

    def starts(self, name):
        file = self.folder / f"{name}.starts"
        return [line.split() for line in file.read_text().splitlines()] if file.exists() else []

    def done(self):
        return sorted(file.stem for file in self.folder.glob("*.done"))

    def release(self):
        (self.folder / "go").touch()


@pytest.fixture
def steps(tmp_path):
    steps = Steps(tmp_path / "steps")
    yield steps
    steps.release()


@pytest.fixture
def until():
    def wait(condition, pause=0.1):
        deadline = time.monotonic() + 400
        while not (found := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(pause)
        return found

    return wait
