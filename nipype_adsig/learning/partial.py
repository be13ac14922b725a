"""Encoders for scans' arrays of which only a part is of use."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin


class SeenFeatures(TransformerMixin, BaseEstimator):
    """Keep what is not NaN in at least ``share`` of the training scans, and fill its gaps with their mean."""

    def __init__(self, share: float = 0.8) -> None:
        self.share = share

    def fit(self, X: Sequence[np.ndarray], y: object = None) -> Self:
        features = np.reshape(X, (len(X), -1))
        self.kept_ = np.flatnonzero(np.isfinite(features).mean(axis=0) >= self.share)
        self.fill_ = np.nanmean(features[:, self.kept_], axis=0)
        return self

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        features = np.array([scan.ravel()[self.kept_] for scan in X])
        return np.where(np.isnan(features), self.fill_, features)


class PyramidCells(TransformerMixin, BaseEstimator):
    """Of each scan's (boxes, cells, bins) histograms, those of the cells from ``start`` up to ``stop``."""

    def __init__(self, start: int = 0, stop: int | None = None) -> None:
        self.start = start
        self.stop = stop

    def fit(self, X: Sequence[np.ndarray], y: object = None) -> Self:
        return self

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([scan[:, self.start : self.stop].ravel() for scan in X])
