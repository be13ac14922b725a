import nibabel as nib
import numpy as np
import pytest
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorModel
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.diffusion.cleaning import read_run
from nipype_adsig.imaging.diffusion.denoise import denoise_volumes
from nipype_adsig.imaging.diffusion.mask import mask_brain
from nipype_adsig.imaging.diffusion.motion import estimate_motion, rotate_bvecs, undo_motion
from nipype_adsig.imaging.diffusion.tensor import fit_tensor
from nipype_adsig.imaging.diffusion.tensor_fit import fit_voxels
from nipype_adsig.imaging.grids import Grid, resample, values
from nipype_adsig.imaging.images import load_image, load_labels, save_image


def test_plain_fa_matches_fsl(real_data, tractor):
    maps = fit_tensor(**tractor, denoise=False, correct_motion=False, fit="OLS")
    fsl = values(load_image(real_data / "diffusion-truth/sub-tractor_dtifit_FA.nii.gz"))
    mask = values(load_labels(real_data / "diffusion-truth/sub-tractor_dtifit_mask.nii.gz")) > 0
    assert np.mean(abs(values(maps.fa) - fsl)[mask] < 1e-4) > 0.95
    np.testing.assert_allclose(values(maps.md), (values(maps.ad) + 2 * values(maps.rd)) / 3, atol=1e-8)


def test_the_weighted_fit_is_dipys_also_where_the_signal_drops_out(tractor):
    series, gradients, _ = read_run(**tractor)
    signal = values(series)[mask_brain(series, gradients)][::4]
    signal[::50, 2:9], signal[1] = 0, 0
    ours = fit_voxels(signal, gradients, "WLS")
    dipys = TensorModel(gradient_table(gradients.bvals, bvecs=gradients.bvecs), fit_method="WLS").fit(signal)
    np.testing.assert_allclose(ours.evals, dipys.evals, rtol=1e-6, atol=1e-10)


def test_maps_do_not_depend_on_axis_order(tractor, tmp_path):
    # LAS to ASR: FSL's vectors follow the axes, and the first is reversed since ASR is right-handed.
    order = np.array([[2, -1], [0, 1], [1, 1]])
    save_image(load_image(tractor["dwi_file"], ndim=4).as_reoriented(order), tmp_path / "dwi.nii")
    left, anterior, superior = np.loadtxt(tractor["bvec_file"])
    np.savetxt(tmp_path / "dwi.bvec", [-anterior, superior, -left])
    reordered = fit_tensor(tmp_path / "dwi.nii", tractor["bval_file"], tmp_path / "dwi.bvec", fit="OLS")
    expected = fit_tensor(**tractor, fit="OLS").fa.as_reoriented(order)
    np.testing.assert_allclose(values(reordered.fa), values(expected), atol=1e-5)


def test_planted_motion_and_shear_are_found_and_undone(tractor):
    series, gradients, _ = read_run(**tractor)
    grid, mask = Grid.of(series), mask_brain(series, gradients)
    own = estimate_motion(series, gradients, mask)
    brain = grid.points(mask)
    linear = Rotation.from_euler("xyz", (3, -2, 4), degrees=True).as_matrix() + np.outer([0, 1, 0], [0.04, 0.02, 0])
    planted = from_matvec(linear, brain.mean(axis=0) - linear @ brain.mean(axis=0) + [3, -4, 2])
    original = values(series)[..., 5].copy()
    values(series)[..., 5] = resample(grid.image(original), grid.moved(np.linalg.inv(planted)), order=3)
    before = abs(values(series)[..., 5] - original)[mask].mean()

    found = estimate_motion(series, gradients, mask)
    error = np.linalg.norm(apply_affine(found[5], brain) - apply_affine(planted @ own[5], brain), axis=1)
    assert error.mean() < 0.6
    undo_motion(series, found)
    assert abs(values(series)[..., 5] - original)[mask].mean() < 0.4 * before


def test_a_still_head_with_much_csf_is_not_rescaled(real_data):
    stem = real_data / "diffusion/sub-toshiba/dwi/sub-toshiba_acq-axial_dwi"
    series, gradients, _ = read_run(f"{stem}.nii.gz", f"{stem}.bval", f"{stem}.bvec")
    matrices = estimate_motion(series, gradients, mask_brain(series, gradients))
    np.testing.assert_allclose(matrices[:, :3, :3].mean(axis=0), np.eye(3), atol=0.015)


def test_b_vectors_turn_against_the_head():
    # The head's x axis has come to lie along the scanner's y, so it feels a y gradient along x.
    turned = from_matvec(Rotation.from_euler("z", 90, degrees=True).as_matrix() * 1.02)
    np.testing.assert_allclose(rotate_bvecs(np.array([[0.0, 1, 0]]), turned[None]), [[1, 0, 0]], atol=1e-12)


def test_denoising_lowers_noise_and_keeps_an_edge():
    random = np.random.default_rng(0)
    clean = np.where(np.arange(16)[:, None, None, None] < 8, *random.uniform(50, 150, (2, 20))) * np.ones(
        (16, 16, 16, 1)
    )
    series = (clean + random.normal(0, 5, clean.shape)).astype(np.float32)
    denoise_volumes(series, np.ones(clean.shape[:3], bool))
    assert (series - clean).std() < 2
    assert (series - clean)[7:9].std() < 2.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data * (np.arange(13) != 4), "next to no signal"),
        (lambda data: data[..., ::-1], "b-values' order"),
        (lambda data: data * 0, "no brain"),
        (lambda data: np.random.default_rng(0).random(data.shape), "no brain"),
    ],
    ids=["blank volume", "b0 last", "blank", "noise"],
)
def test_spoiled_series_are_refused(tractor, tmp_path, spoil, message):
    series = load_image(tractor["dwi_file"], ndim=4)
    spoiled = save_image(nib.Nifti1Image(spoil(values(series)), series.affine), tmp_path / "dwi.nii")
    with pytest.raises(UnusableScanError, match=message):
        fit_tensor(spoiled, tractor["bval_file"], tractor["bvec_file"])


@pytest.mark.parametrize("shift_mm", [0, 4])
def test_the_weighted_volumes_leave_the_b0_only_if_the_head_did(tractor, shift_mm):
    series, gradients, _ = read_run(**tractor)
    grid, mask = Grid.of(series), mask_brain(series, gradients)
    planted = from_matvec(np.eye(3), [0, shift_mm, 0])
    for index in np.flatnonzero(gradients.weighted):
        volume = grid.image(values(series)[..., index].copy())
        values(series)[..., index] = resample(volume, grid.moved(np.linalg.inv(planted)), order=3)
    found = estimate_motion(series, gradients, mask)[gradients.weighted].mean(axis=0)
    error = np.linalg.norm(apply_affine(found - planted, grid.points(mask)), axis=1)
    # A match across contrasts alone is off by 0.9 mm in this scan.
    assert error.mean() < (1.2 if shift_mm else 0.3)
