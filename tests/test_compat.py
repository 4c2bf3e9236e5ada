"""`cpopda.compat` against enumeration and closed forms, and where it departs from opda."""

import itertools
import math
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, assert_rate
from matplotlib import pyplot as plt
from scipy import stats

import cpopda
from cpopda.compat import random, utils, visualization
from cpopda.compat.nonparametric import EmpiricalDistribution

INF = math.inf
METHODS = ["dkw", "ks", "ld_equal_tailed", "ld_highest_density"]
bands = EmpiricalDistribution.confidence_bands


def limits(n, confidence, method):
    ranks = np.arange(n)
    lower, _, upper = bands(ranks, confidence, method=method)
    return lower.cdf(ranks), upper.cdf(ranks - 0.5)


@pytest.mark.parametrize("best", [max, min])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_weighted_curves_by_enumeration(k, best):
    ys, ws = [5, 1, 2, 2, 9, 0], [Fraction(tenths, 10) for tenths in (2, 1, 3, 4, 0, 0)]
    outcomes = [
        (best(y for y, _ in draws), math.prod(w for _, w in draws))
        for draws in itertools.product(zip(ys, ws, strict=True), repeat=k)
    ]
    scores = EmpiricalDistribution(ys, ws, -1, 10)
    mean = float(sum(y * w for y, w in outcomes))
    assert scores.average_tuning_curve(k, best is min) == pytest.approx(mean)
    for q in (Fraction(percent, 100) for percent in range(1, 101)):
        expected = min(y for y in ys if sum(w for z, w in outcomes if z <= y) >= q)
        assert scores.quantile_tuning_curve(k, float(q), best is min) == expected
        assert k > 1 or scores.ppf(float(q)) == expected


@pytest.mark.parametrize("best", [max, min])
@pytest.mark.parametrize("ys", [[3, 1, 4, 1, 5], [2, -INF, 1, 3], [INF, 1, 2], [-INF, 0, INF, 1]])
def test_estimators_by_enumeration(ys, best):
    scores, minimize = EmpiricalDistribution(ys), best is min
    for k in range(1, 7):
        subsets = [best(subset) for subset in itertools.combinations(ys, min(k, len(ys)))]
        draws = [best(draw) for draw in itertools.product(ys, repeat=k)]
        assert scores.naive_tuning_curve(k, minimize) == best(ys[:k])
        np.testing.assert_allclose(scores.u_tuning_curve(k, minimize), sum(subsets) / len(subsets))
        np.testing.assert_allclose(scores.v_tuning_curve(k, minimize), sum(draws) / len(draws))


def test_the_u_statistic_does_not_overflow():
    k = np.array([1, 2, 1000, 2000])
    found = EmpiricalDistribution(np.arange(1, 2001)).u_tuning_curve(k)
    np.testing.assert_allclose(found, k * 2001 / (k + 1), rtol=1e-13)


def test_a_quantile_on_a_step_is_the_lower_score():
    for n in range(2, 100, 2):
        scores = EmpiricalDistribution(np.arange(1, n + 1))
        assert scores.ppf(0.5) == scores.quantile_tuning_curve(1) == n / 2


def test_extreme_budgets_give_the_limit():
    scores = EmpiricalDistribution([1, 2, 3], a=0, b=9)
    for curve in (scores.quantile_tuning_curve, scores.average_tuning_curve):
        assert curve([1e-20, 1e20, INF]).tolist() == [1, 3, 3]
        assert curve([1e-20, 1e20, INF], minimize=True).tolist() == [3, 1, 1]
    assert EmpiricalDistribution([-INF, 1]).average_tuning_curve(1e5) == -INF


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [1, 2, 48])
def test_bands_are_the_exact_ones(n, method):
    expected = cpopda.band_limits(n, confidence=0.9, method=method)
    np.testing.assert_array_equal(limits(n, 0.9, method), expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("confidence", [0, 1e-9, 1 - 1e-10, 1])
@pytest.mark.parametrize("n", [1, 5])
def test_extreme_confidences_are_kept(n, confidence, method):
    coverage = cpopda.band_coverage(*limits(n, confidence, method))
    assert coverage >= confidence - 1e-14
    assert method == "dkw" or coverage <= confidence + 1.01e-6


def test_bands_cover_as_often_as_asked():
    hits = 0
    for ys in np.random.default_rng(0).random((2000, 7)):
        lower, _, upper = bands(ys, 0.7, 0, 1)
        hits += (lower.cdf(ys) <= ys).all() and (ys <= upper.cdf(ys - 1e-15)).all()
    assert_rate(hits, 2000, 0.7)


def test_a_side_is_the_distribution_that_its_attributes_describe():
    with pytest.warns(RuntimeWarning, match="tie") as caught:
        sides = bands([3, 0, 2, 2, 5], 0.6, 0, 5)
    assert caught[0].filename == __file__
    grid = np.arange(-1.0, 7)
    for side in sides:
        rebuilt = EmpiricalDistribution(side.ys, side.ws, side.a, side.b)
        assert rebuilt == side == pickle.loads(pickle.dumps(side))
        np.testing.assert_allclose(rebuilt.cdf(grid), side.cdf(grid))
        np.testing.assert_allclose(np.cumsum(side.pmf(grid)), [side.cdf(y) for y in grid])


def test_inputs_are_copied_and_may_be_pandas():
    ys, ws = np.array([2.0, 1.0]), np.array([0.25, 0.75])
    scores = EmpiricalDistribution(ys, ws)
    ys[:], ws[:] = 0, 0
    assert scores.mean == 1.25
    assert bands(pd.Series([2.0, 1.0], index=[7, 3]), 0.5) == bands([2.0, 1.0], 0.5)


def test_sampling_follows_the_seed_and_the_weights(monkeypatch):
    monkeypatch.setattr(random, "DEFAULT_GENERATOR", None)
    scores = EmpiricalDistribution([0, 1, 2], [0.7, 0.3, 0])
    random.set_seed(3)
    draws = scores.sample(5000)
    np.testing.assert_array_equal(draws, scores.sample(5000, generator=np.random.default_rng(3)))
    assert_rate(draws.sum(), 5000, 0.3)
    with pytest.raises(TypeError, match="default_rng"):
        scores.sample(generator=3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: EmpiricalDistribution([1, math.nan]),
        lambda: EmpiricalDistribution([1, 2], [1, math.nan]),
        lambda: EmpiricalDistribution([1], a=math.nan),
        lambda: EmpiricalDistribution([1]).cdf(math.nan),
        lambda: EmpiricalDistribution([1]).pmf(math.nan),
        lambda: EmpiricalDistribution([1]).ppf(math.nan),
        lambda: EmpiricalDistribution([1]).quantile_tuning_curve(math.nan),
        lambda: utils.sort_by_first([1, math.nan]),
    ],
)
def test_nan_is_refused(call):
    with pytest.raises(ValueError, match="is nan"):
        call()


@pytest.mark.parametrize("coverage", [0, 1e-15, 1e-12, 1e-8, 0.3, 1 - 1e-12, 1])
def test_highest_density_intervals_hold_their_mass(coverage):
    a, b = np.array([[1.001], [2], [50], [1e5]]), np.array([0.7, 1, 1.5, 2, 300])
    lower, upper = utils.beta_highest_density_interval(a, b, coverage)
    assert (lower <= upper).all()
    mass = stats.beta.cdf(upper, a, b) - stats.beta.cdf(lower, a, b)
    np.testing.assert_allclose(mass, coverage, atol=1e-7)


def test_normal_tails_keep_their_precision():
    assert utils.normal_cdf(-10) == pytest.approx(
        math.erfc(10 / math.sqrt(2)) / 2, rel=1e-12, abs=0
    )
    assert utils.normal_ppf(utils.normal_cdf(-10)) == pytest.approx(-10)


def test_lightness_keeps_the_hue():
    assert visualization.color_with_lightness("#0000ff", 0.25) == pytest.approx((0, 0, 0.5))
    with pytest.raises(ValueError, match="lightness is 75"):
        visualization.color_with_lightness("red", 75)


def test_plot_distribution_draws_where_it_is_told():
    figure, axes = plt.subplots(2, 2)
    assert visualization.plot_distribution([3, 1, 2, 2], "z", axes=axes[:, 1])[0] is figure
    assert [ax.has_data() for ax in axes.flat] == [False, True, False, True]
    assert axes[1, 1].lines[0].get_xydata()[1:].tolist() == [[1, 0.25], [2, 0.5], [2, 0.75], [3, 1]]
    with pytest.raises(ValueError, match="two Axes"):
        visualization.plot_distribution([1, 2], axes=axes[0, 0])
    with pytest.raises(ValueError, match="finite"):
        visualization.plot_distribution([1, INF])


def test_importing_changes_nothing():
    script = """
import pickle, sys, warnings
import numpy as np
import cpopda
assert "cpopda.compat" not in sys.modules
state = lambda: (list(warnings.filters), np.geterr(), pickle.dumps(np.random.get_state()))
before = state()
from cpopda.compat import nonparametric, random, utils, visualization
assert state() == before
assert not {"matplotlib", "pandas", "scipy.stats", "opda"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
