"""Removing site effects and covariates from features, without ever seeing a diagnosis."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from nipype_adsig.learning.encoders import Columns
from nipype_adsig.learning.selection import standardisation

SMALLEST_SITE = 3


def _shrunken_site_effects(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ComBat's parametric empirical-Bayes shift and scale of one site (Johnson et al. 2007)."""
    n, mean, variance = len(z), z.mean(axis=0), np.maximum(z.var(axis=0, ddof=1), 1e-6)
    if z.shape[1] < 2:  # A prior is pooled over features, and one feature has no others.
        return mean, np.sqrt(variance)
    shift_mean, shift_variance = mean.mean(), mean.var(ddof=1)
    typical, spread = variance.mean(), max(variance.var(ddof=1), 1e-12)
    prior_shape, prior_scale = 2 + typical**2 / spread, typical + typical**3 / spread
    for _ in range(100):
        shift = (n * shift_variance * mean + variance * shift_mean) / (n * shift_variance + variance)
        previous = variance
        variance = (prior_scale + ((z - shift) ** 2).sum(axis=0) / 2) / (n / 2 + prior_shape - 1)
        if np.allclose(variance, previous, rtol=1e-5):
            break
    return shift, np.sqrt(variance)


class ConfoundRemover(BaseEstimator):
    """Regress ``covariates`` out of the features, and harmonise them by the ``site`` column with ComBat.

    Both are estimated together, from training people alone. A site with fewer than three training rows,
    an unseen site and a missing one get no site correction: they are taken to be like the pooled sites.
    """

    def __init__(self, covariates: Sequence[str] = (), site: str | None = None) -> None:
        self.covariates = covariates
        self.site = site

    def _design(self, table: pd.DataFrame) -> np.ndarray:
        if not self.covariates:
            return np.empty((len(table), 0))
        return self.encoder_.transform(table) - self.encoder_.fill_

    def _membership(self, table: pd.DataFrame) -> np.ndarray:
        if not self.sites_:
            return np.empty((len(table), 0), dtype=bool)
        said = np.array([str(site).casefold() for site in table[self.site]], object)
        return said[:, None] == np.array([site.casefold() for site in self.sites_], object)

    def fit(self, features: np.ndarray, table: pd.DataFrame) -> Self:
        if self.covariates:
            self.encoder_ = Columns(self.covariates).fit(table)
        sizes = table[self.site].dropna().astype(str).value_counts() if self.site else pd.Series(dtype=int)
        self.sites_ = sorted(sizes.index[sizes >= SMALLEST_SITE])
        design, membership = self._design(table), self._membership(table)
        model = np.column_stack([design, membership, ~membership.any(axis=1)])
        coefficients = np.linalg.lstsq(model, features, rcond=1e-10)[0]
        self.slopes_ = coefficients[: design.shape[1]]
        self.mean_ = features.mean(axis=0)
        self.scale_ = standardisation(features - model @ coefficients)[1]
        z = (features - design @ self.slopes_ - self.mean_) / self.scale_
        effects = [_shrunken_site_effects(z[members]) for members in membership.T]
        self.site_shifts_, self.site_scales_ = [e[0] for e in effects], [e[1] for e in effects]
        return self

    def transform(self, features: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        z = (features - self._design(table) @ self.slopes_ - self.mean_) / self.scale_
        for site, members in enumerate(self._membership(table).T):
            z[members] = (z[members] - self.site_shifts_[site]) / self.site_scales_[site]
        return z * self.scale_ + self.mean_
