"""The report's score plots and ROC curves."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

_FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)
Styles = Mapping[str, dict[str, Any]]


def line_styles(methods: Sequence[str], baselines: Sequence[str]) -> Styles:
    """One look for each experiment throughout the report; baselines are grey."""
    palette = [colour for i, colour in enumerate(colormaps["tab10"](range(10))) if i != 7]
    dashes = ("-", "--", "-.", ":")
    styles = {name: (palette[i % 9], dashes[i // 9 % 4]) for i, name in enumerate(methods)}
    styles |= {name: (str(0.3 + 0.25 * (i % 2)), dashes[3 - i % 2]) for i, name in enumerate(baselines)}
    return {name: {"color": colour, "linestyle": dash} for name, (colour, dash) in styles.items()}


def pooled_roc(run: pd.DataFrame, classes: Sequence[str]) -> np.ndarray | None:
    """Of each repeat's pooled predictions, averaged over repeats; with three classes, over each against the rest too.

    A fold alone is so small that its curve is a staircase. So is one random split, and those are all pooled.
    """
    curves = []
    for pool in [run] if run["fold"].nunique() == 1 else [repeat for _, repeat in run.groupby("repeat")]:
        for name in classes[1:] if len(classes) == 2 else classes:
            member = (pool["truth"] == name).to_numpy()
            if 0 < member.sum() < len(member):
                curves.append(np.interp(_FALSE_POSITIVE_RATES, *roc_curve(member, pool[f"p_{name}"].to_numpy())[:2]))
    return np.mean(curves, axis=0) if curves else None


def task_chart(
    metrics: pd.DataFrame, runs: Mapping[str, pd.DataFrame], classes: Sequence[str], styles: Styles
) -> bytes:
    """AUC with its interval beside the ROC curves, as a PNG; the first doubles as the second's legend."""
    figure = Figure(figsize=(10, max(3.6, 0.27 * len(metrics) + 0.8)))
    scores = figure.add_axes((0.27, 0.14, 0.3, 0.83))
    roc = figure.add_axes((0.65, 0.14, 0.33, 0.83), aspect="equal", xlim=(-0.01, 1), ylim=(0, 1.01))
    for line, row in enumerate(metrics.to_dict("records")):
        style = styles[row["experiment"]]
        scores.plot([row["auc_low"], row["auc_high"]], [line, line], **style)
        scores.plot(row["auc"], line, "o", color=style["color"])
        if (curve := pooled_roc(runs[row["experiment"]], classes)) is not None:
            roc.plot([0, *_FALSE_POSITIVE_RATES], [0, *curve], linewidth=1.4, **style)
    scores.axvline(0.5, color="0.85", zorder=0)
    scores.set_yticks(range(len(metrics)), metrics["experiment"], fontsize=9)
    scores.set(ylim=(len(metrics) - 0.5, -0.5), xlim=(min(0.3, metrics["auc_low"].min() - 0.02), 1.01))
    scores.set_xlabel("AUC with 95% interval")
    roc.plot([0, 1], [0, 1], color="0.85", zorder=0)
    roc.set(xlabel="1 - specificity", ylabel="sensitivity")
    for axis in (scores, roc):
        axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(stream := io.BytesIO(), format="png", dpi=100)
    return stream.getvalue()
