import numpy as np
import pytest
from scipy import ndimage

from nipype_adsig.imaging.grids import Grid
from nipype_adsig.imaging.t1w.fractions import mixture, tissue_fractions
from nipype_adsig.simulate.anatomy import Anatomy


def test_the_spread_of_pure_grey_matter_takes_little_from_its_share():
    grey = np.random.default_rng(0).normal(600, 60, 5000)
    assert (mixture(grey, 200, 600, 60) - mixture(grey, 600, 1000, 60)).mean() > 0.98
    assert mixture(np.array([400.0, 800.0]), 200, 600, 60).tolist() == [0.5, 1]
    assert mixture(np.array([400.0, 800.0]), 600, 1000, 60).tolist() == [0, 0.5]


def test_a_narrow_sulcus_counts_in_a_clean_scan():
    assert mixture(np.array([520.0]), 200, 600, 10) == pytest.approx(0.8)


def test_darker_cortex_is_not_taken_for_csf():
    grid = Grid.box((-76, -110, -60), (76, 76, 84), 1.5)
    points = grid.points()
    grey, white, csf = (
        Anatomy(0).paint({name: 1}, points, 0.4).reshape(grid.shape) for name in ("grey", "white", "csf")
    )
    behind = ndimage.gaussian_filter1d((points[:, 1] < -50).reshape(grid.shape).astype(float), 6, axis=1)
    head = grid.image((70 * csf + (270 - 35 * behind) * grey + 420 * white).astype(np.float32))
    tissue, _ = tissue_fractions(head, np.eye(4), grid, grey + white + csf > 0.5)
    assert tissue[(grey > 0.95) & (behind > 0.95)].mean() > 0.97
