from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import roc_auc_score

from nipype_adsig.simulate.acquisition import Scanner
from nipype_adsig.simulate.people import draw_people, draw_person


def cohort(participants=900, effect=1.0, sites=1, seed=0, site_bias=0.0):
    return draw_people(participants, effect, sites, seed, site_bias)


def auc(people, value):
    pair = [person for person in people if person.diagnosis != "MCI"]
    return roc_auc_score([person.diagnosis == "AD" for person in pair], [value(person) for person in pair])


def test_classes_have_equal_shares_in_no_order():
    people = cohort()
    assert Counter(person.diagnosis for person in people) == {"CN": 300, "MCI": 300, "AD": 300}
    assert auc(people, lambda person: person.number) == pytest.approx(0.5, abs=0.07)
    assert len({person.diagnosis for person in people[::3]}) == 3


def test_without_an_effect_the_diagnosis_changes_nothing_else():
    for number in range(1, 30):
        healthy, ill = (draw_person(number, name, 0.0, 3, 0, 0.0) for name in ("CN", "AD"))
        assert replace(healthy, diagnosis="AD") == ill


def test_classes_are_graded_and_overlap():
    people = cohort()
    means = [np.mean([p.severity for p in people if p.diagnosis == name]) for name in ("CN", "MCI", "AD")]
    assert np.diff(means) == pytest.approx([0.5, 0.5], abs=0.1)
    assert 0.9 < auc(people, lambda person: person.severity) < 0.97
    assert auc(people, lambda person: person.mmse) < 0.2


@pytest.mark.parametrize("value", [lambda p: p.age, lambda p: p.sex == "F", lambda p: p.education])
def test_demographics_tell_nothing_of_the_diagnosis(value):
    assert auc(cohort(effect=3.0), value) == pytest.approx(0.5, abs=0.07)


def test_site_bias_ties_site_to_diagnosis():
    def table(site_bias):
        counts = Counter((p.diagnosis, p.site) for p in cohort(sites=3, site_bias=site_bias))
        return np.array([[counts[name, site] for site in (1, 2, 3)] for name in ("CN", "MCI", "AD")])

    assert chi2_contingency(table(0.0)).pvalue > 0.01
    assert 500 < np.trace(table(0.5)) < 700
    assert np.trace(table(1.0)) == 900


def test_seeds_share_no_id():
    ids = [{person.participant_id for person in cohort(200, seed=seed)} for seed in (0, 1, 10)]
    assert len(set.union(*ids)) == 600


def test_every_site_has_its_own_scanner():
    assert len({round(Scanner.at_site(site).diffusivity, 3) for site in range(1, 9)}) == 8
