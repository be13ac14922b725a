"""The steps between FSL's tools."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from nibabel.orientations import axcodes2ornt, ornt_transform
from scipy.spatial.transform import Rotation

from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.imaging.fsl.space import from_flirt, from_fsl, rotate_by_log, to_flirt, to_fsl
from nipype_adsig.imaging.fsl.tensor import tensor_maps
from nipype_adsig.imaging.grids import Grid, values
from nipype_adsig.interfaces.fsl_support.eddy_correct import AlignB0s, JoinSeries, SplitSeries
from nipype_adsig.interfaces.fsl_support.tensor import StageDiffusion

TURN = Rotation.from_euler("z", 20, degrees=True).as_matrix()


def stored_as(image, axes):
    return image.as_reoriented(ornt_transform(nib.io_orientation(image.affine), axcodes2ornt(axes)))


def log_entry(matrix):
    rows = "".join(" ".join(f"{value:f}" for value in row) + " \n" for row in from_matvec(matrix, [3, 2, 1]))
    return f"processing dwi_tmp0000\n\nFinal result: \n{rows}\n"


def stage(folder, **inputs):
    folder.mkdir()
    return (
        StageDiffusion(denoise=False, correct_motion=False, repair_slices=False, **inputs).run(cwd=str(folder)).outputs
    )


@pytest.mark.parametrize("axes", ["RAS", "LAS", "PSR", "ILA"])
def test_staging_is_undone_exactly(axes):
    image = stored_as(nib.Nifti1Image(np.arange(60.0).reshape(3, 4, 5), from_matvec(TURN * [1, 2, 3])), axes)
    staged = to_fsl(image)
    assert nib.aff2axcodes(staged.affine) == tuple("LAS")
    back = from_fsl(staged, image)
    assert np.array_equal(values(back), values(image)) and np.array_equal(back.affine, image.affine)


def test_flirt_matrices_work_on_scaled_voxels():
    scan = Grid((9, 9, 9), from_matvec(TURN * [-1, 2, 3], [5, 6, 7]))
    template = Grid((9, 9, 9), from_matvec(np.diag([-2.0, 2, 2]), [90, -126, -72]))
    affine = from_matvec(0.9 * TURN.T, [1, 2, 3])
    matrix = to_flirt(affine, scan, template)
    in_scan = apply_affine(np.linalg.inv(scan.affine) @ affine @ template.affine, [10, 20, 30])
    assert apply_affine(matrix, in_scan * [1, 2, 3]) == pytest.approx([20, 40, 60])
    assert from_flirt(matrix, scan, template) == pytest.approx(affine)


def test_bvecs_follow_the_turn_and_not_the_stretch():
    log = log_entry(np.eye(3)) + log_entry(TURN @ np.diag([1, 1.1, 1]))
    bvecs = np.array([[0, 0, 0], [0.6, 0.8, 0]])
    assert rotate_by_log(bvecs, log) == pytest.approx(np.array([[0, 0, 0], TURN @ bvecs[1]]), abs=1e-5)


def test_rd_is_the_mean_of_the_smaller_eigenvalues_and_noise_is_clipped():
    def image(*voxels):
        return nib.Nifti1Image(np.reshape(voxels, (1, 2, 1)).astype(float), np.diag([-1, 1, 1, 1]))

    maps = tensor_maps(image(0.5, 1.2), [image(6, 3), image(2, 1), image(1, -1)], image(1, 1), image(0, 0))
    assert values(maps.rd).ravel().tolist() == [1.5, 0.5]
    assert values(maps.ad).ravel().tolist() == [6, 3]
    assert values(maps.md).ravel() == pytest.approx([3, 4 / 3])
    assert values(maps.fa).ravel().tolist() == [0.5, 1]


def test_odd_files_are_staged_plainly(ball, tmp_path):
    staged = stage(tmp_path / "node", **ball, phase_encoding="i", readout_time=0.05)
    bvals, bvecs, given = (np.loadtxt(p) for p in (staged.bval_file, staged.bvec_file, ball["bvec_file"]))
    assert " " not in staged.dwi_file
    assert bvals.tolist() == [0] + [1000] * 12
    # FSL's vectors are the same whichever way the first axis is stored, but the phase encoding is not.
    assert pytest.approx(np.roll(given, 1, axis=0) / 2) == bvecs.T
    assert np.loadtxt(staged.acqp_file).tolist() == [-1, 0, 0, 0.05]
    assert np.loadtxt(staged.index_file).tolist() == [1] * 13
    b0 = nib.load(ball["dwi_file"]).get_fdata()[::-1, ..., -1]
    assert np.array_equal(nib.load(staged.b0_file).get_fdata(), b0)


def test_staging_does_not_depend_on_the_axis_order(ball, tmp_path):
    plain = stage(tmp_path / "plain", **ball, phase_encoding="j-", readout_time=0.05)
    turned = {**ball, "dwi_file": str(tmp_path / "turned.nii"), "bvec_file": str(tmp_path / "turned.bvec")}
    nib.save(stored_as(nib.load(ball["dwi_file"]), "PSR"), turned["dwi_file"])
    left, anterior, superior = np.loadtxt(ball["bvec_file"]).T
    np.savetxt(turned["bvec_file"], [-anterior, superior, -left])
    other = stage(tmp_path / "other", **turned, phase_encoding="i", readout_time=0.05)
    assert np.array_equal(nib.load(other.dwi_file).dataobj, nib.load(plain.dwi_file).dataobj)
    for name in ("bvec_file", "acqp_file"):
        assert np.loadtxt(getattr(other, name)) == pytest.approx(np.loadtxt(getattr(plain, name)))


def test_eddy_never_gets_phase_encoding_along_the_third_axis(ball, tmp_path):
    staged = stage(tmp_path / "node", **ball, phase_encoding="k", readout_time=0.05)
    assert nib.aff2axcodes(nib.load(staged.dwi_file).affine) == tuple("LIA")
    assert np.loadtxt(staged.acqp_file).tolist() == [0, -1, 0, 0.05]


def test_a_series_is_split_around_its_mean_and_joined_again(ball, tmp_path):
    bvals = np.loadtxt(ball["bval_file"])
    np.savetxt(ball["bval_file"], np.where(np.arange(13) == 5, 0, bvals))
    scan = nib.load(ball["dwi_file"], mmap=False)
    nib.save(nib.Nifti1Image(scan.get_fdata()[..., [*range(5), 12, *range(6, 13)]], scan.affine), ball["dwi_file"])
    staged = stage(tmp_path / "node", **ball)
    gradients = {"bval_file": staged.bval_file, "bvec_file": staged.bvec_file}
    split = SplitSeries(dwi_file=staged.dwi_file, **gradients).run(cwd=str(tmp_path)).outputs
    weighted = nib.load(split.weighted_file).get_fdata()
    assert len(split.b0_files) == 2 and np.allclose(weighted[..., 0], weighted[..., 1:].mean(axis=3))

    (tmp_path / "weighted.ecclog").write_text(log_entry(np.eye(3)) + 11 * log_entry(TURN))
    join = JoinSeries(weighted_file=split.weighted_file, b0_files=split.b0_files, **gradients)
    joined = join.run(cwd=str(tmp_path)).outputs
    assert np.array_equal(nib.load(joined.dwi_file).dataobj, nib.load(staged.dwi_file).dataobj)
    assert np.loadtxt(joined.bvec_file) == pytest.approx(TURN @ np.loadtxt(staged.bvec_file), abs=1e-5)


def test_each_b0_is_aligned_rigidly_by_flirt(install, tmp_path):
    install(flirt='echo "$@" >> calls; while [ $# -gt 0 ]; do case $1 in -out|-omat) : > $2;; esac; shift; done')
    mean, *b0s = (tmp_path / f"{name}.nii.gz" for name in ("mean", "b0_0", "b0_1"))
    for path in (mean, *b0s):
        path.touch()
    aligned = AlignB0s(b0_files=b0s, mean_file=mean).run(cwd=str(tmp_path)).outputs.b0_files
    assert aligned == [str(tmp_path / f"b0_{number}_flirt.nii.gz") for number in (0, 1)]
    for b0, call in zip(b0s, (tmp_path / "calls").read_text().splitlines(), strict=True):
        assert f"-in {b0} -ref {mean} " in call and "-cost normmi -dof 6" in call


def test_bad_gradients_make_the_scan_unusable(ball, tmp_path):
    np.savetxt(ball["bval_file"], [0, 1000])
    with pytest.raises(UnusableScanError, match="2 b-values for 13 volumes"):
        stage(tmp_path / "node", **ball)


def test_a_blank_volume_makes_the_scan_unusable(ball, tmp_path):
    scan = nib.load(ball["dwi_file"])
    nib.save(nib.Nifti1Image(scan.get_fdata() * (np.arange(13) != 4), scan.affine), tmp_path / "blank.nii")
    with pytest.raises(UnusableScanError, match=r"blank\.nii has next to no signal"):
        stage(tmp_path / "node", **{**ball, "dwi_file": str(tmp_path / "blank.nii")})


@pytest.mark.parametrize("name", ["my work", "a;b", "$(x)", "it's"])
def test_a_work_folder_that_a_shell_would_misread_is_refused(ball, tmp_path, name):
    with pytest.raises(InputError, match="FSL cannot work in"):
        stage(tmp_path / name, **ball)
