"""Faults planted in the most atrophied real head, at 2 mm and at its known pose, which keeps these quick."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from nipype_adsig.core.regions import MEDIAL
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import Grid, resample, shrink, to_ras, values, within
from nipype_adsig.imaging.measures import scaled_head_mm3
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.quality import check_regions
from nipype_adsig.imaging.t1w.bias import correct_bias, pose_and_unbias
from nipype_adsig.imaging.t1w.gate import first_usable, measure_image

# Averaging this head's slices in pairs makes them thick, which is the one flag that it is due.
THICK = "thick slices (2.5 mm): volumes are unreliable"


class Head:
    def __init__(self, anatomy):
        self.anatomy, self.affine = anatomy, anatomy.affine
        self.image = shrink(to_ras(anatomy.corrected), 2.0)
        self.data, self.grid = values(self.image), Grid.of(self.image)
        self.brain = resample(anatomy.mask, self.grid, order=0) > 0
        self.white = np.percentile(self.data[self.brain], 85)

    def measured(self, data):
        image = self.grid.image(data.astype(np.float32))
        return measure_image(image, image, self.affine)

    def recoloured(self, *shares):
        grey = np.median(self.data[np.isin(resample(self.anatomy.regions, self.grid, order=0), MEDIAL.labels)])
        levels = [np.percentile(self.data[self.brain], 8), grey, self.white]
        painted = np.interp(self.data, levels, np.multiply(shares, self.white))
        return self.grid.image(np.where(self.brain, painted, self.data).astype(np.float32))


@pytest.fixture(scope="module")
def head(atrophied_head):
    return Head(atrophied_head[1])


def test_an_atrophied_head_is_not_flagged(head):
    assert "flags" not in head.anatomy.quality
    assert head.measured(head.data)["flags"] == THICK


@pytest.mark.parametrize("axis", [0, 1])
def test_motion_is_flagged(head, axis):
    lines = np.random.default_rng(1).random(head.data.shape[axis]) < 0.3
    lines[0] = False
    still, moved = (np.fft.fft(each, axis=axis) for each in (head.data, np.roll(head.data, 3, 2)))
    mixed = np.where(lines.reshape(-1, *[1] * (2 - axis)), moved, still)
    assert "motion" in head.measured(abs(np.fft.ifft(mixed, axis=axis)))["flags"]


def test_ghosts_are_flagged(head):
    ghost = np.roll(head.data, head.data.shape[0] // 2, 0)
    assert "ghosts" in head.measured(head.data + 0.15 * ghost)["flags"]


def test_blanked_air_is_quiet_and_ghosts_show_in_it(head):
    blanked = head.data * ndimage.binary_fill_holes(ndimage.gaussian_filter(head.data, 1.5) > 0.2 * head.white)
    assert head.measured(blanked)["ghosting"] == 0
    assert "ghosts" in head.measured(blanked + 0.15 * np.roll(blanked, len(blanked) // 2, 0))["flags"]
    assert "ghosting" not in head.measured(head.data * head.brain)


def test_clipped_intensities_are_flagged_and_give_no_signal_to_noise(head):
    quality = head.measured(np.minimum(head.data, 0.9 * head.white))
    assert "clipped" in quality["flags"]
    assert "snr" not in quality


def test_heavy_noise_is_measured_and_flagged(head):
    real, imaginary = head.white / 6 * np.random.default_rng(0).standard_normal((2, *head.data.shape))
    quality = head.measured(np.hypot(head.data + real, imaginary))
    assert quality["snr"] == pytest.approx(6, rel=0.2)
    assert "heavy noise" in quality["flags"]


@pytest.mark.parametrize(("shares", "named"), [((0.15, 1.25, 1), "FLAIR"), ((2.8, 1.4, 1), "T2")])
def test_another_contrast_is_excluded_with_its_measures_and_images(head, shares, named):
    image = head.recoloured(*shares)
    with pytest.raises(UnusableScanError, match=f"not T1-weighted.*{named}") as caught:
        first_usable(image, {"known": lambda route, overrule: replace(head.anatomy, corrected=image)})
    assert caught.value.quality["grey_white_ratio"] > 1
    assert {"snr", "fit", "head_size_mm3"} <= set(caught.value.quality)
    assert set(caught.value.images) == {"T1w", "regions"}


def test_a_refusal_does_not_blame_the_contrast_for_a_bias_field(head):
    brighter_below = np.geomspace(3, 1 / 3, head.data.shape[2], dtype=np.float32)
    image = head.grid.image(values(head.recoloured(0.3, 0.85, 1)) * brighter_below)
    assert measure_image(image, image, head.affine)["grey_white_ratio"] > 0.95

    def failing(route, overrule):
        raise UnusableScanError("quality", "the true reason")

    with pytest.raises(UnusableScanError, match="the true reason") as caught:
        first_usable(image, {"failing": failing})
    assert caught.value.quality["grey_white_ratio"] < 0.92


def test_enhancing_vessels_do_not_fail_the_placement(head):
    field = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(head.data.shape), 1.0)
    vessels = head.brain & (head.data < 0.45 * head.white) & (field > np.quantile(field, 0.85))
    enhanced = head.grid.image(np.where(vessels, 3.5 * head.white, head.data).astype(np.float32))
    quality = check_regions(enhanced, head.anatomy.regions, head.affine, "known")
    assert quality["fit"] > 0.45
    assert quality["offset_mm"] < 5


def test_a_strong_bias_field_is_removed_where_n4_would_leave_it(head):
    shaded = head.grid.image(head.data * np.geomspace(0.5, 2, len(head.data), dtype=np.float32)[:, None, None])
    posed = pose_and_unbias(shaded, lambda _: head.affine)
    assert posed.bias_correction == "white-matter polynomial"
    levelled = measure_image(shaded, posed.image, head.affine)
    left = measure_image(shaded, correct_bias(shaded, head.anatomy.mask), head.affine)
    assert levelled["side_bias"] < 1.03 < 1.3 < levelled["raw_side_bias"]
    assert "a strong bias field was removed" in levelled["flags"]
    assert "a strong bias field remains" in left["flags"]
    assert "was removed" not in left["flags"]


@pytest.mark.parametrize("factors", [(1.2, 1, 1), (1, 1, 1.2), (1, 0.8, 1), (0.8, 0.8, 0.8), (1.2, 1.2, 1.2)])
def test_wrong_voxel_sizes_are_flagged(head, factors):
    stretch = np.diag([*factors, 1])
    image = nib.Nifti1Image(head.data, stretch @ head.image.affine)
    assert "check the voxel sizes" in measure_image(image, image, stretch @ head.affine)["flags"]


def test_atrophy_shrinks_the_brain_but_not_the_head(head):
    centre = apply_affine(head.image.affine, ndimage.center_of_mass(head.brain))
    shrinking = from_matvec(0.95 * np.eye(3), 0.05 * centre)
    inside = resample(head.grid.moved(shrinking).image(head.data * head.brain), head.grid)
    csf = np.minimum(head.data, 0.2 * head.white)
    image = head.grid.image(np.where(head.brain, np.maximum(inside, csf), head.data).astype(np.float32))
    before = head.measured(head.data)
    after = measure_image(image, image, shrinking @ head.affine)
    assert after["flags"] == THICK
    assert after["head_size_mm3"] == pytest.approx(before["head_size_mm3"], rel=0.03)
    assert scaled_head_mm3(shrinking @ head.affine) < 0.9 * before["head_size_mm3"]


def test_a_stripped_scan_gets_its_head_size_from_the_brain(head):
    assert head.measured(head.data * head.brain)["head_size_from"] == "brain"


@pytest.mark.parametrize("margin", [0, 1, 2])
def test_head_size_is_the_whole_heads_however_loosely_it_was_stripped(head, margin):
    image = head.grid.image(head.data * within(head.brain, margin))
    quality = measure_image(image, image, find_brain(image))
    assert quality["head_size_from"] == "brain"
    assert quality["head_size_mm3"] == pytest.approx(head.anatomy.quality["head_size_mm3"], rel=0.08)


def test_a_head_whose_skull_cannot_be_found_is_not_called_stripped(head):
    quality = head.measured(np.where(head.brain, head.data, np.maximum(head.data, 0.8 * head.white)))
    assert quality["head_size_from"] == "registration"
    assert quality["head_size_mm3"] == round(scaled_head_mm3(head.affine))
