"""One person against a model's norms, for their page.

The template draws the charts from plain coordinates, since a figure for each of a thousand people would take minutes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtr, ndtri

from nipype_adsig.learning.norms import BAND_YEARS, Norms
from nipype_adsig.report.measure_titles import measure_title
from nipype_adsig.report.wording import percent
from nipype_adsig.study.norms import Deviations

CENTILES = (2.5, 25, 50, 75, 97.5)
MOST_CHARTS, MOST_ROWS = 6, 20
# The plotting area in the template's units: left, right, bottom and top.
_AREA = (58, 296, 172, 24)


def first_measures(weights: pd.Series, count: int) -> list[str]:
    """The hippocampus, which is what a reader looks for; then the measures of most weight."""
    ranked = weights.dropna().sort_values(ascending=False, kind="stable").index.tolist()
    first = sorted([name for name in ranked if "hippo" in name.casefold().replace("parahippo", "")][:4])
    return list(dict.fromkeys([*first, *ranked]))[:count]


def chart_ages(norms: Norms) -> np.ndarray:
    """Those that have norms."""
    bands = norms.design.bands
    return np.linspace(bands[0], bands[-1] + BAND_YEARS - 1e-6, 40) if bands else np.full(2, np.nan)


def centile_curves(norms: Norms, person: pd.DataFrame, ages: np.ndarray) -> np.ndarray:
    """By measure, centile and age, for someone who is otherwise like the one row of ``person``."""
    people = person.iloc[np.zeros(len(CENTILES) * len(ages), int)].assign(age=np.tile(ages, len(CENTILES)))
    z = np.repeat(ndtri(np.array(CENTILES) / 100), len(ages))
    return norms.values_at(people, z[:, None]).to_numpy().T.reshape(-1, len(CENTILES), len(ages))


def _axis(values: np.ndarray, start: float, end: float, margin: float) -> tuple[Any, list[tuple[float, str]]]:
    """A function from values to places, and the ticks."""
    low = np.nanmin(values)
    high = np.nanmax(values)
    limits = [low - margin * (high - low), high + margin * (high - low)]

    def place(own: Any) -> Any:
        return np.interp(own, limits, [start, end]).round(1)

    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*limits)
    return place, [(place(tick), f"{tick:g}") for tick in ticks if limits[0] <= tick <= limits[1]]


def _chart(name: str, ages: np.ndarray, curves: np.ndarray, own_ages: np.ndarray, own: np.ndarray) -> dict[str, Any]:
    aged = np.isfinite(ages).all()
    if not aged:
        ages = np.array([0.0, 1.0])
        own_ages = np.linspace(0, 1, len(own) + 2)[1:-1]
    across, x_ticks = _axis(ages, *_AREA[:2], 0)
    up, y_ticks = _axis(np.append(curves, own), *_AREA[2:], 0.06)
    drawn = np.isfinite(curves[0])
    lines = [[f"{x},{y}" for x, y in zip(across(ages[drawn]), up(curve[drawn]), strict=True)] for curve in curves]
    return {
        "name": measure_title(name),
        "bands": [" ".join(lines[n] + lines[-1 - n][::-1]) for n in (0, 1)],
        "median": " ".join(lines[2]),
        "labels": [(up(curve[drawn][-1]), centile) for curve, centile in zip(curves, CENTILES, strict=True)],
        "points": [point for point in zip(across(own_ages), up(own), strict=True) if np.isfinite(point).all()],
        "x_ticks": x_ticks if aged else [],
        "y_ticks": y_ticks,
    }


def centile_words(name: str, z: float) -> dict[str, Any]:
    """
    >>> centile_words("hippocampus_left_mm3", -2.2)["meaning"]
    'Unusually low: lower than in 99% of the group'
    """
    share = float(ndtr(z))
    unusual = not CENTILES[0] <= 100 * share <= CENTILES[-1]
    side, than, passed = ("low", "lower", 1 - share) if z < 0 else ("high", "higher", share)
    verdict = f"Unusually {side}" if unusual else "In the usual range"
    centile = f"{100 * share:.1f}" if unusual else f"{100 * share:.0f}"
    return {
        "measure": measure_title(name),
        "centile": {"0.0": "below 0.1", "100.0": "above 99.9"}.get(centile, centile),
        "unusual": unusual,
        "meaning": f"{verdict}: {than} than in {percent(passed)} of the group",
    }


def standing(deviations: Deviations, rows: Sequence[int], latest: int) -> dict[str, Any]:
    """What the templates show of the person whose visits are these rows. The summary is of ``rows[latest]``."""
    rows = list(rows)
    z = deviations.z.iloc[rows]
    values = deviations.values.iloc[rows]
    people = deviations.people.iloc[rows]
    sessions = [deviations.members[row].session_id for row in rows]
    names = first_measures(z.abs().max(), MOST_ROWS)
    table = [
        centile_words(name, score) | {"session": session, "value": f"{value:.5g}", "z": score}
        for name in names
        for session, value, score in zip(sessions, values[name].tolist(), z[name].tolist(), strict=True)
        if np.isfinite(score)
    ]
    charts = []
    scored = people[z.notna().any(axis=1)]
    if names:
        norms = deviations.reference.norms.only(names[:MOST_CHARTS])
        ages = chart_ages(norms) if scored["age"].notna().any() else np.full(2, np.nan)
        curves = dict(zip(norms.measures, centile_curves(norms, scored.head(1), ages), strict=True))
        shown = {name: np.where(z[name].notna(), values[name], np.nan) for name in names[:MOST_CHARTS]}
        charts = [_chart(name, ages, curves[name], people["age"].to_numpy(), own) for name, own in shown.items()]
    now = z.iloc[latest].dropna()
    note = deviations.notes.iloc[rows[latest]]
    return {
        "reference": deviations.reference,
        "leading": [centile_words(name, now[name]) for name in first_measures(now.abs(), MOST_CHARTS)],
        "scored": len(now),
        "unusual": int((now.abs() > ndtri(CENTILES[-1] / 100)).sum()),
        "note": note,
        "other_notes": [other for other in dict.fromkeys(deviations.notes.iloc[rows]) if other and other != note],
        "charts": charts,
        "area": _AREA,
        "table": table,
        "more": int(z.notna().any().sum()) - len(names),
    }
