"""Removing covariates and site effects: from features without a diagnosis, then from scores within classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import blas
from sklearn.base import BaseEstimator

from nipype_adsig.learning.disclosure import rounded_range
from nipype_adsig.learning.encoders import Columns
from nipype_adsig.learning.selection import standardisation

SMALLEST_SITE = 3
# The pooled variance counts as so many of a site's people: three who happen to be alike must not blow up a fourth.
_PRIOR_PEOPLE = 5


def _site_effects(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One site's shift, and its scale by ComBat's parametric empirical Bayes (Johnson et al. 2007).

    The shift is not shrunk as ComBat's is: a classifier adds up what shrinking leaves of it in each feature.
    """
    n = len(z)
    shift = z.mean(axis=0)
    variance = np.maximum(z.var(axis=0, ddof=1), 1e-6)
    if z.shape[1] > 1:  # The prior is pooled over features.
        typical = variance.mean()
        spread = max(variance.var(ddof=1), 1e-12)
        prior_shape = 2 + typical**2 / spread
        prior_scale = typical + typical**3 / spread
        variance = (prior_scale + (n - 1) * variance / 2) / ((n - 1) / 2 + prior_shape - 1)
    return shift, np.sqrt((n * variance + _PRIOR_PEOPLE) / (n + _PRIOR_PEOPLE))


def slope_limits(values: np.ndarray) -> np.ndarray:
    """A slope holds only near the values that it came from: ageing at 80 says nothing of a brain of 25."""
    return np.transpose([rounded_range([own.min() - own.std(), own.max() + own.std()]) for own in values.T])


@dataclass
class Terms:
    """Some rows' centred covariates, and a column for each site that says who belongs to it."""

    design: np.ndarray
    membership: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Terms":
        return Terms(self.design[rows], self.membership[rows])

    @cached_property
    def model(self) -> np.ndarray:
        return np.column_stack([self.design, self.membership, ~self.membership.any(axis=1)])

    @cached_property
    def solver(self) -> np.ndarray:
        return np.linalg.pinv(self.model, rcond=1e-10)


class ConfoundRemover(BaseEstimator):
    """Regress ``covariates`` out of the features, and harmonise them by the ``site`` column.

    Both are estimated together, from training people alone. A site with fewer than three training rows,
    an unseen site and a missing one get no site correction: they are taken to be like the pooled sites.

    The slopes come from everyone. Slopes from the controls, or from within classes, would keep more of the
    disease, but their errors line up with the classes' difference in age, and a classifier reads age from them.

    ``spared`` names the columns among the features that are left as they are, such as clinical scores.
    """

    # None in a model of format 1, whose slopes hold for all values.
    limits_: np.ndarray | None

    def __init__(self, covariates: Sequence[str] = (), site: str | None = None, spared: Sequence[str] = ()) -> None:
        self.covariates = covariates
        self.site = site
        self.spared = spared

    def spared_features(self, encoder: BaseEstimator | None) -> np.ndarray:
        """The places, in a fitted encoder's output, of the features that are left as they are."""
        columns = getattr(encoder, "encoder_", encoder)
        if not self.spared or not isinstance(columns, Columns):
            return np.array([], int)
        return np.flatnonzero(np.isin(columns.feature_sources(), list(self.spared)))

    def score_covariates(self, encoder: BaseEstimator | None = None) -> list[str]:
        """The columns to take out of the score. One that draws on spared columns may depend on them through those."""
        if len(self.spared_features(encoder)):
            return []
        return [*self.covariates, self.site] if self.site else list(self.covariates)

    def _design(self, table: pd.DataFrame) -> np.ndarray:
        if not self.covariates:
            return np.empty((len(table), 0))
        values = self.encoder_.transform(table)
        return (values if self.limits_ is None else values.clip(*self.limits_)) - self.encoder_.fill_

    def _membership(self, table: pd.DataFrame) -> np.ndarray:
        if not self.sites_:
            return np.empty((len(table), 0), dtype=bool)
        said = np.array([str(site).casefold() for site in table[self.site]], object)
        return said[:, None] == np.array([site.casefold() for site in self.sites_], object)

    def terms(self, table: pd.DataFrame) -> Terms:
        return Terms(self._design(table), self._membership(table))

    def fit_terms(self, table: pd.DataFrame) -> Self:
        """The first half of :meth:`fit`, which needs no features."""
        if self.covariates:
            self.encoder_ = Columns(self.covariates).fit(table)
            self.limits_ = slope_limits(self.encoder_.transform(table))
        sizes = Counter(table[self.site].dropna().astype(str) if self.site else ())
        self.sites_ = sorted(site for site, size in sizes.items() if size >= SMALLEST_SITE)
        return self

    def fit_effects(self, features: np.ndarray, terms: Terms, encoder: BaseEstimator | None = None) -> Self:
        corrected = np.ones(features.shape[1], bool)
        corrected[self.spared_features(encoder)] = False
        coefficients = terms.solver @ features
        self.slopes_ = coefficients[: terms.design.shape[1]] * corrected
        if not self.sites_:
            return self
        self.mean_ = features.mean(axis=0)
        self.scale_ = standardisation(features - terms.model @ coefficients)[1]
        self.site_shifts_ = [np.zeros(len(corrected)) for _ in self.sites_]
        self.site_scales_ = [np.ones(len(corrected)) for _ in self.sites_]
        for members, shift, scale in zip(terms.membership.T, self.site_shifts_, self.site_scales_, strict=True):
            z = (features[members] - terms.design[members] @ self.slopes_ - self.mean_) / self.scale_
            shift[corrected], scale[corrected] = _site_effects(z[:, corrected])
        return self

    def remove_effects(self, features: np.ndarray, terms: Terms) -> None:
        """In place, on a C-contiguous matrix of doubles: for wide features, copies would be most of the cost."""
        if terms.design.size and features.size:
            blas.dgemm(-1.0, self.slopes_.T, terms.design.T, 1.0, features.T, overwrite_c=True)
        for site, members in enumerate(terms.membership.T):
            z = (features[members] - self.mean_) / self.scale_
            features[members] = (z - self.site_shifts_[site]) / self.site_scales_[site] * self.scale_ + self.mean_

    def fit(self, features: np.ndarray, table: pd.DataFrame, encoder: BaseEstimator | None = None) -> Self:
        """``encoder`` is the fitted one that made the features."""
        return self.fit_terms(table).fit_effects(features, self.terms(table), encoder)

    def transform(self, features: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        corrected = np.array(features, np.float64, order="C")
        self.remove_effects(corrected, self.terms(table))
        return corrected


class ScoreCorrection(BaseEstimator):
    """Make class scores independent of ``covariates`` among people of one class.

    Where patients are older, slopes from everyone take some of the disease for age, and old people then score
    too healthy. This gives it back. It is fitted on held-out scores once the classifier is fixed, so it is one
    slope whose error has no favoured sign, and nothing learns from that error.
    """

    def __init__(self, covariates: Sequence[str] = ()) -> None:
        self.covariates = covariates

    def fit(self, scores: np.ndarray, y: np.ndarray, table: pd.DataFrame) -> Self:
        self.encoder_ = Columns(self.covariates).fit(table)
        filled = self.encoder_.transform(table)
        known = ~np.isnan(self.encoder_.with_gaps(table))
        members = y == np.unique(y)[:, None]
        class_means = members @ (filled * known) / np.maximum(members.astype(float) @ known, 1)
        within = (filled - members.T @ class_means) * known
        # One person's worth of doubt keeps the slope small where each class has next to one age.
        spread = within.T @ within + np.diag(filled.var(axis=0))
        self.slopes_ = np.linalg.pinv(spread) @ within.T @ scores
        self.centre_ = np.mean([filled[y == label].mean(axis=0) for label in np.unique(y)], axis=0)
        self.limits_ = slope_limits(filled)
        return self

    def limit_to(self, final: np.ndarray, held_out: np.ndarray) -> None:
        """A final classifier may hardly vary where the inner folds' did. The slope's error would then be its score."""
        self.slopes_ = self.slopes_ * min(1.0, 2 * final.std(axis=0).sum() / (held_out.std(axis=0).sum() or 1))

    def transform(self, scores: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        return scores - (self.encoder_.transform(table).clip(*self.limits_) - self.centre_) @ self.slopes_
