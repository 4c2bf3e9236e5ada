"""How often a true random search over a small discrete space is taken for a designed table."""

import itertools

import harness  # noqa: F401

import numpy as np

from cpopda.io.rows.designs import review_design
from cpopda.io.searches.recognising import recognise
from cpopda.io.tables.sources import read_table

SPACES = [(2,), (6,), (2, 2), (3, 4), (2, 2, 2), (2, 3, 4), (2,) * 6, (5, 5, 5)]
TRIALS = [8, 12, 16, 24, 48, 100]
RUNS = 600


def is_doubted(n: int, space: tuple[int, ...], run: int, rng: np.random.Generator) -> bool:
    """Review one search. Runs take turns at Optuna's names for columns, and at tied scores."""
    settings = rng.integers(space, size=(n, len(space)))
    scores = settings @ rng.normal(size=len(space)) + rng.normal(0, 0.1, n) * (run % 2)
    prefix = "params_x" if run % 4 < 2 else "x"
    table = {f"{prefix}{index}": column for index, column in enumerate(settings.T)}
    search = recognise(read_table({"number": np.arange(n), "value": scores} | table))
    review_design(search, ["value"], scores)
    return bool(search.doubts)


if __name__ == "__main__":
    rng, counts = np.random.default_rng(0), {}
    for space, n in itertools.product(SPACES, TRIALS):
        counts[space, n] = sum(is_doubted(n, space, run, rng) for run in range(RUNS))
    print("| Values of each hyperparameter |", *(f"{n} trials |" for n in TRIALS))
    print("|---" * (1 + len(TRIALS)) + "|")
    for space in SPACES:
        rates = (f"{counts[space, n] / RUNS:.1%} |" for n in TRIALS)
        print("|", ", ".join(map(str, space)), "|", *rates)
    total, runs = sum(counts.values()), RUNS * len(counts)
    print(f"\nIn all, {total} of {runs:,} searches got the doubt, which is {total / runs:.2%}.")
