"""The papers' study files, and the way from raw scans to a report."""

import tomllib
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import tomli_w

from nipype_adsig.cli import commands
from nipype_adsig.imaging.templates import load_template

pytestmark = pytest.mark.slow

STUDIES = Path(__file__).parents[2] / "workflows"
QUICK = ["--folds", 3, "--repeats", 1, "--inner-folds", 2, "--plugin", "Linear"]


def table(path):
    return pd.read_csv(path, sep="\t")


def smaller(name, folder, **methods):
    study = tomllib.loads((STUDIES / name).read_text())
    (folder / name).write_text(tomli_w.dumps(study | {m: study.get(m, {}) | small for m, small in methods.items()}))
    return folder / name


def test_the_diffusion_papers_study_and_its_vote_as_a_model(tiny_dataset, tmp_path, adsig):
    data, out = tiny_dataset(people=9, classes=("CN", "MCI", "AD")), tmp_path / "out"
    for number in range(9):
        t1w = data.scan(number)
        (folder := t1w.parents[1] / "dwi").mkdir()
        values = nib.load(t1w).get_fdata()
        for param, image in (("fa", values * 0.004), ("md", values[::-1] * 1e-2), ("rd", values[:, ::-1] * 1e-5)):
            name = f"sub-{number:03d}_model-tensor_param-{param}_dwimap.nii.gz"
            nib.save(nib.Nifti1Image(image, np.eye(4)), folder / name)
    small = dict.fromkeys(["sift-bow", "surf-bow"], {"vocabulary-sizes": [6], "keep": [1.0]})  # noqa: RUF024
    options = ["--config", smaller("diffusion-paper.toml", tmp_path, **small), "--roi-image", data.roi, *QUICK]
    assert adsig("run", data.root, out, "group", *options, "--task", "CN-vs-MCI-vs-AD")[0] == 0
    metrics = table(out / "group/metrics.tsv").query("method == 'surf-bow'")
    fused = [["FA+MD+RD", "feature"], ["FA+MD+RD", "decision"]]
    assert metrics[["maps", "fusion"]].to_numpy().tolist() == [["FA", "none"], ["MD", "none"], ["RD", "none"], *fused]
    assert table(out / "group/features.tsv")["hippocampus_left_MD"].between(5e-4, 1.5e-3).all()
    p = table(out / "group/predictions.tsv").pivot(index="participant_id", columns="experiment", values="p_AD")
    voters = [f"sift-bow_{name}" for name in ("FA", "MD", "RD")]
    np.testing.assert_allclose(p["sift-bow_FA+MD+RD_decision"], p[voters].mean(axis=1))
    vote = out / "group/models/sift-bow_FA+MD+RD_decision_CN-vs-MCI-vs-AD.adsig"
    assert adsig("predict", vote, data.root, tmp_path / "new", *QUICK[-2:])[0] == 0
    assert len(table(tmp_path / "new/predictions.tsv")) == 9

    mixed = [
        "--method",
        "sift-bow:FA+MD+T1w",
        "--fusion",
        "feature",
        "histogram",
        "--study",
        "mixed",
        "--task",
        "CN-vs-AD",
    ]
    assert adsig("run", data.root, out, "group", *options, *mixed)[0] == 0
    assert (
        table(out / "group-mixed/metrics.tsv")["experiment"].str.endswith(("T1w_feature", "T1w_histogram")).sum() == 2
    )


def test_the_tau_papers_studies(tiny_dataset, tmp_path, adsig):
    data, template, rng = tiny_dataset(people=6), load_template().slicer[::2, ::2, ::2], np.random.default_rng(0)
    for number in range(6):
        (folder := data.root / f"sub-{number:03d}/pet").mkdir()
        suvr = template.get_fdata() / 6000 * rng.normal(1 + 0.4 * (number % 2), 0.05, template.shape)
        name = f"sub-{number:03d}_trc-18FAV1451_space-MNI152NLin6Asym_desc-suvr_pet.nii"
        nib.save(nib.Nifti1Image(suvr.astype(np.float32), template.affine), folder / name)
        data.scan(number).unlink()
    tiny = {"mode": "trained", "backbone": ["resnet18"], "epochs": 1, "slices": 2, "size": 32}
    for name, methods in (
        ("tau-paper", {"suvr", "radiomics", "clinical", "dlr"}),
        ("tau-backbones", {"dlr", "clinical"}),
    ):
        options = ["--config", smaller(f"{name}.toml", tmp_path, dlr=tiny), "--study", name, "--task", "CN-vs-AD"]
        status, said = adsig("run", data.root, tmp_path / "out", "group", *options, *QUICK, "--columns", "age", "mmse")
        assert status == 0, said
        assert set(table(tmp_path / f"out/group-{name}/metrics.tsv")["method"]) == methods | {"demographics"}


def test_the_demo_goes_from_raw_phantoms_to_a_report_marked_synthetic(tmp_path, adsig, monkeypatch):
    monkeypatch.setattr(commands, "DEMO_PARTICIPANTS", 8)
    small = {"folds": 3, "repeats": 1, "inner_folds": 2, "max_unusable": 0.3, "correct_motion": False, "denoise": False}
    monkeypatch.setattr(commands, "DEMO_STUDY", commands.DEMO_STUDY | small)
    status, said = adsig("demo", tmp_path, "--plugin", "Linear")
    assert status == 0, said
    assert "SYNTHETIC" in said
    assert "<strong>Synthetic.</strong>" in (tmp_path / "results/report.html").read_text()
    assert table(tmp_path / "results/group/metrics.tsv")["synthetic"].all()
    for ending in ["desc-roi_dseg", *(f"model-tensor_param-{param}_dwimap" for param in ("fa", "md", "rd", "ad"))]:
        assert len(list(tmp_path.glob(f"results/sub-*/dwi/sub-*_{ending}.nii.gz"))) == 7
    quality = table(tmp_path / "results/quality.tsv")
    assert quality["status"][0] == "excluded" and "dark slices" in quality["flags"][2]
