"""Running a workflow on the plugin that the settings name."""

from contextlib import closing
from pathlib import Path

from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.execution.local import LocalPlugin
from nipype_adsig.execution.processes import Worker
from nipype_adsig.execution.slurm.plugins import SlurmGraphPlugin, SlurmPlugin
from nipype_adsig.execution.slurm.queue import SlurmQueue
from nipype_adsig.execution.worker import nipype_silenced
from nipype_adsig.settings import Settings
from nipype_adsig.workflows.jobs.in_process import OnDone, run_in_process, run_on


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

    @nipype_silenced()
    def run(self, workflow: Workflow, on_done: OnDone | None = None) -> dict[str, Node]:
        """Returns the nodes by name, once all have run."""
        settings = self.settings
        if settings.plugin == "Linear":
            return run_in_process(workflow, self.folder, self.logs, on_done)
        if settings.plugin == "MultiProc":
            local = LocalPlugin(self._workers, settings.nprocs, settings.mem_gb, on_done)
            return run_on(local, workflow, self.folder, self.logs)
        return run_on(SlurmPlugin(self._queue(), settings.max_jobs, on_done), workflow, self.folder, self.logs)

    @nipype_silenced()
    def submit(self, workflow: Workflow) -> list[int]:
        """Leave the whole graph to SLURM, and return its jobs' numbers."""
        plugin = SlurmGraphPlugin(self._queue(), self.settings.max_jobs)
        run_on(plugin, workflow, self.folder, self.logs)
        return plugin.numbers


def run_workflow(
    workflow: Workflow, folder: Path, settings: Settings | None = None, on_done: OnDone | None = None
) -> dict[str, Node]:
    """Run under ``folder``, on the settings' plugin or else in this process; return the nodes by name."""
    with closing(Runner(folder, settings or Settings(plugin="Linear"), folder)) as runner:
        return runner.run(workflow, on_done)
