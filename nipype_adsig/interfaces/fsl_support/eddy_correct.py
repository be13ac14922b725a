"""Interfaces before and after ``eddy_correct``."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nipype.interfaces import fsl
from nipype.interfaces.base import File, TraitedSpec, traits

from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.fsl_support.staging import write_rows

if TYPE_CHECKING:
    from nipype_adsig.imaging.diffusion.gradients import Gradients


class StagedGradientsInputSpec(InputSpec):
    bval_file = File(exists=True, mandatory=True, desc="staged b-values")
    bvec_file = File(exists=True, mandatory=True, desc="staged b-vectors")


def _load_gradients(inputs: StagedGradientsInputSpec) -> "Gradients":
    import numpy as np

    from nipype_adsig.imaging.diffusion.gradients import Gradients

    return Gradients(np.loadtxt(inputs.bval_file), np.loadtxt(inputs.bvec_file).T)


class SplitSeriesInputSpec(StagedGradientsInputSpec):
    dwi_file = File(exists=True, mandatory=True, desc="staged diffusion scan")


class SplitSeriesOutputSpec(TraitedSpec):
    b0_files = traits.List(File(exists=True), desc="each b0 volume")
    mean_file = File(exists=True, desc="the mean of the weighted volumes")
    weighted_file = File(exists=True, desc="that mean, then the weighted volumes")


class SplitSeries(Interface):
    """Part b0 from weighted volumes, so that only images of like contrast are matched by an affine fit."""

    input_spec = SplitSeriesInputSpec
    output_spec = SplitSeriesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.fsl_tensor import split_series
        from nipype_adsig.imaging.images import load_image, save_image

        b0s, weighted = split_series(load_image(self.inputs.dwi_file, ndim=4), _load_gradients(self.inputs))
        return {
            "b0_files": [save_image(b0, folder / f"b0_{number}.nii.gz") for number, b0 in enumerate(b0s)],
            "mean_file": save_image(weighted.slicer[..., 0], folder / "mean.nii.gz"),
            "weighted_file": save_image(weighted, folder / "weighted.nii.gz"),
        }


class AlignB0sInputSpec(InputSpec):
    b0_files = traits.List(File(exists=True), mandatory=True, desc="b0 volumes")
    mean_file = File(exists=True, mandatory=True, desc="the mean of the weighted volumes")


class AlignB0sOutputSpec(TraitedSpec):
    b0_files = traits.List(File(exists=True), desc="the b0 volumes, moved to that mean")


class AlignB0s(Interface):
    """The stock FLIRT, rigid and by mutual information, once a volume. Not every plugin can run a MapNode."""

    input_spec = AlignB0sInputSpec
    output_spec = AlignB0sOutputSpec

    def __init__(self, **inputs: Any) -> None:
        super().__init__(**inputs)
        self._flirt = fsl.FLIRT(dof=6, cost="normmi", no_search=True, interp="spline", output_type="NIFTI_GZ")

    def _compute(self, folder: Path) -> dict[str, Any]:
        runs = [
            self._flirt.run(cwd=str(folder), in_file=path, reference=self.inputs.mean_file)
            for path in self.inputs.b0_files
        ]
        return {"b0_files": [run.outputs.out_file for run in runs]}


class JoinSeriesInputSpec(StagedGradientsInputSpec):
    b0_files = traits.List(File(exists=True), mandatory=True, desc="the aligned b0 volumes")
    weighted_file = File(exists=True, mandatory=True, desc="EddyCorrect's output, with its .ecclog beside it")


class JoinSeriesOutputSpec(TraitedSpec):
    dwi_file = File(exists=True, desc="the corrected scan, in the staged order")
    b0_file = File(exists=True, desc="its first volume")
    bvec_file = File(exists=True, desc="its b-vectors")


class JoinSeries(Interface):
    """Put the aligned volumes together, and turn the b-vectors with the head, which ``eddy_correct`` does not."""

    input_spec = JoinSeriesInputSpec
    output_spec = JoinSeriesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.fsl_tensor import join_series
        from nipype_adsig.imaging.images import load_image, save_image

        inputs = self.inputs
        b0s = [load_image(path) for path in inputs.b0_files]
        log = Path(inputs.weighted_file.removesuffix(".nii.gz") + ".ecclog").read_text()
        series, bvecs = join_series(b0s, load_image(inputs.weighted_file, ndim=4), log, _load_gradients(inputs))
        return {
            "dwi_file": save_image(series, folder / "dwi.nii.gz"),
            "b0_file": save_image(b0s[0], folder / "b0.nii.gz"),
            "bvec_file": write_rows(folder / "dwi.bvec", bvecs.T),
        }
