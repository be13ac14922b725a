import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from nipype_adsig.errors import InputError
from nipype_adsig.simulate.cohort import TRUTH_FOLDER, simulate_cohort

PERSON = "sub-s0p0001"


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    artefacts = ["shading", "drop-outs", "reversed-epi", "phase-difference"]
    return simulate_cohort(tmp_path_factory.mktemp("artefacts"), 1, artefacts=artefacts)


def read(cohort, ending):
    (path,) = cohort.rglob(f"{PERSON}_{ending}.nii.gz")
    sidecar = path.with_name(f"{PERSON}_{ending}.json")
    return nib.load(path).get_fdata(), json.loads(sidecar.read_text()) if sidecar.exists() else None


def test_the_sidecars_and_the_true_field_undo_the_distortion(cohort):
    hertz, shading, b0 = (read(cohort, f"desc-true_{name}")[0] for name in ("fieldmap", "RB1map", "dwiref"))
    bent = (b0 > 300) & (hertz > 30)
    for ending in ("dir-AP_dwi", "dir-PA_epi"):
        data, sidecar = read(cohort, ending)
        voxels = np.indices(hertz.shape, float)
        voxels[1] += hertz * sidecar["TotalReadoutTime"] * {"j": 1, "j-": -1}[sidecar["PhaseEncodingDirection"]]
        undone = ndimage.map_coordinates(data[..., 0], voxels, order=1) * np.gradient(voxels[1], axis=1)
        before, after = (np.corrcoef(image[bent], (b0 * shading)[bent])[0, 1] for image in (data[..., 0], undone))
        assert before < 0.6 and after > 0.9
    assert shading[b0 > 300].min() < 0.5 * np.percentile(shading[b0 > 300], 90)


def test_the_phase_difference_is_the_true_field_wrapped(cohort):
    (phase, sidecar), hertz = read(cohort, "phasediff"), read(cohort, "desc-true_fieldmap")[0]
    expected = 2 * np.pi * hertz * (sidecar["EchoTime2"] - sidecar["EchoTime1"])
    brain = read(cohort, "magnitude1")[0] > 200
    assert np.angle(np.exp(1j * (phase - expected)))[brain].std() < 0.05 and expected[brain].max() > np.pi
    assert [(cohort / name.removeprefix("bids::")).is_file() for name in sidecar["IntendedFor"]] == [True]


def test_the_listed_slices_are_the_dark_ones(cohort):
    listed = pd.read_csv(next((cohort / TRUTH_FOLDER).rglob("*_dropouts.tsv")), sep="\t")
    means = read(cohort, "dir-AP_dwi")[0][20:42, 25:50, 10:45, 1:].mean(axis=(0, 1))
    dark = np.argwhere(means < 0.6 * np.median(means, axis=1, keepdims=True)) + np.array([10, 1])
    assert len(listed) == 6 and sorted(dark.tolist()) == sorted(listed[["slice", "volume"]].to_numpy().tolist())


@pytest.mark.parametrize("options", [{"artefacts": ["ghosts"]}, {"artefacts": ["shading"], "modalities": ["T1w"]}])
def test_artefacts_that_cannot_be_made_are_refused(tmp_path, options):
    with pytest.raises(InputError, match="artefacts"):
        simulate_cohort(tmp_path, 1, **options)
