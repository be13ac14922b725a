"""Running one scan's workflow, and keeping its costly stages."""

from collections import defaultdict
from pathlib import Path

from nipype.pipeline.engine import Node

from nipype_adsig.core.step import Step
from nipype_adsig.files import copy_file
from nipype_adsig.interfaces.steps import steps_of
from nipype_adsig.workflows.jobs.in_process import run_in_process
from nipype_adsig.workflows.scan import COLLECTOR, ScanGraph, Stage

# What a stage leaves beside its outputs for the scan's picture.
_VIEWS = "view_*"


class ScanRun:
    """A scan's graph in the scratch ``folder`` where it runs."""

    def __init__(self, graph: ScanGraph, folder: Path) -> None:
        self._graph = graph
        self._folder = folder
        self._finished: dict[str, list[Node]] = defaultdict(list)
        self._steps: dict[str, list[Step]] = {}

    def _note(self, node: Node) -> None:
        self._finished[node.fullname.split(".")[1]].append(node)

    def _read_steps(self, stage: Stage) -> list[Step]:
        if stage.stored:
            return stage.stored.steps
        return [step for node in self._finished[stage.name] for step in steps_of(node)]

    def run(self) -> tuple[dict[str, str], list[Step]]:
        """Return the scan's files by role, and the steps that made them, in this run or an earlier one."""
        graph = self._graph
        for stage in graph.stages:
            if stage.stored:
                for view in stage.stored.folder.glob(_VIEWS):
                    copy_file(view, self._folder / stage.name / view.name)
        run_in_process(graph.workflow, self._folder, self._folder, self._note)
        files = graph.files(graph.results, *self._finished[COLLECTOR])
        self._steps = {stage.key: self._read_steps(stage) for stage in graph.stages}
        return files, [step for steps in self._steps.values() for step in steps]

    def keep_stages(self) -> None:
        """Put the costly stages that were run in the store."""
        graph = self._graph
        for stage in graph.stages:
            if graph.store and stage.keep and self._finished[stage.name]:
                files = graph.files(stage.ports, *self._finished[COLLECTOR])
                views = (self._folder / graph.workflow.name / stage.name).rglob(_VIEWS)
                graph.store.write(stage.key, files, views, self._steps[stage.key])
