"""Interfaces before and after FSL's eddy-current correction and tensor fit."""

import shutil
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, TraitedSpec, isdefined, traits

from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.files import read_json, write_json
from nipype_adsig.imaging.gate import merge_quality
from nipype_adsig.interfaces.base import Interface
from nipype_adsig.interfaces.dwi import FitTensorOutputSpec, SessionInputSpec, load_t1w_brain, session_inputs
from nipype_adsig.interfaces.fsl_support.staging import (
    StagedSeriesInputSpec,
    load_gradients,
    require_plain_path,
    save_series,
    save_session,
    write_rows,
)
from nipype_adsig.interfaces.recipe import GatedInputSpec

PHASE_ENCODINGS = ("i", "i-", "j", "j-", "k", "k-")


class StageDiffusionInputSpec(SessionInputSpec):
    phase_encoding = traits.Enum(
        *PHASE_ENCODINGS, requires=["readout_time"], desc="the sidecar's PhaseEncodingDirection, for Eddy"
    )
    readout_time = traits.Float(desc="the sidecar's TotalReadoutTime in seconds, for Eddy")


class StageDiffusionOutputSpec(TraitedSpec):
    dwi_file = File(exists=True, desc="the low shells of all runs with a b0 first, stored left-handed")
    b0_file = File(exists=True, desc="its first volume")
    bval_file = File(exists=True, desc="its b-values, in one row")
    bvec_file = File(exists=True, desc="its unit b-vectors, in three rows")
    grid_file = File(exists=True, desc="an empty image on the input's grid")
    acqp_file = File(exists=True, desc="Eddy's acquisition parameters, if the phase encoding was given")
    index_file = File(exists=True, desc="Eddy's index into them")
    pair_file = File(exists=True, desc="two images of opposite polarity, if the session has such, for TOPUP")
    encoding_file = File(exists=True, desc="TOPUP's acquisition parameters for them")
    session_file = File(exists=True, desc="the runs and their field, if there are several runs or a field")
    quality_file = File(exists=True, desc="JSON of the series' quality measures and flags")


class StageDiffusion(Interface):
    """Clean a session's runs as FitTensor does, and write them in the one plain form that all of FSL reads alike."""

    input_spec = StageDiffusionInputSpec
    output_spec = StageDiffusionOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.diffusion.cleaning import clean_runs
        from nipype_adsig.imaging.diffusion.views import Views
        from nipype_adsig.imaging.fsl import session as fsl_session
        from nipype_adsig.imaging.fsl.space import phase_encoding
        from nipype_adsig.imaging.grids import Grid
        from nipype_adsig.imaging.images import save_image

        require_plain_path(folder)
        inputs = self.inputs
        flags = list[str]()
        sources, steps, fieldmaps = session_inputs(inputs)
        runs, stored, cleaning = clean_runs(sources, steps._replace(free_water=False), inputs.overrule)
        Views.of_runs(runs).save(folder)
        direction, readout = None, fsl_session.USUAL_READOUT
        if isdefined(inputs.phase_encoding):
            direction = phase_encoding(inputs.phase_encoding, Grid.of(stored))
            readout = inputs.readout_time
        session, geometry = fsl_session.settle_session(
            runs,
            fieldmaps,
            inputs.correct_motion,
            inputs.correct_distortion,
            direction,
            readout,
            load_t1w_brain(inputs),
        )
        outputs = save_series(fsl_session.as_acquired(session, flags), folder)
        outputs["grid_file"] = save_image(stored, folder / "grid.nii.gz")
        if not session.is_plain:
            outputs["session_file"] = save_session(session, folder)
        if direction is not None:
            rows, index = fsl_session.eddy_table(session, direction)
            outputs["acqp_file"] = write_rows(folder / "acqp.txt", rows)
            outputs["index_file"] = write_rows(folder / "index.txt", [index])
        if session.field and session.field.pair:
            if not shutil.which("topup"):  # Only such a session needs it.
                raise InputError("FSL's topup cannot be found: add it to PATH, or give --no-correct-distortion")
            pair, rows = fsl_session.topup_inputs(session)
            outputs["pair_file"] = save_image(pair, folder / "pair.nii.gz")
            outputs["encoding_file"] = write_rows(folder / "encoding.txt", rows)
        quality = merge_quality(cleaning, geometry, {"flags": "; ".join(flags)})
        return outputs | {"quality_file": write_json(folder / "quality.json", quality)}


class WidenMaskInputSpec(StagedSeriesInputSpec):
    mask_file = File(exists=True, mandatory=True, desc="BET's mask of that scan")


class WidenMaskOutputSpec(TraitedSpec):
    mask_file = File(exists=True, desc="all that BET or the built-in mask takes for brain")


class WidenMask(Interface):
    """Add to BET's mask the tissue that a coil's shading made it miss."""

    input_spec = WidenMaskInputSpec
    output_spec = WidenMaskOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.fsl.tensor import widened
        from nipype_adsig.imaging.images import load_image, save_image

        inputs = self.inputs
        mask = widened(load_image(inputs.mask_file), load_image(inputs.dwi_file, ndim=4), load_gradients(inputs))
        return {"mask_file": save_image(mask, folder / "mask.nii.gz")}


class CollectMapsInputSpec(GatedInputSpec):
    FA = File(exists=True, mandatory=True, desc="DTIFit's fractional anisotropy")
    L1 = File(exists=True, mandatory=True, desc="its largest eigenvalue")
    L2 = File(exists=True, mandatory=True, desc="its middle eigenvalue")
    L3 = File(exists=True, mandatory=True, desc="its smallest eigenvalue")
    V1 = File(exists=True, desc="its first eigenvector, for the picture of colour FA")
    mask_file = File(exists=True, mandatory=True, desc="the mask that it was given")
    grid_file = File(exists=True, mandatory=True, desc="an image on the grid of the scan before staging")
    quality_file = File(exists=True, desc="from StageDiffusion")
    field_quality_file = File(exists=True, desc="from UndoDistortion")


class CollectMaps(Interface):
    """Derive RD from DTIFit's eigenvalues, put every map back on the input's grid, and judge the series."""

    input_spec = CollectMapsInputSpec
    output_spec = FitTensorOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.imaging.diffusion.series_quality import judge_series
        from nipype_adsig.imaging.fsl.tensor import colour_views, tensor_maps
        from nipype_adsig.imaging.images import load_image, save_image

        inputs = self.inputs
        eigenvalues = [load_image(path) for path in (inputs.L1, inputs.L2, inputs.L3)]
        maps = tensor_maps(
            load_image(inputs.FA), eigenvalues, load_image(inputs.mask_file), load_image(inputs.grid_file)
        )
        if isdefined(inputs.V1):
            colour_views(load_image(inputs.FA), load_image(inputs.V1, ndim=4), maps.fa).save(folder)
        found = [read_json(path) for path in (inputs.quality_file, inputs.field_quality_file) if isdefined(path)]
        try:
            quality = judge_series(merge_quality(*found), inputs.overrule)
        except UnusableScanError as error:
            error.images |= {"FA": maps.fa, "MD": maps.md}
            raise
        saved = {f"{name}_file": save_image(getattr(maps, name), folder / f"{name}.nii.gz") for name in maps._fields}
        return saved | {"quality_file": write_json(folder / "quality.json", quality)}
