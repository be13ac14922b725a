"""How well runs of opposite polarity agree once corrected, against PyHySCO.

PyHySCO is under the GPL, so it is run as a program from a folder of its own. It needs torch:

    pip install --no-deps --target FOLDER PyHySCO==0.0.4
    python benchmarks/preprocessing/distortion.py FOLDER

Both methods get the same runs, cleaned and with the motion within each undone, and see only their b0 images.
The maps are thus the harder test: a field that merely fits the noise of two b0 images does not make them agree.
PyHySCO interpolates linearly, whose blur by itself makes noisy maps agree,
so the verdict is on its field applied with our spline.
"""

import os
import resource
import subprocess
import sys
from pathlib import Path

from harness import DATA, HIPPOCAMPUS, SCRATCH, diffusion_files, finish, timed, verdict

# isort: split
import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage

from nipype_adsig.files import read_json
from nipype_adsig.imaging.diffusion.cleaning import Steps, clean_runs
from nipype_adsig.imaging.diffusion.geometry.joining import Run, join_and_correct
from nipype_adsig.imaging.diffusion.geometry.unwarping import Distortion, unwarp
from nipype_adsig.imaging.diffusion.gradients import Gradients
from nipype_adsig.imaging.diffusion.motion import undo_motion
from nipype_adsig.imaging.diffusion.regions import place_regions
from nipype_adsig.imaging.diffusion.tensor_fit import fit_voxels
from nipype_adsig.imaging.grids import Grid, values

PAIRS = {"sub-xa30": "ses-1/dwi/*_dir-{}_dwi.nii.gz", "sub-canon": "ses-{}/dwi/*_dwi.nii.gz"}
NEAR_MM = 10


def read_pair(person: str) -> list[Run]:
    paths = [next((DATA / "diffusion-repeats" / person).glob(PAIRS[person].format(way))) for way in ("AP", "PA")]
    sources = [diffusion_files(p) | {"metadata": read_json(p.with_suffix("").with_suffix(".json"))} for p in paths]
    runs = clean_runs(sources, Steps()).runs
    for run in runs:
        undo_motion(run.series, run.motion)
    return runs


def ours(runs: list[Run]) -> list[np.ndarray]:
    return np.split(values(join_and_correct(list(runs), correct_motion=False).series), 2, axis=3)


def pyhysco(runs: list[Run], folder: Path) -> tuple[np.ndarray, float]:
    """Its field with its default settings, in voxels on the faces between them; and its CPU seconds."""
    files = [SCRATCH / f"{way}.nii.gz" for way in ("AP", "PA")]
    for run, path in zip(runs, files, strict=True):
        nib.save(run.series.slicer[..., 0], path)
    command = [sys.executable, "-m", "scripts.pyhysco", *files, "2", "--output_dir", SCRATCH / "peer"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder)}, cwd=SCRATCH, check=True, capture_output=True)
    seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    faces = nib.load(SCRATCH / "peer-EstFieldMap.nii.gz").get_fdata() / voxel_sizes(runs[0].series.affine)[1]
    own, mask = nib.load(SCRATCH / "peer-im1Corrected.nii.gz").get_fdata(), runs[0].mask
    assert np.corrcoef(own[mask], applied(runs, faces, sharp=False)[0][mask, 0])[0, 1] > 0.999, "wrongly applied"
    return faces, seconds


def applied(runs: list[Run], faces: np.ndarray, sharp: bool) -> list[np.ndarray]:
    """PyHySCO's field on every volume: linearly as it does itself, or with our spline."""
    corrected = []
    for run, sign in zip(runs, (1, -1), strict=True):
        grid = Grid.of(run.series)
        offset, stretch = sign * (faces[:, 1:] + faces[:, :-1]) / 2, 1 + sign * np.diff(faces, axis=1)
        distortion = Distortion(offset, stretch, grid.affine[:3, 1])
        volumes = np.moveaxis(values(run.series), 3, 0)
        corrected.append(np.stack([unwarp(grid.image(each), grid, distortion, sharp) for each in volumes], axis=3))
    return corrected


def images(series: np.ndarray, gradients: Gradients, brain: np.ndarray) -> dict[str, np.ndarray]:
    tensors, maps = fit_voxels(series[brain], gradients, "WLS"), np.zeros((2, *brain.shape), np.float32)
    maps[:, brain] = tensors.md, tensors.fa
    return {
        "b0": series[..., 0],
        "weighted": series[..., gradients.weighted].mean(axis=3),
        "MD": maps[0],
        "FA": maps[1],
    }


def compare(person: str, folder: Path) -> None:
    runs = read_pair(person)
    grid, brain = Grid.of(runs[0].series), ndimage.binary_erosion(runs[0].mask & runs[1].mask)
    (own, own_seconds), (faces, peer_seconds) = timed(ours, runs), pyhysco(runs, folder)
    series = {"uncorrected": [values(run.series) for run in runs], "adsig": own}
    series |= {
        "PyHySCO": applied(runs, faces, sharp=False),
        "PyHySCO with our spline": applied(runs, faces, sharp=True),
    }
    found = {
        method: [images(data, run.gradients, brain) for data, run in zip(pair, runs, strict=True)]
        for method, pair in series.items()
    }
    fa, md = (grid.image(sum(each[name] for each in found["PyHySCO"]) / 2) for name in ("FA", "MD"))
    hippocampi = np.isin(values(place_regions(fa, md).regions), HIPPOCAMPUS)
    near = brain & (ndimage.distance_transform_edt(~hippocampi, voxel_sizes(grid.affine)) <= NEAR_MM)
    print(f"{person}: adsig {own_seconds:.1f} CPU s, PyHySCO {peer_seconds:.1f} with its start-up")
    for place, where in (("in the brain", brain), ("near the hippocampi", near)):
        for name in found["adsig"][0]:
            r = {method: np.corrcoef(ap[name][where], pa[name][where])[0, 1] for method, (ap, pa) in found.items()}
            figures = ", ".join(f"{method} {value:.3f}" for method, value in r.items())
            verdict(f"{person}, correlation of {name} {place}: {figures}", r["adsig"] >= r["PyHySCO with our spline"])


if __name__ == "__main__":
    for person in PAIRS:
        compare(person, Path(sys.argv[1]).resolve())
    finish()
