"""Free water: which tables allow it, what the fit finds, and how a study gets its maps."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from dipy.core.gradients import gradient_table
from dipy.core.sphere import fibonacci_sphere
from dipy.reconst.fwdti import FreeWaterTensorModel

from nipype_adsig.bids.acquisition.diffusion_runs import with_free_water
from nipype_adsig.bids.scans import scan_of
from nipype_adsig.imaging.diffusion.free_water import fit_free_water
from nipype_adsig.imaging.diffusion.gradients import Gradients
from nipype_adsig.imaging.diffusion.shells import free_water_volumes, tensor_volumes
from nipype_adsig.settings import Settings
from nipype_adsig.study.plan import plan_preprocessing


def table(counts):
    bvals = np.repeat([0.0, *counts], [2, *counts.values()])
    return Gradients(
        bvals, np.vstack([np.zeros((2, 3)), *(fibonacci_sphere(n, hemisphere=True) for n in counts.values())])
    )


@pytest.mark.parametrize(
    ("counts", "tensor", "free_water"),
    [
        ({1000: 60}, {1000}, set()),
        ({1000: 30, 1060: 30}, {1000, 1060}, set()),
        ({500: 6, 1000: 48, 2000: 60}, {500, 1000}, {500, 1000, 2000}),
        ({1000: 30, 2000: 30, 3000: 60}, {1000}, {1000, 2000}),
        ({1000: 30, 3000: 60}, {1000}, {1000, 3000}),
        ({200: 6, 1500: 12}, {1500}, {200, 1500}),
        ({500: 6, 2000: 64}, {2000}, {500, 2000}),
        ({700: 6, 1500: 20}, {700, 1500}, {700, 1500}),
    ],
)
def test_shells_are_chosen_by_the_precision_that_they_give(counts, tensor, free_water):
    gradients = table(counts)
    assert set(gradients.bvals[tensor_volumes(gradients)]) - {0} == tensor
    assert set(gradients.bvals[free_water_volumes(gradients)]) - {0} == free_water


def signal(gradients, fractions):
    """Of tissue whose MD is 0.0008 and whose FA is 0.6."""
    tissue = np.exp(-gradients.bvals * (gradients.bvecs**2 @ [0.48e-3, 1.44e-3, 0.48e-3]))
    return 500 * (np.outer(1 - fractions, tissue) + np.outer(fractions, np.exp(-gradients.bvals * 3e-3)))


def test_planted_water_is_found_and_pure_water_has_no_tissue():
    gradients = table({1000: 12, 2000: 12})
    fractions = np.array([0, 0.2, 0.7, 1])
    found = fit_free_water(signal(gradients, fractions), gradients)
    assert found.fw == pytest.approx(fractions, abs=0.002)
    assert found.mdt == pytest.approx([0.8e-3] * 3 + [0], rel=0.005)
    assert found.fat == pytest.approx([0.603] * 3 + [0], abs=0.005)


def test_noisy_voxels_get_dipys_answer():
    gradients = table({500: 20, 1500: 20})
    clean = signal(gradients, np.linspace(0.1, 0.6, 20))
    noisy = clean + np.random.default_rng(0).normal(0, 10, clean.shape)
    theirs = FreeWaterTensorModel(gradient_table(gradients.bvals, bvecs=gradients.bvecs)).fit(noisy)
    assert np.array(fit_free_water(noisy, gradients)) == pytest.approx(
        np.array([theirs.f, theirs.md, theirs.fa]), rel=0.01
    )


def test_only_scans_of_several_shells_get_the_maps_and_never_beside_another_tools(tmp_path):
    scans = []
    for person, counts in enumerate([{1000: 12}, {1000: 12, 2000: 12}]):
        gradients = table(counts)
        files = {role: f"{tmp_path}/sub-{person}_dwi.{role.replace('dwi', 'nii')}" for role in ("dwi", "bval", "bvec")}
        nib.save(nib.Nifti1Image(np.ones((9, 9, 9, len(gradients.bvals)), np.float32), np.eye(4)), files["dwi"])
        np.savetxt(files["bval"], [gradients.bvals])
        np.savetxt(files["bvec"], gradients.bvecs.T)
        scans.append(scan_of(Path(files["dwi"]), "dwi", files))
    assert [scan.maps[4:] for scan in with_free_water(scans, Settings())] == [[], ["FW", "MDt", "FAt"]]
    scans[0].files["FW"] = "sub-0_param-fw_dwimap.nii"
    assert [scan.maps[4:] for scan in with_free_water(scans, Settings())] == [["FW"], []]


def test_the_participant_level_says_that_one_shell_gives_no_free_water(tmp_path):
    gradients = table({1000: 12})
    stem = tmp_path / "bids" / "sub-1" / "dwi" / "sub-1_dwi"
    stem.parent.mkdir(parents=True)
    nib.save(nib.Nifti1Image(np.ones((9, 9, 9, len(gradients.bvals)), np.float32), np.eye(4)), f"{stem}.nii")
    np.savetxt(f"{stem}.bval", [gradients.bvals])
    np.savetxt(f"{stem}.bvec", gradients.bvecs.T)
    (tmp_path / "bids" / "dataset_description.json").write_text('{"Name": "one shell", "BIDSVersion": "1.10.0"}')
    for maps, notes in ((["FA"], 0), (["FA", "FW"], 1)):
        plan = plan_preprocessing(tmp_path / "bids", tmp_path / "out", Settings(maps=maps))
        assert sum(note.startswith("1 of 1 scans give no FW. Free water needs") for note in plan.notes) == notes
