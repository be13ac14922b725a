"""The limits of the quality gate that a person who has seen the scan may overrule."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nipype_adsig.errors import UnusableScanError

# The gates: on a diffusion series' motion and noise, on the placed regions, and on what a PET scan has in view.
SERIES, REGIONS, PET_VIEW = "series", "regions", "PET view"
# Not an input of the interfaces: it holds for one scan's job, and a lab's own workflow always meets the whole gate.
_overruled = ContextVar("overruled", default="")


@contextmanager
def overruling(gate: str) -> Iterator[None]:
    """Within this, in this thread, the limits of one gate refuse nothing. With an empty name all of them hold."""
    token = _overruled.set(gate)
    try:
        yield
    finally:
        _overruled.reset(token)


def is_overruled(gate: str) -> bool:
    return bool(gate) and gate == _overruled.get()


def refuse(gate: str, error: UnusableScanError) -> None:
    """Raise the error of a limit past which the work could still go on, unless its gate is overruled."""
    if not is_overruled(gate):
        error.gate = gate
        raise error
