"""What the interfaces that write files for FSL share."""

import pickle
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nipype.interfaces.base import File

from nipype_adsig.errors import InputError
from nipype_adsig.files import atomic, write_text
from nipype_adsig.interfaces.base import InputSpec

if TYPE_CHECKING:
    from nipype_adsig.imaging.diffusion.gradients import Gradients
    from nipype_adsig.imaging.fsl.session import Session, Staged


class StagedGradientsInputSpec(InputSpec):
    bval_file = File(exists=True, mandatory=True, desc="staged b-values")
    bvec_file = File(exists=True, mandatory=True, desc="staged b-vectors")


class StagedSeriesInputSpec(StagedGradientsInputSpec):
    dwi_file = File(exists=True, mandatory=True, desc="staged diffusion scan")


def require_plain_path(folder: Path) -> None:
    """Neither nipype nor FSL's scripts quote paths, so the shell would split an odd one, or run it."""
    if odd := re.search(r"[^\w@%+=:,./~-]", str(folder)):
        raise InputError(
            f"FSL cannot work in {folder}, a path with {odd[0]!r}: give another work directory (--work-dir)"
        )


def write_rows(path: Path, rows: Any) -> str:
    return write_text(path, "".join(" ".join(f"{value:.10g}" for value in row) + "\n" for row in rows))


def load_gradients(inputs: StagedGradientsInputSpec) -> "Gradients":
    import numpy as np

    from nipype_adsig.imaging.diffusion.gradients import Gradients

    return Gradients(np.loadtxt(inputs.bval_file), np.loadtxt(inputs.bvec_file).T)


def save_series(staged: "Staged", folder: Path) -> dict[str, str]:
    from nipype_adsig.imaging.images import save_image

    return {
        "dwi_file": save_image(staged.series, folder / "dwi.nii.gz"),
        "b0_file": save_image(staged.series.slicer[..., 0], folder / "b0.nii.gz"),
        "bval_file": write_rows(folder / "dwi.bval", [staged.gradients.bvals]),
        "bvec_file": write_rows(folder / "dwi.bvec", staged.gradients.bvecs.T),
    }


def save_session(session: "Session", folder: Path) -> str:
    """Pickled, as nipype's own results in the work directory are."""
    with atomic(folder / "session.pickle") as partial, partial.open("wb") as stream:
        pickle.dump(session, stream, pickle.HIGHEST_PROTOCOL)
    return str(folder / "session.pickle")


def load_session(path: str) -> "Session":
    with Path(path).open("rb") as stream:
        return pickle.load(stream)
