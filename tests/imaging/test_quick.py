"""The quick arithmetic against scipy's."""

import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nipype_adsig.imaging.grids import Grid, grown, indices, resample, smooth, values, within
from nipype_adsig.imaging.numerics import quick_numerics


def both_ways(function):
    with quick_numerics(False):
        plain = function()
    return function(), plain


def noise(rng, dtype=np.float32):
    shape = tuple(rng.choice([1, 2, 9, 14], 3).tolist())
    data = rng.uniform(0, 100, shape)
    return Grid(shape, np.diag([*rng.uniform(0.7, 3, 3), 1])).image(data > 50 if dtype is bool else data.astype(dtype))


@pytest.mark.parametrize("mode", ["constant", "grid-constant", "nearest"])
@pytest.mark.parametrize("turned", [False, True])
def test_linear_resampling_is_scipys_inside_across_and_far_beyond_the_edge(mode, turned):
    rng = np.random.default_rng(0)
    for draw in range(60):
        image = noise(rng, [np.float32, np.float64, np.int16, bool][draw % 4])
        turn = Rotation.from_rotvec(rng.normal(size=3)).as_matrix() if turned else np.diag(rng.choice([-1, 1], 3))
        shift = rng.normal(size=3) * [3, 10, 1000][draw % 3]
        grid = Grid((7, 11, 1 + draw % 5), from_matvec(turn * rng.uniform(0.4, 3), shift))
        quick, plain = both_ways(lambda: resample(image, grid, mode=mode))  # noqa: B023
        assert quick.dtype == plain.dtype
        np.testing.assert_allclose(quick, plain, atol=1e-4)


def test_without_quick_numerics_the_digits_are_scipys():
    image = Grid((9, 9, 9), np.eye(4)).image(np.random.default_rng(0).random((9, 9, 9), np.float32))
    grid = Grid((40, 40, 40), np.diag([0.2, 0.2, 0.2, 1]))
    expected = ndimage.affine_transform(values(image), grid.affine, output_shape=grid.shape, order=1, mode="nearest")
    quick, plain = both_ways(lambda: resample(image, grid, mode="nearest"))
    assert np.array_equal(plain, expected)
    assert not np.array_equal(quick, expected)


@pytest.mark.parametrize("sigma_mm", [0, 0.6, 3, 20])
def test_blurring_is_scipys(sigma_mm):
    rng = np.random.default_rng(0)
    for image in [noise(rng, dtype) for dtype in (np.float32, np.int16, bool) * 4]:
        before = values(image).copy()
        np.testing.assert_allclose(*both_ways(lambda: values(smooth(image, sigma_mm))), atol=1e-3)  # noqa: B023
        assert np.array_equal(values(image), before)


@pytest.mark.parametrize("degrees", [0, 1, 4, 40])
def test_a_moved_volume_is_interpolated_as_well_as_by_scipys_spline(degrees):
    def waves(points):
        return np.sin(points @ [0.9, 0.3, 0.2]) + np.cos(points @ [-0.2, 0.7, 0.8])

    grid = Grid((24, 22, 20), from_matvec(np.eye(3), [-12, -11, -10]))
    turn = Rotation.from_euler("xyz", [degrees, -degrees / 2, degrees], degrees=True).as_matrix()
    moved, image = (
        grid.moved(from_matvec(1.02 * turn, [0.4, -1.3, 0.7])),
        grid.image(waves(grid.points()).reshape(grid.shape)),
    )
    truth, middle = waves(moved.points()).reshape(grid.shape), np.s_[7:-7, 7:-7, 7:-7]
    quick, plain = (
        abs(found - truth)[middle].mean() for found in both_ways(lambda: resample(image, moved, 2, "nearest"))
    )
    assert quick < 1.2 * plain < 0.02


def test_neighbourhoods_and_indices_are_those_of_the_general_functions():
    rng = np.random.default_rng(0)
    for share in (0, 0.002, 0.05):
        data, spacing = rng.random((15, 18, 12)), rng.uniform(1, 4, 3)
        mask = data < share
        assert np.array_equal(indices(mask), np.argwhere(mask))
        assert np.array_equal(grown(data, 2), ndimage.maximum_filter(data, 5))
        assert np.array_equal(within(mask, 3.25), mask.any() & (ndimage.distance_transform_edt(~mask) <= 3.25))
        assert np.array_equal(
            within(mask, 9, spacing), mask.any() & (ndimage.distance_transform_edt(~mask, spacing) <= 9)
        )
