from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nipype_adsig.bids.region_names import choose_regions
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.files import read_json
from nipype_adsig.imaging.grids import Grid, resample, shrink, values, voxel_mm3, within
from nipype_adsig.imaging.images import load_image, load_labels
from nipype_adsig.imaging.pose import find_brain
from nipype_adsig.imaging.quality import check_regions
from nipype_adsig.imaging.regions import placement
from nipype_adsig.imaging.regions.tissue import t1w_tissues
from nipype_adsig.imaging.segmenter.box import OUTLINED
from nipype_adsig.imaging.segmenter.outlines import segment
from nipype_adsig.imaging.t1w import anatomy as t1w_anatomy
from nipype_adsig.imaging.t1w.anatomy import preprocess_t1w
from nipype_adsig.imaging.t1w.bias import correct_bias
from nipype_adsig.imaging.templates import load_brain_mask, load_template
from nipype_adsig.workflows.anat import init_t1w_wf

pytestmark = pytest.mark.slow

HIPPOCAMPI = np.array([[-25.0, -22, -15], [27, -20, -15]])


def test_the_workflow_agrees_with_a_tracing(real_data, run_workflow):
    scan = real_data / "traced-brains/sub-1125/anat/sub-1125_T1w.nii.gz"
    outputs = run_workflow(init_t1w_wf(), t1w_file=str(scan))
    truth = load_labels(real_data / "traced-brains-truth/sub-1125_dseg.nii.gz")
    found = load_labels(outputs["regions_file"])
    np.testing.assert_allclose(found.affine, truth.affine)
    for label, least in {17: 0.82, 53: 0.82, 18: 0.72, 54: 0.72}.items():
        ours, theirs = values(found) == label, values(truth) == label
        assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > least
    assert set(np.unique(values(found))) == {0, *OUTLINED.labels}
    measures = read_json(outputs["measures_file"])
    volumes = read_json(outputs["volumes_file"])
    assert volumes.items() <= measures.items()
    assert measures["hippocampus_left_mm3"] == pytest.approx(3364, rel=0.2)
    for region, side, label in OUTLINED.only(["hippocampus", "amygdala", "entorhinal"]).parts:
        assert volumes[f"{region.part_name(side)}_mm3"] == pytest.approx(np.sum(values(found) == label), rel=0.2)
    parts = [measures[f"hippocampus_left_{part}_mm3"] for part in ("head", "body", "tail")]
    assert sum(parts) == pytest.approx(measures["hippocampus_left_mm3"], rel=1e-4)
    assert np.mean(values(load_labels(outputs["mask_file"])) == (values(load_image(scan)) > 0)) > 0.97


def test_an_atrophied_head_passes_with_a_small_hippocampus(atrophied_head):
    image, anatomy = atrophied_head
    assert np.isin(values(anatomy.regions), (17, 53)).sum() * voxel_mm3(image) == pytest.approx(4147, rel=0.2)
    assert 0.85e6 < values(anatomy.mask).sum() * voxel_mm3(image) < 1.25e6
    np.testing.assert_array_equal(values(anatomy.corrected) > 0, values(image) > 0)


def test_the_segmenters_regions_need_no_deformation(atrophied_head, monkeypatch):
    _, anatomy = atrophied_head
    monkeypatch.setattr(placement, "warp_to_template", None)
    tissues = t1w_tissues(anatomy.corrected, anatomy.affine)
    further = placement.add_regions(tissues, anatomy.regions, anatomy.affine, choose_regions(list(OUTLINED)))
    np.testing.assert_array_equal(values(further.regions), values(anatomy.regions))


def test_an_unsure_outline_is_excluded_unless_a_reviewer_accepts_it(atrophied_head, monkeypatch):
    image, anatomy = atrophied_head
    outlines = segment(image, anatomy.affine)
    outlines[53] = replace(outlines[53], agreement=0.5)
    monkeypatch.setattr(t1w_anatomy, "find_brain", lambda image, wide: anatomy.affine)
    monkeypatch.setattr(t1w_anatomy, "segment", lambda image, affine: outlines)
    small = shrink(image, 2.0)
    with pytest.raises(UnusableScanError, match="unsure of a hippocampus") as caught:
        preprocess_t1w(small, unbias=False)
    assert "regions" in caught.value.images
    quality = preprocess_t1w(small, unbias=False, overrule=caught.value.gate).quality
    assert quality["outline_quality"] == quality["hippocampus_right_quality"] == 0.5
    assert "unsure" in quality["flags"]


@pytest.mark.parametrize(("gone", "margin"), [([17, 53], 0), ([17, 18], 3)])
def test_fluid_in_the_place_of_a_hippocampus_is_not_measured(atrophied_head, gone, margin):
    image, anatomy = atrophied_head
    assert anatomy.quality["outline_brightness"] > 0.85
    data = values(image).copy()
    regions = values(anatomy.regions)
    data[within(np.isin(regions, gone), margin)] = np.median(data[np.isin(regions, [5, 44])])
    with pytest.raises(UnusableScanError, match="holds mostly fluid"):
        preprocess_t1w(Grid.of(image).image(data), unbias=False)


@pytest.mark.parametrize(
    ("labels", "level", "flag"),
    [([17], "grey", "of the other's volume"), ([18], "fluid", "unsure of the left amygdala")],
)
def test_a_mass_or_a_resected_amygdala_is_flagged(atrophied_head, labels, level, flag):
    image, anatomy = atrophied_head
    data = values(image).copy()
    regions = values(anatomy.regions)
    grid = Grid.of(image)
    centre = grid.points(np.isin(regions, labels)).mean(axis=0) + np.array([0, 5, 0])
    ball = np.linalg.norm(grid.points() - centre, axis=1).reshape(data.shape) < 11
    data[ball] = np.median(data[np.isin(regions, [17, 53] if level == "grey" else [5, 44])])
    assert flag in preprocess_t1w(grid.image(data), unbias=False, overrule="regions").quality["flags"]


def test_axis_order_changes_no_bit_and_nothing_is_printed(atrophied_head, capfd):
    image, anatomy = atrophied_head
    order = np.array([[2, -1], [0, 1], [1, -1]])
    again = preprocess_t1w(image.as_reoriented(order))
    for name in ("regions", "mask", "corrected"):
        expected = getattr(anatomy, name).as_reoriented(order)
        np.testing.assert_array_equal(values(getattr(again, name)), values(expected))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("degrees", "wide"), [((25, 0, 0), False), ((0, -25, 25), False), ((-75, 0, 0), True)])
def test_a_tilted_and_shifted_head_is_found(atrophied_head, degrees, wide):
    image, anatomy = atrophied_head
    motion = from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), [60, -60, 60])
    found = find_brain(Grid.of(image).moved(motion).image(values(image)), wide)
    expected = apply_affine(motion @ anatomy.affine, HIPPOCAMPI)
    np.testing.assert_allclose(apply_affine(found, HIPPOCAMPI), expected, atol=1)


def test_a_planted_bias_field_is_removed():
    clean = shrink(load_template(), 2.0)
    gain = np.exp(np.linspace(-0.4, 0.4, clean.shape[1], dtype=np.float32))[:, None]
    corrected = correct_bias(Grid.of(clean).image(values(clean) * gain), load_brain_mask())
    brain = values(clean) > 4000
    left = values(corrected)[brain] / values(clean)[brain]
    assert np.log(left).std() < 0.35 * np.log(np.broadcast_to(gain, brain.shape)[brain]).std()


@pytest.mark.parametrize("shift", [(15, 0, 0), (0, 15, 0), (0, -13, 7.5), (0, 0, -15)])
def test_the_gate_catches_a_shifted_region(atrophied_head, shift):
    _, anatomy = atrophied_head
    motion = from_matvec(np.eye(3), shift)
    moved = Grid.of(anatomy.regions).moved(motion).image(values(anatomy.regions))
    with pytest.raises(UnusableScanError, match="from where the anatomy puts it"):
        check_regions(anatomy.corrected, moved, anatomy.affine, "planted")
    # A wrong matrix that agrees with the wrong region must not vouch for it.
    with pytest.raises(UnusableScanError):
        check_regions(anatomy.corrected, moved, motion @ anatomy.affine, "planted")


def test_the_gate_catches_a_missing_side(atrophied_head):
    _, anatomy = atrophied_head
    one_sided = Grid.of(anatomy.regions).image(values(anatomy.regions) * (values(anatomy.regions) != 53))
    with pytest.raises(UnusableScanError, match="right hippocampus has 0%"):
        check_regions(anatomy.corrected, one_sided, anatomy.affine, "planted")


def test_still_more_atrophy_is_not_excluded(atrophied_head):
    image, anatomy = atrophied_head
    thinner = ndimage.grey_erosion(values(image), footprint=ndimage.generate_binary_structure(3, 1))
    worse = preprocess_t1w(Grid.of(image).image(np.where(values(anatomy.mask), thinner, values(image))))
    before, after = (np.isin(values(each.regions), (17, 53)) for each in (anatomy, worse))
    assert after.sum() < before.sum()
    np.testing.assert_allclose(ndimage.center_of_mass(after), ndimage.center_of_mass(before), atol=4)


def test_a_scan_cropped_above_the_temporal_lobes_lacks_coverage(atrophied_head):
    image, anatomy = atrophied_head
    above = int(apply_affine(np.linalg.solve(image.affine, anatomy.affine), [0, -20, 10])[2])
    with pytest.raises(UnusableScanError, match="field of view") as caught:
        preprocess_t1w(image.slicer[:, :, above:])
    assert caught.value.kind == "coverage"


def test_a_head_whose_header_faces_backwards_is_excluded(atrophied_head):
    small = shrink(atrophied_head[0], 2.0)
    with pytest.raises(UnusableScanError):
        preprocess_t1w(Grid.of(small).image(values(small)[::-1, ::-1]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "data",
    [np.random.default_rng(0).random((60, 60, 60)), np.zeros((30, 30, 1)), np.ones((2, 2, 2))],
    ids=["noise", "blank slice", "tiny"],
)
def test_no_brain_is_found_where_there_is_none(data):
    with pytest.raises(UnusableScanError, match="no brain"):
        preprocess_t1w(nib.Nifti1Image(data.astype(np.float32), np.diag([3.0, 3, 3, 1])))


def test_standardised_intensities_are_refused():
    data = resample(load_template(), Grid.box((-90, -120, -70), (90, 90, 100), 4.0))
    with pytest.raises(UnusableScanError, match="below zero"):
        preprocess_t1w(nib.Nifti1Image((data - data.mean()) / data.std(), np.diag([4.0, 4, 4, 1])))
