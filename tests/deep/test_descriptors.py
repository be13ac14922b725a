import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sklearn.metrics import silhouette_score

from nipype_adsig.descriptors.axial import axial_slices
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.descriptors.tissues import cluster_levels, grey_levels, segment_tissues, silhouette
from nipype_adsig.interfaces.deep import SegmentTissues

MNI_2MM = nib.affines.from_matvec(np.diag([-2.0, 2, 2]), [90, -126, -72])


def scan_of(folder, values, affine, name="SUVR", from_template=None):
    nib.save(nib.Nifti1Image(values.astype(np.float32), affine), folder / "map.nii")
    if from_template is not None:
        np.savetxt(folder / "affine.txt", from_template)
    affine_file = None if from_template is None else str(folder / "affine.txt")
    return ScanImages({name: str(folder / "map.nii")}, "", affine_file=affine_file)


def test_91_slices_are_the_standard_grids_own_padded_square(tmp_path):
    suvr = np.random.default_rng(0).uniform(0, 4, (91, 109, 91))
    slices = axial_slices(scan_of(tmp_path, suvr, MNI_2MM), "SUVR", 91, 224, window=3.0)
    expected = np.pad(255 * np.minimum(suvr / 3, 1)[::-1, ::-1].T, [(0, 0), (0, 0), (9, 9)])
    assert slices.dtype == np.uint8 and np.abs(slices - expected).max() < 0.51


def test_a_tilted_head_gives_the_upright_ones_slices(tmp_path):
    values = ndimage.gaussian_filter(np.random.default_rng(0).uniform(0, 1, (91, 109, 91)), 1)
    upright = axial_slices(scan_of(tmp_path, values, MNI_2MM, "FA"), "FA", 8, 40, 1.0)
    pose = nib.affines.from_matvec(Rotation.from_euler("xz", [20, 10], degrees=True).as_matrix(), [5, 30, -12])
    tilted = axial_slices(scan_of(tmp_path, values, pose @ MNI_2MM, "FA", pose), "FA", 8, 40, 1.0)
    assert upright.shape == (8, 40, 40) and np.abs(tilted.astype(int) - upright).max() <= 1


def test_a_slab_is_cut_in_its_own_plane(tmp_path):
    slab = np.broadcast_to(np.arange(10.0)[:, None], (176, 10, 176))
    slices = axial_slices(scan_of(tmp_path, slab, np.eye(4), "T1w"), "T1w", 10, 64, 25.5)
    assert np.median(slices, axis=(1, 2)).tolist() == list(range(0, 100, 10))


def tissues():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 900, p=[0.1, 0.3, 0.6])
    return truth, np.clip(np.array([0.12, 0.5, 0.85])[truth] + rng.normal(0, 0.03, 900), 0, 1)


def test_three_tissues_are_found_darkest_first_at_the_elbow():
    truth, values = tissues()
    shades, histogram = segment_tissues(values)
    assert np.array_equal(shades, np.array([0, 128, 255])[truth])
    two, three, four = (cluster_levels(histogram, k)[1] for k in (2, 3, 4))
    assert two - three > 10 * (three - four) > 0


@pytest.mark.parametrize("k", [2, 3, 7])
def test_the_silhouette_is_scikit_learns(k):
    grey, histogram = grey_levels(tissues()[1])
    clusters = cluster_levels(histogram, k)[0]
    assert silhouette(histogram, clusters) == pytest.approx(silhouette_score(grey[:, None] * 1.0, clusters[grey]))


def test_a_flat_image_is_one_cluster():
    shades, histogram = segment_tissues(np.full((2, 4, 4), 0.5))
    assert not shades.any() and silhouette(histogram, cluster_levels(histogram, 3)[0]) == 0


def test_the_interface_filters_specks_and_segments(tmp_path):
    truth = np.broadcast_to(np.arange(18)[:, None, None] // 6, (18, 3, 12))
    values = 40.0 + 300 * truth
    values[2, 1, 5] = 5000
    scan = scan_of(tmp_path, values, np.eye(4))
    outputs = SegmentTissues(in_file=scan.map_files["SUVR"]).run(cwd=str(tmp_path)).outputs
    assert np.array_equal(nib.load(outputs.out_file).dataobj, truth) and outputs.silhouette == 1
