"""Norms: what each measure is expected to be in a control of a given age, sex, head size and site.

Each measure, or its logarithm, is a linear regression with an intercept for each site. All the measures are fitted at
once. People come as a frame with the columns ``age``, ``sex``, ``head_size`` and ``site``, any of which may be blank.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, model_validator

from nipype_adsig.tables.columns.measure_names import is_unbounded

FEWEST_CONTROLS, FEWEST_AT_SITE, FEWEST_OF_SEX, FEWEST_DEGREES = 8, 5, 3, 4
FEWEST_FOR_SPREAD, FEWEST_LOCAL = 60, 10
FOLDS, BAND_YEARS = 10, 5
# The knots of the curve of age, in standard deviations from the mean, by the number of controls that they need.
_KNOTS = {200: (-1.4, -0.5, 0.5, 1.4), 40: (-1.2, 0.0, 1.2), 0: ()}
# The gain in log likelihood that a logarithm must bring.
_LOG_GAIN = 2.0
# A measure has no norm if this share of the controls have one value, or if so little of its spread is unexplained.
_MOST_TIED, _LEAST_LEFT = 0.8, 0.03
# A head this many times the controls' usual size, or that much smaller, is given in other units.
_ODD_HEAD = 2.0
# A value this many robust standard deviations from the middle is an error. Few controls give a rough deviation.
_GROSS, _GROSS_WITH_FEW = 5.0, 30.0
_BY_MEASURE = ("measures", "logged", "slopes", "levels", "counts", "sd", "site_sd", "degrees", "spreads")


class Design(BaseModel):
    """How a person becomes a row of terms. ``bands`` holds the first year of each band of ages that has norms."""

    covariates: list[str] = []
    knots: list[float] = []
    bands: list[int] = []
    sexes: list[str] = []
    usual_head: float = 1

    @classmethod
    def of(cls, controls: pd.DataFrame) -> Self:
        """A covariate is used if it varies, and leaves most of the controls and enough degrees of freedom."""
        design = cls()
        usable = pd.Series(True, controls.index)
        sexes = controls["sex"].value_counts()
        design.sexes = sorted(sexes.index[sexes >= FEWEST_OF_SEX][:2])
        known = controls.assign(sex=controls["sex"].where(controls["sex"].isin(design.sexes)))
        for name in ("age", "head_size", "sex"):
            left = usable & known[name].notna()
            enough = max(len(controls) / 2, len(design.covariates) + 2 + FEWEST_DEGREES)
            if left.sum() >= enough and known[name][left].nunique() > 1:
                design.covariates, usable = [*design.covariates, name], left
        if len(ages := controls["age"][usable].dropna()) >= usable.sum() / 2:
            starts = np.arange(0, 125, BAND_YEARS)
            near = np.abs(ages.to_numpy()[:, None] - starts - BAND_YEARS / 2) < 1.5 * BAND_YEARS
            design.bands = starts[near.sum(axis=0) >= 2].tolist()
            places = next(own for fewest, own in _KNOTS.items() if len(ages) >= fewest)
            design.knots = [ages.mean() + place * ages.std() for place in places if ages.nunique() >= 10]
        if "head_size" in design.covariates:
            design.usual_head = float(np.exp(np.log(controls["head_size"]).mean()))
        return design

    def terms(self, people: pd.DataFrame) -> np.ndarray:
        """NaN where a person lacks the covariate."""
        columns = list(_spline(people["age"].to_numpy(float), self.knots)) if "age" in self.covariates else []
        if "head_size" in self.covariates:
            columns.append(np.log(people["head_size"].to_numpy(float) / self.usual_head))
        if "sex" in self.covariates:
            columns.append(people["sex"].map(dict(zip(self.sexes, (0.0, 1.0), strict=True))).to_numpy(float))
        return np.reshape(columns, (len(columns), len(people))).T

    def refusals(self, people: pd.DataFrame) -> np.ndarray:
        """Why each person gets no score; empty for those who do."""
        band = people["age"] // BAND_YEARS * BAND_YEARS
        far = band.notna() & ~band.isin(self.bands) & bool(self.bands)
        odd = np.abs(np.log(people["head_size"] / self.usual_head)) > np.log(_ODD_HEAD)
        reasons = [f"the {name} is far from the reference group's" for name in ("age", "head size")]
        return np.select([far, odd & ("head_size" in self.covariates)], reasons, "")


def _spline(ages: np.ndarray, knots: Sequence[float]) -> list[np.ndarray]:
    """A natural cubic spline, which goes on in a straight line beyond its outer knots."""
    cubes = [
        (np.maximum(ages - k, 0) ** 3 - np.maximum(ages - knots[-1], 0) ** 3) / (knots[-1] - k) for k in knots[:-1]
    ]
    return [ages / 10, *((cube - cubes[-1]) / 100 for cube in cubes[:-1])]


class _Fit(NamedTuple):
    """Each has a row a measure; ``levels`` and ``counts`` have a column a group."""

    slopes: np.ndarray
    levels: np.ndarray
    counts: np.ndarray
    sd: np.ndarray
    degrees: np.ndarray


def _regress(terms: np.ndarray, groups: np.ndarray, values: np.ndarray) -> _Fit:
    """Least squares within groups, each measure on the rows that have it. ``groups`` has a 1 in each row."""
    (rows, width), given = terms.shape, np.isfinite(values).astype(float)
    counts = given.T @ groups
    filled = np.nan_to_num(values)
    centre = filled.sum(axis=0) / given.sum(axis=0).clip(1)
    filled = (filled - centre) * given
    sums = filled.T @ groups
    sizes = counts.clip(1)
    term_sums = (given.T @ (groups[:, :, None] * terms[:, None]).reshape(rows, -1)).reshape(*counts.shape, width)
    term_means = term_sums / sizes[..., None]
    squares = (given.T @ (terms[:, :, None] * terms[:, None]).reshape(rows, -1)).reshape(len(counts), width, width)
    squares -= term_sums.transpose(0, 2, 1) @ term_means
    products = filled.T @ terms - np.einsum("mg,mgt->mt", sums, term_means)
    # A term that is the same throughout each group, as sex at a site of men, is left to the groups' levels.
    slopes = np.linalg.solve(squares + 1e-7 * np.eye(width), products[..., None])[..., 0]
    left = np.einsum("rm,rm->m", filled, filled) - (sums**2 / sizes).sum(axis=1) - (slopes * products).sum(axis=1)
    degrees = counts.sum(axis=1) - (counts > 0).sum(axis=1) - width
    levels = centre[:, None] + sums / sizes - np.einsum("mgt,mt->mg", term_means, slopes)
    return _Fit(slopes, levels, counts, np.sqrt(left.clip(0) / degrees.clip(1)), degrees)


def _varied(values: np.ndarray) -> np.ndarray:
    """Whether each column has enough values, and not mostly one; such a value would be the middle one."""
    counts = np.isfinite(values).sum(axis=0)
    middle = np.sort(values, axis=0)[counts // 2, range(len(counts))]
    return (counts > FEWEST_DEGREES + 1) & ((values == middle).sum(axis=0) < _MOST_TIED * counts)


def _logs(values: np.ndarray) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan))


def _far_out(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    table = pd.DataFrame(values)
    gaps = (table - table.groupby(groups).transform("median")).abs()
    spread = 1.4826 * gaps.median()
    return (gaps > (_GROSS + _GROSS_WITH_FEW / table.count()) * spread.where(spread > 0)).to_numpy()


def _without_gross(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Blank what lies far from its group's median, in logarithms too, so that a skewed measure keeps its tail."""
    gross = _far_out(values, groups)
    suspect = gross.any(axis=0)
    if suspect.any():
        own = values[:, suspect]
        skewed = (np.nanmin(own, axis=0) >= 0) & (own > 0)
        gross = gross.copy()
        gross[:, suspect] &= _far_out(_logs(own), groups) | ~skewed
    return np.where(gross, np.nan, values)


class Norms(BaseModel):
    """Summary numbers of the controls, and no person's values. The lists from ``measures`` on have an entry a measure.

    ``levels`` are the intercepts at the controls' mean terms, and ``counts`` the controls behind each: first for a
    site that is not among ``sites``, then for each of those. ``site_sd`` is how much sites differ. ``spreads`` are the
    intercept and slope on age of the logarithm of a factor on the variance. ``local_controls`` are those that the
    norms were adapted to, if any; the levels and ``sd`` are then theirs.
    """

    controls: int
    design: Design
    term_means: list[float]
    term_covariance: list[list[float]]
    sites: list[str]
    measures: list[str]
    logged: list[bool]
    slopes: list[list[float]]
    levels: list[list[float]]
    counts: list[list[int]]
    sd: list[float]
    site_sd: list[float]
    degrees: list[int]
    spreads: list[list[float]] = []
    local_controls: int = 0

    @model_validator(mode="after")
    def _constant_spread_by_default(self) -> Self:
        self.spreads = self.spreads or [[0, 0]] * len(self.measures)
        return self

    def spread_factors(self, terms: np.ndarray) -> np.ndarray:
        """Of the variance, by person and measure, from centred terms. It is 1 where the age is not known."""
        intercepts, slopes = np.reshape(self.spreads, (-1, 2)).T
        ages = terms[:, :1] if "age" in self.design.covariates else np.zeros((len(terms), 1))
        return np.nan_to_num(np.exp(intercepts + ages * slopes), nan=1)

    def only(self, measures: Sequence[str]) -> Self:
        wanted = set(measures)
        kept = [place for place, name in enumerate(self.measures) if name in wanted]
        return self.model_copy(update={name: [getattr(self, name)[place] for place in kept] for name in _BY_MEASURE})

    def _expected(self, people: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The centre and scale of each person's t distribution for each measure.

        A missing covariate is guessed from the others, and what stays unknown of it widens the scale.
        """
        terms = self.design.terms(people) - self.term_means
        width = len(self.term_means)
        slopes = np.reshape(self.slopes, (len(self.sd), width))
        factors = self.spread_factors(terms)
        covariance = np.reshape(self.term_covariance, (width, width))
        unknown = np.zeros((len(people), len(self.sd)))
        blank = np.isnan(terms)
        for lacking in np.unique(blank[blank.any(axis=1)], axis=0):
            rows = (blank == lacking).all(axis=1)
            known = ~lacking
            guess = np.linalg.pinv(covariance[np.ix_(known, known)]) @ covariance[known]
            terms[rows] = terms[rows][:, known] @ guess
            unknown[rows] = np.einsum("mt,tu,mu->m", slopes, covariance - covariance[:, known] @ guess, slopes)
        site = pd.Index(self.sites).get_indexer(pd.Index(people["site"])) + 1
        counts, levels = np.transpose(self.counts), np.transpose(self.levels)
        at_site = (counts[site] > 0) & (site > 0)[:, None]
        distance = np.einsum("pt,tu,pu->p", terms, np.linalg.pinv(covariance), terms)
        leverage = 1 / np.where(at_site, counts[site], counts[0])
        if not self.local_controls:  # The local controls' spread includes the slopes' error.
            leverage += distance[:, None] / (counts[0] - 1)
        variance = np.square(self.sd) * (factors + leverage) + unknown + ~at_site * np.square(self.site_sd)
        return np.where(at_site, levels[site], levels[0]) + terms @ slopes.T, np.sqrt(variance)

    def scores(self, people: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
        """z-scores, a column a measure: standard normal for new controls, however few the norms rest on."""
        seen, (centre, scale) = values.reindex(columns=self.measures).to_numpy(float, copy=True), self._expected(people)
        seen[:, self.logged] = _logs(seen[:, self.logged])
        t = (seen - centre) / scale
        degrees = np.array(self.degrees)
        # Wallace's (1959) normal deviate of Student's t, which is quick and holds far into the tails.
        z = np.sign(t) * (8 * degrees + 1) / (8 * degrees + 3) * np.sqrt(degrees * np.log1p(t**2 / degrees))
        z[self.design.refusals(people) != ""] = np.nan
        return pd.DataFrame(z, values.index, self.measures)

    def values_at(self, people: pd.DataFrame, z: float | np.ndarray) -> pd.DataFrame:
        """The values that would have these z-scores."""
        (centre, scale), degrees = self._expected(people), np.array(self.degrees)
        t = np.sign(z) * np.sqrt(degrees * np.expm1((z * (8 * degrees + 3) / (8 * degrees + 1)) ** 2 / degrees))
        found = centre + t * scale
        found[:, self.logged] = np.exp(found[:, self.logged])
        found[self.design.refusals(people) != ""] = np.nan
        return pd.DataFrame(found, people.index, self.measures)

    def notes(self, people: pd.DataFrame) -> list[str]:
        """For each person, why there is no score, or what it does not allow for."""
        design = self.design
        lacking = {name.replace("_", " "): people[name].isna() for name in design.covariates}
        if design.sexes:
            lacking["sex"] = ~people["sex"].isin(design.sexes) & (people["sex"].notna() | ("sex" in lacking))
        lacking["site"] = ~people["site"].isin(self.sites) & (people["site"].notna() | (len(self.sites) > 1))
        lacking["site"] &= bool(self.sites)
        names = [", ".join(np.array([*lacking])[row]) for row in np.column_stack([*lacking.values()])]
        return [
            why or (own and f"not allowed for: {own}") for why, own in zip(design.refusals(people), names, strict=True)
        ]


def _spreads(ages: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """A row a measure, for ``Norms.spreads``: a gamma regression of the squared residuals on age, all at once.

    The slope is shrunk by its sampling error, so that a spread which only seems to vary stays about constant.
    """
    given = np.isfinite(residuals)
    squares = np.square(np.nan_to_num(residuals))
    counts = given.sum(axis=0)
    mean_age = ages @ given / counts
    age_variance = (ages**2 @ given / counts - mean_age**2).clip(1e-9)
    slopes = np.zeros(len(counts))
    for _ in range(5):
        shares = squares * np.exp(-np.outer(ages, slopes))
        shares /= shares.sum(axis=0)
        slopes += ((ages @ shares - mean_age) / age_variance).clip(-0.5, 0.5)
    noise = (counts * np.square(shares).sum(axis=0) - 1).clip(2) / (counts * age_variance)
    slopes *= (1 - noise / np.maximum(slopes**2, noise)) * (counts >= FEWEST_FOR_SPREAD)
    mean_factors = (np.exp(np.outer(ages, slopes)) * given).sum(axis=0) / counts
    return np.column_stack([-np.log(mean_factors), slopes])


def _site_groups(site: pd.Series) -> tuple[list[str], np.ndarray]:
    """The sites with a level of their own, and a column for each. The first pools the people of all the others."""
    sizes = site.value_counts()
    sites = sorted(sizes.index[sizes >= FEWEST_AT_SITE])
    return sites, np.eye(len(sites) + 1)[pd.Index(sites).get_indexer(pd.Index(site)) + 1]


def fit_norms(controls: pd.DataFrame, values: pd.DataFrame) -> Norms | None:
    """From a row a person. None if no measure can have a norm."""
    design = Design.of(controls)
    terms = design.terms(controls)
    whole = np.isfinite(terms).all(axis=1)
    seen, terms, site = values.to_numpy(float)[whole], terms[whole], controls["site"][whole]
    if not (varied := _varied(seen)).any():
        return None
    means = terms.mean(axis=0)
    terms = terms - means
    sites, groups = _site_groups(site)
    seen = _without_gross(seen[:, varied], groups.argmax(axis=1))
    # The controls' asymmetries may all be positive by chance, and a patient's still negative.
    signed = np.array([is_unbounded(str(name)) for name in values.columns[varied]])
    positive = (np.nanmin(seen, axis=0) > 0) & ~signed
    logs = _logs(np.where(positive, seen, 1))
    plain, in_logs = _regress(terms, groups, seen), _regress(terms, groups, logs)
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = plain.degrees * (np.log(plain.sd / in_logs.sd) - np.nanmean(logs, axis=0))
    logged = positive & (gain > _LOG_GAIN)
    fit = _Fit(*(np.where(logged, a.T, b.T).T for a, b in zip(in_logs, plain, strict=True)))
    kept = (fit.degrees >= FEWEST_DEGREES) & (fit.sd > _LEAST_LEFT * np.nanstd(np.where(logged, logs, seen), axis=0))
    if not kept.any():
        return None
    fit = _Fit(*(part[kept] for part in fit))
    spreads = []
    if "age" in design.covariates and len(terms) >= FEWEST_FOR_SPREAD:
        residuals = np.where(logged, logs, seen)[:, kept] - terms @ fit.slopes.T - groups @ fit.levels.T
        spreads = _spreads(terms[:, 0], residuals).tolist()
    return Norms(
        controls=len(terms),
        design=design,
        term_means=means.tolist(),
        term_covariance=(terms.T @ terms / (len(terms) - 1)).tolist(),
        sites=sites,
        measures=values.columns[varied][kept].tolist(),
        logged=logged[kept].tolist(),
        slopes=fit.slopes.tolist(),
        spreads=spreads,
        **_across_sites(fit),
    )


def adapt_norms(norms: Norms, controls: pd.DataFrame, values: pd.DataFrame) -> Norms | None:
    """Keep the effects of age, sex and head size, and take each measure's level and spread from local controls.

    None if no measure has enough controls who have all the covariates, at ages that have norms.
    """
    terms = norms.design.terms(controls) - norms.term_means
    usable = np.isfinite(terms).all(axis=1) & (norms.design.refusals(controls) == "")
    seen = values.reindex(columns=norms.measures).to_numpy(float)[usable]
    seen[:, norms.logged] = _logs(seen[:, norms.logged])
    enough = np.isfinite(seen).sum(axis=0) >= FEWEST_LOCAL
    if not enough.any() or not (kept := enough & _varied(seen)).any():
        return None
    norms = norms.only(np.array(norms.measures)[kept].tolist())
    terms = terms[usable]
    sites, groups = _site_groups(controls["site"][usable])
    left = seen[:, kept] - terms @ np.reshape(norms.slopes, (kept.sum(), terms.shape[1])).T
    fit = _regress(terms[:, :0], groups, _without_gross(left, groups.argmax(axis=1)))
    fit = fit._replace(sd=fit.sd / np.sqrt(norms.spread_factors(terms).mean(axis=0)))
    return norms.model_copy(update={"sites": sites, "local_controls": len(terms), **_across_sites(fit)})


def _across_sites(fit: _Fit) -> dict[str, Any]:
    """The fields of ``Norms`` that hold the levels, with all the controls' first, and the spreads about them.

    The sites' variance is DerSimonian and Laird's. A level that rests on very few people would give their values away.
    """
    total = fit.counts.sum(axis=1)
    groups = (fit.counts > 0).sum(axis=1)
    mean, evenness = (fit.counts * fit.levels).sum(axis=1) / total, (fit.counts**2).sum(axis=1) / total**2
    between = (fit.counts * (fit.levels - mean[:, None]) ** 2).sum(axis=1) - (groups - 1) * fit.sd**2
    variance = np.where(groups > 1, between.clip(0) / (total * (1 - evenness)).clip(1), 0) * (1 + evenness)
    shown = fit.counts[:, 1:] >= FEWEST_AT_SITE
    levels = np.column_stack([mean, np.where(shown, fit.levels[:, 1:], mean[:, None])])
    return {
        "levels": levels.tolist(),
        "counts": np.column_stack([total, fit.counts[:, 1:] * shown]).astype(int).tolist(),
        "sd": fit.sd.tolist(),
        "site_sd": np.sqrt(variance).tolist(),
        "degrees": fit.degrees.astype(int).tolist(),
    }


def held_out_scores(
    people: pd.DataFrame,
    values: pd.DataFrame,
    ids: np.ndarray,
    is_control: np.ndarray,
    seed: int = 0,
    base: Norms | None = None,
) -> tuple[Norms, pd.DataFrame, pd.Series] | None:
    """The norms of all the controls, and each row's z-scores and note from norms that have not seen its person.

    ``ids`` name each row's person. Only the first row of a control is fitted on. None if there can be no norms.
    With ``base``, the controls adapt those norms.
    """
    fit = partial(adapt_norms, base) if base else fit_norms
    names, first = np.unique(ids[is_control], return_index=True)
    rows = np.flatnonzero(is_control)[first]
    norms = fit(people.iloc[rows], values.iloc[rows]) if len(rows) >= FEWEST_CONTROLS else None
    if norms is None:
        return None
    values = values[norms.measures]
    own_folds = np.random.default_rng(seed).permutation(len(rows)) % FOLDS
    folds = pd.Series(own_folds, names).reindex(ids, fill_value=-1).to_numpy()
    z, notes = np.full(values.shape, np.nan), np.full(len(ids), "too few others in the reference group", object)
    for fold in np.unique(folds):
        train, test = rows[own_folds != fold], folds == fold
        if fitted := norms if fold < 0 else fit(people.iloc[train], values.iloc[train]):
            z[test] = fitted.scores(people[test], values[test]).reindex(columns=norms.measures)
            notes[test] = fitted.notes(people[test])
    return norms, pd.DataFrame(z, values.index, norms.measures), pd.Series(notes, values.index)
