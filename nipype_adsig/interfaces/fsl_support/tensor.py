"""Interfaces before and after FSL's eddy-current correction and tensor fit."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, isdefined, traits

from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.dwi import FitTensorOutputSpec
from nipype_adsig.interfaces.fsl_support.staging import require_plain_path, write_rows

PHASE_ENCODINGS = ("i", "i-", "j", "j-", "k", "k-")


class StageDiffusionInputSpec(InputSpec):
    dwi_file = File(mandatory=True, desc="raw 4D diffusion scan")
    bval_file = File(mandatory=True, desc="b-values in s/mm2")
    bvec_file = File(mandatory=True, desc="b-vectors in FSL's and BIDS's convention")
    denoise = traits.Bool(True, usedefault=True, desc="filter noise by Marchenko-Pastur PCA")
    phase_encoding = traits.Enum(
        *PHASE_ENCODINGS, requires=["readout_time"], desc="the sidecar's PhaseEncodingDirection, for Eddy"
    )
    readout_time = traits.Float(desc="the sidecar's TotalReadoutTime in seconds, for Eddy")


class StageDiffusionOutputSpec(TraitedSpec):
    dwi_file = File(exists=True, desc="the low shell with a b0 first, stored left-handed")
    b0_file = File(exists=True, desc="its first volume")
    bval_file = File(exists=True, desc="its b-values, in one row")
    bvec_file = File(exists=True, desc="its unit b-vectors, in three rows")
    grid_file = File(exists=True, desc="an empty image on the input's grid")
    acqp_file = File(exists=True, desc="Eddy's acquisition parameters, if the phase encoding was given")
    index_file = File(exists=True, desc="Eddy's index into them")


class StageDiffusion(Interface):
    """Check a diffusion scan, and write it in the one plain form that all of FSL's tools read alike."""

    input_spec = StageDiffusionInputSpec
    output_spec = StageDiffusionOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.fsl_tensor import stage_series
        from nipype_adsig.imaging.images import save_image

        require_plain_path(folder)
        inputs = self.inputs
        direction = inputs.phase_encoding if isdefined(inputs.phase_encoding) else None
        staged = stage_series(inputs.dwi_file, inputs.bval_file, inputs.bvec_file, inputs.denoise, direction)
        bvals, bvecs = staged.gradients
        outputs = {
            "dwi_file": save_image(staged.series, folder / "dwi.nii.gz"),
            "b0_file": save_image(staged.series.slicer[..., 0], folder / "b0.nii.gz"),
            "bval_file": write_rows(folder / "dwi.bval", [bvals]),
            "bvec_file": write_rows(folder / "dwi.bvec", bvecs.T),
            "grid_file": save_image(staged.original, folder / "grid.nii.gz"),
        }
        if direction:
            outputs["acqp_file"] = write_rows(folder / "acqp.txt", [[*staged.encoding, inputs.readout_time]])
            outputs["index_file"] = write_rows(folder / "index.txt", [[1] * len(bvals)])
        return outputs


class CollectMapsInputSpec(InputSpec):
    FA = File(exists=True, mandatory=True, desc="DTIFit's fractional anisotropy")
    L1 = File(exists=True, mandatory=True, desc="its largest eigenvalue")
    L2 = File(exists=True, mandatory=True, desc="its middle eigenvalue")
    L3 = File(exists=True, mandatory=True, desc="its smallest eigenvalue")
    mask_file = File(exists=True, mandatory=True, desc="the mask that it was given")
    grid_file = File(exists=True, mandatory=True, desc="an image on the grid of the scan before staging")


class CollectMaps(Interface):
    """Derive RD from DTIFit's eigenvalues, and put every map back on the input's grid."""

    input_spec = CollectMapsInputSpec
    output_spec = FitTensorOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.fsl_tensor import tensor_maps
        from nipype_adsig.imaging.images import load_image, save_image

        inputs = self.inputs
        eigenvalues = [load_image(path) for path in (inputs.L1, inputs.L2, inputs.L3)]
        maps = tensor_maps(
            load_image(inputs.FA), eigenvalues, load_image(inputs.mask_file), load_image(inputs.grid_file)
        )
        return {f"{name}_file": save_image(getattr(maps, name), folder / f"{name}.nii.gz") for name in maps._fields}
