import os

import nibabel as nib
import numpy as np
import pytest

from nipype_adsig.simulate.dwi import gradient_table
from nipype_adsig.workflows.fsl.installation import PROGRAMS


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Sets up a stand-in for FSL, whose programs are the given shell scripts, and nothing else on PATH."""

    def install(version="6.0.7:abc123", programs=PROGRAMS, **scripts):
        folder = tmp_path / "fsl"
        for name in ("bin", "etc", "data/first/models_336_bin", "data/standard"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "etc/fslversion").write_text(version + "\n")
        (folder / "data/standard/MNI152_T1_1mm.nii.gz").touch()
        for name, script in {**dict.fromkeys(programs, ""), **scripts}.items():
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / "bin" / name).chmod(0o755)
        monkeypatch.setenv("FSLDIR", str(folder))
        monkeypatch.setenv("PATH", str(folder / "bin"))
        return folder

    return install


@pytest.fixture
def no_fsl(monkeypatch):
    monkeypatch.delenv("FSLDIR", raising=False)


@pytest.fixture
def real_fsl():
    if not os.environ.get("FSLDIR"):
        pytest.skip("FSLDIR is not set")


@pytest.fixture
def ball(tmp_path):
    """A small diffusion scan of a ball, stored RAS with its b0 last, in a folder with an awkward name."""
    bvals, bvecs = (values[::-1] for values in gradient_table())
    inside = np.linalg.norm(np.indices((30, 32, 28)).T - [15, 16, 14], axis=-1).T < 12
    data = inside[..., None] * 1000 * np.exp(-bvals * (0.8e-3 + 0.1e-3 * bvecs[:, 0] ** 2))
    data += np.random.default_rng(0).uniform(0, 20, data.shape)
    folder = tmp_path / "my scans (1)"
    folder.mkdir()
    files = {f"{role}_file": str(folder / f"a b.{end}") for role, end in ENDINGS.items()}
    nib.save(nib.Nifti1Image(data.astype(np.float32), np.diag([5.0, 5, 5, 1])), files["dwi_file"])
    np.savetxt(files["bval_file"], bvals)
    np.savetxt(files["bvec_file"], 2 * bvecs)
    return files


ENDINGS = {"dwi": "nii", "bval": "bval", "bvec": "bvec"}
