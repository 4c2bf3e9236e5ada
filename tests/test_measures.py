"""The chance of a win, paired runs, and the mean with test rows."""

import itertools
import pickle
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate
from pairs import each_pair
from scipy import special, stats

import cpopda
from cpopda import Comparison, GuaranteeWarning, Trials, compare
from cpopda.tuning.measures.contests import Question, contest_of
from cpopda.tuning.measures.means import right_or_wrong
from cpopda.tuning.measures.outcomes import Outcomes
from cpopda.tuning.measures.pairs import Tally
from cpopda.tuning.measures.wins import chance_of_win

LEVELS = (np.arange(500) + 0.5) / 500
NORMAL = special.ndtri(LEVELS)


def wins(a, b, k=1):
    return chance_of_win(Outcomes(a, k=k), Outcomes(b, k=k)).estimate(0.025)


def gap(a, b, budget, on="validation", bounds=None, **options):
    result = compare({"a": a, "b": b}, on=on, bounds=bounds, budgets=1)
    return result.difference("a", "b", budget, **options)


def numbers(result):
    return pytest.approx((result.lower, result.point, result.upper, result.p_value))


def winners(validation, test, k):
    """List the test score of every ordered search's winner, so that ties share the win."""
    picks = np.array(list(itertools.permutations(range(len(test)), k)))
    return test[np.take_along_axis(picks, validation[picks].argmax(1)[:, None], 1).ravel()]


@pytest.mark.parametrize("k", [1, 2, 3])
def test_the_estimate_and_its_jackknife_count_every_pair_of_searches(k, monkeypatch):
    rng = np.random.default_rng(k)
    a, b = rng.integers(4, size=(2, 7)), rng.integers(4, size=(2, 6))

    def share(a, b):
        return (np.sign(winners(*a, k)[:, None] - winners(*b, k)).mean() + 1) / 2

    variance = 6 * np.var([share(np.delete(a, i, 1), b) for i in range(7)])
    variance += 5 * np.var([share(a, np.delete(b, i, 1)) for i in range(6)])
    with monkeypatch.context() as patch:  # to see the variance before it is limited
        patch.setattr("cpopda.tuning.measures.wins.limited", lambda *given: given)
        found = chance_of_win(Outcomes(a[1], a[0], k), Outcomes(b[1], b[0], k))
    assert found[:2] == pytest.approx((share(a, b), variance))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GuaranteeWarning)
        pair = [Trials(x, test_scores=y) for x, y in (a, b)]
        chance, mean = (gap(*pair, k, "test", measure=x).point for x in ("wins", "mean"))
    assert chance == pytest.approx(share(a, b))
    assert mean == pytest.approx(winners(*a, k).mean() - winners(*b, k).mean())


@pytest.mark.parametrize(
    ("a", "b", "n", "m", "k"),
    [
        (NORMAL / 10, NORMAL, 40, 8, 1),
        (np.round(NORMAL + 0.7), np.round(NORMAL), 20, 20, 1),
        (0.4 - np.log(LEVELS), -np.log(LEVELS), 48, 48, 4),
        (NORMAL + 9, np.where(LEVELS > 0.958, 99, NORMAL), 48, 48, 8),  # rare and excellent
        (0 * NORMAL, 1.0 * (LEVELS > 0.96), 48, 48, 8),  # the same, and the rest tie
    ],
)
def test_the_chance_of_a_win_is_covered(a, b, n, m, k):
    rng, runs = np.random.default_rng(0), 600
    of_a, of_b = (np.diff((np.arange(501) / 500) ** k) for _ in "ab")
    truth = of_a @ (np.sign(np.sort(a)[:, None] - np.sort(b)) + 1) @ of_b / 2
    found = (
        wins(x, y, k)
        for x, y in zip(rng.choice(a, (runs, n)), rng.choice(b, (runs, m)), strict=True)
    )
    assert_rate(sum(x.lower <= truth <= x.upper for x in found), runs, 0.94, side="at_least")


@pytest.mark.parametrize("draws", [False, True])
@pytest.mark.parametrize(("n", "m"), [(4, 4), (9, 9), (13, 13), (30, 10), (7, 60), (300, 100)])
def test_it_is_covered_when_one_model_never_varies(n, m, draws):
    """The other's results are then binomial, so this hard case can be summed exactly."""
    found = [wins(np.zeros(n), np.where(np.arange(m) < i, draws - 1, 1.0)) for i in range(m + 1)]
    lower, _, upper, _ = np.transpose(found)
    rates = np.linspace(0.001, 0.999, 999)[:, None]
    held = (lower <= rates / (1 + draws)) & (rates / (1 + draws) <= upper)
    assert (stats.binom.pmf(np.arange(m + 1), m, rates) * held).sum(axis=1).min() >= 0.92


def test_scores_with_a_named_index_are_paired_by_it():
    old = pd.Series(np.arange(12.0), pd.Index(range(12), name="seed"))
    paired = {"measure": "wins", "paired": True}
    assert gap(old[::-1] + 0.5, old, 1, **paired).p_value == pytest.approx(1 / 4096)
    with pytest.raises(ValueError, match="same key more than once"):
        gap(old.rename({1: 0}) + 1, old.rename({1: 0}), 1, **paired)


def test_it_is_about_as_powerful_as_mann_whitney_and_finds_the_lead_on_mnist():
    rng = np.random.default_rng(1)
    for a, b in [(NORMAL + 0.9, NORMAL), (np.round(NORMAL + 0.9), np.round(NORMAL))]:
        x, y = rng.choice(a, (400, 20)), rng.choice(b, (400, 20))
        peer = stats.mannwhitneyu(x, y, axis=1, alternative="greater").pvalue <= 0.025
        assert (
            np.mean([wins(*pair).lower > 0.5 for pair in zip(x, y, strict=True)])
            > peer.mean() - 0.05
        )
    svm, mlp = (cpopda.datasets.load_mnist_search(x).scores for x in ("svm", "mlp"))
    hits = sum(wins(rng.choice(svm, 48), rng.choice(mlp, 48), 8).lower > 0.5 for _ in range(600))
    assert hits >= 0.72 * 600


def test_complete_separation_and_all_ties_get_true_answers():
    low, high = np.arange(48.0), np.arange(100.0, 148)
    apart = gap(high, low, 8, measure="wins")  # 48 trials can miss what one search in two finds
    assert numbers(apart) == (0.025 ** (1 / 6), 1, 1, 2**-6) and not apart.guaranteed
    assert gap(low, high, 8, measure="wins").upper == pytest.approx(1 - apart.lower)
    tied = gap([1] * 20, [1] * 20, 1, measure="wins")
    assert (tied.point, tied.p_value) == (0.5, 0.5) and 0.4 < tied.lower < 0.5 * 0.025**0.05
    assert numbers(gap([1] * 20, [1] * 20, 1, measure="wins", paired=True)) == (0, 0.5, 1, 1)
    flat = gap([0.3] * 20, [0.1] * 20, 2, measure="mean", bounds=(0, 1))
    assert numbers(flat) == (-1, 0.2, 1, 1) and "never varies" in flat.notes[0]


@pytest.mark.parametrize(("k", "paired"), [(1, False), (1, True), (4, False)])
def test_too_few_trials_for_a_win_say_how_many_would_do(k, paired):
    def apart(a, b):
        options = {"measure": "wins", "paired": paired, "confidence": 0.99}
        return gap(np.arange(a) + 99, np.arange(b), k, **options)

    needed = apart(5 * k, 5 * k).needed
    assert apart(**needed).p_value <= 0.005 < apart(*[needed["b"] - 1] * 2).p_value
    assert apart(**needed).needed is None


@pytest.mark.parametrize("n", [5, 12])
def test_the_paired_interval_is_exact_with_any_share_of_draws(n):
    tallies = [Tally(w, d, n - w - d) for w in range(n + 1) for d in range(n + 1 - w)]
    lower, _, upper, p = np.transpose([x.estimate(0.025) for x in tallies])
    assert ((lower > 0.5) == (p <= 0.025)).all()
    worst = 0
    for truth in np.r_[lower - 1e-9, upper + 1e-9, 0.5]:
        for draw in np.linspace(0, 2, 6) * min(truth, 1 - truth) * (0 < truth < 1):
            rates = np.clip([truth - draw / 2, draw, 1 - truth - draw / 2], 0, 1)
            chances = special.factorial(n) * (rates**tallies / special.factorial(tallies)).prod(1)
            if 0 < truth < 1:
                worst = max(worst, chances @ (lower > truth), chances @ (upper < truth))
    assert worst == pytest.approx(0.025, abs=1e-6)


def test_runs_are_paired_by_key_and_may_share_a_seed():
    rng = np.random.default_rng(2)
    old = {f"split {i}": rng.normal(10 * i, 1, 12) for i in range(12)}
    new = {key: np.append(run[:9], run[9:] + 5) for key, run in reversed(old.items())}
    with pytest.warns(GuaranteeWarning, match="paired=True"):
        result = pickle.loads(pickle.dumps(compare({"new": new, "old": old}, budgets=12)))
    found = result.difference("new", "old", "all", measure="wins", paired=True)
    assert numbers(found) == (0.025 ** (1 / 12), 1, 1, 1 / 4096)
    assert found.guaranteed and not found.doubts and "not for new data" in str(found.conditions)
    peer = stats.ttest_rel(*([x[key].max() for key in old] for x in (new, old)))
    mean = result.difference("new", "old", 12, measure="mean", paired=True)
    assert (mean.lower, mean.upper, 2 * mean.p_value) == pytest.approx(
        (*peer.confidence_interval(), peer.pvalue)
    )
    with pytest.raises(ValueError, match="Run compare again"):
        replace(result, _keys=()).difference("new", "old", 12, measure="wins", paired=True)


def test_equal_models_that_share_their_test_rows_rarely_differ():
    rng, runs, hits = np.random.default_rng(3), 200, np.zeros(3)
    asked = [Question(x, on="test", measure="mean") for x in (1, 8, np.inf)]
    for _ in range(runs):
        skill = rng.normal(0, 0.2, (2, 48, 1))
        ease = 1 + rng.normal(size=150) + rng.normal(size=(2, 1, 150))
        rows = rng.random((2, 48, 150)) < special.expit(skill + ease)
        models = {
            x: Trials(y[:, 0], test_rows=z) for x, y, z in zip("ab", skill, rows, strict=True)
        }
        found = (contest_of(models, {}, x).test("a", "b", 0.025) for x in asked)
        hits += [x.lower > 0 or x.upper < 0 for x in found]
    for count in hits:
        assert_rate(count, runs, 0.05, side="at_most")
    assert hits.all()


def test_the_rows_add_their_variance_for_one_search_and_for_runs():
    rows = np.random.default_rng(4).normal(size=(2, 400, 1)) + np.sin(np.arange(1200)).reshape(
        2, 1, 600
    )
    variance = (rows.mean(2).var(1, ddof=1) / 400).sum() + np.diff(rows.mean(1), axis=0).var(
        ddof=1
    ) / 600
    single = [Trials(np.arange(400), test_rows=x) for x in rows]
    single[1] = replace(single[1], scores=np.arange(400) + 0.5)
    found = gap(*single, 1, "test", measure="mean")
    assert found.upper - found.point == pytest.approx(1.96 * variance**0.5, rel=0.003)
    assert "test rows, but not of the data split" in found.luck
    runs = [[Trials([i, i + 1], test_rows=[x - 9, x]) for i, x in enumerate(y[:20])] for y in rows]
    few = [Trials(np.arange(20) + i / 2, test_rows=x[:20]) for i, x in enumerate(rows)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GuaranteeWarning)
        expected, found = (
            gap(*few, 1, "test", measure="mean"),
            gap(*runs, 2, "test", measure="mean"),
        )
    assert (found.lower, found.point, found.upper, found.p_value) == numbers(expected)


@pytest.mark.parametrize("minimize", [False, True])
def test_the_whole_searches_are_compared_on_their_winners_rows(minimize):
    ours, theirs = np.arange(200) >= 8, (np.arange(200) < 8) | (np.arange(200) >= 29)
    sign, junk = 1 - 2 * minimize, np.zeros(200, bool)
    pair = [
        Trials(sign * np.array(x), test_rows=np.array(y) ^ minimize, minimize=minimize)
        for x, y in [([1, 3, 2], [junk, ours, junk]), ([5], [theirs])]
    ]
    pair[0] = replace(pair[0], doubts=[cpopda.base.doubts.Doubt("not_random", "TPE.")])
    found = gap(*pair, "all", "test", measure="mean")
    assert found.p_value == pytest.approx(stats.binomtest(21, 29, alternative="greater").pvalue)
    assert found.point == pytest.approx(sign * 13 / 200) and found.lower * found.upper > 0
    assert found.luck.startswith("the test rows, but not of the search") and not found.doubts
    halved = [replace(x, test_rows=x.test_rows / 2, test_scores=None) for x in pair]
    peer = stats.ttest_rel(1.0 * ours, 1.0 * theirs, alternative="greater").pvalue
    assert gap(*halved, "all", "test", measure="mean").p_value == pytest.approx(peer)


@pytest.mark.parametrize("rates", [(0.1, 0.1), (0.02, 0), (0.06, 0.01), (0.4, 0.2)])
def test_the_gap_in_accuracy_is_covered(rates):
    counts = np.random.default_rng(5).multinomial(
        150, [rates[0], 1 - sum(rates), rates[1]], size=400
    )
    found = [right_or_wrong(Tally(*x), 0.025) for x in counts]
    hits = sum(x.lower <= rates[0] - rates[1] <= x.upper for x in found)
    assert_rate(hits, 400, 0.95, side="at_least")
    assert all((x.lower > 0) == (x.p_value <= 0.025) for x in found)


def test_a_failed_trial_needs_no_rows_and_counts_as_the_worst_bound():
    rng = np.random.default_rng(6)
    rows, scores = rng.random((12, 30)), np.append(rng.random(9), [-np.inf] * 3)
    rows[9:] = np.nan
    failing, other = Trials(scores, test_rows=rows), Trials(scores[:9] / 2, test_rows=rows[:9] / 2)
    with pytest.raises(ValueError, match=r"no mean\. Give bounds"):
        gap(failing, other, 2, "test", measure="mean")
    zeros = Trials(scores, test_rows=np.nan_to_num(rows))
    found, expected = (gap(x, other, 2, "test", (0, 1), measure="mean") for x in (failing, zeros))
    assert (found.lower, found.point, found.upper, found.p_value) == numbers(expected)


def test_test_rows_are_never_copied_and_never_changed():
    rng = np.random.default_rng(7)
    rows = rng.integers(2, size=(2, 400, 25_000), dtype=np.uint8)
    tracemalloc.start()
    pair = [Trials(rng.random(400), test_rows=x) for x in rows]
    gap(*pair, 2, "test", measure="mean")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * rows[0].nbytes and rows.flags.writeable
    assert np.shares_memory(pair[0].test_rows, rows) and not pair[0].test_rows.flags.writeable
    assert pair[0].to_dict()["n_test_rows"] == 25_000


def test_every_interval_names_the_luck_that_it_allows_for():
    scores = np.random.default_rng(0).random((2, 30))
    models = {name: Trials(x, test_scores=x) for name, x in zip("ab", scores, strict=True)}
    for result in (
        cpopda.tuning_curve(models["a"]),
        cpopda.winner_curve(models["a"], budgets=2),
        cpopda.optimizer_curve(scores, budgets=2),
        compare(models),
        compare(models).difference("a", "b", 2),
        cpopda.compare_tasks({"task": models}, budget=2),
    ):
        assert "for the luck of the search" in " ".join(str(result).split())


def test_what_should_be_doubted_is():
    rng = np.random.default_rng(8)
    rows = rng.random((2, 20, 9))
    honest = [Trials(rng.random(20), test_rows=x) for x in rows]
    for pair, budget, code in [
        (honest, 6, "few_searches"),
        ([Trials(x.mean(1), test_rows=x) for x in rows], 2, "chosen_on_test"),
    ]:
        with pytest.warns(GuaranteeWarning):
            assert [x.code for x in gap(*pair, budget, "test", measure="mean").doubts] == [code]
    unused = gap(*honest, 2, measure="mean")
    assert "on='test'" in unused.notes[0] and unused.luck.endswith("or the test rows")


X = np.arange(8.0)
RUNS = [[1, 2], [3, 4], [5, 6]]
ROWS = Trials(X, test_rows=np.eye(8))
PAIRED, MEAN = {"measure": "wins", "paired": True}, {"measure": "mean", "on": "test"}


@pytest.mark.parametrize(
    ("a", "b", "budget", "options", "message"),
    [
        (RUNS, RUNS[:2], 1, PAIRED, "'a' has 3 runs and 'b' has 2"),
        (
            dict(zip("xyz", RUNS, strict=True)),
            dict(zip("xyw", RUNS, strict=False)),
            1,
            PAIRED,
            "'a' has no run .* 'w'",
        ),
        (dict(zip("xyz", RUNS, strict=True)), RUNS, 1, PAIRED, "only those of 'a' have keys"),
        (X, X + 1, 2, PAIRED, "'a' is one search"),
        (X, Trials(X + 1, unfinished="drop", n_failed=1), 1, PAIRED, "none left out"),
        (X, X + 1, 5, {"measure": "wins"}, "more than half of the 8 trials"),
        (X, X + 1, 1.5, {"measure": "mean"}, "whole number"),
        (X, Trials(X + 1, pruned=X < 2), 2, {"measure": "wins"}, "'b': 2 trials .* pruning"),
        (X, X + 1, "all", {}, "only its scores on each test row"),
        (X, RUNS, "all", {"measure": "wins"}, "only a came as one search"),
        (X, X + 1, "All", {}, "a number or 'all'"),
        (X, X + 1, 1, {"measure": "win"}, "Did you mean 'wins'"),
        (ROWS, Trials(X + 1, test_rows=np.eye(8, 9)), 1, MEAN, "8 for a and 9 for b"),
        (ROWS, Trials(X + 1, test_scores=X), 1, MEAN, "8 for a and 0 for b"),
        (ROWS, Trials(X + 1, test_rows=np.eye(8), test_scores=X), 1, MEAN, "not the means"),
    ],
)
def test_what_cannot_be_answered_is_refused(a, b, budget, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gap(a, b, budget, **options)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 0], [1]], "different lengths"),
        ([1, 0], "needs the shape"),
        ([["a"] * 2] * 2, "number"),
    ],
)
def test_bad_test_rows(rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Trials([1, 2], test_rows=rows)


@each_pair(
    Comparison.difference,
    {("paired", "measure=curve"): "no use of pairs"},
    confidence=[0.8],
    measure=["curve", "wins", "mean"],
    paired=[{"paired": True, "measure": "wins"}],
)
def test_difference(options):
    rng = np.random.default_rng(9)
    scores = rng.normal(size=(2, 14, 2, 4)) + np.array([1, 0])[:, None, None, None]
    miss = (1 - options.get("confidence", 0.95)) / 2
    even = 0.5 * (options.get("measure") == "wins")
    for by, on, budget in [
        ("trials", "validation", 3),
        ("cost", "test", 6),
        ("cost", "test", "all"),
    ]:
        up, down = (
            compare(
                {
                    name: [
                        Trials(sign * x, test_scores=sign * y, costs=[2] * 4, minimize=sign < 0)
                        for x, y in runs
                    ]
                    for name, runs in zip("ab", scores, strict=True)
                },
                by=by,
                on=on,
                budgets=3,
            )
            for sign in (1, -1)
        )
        found, back = (up.difference(*pair, budget, **options) for pair in ("ab", "ba"))
        mirror, ends = down.difference("a", "b", budget, **options), [found.lower, found.upper]
        assert (found.lower > even) == (found.p_value <= miss)
        assert [2 * even - back.upper, 2 * even - back.lower] == pytest.approx(ends)
        assert ends == pytest.approx(
            [mirror.lower, mirror.upper] if even else [-mirror.upper, -mirror.lower]
        )
        assert mirror.p_value == pytest.approx(found.p_value)
        held = scores[..., : 4 if budget == "all" else 3]
        chosen = np.take_along_axis(
            held[:, :, int(on == "test")], held[:, :, 0].argmax(2)[..., None], 2
        )
        a, b = chosen[..., 0]
        truth = {
            "curve": np.sort(a)[6] - np.sort(b)[6],
            "wins": np.mean((a if options.get("paired") else a[:, None]) > b),
            "mean": a.mean() - b.mean(),
        }
        assert found.point == pytest.approx(truth[found.measure])
