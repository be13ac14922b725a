"""Running a workflow, and turning nipype's failures back into this package's errors."""

import logging
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from nipype.pipeline.engine import Node, Workflow
from nipype.pipeline.plugins import LinearPlugin

from nipype_adsig.errors import InputError, JobError, UnusableScanError
from nipype_adsig.execution.plugins import SafeMultiProc, allotted_cpus
from nipype_adsig.files import read_json
from nipype_adsig.interfaces.base import STOP_FILE, UNUSABLE_FILE
from nipype_adsig.settings import Settings


def silence_nipype() -> None:
    """For our own processes only: a host pipeline keeps its logging."""
    logging.getLogger("nipype").handlers.clear()
    logging.getLogger("nipype").addHandler(logging.NullHandler())


def _plugin(settings: Settings | None, callback: Callable[[Node, str], None]) -> Any:
    arguments: dict[str, Any] = {"status_callback": callback}
    if settings is None or settings.plugin == "Linear":
        return LinearPlugin(arguments)
    arguments |= {"n_procs": settings.nprocs or allotted_cpus(), "raise_insufficient": False}
    return SafeMultiProc(arguments | ({"memory_gb": settings.mem_gb} if settings.mem_gb else {}))


def _cause(error: Exception, failed: list[Node], folder: Path) -> Exception:
    for node_folder in (Path(node.output_dir()) for node in failed):
        if (node_folder / UNUSABLE_FILE).exists():
            return UnusableScanError(**read_json(node_folder / UNUSABLE_FILE))
        if (node_folder / STOP_FILE).exists():
            stop = read_json(node_folder / STOP_FILE)
            return (InputError if stop["refused"] else JobError)(stop["message"])
    first = error.__cause__ or error
    if isinstance(error, BrokenProcessPool) or isinstance(first, BrokenProcessPool):
        return JobError("a worker was killed, perhaps for lack of memory (lower --nprocs)")
    last_line = (str(first).strip().splitlines() or [type(first).__name__])[-1].strip()
    return JobError(f"{failed[0].name if failed else 'a job'} failed: {last_line} (details in {folder})")


def run_workflow(
    workflow: Workflow,
    folder: Path,
    settings: Settings | None = None,
    on_done: Callable[[Node], object] | None = None,
) -> dict[str, Node]:
    """Run under ``folder``, on the settings' plugin or else in this process; return the nodes by name."""
    failed = []

    def callback(node: Node, state: str) -> None:
        if state == "exception":
            failed.append(node)
        elif state == "end" and on_done:
            on_done(node)

    workflow.base_dir = str(folder)
    workflow.config["execution"] = {
        "crashdump_dir": str(folder),
        "crashfile_format": "txt",
        "create_report": "false",
        "poll_sleep_duration": 0.02,
        "remove_unnecessary_outputs": "false",
    }
    try:
        graph = workflow.run(_plugin(settings, callback))
    except Exception as error:
        raise _cause(error, failed, folder) from error
    return {node.name: node for node in graph}
