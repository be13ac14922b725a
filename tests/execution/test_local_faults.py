"""Faults on one machine end in a retry or a clear message, and a rerun does only what is missing."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nipype_adsig.errors import JobError, UnusableScanError
from nipype_adsig.execution.run_folders import new_run
from nipype_adsig.execution.runner import run_workflow
from nipype_adsig.interfaces.given import PlaceSharedRegions
from nipype_adsig.locks import is_free, locked
from nipype_adsig.ownership import make_scratch
from nipype_adsig.report.figures import scan_pictures
from nipype_adsig.settings import Settings
from nipype_adsig.workflows.jobs import scan_job

pytestmark = pytest.mark.slow

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def is_alive(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def workers_of(driver):
    return Path(f"/proc/{driver.pid}/task/{driver.pid}/children").read_text().split()


def test_a_killed_worker_is_replaced_and_disturbs_no_other(steps, tmp_path):
    steps.add("second", after=steps.add("first", deaths=1))
    steps.add("bystander", waits=True)

    def on_done(node):
        if node.name == "second":
            steps.release()

    run_workflow(steps.workflow, tmp_path, Settings(nprocs=2), on_done)
    assert steps.done() == ["bystander", "first", "second"]
    assert [len(steps.starts(name)) for name in steps.done()] == [1, 2, 1]


def test_a_job_that_always_kills_its_worker_is_named_and_the_others_finish(steps, tmp_path):
    steps.add("dependant", after=steps.add("doomed", deaths=99))
    steps.add("other")
    with pytest.raises(JobError, match=r"step doomed failed 3 times: its worker was killed"):
        run_workflow(steps.workflow, tmp_path, Settings(nprocs=1))
    assert steps.done() == ["other"]


@linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed driver"])
def test_a_stopped_driver_leaves_no_worker_and_resumes(study, reference, adsig, until, number):
    with locked(study.out / "sub-002" / "log" / "sub-002_T1w_status.json"):  # The third job stops here.
        driver = study.start("--plugin", "MultiProc", "--nprocs", 1)
        until(lambda: len(list(study.out.glob("work/runs/*/*/scan_*"))) == 3 or driver.poll() is not None)
        workers = workers_of(driver)
        os.killpg(driver.pid, number)
        printed = driver.communicate(timeout=100)[0]
        until(lambda: not any(map(is_alive, workers)))
    assert len(workers) == 1 and "Traceback" not in printed
    if number == signal.SIGINT:
        assert driver.returncode == 1 and "interrupted" in printed
        assert not study.leftovers()
    status, printed = adsig(*study.arguments())
    assert (status, study.jobs(printed)) == (0, {"Scans": 4, "Folds": 2})
    assert study.predictions() == reference.predictions()
    assert not study.leftovers()


@linux_only
def test_the_command_forks_its_workers_and_replaces_a_killed_one(study, reference, until):
    with locked(study.out / "sub-002" / "log" / "sub-002_T1w_status.json"):  # The third job stops here.
        driver = study.start("--plugin", "MultiProc", "--nprocs", 1)
        until(lambda: len(list(study.out.glob("work/runs/*/*/scan_*"))) == 3 or driver.poll() is not None)
        [worker] = workers_of(driver)
        assert Path(f"/proc/{worker}/cmdline").read_text() == Path(f"/proc/{driver.pid}/cmdline").read_text()
        os.kill(int(worker), signal.SIGKILL)
    printed = driver.communicate(timeout=400)[0]
    assert driver.returncode == 0 and printed.count("Experiments:") == 1, printed
    assert study.predictions() == reference.predictions()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_linear_stops_at_a_signal_that_nipype_would_swallow(study, adsig, monkeypatch, number):
    calls, before = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(PlaceSharedRegions, "_compute", lambda *_: calls.append(1) or signal.raise_signal(number))
    status, printed = adsig(*study.arguments())
    signal.signal(signal.SIGINT, before)
    assert (status, len(calls)) == (1, 1) and "interrupted" in printed
    assert not study.statuses() and not study.leftovers()


def test_a_crash_on_one_scan_lets_the_others_finish_and_is_no_exclusion(study, adsig, monkeypatch):
    draw = scan_pictures.draw_scan
    with monkeypatch.context() as patch:
        patch.setattr(
            scan_pictures, "draw_scan", lambda *given: 1 / 0 if "sub-001" in given[3]["figure"].name else draw(*given)
        )
        status, printed = adsig(*study.arguments())
    assert status == 1 and "sub-001_T1w.nii.gz failed: division by zero" in printed
    assert not (study.out / "group").exists() and not list(study.out.glob("sub-001/anat/*"))
    (study.out / "sub-001" / "anat" / ".partial-0123abcd-sub-001_desc-roi_dseg.nii.gz").touch()
    (make_scratch(study.out, ".partial-") / "group").mkdir()
    status, printed = adsig(*study.arguments())
    assert (status, study.jobs(printed)) == (0, {"Scans": 1, "Folds": 2})
    assert not study.leftovers() and not list(study.out.glob("sub-*/log/*crash*"))


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "none", folder]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        assert os.environ.get("CI") != "true", "cannot mount a small disk"
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, room):
    stat = os.statvfs(disk)
    (disk / "filler").write_bytes(bytes(stat.f_bavail * stat.f_frsize - room))


@pytest.mark.parametrize(("plugin", "room"), [("Linear", 0), ("MultiProc", 300_000)])
def test_a_full_disk_stops_the_run_and_blames_no_scan(study, reference, adsig, small_disk, plugin, room):
    study.out = small_disk / "out"
    fill(small_disk, room)
    status, printed = adsig(*study.arguments("--plugin", plugin, "--nprocs", 1))
    assert status == 1 and "No space left on device. Make room" in printed
    assert not study.leftovers() and not (study.out / "group").exists()
    (small_disk / "filler").unlink()
    assert adsig(*study.arguments())[0] == 0
    assert study.predictions() == reference.predictions()


def test_a_file_cut_short_by_a_full_disk_is_no_exclusion(study, adsig, small_disk, monkeypatch):
    def cut_short(*arguments):
        raise UnusableScanError("unreadable", "is not a whole NIfTI image")

    study.out = small_disk / "out"
    fill(small_disk, 500_000)
    monkeypatch.setattr(scan_job, "_preprocess", cut_short)
    status, printed = adsig(*study.arguments(level="participant"))
    assert status == 1 and "No space left on device" in printed
    assert not study.statuses()


def test_runs_side_by_side_list_everybody(study, reference, adsig):
    shares = (["0", "1", "2", "3"], ["2", "3", "4", "5"])
    drivers = [study.start("--participant-label", *share, level="participant") for share in shares]
    printed = [driver.communicate(timeout=400)[0] for driver in drivers]
    assert [driver.returncode for driver in drivers] == [0, 0], printed
    assert (study.out / "quality.tsv").read_text() == (reference.out / "quality.tsv").read_text()
    assert all(f"sub-00{number}" in (study.out / "report.html").read_text() for number in range(6))
    assert not study.leftovers()


def test_a_live_run_is_not_cleared_away(study):
    plan = study.plan()
    with new_run(plan, None) as first, new_run(plan, None) as second:
        assert first.folder.is_dir() and second.folder.is_dir()
    assert not study.leftovers()


def test_a_file_system_without_locks_works_and_calls_nothing_abandoned(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    assert is_free(tmp_path / "file")
    monkeypatch.setattr(fcntl, "flock", unsupported)
    with locked(tmp_path / "file"):
        assert not is_free(tmp_path / "file")
