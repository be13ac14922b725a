"""What the report shows of a network: its input, its training, and the clustering before it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nipype_adsig.descriptors.tissues import cluster_levels, silhouette
from nipype_adsig.methods.base import Channel, Exhibit, Training, channel_column
from nipype_adsig.methods.explain.location import mark_sides, save_figure

CLUSTER_COUNTS = range(1, 11)
CURVES_A_CLASS = 10


def _tidy(axis: Any, **labels: Any) -> None:
    axis.set(**labels)
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    axis.spines[["top", "right"]].set_visible(False)


def _curves(histograms: Sequence[np.ndarray]) -> np.ndarray:
    """(2, cluster counts): the scans' mean share of variance within clusters, and their mean silhouette."""
    curves = []
    for histogram in histograms:
        clusterings = [cluster_levels(histogram, k) for k in CLUSTER_COUNTS]
        total = clusterings[0][1] or 1
        curves.append([(variance / total, silhouette(histogram, clusters)) for clusters, variance in clusterings])
    return np.mean(curves, axis=0).T


def explain_clusters(channel: Channel, k: int, training: Training, stem: Path) -> Exhibit:
    """The elbow curve and silhouette of each class, beside the class's mean segmented slice."""
    histograms, slices = (training.X[channel_column(channel, key)].to_numpy() for key in ("histogram", "features"))
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    axes = figure.subplot_mosaic([["elbow", "silhouette", name] for name in training.classes])
    for label, name in enumerate(training.classes):
        members = training.y == label
        variances, silhouettes = _curves(list(histograms[members][:CURVES_A_CLASS]))
        axes["elbow"].plot(CLUSTER_COUNTS, variances, ".-", label=name)
        axes["silhouette"].plot(CLUSTER_COUNTS[1:], silhouettes[1:], ".-")
        middle = np.mean([scan[len(scan) // 2] for scan in slices[members]], axis=0)
        axes[name].imshow(middle, cmap="gray", vmin=0, vmax=255)
        axes[name].text(-0.02, 0.5, name, transform=axes[name].transAxes, ha="right", va="center", parse_math=False)
        mark_sides(axes[name], plane=1)
    for name, title in (("elbow", "share of variance within clusters"), ("silhouette", "silhouette")):
        axes[name].axvline(k, color="0.85", zorder=0)
        _tidy(axes[name], xlabel="clusters", ylabel=title)
    for text in axes["elbow"].legend(frameon=False).get_texts():
        text.set_parse_math(False)
    scores = [silhouette(histogram, cluster_levels(histogram, k)[0]) for histogram in histograms]
    caption = (
        f"k-means on {channel[0]}: the elbow curve and silhouette (means of up to {CURVES_A_CLASS} scans a class), "
        f"and each class's mean segmented slice. With the {k} clusters used, the silhouette of the {len(scores)} "
        f"scans has a median of {np.median(scores):.2f} and a minimum of {min(scores):.2f}."
    )
    return Exhibit(caption=caption, image=save_figure(figure, stem, f"clusters{channel[0]}"))


def explain_training(losses: dict[str, np.ndarray], stem: Path) -> Exhibit:
    """``losses`` has each network's (epochs, 2), by the name of what it reads."""
    figure = Figure(figsize=(6, 2.8), layout="constrained")
    kept = []
    axis = figure.subplots()
    for number, (name, curves) in enumerate(losses.items()):
        epochs = np.arange(len(curves)) + 1
        axis.plot(epochs, curves[:, 0], f"C{number}.--", label=f"{name}, training slices")
        axis.plot(epochs, curves[:, 1], f"C{number}.-", label=f"{name}, held-out people")
        kept.append(f"epoch {np.nanargmin(curves[:, 1]) + 1} of {len(curves)} for {name}")
    _tidy(axis, xlabel="epoch", ylabel="cross-entropy")
    axis.legend(frameon=False, fontsize=8)
    caption = f"The training of the saved model, which keeps the weights of {' and '.join(kept)}."
    return Exhibit(caption=caption, image=save_figure(figure, stem, "training"))
