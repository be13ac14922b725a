"""Where a model's evidence lies, as a NIfTI map and on slices."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from nipype_adsig.bids.outputs.derivatives import TEMPLATE
from nipype_adsig.files import atomic
from nipype_adsig.imaging.grids import Grid, resample
from nipype_adsig.imaging.images import save_image
from nipype_adsig.imaging.templates import load_template
from nipype_adsig.methods.base import Exhibit, Training
from nipype_adsig.methods.explain.peaks import peak_rows
from nipype_adsig.tables.io import write_table

SMOOTHING_MM = 2.5
_PAD_MM = 16
_AVERAGED_SCANS = 12


def density_map(points: np.ndarray, weights: np.ndarray) -> nib.Nifti1Image:
    """Weighted points, smoothed on a 1 mm grid around them and scaled to a peak of 1."""
    low, high = np.floor(points.min(axis=0)) - _PAD_MM, np.ceil(points.max(axis=0)) + _PAD_MM
    density = np.zeros((high - low + 1).astype(int), np.float32)
    np.add.at(density, tuple(np.rint(points - low).astype(int).T), weights)
    density = np.maximum(ndimage.gaussian_filter(density, SMOOTHING_MM), 0)
    return nib.Nifti1Image(density / (density.max() or 1), from_matvec(np.eye(3), low))


def save_figure(figure: Figure, stem: Path, desc: str, kind: str = "jpg") -> str:
    """Returns the file's name, for an Exhibit."""
    path = stem.with_name(f"{stem.name}_desc-{desc}.{kind}")
    with atomic(path) as partial:
        options: dict[str, Any] = {"pil_kwargs": {"quality": 85}} if kind == "jpg" else {}
        figure.savefig(partial, dpi=100, **options)
    return path.name


def shared_space(training: Training, name: str) -> bool:
    """Whether the scans came in one space of their own, and were not registered to the template."""
    return training.images(0, name).affine_file is None


def save_map(location: nib.Nifti1Image, stem: Path, desc: str, shared: bool) -> str:
    """Returns the file's name."""
    file = stem.with_name(f"{stem.name}{'' if shared else f'_space-{TEMPLATE}'}_desc-{desc}_statmap.nii.gz")
    save_image(location, file)
    return file.name


def background(grid: Grid, training: Training, name: str, shared: bool) -> np.ndarray:
    """The template, or in a shared space the mean of some scans."""
    scans = [training.images(row, name).map(name) for row in range(min(len(training.y), _AVERAGED_SCANS)) if shared]
    return np.mean([resample(image, grid) for image in scans or [load_template()]], axis=0)


def mark_sides(axis: Axes, plane: int, x_mm: float = 0) -> None:
    """Hide the axes of a slice of a grid in RAS order, and mark its left and right; or a sagittal slice's ``x_mm``."""
    axis.set_axis_off()
    marks = {"L": (0.02, "left"), "R": (0.98, "right")} if plane else {f"x = {x_mm:.0f} mm": (0.02, "left")}
    backing = {"facecolor": "black", "edgecolor": "none", "pad": 1.5}
    for text, (across, side) in marks.items():
        axis.text(across, 0.04, text, transform=axis.transAxes, ha=side, color="white", fontsize=9, bbox=backing)


def draw_location(
    figure: Any,
    location: nib.Nifti1Image,
    training: Training,
    name: str,
    stem: Path,
    desc: str,
    outline: np.ndarray | None = None,
) -> Exhibit:
    """Save the map and the figure, with the map drawn through its peak and a mask's ``outline``.

    The exhibit lists the peaks, and its caption is the end of a sentence on where the first one is.
    """
    values = np.asarray(location.dataobj)
    shared = shared_space(training, name)
    anatomy = background(Grid.of(location), training, name, shared)
    peak = np.unravel_index(values.argmax(), values.shape)
    axes = figure.subplot_mosaic([[1, 2], [0, 2]], gridspec_kw={"left": 0.02, "right": 0.98, "wspace": 0.04})
    for plane, axis in axes.items():
        style = {"origin": "lower", "interpolation": "bilinear"}
        axis.imshow(anatomy.take(peak[plane], plane).T, cmap="gray", vmin=0, vmax=anatomy.max(), **style)
        layer = values.take(peak[plane], plane).T
        axis.imshow(layer, cmap="autumn", vmin=0.2, vmax=1, alpha=np.clip(2.5 * (layer - 0.2), 0, 0.85), **style)
        if outline is not None and (edge := outline.take(peak[plane], plane).T).any():
            axis.contour(edge, [0.5], colors="deepskyblue", linewidths=0.8)
        mark_sides(axis, plane, apply_affine(location.affine, peak)[0])
    position = ", ".join(f"{mm:.0f}" for mm in apply_affine(location.affine, peak))
    files = {"NIfTI": save_map(location, stem, desc, shared)}
    peaks = peak_rows(location, training.images(0, name) if shared else None)
    if peaks:
        files["peaks"] = Path(write_table(stem.with_name(f"{stem.name}_peaks.tsv"), pd.DataFrame(peaks))).name
    caption = f"the peak is at ({position}) mm in {'the shared' if shared else 'MNI'} space."
    return Exhibit(caption=caption, image=save_figure(figure.figure, stem, desc), table=peaks, files=files)
