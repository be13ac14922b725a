"""Semi-synthetic: what size of change, planted in real diffusion scans, the default classifiers find.

Run as ``ADSIG_TEST_DATA=... python benchmarks/planted_change.py [--cache DIR]``; see docs/figures.md.
"""

import argparse
import os
import pickle
import tempfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorModel
from scipy import ndimage
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score
from threadpoolctl import threadpool_limits

from nipype_adsig.core.regions import MEDIAL
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.imaging.diffusion.regions import place_regions
from nipype_adsig.imaging.diffusion.tensor import TensorMaps, fit_tensor
from nipype_adsig.imaging.measures import measure_regions
from nipype_adsig.learning.evaluation import evaluate
from nipype_adsig.learning.splits import site_folds
from nipype_adsig.learning.targets.classes import Classes
from nipype_adsig.methods.base import channel_column
from nipype_adsig.methods.registry import load_method
from nipype_adsig.settings import Settings
from nipype_adsig.study.planning.design import DEFAULT_METHODS

SIZES = (0.05, 0.1, 0.2)
MAPS, CLASSES = ("FA", "MD", "RD"), ["unchanged", "changed"]
FREE_WATER, SMOOTHING_MM, B0 = 3e-3, 2.0, 50
CSF_MD = 1.6e-3
SETTINGS = Settings(fusion=["feature"])
METHODS = {name: load_method(name).resolved(SETTINGS) for name in DEFAULT_METHODS}


def graded_rim(region: np.ndarray, voxel_mm: np.ndarray, loss: float, width_mm: float = SMOOTHING_MM) -> np.ndarray:
    """Each voxel's share of new fluid. At this resolution, a shrunken region is one whose outer voxels hold more."""
    rim = region * (1 - ndimage.gaussian_filter(region * 1.0, width_mm / voxel_mm))
    return np.minimum(loss * region.sum() * rim / rim.sum(), 1)


def planted(
    series: np.ndarray,
    bvals: np.ndarray,
    bvecs: np.ndarray,
    region: np.ndarray,
    voxel_mm: np.ndarray,
    size: float,
    lost: np.ndarray,
) -> np.ndarray:
    """The series with the region's MD raised and its FA lowered by ``size``, and with the shares ``lost`` as fluid.

    What is added is the difference between two noise-free signals. The scan's own noise stays as it is and nothing
    is resampled, so that neither can tell a changed scan from an unchanged one.
    """
    near = ndimage.distance_transform_edt(~region, voxel_mm) < 12
    smoothed = ndimage.gaussian_filter(series, (*SMOOTHING_MM / voxel_mm, 0))[near]
    tensors = TensorModel(gradient_table(bvals, bvecs=bvecs, b0_threshold=B0)).fit(smoothed)
    b0, md = smoothed[:, bvals <= B0].mean(axis=1, keepdims=True), tensors.md[:, None]
    along = np.einsum("gi,vij,gj->vg", bvecs, tensors.quadratic_form, bvecs)
    share = size * region[near][:, None]
    tissue = b0 * np.exp(-bvals * (1 + share) * (md + (1 - share) * (along - md)))
    lost = lost[near][:, None]
    fluid = np.median(b0[md > CSF_MD]) * np.exp(-bvals * FREE_WATER)
    changed = series.copy()
    changed[near] += (1 - lost) * tissue + lost * fluid - b0 * np.exp(-bvals * along)
    return np.maximum(changed, 0)


@dataclass
class RealScan:
    file: Path
    cache: Path

    @property
    def volunteer(self) -> str:
        return self.file.name.split("_")[0]

    @cached_property
    def folder(self) -> Path:
        (folder := self.cache / self.file.name.removesuffix(".nii.gz")).mkdir(parents=True, exist_ok=True)
        return folder

    def _fit(self, size: float, copy: str, region: np.ndarray | None) -> TensorMaps:
        """The default chain on a copy, which lacks one direction chosen at random so that no two are the same."""
        image, stem = nib.load(self.file), self.file.with_suffix("")
        bvals, bvecs = np.loadtxt(stem.with_suffix(".bval")), np.loadtxt(stem.with_suffix(".bvec")).T
        series = image.get_fdata(dtype=np.float32)
        if region is not None:
            voxel_mm = nib.affines.voxel_sizes(image.affine)
            series = planted(series, bvals, bvecs, region, voxel_mm, size, graded_rim(region, voxel_mm, size))
        rng = np.random.default_rng(zlib.crc32(f"{self.file.name} {copy} {size}".encode()))
        kept = np.arange(len(bvals)) != rng.choice(np.flatnonzero(bvals > B0))
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"dwi.{end}") for end in ("nii", "bval", "bvec")]
            nib.save(nib.Nifti1Image(series[..., kept], image.affine), files[0])
            np.savetxt(files[1], [bvals[kept]])
            np.savetxt(files[2], bvecs[kept].T)
            return fit_tensor(*files)

    def _describe(self, size: float, copy: str) -> dict[str, Any]:
        regions_file, affine_file = self.folder / "regions.nii.gz", self.folder / "affine.txt"
        if copy == "unchanged":
            maps = self._fit(size, copy, None)
            placement = place_regions(maps.fa, maps.md, maps.mask)
            nib.save(placement.regions, regions_file)
            np.savetxt(affine_file, placement.affine)
        else:
            labels = np.asarray(nib.load(regions_file).dataobj)
            maps = self._fit(size, copy, np.isin(labels, list(MEDIAL["hippocampus"].labels.values())))
        images = dict(zip(MAPS, maps, strict=False))
        files = {name: str(self.folder / f"{name}.nii") for name in MAPS}
        for name, image in images.items():
            nib.save(image, files[name])
        measures = measure_regions(nib.load(regions_file), images)
        scan = ScanImages(files, str(regions_file), affine_file=str(affine_file), measures=measures)
        arrays = {name: method.extract(scan, MAPS) for name, method in METHODS.items()}
        return arrays | {m: (measures[f"hippocampus_left_{m}"] + measures[f"hippocampus_right_{m}"]) / 2 for m in MAPS}

    def described(self, size: float = 0.0, copy: str = "unchanged") -> dict[str, Any]:
        """Each method's arrays and the hippocampal means. Ask for the unchanged copy first: it places the regions."""
        file = self.folder / f"{copy}-{size}.pickle"
        if not file.exists():
            file.write_bytes(pickle.dumps(self._describe(size, copy)))
        return pickle.loads(file.read_bytes())


def features(copies: list[dict[str, Any]], name: str) -> pd.DataFrame:
    columns = {key: np.fromiter((copy[name][key] for copy in copies), object) for key in copies[0][name]}
    return pd.DataFrame({channel_column(MAPS, key): column for key, column in columns.items()})


def estimator(name: str) -> Any:
    return METHODS[name].estimator(METHODS[name].experiments(MAPS, SETTINGS)[-1], SETTINGS)


def detection(scans: list[RealScan], size: float) -> list[dict[str, Any]]:
    """Leave one volunteer out. No AUC sets a scan against its own copy, with which it shares its noise."""
    before, after = [scan.described() for scan in scans], [scan.described(size, "changed") for scan in scans]
    volunteers, y = np.array([scan.volunteer for scan in scans]), np.repeat([0, 1], len(scans))
    people, same = np.tile(volunteers, 2), volunteers[:, None] == volunteers
    seen = {f"{m} change": np.median([b[m] / a[m] - 1 for a, b in zip(before, after, strict=True)]) for m in MAPS[:2]}
    scores, rows = {"mean MD": np.array([copy["MD"] for copy in before + after])}, []
    for name in METHODS:
        folds = site_folds(people, people, smallest_site=1)
        table = evaluate(
            estimator(name), features(before + after, name), y, people, Classes("-vs-".join(CLASSES)), folds
        )
        scores[name] = table.sort_values("row")["p_changed"].to_numpy()
    for name, score in scores.items():
        wins = (np.sign(score[y == 1, None] - score[y == 0]) + 1) / 2
        row = {"size": size, **seen, "method": name, "AUC, other people": wins[~same].mean()}
        row["AUC, own other scans"] = wins[same & ~np.eye(len(scans), dtype=bool)].mean()
        rows.append(row | {"balanced accuracy": balanced_accuracy_score(y, score > 0.5) if name in METHODS else np.nan})
    return rows


def likeness(scans: list[RealScan]) -> pd.Series:
    """Correlations between the unchanged scans' word signatures, less the mean volunteer's."""
    X = features([scan.described() for scan in scans], "sift-bow")
    signatures = pd.DataFrame(clone(estimator("sift-bow").encoders[0]).fit(X).transform(X))
    volunteers = np.array([scan.volunteer for scan in scans])
    r = np.corrcoef(signatures - signatures.groupby(volunteers).mean().mean())
    np.fill_diagonal(r, np.nan)
    same, repeated = volunteers[:, None] == volunteers, np.array(["diffusion-repeats" in s.file.parts for s in scans])
    repeated &= same.sum(axis=1) > 1
    groups = {name: r[np.ix_(volunteers == name, volunteers == name)] for name in np.unique(volunteers[repeated])}
    groups["those against other people"] = r[repeated][~same[repeated]]
    found = volunteers[np.nanargmax(r, axis=1)] == volunteers
    spans = {name: f"{np.nanmean(v):.2f} ({np.nanmin(v):.2f} to {np.nanmax(v):.2f})" for name, v in groups.items()}
    return pd.Series(spans | {"nearest scan is the person's own": f"{found[repeated].sum()} of {repeated.sum()}"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="keeps the described copies, so that a run can be resumed")
    parser.add_argument("--sizes", nargs="+", type=float, default=SIZES)
    options = parser.parse_args()
    files = sorted(Path(os.environ["ADSIG_TEST_DATA"]).glob("diffusion*/sub-*/**/*_dwi.nii.gz"))
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        scans = [RealScan(file, options.cache or Path(scratch)) for file in files]
        print(f"Semi-synthetic: {len(scans)} scans of {len({scan.volunteer for scan in scans})} volunteers")
        print(likeness(scans).to_string(), flush=True)
        for size in options.sizes:
            print(pd.DataFrame(detection(scans, size)).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
