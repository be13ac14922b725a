"""Classification by association rules."""

from functools import cache
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from nipype_adsig.learning.classifiers import ArrayClassifier
from nipype_adsig.learning.disclosure import grid_step
from nipype_adsig.learning.final import Grid
from nipype_adsig.learning.selection import fisher_scores

# With three bins an attribute, at most 6,570 antecedents exist, however wide the table.
MOST_ATTRIBUTES, MOST_CONDITIONS = 12, 3


def oversampled(X: np.ndarray, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """SMOTE: fill up each smaller class with points on the lines from its rows to their nearest neighbours in it."""
    sizes = np.bincount(y)
    neighbours = min(5, sizes.min() - 1)
    if not neighbours:
        return X, y
    lacking = sizes.max() - sizes
    blocks = [X]
    for label in np.flatnonzero(lacking):
        own = X[y == label]
        nearest = KDTree(own).query(own, neighbours + 1)[1][:, 1:]
        random = np.random.RandomState(seed)
        rows, ranks = np.divmod(random.randint(nearest.size, size=lacking[label]), neighbours)
        steps = random.uniform(size=(len(rows), 1))
        blocks.append(own[rows] + steps * (own[nearest[rows, ranks]] - own[rows]))
    return np.vstack(blocks), np.append(y, np.repeat(np.arange(len(sizes)), lacking))


def _edges(real: np.ndarray, balanced: np.ndarray) -> list[np.ndarray]:
    """The ends of each attribute's bins: tertiles, or the points between its values where it has up to three.

    They are rounded, as a tertile is someone's value.
    """
    tertiles = np.quantile(balanced, [1 / 3, 2 / 3], axis=0)
    edges = []
    for values, thirds, step in zip(real.T, tertiles.T, grid_step(real), strict=True):
        levels = np.unique(values)
        cuts = (levels[1:] + levels[:-1]) / 2 if len(levels) <= 3 else thirds
        edges.append(np.array([-np.inf, *sorted(set(np.ceil(cuts / step) * step)), np.inf]))
    return edges


@cache
def _all_antecedents(count: int, length: int) -> np.ndarray:
    """(antecedents, items), true where the antecedent asks for the item."""
    sets = [own for size in range(1, length + 1) for own in combinations(range(count), size)]
    asked = np.zeros((len(sets), count), dtype=bool)
    for row, own in enumerate(sets):
        asked[row, own] = True
    return asked


def _frequent_antecedents(items: np.ndarray, support: float, length: int) -> np.ndarray:
    asked = _all_antecedents(items.shape[1], length)
    # So few that counting them all gives what Apriori's search would.
    blocks = np.array_split(items, -(-len(items) // 1000))
    return asked[sum(_met(block, asked).sum(axis=0) for block in blocks) / len(items) >= support]


def _met(items: np.ndarray, antecedents: np.ndarray) -> np.ndarray:
    return (~items).astype(np.float32) @ antecedents.T.astype(np.float32) == 0


class RuleClassifier(ArrayClassifier):
    """Select attributes, balance the classes with SMOTE, discretise, and mine rules that end in a class.

    A class scores the share of its rules that a person meets, less its threshold: halfway between the mean
    share of its own training people and that of the others.

    Parameters
    ----------
    attributes : int
        How many are kept, by Fisher score; at most 12.
    min_support, min_confidence : float
        What a rule needs among the balanced training rows.
    max_conditions : int
        The length of the longest antecedent; at most 3.
    random_state : int
        Seeds SMOTE.
    """

    def __init__(
        self,
        attributes: int = 8,
        min_support: float = 0.05,
        min_confidence: float = 0.7,
        max_conditions: int = 2,
        random_state: int = 0,
    ) -> None:
        self.attributes = attributes
        self.min_support = min_support
        self.min_confidence = min_confidence
        self.max_conditions = max_conditions
        self.random_state = random_state

    def _candidates(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Learn the items. Return the antecedents with enough support, and each one's balanced rows by class."""
        kept = np.argsort(-fisher_scores(X, y), kind="stable")[: min(self.attributes, MOST_ATTRIBUTES)]
        balanced, labels = oversampled(X[:, kept], y, self.random_state)
        edges = _edges(X[:, kept], balanced)
        place = np.repeat(np.arange(len(kept)), [len(own) - 1 for own in edges])
        # An item is a column with a range: low < value <= high.
        self.columns_ = kept[place]
        self.lows_ = np.concatenate([e[:-1] for e in edges])
        self.highs_ = np.concatenate([e[1:] for e in edges])
        items = self._within(balanced[:, place])
        candidates = _frequent_antecedents(items, self.min_support, min(self.max_conditions, MOST_CONDITIONS))
        counts = _met(items, candidates).T @ np.eye(y.max() + 1)[labels]
        supported = counts.max(axis=1, initial=0) >= self.min_support * len(labels)
        return candidates[supported], counts[supported]

    def _keep_confident(self, candidates: np.ndarray, counts: np.ndarray, X: np.ndarray, y: np.ndarray) -> None:
        strong = counts.max(axis=1, initial=0) >= self.min_confidence * counts.sum(axis=1)
        self.antecedents_ = candidates[strong]
        self.consequents_ = counts.argmax(axis=1)[strong]
        shares = self._shares(X)
        self.thresholds_ = np.array(
            [(shares[y == c, c].mean() + shares[y != c, c].mean()) / 2 for c in range(y.max() + 1)]
        )

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self._keep_confident(*self._candidates(X, y), X, y)

    def grid_scores(self, grid: Grid, X: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> list[np.ndarray]:
        """Settings that differ only in their confidence share the mining."""
        mined: dict[tuple[object, ...], tuple[RuleClassifier, np.ndarray, np.ndarray]] = {}
        own = self.get_params()
        scores = []
        for setting in grid:
            mining = own | setting
            confidence = mining.pop("min_confidence")
            key = tuple(mining.values())
            if key not in mined:
                rules = type(self)(**mining)
                rules.classes_ = np.unique(y)
                mined[key] = (rules, *rules._candidates(X, y))
            rules, candidates, counts = mined[key]
            rules.min_confidence = confidence
            rules._keep_confident(candidates, counts, X, y)
            scores.append(rules.class_scores(held_out))
        return scores

    def _within(self, values: np.ndarray) -> np.ndarray:
        return (values > self.lows_) & (values <= self.highs_)

    def rules_met(self, X: np.ndarray) -> np.ndarray:
        """(rows, rules)."""
        return _met(self._within(X[:, self.columns_]), self.antecedents_)

    def _shares(self, X: np.ndarray) -> np.ndarray:
        ends_in = np.eye(len(self.classes_))[self.consequents_]
        return self.rules_met(X) @ ends_in / np.maximum(ends_in.sum(axis=0), 1)

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        return self._shares(X) - self.thresholds_
