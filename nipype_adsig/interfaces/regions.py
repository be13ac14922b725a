"""Interfaces that measure regions, and what those that place regions share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nipype.interfaces.base import File, TraitedSpec, isdefined, traits

from nipype_adsig.core.asymmetry import with_asymmetry
from nipype_adsig.core.maps import MAPS, map_name
from nipype_adsig.core.regions import MASK, UNSIDED, Chosen
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.files import atomic, read_json, write_json
from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.recipe import GatedInputSpec

if TYPE_CHECKING:
    from nipype_adsig.imaging.quality import Placement


class RegionNamesInputSpec(InputSpec):
    roi = traits.List(traits.Str, usedefault=True, desc="regions beyond the hippocampus and amygdala, as for --roi")
    atlas_file = File(exists=True, desc="a lab's label image in MNI space, with its *_dseg.tsv beside it")


def chosen_regions(inputs: Any) -> Chosen:
    from nipype_adsig.bids.region_names import choose_regions

    given = inputs.get_traitsfree()
    return choose_regions(given["roi"], given.get("atlas_file"), given.get("roi_file"))


def regions_in_file(inputs: Any, each_alone: bool = False) -> Chosen:
    """Return the regions of an interface's ``regions_file``, which may be a mask or any label image."""
    from nipype_adsig.bids import region_names

    given = inputs.get_traitsfree()
    roi = list(given["roi"])
    if "roi_file" in given:
        shared = Path(given["roi_file"])
        if not roi and not (each_alone and region_names.choose_regions([], roi_image=shared).placed):
            roi = region_names.default_regions(shared, "roi")
        return region_names.choose_regions(roi, given.get("atlas_file"), shared)
    if "atlas_file" in given or (roi and not any(map(str.isdigit, roi))):
        return region_names.choose_regions(roi or ["hippocampus"], given.get("atlas_file"))
    return region_names.regions_of_scan(Path(given["regions_file"]), roi, each_alone)


class PlacementOutputSpec(TraitedSpec):
    regions_file = File(exists=True, desc="the regions, with FreeSurfer's numbers, on the input's grid")
    affine_file = File(exists=True, desc="4 x 4 text matrix from MNI152NLin6Asym RAS mm to the scan's")
    quality_file = File(exists=True, desc="JSON of the route taken and the quality gate's measures")


def save_placement(placement: "Placement", folder: Path) -> dict[str, Any]:
    """Write the files of :class:`PlacementOutputSpec`."""
    import numpy as np

    from nipype_adsig.imaging.images import save_image

    with atomic(folder / "affine.txt") as partial:
        np.savetxt(partial, placement.affine)
    return {
        "regions_file": save_image(placement.regions, folder / "regions.nii.gz"),
        "affine_file": str(folder / "affine.txt"),
        "quality_file": write_json(folder / "quality.json", placement.quality),
    }


class AddRegionsInputSpec(RegionNamesInputSpec, GatedInputSpec):
    regions_file = File(exists=True, mandatory=True, desc="the scan's hippocampus and amygdala")
    affine_file = File(exists=True, mandatory=True, desc="matrix from template to scan")
    t1w_file = File(exists=True, mandatory=True, xor=["md_file"], desc="the bias-corrected T1 scan")
    md_file = File(exists=True, mandatory=True, xor=["t1w_file"], requires=["fa_file"], desc="or MD in mm2/s")
    fa_file = File(exists=True, desc="FA, with md_file")
    mask_file = File(exists=True, desc="brain mask, with md_file")
    labels_file = File(exists=True, desc="another tool's segmentation, whose regions are kept as they are")
    quality_file = File(exists=True, desc="the scan's quality measures so far")


class AddRegionsOutputSpec(TraitedSpec):
    regions_file = File(exists=True, desc="the labels, with the further regions added")
    placed_atlas_file = File(exists=True, desc="a lab's atlas under its own numbers, on the same grid")
    quality_file = File(exists=True, desc="JSON of the quality measures, with the further regions' added")


class AddRegions(Interface):
    """Place further regions on a T1 scan or on diffusion maps, each by its kind of tissue, behind their gate.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> first, second = Node(AddRegions(roi=["fornix"]), "add"), Node(MeasureRegions(roi=["fornix"]), "measure")
    >>> Workflow("lab").connect([(first, second, [("regions_file", "regions_file")])])
    """

    input_spec = AddRegionsInputSpec
    output_spec = AddRegionsOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        import numpy as np

        from nipype_adsig.imaging.gate import merge_quality
        from nipype_adsig.imaging.images import load_image, load_labels, save_image
        from nipype_adsig.imaging.regions.placement import add_regions
        from nipype_adsig.imaging.regions.tissue import diffusion_tissues, t1w_tissues

        given = self.inputs.get_traitsfree()
        roles = {role: f"{role.lower()}_file" for role in ("T1w", "FA", "MD", "mask")}
        maps = {role: load_image(given[field]) for role, field in roles.items() if field in given}
        affine = np.loadtxt(given["affine_file"])
        before = read_json(given["quality_file"]) if "quality_file" in given else {}
        labels = load_labels(given["labels_file"]) if "labels_file" in given else None
        try:
            if "T1w" in maps:
                tissues = t1w_tissues(maps["T1w"], affine)
            else:
                tissues = diffusion_tissues(maps["FA"], maps["MD"], maps.get("mask"))
            regions = load_labels(given["regions_file"])
            further = add_regions(tissues, regions, affine, chosen_regions(self.inputs), labels, self.inputs.overrule)
        except UnusableScanError as error:
            error.quality, error.images = before | error.quality, maps | error.images
            raise
        atlas = (
            {"placed_atlas_file": save_image(further.atlas, folder / "atlas.nii.gz")} if "atlas_file" in given else {}
        )
        return atlas | {
            "regions_file": save_image(further.regions, folder / "regions.nii.gz"),
            "quality_file": write_json(folder / "quality.json", merge_quality(before, further.quality)),
        }


class MeasureRegionsInputSpec(RegionNamesInputSpec):
    regions_file = File(exists=True, mandatory=True, desc="a mask or any label image")
    map_files = traits.Dict(
        traits.Str,
        File(exists=True),
        usedefault=True,
        desc="maps by name, diffusivities in mm2/s; T1w, or no map at all, asks for volumes",
    )
    placed_atlas_file = File(exists=True, requires=["atlas_file"], desc="from AddRegions")
    roi_file = File(exists=True, desc="the shared label image that regions_file was made from, for its names")
    affine_file = File(exists=True, desc="matrix from template to scan, for the head size if there is no quality_file")
    quality_file = File(exists=True, desc="a T1 scan's quality measures, for the head size")
    volumes_file = File(exists=True, desc="from PreprocessT1w: the soft labels' volumes, in place of counts of voxels")


class MeasureRegionsOutputSpec(TraitedSpec):
    measures_file = File(exists=True, desc="flat JSON, with keys such as hippocampus_left_MD")


class MeasureRegions(Interface):
    """Regional volumes, values of diffusion maps without CSF, the share of CSF, and left-right asymmetry.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> first, second = Node(NameMaps(), "maps"), Node(MeasureRegions(), "measure")
    >>> Workflow("lab").connect([(first, second, [("map_files", "map_files")])])
    """

    input_spec = MeasureRegionsInputSpec
    output_spec = MeasureRegionsOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        import numpy as np
        from nibabel.affines import apply_affine

        from nipype_adsig.imaging.grids import Grid, values
        from nipype_adsig.imaging.images import load_image, load_labels
        from nipype_adsig.imaging.measures import measure_regions
        from nipype_adsig.imaging.regions.labelled import labelled_voxels
        from nipype_adsig.imaging.units import check_units

        inputs = self.inputs
        regions = load_labels(inputs.regions_file)
        placed = regions_in_file(inputs, each_alone=True).placed
        if MASK in placed and placed[MASK].individual:
            regions = Grid.of(regions).image(values(regions).clip(0, 1) * placed[MASK].labels[UNSIDED])
        voxels, labels = labelled_voxels(regions)
        points = apply_affine(regions.affine, voxels[np.isin(labels, placed.labels)])
        if not len(voxels):
            raise InputError(f"{inputs.regions_file} is empty")
        if not len(points):
            raise InputError(
                f"{inputs.regions_file} has no {' or '.join(list(placed)[:4])} (labels {list(placed.labels)[:8]}), "
                f"only the labels {np.unique(regions.dataobj)[1:9].tolist()}: name its regions in roi, or give it as "
                "roi_file with a table of names beside it"
            )
        files = {map_name(name): path for name, path in inputs.map_files.items()}
        maps = {name: None if name == "T1w" else load_image(path) for name, path in files.items()}
        for name, image in maps.items():
            if image is not None:
                check_units(name, image, points)
        measures = measure_regions(
            regions,
            maps,
            np.loadtxt(inputs.affine_file) if isdefined(inputs.affine_file) else None,
            placed,
            load_labels(inputs.placed_atlas_file) if isdefined(inputs.placed_atlas_file) else None,
        )
        if isdefined(inputs.volumes_file):
            # A name that a lab's atlas shares with one of our regions means the atlas's.
            theirs = tuple(f"{name}_" for name, region in placed.items() if region.image)
            volumes = read_json(inputs.volumes_file)
            measures |= {name: volume for name, volume in volumes.items() if not name.startswith(theirs)}
        quality = read_json(inputs.quality_file) if isdefined(inputs.quality_file) else {}
        if "head_size_mm3" in quality:
            measures["head_size_mm3"] = quality["head_size_mm3"]
        return {"measures_file": write_json(folder / "measures.json", with_asymmetry(measures))}


class NameMapsInputSpec(InputSpec):
    FA = File(exists=True, desc="fractional anisotropy")
    MD = File(exists=True, desc="mean diffusivity")
    RD = File(exists=True, desc="radial diffusivity")
    AxD = File(exists=True, desc="axial diffusivity")
    FW = File(exists=True, desc="free-water fraction")
    MDt = File(exists=True, desc="mean diffusivity of the tissue")
    FAt = File(exists=True, desc="fractional anisotropy of the tissue")
    T1w = File(exists=True, desc="T1-weighted scan")
    further_names = traits.List(traits.Str, usedefault=True, desc="the names of other tools' maps")
    further_files = traits.List(File(exists=True), usedefault=True, desc="their files, in that order")


class NameMapsOutputSpec(TraitedSpec):
    map_files = traits.Dict(traits.Str, File(exists=True), desc="the maps that were given, by name")


class NameMaps(Interface):
    """Gather separate connections into the ``map_files`` of :class:`MeasureRegions`.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> from nipype_adsig.interfaces.dwi import FitTensor
    >>> first, second = Node(FitTensor(), "tensor"), Node(NameMaps(), "maps")
    >>> Workflow("lab").connect([(first, second, [("fa_file", "FA"), ("md_file", "MD")])])
    """

    input_spec = NameMapsInputSpec
    output_spec = NameMapsOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        given = self.inputs.get_traitsfree()
        further = dict(zip(given["further_names"], given["further_files"], strict=True))
        return {"map_files": {name: given[name] for name in MAPS if name in given} | further}
