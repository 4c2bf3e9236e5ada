"""Comparison: grades, verdicts and false alarms."""

import itertools
import pickle
import re

import numpy as np
import pytest
from helpers import assert_rate

import cpopda
from cpopda import Trials, compare

GRADES = ["none", "weak", "fair", "strong"]


@pytest.mark.parametrize("minimize", [False, True])
def test_grades_follow_their_definitions(minimize):
    rng, k, seen = np.random.default_rng(0), np.arange(1, 7), set()
    for shift in np.linspace(-1.5, 1.5, 40):
        result = compare(
            {"a": rng.normal(shift, 1, 40), "b": rng.normal(size=60)}, minimize=minimize
        )
        high, low = result.curves["b" if minimize else "a"], result.curves["a" if minimize else "b"]
        one, other = high.point(k) > low.upper(k), low.point(k) < high.lower(k)
        conditions = [high.lower(k) > low.upper(k), one & other, one | other]
        expected = np.select(conditions, ["strong", "fair", "weak"], "none")
        assert result.evidence("a", "b", k).tolist() == expected.tolist()
        seen.update(expected)
    assert seen == set(GRADES)


@pytest.mark.parametrize(
    ("prices", "options"),
    [
        ((1, 1), {}),
        ((1, 1, 1), {"minimize": True, "statistic": 0.7, "focus": 4}),
        ((1, 3), {"by": "cost", "minimize": True}),
    ],
)
def test_false_alarms_against_whole_comparisons(prices, options):
    """Exponential losses with a rate of c have the same curve against cost for every c."""
    rng, runs, counts = np.random.default_rng(0), 700, np.zeros(4)
    minimize = options.get("minimize", False)
    for _ in range(runs):
        models = {
            str(i): Trials(rng.exponential(1 / c, n), minimize=minimize, costs=[c] * n)
            for i, (c, n) in enumerate(zip(prices, (40, 25, 30), strict=False))
        }
        result = compare(models, **options)
        pairs = [(a, b) for a in models for b in models if a != b]
        found = {grade for pair in pairs for grade in result.evidence(*pair, result.budgets)}
        counts[: max(map(GRADES.index, found)) + 1] += 1
    for count, rate in zip(counts[1:], result.false_alarms.values(), strict=True):
        assert_rate(count, runs, rate)


@pytest.mark.parametrize("kind", ["test scores", "tied test scores", "runs"])
def test_shuffled_false_alarms_against_fresh_models(kind):
    """The rate depends on the pool, so average it over a few."""
    rng, runs, counts, reported = np.random.default_rng(0), 300, np.zeros(4), []
    options = {"budgets": [1, 3], "confidence": 0.5, "statistic": 0.4}

    def model(n):
        if kind == "runs":
            return list(rng.random((n // 6, 3)))
        scores = rng.normal(size=n)
        validation = scores.round() if "tied" in kind else scores
        return Trials(validation, test_scores=scores + rng.normal(size=n), minimize=True)

    for run in range(runs):
        on = "validation" if kind == "runs" else "test"
        result = compare({"a": model(30), "b": model(42)}, on=on, **options)
        counts[: np.abs(result._standings.lead("a", "b")).max() + 1] += 1
        reported += [list(result.false_alarms.values())] if run < 6 else []
    for count, rate in zip(counts[1:], np.mean(reported, axis=0), strict=True):
        assert_rate(count, runs, rate)
    assert "In simulations" in str(result)


def test_bounds_and_direction_do_not_change_the_shuffled_rates():
    scores, rates = np.random.default_rng(0).random((2, 30)) + np.array([[0], [1]]), []
    for sign, bounds in [(1, [None, None]), (-1, [(-1, 0), (-2, -1)])]:
        a, b = (
            Trials(x, test_scores=x, minimize=sign < 0, bounds=own)
            for x, own in zip(sign * scores, bounds, strict=True)
        )
        rates.append(compare({"a": a, "b": b}, on="test", budgets=2).false_alarms)
    assert rates[0] == rates[1]


def test_published_false_alarm_rates():
    result = compare({"a": range(48), "b": range(48)[::-1]})
    assert result.budgets.tolist() == list(range(1, 9))
    assert [f"{100 * x:.2g}" for x in result.false_alarms.values()] == ["37", "7.7", "0.22"]
    for shift, rate in [(0.5, "0.22"), (7, "37"), (40, "0.22")]:
        text = str(compare({"a": np.arange(48) + shift, "b": range(48)}))
        assert (
            re.findall(r"evidence\sin\s([\d.]+)%", text)[-1] == rate
        )  # that of the weakest grade shown
    assert "no evidence of a difference between a and b at budgets of 1 to 8" in result.verdict


def test_cost_counts_failures():
    scores = np.arange(50.0)
    dropped = Trials(scores, costs=[1] * 50, mean_cost=2, unfinished="drop", n_failed=50)
    result = compare(
        {"a": dropped, "b": Trials(scores[::-1], costs=[1] * 50)}, by="cost", budgets=[6]
    )
    points = {name: curve["point"] for name, curve in result.to_dict()["curves"].items()}
    assert points == {"a": [result.curves["a"].point(3)], "b": [result.curves["b"].point(6)]}
    assert "is 2 for a and 1 for b" in " ".join(str(result).split())


def test_sparse_budgets_are_declared():
    result = compare({"a": range(40, 88), "b": range(48)}, budgets=[8, 2, 4])
    assert "compared at 3 budgets" in result.verdict and result.budgets.tolist() == [2, 4, 8]


def test_small_samples_and_the_mean():
    assert "no evidence" in compare({"a": [1], "b": [0]}).verdict
    result = compare({"a": [0.9] * 60, "b": [0.1] * 60}, statistic="mean", bounds=(0, 1))
    assert result.false_alarms is None and result.evidence("a", "b", 1) == "strong"
    assert "not known for the mean" in str(result) and len(result.plot().lines) == 2


def test_names_stay_text():
    result = compare({"<b>$x$": range(9), "_y": range(1, 10)})
    assert "<b>" not in result._repr_html_()
    ax = result.plot()
    ax.figure.canvas.draw()
    assert [text.get_text()[-2:] for text in ax.get_legend().get_texts()[:2]] == [r"\$", "_y"]


TWO = {"a": [1, 2], "b": [2, 3]}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: compare([[1], [2]]), TypeError, "map names"),
        (lambda: compare({"a": [1]}), ValueError, "from 2 to 50"),
        (lambda: compare({"a": [1], "b": [np.nan]}), ValueError, r"Model 'b': scores\[0\]"),
        (lambda: compare({"a": [1], "b": Trials([1], minimize=True)}), ValueError, "directions"),
        (lambda: compare(TWO, by="cost"), ValueError, "'a' has none"),
        (lambda: compare(TWO, baseline="c"), ValueError, "baseline must be one of 'a', 'b'"),
        (lambda: compare(TWO, on="test"), ValueError, "Model 'a': There are no test scores"),
        (lambda: compare(TWO, on="test", focus=2), ValueError, "focus and method"),
        (lambda: compare(TWO, anytime=True), ValueError, "needs a focus"),
        (lambda: compare(TWO, anytime=True, focus=2, on="test"), ValueError, "single random"),
        (lambda: compare(TWO, anytime=True, focus=2, method="ks"), ValueError, "shape of its own"),
        (lambda: compare(TWO | {"c": [Trials([1])]}), ValueError, "Model 'c': One run"),
        (lambda: compare(TWO, by="time"), ValueError, "by must be"),
        (lambda: compare(TWO, budgets=[]), ValueError, "budgets is empty"),
        (lambda: compare(TWO, budgets=[0]), ValueError, "positive"),
        (lambda: compare(TWO).evidence("a", "c", 1), ValueError, "one of 'a', 'b'"),
        (
            lambda: compare({u: Trials([1], costs=[1], cost=u) for u in ("s", "steps")}, by="cost"),
            ValueError,
            "different units",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("options", [{"budgets": [1, 2, 4, 8]}, {"by": "cost"}], ids=str)
def test_a_grade_holds_throughout_each_range_in_the_verdict(options, minimize):
    rng, ranges = np.random.default_rng(0), 0
    for _ in range(100):
        models = {
            name: Trials(rng.normal(mean, 1, 48), costs=[cost] * 48, minimize=minimize)
            for name, mean, cost in [("A", 0.5, 1.0), ("B", 0, 1.3)]
        }
        result = compare(models, **options)
        for claim in result.verdict.split(", and "):
            if not (found := re.search(r"(\w+) evidence that (\w) beats (\w)", claim)):
                continue
            for part in claim[found.start() :].split("(at least "):
                least = GRADES.index(part.split()[0])
                for first, last in re.findall(r"([\d.]+) to ([\d.]+)", part):
                    budgets = np.linspace(float(first), float(last), 500)
                    budgets = budgets if "by" in options else budgets.round()
                    grades = result.evidence(found[2], found[3], budgets)
                    assert set(grades) <= set(GRADES[least:]), result.verdict
                    ranges += 1
    assert ranges > 50


def test_a_focused_figure_shows_the_limits_of_whole_budgets():
    curve = compare({"a": range(48), "b": range(48)[::-1]}, focus=8).curves["a"]
    lower, upper = curve.plot(only="band").lines
    for line, side in [(lower, curve.lower), (upper, curve.upper)]:
        x, y = line.get_data()
        for k in range(1, 9):
            assert y[x.searchsorted([k, k + 0.9], side="right") - 1].tolist() == [side(k)] * 2


def four_models(rng):
    means = {"logistic_regression": 0.90, "random_forest": 0.92, "boosting & co": 0.94, "mlp": 0.91}
    return {name: rng.normal(mean, rng.uniform(0.005, 0.03), 48) for name, mean in means.items()}


@pytest.mark.parametrize("baseline", [None, "mlp"])
def test_each_claim_about_four_models_is_true_and_the_verdict_is_short(baseline):
    rng, checked = np.random.default_rng(0), 0
    for _ in range(60):
        result = compare(four_models(rng), baseline=baseline)
        assert len(result.verdict.split()) <= 95
        for where, claims in re.findall(
            r"[Aa]t (?:a budget|budgets) of (.*?) there is (.*?)\.", result.verdict
        ):
            runs = re.findall(r"(\d+)(?: to (\d+))?", where)
            k = [x for first, last in runs for x in range(int(first), int(last or first) + 1)]
            for level, winners, losers in re.findall(
                r"(\w+) evidence that ([^;]*?) beats? ([^;]*)", claims
            ):
                for a, b in itertools.product(
                    *(re.split(", | and ", x) for x in (winners, losers))
                ):
                    assert set(result.evidence(a, b, k)) == {level} and baseline in (None, a, b)
                    checked += 1
    assert checked > 120


def test_four_models_make_one_narrow_table_for_the_budgets_asked():
    result = compare(four_models(np.random.default_rng(0)), baseline="mlp")
    assert max(map(len, str(result).splitlines())) <= 100
    latex = result.to_latex(budgets=[2, 7])
    assert latex.count(r"\begin{tabular}") == 1 and latex.count(r"boosting \& co &") == 2
    frame = result.to_frame(budgets=[2, 7]).set_index(["model", "budgets"])
    for (name, budget), row in frame.iterrows():
        assert row["upper"] == result.curves[name].upper(budget) and row["against"] == "mlp"
        if row["evidence"].endswith("better"):
            assert row["evidence"] == f"{result.evidence(name, 'mlp', budget)}: better"
    assert frame["evidence"]["boosting & co", 2] == "strong: better"
    again = compare(four_models(np.random.default_rng(0)), baseline="mlp", budgets=[2, 7])
    assert result.to_dict(budgets=[7, 2]) == again.to_dict()


def test_two_long_names_still_make_one_table():
    names = ["a_long_name_for_a_new_model", "a_long_name_for_an_old_model"]
    latex = compare(dict(zip(names, [range(40, 88), range(48)], strict=True))).to_latex()
    assert latex.count(r"\begin{tabular}") == 1 and "strong: worse" in latex


def test_a_baseline_leaves_fewer_pairs_to_raise_a_false_alarm():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(500):
        models = dict(zip("abcd", rng.random((4, 20)), strict=True))
        result = compare(models, baseline="a")
        standings = result._standings
        alarms += any(standings.lead(name, "a").any() for name in "bcd")
    assert_rate(alarms, 500, result.false_alarms["weak"])
    assert result.false_alarms["weak"] < compare(models).false_alarms["weak"] - 0.1


def test_fifty_models_have_a_short_verdict():
    rng = np.random.default_rng(0)
    result = compare({f"m{i}": rng.normal(i / 20, 1, 30 + i) for i in range(50)})
    assert len(result.verdict.split()) <= 130 and "others" in result.verdict


def test_test_scores_and_repeated_runs_get_their_own_curves():
    rng = np.random.default_rng(0)

    def search(n, shift=0.0):
        scores = rng.random(n)
        return Trials(scores + shift, test_scores=scores - shift, costs=rng.uniform(1, 3, n))

    models = {"overfit": search(96, 1.0), "runs": [search(30) for _ in range(20)]}
    for on, by, winner, loser in [
        ("validation", "trials", "overfit", "runs"),
        ("validation", "cost", "overfit", "runs"),
        ("test", "trials", "runs", "overfit"),
    ]:
        result = compare(models, on=on, by=by)
        alone = cpopda.optimizer_curve(models["runs"], budgets=result.budgets, on=on, by=by)
        assert result.to_dict()["curves"]["runs"] == alone.to_dict() and len(result.budgets) <= 4
        assert f"strong evidence that {winner} beats {loser}" in result.verdict
        assert "96 trials and 20 runs" in result.verdict and result.false_alarms is None
        assert result.difference(winner, loser, result.budgets[1]).p_value < 0.01
        assert str(pickle.loads(pickle.dumps(result))) == str(result) and result.plot()
    alone = cpopda.winner_curve(models["overfit"], budgets=result.budgets)
    assert result.to_dict()["curves"]["overfit"] == alone.to_dict()


def test_anytime_comparisons_use_the_unbroken_run():
    models = {"a": Trials(range(50, 110), n_before_pending=40), "b": range(60)}
    result = compare(models, anytime=True, focus=4)
    assert result.curves["a"].scores.max() == 89 and result.false_alarms is None
    assert cpopda.tuning_curve(models["a"], anytime=True, focus=4).scores.max() == 89
    assert "80% anytime bands" in result.verdict and "40 trials and 60 trials" in result.verdict
    assert " ".join(str(result).split()).count("Used: the first 40") == 1


def test_a_file_name_is_sent_to_read_trials():
    with pytest.raises(TypeError, match=r"Model 'a'.*read_trials"):
        compare({"a": "a.csv", "b": "b.csv"})
