"""Showing how many jobs are done: a bar on a terminal or in a notebook, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

LINE_SECONDS = 30


class _Bar(tqdm):
    monitor_interval = 0  # Its thread would keep the driver from forking workers.


@contextmanager
def count_jobs(title: str, total: int) -> Iterator[Callable[[], object]]:
    """Yields the function to call as each job ends."""
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        with _Bar(total=total, desc=title, unit="job", disable=not total, miniters=1, smoothing=0) as bar:
            yield bar.update
        return
    done = 0
    start = time.monotonic()
    printed = start

    def show() -> None:
        print(f"{title}: {done} of {total} jobs, {tqdm.format_interval(printed - start)}", file=sys.stderr, flush=True)

    def advance() -> None:
        nonlocal done, printed
        done += 1
        if done == total or time.monotonic() - printed > LINE_SECONDS:
            printed = time.monotonic()
            show()

    if total:
        show()
    yield advance
