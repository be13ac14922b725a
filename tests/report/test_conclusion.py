import numpy as np
import pandas as pd
import pytest

from nipype_adsig.core.references import REFERENCES
from nipype_adsig.learning.scores.statistics import t_test, wilson_interval
from nipype_adsig.methods.dlr import Dlr
from nipype_adsig.methods.sphog import Sphog
from nipype_adsig.report.figures.curves import THRESHOLDS, calibration_curve, calibration_fit, net_benefit
from nipype_adsig.report.paper.conclusion import find
from nipype_adsig.report.paper.references import bibliography
from nipype_adsig.study.evaluation.comparisons import COLUMNS, with_holm

METHODS = pd.DataFrame({
    "experiment": ["a", "b", "demographics", "volume"],
    "name": ["First", "Second", "Age and sex", "Hippocampal volume"],
    "baseline": [False, False, True, True],
})  # fmt: skip


def evidence(aucs, trials, adjusted, margin=0.1, validation="cv"):
    """``adjusted`` has Holm's p against each baseline; every unadjusted one is significant."""
    aucs = dict(zip(METHODS["experiment"], aucs, strict=True))
    metrics = [(name, "t", validation, auc, *wilson_interval(auc, trials)) for name, auc in aucs.items()]
    tests = []
    for name in "ab":
        for other, p in zip(("demographics", "volume"), adjusted, strict=True):
            gain = aucs[name] - aucs[other]
            widened = (gain - 2 * margin, gain + 2 * margin)
            tests.append((name, other, "t", gain, gain - margin, gain + margin, 0.03, p, *widened))
    return (
        pd.DataFrame(metrics, columns=["experiment", "task", "validation", "auc", "auc_low", "auc_high"]),
        pd.DataFrame(tests, columns=COLUMNS),
    )


@pytest.mark.parametrize(
    ("given", "smallest", "verdict"),
    [
        (((0.9, 0.7, 0.55, 0.75), 100, (0.001, 0.01)), 50, "First did better than age and sex and than hippocampal"),
        (((0.9, 0.7, 0.55, 0.75), 100, (0.001, 0.06)), 50, "too small to tell whether it is better than hippocampal"),
        (((0.8, 0.7, 0.55, 0.8), 900, (0.001, 0.9), 0.03), 500, "but no better than hippocampal volume"),
        (((0.7, 0.6, 0.55, 0.8), 900, (0.001, 0.001), 0.03), 500, "but no better than hippocampal volume"),
        (((0.9, 0.7, 0.55, 0.75), 100, (0.001, 0.01)), 6, "too small to rely on"),
        # The interval is clear of 0.5, but not once the pick between two methods is allowed for.
        (((0.605, 0.5, 0.3, 0.3), 100, (0.001, 0.001)), 50, "too small to tell: no method could be shown"),
        (((0.51, 0.5, 0.86, 0.55), 40, (0.01, 1)), 45, "than chance, and all did worse than age and sex."),
        (((0.51, 0.5, 0.5, 0.5), 900, (1, 1)), 500, "a useful signal is unlikely"),
    ],
)
def test_the_verdict_follows_the_adjusted_tests(given, smallest, verdict):
    metrics, tests = evidence(*given)
    found = find("t", metrics, {"cv": tests}, METHODS, {"cv": smallest})
    assert verdict in found.verdict
    assert found.positive == verdict.startswith("First")


def test_an_external_set_has_the_last_word_on_the_method_that_cross_validation_picked():
    inner = evidence((0.9, 0.7, 0.55, 0.75), 100, (0.001, 0.01))
    outer = evidence((0.55, 0.95, 0.5, 0.5), 40, (0.001, 0.001), validation="external")
    tests = {"cv": inner[1], "external": outer[1]}
    found = find("t", pd.concat([inner[0], outer[0]]), tests, METHODS, {"cv": 50, "external": 20})
    assert (found.best, found.positive) == ("a", False)
    assert "First could not be shown to do better than chance" in found.verdict


def test_curves_recover_a_known_calibration_and_benefit_whatever_the_class_sizes():
    sick = np.arange(20_000) < 4_000
    odds = 2 * np.random.default_rng(0).normal(np.where(sick, 1, -1))  # The true log-odds for equal classes.

    def run(sharpness):
        stated = 1 / (1 + np.exp(-sharpness * odds))
        return pd.DataFrame({"participant_id": range(len(sick)), "truth": np.where(sick, "AD", "CN"), "p_AD": stated})

    fit = calibration_fit(run(1), ["CN", "AD"])
    assert (fit["slope"], fit["intercept"]) == pytest.approx((1, 0), abs=0.06)
    assert calibration_fit(run(2), ["CN", "AD"])["slope"] == pytest.approx(0.5, abs=0.04)
    np.testing.assert_allclose(*calibration_curve(run(1), ["CN", "AD"]), atol=0.04)
    # Where the threshold is the prevalence, sensitivity and specificity are both 0.841.
    benefit = net_benefit(run(1), ["CN", "AD"], 0.1)[np.isclose(THRESHOLDS, 0.1)]
    assert benefit == pytest.approx(0.1 * (0.841 - 0.159), abs=0.002)


def test_references_become_bibtex_fields_and_other_text_stays_text():
    assert "note =" not in bibliography(REFERENCES)
    papers = bibliography(Dlr.references | Sphog.references | {"s": "Ard MC. Power. J Dis 2011;26 Suppl 3:369."})
    for field in ("{Zhao, Y. and Zhang, J.", "{Ding, Z. and others}", "year = {2022}", "volume = {26 Suppl 3}"):
        assert field in papers
    entry = bibliography({"v": REFERENCES["vickers"]})
    for field in ("author = {Vickers, A. J. and Elkin, E. B.}", "journal = {Med Decis Making}", "pages = {565}"):
        assert field in entry
    assert r"50\% \textbraceright{} \textbackslash{}input" in bibliography({"own": r"50% } \input"})


def test_calibration_in_the_large_holds_the_slope_at_one():
    """Log-odds that are doubled and raised by 1 have a joint intercept of -0.5, and a shift of -1."""
    rng = np.random.default_rng(0)
    right = rng.normal(size=40_000)
    truth = np.where(rng.random(len(right)) < 1 / (1 + np.exp(-right)), "AD", "CN")
    fit = calibration_fit(pd.DataFrame({"truth": truth, "p_AD": 1 / (1 + np.exp(-2 * right - 1))}), ["CN", "AD"])
    assert (fit["slope"], fit["intercept"]) == pytest.approx((0.5, -1), abs=0.05)


def test_an_adjusted_interval_excludes_zero_just_when_the_adjusted_p_is_significant():
    differences = np.random.default_rng(0).normal(0, 0.12, 400)
    tests = pd.DataFrame([t_test(difference, 0.05, 9) for difference in differences])
    tests = with_holm(tests.assign(task="t", family=np.arange(400) // 4))
    significant = tests["p_holm"] < 0.05
    assert 0 < significant.sum() < (tests["p"] < 0.05).sum()
    assert ((tests["low_holm"] > 0) | (tests["high_holm"] < 0)).equals(significant)
    assert (tests["low_holm"] <= tests["low"] + 1e-12).all()


def test_an_adjusted_interval_of_a_gain_in_auc_stays_within_one():
    tests = with_holm(pd.DataFrame([t_test(0.4, 0.4, 2)] * 2).assign(task="t", family="f"))
    assert tests[["low_holm", "high_holm"]].to_numpy().tolist() == [[-1, 1]] * 2


def test_the_conclusion_sets_the_adjusted_interval_beside_the_adjusted_p():
    metrics, tests = evidence((0.85, 0.6, 0.7, 0.7), 200, (0.2, 0.2))
    details = " ".join(find("t", metrics, {"cv": tests}, METHODS, {"cv": 50}).details)
    assert "gain +0.15 (adjusted interval -0.05 to +0.35; adjusted p = 0.200)" in details
