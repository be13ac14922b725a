"""From a raw diffusion scan to tensor maps, by FSL."""

import warnings
from typing import Any

from nipype.interfaces import fsl
from nipype.interfaces.utility import IdentityInterface
from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.interfaces.fsl_support.eddy_correct import AlignB0s, JoinSeries, SplitSeries
from nipype_adsig.interfaces.fsl_support.tensor import PHASE_ENCODINGS, CollectMaps, StageDiffusion
from nipype_adsig.workflows.dwi import MAP_FIELDS, RAW_FIELDS
from nipype_adsig.workflows.fsl.installation import has_eddy, quietly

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
) -> Workflow:
    """BET, Eddy or EddyCorrect, and DTIFit; ``fit`` is ``WLS`` or ``OLS``.

    ``metadata`` is the scan's sidecar. It chooses the correction while the graph is built, so the inputnode's
    field of that name is not read. Inputs and Outputs are those of
    :func:`nipype_adsig.workflows.dwi.init_tensor_wf`.
    """
    inputnode = Node(IdentityInterface([*RAW_FIELDS, "metadata"]), name="inputnode")
    stage = Node(StageDiffusion(denoise=denoise), name="stage", mem_gb=3)
    # At BET's default of 0.5, a b0's dim temporal lobes are cut.
    bet = Node(fsl.BET(frac=0.25, mask=True, output_type="NIFTI_GZ"), name="bet")
    dtifit = Node(fsl.DTIFit(base_name="dti", output_type="NIFTI_GZ", **FIT_ARGUMENTS[fit]), name="dtifit")
    # It prints a line a slice, which nipype would log.
    dtifit.interface.terminal_output = "allatonce"
    maps = Node(CollectMaps(), name="maps")
    outputnode = Node(IdentityInterface(MAP_FIELDS), name="outputnode")

    if not correct_motion:
        correction = [
            (stage, bet, [("b0_file", "in_file")]),
            (stage, dtifit, [("dwi_file", "dwi"), ("bvec_file", "bvecs")]),
        ]
    elif metadata and allows_eddy(metadata) and has_eddy():
        stage.inputs.readout_time = metadata["TotalReadoutTime"]
        stage.inputs.phase_encoding = metadata["PhaseEncodingDirection"]
        correction = _by_eddy(stage, bet, dtifit)
    else:
        correction = _by_eddy_correct(stage, bet, dtifit)

    workflow = Workflow(name)
    workflow.connect([
        (inputnode, stage, [(field, field) for field in RAW_FIELDS]),
        *correction,
        (stage, dtifit, [("bval_file", "bvals")]),
        (bet, dtifit, [("mask_file", "mask")]),
        (dtifit, maps, [(field, field) for field in ("FA", "L1", "L2", "L3")]),
        (bet, maps, [("mask_file", "mask_file")]),
        (stage, maps, [("grid_file", "grid_file")]),
        (maps, outputnode, [(field, field) for field in MAP_FIELDS]),
    ])  # fmt: skip
    return workflow


def allows_eddy(metadata: dict[str, Any]) -> bool:
    readout = metadata.get("TotalReadoutTime")
    return (
        metadata.get("PhaseEncodingDirection") in PHASE_ENCODINGS
        and isinstance(readout, float)
        and READOUT_TIMES[0] <= readout <= READOUT_TIMES[1]
    )


def _by_eddy(stage: Node, bet: Node, dtifit: Node) -> list[Any]:
    # The linear second-level model suits few directions and half spheres, and does no harm to more.
    interface = fsl.Eddy(slm="linear", is_shelled=True, initrand=True, output_type="NIFTI_GZ")
    eddy = Node(interface, name="eddy", mem_gb=4)
    return [
        (stage, eddy, [("dwi_file", "in_file"), ("bval_file", "in_bval"), ("bvec_file", "in_bvec"),
                       ("acqp_file", "in_acqp"), ("index_file", "in_index")]),
        (stage, bet, [("b0_file", "in_file")]),
        (bet, eddy, [("mask_file", "in_mask")]),
        (eddy, dtifit, [("out_corrected", "dwi"), ("out_rotated_bvecs", "bvecs")]),
    ]  # fmt: skip


def _by_eddy_correct(stage: Node, bet: Node, dtifit: Node) -> list[Any]:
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
    join = Node(JoinSeries(), name="join", mem_gb=2)
    return [
        (stage, split, [(field, field) for field in RAW_FIELDS]),
        (split, eddy_correct, [("weighted_file", "in_file")]),
        (split, align_b0, [("b0_files", "b0_files"), ("mean_file", "mean_file")]),
        (stage, join, [("bval_file", "bval_file"), ("bvec_file", "bvec_file")]),
        (eddy_correct, join, [("eddy_corrected", "weighted_file")]),
        (align_b0, join, [("b0_files", "b0_files")]),
        (join, bet, [("b0_file", "in_file")]),
        (join, dtifit, [("dwi_file", "dwi"), ("bvec_file", "bvecs")]),
    ]
