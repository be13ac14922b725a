"""A folder for each run, so that nipype never takes an earlier result for a new one, and clearing up after runs."""

import shutil
import socket
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nipype_adsig.errors import InputError, JobError
from nipype_adsig.execution.locks import is_free, locked
from nipype_adsig.execution.slurm_queue import SlurmQueue
from nipype_adsig.study.records import Plan, Record

_RECORD_FILE = "run.json"
_HOUR, _MONTH = 3600, 30 * 24 * 3600


class Run(Record):
    """``result`` is the file that it will leave. Once ``detached``, its jobs go on without a driver."""

    folder: Path
    host: str
    on_slurm: bool
    result: Path | None
    detached: bool = False

    @property
    def logs(self) -> Path:
        return self.folder.parent.with_name("logs") / self.folder.name

    def detach(self) -> None:
        self.detached = True
        self.write(self.folder / _RECORD_FILE)


def remove(paths: Iterable[Path], older_than: float | None = None) -> None:
    for path in list(paths):
        with suppress(OSError):
            if older_than is None or time.time() - path.stat().st_mtime > older_than:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _is_over(earlier: Run, folder: Path, result: Path | None) -> bool:
    """Cancels the jobs of a driver that was killed."""
    queue = SlurmQueue(folder, patience=0) if earlier.on_slurm and shutil.which("squeue") else None
    if earlier.detached:
        jobs = queue.unfinished() if queue else None
        if jobs and result and earlier.result == result:
            raise InputError(
                f"{len(jobs)} jobs of an earlier submission will still write {result}: "
                f"wait for job {jobs[-1]}, or cancel them with scancel --name={folder.name}"
            )
        return jobs == []
    # Not every file system shows a lock to other machines.
    killed = earlier.host == socket.gethostname() and is_free(folder / _RECORD_FILE)
    if killed and queue and earlier.folder == folder:  # A copy of a live run's folder looks killed too.
        queue.cancel()
    return killed


def _sweep(plan: Plan, result: Path | None) -> None:
    """What a killed run may have left. Where it could belong to a live one, only age tells."""
    work = plan.work_dir
    for folder in work.glob("runs/*"):
        with suppress(OSError, ValueError, JobError):
            remove([folder] if _is_over(Run.read(folder / _RECORD_FILE), folder, result) else [])
    for pattern in ("runs/*", "logs/*", "scans/*", "plans/*"):
        remove(work.glob(pattern), older_than=_MONTH)
    for pattern in ("*/.partial-*", "models/*/.partial-*"):
        remove(work.glob(pattern), older_than=_HOUR)
    remove(plan.out_dir.glob(".partial-*"), older_than=_HOUR)


@contextmanager
def new_run(plan: Plan, result: Path | None) -> Iterator[Run]:
    """Its folder goes when it ends, and its logs too unless a job failed."""
    _sweep(plan, result)
    folder = plan.work_dir / "runs" / f"adsig-{uuid.uuid4().hex[:10]}"
    run = Run(folder=folder, host=socket.gethostname(), on_slurm="SLURM" in plan.settings.plugin, result=result)
    leftovers = [folder, run.logs]
    try:
        with locked(folder / _RECORD_FILE):
            run.write(folder / _RECORD_FILE)
            yield run
    except JobError:
        leftovers.remove(run.logs)
        raise
    finally:
        remove([] if run.detached else leftovers)
