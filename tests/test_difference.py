"""The direct test and its interval, for every kind of model that a comparison can hold."""

import itertools
import pickle

import numpy as np
import pytest
from helpers import assert_rate
from scipy import special, stats

import cpopda
from cpopda import Trials, compare
from cpopda.base.words import p_text
from cpopda.tuning.measures.contests import Question
from cpopda.tuning.reporting.differences import difference


def gap_of(a, b, budget, **options):
    """Ask as a comparison would, without the cost of its bands."""
    confidence = options.pop("confidence", 0.95)
    return difference({"a": a, "b": b}, {}, "a", "b", Question(budget, **options), confidence)


@pytest.mark.parametrize(
    ("sign", "k", "q", "runs"), [(1, 2, 0.5, 0), (-1, 2, 0.3, 0), (-1, 1, 0.5, 1)]
)
def test_the_exact_error_rate_at_the_hardest_null(sign, k, q, runs):
    """Both quantiles are 0, but A is otherwise excellent, and B otherwise fails."""
    p, sizes, rate = q ** (1 / k), (11, 16), 0
    for high, failed in itertools.product(range(12), range(17)):
        samples = (
            np.repeat([9.0, 0], [high, 11 - high]),
            np.repeat([-np.inf, 0], [failed, 16 - failed]),
        )
        models = [Trials(sign * x, minimize=sign < 0) for x in samples]
        if runs:
            models[0] = tuple(Trials([x], minimize=sign < 0) for x in models[0].scores)
        result = gap_of(*models, k, confidence=0.8, statistic=q if sign > 0 else 1 - q)
        assert (result.p_value <= 0.1) == (min(sign * result.lower, sign * result.upper) > 0)
        chance = stats.binom.pmf([high, failed], sizes, [1 - p, p]).prod()
        rate += chance * (result.p_value <= 0.1)
    assert 0.07 < rate <= 0.1


def test_the_interval_covers_when_the_shapes_differ():
    rng, runs, p = np.random.default_rng(0), 500, 0.5 ** (1 / 3)
    truth = stats.norm.ppf((p - 0.3) / 0.7) - stats.expon.ppf(p, scale=0.3)
    low = high = 0
    for _ in range(runs):
        a = np.where(rng.random(30) < 0.3, -np.inf, rng.normal(size=30))
        result = gap_of(Trials(a), Trials(rng.exponential(0.3, 80)), 3, confidence=0.5)
        low, high = low + (result.lower > truth), high + (result.upper < truth)
    for misses in (low, high):
        assert_rate(misses, runs, 0.25, side="at_most")
        assert misses > 0.04 * runs


def test_the_p_value_on_test_scores_is_the_smallest_markov_bound():
    a = Trials(range(24), test_scores=np.arange(24) != 9)  # the winner of 2 scores 0 by 9 / 276
    b = tuple(Trials([0, 1], test_scores=[0, x]) for x in [0] * 9 + [1])

    def g(count, n):
        return (count > n / 2) * (
            special.rel_entr(count, n / 2) + special.rel_entr(n - count, n / 2)
        )

    t = min(g(12, 12), g(12 * (1 - 9 / 276), 12), g(9, 10), g(10, 10))
    sums = np.add.outer(g(np.arange(13), 12), g(np.arange(11), 10)).ravel()
    mass = np.outer(
        stats.binom.pmf(range(13), 12, 0.5), stats.binom.pmf(range(11), 10, 0.5)
    ).ravel()
    bound = min(mass @ (sums - h).clip(0) / (t - h) for h in sums[sums < t - 1e-9])
    assert gap_of(a, b, 2, on="test").p_value == pytest.approx(bound, rel=1e-6)


def test_the_error_rate_on_test_scores_at_the_hardest_null():
    rng, runs, hits = np.random.default_rng(1), 300, 0
    for _ in range(runs):  # A is far ahead on validation, but both test medians are 0
        a = Trials(5 + rng.integers(3, size=40), test_scores=rng.random(40) < 0.499)
        b = Trials(rng.random(40), test_scores=-1.0 * (rng.random(40) < 0.499))
        hits += gap_of(a, b, 4, on="test").p_value <= 0.3
    assert_rate(hits, runs, 0.3, side="at_most")
    assert hits > 0


def test_uneven_costs_are_approximate_and_keep_the_error_rate():
    rng, runs, hits = np.random.default_rng(2), 500, 0
    for _ in range(runs):
        a, b = (Trials(rng.normal(size=200), costs=rng.lognormal(0, 1.5, 200)) for _ in "ab")
        result = gap_of(a, b, 1.5 * np.exp(1.5**2 / 2), by="cost")
        hits += result.p_value <= 0.025
    assert_rate(hits, runs, 0.025, side="at_most")
    assert not result.guaranteed and "approximate" in result.to_latex()
    a, b = (Trials(x.scores, costs=np.full(200, 3)) for x in (a, b))
    by_cost, by_trials = gap_of(a, b, 12, by="cost"), gap_of(a, b, 4)
    assert (by_cost.lower, by_cost.p_value) == (by_trials.lower, by_trials.p_value)
    assert by_trials.guaranteed and not by_cost.guaranteed  # a dear trial may not have been seen


@pytest.mark.parametrize("sign", [1, -1])
def test_no_lead_rests_on_a_pruned_trial(sign):
    scores = np.random.default_rng(3).normal(size=(2, 100))
    pruned = (scores[1] < np.maximum.accumulate(scores[1])) & (np.arange(100) > 4)
    whole, other = (Trials(sign * x, minimize=sign < 0) for x in scores[::-1])
    cut = Trials(sign * np.where(pruned, -np.inf, scores[1]), pruned=pruned, minimize=sign < 0)
    seen, known = gap_of(other, cut, 2), gap_of(other, whole, 2)
    assert seen.lower <= known.lower and seen.upper >= known.upper
    assert seen.p_value >= known.p_value and "new record" in " ".join(seen.to_latex().split())


def test_it_finds_the_lead_on_mnist_at_least_a_third_of_the_time():
    rng = np.random.default_rng(4)
    pools = [cpopda.datasets.load_mnist_search(name).scores for name in ("svm", "mlp")]
    pairs = ([Trials(rng.choice(pool, 48)) for pool in pools] for _ in range(400))
    assert np.mean([gap_of(*pair, 8).p_value <= 0.025 for pair in pairs]) >= 1 / 3


def search(rng, n, lead, sign):
    scores = (rng.normal(lead, 1, n)).round(1)
    tests, failed = scores + rng.normal(0, 0.5, n).round(1), rng.random(n) < 0.1
    scores, tests = np.where(failed, -np.inf, scores), np.where(failed, np.nan, tests)
    costs = rng.integers(1, 3, n)
    return Trials(sign * scores, test_scores=sign * tests, costs=costs, minimize=sign < 0)


KINDS = [
    (kinds, by, on)
    for kinds in ("single single", "runs single", "runs runs")
    for by in ("trials", "cost")
    for on in ("validation", "test")
    if (by, on) != ("cost", "test") or kinds == "runs runs"
]


@pytest.mark.parametrize(("kinds", "by", "on"), KINDS)
@pytest.mark.parametrize("q", [0.5, 0.25])
def test_a_comparison_agrees_with_its_curves_its_mirror_and_its_reverse(kinds, by, on, q):
    def made(sign):
        rng = np.random.default_rng(5)
        models = {
            name: search(rng, 120, lead, sign)
            if kind == "single"
            else [search(rng, 6, lead, sign) for _ in range(24)]
            for name, kind, lead in zip("ab", kinds.split(), [1.8, 0], strict=True)
        }
        return compare(models, by=by, on=on, budgets=[2, 4], statistic=q if sign > 0 else 1 - q)

    up, down = made(1), pickle.loads(pickle.dumps(made(-1)))
    gap, mirror, back = (
        x.difference(*pair, 4) for x, pair in [(up, "ab"), (down, "ab"), (up, "ba")]
    )
    points = up.to_frame().query("budgets == 4").point.tolist()
    assert gap.point == points[0] - points[1] and gap.lower <= gap.point <= gap.upper
    assert gap.lower > 0 and gap.p_value <= 0.025 and back.p_value == 1
    for other in (mirror, back):
        assert (other.lower, other.point, other.upper) == (-gap.upper, -gap.point, -gap.lower)
    assert (mirror.p_value, mirror.win_chance) == pytest.approx((gap.p_value, gap.win_chance))
    assert 0.7 < gap.win_chance == pytest.approx(1 - back.win_chance)
    assert gap.guaranteed == (by == "trials" or kinds == "runs runs") and not gap.doubts
    just_under, just_over = (
        up.difference("a", "b", 4, confidence=1 - 2 * gap.p_value * x) for x in (0.99, 1.01)
    )
    assert just_under.lower <= 0 < just_over.lower


def test_the_chance_of_a_win_counts_every_pair_of_searches():
    a, b = [-np.inf, 1, 2, 2], [-np.inf, 2, 0]
    pairs = itertools.product(itertools.product(a, repeat=2), itertools.product(b, repeat=2))
    wins = np.mean([(max(x) > max(y)) + (max(x) == max(y)) / 2 for x, y in pairs])
    assert compare({"a": a, "b": b}).difference("a", "b", 2).win_chance == pytest.approx(wins)


@pytest.mark.parametrize(("on", "k"), [("validation", 20), ("validation", 1), ("test", 3)])
def test_too_few_trials_say_how_many_would_do(on, k):
    def far_apart(a, b):
        models = (Trials(x, test_scores=x) for x in (1000 + np.arange(a), np.arange(b)))
        return gap_of(*models, k, on=on)

    few = far_apart(4, 4)
    assert few.p_value > 0.025 and f"{few.needed['b']} trials of b" in few.notes[0]
    enough = far_apart(**few.needed)
    assert enough.p_value <= 0.025 and enough.needed is None
    assert far_apart(few.needed["a"], int(0.8 * few.needed["b"])).p_value > 0.025


def test_extreme_inputs_get_the_trivial_answer():
    failed = Trials([-np.inf] * 30)
    same = gap_of(failed, Trials([-np.inf] * 40), 1)
    assert (same.lower, same.point, same.upper, same.p_value, same.win_chance) == (0, 0, 0, 1, 0.5)
    assert gap_of(Trials(range(30)), failed, 1).lower == np.inf
    for budget in (1e-300, 1e300):
        far = gap_of(Trials(range(50, 80)), Trials(range(30)), budget, bounds=(0, 100))
        assert far.lower <= 0 <= far.upper <= 100 and "too small" in far.notes[0]
    assert [p_text(p) for p in (0.02501, 0.025, 1, 1e-300)] == ["0.026", "0.025", "1", "1e-300"]


@pytest.mark.parametrize(
    ("options", "asked", "message"),
    [
        ({"statistic": "mean"}, ("a", "b", 2), "not the mean. Use statistic='median'"),
        ({"anytime": True, "focus": 4}, ("a", "b", 2), "cpopda.race"),
        ({}, ("a", "a", 2), "two different models"),
        ({}, ("a", "c", 2), "must be one of 'a', 'b'"),
        ({}, ("a", "b", [2, 3]), "single number"),
        ({}, ("a", "b", 0), "positive"),
        ({"on": "test"}, ("a", "b", 31), "Model 'a'.*more than the 30 trials"),
        ({"on": "test", "by": "cost"}, ("a", "b", 2), "repeat the search"),
    ],
)
def test_what_cannot_be_answered_is_refused(options, asked, message):
    rng = np.random.default_rng(6)
    with pytest.raises((ValueError, TypeError), match=message):
        compare({x: search(rng, 30, 0, 1) for x in "ab"}, **options).difference(*asked)


def test_doubts_reach_every_output_and_a_shared_seed_is_one():
    scores = np.random.default_rng(7).random(60)
    models = {"a_1": Trials(scores + 5, doubts=["Odd."]), "b": scores, "c": [*scores[:10], 2, 3]}
    result = compare(models)
    gap = pickle.loads(pickle.dumps(result.difference("a_1", "b", 2)))
    assert gap.to_dict()["doubts"] == ["a_1: Odd."] == gap.to_frame().doubts.tolist()
    assert "If the doubts" in str(gap) and r"Doubt: a\_1: Odd." in " ".join(gap.to_latex().split())
    assert any("Odd." in text.get_text() for text in gap.plot().texts)
    (doubt,) = result.difference("b", "c", 2).doubts
    assert "its own seed" in doubt
