"""Scores of held-out predictions, with intervals that resample people."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from nipype_adsig.learning.evaluation import probability_columns

SCORES = ("balanced_accuracy", "accuracy", "sensitivity", "specificity", "auc")
RESAMPLES = 2000


def mean_auc(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One-against-rest AUC of many candidates at once; ``scores`` is (..., rows, classes)."""
    ranks = rankdata(scores, axis=-2)
    aucs = []
    for label in np.unique(y):
        n = int((y == label).sum())
        aucs.append((ranks[..., y == label, label].sum(-1) - n * (n + 1) / 2) / (n * max(len(y) - n, 1)))
    return np.mean(aucs, axis=0)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0)


def _mean_where_defined(values: np.ndarray) -> np.ndarray:
    return _ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def _weighted_auc(p: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    wins = (np.sign(p[positive][:, None] - p[~positive]) + 1) / 2
    above, below = weights[:, positive], weights[:, ~positive]
    return _ratio(((above @ wins) * below).sum(1), above.sum(1) * below.sum(1))


def _weighted_scores(fold: pd.DataFrame, classes: Sequence[str], weights: np.ndarray) -> np.ndarray:
    """(resamples, SCORES) of one fold; a score is NaN where a class that it needs is absent."""
    truth, predicted = fold["truth"].to_numpy(), fold["predicted"].to_numpy()
    recall, specificity, auc = [], [], []
    for name, column in zip(classes, probability_columns(classes), strict=True):
        member, called = truth == name, predicted == name
        recall.append(_ratio(weights @ (member & called), weights @ member))
        specificity.append(_ratio(weights @ (~member & ~called), weights @ ~member))
        auc.append(_weighted_auc(fold[column].to_numpy(), member, weights))
    scored = slice(1, None) if len(classes) == 2 else slice(None)
    accuracy = _ratio(weights @ (truth == predicted), weights.sum(1))
    against_rest = [np.mean(values[scored], axis=0) for values in (recall, specificity, auc)]
    return np.column_stack([np.mean(recall, axis=0), accuracy, *against_rest])


def fold_scores(predictions: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """A row of SCORES for each repeat and fold."""
    rows = {
        key: _weighted_scores(fold, classes, np.ones((1, len(fold))))[0]
        for key, fold in predictions.groupby(["repeat", "fold"])
    }
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=list(SCORES))


def _resampled_scores(predictions: pd.DataFrame, classes: Sequence[str], seed: int) -> np.ndarray:
    """Draw people within their class; a person's weight applies to all their predictions."""
    truth = predictions.groupby("participant_id")["truth"].first()
    weights = np.zeros((RESAMPLES, len(truth)))
    rng = np.random.default_rng(seed)
    for name in truth.unique():
        members = np.flatnonzero(truth == name)
        weights[:, members] = rng.multinomial(len(members), [1 / len(members)] * len(members), RESAMPLES)
    per_fold = [
        _weighted_scores(fold, classes, weights[:, truth.index.get_indexer(fold["participant_id"])])
        for _, fold in predictions.groupby(["repeat", "fold"])
    ]
    return _mean_where_defined(np.array(per_fold))


def summarize(predictions: pd.DataFrame, classes: Sequence[str], seed: int = 0) -> dict[str, float]:
    """Each score's mean over folds, with ``_sd`` over folds and a 95% interval (``_low``, ``_high``)."""
    folds = fold_scores(predictions, classes)
    resampled = pd.DataFrame(_resampled_scores(predictions, classes, seed), columns=list(SCORES))
    summary: dict[str, float] = {"n": predictions["participant_id"].nunique()}
    for score in SCORES:
        summary[score] = float(folds[score].mean())
        summary[f"{score}_sd"] = float(folds[score].std())
        summary[f"{score}_low"], summary[f"{score}_high"] = resampled[score].quantile([0.025, 0.975])
    return summary
