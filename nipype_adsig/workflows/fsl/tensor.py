"""From a raw diffusion scan to tensor maps, by FSL."""

import warnings
from typing import Any

from nipype.interfaces import fsl
from nipype.interfaces.utility import IdentityInterface
from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.interfaces.fsl_support.distortion import OptionalTOPUP, UndoDistortion
from nipype_adsig.interfaces.fsl_support.eddy import EddyWithFallback
from nipype_adsig.interfaces.fsl_support.eddy_correct import AlignB0s, JoinSeries, SplitSeries
from nipype_adsig.interfaces.fsl_support.tensor import PHASE_ENCODINGS, CollectMaps, StageDiffusion, WidenMask
from nipype_adsig.workflows.dwi import MAP_FIELDS, RAW_FIELDS, SESSION_FIELDS
from nipype_adsig.workflows.fsl.installation import has_eddy, quietly
from nipype_adsig.workflows.wiring import same

FIT_ARGUMENTS = {"WLS": {"args": "--wls"}, "OLS": {}}
# Eddy refuses readout times outside these, in seconds.
READOUT_TIMES = (0.01, 0.2)


@quietly
def init_tensor_wf(
    denoise: bool = True,
    correct_motion: bool = True,
    fit: str = "WLS",
    name: str = "tensor_wf",
    metadata: dict[str, Any] | None = None,
    **options: Any,
) -> Workflow:
    """TOPUP, Eddy or EddyCorrect, BET and DTIFit; ``fit`` is ``WLS`` or ``OLS``.

    ``metadata`` is the scan's sidecar. It chooses between Eddy and EddyCorrect while the graph is built, and is
    the default of the inputnode's field of that name. The other parameters, Inputs and Outputs are those of
    :func:`nipype_adsig.workflows.dwi.init_tensor_wf`.
    """
    inputnode = Node(IdentityInterface([*RAW_FIELDS, *SESSION_FIELDS]), name="inputnode")
    if metadata:
        inputnode.inputs.metadata = metadata
    stage = Node(
        StageDiffusion(denoise=denoise, correct_motion=correct_motion, fit=fit, **options), name="stage", mem_gb=3
    )
    topup = Node(OptionalTOPUP(output_type="NIFTI_GZ"), name="topup", mem_gb=2)
    unwarp = Node(UndoDistortion(), name="unwarp", mem_gb=3)
    # At BET's default of 0.5, a b0's dim temporal lobes are cut.
    bet = Node(fsl.BET(frac=0.25, mask=True, output_type="NIFTI_GZ"), name="bet")
    mask = Node(WidenMask(), name="mask", mem_gb=2)
    dtifit = Node(fsl.DTIFit(base_name="dti", output_type="NIFTI_GZ", **FIT_ARGUMENTS[fit]), name="dtifit")
    # It prints a line a slice, which nipype would log.
    dtifit.interface.terminal_output = "allatonce"
    maps = Node(CollectMaps(), name="maps")
    outputnode = Node(IdentityInterface([*MAP_FIELDS, "quality_file"]), name="outputnode")

    workflow = Workflow(name)
    masked = unwarp
    if not correct_motion:
        workflow.connect([(unwarp, dtifit, [("dwi_file", "dwi"), ("bvec_file", "bvecs")])])
    elif metadata and allows_eddy(metadata) and has_eddy():
        stage.inputs.readout_time = metadata["TotalReadoutTime"]
        stage.inputs.phase_encoding = metadata["PhaseEncodingDirection"]
        workflow.connect(_by_eddy(stage, unwarp, mask, dtifit))
    else:
        masked = Node(JoinSeries(), name="join", mem_gb=3)
        workflow.connect(_by_eddy_correct(unwarp, masked, dtifit))
    if stage.inputs.correct_distortion:
        workflow.connect([
            (stage, topup, [("pair_file", "in_file"), ("encoding_file", "encoding_file")]),
            (topup, unwarp, [("out_field", "topup_file")]),
        ])  # fmt: skip
    workflow.connect([(masked, mask, same(*RAW_FIELDS)), (bet, mask, same("mask_file"))])
    workflow.connect([
        (inputnode, stage, same(*RAW_FIELDS, *SESSION_FIELDS)),
        (stage, unwarp, same(*RAW_FIELDS, "b0_file", "session_file")),
        (masked, bet, [("b0_file", "in_file")]),
        (stage, dtifit, [("bval_file", "bvals")]),
        (mask, dtifit, [("mask_file", "mask")]),
        (dtifit, maps, same("FA", "L1", "L2", "L3", "V1")),
        (mask, maps, same("mask_file")),
        (stage, maps, same("grid_file", "quality_file")),
        (unwarp, maps, [("quality_file", "field_quality_file")]),
        (maps, outputnode, same(*MAP_FIELDS, "quality_file")),
    ])  # fmt: skip
    return workflow


def allows_eddy(metadata: dict[str, Any]) -> bool:
    readout = metadata.get("TotalReadoutTime")
    return (
        metadata.get("PhaseEncodingDirection") in PHASE_ENCODINGS
        and isinstance(readout, float)
        and READOUT_TIMES[0] <= readout <= READOUT_TIMES[1]
    )


def _by_eddy(stage: Node, unwarp: Node, mask: Node, dtifit: Node) -> list[Any]:
    """Eddy gets the volumes as acquired, and applies the field in its own one resampling."""
    # The linear second-level model suits few directions and half spheres, and does no harm to more.
    interface = EddyWithFallback(slm="linear", is_shelled=True, initrand=True, output_type="NIFTI_GZ")
    eddy = Node(interface, name="eddy", mem_gb=4)
    return [
        (stage, eddy, [("dwi_file", "in_file"), ("bval_file", "in_bval"), ("bvec_file", "in_bvec"),
                       ("acqp_file", "in_acqp"), ("index_file", "in_index")]),
        (unwarp, eddy, [("field_file", "field")]),
        (mask, eddy, [("mask_file", "in_mask")]),
        (eddy, dtifit, [("out_corrected", "dwi"), ("out_rotated_bvecs", "bvecs")]),
    ]  # fmt: skip


def _by_eddy_correct(unwarp: Node, join: Node, dtifit: Node) -> list[Any]:
    """Align the weighted volumes to their mean, and each b0 to it rigidly."""
    split = Node(SplitSeries(), name="split", mem_gb=2)
    # nipype's advice is to use Eddy, which cannot be used here.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # Linear interpolation would blur each volume by how far it had moved.
        interface = fsl.EddyCorrect(ref_num=0, args="spline", output_type="NIFTI_GZ")
    eddy_correct = Node(interface, name="eddy_correct", mem_gb=2)
    # The .ecclog is no output of the stock interface, so nipype would delete it.
    eddy_correct.config = {"execution": {"remove_unnecessary_outputs": False}}
    align_b0 = Node(AlignB0s(), name="align_b0")
    return [
        (unwarp, split, same(*RAW_FIELDS)),
        (split, eddy_correct, [("weighted_file", "in_file")]),
        (split, align_b0, [("b0_files", "b0_files"), ("mean_file", "mean_file")]),
        (unwarp, join, same("bval_file", "bvec_file", "session_file")),
        (eddy_correct, join, [("eddy_corrected", "weighted_file")]),
        (align_b0, join, same("b0_files", "matrix_files")),
        (join, dtifit, [("dwi_file", "dwi"), ("bvec_file", "bvecs")]),
    ]
