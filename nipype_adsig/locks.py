"""Locks between processes, which end with the process however it dies."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NO_LOCKS_HERE = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP}


def _take(lock: Path) -> int:
    while True:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError as error:
            if error.errno in _NO_LOCKS_HERE:  # Some cluster file systems; one run at a time still works there.
                return descriptor
            raise
        # The holder that was waited for has removed its file, and a newcomer may have locked a new one.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), lock.stat()):
                return descriptor
        os.close(descriptor)


def _lock_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until nobody else is working on ``path``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = _take(_lock_file(path))
    try:
        yield
    finally:
        _lock_file(path).unlink(missing_ok=True)
        os.close(descriptor)


def is_free(path: Path) -> bool:
    """False too where the file system cannot tell."""
    try:
        with _lock_file(path).open("a") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
