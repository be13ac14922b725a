"""The two stages of training: what each step sees, what it minimises, and how fast it learns.

A step's examples depend on the seed and step alone, so a resumed run sees the same.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from training.crops import Crops, TracedCrop
from training.examples import (
    TOTAL_EROSION,
    USUAL_EROSION,
    Example,
    drawn_anatomy,
    head_anatomy,
    scanned_once,
    scanned_twice,
    traced_anatomy,
)
from training.loss import Fit, pair_loss, segmentation_loss

FIRST_STEPS, SECOND_STEPS = 10_000, 9_000


@dataclass
class FirstStage:
    """From nothing, on tracings and drawn images."""

    crops: Crops
    steps: int

    DRAWN_CHANCE = 0.6
    WARM_UP_STEPS = 20
    DECAY_SHARE = 0.6
    # Batches of two give noisy statistics, so the end is trained with those that inference uses.
    STATISTICS_SHARE = 0.7

    def examples(self, seed: int, step: int) -> list[Example]:
        rng = np.random.default_rng([seed, step])
        second = drawn_anatomy if rng.random() < self.DRAWN_CHANCE else traced_anatomy
        return [scanned_once(*anatomy(self.crops, rng), rng) for anatomy in (traced_anatomy, second)]

    def loss(self, logits: Tensor, labels: Tensor) -> Fit:
        return segmentation_loss(logits, labels)

    def rate_factor(self, step: int) -> float:
        return min((step + 1) / self.WARM_UP_STEPS, 1.0, (1 - step / self.steps) / self.DECAY_SHARE)

    def gathers_statistics(self, step: int) -> bool:
        return step < self.STATISTICS_SHARE * self.steps


@dataclass
class SecondStage:
    """Onward, with whole heads too. Each anatomy is scanned plainly and as in a clinic, and must measure the same."""

    crops: Crops
    heads: list[TracedCrop]
    steps: int

    DRAWN_CHANCE = 0.28
    TOTAL_EROSION_CHANCE = 0.1
    WARM_UP_STEPS = 100
    PEAK_RATE = 0.7

    def examples(self, seed: int, step: int) -> list[Example]:
        rng = np.random.default_rng([seed, step, 2])
        deepest = TOTAL_EROSION if rng.random() < self.TOTAL_EROSION_CHANCE else USUAL_EROSION
        first = traced_anatomy(self.crops, rng, deepest)
        if rng.random() < self.DRAWN_CHANCE:
            second = drawn_anatomy(self.crops, rng)
        else:
            second = head_anatomy(self.heads, rng, deepest)
        return [*scanned_twice(*first, rng), *scanned_twice(*second, rng)]

    def loss(self, logits: Tensor, labels: Tensor) -> Fit:
        return pair_loss(logits, labels)

    def rate_factor(self, step: int) -> float:
        return self.PEAK_RATE * min((step + 1) / self.WARM_UP_STEPS, 1 - step / self.steps)

    def gathers_statistics(self, step: int) -> bool:
        return False
