"""The failures that a user is told about in one line, without a traceback."""

import errno
from collections.abc import Mapping, Sequence
from typing import Any

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class InputError(Exception):
    """The input as a whole is refused. The message names the file or option, and the cause.

    ``problems`` pairs a participant, or nobody, with each of the faults that were found together.
    """

    def __init__(self, message: str, problems: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems) or [("", message)]


class UnusableScanError(Exception):
    """One scan is unusable in itself: it is excluded and the work goes on.

    ``kind`` is ``unreadable``, ``gradients``, ``coverage`` or ``quality``. ``quality`` holds the measures taken so
    far, and ``images`` the images or their files by role (a map's name, or ``regions``), for the scan's picture.
    ``gate`` names the limits that refused it, if a person who has seen the scan may overrule them.
    """

    def __init__(
        self,
        kind: str,
        reason: str,
        quality: Mapping[str, Any] | None = None,
        images: Mapping[str, Any] | None = None,
        gate: str = "",
    ) -> None:
        super().__init__(kind, reason)
        self.kind = kind
        self.reason = reason
        self.quality = dict(quality or {})
        self.images = dict(images or {})
        self.gate = gate

    def __str__(self) -> str:
        return self.reason


class JobError(Exception):
    """A job failed or was killed; running the same command again resumes."""


def last_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in DISK_FULL
