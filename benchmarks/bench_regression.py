"""Predictive distributions beside crepes, and the cost of learning each row's difficulty."""

from harness import Row, duration, faster, megabytes, memory, seconds, table, within

import numpy as np
from crepes import ConformalPredictiveSystem
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge

import cpopda

rng = np.random.default_rng(0)


def distribution_rows(n_cal: int) -> list[Row]:
    residuals = rng.normal(size=n_cal)
    centre, x = rng.normal(size=(2, 100_000))
    ours = cpopda.predictive_distribution(np.zeros(n_cal), residuals)
    theirs = ConformalPredictiveSystem().fit(residuals)
    gap = theirs.predict_p(centre[:1000], x[:1000]) - ours.cdf(centre[:1000], x[:1000])
    assert abs(gap).max() <= 1 / n_cal
    work = f"CDF of 100,000 rows, from {n_cal:,} calibration rows"
    peer = seconds(lambda: theirs.predict_p(centre, x), 2)
    return [
        faster(work, seconds(lambda: ours.cdf(centre, x)), peer, "crepes", 30),
        memory("The same, peak memory", megabytes(lambda: ours.cdf(centre, x)), 20),
    ]


def difficulty_row(name: str, model: object, count: int, most: float | None = 6) -> Row:
    X, y = make_friedman1(count, noise=1, random_state=0)
    adapter = cpopda.ConformalRegressor(model, difficulty="auto", random_state=0)
    ours, train = seconds(lambda: adapter.fit(X, y), 3), slice(3 * count // 4)
    once = seconds(lambda: model.fit(X[train], y[train]), 3)
    work = f'`difficulty="auto"`, {name}, {count:,} rows'
    if most is None:  # the cost of the forest, which does not depend on the model
        return Row(work, duration(ours), f"one fit: {duration(once)}", "", "", True)
    return within(work, ours, once, "one fit", most)


boosting = HistGradientBoostingRegressor(random_state=0)
rows = [
    *distribution_rows(1000),
    *distribution_rows(10_000),
    *(difficulty_row("gradient boosting", boosting, count) for count in (4000, 20_000, 100_000)),
    difficulty_row("a random forest", RandomForestRegressor(random_state=0), 2000),
    difficulty_row("ridge regression", Ridge(), 20_000, None),
]
print(table(rows))
