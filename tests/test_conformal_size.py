"""Size curves and bounds, against truths that are known in closed form or by enumeration."""

import numpy as np
import pytest
from helpers import assert_rate
from populations import ALPHA, N_CAL, RANK, holds, tied, true_sizes
from scipy import stats

import cpopda
from cpopda import size_bound, size_curve
from cpopda.conformal.sizes.size import expected_size
from cpopda.conformal.sizes.size_function import moment_limits


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize("name", ["zero_one", "lac", "aps", "absolute", "normalized", "cqr"])
def test_band_covers_with_ties(name, statistic):
    population, rng = tied(name), np.random.default_rng(1)
    options = {**population.options, "statistic": statistic}
    truth = population.truth[statistic]
    whole = size_curve(population.predictions, population.y, **options)
    if statistic == "mean":
        np.testing.assert_allclose(whole.point(N_CAL, ALPHA), truth, atol=1e-9)
    hits = sum(holds(size_curve(*population.draw(rng, 120), **options), truth) for _ in range(80))
    assert_rate(hits, 80, 0.9, side="at_least")


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize("score", ["lac", "absolute"])
def test_band_covers_without_ties(score, statistic):
    rng, r = np.random.default_rng(0), np.linspace(0, 1, 4001)
    if score == "lac":  # flat Dirichlet rows: the true label's probability is Beta(2, 3)
        truth = true_sizes(stats.beta.cdf(r, 3, 2), 4 * r**3, 4)[statistic]
    else:  # independent uniform predictions and targets, with clipped intervals
        truth = true_sizes(2 * r - r**2, 2 * r - r**2, 1)[statistic]
    hits = 0
    for _ in range(80):
        if score == "lac":
            rows, options = (rng.dirichlet([2, 1, 1, 1], 150), np.zeros(150)), {}
        else:
            rows, options = rng.random((2, 150)), {"bounds": (0, 1)}
        hits += holds(size_curve(*rows, score=score, statistic=statistic, **options), truth)
    assert_rate(hits, 80, 0.9, side="at_least")


def test_ignoring_the_error_in_the_size_function_would_not_cover():
    population, rng = tied("lac"), np.random.default_rng(0)
    truth = population.truth["median"][2, 1]
    curves = [
        size_curve(*population.draw(rng, 500), **population.options, statistic="median")
        for _ in range(30)
    ]
    assert np.mean([abs(curve.point(100, 0.5) - truth) > 1e-9 for curve in curves]) > 0.8
    assert all(curve.lower(100, 0.5) <= truth <= curve.upper(100, 0.5) for curve in curves)


def test_the_band_is_exact_when_the_size_function_is_known():
    """Over all levels, holding the median's band is the same event as holding the CDF's."""
    rng, levels = np.random.default_rng(0), np.linspace(0.0005, 0.9995, 1000)
    truth = 2 * stats.beta.median(np.ceil(10**6 * (1 - levels)), np.floor(10**6 * levels))
    options = {"score": "absolute", "statistic": "median", "confidence": 0.6}
    n = 10**6 - 1
    side = size_curve([0] * 10, np.arange(1, 11) / 2, **options)  # sizes are the ranks
    low, high = side.lower(n, levels).astype(int), side.upper(n, levels).clip(max=11).astype(int)
    sizes = np.c_[np.zeros(4000), 2 * np.sort(rng.random((4000, 10))), np.full(4000, np.inf)]
    hits = ((sizes[:, low] <= truth) & (truth <= sizes[:, high])).all(axis=1).sum()
    assert_rate(hits, 4000, 0.6)


@pytest.mark.parametrize("m", [1, 10, 300])
def test_size_limits_allow_for_rare_full_sets(m):
    """Sizes are 1 or 10, so every sample is one of m + 1 and coverage can be summed."""
    share = np.arange(m + 1) / m
    lower, upper = moment_limits(1 + 9 * share, 81 * share * (1 - share), m, (0, 10), 0.05)
    for chance in np.geomspace(1e-4, 1, 60):
        weights = stats.binom.pmf(range(m + 1), m, chance)
        assert weights @ (lower > 1 + 9 * chance) <= 0.05 >= weights @ (upper < 1 + 9 * chance)


def test_the_band_beats_hoeffding_and_does_not_grow_with_unused_classes():
    rng = np.random.default_rng(0)
    rows = rng.dirichlet([6, 0.3, 0.3], 1000)
    for classes in (10, 1000):
        curve = size_curve(np.pad(rows, [(0, 0), (0, classes - 3)]), np.zeros(1000), score="lac")
        assert curve.upper(500, 0.1) - curve.lower(500, 0.1) < 0.3  # Hoeffding adds 0.086 a class


def test_unbounded_scores_get_the_true_trivial_answer():
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    mean = size_curve(0 * y, y, score="absolute")
    assert mean.upper([100, 10**6], 0.5).tolist() == [np.inf] * 2 and "median" in repr(mean)
    assert mean.lower(100, 0.1) < mean.point(100, 0.1) < 4
    assert mean.lower(8, 0.1) == mean.point(8, 0.1) == mean.spread(8, 0.1)[0] == np.inf
    assert size_curve(0 * y, y, score="absolute", statistic="median").upper(100, 0.1) < 5
    scaled = size_curve(np.c_[0 * y, rng.uniform(1, 2, 500)], y, score="normalized", statistic=0.9)
    assert 0.6 < scaled.lower(100, 0.1) / scaled.point(100, 0.1) < 1
    assert scaled.upper(100, 0.1) == np.inf and "finite bounds" in " ".join(repr(scaled).split())
    assert "no upper limit" in mean.plot().get_legend().get_texts()[-1].get_text()


@pytest.mark.parametrize("outlier", [1, 1e12])
def test_a_grid_agrees_with_single_settings(outlier):
    y = np.append(np.random.default_rng(0).normal(size=2999), outlier)
    options = {"score": "absolute", "bounds": (-10, 10 * outlier), "clip": False}
    curve = size_curve(0 * y, y, **options, method="dkw")
    n_cal, alphas = np.array([[9], [50], [400]]), np.linspace(0.02, 0.9, 9)
    for end in (curve.lower, curve.point, curve.upper):
        single = [[end(n, alpha) for alpha in alphas] for n in n_cal[:, 0]]
        np.testing.assert_allclose(end(n_cal, alphas), single, rtol=1e-9)
    assert expected_size(0 * y, y, 50, 0.1, **options) == pytest.approx(curve.point(50, 0.1))
    assert isinstance(curve.point(50, 0.1), float) and curve.point([], 0.1).shape == (0,)


def test_a_users_interval_score_matches_the_built_in_one():
    class Mine(cpopda.IntervalScore):
        def target_scores(self, predictions, y):
            return abs(y - predictions)

        def interval(self, predictions, threshold):
            return predictions - threshold, predictions + threshold

    rows = np.random.default_rng(0).random((2, 2500))
    mine, theirs = (size_curve(*rows, score=s, bounds=(0, 1)) for s in (Mine(), "absolute"))
    np.testing.assert_allclose(mine.point(N_CAL, ALPHA), theirs.point(N_CAL, ALPHA), rtol=1e-5)
    np.testing.assert_allclose(mine.lower(N_CAL, ALPHA), theirs.lower(N_CAL, ALPHA))
    r = np.linspace(0, 1, 4001)
    assert holds(mine, true_sizes(2 * r - r**2, 2 * r - r**2, 1)["mean"])


def test_spread_is_that_of_calibrations():
    y = np.linspace(0, 1, 2001)
    curve = size_curve(0 * y, y, score="absolute", method="dkw")
    expected = 2 * np.array(stats.beta(18, 2).interval(0.8))
    np.testing.assert_allclose(curve.spread(19, 0.1, share=0.8), expected, atol=2e-3)
    low, high = curve.spread([19, 10**8], 0.1)
    assert high[1] - low[1] < 2e-3 < high[0] - low[0]


def test_predictive_spread_holds_the_next_calibration():
    ranks = size_curve([0] * 60, np.arange(1, 61) / 2, score="absolute")
    low, high = (int(end) for end in ranks.spread(39, 0.3, share=0.8, predictive=True))
    rng = np.random.default_rng(0)
    held_out, threshold = (
        np.sort(rng.random((20_000, 60))),
        np.sort(rng.random((20_000, 39)))[:, 27],
    )
    hits = ((held_out[:, low - 1] <= threshold) & (threshold <= held_out[:, high - 1])).sum()
    assert_rate(hits, 20_000, 0.8, side="at_least")
    assert hits < 0.87 * 20_000


@pytest.mark.parametrize(
    ("setting", "message"),
    [((0.1, 0.1), "comes before alpha"), ((100, 10), "use 0.1"), (([1, 2], ALPHA), "column")],
)
def test_bad_settings(setting, message):
    with pytest.raises(ValueError, match=message):
        size_curve([0], [1], score="absolute").point(*setting)


@pytest.mark.parametrize("name", ["zero_one", "lac", "aps", "absolute", "normalized", "cqr"])
def test_the_bound_holds_with_a_proven_beta(name):
    population, rng = tied(name), np.random.default_rng(0)
    beta = cpopda.beta_pac_bayes(2000, delta=0.05, kl=0)
    options = {**population.options, "n_cal": N_CAL, "alpha": ALPHA, "beta": beta, "delta": 0.05}
    hits = 0
    for _ in range(30):
        rows, holdout = population.draw(rng, 2000), population.draw(rng, 500)[0]
        bound = size_bound(*rows, holdout=holdout, **options)
        hits += (bound.size >= population.truth["mean"] - 1e-9).all()
    assert_rate(hits, 30, 0.9, side="at_least")
    assert bound.vacuous[0, -1] and not bound.vacuous[-1, 0]
    chernoff = size_bound(*rows, holdout=holdout, tail="chernoff", **options)
    assert (chernoff.size >= bound.size - 1e-9).all()


def test_corollary_1_holds_for_a_randomised_learner():
    rng, truth = np.random.default_rng(0), 1 + stats.binom.cdf(RANK - 1, N_CAL, 0.85)
    options = {"score": "zero_one", "n_cal": N_CAL, "alpha": ALPHA, "beta": 0}
    for _ in range(30):  # a drawn model is right on any row with chance 0.85, so the gap is 0
        rows = np.eye(2)[(rng.random(2000) > 0.85).astype(int)], np.zeros(2000)
        bound = size_bound(*rows, draws="per_row", delta=0.05, **options)
        assert (bound.size >= truth - 1e-9).all() and not bound.vacuous.all()


def test_all_draws_average_over_models_and_count_rows_once():
    models = np.eye(2)[[[0] * 100, [0] * 80 + [1] * 20]]
    bound = size_bound(
        models, [0] * 100, score="zero_one", draws="all", n_cal=50, alpha=0.3, beta=1
    )
    assert bound.n_tr == 100 and bound.size == pytest.approx(1 + stats.binom.cdf(35, 50, 0.8))


def test_a_fitted_beta_is_called_an_estimate():
    train, test = (np.eye(2)[[0] * 100], [0] * 100), (np.eye(2)[[0] * 50], [0] * 45 + [1] * 5)
    gap = cpopda.generalization_gap(*train, *test, score="zero_one")
    assert (gap.gap, gap.beta_estimate) == pytest.approx((0.1, 1))
    bound = size_bound(*train, score="zero_one", n_cal=50, alpha=0.2, beta=gap)
    assert bound.size == pytest.approx(1 + stats.binom.cdf(40, 50, 0.9))
    assert bound.estimated and "is estimated to be" in repr(bound) and "no guarantee" in repr(bound)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "lac"}, "holdout"),
        ({"score": "lac", "holdout": np.eye(2)}, "needs delta"),
        ({"score": "lac", "holdout": np.eye(3), "delta": 0.1}, "holdout has 3 columns"),
        ({"draws": "per_row"}, "needs delta"),
        ({"score": cpopda.APS(randomized=True)}, "Corollary 1"),
        ({"beta": -1}, "cannot be negative"),
        ({"tail": "kl"}, "tail must be"),
    ],
)
def test_the_bound_refuses_what_it_cannot_justify(options, message):
    defaults = {"score": "zero_one", "n_cal": 9, "alpha": 0.1, "beta": 1}
    with pytest.raises(ValueError, match=message):
        size_bound(np.eye(2), [0, 1], **{**defaults, **options})


def test_the_bound_needs_beta_and_says_when_it_is_unbounded():
    options = {"score": "absolute", "n_cal": 10**6, "alpha": 0.5}
    with pytest.raises(TypeError, match="beta"):
        size_bound([0], [1], **options)
    bound = size_bound([0] * 100, range(100), beta=0.01, **options)
    assert (bound.size, bound.vacuous, bound.normalized) == (np.inf, True, None)
    assert "finite bounds" in repr(bound)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
def test_gamma_is_equation_10(p):
    r, result = np.array([1e-3, 1, 7]), cpopda.score_size([1], score=cpopda.Lp(p), bounds=(0, 8))
    expected = 2 * r ** (1 / p - 1) / (p * 8) * (r <= 8**p)  # no score exceeds R_max
    np.testing.assert_allclose(result.gamma(r), expected, rtol=1e-8)
    assert result.exact and result.gamma(-1) == 0


def test_estimated_gamma_is_the_density_of_a_random_labels_score():
    result = cpopda.score_size(np.random.default_rng(0).dirichlet([1] * 3, 50_000), score="lac")
    np.testing.assert_allclose(result.gamma([0.3, 0.8]), [0.6, 1.6], rtol=0.08)
    assert not result.exact


def test_curves_and_bounds_share_an_axes():
    rows, alphas = (np.eye(4)[[0] * 100], [0] * 90 + [1] * 10), np.array([0.05, 0.1, 0.3])
    curve = size_curve(*rows, score="zero_one")
    bound = size_bound(*rows, score="zero_one", n_cal=[[50], [200]], alpha=alphas, beta=0.5)
    ax = curve.plot(n_cal=50, alpha=alphas, normalized=True)
    assert bound.plot(ax, normalized=True) is ax
    expected = [curve.point(50, alphas) / 4, *bound.normalized]
    for line, sizes in zip(ax.lines, expected, strict=True):
        np.testing.assert_allclose(line.get_data(), [1 - alphas[::-1], sizes[::-1]])
    line = curve.plot(n_cal=[20, 80], alpha=0.2).lines[0]
    np.testing.assert_allclose(line.get_data(), [[20, 80], curve.point([20, 80], 0.2)])
    with pytest.raises(ValueError, match="finite bounds"):
        size_curve([0], [1], score="absolute").plot(normalized=True)


def test_a_gap_does_not_carry_over_to_another_score():
    train, test = ([[0.99, 0.01]] * 100, [0] * 100), ([[0.6, 0.4]] * 100, [0] * 100)
    gap = cpopda.generalization_gap(*train, *test, score="zero_one")
    setting = {"n_cal": 100, "alpha": 0.1, "beta": gap}
    assert cpopda.size_bound(*train, score="zero_one", **setting).size == 1
    with pytest.raises(ValueError, match="measured for zero_one"):
        cpopda.size_bound(*train, score="lac", holdout=test[0], delta=0.05, **setting)


def test_score_size_at_the_ends_of_its_range():
    sizes = cpopda.score_size([0.5], score=cpopda.Lp(2), bounds=(0, 1), clip=False)
    assert sizes.size([-np.inf, 0.25, 25, np.inf]).tolist() == [0, 1, 2, 2]
    assert sizes.gamma([-1, 0, 0.25, 25]).tolist() == [0, np.inf, 2, 0]
