"""The work folder's store. A file is named by a digest of all that it depends on, so one that exists is right."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from nipype_adsig.files import digest

Shelf = Literal["digests", "features", "figures", "folds", "models", "reports", "tables", "unpacked"]
SHELVES: tuple[Shelf, ...] = get_args(Shelf)


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, shelf: Shelf, *sources: object, suffix: str = "") -> Path:
        return self.root / shelf / f"{digest(*sources)}{suffix}"
