"""What the header and the small files say of one diffusion run or echo-planar field map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes

from nipype_adsig.bids.checks import scan_problems
from nipype_adsig.bids.scans import Scan, parse_name
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.imaging.diffusion.geometry.encoding import TOWARDS, Encoding, completed, opposite, read_encoding
from nipype_adsig.imaging.diffusion.gradients import SHELL_WIDTH, Gradients, is_whole, read_gradients
from nipype_adsig.imaging.diffusion.shells import free_water_volumes, tensor_volumes
from nipype_adsig.imaging.grids import Grid

_SHELL_STEP = 50
_FEWEST_TENSOR_VOLUMES = 7


@dataclass(frozen=True, eq=False)
class RunHeader:
    """``gradients`` is None where there is no table that fits the image; a ``whole`` one determines a tensor."""

    scan: Scan
    grid: Grid
    volumes: int
    metadata: dict[str, Any]
    gradients: Gradients | None
    whole: bool

    @property
    def entities(self) -> dict[str, str]:
        return parse_name(self.scan.source)[0]

    @property
    def encoding(self) -> Encoding:
        return read_encoding(self.metadata, self.grid)

    @property
    def voxel_mm(self) -> np.ndarray:
        """Sorted, so that the order in which the axes are stored makes no difference."""
        return np.sort(voxel_sizes(self.grid.affine))

    @property
    def only_b0(self) -> bool:
        """Converters write no gradient table for such a run, so one too short for a tensor is taken for it."""
        return not self.gradients.weighted.any() if self.gradients else self.volumes < _FEWEST_TENSOR_VOLUMES

    @property
    def has_b0(self) -> bool:
        return not self.gradients.weighted.all() if self.gradients else self.only_b0 or "epi" in self.scan.files


def polarity_label(scan: Scan) -> str:
    """Such as ``AP``, from the file's ``dir-`` or ``acq-`` label; empty if neither names a direction."""
    labels = (parse_name(scan.source)[0].get(entity, "").upper() for entity in ("dir", "acq"))
    return next((label for label in labels if label in TOWARDS), "")


def _gradients(scan: Scan, volumes: int, partial: bool) -> Gradients | None:
    try:
        return read_gradients(scan.files["bval"], scan.files["bvec"], volumes, partial=partial)
    except (KeyError, UnusableScanError):
        return None


def is_broken(fieldmap: Scan) -> bool:
    """Whether one of its images or sidecars cannot be read."""
    return bool(scan_problems(fieldmap.model_copy(update={"files": {}, "fieldmaps": [fieldmap]})))


def read_run_header(scan: Scan) -> RunHeader | None:
    """Of the scan's own files, and not of what is joined to it. None if the image or a sidecar is broken."""
    scan = scan.model_copy(update={"joined": [], "fieldmaps": []})
    # As a field map an image may have three dimensions or four, and needs no gradients.
    if is_broken(scan.model_copy(update={"files": {"epi": str(scan.source)}})):
        return None
    image: Any = nib.load(scan.source)
    grid = Grid.of(image)
    volumes = math.prod(image.shape[3:])
    whole = _gradients(scan, volumes, partial=False)
    gradients = whole or _gradients(scan, volumes, partial=True)
    return RunHeader(
        scan, grid, volumes, completed(scan.metadata(), grid, polarity_label(scan)), gradients, bool(whole)
    )


def are_reversed(first: RunHeader, second: RunHeader) -> bool:
    """By their sidecars, or by their names where both inherit one sidecar. The images have the last word."""
    labels = {polarity_label(first.scan), polarity_label(second.scan)}
    return opposite(first.encoding, second.encoding) or labels in ({"AP", "PA"}, {"LR", "RL"}, {"IS", "SI"})


def _joint(runs: Sequence[RunHeader]) -> Gradients:
    return Gradients(*map(np.concatenate, zip(*(run.gradients for run in runs if run.gradients), strict=True)))


def determine_tensor(runs: Sequence[RunHeader]) -> bool:
    """Whether one fit can be made to these runs. The first, to which the others are matched, needs a b0."""
    return runs[0].whole or (len(runs) > 1 and runs[0].has_b0 and is_whole(_joint(runs)))


def _name_shells(gradients: Gradients) -> str:
    bvals = np.sort(gradients.bvals[gradients.weighted])
    shells = np.split(bvals, np.flatnonzero(np.diff(bvals) >= SHELL_WIDTH) + 1)
    return "+".join(str(_SHELL_STEP * round(np.median(shell) / _SHELL_STEP)) for shell in shells if len(shell))


def fitted_shells(runs: Sequence[RunHeader]) -> str:
    """The b-values that one tensor fit to these runs will use, such as ``1000`` or ``500+1000``."""
    joint = _joint(runs)
    return _name_shells(joint.only(tensor_volumes(joint)))


def free_water_shells(scan: Scan) -> str:
    """The b-values that a fit of free water to a scan and its joined runs will use; empty if there can be none."""
    runs = [run for run in map(read_run_header, [scan, *scan.joined]) if run and run.gradients]
    if not runs:
        return ""
    joint = _joint(runs)
    return _name_shells(joint.only(free_water_volumes(joint)))


def session_folder(scan: Scan) -> Path:
    return scan.source.parents[1]
