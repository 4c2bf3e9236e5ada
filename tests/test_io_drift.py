"""The test for drift keeps its false-alarm rate, and finds a sampler that learns."""

import itertools

import numpy as np
import pytest
from helpers import assert_rate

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
