"""Applying a study's model inside a lab's own pipeline."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, traits

from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.study import PredictionsOutputSpec


class PredictInputSpec(InputSpec):
    model_file = File(exists=True, mandatory=True, resolve=True, desc="a study's .adsig file")
    bids_dir = Directory(exists=True, mandatory=True, resolve=True, desc="dataset of people to classify")
    participant_label = traits.List(traits.Str, usedefault=True, desc="only these people")


class PredictOutputSpec(PredictionsOutputSpec):
    out_dir = Directory(exists=True, desc="the derivatives, and a page a person")


class Predict(Interface):
    """``adsig predict`` in one node: preprocess as the model was trained, and classify."""

    input_spec = PredictInputSpec
    output_spec = PredictOutputSpec
    _always_run = True  # nipype does not notice a change inside a folder.

    def _compute(self, folder: Path) -> dict[str, Any]:
        from nipype_adsig.execution.studies import predict
        from nipype_adsig.settings import Settings

        settings = Settings(plugin="Linear", participant_label=list(self.inputs.participant_label))
        out_dir = folder / "predictions"
        file = predict(Path(self.inputs.model_file), Path(self.inputs.bids_dir), out_dir, settings)
        return {"predictions_file": str(file), "out_dir": str(out_dir)}
