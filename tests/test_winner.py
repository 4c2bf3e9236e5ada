"""The test score of the trial that wins on validation."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate
from scipy import stats

import cpopda
from cpopda import GuaranteeWarning, Trials, winner_curve

# Each kind of trial has a validation and a test score. One fails, two tie, and the best overfits.
VALIDATION = np.array([-np.inf, 0, 1, 1])
TEST = np.array([np.nan, 1, 0, 2])


def splits(total, parts=4):
    every = itertools.product(range(total + 1), repeat=parts)
    return np.array([x for x in every if sum(x) == total])


@pytest.mark.parametrize(("sign", "k", "q"), [(1, 2, 0.5), (-1, 3, 0.5), (-1, 2, 0.6), (1, 1, 0.3)])
@pytest.mark.filterwarnings("ignore:The test scores get worse")
def test_exact_coverage_with_ties_and_failed_trials(sign, k, q):
    outcomes, limits = splits(10), []
    options = {"minimize": sign < 0, "statistic": q if sign > 0 else 1 - q, "confidence": 0.6}
    for counts in outcomes:
        scores, tests = (sign * np.repeat(x, counts) for x in (VALIDATION, TEST))
        curve = winner_curve(scores, test_scores=tests, budgets=k, **options)
        limits.append(sorted([sign * curve.lower(k), sign * curve.upper(k)]))
    lower, upper = np.transpose(limits)
    values, worst = np.array([-np.inf, 0, 1, 2]), 0
    for shares in splits(13) / 13:
        failed, middle = shares[0] ** k, shares[:2].sum() ** k
        tied = (1 - middle) * shares[2] / (shares[2:].sum() or 1)
        truth = values[np.argmax(np.cumsum([failed, tied, middle - failed, 1]) >= q)]
        chances = stats.multinomial.pmf(outcomes, 10, shares)
        worst = max(worst, chances @ (lower > truth), chances @ (upper < truth))
    assert 0.02 < worst <= 0.2


@pytest.mark.parametrize("q", [0.5, 0.3])
def test_each_limit_spends_its_share_of_the_error(q):
    rng = np.random.default_rng(0)
    scores, tests, budgets = rng.integers(9, size=24), rng.permutation(24), [2, 3]
    curve = winner_curve(scores, test_scores=tests, budgets=budgets, statistic=q, confidence=0.6)
    for k in budgets:
        subsets = np.array(list(itertools.combinations(range(24), k)))
        wins = scores[subsets] == scores[subsets].max(axis=1, keepdims=True)
        weights = np.bincount(tests[subsets].ravel(), (wins / wins.sum(axis=1)[:, None]).ravel())
        m = 24 // k
        above = m * (1 - weights.cumsum() / len(subsets))
        below = m * (weights.cumsum() - weights) / len(subsets)

        def bound(count, rate, m=m):
            def excess(h):
                return stats.binom.pmf(range(m + 1), m, rate) @ (np.arange(m + 1) - h).clip(0)

            return min([excess(h) / (count - h) for h in range(m) if h < count - 1e-9], default=1)

        assert curve.lower(k) == min(x for x in range(24) if bound(above[x], 1 - q) > 0.1)
        assert curve.upper(k) == max(x for x in range(24) if bound(below[x], q) > 0.1)
        assert curve.validation(k) == np.quantile(scores[subsets].max(1), q, method="inverted_cdf")
        assert curve.point(k) == np.argmax(weights.cumsum() / len(subsets) >= q - 1e-12)


def test_the_band_covers_where_selecting_on_the_test_set_does_not():
    rng, budgets, runs = np.random.default_rng(1), [1, 4, 12], 500
    held = fooled = 0
    for _ in range(runs):  # the test score is pure noise, so its median is 0 at every budget
        scores, tests = rng.normal(size=(2, 96))
        curve = winner_curve(scores, test_scores=tests, budgets=budgets)
        held += ((curve.lower(budgets) <= 0) & (curve.upper(budgets) >= 0)).all()
        fooled += cpopda.tuning_curve(tests).lower(12) > 0
    assert_rate(held, runs, 0.8, side="at_least")
    assert fooled == runs


def test_minimising_is_the_mirror_and_the_order_of_trials_does_not_matter():
    rng = np.random.default_rng(2)
    scores = rng.integers(12, size=60).astype(float)
    tests, order = scores + rng.integers(4, size=60), rng.permutation(60)
    scores[:9], tests[:9] = -np.inf, np.nan
    up = winner_curve(scores, test_scores=tests, budgets=[1, 2, 7], statistic=0.25).to_frame()
    mirrored = Trials(-scores[order], test_scores=-tests[order], minimize=True)
    down = winner_curve(mirrored, budgets=[7, 2, 1, 2], statistic=0.75).to_frame()
    assert (
        (up[["lower", "point", "upper"]].values == -down[["upper", "point", "lower"]]).all().all()
    )
    assert up.optimism.equals(down.optimism) and up.optimism.equals(up.validation - up.point)


def test_failed_searches_score_the_bad_bound():
    trials = Trials(
        [-np.inf] * 30 + [0.9] * 2, test_scores=[np.nan] * 30 + [0.8] * 2, bounds=(0, 1)
    )
    curve = winner_curve(trials, budgets=[1, 32])
    assert curve.point([1, 32]).tolist() == [0, 0.8]
    assert (curve.lower(32), curve.upper(32), curve.reach) == (0, 1, 1)


def test_the_summary_says_how_many_trials_would_give_limits():
    def curve(n):
        return winner_curve(range(n), test_scores=range(n), budgets=[2, 8])

    assert "A search of 40 trials has both" in " ".join(str(curve(20)).split())
    assert np.isinf(curve(39).upper(8)) and np.isfinite(curve(40).upper(8))
    assert (curve(39).reach, curve(40).reach) == (2, 8)


def test_a_missing_test_score_matters_only_if_the_trial_can_win():
    scores, tests = np.arange(20.0), np.arange(20.0)
    whole = winner_curve(scores, test_scores=tests, budgets=4).to_dict()
    tests[:3] = np.nan
    assert winner_curve(scores, test_scores=tests, budgets=4).to_dict() == whole
    with pytest.raises(ValueError, match=r"test_scores\[2\] is missing.*up to 3"):
        winner_curve(scores, test_scores=tests, budgets=[3, 4])
    tests[19] = np.nan
    with pytest.raises(ValueError, match=r"test_scores\[19\] is missing"):
        winner_curve(scores, test_scores=tests, budgets=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budgets": 11}, "more than the 10 trials"),
        ({"budgets": 2.5}, "whole number"),
        ({"budgets": []}, "empty"),
        ({"test_scores": None}, "test_metric="),
        ({"test_scores": range(9)}, "one test score for each"),
        ({"test_scores": range(90, 100), "bounds": (0, 10)}, "test_scores.*outside bounds"),
        ({"statistic": "mean"}, "not the mean"),
        ({"confidence": 80}, "use 0.8"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        winner_curve(range(10), **{"budgets": 2, "test_scores": range(10)} | options)


def test_unlisted_budgets_and_pruned_trials_are_refused():
    with pytest.raises(ValueError, match="made for 2 and 4"):
        winner_curve(range(10), test_scores=range(10), budgets=[2, 4]).lower(3)
    pruned = Trials([1, -np.inf, 2], test_scores=[1, np.nan, 2], n_pruned=1)
    with pytest.raises(ValueError, match="pass the runs to optimizer_curve"):
        winner_curve(pruned, budgets=1)


def test_a_comparison_says_where_to_list_a_budget():
    models = {name: Trials(range(48), test_scores=range(48)) for name in "ab"}
    with pytest.raises(ValueError, match=r"A budget of 4 has no.*budgets= when you call compare"):
        cpopda.compare(models, on="test").to_latex(budgets=[4])


def test_series_in_different_orders_are_not_paired_by_position():
    table = pd.DataFrame(np.random.default_rng(3).random((30, 2)), columns=["val", "test"])
    ranked = table.val.sort_values()
    with pytest.raises(ValueError, match=r"test_scores.loc\[scores.index\]"):
        winner_curve(ranked, test_scores=table.test, budgets=4)
    matched = winner_curve(ranked, test_scores=table.test.loc[ranked.index], budgets=4)
    assert matched.to_dict() == winner_curve(table.val, test_scores=table.test, budgets=4).to_dict()


def test_a_loss_beside_an_accuracy_is_doubted():
    loss = np.linspace(1, 2, 30)
    with pytest.warns(GuaranteeWarning, match="same direction"):
        assert winner_curve(loss, test_scores=1 / loss, minimize=True, budgets=2).doubts


@pytest.mark.parametrize("budgets", [[4], [1, 2, 4], [30]])
def test_doubts_reach_every_output(budgets):
    trials = Trials(range(30), test_scores=range(30), doubts=["Odd."], test_metric="top_1%")
    curve = pickle.loads(pickle.dumps(winner_curve(trials, budgets=budgets)))
    assert curve.to_dict()["doubts"] == ["Odd."] and curve.to_frame().doubts[0] == "Odd."
    assert all("Doubt: Odd." in x for x in (str(curve), curve.to_markdown(), curve.to_latex()))
    assert r"top\_1\%" in curve.to_latex()
    ax = curve.plot()
    ax.figure.canvas.draw()
    assert any("Odd." in text.get_text() for text in ax.texts)


@pytest.mark.parametrize("digits", [1, 9])
def test_leaving_out_hopeless_trials_changes_no_answer(digits, monkeypatch):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=3000)
    trials = Trials(scores.round(digits), test_scores=scores + rng.normal(size=3000))
    options = {"budgets": [1, 2, 7, 40, 41, 300, 2999, 3000], "statistic": 0.3}
    quick = winner_curve(trials, **options).to_dict()
    monkeypatch.setattr("cpopda.tuning.reporting.winner.hopeless", lambda n, k: 0)
    assert winner_curve(trials, **options).to_dict() == quick
