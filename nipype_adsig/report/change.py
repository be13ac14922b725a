"""The report's section on change over visits: trajectories, and yearly change by group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from nipype_adsig.core.target import Target
from nipype_adsig.report.centiles import MOST_CHARTS, MOST_ROWS, first_measures
from nipype_adsig.report.panels import by_group, contrast, group_colours, named_groups, panels
from nipype_adsig.study.change import Courses


def _rates(courses: Courses, relative: bool) -> pd.DataFrame:
    return (courses.percents if relative else courses.slopes).dropna(how="all")


def trajectory_figure(
    courses: Courses, names: Sequence[str], groups: pd.Series, colours: dict[str, str], relative: bool
) -> Figure:
    """A thin line a person, from where their fitted line begins, and a thick one at each group's mean rate."""
    figure, axes = panels(names, colours)
    visits = courses.visits.sort_values(["participant_id", "years"])
    for axis, name in zip(axes, names, strict=True):
        rates = _rates(courses, relative)[name].dropna()
        seen = visits.assign(value=courses.values[name]).dropna(subset="value")
        seen = seen[seen["participant_id"].isin(rates.index)]
        ids = seen["participant_id"]
        years = seen["years"] - seen["years"].groupby(ids).transform("min")
        mean = ids.map(courses.means[name])
        change = (seen["value"] - mean) * (100 / mean if relative else 1)
        change += ids.map(rates) * years.groupby(ids).transform("mean")
        lines = np.split(np.column_stack([years, change]), np.flatnonzero(~ids.duplicated())[1:])
        look = {"linewidths": 0.6, "alpha": 0.35 if len(lines) < 200 else 0.12, "rasterized": len(lines) > 400}
        axis.add_collection(LineCollection(lines, colors=ids.drop_duplicates().map(groups).map(colours), **look))
        spans = years.groupby(ids).max().groupby(groups).quantile(0.9)
        for group, rate in rates.groupby(groups).mean().dropna().items():
            axis.plot([0, spans[group]], [0, rate * spans[group]], color=colours[str(group)], linewidth=2.5)
        axis.axhline(0, color="0.8", linewidth=0.8, zorder=0)
        axis.set(xlabel="years", ylabel="change (%)" if relative else "change")
    return figure


def change_section(courses: Courses, targets: Sequence[Target], relative: bool) -> dict[str, Any] | None:
    """``relative`` asks for percentages, which suit measures of scans and not every column of a table."""
    if (rates := _rates(courses, relative)).empty:
        return None
    groups = named_groups(courses.people["diagnosis"]).loc[rates.index]
    colours, names = group_colours(groups, targets), first_measures(contrast(rates, groups), MOST_ROWS)
    return {
        "figure": trajectory_figure(courses, names[:MOST_CHARTS], groups, colours, relative),
        "table": by_group(rates[names], groups, list(colours), ".2f" if relative else ".3g"),
        "relative": relative,
        "people": len(rates),
        "more": rates.shape[1] - len(names),
        "compared": sum(courses.compared.values()),
        "unlike": courses.unlike,
    }
