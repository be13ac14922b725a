"""The node of a study's graph, and what it asks of the machine."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from nipype.pipeline.engine import Node
from nipype.utils.gpu_count import gpu_count as count_gpus


@dataclass(frozen=True)
class Needs:
    """Of a job, which always runs on one CPU."""

    memory_gb: float = 1.0
    minutes: float = 30
    gpu: bool = False


gpu_count = cache(count_gpus)


class JobNode(Node):
    """``label`` names the job to the user. Our plugins run a ``brief`` one in the driver, and submit the others."""

    def __init__(self, interface: Any, name: str, label: str, needs: Needs, brief: bool = False) -> None:
        super().__init__(interface, name, overwrite=True)
        self.label, self.needs, self.brief = label, needs, brief

    @property
    def mem_gb(self) -> float:
        return self.needs.memory_gb

    def is_gpu_node(self) -> bool:
        # The stock MultiProc refuses a graph with a GPU node on a machine that has none.
        return self.needs.gpu and gpu_count() > 0

    def is_cached(self, rm_outdated: bool = False) -> tuple[bool, bool]:
        """Never. Plugins ask before they submit, so an earlier result is gone if this job is then cancelled."""
        Path(self.output_dir(), f"result_{self.name}.pklz").unlink(missing_ok=True)
        return False, False
