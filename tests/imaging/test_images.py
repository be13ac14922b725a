import nibabel as nib
import numpy as np
import pytest

from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.grids import from_ras, to_ras, values
from nipype_adsig.imaging.images import load_image, load_labels, save_image
from nipype_adsig.interfaces.anat import PreprocessT1w

AFFINE = np.diag([2.0, 2.0, 3.0, 1.0])
DATA = np.random.default_rng(0).random((12, 13, 14), np.float32)


def write(folder, data=DATA, sform=AFFINE, qform=None, name="scan.nii.gz"):
    image = nib.Nifti1Image(data, None)
    image.header.set_sform(sform, int(sform is not None))
    image.header.set_qform(qform, int(qform is not None))
    nib.save(image, folder / name)
    return folder / name


def refusal(path, **options):
    with pytest.raises(UnusableScanError) as caught:
        load_image(path, **options)
    assert caught.value.kind == "unreadable"
    assert path.name in caught.value.reason
    assert "\n" not in caught.value.reason
    return caught.value.reason


def test_a_fourth_axis_of_one_is_dropped_and_nans_become_zero(tmp_path):
    data = DATA[..., None].copy()
    data[0, 0, :2, 0] = np.nan, np.inf
    np.testing.assert_array_equal(values(load_image(write(tmp_path, data))), np.nan_to_num(data[..., 0], posinf=0))


def test_a_scaled_series_and_scaled_labels_read_as_nibabel_reads_them(tmp_path):
    series = save_image(nib.Nifti1Image(np.stack([DATA, 2 * DATA], -1), AFFINE, dtype="int16"), tmp_path / "a.nii.gz")
    np.testing.assert_allclose(values(load_image(series, ndim=4)), nib.load(series).get_fdata(), atol=1e-6)
    labels = np.rint(DATA * 54)
    scaled = save_image(nib.Nifti1Image(labels, AFFINE, dtype="int16"), tmp_path / "b.nii")
    assert (nib.load(scaled).get_fdata() != labels).any()
    np.testing.assert_array_equal(values(load_labels(scaled)), labels)


@pytest.mark.parametrize(("sform", "qform"), [(AFFINE, np.eye(4)), (None, AFFINE), (np.diag([0, 0, 0, 1.0]), AFFINE)])
def test_the_sform_is_used_where_it_is_usable_and_else_the_qform(tmp_path, sform, qform):
    np.testing.assert_allclose(load_image(write(tmp_path, sform=sform, qform=qform)).affine, AFFINE)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"qform": np.diag([-2.0, 2, 3, 1])}, "disagree about left and right"),
        ({"sform": None}, "no usable sform or qform"),
        ({"sform": np.diag([0.001, 0.001, 0.001, 1])}, "millimetres"),
        ({"data": DATA[0]}, "2 dimensions"),
        ({"data": np.stack([DATA, DATA], -1)}, "4 dimensions"),
        ({"data": DATA.astype(np.complex64)}, "complex"),
    ],
)
def test_odd_headers_are_refused(tmp_path, options, cause):
    assert cause in refusal(write(tmp_path, **options))


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
@pytest.mark.parametrize("kept", [0, 100, 3000, -4])
def test_a_truncated_file_is_refused(tmp_path, name, kept):
    path = write(tmp_path, name=name)
    path.write_bytes(path.read_bytes()[:kept])
    assert "not a whole NIfTI image" in refusal(path)


def test_a_changed_byte_in_a_gzip_file_is_refused(tmp_path):
    path = write(tmp_path)
    content = bytearray(path.read_bytes())
    content[5000] ^= 1
    path.write_bytes(content)
    assert "not a whole NIfTI image" in refusal(path)


def test_unfetched_content_says_how_to_get_it(tmp_path):
    link, pointer = tmp_path / "link.nii.gz", tmp_path / "pointer.nii.gz"
    link.symlink_to(tmp_path / ".git/annex/objects/MD5E-s1--0.nii.gz")
    pointer.write_text("/annex/objects/MD5E-s1--0.nii.gz\n")
    assert "datalad get" in refusal(link)
    assert "datalad get" in refusal(pointer)
    with pytest.raises(UnusableScanError, match="datalad get"):
        PreprocessT1w(t1w_file=str(link)).run(cwd=str(tmp_path))


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    assert "too large" in refusal(tmp_path / "huge.nii")


@pytest.mark.parametrize("order", [[[2, -1], [0, 1], [1, -1]], [[1, 1], [2, -1], [0, 1]]])
def test_reordering_to_ras_can_be_undone(order):
    stored = nib.Nifti1Image(DATA, AFFINE).as_reoriented(np.array(order))
    np.testing.assert_array_equal(values(to_ras(stored)), DATA)
    np.testing.assert_array_equal(values(from_ras(DATA, stored)), values(stored))


def test_a_saved_image_states_its_units(tmp_path):
    assert nib.load(save_image(nib.Nifti1Image(DATA, AFFINE), tmp_path / "a.nii.gz")).header.get_xyzt_units()[0] == "mm"
