"""Regional values without CSF, on a ball of tissue beside a ventricle (synthetic)."""

import numpy as np
import pytest
from scipy import ndimage

from nipype_adsig.imaging.grids import Grid
from nipype_adsig.imaging.measures import measure_regions

FINE = np.moveaxis(np.indices((96, 48, 48)), 0, -1) / 2 - (12, 12, 12)
GRID = Grid((24, 12, 12), np.diag([2.0, 2, 2, 1]))


def in_voxels(fine):
    return fine.reshape(24, 4, 12, 4, 12, 4).mean(axis=(1, 3, 5))


def measured(b, radius, tissue_md=0.8e-3):
    """The outline stays at 8 mm, and a film of CSF, twice as bright in b0, fills what the tissue has lost."""
    distance = np.linalg.norm(FINE, axis=-1)
    fluid = ndimage.gaussian_filter(in_voxels(((distance > radius) & (distance < 8)) | (FINE[..., 0] > 24)), 0.5)
    weighted = (1 - fluid) * np.exp(-b * tissue_md) + 2 * fluid * np.exp(-b * 3e-3)
    md = np.log((1 + fluid) / weighted) / b
    region = in_voxels(distance < 8) > 0.5
    found = measure_regions(GRID.image(np.uint8(17) * region), {"MD": GRID.image(md)})
    return found["hippocampus_left_MD"], found["hippocampus_left_csf_fraction"], md[region].mean(), fluid[region].mean()


@pytest.mark.parametrize("b", [1000, 2000])
def test_shrinkage_shows_as_csf_and_not_as_md(b):
    corrected, fraction, plain, true_fraction = measured(b, 7.6)
    assert plain > 1.05 * 0.8e-3
    assert corrected == pytest.approx(0.8e-3, rel=0.02)
    assert fraction == pytest.approx(true_fraction, rel=0.5)


@pytest.mark.parametrize("width_mm", [1.2, 2, 3])
def test_the_width_of_the_fluid_rim_does_not_show_in_md(width_mm):
    region = in_voxels(np.linalg.norm(FINE, axis=-1) < 8) > 0.5
    rim = region * (1 - ndimage.gaussian_filter(1.0 * region, width_mm / 2))
    fluid = np.maximum(0.1 * rim / rim[region].mean(), in_voxels(FINE[..., 0] > 24))
    scans = np.random.default_rng(0).normal(0.8e-3, 0.03e-3, (20, *region.shape)) + 2.2e-3 * fluid
    found = [measure_regions(GRID.image(np.uint8(17) * region), {"MD": GRID.image(md)}) for md in scans]
    assert np.mean([each["hippocampus_left_MD"] for each in found]) == pytest.approx(0.8e-3, rel=0.02)


def test_fa_keeps_the_white_matter_at_the_edge_and_loses_the_fluid():
    region = in_voxels(np.linalg.norm(FINE, axis=-1) < 8) > 0.5
    rim = 1 - ndimage.gaussian_filter(1.0 * region, 1)
    md = np.where(in_voxels(FINE[..., 0] > 24), 3e-3, 0.8e-3 + 0.3e-3 * rim)
    tissue_fa = 0.1 + 0.3 * rim
    maps = {"MD": GRID.image(md), "FA": GRID.image(tissue_fa * 0.8e-3 / md)}
    found = measure_regions(GRID.image(np.uint8(17) * region), maps)
    assert found["hippocampus_left_FA"] == pytest.approx(tissue_fa[region].mean(), rel=0.02)


def test_diseased_tissue_is_not_taken_for_csf():
    corrected, fraction, *_ = measured(1000, 8, tissue_md=1.2e-3)
    assert corrected == pytest.approx(1.2e-3, rel=0.001) and fraction < 0.001
