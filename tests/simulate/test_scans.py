from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorModel
from scipy import ndimage

from nipype_adsig.simulate import dwi
from nipype_adsig.simulate.acquisition import Acquisition
from nipype_adsig.simulate.anatomy import FOCUS_MNI, Anatomy
from nipype_adsig.simulate.head import fibre_directions
from nipype_adsig.simulate.people import draw_person
from nipype_adsig.simulate.t1w import render_t1w

HEALTHY = replace(draw_person(1, "CN", 0.0, 1, 0, 0.0), severity=0.0)
ILL = replace(HEALTHY, severity=1.5)


def fit(scan, where):
    bvals, bvecs = (np.loadtxt(scan.tables[name].splitlines()) for name in (".bval", ".bvec"))
    return TensorModel(gradient_table(bvals, bvecs=bvecs.T)).fit(scan.image.get_fdata()[where])


def hippocampus(scan):
    return np.isin(scan.regions.dataobj, [17, 53])


@pytest.fixture(scope="module")
def healthy():
    return dwi.render_dwi(HEALTHY)


@pytest.fixture(scope="module")
def acquisition():
    return Acquisition(HEALTHY, "dwi", dwi.SHAPE, dwi.VOXEL_MM, dwi.CENTRE)


def test_the_foci_lie_in_their_hippocampi_at_any_effect():
    foci = np.array([FOCUS_MNI["left"], FOCUS_MNI["right"]])
    assert Anatomy(0).labels(foci).tolist() == Anatomy(3).labels(foci).tolist() == [17, 53]


def test_left_is_on_the_left(healthy):
    left, right = (
        nib.affines.apply_affine(healthy.regions.affine, np.argwhere(healthy.regions.get_fdata() == label))
        for label in (17, 53)
    )
    assert left[:, 0].max() < right[:, 0].min()


def test_diffusivity_rises_most_at_the_focus(healthy, acquisition):
    near = ndimage.binary_dilation(hippocampus(healthy), iterations=3)
    rise = np.zeros(dwi.SHAPE)
    rise[near] = fit(dwi.render_dwi(ILL), near).md - fit(healthy, near).md
    peak = acquisition.points[ndimage.gaussian_filter(rise, 1).argmax()]
    assert min(np.linalg.norm(peak - focus) for focus in FOCUS_MNI.values()) < 5
    assert rise[hippocampus(healthy)].mean() > 1e-4


def test_tensors_are_those_of_tissue_and_follow_the_fibres(healthy, acquisition):
    assert 0.7e-3 < np.median(fit(healthy, hippocampus(healthy)).md) < 1.0e-3
    white = acquisition.anatomy.paint({"white": 1.0}, acquisition.points, 1.0) > 0.99
    white[np.arange(len(white)) % 5 > 0] = False
    tensors = fit(healthy, white.reshape(dwi.SHAPE))
    assert 0.5 < np.median(tensors.fa) < 0.7
    # The grid is LAS, so FSL's b-vectors follow its voxel axes.
    assert np.linalg.det(healthy.image.affine) < 0
    found = tensors.evecs[..., 0] @ acquisition.to_template.T
    assert np.median(np.abs((found * fibre_directions(acquisition.points[white])).sum(axis=1))) > 0.98


def test_a_site_scales_diffusivity(healthy):
    where = hippocampus(healthy)
    other = dwi.render_dwi(replace(HEALTHY, site=2))
    assert 1.05 < np.median(fit(other, where).md / fit(healthy, where).md) < 1.25


def test_atrophy_turns_hippocampus_into_csf():
    before, after = render_t1w(HEALTHY), render_t1w(ILL)
    lost = hippocampus(before) & ~hippocampus(after)
    assert 0.1 < lost.sum() / hippocampus(before).sum() < 0.35
    assert after.image.get_fdata()[lost].mean() < 0.7 * before.image.get_fdata()[lost].mean()
    amygdala = [np.isin(scan.regions.dataobj, [18, 54]) for scan in (before, after)]
    assert amygdala[0].any() and np.array_equal(*amygdala)
