"""A folder for each run, so that nipype never takes an earlier result for a new one, and clearing up after runs."""

import re
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nipype_adsig.errors import InputError, JobError
from nipype_adsig.execution.slurm.queue import SlurmQueue
from nipype_adsig.files import write_text
from nipype_adsig.locks import is_free, locked
from nipype_adsig.ownership import (
    SCRATCH_MARK,
    is_older,
    is_scratch,
    make_scratch,
    remove_partial_files,
    remove_scratch,
)
from nipype_adsig.study.planning.folders import WORK_FOLDERS
from nipype_adsig.study.records import Context, Record

_RECORD_FILE = "run.json"
_LOG_NAME = re.compile(rf"{re.escape(SCRATCH_MARK)}|crash-\d{{8}}-.+\.txt|([a-z]+_\d{{5}}|cohort|report)\.log")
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


def _remove_logs(folder: Path) -> None:
    """Someone may have left notes beside the logs of a failed run."""
    if is_scratch(folder):
        with suppress(OSError):
            for file in [file for file in folder.iterdir() if _LOG_NAME.fullmatch(file.name)]:
                file.unlink()
            folder.rmdir()


def _sweep(plan: Context, result: Path | None) -> None:
    """What a killed run may have left. Where it could belong to a live one, only age tells."""
    work = plan.work_dir
    for folder in filter(is_scratch, work.glob("runs/adsig-*")):
        with suppress(OSError, ValueError, JobError):
            remove_scratch([folder] if _is_over(Run.read(folder / _RECORD_FILE), folder, result) else [])
    remove_scratch(f for f in [*work.glob("runs/adsig-*"), *work.glob("scratch/sub-*")] if is_older(f, _MONTH))
    for folder in [folder for folder in work.glob("logs/adsig-*") if is_older(folder, _MONTH)]:
        _remove_logs(folder)
    for folder in (plan.out_dir, *(work / name for name in WORK_FOLDERS), *work.glob("models/*")):
        remove_partial_files(folder, older_than=_HOUR)


@contextmanager
def new_run(plan: Context, result: Path | None) -> Iterator[Run]:
    """Its folder goes when it ends, and its logs too unless a job failed."""
    _sweep(plan, result)
    folder = make_scratch(plan.work_dir / "runs", "adsig-")
    failed = False
    run = Run(folder=folder, host=socket.gethostname(), on_slurm="SLURM" in plan.settings.plugin, result=result)
    try:
        write_text(run.logs / SCRATCH_MARK, "")
        with locked(folder / _RECORD_FILE):
            run.write(folder / _RECORD_FILE)
            yield run
    except JobError:
        failed = True
        raise
    finally:
        if not run.detached:
            remove_scratch([folder] if failed else [folder, run.logs])
