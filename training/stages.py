"""The two stages of training: what each step sees, and how fast it learns."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from training.crops import Crops, TracedCrop
from training.examples import TOTAL_EROSION, USUAL_EROSION, drawn_example, head_example, traced_example

FIRST_STEPS, SECOND_STEPS = 10_000, 9_000
Example = tuple[Tensor, Tensor]


@dataclass
class FirstStage:
    """From nothing, on tracings and drawn images."""

    crops: Crops
    steps: int

    def examples(self, seed: int, step: int) -> list[Example]:
        """They depend on the seed and step alone, so a resumed run sees the same."""
        rng = np.random.default_rng([seed, step])
        second = drawn_example if rng.random() < 0.6 else traced_example
        return [traced_example(self.crops, rng), second(self.crops, rng)]

    def rate_factor(self, step: int) -> float:
        return min((step + 1) / 20, 1.0, (1 - step / self.steps) / 0.6)

    def gathers_statistics(self, step: int) -> bool:
        """Batches of two give noisy statistics, so the end is trained with those that inference uses."""
        return step < 0.7 * self.steps


@dataclass
class SecondStage:
    """Onward, with the model-labelled heads too, and now and then a hippocampus that is gone."""

    crops: Crops
    heads: list[TracedCrop]
    steps: int

    def examples(self, seed: int, step: int) -> list[Example]:
        rng = np.random.default_rng([seed, step, 2])
        deepest = TOTAL_EROSION if rng.random() < 0.1 else USUAL_EROSION
        second = drawn_example(self.crops, rng) if rng.random() < 0.35 else head_example(self.heads, rng, deepest)
        return [traced_example(self.crops, rng, deepest), second]

    def rate_factor(self, step: int) -> float:
        return 0.5 * min((step + 1) / 100, 1 - step / self.steps)

    def gathers_statistics(self, step: int) -> bool:
        return False
