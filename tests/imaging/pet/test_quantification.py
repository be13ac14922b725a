import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from nipype_adsig.core.regions import PET_REGIONS, labels_of
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.imaging.diffusion.regions import OwnT1w
from nipype_adsig.imaging.grids import values
from nipype_adsig.imaging.pet.pvc import transfer_means
from nipype_adsig.imaging.pet.quantification import SuvrOptions, quantify
from nipype_adsig.imaging.pet.reference import lab_mask, reference_mask
from nipype_adsig.imaging.pet.regions import STANDARD_GRID, region_mask
from nipype_adsig.imaging.pet.scales import Conditions, standard_scale
from nipype_adsig.imaging.pet.tracers import TRACERS, known_tracer
from nipype_adsig.imaging.pet.transform import Transform
from nipype_adsig.modalities.pet import REFERENCE_REGIONS, centaur_files
from nipype_adsig.settings import load_settings

IDENTITY = Transform(np.eye(4))


def uptake(mask, value):
    return STANDARD_GRID.image(np.where(mask, value, 1).astype(np.float32))


@pytest.mark.parametrize(
    ("name", "tracer"),
    [
        ("izaflortaucipir", "PI-2620"),
        ("Flortaucipir F^18^", "flortaucipir"),
        ("18F-AV-45 (Amyvid)", "florbetapir"),
        ("2-deoxy-2-[18F]fluoro-D-glucose", "FDG"),
        ("FDG -- fluorodeoxyglucose", "FDG"),
        ("11CPIB", "PiB"),
        ("flutemazenil", None),
        ("FDG/PiB", None),
    ],
)
def test_tracers_go_by_their_whole_names(name, tracer):
    assert known_tracer(name) == next((own for own in TRACERS if own.name == tracer), None)


def test_each_reference_region_lies_where_it_should():
    heights = {name: STANDARD_GRID.points(reference_mask(name))[:, 2].mean() for name in REFERENCE_REGIONS[1:]}
    assert heights["inferior-cerebellum"] < heights["whole-cerebellum"] < -25 < 10 < heights["white-matter"]
    np.testing.assert_allclose(STANDARD_GRID.points(reference_mask("pons")).mean(axis=0), [0, -28, -33], atol=4)
    assert not (reference_mask("white-matter") & region_mask(PET_REGIONS["cortex"])).any()


def test_braak_regions_and_asymmetry():
    pet = uptake(region_mask([17, 1006]), 3)
    measures = quantify(pet, IDENTITY, None, {}, SuvrOptions("pons", 0)).measures
    assert measures["braak12_SUVR"] == pytest.approx(2, abs=0.1)
    assert [measures[name] for name in ("braak34_SUVR", "braak56_SUVR", "braak12_SUVR_asymmetry")] == [1, 1, 0.5]


def test_smoothing_counts_the_scanners_blur():
    made = quantify(uptake(region_mask([17]), 2), IDENTITY, None, {"scanner_fwhm_mm": 6}, SuvrOptions("pons", 10))
    assert made.quality["smoothing_mm"] == 8


def test_the_hippocampus_is_the_t1s_unless_the_route_left_the_t1():
    own = np.roll(region_mask([17]), 4, axis=2)
    image = STANDARD_GRID.image(np.ones(STANDARD_GRID.shape, np.float32))
    t1w = OwnT1w(image, image, STANDARD_GRID.image((17 * own + 53 * region_mask([53])).astype(np.int16)), np.eye(4))
    pet = uptake(own | region_mask([53]), 2)
    through, direct = (
        quantify(pet, IDENTITY, t1w, {"route": route}, SuvrOptions("pons", 0)) for route in ("own T1w", "template")
    )
    assert through.measures["hippocampus_SUVR"] == 2 > direct.measures["hippocampus_SUVR"] + 0.2
    assert np.array_equal(values(through.regions) == 17, own)
    with pytest.raises(UnusableScanError, match="aligned to the person's T1"):
        quantify(pet, IDENTITY, t1w, {"route": "template"}, SuvrOptions("pons", pvc="gtm"))


def test_the_entorhinal_cortex_ends_where_the_atlas_ends_it():
    entorhinal = region_mask(labels_of("entorhinal"))
    gyrus = region_mask(labels_of("entorhinal parahippocampal"))
    left = np.indices(gyrus.shape)[0] < 45
    # As the segmenter's tracers have it, the parahippocampal gyrus runs forward under the hippocampus.
    drawn = gyrus * np.where(left, 1016, 2016) + region_mask(labels_of("temporalpole")) * np.where(left, 1006, 2006)
    image = STANDARD_GRID.image(np.ones(STANDARD_GRID.shape, np.float32))
    t1w = OwnT1w(image, image, STANDARD_GRID.image(drawn.astype(np.int16)), np.eye(4))
    made = quantify(uptake(entorhinal, 2), IDENTITY, t1w, {"route": "own T1w"}, SuvrOptions("pons", 0))
    assert (made.measures["entorhinal_SUVR"], made.measures["parahippocampal_SUVR"]) == pytest.approx((2, 1))


@pytest.mark.parametrize(
    ("changed", "calibration", "centiloid", "words"),
    [
        ({}, (), 93.17, "not been calibrated on the GAAIN"),
        ({"window": "30 to 50 min"}, (), None, "for 50 to 70 min"),
        ({"window": "all frames"}, (), None, "no times"),
        ({"reference_region": "pons"}, (), None, "whole-cerebellum"),
        ({"pvc": "gtm"}, (), None, "partial-volume"),
        ({"tracer": known_tracer("PiB")}, (), None, "--pet-calibration"),
        ({"tracer": known_tracer("PiB")}, (100, -100), 50, "100 x SUVR - 100 (the lab's own)"),
    ],
)
def test_centiloids_need_the_equations_own_conditions(changed, calibration, centiloid, words):
    how = Conditions(known_tracer("AV45"), "50 to 70 min", "whole-cerebellum", 8, "none")._replace(**changed)
    scale, said = standard_scale(None, {"cortical_summary_SUVR": 1.5}, how, calibration=calibration)
    assert scale == ({"centiloid": pytest.approx(centiloid)} if centiloid else {})
    assert words in said


def test_centaurz_is_taken_over_the_given_masks(tmp_path):
    target = region_mask(labels_of("inferiortemporal"))
    nib.save(STANDARD_GRID.image(target), tmp_path / "CenTauR.nii")
    with pytest.raises(InputError, match="voi_CerebGry_tau_2mm"):
        centaur_files(tmp_path)
    nib.save(STANDARD_GRID.image(reference_mask("pons")), tmp_path / "rvoi_CerebGry_tau_2mm.nii.gz")
    how = Conditions(known_tracer("FTP"), "80 to 100 min", "white-matter", 8, "none")
    suvr = STANDARD_GRID.image(0.7 * values(uptake(target, 2)))
    assert standard_scale(suvr, {}, how, centaur_files(tmp_path))[0] == {"centaur_z": pytest.approx(11.41)}
    assert standard_scale(suvr, {}, how)[0] == {}


def test_a_labs_mask_must_be_in_mni_space(tmp_path):
    pons = STANDARD_GRID.image(reference_mask("pons"))
    nib.save(pons.as_reoriented([[0, -1], [2, 1], [1, 1]]), tmp_path / "mask.nii")
    region = load_settings(reference_region=str(tmp_path / "mask.nii")).reference_region
    assert np.array_equal(reference_mask(str(region)), reference_mask("pons"))
    nib.save(nib.Nifti1Image(values(pons), np.diag([2, 2, 2, 1])), tmp_path / "native.nii")
    with pytest.raises(InputError, match="MNI space"):
        lab_mask(tmp_path / "native.nii")
    with pytest.raises(InputError, match="whole-cerebellum"):
        load_settings(reference_region="cerebelum")


def test_the_transfer_matrix_undoes_the_blur_of_a_thin_shell():
    radius = np.linalg.norm(np.indices((40, 40, 40)).T - 19.5, axis=-1)
    shares = {label: (np.digitize(radius, [10, 12]) == label).astype(np.float32) for label in range(3)}
    image = ndimage.gaussian_filter(shares[0] + 3 * shares[1] + 0.2 * shares[2], 1.5, mode="nearest")
    assert image[shares[1] > 0].mean() < 2
    found = transfer_means(image, shares, np.full(3, 1.5), np.ones(image.shape, bool))
    assert found == pytest.approx({0: 1, 1: 3, 2: 0.2}, rel=1e-3)
