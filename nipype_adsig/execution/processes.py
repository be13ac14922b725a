"""Starting and ending the local workers.

Our own command forks them, so that they need not load its libraries again. In a host's process each is a new
interpreter, which needs no ``__main__`` guard in the host's script.
"""

import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Pipe

from nipype_adsig.allocation import JOB_ENVIRONMENT, can_fork
from nipype_adsig.execution.worker import COMMAND, work


@cache
def _lifeline() -> tuple[int, int]:
    """A pipe that the driver holds open and never writes to. Each worker reads it, to end with the driver."""
    return os.pipe()


def _spawn(connection: int) -> int:
    os.set_inheritable(connection, True)
    command = [*COMMAND, "serve", str(connection)]
    as_input = (os.POSIX_SPAWN_DUP2, _lifeline()[0], 0)
    return os.posix_spawn(command[0], command, os.environ | JOB_ENVIRONMENT, file_actions=[as_input], setpgroup=0)


def _fork(connection: int) -> int:
    reading, writing = _lifeline()
    sys.stdout.flush()
    if pid := os.fork():
        os.setpgid(pid, pid)
        return pid
    try:
        os.setpgid(0, 0)
        gc.freeze()  # The driver's objects are not the worker's to clean up.
        os.dup2(reading, 0)
        os.close(writing)
        work("serve", str(connection))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


class Worker:
    """In a process group of its own, so that the programs it starts end with it."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        start = _fork if can_fork() else _spawn
        with theirs:
            self._pid = start(theirs.fileno())

    def send_signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, number)

    def close(self) -> int:
        """Return the exit status, which is negative after a signal."""
        self.send_signal(signal.SIGKILL)
        self.connection.close()
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
