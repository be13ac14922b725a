"""The usual tools, with their stock settings, doing the product's job from files to results."""

import logging
from pathlib import Path

import harness

# isort: split
import ants
import nibabel as nib
import numpy as np
from dipy.align import motion_correction
from dipy.core.gradients import gradient_table
from dipy.denoise.localpca import mppca
from dipy.reconst.dti import TensorModel

from nipype_adsig.imaging.atlas import LEAST_CHANCE, temporal_atlas
from nipype_adsig.imaging.diffusion.contrast import t1w_like
from nipype_adsig.imaging.templates import template_file


def syn_regions(anatomy_file: Path) -> np.ndarray:
    """ANTsPy's whole-brain SyN with the product's template and atlas."""
    fixed = ants.image_read(str(anatomy_file))
    warps = ants.registration(fixed, ants.image_read(str(template_file())), "SyN", outprefix=f"{harness.SCRATCH}/syn")
    chances = []
    for probability in temporal_atlas().values():
        nib.save(probability, harness.SCRATCH / "probability.nii")
        moving = ants.image_read(str(harness.SCRATCH / "probability.nii"))
        chances.append(ants.apply_transforms(fixed, moving, warps["fwdtransforms"]).numpy())
    return np.array(list(temporal_atlas()))[np.argmax(chances, axis=0)] * (sum(chances) > LEAST_CHANCE)


def dipy_maps(dwi_file: Path, bval_file: Path, bvec_file: Path, mask_file: Path, denoise: bool = False) -> list:
    """FA and MD by DIPY's motion correction and tensor. The peer gets the brain mask for free."""
    logging.getLogger("dipy").setLevel(logging.ERROR)
    gradients = gradient_table(np.loadtxt(bval_file), bvecs=np.loadtxt(bvec_file).T)
    series, mask = nib.load(dwi_file), nib.load(mask_file).get_fdata() > 0
    if denoise:
        series = nib.Nifti1Image(mppca(series.get_fdata(), mask=mask, patch_radius=2), series.affine)
    corrected = motion_correction(series, gradients, affine=series.affine)[0]
    tensors = TensorModel(gradients).fit(corrected.get_fdata(), mask=mask)
    return [nib.Nifti1Image(data, series.affine) for data in (tensors.fa, tensors.md)]


def dipy_then_syn(**files: Path) -> np.ndarray:
    nib.save(t1w_like(*dipy_maps(**files)), harness.SCRATCH / "t1w_like.nii")
    return syn_regions(harness.SCRATCH / "t1w_like.nii")
