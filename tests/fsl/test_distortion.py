"""A phantom's opposite runs on their way through TOPUP, or through a stand-in that knows the true field."""

from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage

from nipype_adsig.errors import InputError
from nipype_adsig.imaging.grids import Grid, resample, shrink, values
from nipype_adsig.imaging.images import load_image
from nipype_adsig.imaging.templates import load_template
from nipype_adsig.interfaces.fsl_support.distortion import OptionalTOPUP, UndoDistortion
from nipype_adsig.interfaces.fsl_support.eddy_correct import JoinSeries, SplitSeries
from nipype_adsig.interfaces.fsl_support.tensor import StageDiffusion
from nipype_adsig.simulate.artefacts import Distortion, off_resonance
from nipype_adsig.simulate.dwi import gradient_table

GRID, READOUT = Grid.box((-85, -120, -70), (85, 90, 85), 5.0), 0.02
STEPS = {"denoise": False, "correct_motion": False, "repair_slices": False}


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """The truth, and the inputs of a session whose second run is reversed and darker."""
    folder, (bvals, bvecs) = tmp_path_factory.mktemp("runs"), gradient_table()
    b0 = resample(shrink(load_template(), 4.0), GRID) / 10
    hertz = off_resonance(GRID.points(), np.random.default_rng(0)).reshape(GRID.shape)
    np.savetxt(folder / "bval", bvals)
    np.savetxt(folder / "bvec", bvecs)
    runs = []
    for direction, sign, gain in (("j-", -1, 1.0), ("j", 1, 0.7)):
        series = gain * Distortion(sign * hertz * READOUT)(b0)[..., None] * np.exp(-0.8e-3 * bvals)
        series += np.random.default_rng(0).uniform(0, 4, series.shape)
        nib.save(GRID.image(series.astype(np.float32)), folder / f"{direction}.nii")
        files = {"dwi_file": f"{direction}.nii", "bval_file": "bval", "bvec_file": "bvec"}
        sidecar = {"PhaseEncodingDirection": direction, "TotalReadoutTime": READOUT}
        runs.append({role: str(folder / name) for role, name in files.items()} | {"metadata": sidecar})
    eddy = {"phase_encoding": "j-", "readout_time": READOUT}
    return SimpleNamespace(b0=b0, hertz=hertz, inputs={**runs[0], "further_runs": runs[1:], **eddy, **STEPS})


def run(interface, folder):
    folder.mkdir()
    return interface.run(cwd=str(folder)).outputs


def undo(staged, topup_file, folder):
    passed = {name: getattr(staged, name) for name in ("dwi_file", "bval_file", "bvec_file", "b0_file", "session_file")}
    return run(UndoDistortion(topup_file=topup_file, **passed), folder)


def errors(head, dwi_file, volumes=(0, 13)):
    """How far each run's b0 lies from the undistorted head, as a share of its signal."""
    series, brain = load_image(dwi_file, ndim=4), ndimage.binary_erosion(head.b0 > 200)
    found = np.array([resample(series.slicer[..., index], GRID)[brain] for index in volumes])
    return np.sqrt(np.mean((found - head.b0[brain]) ** 2, axis=1)) / head.b0[brain].mean()


def test_topups_field_corrects_both_runs_and_is_applied_with_flirts_matrices(head, install, tmp_path):
    install(topup="")
    staged = run(StageDiffusion(**head.inputs), tmp_path / "stage")
    pair = load_image(staged.pair_file, ndim=4)
    assert not any(size % 2 for size in pair.shape)
    for table in (staged.encoding_file, staged.acqp_file):
        assert np.loadtxt(table) == pytest.approx(np.array([[0, -1, 0, READOUT], [0, 1, 0, READOUT]]))
    assert np.loadtxt(staged.index_file).tolist() == [1] * 13 + [2] * 13
    assert errors(head, staged.dwi_file).min() > 0.06

    field = Grid.of(pair).image(resample(GRID.image(head.hertz), Grid.of(pair), mode="nearest"))
    nib.save(field, tmp_path / "field.nii")
    undone = undo(staged, tmp_path / "field.nii", tmp_path / "undo")
    assert errors(head, undone.dwi_file).max() < 0.025
    assert np.abs(resample(load_image(undone.field_file), GRID) - head.hertz)[head.b0 > 200].mean() < 1

    # As if FLIRT had found that the second b0 must move up by one voxel.
    gradients = {"bval_file": undone.bval_file, "bvec_file": undone.bvec_file}
    split = run(SplitSeries(dwi_file=undone.dwi_file, **gradients), tmp_path / "split")
    (tmp_path / "split/weighted.ecclog").write_text(f"Final result:\n{' '.join(map(str, np.eye(4).flat))}\n" * 25)
    matrices = [tmp_path / "still.mat", tmp_path / "moved.mat"]
    for path, shift in zip(matrices, (0, 5), strict=True):
        np.savetxt(path, from_matvec(np.eye(3), [0, 0, shift]))
    aligned = {"b0_files": split.b0_files, "weighted_file": split.weighted_file, "matrix_files": matrices}
    joined = run(JoinSeries(session_file=undone.session_file, **aligned, **gradients), tmp_path / "join")
    before, after = (values(load_image(each.dwi_file, ndim=4)) for each in (undone, joined))
    assert np.allclose(after[..., :13], before[..., :13], atol=0.1)
    assert np.corrcoef(after[:, :, 1:, 13].ravel(), before[:, :, :-1, 13].ravel())[0, 1] > 0.995


def test_a_missing_topup_is_named_where_it_is_needed(head, install, tmp_path):
    install()
    with pytest.raises(InputError, match="topup cannot be found"):
        run(StageDiffusion(**head.inputs), tmp_path / "stage")


def test_topup_is_not_called_without_a_pair(install, tmp_path):
    install(topup="exit 1")
    assert not run(OptionalTOPUP(output_type="NIFTI_GZ"), tmp_path / "topup").out_field


def test_the_real_topup_finds_the_field(real_fsl, head, tmp_path):
    staged = run(StageDiffusion(**head.inputs), tmp_path / "stage")
    topup = OptionalTOPUP(in_file=staged.pair_file, encoding_file=staged.encoding_file, output_type="NIFTI_GZ")
    undone = undo(staged, run(topup, tmp_path / "topup").out_field, tmp_path / "undo")
    assert errors(head, undone.dwi_file).max() < 0.015
