import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from bids import BIDSLayout

from nipype_adsig.errors import InputError
from nipype_adsig.files import file_digest, read_json
from nipype_adsig.simulate.cohort import simulate_cohort

SETTINGS = {"participants": 3, "modalities": ("T1w", "dwi"), "sites": 2, "seed": 7}


def contents(folder):
    return {path.relative_to(folder): file_digest(path) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return simulate_cohort(tmp_path_factory.mktemp("phantom") / "with space", **SETTINGS)


def test_it_is_a_bids_dataset_marked_synthetic(cohort):
    table = pd.read_csv(cohort / "participants.tsv", sep="\t")
    assert list(table) == ["participant_id", "diagnosis", "age", "sex", "education", "mmse", "site"]
    layout = BIDSLayout(cohort, validate=True)
    assert [f"sub-{label}" for label in sorted(layout.get_subjects())] == list(table.participant_id)
    assert len(layout.get(suffix=["T1w", "dwi"], extension=[".nii.gz", ".bval", ".bvec", ".json"])) == 18
    (generator,) = read_json(cohort / "dataset_description.json")["GeneratedBy"]
    assert generator["Name"] == "nipype_adsig.simulate"
    assert generator["Settings"]["seed"] == 7


def test_every_scan_has_its_truth_on_its_grid(cohort):
    scans = sorted(cohort.glob("sub-*/*/*.nii.gz"))
    assert len(scans) == 6
    for path in scans:
        (truth_file,) = (cohort / "derivatives/truth" / path.parent.relative_to(cohort)).iterdir()
        scan, truth = nib.load(path), nib.load(truth_file)
        assert truth.shape == scan.shape[:3] and np.array_equal(truth.affine, scan.affine)
        assert np.unique(truth.dataobj).tolist() == [0, 17, 18, 53, 54]


def test_an_interrupted_run_resumes_to_the_same_bytes_on_more_threads(cohort, tmp_path):
    copy = shutil.copytree(cohort, tmp_path / "copy")
    kept, *missing = sorted(copy.glob("sub-*/dwi/*.nii.gz"))
    written = kept.stat().st_mtime_ns
    for path in [*missing, copy / "participants.tsv"]:
        path.unlink()
    missing[0].with_name(f".partial-0123abcd-{missing[0].name}").write_text("cut short")
    calls = []
    simulate_cohort(copy, **SETTINGS, nprocs=2, progress=lambda: calls.append(1))
    assert contents(copy) == contents(cohort)
    assert kept.stat().st_mtime_ns == written
    assert len(calls) == 3


def test_other_settings_are_refused_and_nothing_changes(cohort):
    before = contents(cohort)
    with pytest.raises(InputError, match="no simulation with these settings"):
        simulate_cohort(cohort, **SETTINGS, effect=2)
    assert contents(cohort) == before


def test_a_folder_in_use_or_a_file_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is not empty"):
        simulate_cohort(tmp_path)
    with pytest.raises(InputError, match=r"notes\.txt cannot hold"):
        simulate_cohort(tmp_path / "notes.txt")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"participants": 0}, "participants"),
        ({"participants": 10**9}, "participants"),
        ({"modalities": ["bold"]}, "modalities"),
        ({"modalities": []}, "modalities"),
        ({"effect": -1}, "effect"),
        ({"effect": float("nan")}, "effect"),
        ({"sites": 0}, "sites"),
        ({"seed": -1}, "seed"),
        ({"sites": 2, "site_bias": 1.5}, "site bias"),
        ({"site_bias": 0.5}, "2 sites"),
    ],
)
def test_impossible_settings_are_refused_before_writing(tmp_path, setting, named):
    with pytest.raises(InputError, match=named):
        simulate_cohort(tmp_path / "new", **setting)
    assert not (tmp_path / "new").exists()
