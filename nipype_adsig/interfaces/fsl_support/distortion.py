"""TOPUP, and the step that applies its field."""

from pathlib import Path
from typing import Any

from nipype.interfaces import fsl
from nipype.interfaces.base import File, TraitedSpec, isdefined

from nipype_adsig.files import write_json
from nipype_adsig.interfaces.base import Interface
from nipype_adsig.interfaces.fsl_support.staging import (
    StagedSeriesInputSpec,
    load_session,
    save_series,
    save_session,
)


class OptionalTOPUP(fsl.TOPUP):
    """The stock interface, except that it does nothing without ``in_file``.

    Only the images tell whether a session has opposite polarities, and by then the graph is built.
    """

    def _check_mandatory_inputs(self) -> None:
        if isdefined(self.inputs.in_file):
            super()._check_mandatory_inputs()

    def _run_interface(self, runtime: Any) -> Any:
        return super()._run_interface(runtime) if isdefined(self.inputs.in_file) else runtime

    def _list_outputs(self) -> dict[str, Any]:
        return super()._list_outputs() if isdefined(self.inputs.in_file) else {}


class UndoDistortionInputSpec(StagedSeriesInputSpec):
    b0_file = File(exists=True, mandatory=True, desc="its first volume")
    session_file = File(exists=True, desc="from StageDiffusion; without it the staged series is passed on")
    topup_file = File(exists=True, desc="TOPUP's field in Hz")


class UndoDistortionOutputSpec(TraitedSpec):
    dwi_file = File(exists=True, desc="the joined runs without distortion, but with the motion within each")
    b0_file = File(exists=True, desc="its first volume")
    bval_file = File(exists=True, desc="its b-values")
    bvec_file = File(exists=True, desc="its b-vectors")
    field_file = File(exists=True, desc="the field in Hz on the same grid, if there is one, for Eddy")
    session_file = File(exists=True, desc="the runs with that field, for JoinSeries")
    quality_file = File(exists=True, desc="JSON of the field's largest displacement")


class UndoDistortion(Interface):
    """Apply TOPUP's field or a measured one, and bring a session's runs to the first one's position."""

    input_spec = UndoDistortionInputSpec
    output_spec = UndoDistortionOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.diffusion.geometry.field_check import displacement_mm
        from nipype_adsig.imaging.diffusion.views import Views, first_b0
        from nipype_adsig.imaging.fsl import session as fsl_session
        from nipype_adsig.imaging.grids import Grid
        from nipype_adsig.imaging.images import load_image, save_image

        inputs = self.inputs
        if not isdefined(inputs.session_file):
            return {name: getattr(inputs, name) for name in ("dwi_file", "b0_file", "bval_file", "bvec_file")}
        session = load_session(inputs.session_file)
        outputs = {}
        if isdefined(inputs.topup_file):
            session = fsl_session.with_topup_field(session, load_image(inputs.topup_file))
        if field := session.field:
            run = session.parts[0].run
            largest = displacement_mm(field.image, field.reach, Grid.of(run.series).image(run.mask))
            outputs = {
                "field_file": save_image(fsl_session.field_in_hertz(session), folder / "field.nii.gz"),
                "quality_file": write_json(folder / "quality.json", {"largest_displacement_mm": round(largest, 2)}),
            }
        fsl_session.place_runs(session)
        outputs["session_file"] = save_session(session, folder)
        corrected = fsl_session.corrected(session)
        Views({"after": first_b0(*corrected[:2])} if field else {}).save(folder)
        return outputs | save_series(corrected, folder)
