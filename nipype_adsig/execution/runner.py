"""Running a workflow on the plugin that the settings name."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from nipype.pipeline.engine import Node, Workflow
from nipype.pipeline.plugins import LinearPlugin

from nipype_adsig.execution.failures import node_failure
from nipype_adsig.execution.plugins import SafeMultiProc, Worker
from nipype_adsig.execution.slurm_plugins import SafeSlurm, SafeSlurmGraph
from nipype_adsig.execution.slurm_queue import SlurmQueue
from nipype_adsig.execution.worker import label_of, silence_nipype
from nipype_adsig.settings import Settings

__all__ = ["Runner", "run_workflow", "silence_nipype"]
OnDone = Callable[[Node], object]


class Runner:
    """Runs workflows under ``folder``, and keeps its workers from one to the next. Crash files go to ``logs``."""

    def __init__(self, folder: Path, settings: Settings, logs: Path) -> None:
        self.folder, self.settings, self.logs = folder, settings, logs
        self._workers: list[Worker] = []

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def _queue(self) -> SlurmQueue:
        return SlurmQueue(self.folder, self.settings.sbatch_args, self.settings.device)

    def _run_on(self, plugin: Any, workflow: Workflow) -> dict[str, Node]:
        workflow.base_dir = str(self.folder)
        workflow.config["execution"] = {
            "crashdump_dir": str(self.logs),
            "crashfile_format": "txt",
            "create_report": "false",
            "poll_sleep_duration": 0.25 if isinstance(plugin, SafeSlurm) else 0,
            "remove_node_directories": "false",
            "remove_unnecessary_outputs": "false",
            # Linear would otherwise go on after Ctrl-C. A bad scan is no crash, so the other people still finish.
            "stop_on_first_crash": str(isinstance(plugin, LinearPlugin)),
        }
        return {node.name: node for node in workflow.run(plugin)}

    def run(self, workflow: Workflow, on_done: OnDone | None = None) -> dict[str, Node]:
        """Returns the nodes by name, once all have run."""
        settings, failed = self.settings, []

        def callback(node: Node, state: str) -> None:
            if state == "exception":
                failed.append(node)
            elif state == "end" and on_done:
                on_done(node)

        arguments: dict[str, Any] = {"status_callback": callback}
        if settings.plugin == "MultiProc":
            arguments |= {"n_procs": settings.nprocs, "memory_gb": settings.mem_gb}
            return self._run_on(SafeMultiProc(self._workers, arguments), workflow)
        if settings.plugin != "Linear":
            return self._run_on(SafeSlurm(self._queue(), arguments | {"max_jobs": settings.max_jobs}), workflow)
        try:
            return self._run_on(LinearPlugin(arguments), workflow)
        except Exception as error:
            if not failed:
                raise
            raise node_failure(error, label_of(failed[0]), Path(failed[0].output_dir()), self.logs) from error

    def submit(self, workflow: Workflow) -> list[int]:
        """Leave the whole graph to SLURM, and return its jobs' numbers."""
        plugin = SafeSlurmGraph(self._queue(), self.settings.max_jobs)
        self._run_on(plugin, workflow)
        return plugin.numbers


def run_workflow(
    workflow: Workflow, folder: Path, settings: Settings | None = None, on_done: OnDone | None = None
) -> dict[str, Node]:
    """Run under ``folder``, on the settings' plugin or else in this process; return the nodes by name."""
    with closing(Runner(folder, settings or Settings(plugin="Linear"), folder)) as runner:
        return runner.run(workflow, on_done)
