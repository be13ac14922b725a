"""Interfaces from a PET file to SUVR."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nipype.interfaces.base import Directory, File, TraitedSpec, isdefined, traits

from nipype_adsig.files import file_digest, read_json, write_json
from nipype_adsig.interfaces.anat import OwnT1wInputSpec, load_own_t1w
from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.recipe import GatedInputSpec, with_recipe
from nipype_adsig.interfaces.regions import PlacementOutputSpec, RegionNamesInputSpec, chosen_regions, save_placement
from nipype_adsig.modalities.pet import REFERENCE_REGIONS, PetRecipe, centaur_files

if TYPE_CHECKING:
    import nibabel as nib
    import numpy as np

    from nipype_adsig.imaging.diffusion.regions import OwnT1w
    from nipype_adsig.imaging.pet.frames import Frames
    from nipype_adsig.imaging.pet.registration import PetPlacement
    from nipype_adsig.imaging.pet.transform import Transform


class AverageFramesInputSpec(InputSpec):
    # Not `exists=True`: a link to unfetched content must get its own message, not a TraitError.
    pet_file = File(mandatory=True, desc="PET scan, 3D or a series of frames, in any units")
    metadata = traits.Dict(traits.Str, usedefault=True, desc="its BIDS sidecar, for the tracer and the frame times")
    realign = traits.Bool(True, usedefault=True, desc="correct motion between the frames")


class AverageFramesOutputSpec(TraitedSpec):
    mean_file = File(exists=True, desc="the average, on the input's grid, where the first frame that counts lies")
    summary = traits.Dict(traits.Str, desc="the tracer, the resolution, the window, its frames and their motion")


class AverageFrames(Interface):
    """Realign and average the frames in the tracer's usual window.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> first, second = Node(AverageFrames(), "average"), Node(RegisterPet(), "register")
    >>> Workflow("lab").connect([(first, second, [("mean_file", "mean_file"), ("summary", "summary")])])
    """

    input_spec = AverageFramesInputSpec
    output_spec = AverageFramesOutputSpec

    def _motion(self, frames: "Frames", folder: Path) -> list["np.ndarray"]:
        from nipype_adsig.imaging.pet.frames import estimate_motion

        return estimate_motion(frames.images)

    def _compute(self, folder: Path) -> dict[str, Any]:
        import numpy as np

        from nipype_adsig.imaging.images import save_image
        from nipype_adsig.imaging.pet.frames import average_frames, load_frames
        from nipype_adsig.imaging.pet.reconstruction import scanner_fwhm
        from nipype_adsig.imaging.pet.timing import stated_tracer

        frames = load_frames(self.inputs.pet_file, self.inputs.metadata)
        moving = self.inputs.realign and len(frames.images) > 1
        matrices = self._motion(frames, folder) if moving else [np.eye(4)] * len(frames.images)
        mean, motion = average_frames(frames, matrices)
        summary = {"window": frames.window, "frames": float(len(frames.images)), "motion_mm": round(motion, 2)}
        summary["scanner_fwhm_mm"] = round(scanner_fwhm(self.inputs.metadata), 2)
        if tracer := stated_tracer(self.inputs.metadata, Path(self.inputs.pet_file).name):
            summary["tracer"] = tracer.name
        return {"mean_file": save_image(mean, folder / "mean.nii"), "summary": summary}


class MeanInputSpec(InputSpec):
    mean_file = File(exists=True, mandatory=True, desc="averaged PET scan")


class ReferenceInputSpec(MeanInputSpec):
    reference_region = traits.Either(
        traits.Enum(*REFERENCE_REGIONS, None),
        File(exists=True),
        default="auto",
        usedefault=True,
        desc=f"{', '.join(REFERENCE_REGIONS)} or a mask in MNI space; None if the scan is SUVR already",
    )


def chosen_reference(inputs: ReferenceInputSpec, record: Mapping[str, Any]) -> str | None:
    """The reference region, which for ``auto`` is that of the tracer in a summary or quality ``record``."""
    from nipype_adsig.imaging.pet.tracers import reference_for

    if inputs.reference_region is None:
        return None
    return reference_for(str(inputs.reference_region), record.get("tracer", ""))


class RegisterPetInputSpec(ReferenceInputSpec, OwnT1wInputSpec, GatedInputSpec):
    summary = traits.Dict(traits.Str, usedefault=True, desc="from AverageFrames, to be recorded with the quality")


class RegisterPetOutputSpec(PlacementOutputSpec):
    warp_file = File(exists=True, desc="RAS mm by which template points move before the matrix, if they do")


class RegisterPet(Interface):
    """Find the way from the template to a PET scan, through the person's T1 if given, behind the quality gate.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> first, second = Node(RegisterPet(), "register"), Node(ComputeSuvr(), "suvr")
    >>> Workflow("lab").connect([(first, second, [("affine_file", "affine_file"), ("warp_file", "warp_file")])])
    """

    input_spec: type[InputSpec] = RegisterPetInputSpec
    output_spec = RegisterPetOutputSpec

    def _place(self, pet: "nib.Nifti1Image", reference_region: str | None, t1w: "OwnT1w | None") -> "PetPlacement":
        from nipype_adsig.imaging.pet.registration import register_pet

        return register_pet(pet, reference_region, t1w, self.inputs.overrule)

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.images import load_image, save_image
        from nipype_adsig.imaging.pet.registration import is_through_t1w, t1w_medial_regions

        pet = load_image(self.inputs.mean_file)
        t1w = load_own_t1w(self.inputs)
        placement = self._place(pet, chosen_reference(self.inputs, self.inputs.summary), t1w)
        if t1w and is_through_t1w(placement.quality["route"]):
            placement = replace(placement, regions=t1w_medial_regions(pet, placement.affine, t1w))
        placement.quality.update(self.inputs.summary)
        outputs = save_placement(placement, folder)
        warp = placement.warp
        if warp is not None:
            outputs["warp_file"] = save_image(warp.grid.image(warp.displacement), folder / "warp.nii")
        return outputs


class CheckRegisteredPet(RegisterPet):
    """Put a scan that is in MNI152NLin6Asym already through the quality gate, without moving it.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> first, second = Node(AverageFrames(realign=False), "average"), Node(CheckRegisteredPet(), "check")
    >>> Workflow("lab").connect([(first, second, [("mean_file", "mean_file"), ("summary", "summary")])])
    """

    def _place(self, pet: "nib.Nifti1Image", reference_region: str | None, t1w: "OwnT1w | None") -> "PetPlacement":
        import numpy as np

        from nipype_adsig.imaging.pet.registration import place
        from nipype_adsig.imaging.pet.transform import Transform

        return place(pet, Transform(np.eye(4)), reference_region, "as given", self.inputs.overrule)


def _load_transform(inputs: Any) -> "Transform":
    import numpy as np

    from nipype_adsig.imaging.deform import Warp
    from nipype_adsig.imaging.grids import Grid, values
    from nipype_adsig.imaging.images import load_image
    from nipype_adsig.imaging.pet.transform import Transform

    field = load_image(inputs.warp_file, 4) if isdefined(inputs.warp_file) else None
    return Transform(np.loadtxt(inputs.affine_file), None if field is None else Warp(Grid.of(field), values(field)))


@with_recipe(PetRecipe)
class ComputeSuvrInputSpec(ReferenceInputSpec, OwnT1wInputSpec, GatedInputSpec):
    affine_file = File(exists=True, mandatory=True, desc="4 x 4 text matrix from the template's RAS mm to the scan's")
    warp_file = File(exists=True, desc="from RegisterPet")
    quality_file = File(exists=True, desc="from RegisterPet, for the tracer, window, resolution and route")
    centaur_masks = traits.Either(None, Directory(exists=True), usedefault=True, desc="the published CenTauR masks")
    given_pvc = traits.Str("none", usedefault=True, desc="the partial-volume correction that the scan has had already")

    def centaur_files(self) -> list[Path]:
        return centaur_files(Path(self.centaur_masks)) if self.centaur_masks else []

    def _hidden_inputs(self) -> object:
        return [file_digest(file) for file in self.centaur_files()] or None


class ComputeSuvrOutputSpec(TraitedSpec):
    suvr_file = File(exists=True, desc="SUVR on the 91 x 109 x 91 grid of MNI152NLin6Asym; zero out of view")
    template_regions_file = File(exists=True, desc="the regions' labels on that grid")
    measures_file = File(exists=True, desc="flat JSON, with keys such as braak12_SUVR and centiloid")
    quality_file = File(exists=True, desc="the input's, with the final resolution and the scale's equation")


class ComputeSuvr(Interface):
    """Resample to the standard grid, smooth, divide by the reference region, and measure the regions.

    With the person's T1, the medial temporal regions are its own, and ``pvc`` can correct the regional values.

    Examples
    --------
    >>> suvr = ComputeSuvr(fwhm=6, scanner_fwhm=4.5, reference_region="inferior-cerebellum")
    """

    input_spec = ComputeSuvrInputSpec
    output_spec = ComputeSuvrOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.images import load_image, save_image
        from nipype_adsig.imaging.pet.quantification import SuvrOptions, quantify

        inputs = self.inputs
        quality = read_json(inputs.quality_file) if isdefined(inputs.quality_file) else {}
        options = SuvrOptions(
            chosen_reference(inputs, quality),
            inputs.fwhm,
            inputs.scanner_fwhm,
            inputs.pvc,
            inputs.given_pvc,
            inputs.centaur_files(),
            inputs.pet_calibration,
            inputs.overrule,
        )
        made = quantify(load_image(inputs.mean_file), _load_transform(inputs), load_own_t1w(inputs), quality, options)
        made.views.save(folder)
        return {
            "suvr_file": save_image(made.suvr, folder / "suvr.nii.gz"),
            "template_regions_file": save_image(made.regions, folder / "template_regions.nii.gz"),
            "measures_file": write_json(folder / "measures.json", made.measures),
            "quality_file": write_json(folder / "quality.json", made.quality),
        }


class AddPetRegionsInputSpec(MeanInputSpec, RegionNamesInputSpec, GatedInputSpec):
    suvr_file = File(exists=True, mandatory=True, desc="from ComputeSuvr")
    template_regions_file = File(exists=True, desc="from ComputeSuvr (default: the atlas's)")
    measures_file = File(exists=True, desc="from ComputeSuvr (default: the means over the atlas's regions)")
    quality_file = File(exists=True, desc="from ComputeSuvr; corrected values are not joined by uncorrected ones")
    affine_file = File(exists=True, mandatory=True, desc="from RegisterPet")
    warp_file = File(exists=True, desc="from RegisterPet")


class AddPetRegionsOutputSpec(TraitedSpec):
    regions_file = File(exists=True, desc="the labels with the further regions added, on the input's grid")
    template_regions_file = File(exists=True, desc="the same on the standard grid")
    template_atlas_file = File(exists=True, desc="a lab's atlas under its own numbers, on the standard grid")
    measures_file = File(exists=True, desc="flat JSON of regional SUVR, with the further regions added")


class AddPetRegions(Interface):
    """Average SUVR over further regions, which must be in view.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> first, second = Node(ComputeSuvr(), "ratio"), Node(AddPetRegions(roi=["cingulum"]), "add")
    >>> Workflow("lab").connect([(first, second, [("suvr_file", "suvr_file")])])
    """

    input_spec = AddPetRegionsInputSpec
    output_spec = AddPetRegionsOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.images import load_image, load_labels, save_image
        from nipype_adsig.imaging.pet.further import further_suvr, on_scan, standard_regions
        from nipype_adsig.imaging.pet.regions import regional_suvr

        inputs = self.inputs
        chosen = chosen_regions(self.inputs)
        suvr = load_image(inputs.suvr_file)
        medial = load_labels(inputs.template_regions_file) if isdefined(inputs.template_regions_file) else None
        standard = standard_regions(chosen.placed, medial)
        measures = read_json(inputs.measures_file) if isdefined(inputs.measures_file) else regional_suvr(suvr)
        further = further_suvr(suvr, standard, chosen, inputs.overrule)
        if not (isdefined(inputs.quality_file) and "pvc" in read_json(inputs.quality_file)):
            measures |= further
        own = on_scan(standard.regions, _load_transform(inputs), load_image(inputs.mean_file))
        return {
            "regions_file": save_image(own, folder / "regions.nii.gz"),
            "template_regions_file": save_image(standard.regions, folder / "template_regions.nii.gz"),
            "template_atlas_file": save_image(standard.atlas, folder / "template_atlas.nii.gz"),
            "measures_file": write_json(folder / "measures.json", measures),
        }
