"""Picking groups that are alike in age, sex and education."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

AGE_CALIPER_YEARS = 5
_FORBIDDEN = 1e6


def _distances(table: pd.DataFrame, anchors: np.ndarray, others: np.ndarray) -> np.ndarray:
    cost = np.zeros((len(anchors), len(others)))
    for name, column in table.items():
        if pd.api.types.is_numeric_dtype(column) and name != "sex":
            gap = np.abs(column.to_numpy()[anchors, None] - column.to_numpy()[others])
            cost += np.nan_to_num(gap / (column.std() or 1), nan=1.0) ** 2
            cost += _FORBIDDEN * (~(gap <= AGE_CALIPER_YEARS) & (name == "age"))
        else:
            codes = pd.factorize(column)[0]
            cost += (_FORBIDDEN if name == "sex" else 1) * (codes[anchors, None] != codes[others])
    return cost


def matched_rows(table: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    """Give each row of the smallest group one partner from every other group, at the least total distance.

    Partners have the same ``sex`` and an ``age`` within five years. Returns the rows of the complete sets.
    """
    names, sizes = np.unique(groups, return_counts=True)
    anchors = np.flatnonzero(groups == names[sizes.argmin()])
    sets = [anchors]
    complete = np.ones(len(anchors), dtype=bool)
    for name in np.delete(names, sizes.argmin()):
        others = np.flatnonzero(groups == name)
        cost = _distances(table, anchors, others)
        rows, partners = linear_sum_assignment(cost)
        complete &= cost[rows, partners] < _FORBIDDEN
        sets.append(others[partners])
    return np.sort(np.array(sets)[:, complete].ravel())
