"""Regional volumes and means."""

from collections.abc import Mapping

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes

from nipype_adsig.core.maps import DIFFUSIVITIES, further_maps
from nipype_adsig.core.regions import MEDIAL, RegionSet
from nipype_adsig.imaging.diffusion.contrast import own_window
from nipype_adsig.imaging.diffusion.partial_volume import Mixture, csf_fraction, fit_mixture
from nipype_adsig.imaging.grids import Grid, resample, values, voxel_mm3
from nipype_adsig.imaging.regions.labelled import labelled_voxels

DIFFUSION_MAPS = ("FA", "MD", "RD", "AxD")
# The intracranial volume of a head of the template's size; see docs/preprocessing.md.
TEMPLATE_HEAD_MM3 = 2_090_000


def measure_regions(
    regions: nib.Nifti1Image,
    maps: Mapping[str, nib.Nifti1Image | None],
    affine: np.ndarray | None = None,
    placed: RegionSet = MEDIAL,
    atlas: nib.Nifti1Image | None = None,
) -> dict[str, float]:
    """Diffusion maps' values without CSF, and its share; with no map, or a ``T1w`` (which may be None), volumes.

    Regions that are absent get no entry. ``affine``, from template to scan, adds the head size. ``atlas`` holds a
    lab's regions, on the same grid.
    """
    voxels, labels = labelled_voxels(regions, atlas)
    names = [name for name in dict.fromkeys([*DIFFUSION_MAPS, *further_maps(maps)]) if name in maps]
    images = {name: _on_grid(image, regions) for name in names if (image := maps[name]) is not None}
    md = _mean_diffusivity(images)
    levels = own_window(md, md > 0) if md is not None and md.max() > 0 else None
    measures = {}
    for region, side, label in placed.parts:
        own = voxels[labels == label]
        part = region.part_name(side)
        if len(own) and ("T1w" in maps or not maps):
            measures[f"{part}_mm3"] = float(len(own) * voxel_mm3(regions))
        if (fitted := images.get("FA") if md is None else md) is not None:
            own = own[fitted[tuple(own.T)] > 0]
        if not len(own):
            continue
        found = {name: data[tuple(own.T)].astype(float) for name, data in images.items()}
        means = {name: float(data.mean()) for name, data in found.items()}
        if md is not None and levels:
            own_md = md[tuple(own.T)].astype(float)
            tissue_md, csf_md = levels
            if region.tissue != "fluid":
                mixture = fit_mixture(own_md, own, voxel_sizes(regions.affine), csf_md)
                tissue_md = mixture.tissue_value(own_md)
                means = {name: _tissue_mean(name, found, own_md, mixture) for name in found}
            means["csf_fraction"] = csf_fraction(own_md, tissue_md, csf_md)
        measures |= {f"{part}_{name}": mean for name, mean in means.items()}
    if affine is not None:
        measures["head_size_mm3"] = scaled_head_mm3(affine)
    return measures


def scaled_head_mm3(affine: np.ndarray) -> float:
    """The intracranial volume of the template's head under a matrix, as in Buckner et al. (2004)."""
    return float(abs(np.linalg.det(affine)) * TEMPLATE_HEAD_MM3)


def _on_grid(image: nib.Nifti1Image, regions: nib.Nifti1Image) -> np.ndarray:
    alike = image.shape == regions.shape and np.array_equal(image.affine, regions.affine)
    return values(image) if alike else resample(image, Grid.of(regions), order=0)


def _mean_diffusivity(maps: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """MD, or what can stand in for it to tell CSF."""
    if "MD" not in maps and "RD" in maps and "AxD" in maps:
        return (2 * maps["RD"] + maps["AxD"]) / 3
    return next((maps[name] for name in DIFFUSIVITIES if name in maps), None)


def _tissue_mean(name: str, found: Mapping[str, np.ndarray], md: np.ndarray, mixture: Mixture) -> float:
    """Models beyond the tensor have a compartment for fluid, so only the voxels that are mostly CSF count less."""
    if name == "FA":
        # FA at the edge follows the white matter there, so a line through it would be mostly noise. Fluid lowers it
        # about as it raises MD.
        undiluted = found["FA"] * md / mixture.tissue_value(md)
        return min(float(np.average(undiluted, weights=mixture.purity + 1e-12)), float(found["FA"].max()))
    if name in DIFFUSION_MAPS:
        return mixture.tissue_value(found[name])
    weights = mixture.purity
    if name in ("MDt", "FAt") and "FW" in found:  # A voxel counts for as much tissue as it has.
        weights = weights * (1 - found["FW"]).clip(0)
    return float(np.average(found[name], weights=weights + 1e-12))
