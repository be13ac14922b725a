"""Preprocessing by FSL, with the same inputs, outputs and quality gate as the built-in workflows."""

from nipype_adsig.workflows.fsl.anat import init_t1w_wf
from nipype_adsig.workflows.fsl.dwi import init_dwi_regions_wf, init_dwi_wf
from nipype_adsig.workflows.fsl.installation import require_fsl
from nipype_adsig.workflows.fsl.tensor import init_tensor_wf

__all__ = ["init_dwi_regions_wf", "init_dwi_wf", "init_t1w_wf", "init_tensor_wf", "require_fsl"]
