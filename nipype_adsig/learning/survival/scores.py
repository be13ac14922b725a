"""Scores of held-out risks against censored times, with their 95% intervals."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from nipype_adsig.learning.scores.regression_metrics import HeldOutNumbers
from nipype_adsig.learning.scores.statistics import t_test, wilson_interval

# A share of pairs that hang on n events is never surer than a plain share of 3n trials (Mann and Whitney).
_TRIALS_PER_EVENT = 3


def kaplan_meier(y: np.ndarray, months: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the share without the event after each of the ``months``, and its standard error."""
    from statsmodels.duration.survfunc import SurvfuncRight

    curve = SurvfuncRight(np.abs(y), y > 0)
    place = np.searchsorted(curve.surv_times, months, "right")
    return np.append(1.0, curve.surv_prob)[place], np.append(0.0, curve.surv_prob_se)[place]


class Concordance(NamedTuple):
    """The share of pairs in the right order, each row's influence on it, each fold's share, and the events used."""

    share: float
    influences: np.ndarray
    by_fold: np.ndarray
    events: int

    @property
    def freedom(self) -> int:
        return max(self.events - 1, 1)


@dataclass
class HeldOutTimes(HeldOutNumbers):
    """``truth`` is signed months, ``predicted`` the log hazard ratio, and ``risk`` that by the ``horizon``.

    Only people of one fold are compared, since different folds' models do not share a scale.
    """

    risk: np.ndarray
    horizon: float

    def _concordance(self, weights: np.ndarray, until: float | None = None) -> Concordance:
        """Set each event that has a weight against all who were still without one then, or at the month ``until``."""
        right, pairs = np.zeros((2, len(self.truth)))
        times = np.abs(self.truth)
        censored = self.truth < 0
        for rows in pd.Series(self.fold).groupby(self.fold).indices.values():
            for case in rows[weights[rows] > 0]:
                time = until or times[case]
                others = rows[(times[rows] > time) | ((times[rows] == time) & censored[rows])]
                credit = weights[case] * (np.sign(self.predicted[case] - self.predicted[others]) + 1) / 2
                right[others] += credit
                pairs[others] += weights[case]
                right[case] += credit.sum()
                pairs[case] += weights[case] * len(others)
        with np.errstate(invalid="ignore"):  # Without a pair there is no score.
            share = right.sum() / pairs.sum()
            influences = 2 * (right - share * pairs) / pairs.mean()
            by_fold = np.bincount(self.fold, right) / np.bincount(self.fold, pairs)
        # A pair counts for both its people, but only once for its fold.
        influences -= (np.bincount(self.fold, influences) / np.bincount(self.fold))[self.fold] / 2
        events = len(np.unique(self.person[(weights > 0) & (pairs > 0)]))
        return Concordance(float(share), influences, by_fold, events)

    @cached_property
    def _horizon_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the cases and the controls at the horizon: one over the chance of not being censored before then."""
        times = np.abs(self.truth)
        cases = (self.truth > 0) & (times <= self.horizon)
        controls = ~cases & (times >= self.horizon)
        followed = kaplan_meier(-self.truth, np.nextafter(np.minimum(times, self.horizon), 0))[0]
        return cases / followed, controls / followed

    @cached_property
    def _concordances(self) -> dict[str, Concordance]:
        return {"c_index": self.harrell, "horizon_auc": self._concordance(self._horizon_weights[0], self.horizon)}

    @cached_property
    def harrell(self) -> Concordance:
        return self._concordance((self.truth > 0).astype(float))

    def scores(self) -> dict[str, float]:
        return {name: found.share for name, found in self._concordances.items()}

    def _interval(self, found: Concordance) -> tuple[float, float]:
        if not found.events:
            return np.nan, np.nan
        error = self.margin(found.influences)[0]
        trials = float(_TRIALS_PER_EVENT * found.events)
        if error > 1e-9:
            widened = error * special.stdtrit(found.freedom, 0.975) / special.ndtri(0.975)
            trials = min(trials, found.share * (1 - found.share) / widened**2)
        return wilson_interval(found.share, trials)

    def _calibration(self) -> dict[str, float]:
        cases, controls = self._horizon_weights
        if not controls.any():  # Nobody was followed that long.
            return dict.fromkeys(("brier", "predicted_risk", "observed_risk"), np.nan)
        return {
            "brier": pd.Series(cases * (1 - self.risk) ** 2 + controls * self.risk**2).mean(),
            "predicted_risk": pd.Series(self.risk).mean(),
            "observed_risk": 1 - kaplan_meier(self.truth, np.array([self.horizon]))[0][0],
        }

    def summary(self) -> dict[str, float]:
        summary: dict[str, float] = {"n": len(np.unique(self.person))}
        summary["events"] = len(np.unique(self.person[self.truth > 0]))
        for name, found in self._concordances.items():
            low, high = self._interval(found)
            spread = pd.Series(found.by_fold).std()
            summary |= {name: found.share, f"{name}_sd": spread, f"{name}_low": low, f"{name}_high": high}
        return summary | self._calibration()

    def against(self, other: Self) -> dict[str, float]:
        """This C-index less the other's on the same rows: ``difference``, ``low``, ``high`` and ``p``."""
        first, second = self.harrell, other.harrell
        if not first.events:
            return t_test(np.nan, np.nan)
        error = self.margin(first.influences - second.influences)[0]
        if error < 1e-9:  # That no pair tells the two apart does not show that none would: allow for one event.
            error = 1 / first.events
        return t_test(first.share - second.share, error, first.freedom)
