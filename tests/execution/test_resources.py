import os

import cv2
import nibabel as nib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from nipype_adsig import allocation
from nipype_adsig.methods.bag_of_words import SiftBow
from nipype_adsig.study.evaluation.jobs import fit_jobs
from nipype_adsig.workflows.jobs.needs import fit_needs, scan_needs


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Lays out a 64-CPU machine's control groups."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(allocation, "CGROUPS", tmp_path)
    monkeypatch.setattr(allocation, "MEMBERSHIP", tmp_path / "membership")
    for name in [name for name in os.environ if name.startswith(("SLURM_CPUS", "SLURM_MEM"))]:
        monkeypatch.delenv(name)

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return lay_out


VERSION_2 = {
    "membership": "0::/job/step",
    "job/cpu.max": "250000 100000",
    "job/memory.max": 2**29,
    "job/step/cpu.max": "max 100000",
    "job/step/memory.max": "max",
}
VERSION_1 = {
    "membership": "2:cpu,cpuacct:/job\n1:memory:/job",
    "cpu/cpu.cfs_quota_us": -1,
    "cpu/cpu.cfs_period_us": 100000,
    "cpu/job/cpu.cfs_quota_us": 300000,
    "cpu/job/cpu.cfs_period_us": 100000,
    "memory/job/memory.limit_in_bytes": 2**29,
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_container_limits_cpus_and_memory(cgroups, files):
    cgroups(files)
    assert (allocation.allotted_cpus(), allocation.allotted_memory_gb()) == (3, 0.5)


def test_a_slurm_job_limits_cpus_and_memory(cgroups, monkeypatch):
    assert allocation.allotted_cpus() == 64
    for name, value in {"SLURM_CPUS_PER_TASK": "2", "SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_CPU": "64"}.items():
        monkeypatch.setenv(name, value)
    assert (allocation.allotted_cpus(), allocation.allotted_memory_gb()) == (2, 0.25)


def test_a_job_has_one_thread_and_gives_the_host_its_own_back():
    torch = pytest.importorskip("torch")

    def threads():
        return cv2.getNumThreads(), torch.get_num_threads(), {pool["num_threads"] for pool in threadpool_info()}

    before = cv2.getNumThreads(), torch.get_num_threads()
    cv2.setNumThreads(2)
    torch.set_num_threads(2)
    with threadpool_limits(2):
        hosts = threads()
        with allocation.one_thread():
            assert threads() == (1, 1, {1})
        assert threads() == hosts != (1, 1, {1})
    cv2.setNumThreads(before[0])
    torch.set_num_threads(before[1])


def test_a_scan_asks_by_its_header_unless_that_is_absurd(study):
    plan = study.plan()
    scan = plan.scans[0]
    small = scan_needs(plan, scan, [])
    nib.save(
        nib.Nifti1Image(np.arange(2**24, dtype=np.uint32).astype(np.uint8).reshape(256, 256, 256), np.eye(4)),
        scan.source,
    )
    large = scan_needs(plan, scan, [])
    assert large.memory_gb > small.memory_gb + 0.5 and large.minutes > small.minutes and not large.gpu

    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    with nib.openers.Opener(scan.source, "wb") as stream:
        header.write_to(stream)
    assert scan_needs(plan, scan, []).memory_gb < large.memory_gb
    scan.source.write_text("no image")
    assert scan_needs(plan, scan, []).memory_gb <= small.memory_gb


@pytest.mark.parametrize(
    ("network", "device", "gpu"), [(False, "cuda", False), (True, "cpu", False), (True, "cuda", True)]
)
def test_only_a_network_asks_for_a_gpu(study, monkeypatch, network, device, gpu):
    plan = study.plan()
    plan.settings = plan.settings.model_copy(update={"device": device})
    monkeypatch.setattr(SiftBow, "trains_network", lambda self: network)
    assert fit_needs(plan, next(fit_jobs(plan))).gpu == gpu
