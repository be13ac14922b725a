"""Regional volumes and means."""

from collections.abc import Mapping

import nibabel as nib
import numpy as np

from nipype_adsig.core.maps import further_maps
from nipype_adsig.core.regions import MEDIAL, RegionSet
from nipype_adsig.imaging.grids import Grid, resample, values, voxel_mm3
from nipype_adsig.imaging.regions.labelled import labelled_voxels

DIFFUSION_MAPS = ("FA", "MD", "RD", "AxD")
# Tissue has an MD near 0.8e-3 mm2/s and CSF 3e-3. This leaves room for diseased tissue.
CSF_MD = 1.6e-3
# The intracranial volume of a head of the template's size; see docs/preprocessing.md.
TEMPLATE_HEAD_MM3 = 2_090_000


def measure_regions(
    regions: nib.Nifti1Image,
    maps: Mapping[str, nib.Nifti1Image | None],
    affine: np.ndarray | None = None,
    placed: RegionSet = MEDIAL,
    atlas: nib.Nifti1Image | None = None,
) -> dict[str, float]:
    """Means of the diffusion maps without CSF; with no map, or a ``T1w`` (whose image is not needed), volumes.

    Regions that are absent get no entry. ``affine``, from template to scan, adds the head size. ``atlas`` holds a
    lab's regions, on the same grid.
    """
    voxels, labels = labelled_voxels(regions, atlas)
    names = [name for name in dict.fromkeys([*DIFFUSION_MAPS, *further_maps(maps)]) if name in maps]
    found = {name: _on_grid(image, regions)[tuple(voxels.T)] for name in names if (image := maps[name]) is not None}
    tissue = _tissue(found, labels.shape)
    measures = {}
    for region, side, label in placed.parts:
        inside = labels == label
        if inside.any() and ("T1w" in maps or not maps):
            measures[f"{region.part_name(side)}_mm3"] = float(inside.sum() * voxel_mm3(regions))
        # In thick slices every voxel of a thin tract may be partly CSF.
        whole = region.tissue == "fluid" or (region.name not in MEDIAL and not (inside & tissue).any())
        if (counted := inside if whole else inside & tissue).any():
            for name, data in found.items():
                measures[f"{region.part_name(side)}_{name}"] = float(data[counted].mean(dtype=float))
    if affine is not None:
        measures["head_size_mm3"] = scaled_head_mm3(affine)
    return measures


def scaled_head_mm3(affine: np.ndarray) -> float:
    """The intracranial volume of the template's head under a matrix, as in Buckner et al. (2004)."""
    return float(abs(np.linalg.det(affine)) * TEMPLATE_HEAD_MM3)


def _on_grid(image: nib.Nifti1Image, regions: nib.Nifti1Image) -> np.ndarray:
    alike = image.shape == regions.shape and np.array_equal(image.affine, regions.affine)
    return values(image) if alike else resample(image, Grid.of(regions), order=0)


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
