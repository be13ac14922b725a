"""Whether to use quicker arithmetic, whose results differ slightly from scipy's.

Registration turns even the last digits into a few voxels at a region's edge. So a model carries the choice.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Not an argument: it holds for all of one scan's job, down to each resampling.
_quick = ContextVar("quick", default=True)


@contextmanager
def quick_numerics(wanted: bool) -> Iterator[None]:
    token = _quick.set(wanted)
    try:
        yield
    finally:
        _quick.reset(token)


def is_quick() -> bool:
    return _quick.get()
