"""Interfaces from a raw diffusion scan to tensor maps, and from maps to regions."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, isdefined, traits

from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.regions import PlacementOutputSpec, save_placement


class FitTensorInputSpec(InputSpec):
    # Not `exists=True`: a link to unfetched content must get its own message, not a TraitError.
    dwi_file = File(mandatory=True, desc="raw 4D diffusion scan")
    bval_file = File(mandatory=True, desc="b-values in s/mm2")
    bvec_file = File(mandatory=True, desc="b-vectors in FSL's and BIDS's convention")
    denoise = traits.Bool(True, usedefault=True, desc="filter noise by Marchenko-Pastur PCA")
    correct_motion = traits.Bool(True, usedefault=True, desc="undo head motion and eddy currents")
    fit = traits.Enum("WLS", "OLS", usedefault=True, desc="weighted or ordinary least squares")


class FitTensorOutputSpec(TraitedSpec):
    fa_file = File(exists=True, desc="fractional anisotropy, on the input's grid")
    md_file = File(exists=True, desc="mean diffusivity in mm2/s")
    rd_file = File(exists=True, desc="radial diffusivity in mm2/s")
    ad_file = File(exists=True, desc="axial diffusivity in mm2/s")
    mask_file = File(exists=True, desc="brain mask; the maps are zero outside it")


class FitTensor(Interface):
    """Filter noise, mask the brain, undo motion and eddy currents, and fit the tensor to the low shell."""

    input_spec = FitTensorInputSpec
    output_spec = FitTensorOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from threadpoolctl import threadpool_limits

        from nipype_adsig.imaging.images import save_image
        from nipype_adsig.imaging.tensor import fit_tensor

        inputs = self.inputs
        files = inputs.dwi_file, inputs.bval_file, inputs.bvec_file
        with threadpool_limits(1):
            maps = fit_tensor(*files, inputs.denoise, inputs.correct_motion, inputs.fit)
        return {f"{name}_file": save_image(image, folder / f"{name}.nii.gz") for name, image in maps._asdict().items()}


class PlaceDiffusionRegionsInputSpec(InputSpec):
    fa_file = File(mandatory=True, desc="fractional anisotropy")
    md_file = File(mandatory=True, desc="mean diffusivity in mm2/s, on the same grid")
    mask_file = File(exists=True, desc="brain mask; without one, the brain is where MD is positive")
    t1w_file = File(
        exists=True,
        requires=["t1w_mask_file", "t1w_regions_file", "t1w_affine_file"],
        desc="the same person's bias-corrected T1-weighted scan",
    )
    t1w_mask_file = File(exists=True, desc="its brain mask")
    t1w_regions_file = File(exists=True, desc="its regions")
    t1w_affine_file = File(exists=True, desc="its matrix from template to scan")


class PlaceDiffusionRegions(Interface):
    """Place the regions on diffusion maps, from the person's T1 or the template, behind the quality gate."""

    input_spec = PlaceDiffusionRegionsInputSpec
    output_spec = PlacementOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        import numpy as np
        from threadpoolctl import threadpool_limits

        from nipype_adsig.imaging.diffusion_regions import OwnT1w, place_regions
        from nipype_adsig.imaging.images import load_image, load_labels

        inputs = self.inputs
        mask = load_labels(inputs.mask_file) if isdefined(inputs.mask_file) else None
        t1w = None
        if isdefined(inputs.t1w_file):
            t1w = OwnT1w(
                load_image(inputs.t1w_file),
                load_labels(inputs.t1w_mask_file),
                load_labels(inputs.t1w_regions_file),
                np.loadtxt(inputs.t1w_affine_file),
            )
        with threadpool_limits(1):
            placement = place_regions(load_image(inputs.fa_file), load_image(inputs.md_file), mask, t1w)
        return save_placement(placement, folder)
