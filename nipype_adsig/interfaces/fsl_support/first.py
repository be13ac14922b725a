"""FIRST, as one of several ways to the regions."""

from pathlib import Path
from typing import Any

from nipype.interfaces import fsl

from nipype_adsig.files import write_text


class OptionalFIRST(fsl.FIRST):
    """The stock interface, except that it works in this job, and a failure leaves ``segmentation_file`` undefined.

    FIRST fails on some heads, often with exit status 0. That calls for another route, not for a failed job.
    """

    def _run_interface(self, runtime: Any) -> Any:
        # FIRST hands its steps to fsl_sub, which would submit them to a cluster and return, or take every core.
        config = write_text(Path(runtime.cwd, "fsl_sub.yml"), "method: shell\n")
        runtime.environ.update(FSLSUB_CONF=config, FSLSUB_PARALLEL="1")
        # The older fsl_sub, a shell script, reads this instead.
        runtime.environ.update(FSLSUBALREADYRUN="true")
        # A higher status means that it was killed, which says nothing about the scan.
        return super()._run_interface(runtime, correct_return_codes=range(128))

    def _list_outputs(self) -> dict[str, Any]:
        from nipype_adsig.imaging.fsl.gate import is_whole_segmentation

        labels = super()._list_outputs()["segmentation_file"]
        return {"segmentation_file": labels} if is_whole_segmentation(labels, self.inputs.in_file) else {}
