import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from nipype_adsig.learning.corrections.confounds import ConfoundRemover
from nipype_adsig.learning.folds import InnerFold

TEST = np.arange(0, 40, 5)
TRAIN = np.setdiff1d(np.arange(40), TEST)


@pytest.fixture
def cohort():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.uniform(60, 90, 40), "site": ["a", "b"] * 20})
    return table, random.normal(size=(40, 7)) + 0.1 * table[["age"]].to_numpy()


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_fold_corrects_and_standardises_by_its_training_rows(cohort, order):
    table, features = cohort
    given = features.copy(order)
    prepared = InnerFold(ConfoundRemover(["age"]), table, TRAIN, TEST).prepare(given, scaled=True)
    age = table["age"].to_numpy()
    residuals = features - np.outer(age, np.polyfit(age[TRAIN], features[TRAIN], 1)[0])
    scaler = StandardScaler().fit(residuals[TRAIN])
    assert prepared.train == pytest.approx(scaler.transform(residuals[TRAIN]))
    assert prepared.test == pytest.approx(scaler.transform(residuals[TEST]))
    assert np.array_equal(given, features)


def test_one_fold_serves_several_matrices_and_learns_nothing_from_its_test_rows(cohort):
    table, features = cohort
    fold = InnerFold(ConfoundRemover(["age"], "site"), table, TRAIN, TEST)
    first = fold.prepare(features, scaled=False)
    fold.prepare(features[:, :3] ** 2, scaled=False)
    assert first.confounds.transform(features, table)[TEST] == pytest.approx(first.test)
    features[TEST] += 100
    assert np.array_equal(fold.prepare(features, scaled=False).train, first.train)
