"""nipype's plugins, made safe where they are not: what all of ours share, and MultiProc."""

import gc
import os
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from multiprocessing.connection import Pipe, wait
from typing import Any

import numpy as np
from nipype.pipeline.engine import Node
from nipype.pipeline.engine.utils import topological_sort
from nipype.pipeline.plugins import MultiProcPlugin
from nipype.pipeline.plugins.base import DistributedPluginBase

from nipype_adsig.errors import JobError
from nipype_adsig.execution.allocation import JOB_ENVIRONMENT, allotted_cpus, allotted_memory_gb
from nipype_adsig.execution.failures import is_disk_full
from nipype_adsig.execution.nodes import JobNode
from nipype_adsig.execution.worker import COMMAND, TIDYING_SECONDS, label_of, run_node

ATTEMPTS = 3
Result = dict[str, Any]


class SafePlugin(DistributedPluginBase):
    """Tries a lost job again, raises this package's errors, and leaves no job running. It takes no MapNode."""

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        self._failures: list[Exception] = []
        self._attempts, self._again = Counter[str](), set[str]()
        try:
            super().run(graph, config, updatehash)
        except RuntimeError:
            if not self._failures:
                raise
            first, *others = self._failures
            if others and isinstance(first, JobError):
                first = JobError(f"{first}; {len(others)} more failed")
            raise first from None
        finally:
            self._stop_jobs()
            gc.unfreeze()

    def _stop_jobs(self) -> None:
        raise NotImplementedError

    def _ended(self, failure: Exception | None) -> Result:
        if failure and is_disk_full(failure):
            raise failure  # Every other job would fail too.
        self._failures += [failure] if failure else []
        return {"result": None, "traceback": failure and repr(failure)}

    def _lost(self, name: str, why: str, memory: float = 1, time: float = 1) -> Result:
        """The job died without a word. It is queued again, with its needs multiplied."""
        node = self.procs[self._index[name]]
        self._attempts[name] += 1
        if self._attempts[name] == ATTEMPTS:
            return self._ended(JobError(f"{label_of(node)} failed {ATTEMPTS} times: {why}"))
        if isinstance(node, JobNode):
            node.needs = replace(node.needs, memory_gb=node.mem_gb * memory, minutes=node.needs.minutes * time)
        self._again.add(name)
        return self._ended(None)

    def _clean_queue(self, jobid: int, graph: Any, result: Result | None = None) -> Any:
        if result is None:
            raise  # What _get_result raises concerns the whole run, not one job.
        return super()._clean_queue(jobid, graph, result)

    def _report_crash(self, node: Node, result: Result | None = None) -> None:
        """The job has written its own crash file."""

    def _local_hash_check(self, jobid: int, graph: Any) -> bool:
        """Runs the nodes that are not submitted, whose failures the stock SLURM plugin swallows."""
        node = self.procs[jobid]
        if not (node.run_without_submitting or getattr(node, "brief", False)):
            return False
        if failure := run_node(node):
            raise failure
        self._task_finished_cb(jobid)
        return True

    def _generate_dependency_list(self, graph: Any) -> None:
        """The stock matrix is walked at every poll, which is quadratic; only its column sums are ever read."""
        self.procs, _ = topological_sort(graph)
        self.proc_done, self.proc_pending = np.zeros((2, len(graph)), bool)
        self._index = {node.itername: index for index, node in enumerate(self.procs)}
        self._children = [[self._index[child.itername] for child in graph.successors(node)] for node in self.procs]
        self.depidx = np.array([[graph.in_degree(node) for node in self.procs]]).view(np.matrix)
        gc.freeze()  # MultiProc collects garbage before every submission, which would walk the whole graph.

    def _task_finished_cb(self, jobid: int, cached: bool = False) -> None:
        node = self.procs[jobid]
        self.proc_pending[jobid] = False
        if node.itername in self._again:
            self._again.remove(node.itername)
            self.proc_done[jobid] = False
            return
        self.depidx[0, self._children[jobid]] -= 1
        if self._status_callback:
            self._status_callback(node, "end")


class Worker:
    """In a process group of its own, so that the programs it starts end with it."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                env=os.environ | JOB_ENVIRONMENT,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def close(self) -> int:
        self.send_signal(signal.SIGKILL)
        self.connection.close()
        self.process.communicate()
        return self.process.returncode


class SafeMultiProc(SafePlugin, MultiProcPlugin):
    """A killed worker costs only its own job; it breaks the stock plugin's pool, which then waits for ever.

    Workers are taken from ``idle`` and put back there, for the caller to use again or to close.
    """

    def __init__(self, idle: list[Worker], plugin_args: dict[str, Any]) -> None:
        usual = {"n_procs": allotted_cpus(), "memory_gb": 0.9 * allotted_memory_gb(), "raise_insufficient": False}
        super().__init__(usual | {name: value for name, value in plugin_args.items() if value is not None})
        self.pool.shutdown()
        self._idle = idle
        self._busy: dict[str, Worker] = {}

    def _sort_jobs(self, jobids: Any, scheduler: str | None = None) -> Any:
        """The stock plugin weighs every ready job at every submission, even once the CPUs are taken."""
        return takewhile(lambda _: len(self._busy) < self.processors, jobids[: self.processors + 50])

    def _send_procs_to_workers(self, updatehash: bool = False, graph: Any = None) -> None:
        super()._send_procs_to_workers(updatehash, graph)
        if self._busy:  # Instead of polling, which takes CPU time from the jobs.
            wait([worker.connection for worker in self._busy.values()], timeout=1)

    def _submit_job(self, node: Node, updatehash: bool = False) -> str:
        worker = self._busy[node.itername] = self._idle.pop() if self._idle else Worker()
        with suppress(ConnectionError):  # A dead worker shows in _get_result.
            worker.connection.send(node)
        return node.itername

    def _get_result(self, taskid: str) -> Result | None:
        if not self._busy[taskid].connection.poll():
            return None
        worker = self._busy.pop(taskid)
        try:
            failure = worker.connection.recv()
        except (EOFError, OSError):
            why = "was killed, perhaps for lack of memory (lower --nprocs)"
            if -(status := worker.close()) in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL):
                why = f"crashed ({signal.strsignal(-status)})"
            return self._lost(taskid, f"its worker {why}", memory=2)
        self._idle.append(worker)
        return self._ended(failure)

    def _clear_task(self, taskid: str) -> None:
        """Nothing is kept of an ended job."""

    def _stop_jobs(self) -> None:
        try:
            for worker in self._busy.values():
                worker.send_signal(signal.SIGTERM)
            for worker in self._busy.values():
                wait([worker.connection], timeout=TIDYING_SECONDS)
        finally:
            for worker in self._busy.values():
                worker.close()
