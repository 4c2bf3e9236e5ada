"""Every independently computed case in reference/conformal.json."""

import math
from fractions import Fraction

import numpy as np
import pytest
from helpers import reference

import cpopda
from cpopda.bands.counts import count_chances
from cpopda.conformal.calibration.threshold import check_alpha, threshold_index
from cpopda.conformal.sizes.bound import draw_allowance
from cpopda.conformal.sizes.size import binary_kl

CASES = {case["id"]: case["rows"] for case in reference("conformal")["cases"]}


def numbers(value):
    """Turn exact decimals and fractions into floats, and unwrap each {"value": ...}."""
    if isinstance(value, dict):
        if "value" in value:
            return value["value"]
        return {key: numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [numbers(item) for item in value]
    return float(Fraction(value)) if isinstance(value, str) else value


def close(expected):
    return pytest.approx(expected, rel=1e-11, abs=1e-14)


class Capped(cpopda.IntervalScore):
    """Lp, with the cases' R_max: half of the target's range, as for a prediction at its middle."""

    def __init__(self, p):
        self.lp = cpopda.Lp(p)

    def target_scores(self, predictions, y):
        return self.lp.target_scores(predictions, y)

    def interval(self, predictions, threshold):
        return self.lp.interval(predictions, threshold)

    def length(self, thresholds):
        return self.lp.length(thresholds)

    def largest(self, bounds):
        return ((bounds[1] - bounds[0]) / 2) ** self.lp.p


class Given(cpopda.LabelScore):
    """Looks scores up in a table, by the position of a one-hot row's 1."""

    def __init__(self, table):
        self.table = np.array(table)

    def label_scores(self, probabilities, noise):
        return self.table[probabilities.argmax(axis=1)]


def classifier(classes, accuracy, rows):
    right = round(accuracy * rows)
    return np.eye(classes)[[0] * rows], [0] * right + [1] * (rows - right)


def errors(support, probs):
    return np.repeat(support, np.round(10 * np.array(probs)).astype(int))


def check_n_alpha(expected, n_cal, alpha):
    for written in (alpha, np.float32(alpha), 1 - round(1 - alpha, 2)):
        assert threshold_index(n_cal, check_alpha(written)) == expected["n_alpha"]
    if expected["infinite"]:
        with pytest.warns(cpopda.GuaranteeWarning):
            assert cpopda.conformal_threshold(range(n_cal), alpha) == math.inf
    else:
        assert cpopda.conformal_threshold(range(n_cal), alpha) == expected["n_alpha"]


def check_d_kl(expected, a, b):
    assert binary_kl(a, b) == close(expected)


def check_beta_44(expected, n_tr, delta, c):
    assert cpopda.beta_information(n_tr, delta=delta, c=c) == close(expected)


def check_mu(expected, n_tr, delta):
    assert draw_allowance(n_tr, delta) == close(expected)
    rows, options = classifier(2, 1, n_tr), {"score": "zero_one", "n_cal": 20, "alpha": 0.7}
    corollary = cpopda.size_bound(*rows, beta=0.1, draws="per_row", delta=delta, **options)
    assert corollary.size == close(cpopda.size_bound(*rows, beta=0.1 + expected, **options).size)


def check_eq_21(expected, K, P_tr, n_tr, **design):
    rows = classifier(K, P_tr, n_tr)
    bound = cpopda.size_bound(*rows, score="zero_one", tail="chernoff", **design)
    assert bound.normalized == close(expected)
    assert bound.vacuous == (expected == 1)


def check_exact_zero_one(expected, K, accuracy, **design):
    curve = cpopda.size_curve(*classifier(K, accuracy, 20), score="zero_one")
    assert curve.point(**design) == close(expected)


def lp_bounds(p, targets, R_max, domain_width, **design):
    score, bounds = Capped(p), (-domain_width / 2, domain_width / 2)
    assert score.largest(bounds) == R_max
    return [
        cpopda.size_bound([0] * 4, targets, score=score, bounds=bounds, tail=tail, **design)
        for tail in ("chernoff", "binomial")
    ]


def check_theorem1_L1(expected, train_scores, **case):
    chernoff, binomial = lp_bounds(1, train_scores, **case)
    assert chernoff.r_min == binomial.r_min == expected["R_min"]
    assert chernoff.normalized == close(expected["chernoff"])
    assert binomial.normalized == close(expected["binomial_eq56"])


def check_eq_25_not_a_bound(expected, scores_uniform_on, p, **case):
    chernoff, binomial = lp_bounds(p, np.power(scores_uniform_on, 1 / p), **case)
    assert chernoff.r_min == expected["R_min"]
    assert chernoff.normalized == close(expected["corrected"])
    assert binomial.normalized == close(expected["true"])
    assert expected["printed_do_not_use"] < binomial.normalized


def check_exact_L1_discrete(expected, support, probs, **design):
    curve = cpopda.size_curve(np.zeros(10), errors(support, probs), score="absolute")
    assert curve.point(**design) == close(expected)


def check_exact_L1_clipped(expected, support, probs, f, lo, hi, **design):
    rows = np.full(10, f), f + errors(support, probs)
    curve = cpopda.size_curve(*rows, score="absolute", bounds=(lo, hi))
    assert curve.point(**design) == close(expected)


def check_exact_label_scores_ties(expected, label_scores, equiprobable_x_y, **design):
    x, y = np.transpose(equiprobable_x_y)
    curve = cpopda.size_curve(np.eye(3)[x], y, score=Given(label_scores))
    assert curve.point(**design) == close(expected["size"])


def check_dkw_interval_L1(expected, heldout_scores, delta, R_max, **design):
    options = {"bounds": (0, R_max), "clip": False, "method": "dkw", "confidence": 1 - delta}
    curve = cpopda.size_curve([0] * 4, heldout_scores, score="absolute", **options)
    for end, value in expected.items():
        assert getattr(curve, end)(**design) == close(value)


def check_rank_of_threshold(expected, m, n_cal, alpha):
    assert count_chances(m, threshold_index(n_cal, alpha) + 1, n_cal) == close(expected["pmf"])


@pytest.mark.parametrize(
    ("name", "index"), [(name, index) for name in CASES for index in range(len(CASES[name]))]
)
def test_reference_case(name, index):
    row = numbers(CASES[name][index])
    globals()[f"check_{name}"](row["expected"], **row["inputs"])
