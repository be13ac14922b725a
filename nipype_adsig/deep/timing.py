"""Time estimates, from a few batches timed on the machine at hand."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from nipype_adsig.deep.devices import choose_device, in_child, reproducibly
from nipype_adsig.deep.recipe import Recipe
from nipype_adsig.deep.training import Trainer
from nipype_adsig.settings import Settings

_LEAST_SECONDS = {"cpu": 0.05, "cuda": 0.5}


def duration(seconds: float) -> str:
    """
    >>> duration(0.042), duration(150), duration(4e5)
    ('0.042 s', '2.5 min', '4.6 days')
    """
    units = (("days", 86400), ("h", 3600), ("min", 60))
    name, length = next((unit for unit in units if seconds >= 1.5 * unit[1]), ("s", 1))
    return f"{float(f'{seconds / length:.2g}'):g} {name}"


def seconds_of(work: Callable[[], object], device: str = "cpu") -> float:
    work()  # The first call also chooses kernels and takes memory.
    start = time.perf_counter()
    calls = 0
    while (elapsed := time.perf_counter() - start) < _LEAST_SECONDS[device]:
        work()
        calls += 1
    return elapsed / calls


def _seconds_a_slice(recipe: Recipe, device: torch.device) -> tuple[float, float]:
    """To train on a slice, and to score one. A GPU needs many batches to show its pace."""
    count = max(recipe.batch_size // 2, 1) * (16 if device.type == "cuda" else 1)
    scans = list(np.random.default_rng(0).integers(256, size=(2, count, 1, *recipe.size), dtype="u1"))
    y = np.arange(2)
    with reproducibly(device):
        trainer = Trainer(recipe, scans, y, device)
        training = seconds_of(lambda: trainer.run_epoch(0), device.type)
        return training / (2 * count), seconds_of(lambda: trainer.held_out_loss(scans, y), device.type) / (2 * count)


def _measure(recipes: Sequence[Recipe], device: str) -> tuple[str, np.ndarray]:
    target = choose_device("cpu" if device == "cpu" else "auto")
    where = torch.cuda.get_device_name(target) if target.type == "cuda" else "one CPU core"
    return where, np.mean([_seconds_a_slice(recipe, target) for recipe in recipes], axis=0)


def training_forecast(name: str, recipes: Sequence[Recipe], slices: int, fits: int, settings: Settings) -> str:
    """For ``fits`` trainings, shared evenly among the recipes, in a cohort of ``slices`` slices."""
    where, (training, scoring) = in_child(_measure, recipes, settings.device)
    held_out = 1 / settings.inner_folds
    epoch = slices * (1 - 1 / settings.folds) * (training * (1 - held_out) + scoring * held_out)
    fewest = min(recipes[0].patience + 1, recipes[0].epochs)
    most = recipes[0].epochs
    total = " to ".join(dict.fromkeys(duration(fits * epochs * epoch) for epochs in (fewest, most)))
    return (
        f"{name}: up to {fits} trainings at about {duration(epoch)} an epoch, timed here on {where}: "
        f"{total} in all, which parallel jobs share."
    )
