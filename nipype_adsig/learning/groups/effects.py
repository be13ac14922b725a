"""The effect of a class or a number on each of many measures, adjusted for covariates."""

import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import fdrcorrection

FEWEST_CLUSTERS = 3
_TINY = 1e-8


class Estimate(NamedTuple):
    """A coefficient with its standard error and degrees of freedom, and the residuals' standard deviation."""

    value: np.ndarray
    error: np.ndarray
    degrees: np.ndarray
    residual_sd: np.ndarray


def t_interval(value: np.ndarray, error: np.ndarray, degrees: np.ndarray) -> dict[str, np.ndarray]:
    """Return the ends of the 95% interval, and the two-sided p."""
    margin = special.stdtrit(degrees, 0.975) * error
    return {"low": value - margin, "high": value + margin, "p": 2 * special.stdtr(degrees, -np.abs(value / error))}


def _cluster_robust(model: OLS, residuals: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the first coefficient's CR2 errors and Satterthwaite's degrees of freedom (Bell and McCaffrey 2002).

    statsmodels has only the uncorrected sandwich, whose intervals are too narrow where a class has few clusters.
    """
    basis = np.linalg.svd(model.exog, full_matrices=False)[0][:, : model.rank]
    order = np.argsort(clusters, kind="stable")
    _, starts, sizes = np.unique(clusters[order], return_index=True, return_counts=True)
    weights = model.pinv_wexog[0].copy()
    for size in np.unique(sizes):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        left, axes = np.linalg.eigh(np.eye(size) - basis[rows] @ basis[rows].transpose(0, 2, 1))
        inverse_roots = np.where(left > _TINY, left, np.inf) ** -0.5
        weights[rows] = np.einsum("cij,cj->ci", axes, inverse_roots * np.einsum("cij,ci->cj", axes, weights[rows]))

    def by_cluster(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat((weights[:, None] * values)[order], starts)

    projected = by_cluster(basis)
    lengths = np.square(projected).sum(axis=1)
    diagonal = by_cluster(weights[:, None])[:, 0] - lengths
    squares = np.square(diagonal).sum() + np.square(projected.T @ projected).sum() - np.square(lengths).sum()
    return np.linalg.norm(by_cluster(residuals), axis=0), diagonal.sum() ** 2 / squares


def first_coefficient(design: np.ndarray, values: np.ndarray, clusters: np.ndarray) -> Estimate:
    """Regress each column of ``values`` on the design. Rows of one cluster need not be independent.

    It is NaN where the other terms fix the first one, or the measure.
    """
    nothing = Estimate(*np.full((4, values.shape[1]), np.nan))
    if len(design) <= design.shape[1]:
        return nothing
    model = OLS(values, design, hasconst=True)
    with warnings.catch_warnings(action="ignore"):  # Covariates that repeat each other do the first term no harm.
        fit = model.fit()
    weights = model.pinv_wexog[0]
    if abs(weights @ design[:, 0] - 1) > _TINY:
        return nothing
    residuals = fit.resid.reshape(values.shape)
    sd = np.linalg.norm(residuals, axis=0) / np.sqrt(fit.df_resid)
    if len(np.unique(clusters)) == len(clusters):
        error = sd * np.linalg.norm(weights)
        degrees = fit.df_resid
    else:
        error, degrees = _cluster_robust(model, residuals, clusters)
    found = np.array([weights @ values, error, np.full_like(sd, degrees), sd])
    return Estimate(*np.where(sd > _TINY * np.abs(values).max(axis=0), found, np.nan))


def _design(predictor: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
    """The covariates are standardised, so that their units do not decide the design's rank."""
    terms = (pd.get_dummies(covariates, drop_first=True) if covariates.shape[1] else covariates).to_numpy(float)
    spread = terms.std(axis=0)
    terms = (terms - terms.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    return np.column_stack([predictor - predictor.mean(), np.ones(len(predictor)), terms])


def adjusted_effects(
    values: pd.DataFrame, predictor: np.ndarray, covariates: pd.DataFrame, clusters: np.ndarray
) -> pd.DataFrame:
    """Return a row a measure, each fitted on the rows that have it. ``covariates`` have no blanks.

    A boolean ``predictor`` gives a difference, whose effect size is in residual standard deviations. A number gives a
    slope, whose effect size is the standardised slope.
    """
    seen = values.to_numpy(float)
    given = np.isfinite(seen)
    design = _design(predictor.astype(float), covariates)
    codes = pd.factorize(clusters)[0]
    by_gaps = defaultdict(list)
    for column, rows in enumerate(given.T):
        by_gaps[rows.tobytes()].append(column)
    found = np.full((4, seen.shape[1]), np.nan)
    unit = np.full(seen.shape[1], np.nan)
    for columns in by_gaps.values():
        rows = given[:, columns[0]]
        sides = [rows & predictor, rows & ~predictor] if predictor.dtype == bool else [rows]
        if min(len(np.unique(codes[side])) for side in sides) < FEWEST_CLUSTERS:
            continue
        own = seen[np.ix_(rows, columns)]
        found[:, columns] = estimate = first_coefficient(design[rows], own, codes[rows])
        unit[columns] = estimate.residual_sd if predictor.dtype == bool else own.std(axis=0) / predictor[rows].std()
    value, error, degrees, _ = found
    table = pd.DataFrame({"measure": values.columns, "difference": value, **t_interval(value, error, degrees)})
    table.insert(4, "effect_size", value / unit)
    tested = table["p"].dropna()
    return table.assign(q=pd.Series(fdrcorrection(tested)[1], tested.index))
