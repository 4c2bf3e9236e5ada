"""Tuning curves, focused bands and planning."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cpopda
from cpopda import tuning_curve

pytestmark = pytest.mark.filterwarnings("ignore:The estimate cannot")
INF = np.inf
SCORES = st.lists(
    st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1, width=32), min_size=1, max_size=30
)


def sides(curve, k):
    return np.array([curve.lower(k), curve.point(k), curve.upper(k)])


def uniform_truth(k, q, minimize):
    return 1 - (1 - q) ** (1 / k) if minimize else q ** (1 / k)


def ranks(n, k, **options):
    """Each side as a rank, with 0 and n + 1 for the bounds."""
    return sides(tuning_curve(np.arange(1, n + 1), bounds=(0, n + 1), **options), k).astype(int)


def holds(lower, upper, n, truth, runs=100_000):
    """Count the uniform samples whose band, given as ranks, holds `truth` everywhere."""
    uniforms = np.sort(np.random.default_rng(n).random((runs, n)), axis=1)
    padded = np.pad(uniforms, [(0, 0), (1, 1)], constant_values=(0, 1))
    # Of the budgets that share a rank, only the most demanding matters.
    floor, ceiling = np.zeros(n + 2), np.ones(n + 2)
    np.minimum.at(ceiling, lower, truth)
    np.maximum.at(floor, upper, truth)
    return ((floor <= padded) & (padded <= ceiling)).all(axis=1).sum(), runs


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("q", [0.5, 0.15, 0.9])
def test_quantile_band_is_exact_over_real_budgets(q, minimize):
    k = np.geomspace(1e-3, 1e5, 200_000)
    lower, _, upper = ranks(15, k, statistic=q, minimize=minimize)
    assert_rate(*holds(lower, upper, 15, uniform_truth(k, q, minimize)), 0.8)


@pytest.mark.parametrize("minimize", [False, True])
def test_mean_band_is_conservative(minimize):
    k, held = np.array([0.5, 1, 3, 10, 100]), 0
    truth = 1 / (k + 1) if minimize else k / (k + 1)
    for scores in np.random.default_rng(0).random((400, 15)):
        curve = tuning_curve(scores, statistic="mean", bounds=(0, 1), minimize=minimize)
        held += ((curve.lower(k) <= truth) & (truth <= curve.upper(k))).all()
    assert_rate(held, 400, 0.8, side="at_least")


@pytest.mark.parametrize("focus", [None, 3])
@pytest.mark.parametrize("minimize", [False, True])
def test_ties_by_enumeration(minimize, focus):
    n, k = 10, np.arange(1, 4)
    counts = [c for c in itertools.product(range(n + 1), repeat=3) if sum(c) == n]
    curves = [tuning_curve(np.repeat([0, 1, 2], c), minimize=minimize, focus=focus) for c in counts]
    lower, _, upper = np.transpose([sides(curve, k) for curve in curves], (1, 0, 2))
    for p in np.random.default_rng(0).dirichlet([1, 1, 1], 200):
        truth = np.searchsorted(np.cumsum(p), uniform_truth(k, 0.5, minimize))
        covered = ((lower <= truth) & (truth <= upper)).all(axis=1)
        assert stats.multinomial.pmf(counts, n, p) @ covered >= 0.8


@given(
    SCORES,
    st.sampled_from(["median", "mean", 0.1, 0.9]),
    st.booleans(),
    st.sampled_from([None, (0, 1), (0, None)]),
    st.sampled_from([0.01, 0.8, 0.999]),
    st.sampled_from(["ld_highest_density", "ld_equal_tailed", "ks", "dkw"]),
)
def test_sides_are_ordered_and_monotone(scores, statistic, minimize, bounds, confidence, method):
    options = {"statistic": statistic, "bounds": bounds, "confidence": confidence, "method": method}
    found = sides(tuning_curve(scores, minimize=minimize, **options), [1e-6, 0.3, 1, 2, 9.5, 1e300])
    assert (found[0] <= found[1]).all() and (found[1] <= found[2]).all()
    rising = -found if minimize else found
    assert (rising[:, :-1] <= rising[:, 1:]).all()


@given(SCORES, st.sampled_from(["mean", 0.2, 0.5]))
def test_minimising_mirrors_maximising(scores, statistic):
    k = np.array([0.37, 1, 1.01, 2, 2.9, 17])
    low = tuning_curve(scores, minimize=True, statistic=statistic, bounds=(0, 1))
    flipped = statistic if statistic == "mean" else 1 - statistic
    high = tuning_curve(-np.array(scores), statistic=flipped, bounds=(-1, 0))
    np.testing.assert_array_equal(sides(low, k), -sides(high, k)[::-1])
    assert low.reach == high.reach


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("q", [0.5, 0.9])
def test_reach_is_where_the_band_opens(q, minimize):
    curve = tuning_curve(range(30), statistic=q, minimize=minimize)
    side = curve.lower if minimize else curve.upper
    assert curve.reach == pytest.approx(cpopda.reach(30, statistic=q, minimize=minimize))
    assert np.isfinite(side(curve.reach)) and np.isinf(side(curve.reach * (1 + 1e-9)))


def test_ordinary_oddities():
    assert sides(tuning_curve([0.7]), 1).tolist() == [-INF, 0.7, INF]
    assert sides(tuning_curve([0.7] * 48), 3).tolist() == [0.7] * 3
    assert "tie" in str(tuning_curve([0.7] * 48))
    failed = [-INF] * 30 + list(range(18))
    assert tuning_curve(failed).point([1, 8]).tolist() == [-INF, 14]
    assert tuning_curve(failed, bounds=(0, 20)).point(1) == 0
    assert sides(tuning_curve(failed, statistic="mean"), 50).tolist() == [-INF, -INF, INF]
    assert tuning_curve([INF, 1, 2], minimize=True, statistic="mean").point(2) == INF
    assert sides(tuning_curve([-INF] * 48), 2).tolist() == [-INF] * 3
    for scores in ([0.7], failed, [-INF] * 48, [INF, -INF, 0], [1e300, -1e300, 0] * 9):
        curve = tuning_curve(scores)
        assert "budget" in str(curve)
        assert np.isfinite(curve.plot().get_ylim()).all()


def test_a_diverged_trial_does_not_swamp_the_mean():
    scores = np.append(np.ones(999), 1e30)
    assert cpopda.expected_best(scores, 20, minimize=True) == pytest.approx(1)
    assert cpopda.expected_best(scores, 2, minimize=True, estimator="u") == 1


def test_v_statistic_at_a_hundred_thousand():
    n = 100_000
    expected = [(n + 1) / 2, (n + 1) * (4 * n - 1) / (6 * n), n]
    np.testing.assert_allclose(cpopda.expected_best(np.arange(1, n + 1), [1, 2, 1e9]), expected)


def test_many_budgets_need_little_memory():
    curve = tuning_curve(np.random.default_rng(0).random(5000), statistic="mean", bounds=(0, 1))
    tracemalloc.start()
    curve.upper(np.arange(1, 5001))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_containers_and_shapes():
    scores = np.random.default_rng(0).random(20).astype(np.float32)
    before, expected = scores.copy(), tuning_curve(scores.tolist()).point(3)
    series = pd.Series(scores, index=range(40, 20, -1))
    for source in (scores, tuple(scores), series, series.astype("Float32"), cpopda.Trials(scores)):
        curve = tuning_curve(source, confidence=np.float32(0.8), minimize=np.False_)
        assert curve.point(np.int8(3)) == expected and curve.confidence == 0.8
    assert type(curve.point(3)) is float and curve.upper(np.ones((2, 3))).shape == (2, 3)
    assert (scores == before).all() and scores.flags.writeable


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize(
    ("n", "focus", "q", "method"),
    [
        (21, 8, 0.5, "ld_highest_density"),
        (48, 8, 0.5, "ld_highest_density"),
        (10, 8, 0.5, "ld_highest_density"),
        (30, 5, 0.2, "ld_equal_tailed"),
        (60, 12, 0.9, "ks"),
        (2, 1, 0.5, "dkw"),
    ],
)
def test_focused_band(n, focus, q, method, minimize):
    k, options = np.arange(1, focus + 1), {"statistic": q, "minimize": minimize, "method": method}
    curve = tuning_curve(range(n), focus=focus, **options)
    lower, point, upper = ranks(n, k, focus=focus, **options)
    usual = ranks(n, k, **options)
    assert (usual[0] <= lower).all() and (upper <= usual[2]).all() and (point == usual[1]).all()
    assert (lower <= point).all() and (point <= upper).all() and curve.achieved_confidence >= 0.8
    truth = uniform_truth(k, q, minimize)
    assert_rate(*holds(lower, upper, n, truth), curve.achieved_confidence)

    # Exactly: follow the binomial count of scores below the curve, from budget to budget.
    counts, mass, before = np.arange(n + 1), np.eye(n + 1)[0], 0
    for i in np.argsort(truth):
        chance = (truth[i] - before) / (1 - before)
        mass = mass @ stats.binom.pmf(counts - counts[:, None], n - counts[:, None], chance)
        mass, before = mass * ((counts >= lower[i]) & (counts < upper[i])), truth[i]
    assert mass.sum() == pytest.approx(curve.achieved_confidence, abs=1e-11)

    # Between and beyond the budgets, the band holds just as often.
    real = np.union1d(k, np.geomspace(0.01, 1000, 999))
    lower, _, upper = ranks(n, real, focus=focus, **options)
    assert_rate(
        *holds(lower, upper, n, uniform_truth(real, q, minimize)), curve.achieved_confidence
    )


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("method", ["ld_highest_density", "ld_equal_tailed", "ks"])
@pytest.mark.parametrize(("n", "confidence", "q"), [(5, 0.5, 0.5), (30, 0.95, 0.3)])
def test_the_band_spends_exactly_its_error_budget(n, confidence, q, method, minimize):
    """Read each rank's limits back from the curve, just either side of every step."""
    options = {"confidence": confidence, "statistic": q, "method": method, "minimize": minimize}
    steps = tuning_curve(range(n), **options)._steps
    k = np.outer(steps[(steps > 0) & (steps < INF)], [1 - 1e-9, 1 + 1e-9]).ravel()
    (lower, _, upper), truth = ranks(n, k, **options), uniform_truth(k, q, minimize)
    floor, ceiling = np.zeros(n + 2), np.ones(n + 2)
    np.minimum.at(ceiling, lower, truth)
    np.maximum.at(floor, upper, truth)
    assert cpopda.band_coverage(floor[1:-1], ceiling[1:-1]) == pytest.approx(confidence, abs=1e-6)
    both = cpopda.compare({"a": range(n), "b": range(n)[::-1]}, **options).curves.values()
    assert [curve.achieved_confidence for curve in both] == pytest.approx([confidence] * 2)


def test_focus_targets():
    lower, _, upper = ranks(48, np.arange(1, 9), focus=8)
    assert (upper - lower).sum() <= 80
    assert tuning_curve(range(21), focus=8).reach == 8 == cpopda.reach(21, focus=8)
    assert "trials_needed" in str(tuning_curve(range(10), focus=8))
    assert "focus" in str(tuning_curve(range(21)))


def test_a_long_focus_survives_rounding():
    for minimize in (False, True):
        curve = tuning_curve(range(9000), focus=3000, minimize=minimize)
        assert curve.reach == 3000 and np.isfinite(sides(curve, 3000)).all()


@pytest.mark.parametrize(
    "design",
    [{}, {"confidence": 0.5}, {"method": "ks"}, {"statistic": 0.7, "minimize": True}],
    ids=str,
)
@pytest.mark.parametrize("budget", [2, 5])
def test_trials_needed_by_brute_force(budget, design):
    usual = cpopda.trials_needed(budget, **design)
    for focus in (None, budget):
        sizes = range(1, usual + 10)
        short = [n for n in sizes if cpopda.reach(n, focus=focus, **design) < budget]
        assert cpopda.trials_needed(budget, focused=bool(focus), **design) == max(short) + 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tuning_curve([]), ValueError, "scores is empty"),
        (lambda: tuning_curve([1, np.nan]), ValueError, r"scores\[1\] is nan"),
        (lambda: tuning_curve(["0.9"]), TypeError, "not a number"),
        (lambda: tuning_curve([[1, 2]]), ValueError, "one-dimensional"),
        (lambda: tuning_curve([0.5, 93], bounds=(0, 1)), ValueError, r"scores\[1\] is 93"),
        (lambda: tuning_curve([1], confidence=80), ValueError, r"use 0\.8"),
        (lambda: tuning_curve([1], method="bootstrap"), ValueError, "method must be one of"),
        (lambda: tuning_curve([1], minimize="no"), TypeError, "minimize"),
        (lambda: tuning_curve([1], statistic="max"), ValueError, "statistic"),
        (lambda: tuning_curve([1], statistic=1e-17, minimize=True), ValueError, "from 1e-9"),
        (lambda: tuning_curve([1], statistic="mean", focus=8), ValueError, "cannot be focused"),
        (lambda: tuning_curve([1], focus=2.5), ValueError, "focus must be a whole"),
        (lambda: tuning_curve([-INF, INF], statistic="mean"), ValueError, "no mean"),
        (lambda: tuning_curve([1]).point(0), ValueError, "k is 0.0"),
        (lambda: tuning_curve([1]).upper([1, -2]), ValueError, r"k\[1\]"),
        (lambda: tuning_curve([1]).plot(max_budget=1), ValueError, "max_budget"),
        (lambda: cpopda.expected_best([1], 1.5, estimator="u"), ValueError, "whole number"),
        (lambda: cpopda.expected_best([1], 1, estimator="w"), ValueError, "estimator"),
        (lambda: cpopda.reach(9, statistic="mean"), ValueError, "no reach"),
        (lambda: cpopda.trials_needed(0), ValueError, "budget is 0"),
        (lambda: cpopda.trials_needed(2.5, focused=True), ValueError, "whole number"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("minimize", [False, True])
def test_plot_draws_true_steps(minimize):
    curve = tuning_curve(np.random.default_rng(0).random(48), minimize=minimize)
    line = curve.plot().lines[0]
    x, y = line.get_data()
    k = np.random.default_rng(1).uniform(1, 16, 500)
    assert line.get_drawstyle() == "steps-post"
    np.testing.assert_array_equal(y[np.searchsorted(x, k) - 1], curve.point(k))


def test_plot_ignores_diverged_trials_and_shares_axes():
    rng = np.random.default_rng(0)
    losses = np.append(rng.uniform(0.2, 0.4, 30), [1e9] * 14 + [INF] * 4)
    ax = tuning_curve(losses, minimize=True).plot(label="_a $b$")
    assert 0.1 < ax.get_ylim()[0] < 0.22 and ax.get_ylim()[1] < 0.6
    assert tuning_curve(losses + 1, minimize=True).plot(ax) is ax
    assert ax.get_ylim()[0] < 0.22 and ax.get_ylim()[1] > 1.25
    assert "a" in ax.get_legend().get_texts()[0].get_text() and ax.get_xlabel() and ax.get_ylabel()
    assert ax.lines[0].get_color() != ax.lines[2].get_color()
