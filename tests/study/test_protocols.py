"""One protocol a study, and what check and the tables at the top say of scans that are left out."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from nipype_adsig.errors import InputError
from nipype_adsig.settings import Settings
from nipype_adsig.study.cohort import assemble_cohort
from nipype_adsig.study.evaluation.task_data import TaskData
from nipype_adsig.study.plan import plan_study
from nipype_adsig.study.records import BATCH, ScanStatus


def dataset(root, runs):
    """``runs`` gives each person's (b-value, voxel size) pairs."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(3, 12))
    for number, own in enumerate(runs):
        (folder := root / f"sub-{number:02d}" / "dwi").mkdir(parents=True)
        for shell, voxel in own:
            stem = folder / f"sub-{number:02d}_acq-b{shell}v{round(10 * voxel)}_dwi"
            nib.save(nib.Nifti1Image(rng.random((9, 9, 9, 13), "f4"), np.diag([voxel] * 3 + [1])), f"{stem}.nii")
            np.savetxt(f"{stem}.bval", [[0] + [shell] * 12])
            np.savetxt(f"{stem}.bvec", np.c_[[0, 0, 0], vectors / np.linalg.norm(vectors, axis=0)])
    rows = "".join(f"sub-{number:02d}\t{('CN', 'AD')[number % 2]}\n" for number in range(len(runs)))
    (root / "participants.tsv").write_text("participant_id\tdiagnosis\n" + rows)
    (root / "dataset_description.json").write_text('{"Name": "runs", "BIDSVersion": "1.10.0"}')
    return root


def planned(tmp_path, runs):
    return plan_study(dataset(tmp_path / "bids", runs), tmp_path / "out", Settings(folds=2, method=["voxels"]))


def cohort_of(plan, monkeypatch, routes=()):
    monkeypatch.setattr("nipype_adsig.study.cohort.refuse_copies", lambda *arguments: None)
    routes = [*routes, *["template"] * len(plan.scans)]
    statuses = [
        ScanStatus(scan=scan, quality={"route": route}) for scan, route in zip(plan.scans, routes, strict=False)
    ]
    return assemble_cohort(plan, statuses)


def test_the_run_that_the_cohort_shares_is_taken_and_a_slightly_larger_voxel_is_the_same(tmp_path, monkeypatch):
    plan = planned(tmp_path, [[(1000, 3), (2000, 2)]] * 3 + [[(2000, 2)]] * 4 + [[(2000, 2.1)]])
    assert len(plan.scans) == 8 and all("b2000" in scan.stem for scan in plan.scans)
    assert cohort_of(plan, monkeypatch).batch_traits == []


def test_a_person_on_another_shell_is_refused_by_name_and_check_says_so(tmp_path, adsig):
    with pytest.raises(InputError, match=r"sub-07 cannot be pooled.* shell 2000, where most have dwi shell 1000"):
        planned(tmp_path, [[(1000, 2)]] * 7 + [[(2000, 2)]])
    status, said = adsig("check", tmp_path / "bids")
    assert status == 2 and "sub-07\n  has dwi shell 2000" in said


def test_a_protocol_that_enough_people_share_is_a_batch(tmp_path, monkeypatch):
    cohort = cohort_of(planned(tmp_path, [[(1000, 2)]] * 7 + [[(2000, 2)]] * 5), monkeypatch)
    data = TaskData(cohort, "CN-vs-AD", cohort.experiments[0])
    assert data.estimator().confounds.site == BATCH
    assert data.columns[BATCH].value_counts().to_dict() == {"dwi shell 1000": 7, "dwi shell 2000": 5}


def test_a_lone_person_on_another_route_is_left_out_by_name(tmp_path, monkeypatch):
    cohort = cohort_of(planned(tmp_path, [[(1000, 2)]] * 12), monkeypatch, ["own T1w", "template, wide search"])
    assert [(e.participant_id, e.kind) for e in cohort.exclusions] == [("sub-00", "protocol")]
    assert len(cohort.members) == 11 and not cohort.batch_traits


def test_check_refuses_what_run_would_and_names_unused_images(tiny_dataset, adsig):
    data = tiny_dataset(people=8)
    data.scan(0).with_name("sub-000_FLAIR.nii.gz").write_bytes(data.scan(0).read_bytes())
    status, said = adsig("check", data.root, "--config", data.config)
    assert status == 0 and "Not used" in said and "sub-000_FLAIR.nii.gz" in said
    for options, cause in [
        (["--covariates", "height"], "no column 'height'"),
        (["--method", "sift-bow:FA"], "needs the map 'FA'"),
        (["--roi", "amygdala"], "has no amygdala"),
        (["--folds", "10"], "10 folds need at least 10"),
        (["--test-column", "site=Z"], "nobody has that value"),
    ]:
        status, said = adsig("check", data.root, "--config", data.config, *options)
        assert status == 2 and cause in said


def test_rejected_and_excluded_scans_stay_listed_after_a_run_for_other_people(tiny_dataset, tmp_path, adsig):
    data, out = tiny_dataset(people=4), tmp_path / "out"
    nib.save(nib.Nifti1Image(np.random.default_rng(0).uniform(1, 9, (44, 16, 24)), np.eye(4)), data.scan(2))
    (tmp_path / "no.txt").write_text("sub-001\n")
    first = ["--exclude", tmp_path / "no.txt", "--participant-label", 0, 1, 2]
    for options in (first, ["--participant-label", 3]):
        assert adsig(*data.arguments(out, *options, level="participant"))[0] == 0
    quality = pd.read_csv(out / "quality.tsv", sep="\t")
    assert quality["status"].tolist() == ["ok", "excluded", "excluded", "ok"] and set(quality["modality"]) == {"T1w"}
    assert pd.read_csv(out / "exclusions.tsv", sep="\t")["kind"].tolist() == ["user", "quality"]
    assert quality["fit"][2] < 0.2 and (out / "sub-002/figures/sub-002_desc-roi_T1w.jpg").exists()
