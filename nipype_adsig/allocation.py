"""What this process may use: the job's CPUs and memory, where nipype would take the machine's."""

import atexit
import ctypes
import gc
import math
import os
import platform
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

# Read by the libraries as they load: no call home, and one thread a job, since the jobs fill the CPUs.
JOB_ENVIRONMENT = {
    "NIPYPE_NO_ET": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1",
}
# M_TRIM_THRESHOLD and M_MMAP_THRESHOLD of mallopt(3), in bytes.
_MALLOC_OPTIONS = {-1: 128 * 2**20, -3: 32 * 2**20}
_limited = ContextVar("limited", default=False)
_is_own_process = ContextVar("is_own_process", default=False)
MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def claim_process() -> None:
    """For our own commands, before the libraries load. A host's process is left as it is."""
    _is_own_process.set(True)
    gc.set_threshold(100_000)  # Loading libraries would set off one collection after another.
    atexit.register(gc.freeze)  # Else Python searches all their objects for garbage as it ends.
    if platform.libc_ver()[0] == "glibc":
        # Else each freed image goes back to the system, and a tenth of a job is spent on getting its pages again.
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def is_own_process() -> bool:
    return _is_own_process.get()


def can_fork() -> bool:
    """A host may have started threads or CUDA, which a fork breaks; and macOS's libraries do not survive one."""
    return is_own_process() and sys.platform == "linux" and threading.active_count() == 1


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in the named files, for this process's group and each above it that sets a limit."""
    if not MEMBERSHIP.exists():
        return
    for line in MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            for group in (Path(path), *Path(path).parents):
                folder = CGROUPS / controller / group.relative_to("/")
                with suppress(OSError, ValueError):  # No such file, or "max".
                    yield [int(word) for name in names for word in (folder / name).read_text().split()]


def _variable(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def allotted_cpus() -> int:
    """The least of the CPU affinity, the SLURM job's CPUs and a container's quota."""
    quotas = [*_cgroup_limits("", "cpu.max"), *_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    limits = [
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        _variable("SLURM_CPUS_PER_TASK") or _variable("SLURM_CPUS_ON_NODE"),
        *(math.ceil(quota / period) for quota, period in quotas),
    ]
    return min(limit for limit in limits if limit > 0)


def allotted_memory_gb() -> float:
    """The least of the machine's memory, the SLURM job's and a container's."""
    job_mb = _variable("SLURM_MEM_PER_NODE") or _variable("SLURM_MEM_PER_CPU") * _variable("SLURM_CPUS_ON_NODE")
    groups = [*_cgroup_limits("", "memory.max"), *_cgroup_limits("memory", "memory.limit_in_bytes")]
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), job_mb * 2**20, *(size for (size,) in groups)]
    return min(limit for limit in limits if limit > 0) / 2**30


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Sets these and touches no other: ``patch.dict`` empties the environment for a moment, which threads would see."""
    before = {name: os.environ.get(name) for name, value in variables.items() if os.environ.get(name) != value}
    os.environ.update({name: variables[name] for name in before})
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def one_thread() -> Iterator[None]:
    """For a job in another pipeline's process: loaded libraries are limited for now, and others as they load."""
    if _limited.get():  # Finding the loaded libraries takes longer than many a small job.
        yield
        return
    from threadpoolctl import threadpool_limits

    pools = []
    if cv2 := sys.modules.get("cv2"):
        pools += [(cv2.getNumThreads, cv2.setNumThreads)]
    if itk := getattr(sys.modules.get("SimpleITK"), "ProcessObject", None):
        pools += [(itk.GetGlobalDefaultNumberOfThreads, itk.SetGlobalDefaultNumberOfThreads)]
    if torch := sys.modules.get("torch"):
        pools += [(torch.get_num_threads, torch.set_num_threads)]
    # Read first: torch reports OpenMP's limit as its own.
    hosts = [(set_threads, get_threads()) for get_threads, set_threads in pools]
    with ExitStack() as restore, environment(**JOB_ENVIRONMENT), threadpool_limits(1):
        restore.callback(_limited.reset, _limited.set(True))
        for set_threads, count in hosts:
            restore.callback(set_threads, count)
            set_threads(1)
        yield
