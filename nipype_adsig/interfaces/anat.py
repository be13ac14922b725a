"""The interface that preprocesses a T1-weighted scan."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, traits

from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.regions import PlacementOutputSpec, save_placement


class HeadSizeInputSpec(InputSpec):
    head_size = traits.Enum("skull", "brain", usedefault=True, desc="what head size is measured on, if the scan has it")


class ShadingInputSpec(InputSpec):
    remove_shading = traits.Bool(True, usedefault=True, desc="level white matter where the bias is too strong for N4")


class PreprocessT1wInputSpec(HeadSizeInputSpec, ShadingInputSpec):
    # Not `exists=True`: a link to unfetched content must get its own message, not a TraitError.
    t1w_file = File(mandatory=True, desc="T1-weighted scan: whole head, defaced or stripped")
    correct_bias = traits.Bool(True, usedefault=True, desc="turn it off for a scan that is corrected already")
    trim_amygdala = traits.Bool(True, usedefault=True, desc="end the amygdala where tracers do, not where atlases do")


class PreprocessT1wOutputSpec(PlacementOutputSpec):
    t1w_file = File(exists=True, desc="the bias-corrected scan, on the input's grid")
    mask_file = File(exists=True, desc="brain mask, on the input's grid")


class PreprocessT1w(Interface):
    """Correct the bias field, mask the brain, and place the regions behind the quality gate.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> from nipype_adsig.interfaces.regions import MeasureRegions
    >>> first, second = Node(PreprocessT1w(), "t1w"), Node(MeasureRegions(), "measure")
    >>> Workflow("lab").connect([(first, second, [("regions_file", "regions_file")])])
    """

    input_spec = PreprocessT1wInputSpec
    output_spec = PreprocessT1wOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.images import load_image, save_image
        from nipype_adsig.imaging.t1w.anatomy import preprocess_t1w

        inputs = self.inputs
        anatomy = preprocess_t1w(
            load_image(inputs.t1w_file),
            inputs.correct_bias,
            inputs.head_size,
            inputs.remove_shading,
            inputs.trim_amygdala,
        )
        return {
            "t1w_file": save_image(anatomy.corrected, folder / "t1w.nii.gz"),
            "mask_file": save_image(anatomy.mask, folder / "mask.nii.gz"),
            **save_placement(anatomy, folder),
        }
