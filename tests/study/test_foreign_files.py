"""Nothing is deleted or replaced but what we can show that we wrote."""

import errno
import json
import os
import shutil
import time

import pytest

from nipype_adsig import ownership
from nipype_adsig.cli.main import main
from nipype_adsig.files import atomic, file_digest
from nipype_adsig.ownership import ForeignFileError, Ledger
from nipype_adsig.study.planning.folders import WORK_FOLDERS

LOOKALIKES = [
    "notes.txt", ".partial-draft.txt", ".partial-0123abcd/kept.txt", "adsig-0123456789/run.log", "sub-000.html",
    f"{'0' * 64}.json", "sub-000/mine.nii.gz", "report-final.html", "mine_CN-vs-AD.adsig", "sub-9_T1w_status.json",
]  # fmt: skip


def contents(folder):
    return {path: file_digest(path) for path in folder.rglob("*") if path.is_file()}


def plant(*folders):
    planted = [folder / name for folder in folders for name in LOOKALIKES if not (folder / name).exists()]
    for path in planted:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return planted


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 400 * 86400,) * 2)


def intact(planted):
    return all(path.read_text() == "mine" for path in planted)


@pytest.fixture(scope="module")
def finished(tiny_dataset, tmp_path_factory):
    data, out = tiny_dataset(people=6), tmp_path_factory.mktemp("finished")
    assert main(data.arguments(out)) == 0
    return data, out


@pytest.fixture
def again(finished, tmp_path):
    return finished[0], shutil.copytree(finished[1], tmp_path / "out")


@pytest.mark.parametrize("ledgers", [True, False], ids=["with ledgers", "without"])
def test_files_planted_in_every_folder_outlive_a_study_that_is_replaced(again, adsig, ledgers, tmp_path):
    data, out = again
    for file in [] if ledgers else list(out.rglob(".adsig-*.json")):
        file.unlink()
    folders = {path for path in out.rglob("*") if path.is_dir()} | {out / "work" / n for n in (*WORK_FOLDERS, "scans")}
    planted = plant(out, *folders)
    (out / "sub-000/anat/sub-000_desc-roi_dseg.nii.gz").unlink()
    description = json.loads((out / "dataset_description.json").read_text()) | {"License": "CC0"}
    (out / "dataset_description.json").write_text(json.dumps(description))
    (out / ".bidsignore").write_text("mine/\n")
    age(out)
    assert adsig(*data.arguments(out, "--method", "demographics", "sift-bow", "--seed", 1, "--overwrite"))[0] == 0
    assert adsig(*data.arguments(out, "--method", "demographics", "--overwrite"))[0] == 0
    assert intact(planted)
    assert not list(out.glob("group/*/sift-bow*"))
    assert json.loads((out / "dataset_description.json").read_text())["License"] == "CC0"
    assert {"mine/", "/work"} <= set((out / ".bidsignore").read_text().split())


def test_files_planted_beside_a_cached_model_are_not_published(again, adsig):
    data, out = again
    before = sorted(out.glob("group/*/*"))
    planted = plant(*out.glob("work/models/*"))
    assert adsig(*data.arguments(out))[0] == 0
    assert planted and intact(planted) and sorted(out.glob("group/*/*")) == before


def test_a_work_folder_may_hold_the_dataset_but_not_write_into_it(finished, tmp_path, adsig):
    data = finished[0]
    for name, status in (("scans", 0), ("features", 2)):
        dataset = shutil.copytree(data.root, tmp_path / name)
        age(tmp_path)
        before, options = contents(dataset), ["--config", data.config, "--participant-label", "0"]
        assert adsig("run", dataset, tmp_path / "out", "participant", "--work-dir", tmp_path, *options)[0] == status
        assert contents(dataset) == before


@pytest.mark.parametrize("link", ["group", "sub-000", "work/logs"])
def test_a_link_into_the_dataset_is_refused(again, adsig, link):
    data, out = again
    shutil.rmtree(out / link)
    (out / link).symlink_to(data.root / "sub-000")
    status, said = adsig(*data.arguments(out, "--overwrite"))
    assert status == 2 and "lies in the dataset" in said


def test_a_linked_study_folder_stays_a_link_and_keeps_its_other_files(again, adsig, tmp_path):
    data, out = again
    (out / "group").symlink_to((out / "group").rename(tmp_path / "elsewhere"))
    planted = plant(tmp_path / "elsewhere")
    assert adsig(*data.arguments(out))[0] == 0
    assert (out / "group").is_symlink() and intact(planted) and (tmp_path / "elsewhere/metrics.tsv").exists()


@pytest.mark.parametrize(
    "name", ["report.html", "quality.tsv", "group/metrics.tsv", "sub-000/figures/sub-000_desc-roi_T1w.jpg"]
)
def test_an_edited_result_is_refused_or_kept_under_another_name(again, adsig, name):
    data, out = again
    (out / name).write_text("mine")
    (out / "sub-000/anat/sub-000_desc-roi_dseg.nii.gz").unlink()
    status, said = adsig(*data.arguments(out))
    assert status == 2 and f"{out / name} was not written by adsig, or was changed" in said
    assert intact([out / name])
    assert adsig(*data.arguments(out, "--overwrite"))[0] == 0
    assert intact([(out / name).with_name(f"kept-1-{(out / name).name}")]) and (out / name).read_bytes() != b"mine"


def test_predict_removes_only_its_own_pages(finished, tmp_path, adsig):
    data, model = finished[0], finished[1] / "group/models/demographics_CN-vs-AD.adsig"
    options = [model, data.root, tmp_path, "--plugin", "Linear"]
    assert adsig("predict", *options)[0] == 0
    (tmp_path / "sub-notes.html").write_text("mine")
    assert adsig("predict", *options, "--participant-label", "1", "--overwrite")[0] == 0
    assert sorted(page.name for page in tmp_path.glob("sub-*.html")) == ["sub-001.html", "sub-notes.html"]


def test_a_swap_that_is_killed_can_be_repeated(tmp_path, monkeypatch):
    ledger, source = Ledger(tmp_path / "out"), tmp_path / "source"
    made = {tmp_path / "out" / name: source for name in "ab"}
    source.write_text("old")
    ledger.install(made)
    source.write_text("new")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ownership, "copy_file", lambda file, path: shutil.copy(file, path) if path.name == "a" else 1 / 0)
        ledger.install(made)
    ledger.install(made)
    assert [path.read_text() for path in ledger.files()] == ["new", "new"]
    (tmp_path / "out/c").symlink_to("absent")
    with pytest.raises(ForeignFileError):
        ledger.install({tmp_path / "out/c": source})


def test_a_failed_write_names_its_file(tmp_path):
    with pytest.raises(OSError, match=r"/result\.tsv"), atomic(tmp_path / "result.tsv"):
        raise OSError(errno.EFBIG, "File too large")
