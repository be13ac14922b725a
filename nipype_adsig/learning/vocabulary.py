"""Bags of visual words."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Self

import numpy as np
from scipy.cluster.vq import kmeans2
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans

from nipype_adsig.errors import InputError

# Each of several vocabularies needs only a rough fit: a few steps on its own small draw from one pool.
_POOL, _DESCRIPTORS_A_WORD, _STEPS = 16000, 20, 4
# The share of a vocabulary's words that a descriptor counts for, on average.
_SOFTNESS = 0.05
# The rows of the descriptors whose nearest word is that of a feature, and their distances from it.
Members = tuple[np.ndarray, np.ndarray]


def nearest_words(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    closeness = np.asarray(descriptors, dtype=np.float32) @ words.T
    closeness -= 0.5 * np.einsum("ij,ij->i", words, words)
    return closeness.argmax(axis=1)


def signature(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Square roots of the words' frequencies, which gives rare and common words like variances."""
    counts = np.bincount(nearest_words(descriptors, words), minlength=len(words))
    return np.sqrt(counts / max(counts.sum(), 1))


def _members(descriptors: np.ndarray, vocabularies: np.ndarray, numbers: Sequence[int]) -> list[Members]:
    """``numbers`` count on through the vocabularies."""
    nearest = cache(lambda which: nearest_words(descriptors, vocabularies[which]))
    found = []
    for number in numbers:
        which, word = divmod(number, vocabularies.shape[1])
        rows = np.flatnonzero(nearest(which) == word)
        found.append((rows, np.linalg.norm(descriptors[rows] - vocabularies[which, word], axis=1)))
    return found


def _sample(scans: Sequence[np.ndarray], size: int, n_words: int, rng: np.random.Generator) -> np.ndarray:
    """About ``size`` descriptors, in equal shares from each scan."""
    share = max(size // len(scans), 1)
    sample = np.concatenate([scan[rng.permutation(len(scan))[:share]] for scan in scans], dtype=np.float32)
    if len(sample) < n_words:
        raise InputError(
            f"the training scans give {len(sample)} keypoints, too few for {n_words} visual words: "
            "set smaller vocabulary-sizes for the method in a --config file"
        )
    return sample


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
        sample = _sample(X, self.sample_size, self.n_words, np.random.default_rng(self.random_state))
        # Random starts: k-means++ would cost several times the clustering itself.
        kmeans = KMeans(self.n_words, init="random", n_init=1, max_iter=15, random_state=self.random_state)
        self.words_ = kmeans.fit(sample).cluster_centers_
        return self

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([signature(scan, self.words_) for scan in X])

    def members(self, descriptors: np.ndarray, features: Sequence[int]) -> list[Members]:
        return _members(descriptors, self.words_[None], features)


class Vocabularies(TransformerMixin, BaseEstimator):
    """The joined histograms of several vocabularies, which average out the randomness of k-means.

    For the same reason a descriptor counts not only for its nearest word, but for all that are almost as near.

    Parameters
    ----------
    n_words, count : int
        Size of each vocabulary, and their number.
    dimensions : int
        Descriptors are first reduced to this many principal components, which is what makes many affordable.
    random_state : int
        Seeds the samples and k-means.

    Examples
    --------
    >>> scans = list(np.random.default_rng(0).random((6, 40, 128)))
    >>> Vocabularies(n_words=8, count=3).fit_transform(scans).shape
    (6, 24)
    """

    def __init__(self, n_words: int = 100, count: int = 12, dimensions: int = 32, random_state: int = 0) -> None:
        self.n_words = n_words
        self.count = count
        self.dimensions = dimensions
        self.random_state = random_state

    def fit(self, X: Sequence[np.ndarray], y: object = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        size = _DESCRIPTORS_A_WORD * self.n_words
        sample = _sample(X, max(_POOL, size), self.n_words, rng)
        self.mean_ = sample.mean(axis=0)
        sample -= self.mean_
        self.axes_ = np.linalg.eigh(sample.T @ sample)[1][:, -self.dimensions :].copy()
        pool = sample @ self.axes_
        draws = (pool[rng.permutation(len(pool))[:size]] for _ in range(self.count))
        # A word that loses all its descriptors stays where it was, which does no harm.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            self.words_ = np.array([kmeans2(draw, draw[: self.n_words], _STEPS, minit="matrix")[0] for draw in draws])
        closeness = next(self._closeness(sample[:: max(len(sample) // size, 1)] + self.mean_))
        self.slack_ = float(np.quantile(closeness.max(axis=0) - closeness, _SOFTNESS))
        return self

    def _reduced(self, descriptors: np.ndarray) -> np.ndarray:
        return descriptors.astype(np.float32) @ self.axes_ - self.mean_ @ self.axes_

    def _closeness(self, descriptors: np.ndarray) -> Iterator[np.ndarray]:
        """For each vocabulary, (words, descriptors) of what ``nearest_words`` compares."""
        # With a last coordinate of 1 in each descriptor, it is one product.
        points = np.vstack([self._reduced(descriptors).T, np.ones(len(descriptors), np.float32)])
        lengths = (self.words_**2).sum(axis=2, keepdims=True)
        return (words @ points for words in np.concatenate([self.words_, -0.5 * lengths], axis=2))

    def _counts(self, closeness: np.ndarray) -> np.ndarray:
        return (closeness >= closeness.max(axis=0) - self.slack_).view(np.uint8).sum(axis=1, dtype=np.uint32)

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        counts = np.array([[self._counts(closeness) for closeness in self._closeness(scan)] for scan in X])
        return np.sqrt(counts / np.maximum(counts.sum(axis=2, keepdims=True), 1)).reshape(len(X), -1)

    def members(self, descriptors: np.ndarray, features: Sequence[int]) -> list[Members]:
        return _members(self._reduced(descriptors), self.words_, features)


def words_encoder(n_words: int, vocabularies: int, seed: int) -> BagOfWords | Vocabularies:
    if vocabularies == 1:
        return BagOfWords(n_words, random_state=seed)
    return Vocabularies(n_words, vocabularies, random_state=seed)
