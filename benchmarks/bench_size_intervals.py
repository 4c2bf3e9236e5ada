"""How often the approximate intervals for set size hold the truth, and how wide they are.

A real data set stands for the population. Samples are drawn from it with replacement, so the true
size is the estimate on all of its rows.
"""

import functools
import itertools
import warnings

from harness import Row, table

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

import cpopda
from cpopda import datasets
from cpopda.conformal.sizes.size import expected_size

RUNS = 300


@functools.cache
def populations():
    """Return (predictions, answers, options) for each score, on rows that trained no model."""
    x, y = datasets.load_mnist()
    train, rest = np.split(np.random.default_rng(0).permutation(len(y)), [500])
    model = LogisticRegression(max_iter=500).fit(x[train] / 255, y[train])
    digits = model.predict_proba(x[rest] / 255), y[rest]
    scores = {"LAC": "lac", "LAC, never empty": cpopda.LAC(nonempty=True), "APS": "aps"}
    scores |= {"RAPS": cpopda.RAPS(penalty=0.01), "0-1": "zero_one"}
    found = {f"MNIST, {name}": (*digits, {"score": score}) for name, score in scores.items()}

    x, y = datasets.load_housing()
    y, (train, rest) = y / 1e5, np.split(np.random.default_rng(0).permutation(len(y)), [2000])

    def predict(**loss):
        trees = HistGradientBoostingRegressor(max_iter=60, **loss)
        return trees.fit(x[train], y[train]).predict(x[rest])

    centre, ends = predict(), [predict(loss="quantile", quantile=q) for q in (0.05, 0.95)]
    scale = abs(ends[1] - ends[0]) + 0.1
    models = {"absolute": centre, "normalized": np.c_[centre, scale], "cqr": np.transpose(ends)}
    for score, predictions in models.items():
        options = {"score": score, "bounds": (y.min(), y.max())}
        found[f"Housing, {score}"] = predictions, y[rest], options
    return found


def judged(work, truth, intervals, points, least=0.85):
    """Report the coverage of 90% intervals, and their width over the estimate's own 90% range."""
    low, high = np.transpose(intervals)
    held = np.mean((low - 1e-9 <= truth) & (truth <= high + 1e-9))
    span = np.ptp(np.quantile(points, [0.05, 0.95]))
    ratio = np.mean(high - low) / span
    widths = f"width {np.mean(high - low):.3g}", f"range of the estimate: {span:.3g}"
    result = f"holds {held:.0%}, at {ratio:.2f}x the range"
    return Row(work, *widths, result, f"{least:.0%} and 1.25x", held >= least and ratio <= 1.25)


def approximate(name, m, n_cal, alpha, least=0.85, **more):
    predictions, y, options = populations()[name]
    truth, intervals, points = (
        expected_size(predictions, y, n_cal, alpha, **options, **more),
        [],
        [],
    )
    for rows in np.random.default_rng(m).integers(len(y), size=(RUNS // (1 + 2 * bool(more)), m)):
        curve = cpopda.size_curve(predictions[rows], y[rows], method="dkw", **options, **more)
        intervals.append(curve.approximate(n_cal, alpha))
        points.append(curve.point(n_cal, alpha))
    by = " by class" if more else ""
    work = f"{name}{by}, {m:,} rows, n_cal {n_cal:,}, alpha {alpha}"
    return judged(work, truth, intervals, points, least)


def compared(cases, m, n_cal, alpha):
    """Count the runs in which every pair's interval holds, and those that carry a doubt."""
    truths = {name: expected_size(p, y, n_cal, alpha, **o) for name, (p, y, o) in cases.items()}
    _, y, options = next(iter(cases.values()))
    options = {**options, "score": {name: case[2]["score"] for name, case in cases.items()}}
    runs = []
    for rows in np.random.default_rng(m).integers(len(y), size=(RUNS * 2 // 3, m)):
        models = {name: case[0][rows] for name, case in cases.items()}
        result = cpopda.compare_sizes(models, y[rows], n_cal=n_cal, alpha=alpha, **options)
        gaps = [result.difference(*pair) for pair in itertools.combinations(cases, 2)]
        held = all(gap.lower <= truths[gap.a] - truths[gap.b] <= gap.upper for gap in gaps)
        runs.append([held, bool(result.doubts), held or bool(result.doubts)])
    held, doubted, either = np.mean(runs, axis=0)
    work = f"`compare_sizes` of {'; '.join(cases)}, {m:,} rows, n_cal {n_cal:,}, alpha {alpha}"
    result = f"all pairs hold {held:.0%}, and {doubted:.0%} carry a doubt"
    return Row(work, "", "", result, "85% hold or doubt", either >= 0.85)


def hard_comparisons():
    """Try heavy-tailed errors, and error rates on either side of alpha under the 0-1 score."""
    rng, y = np.random.default_rng(0), np.zeros(100_000, int)
    errors = {"lognormal": rng.lognormal(size=len(y)), "normal errors": rng.normal(size=len(y))}
    heavy = {name: (x, y, {"score": "absolute"}) for name, x in errors.items()}
    yield from (compared(heavy, m, 9, 0.1) for m in (200, 1000))
    options = {"score": "zero_one", "classes": range(10)}
    for rates, n_cal in [((0.07, 0.13), 100), ((0.03, 0.05), 100), ((0.07, 0.13), 500)]:
        cases = {f"0-1, {x:.0%} wrong": (1 * (rng.random(len(y)) < x), y, options) for x in rates}
        yield compared(cases, 200, n_cal, 0.1)


def run() -> list[Row]:
    warnings.simplefilter("ignore", cpopda.GuaranteeWarning)  # the smallest samples are too small
    rows = [approximate(name, 1000, 500, 0.1) for name in populations()]
    rows += [approximate(name, 200, 100, 0.1) for name in populations()]
    rows += [approximate(name, 100, 500, 0.02, 0) for name in ("MNIST, LAC", "Housing, absolute")]
    rows.append(approximate("MNIST, LAC", 2500, 500, 0.1, strata="class"))
    for names, *setting in [
        (["MNIST, LAC", "MNIST, APS"], 1000, 500),
        (["Housing, absolute", "Housing, normalized", "Housing, cqr"], 300, 200),
    ]:
        rows.append(compared({name: populations()[name] for name in names}, *setting, 0.1))
    return [*rows, *hard_comparisons()]


if __name__ == "__main__":
    print(table(run()))
