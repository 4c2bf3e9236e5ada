"""Scoring a candidate by set size, against scoring it by log loss."""

from functools import partial

from harness import Row, seconds, table, within

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

import cpopda

CASES = [(1_000, 10, "lac"), (100_000, 2, "lac"), (100_000, 10, "lac"), (10_000, 100, "lac")]
CASES += [(1_000, 10, "aps"), (100_000, 10, "aps"), (10_000, 100, "aps")]


def run() -> list[Row]:
    """Time both scorers on a model whose predictions cost next to nothing."""
    rng, rows = np.random.default_rng(0), []
    for count, classes, score in CASES:
        y = rng.permutation(count) % classes
        X = rng.normal(size=(classes, 20))[y] * 0.6 + rng.normal(size=(count, 20))
        model = LogisticRegression().fit(X[:2000], y[:2000])
        scorers = cpopda.size_scorer(1000, 0.1, score=score), get_scorer("neg_log_loss")
        ours, peer = (seconds(partial(scorer, model, X, y), 7) for scorer in scorers)
        work = f"Score by size ({score}), {count:,} rows, {classes} classes"
        rows.append(within(work, ours, peer, "neg_log_loss", 2))
    return rows


if __name__ == "__main__":
    print(table(run()))
