import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def make_slices():
    """A factory of (X, y): noisy slices with a look of each person's own, and a patch that brightens with class."""

    def make(people=24, effect=1.0, size=16, slices=4, classes=2, seed=0):
        rng, y = np.random.default_rng(seed), np.arange(people) % classes
        images = rng.normal(90, 20, (people, 1, size, size)) + rng.normal(0, 8, (people, slices, size, size))
        images[..., size // 4 : -size // 4, size // 4 : -size // 4] += 70 * effect * y[:, None, None, None]
        scans = np.fromiter(np.clip(images, 0, 255).astype(np.uint8), object, people)
        return pd.DataFrame({"T1w:features": scans}), y

    return make
