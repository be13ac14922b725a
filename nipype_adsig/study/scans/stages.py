"""The results of a scan's costly stages, kept so that a change to a later stage does not repeat them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from isal.isal_zlib import crc32

from nipype_adsig.core.step import Step
from nipype_adsig.files import atomic
from nipype_adsig.study.records import Record
from nipype_adsig.study.store import Store

_RECORD_FILE = "stage.json"


class StageRecord(Record):
    """Files are named relative to the stage's folder: ``outputs`` by role, and ``checksums`` has every one."""

    outputs: dict[str, str]
    checksums: dict[str, int]
    steps: list[Step]


@dataclass(frozen=True)
class StoredStage:
    folder: Path
    files: dict[str, str]
    steps: list[Step]


@dataclass(frozen=True)
class StageStore:
    """One scan's stages. ``source`` is a digest of all that they read."""

    store: Store
    source: str

    def _folder(self, key: str) -> Path:
        return self.store.path("stages", self.source, key)

    def read(self, key: str) -> StoredStage | None:
        """Return the stage if it is whole. A damaged file would otherwise be blamed on the scan."""
        folder = self._folder(key)
        with suppress(OSError, ValueError):
            record = StageRecord.read(folder / _RECORD_FILE)
            if all(crc32((folder / name).read_bytes()) == own for name, own in record.checksums.items()):
                files = {role: str(folder / name) for role, name in record.outputs.items()}
                return StoredStage(folder, files, record.steps)
        return None

    def write(self, key: str, files: Mapping[str, str], views: Iterable[Path], steps: Sequence[Step]) -> None:
        """Keep a stage's files by role, and the ``views`` that it left for the scan's picture."""
        folder = self._folder(key)
        outputs = {role: role + "".join(Path(file).suffixes) for role, file in files.items()}
        sources = {outputs[role]: Path(file) for role, file in files.items()} | {view.name: view for view in views}
        checksums = {}
        for name, source in sources.items():
            content = source.read_bytes()
            checksums[name] = crc32(content)
            with atomic(folder / name) as partial:
                partial.write_bytes(content)
        # Last, since its presence marks the stage as complete.
        StageRecord(outputs=outputs, checksums=checksums, steps=list(steps)).write(folder / _RECORD_FILE)
