"""FIRST, as one of several ways to the regions."""

from pathlib import Path
from typing import Any

from nipype.interfaces import fsl


class OptionalFIRST(fsl.FIRST):
    """The stock interface, except that a failure leaves ``segmentation_file`` undefined.

    FIRST fails on some heads, often with exit status 0. That calls for another route, not for a failed job.
    """

    def _run_interface(self, runtime: Any) -> Any:
        return super()._run_interface(runtime, correct_return_codes=(0, 1))

    def _list_outputs(self) -> dict[str, Any]:
        labels = super()._list_outputs()["segmentation_file"]
        return {"segmentation_file": labels} if Path(labels).exists() else {}
