"""Interfaces that prepare PET for FLIRT and FNIRT, and take their results back."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nipype.interfaces import fsl
from nipype.interfaces.base import File, TraitedSpec

from nipype_adsig.allocation import environment
from nipype_adsig.interfaces.anat import OwnT1wInputSpec, load_own_t1w
from nipype_adsig.interfaces.base import Interface
from nipype_adsig.interfaces.fsl_support.staging import require_plain_path, write_rows
from nipype_adsig.interfaces.pet import AverageFrames, MeanInputSpec, RegisterPet, RegisterPetInputSpec

if TYPE_CHECKING:
    import nibabel as nib
    import numpy as np

    from nipype_adsig.imaging.diffusion.regions import OwnT1w
    from nipype_adsig.imaging.pet.frames import Frames
    from nipype_adsig.imaging.pet.registration import PetPlacement


def _save(images: dict[str, "nib.Nifti1Image"], folder: Path) -> dict[str, Any]:
    from nipype_adsig.imaging.images import save_image

    require_plain_path(folder)
    return {f"{name}_file": save_image(image, folder / f"{name}.nii.gz") for name, image in images.items()}


class AverageFramesByFlirt(AverageFrames):
    """Realign the frames in the tracer's usual window to the first by FLIRT, and average them."""

    def _motion(self, frames: "Frames", folder: Path) -> list["np.ndarray"]:
        import numpy as np

        from nipype_adsig.imaging.fsl.pet import staged_frame
        from nipype_adsig.imaging.fsl.space import from_flirt
        from nipype_adsig.imaging.grids import Grid

        staged = {f"frame{number}": staged_frame(image) for number, image in enumerate(frames.images)}
        first, *others = _save(staged, folder).values()
        with environment(FSLOUTPUTTYPE="NIFTI_GZ"):  # Or nipype warns.
            flirt = fsl.FLIRT(reference=first, dof=6, cost="normcorr", no_search=True, output_type="NIFTI_GZ")
        matrices = [np.loadtxt(flirt.run(cwd=str(folder), in_file=file).outputs.out_matrix_file) for file in others]
        grid = Grid.of(staged["frame0"])
        return [np.eye(4), *(from_flirt(matrix, grid, grid) for matrix in matrices)]


class StagePetInputSpec(MeanInputSpec, OwnT1wInputSpec):
    pass


class StagePetOutputSpec(TraitedSpec):
    scan_file = File(exists=True, desc="the scan without units or padding, stored left-handed")
    reference_file = File(exists=True, desc="the person's T1, else the uptake expected in the template")
    weight_file = File(exists=True, desc="the reference's brain and a margin")
    start_file = File(exists=True, desc="FLIRT's starting matrix")


class StagePet(Interface):
    """Find the brain roughly, and write FLIRT's inputs."""

    input_spec = StagePetInputSpec
    output_spec = StagePetOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.fsl.pet import flirt_inputs
        from nipype_adsig.imaging.images import load_image

        staged = flirt_inputs(load_image(self.inputs.mean_file), load_own_t1w(self.inputs))._asdict()
        return {"start_file": write_rows(folder / "start.mat", staged.pop("start")), **_save(staged, folder)}


class StagePetWarpInputSpec(OwnT1wInputSpec):
    scan_file = File(exists=True, mandatory=True, desc="from StagePet")
    reference_file = File(exists=True, mandatory=True, desc="from StagePet")
    matrix_file = File(exists=True, mandatory=True, desc="FLIRT's matrix between them")


class StagePetWarpOutputSpec(TraitedSpec):
    fixed_file = File(exists=True, desc="the template's brain, or the uptake expected in it")
    moving_file = File(exists=True, desc="the person's T1 brain, or the PET scan, after the affine matrix")
    mask_file = File(exists=True, desc="where they are compared")
    affine_file = File(exists=True, desc="4 x 4 text matrix from the template's RAS mm to the PET scan's")


class StagePetWarp(Interface):
    """Write FNIRT's inputs for the whole brain."""

    input_spec = StagePetWarpInputSpec
    output_spec = StagePetWarpOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        import numpy as np

        from nipype_adsig.imaging.fsl.pet import fitted_affine, fnirt_inputs
        from nipype_adsig.imaging.images import load_image

        inputs = self.inputs
        scan = load_image(inputs.scan_file)
        t1w = load_own_t1w(inputs)
        affine = fitted_affine(np.loadtxt(inputs.matrix_file), scan, load_image(inputs.reference_file), t1w)
        images = dict(zip(("fixed", "moving", "mask"), fnirt_inputs(scan, affine, t1w), strict=True))
        return {"affine_file": write_rows(folder / "affine.txt", affine), **_save(images, folder)}


class GatePetInputSpec(RegisterPetInputSpec):
    affine_file = File(exists=True, mandatory=True, desc="from StagePetWarp")
    field_file = File(exists=True, mandatory=True, desc="FNIRT's displacement field")


class GatePet(RegisterPet):
    """Put FSL's registration through the quality gate, with the built-in one as the retry."""

    input_spec = GatePetInputSpec

    def _place(self, pet: "nib.Nifti1Image", reference_region: str | None, t1w: "OwnT1w | None") -> "PetPlacement":
        import numpy as np

        from nipype_adsig.imaging.fsl.pet import gate_pet
        from nipype_adsig.imaging.images import load_image

        inputs = self.inputs
        affine = np.loadtxt(inputs.affine_file)
        field = load_image(inputs.field_file, 4)
        return gate_pet(pet, affine, field, reference_region, t1w, inputs.overrule)
