"""What the user is told when a run stops."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from nipype_adsig.errors import InputError, JobError, is_disk_full

_RESUME = "Run the same command again to resume."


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
        is_main_thread = threading.current_thread() is threading.main_thread()
        for number in (signal.SIGTERM, signal.SIGHUP):
            if is_main_thread and signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield
