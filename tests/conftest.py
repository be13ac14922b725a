import os
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from hypothesis import settings
from scipy import ndimage

os.environ["NIPYPE_NO_ET"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans and tables."""
    if "ADSIG_TEST_DATA" not in os.environ:
        pytest.skip("ADSIG_TEST_DATA is not set")
    folder = Path(os.environ["ADSIG_TEST_DATA"]).resolve()
    assert folder.is_dir(), f"ADSIG_TEST_DATA names no folder: {folder}"
    return folder


@dataclass
class TinyDataset:
    root: Path
    roi: Path
    config: Path

    def arguments(self, out_dir, *more, level="group"):
        """For ``adsig``: a small, quick study; ``more`` may override any of it."""
        return ["run", str(self.root), str(out_dir), level, "--config", str(self.config), *map(str, more)]

    def scan(self, number):
        return sorted(self.root.glob(f"sub-*{number:03d}/**/*_T1w.nii.gz"))[0]


TINY_STUDY = """method = ["sift-bow"]
folds = 3
repeats = 1
inner-folds = 2
plugin = "Linear"
roi-image = "roi.nii.gz"

[sift-bow]
vocabularies = 1
vocabulary-sizes = [8]
keep = [1.0]
"""


def make_tiny_dataset(folder, people=12, classes=("CN", "AD"), effect=1.0, seed=0, prefix=""):
    """Textured T1 blocks in one space. With each class more dark spots lie around voxel (10, 8, 12)."""
    rng, root = np.random.default_rng(seed), folder / "bids"
    root.mkdir(parents=True)
    (root / "dataset_description.json").write_text('{"Name": "tiny", "BIDSVersion": "1.10.0"}')
    labels = np.zeros((44, 16, 24), np.int16)
    labels[7:15, 6:10, 9:15], labels[29:37, 6:10, 9:15] = 17, 53
    nib.save(nib.Nifti1Image(labels, np.eye(4)), folder / "roi.nii.gz")
    rows = ["participant_id\tdiagnosis\tage\tsex\tsite\tmmse"]
    for number in range(people):
        name, stage = f"sub-{prefix}{number:03d}", number % len(classes)
        texture = ndimage.gaussian_filter(rng.normal(size=labels.shape), 2.0)
        spots = ndimage.gaussian_filter(rng.normal(size=labels.shape), 0.9)
        near = np.linalg.norm(np.moveaxis(np.indices(labels.shape), 0, -1) - (10, 8, 12), axis=-1) < 8
        image = 100 + 12 * texture / texture.std() - effect * stage * near * (15 + 25 * (spots > spots.std()))
        (root / name / "anat").mkdir(parents=True)
        volume = nib.Nifti1Image(np.maximum(image, 1).astype(np.float32), np.eye(4))
        nib.save(volume, root / name / "anat" / f"{name}_T1w.nii.gz")
        age, sex, site = 60 + rng.integers(25), rng.choice(["F", "M"]), "AB"[number // len(classes) % 2]
        rows.append(f"{name}\t{classes[stage]}\t{age}\t{sex}\t{site}\t{30 - rng.integers(4) - 3 * effect * stage}")
    (root / "participants.tsv").write_text("\n".join(rows) + "\n")
    (folder / "study.toml").write_text(TINY_STUDY)
    return TinyDataset(root, folder / "roi.nii.gz", folder / "study.toml")


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory):
    """A factory of fresh datasets, with the arguments of ``make_tiny_dataset``."""
    return lambda **options: make_tiny_dataset(tmp_path_factory.mktemp("tiny"), **options)


@pytest.fixture
def adsig(capsys):
    """Run the command in this process; returns its status and everything that it printed."""
    from nipype_adsig.cli.main import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return status, captured.out + captured.err

    return run
