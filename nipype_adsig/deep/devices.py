"""Where torch computes, and keeping it from disturbing the process around it."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

from nipype_adsig.errors import InputError, JobError

Result = TypeVar("Result")
NO_GPU = "--device cuda, but torch finds no GPU here: use --device cpu"


def choose_device(wanted: str) -> torch.device:
    """For jobs only: asking about CUDA initialises it. A driver asks ``has_gpu``."""
    found = wanted != "cpu" and torch.cuda.is_available()
    if wanted == "cuda" and not found:
        raise InputError(NO_GPU)
    return torch.device("cuda" if found else "cpu")


def in_child(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that may touch CUDA. Workers forked from a process that has touched it cannot use it."""
    if sys.platform != "linux" or torch.cuda.is_initialized():
        return function(*arguments)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(function, *arguments).result()


def _sees_gpu() -> bool:
    return torch.cuda.is_available()


def has_gpu() -> bool:
    return in_child(_sees_gpu)


def check_device(wanted: str, plugin: str) -> None:
    """A cluster's GPUs are not on the node that submits, so there the jobs check for themselves."""
    if wanted == "cuda" and not plugin.startswith("SLURM") and not has_gpu():
        raise InputError(NO_GPU)


def half_precision(device: torch.device) -> torch.dtype | None:
    """The type for mixed precision: none on a CPU, and bfloat16 where the GPU has it in hardware."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16


@contextmanager
def reproducibly(device: torch.device) -> Iterator[None]:
    """One thread and deterministic kernels; the caller's threads and random state are put back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
        ):
            yield
    except torch.cuda.OutOfMemoryError as error:
        raise JobError("the GPU ran out of memory: lower --nprocs, since jobs share it, or batch-size") from error
    finally:
        torch.set_num_threads(threads)
