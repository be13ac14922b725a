"""An output folder and study.toml of the first format, made from synthetic blocks. They must never be remade."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nipype_adsig.settings import load_settings


@pytest.fixture
def stored(tiny_dataset):
    data = tiny_dataset(people=6)
    shutil.unpack_archive(
        Path(__file__).with_name("stored") / "output-folder-1.tar.gz", data.root.parent, filter="data"
    )
    record = data.root.parent / "out/group/study.toml"
    record.write_text(record.read_text().replace("/data/tiny", str(data.root.parent)))
    return data, data.root.parent / "out", record


def test_the_study_file_gives_the_settings_that_it_was_run_with(stored):
    settings = load_settings(stored[2])
    assert (settings.covariates, settings.head_size, settings.correct_distortion) == ([], "brain", False)
    assert not settings.quick_numerics


def test_the_folder_is_run_again_to_the_same_predictions_and_the_users_files_stay(stored, adsig):
    data, out, record = stored
    before, mine = pd.read_csv(out / "group/predictions.tsv", sep="\t"), out / "group/models/notes.txt"
    mine.write_text("mine")
    status, said = adsig("run", data.root, out, "group", "--config", record, "--plugin", "Linear")
    assert status == 0, said
    np.testing.assert_allclose(pd.read_csv(out / "group/predictions.tsv", sep="\t")["p_AD"], before["p_AD"], atol=0.02)
    assert adsig(*data.arguments(out, "--method", "demographics", "--overwrite"))[0] == 0
    assert len(pd.read_csv(out / "measures.tsv", sep="\t")) == 6
    assert mine.read_text() == "mine" and not list(out.rglob("kept-*")) and not list(out.glob("group/*/sift-bow*"))
