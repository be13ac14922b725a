"""The sub-workflow of one scan: whichever of the public workflows its files still need."""

from collections.abc import Callable, Mapping
from typing import Any

from nipype.interfaces.utility import Merge
from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.dataset.scans import MAP_OF_PARAM, Scan
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.interfaces.given import CleanImage, PlaceSharedRegions
from nipype_adsig.interfaces.regions import MeasureRegions, NameMaps
from nipype_adsig.settings import Settings

# What is made, by role, and where: (node or workflow, field).
Ports = dict[str, tuple[Any, str]]
COLLECTOR = "collect"
_T1W_FIELDS = {
    "T1w": "t1w_file",
    "mask": "t1w_mask_file",
    "regions": "t1w_regions_file",
    "affine": "t1w_affine_file",
}


def _factory(name: str, settings: Settings) -> Callable[..., Workflow]:
    from nipype_adsig.workflows import anat, dwi, fsl

    return getattr(fsl if settings.backend == "fsl" else anat if name == "init_t1w_wf" else dwi, name)


def _outputs(workflow: Workflow, *roles: str) -> Ports:
    return {role: (workflow, f"outputnode.{role.lower()}_file") for role in roles}


def _given_maps(scan: Scan) -> Ports:
    return {name: (Node(CleanImage(in_file=scan.files[name]), name=f"clean_{name}"), "out_file") for name in scan.maps}


def _fitted_maps(scan: Scan, settings: Settings) -> Ports:
    if missing := [f".{role}" for role in ("bval", "bvec") if role not in scan.files]:
        raise UnusableScanError("gradients", f"{scan.source.name} has no {' or '.join(missing)} file")
    options = {
        "denoise": settings.denoise,
        "correct_motion": settings.correct_motion,
        "fit": settings.tensor_fit,
    }
    metadata = scan.metadata()
    tensor = _factory("init_tensor_wf", settings)(
        **options | ({"metadata": metadata} if settings.backend == "fsl" else {})
    )
    tensor.inputs.inputnode.trait_set(
        metadata=metadata, **{f"{r}_file": scan.files[r] for r in ("dwi", "bval", "bvec")}
    )
    return {name: (tensor, f"outputnode.{param}_file") for param, name in MAP_OF_PARAM.items()} | _outputs(
        tensor, "mask"
    )


def _diffusion_regions(workflow: Workflow, maps: Ports, settings: Settings, t1w: Mapping[str, str]) -> Ports:
    if not {"FA", "MD"} <= set(maps):
        raise UnusableScanError("unreadable", "placing the regions needs both an FA and an MD map")
    regions = _factory("init_dwi_regions_wf", settings)()
    regions.inputs.inputnode.trait_set(**{field: t1w[role] for role, field in _T1W_FIELDS.items() if role in t1w})
    for role in [role for role in ("FA", "MD", "mask") if role in maps]:
        workflow.connect(*maps[role], regions, f"inputnode.{role.lower()}_file")
    return _outputs(regions, "regions", "affine", "quality")


def _suvr(scan: Scan, settings: Settings, t1w: Mapping[str, str]) -> Ports:
    from nipype_adsig.workflows.pet import init_pet_wf

    pet = init_pet_wf(settings.fwhm, settings.reference_region, settings.backend, use_t1w=bool(t1w))
    helping = {field: t1w[role] for role, field in _T1W_FIELDS.items() if role in t1w}
    pet.inputs.inputnode.trait_set(pet_file=scan.files["pet"], metadata=scan.metadata(), **helping)
    return _outputs(pet, "SUVR", "regions", "template_regions", "quality", "measures")


def _shared_regions(workflow: Workflow, reference: tuple[Any, str], roi_file: str) -> Ports:
    place = Node(PlaceSharedRegions(roi_file=roi_file), name="shared_regions")
    workflow.connect(*reference, place, "in_file")
    return {"regions": (place, "regions_file"), "quality": (place, "quality_file")}


def _measures(workflow: Workflow, ports: Ports, maps: list[str]) -> Ports:
    name_maps, measure = Node(NameMaps(), name="name_maps"), Node(MeasureRegions(), name="measure")
    for name in maps:
        workflow.connect(*ports[name], name_maps, name)
    workflow.connect(name_maps, "map_files", measure, "map_files")
    workflow.connect(*ports["regions"], measure, "regions_file")
    return {"measures": (measure, "measures_file")}


def init_scan_wf(scan: Scan, settings: Settings, t1w: Mapping[str, str]) -> tuple[Workflow, list[str]]:
    """Returns the workflow, and the roles of the files that its ``collect`` node lists.

    ``t1w`` holds the preprocessed files of the session's T1 scan by role, if it has a usable one.
    """
    workflow = Workflow("scan_wf")
    if scan.modality == "T1w" and not settings.roi_image:
        anatomy = _factory("init_t1w_wf", settings)()
        anatomy.inputs.inputnode.t1w_file = scan.files["T1w"]
        ports = _outputs(anatomy, "T1w", "mask", "regions", "affine", "quality", "measures")
    elif "pet" in scan.files:
        ports = _suvr(scan, settings, t1w)
    else:
        ports = _fitted_maps(scan, settings) if "dwi" in scan.files else _given_maps(scan)
        if settings.roi_image:
            ports |= _shared_regions(workflow, ports.get("MD", ports[scan.maps[0]]), str(settings.roi_image))
        else:
            ports |= _diffusion_regions(workflow, ports, settings, t1w)
        if scan.modality != "T1w":  # The volume of a shared region is everybody's.
            ports |= _measures(workflow, ports, scan.maps)
    collect = Node(Merge(len(ports)), name=COLLECTOR)
    for number, port in enumerate(ports.values(), 1):
        workflow.connect(*port, collect, f"in{number}")
    return workflow, list(ports)
