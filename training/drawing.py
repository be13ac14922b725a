"""T1-like intensities for the numbers of a label map, as SynthSeg draws them (Billot et al. 2023)."""

import numpy as np

FLUID = [4, 5, 14, 15, 24, 43, 44, 72]
WHITE = [2, 7, 41, 46, 85]
CORTEX = [3, 8, 42, 47]
MEDIAL = [17, 18, 53, 54]
# How far each nucleus lies from grey matter towards white.
NUCLEI = {(10, 49): 0.55, (11, 26, 50, 58): 0.25, (12, 51): 0.45, (13, 52): 0.8, (16, 28, 60): 0.85}
LESIONS_AND_VESSELS = [25, 30, 57, 62, 136, 137, 163, 164]
FIRST_OUTSIDE_BRAIN = 500
NUMBERS = 600


def random_contrast(rng: np.random.Generator) -> tuple[float, float]:
    """The intensities of fluid and grey matter, with white matter at 1. Real grey matter reads 0.55 to 0.87."""
    fluid = rng.uniform(0.06, 0.54)
    return fluid, fluid + (1 - fluid) * rng.uniform(0.42, 0.8)


def random_intensities(rng: np.random.Generator) -> np.ndarray:
    """An intensity for each number, with white matter at 1."""
    fluid, grey = random_contrast(rng)
    table = 1.3 * rng.random(NUMBERS) ** 2
    table[0] = 0
    table[FLUID] = fluid + rng.normal(0, 0.015, len(FLUID))
    table[WHITE] = 1
    table[CORTEX] = grey
    table[MEDIAL] = grey + (1 - grey) * rng.normal(0.03, 0.06, len(MEDIAL))
    table[LESIONS_AND_VESSELS] = rng.uniform(fluid, grey + 0.1, len(LESIONS_AND_VESSELS))
    for numbers, whiteness in NUCLEI.items():
        table[list(numbers)] = grey + (1 - grey) * (whiteness + rng.normal(0, 0.1))
    return table.astype(np.float32)


def plain_intensities() -> np.ndarray:
    """A stripped brain of usual contrast, in which ``find_brain`` can place a label map."""
    table = np.mean([random_intensities(np.random.default_rng(seed)) for seed in range(20)], axis=0)
    table[FIRST_OUTSIDE_BRAIN:] = 0
    return table
