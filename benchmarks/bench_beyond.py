"""CV+, weighted sets, online steps and recall control."""

import warnings
from functools import partial

from harness import Row, faster, megabytes, memory, seconds, table, within

import numpy as np
from mapie.regression import CrossConformalRegressor
from mapie.risk_control import MultiLabelClassificationController
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import cpopda


def cross(rng: np.random.Generator) -> list[Row]:
    """Time intervals from models that predict at almost no cost, and from slower ones."""
    rows = []
    for features in (10, 200):
        X = rng.normal(size=(15_000, features))
        y, folds = X[:, 0] + rng.normal(size=15_000), KFold(10)
        ours = cpopda.ConformalRegressor(Ridge(), cv=folds).fit(X[:5000], y[:5000])
        peer = CrossConformalRegressor(Ridge(), 0.9, cv=folds).fit_conformalize(X[:5000], y[:5000])
        np.testing.assert_allclose(
            ours.predict_set(X[-50:]), peer.predict_interval(X[-50:])[1][..., 0]
        )
        work, predict = f"CV+ intervals, {features} features", partial(ours.predict_set, X[5000:])
        theirs = seconds(partial(peer.predict_interval, X[5000:]), 1)
        rows.append(faster(work, seconds(predict), theirs, "MAPIE", 10))
    return [*rows, memory("CV+ intervals, peak memory", megabytes(predict), 100)]


def weighted(rng: np.random.Generator) -> list[Row]:
    """Time sets with mild weights, and with weights that span several powers of ten."""
    probabilities, points = rng.dirichlet(np.full(10, 0.3), 100_000), rng.normal(size=100_000)
    labels = (rng.random((100_000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1).clip(max=9)
    tasks = {"lac": (probabilities, labels), "aps": (probabilities, labels)}
    tasks["absolute"] = points, points + rng.normal(size=100_000)
    rows = []
    for score, (predictions, y) in tasks.items():
        calibrate = partial(cpopda.calibrate, predictions[:10_000], y[:10_000], score=score)
        plain = partial(calibrate().predict_set, predictions, 0.1)
        for name, sigma in [("mild", 0.5), ("wild", 2)]:
            weights = rng.lognormal(0, sigma, 100_000)
            predict = partial(calibrate(weights=weights[:10_000]).predict_set, weights=weights)
            both = partial(predict, predictions, 0.1), plain
            times = np.min([[seconds(work, 3) for work in both] for _ in range(7)], axis=0)
            rows.append(within(f"Sets with {name} weights ({score})", *times, "no weights", 3))
    return rows


def online(rng: np.random.Generator) -> list[Row]:
    """Time the same steps early and late in a stream."""

    def steps(stream: cpopda.OnlineCalibration) -> None:
        for prediction, y in rng.normal(size=(300, 2, 1)):
            stream.predict_set(prediction)
            stream.update(prediction, y)

    streams = [cpopda.OnlineCalibration(0.1, score="absolute") for _ in range(2)]
    for stream, count in zip(streams, [10_000, 1_000_000], strict=True):
        stream.update(*rng.normal(size=(2, count)))
    times = [[seconds(partial(steps, stream), 1) / 300 for stream in streams] for _ in range(7)]
    early, late = np.min(times, axis=0)
    return [within("Online step after 1,000,000 rows", late, early, "after 10,000", 1.1)]


def online_batch(rng: np.random.Generator) -> list[Row]:
    """Time one batch that the largest window holds whole."""

    def replay(rows: int) -> None:
        stream = cpopda.OnlineCalibration(0.1, score="absolute", window=10**6)
        stream.update(*rng.normal(size=(2, rows)))

    many, few = seconds(partial(replay, 500_000), 1), seconds(partial(replay, 50_000), 3)
    return [within("Online batch of 500,000 rows, all in the window", many, few, "50,000", 15)]


def recall(rng: np.random.Generator) -> list[Row]:
    """Time calibration with few true labels in a row, and with many, and count what is returned."""
    rows = []
    for name, shape in [("sparse", (0.1, 2)), ("dense", (1, 1))]:
        probabilities = rng.beta(*shape, (2000, 50))
        labels = (rng.random((2000, 50)) < probabilities).astype(int)
        labels[np.arange(2000), probabilities.argmax(axis=1)] = 1  # MAPIE refuses an empty row
        for confidence, kind in [(None, "on average"), (0.9, "90% confidence")]:
            options = {"method": "rcps", "confidence_level": 0.9, "rcps_bound": "wsr"}
            peer = MultiLabelClassificationController(np.asarray, **options if confidence else {})
            theirs = seconds(partial(peer.calibrate, probabilities, labels), 1)
            ours = partial(cpopda.control_recall, probabilities, labels, 0.1, confidence=confidence)
            row = faster(
                f"Recall control, {name} labels, {kind}", seconds(ours), theirs, "MAPIE", 1
            )
            sizes = ours().mean_size, peer.predict(probabilities).sum() / 2000
            texts = [
                f"{cell}, {size:.1f} labels" for cell, size in zip(row[1:3], sizes, strict=True)
            ]
            rows.append(row._replace(ours=texts[0], peer=texts[1]))
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore", cpopda.GuaranteeWarning)  # wild weights make some sets full
    parts = (cross, weighted, online, online_batch, recall)
    print(table([row for part in parts for row in part(np.random.default_rng(0))]))
