"""Two plugins for SLURM: one with a driver that stays, and one that leaves the whole graph to it."""

import pickle
import sys
import time
import uuid
from collections import deque
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any

from nipype.pipeline.engine import Node
from nipype.pipeline.plugins.base import PluginBase

from nipype_adsig.errors import InputError, JobError
from nipype_adsig.execution.scheduler import Lost, Outcome, Scheduler, sorter_of
from nipype_adsig.execution.slurm.queue import SCHEDULER_SECONDS, Entry, QueueFullError, SlurmQueue
from nipype_adsig.execution.slurm.watch import QueueWatch
from nipype_adsig.execution.worker import COMMAND, BatchJob, outcome_file, read_outcome
from nipype_adsig.workflows.jobs.in_process import OnDone, label_of, logs_of
from nipype_adsig.workflows.jobs.nodes import Needs

# A shared file system may show a file this long after another machine wrote it.
FILE_DELAY_SECONDS = 90


def log_file(node: Node) -> Path:
    return logs_of(node) / f"{node.name}.log"


def _submit(queue: SlurmQueue, job: BatchJob, after: tuple[int, ...] = ()) -> tuple[int, Path]:
    """Each submission has files of its own, so no other's outcome can pass for its."""
    file = queue.folder / "batch" / f"{job.node.name}-{uuid.uuid4().hex[:8]}.pickle"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(pickle.dumps(job))
    needs = getattr(job.node, "needs", None) or Needs(max(job.node.mem_gb, 1))
    command = [*COMMAND, "batch", str(file)]
    return queue.submit(file.with_suffix(".sh"), command, needs, log_file(job.node), after), file


def _cancel(queue: SlurmQueue) -> None:
    try:
        queue.cancel()
    except (JobError, InputError) as error:
        print(f"Jobs may be left in the queue ({error}): scancel --name={queue.folder.name}", file=sys.stderr)


def _silent_end(node: Node, number: int, state: str) -> Outcome:
    if state == "CANCELLED":  # Somebody meant it.
        return JobError(f"{label_of(node)} failed: its SLURM job {number} was cancelled")
    where = f"see {log_file(node)}" if log_file(node).exists() else "can the nodes write to --work-dir?"
    memory = 2 if state in ("OUT_OF_MEMORY", "FAILED") else 1
    return Lost(f"its SLURM job {number} ended as {state} ({where})", memory, time=3 if state == "TIMEOUT" else 1)


class SlurmPlugin(Scheduler):
    """Asks for each job's needs, polls once for all, and believes only an outcome that this very job wrote."""

    def __init__(self, queue: SlurmQueue, max_jobs: int, on_done: OnDone | None) -> None:
        super().__init__(on_done)
        self._queue = queue
        self._watch = QueueWatch(queue)
        self._max_jobs = max_jobs
        self._submitted = False
        self._jobs: dict[int, tuple[Node, Path]] = {}
        self._entries: dict[int, Entry] = {}
        self._left_at: dict[int, float] = {}
        self._started = self._polled = time.monotonic()

    def start(self, waiting: deque[Node]) -> None:
        while waiting and len(self._jobs) < self._max_jobs:
            self._submitted = True
            try:
                number, file = _submit(self._queue, BatchJob(waiting[0]))
            except QueueFullError:
                if not self._jobs:
                    raise
                self._max_jobs = len(self._jobs)
                return
            self._jobs[number], self._entries[number] = (waiting.popleft(), file), Entry("PENDING", "")

    def is_busy(self) -> bool:
        return bool(self._jobs)

    def _poll(self) -> None:
        """Every second at first, and down to twice a minute as the run gets long."""
        if time.monotonic() - self._polled >= min(max((self._polled - self._started) / 100, 1), 30):
            self._entries = self._queue.entries()
            self._polled = time.monotonic()
            self._watch.check(self._entries)

    def ended(self) -> Iterator[tuple[Node, Outcome]]:
        time.sleep(0.25)
        self._poll()
        for number, (node, file) in list(self._jobs.items()):
            entry = self._entries.get(number, Entry("UNKNOWN", ""))
            if number in self._entries and not entry.ended:
                continue
            waited = time.monotonic() - self._left_at.setdefault(number, time.monotonic())
            if outcome_file(file).exists():
                outcome: Outcome = read_outcome(file)
            elif entry.state in ("COMPLETED", "UNKNOWN") and waited < FILE_DELAY_SECONDS:
                continue
            else:
                outcome = _silent_end(node, number, entry.state)
            del self._jobs[number]
            yield node, outcome

    def stop(self) -> None:
        if self._submitted:
            _cancel(self._queue)


class SlurmGraphPlugin(PluginBase):
    """Submits the whole graph or nothing.

    A job starts once those before it have ended in any way, and passes their failure on, so none is left pending
    and the last one's log always tells the outcome.
    """

    def __init__(self, queue: SlurmQueue, max_jobs: int) -> None:
        super().__init__()
        self._queue, self._max_jobs = queue, max_jobs
        self.numbers: list[int] = []

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        nodes = list(sorter_of(graph).static_order())
        submitted: dict[Node, tuple[int, Path]] = {}
        try:
            for index, node in enumerate(nodes):
                parents = {parent: submitted[parent] for parent in graph.predecessors(node)}
                job = BatchJob(node, {file: label_of(parent) for parent, (_, file) in parents.items()})
                job.run_folder = self._queue.folder if node is nodes[-1] else None
                after = {number for number, _ in parents.values()}
                if index >= self._max_jobs:  # Chains of jobs, so that no more than that many run at once.
                    after.add(self.numbers[index - self._max_jobs])
                submitted[node] = _submit(self._queue, job, tuple(sorted(after)))
                self.numbers.append(submitted[node][0])
            self._refuse_stuck()
        except BaseException:
            _cancel(self._queue)
            raise

    def _refuse_stuck(self) -> None:
        """Now, since nobody will look at the queue later."""
        time.sleep(SCHEDULER_SECONDS)
        watch = QueueWatch(self._queue)
        entries = self._queue.entries()
        watch.check(entries)
        waits = Entry("PENDING", "Dependency")
        unseen = [needs for number, needs in self._queue.requests.items() if entries.get(number) == waits]
        if unseen:
            measures = (attrgetter("minutes"), attrgetter("memory_gb"), attrgetter("gpu", "minutes"))
            watch.check_requests({max(unseen, key=measure) for measure in measures})
