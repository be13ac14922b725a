"""Interfaces before and after ``eddy_correct``."""

from pathlib import Path
from typing import Any

from nipype.interfaces import fsl
from nipype.interfaces.base import File, TraitedSpec, isdefined, traits

from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.fsl_support.staging import (
    StagedGradientsInputSpec,
    StagedSeriesInputSpec,
    load_gradients,
    load_session,
    save_series,
)


class SplitSeriesOutputSpec(TraitedSpec):
    b0_files = traits.List(File(exists=True), desc="each b0 volume")
    mean_file = File(exists=True, desc="the mean of the weighted volumes")
    weighted_file = File(exists=True, desc="that mean, then the weighted volumes")


class SplitSeries(Interface):
    """Part b0 from weighted volumes, so that only images of like contrast are matched by an affine fit."""

    input_spec = StagedSeriesInputSpec
    output_spec = SplitSeriesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.fsl.tensor import split_series
        from nipype_adsig.imaging.images import load_image, save_image

        b0s, weighted = split_series(load_image(self.inputs.dwi_file, ndim=4), load_gradients(self.inputs))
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
    matrix_files = traits.List(File(exists=True), desc="FLIRT's matrix for each")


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
        return {
            "b0_files": [run.outputs.out_file for run in runs],
            "matrix_files": [run.outputs.out_matrix_file for run in runs],
        }


class JoinSeriesInputSpec(StagedGradientsInputSpec):
    b0_files = traits.List(File(exists=True), mandatory=True, desc="the aligned b0 volumes")
    weighted_file = File(exists=True, mandatory=True, desc="EddyCorrect's output, with its .ecclog beside it")
    matrix_files = traits.List(File(exists=True), desc="the matrices that aligned the b0 volumes")
    session_file = File(
        exists=True, requires=["matrix_files"], desc="from UndoDistortion, to undo distortion and motion in one step"
    )


class JoinSeriesOutputSpec(TraitedSpec):
    dwi_file = File(exists=True, desc="the corrected scan, in the staged order")
    b0_file = File(exists=True, desc="its first volume")
    bval_file = File(exists=True, desc="its b-values")
    bvec_file = File(exists=True, desc="its b-vectors")


class JoinSeries(Interface):
    """Put the aligned volumes together, and turn the b-vectors with the head, which ``eddy_correct`` does not."""

    input_spec = JoinSeriesInputSpec
    output_spec = JoinSeriesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        import numpy as np

        from nipype_adsig.imaging.fsl.session import Staged, corrected
        from nipype_adsig.imaging.fsl.tensor import join_series, volume_matrices
        from nipype_adsig.imaging.images import load_image

        inputs = self.inputs
        gradients = load_gradients(self.inputs)
        b0s = [load_image(path) for path in inputs.b0_files]
        log = Path(inputs.weighted_file.removesuffix(".nii.gz") + ".ecclog").read_text()
        if isdefined(inputs.session_file):
            matrices = volume_matrices([np.loadtxt(path) for path in inputs.matrix_files], log, gradients, b0s[0])
            staged = corrected(load_session(inputs.session_file), matrices)
        else:
            series, bvecs = join_series(b0s, load_image(inputs.weighted_file, ndim=4), log, gradients)
            staged = Staged(series, gradients._replace(bvecs=bvecs))
        return save_series(staged, folder)
