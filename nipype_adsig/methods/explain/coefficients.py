"""How much each named feature moves a model's answer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nipype_adsig.methods.base import Exhibit, Training
from nipype_adsig.tables.io import write_table

SHOWN = 15
# Beyond this, only the features that vary most with the answer are tried, since each costs a prediction.
MOST_FEATURES = 300
_PEOPLE = 50


def _answers(fitted: Any, standard: np.ndarray) -> np.ndarray:
    """The log-odds of the last class against the first, or the predicted number, from standardised features."""
    if hasattr(fitted, "regressor_"):
        return fitted.regressor_.predict(standard)
    scores = fitted.classifier_.class_scores(standard)
    return fitted.sharpness_ * (scores[:, -1] - scores[:, 0])


def coefficient_table(fitted: Any, X: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The largest first. A coefficient is the answer's change over one standard deviation of the feature.

    It is exact for a linear model, and for any other the mean over some of the training people.
    """
    from nipype_adsig.learning.selection import standardisation  # Checking a study loads no scikit-learn.

    standard = fitted.selector_.transform(fitted.encode(X))
    answers = _answers(fitted, standard)
    # A user's own estimator gets its features unscaled, so there these are not 0 and 1.
    means, spreads = standardisation(standard)
    correlations = (answers - answers.mean()) @ ((standard - means) / spreads) / len(answers) / (answers.std() or 1)
    some = standard[:: -(-len(standard) // _PEOPLE)]
    rows = []
    for column in np.argsort(-np.abs(correlations), kind="stable")[:MOST_FEATURES]:
        moved = np.vstack([some, some])
        moved[:, column] += np.repeat([0.5, -0.5], len(some)) * spreads[column]
        above, below = _answers(fitted, moved).reshape(2, -1).mean(axis=1)
        name = names[fitted.selector_.selected_[column]]
        spread = fitted.selector_.scale_[column] * spreads[column]
        rows.append((name, above - below, correlations[column], spread))
    table = pd.DataFrame(rows, columns=["feature", "coefficient", "correlation", "sd"])
    return table.sort_values("coefficient", key=abs, ascending=False, kind="stable")


def explain_coefficients(fitted: Any, training: Training, names: Sequence[str], stem: Path) -> list[Exhibit]:
    try:
        table = coefficient_table(fitted, training.X, names)
    except ValueError:  # A user's estimator may refuse the shifted values, as one of categories does.
        return []
    file = Path(write_table(stem.with_name(f"{stem.name}_coefficients.tsv"), table))
    answer = f"the log-odds of {training.classes[-1]} against {training.classes[0]}"
    if hasattr(fitted, "regressor_"):
        answer = f"the {fitted.predicts}"
    which = f"The {SHOWN} largest of {len(table)} coefficients" if len(table) > SHOWN else "The coefficients"
    caption = (
        f"{which}: the change in {answer} for one standard deviation more, with the "
        "others held still. Related features share or offset a coefficient, so each one's correlation with the "
        "model's answer is given too."
    )
    shown = table.drop(columns="sd").head(SHOWN).to_dict("records")
    return [Exhibit(caption=caption, table=shown, bars="coefficient", files={"data": file.name})]
