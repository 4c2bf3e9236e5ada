"""The chance of a win and the mean with test rows, against a bootstrap of the same estimates."""

from functools import partial

from harness import Row, faster, megabytes, memory, seconds, table

import numpy as np
from scipy import special, stats

import cpopda

RESAMPLES, K = 2000, 8
rng = np.random.default_rng(0)


def weights(n: int, k: int) -> np.ndarray:
    """Return the chance that each rank is the best of k of n trials."""
    return special.comb(np.arange(n), k - 1) / special.comb(n, k)


def bootstrap(statistic: object, samples: list, resamples: int = RESAMPLES) -> object:
    """Run SciPy's percentile bootstrap, which resamples each of the samples by itself."""
    return stats.bootstrap(
        samples, statistic, n_resamples=resamples, vectorized=False, method="percentile"
    )


def win_share(a: np.ndarray, b: np.ndarray, shares: np.ndarray) -> float:
    """Estimate the chance of a win, with one sort of each search."""
    a, b, below = np.sort(a), np.sort(b), np.append(0, shares.cumsum())
    return shares @ (below[b.searchsorted(a)] + below[b.searchsorted(a, "right")]) / 2


def mean_gap(
    a: np.ndarray, b: np.ndarray, rows: np.ndarray, models: dict, shares: np.ndarray
) -> float:
    """Estimate the gap in the winners' mean test score, on some trials and some rows."""
    means = []
    for picks, trials in zip((a, b), models.values(), strict=True):
        ranked = picks[trials.scores[picks].argsort()]
        means.append((shares @ trials.test_rows[ranked])[rows].mean())
    return means[0] - means[1]


def searches(n: int, rows: int = 0, tied: bool = False) -> dict[str, cpopda.Trials]:
    """Make two searches, with right or wrong answers on some test rows."""
    return {
        name: cpopda.Trials(
            rng.normal(size=n).round(1 if tied else 12),
            test_rows=rng.integers(2, size=(n, rows), dtype=bool) if rows else None,
        )
        for name in "ab"
    }


def asking(models: dict, measure: str, **options: object) -> partial:
    """Return our call, on a comparison that already exists."""
    result = cpopda.compare(models, budgets=K, **options)
    return partial(result.difference, "a", "b", K, measure=measure)


def run() -> list[Row]:
    """Time each measure beside its bootstrap, then measure memory on very large inputs."""
    rows = []
    for n, tied in [(48, False), (1024, True), (100_000, False)]:
        models, share = searches(n, tied=tied), 1 if n < 10_000 else 50
        statistic = partial(win_share, shares=weights(n, K))
        peer = partial(
            bootstrap, statistic, [x.scores for x in models.values()], RESAMPLES // share
        )
        ours, work = asking(models, "wins", method="dkw"), f"Chance of a win, {n:,} trials"
        work += ", heavy ties" * tied
        rows.append(faster(work, seconds(ours, 20), share * seconds(peer, 2), "bootstrap", 100))
    large = [memory(f"{work}: memory", megabytes(ours), 50)]
    for n, m, share in [(48, 150, 1), (48, 10_000, 10), (1000, 100_000, 500)]:
        models = searches(n, m)
        samples = [np.arange(n), np.arange(n), np.arange(m)]
        statistic = partial(mean_gap, models=models, shares=weights(n, K))
        peer = partial(bootstrap, statistic, samples, RESAMPLES // share)
        ours, work = asking(models, "mean", on="test"), f"Mean, {n:,} trials by {m:,} test rows"
        repeats = 20 if n < 1000 else 1
        rows.append(
            faster(work, seconds(ours, repeats), share * seconds(peer, 1), "bootstrap", 100)
        )

    def from_arrays() -> object:
        again = {x: cpopda.Trials(y.scores, test_rows=y.test_rows) for x, y in models.items()}
        return asking(again, "mean", on="test")()

    size = f"{work}, from arrays of {models['a'].test_rows.nbytes / 1e6:.0f} MB each: memory"
    return [*rows, *large, memory(size, megabytes(from_arrays), 50)]


if __name__ == "__main__":
    print(table(run()))
