"""What our nipype plugins share. They stand on nipype's public plugin API alone: a class with ``run``."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any

from nipype.pipeline.engine import Node
from nipype.pipeline.plugins.base import PluginBase

from nipype_adsig.errors import JobError, is_disk_full
from nipype_adsig.execution.worker import run_node
from nipype_adsig.workflows.jobs.in_process import OnDone, label_of
from nipype_adsig.workflows.jobs.nodes import JobNode

ATTEMPTS = 3


@dataclass
class Lost:
    """A job died without a word. It is queued again, with its needs multiplied."""

    why: str
    memory: float = 1
    time: float = 1


Outcome = Exception | Lost | None


def sorter_of(graph: Any) -> TopologicalSorter[Node]:
    return TopologicalSorter({node: graph.predecessors(node) for node in graph})


class Scheduler(PluginBase):
    """Tries a lost job again, raises this package's errors, and leaves no job running."""

    def __init__(self, on_done: OnDone | None = None) -> None:
        super().__init__()
        self.on_done = on_done or (lambda node: None)

    def start(self, waiting: deque[Node]) -> None:
        """Take from ``waiting`` the jobs that there is room for; at least one, if none is running."""
        raise NotImplementedError

    def ended(self) -> Iterator[tuple[Node, Outcome]]:
        """Wait a moment for jobs to end."""
        raise NotImplementedError

    def is_busy(self) -> bool:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        try:
            failures = list(self._failures(sorter_of(graph)))
        finally:
            self.stop()
        if len(failures) > 1 and isinstance(failures[0], JobError):
            raise JobError(f"{failures[0]}; {len(failures) - 1} more failed")
        if failures:
            raise failures[0]

    def _failures(self, order: TopologicalSorter[Node]) -> Iterator[Exception]:
        """Runs all that does not depend on a failure."""
        waiting = deque[Node]()
        attempts = Counter[Node]()
        order.prepare()
        while (ready := order.get_ready()) or waiting or self.is_busy():
            for node in sorted(ready, key=lambda node: node.index):
                if not (node.run_without_submitting or getattr(node, "brief", False)):
                    waiting.append(node)
                elif failure := run_node(node):
                    raise failure
                else:
                    order.done(node)
                    self.on_done(node)
            self.start(waiting)
            if not self.is_busy():
                continue
            for node, outcome in self.ended():
                attempts[node] += 1
                if outcome is None:
                    order.done(node)
                    self.on_done(node)
                elif isinstance(outcome, Exception):
                    if is_disk_full(outcome):
                        raise outcome  # Every other job would fail too.
                    yield outcome
                elif attempts[node] == ATTEMPTS:
                    yield JobError(f"{label_of(node)} failed {ATTEMPTS} times: {outcome.why}")
                else:
                    if isinstance(node, JobNode):
                        memory, minutes = node.needs.memory_gb * outcome.memory, node.needs.minutes * outcome.time
                        node.needs = replace(node.needs, memory_gb=memory, minutes=minutes)
                    waiting.appendleft(node)
