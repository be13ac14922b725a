"""The rule that we delete or replace only what we can show that we wrote.

Results are proved ours by a ledger of their digests, and temporary folders by a mark that is put in when they are made.
"""

import itertools
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nipype_adsig.errors import InputError
from nipype_adsig.files import PARTIAL_PATTERN, copy_file, file_digest, read_json, write_json

LEDGER_FILE = ".adsig-written.json"
SCRATCH_MARK = ".adsig-scratch"


class ForeignFileError(InputError):
    """Someone else's file, or one of ours that was edited, lies where a result belongs."""


def _is_there(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"kept-{number}-{path.name}") for number in itertools.count(1))
    path.rename(next(name for name in names if not _is_there(name)))


@dataclass(frozen=True)
class Ledger:
    """The files that we wrote under ``root``. The caller holds whatever lock keeps other writers out.

    ``unrecorded`` lists our files in a folder that has no ledger, from what the folder itself says.
    With ``overwrite``, a file in the way is renamed and not refused.
    """

    root: Path
    name: str = LEDGER_FILE
    unrecorded: Callable[[], Iterable[Path]] = tuple
    overwrite: bool = False

    def _key(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _read(self) -> dict[str, list[str]]:
        with suppress(OSError, ValueError, TypeError):
            return dict(read_json(self.root / self.name))
        return {self._key(path): [file_digest(path)] for path in self.unrecorded() if path.is_file()}

    def _owned(self, entries: Mapping[str, list[str]], paths: Iterable[Path]) -> list[Path]:
        listed = [path for path in paths if self._key(path) in entries and path.is_file()]
        return [path for path in listed if file_digest(path) in entries[self._key(path)]]

    def files(self, pattern: str = "*") -> list[Path]:
        """Those that are still as we wrote them."""
        entries = self._read()
        inside = [Path(key) for key in entries if not Path(key).is_absolute() and ".." not in Path(key).parts]
        return self._owned(entries, [self.root / key for key in inside if key.match(pattern)])

    def digests(self) -> dict[str, str]:
        return {self._key(path): file_digest(path) for path in self.files()}

    def foreign(self, paths: Iterable[Path]) -> list[Path]:
        present = [path for path in paths if _is_there(path)]
        seen = None
        ours = set[Path]()
        # A check needs no lock: if another run wrote meanwhile, the ledger has changed and is read again.
        while len(ours) < len(present) and (entries := self._read()) != seen:
            seen = entries
            ours = set(self._owned(entries, present))
        return [path for path in present if path not in ours and _is_there(path)]

    def refuse_foreign(self, paths: Iterable[Path]) -> None:
        if not self.overwrite and (foreign := self.foreign(paths)):
            raise ForeignFileError(
                f"{foreign[0]} was not written by adsig, or was changed since, and a result belongs there: "
                "move it away, or give --overwrite to keep it under another name"
            )

    def install(self, made: Mapping[Path, Path], stale: Iterable[Path] = ()) -> None:
        """Remove what is ours among ``stale``, then copy each file of ``made`` to its key, in order."""
        digests = {self._key(path): file_digest(source) for path, source in made.items()}
        entries = self._read()
        in_the_way = [p for p in self.foreign(made) if not (p.is_file() and file_digest(p) == digests[self._key(p)])]
        self.refuse_foreign(in_the_way)
        # Both contents count as ours meanwhile, so a run that is killed here can be repeated.
        both = {key: [*entries.get(key, []), new] for key, new in digests.items()}
        write_json(self.root / self.name, entries | both)
        removed = self._owned(entries, stale)
        for path in removed:
            path.unlink()
        for path in in_the_way:
            _set_aside(path)
        for path, source in made.items():
            remove_partial_files(path.parent, path.name)
            copy_file(source, path)
        left = {key: own for key, own in entries.items() if (self.root / key).exists()}
        write_json(self.root / self.name, left | {key: [new] for key, new in digests.items()})
        if not (left or made):
            (self.root / self.name).unlink()
        for folder in sorted({path.parent for path in removed}, reverse=True):
            with suppress(OSError):
                folder.rmdir()  # Only if it is empty.

    def withdraw(self, paths: Iterable[Path]) -> None:
        """Remove those of ``paths`` that are ours."""
        for path in self._owned(self._read(), paths):
            path.unlink()


def files_under(folder: Path, target: Path) -> dict[Path, Path]:
    """For ``Ledger.install``: each file of a scratch folder, at the same place under ``target``."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != SCRATCH_MARK)
    return {target / path.relative_to(folder): path for path in files}


def is_older(path: Path, seconds: float) -> bool:
    try:
        return time.time() - path.lstat().st_mtime >= seconds
    except OSError:
        return False


def remove_partial_files(folder: Path, name: str | None = None, older_than: float | None = None) -> None:
    """What a killed :func:`~nipype_adsig.files.atomic` left of the file ``name``, or of any."""
    for path in list(folder.glob(".partial-*")):
        match = PARTIAL_PATTERN.fullmatch(path.name)
        if match and name in (None, match[1]) and (older_than is None or is_older(path, older_than)):
            with suppress(OSError):
                path.unlink()


def make_scratch(parent: Path, prefix: str) -> Path:
    """A new folder for temporary files."""
    folder = parent / f"{prefix}{uuid.uuid4().hex[:10]}"
    folder.mkdir(parents=True)
    try:
        (folder / SCRATCH_MARK).touch()
    except OSError:
        folder.rmdir()
        raise
    return folder


def is_scratch(folder: Path) -> bool:
    return not folder.is_symlink() and (folder / SCRATCH_MARK).is_file()


def remove_scratch(folders: Iterable[Path]) -> None:
    """Those that :func:`make_scratch` made; the rest stay."""
    for folder in [folder for folder in folders if is_scratch(folder)]:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch(parent: Path, prefix: str = ".partial-") -> Iterator[Path]:
    folder = make_scratch(parent, prefix)
    try:
        yield folder
    finally:
        remove_scratch([folder])
