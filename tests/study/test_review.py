"""review.html in a real browser, and what later runs make of decisions.tsv."""

import gzip
import os
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from nipype_adsig import Study
from nipype_adsig.cli.main import main
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.overruling import REGIONS, SERIES, overruling, refuse
from nipype_adsig.imaging.quality import first_passing

SITE = "<b>A</b></script><img src=x>"
REASON = '=ghosts, "bad" </script><img src=x>'
NOISY, BLANK = "sub-002_T1w.nii.gz", "sub-005_T1w.nii.gz"


def change(file, how):
    image = nib.load(file)
    nib.save(nib.Nifti1Image(how(image.get_fdata(dtype=np.float32)), image.affine), file)


def table(path, index):
    return pd.read_csv(path, sep="\t", index_col=index, keep_default_na=False)


def studied(out):
    return set(table(out / "group/predictions.tsv", "participant_id").index)


@pytest.fixture(scope="module")
def finished(tiny_dataset, tmp_path_factory):
    """One scan fails the gate with its regions in place, and one has nothing where they lie."""
    data, out = tiny_dataset(people=14), tmp_path_factory.mktemp("reviewed")
    change(data.scan(2), lambda voxels: voxels + np.random.default_rng(0).normal(0, 60, voxels.shape).astype("f4"))
    change(data.scan(5), lambda voxels: voxels * (np.arange(24) < 4).astype("f4"))
    people = data.root / "participants.tsv"
    people.write_text(people.read_text().replace("\tA\t", f"\t{SITE}\t"))
    assert main(data.arguments(out)) == 0
    return data, out


@pytest.fixture
def copied(finished, tmp_path):
    return finished[0], shutil.copytree(finished[1], tmp_path / "copy #1")


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which(os.environ.get("ADSIG_TEST_BROWSER", "chromium"))):
        assert "ADSIG_TEST_BROWSER" not in os.environ
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, copied):
    """Offline. No script may fail, and nothing be missing or asked for outside the folder."""
    page, faults, asked = browser.new_context(offline=True).new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.context.close()
    assert not faults
    assert asked and all(url.startswith((f"{copied[1].as_uri()}/", "data:", "blob:")) for url in asked)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    return page.inner_text("#name")


def listed(page):
    return page.locator("#list li").all_text_contents()


def save(page, out):
    with page.expect_download() as download:
        press(page, "s")
    download.value.save_as(out / download.value.suggested_filename)


def test_scans_are_reviewed_by_keyboard_and_the_next_run_obeys(copied, page, adsig):
    data, out = copied
    earlier = (out / "group/predictions.tsv").read_bytes()
    page.goto((out / "review.html").as_uri())
    assert listed(page)[:2] == [BLANK, NOISY]
    assert "cannot overrule" in page.inner_text("#remarks")
    assert press(page, "a") == NOISY and "Accepting overrules" in page.inner_text("#remarks")
    page.wait_for_function("['picture', 'outlines'].every(id => document.getElementById(id).naturalWidth > 0)")
    press(page, "o")
    assert page.is_visible("#picture") and not page.is_visible("#outlines")
    typed = press(page, "a", "r")
    page.keyboard.type(REASON)
    moved, undone = press(page, "Enter"), press(page, "1")
    assert press(page, "a", "ArrowLeft", "u") == undone

    page.reload()
    assert page.inner_text("#progress") == "2 accepted, 2 rejected, 10 undecided" and press(page) == undone
    save(page, out)
    saved = (out / "decisions.tsv").read_bytes()
    assert table(out / "decisions.tsv", "file").loc[typed, "reason"] == f"'{REASON}"

    status, said = adsig(*data.arguments(out))
    assert status == 0 and "2 accepted, 2 rejected" in said
    quality = table(out / "quality.tsv", "file")
    assert quality.loc[[BLANK, NOISY, typed, moved], "status"].tolist() == ["excluded", "ok", "excluded", "excluded"]
    assert quality.loc[typed, "reason"] == f"rejected in review: {REASON}"
    assert "accepted against the quality gate" in quality.loc[NOISY, "flags"]
    assert studied(out) == {name[:7] for name in quality.index if name not in (BLANK, typed, moved)}
    assert (out / "work/previous/group/predictions.tsv").read_bytes() == earlier
    assert (out / "decisions.tsv").read_bytes() == saved

    page.goto((out / "report.html").as_uri())
    assert "2 accepted (1 against the quality gate, 1 unusable all the same), 2 rejected" in page.text_content("body")
    page.evaluate("localStorage.clear()")
    page.goto((out / "review.html").as_uri())
    page.select_option("#decision", "rejected")
    assert listed(page) == [typed, moved] and page.inner_text("#verdict") == f"rejected: {REASON}"
    save(page, out)
    assert (out / "decisions.tsv").read_bytes() == saved


def test_the_page_sorts_and_filters_and_holds_no_diagnosis(copied, page):
    out = copied[1]
    page.goto((out / "review.html").as_uri())
    quality = pd.read_csv(out / "quality.tsv", sep="\t", index_col="file")
    page.select_option("#sort", "fit")
    page.check("#reverse")
    assert listed(page) == quality["fit"].sort_values(ascending=False).index.tolist()
    page.select_option("#measure", "fit")
    page.fill("#most", "0.2")
    assert listed(page) == [NOISY]
    page.select_option("#measure", "")
    page.select_option("#site", SITE)
    page.select_option("#status", "ok")
    assert sorted(int(name[4:7]) for name in listed(page)) == [0, 1, 4, 8, 9, 12, 13]
    assert SITE in page.inner_text("#measures")
    assert not [word for word in ("AD", "CN", "diagnos") if word in (out / "review.html").read_text()]


def test_a_typed_decision_holds_until_the_scan_changes(tiny_dataset, tmp_path):
    data, out = tiny_dataset(people=2), tmp_path / "out"
    study = Study(data.root, out, data.config)
    out.mkdir()
    (out / "decisions.tsv").write_text("File\tDecision\tReason\r\nsub-001_T1w\tReject\r\nsub-000_T1w.nii.gz\r\n")

    def excluded():
        return study.preprocess(progress=False).quality.query("status != 'ok'")["participant_id"].tolist()

    assert excluded() == ["sub-001"]
    assert study.check().unused == [(data.scan(1), "decisions.tsv rejects it")]
    data.scan(1).write_bytes(gzip.compress(gzip.decompress(data.scan(1).read_bytes()), 9))
    assert excluded() == ["sub-001"]
    change(data.scan(1), lambda voxels: voxels + 1)
    assert excluded() == excluded() == []
    assert "To review again: sub-001_T1w.nii.gz" in study.check().notes
    (out / "decisions.tsv").write_text("file,decision,reason\nsub-001_T1w,reject,still bad\n")
    assert excluded() == ["sub-001"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("sub-001_T1w.nii.gz\tmaybe", "line 2: the decision is 'maybe'"),
        ("sub-001_T1w.nii.gz reject", "line 2: put a tab between"),
        ("sub-001_dwi.nii.gz\treject", "line 2: 'sub-001_dwi.nii.gz' matches no scan"),
        ("sub-001\treject\nsub-001_T1w.nii.gz\taccept", "line 2 would reject sub-001_T1w.nii.gz, and line 3"),
    ],
)
def test_a_slip_in_the_file_is_named(finished, tmp_path, adsig, rows, message):
    (tmp_path / "decisions.tsv").write_text(f"file\tdecision\treason\n{rows}\n")
    status, said = adsig(*finished[0].arguments(tmp_path))
    assert status != 0 and message in said


def test_predictions_follow_a_review_without_overwrite(finished, tmp_path, adsig):
    model = finished[1] / "group/models/sift-bow_T1w_CN-vs-AD.adsig"
    command = ["predict", model, finished[0].root, tmp_path, "--plugin", "Linear", "--participant-label", 0, 1, 2]
    assert adsig(*command)[0] == 0
    (tmp_path / "decisions.tsv").write_text(f"file\tdecision\n{NOISY}\taccept\nsub-001\treject\nsub-009\treject\n")
    assert adsig(*command)[0] == 0
    assert table(tmp_path / "predictions.tsv", "participant_id").index.tolist() == ["sub-000", "sub-002"]
    assert table(tmp_path / "work/previous/predictions.tsv", "participant_id").index.tolist() == ["sub-000", "sub-001"]
    (tmp_path / "decisions.tsv").unlink()
    assert adsig(*command)[0] == 0
    assert table(tmp_path / "predictions.tsv", "participant_id").index.tolist() == ["sub-000", "sub-001"]


def test_an_acceptance_takes_the_route_that_was_shown_and_overrules_one_gate():
    def failing(kind):
        return lambda route: refuse(REGIONS, UnusableScanError(kind, route)) or route

    routes = {"first": failing("quality"), "shown": failing("coverage")}
    with overruling(REGIONS):
        assert first_passing(routes) == "shown"
        assert first_passing(routes | {"sound": str}) == "sound"
    with overruling(SERIES), pytest.raises(UnusableScanError, match="shown"):
        first_passing(routes)
