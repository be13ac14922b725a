"""Interfaces for inputs that need less than the full preprocessing."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec

from nipype_adsig.files import write_json
from nipype_adsig.interfaces.base import InputSpec, Interface


class CleanImageInputSpec(InputSpec):
    in_file = File(exists=True, mandatory=True, desc="a 3D image as another tool saved it")


class CleanImageOutputSpec(TraitedSpec):
    out_file = File(exists=True, desc="the same values as finite float32, with one trusted affine")


class CleanImage(Interface):
    """Check a ready-made map and rewrite it plainly."""

    input_spec = CleanImageInputSpec
    output_spec = CleanImageOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.images import load_image, save_image

        return {"out_file": save_image(load_image(self.inputs.in_file), folder / "clean.nii.gz")}


class PlaceSharedRegionsInputSpec(InputSpec):
    in_file = File(exists=True, mandatory=True, desc="a map that is already in the label image's space")
    roi_file = File(exists=True, mandatory=True, desc="label image: hippocampus 17/53, amygdala 18/54")


class PlaceSharedRegionsOutputSpec(TraitedSpec):
    regions_file = File(exists=True, desc="the labels on the map's grid")
    quality_file = File(exists=True, desc="JSON of how well the map covers the labels")


class PlaceSharedRegions(Interface):
    """Put given labels on a map's grid without any registration."""

    input_spec = PlaceSharedRegionsInputSpec
    output_spec = PlaceSharedRegionsOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.descriptors.shared_regions import place_shared_regions
        from nipype_adsig.imaging.images import load_image, load_labels, save_image

        regions, quality = place_shared_regions(load_labels(self.inputs.roi_file), load_image(self.inputs.in_file))
        return {
            "regions_file": save_image(regions, folder / "regions.nii.gz"),
            "quality_file": write_json(folder / "quality.json", quality),
        }
