"""The gate and its retries, given what FSL might return for the template."""

import nibabel as nib
import numpy as np
import pytest

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.fsl.gate import gate_t1w
from nipype_adsig.imaging.fsl.registration import crop_temporal_lobes, starting_pose, trusted_pose
from nipype_adsig.imaging.fsl.space import to_fsl
from nipype_adsig.imaging.grids import Grid, shrink, to_ras, values
from nipype_adsig.imaging.templates import load_template

IDENTITY = np.eye(4)


@pytest.fixture(scope="module")
def head():
    return to_ras(shrink(load_template(), 2.0))


@pytest.fixture(scope="module")
def atlas(head):
    return crop_temporal_lobes(head, IDENTITY).atlas


@pytest.fixture(scope="module")
def placed(head, atlas):
    return gate(head, atlas)


def gate(head, atlas, first=None):
    return gate_t1w(head, to_fsl(head), atlas, IDENTITY, first)


def shifted(image, voxels):
    return Grid.of(image).image(np.roll(values(image), voxels, axis=2))


def test_good_regions_pass_with_left_on_the_left(placed):
    assert placed.quality["route"] == "FNIRT to template"
    assert Grid.of(placed.regions).points(values(placed.regions) == 17)[:, 0].max() < 0


def test_first_is_preferred_unless_it_is_misplaced(head, atlas, placed):
    first = to_fsl(placed.regions)
    assert gate(head, atlas, first).quality["route"] == "FIRST"
    assert gate(head, atlas, shifted(first, 8)).quality["route"] == "FNIRT to template"


def test_a_misplaced_atlas_is_retried_another_way(head, atlas, placed):
    retried = gate(head, shifted(atlas, 15))
    assert retried.quality["route"].startswith("built-in retry")
    found, expected = (values(each.regions) == 17 for each in (retried, placed))
    assert 2 * (found & expected).sum() / (found.sum() + expected.sum()) > 0.75


def test_a_lost_flirt_gives_way_to_its_start(head):
    near, lost = (nib.affines.from_matvec(np.eye(3), [0, shift, 0]) for shift in (1, 60))
    assert trusted_pose(head, near, IDENTITY) is near
    assert trusted_pose(head, lost, IDENTITY) is IDENTITY


def test_a_scan_without_temporal_lobes_never_reaches_fsl(head):
    with pytest.raises(UnusableScanError) as refusal:
        starting_pose(head.slicer[:, :, 36:])
    assert refusal.value.kind == "coverage"
