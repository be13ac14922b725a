"""Finding one person's row under two ids, also where the copy was rounded.

Two rows are a copy if their measurements agree up to the digits written, and chance cannot explain that. A rescan or
a twin is close in every measurement but equal in few, so it is not.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import binom, poisson
from sklearn.neighbors import NearestNeighbors

FEWEST_LEVELS, MOST_COMPARED, NEIGHBOURS = 8, 60, 4
# How often an ordinary cohort may be refused.
FALSE_ALARM = 1e-4
# Scaled counts and ratios take fewer values than their digits suggest, so no one cell proves more than this.
LEAST_CHANCE = 1e-4
Pair = tuple[str, str]


def _units(values: np.ndarray) -> np.ndarray:
    """The place of each number's last digit: 0.01 for 3.25, and 100 for 3800."""
    units = np.where(values == 0, 1, np.abs(values) * 1e-6)
    for power in range(-9, 7):
        scaled = values / 10.0**power
        whole = (np.abs(scaled - np.round(scaled)) < 1e-6) & (np.abs(scaled) < 1e6) & (np.abs(scaled) > 0.5)
        units = np.where(whole, 10.0**power, units)
    return units


def _own_shares(values: pd.DataFrame) -> np.ndarray:
    """The share of each column's spread that the columns before it leave open; a total of others has none."""
    ranks = values.rank().to_numpy()
    ranks = np.nan_to_num(ranks - np.nanmean(ranks, axis=0))
    shares, basis = np.zeros(ranks.shape[1]), np.zeros((len(ranks), 0))
    for place, column in enumerate((ranks / np.linalg.norm(ranks, axis=0)).T):
        left = column - basis @ (basis.T @ column)
        if (share := np.linalg.norm(left)) > 0.2:
            shares[place], basis = share, np.c_[basis, left / share]
    return shares


def _near_pairs(values: pd.DataFrame, people: np.ndarray) -> np.ndarray:
    scaled = ((values - values.mean()) / values.std()).fillna(0).to_numpy()
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(scaled) - 1))
    # Rounding can carry a copy far away in the coarse columns, which come last.
    widths = {min(width, scaled.shape[1]) for width in (2, 4, MOST_COMPARED)}
    near = np.hstack([search.fit(scaled[:, :width]).kneighbors(return_distance=False) for width in widths])
    pairs = np.unique(np.sort(np.c_[np.arange(len(near)).repeat(near.shape[1]), near.ravel()]), axis=0)
    return pairs[people[pairs[:, 0]] != people[pairs[:, 1]]]


def _agreement(column: np.ndarray, share: float, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, whether its two values differ by more than rounding, and how likely strangers are to agree so."""
    known = np.sort(column[~np.isnan(column)])
    both = column[pairs]
    units = _units(column)
    coarser = np.argmax(np.nan_to_num(units[pairs]), axis=1)[:, None]
    centre, unit = (np.take_along_axis(array, coarser, axis=1)[:, 0] for array in (both, units[pairs]))
    gap = np.abs(both[:, 0] - both[:, 1])
    # Decimals may have been cut off, whereas tens and hundreds are rounded.
    slack = np.where(gap == 0, 0, np.where(unit > 1, 0.5001, 0.9999) * unit)
    alike = np.searchsorted(known, centre + slack, "right") - np.searchsorted(known, centre - slack) - 2
    finest = max(np.diff(np.unique(known)).min(), float(np.nanquantile(units, 0.25)))
    spread = np.subtract(*np.quantile(known, [0.75, 0.25])) or known.std()
    chance = np.maximum(alike / len(known), np.maximum(2 * slack, finest) / (2 * spread)) / max(share, 1e-9)
    # Blanks that were filled with the mean or median agree for that reason.
    filled = np.isclose(centre, known.mean(), 1e-5, 0) | (centre == np.median(known))
    return gap > slack, np.where(np.isnan(gap) | filled | (gap > slack), 1, np.clip(chance, LEAST_CHANCE, 1))


def _unlikely_pairs(values: pd.DataFrame, people: np.ndarray) -> list[Pair]:
    pairs = _near_pairs(values, people)
    columns = zip(values.to_numpy().T, _own_shares(values), strict=True)
    differ, chances = np.swapaxes([_agreement(column, share, pairs) for column, share in columns], 0, 1)
    # With many columns, a few may have been edited or measured anew.
    compared = values.notna().to_numpy()[pairs].all(axis=1).sum(axis=1)
    agree = differ.sum(axis=0) <= compared // 10
    chance = chances.prod(axis=0) * compared.astype(float) ** differ.sum(axis=0)
    found: dict[Pair, float] = {}
    for (one, other), own in sorted(zip(pairs[agree].tolist(), chance[agree], strict=True), key=lambda item: item[1]):
        found.setdefault((people[one], people[other]), own)
    # One very unlikely pair is enough, and so are many that are each a little unlikely.
    expected = 2 * np.array(list(found.values())) * len(values) * (len(values) - 1) / 2
    counts = np.arange(1, len(found) + 1)
    beyond_chance = counts[poisson.sf(counts - 1, expected) < FALSE_ALARM / counts]
    return list(found)[: beyond_chance.max(initial=0)]


def _doubled(table: pd.DataFrame, people: np.ndarray) -> list[Pair]:
    """Among coarse values strangers often agree, but not nearly always in twos or in threes."""
    owners = pd.Series(people).groupby(pd.util.hash_pandas_object(table, index=False).to_numpy(), sort=False).unique()
    sizes = owners.map(len)
    for size in (2, 3):
        # By chance, no more than about a third of the distinct rows occur exactly twice.
        if binom.sf((sizes == size).sum() - 1, len(sizes), 0.35) < FALSE_ALARM / 10:
            return list(dict.fromkeys((own[0], own[1]) for own in owners[sizes == size]))
    return []


def copied_people(table: pd.DataFrame, people: Sequence[str]) -> list[Pair]:
    """The pairs of ids that share a row of ``table``, whose columns are typed."""
    ids = np.array(people, object)
    numbers = table.select_dtypes("number").reset_index(drop=True)
    levels = numbers.nunique()
    measured = numbers[
        levels[levels >= FEWEST_LEVELS].sort_values(ascending=False, kind="stable").index[:MOST_COMPARED]
    ]
    return (_unlikely_pairs(measured, ids) if measured.shape[1] else []) or _doubled(table, ids)
