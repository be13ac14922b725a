"""Tree ensembles that scikit-learn grows and plain arrays store."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

from nipype_adsig.learning.classifiers import ArrayClassifier, balanced_weights
from nipype_adsig.learning.disclosure import FEWEST_SHARING, coarsened


def pack_trees(trees: Sequence[Any], leaf_values: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """All the trees' nodes in one table, in which a leaf is its own child."""
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = []
    for tree, root in zip(trees, roots, strict=True):
        pair = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(pair < 0, np.arange(tree.node_count)[:, None], pair))
    return {
        "roots": roots,
        "children": np.concatenate(children),
        "feature": np.maximum(np.concatenate([tree.feature for tree in trees]), 0),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate(leaf_values),
    }


def sum_of_leaves(nodes: dict[str, np.ndarray], X: np.ndarray) -> np.ndarray:
    values = X.astype(np.float32)  # The precision at which the thresholds were learned.
    at = np.tile(nodes["roots"], (len(X), 1))
    for _ in range(len(nodes["feature"])):
        right = np.take_along_axis(values, nodes["feature"][at], axis=1) > nodes["threshold"][at]
        previous = at
        at = nodes["children"][at, right.astype(int)]
        if np.array_equal(previous, at):
            break
    return nodes["value"][at].sum(axis=1)


class RandomForest(ArrayClassifier):
    """A class-weighted random forest."""

    def __init__(self, n_estimators: int = 100, min_samples_leaf: int = FEWEST_SHARING, random_state: int = 0) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        forest = RandomForestClassifier(**self.get_params(), class_weight="balanced").fit(coarsened(X), y)
        trees = [member.tree_ for member in forest.estimators_]
        self.nodes_ = pack_trees(trees, [t.value[:, 0] / t.value[:, 0].sum(axis=1, keepdims=True) for t in trees])

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        shares = np.log(sum_of_leaves(self.nodes_, X) / self.n_estimators + 0.01)
        return shares - shares.mean(axis=1, keepdims=True)


class BoostedTrees(ArrayClassifier):
    """Class-weighted gradient-boosted trees."""

    def __init__(
        self, n_estimators: int = 60, max_depth: int = 2, learning_rate: float = 0.1, random_state: int = 0
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray) -> None:
        boosted = GradientBoostingClassifier(
            **self.get_params(), init="zero", max_features="sqrt", min_samples_leaf=FEWEST_SHARING
        )
        stages = boosted.fit(coarsened(X), y, sample_weight=balanced_weights(y)).estimators_
        # Each stage has a tree for each class, or one tree for two classes.
        spread = np.array([[-0.5, 0.5]]) if y.max() == 1 else np.eye(y.max() + 1)
        trees = [member.tree_ for member in stages.ravel()]
        values = [self.learning_rate * t.value[:, 0] * spread[i % len(spread)] for i, t in enumerate(trees)]
        self.nodes_ = pack_trees(trees, values)

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        scores = sum_of_leaves(self.nodes_, X)
        return scores - scores.mean(axis=1, keepdims=True)
