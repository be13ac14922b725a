"""One run's jobs in SLURM's queue, through sbatch, squeue and scancel."""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nipype_adsig.allocation import JOB_ENVIRONMENT
from nipype_adsig.errors import InputError, JobError
from nipype_adsig.files import write_text
from nipype_adsig.workflows.jobs.nodes import Needs

PATIENCE_SECONDS = 1800
SCHEDULER_SECONDS = 2  # By then a new job has its reason.
_CANCEL_SECONDS = 40  # SLURM gives a job 30 to end by itself.
_AWAY = re.compile(
    "Unable to contact slurm controller|Socket timed out|Zero Bytes were transmitted|Transport endpoint|"
    "Connection re(fused|set)|temporarily unavailable|standby mode|Communication connection failure"
)
_OVER_SUBMIT_LIMIT = re.compile("MaxSubmitJob|GrpSubmitJob")
_UNTRACKABLE = re.compile("--(array|clusters?|wrap|wait|test-only)(=.*)?|-[aMW].*")
_ENDED = {
    "COMPLETED",
    "CANCELLED",
    "FAILED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "BOOT_FAIL",
    "PREEMPTED",
    "DEADLINE",
}


class QueueFullError(InputError):
    """The site allows this user no more jobs for now."""


@dataclass(frozen=True)
class Entry:
    state: str
    reason: str

    @property
    def ended(self) -> bool:
        return self.state in _ENDED


class SlurmQueue:
    """A run's jobs are told by their scripts, which lie in its folder; the user may rename them."""

    def __init__(
        self, folder: Path, sbatch_args: str = "", device: str = "auto", patience: float | None = None
    ) -> None:
        self.folder, self.device = folder, device
        self.requests: dict[int, Needs] = {}
        self.patience = PATIENCE_SECONDS if patience is None else patience
        try:
            self.options = shlex.split(sbatch_args)
        except ValueError as error:
            raise InputError(f"--sbatch-args: {str(error).lower()} in {sbatch_args}") from error
        for option in filter(_UNTRACKABLE.fullmatch, self.options):
            raise InputError(f"--sbatch-args: jobs submitted with {option} cannot be followed, so leave it out")
        if re.search(r"[\\\n]", str(folder)):
            raise InputError(f"SLURM cannot write logs to {folder}, a path with a backslash or line break: "
                             "give another --work-dir")  # fmt: skip

    def _call(self, *command: str) -> subprocess.CompletedProcess[str]:
        """Repeated while the controller is away."""
        if not shutil.which(command[0]):
            raise InputError(f"{command[0]} is not on the PATH: run on a SLURM login node, or use --plugin MultiProc")
        # These would filter the list of jobs.
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
        start = time.monotonic()
        pause = 1
        while True:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", env=environment
            )
            if not (done.returncode and _AWAY.search(done.stderr)):
                return done
            if time.monotonic() - start >= self.patience:
                raise JobError(f"SLURM's controller does not answer: {done.stderr.strip()}")
            if pause == 1:
                print(f"SLURM's controller does not answer; waiting up to {self.patience / 60:.0f} minutes.",
                      file=sys.stderr, flush=True)  # fmt: skip
            time.sleep(pause)
            pause = min(2 * pause, 30)

    def _user_sets(self, *prefixes: str) -> bool:
        return any(option.startswith(prefixes) for option in self.options)

    @cached_property
    def _gpu_request(self) -> list[str]:
        """With ``--device auto``, a GPU is asked for only if the user's partition has one to give."""
        request = [] if self._user_sets("--gpus", "-G") else ["--gres=gpu:1"]
        if (
            self.device == "auto"
            and self._call("sbatch", "--test-only", *request, *self.options, "--wrap=:").returncode
        ):
            return []
        return request

    @cached_property
    def enforces_accounts(self) -> bool:
        config = self._call("scontrol", "show", "config").stdout
        return bool(re.search(r"^AccountingStorageEnforce\s*=.*associations", config, re.MULTILINE))

    def submit(
        self,
        script: Path,
        command: Sequence[str],
        needs: Needs,
        log: Path,
        after: Sequence[int] = (),
        partition: str | None = None,
    ) -> int:
        exports = " ".join(f"{name}={value}" for name, value in JOB_ENVIRONMENT.items())
        write_text(script, f"#!/bin/sh\nexport {exports}\nexec {shlex.join(command)}\n")
        log.parent.mkdir(parents=True, exist_ok=True)
        done = self._call(
            "sbatch",
            "--parsable",
            f"--job-name={self.folder.name}",
            f"--output={str(log).replace('%', '%%')}",
            "--open-mode=append",
            "--cpus-per-task=1",
            f"--time={math.ceil(needs.minutes)}",
            *([] if self._user_sets("--mem-per") else [f"--mem={math.ceil(needs.memory_gb * 1024)}M"]),
            *(self._gpu_request if needs.gpu else []),
            *self.options,  # The later option wins.
            *([f"--dependency=afterany:{':'.join(map(str, after))}"] if after else []),
            *([f"--partition={partition}"] if partition else []),
            str(script),
        )
        number = re.search(r"^\d+(?=;|$)", done.stdout, re.MULTILINE)
        if done.returncode or not number:
            refusal = QueueFullError if _OVER_SUBMIT_LIMIT.search(done.stderr) else InputError
            raise refusal(f"SLURM refused a job: {(done.stderr or done.stdout).strip()}")
        self.requests[int(number[0])] = needs
        return int(number[0])

    @contextmanager
    def trial(self, needs: Needs, partition: str | None = None) -> Iterator[tuple[int, Entry]]:
        """What becomes of a job that asks for ``needs`` and does nothing. It is withdrawn afterwards."""
        number = self.submit(self.folder / "trial.sh", ["true"], needs, Path(os.devnull), partition=partition)
        try:
            time.sleep(SCHEDULER_SECONDS)
            yield number, self.entries().get(number, Entry("COMPLETED", ""))
        finally:
            self._call("scancel", str(number))

    def field(self, number: int, code: str) -> str:
        """One of squeue's fields for a job, such as ``%P``; empty if the job is gone."""
        return self._call("squeue", "--all", "--noheader", f"--jobs={number}", f"--format={code}").stdout.strip()

    def user_runs_jobs(self) -> bool:
        """Whether any job of this user, in this run or not, holds resources."""
        states = "--states=RUNNING,SUSPENDED,COMPLETING,CONFIGURING"
        return bool(self._call("squeue", "--all", "--noheader", states, f"--user={os.getuid()}").stdout.strip())

    def entries(self) -> dict[int, Entry]:
        """All of the run's jobs in one call, with those that ended in the last few minutes."""
        done = self._call(
            "squeue", "--all", "--noheader", "--states=all", f"--user={os.getuid()}", "--format=%A|%T|%r|%o"
        )
        if done.returncode:
            raise JobError(f"squeue failed: {done.stderr.strip()}")
        rows = (line.split("|", 3) for line in done.stdout.splitlines() if f"/{self.folder.name}/" in line)
        return {int(number): Entry(state, reason) for number, state, reason, _ in rows}

    def unfinished(self) -> list[int]:
        return sorted(number for number, entry in self.entries().items() if not entry.ended)

    def cancel(self) -> None:
        """Returns once the jobs have ended, so that none writes afterwards."""
        self.patience = 0
        deadline = time.monotonic() + _CANCEL_SECONDS
        if numbers := self.unfinished():
            self._call("scancel", *map(str, reversed(numbers)))  # The last first, or it would be free to start.
            while self.unfinished() and time.monotonic() < deadline:
                time.sleep(1)
