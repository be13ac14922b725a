"""Bags of visual words."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans

from nipype_adsig.errors import InputError


def nearest_words(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    closeness = np.asarray(descriptors, dtype=np.float32) @ words.T
    closeness -= 0.5 * np.einsum("ij,ij->i", words, words)
    return closeness.argmax(axis=1)


def signature(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Square roots of the words' frequencies, which gives rare and common words like variances."""
    counts = np.bincount(nearest_words(descriptors, words), minlength=len(words))
    return np.sqrt(counts / max(counts.sum(), 1))


class BagOfWords(TransformerMixin, BaseEstimator):
    """A k-means vocabulary, and one signature histogram a scan.

    Parameters
    ----------
    n_words : int
        Size of the vocabulary.
    sample_size : int
        At most this many descriptors, in equal shares from each scan, build the vocabulary.
    random_state : int
        Seeds the sample and k-means.

    Examples
    --------
    >>> scans = list(np.random.default_rng(0).random((6, 40, 128)))
    >>> BagOfWords(n_words=8).fit_transform(scans).shape
    (6, 8)
    """

    def __init__(self, n_words: int = 100, sample_size: int = 8000, random_state: int = 0) -> None:
        self.n_words = n_words
        self.sample_size = sample_size
        self.random_state = random_state

    def fit(self, X: Sequence[np.ndarray], y: object = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        share = max(self.sample_size // len(X), 1)
        sample = np.concatenate([scan[rng.permutation(len(scan))[:share]] for scan in X], dtype=np.float32)
        if len(sample) < self.n_words:
            raise InputError(
                f"the training scans give {len(sample)} keypoints, too few for {self.n_words} visual words: "
                "set smaller vocabulary-sizes for the method in a --config file"
            )
        # Random starts: k-means++ would cost several times the clustering itself.
        kmeans = KMeans(self.n_words, init="random", n_init=1, max_iter=15, random_state=self.random_state)
        self.words_ = kmeans.fit(sample).cluster_centers_
        return self

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([signature(scan, self.words_) for scan in X])
