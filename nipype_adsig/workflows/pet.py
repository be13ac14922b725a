"""Preprocessing of a PET scan."""

from collections.abc import Sequence
from typing import Any

from nipype.interfaces.base import Undefined
from nipype.interfaces.utility import IdentityInterface
from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.interfaces.pet import AddPetRegions, CheckRegisteredPet, ComputeSuvr
from nipype_adsig.workflows.backends import BACKENDS
from nipype_adsig.workflows.dwi import T1W_FIELDS

SUVR_FIELDS = ["suvr_file", "template_regions_file", "measures_file"]


def init_pet_wf(
    fwhm: float = 8.0,
    reference_region: str = "cerebellar-cortex",
    backend: str = "builtin",
    use_t1w: bool = False,
    realign: bool = True,
    register: bool = True,
    normalise: bool = True,
    name: str = "pet_wf",
    roi: Sequence[str] = (),
    atlas_file: str | None = None,
) -> Workflow:
    """From one PET scan to SUVR in template space.

    Parameters
    ----------
    fwhm, reference_region, backend
        As the options of those names.
    use_t1w : bool
        Register through the person's T1 scan.
    realign, register, normalise : bool
        Turn off what another tool has done: motion correction, the warp to an MNI space, and the division into SUVR.
    name : str
        The workflow's name.
    roi, atlas_file
        Further regions, as for ``--roi`` and ``--atlas``.

    Inputs
    ------
    pet_file, metadata
        The scan, 3D or 4D, and its BIDS sidecar as a dict.
    t1w_file, t1w_mask_file, t1w_regions_file, t1w_affine_file
        With ``use_t1w``: the outputs of ``init_t1w_wf`` for the same person.

    Outputs
    -------
    suvr_file, template_regions_file
        SUVR and the hippocampus and amygdala, on the 91 x 109 x 91 grid of MNI152NLin6Asym.
    template_atlas_file
        With ``atlas_file``: its labels on that grid.
    regions_file
        Our labels on the input's grid.
    quality_file
        JSON of the route taken, the quality gate's measures and the frames used.
    measures_file
        JSON of regional SUVR.

    Examples
    --------
    >>> workflow = init_pet_wf(fwhm=6)
    >>> workflow.inputs.inputnode.pet_file = "sub-01_pet.nii.gz"
    """
    steps = BACKENDS[backend]
    reference = reference_region if normalise else None
    helping = T1W_FIELDS if use_t1w and register else []
    inputnode = Node(IdentityInterface(["pet_file", "metadata", *T1W_FIELDS]), name="inputnode")
    inputnode.inputs.metadata = {}
    average = Node(steps.pet_average(realign=realign), name="average", mem_gb=2)
    if register:
        place = steps.pet_registration(reference, use_t1w)
    else:
        place = Node(CheckRegisteredPet(reference_region=reference), "place", mem_gb=1)
    ratio = Node(ComputeSuvr(fwhm=float(fwhm), reference_region=reference), name="ratio", mem_gb=1)
    fields = [*SUVR_FIELDS, "regions_file", "quality_file", "template_atlas_file"]
    outputnode = Node(IdentityInterface(fields), name="outputnode")

    workflow = Workflow(name)
    workflow.connect([
        _link(inputnode, average, ["pet_file", "metadata"]),
        _link(inputnode, place, helping),
        _link(average, place, ["mean_file", "summary"]),
        _link(average, ratio, ["mean_file"]),
        _link(place, ratio, ["affine_file", "warp_file"]),
        _link(place, outputnode, ["quality_file"]),
    ])  # fmt: skip
    if not (roi or atlas_file):
        workflow.connect([_link(place, outputnode, ["regions_file"]), _link(ratio, outputnode, SUVR_FIELDS)])
        return workflow
    add = Node(AddPetRegions(roi=list(roi), atlas_file=atlas_file or Undefined), name="add_regions")
    workflow.connect([
        _link(average, add, ["mean_file"]),
        _link(place, add, ["affine_file", "warp_file"]),
        _link(ratio, add, ["suvr_file"]),
        _link(ratio, outputnode, ["suvr_file"]),
        _link(add, outputnode, ["regions_file", "template_regions_file", "template_atlas_file", "measures_file"]),
    ])  # fmt: skip
    return workflow


def _link(source: Any, target: Any, fields: list[str]) -> tuple[Any, Any, list[tuple[str, str]]]:
    """Connect fields of the same names, between nodes or workflows."""
    out = "outputnode." if isinstance(source, Workflow) else ""
    into = "inputnode." if isinstance(target, Workflow) else ""
    return source, target, [(out + field, into + field) for field in fields]
