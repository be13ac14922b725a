"""Running a workflow in this process, and turning nipype's failures, which are text, back into our errors."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nipype.pipeline.engine import Node, Workflow
from nipype.pipeline.plugins import LinearPlugin

from nipype_adsig.errors import DISK_FULL, InputError, JobError, UnusableScanError, last_line
from nipype_adsig.files import read_json
from nipype_adsig.interfaces.base import STOP_FILE, UNUSABLE_FILE

OnDone = Callable[[Node], object]


def label_of(node: Node) -> str:
    return getattr(node, "label", node.name)


def logs_of(node: Node) -> Path:
    return Path(node.config["execution"]["crashdump_dir"])


def node_failure(error: Exception, node: Node) -> Exception:
    line = last_line(error)
    folder = Path(node.output_dir())
    if line == "KeyboardInterrupt":  # nipype catches even this, and would go on to the next node.
        raise KeyboardInterrupt
    for number in DISK_FULL:
        if os.strerror(number) in line:
            return OSError(number, os.strerror(number), line.partition(f"{os.strerror(number)}: ")[2][1:-1] or None)
    if (folder / UNUSABLE_FILE).exists():
        return UnusableScanError(**read_json(folder / UNUSABLE_FILE))
    if (folder / STOP_FILE).exists():
        stop = read_json(folder / STOP_FILE)
        return (InputError if stop["refused"] else JobError)(stop["message"])
    return JobError(f"{label_of(node)} failed: {line} (details in {logs_of(node)})")


def run_on(plugin: Any, workflow: Workflow, folder: Path, logs: Path) -> dict[str, Node]:
    """Returns the nodes by name. Crash files go to ``logs``."""
    workflow.base_dir = str(folder)
    workflow.config["execution"] = {
        "crashdump_dir": str(logs),
        "crashfile_format": "txt",
        "create_report": "false",
        "remove_node_directories": "false",
        "remove_unnecessary_outputs": "false",
        # Linear would otherwise go on after Ctrl-C. A bad scan is no crash, so the other people still finish.
        "stop_on_first_crash": "true",
    }
    return {node.name: node for node in workflow.run(plugin)}


def run_in_process(workflow: Workflow, folder: Path, logs: Path, on_done: OnDone | None = None) -> dict[str, Node]:
    failed = []

    def callback(node: Node, state: str) -> None:
        if state == "exception":
            failed.append(node)
        elif state == "end" and on_done:
            on_done(node)

    try:
        return run_on(LinearPlugin({"status_callback": callback}), workflow, folder, logs)
    except Exception as error:
        if not failed:
            raise
        raise node_failure(error, failed[0]) from error
