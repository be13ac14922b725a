"""What follows from each reason that squeue can give. These need no SLURM."""

from types import SimpleNamespace

import pytest

from nipype_adsig.errors import InputError
from nipype_adsig.execution.slurm import watch as slurm_watch
from nipype_adsig.execution.slurm.queue import Entry
from nipype_adsig.execution.slurm.watch import QueueWatch

NEVER = """PartitionTimeLimit PartitionConfig BadConstraints InvalidQOS QOSNotAllowed AccountNotAllowed MaxMemPerLimit
QOSMinCpuNotSatisfied QOSMinGRES QOSMinMemory QOSMaxWallDurationPerJobLimit QOSMaxMemoryPerNode AssocMaxCpuPerJobLimit
AssocMaxBillingMinutesPerJob DependencyNeverSatisfied JobHoldMaxRequeue ReservationDeleted ReservationInvalid
BurstBufferOperation"""
NEVER_IN_WORDS = [
    "Job's QOS not permitted to use this partition (gpu allows high not normal)",
    "Job's account not permitted to use this partition (gpu denies lab including lab)",
    "Job's QOS not known, so it can't use this partition (gpu allows high)",
    "uid 1000 not in group permitted to use this partition (gpu). groups allowed: staff",
    "job requeued in held state",
    "launch failed requeued held",
    "launch failure limit exceeded requeued held",
    "Reservation course was deleted",
]
PASSING = """None Priority Resources Dependency BeginTime Reservation Licenses Cleaning Prolog InvalidAccount
QOSMaxJobsPerUserLimit QOSMaxNodePerUserLimit MaxNodePerAccount MaxJobsPerAccount MaxCpuRunMinsPerUser AssocGrpCpuLimit
AssocMaxJobsLimit AssocGrpCPURunMinutesLimit QOSGrpBillingRunMinutes QOSGrpJobsLimit MaxPoweredUpNodes Newfangled"""
SLOW = """JobHeldUser JobHeldAdmin PartitionDown PartitionInactive PartitionNodeLimit ReqNodeNotAvail Constraints
AssocGrpBillingMinutes QOSGrpCPUMinutesLimit AssocGrpWallLimit QOSUsageThreshold"""


def watch(enforces_accounts=False, running=False):
    return QueueWatch(
        SimpleNamespace(
            requests={}, enforces_accounts=enforces_accounts, field=lambda *_: "1", user_runs_jobs=lambda: running
        )
    )


def pending(reason):
    return {7: Entry("PENDING", reason)}


@pytest.mark.parametrize("reason", [*NEVER.split(), *NEVER_IN_WORDS])
def test_a_reason_that_never_clears_stops_the_run(reason):
    with pytest.raises(InputError, match="job 7") as refusal:
        watch().check(pending(reason))
    assert reason in str(refusal.value)


@pytest.mark.parametrize("state", ["REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD"])
def test_so_does_a_hold_that_shows_as_a_state(state):
    with pytest.raises(InputError, match=state):
        watch().check({7: Entry(state, "JobHeldUser")})


@pytest.mark.parametrize("reason", [*PASSING.split(), *SLOW.split()])
def test_other_reasons_are_waited_out_and_the_slow_ones_told_once(reason, capsys):
    watching = watch()
    for _ in range(2):
        watching.check(pending(reason))
    assert capsys.readouterr().err.count(reason) == (reason in SLOW.split())


def test_invalid_account_is_final_where_accounts_are_enforced():
    with pytest.raises(InputError, match="InvalidAccount"):
        watch(enforces_accounts=True).check(pending("InvalidAccount"))


def test_a_users_limit_is_final_only_if_no_job_of_theirs_fills_it(monkeypatch):
    monkeypatch.setattr(slurm_watch, "STALE_REASON_SECONDS", 0)
    watch(running=True).check(pending("QOSMaxMemoryPerUser"))
    with pytest.raises(InputError, match="QOSMaxMemoryPerUser"):
        watch().check(pending("QOSMaxMemoryPerUser"))
