"""nipype's two SLURM plugins, made safe."""

import pickle
import sys
import time
import uuid
from operator import attrgetter
from pathlib import Path
from typing import Any

from nipype.pipeline.engine import Node
from nipype.pipeline.engine.utils import topological_sort
from nipype.pipeline.plugins import SLURMGraphPlugin, SLURMPlugin

from nipype_adsig.errors import InputError, JobError
from nipype_adsig.execution.nodes import Needs
from nipype_adsig.execution.plugins import Result, SafePlugin
from nipype_adsig.execution.slurm_queue import SCHEDULER_SECONDS, Entry, QueueFullError, SlurmQueue
from nipype_adsig.execution.slurm_watch import QueueWatch
from nipype_adsig.execution.worker import COMMAND, BatchJob, label_of, logs_of, outcome_file, read_outcome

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


class SafeSlurm(SafePlugin, SLURMPlugin):
    """Asks for each job's needs, polls once for all, and believes only an outcome that this very job wrote."""

    max_jobs: float

    def __init__(self, queue: SlurmQueue, plugin_args: dict[str, Any]) -> None:
        super().__init__(plugin_args=plugin_args)
        self._queue, self._watch, self._submitted = queue, QueueWatch(queue), False
        self._jobs: dict[int, tuple[Node, Path]] = {}
        self._entries: dict[int, Entry] = {}
        self._left_at: dict[int, float] = {}
        self._started = self._polled = time.monotonic()

    def _submit_job(self, node: Node, updatehash: bool = False) -> int | None:
        if len(self._jobs) >= self.max_jobs:
            return None
        self._submitted = True
        try:
            number, file = _submit(self._queue, BatchJob(node))
        except QueueFullError:
            if not self._jobs:
                raise
            self.max_jobs = len(self._jobs)
            return None
        self._jobs[number], self._entries[number] = (node, file), Entry("PENDING", "")
        return number

    def _poll(self) -> None:
        """Every second at first, and down to twice a minute as the run gets long."""
        if time.monotonic() - self._polled >= min(max((self._polled - self._started) / 100, 1), 30):
            self._entries, self._polled = self._queue.entries(), time.monotonic()
            self._watch.check(self._entries)

    def _get_result(self, taskid: int) -> Result | None:
        self._poll()
        node, file = self._jobs[taskid]
        entry = self._entries.get(taskid)
        if entry and not entry.ended:
            return None
        if outcome_file(file).exists():
            return self._ended(read_outcome(file))
        state = entry.state if entry else "UNKNOWN"
        waited = time.monotonic() - self._left_at.setdefault(taskid, time.monotonic())
        if state in ("COMPLETED", "UNKNOWN") and waited < FILE_DELAY_SECONDS:
            return None
        if state == "CANCELLED":  # Somebody meant it.
            return self._ended(JobError(f"{label_of(node)} failed: its SLURM job {taskid} was cancelled"))
        where = f"see {log_file(node)}" if log_file(node).exists() else "can the nodes write to --work-dir?"
        memory = 2 if state in ("OUT_OF_MEMORY", "FAILED") else 1
        why = f"its SLURM job {taskid} ended as {state} ({where})"
        return self._lost(node.itername, why, memory, time=3 if state == "TIMEOUT" else 1)

    def _clear_task(self, taskid: int) -> None:
        del self._jobs[taskid]

    def _stop_jobs(self) -> None:
        if self._submitted:
            _cancel(self._queue)


class SafeSlurmGraph(SLURMGraphPlugin):
    """Submits the whole graph or nothing.

    A job starts once those before it have ended in any way, and passes their failure on, so none is left pending
    and the last one's log always tells the outcome.
    """

    def __init__(self, queue: SlurmQueue, max_jobs: int) -> None:
        super().__init__(plugin_args={})
        self._queue, self._max_jobs = queue, max_jobs
        self.numbers: list[int] = []

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        nodes, _ = topological_sort(graph)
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
        watch, entries = QueueWatch(self._queue), self._queue.entries()
        watch.check(entries)
        waits = Entry("PENDING", "Dependency")
        unseen = [needs for number, needs in self._queue.requests.items() if entries.get(number) == waits]
        if unseen:
            measures = (attrgetter("minutes"), attrgetter("memory_gb"), attrgetter("gpu", "minutes"))
            watch.check_requests({max(unseen, key=measure) for measure in measures})
