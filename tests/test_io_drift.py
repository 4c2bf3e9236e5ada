"""The test for drift keeps its false-alarm rate, and finds a sampler that learns."""

import itertools
import warnings

import numpy as np
import optuna
import pytest
from helpers import assert_rate

import cpopda
from cpopda.tuning.drift import LEVEL, drift_test, drift_warning

SCORES = {
    "continuous": lambda rng: rng.normal(size=30),
    "three values": lambda rng: rng.integers(3, size=20).astype(float),
    "nearly all failed": lambda rng: np.where(rng.random(60) < 0.03, 0.9, -np.inf),
    "few": lambda rng: rng.normal(size=6),
    "many, nearly all tied": lambda rng: (rng.random(1234) < 0.002).astype(float),
}


@pytest.mark.parametrize("kind", SCORES)
def test_false_alarms(kind):
    rng, runs = np.random.default_rng(0), 500
    p_values = np.array([drift_test(SCORES[kind](rng))[0] for _ in range(runs)])
    for level in (LEVEL, 0.1, 0.5):
        side = "exact" if kind == "continuous" else "at_most"
        assert_rate((p_values <= level).sum(), runs, level, side=side)


@pytest.mark.parametrize("scores", [[1], [1, 1, 1], [1, 2], [1, 2, 3, 4], [-np.inf, 1, 1, 2]])
def test_tiny_searches_never_alarm(scores):
    for order in set(itertools.permutations(scores)):
        assert drift_warning(np.array(order, dtype=float), minimize=False) is None


@pytest.mark.parametrize(("n", "slope"), [(60, 5), (100_000, 0.1)])
def test_a_trend_is_found_in_either_direction(n, slope):
    scores = np.random.default_rng(0).normal(size=n) + np.linspace(0, slope, n)
    assert "improve" in drift_warning(scores, minimize=False)
    assert "worsen" in drift_warning(scores, minimize=True)
    assert drift_warning(scores, minimize=True, pruned=True) is None


def test_only_ranks_matter():
    scores = np.random.default_rng(0).normal(size=40)
    assert drift_test(scores) == drift_test(np.exp(scores))


def fifty_searches(scores):
    """Read 25 tasks with two models each, one search at a time."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cpopda.GuaranteeWarning)
        read = [cpopda.read_trials({"x": x}, metric="x", minimize=False) for x in scores]
    return read, {f"task {i}": {"a": read[i], "b": read[25 + i]} for i in range(25)}


def test_a_table_of_sound_searches_is_rarely_doubted():
    """Among 50, each search is tested at a level of 0.0002, and one at 0.002 is no surprise."""
    scores = np.random.default_rng(0).normal(size=(50, 20))
    tilted = (scores[0] + np.linspace(0, slope, 20) for slope in np.arange(0, 9, 0.1))
    scores[0] = next(x for x in tilted if drift_test(x)[0] < 0.005)
    read, tasks = fifty_searches(scores)
    assert [doubt.code for doubt in read[0].doubts] == ["drift"]
    assert not cpopda.compare_tasks(tasks, budget=2).doubts
    assert not cpopda.compare({str(i): x for i, x in enumerate(read)}).doubts
    table = {"search": np.repeat(range(50), 20), "x": scores.ravel()}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = cpopda.read_searches(table, by="search", metric="x", minimize=False)
    assert not found["0"].doubts and "by chance" in " ".join(found["0"].notes)

    scores[0] += np.linspace(0, 9, 20)
    (doubt,) = cpopda.compare_tasks(fifty_searches(scores)[1], budget=2).doubts
    assert doubt.code == "drift" and "task 0" in doubt


@pytest.mark.parametrize("fault", ["drift", "enqueued", "replayed"])
def test_a_random_sampler_is_never_told_to_be_one(fault):
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    if fault == "enqueued":
        study.enqueue_trial({"x": 0.5})
    for seed in (0, int(fault != "replayed")):
        study.sampler = optuna.samplers.RandomSampler(seed)
        study.optimize(lambda t: t.suggest_float("x", 0, 1) + t.number / 9 * (fault == "drift"), 15)
    with pytest.warns(cpopda.GuaranteeWarning):
        (doubt,) = cpopda.read_trials(study).doubts
    assert "Use a random sampler" not in doubt and "If the sampler adapts" not in doubt
