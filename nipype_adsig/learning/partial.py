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
        seen = np.isfinite(features)
        counts = seen.sum(axis=0, dtype=np.int32)
        self.kept_ = np.flatnonzero(counts / len(X) >= self.share)
        self.fill_ = features.sum(axis=0, where=seen)[self.kept_] / counts[self.kept_].astype(features.dtype)
        return self

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        features = np.array([scan.take(self.kept_) for scan in X])
        np.copyto(features, self.fill_, where=np.isnan(features))
        return features


class PyramidCells(TransformerMixin, BaseEstimator):
    """Of each scan's (boxes, cells, bins) histograms, those of the cells from ``start`` up to ``stop``."""

    def __init__(self, start: int = 0, stop: int | None = None) -> None:
        self.start = start
        self.stop = stop

    def fit(self, X: Sequence[np.ndarray], y: object = None) -> Self:
        return self

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([scan[:, self.start : self.stop].ravel() for scan in X])
