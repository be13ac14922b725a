"""Turning class scores into probabilities."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from nipype_adsig.learning.classifiers import balanced_weights


def fit_sharpness(scores: np.ndarray, y: np.ndarray) -> float:
    """The factor that makes the softmax of held-out ``scores`` calibrated for equally common classes.

    One positive factor and no offset, so that calibration changes neither a ranking nor a decision.
    """
    # Platt's softened targets keep the factor finite when the classes are separable.
    certainty = ((np.bincount(y) + 1) / (np.bincount(y) + scores.shape[1]))[y, None]
    own = np.eye(scores.shape[1], dtype=bool)[y]
    targets = np.where(own, certainty, (1 - certainty) / (scores.shape[1] - 1)) * balanced_weights(y)[:, None]
    unit = max(float(scores.std(axis=1).mean()), 1e-6)

    def loss(log_factor: float) -> float:
        return -float((targets * log_softmax(np.exp(log_factor) * scores / unit, axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 3), method="bounded").x) / unit)
