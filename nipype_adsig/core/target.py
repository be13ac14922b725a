"""What a study predicts."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

DIAGNOSES = ("CN", "MCI", "AD")
TASKS = ("CN-vs-AD", "CN-vs-MCI", "MCI-vs-AD", "CN-vs-MCI-vs-AD", "CN-vs-MCI+AD")


@dataclass(frozen=True)
class Target:
    """A task's classes, from the reference to the positive one. A class may pool several diagnoses.

    >>> target = Target("CN-vs-MCI+AD")
    >>> target.classes, target.encode(["AD", "CN", "MCI", None]).tolist()
    (['CN', 'MCI+AD'], [1, 0, 1, -1])
    """

    name: str

    @property
    def classes(self) -> list[str]:
        return self.name.split("-vs-")

    @property
    def pools(self) -> dict[str, list[str]]:
        """Each class's diagnoses."""
        return {name: name.split("+") for name in self.classes}

    @property
    def diagnoses(self) -> list[str]:
        return [diagnosis for pool in self.pools.values() for diagnosis in pool]

    def encode(self, diagnoses: Iterable[str | None]) -> np.ndarray:
        """Each diagnosis's class index, or -1 where the task leaves it out."""
        index: dict[str | None, int] = {name: i for i, pool in enumerate(self.pools.values()) for name in pool}
        return np.array([index.get(diagnosis, -1) for diagnosis in diagnoses], dtype=int)


def in_order(diagnoses: Iterable[str | None]) -> list[str]:
    """Each once: the usual ones by severity, then any others."""
    present = {name for name in diagnoses if name}
    return [name for name in DIAGNOSES if name in present] + sorted(present - set(DIAGNOSES))
