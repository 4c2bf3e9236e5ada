"""Searches as people run them: adaptive, pruned, too short, or with uneven costs."""

import json
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, assert_rate
from matplotlib import pyplot as plt

import cpopda
from cpopda import GuaranteeWarning, Trials, compare, tuning_curve
from cpopda.bands import limits
from cpopda.tuning import focus
from cpopda.tuning.arguments import suggests_minimizing
from cpopda.tuning.comparing import false_alarms
from cpopda.tuning.comparing.evidence import GRADES
from cpopda.tuning.trials import State, apply_policy

INF = np.inf
K = np.arange(1, 7)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def flat(text):
    return " ".join(str(text).split())


def grades(result, a, b, budgets):
    return np.array([GRADES.index(grade) for grade in result.evidence(a, b, budgets)])


def test_a_doubt_comes_first_and_shows_everywhere():
    doubt = "The sampler adapts. Repeat the search."
    adaptive = Trials(range(30, 78), doubts=doubt)
    result = compare({"random": range(48), "TPE": adaptive})
    assert result.verdict.startswith(f"Doubt, about TPE: {doubt} No grade that involves TPE")
    assert "Taken at face value" in result.verdict and "strong: TPE (in doubt)" in str(result)
    for each in (result, tuning_curve(adaptive), pickle.loads(pickle.dumps(result))):
        assert doubt in each.doubts[0] and doubt in each.to_dict()["doubts"][0]
        assert doubt in each.to_frame()["doubts"][0] and doubt in flat(
            each.plot().texts[0].get_text()
        )
        assert doubt in flat(each.to_latex().split(r"\begin{tabular}")[0])
        for text in (flat(each), each.to_markdown(), each._repr_html_()):
            assert text.index(doubt) < text.index("guaranteed")


def test_old_pickles_keep_their_doubts_and_gain_new_answers():
    fields = tuning_curve(range(9), minimize=True)._fields()
    notes = (
        "The bands need independent trials.",
        "Of 9 trials, 5 completed, 0 failed and 4 were pruned.",
    )
    migrated = cpopda.TuningCurve._migrate(fields | {"notes": notes}, 1)
    assert migrated["doubts"][0] == notes[0] and "pruned" in migrated["doubts"][1]
    old = pickle.loads((DATA / "pickles" / "format_1.pickle").read_bytes())["compare"][0]
    assert "higher is better" in old.verdict and old.difference("b", "a", 2).p_value < 0.05


def pruned_search(final, policy, marked, minimize, rng):
    """Prune most trials that set no record, and give those a misleading last value."""
    cut = (final < np.maximum.accumulate(final)) & (final < np.quantile(final, 0.9))
    seen = {
        "worst": np.where(cut, -INF, final),
        "keep": np.where(cut, rng.random(len(cut)), final),
        "drop": final[~cut],
    }[policy]
    known = {"pruned": cut} if marked else {"n_pruned": cut.sum()}
    return Trials(-seen if minimize else seen, minimize=minimize, unfinished=policy, **known)


POLICIES = [("worst", True), ("worst", False), ("keep", True), ("keep", False), ("drop", False)]


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize(("policy", "marked"), POLICIES)
def test_pruning_only_widens_a_band_and_lowers_a_grade(policy, marked, minimize):
    rng, sign, seen = np.random.default_rng(0), -1 if minimize else 1, set()
    for shift in np.linspace(-0.5, 0.5, 30):
        final, other = rng.random(40), sign * (rng.random(40) + shift)
        pruned = pruned_search(final, policy, marked, minimize, rng)
        found = compare({"a": pruned, "b": other}, minimize=minimize)
        whole = compare({"a": sign * final, "b": other}, minimize=minimize)
        wide, narrow = found.curves["a"], whole.curves["a"]
        assert (wide.lower(K) <= narrow.lower(K)).all() and (narrow.upper(K) <= wide.upper(K)).all()
        assert (wide.lower(K) <= wide.point(K)).all() and (wide.point(K) <= wide.upper(K)).all()
        assert np.isfinite((wide.lower if minimize else wide.upper)(K)).all()
        for pair in ("ab", "ba"):
            assert (grades(found, *pair, K) <= grades(whole, *pair, K)).all()
            seen.update(grades(found, *pair, K))
    assert 3 in seen


def test_the_pruned_band_by_hand():
    scores = [5, -INF, 3, 8, -INF, 1, -INF, 9, 2, -INF] * 2
    optimistic = [5, 5, 3, 8, 8, 1, 8, 9, 2, 9, 5, 9, 3, 8, 9, 1, 9, 9, 2, 9]
    k = np.geomspace(0.1, 10)
    for statistic in ("median", "mean"):
        options = {"statistic": statistic, "bounds": (0, 10)}
        curve = tuning_curve(Trials(scores, n_pruned=8), **options)
        assert (curve.upper(k) == tuning_curve(optimistic, **options).upper(k)).all()
        assert (curve.lower(k) == tuning_curve(scores, **options).lower(k)).all()


def test_a_failed_trial_stays_failed_and_an_early_pruned_one_shortens_the_reach():
    scores = np.append(np.arange(10.0), [-INF] * 38)
    assert tuning_curve(Trials(scores, n_failed=37, pruned=np.arange(48) == 47)).upper(1) == -INF
    curve = tuning_curve(Trials([-INF, *range(47)], n_pruned=1))
    assert 1 < curve.reach < cpopda.reach(48)
    assert curve.upper([curve.reach, curve.reach * 1.001]).tolist() == [46, INF]


def test_a_pruned_search_does_not_lose_to_itself():
    rng = np.random.default_rng(0)
    final = rng.random(100)
    pruned = pruned_search(final, "worst", True, False, rng)
    result = compare({"unpruned": final, "pruned": pruned})
    assert "no evidence of a difference" in result.verdict and "-inf [" not in str(result)
    assert "unknown" in str(result.curves["pruned"])
    assert np.isnan(result.curves["pruned"].to_dict(budgets=[1])["point"][0])
    for each in (result, result.curves["pruned"]):
        assert "would have set a new record" in flat(each.to_latex().split(r"\end{table}")[0])
        assert "would have set a new record" in json.dumps(each.to_dict())
        assert "upper side approximate" in flat(each.plot().get_legend_handles_labels()[1])


@pytest.mark.parametrize("options", [{}, {"bounds": (0, 1)}, {"focus": 8}], ids=str)
def test_a_budget_beyond_reach_is_not_a_fading_lead(options):
    noise = np.random.default_rng(0).normal(0, 0.01, (2, 48))
    result = compare({"A": 0.9 + noise[0], "B": 0.5 + noise[1]}, budgets=[8, 9, 48], **options)
    assert re.findall(r"\]\s+(\w+:? \w+)\n", str(result)) == ["strong: A", *["beyond reach"] * 2]
    assert "weak" not in result.verdict and "at a budget of 8 trials." in result.verdict
    assert "Budgets of 9 to 48 trials are beyond what these trials can bound" in result.verdict
    assert result.to_dict()["beyond_reach"]["B"] == [False, True, True]
    assert result.to_frame()["beyond_reach"].tolist() == [False, True, True] * 2


def test_only_the_losers_reach_limits_a_grade():
    few, many = np.arange(20.0), np.arange(200.0)
    assert "beyond" not in compare({"A": few + 500, "B": many}, budgets=[20]).verdict
    assert "the trials of A" in compare({"A": few - 500, "B": many}, budgets=[20]).verdict


def test_writing_accuracy_as_error_changes_nothing():
    assert tuning_curve([1, 2]).point(1) == 1 == -tuning_curve([-1, -2], minimize=True).point(1)
    rng = np.random.default_rng(0)
    for n in rng.integers(2, 60, 150):
        models = {"a": rng.normal(0.3, 1, n).round(1), "b": rng.normal(size=48)}
        high, low = compare(models), compare({x: -y for x, y in models.items()}, minimize=True)
        assert high.verdict.replace("higher", "lower") == low.verdict
        for pair in ("ab", "ba"):
            assert (high.evidence(*pair, K) == low.evidence(*pair, K)).all()
    assert high.false_alarms == low.false_alarms


@pytest.mark.parametrize(
    "options", [{}, {"minimize": True}, {"focus": 5}, {"statistic": 0.25}], ids=str
)
def test_the_figure_agrees_with_the_table(options):
    scores = np.random.default_rng(0).random(48)
    result = compare({"a": scores, "b": scores + 1}, bounds=(0, 2), **options)
    curve = result.curves["a"]
    lower, upper = curve.plot(only="band").lines
    lines = [("point", curve.plot().lines[0]), ("point", result.plot().lines[0])]
    for side, line in [*lines, ("lower", lower), ("upper", upper)]:
        (x, y), table = line.get_data(), curve.to_frame()
        assert y[0] == table[side][0]
        assert y[x.searchsorted(table["budgets"], side="right") - 1].tolist() == list(table[side])


@pytest.mark.parametrize("minimize", [False, True])
def test_a_flat_estimate_says_why(minimize):
    curve = tuning_curve(range(48), minimize=minimize)
    best = 0 if minimize else 47
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert curve.point(32) != best and "best score seen" not in flat(curve)
    with pytest.warns(GuaranteeWarning, match="the best score seen"):
        assert curve.point(33) == best
    assert "the best score seen" in flat(curve.to_latex(budgets=[8, 100]))
    assert curve.to_dict(budgets=[32, 33])["at_best_seen"] == [False, True]
    assert "best score seen" in flat(curve.plot(max_budget=99).get_legend_handles_labels()[1])
    assert "best score seen" in flat(compare({"a": range(48), "b": range(1, 49)}, budgets=[99]))


def test_false_alarms_allow_for_estimated_mean_costs(monkeypatch):
    """The rate depends on the costs that were seen, so average it over many, each done roughly."""
    monkeypatch.setattr(false_alarms, "BATCH", 100)
    rng, runs, strong, reported = np.random.default_rng(0), 1200, 0, []
    for run in range(runs):
        models = {x: Trials(rng.random(48), costs=rng.lognormal(0, 1.5, 48)) for x in "ab"}
        result = compare(models, by="cost")
        strong += np.abs(result._standings.lead("a", "b")).max() == GRADES.index("strong")
        if run < 60:
            reported.append(result.false_alarms["strong"])
    assert_rate(strong, runs, np.mean(reported))
    assert "allow for the error" in flat(result) and "guaranteed" not in str(result)


@pytest.mark.parametrize(
    ("name", "suggests"),
    [
        *[(name, True) for name in ("val_loss", "eval/lossTotal", "top5_error", "RMSE", "neg_acc")],
        *[(name, False) for name in ("val_accuracy", "f1_macro", "mean_test_neg_log_loss", "acc1")],
        *[(name, None) for name in ("value", "glossary", "1-accuracy", "loss_gain", "terror", 0)],
    ],
)
def test_what_a_name_suggests(name, suggests):
    assert suggests_minimizing(name) is suggests


def test_direction_is_stated_and_a_contrary_name_is_warned_of():
    losses = pd.Series(range(48), name="val_loss")
    for call in (
        tuning_curve,
        lambda x: cpopda.expected_best(x, 2),
        lambda x: compare({"a": x, "b": [1]}),
    ):
        for source in (losses, Trials(losses, metric="val_loss")):
            with pytest.warns(GuaranteeWarning, match="'val_loss' is being maximised"):
                call(source)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for minimize, count in [(True, 2), (False, 2), (True, 3)]:
            models = {name: losses + i / 100 for i, name in enumerate("abc"[:count])}
            result = compare(models, minimize=minimize)
            assert f"val_loss ({'lower' if minimize else 'higher'} is better" in result.verdict


@pytest.mark.parametrize("options", [{"statistic": 0.99}, {"focus": 30}, {"method": "ks"}], ids=str)
def test_a_summary_solves_for_no_other_band(options, monkeypatch):
    curve = tuning_curve(range(100), **options)
    for module in (limits, focus):
        monkeypatch.setattr(module, "stay_probability", pytest.fail)
    limits._solve.cache_clear()
    assert "its reach" in flat(curve)


@pytest.mark.parametrize(
    "options", [{}, {"confidence": 0.95, "method": "ld_equal_tailed"}], ids=str
)
@pytest.mark.parametrize("n", [10, 20, 34, 48, 200])
def test_the_rough_advice_is_enough_and_near_the_exact_plan(n, options):
    summary = flat(tuning_curve(range(n), **options))
    advised, budget = map(int, re.search(r"About (\d+) trials would reach (\d+)", summary).groups())
    needed = cpopda.trials_needed(budget, **options)
    assert needed <= advised <= 1.05 * needed + 1


def test_a_comparison_by_cost_says_which_budgets_it_skips():
    models = {
        name: Trials(np.arange(48) + cost, costs=[cost] * 48) for name, cost in [("a", 1), ("b", 5)]
    }
    assert "below 5 were not compared, and a may lead" in flat(compare(models, by="cost"))


@pytest.mark.parametrize("minimize", [False, True])
def test_only_what_a_pruned_record_could_break_is_approximate(minimize):
    rng, sign = np.random.default_rng(0), -1 if minimize else 1
    pruned = pruned_search(rng.random(100), "worst", True, minimize, rng)
    safe, unsafe = ("upper", "lower") if minimize else ("lower", "upper")
    text = flat(tuning_curve(pruned))
    assert f"The {safe} limit is guaranteed" in text and f"{unsafe} limit is approximate" in text
    for shift, is_against_pruned in [(2, True), (-2, False)]:
        models = {"pruned": pruned, "other": sign * (rng.random(100) + shift)}
        result = compare(models, minimize=minimize, budgets=[10])
        title = flat(str(result).split("\n\n")[0])
        assert ("evidence that other beats pruned" in title) == is_against_pruned
        assert title.endswith("(approximate).") == is_against_pruned
        assert ("approximate" in "".join(result.to_frame()["evidence"])) == is_against_pruned
        assert "A win against pruned is approximate" in result.verdict
        assert not result.difference("other", "pruned", 10).guaranteed


@pytest.mark.parametrize("policy", ["drop", "worst", "keep"])
def test_an_anytime_band_counts_only_the_pruned_trials_before_a_running_one(policy):
    rng, runs, missed = np.random.default_rng(0), 200, 0
    for _ in range(runs):
        final = rng.random(100)
        cut = (final < np.maximum.accumulate(final)) & (rng.random(100) < 0.45)
        states = np.where(cut, State.PRUNED, State.COMPLETED)
        states[3] = State.PENDING
        trials = apply_policy(final, states, None, minimize=False, unfinished=policy)
        curve = tuning_curve(trials, anytime=True, focus=6)
        assert len(curve.scores) == 3
        missed += (curve.upper(K) < 0.5 ** (1 / K)).any()
    assert_rate(missed, runs, 0.2, side="at_most")


def test_an_anytime_price_is_that_of_the_trials_in_use():
    """The trials that finished after a running one are the quick ones."""
    done, cut, running = State.COMPLETED, State.PRUNED, State.PENDING
    states, costs = np.array([done, cut, done, running, done, cut]), np.array([8, 2, 8, 0, 1, 2.0])
    for policy in ("drop", "worst", "keep"):
        trials = apply_policy(np.arange(6.0), states, costs, minimize=False, unfinished=policy)
        other = Trials([9], costs=[1])
        assert "is 6 for a" in flat(
            compare({"a": trials, "b": other}, by="cost", anytime=True, focus=2)
        )


def test_dropping_pruned_trials_never_flatters_a_search_in_silence():
    runs = [
        Trials(x, unfinished="drop", n_pruned=9) for x in np.random.default_rng(0).random((6, 5))
    ]
    with pytest.warns(GuaranteeWarning, match="only the trials that survived"):
        assert cpopda.optimizer_curve(runs, budgets=5).doubts[0].code == "dropped_pruned"
    with pytest.warns(GuaranteeWarning, match="biased"):
        cpopda.expected_best(runs[0], 2)


def test_dropped_trials_whose_places_are_unknown_get_no_anytime_band():
    trials = Trials(range(9), unfinished="drop", n_pruned=40, n_before_pending=3)
    with pytest.raises(ValueError, match="n_pruned_before_pending"):
        tuning_curve(trials, anytime=True, focus=6)


@pytest.mark.parametrize("costs", [np.ones(48), np.linspace(1, 2, 48)], ids=["equal", "unequal"])
def test_one_search_by_cost_is_never_guaranteed(costs):
    """The costs in hand cannot rule out a rare trial that costs far more."""
    rng = np.random.default_rng(0)
    a, b, *runs = (Trials(rng.random(48), costs=costs) for _ in range(12))
    for rival in (b, runs):
        result = compare({"a": a, "b": rival}, by="cost", budgets=[6])
        assert not result.difference("a", "b", 6).guaranteed
        assert "approximate" in result.verdict and "guaranteed" not in str(result)
        assert "approximate" in flat(result.plot().get_legend_handles_labels()[1])
        table = cpopda.compare_tasks({"task": {"a": a, "b": rival}}, budget=6, by="cost")
        assert "approximate" in str(table) and "is guaranteed" not in flat(table)
    repeated = compare({"a": runs[:5], "b": runs[5:]}, by="cost", budgets=[6])
    assert repeated.difference("a", "b", 6).guaranteed and "approximate" not in str(repeated)


def test_a_comparison_and_its_gap_have_the_same_doubts():
    scores = np.random.default_rng(0).random(48)
    with pytest.warns(GuaranteeWarning, match="the same scores"):
        result = compare({"a": scores, "b": scores})
        assert result.difference("a", "b", 2).doubts == result.doubts
    assert [doubt.code for doubt in result.doubts] == ["shared_trials"]
    assert result.verdict.startswith("Doubt, about a and b: Both begin")


def test_every_summary_opens_with_its_finding_and_ends_soon():
    rng = np.random.default_rng(0)
    old, new, *runs = (Trials(x, test_scores=x) for x in rng.random((22, 48)))
    new = Trials(new.scores + 1, test_scores=new.scores + 1)
    curves = [
        (tuning_curve(old), 8),
        (tuning_curve(old, focus=4, anytime=True), 4),
        (cpopda.winner_curve(old, budgets=[1, 4]), 4),
        (cpopda.optimizer_curve(runs, budgets=[4, 40]), 40),
    ]
    findings = {
        x: f"At a budget of {k} trials, the median .* is about {x.point(k):.4f}, with 80% limits "
        f"of {x.lower(k):.4f} and {x.upper(k):.4f}"
        for x, k in curves
    }
    for on in ("validation", "test"):
        findings[compare({"old": old, "new": new}, on=on)] = "There is strong evidence that new"
    findings[cpopda.race({"old": old, "new": new}, budget=2, max_trials=90)] = "new is the best"
    for result, finding in findings.items():
        title, _, *rest = str(result).split("\n\n")
        assert re.match(finding, flat(title)) and ". " not in flat(title)
        assert len(" ".join(rest).split()) <= 70 and "guaranteed" in rest[0]


def test_a_reversal_is_part_of_the_finding():
    rng = np.random.default_rng(0)
    shapes = {"steady": (0.80, 0.01), "touchy": (0.76, 0.05), "poor": (0.6, 0.01)}
    result = compare({name: rng.normal(*x, 200) for name, x in shapes.items()})
    title = flat(str(result).split("\n\n")[0])
    assert re.search("touchy beats steady.*, but at .* steady beats touchy", title)
