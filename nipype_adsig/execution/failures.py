"""Turning nipype's failures, which are text, back into this package's errors."""

import errno
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nipype_adsig.errors import InputError, JobError, UnusableScanError
from nipype_adsig.files import read_json

_RESUME = "Run the same command again to resume."
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


def last_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_FULL


def node_failure(error: Exception, label: str, folder: Path, logs: Path) -> Exception:
    """The cause of the failure of the node that ran in ``folder``."""
    from nipype_adsig.interfaces.base import STOP_FILE, UNUSABLE_FILE

    line = last_line(error)
    if line == "KeyboardInterrupt":  # nipype catches even this, and would go on to the next node.
        raise KeyboardInterrupt
    for number in _DISK_FULL:
        if os.strerror(number) in line:
            return OSError(number, os.strerror(number), line.partition(f"{os.strerror(number)}: ")[2][1:-1] or None)
    if (folder / UNUSABLE_FILE).exists():
        return UnusableScanError(**read_json(folder / UNUSABLE_FILE))
    if (folder / STOP_FILE).exists():
        stop = read_json(folder / STOP_FILE)
        return (InputError if stop["refused"] else JobError)(stop["message"])
    return JobError(f"{label} failed: {line} (details in {logs})")


def verdict(error: BaseException) -> tuple[str, int]:
    """The one line for the user, and the exit status."""
    if isinstance(error, KeyboardInterrupt):
        text = f"interrupted. {_RESUME}"
    elif isinstance(error, OSError):
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        text += ". Make room, then run the same command again to resume." if is_disk_full(error) else ""
    else:
        text = f"{error}. {_RESUME}" if isinstance(error, JobError) else str(error)
    return f"adsig: {' '.join(text.split())}", 2 if isinstance(error, InputError) else 1


@contextmanager
def signals_interrupt() -> Iterator[None]:
    """``kill``, ``scancel`` and a closed terminal tidy up as Ctrl-C does; ``nohup`` is respected."""
    with ExitStack() as restore:
        for number in (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield
