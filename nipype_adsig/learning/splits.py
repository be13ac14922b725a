"""Training and test splits. Every one of them splits people, never rows."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit

Split = tuple[np.ndarray, np.ndarray]


def _people_and_strata(y: ArrayLike, people: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Each row's person, and each person's class (their first row's), in the order of their ids."""
    _, first_row, person = np.unique(np.asarray(people), return_index=True, return_inverse=True)
    return person, np.asarray(y)[first_row]


def _rows(person: np.ndarray, splits: Iterable[Split]) -> list[Split]:
    return [(np.flatnonzero(np.isin(person, train)), np.flatnonzero(np.isin(person, test))) for train, test in splits]


def repeat_seed(seed: int, repeat: int) -> int:
    return int(np.random.SeedSequence([seed, repeat]).generate_state(1)[0])


def smallest_class(y: ArrayLike, people: ArrayLike) -> int:
    """How many people the rarest class has."""
    return int(np.unique(_people_and_strata(y, people)[1], return_counts=True)[1].min())


def outcome_strata(y: ArrayLike, people: ArrayLike, folds: int) -> np.ndarray:
    """In place of classes: each row's band of the outcome. The bands are as many as can give each fold a person."""
    person, values = _people_and_strata(y, people)
    bands = np.clip(len(values) // folds, 1, 20)
    return (np.argsort(np.argsort(values, kind="stable")) * bands // len(values))[person]


def stratified_folds(y: ArrayLike, people: ArrayLike, folds: int, seed: int | None) -> list[Split]:
    person, strata = _people_and_strata(y, people)
    return _rows(person, StratifiedKFold(folds, shuffle=True, random_state=seed).split(strata, strata))


def monte_carlo_split(y: ArrayLike, people: ArrayLike, test_share: float, seed: int) -> list[Split]:
    person, strata = _people_and_strata(y, people)
    splitter = StratifiedShuffleSplit(1, test_size=test_share, random_state=seed)
    return _rows(person, splitter.split(strata, strata))


def site_folds(sites: ArrayLike, people: ArrayLike, smallest_site: int = 3) -> list[Split]:
    """Leave one site out. A person belongs to their first site; smaller sites share one fold."""
    person, home = _people_and_strata(np.asarray(sites, dtype=str), people)
    _, site, sizes = np.unique(home, return_inverse=True, return_counts=True)
    site = np.where(sizes[site] < smallest_site, len(sizes), site)
    return _rows(person, [(np.flatnonzero(site != s), np.flatnonzero(site == s)) for s in np.unique(site)])


def shuffle_labels(y: np.ndarray, people: ArrayLike, seed: int) -> np.ndarray:
    """Deal the people's labels out anew; all the rows of a person get one label."""
    person, strata = _people_and_strata(y, people)
    return np.random.default_rng(seed).permutation(strata)[person]
