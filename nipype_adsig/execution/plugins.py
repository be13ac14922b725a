"""nipype's plugins, made safe where they are not."""

import os
from concurrent.futures import Future
from typing import Any

from nipype.pipeline.plugins import MultiProcPlugin


def allotted_cpus() -> int:
    """The job's CPUs, where nipype would take the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class SafeMultiProc(MultiProcPlugin):
    """A killed worker fails its jobs; the stock plugin waits for them for ever."""

    def _async_callback(self, args: Future) -> None:
        """Results are read from the futures in ``_get_result``, where a failure can be reported."""

    def _get_result(self, taskid: int) -> dict[str, Any] | None:
        future = self._task_obj[taskid]
        return future.result() if future.done() else None
