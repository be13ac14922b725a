"""What the FSL on this machine can do."""

import os
import re
import shutil
from pathlib import Path

from nipype_adsig.allocation import environment
from nipype_adsig.errors import InputError

# Those that the workflows call, then those that eddy_correct calls.
PROGRAMS = (
    *("bet", "eddy_correct", "dtifit", "flirt", "fnirt", "invwarp", "applywarp"),
    *("fslroi", "fslsplit", "fslmerge"),
)
# The first whose eddy takes all the options that it is given.
OLDEST_EDDY = (5, 0, 10)

#: Decorates a factory: nipype warns if a stock interface is built with no output type set.
quietly = environment(FSLOUTPUTTYPE="NIFTI_GZ")


def require_fsl() -> str:
    """FSL's version. Raises :class:`InputError` if the workflows could not run."""
    if not os.environ.get("FSLDIR"):
        raise InputError("The FSL back end needs FSL, but FSLDIR is not set: set it, or use --backend builtin")
    folder = Path(os.environ["FSLDIR"])
    version = _version()
    if not version:
        raise InputError(f"FSLDIR is {folder}, which is no FSL installation: it has no etc/fslversion")
    missing = [program for program in PROGRAMS if not shutil.which(program)]
    absent = [program for program in missing if not shutil.which(program, path=folder / "bin")]
    if absent:
        raise InputError(f"The FSL in {folder} lacks {', '.join(absent)}")
    if missing:
        raise InputError(f"FSL's {', '.join(missing)} cannot be found: add {folder / 'bin'} to PATH")
    return version


def has_eddy() -> bool:
    numbers = tuple(int(number) for number in re.findall(r"\d+", _version()))
    # nipype calls eddy_openmp if FSL has it, and else eddy.
    program = "eddy_openmp" if _in_fsl("bin/eddy_openmp").exists() else "eddy"
    return numbers >= OLDEST_EDDY and bool(shutil.which(program))


def has_first() -> bool:
    """FIRST needs its shape models and FSL's own template, which small installations leave out."""
    data = ("data/first/models_336_bin", "data/standard/MNI152_T1_1mm.nii.gz")
    return bool(_version() and shutil.which("run_first_all")) and all(_in_fsl(name).exists() for name in data)


def _in_fsl(name: str) -> Path:
    return Path(os.environ.get("FSLDIR", ""), name)


def _version() -> str:
    file = _in_fsl("etc/fslversion")
    # Some releases add a commit after a colon.
    return file.read_text().strip().partition(":")[0] if os.environ.get("FSLDIR") and file.is_file() else ""
