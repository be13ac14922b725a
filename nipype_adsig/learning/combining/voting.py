"""Decision fusion."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from nipype_adsig.learning.classifiers import class_indices
from nipype_adsig.learning.evaluation import fit_fresh
from nipype_adsig.learning.splits import row_groups


def majority_vote(votes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The class with most votes; among tied classes, the one with the highest mean probability.

    ``votes`` is (voters, rows) of class indices and ``probabilities`` is (voters, rows, classes).
    """
    counts = np.eye(probabilities.shape[2])[votes].sum(axis=0)
    tied = counts == counts.max(axis=1, keepdims=True)
    return np.where(tied, probabilities.mean(axis=0), -1).argmax(axis=1)


class MajorityVote(ClassifierMixin, BaseEstimator):
    """Each voter is fitted by itself; the probabilities are their mean."""

    def __init__(self, voters: Sequence[BaseEstimator] = ()) -> None:
        self.voters = voters

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        self.classes_, labels = class_indices(y)
        people = row_groups(groups, len(labels))
        self.voters_ = [fit_fresh(voter, X, labels, people) for voter in self.voters]
        return self

    @classmethod
    def of_fitted(cls, voters: Sequence[BaseEstimator]) -> Self:
        """Join voters that were fitted on the same class indices."""
        vote = cls()
        vote.classes_ = voters[0].classes_
        vote.voters_ = list(voters)
        return vote

    @property
    def n_features_in_(self) -> int:
        return self.voters_[0].n_features_in_

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.mean([voter.predict_proba(X) for voter in self.voters_], axis=0)

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        votes = np.array([voter.predict(X) for voter in self.voters_])
        return self.classes_[majority_vote(votes, np.array([v.predict_proba(X) for v in self.voters_]))]
