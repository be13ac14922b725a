"""Interfaces that measure regions, and what those that place regions share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nipype.interfaces.base import File, TraitedSpec, isdefined, traits

from nipype_adsig.files import atomic, read_json, write_json
from nipype_adsig.interfaces.base import InputSpec, Interface

if TYPE_CHECKING:
    from nipype_adsig.imaging.quality import Placement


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


class MeasureRegionsInputSpec(InputSpec):
    regions_file = File(exists=True, mandatory=True, desc="label image with FreeSurfer's numbers")
    map_files = traits.Dict(
        traits.Enum("FA", "MD", "RD", "AxD", "T1w"),
        File(exists=True),
        usedefault=True,
        desc="maps by name, diffusivities in mm2/s; T1w, or no map at all, asks for volumes",
    )
    affine_file = File(exists=True, desc="matrix from template to scan, for the head size by the brain")
    quality_file = File(exists=True, desc="a T1 scan's quality measures, for the head size by the skull")


class MeasureRegionsOutputSpec(TraitedSpec):
    measures_file = File(exists=True, desc="flat JSON, with keys such as hippocampus_left_MD")


class MeasureRegions(Interface):
    """Regional volumes, and regional means of diffusion maps with CSF left out.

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

        from nipype_adsig.imaging.images import load_image, load_labels
        from nipype_adsig.imaging.measures import measure_regions

        inputs = self.inputs
        measures = measure_regions(
            load_labels(inputs.regions_file),
            {name: load_image(path) for name, path in inputs.map_files.items()},
            np.loadtxt(inputs.affine_file) if isdefined(inputs.affine_file) else None,
        )
        quality = read_json(inputs.quality_file) if isdefined(inputs.quality_file) else {}
        if quality.get("head_size_from") == "skull":
            measures["head_size_mm3"] = quality["head_size_mm3"]
        return {"measures_file": write_json(folder / "measures.json", measures)}


class NameMapsInputSpec(InputSpec):
    FA = File(exists=True, desc="fractional anisotropy")
    MD = File(exists=True, desc="mean diffusivity")
    RD = File(exists=True, desc="radial diffusivity")
    AxD = File(exists=True, desc="axial diffusivity")
    T1w = File(exists=True, desc="T1-weighted scan")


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
        return {"map_files": {name: path for name, path in given.items() if name != "package_version"}}
