"""The tests between a study's experiments: every pair, each adjusted within its own family."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from nipype_adsig.learning.scores.statistics import holm
from nipype_adsig.learning.targets.kinds import trainable
from nipype_adsig.methods.base import Experiment
from nipype_adsig.study.records import Plan

AGAINST_BASELINE, ADDED_IMAGES, OTHER_PAIR = KINDS = "baseline", "added images", "other"
COLUMNS = ["experiment", "baseline", "task", "difference", "low", "high", "p", "p_holm", "low_holm", "high_holm"]


def _columns_alone(experiment: Experiment) -> bool:
    return experiment.method == "clinical" and not experiment.channels


def pairs(plan: Plan) -> dict[tuple[str, str], str]:
    """The kind of question that each pair of experiments answers. The second of a pair is the one to beat."""
    baselines = [e.name for e in plan.experiments if plan.method(e.method).baseline]

    def kind(first: Experiment, second: Experiment) -> str:
        if second.name in baselines and first.name not in baselines:
            return AGAINST_BASELINE
        same_columns = _columns_alone(second) and set(first.columns) == set(second.columns)
        return ADDED_IMAGES if same_columns and (first.channels or first.voters) else OTHER_PAIR

    ordered = (
        sorted(pair, key=lambda e: (e.name in baselines, _columns_alone(e)))
        for pair in combinations(plan.experiments, 2)
    )
    return {(first.name, second.name): kind(first, second) for first, second in ordered}


def _tests(plan: Plan, tested: Mapping[tuple[str, str], Any]) -> Iterator[dict[str, object]]:
    kinds = pairs(plan)
    for kind in KINDS:
        for task in plan.tasks:
            for name, other in (pair for pair in kinds if kinds[pair] == kind and (pair[0], task) in tested):
                test = trainable(plan.target(task)).compare(tested[name, task], tested[other, task])
                family = f"{kind}: {other}" if kind == AGAINST_BASELINE else kind
                yield {"experiment": name, "baseline": other, "task": task, "family": family, **test}


def with_holm(tests: pd.DataFrame) -> pd.DataFrame:
    """Add Holm's p within each task and family, and an interval that excludes 0 just when that p is under 0.05.

    The interval's level is 0.05 divided by the factor by which Holm's method raised the test's p.
    """
    families = tests.groupby(["task", "family"])["p"]
    adjusted = families.transform(holm)
    # The rank serves where the adjusted p stopped at 1.
    factor = np.fmax(adjusted / tests["p"], families.rank(method="max", ascending=False))
    margin = stdtrit(tests["freedom"], 1 - 0.025 / factor) * tests["error"]
    largest = tests.get("largest_possible", np.inf)  # An error in an outcome's units has no bound.
    low = (tests["difference"] - margin).clip(lower=-largest)
    high = (tests["difference"] + margin).clip(upper=largest)
    return tests.assign(p_holm=adjusted, low_holm=low, high_holm=high)


def comparison_table(plan: Plan, tested: Mapping[tuple[str, str], Any]) -> pd.DataFrame:
    """Differences in the main score, from the predictions of each (experiment, task) under one validation."""
    tests = pd.DataFrame(list(_tests(plan, tested)))
    return with_holm(tests)[COLUMNS] if len(tests) else pd.DataFrame(columns=COLUMNS)
