"""What the steps on a diffusion series leave in their folders for the scan's picture."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import nibabel as nib
import numpy as np

from nipype_adsig.files import read_json, write_json
from nipype_adsig.imaging.diffusion.geometry.joining import Run
from nipype_adsig.imaging.diffusion.geometry.unwarping import points_around
from nipype_adsig.imaging.diffusion.gradients import Gradients
from nipype_adsig.imaging.diffusion.motion import motion_steps
from nipype_adsig.imaging.grids import Grid, values
from nipype_adsig.imaging.images import save_image

COLOURS = ("red", "green", "blue")


def first_b0(series: nib.Nifti1Image, gradients: Gradients) -> nib.Nifti1Image:
    """A copy, since a series is corrected in place."""
    return Grid.of(series).image(values(series)[..., gradients.weighted.argmin()].copy())


@dataclass
class Views:
    """``images`` go by name: the b0 volume ``before`` and ``after`` the correction of distortion, and the three
    :data:`COLOURS` of colour FA. ``motion`` holds the millimetres from each volume to the next.
    """

    images: dict[str, nib.Nifti1Image] = field(default_factory=dict)
    motion: list[float] = field(default_factory=list)

    @classmethod
    def of_runs(cls, runs: Sequence[Run]) -> Self:
        first = runs[0]
        points = points_around(Grid.of(first.series), first.mask)
        motion = motion_steps([run.motion for run in runs if run.motion is not None], points)
        return cls({"before": first_b0(first.series, first.gradients)}, motion)

    def save(self, folder: Path) -> None:
        for name, image in self.images.items():
            save_image(image, folder / f"view_{name}.nii")
        if self.motion:
            write_json(folder / "view_motion.json", self.motion)

    @classmethod
    def under(cls, folder: Path) -> Self:
        """All that the nodes of a workflow saved, even if a later one refused the scan."""
        images = {
            file.stem.removeprefix("view_"): nib.Nifti1Image.from_bytes(file.read_bytes())
            for file in folder.rglob("view_*.nii")
        }
        return cls(images, [step for file in folder.rglob("view_motion.json") for step in read_json(file)])

    def add_colours(self, fa: np.ndarray, directions: np.ndarray, grid: Grid) -> None:
        """``directions`` has the tensors' first eigenvectors along its last axis."""
        for axis, name in enumerate(COLOURS):
            self.images[name] = grid.image(np.nan_to_num(fa * np.abs(directions[..., axis])).astype(np.float32))
