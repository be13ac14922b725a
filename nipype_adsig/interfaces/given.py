"""Interfaces for inputs that need less than the full preprocessing."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, InputMultiObject, TraitedSpec, isdefined, traits

from nipype_adsig.core.maps import map_name
from nipype_adsig.files import write_json
from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.recipe import GatedInputSpec
from nipype_adsig.interfaces.regions import PlacementOutputSpec, chosen_regions, save_placement


class AdoptMapInputSpec(InputSpec):
    in_files = InputMultiObject(File(exists=True), mandatory=True, desc="a map, or the two small eigenvalues for RD")
    name = traits.Str("T1w", usedefault=True, desc="which map it is, as for --maps")


class AdoptMapOutputSpec(TraitedSpec):
    out_file = File(exists=True, desc="finite float32 NIfTI; diffusivities in mm2/s")


class AdoptMap(Interface):
    """Check another tool's map, recognise its units, and rewrite it plainly.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> first, second = Node(AdoptMap(name="MD"), "md"), Node(AdoptRegions(), "regions")
    >>> Workflow("lab").connect([(first, second, [("out_file", "md_file")])])
    """

    input_spec = AdoptMapInputSpec
    output_spec = AdoptMapOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.adoption import load_map
        from nipype_adsig.imaging.images import save_image

        return {
            "out_file": save_image(load_map(self.inputs.in_files, map_name(self.inputs.name)), folder / "map.nii.gz")
        }


class AdoptRegionsInputSpec(GatedInputSpec):
    labels_file = File(exists=True, mandatory=True, desc="aseg, FIRST's or any label image with FreeSurfer's numbers")
    t1w_file = File(exists=True, mandatory=True, xor=["md_file"], desc="the T1 scan, in the labels' space")
    md_file = File(exists=True, mandatory=True, xor=["t1w_file"], requires=["fa_file"], desc="or MD in mm2/s")
    fa_file = File(exists=True, desc="FA, with md_file")
    correct_bias = traits.Bool(False, usedefault=True, desc="for a raw T1 scan")


class AdoptRegionsOutputSpec(PlacementOutputSpec):
    t1w_file = File(exists=True, desc="the T1 scan, corrected if asked; or the T1-like contrast of the maps")
    mask_file = File(exists=True, desc="the template's brain, at the head's pose")


class AdoptRegions(Interface):
    """Put another tool's segmentation on a scan's grid, behind the quality gate.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> from nipype_adsig.interfaces.regions import MeasureRegions
    >>> first, second = Node(AdoptRegions(), "adopt"), Node(MeasureRegions(), "measure")
    >>> Workflow("lab").connect([(first, second, [("regions_file", "regions_file")])])
    """

    input_spec = AdoptRegionsInputSpec
    output_spec = AdoptRegionsOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.adoption import adopt_regions, adopt_t1w_regions
        from nipype_adsig.imaging.diffusion.contrast import t1w_like
        from nipype_adsig.imaging.images import load_image, load_labels, save_image

        inputs = self.inputs
        labels = load_labels(self.inputs.labels_file)
        if isdefined(inputs.t1w_file):
            t1w = load_image(inputs.t1w_file)
            adopted = adopt_t1w_regions(t1w, labels, inputs.correct_bias, inputs.overrule)
        else:
            anatomy = t1w_like(load_image(inputs.fa_file), load_image(inputs.md_file))
            adopted = adopt_regions(anatomy, labels, inputs.overrule)
        return save_placement(adopted, folder) | {
            "t1w_file": save_image(adopted.corrected, folder / "t1w.nii.gz"),
            "mask_file": save_image(adopted.mask, folder / "mask.nii.gz"),
        }


class PlaceSharedRegionsInputSpec(GatedInputSpec):
    in_file = File(exists=True, mandatory=True, desc="a map that is already in the label image's space")
    roi_file = File(exists=True, mandatory=True, desc="label image with FreeSurfer's numbers, or a table of names")
    roi = traits.List(traits.Str, usedefault=True, desc="regions beyond the hippocampus and amygdala, as for --roi")


class PlaceSharedRegionsOutputSpec(TraitedSpec):
    regions_file = File(exists=True, desc="the labels on the map's grid")
    quality_file = File(exists=True, desc="JSON of how well the map covers the labels")


class PlaceSharedRegions(Interface):
    """Put given labels on a map's grid without any registration.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> first, second = Node(AdoptMap(name="T1w"), "t1w"), Node(PlaceSharedRegions(), "place")
    >>> Workflow("lab").connect([(first, second, [("out_file", "in_file")])])
    """

    input_spec = PlaceSharedRegionsInputSpec
    output_spec = PlaceSharedRegionsOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.images import load_image, load_labels, save_image
        from nipype_adsig.imaging.shared_regions import place_shared_regions

        shared = load_labels(self.inputs.roi_file)
        chosen = chosen_regions(self.inputs)
        image = load_image(self.inputs.in_file)
        checked = [chosen.anchor, chosen.described.further]
        regions, quality = place_shared_regions(shared, image, chosen.placed, checked, self.inputs.overrule)
        return {
            "regions_file": save_image(regions, folder / "regions.nii.gz"),
            "quality_file": write_json(folder / "quality.json", quality),
        }
