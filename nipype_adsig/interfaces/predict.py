"""Applying a study's model inside a lab's own pipeline."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, TraitedSpec, traits

from nipype_adsig.errors import InputError, JobError
from nipype_adsig.interfaces.base import InputSpec, Interface


class PredictInputSpec(InputSpec):
    model_file = File(exists=True, mandatory=True, resolve=True, desc="a study's .adsig file")
    bids_dir = Directory(exists=True, mandatory=True, resolve=True, desc="dataset of people to classify")
    participant_label = traits.List(traits.Str, usedefault=True, desc="only these people")


class PredictOutputSpec(TraitedSpec):
    predictions_file = File(exists=True, desc="TSV with a row a visit: class, probabilities and flags")
    deviations_file = File(exists=True, desc="TSV of z-scores and centiles, if the model has norms")
    out_dir = Directory(exists=True, desc="the derivatives, and a page a person")


class Predict(Interface):
    """``adsig predict`` in one node: preprocess as the model was trained, and classify.

    Examples
    --------
    >>> predict = Predict(participant_label=["01", "02"])
    """

    input_spec = PredictInputSpec
    output_spec = PredictOutputSpec
    _always_run = True  # nipype does not notice a change inside a folder.

    def _compute(self, folder: Path) -> dict[str, Any]:
        inputs, out_dir = self.inputs, folder / "predictions"
        words = ["predict", inputs.model_file, inputs.bids_dir, str(out_dir), "--plugin=Linear"]
        words += [f"--participant-label={label}" for label in inputs.participant_label]
        done = subprocess.run([sys.executable, "-P", "-m", "nipype_adsig", *words], capture_output=True, text=True)
        if done.returncode:
            cause = (done.stderr.splitlines() or ["adsig predict was killed"])[-1].removeprefix("adsig: ")
            raise (InputError if done.returncode == 2 else JobError)(cause)
        made = {"deviations_file": str(file)} if (file := out_dir / "deviations.tsv").exists() else {}
        return made | {"predictions_file": str(out_dir / "predictions.tsv"), "out_dir": str(out_dir)}
