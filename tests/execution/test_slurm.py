"""Against the real SLURM of .ci/slurm. They cancel its jobs and stop its controller, so they stay in one file."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from nipype_adsig.errors import InputError, JobError
from nipype_adsig.execution.runner import Runner, run_workflow
from nipype_adsig.execution.slurm import queue as slurm_queue
from nipype_adsig.execution.slurm.queue import Entry, SlurmQueue
from nipype_adsig.execution.slurm.watch import QueueWatch
from nipype_adsig.settings import Settings
from nipype_adsig.workflows.jobs.nodes import Needs
from nipype_adsig.workflows.study import init_preprocessing_wf, init_study_wf

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SLURM = Settings(plugin="SLURM")


def command(*words, **options):
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def queued(states="PENDING,RUNNING,COMPLETING", columns="%A"):
    return command("squeue", "--noheader", "--sort=i", f"--states={states}", f"--format={columns}").splitlines()


@pytest.fixture(autouse=True)
def cluster(until):
    """The cluster's folder. No other cluster is ever touched."""
    conf = Path(os.environ.get("SLURM_CONF", ""))
    if not (conf.is_file() and "ClusterName=adsig-test\n" in conf.read_text()):
        assert os.environ.get("CI") != "true", "SLURM_CONF does not name the cluster of .ci/slurm"
        pytest.skip("start a cluster with .ci/slurm, and set SLURM_CONF")
    yield conf.parent
    if jobs := queued():
        command("scancel", *jobs)
        until(lambda: not queued())


@contextmanager
def meanwhile(action):
    with ThreadPoolExecutor(1) as thread:
        acting = thread.submit(action)
        yield
    acting.result()


def test_every_plugin_predicts_the_same_and_a_rerun_submits_nothing(study, reference, adsig):
    status, printed = adsig(*study.arguments("--plugin", "SLURM"))
    assert (status, study.jobs(printed)) == (0, {"Scans": 6, "Folds": 2}), printed
    assert study.predictions() == reference.predictions()
    assert not study.leftovers() and not list(study.out.glob("work/logs/*"))
    for plugin in ("SLURM", "SLURMGraph"):  # Any job at all would be refused.
        status, printed = adsig(*study.arguments("--plugin", plugin, "--sbatch-args=--partition=none"))
        assert status == 0 and "Report: " in printed

    study.out = study.out.with_name("local")
    assert adsig(*study.arguments("--plugin", "MultiProc", "--nprocs", 2))[0] == 0
    assert study.predictions() == reference.predictions()


def test_jobs_ask_for_their_needs(steps, tmp_path):
    steps.add("plain", memory_gb=1.5, minutes=12)
    steps.add("network", memory_gb=3, minutes=90, gpu=True)
    run_workflow(steps.workflow, tmp_path, SLURM)
    assert sorted(queued("all", "%m %l %C %b")[-2:]) == ["1.50G 12:00 1 N/A", "3G 1:30:00 1 gres:gpu:1"]
    assert steps.starts("plain")[0][1:] == ["1536", "1"]


def test_the_users_options_win(steps, tmp_path):
    steps.add("only", minutes=12)
    run_workflow(steps.workflow, tmp_path, Settings(plugin="SLURM", sbatch_args="-J 'my job' -t 7 --mem-per-cpu=900"))
    assert queued("all", "%j|%l|%m")[-1] == "my job|7:00|900M"


def test_jobs_in_flight_are_capped_and_polled_together(steps, tmp_path, monkeypatch):
    call, in_flight, polls = SlurmQueue._call, [], []

    def watched(queue, *words):
        done = call(queue, *words)
        (in_flight if words[0] == "sbatch" else polls).append(len(queued()) if words[0] == "sbatch" else words)
        return done

    monkeypatch.setattr(SlurmQueue, "_call", watched)
    for name in "abc":
        steps.add(name)
    run_workflow(steps.workflow, tmp_path, Settings(plugin="SLURM", max_jobs=2))
    assert len(steps.done()) == len(in_flight) == 3 and max(in_flight) == 2
    assert len(set(polls)) == 1  # None names a job.


def test_a_sites_limit_on_queued_jobs_lowers_the_cap(steps, tmp_path, monkeypatch):
    """The limit itself is mocked: it needs SLURM's accounting database."""
    call, refusals = SlurmQueue._call, []

    def limited(queue, *words):
        if words[0] == "sbatch" and queued():
            refusals.append(words)
            return subprocess.CompletedProcess(words, 1, "", "sbatch: error: QOSMaxSubmitJobPerUserLimit")
        return call(queue, *words)

    monkeypatch.setattr(SlurmQueue, "_call", limited)
    for name in "abc":
        steps.add(name)
    run_workflow(steps.workflow, tmp_path, SLURM)
    assert (len(steps.done()), len(refusals)) == (3, 1)


@pytest.mark.parametrize("plugin", ["SLURM", "SLURMGraph"])
def test_a_refusal_reaches_the_user_and_leaves_the_earlier_results(finished, reference, adsig, plugin):
    finished.swap_scans()
    refusals = {
        "--partition=none": "Invalid partition name",
        "--no-such-option": "unrecognized option '--no-such-option'",
        "--partition=brief": "PartitionTimeLimit",
        "--array=1-3": "cannot be followed",
        "-J 'open": "no closing quotation",
    }
    for options, message in refusals.items():
        status, printed = adsig(*finished.arguments("--plugin", plugin, f"--sbatch-args={options}"))
        assert status == 2 and message in printed.splitlines()[-1], printed
        assert not queued() and not finished.leftovers()
    assert finished.predictions() == reference.predictions()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-c 4", "PartitionConfig"),
        ("-N 2", "PartitionNodeLimit"),
        ("-p theirs -A ours", "use this partition"),
        ("-p brief,narrow -c 2", "Partition"),
    ],
)
def test_a_job_that_would_wait_for_ever_stops_the_run(steps, tmp_path, options, reason):
    steps.add("only")
    with pytest.raises(InputError, match=f"never start .*{reason}"):
        run_workflow(steps.workflow, tmp_path, Settings(plugin="SLURM", sbatch_args=options))
    assert not queued()


def test_a_job_that_one_of_its_partitions_takes_is_waited_for(tmp_path, until):
    command("sbatch", "--cpus-per-task=2", "--output=/dev/null", "--wrap=sleep 200")
    queue = SlurmQueue(tmp_path, "-p main,narrow -c 2")
    number = queue.submit(tmp_path / "job.sh", ["true"], Needs(), tmp_path / "log")
    QueueWatch(queue).check({number: Entry("PENDING", "PartitionConfig")})
    until(lambda: queued("PENDING") == [str(number)])  # The trial jobs are gone.


def test_a_job_that_is_requeued_and_held_stops_the_run(steps, tmp_path, until):
    def requeue():
        until(lambda: steps.starts("victim"))
        command("scontrol", "requeuehold", *queued("RUNNING"))

    steps.add("victim", waits=True)
    with meanwhile(requeue), pytest.raises(InputError, match=r"SLURM holds job \d+"):
        run_workflow(steps.workflow, tmp_path, SLURM)
    assert not queued()


def test_a_graph_is_refused_if_a_later_job_could_never_start(steps, tmp_path):
    steps.add("long", after=steps.add("short", waits=True, minutes=1), minutes=60)
    with pytest.raises(InputError, match=r"never start a job of .* 60 minutes \(PartitionTimeLimit"):
        Runner(tmp_path / "run", Settings(sbatch_args="-p brief"), tmp_path).submit(steps.workflow)
    assert not queued()


def test_invalid_account_passes_on_a_cluster_without_accounting(tmp_path):
    queue = SlurmQueue(tmp_path)
    QueueWatch(queue).check({1: Entry("PENDING", "InvalidAccount")})
    assert not queue.enforces_accounts


def test_a_job_cancelled_while_pending_gives_no_old_result(finished, reference, adsig, until):
    def cancel_one():
        first, second = until(lambda: len(jobs := queued()) == 2 and jobs)
        command("scancel", first)
        command("scontrol", "release", second)

    finished.swap_scans()
    with meanwhile(cancel_one):
        status, printed = adsig(*finished.arguments("--plugin", "SLURM", "--sbatch-args=--hold"))
    assert status == 1 and "sub-000_T1w.nii.gz failed: its SLURM job" in printed and "Report:" not in printed
    status, printed = adsig(*finished.arguments())
    assert (status, finished.jobs(printed)) == (0, {"Scans": 1, "Folds": 2})
    assert finished.predictions() != reference.predictions()


def test_a_job_cancelled_while_running_is_named_and_the_others_finish(steps, tmp_path, until):
    def cancel_first():
        until(lambda: steps.starts("victim"))
        command("scancel", queued("RUNNING")[0])

    steps.add("dependant", after=steps.add("victim", waits=True))
    steps.add("other")
    with meanwhile(cancel_first), pytest.raises(JobError, match=r"step victim failed: its SLURM job \d+ was cancelled"):
        run_workflow(steps.workflow, tmp_path, Settings(plugin="SLURM", max_jobs=1))
    assert steps.done() == ["other"]


def test_a_killed_job_is_tried_again_with_more_memory(steps, tmp_path):
    steps.add("greedy", deaths=1, memory_gb=1)
    run_workflow(steps.workflow, tmp_path, SLURM)
    assert [memory for _, memory, _ in steps.starts("greedy")] == ["1024", "2048"]


def test_a_controller_that_is_away_is_waited_for_but_not_for_ever(steps, tmp_path, cluster, until, monkeypatch):
    away, failed_calls = slurm_queue._AWAY, []

    class Noting:
        def search(self, text):
            failed_calls.append(text)
            return away.search(text)

    def outage():
        until(lambda: steps.starts("first"))
        command(ROOT / ".ci" / "slurm", "stop-controller", cluster)
        try:
            with pytest.raises(JobError, match="controller does not answer"):
                SlurmQueue(tmp_path, patience=0).entries()
            until(lambda: len(failed_calls) > 1)
        finally:
            subprocess.run([ROOT / ".ci" / "slurm", "start-controller", cluster], check=True)
            steps.release()

    monkeypatch.setattr(slurm_queue, "_AWAY", Noting())
    steps.add("second", after=steps.add("first", waits=True))
    with meanwhile(outage):
        run_workflow(steps.workflow, tmp_path, SLURM)
    assert steps.done() == ["first", "second"] and len(steps.starts("first")) == 1


def test_ctrl_c_cancels_our_jobs_and_no_others(study, until):
    other = command("sbatch", "--parsable", "--hold", "--wrap=true").strip()
    driver = study.start("--plugin", "SLURM", "--sbatch-args=--job-name=renamed")
    until(lambda: len(queued()) == 7 and queued("RUNNING"))
    os.killpg(driver.pid, signal.SIGINT)
    printed = driver.communicate(timeout=200)[0]
    assert driver.returncode == 1 and "interrupted" in printed and "Traceback" not in printed
    assert queued() == [other] and not study.leftovers()


def test_the_next_run_cancels_the_jobs_of_a_killed_driver(scanned, adsig, until):
    driver = scanned.start("--plugin", "SLURM", "--sbatch-args=--hold", level="participant")
    until(queued)
    driver.kill()
    driver.communicate()
    assert len(queued()) == 1
    status, printed = adsig(*scanned.arguments(level="participant"))
    assert (status, scanned.jobs(printed)) == (0, {"Scans": 1})
    assert not queued() and not scanned.leftovers()


def test_a_graph_is_submitted_and_no_earlier_result_waits_in_its_place(finished, reference, adsig, until):
    next(finished.out.glob("sub-003/anat/*_dseg.nii.gz")).unlink()
    status, printed = adsig(*finished.arguments("--plugin", "SLURMGraph", "--sbatch-args=--hold"))
    jobs = queued()
    assert status == 0 and f"5 SLURM jobs, {jobs[0]} to {jobs[-1]}" in printed
    assert not (finished.out / "group").exists() and (finished.out / "work" / "previous" / "group").is_dir()
    status, printed = adsig(*finished.arguments())
    assert status == 2 and "5 jobs of an earlier submission" in printed

    command("scontrol", "release", ",".join(jobs))
    until(lambda: not queued(), pause=0.5)
    assert "Finished" in next(finished.out.glob("work/logs/*/report.log")).read_text()
    assert finished.predictions() == reference.predictions() and not finished.leftovers()


def test_a_graph_with_a_cancelled_job_runs_out_and_says_why(steps, tmp_path, until):
    victim = steps.add("victim")
    steps.add("other")
    steps.add("last", after=victim)
    with closing(Runner(tmp_path / "run", Settings(sbatch_args="--hold", max_jobs=1), tmp_path)) as runner:
        first, *rest = runner.submit(steps.workflow)
    assert queued(columns="%E")[1].startswith(f"afterany:{first}")  # Only the cap makes it wait.
    command("scancel", first)
    command("scontrol", "release", ",".join(map(str, rest)))
    until(lambda: not queued(), pause=0.5)
    assert steps.done() == ["other"]
    assert "step victim failed: its SLURM job was cancelled or killed" in (tmp_path / "last.log").read_text()


def test_a_graph_that_is_refused_half_way_is_withdrawn(steps, tmp_path):
    steps.add("huge", after=steps.add("modest", waits=True), memory_gb=1000)
    with pytest.raises(InputError, match="Memory specification can not be satisfied"):
        Runner(tmp_path / "run", SLURM, tmp_path).submit(steps.workflow)
    assert not queued()


def test_the_job_array_script(study, reference, until):
    sizes = {"TASKS": "2", "GROUP_CPUS": "1", "GROUP_MEMORY": "4G"}
    environment = os.environ | sizes | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = ROOT / "workflows" / "slurm_array.sh"
    command(script, study.dataset.root, study.out, "--config", study.dataset.config, env=environment)
    until(lambda: not queued(), pause=0.5)
    logs = [file.read_text() for file in sorted(study.out.glob("work/logs/*/participant-*.log"))]
    assert [study.jobs(log) for log in logs] == [{"Scans": 3}, {"Scans": 3}], logs
    assert study.predictions() == reference.predictions()


def test_a_study_runs_inside_another_workflow_on_the_stock_plugin(finished, reference, host_of, monkeypatch):
    monkeypatch.setenv("LOGNAME", "lab")  # The stock plugin needs it.
    (finished.out / "group" / "predictions.tsv").unlink()
    finished.statuses()[0].unlink()
    host = host_of(init_study_wf(finished.plan(), jobs=1))
    host.config["execution"]["poll_sleep_duration"] = 1
    host.run("SLURM")
    assert finished.predictions() == reference.predictions()


def test_the_stock_plugin_cannot_take_our_old_result_for_a_cancelled_job(scanned, host_of, until, monkeypatch):
    monkeypatch.setenv("LOGNAME", "lab")
    plan = scanned.plan()
    plan.scans, plan.candidates = plan.scans[:1], []
    host = host_of(init_preprocessing_wf(plan))
    host.run("Linear")
    host.config["execution"]["job_finished_timeout"] = 1

    def cancel_all():
        until(lambda: stopped or (queued() and command("scancel", "--state=PENDING", f"--user={os.getuid()}")))

    stopped = []
    with meanwhile(cancel_all):
        try:
            with pytest.raises((RuntimeError, TypeError)):  # The TypeError is the stock plugin's way to say so.
                host.run("SLURM", {"sbatch_args": "--hold"})
        finally:
            stopped.append(True)
