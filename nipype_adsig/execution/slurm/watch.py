"""Why SLURM keeps a job waiting, and whether that can end.

squeue gives a reason code, or a sentence in its place. The codes are those of SLURM's ``job_state_reason.c``.
"""

import re
import sys
import time
from collections.abc import Iterable

from nipype_adsig.errors import InputError
from nipype_adsig.execution.slurm.queue import Entry, QueueFullError, SlurmQueue
from nipype_adsig.workflows.jobs.nodes import Needs

# Reasons are refreshed once a scheduling cycle, so one can outlast its cause by some minutes.
STALE_REASON_SECONDS = 600

_HELD_STATES = {"REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD"}
_HELD_AFTER_FAULT = re.compile(
    "JobHoldMaxRequeue|requeued.(held|in.held|in.special)|JobLaunchFailure|BurstBufferOperation|"
    "Reservation(Deleted|Invalid)|Reservation .* (was deleted|is invalid)"
)
_IMPOSSIBLE_REQUEST = re.compile(
    "Partition(TimeLimit|Config)|BadConstraints|Max.*Per(Job|Node)|MaxMemPerLimit|QOSMin|"
    "InvalidQOS|(QOS|Account)NotAllowed|use.this.partition|DependencyNeverSatisfied|DeadLine"
)
# Only this user's own jobs count against these.
_OWN_LIMIT = re.compile("Max.*PerUser|AssocMaxJobsLimit")
# These end when somebody acts or an allocation is renewed, not when other jobs finish.
_NEEDS_SOMEBODY = re.compile(
    "JobHeld|Partition(Down|Inactive|NodeLimit)|ReqNodeNotAvail|NodeDown|FrontEndDown|^Constraints|"
    "Grp(?!.*RunMinutes).*(Minutes|Wall)|QOSUsageThreshold|(Association|QOS)(Resource|Time)Limit|AccountingPolicy"
)


class QueueWatch:
    """SLURM accepts some jobs that it will never start. This stops a run that would wait for one."""

    def __init__(self, queue: SlurmQueue) -> None:
        self._queue = queue
        self._told: set[str] = set()
        self._fitting: set[Needs] = set()
        self._alone_since: float | None = None

    def check(self, entries: dict[int, Entry]) -> None:
        """Raises :class:`InputError` for a job that cannot start, and says once why one may wait long."""
        waiting = {n: entry for n, entry in entries.items() if entry.state in {"PENDING", *_HELD_STATES}}
        for number, entry in waiting.items():
            if entry.state in _HELD_STATES or _HELD_AFTER_FAULT.search(entry.reason):
                raise InputError(
                    f"SLURM holds job {number} and will not start it again ({entry.state}, {entry.reason}): "
                    "run the same command to resume, and tell the cluster's staff if it recurs"
                )
            if self._is_impossible(number, entry) and not self._fits_another_partition(number):
                raise _never_starts(f"job {number}", entry.reason)
            if _NEEDS_SOMEBODY.search(entry.reason) and entry.reason not in self._told:
                self._told.add(entry.reason)
                print(f"SLURM job {number} may wait long: {entry.reason}", file=sys.stderr, flush=True)
        self._check_own_limits(waiting, entries.values())

    def check_requests(self, requests: Iterable[Needs]) -> None:
        """For jobs that wait for others, since SLURM then gives no reason but ``Dependency``."""
        for needs in requests:
            if reason := self._refusal(needs):
                raise _never_starts(f"a job of {needs.memory_gb:.1f} GB and {needs.minutes:.0f} minutes", reason)

    def _is_impossible(self, number: int, entry: Entry) -> bool:
        if entry.reason == "InvalidAccount":  # Without accounting, jobs show this until backfill starts them.
            return self._queue.enforces_accounts
        if entry.reason == "PartitionNodeLimit":  # For a job of one node, it means that nodes are down.
            return self._queue.field(number, "%D") not in ("1", "")
        return bool(_IMPOSSIBLE_REQUEST.search(entry.reason))

    def _fits_another_partition(self, number: int) -> bool:
        """A job that names several partitions shows the reason of whichever was tried last."""
        needs = self._queue.requests.get(number)
        if needs is None:
            return False
        if needs not in self._fitting and "," in self._queue.field(number, "%P") and not self._refusal(needs):
            self._fitting.add(needs)
        return needs in self._fitting

    def _refusal(self, needs: Needs, partition: str | None = None) -> str | None:
        """Why no partition would start such a job. ``sbatch --test-only`` overlooks most limits."""
        try:
            with self._queue.trial(needs, partition) as (number, entry):
                if entry.state != "PENDING" or not self._is_impossible(number, entry):
                    return None
                partitions = self._queue.field(number, "%P").split(",")
        except QueueFullError:
            return None
        except InputError as error:
            return str(error)
        if len(partitions) > 1 and not all(self._refusal(needs, name) for name in partitions):
            return None
        return entry.reason

    def _check_own_limits(self, waiting: dict[int, Entry], entries: Iterable[Entry]) -> None:
        """If a user's limit binds while the user runs nothing, one job alone exceeds it."""
        limited = [number for number, entry in waiting.items() if _OWN_LIMIT.search(entry.reason)]
        if not limited or any(entry.state == "RUNNING" for entry in entries) or self._queue.user_runs_jobs():
            self._alone_since = None
            return
        self._alone_since = self._alone_since or time.monotonic()
        if time.monotonic() - self._alone_since >= STALE_REASON_SECONDS:
            raise _never_starts(f"job {limited[0]}", waiting[limited[0]].reason)


def _never_starts(job: str, reason: str) -> InputError:
    return InputError(
        f"SLURM will never start {job} ({reason}): "
        "choose another partition, account, QOS, time or memory with --sbatch-args"
    )
