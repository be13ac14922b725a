"""A fitted model's association rules in words."""

from typing import Any

import numpy as np
import pandas as pd

from nipype_adsig.methods.base import Training


def _amount(value: float) -> str:
    return np.format_float_positional(value, precision=4, fractional=False, trim="-")


def _conditions(fitted: Any) -> list[str]:
    """Each item in words, in the column's own units."""
    rules, selector, encoder = fitted.classifier_, fitted.selector_, fitted.encoder_.encoder_
    names = encoder.feature_names()
    words = []
    for column, *edges in zip(rules.columns_, rules.lows_, rules.highs_, strict=True):
        name = names[selector.selected_[column]]
        low, high = np.array(edges) * selector.scale_[column] + selector.mean_[column]
        if name not in encoder.columns:
            words.append(
                name.replace(" = ", " is " if low < 1 <= high else " is not " if low < 0 else " is unknown, not ")
            )
        elif np.isinf(low) or np.isinf(high):
            words.append(f"{name} is at most {_amount(high)}" if np.isinf(low) else f"{name} is above {_amount(low)}")
        else:
            words.append(f"{name} is between {_amount(low)} and {_amount(high)}")
    return words


def rule_table(fitted: Any, training: Training) -> pd.DataFrame:
    """``if``, ``then``, ``support``, ``confidence`` and ``lift``; within a class the strongest first."""
    rules = fitted.classifier_
    conditions = np.array(_conditions(fitted))
    met = rules.rules_met(fitted.selector_.transform(fitted.encode(training.X)))
    holds = training.y[:, None] == rules.consequents_
    confidence = (met & holds).sum(axis=0) / np.maximum(met.sum(axis=0), 1)
    table = pd.DataFrame({
        "if": [" and ".join(conditions[asked]) for asked in rules.antecedents_],
        "then": np.array(training.classes)[rules.consequents_],
        "support": (met & holds).mean(axis=0),
        "confidence": confidence,
        "lift": confidence / holds.mean(axis=0),
    })  # fmt: skip
    return table.sort_values(["then", "confidence", "support"], ascending=False, ignore_index=True)
