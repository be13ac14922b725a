"""The study's figures, each drawn from the table that is saved beside it. Sizes are set in inches, which is quick."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nipype_adsig.report.figures.saving import COLOURS, label
from nipype_adsig.report.paper.main_score import main_score

WIDTH = 10.0
_LETTER, _ROW = 0.072, 0.22
_GREY = "#555555"


def _axes(figure: Figure, left: float, bottom: float, width: float, height: float, **options: Any) -> Axes:
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up), **options)


def _draw_intervals(axis: Axes, rows: pd.DataFrame, names: Sequence[str], dodge: float, with_text: bool) -> None:
    """Baselines are grey squares. External scores are open marks, ``dodge`` under their row's line."""
    score = main_score(rows)
    for (baseline, validation), own in rows.groupby(["baseline", "validation"]):
        external = validation != "cv"
        places = pd.Index(names).get_indexer(own["name"]) + (dodge if external else -dodge)
        colour = _GREY if baseline else COLOURS[external]
        values = own[[score.name, f"{score.name}_low", f"{score.name}_high"]].to_numpy()
        axis.hlines(places, values[:, 1], values[:, 2], color=colour, linewidth=1.6)
        face = "white" if external else colour
        axis.plot(values[:, 0], places, "s" if baseline else "o", color=colour, markerfacecolor=face, markersize=5.5)
        if with_text:
            for place, estimate in zip(places, values, strict=True):
                text = "{} ({} to {})".format(*(format(value, score.digits) for value in estimate))
                axis.text(1.01, place, text, transform=axis.get_yaxis_transform(), va="center", fontsize=8.5)


def draw_scores(data: pd.DataFrame) -> Figure:
    """A row a method and a panel a task."""
    score = main_score(data)
    names = list(dict.fromkeys(data["name"]))
    tasks = list(dict.fromkeys(data["title"]))
    external = (data["validation"] == "external").any()
    alone = len(tasks) == 1
    height = len(names) * _ROW * (1.5 if external else 1) + 0.1
    figure = Figure(figsize=(WIDTH, height + 0.75))
    left = _LETTER * max(len(label(name)) for name in names) + 0.3
    step = (WIDTH - left - (1.5 if alone else 0)) / len(tasks)
    least, most = np.nan_to_num([data[f"{score.name}_low"].min(), data[f"{score.name}_high"].max()], nan=0.5)
    for number, task in enumerate(tasks):
        axis = _axes(figure, left + number * step, 0.5, step - 0.2, height, ylim=(len(names) - 0.4, -0.6), yticks=[])
        axis.spines["left"].set_visible(False)
        axis.text(0.5, 1.01, label(task, int(step / _LETTER)), transform=axis.transAxes, ha="center", va="bottom")
        if score.chance is None:
            axis.set_xlim(0, 1.05 * most or 1)
        else:
            ticks = np.linspace(0, 1, 11 if alone else 5)
            axis.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axis.set_xlim(min(score.chance - 0.1, least - 0.02), 1.02)
            axis.axvline(score.chance, color="0.6", linestyle=":", linewidth=1)
        axis.hlines(range(len(names)), *axis.get_xlim(), color="0.93", linewidth=0.8, zorder=0)
        _draw_intervals(axis, data[data["title"] == task], names, dodge=0.2 if external else 0, with_text=alone)
    first = figure.axes[0]
    for place, name in enumerate(names):
        first.text(-0.1 / step, place, label(name), transform=first.get_yaxis_transform(), ha="right", va="center")
    caption = [f"{score.axis_label} with 95% interval"]
    caption.append("filled: cross-validated; open: external" if external else "cross-validated")
    if data["baseline"].any():
        caption.append("grey: baselines")
    figure.text(0.5, 0.06 / (height + 0.75), "; ".join(caption), ha="center", va="bottom")
    return figure


def _styles(shown: Sequence[str], baselines: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Lines differ in more than colour, so that they can be told apart in print."""
    methods = [name for name in shown if name not in baselines]
    styles = {name: {"color": COLOURS[n], "marker": "o^vD"[n], "linestyle": "-"} for n, name in enumerate(methods)}
    for n, name in enumerate(name for name in shown if name in baselines):
        styles[name] = {"color": ("#444444", "#999999")[n % 2], "marker": "s", "linestyle": ("--", "-.")[n % 2]}
    return styles


def draw_curves(
    data: pd.DataFrame,
    names: Mapping[str, str],
    aucs: Mapping[str, str],
    baselines: Sequence[str],
    prevalence: float | None,
) -> Figure:
    """ROC, calibration and, given a prevalence, the decision curve, of the experiments in ``names``."""
    figure = Figure(figsize=(WIDTH, 4.1))
    styles = _styles(list(names), baselines)
    panels = {
        "roc": ("ROC", "1 - specificity", "Sensitivity"),
        "calibration": ("Calibration", "Stated probability", "Observed share, classes weighted alike"),
    }
    if prevalence:
        panels["decision"] = (f"Decision curve at {prevalence:.0%} prevalence", "Threshold probability", "Net benefit")
    points = dict(list(data.groupby(["curve", "experiment"])))
    for number, (curve, (title, across, up)) in enumerate(panels.items()):
        axis = _axes(figure, 0.6 + 3.33 * number, 1.25, 2.6, 2.5, xticks=[0, 0.5, 1], xlim=(-0.02, 1.02))
        axis.text(0.5, 1.03, title, transform=axis.transAxes, ha="center", fontsize=10)
        axis.set_xlabel(across)
        axis.set_ylabel(up, fontsize=9 if len(up) < 20 else 8)
        axis.xaxis.set_label_coords(0.5, -0.11)
        axis.yaxis.set_label_coords(-0.155, 0.5)
        if curve == "decision" and prevalence:
            top = float(f"{prevalence:.2g}")
            axis.set(yticks=[0, top / 2, top], ylim=(-0.15 * prevalence, 1.08 * prevalence), xlim=(0, 0.9))
            axis.yaxis.set_major_formatter("{x:.2g}")
            axis.plot(*points[curve, "everybody"][["x", "y"]].to_numpy().T, ":", color="black", linewidth=1)
            axis.axhline(0, color="0.8", linewidth=1, zorder=0)
        else:
            axis.set(yticks=[0, 0.5, 1], ylim=(-0.02, 1.02))
            axis.plot([0, 1], [0, 1], color="0.8", linewidth=1)
        for name, style in styles.items():
            if (curve, name) in points:
                marks: dict[str, Any] = {"markersize": 4, "markevery": 1 if curve == "calibration" else (10, 20)}
                axis.plot(*points[curve, name][["x", "y"]].to_numpy().T, linewidth=1.3, **marks, **style)
    keys = [(f"{label(names[name], 44)}: AUC {aucs[name]}", style) for name, style in styles.items()]
    if prevalence:
        keys.append(("Treat all", {"color": "black", "linestyle": ":"}))
    for number, (text, style) in enumerate(keys):
        x, y = 0.03 + 0.49 * (number % 2), 0.145 - 0.04 * (number // 2)
        figure.add_artist(Line2D([x, x + 0.015, x + 0.03], [y] * 3, markersize=4, markevery=[1], **style))
        figure.text(x + 0.036, y, text, va="center", fontsize=8.5)
    return figure


def draw_agreement(data: pd.DataFrame, names: Mapping[str, str], outcome: str) -> Figure:
    """Predicted against true values, a panel for each experiment in ``names``."""
    figure = Figure(figsize=(WIDTH, 3.3))
    low = data[["truth", "predicted"]].min().min()
    high = data[["truth", "predicted"]].max().max()
    limits = (low - 0.04 * (high - low or 1), high + 0.04 * (high - low or 1))
    for number, (name, title) in enumerate(names.items()):
        axis = _axes(figure, 0.7 + 3.3 * number, 0.5, 2.5, 2.5)
        own = data[data["experiment"] == name]
        axis.text(0.5, 1.03, label(title, 36), transform=axis.transAxes, ha="center", fontsize=10)
        axis.set(
            xlim=limits, ylim=limits, xlabel=f"True {label(outcome, 26)}", ylabel=f"Predicted {label(outcome, 26)}"
        )
        axis.locator_params(nbins=4)
        axis.plot(limits, limits, color="0.7", linewidth=1)
        dots: dict[str, Any] = {
            "markersize": 4 if len(own) < 400 else 2,
            "markeredgewidth": 0,
            "rasterized": len(own) > 400,
        }
        axis.plot(own["truth"], own["predicted"], "o", color=COLOURS[0], alpha=0.6, **dots)
    return figure


def draw_flow(data: pd.DataFrame) -> Figure:
    """From everybody, past those left out, to those who were analysed."""
    boxes = {}
    for stage, rows in data.groupby("stage", sort=False):
        first, *rest = [f"{label(row['group'], 52)}: {row['people']}" for row in rows.to_dict("records")]
        boxes[str(stage)] = [first, *(f"  • {line}" for line in rest)]
    ends = [stage for stage in ("training", "external") if stage in boxes]
    tall = {stage: 0.185 * len(lines) + 0.16 for stage, lines in boxes.items()}
    left_out = tall.get("left out", 0)
    last = max(tall[stage] for stage in ends)
    height = tall["all"] + left_out + last + 0.95
    figure = Figure(figsize=(8, height))
    axis = _axes(figure, 0, 0, 8, height, xlim=(0, 8), ylim=(height, 0), xticks=[], yticks=[], frame_on=False)

    def box(stage: str, x: float, y: float, width: float) -> None:
        colour = "#f3f5f7" if stage == "left out" else "#e6f1f8"
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (width, tall[stage]) + (x, y)
        axis.fill(*corners.T, facecolor=colour, edgecolor=_GREY, linewidth=0.8)
        for number, line in enumerate(boxes[stage]):
            axis.text(x + (0.22 if number else 0.12), y + 0.21 + 0.185 * number, line.strip())

    def arrow(xs: list[float], ys: list[float], head: str) -> None:
        axis.plot(xs, ys, color=_GREY, linewidth=1, marker=head, markevery=[-1], markersize=5)

    below = 0.2 + tall["all"]
    bottom = below + left_out + 0.65
    box("all", 0.1, 0.2, 3.6)
    if left_out:
        box("left out", 3.2, below + 0.15, 4.7)
        arrow([1.9, 3.15], [below + 0.15 + left_out / 2] * 2, ">")
    for number, stage in enumerate(ends):
        box(stage, 0.1 + 4.2 * number, bottom, 3.6)
        x = 1.9 + 4.2 * number
        arrow([1.9, 1.9, x, x], [below, bottom - 0.3, bottom - 0.3, bottom - 0.05], "v")
    return figure
