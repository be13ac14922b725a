"""Running jobs side by side on this machine."""

import signal
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import wait

from nipype.pipeline.engine import Node

from nipype_adsig.allocation import allotted_cpus, allotted_memory_gb
from nipype_adsig.execution.processes import Worker
from nipype_adsig.execution.scheduler import Lost, Outcome, Scheduler
from nipype_adsig.execution.worker import TIDYING_SECONDS
from nipype_adsig.workflows.jobs.in_process import OnDone
from nipype_adsig.workflows.jobs.nodes import gpu_count

# How far down the queue to look for a job that fits the memory that is left.
_LOOK_AHEAD = 50


class LocalPlugin(Scheduler):
    """A killed worker costs only its own job; it breaks the pool of nipype's MultiProc, which then waits for ever.

    Workers are taken from ``idle`` and put back there, for the caller to use again or to close.
    """

    def __init__(self, idle: list[Worker], cpus: int | None, memory_gb: float | None, on_done: OnDone | None) -> None:
        super().__init__(on_done)
        self._idle = idle
        self._cpus = cpus or allotted_cpus()
        self._memory_gb = memory_gb or 0.9 * allotted_memory_gb()
        self._busy: dict[Node, Worker] = {}

    def _has_room(self, node: Node) -> bool:
        nodes = [node, *self._busy]
        gpu_free = not node.is_gpu_node() or sum(other.is_gpu_node() for other in nodes) <= gpu_count()
        return not self._busy or (gpu_free and sum(other.mem_gb for other in nodes) <= self._memory_gb)

    def start(self, waiting: deque[Node]) -> None:
        while len(self._busy) < self._cpus and (
            node := next(filter(self._has_room, islice(waiting, _LOOK_AHEAD)), None)
        ):
            waiting.remove(node)
            worker = self._busy[node] = self._idle.pop() if self._idle else Worker()
            with suppress(ConnectionError):  # A dead worker shows when its answer is read.
                worker.connection.send(node)

    def is_busy(self) -> bool:
        return bool(self._busy)

    def ended(self) -> Iterator[tuple[Node, Outcome]]:
        answered = wait([worker.connection for worker in self._busy.values()])
        for node in [node for node, worker in self._busy.items() if worker.connection in answered]:
            worker = self._busy.pop(node)
            try:
                outcome = worker.connection.recv()
                self._idle.append(worker)
            except (EOFError, OSError):
                why = "was killed, perhaps for lack of memory (lower --nprocs)"
                if -(status := worker.close()) in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL):
                    why = f"crashed ({signal.strsignal(-status)})"
                outcome = Lost(f"its worker {why}", memory=2)
            yield node, outcome

    def stop(self) -> None:
        try:
            for worker in self._busy.values():
                worker.send_signal(signal.SIGTERM)
            for worker in self._busy.values():
                wait([worker.connection], timeout=TIDYING_SECONDS)
        finally:
            for worker in self._busy.values():
                worker.close()
