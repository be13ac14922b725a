import os

import nibabel as nib
import numpy as np
import pytest

from nipype_adsig.core.regions import PET_REGIONS
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.files import read_json
from nipype_adsig.imaging.diffusion.regions import OwnT1w
from nipype_adsig.imaging.grids import Grid, resample, smooth, values
from nipype_adsig.imaging.images import load_image, save_image
from nipype_adsig.imaging.pet.gate import check_coverage, check_fit
from nipype_adsig.imaging.pet.pose import find_pose
from nipype_adsig.imaging.pet.reference import reference_mask
from nipype_adsig.imaging.pet.regions import STANDARD_GRID, region_mask, regional_suvr
from nipype_adsig.imaging.pet.registration import register_pet
from nipype_adsig.imaging.pet.suvr import compute_suvr
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.imaging.pet.uptake import prepared
from nipype_adsig.imaging.templates import load_template
from nipype_adsig.interfaces.pet import ComputeSuvr
from nipype_adsig.simulate.acquisition import Acquisition
from nipype_adsig.simulate.cohort import simulate_cohort
from nipype_adsig.simulate.people import draw_person
from nipype_adsig.simulate.pet import render_pet, tau_load
from nipype_adsig.workflows.pet import init_pet_wf

pytestmark = pytest.mark.slow

IDENTITY = Transform(np.eye(4))


def ratios(made):
    return {name: value for name, value in made.measures.items() if name.endswith("_SUVR")}


def dice(first, second):
    return 2 * np.sum((first == second) & (first > 0)) / (np.sum(first > 0) + np.sum(second > 0))


@pytest.fixture(scope="module")
def own_t1w(patient, tmp_path_factory):
    """The patient's T1 as preprocessing would leave it, with the mask and matrix taken from the truth."""
    folder, scan = tmp_path_factory.mktemp("t1w"), Acquisition(patient, "T1w", (90, 106, 92), 2.0, (0.0, -17.0, 0.0))
    grid = Grid(scan.shape, scan.affine)
    head = scan.anatomy.paint({"csf": 70, "grey": 270, "white": 420, "bone": 30, "fat": 520}, scan.points, 0.6)
    brain = scan.anatomy.paint({"csf": 1, "grey": 1, "white": 1}, scan.points, 0.6) > 0.5
    template, found = (np.column_stack([p, np.ones(len(p))])[brain] for p in (scan.points, grid.points()))
    np.savetxt(folder / "affine.txt", np.linalg.lstsq(template, found, rcond=None)[0].T.round(8))
    return {
        "t1w_file": save_image(grid.image(head.reshape(scan.shape).astype(np.float32)), folder / "t1w.nii"),
        "t1w_mask_file": save_image(grid.image(brain.reshape(scan.shape)), folder / "mask.nii"),
        "t1w_regions_file": save_image(scan.regions(), folder / "regions.nii"),
        "t1w_affine_file": str(folder / "affine.txt"),
    }


def test_a_phantom_becomes_suvr_on_the_standard_grid(patient_suvr, patient_scan):
    suvr, measures, quality = load_image(patient_suvr.suvr_file), patient_suvr.measures, patient_suvr.quality
    assert suvr.shape == (91, 109, 91)
    assert values(suvr)[reference_mask("inferior-cerebellum")].mean() == pytest.approx(1, abs=0.01)
    assert measures["entorhinal_SUVR"] > measures["parietal_SUVR"] + 0.15
    assert measures["temporal_composite_SUVR"] > 1.25
    assert (quality["route"], quality["window"], quality["frames"]) == ("template", "80 to 100 min", 4)
    assert set(np.unique(nib.load(patient_suvr.template_regions_file).dataobj)) == {0, 17, 18, 53, 54}
    regions = nib.load(patient_suvr.regions_file)
    np.testing.assert_allclose(regions.affine, patient_scan.image.affine, atol=1e-4)
    assert dice(values(regions), values(patient_scan.regions)) > 0.55


def test_units_and_axis_order_change_nothing(preprocess, patient_scan, patient_suvr):
    other = patient_scan.image.as_reoriented([[2, -1], [0, 1], [1, -1]])
    other = nib.Nifti1Image(values(other) / np.float32(1000), other.affine)
    assert ratios(preprocess(other, patient_scan.sidecar)) == pytest.approx(ratios(patient_suvr), rel=1e-3)


def test_the_own_t1_leads_to_the_same_values_and_corrects_partial_volumes(
    preprocess, patient_scan, patient_suvr, own_t1w, tmp_path
):
    made = preprocess(patient_scan.image, patient_scan.sidecar, own_t1w)
    assert made.quality["route"] == "own T1w"
    assert ratios(made) == pytest.approx(ratios(patient_suvr), rel=0.05)

    inputs = made.nodes["ratio"].inputs.get_traitsfree() | {"pvc": "gtm"}
    corrected = read_json(ComputeSuvr(**inputs).run(cwd=str(tmp_path)).outputs.measures_file)
    # Blur hides a fifth of the uptake of this thin, hot cortex.
    assert corrected["entorhinal_SUVR"] > 1.15 * made.measures["entorhinal_SUVR"]
    assert corrected["braak12_SUVR"] > corrected["braak34_SUVR"] > corrected["braak56_SUVR"]


def test_a_scan_without_a_brain_is_not_blamed_on_its_t1(patient_scan, own_t1w):
    files = [own_t1w[f"t1w_{name}file"] for name in ("", "mask_", "regions_")]
    t1w = OwnT1w(*map(load_image, files), np.loadtxt(own_t1w["t1w_affine_file"]))
    grid = Grid.of(patient_scan.image)
    noise = grid.image(np.random.default_rng(0).random(grid.shape, np.float32))
    with pytest.raises(UnusableScanError, match="no brain was found"):
        register_pet(noise, "pons", t1w)


def test_the_t1_of_another_person_is_not_used(preprocess, own_t1w):
    other = render_pet(draw_person(2, "CN", 1.0, 1, 0, 0.0))
    quality = preprocess(other.image, other.sidecar, own_t1w).quality
    assert quality["route"] == "template"
    assert "T1 scan does not fit" in quality["flags"]


@pytest.mark.skipif("FSLDIR" not in os.environ, reason="FSLDIR is not set")
@pytest.mark.parametrize("with_t1w", [False, True])
def test_fsl_leads_to_the_same_values(preprocess, patient_scan, patient_suvr, own_t1w, with_t1w):
    made = preprocess(patient_scan.image, patient_scan.sidecar, own_t1w if with_t1w else None, backend="fsl")
    assert made.quality["route"].startswith("FLIRT")
    assert made.quality["motion_mm"] == pytest.approx(patient_suvr.quality["motion_mm"], abs=0.5)
    assert ratios(made) == pytest.approx(ratios(patient_suvr), rel=0.06)


def test_fsl_is_rigid_to_a_t1_and_left_out_for_registered_scans():
    for use_t1w, dof in ((True, 6), (False, 12)):
        assert (
            init_pet_wf(backend="fsl", use_t1w=use_t1w).get_node("placement_wf.pet_registration_wf.flirt").inputs.dof
            == dof
        )
    assert not any("flirt" in name for name in init_pet_wf(backend="fsl", register=False).list_node_names())


def test_finished_suvr_is_only_resampled(preprocess, patient_suvr):
    suvr, options = load_image(patient_suvr.suvr_file), {"fwhm": 0, "register": False, "normalise": False}
    made = preprocess(STANDARD_GRID.image(values(suvr) * 0.8), **options)
    assert made.quality["route"] == "as given"
    assert ratios(made) == pytest.approx({name: 0.8 * value for name, value in ratios(patient_suvr).items()}, 1e-3)
    with pytest.raises(UnusableScanError, match="cannot be an SUVR"):
        compute_suvr(STANDARD_GRID.image(values(suvr) * 3000), IDENTITY, 0, None)
    with pytest.raises(UnusableScanError, match="no brain"):
        check_fit(prepared(suvr), Transform(nib.affines.from_matvec(np.eye(3), [10, 15, -10])))


def test_a_cut_cerebellum_is_refused_as_such(preprocess, patient_suvr):
    cut = load_image(patient_suvr.suvr_file).slicer[:, :, 16:]
    with pytest.raises(UnusableScanError, match="of the cerebellar cortex") as refusal:
        preprocess(cut)
    assert refusal.value.kind == "coverage"
    assert check_coverage(cut, IDENTITY, None) > 0.8


def test_a_featureless_blob_is_no_brain():
    grid = Grid.box((-90, -120, -80), (90, 90, 100), 4.0)
    blob = (np.linalg.norm((grid.points() - [0, -20, 10]) / [65, 85, 62], axis=1) < 1).reshape(grid.shape)
    image = prepared(smooth(grid.image(blob + np.random.default_rng(0).normal(0, 0.05, grid.shape)), 3))
    with pytest.raises(UnusableScanError, match="no brain"):
        check_fit(image, Transform(find_pose(image)))


def test_smoothing_has_its_width_and_ignores_what_is_out_of_view():
    data = np.full(STANDARD_GRID.shape, 5, np.float32)
    data[:, :, :8], data[45, 60, 60] = 0, 505
    suvr = compute_suvr(STANDARD_GRID.image(data), IDENTITY, 8, "inferior-cerebellum")
    assert (values(suvr)[47, 60, 60] - 1) / (values(suvr)[45, 60, 60] - 1) == pytest.approx(0.5, abs=0.01)
    np.testing.assert_allclose(values(suvr)[:, :, 8:40], 1, atol=1e-4)
    assert not values(suvr)[:, :, :8].any()
    assert regional_suvr(suvr)["fusiform_SUVR"] == pytest.approx(1)


def test_the_inferior_cerebellum_escapes_spill_from_above():
    hot = smooth(STANDARD_GRID.image(1 + 5.0 * region_mask(PET_REGIONS["cortex"])), 3.0)
    whole, inferior = (
        values(hot)[reference_mask(name)].mean() for name in ("cerebellar-cortex", "inferior-cerebellum")
    )
    assert inferior - 1 < 0.1 * (whole - 1)


def test_phantom_tau_spreads_by_stage():
    def reached(severity):
        load = tau_load(severity)
        names = ("entorhinal", "inferior_temporal", "precuneus")
        assert load[reference_mask("inferior-cerebellum")].max() == 0
        return [load[region_mask(PET_REGIONS[name])].mean() > 0.05 for name in names]

    assert [sum(reached(severity)) for severity in (0, 0.3, 0.7, 1.2)] == [0, 1, 2, 3]


def test_the_simulator_writes_bids_pet(tmp_path):
    folder = simulate_cohort(tmp_path, 1, ["pet"]) / "sub-s0p0001" / "pet"
    assert nib.load(folder / "sub-s0p0001_trc-18FAV1451_pet.nii.gz").shape[3] == 6
    assert "FrameTimesStart" in (folder / "sub-s0p0001_trc-18FAV1451_pet.json").read_text()


def test_the_standard_grid_is_that_of_the_template():
    assert STANDARD_GRID.affine[:3, 3].tolist() == [-90, -126, -72]
    assert (resample(load_template(), STANDARD_GRID)[region_mask(PET_REGIONS["cortex"])] > 0).mean() > 0.95
