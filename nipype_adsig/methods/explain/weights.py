"""The pattern behind a model's weights on voxels or on a lattice of points (Haufe et al., NeuroImage 2014).

A weight can be large only to cancel noise. The pattern is how each place varies with the model's score instead.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy import ndimage

from nipype_adsig.descriptors.morphometry import lobe_layers
from nipype_adsig.descriptors.voxels import voxel_positions
from nipype_adsig.imaging.grids import Grid
from nipype_adsig.methods.base import Exhibit, Experiment, Training, channel_column
from nipype_adsig.methods.explain.location import background, mark_sides, save_figure, save_map, shared_space
from nipype_adsig.methods.explain.peaks import peak_rows
from nipype_adsig.tables.io import write_table

_PAD_MM, _PLACED_SCANS = 10, 3
_SEEN_SHARE = 0.8
_ROW_INCHES = 2.1


@dataclass
class _Layer:
    """One quantity of map ``name``: ``values`` is (people, points), at ``points`` that lie ``step`` mm apart."""

    name: str
    values: np.ndarray
    points: np.ndarray
    step: float


def correlations(values: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Of each column with the score; NaN where too few scans reach, and 0 where nothing varies."""
    seen = np.isfinite(values)
    centred = np.where(seen, values - np.nansum(values, axis=0) / np.maximum(seen.sum(axis=0), 1), 0)
    score = score - score.mean()
    found = score @ centred / (np.linalg.norm(centred, axis=0) * np.linalg.norm(score) + 1e-6)
    return np.where(seen.mean(axis=0) >= _SEEN_SHARE, found, np.nan)


def _painted(points: np.ndarray, values: np.ndarray, step: float) -> nib.Nifti1Image:
    """Filled in between the points on a 1 mm grid, and zero away from them."""
    grid = Grid.box(np.floor(points.min(axis=0)) - _PAD_MM, np.ceil(points.max(axis=0)) + _PAD_MM, 1)
    sums = np.zeros((2, *grid.shape), np.float32)
    index = tuple(np.rint(points - grid.affine[:3, 3]).astype(int).T)
    np.add.at(sums[0], index, values)
    np.add.at(sums[1], index, 1)
    total, weight = ndimage.gaussian_filter(sums, (0, *[0.6 * step] * 3))
    return grid.image(np.where(weight > 0.4 * np.median(weight[index]), total / (weight + 1e-9), 0))


def _draw_row(figure: Figure, row: int, title: str, pattern: nib.Nifti1Image, anatomy: np.ndarray, most: float) -> None:
    values = np.asarray(pattern.dataobj)
    rows = figure.get_figheight() / _ROW_INCHES
    peak = np.unravel_index(np.abs(values).argmax(), values.shape)
    bottom = 1 - (row + 1) / rows
    figure.text(0.01, bottom + 0.92 / rows, title, fontsize=10, parse_math=False)
    for plane, left, width in ((1, 0.01, 0.33), (2, 0.35, 0.3), (0, 0.66, 0.22)):
        axis = figure.add_axes((left, bottom + 0.02 / rows, width, 0.86 / rows))
        style: dict[str, Any] = {"origin": "lower", "interpolation": "bilinear"}
        axis.imshow(anatomy.take(peak[plane], plane).T, cmap="gray", vmin=0, vmax=anatomy.max(), **style)
        layer = values.take(peak[plane], plane).T
        alpha = np.clip(3 * (np.abs(layer) / most - 0.3), 0, 0.9)
        axis.imshow(layer, cmap="RdBu_r", vmin=-most, vmax=most, alpha=alpha, **style)
        mark_sides(axis, plane, nib.affines.apply_affine(pattern.affine, peak)[0])


def _explain(layers: Mapping[str, _Layer], fitted: Any, training: Training, stem: Path, shared: bool) -> list[Exhibit]:
    if classes := hasattr(fitted, "predict_proba"):
        odds = np.log(fitted.predict_proba(training.X) + 1e-12)
    score = odds[:, -1] - odds[:, 0] if classes else fitted.predict(training.X)
    patterns = {}
    for title, layer in layers.items():
        found = correlations(layer.values, score)
        if np.nan_to_num(found).any():
            patterns[title] = _painted(layer.points[np.isfinite(found)], found[np.isfinite(found)], layer.step)
    if not patterns:
        return []
    figure = Figure(figsize=(10, _ROW_INCHES * len(patterns)))
    most = max(float(np.abs(pattern.dataobj).max()) for pattern in patterns.values())
    files, peaks = {}, []
    for row, (title, pattern) in enumerate(patterns.items()):
        name = layers[title].name
        anatomy = background(Grid.of(pattern), training, name, shared)
        _draw_row(figure, row, title, pattern, anatomy, most)
        desc = "pattern"
        if len(layers) > 1:
            desc += "".join(filter(str.isalnum, "".join(word[0].upper() + word[1:] for word in title.split())))
        files[f"{title} (NIfTI)"] = save_map(pattern, stem, desc, shared)
        peaks += [{"map": title} | peak for peak in peak_rows(pattern, training.images(0, name) if shared else None)]
    bar = figure.colorbar(ScalarMappable(Normalize(-most, most), "RdBu_r"), figure.add_axes((0.9, 0.2, 0.012, 0.6)))
    bar.set_label("correlation")
    table = pd.DataFrame(peaks).rename(columns={"value": "correlation"})
    files["peaks"] = Path(write_table(stem.with_name(f"{stem.name}_peaks.tsv"), table)).name
    towards = (
        f"the model's odds of {training.classes[-1]} against {training.classes[0]}" if classes else "the prediction"
    )
    caption = (
        f"The weight pattern: how each place varies with {towards} (Haufe et al., 2014). Red is higher and blue lower "
        f"as that rises. Slices run through the strongest peak, with left on the left; positions are mm in "
        f"{'the shared' if shared else 'MNI'} space."
    )
    image = save_figure(figure, stem, "pattern")
    files |= {kind.upper(): save_figure(figure, stem, "pattern", kind) for kind in ("svg", "pdf")}
    return [Exhibit(caption=caption, image=image, table=table.to_dict("records"), files=files)]


def explain_voxels(experiment: Experiment, fitted: Any, training: Training, stem: Path, voxel_mm: int) -> list[Exhibit]:
    """A voxel's place is its mean over a few scans, since each box is centred on the person's own region."""
    layers = {}
    for channel in experiment.channels:
        scans = [training.images(row, channel[0]) for row in range(min(len(training.y), _PLACED_SCANS))]
        points = np.mean([voxel_positions(scan, voxel_mm) for scan in scans], axis=0)
        layers[channel[0]] = _Layer(channel[0], np.stack(list(training.X[channel_column(channel)])), points, voxel_mm)
    return _explain(layers, fitted, training, stem, shared_space(training, experiment.maps[0]))


def _lobe_layers(experiment: Experiment, training: Training) -> Iterator[tuple[str, _Layer]]:
    for channel in experiment.channels:
        regions = list(training.images(0, channel[0]).described.medial)
        if not regions:
            continue
        for key, (titles, points, step) in lobe_layers(channel, regions).items():
            # The lobes come first, and any further regions after them.
            rows = [own.ravel()[: len(points) * len(titles)] for own in training.X[channel_column(channel, key)]]
            values = np.reshape(rows, (len(rows), len(points), len(titles)))
            for number, title in enumerate(titles):
                named = f"{channel[0]} {title}" if key == "tissue" else title
                yield named, _Layer(channel[0], values[..., number], points, step)


def explain_lobes(experiment: Experiment, fitted: Any, training: Training, stem: Path) -> list[Exhibit]:
    """The ensemble aligns every scan to the template, so its lattice lies in MNI space."""
    return _explain(dict(_lobe_layers(experiment, training)), fitted, training, stem, shared=False)
