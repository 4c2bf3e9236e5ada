"""A race keeps its error, loses no trial, and explains how it ended."""

import asyncio
import itertools
import json
import math
import pickle

import numpy as np
import optuna
import pandas as pd
import pytest
from helpers import assert_rate, study_file
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cpopda
from cpopda.tuning.stopping.duels import MAX_RATIO, Duel, Referee


def sizes(result):
    return [len(trials.scores) for trials in result.trials.values()]


def normals(*means, seed=0):
    rngs = np.random.default_rng(seed).spawn(len(means))
    return {f"m{i}": rng.normal(means[i], size=400) for i, rng in enumerate(rngs)}


# The error


@pytest.mark.parametrize("budget", [1, 2.5, 8])
def test_the_game_is_exactly_fair_where_the_medians_meet(budget):
    duel, p = Duel(budget), 0.5 ** (1 / budget)
    for bets, chance in [(duel.on_leader, 1 - p), (duel.on_rival, p)]:
        hits = np.arange(31)
        mean = stats.binom.pmf(hits, 30, chance) @ np.exp(bets.log_wealth(hits, 30))
        assert mean == pytest.approx(1, rel=1e-12)


@pytest.mark.parametrize("n_models", [2, 3, 50])
def test_the_models_shares_of_the_error_add_up(n_models):
    assert n_models * math.exp(-Referee(n_models, 4, 0.95).needed) == pytest.approx(0.05)


scores = st.lists(st.sampled_from([-np.inf, 0, 1, 2, 3, np.inf]), min_size=1, max_size=12)


@given(scores, scores, st.sampled_from([1, 2, 5]))
def test_the_evidence_is_the_least_wealth_at_any_threshold(a, b, budget):
    a, b, duel = np.sort(a), np.sort(b), Duel(budget)
    x = np.array([-np.inf, *np.arange(-1, 4.5, 0.5), np.inf])[:, None]
    logs = duel.on_leader.log_wealth((a > x).sum(axis=1), len(a))
    logs += duel.on_rival.log_wealth((b < x).sum(axis=1), len(b))
    assert duel.standing(a, b).log_evidence == pytest.approx(logs.min())


def wrong_winners(draw, runs, budget, confidence, max_trials, right=None):
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(runs):
        models = dict(zip("abcd", draw(rng, max_trials), strict=False))
        result = cpopda.race(models, budget=budget, max_trials=max_trials, confidence=confidence)
        wrong += result.winner not in (None, right)
    return wrong


def hardest(n_models):
    """Model a's median is a hair above the others', but half of the time it looks hopeless."""

    def draw(rng, n):
        return [np.where(rng.random(n) < 0.501, 2.0, 0.0), *np.ones((n_models - 1, n))]

    return draw


@pytest.fixture
def no_drift_test(monkeypatch):
    monkeypatch.setattr("cpopda.tuning.stopping.races.drift_warning", lambda *_: None)


@pytest.mark.usefixtures("no_drift_test")
@pytest.mark.parametrize(
    ("draw", "budget", "right"),
    [
        (lambda rng, n: rng.random((2, n)), 1, None),
        (lambda rng, n: rng.random((3, n)), 1, None),
        (lambda rng, n: rng.integers(3, size=(2, n)), 2, None),
        (hardest(2), 1, "a"),
    ],
    ids=["identical", "three identical", "ties", "rare excellent setting"],
)
def test_wrong_winners_are_rare(draw, budget, right):
    wrong = wrong_winners(draw, 200, budget, 0.7, 30, right)
    assert_rate(wrong, 200, 0.3 if right is None else 0.15, side="at_most")


def test_equal_scores_never_give_a_winner():
    result = cpopda.race({"a": lambda: 1, "b": lambda: 1}, budget=1, max_trials=1200)
    assert (result.winner, result.stopped, sum(sizes(result))) == (None, "max_trials", 1200)
    assert "does not show that the models are equal" in " ".join(str(result).split())


def test_a_winner_has_beaten_every_rival():
    models = {"a": lambda: 1, "b": lambda: 1, "c": lambda: 0}
    result = cpopda.race(models, budget=1, max_trials=200)
    assert result.winner is None
    assert sizes(result)[2] < 12  # once beaten, it costs no more


def test_the_winner_depends_on_the_budget():
    rng = np.random.default_rng(0)
    models = {"steady": lambda: 0.8, "wild": lambda: 0.9 if rng.random() < 0.3 else 0.1}
    winners = [cpopda.race(models, budget=k, max_trials=2000).winner for k in (1, 8)]
    assert winners == ["steady", "wild"]


# Speed


@pytest.mark.usefixtures("no_drift_test")
@pytest.mark.parametrize(("budget", "most"), [(4, 45), (8, 75)])
def test_deberta_is_decided_quickly(budget, most):
    names = "deberta-base", "deberta-v3-base"
    for name in names:
        study_file(f"{name}_tuning.results.jsonl")
    searches = {name: cpopda.datasets.load_deberta(name).scores for name in names}
    rng, totals = np.random.default_rng(0), []
    for _ in range(100):
        models = {name: rng.choice(scores, 400) for name, scores in searches.items()}
        result = cpopda.race(models, budget=budget, max_trials=400)
        assert result.winner == "deberta-v3-base"
        totals.append(sum(sizes(result)))
    assert np.mean(totals) <= most


def test_no_model_is_starved():
    for seed in range(5):
        counts = sizes(cpopda.race(normals(0, 0.2, seed=seed), budget=4, max_trials=150))
        assert max(counts) <= MAX_RATIO * min(counts)


def test_minimising_is_the_mirror_image():
    models = normals(0, 1, 2.5)
    up = cpopda.race(models, budget=3, max_trials=400)
    negated = {name: -scores for name, scores in models.items()}
    down = cpopda.race(negated, budget=3, max_trials=400, minimize=True)
    assert up.winner == down.winner == "m2" and sizes(up) == sizes(down)
    assert down.trials["m0"].minimize
    assert down.to_frame()["point"].tolist() == (-up.to_frame()["point"]).tolist()


def test_replaying_the_scores_resumes_a_race():
    models = normals(0, 1.5)
    whole = cpopda.race(models, budget=2, max_trials=400)
    sources = {name: iter(scores) for name, scores in models.items()}
    half = cpopda.race(sources, budget=2, max_trials=20)
    again = {name: itertools.chain(half.trials[name].scores, sources[name]) for name in models}
    assert cpopda.race(again, budget=2, max_trials=400).to_dict() == whole.to_dict()


# Trials that go wrong


def scripted(*outcomes, then):
    queue = itertools.chain(outcomes, itertools.repeat(then))

    def next_score():
        if isinstance(outcome := next(queue), BaseException):
            raise outcome
        return outcome

    return next_score


@pytest.mark.parametrize("minimize", [False, True])
def test_failed_trials_count_as_the_worst(minimize):
    flaky = scripted(MemoryError("out of memory"), 1, math.nan, None, "x", [1, 2], then=1)
    models = {"flaky": flaky, "sound": lambda: 0 if minimize else 2}
    result = cpopda.race(models, budget=2, max_trials=99, minimize=minimize)
    worst, trials = math.inf if minimize else -math.inf, result.trials["flaky"]
    assert trials.scores[:7].tolist() == [worst, 1, worst, worst, worst, worst, 1]
    assert (result.winner, trials.n_failed) == ("sound", 5)
    assert "MemoryError: out of memory" in " ".join(str(result).split())


def test_a_resumed_race_survives_an_exception():
    source = itertools.chain([1, -math.inf], iter(scripted(OSError(), then=1), None))
    result = cpopda.race({"a": source, "b": lambda: 0}, budget=2, max_trials=99)
    assert (result.winner, result.trials["a"].n_failed) == ("a", 2)


def test_a_model_that_only_gives_nan_loses():
    result = cpopda.race({"a": lambda: math.nan, "b": lambda: 0}, budget=1, max_trials=50)
    assert result.winner == "b" and result.trials["a"].n_completed == 0
    both = cpopda.race({"a": lambda: math.nan, "b": lambda: math.nan}, budget=1, max_trials=50)
    assert both.winner is None and "-inf" in str(both)


@pytest.mark.parametrize("max_trials", [8, 100])
def test_a_model_that_always_raises_is_an_error(max_trials):
    sound = iter(range(100))
    with pytest.raises(RuntimeError, match=r"'bug' has no score.*ZeroDivisionError") as caught:
        cpopda.race({"sound": sound, "bug": lambda: 1 / 0}, budget=1, max_trials=max_trials)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert next(sound) == 1  # only one trial was spent


def test_a_generator_that_raises_at_once_is_an_error():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        cpopda.race({"a": (1 / x for x in [0, 1]), "b": [1]}, budget=1, max_trials=50)


def test_a_forgotten_return_is_reported_after_one_trial():
    calls = []
    with pytest.raises(TypeError, match="'a': A trial gave None"):
        cpopda.race({"a": lambda: calls.append(1), "b": [1]}, budget=1, max_trials=50)
    assert len(calls) == 1


def test_running_out_of_scores():
    result = cpopda.race({"a": [1, 2], "b": iter([0, 3, 1])}, budget=1, max_trials=50)
    assert (result.winner, result.stopped, sizes(result)) == (None, "exhausted", [2, 3])
    assert cpopda.race({"a": [5] * 8, "b": lambda: 0}, budget=4, max_trials=99).winner == "a"
    hopeless = cpopda.race({"a": [5] * 2, "b": lambda: 0}, budget=4, max_trials=99)
    assert (hopeless.stopped, sizes(hopeless)) == ("exhausted", [2, 6])  # no trials are wasted
    with pytest.raises(ValueError, match="'b' gave no scores"):
        cpopda.race({"a": [1], "b": iter([])}, budget=1, max_trials=50)


@pytest.mark.parametrize("finished", [0, 1, 2, 9])
def test_ctrl_c_keeps_every_finished_trial(finished):
    next_score = scripted(*range(finished), KeyboardInterrupt(), then=None)
    result = cpopda.race({"a": next_score, "b": next_score}, budget=4, max_trials=99)
    assert (result.winner, result.stopped) == (None, "interrupted")
    kept = sorted(score for trials in result.trials.values() for score in trials.scores)
    assert kept == list(range(finished))
    assert "interrupted" in str(result) and len(result.to_frame()) == min(finished, 2)
    result.plot().figure.canvas.draw()


@pytest.mark.parametrize("finished", [0, 1, 9])
@pytest.mark.parametrize("stop", [SystemExit(3), asyncio.CancelledError()], ids=repr)
def test_a_trial_that_exits_loses_no_finished_trial(stop, finished):
    next_score = scripted(*range(finished), stop, then=None)
    with pytest.warns(cpopda.GuaranteeWarning, match=type(stop).__name__):
        result = cpopda.race({"a": next_score, "b": next_score}, budget=4, max_trials=99)
    assert (result.winner, result.stopped, sum(sizes(result))) == (None, "interrupted", finished)


def test_ctrl_c_between_trials(monkeypatch):
    monkeypatch.setattr(Referee, "call", lambda *_: scripted(then=KeyboardInterrupt())())
    assert sizes(cpopda.race(normals(0, 1), budget=1, max_trials=99)) == [1, 1]


# The result and the arguments


def test_progress_counts_every_trial(monkeypatch):
    import tqdm

    bars = []

    def always_shown(*args, **options):
        bars.append(tqdm.std.tqdm(*args, **options | {"disable": False, "mininterval": 0}))
        return bars[0]

    monkeypatch.setattr(tqdm, "tqdm", always_shown)
    result = cpopda.race(normals(0, 3), budget=2, max_trials=99)
    assert bars[0].n == sum(sizes(result)) - 1 and "m1 leads" in bars[0].postfix


def test_doubts_travel():
    improving = {"tpe": np.linspace(0, 1, 99), "random": normals(0)["m0"] - 9}
    assert "tpe: Scores improve" in cpopda.race(improving, budget=8, max_trials=99).doubts[0]
    models = {"a": cpopda.Trials([1] * 30, doubts=["A grid."]), "b": [0] * 30}
    result = cpopda.race(models, budget=1, max_trials=99)
    assert result.doubts == ("a: A grid.",) and "Doubt: a: A grid." in str(result)
    assert any("A grid." in text.get_text() for text in result.plot().texts)


def test_only_methods_that_allow_peeking_trust_a_races_trials():
    result = cpopda.race(normals(0, 3), budget=4, max_trials=99)
    assert result.doubts == () and "A race chose" not in str(result)
    assert "anytime=True" in cpopda.tuning_curve(result.trials["m0"]).doubts[0]
    fixed = cpopda.compare(result.trials)
    assert fixed.doubts and fixed.difference("m1", "m0", 2).doubts
    peeking = cpopda.compare(result.trials, focus=4, anytime=True)
    assert peeking.doubts == () and "A race chose" not in str(peeking)
    assert cpopda.race(result.trials, budget=4, max_trials=99).to_dict() == result.to_dict()


def test_pruned_trials_are_not_failures():
    pruned = cpopda.Trials([1, -math.inf, 2], pruned=[False, True, False])
    with pytest.raises(ValueError, match="trials of 'p' were pruned"):
        cpopda.race({"p": pruned, "u": [1, 2]}, budget=1, max_trials=50)
    for kind in (optuna.TrialPruned, type("TooSlow", (optuna.TrialPruned,), {})):
        models = {"p": scripted(1, then=kind()), "u": lambda: 0}
        with pytest.warns(cpopda.GuaranteeWarning, match="p: Some trials were pruned"):
            assert cpopda.race(models, budget=1, max_trials=50).doubts[0].code == "pruned"


def test_the_sources_notes_and_running_trials_are_respected():
    source = cpopda.Trials([1] * 30, notes=["From a file."], n_before_pending=3)
    result = cpopda.race({"a": source, "b": [1] * 9}, budget=1, max_trials=50)
    assert sizes(result)[0] == 3 and "a: From a file." in str(result)


def test_a_loss_that_is_maximised_warns():
    models = {name: pd.Series(x, name="val_loss") for name, x in normals(0, 3).items()}
    with pytest.warns(cpopda.GuaranteeWarning, match="'val_loss' is being maximised"):
        cpopda.race(models, budget=1, max_trials=50)


def test_conversions():
    result = cpopda.race(normals(0, 3), budget=2, max_trials=99)
    assert json.loads(json.dumps(result.to_dict()))["winner"] == "m1"
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert result.to_frame()["trials"].tolist() == sizes(result)
    assert "guaranteed" in result.to_latex() and "m1 is the best" in result.to_markdown()


def test_a_hopeless_race_warns_before_it_starts():
    with pytest.warns(cpopda.GuaranteeWarning, match="at least 107 trials"):
        assert cpopda.race(normals(0, 9), budget=20, max_trials=100).winner is None


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"models": [[1], [2]]}, TypeError, "must map names"),
        ({"models": {"a": [1]}}, ValueError, "from 2 to 50"),
        ({"models": {"a": [1], "b": 0.9}}, TypeError, "'b' is a float"),
        ({"models": {"a": [1], "b": "b.csv"}}, TypeError, "'b' is a str"),
        ({"models": {"a": [1], "b": cpopda.Trials([1], minimize=True)}}, ValueError, "minimize"),
        ({"budget": 0}, ValueError, "budget"),
        ({"max_trials": 1}, ValueError, "max_trials"),
        ({"confidence": 95}, ValueError, "use 0.95"),
        ({"minimize": "no"}, TypeError, "True or False"),
    ],
)
def test_bad_arguments(changes, error, words):
    arguments = {"models": normals(0, 1), "budget": 1, "max_trials": 50} | changes
    with pytest.raises(error, match=words):
        cpopda.race(**arguments)
