"""pass@k with limits, beside a bootstrap over the problems."""

from harness import faster, megabytes, memory, seconds, table, within

import numpy as np
from scipy import special

import cpopda

BUDGETS = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
rng = np.random.default_rng(0)


def outcomes(problems: int, attempts: int) -> np.ndarray:
    return rng.random((problems, attempts), dtype=np.float32) < rng.beta(0.2, 2, (problems, 1))


def bootstrap(passed: np.ndarray, resamples: int) -> np.ndarray:
    """Resample the problems, and compute pass@k at every budget from each resample."""
    n, k, means = passed.shape[1], np.array(BUDGETS)[:, None], []
    for _ in range(resamples):
        failures = n - passed[rng.integers(len(passed), size=len(passed))].sum(axis=1)
        means.append((1 - special.comb(failures, k) / special.comb(n, k)).mean(axis=1))
    return np.quantile(means, [0.025, 0.975], axis=0)


passed = outcomes(10_000, 1000)
rewards = (passed + rng.normal(size=passed.shape)).round(1)
ragged = [row[: rng.integers(512, 1001)] for row in passed]
few, many = outcomes(10_000, 100), outcomes(100_000, 100)


def curve(scores: object, budgets: object = BUDGETS, **options: object) -> object:
    return lambda: cpopda.best_of_curve(scores, budgets=budgets, **options)


ours, peer = seconds(curve(passed)), 20 * seconds(lambda: bootstrap(passed, 50), 1)
size = "10,000 problems by 1,000 attempts"
rows = [
    faster(f"{size}, ten budgets", ours, peer, "1,000 resamples", 50),
    within("The same, with uneven attempts", seconds(curve(ragged), 2), ours, "even", 10),
    within(
        "The same, with a ranker whose scores tie",
        seconds(curve(passed, ranked_by=rewards), 2),
        ours,
        "no ranker",
        15,
    ),
    within(
        "100,000 problems by 100 attempts",
        seconds(curve(many, BUDGETS[:7]), 3),
        seconds(curve(few, BUDGETS[:7]), 3),
        "10,000 problems",
        15,
    ),
    memory(f"Peak memory for {size}", megabytes(curve(passed)), 500),
    memory("The same, with a ranker", megabytes(curve(passed, ranked_by=rewards)), 500),
]
print(table(rows))
