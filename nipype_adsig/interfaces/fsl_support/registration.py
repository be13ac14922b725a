"""Interfaces that prepare scans for BET, FLIRT and FNIRT."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nipype.interfaces.base import File, TraitedSpec, traits

from nipype_adsig.interfaces.anat import OwnT1wInputSpec, PreprocessT1wInputSpec, load_own_t1w
from nipype_adsig.interfaces.base import Interface
from nipype_adsig.interfaces.dwi import TensorMapsInputSpec, load_maps
from nipype_adsig.interfaces.fsl_support.staging import require_plain_path, write_rows

if TYPE_CHECKING:
    import nibabel as nib
    import numpy as np


class StagedOutputSpec(TraitedSpec):
    anatomy_file = File(exists=True, desc="a bias-corrected T1, or a T1-like image, on the input's grid")
    staged_file = File(exists=True, desc="the same without the neck, stored left-handed")
    template_file = File(exists=True, desc="the template at 2 mm")
    start_file = File(exists=True, desc="FLIRT's starting matrix from the staged image to that template")


def _save_staged(anatomy: "nib.Nifti1Image", start: "np.ndarray", folder: Path) -> dict[str, Any]:
    from nipype_adsig.imaging.fsl.registration import flirt_template, without_neck
    from nipype_adsig.imaging.fsl.space import to_flirt, to_fsl
    from nipype_adsig.imaging.grids import Grid
    from nipype_adsig.imaging.images import save_image

    staged = without_neck(to_fsl(anatomy), start)
    template = flirt_template()
    return {
        "anatomy_file": save_image(anatomy, folder / "anatomy.nii.gz"),
        "staged_file": save_image(staged, folder / "staged.nii.gz"),
        "template_file": save_image(template, folder / "template.nii.gz"),
        "start_file": write_rows(folder / "start.mat", to_flirt(start, Grid.of(staged), Grid.of(template))),
    }


class StageT1w(Interface):
    """Find the head's pose, correct the bias field, and write the scan plainly for BET and FLIRT."""

    input_spec = PreprocessT1wInputSpec
    output_spec = StagedOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.fsl.registration import starting_pose
        from nipype_adsig.imaging.grids import from_ras, to_ras, values
        from nipype_adsig.imaging.images import load_image
        from nipype_adsig.imaging.t1w.bias import pose_and_unbias
        from nipype_adsig.imaging.t1w.gate import explained
        from nipype_adsig.imaging.t1w.mp2rage import without_noisy_background

        require_plain_path(folder)
        t1w = without_noisy_background(load_image(self.inputs.t1w_file))
        with explained(t1w):
            start, corrected, _ = pose_and_unbias(to_ras(t1w), starting_pose, self.inputs.correct_bias)
        return _save_staged(from_ras(values(corrected), t1w), start, folder)


class StageMaps(Interface):
    """Make a T1-like image of tensor maps, find its pose, and write it plainly for FLIRT."""

    input_spec = TensorMapsInputSpec
    output_spec = StagedOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.diffusion.contrast import t1w_like
        from nipype_adsig.imaging.fsl.registration import starting_pose

        require_plain_path(folder)
        anatomy = t1w_like(*load_maps(self.inputs), adapt=True)
        return _save_staged(anatomy, starting_pose(anatomy), folder)


class CropTemporalLobesInputSpec(OwnT1wInputSpec):
    anatomy_file = File(exists=True, mandatory=True, desc="a T1 or a T1-like image")
    start_file = File(exists=True, mandatory=True, desc="the matrix that FLIRT started from")
    matrix_file = File(exists=True, mandatory=True, desc="the matrix that it found")


class CropTemporalLobesOutputSpec(TraitedSpec):
    scan_file = File(exists=True, desc="the scan's temporal lobes, moved to the template by the matrix")
    scan_mask_file = File(exists=True, desc="where that lies in the field of view")
    reference_file = File(exists=True, desc="those of the template or the person's T1, on the same grid")
    reference_mask_file = File(exists=True, desc="where that is brain")
    atlas_file = File(exists=True, desc="the reference's regions as probabilities, a volume each")
    affine_file = File(exists=True, desc="4 x 4 text matrix from MNI152NLin6Asym RAS mm to the scan's")
    reference = traits.Enum("template", "own T1w", desc="which reference was taken")


class CropTemporalLobes(Interface):
    """Cut out of the scan and its reference the part that FNIRT has to register."""

    input_spec = CropTemporalLobesInputSpec
    output_spec = CropTemporalLobesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        import numpy as np

        from nipype_adsig.imaging.fsl import registration
        from nipype_adsig.imaging.fsl.space import from_flirt, to_fsl
        from nipype_adsig.imaging.grids import Grid
        from nipype_adsig.imaging.images import load_image, save_image

        inputs = self.inputs
        anatomy = to_fsl(load_image(inputs.anatomy_file))
        grids = Grid.of(anatomy), Grid.of(registration.flirt_template())
        poses = (from_flirt(np.loadtxt(path), *grids) for path in (inputs.matrix_file, inputs.start_file))
        affine = registration.trusted_pose(anatomy, *poses)
        t1w = load_own_t1w(inputs)
        if t1w is not None and not registration.is_fine_enough(t1w.corrected):
            t1w = None
        lobes = registration.crop_temporal_lobes(anatomy, affine, t1w)._asdict()
        return {
            **{f"{name}_file": save_image(image, folder / f"{name}.nii.gz") for name, image in lobes.items()},
            "affine_file": write_rows(folder / "affine.txt", affine),
            "reference": "template" if t1w is None else "own T1w",
        }
