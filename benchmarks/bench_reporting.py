"""Test scores, repeated runs, a gap and a table of tasks, against the loops that users write."""

from functools import partial

from harness import Row, duration, faster, megabytes, memory, seconds, table, within

import numpy as np

import cpopda

DRAWS = 10_000
LOOP = "resampling loop"
rng = np.random.default_rng(0)


def search(n: int, lead: float = 0, tied: bool = False) -> cpopda.Trials:
    """Make a search with test scores and costs, whose scores may tie heavily."""
    scores = rng.normal(lead, 1, n).round(1 if tied else 12)
    return cpopda.Trials(scores, test_scores=scores + rng.normal(size=n), costs=rng.random(n))


def winner_loop(trials: cpopda.Trials, budgets: list[int]) -> object:
    """Resample a search for each budget, and take the median test score of its winners."""
    found = np.empty((DRAWS, len(budgets)))
    for draw in range(DRAWS):
        for column, k in enumerate(budgets):
            picked = rng.integers(len(trials.scores), size=k)
            found[draw, column] = trials.test_scores[picked[trials.scores[picked].argmax()]]
    return np.median(found, axis=0)


def runs_loop(runs: list[cpopda.Trials], budgets: list[int]) -> object:
    """Bootstrap the median, over runs, of the best score so far."""
    best = np.array([np.maximum.accumulate(run.scores)[np.array(budgets) - 1] for run in runs])
    medians = [np.median(best[rng.integers(len(runs), size=len(runs))], 0) for _ in range(DRAWS)]
    return np.quantile(medians, [0.1, 0.9], axis=0)


def gap_loop(models: dict[str, cpopda.Trials], k: int) -> object:
    """Bootstrap each model's median best of k, and its gap to the first model's."""
    found = np.empty((DRAWS, len(models)))
    for column, trials in enumerate(models.values()):
        n = len(trials.scores)
        rank = int(n * 0.5 ** (1 / k))
        for draw in range(DRAWS):
            found[draw, column] = np.partition(trials.scores[rng.integers(n, size=n)], rank)[rank]
    return np.quantile(found - found[:, :1], [0.025, 0.975], axis=0)


def tasks_loop(tasks: dict[str, dict[str, cpopda.Trials]], k: int) -> object:
    """Bootstrap the gaps of every task."""
    return [gap_loop(models, k) for models in tasks.values()]


def jobs(n: int, tied: bool = False) -> dict[str, tuple[partial, partial]]:
    """Return each job on searches of n trials: our call, and the loop."""
    budgets, pair = [1, 2, 4, 8], {"a": search(n, 0.3, tied), "b": search(n, 0, tied)}
    tasks = {str(i): {name: search(n, 0, tied) for name in "abc"} for i in range(4)}
    return {
        "winner_curve": (
            partial(cpopda.winner_curve, pair["a"], budgets=budgets),
            partial(winner_loop, pair["a"], budgets),
        ),
        "difference": (
            partial(cpopda.compare(pair, method="dkw").difference, "a", "b", 8),
            partial(gap_loop, pair, 8),
        ),
        "compare_tasks": (
            partial(cpopda.compare_tasks, tasks, budget=8, baseline="a"),
            partial(tasks_loop, tasks, 8),
        ),
    }


def repeated(n_runs: int, n: int) -> tuple[partial, partial]:
    """Return the job on repeated runs: our call, and the loop."""
    runs, budgets = [search(n) for _ in range(n_runs)], [n // 8, n // 4, n // 2, n]
    return partial(cpopda.optimizer_curve, runs, budgets=budgets), partial(runs_loop, runs, budgets)


def run() -> list[Row]:
    """Time each job beside its loop, then measure how it grows."""
    rows = []
    for n, tied in [(48, False), (1024, True)]:
        for name, (ours, loop) in jobs(n, tied).items():
            work = f"`{name}`, {n:,} trials{', heavy ties' * tied}"
            rows.append(faster(work, seconds(ours, 9), seconds(loop, 2), LOOP, 20))
    for n_runs, n in [(20, 40), (100, 10_000)]:
        ours, loop = repeated(n_runs, n)
        work = f"`optimizer_curve`, {n_runs} runs of {n:,} trials"
        rows.append(faster(work, seconds(ours, 9), seconds(loop, 2), LOOP, 20))

    small, large = jobs(10_000), jobs(100_000)
    sized = {f"`{name}`, 100,000 trials": (large[name][0], small[name][0]) for name in large}
    runs = repeated(100, 10_000)[0], repeated(100, 1000)[0]
    sized["`optimizer_curve`, 100 runs of 10,000 trials"] = runs
    for work, (ours, tenth) in sized.items():
        rows.append(within(work, seconds(ours), seconds(tenth), "a tenth of the trials", 15))
    for tied in (False, True):
        ours = partial(cpopda.winner_curve, search(100_000, 0, tied), budgets=range(1, 10_001))
        work = f"`winner_curve`, 100,000 trials at 10,000 budgets{', heavy ties' * tied}"
        took = seconds(ours, 2)
        rows.append(Row(work, duration(took), "", "", "under 5 s", took < 5))
    return rows + [memory(f"{work}: memory", megabytes(x), 300) for work, (x, _) in sized.items()]


if __name__ == "__main__":
    print(table(run()))
