"""``adsig run`` from end to end, on tiny scans that share a space."""

import shutil
import tomllib

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from nipype_adsig.cli.main import main
from nipype_adsig.files import file_digest

SCORES = ["balanced_accuracy", "accuracy", "sensitivity", "specificity", "auc"]


def table(path):
    return pd.read_csv(path, sep="\t")


def contents(folder):
    return {path: file_digest(path) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tiny_dataset, tmp_path_factory):
    data, out = tiny_dataset(people=18, classes=("CN", "MCI", "AD")), tmp_path_factory.mktemp("finished")
    before = contents(data.root)
    assert main(data.arguments(out, "--repeats", 2)) == 0
    assert contents(data.root) == before
    return data, out


@pytest.fixture
def again(finished, tmp_path):
    return finished[0], shutil.copytree(finished[1], tmp_path / "out")


def test_outputs_follow_the_documented_layout(finished):
    _, out = finished
    for name in ["dataset_description.json", "quality.tsv", "sub-000/anat/sub-000_desc-roi_dseg.nii.gz"]:
        assert (out / name).is_file()
    assert list(table(out / "exclusions.tsv")) == ["participant_id", "session_id", "file", "kind", "reason"]
    metrics, predictions = table(out / "group/metrics.tsv"), table(out / "group/predictions.tsv")
    scores = [score + end for score in SCORES for end in ("", "_sd", "_low", "_high")]
    assert list(metrics) == [
        "experiment",
        "method",
        "maps",
        "fusion",
        "task",
        "validation",
        "n",
        *scores,
        "brier",
        "synthetic",
    ]
    assert metrics.groupby("task")["n"].first().sort_values().tolist() == [12, 12, 12, 18, 18]
    models = {f"{row.experiment}_{row.task}.adsig" for row in metrics.itertuples()}
    assert {path.name for path in (out / "group/models").glob("*.adsig")} == models
    assert (predictions.groupby(["experiment", "task", "participant_id"]).size() == 2).all()
    assert (predictions.groupby(["task", "repeat", "participant_id"])["fold"].nunique() == 1).all()
    np.testing.assert_allclose(predictions.filter(like="p_").sum(axis=1), 1)
    assert not list(out.rglob(".partial-*"))


@pytest.mark.parametrize("desc", ["words", "keypoints"])
def test_the_planted_change_is_found_and_explained(finished, desc):
    _, out = finished
    assert table(out / "group/metrics.tsv").set_index(["experiment", "task"])["auc"]["sift-bow_T1w", "CN-vs-AD"] > 0.8
    image = nib.load(out / f"group/explanations/sift-bow_T1w_CN-vs-AD_desc-{desc}_statmap.nii.gz")
    peak = nib.affines.apply_affine(image.affine, np.unravel_index(image.get_fdata().argmax(), image.shape))
    assert np.linalg.norm(peak - (10, 8, 12)) < 8


def test_the_report_is_one_self_contained_page(finished):
    page = (finished[1] / "report.html").read_text()
    assert page.count("<img") == page.count('src="data:image/') == 2 + 5 + 5  # Scores and flow; curves; words.
    assert "http" not in page.replace("base64,", " ").split("<img")[0]
    for text in ["Research use only", "stratified 3-fold", "Lowe DG", "demographics"]:
        assert text in page
    assert "[@" not in page


def test_a_rerun_from_the_study_file_recomputes_nothing(again, adsig):
    data, out = again
    kept = [*out.glob("sub-*/anat/*"), *out.glob("work/features/*")]
    stamps, before = [path.stat().st_mtime_ns for path in kept], (out / "group/predictions.tsv").read_bytes()
    status, said = adsig("run", data.root, out, "group", "--config", out / "group/study.toml", "--plugin", "Linear")
    assert status == 0
    assert "AUC (95%)" in said
    assert f"Report: {out / 'report.html'}" in said
    assert [path.stat().st_mtime_ns for path in kept] == stamps
    assert (out / "group/predictions.tsv").read_bytes() == before
    assert "scikit-learn" in tomllib.loads((out / "group/study.toml").read_text())["provenance"]["versions"]


def test_a_finished_study_is_replaced_only_on_request_and_then_wholly(again, adsig):
    data, out = again
    other = data.arguments(out, "--task", "CN-vs-AD")
    status, said = adsig(*other)
    assert status == 2
    assert "finished study with another repeats, task" in said
    before = contents(out / "group")
    assert adsig(*other, "--study", "two")[0] == 0
    assert (out / "report-two.html").exists()
    assert adsig(*data.arguments(out, level="participant"))[0] == 0
    assert contents(out / "group") == before
    assert "Scores by task" in (out / "report.html").read_text()
    assert adsig(*other, "--overwrite")[0] == 0
    assert len(list((out / "group/models").iterdir())) == 4  # Two models, each with its list of people.


def test_unusable_and_unlabelled_people_are_listed_and_too_many_stop_the_study(tiny_dataset, tmp_path, adsig):
    data = tiny_dataset(people=14)
    data.scan(0).write_bytes(data.scan(0).read_bytes()[:2000])
    people = table(data.root / "participants.tsv")
    people.loc[1, "diagnosis"], people.loc[14, ["participant_id", "diagnosis"]] = None, ("=<script>", "AD")
    people.to_csv(data.root / "participants.tsv", sep="\t", index=False)
    (tmp_path / "no.txt").write_text("sub-003\n")
    assert adsig(*data.arguments(tmp_path / "a", "--exclude", tmp_path / "no.txt"))[0] == 0
    kinds = table(tmp_path / "a/exclusions.tsv").set_index("participant_id")["kind"].to_dict()
    assert kinds == {"sub-000": "unreadable", "sub-001": "no-label", "sub-003": "user", "'=<script>": "no-scan"}
    assert set(table(tmp_path / "a/group/metrics.tsv")["n"]) == {11}
    assert "<script>" not in (tmp_path / "a/report.html").read_text()

    nib.save(nib.Nifti1Image(np.random.default_rng(0).uniform(1, 9, (44, 16, 24)), np.eye(4)), data.scan(2))
    status, said = adsig(*data.arguments(tmp_path / "b"))
    assert status == 2
    assert "remove 2 of 7 people with CN" in said
    assert "quality" in set(table(tmp_path / "b/exclusions.tsv")["kind"])
    assert not (tmp_path / "b/group").exists()
    assert adsig(*data.arguments(tmp_path / "b", "--max-unusable", 0.3))[0] == 0


def test_the_same_scan_under_two_ids_is_refused_however_it_is_stored(tiny_dataset, tmp_path, adsig):
    data = tiny_dataset(people=6)
    nib.save(nib.load(data.scan(0)).as_reoriented([[1, -1], [0, 1], [2, 1]]), data.scan(2))
    status, said = adsig(*data.arguments(tmp_path))
    assert status == 2
    assert "the same scan under two ids" in said


def test_one_session_a_person_unless_all_are_asked_for(tiny_dataset, tmp_path, adsig):
    data, later = tiny_dataset(people=8), tiny_dataset(people=8, seed=1)
    for number in range(8):
        name, scans = f"sub-{number:03d}", {"ses-2": data.scan(number), "ses-10": later.scan(number)}
        for session, scan in scans.items():
            (data.root / name / session / "anat").mkdir(parents=True)
            scan.rename(data.root / name / session / "anat" / f"{name}_{session}_T1w.nii.gz")
    (data.root / "sub-000/ses-2/anat/sub-000_ses-2_T1w.nii.gz").write_text("broken")
    assert adsig(*data.arguments(tmp_path))[0] == 0
    first = table(tmp_path / "group/predictions.tsv").groupby("participant_id")["session_id"].unique().map(list)
    assert first.tolist() == [["ses-10"]] + [["ses-2"]] * 7
    assert adsig(*data.arguments(tmp_path, "--sessions", "all", "--overwrite"))[0] == 0
    every = table(tmp_path / "group/predictions.tsv").groupby("participant_id")[["session_id", "fold"]].nunique()
    assert every.to_dict("list") == {"session_id": [1] + [2] * 7, "fold": [1] * 8}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--folds", "10"], "class CN has 6 people, and 10 folds need at least 10; use --folds 6"),
        (["--folds", "many"], "--folds: input should be a valid integer"),
        (["--method", "sift"], "no method is named 'sift'"),
        (["--method", "sift-bow:FA"], "needs the map 'FA', but the labelled people have T1w"),
        (["--roi", "amygdala"], "roi.nii.gz has no amygdala"),
        (["--covariates", "height"], "no column 'height' (--covariates)"),
        (["--covariates", "Diagnosis"], "holds the diagnoses"),
        (["--method", "clinical", "--columns", "diagnosis"], "holds the diagnoses"),
        (["--labels", "absent.csv"], "absent.csv: No such file"),
        (["--participant-label", "77"], "no scan of 77"),
        (["--test-column", "site=Z"], "nobody has that value"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(finished, tmp_path, adsig, options, cause):
    status, said = adsig(*finished[0].arguments(tmp_path / "out", *options))
    assert (status, len(said.splitlines())) == (2, 1)
    assert cause in said
    assert not (tmp_path / "out").exists()


def test_the_dataset_and_other_peoples_folders_are_no_place_for_outputs(finished, tiny_dataset, adsig):
    data = finished[0]
    assert "lies in the dataset" in adsig(*data.arguments(data.root / "results"))[1]
    assert "holds another dataset" in adsig(*data.arguments(tiny_dataset(people=1).root))[1]


def test_check_lists_every_problem_at_once(tiny_dataset, adsig):
    data = tiny_dataset(people=8)
    assert adsig("check", data.root)[0] == 0
    data.scan(0).write_bytes(data.scan(0).read_bytes()[:2000])
    data.scan(1).with_name("sub-001_T1w.json").write_text("{")
    (data.root / "sub-002/dwi").mkdir()
    nib.save(nib.Nifti1Image(np.ones((4, 4, 4, 7)), np.eye(4)), data.root / "sub-002/dwi/sub-002_dwi.nii.gz")
    link = data.scan(3)
    link.unlink()
    link.symlink_to("../../.git/annex/objects/absent")
    status, said = adsig("check", data.root)
    assert status == 2
    for line in [
        "sub-000_T1w.nii.gz is not a whole",
        "not valid JSON",
        "no .bval or .bvec",
        "datalad get",
        "4 problems",
    ]:
        assert line in said
    assert "AD: 4 people, 2 with a sound scan" in said


def test_a_finished_studys_regions_and_the_users_inputs_are_not_written_over(again, adsig):
    data, out = again
    other = data.arguments(out, "--roi-image", shutil.copy(data.roi, out.parent), level="participant")
    assert "whose maps and regions this run would replace" in adsig(*other)[1]
    assert (
        "is an output that this run would replace"
        in adsig(*data.arguments(out, "--exclude", out / "exclusions.tsv"))[1]
    )
