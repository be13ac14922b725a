"""The classification tasks and how they group diagnoses."""

from collections.abc import Iterable

import numpy as np

DIAGNOSES = ("CN", "MCI", "AD")
TASKS = ("CN-vs-AD", "CN-vs-MCI", "MCI-vs-AD", "CN-vs-MCI-vs-AD", "CN-vs-MCI+AD")


def task_classes(task: str) -> list[str]:
    """The task's classes in order; of two, the later is the positive one."""
    return task.split("-vs-")


def task_targets(task: str, diagnoses: Iterable[str]) -> np.ndarray:
    """Each diagnosis's class index, or -1 where the task leaves it out.

    >>> task_targets("CN-vs-MCI+AD", ["AD", "CN", "MCI"]).tolist()
    [1, 0, 1]
    """
    index = {name: i for i, pooled in enumerate(task_classes(task)) for name in pooled.split("+")}
    return np.array([index.get(diagnosis, -1) for diagnosis in diagnoses], dtype=int)
