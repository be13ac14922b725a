"""What runs nodes for the plugins: ``serve FD`` for a local driver, ``batch FILE`` in a SLURM job."""

import gc
import logging
import os
import pickle
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from nipype.pipeline.engine import Node
from nipype.pipeline.plugins.tools import report_crash

from nipype_adsig.allocation import claim_process, one_thread
from nipype_adsig.errors import JobError
from nipype_adsig.execution.failures import signals_interrupt, verdict
from nipype_adsig.files import atomic
from nipype_adsig.locks import locked
from nipype_adsig.workflows.jobs.in_process import logs_of, node_failure

# Not -m: pickles name this module's classes.
COMMAND = [sys.executable, "-P", "-c", f"from {__name__} import main; raise SystemExit(main())"]
TIDYING_SECONDS = 3


@contextmanager
def nipype_silenced() -> Iterator[None]:
    """Only while we run: a host pipeline keeps its logging."""
    logger = logging.getLogger("nipype")
    usual = logger.handlers, logger.propagate
    logger.handlers = [logging.NullHandler()]
    logger.propagate = False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = usual


def run_node(node: Node) -> Exception | None:
    try:
        node.run()
    except Exception as error:
        failure = node_failure(error, node)
        with suppress(OSError):
            report_crash(node)
        return failure
    return None


@dataclass
class BatchJob:
    """``after`` holds the labels of the jobs that must have succeeded, by their files.

    The last job of a graph that has no driver is given the ``run_folder``, which it removes.
    """

    node: Node
    after: dict[Path, str] = field(default_factory=dict)
    run_folder: Path | None = None


def outcome_file(job_file: Path) -> Path:
    return job_file.with_suffix(".outcome")


def read_outcome(job_file: Path) -> Exception | None:
    return pickle.loads(outcome_file(job_file).read_bytes())


def _earlier_failure(job: BatchJob) -> Exception | None:
    for file, label in job.after.items():
        if not outcome_file(file).exists():
            return JobError(f"{label} failed: its SLURM job was cancelled or killed (details in {logs_of(job.node)})")
        if failure := read_outcome(file):
            return failure
    return None


def _batch(file: Path) -> int:
    job: BatchJob = pickle.loads(file.read_bytes())
    with locked(file):  # An sbatch that timed out and was repeated may have queued the job twice.
        if not outcome_file(file).exists():
            outcome = _earlier_failure(job) or run_node(job.node)
            with atomic(outcome_file(file)) as partial:
                partial.write_bytes(pickle.dumps(outcome))
    if failure := read_outcome(file):
        line, status = verdict(failure)
        print(line, file=sys.stderr)
        return status
    if job.run_folder:
        print("Finished:", *filter(None, job.node.result.outputs.get().values()))
        shutil.rmtree(job.run_folder, ignore_errors=True)
    return 0


def _end_with_driver() -> None:
    os.read(0, 1)  # The driver holds the other end, and never writes.
    os.killpg(0, signal.SIGTERM)
    time.sleep(TIDYING_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _serve(driver: Connection) -> int:
    threading.Thread(target=_end_with_driver, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            driver.send(run_node(driver.recv()))
            gc.collect(1)  # What the job left, and not the libraries.
    return 0


def work(mode: str, argument: str) -> int:
    try:
        with nipype_silenced(), signals_interrupt(), one_thread():
            return _serve(Connection(int(argument))) if mode == "serve" else _batch(Path(argument))
    except KeyboardInterrupt:
        return 1


def main() -> int:
    claim_process()
    return work(*sys.argv[1:])
