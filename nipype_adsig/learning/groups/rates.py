"""A group's yearly change from a linear mixed model, and the size of a trial that would see it slowed."""

import warnings
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri
from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams
from statsmodels.tools.sm_exceptions import ModelWarning

from nipype_adsig.learning.groups.effects import first_coefficient, t_interval

FEWEST_FOLLOWED = 8
SLOWING, POWER, TRIAL_YEARS = 0.25, 0.8, (0, 1, 2)


class Rate(NamedTuple):
    """``trial_variance`` is that of one person's slope over the trial's visits."""

    value: float
    error: float
    degrees: float
    trial_variance: float
    people: int
    visits: int

    def less(self, other: Self) -> Self:
        """The difference between two groups, with Welch's degrees of freedom. A trial would treat this group."""
        error = np.hypot(self.error, other.error)
        return self._replace(
            value=self.value - other.value,
            error=error,
            degrees=error**4 / (self.error**4 / self.degrees + other.error**4 / other.degrees),
            people=self.people + other.people,
            visits=self.visits + other.visits,
        )

    def row(self) -> dict[str, float | None]:
        """A change that may be none has no size of trial."""
        interval = t_interval(*np.array([self.value, self.error, self.degrees]))
        per_arm = None
        if interval["p"] < 0.05:
            deviates = ndtri(0.975) + ndtri(POWER)
            per_arm = int(np.ceil(2 * self.trial_variance * (deviates / (SLOWING * self.value)) ** 2))
        ends = {name: float(value) for name, value in interval.items()}
        return {"people": self.people, "visits": self.visits, "rate": self.value, **ends, "per_arm": per_arm}


def _start(value: np.ndarray, time: np.ndarray, person: np.ndarray) -> MixedLMParams:
    """People differ far more than their visits do, and from statsmodels' own start the search often loses its way."""
    own = pd.DataFrame({"value": value, "time": time})
    means = own.groupby(person).transform("mean")
    within = own - means
    noise = within["value"] - within["time"] * within.cov().loc["value", "time"] / within["time"].var()
    ratio = means["value"].var() / max(noise.var(), 1e-8)
    return MixedLMParams.from_components(cov_re=np.diag([1, 1 + ratio]))


def fit_rate(visits: pd.DataFrame) -> Rate | None:
    """Fit ``value ~ years * age + (years | person)`` by REML, and return the rate at an age of 0.

    ``visits`` also has the column ``family``. None if there are too few people, or the model cannot be fitted.
    """
    person = pd.factorize(visits["person"])[0]
    first = np.unique(person, return_index=True)[1]
    if visits["family"].nunique() < FEWEST_FOLLOWED or visits["value"].nunique() < 2:
        return None
    # The optimiser wants variances near 1, and an intercept that says little of the slope.
    value_unit = visits["value"].std()
    time_unit = visits["years"].std()
    value = (visits["value"] - visits["value"].mean()).to_numpy() / value_unit
    time = (visits["years"] - visits["years"].mean()).to_numpy() / time_unit
    fixed = random = np.column_stack([time, np.ones_like(time)])
    if visits["age"].nunique() > 1:
        fixed = np.hstack([random, random * visits[["age"]].to_numpy() / 10])
    start = _start(value, time, person)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", ModelWarning)  # A variance of zero is an answer like any other.
            warnings.filterwarnings("ignore", "The random effects covariance")
            model = MixedLM(value, fixed, person, random)
            fit = model.fit(start, method=["lbfgs", "powell"], maxiter=200)
        if not fit.converged:
            return None
        # statsmodels' own errors come from a Hessian that fails at a variance of zero, and know of no families.
        whitened = np.column_stack([value, fixed])
        for rows in visits.groupby(person).indices.values():
            covariance = random[rows] @ fit.cov_re @ random[rows].T + fit.scale * np.eye(len(rows))
            whitened[rows] = np.linalg.solve(np.linalg.cholesky(covariance), whitened[rows])
    except np.linalg.LinAlgError:
        return None
    related = visits["family"].nunique() < len(first)
    clusters = pd.factorize(visits["family"])[0] if related else np.arange(len(visits))
    slope, error, degrees, _ = np.ravel(first_coefficient(whitened[:, 1:], whitened[:, :1], clusters))
    if np.isnan(slope):
        return None
    unit = value_unit / time_unit
    within = fit.scale * value_unit**2 / (np.var(TRIAL_YEARS) * len(TRIAL_YEARS))
    degrees = min(degrees, len(first) - fixed.shape[1] / 2)
    return Rate(slope * unit, error * unit, degrees, fit.cov_re[0, 0] * unit**2 + within, len(first), len(visits))
