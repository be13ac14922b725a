"""Scores of held-out predictions of a number, with their 95% intervals."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

SCORES = ("mae", "rmse", "r", "r2")
_BY_ROW = ("fold", "person", "truth", "predicted")
_NEARLY_ONE = 1 - 1e-12


@dataclass
class HeldOutNumbers:
    """Held-out predictions as arrays, a row each. ``fold`` counts on through the repeats.

    ``people`` is how many the folds were drawn from. An external set is one fold of them all.
    A fold is too small for a correlation, so the scores are of all the rows together.
    """

    fold: np.ndarray
    person: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    people: int

    @classmethod
    def from_table(cls, predictions: pd.DataFrame, people: int | None = None) -> Self:
        return cls(
            predictions.groupby(["repeat", "fold"]).ngroup().to_numpy(),
            pd.factorize(predictions["participant_id"])[0],
            predictions["truth"].to_numpy(dtype=float),
            predictions["predicted"].to_numpy(dtype=float),
            people or predictions["participant_id"].nunique(),
        )

    def _only(self, rows: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in _BY_ROW})

    @property
    def errors(self) -> np.ndarray:
        return np.abs(self.predicted - self.truth)

    def scores(self) -> dict[str, float]:
        """Models that give all their test people one answer have no ``r``, though they differ between folds."""
        squared = np.mean(self.errors**2)
        spread = self.truth.var() if np.ptp(self.truth) else np.nan
        first = np.unique(self.fold, return_index=True, return_inverse=True)
        varies = np.isfinite(spread) and (self.predicted != self.predicted[first[1][first[2]]]).any()
        r = np.corrcoef(self.truth, self.predicted)[0, 1] if varies else np.nan
        return dict(zip(SCORES, map(float, (self.errors.mean(), squared**0.5, r, 1 - squared / spread)), strict=True))

    def margin(self, influences: np.ndarray) -> tuple[float, float]:
        """The standard error of a score on which each row has this influence, and its degrees of freedom.

        People are the unit, however many visits and repeats they have; folds are, where they vary more, as sites may.
        Nadeau and Bengio's term is added for the variance of the training sample.
        """
        tested = len(np.unique(self.person))
        folds = self.fold.max() + 1
        if tested < 3:
            return np.nan, np.nan
        shares = (influences - influences.mean()) / len(influences)
        by_person = np.bincount(self.person, shares)[np.unique(self.person)] ** 2
        variance = by_person.sum() * tested / (tested - 1)
        # Satterthwaite: a variance that hangs on a few large errors is itself unsure.
        freedom = np.clip(2 * tested * by_person.mean() ** 2 / (by_person.var() or np.inf), 2, tested - 1)
        fold_size = len(np.unique(self.person * folds + self.fold)) / folds
        if fold_size == self.people:
            return float(variance**0.5), float(freedom)
        training, apart = variance * tested / (self.people - fold_size), tested / fold_size
        if apart > 1:
            variance = max(variance, (np.bincount(self.fold, shares) ** 2).sum() * folds / (apart - 1))
        return float((variance + training) ** 0.5), float(freedom)

    def _ends(self, centre: float, influences: np.ndarray, least_error: float = 0.0) -> np.ndarray:
        error, freedom = self.margin(influences)
        half_width = np.maximum(special.stdtrit(freedom, 0.975) * error, special.ndtri(0.975) * least_error)
        return centre + np.array([-1, 1]) * half_width

    def _intervals(self, scores: dict[str, float]) -> dict[str, np.ndarray]:
        """By the delta method, on the scales on which the scores are nearest normal: logarithms and Fisher's z.

        A few people often show too little scatter, so r and R² are never surer than they are for normal data.
        """
        squares = self.errors**2
        x, y = ((values - values.mean()) / values.std() for values in (self.predicted, self.truth))
        r = float(np.clip(scores["r"], -_NEARLY_ONE, _NEARLY_ONE))
        fisher = max(len(np.unique(self.person)) - 3, 1) ** -0.5
        # The errors' variance over the truth's is the surer, the more the errors follow the truth.
        residuals = self.truth - self.predicted
        following = np.nan_to_num(np.mean(residuals * y) ** 2 / squares.mean())
        ratio_error = 2 * fisher * max(1 - following, 0) ** 0.5
        return {
            "mae": scores["mae"] * np.exp(self._ends(0, self.errors / scores["mae"])),
            "rmse": scores["rmse"] * np.exp(self._ends(0, squares / squares.mean() / 2)),
            "r": np.tanh(self._ends(np.arctanh(r), (x * y - r * (x**2 + y**2) / 2) / (1 - r**2), fisher)),
            "r2": 1 - (1 - scores["r2"]) * np.exp(self._ends(0, squares / squares.mean() - y**2, ratio_error))[::-1],
        }

    def summary(self) -> dict[str, float]:
        """Each score, with ``_sd`` over folds and a 95% interval (``_low``, ``_high``)."""
        scores = self.scores()
        summary = {"n": len(np.unique(self.person))}
        spreads = pd.DataFrame([self._only(self.fold == fold).scores() for fold in np.unique(self.fold)]).std()
        with np.errstate(divide="ignore", invalid="ignore"):  # A score that does not exist has no interval.
            intervals = self._intervals(scores)
        ends = ("", "_sd", "_low", "_high")
        return summary | {
            name + end: float(value)
            for name in SCORES
            for end, value in zip(ends, (scores[name], spreads[name], *intervals[name]), strict=True)
        }

    def against(self, other: Self) -> dict[str, float]:
        """This mean absolute error less the other's on the same rows: ``difference``, ``low``, ``high`` and ``p``."""
        folds = min(self.fold.max(), other.fold.max())
        first = self._only(self.fold <= folds)
        second = other._only(other.fold <= folds)
        differences = first.errors - second.errors
        mean, (error, freedom) = float(differences.mean()), first.margin(differences)
        low, high = first._ends(mean, differences).tolist()
        p = float(2 * special.stdtr(freedom, -abs(mean) / error)) if error else 1.0
        return {"difference": mean, "low": low, "high": high, "p": p, "error": error, "freedom": freedom}
