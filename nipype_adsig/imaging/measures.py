"""Regional volumes and means."""

from collections.abc import Mapping

import nibabel as nib
import numpy as np

from nipype_adsig.core.regions import MEDIAL
from nipype_adsig.imaging.grids import Grid, resample, values, voxel_mm3

DIFFUSION_MAPS = ("FA", "MD", "RD", "AxD")
# Tissue has an MD near 0.8e-3 mm2/s and CSF 3e-3. This leaves room for diseased tissue.
CSF_MD = 1.6e-3
# The intracranial volume of a head of the template's size; see docs/preprocessing.md.
TEMPLATE_HEAD_MM3 = 2_090_000


def measure_regions(
    regions: nib.Nifti1Image, maps: Mapping[str, nib.Nifti1Image], affine: np.ndarray | None = None
) -> dict[str, float]:
    """Means of the diffusion maps without CSF; with a ``T1w`` map, or with no map, volumes.

    Regions that are absent get no entry. ``affine``, from template to scan, adds the head size.
    """
    on_grid = {name: _on_grid(maps[name], regions) for name in DIFFUSION_MAPS if name in maps}
    tissue = _tissue(on_grid, regions.shape)
    measures = {}
    for region in MEDIAL.values():
        for side, label in region.labels.items():
            inside = values(regions) == label
            if inside.any() and ("T1w" in maps or not maps):
                measures[f"{region.part_name(side)}_mm3"] = float(inside.sum() * voxel_mm3(regions))
            if (inside & tissue).any():
                for name, data in on_grid.items():
                    measures[f"{region.part_name(side)}_{name}"] = float(data[inside & tissue].mean(dtype=float))
    if affine is not None:
        measures["head_size_mm3"] = scaled_head_mm3(affine)
    return measures


def scaled_head_mm3(affine: np.ndarray) -> float:
    """The intracranial volume of the template's head under a matrix, as in Buckner et al. (2004)."""
    return float(abs(np.linalg.det(affine)) * TEMPLATE_HEAD_MM3)


def _on_grid(image: nib.Nifti1Image, regions: nib.Nifti1Image) -> np.ndarray:
    return resample(image, Grid.of(regions), order=0)


def _tissue(maps: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Voxels that were fitted and are not CSF, by MD or by what stands in for it."""
    if "MD" in maps:
        md = maps["MD"]
    elif "RD" in maps and "AxD" in maps:
        md = (2 * maps["RD"] + maps["AxD"]) / 3
    elif "RD" in maps or "AxD" in maps:
        md = maps["RD" if "RD" in maps else "AxD"]
    else:
        return maps["FA"] > 0 if "FA" in maps else np.ones(shape, bool)
    return (md > 0) & (md < CSF_MD)
