"""The report's section on norms: centile charts with everybody on them, and z-scores by group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nipype_adsig.core.target import Target
from nipype_adsig.learning.norms import Norms
from nipype_adsig.report.centiles import MOST_CHARTS, MOST_ROWS, centile_curves, chart_ages, first_measures
from nipype_adsig.report.panels import by_group, contrast, group_colours, named_groups, panels
from nipype_adsig.study.norms import Deviations


def _usual_control(norms: Norms) -> pd.DataFrame:
    site = norms.sites[np.sum(norms.counts, axis=0)[1:].argmax()] if norms.sites else None
    sex = next(iter(norms.design.sexes), None)
    return pd.DataFrame([{"age": np.nan, "sex": sex, "site": site, "head_size": norms.design.usual_head}])


def centile_figure(deviations: Deviations, names: Sequence[str], groups: pd.Series, colours: dict[str, str]) -> Figure:
    """Each person stands at the value that would give the usual control of their age their z-score."""
    norms = deviations.reference.norms.only(names)
    usual, ages, own_ages = _usual_control(norms), chart_ages(norms), deviations.people["age"].to_numpy()
    curves = dict(zip(norms.measures, centile_curves(norms, usual, ages), strict=True))
    everybody = usual.iloc[np.zeros(len(own_ages), int)].assign(age=own_ages)
    adjusted = norms.values_at(everybody, deviations.z[norms.measures].to_numpy())
    if not norms.design.bands:  # With no ages, the groups stand side by side.
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(groups))
        ages, own_ages = np.array([-0.5, len(colours) - 0.5]), pd.Index(list(colours)).get_indexer(groups) + jitter
    figure, axes = panels(names, colours)
    for axis, name in zip(axes, names, strict=True):
        for outer in (0, 1):
            axis.fill_between(ages, curves[name][outer], curves[name][-1 - outer], color="0.3", alpha=0.13, linewidth=0)
        axis.plot(ages, curves[name][2], color="0.3", linewidth=1.2)
        dots = {"s": 12 if len(groups) < 400 else 4, "alpha": 0.75, "linewidths": 0, "rasterized": len(groups) > 400}
        axis.scatter(own_ages, adjusted[name], c=groups.map(colours).tolist(), **dots)
        axis.set(**{"xlabel": "age"} if norms.design.bands else {"xticks": []})
    return figure


def norms_section(deviations: Deviations, targets: Sequence[Target]) -> dict[str, Any]:
    groups, norms = named_groups([member.diagnosis for member in deviations.members]), deviations.reference.norms
    colours, names = group_colours(groups, targets), first_measures(contrast(deviations.z, groups), MOST_ROWS)
    first = ~pd.Series([member.participant_id for member in deviations.members]).duplicated()
    return {
        "reference": deviations.reference,
        "usual": _usual_control(norms).iloc[0].to_dict(),
        "figure": centile_figure(deviations, names[:MOST_CHARTS], groups, colours),
        "table": by_group(deviations.z[names][first], groups[first], list(colours), ".2f"),
        "more": len(norms.measures) - len(names),
        "unscored": int(deviations.z.isna().all(axis=1).sum()),
    }
