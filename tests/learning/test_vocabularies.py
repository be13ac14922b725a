import numpy as np
import pandas as pd
import pytest

from nipype_adsig.learning.vocabulary import BagOfWords, Vocabularies
from nipype_adsig.methods.registry import load_method
from nipype_adsig.settings import Settings


def scans(people=60, keypoints=150):
    """Descriptors without clusters, as real ones are, so that where words fall is luck."""
    rng, y = np.random.default_rng(0), np.arange(people) % 2
    shifts = rng.normal(0, 0.12, (people, 12)) + 0.05 * y[:, None]
    return [(rng.normal(size=(keypoints, 12)) + shift).astype(np.float32) for shift in shifts], y


def agreement(**own):
    descriptors, y = scans()
    X, method = pd.DataFrame({"T1w:features": descriptors}), load_method("sift-bow", own)
    fits = [method.estimator(method.experiments(["T1w"], s)[0], s) for s in (Settings(seed=1), Settings(seed=2))]
    return np.corrcoef([fit.fit(X[:36], y[:36]).predict_proba(X[36:])[:, 1] for fit in fits])[0, 1]


def test_another_seed_gives_new_people_much_the_same_probabilities():
    """These few keypoints are harder than a real scan's, on which benchmarks/steadiness.py asks for 0.95."""
    assert agreement() > 0.9
    assert agreement(vocabularies=1) < 0.8


def test_a_descriptor_counts_for_its_nearest_word_and_a_few_more():
    descriptors, _ = scans(20)
    bag = Vocabularies(100, 2).fit(descriptors)
    lone = bag.transform([row[None] for row in descriptors[0]]) > 0
    assert lone.sum(axis=1).mean() == pytest.approx(2 * 5, rel=0.25)
    for number in (3, 150):
        [(rows, distances)] = bag.members(descriptors[0], [number])
        assert lone[rows, number].all() and len(rows) == len(distances)
    assert not bag.transform([descriptors[0][:0]]).any()


@pytest.mark.parametrize("own", [{"vocabularies": 1}, {"vocabulary_sizes": [8, 16]}])
def test_the_papers_single_vocabulary_goes_with_its_svm(own):
    method = load_method("sift-bow", own)
    estimator = method.estimator(method.experiments(["T1w"], Settings())[0], Settings())
    assert isinstance(estimator.encoders[0].encoder, BagOfWords) and estimator.classifier.kernel == "rbf"
