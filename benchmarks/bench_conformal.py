"""Speed of prediction sets and size curves, and the widths of the certified bands."""

import itertools
import math
import warnings

from harness import Row, duration, faster, megabytes, memory, seconds, table, within

import numpy as np
from mapie.classification import SplitConformalClassifier
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cpopda
from cpopda import datasets
from cpopda.bands.limits import _solve
from cpopda.conformal.size import binary_kl, binomial_tail, expected_size, size_sum
from cpopda.conformal.threshold import check_grid

N_CAL = np.linspace(20, 1000, 50).round().astype(int)[:, None]
ALPHA = np.linspace(0.01, 0.5, 50)
LEVELS = [0.2, 0.1, 0.05]


def classifier_output(rows, classes, seed):
    """Simulate a calibrated classifier with accuracy 0.8 on 10 classes, and 0.62 on 1,000."""
    rng = np.random.default_rng(seed)
    margin = 0.9 + math.sqrt(2 * math.log(classes)) * 0.72
    y, logits = rng.integers(classes, size=rows), rng.standard_normal((rows, classes))
    logits[np.arange(rows), y] += margin
    logits *= margin
    return special.softmax(logits, axis=1), y


class Precomputed(ClassifierMixin, BaseEstimator):
    """A model whose inputs are its probabilities, so that MAPIE spends no time predicting."""

    def fit(self, probabilities, y):
        self.classes_ = np.arange(probabilities.shape[1])
        return self

    def predict_proba(self, probabilities):
        return probabilities

    def predict(self, probabilities):
        return np.zeros(len(probabilities), dtype=int)


def sets(rows, classes):
    held_out, y = classifier_output(10_000, classes, 0)
    new, _ = classifier_output(rows, classes, 1)
    for score, least in [("lac", 25), ("aps", 5)]:
        calibration = cpopda.calibrate(held_out, y, score=score)
        model = Precomputed().fit(held_out, y)
        peer = SplitConformalClassifier(model, confidence_level=0.9, conformity_score=score)
        peer.conformalize(held_out, y)

        def ours(calibration=calibration):
            return calibration.predict_set(new, 0.1)

        work = f"{score.upper()} sets, {rows:,} x {classes:,}"
        theirs = seconds(lambda peer=peer: peer.predict_set(new), 2)
        yield faster(work, seconds(ours), theirs, "MAPIE", least)
        if score == "lac":  # the floor that the machine's memory sets
            bare = seconds(lambda: new >= 0.1)
            yield within(work, seconds(ours), bare, "one NumPy comparison, with no checks", 4)
            read = seconds(new.min)
            floor = f"one read of the input: {duration(read)}"
            yield Row(work, "", floor, f"that is {theirs / read:.0f}x faster than MAPIE", "", True)
        yield memory(f"{work}, beyond input and output", megabytes(ours) - new.size / 1e6, 200)


def whole_curve(probabilities, y):
    _solve.cache_clear()  # so that the band's limits are paid for every time
    curve = cpopda.size_curve(probabilities, y, score="lac")
    return curve.lower(N_CAL, ALPHA), curve.point(N_CAL, ALPHA), curve.upper(N_CAL, ALPHA)


def resample(probabilities, y, designs):
    """Calibrate on 1,000 resamples for each design, and measure each one's sets on all rows."""
    rng, label_scores = np.random.default_rng(0), 1 - probabilities
    scores = label_scores[np.arange(len(y)), y]
    for n_cal, alpha in designs:
        rank = math.ceil((n_cal + 1) * (1 - alpha)) - 1
        for _ in range(1000):
            sample = np.append(scores[rng.integers(len(y), size=n_cal)], np.inf)
            np.count_nonzero(label_scores <= np.partition(sample, rank)[rank])


def curves():
    small, large = classifier_output(10_000, 10, 0), classifier_output(100_000, 10, 0)
    designs = list(zip(N_CAL[2::5, 0], ALPHA[2::5], strict=True))
    baseline = seconds(lambda: resample(*small, designs), 1) * 2500 / len(designs)
    ours = seconds(lambda: whole_curve(*small), 2)
    work = "`size_curve` with its band, 10,000 rows, 50 x 50 designs"
    yield faster(work, ours, baseline, "1,000 resamples a design, scaled up from 10 designs", 100)
    yield memory(work, megabytes(lambda: whole_curve(*small)), 500)
    more = seconds(lambda: whole_curve(*large), 1)
    yield within("`size_curve`, 100,000 rows", more, ours, "10,000 rows", 15)

    calibration, (most, _) = cpopda.calibrate(*small, score="aps"), classifier_output(10**6, 10, 1)
    times = [seconds(lambda p=p: calibration.predict_set(p, 0.1)) for p in (most, large[0])]
    yield within("APS sets, 1,000,000 rows", *times, "100,000 rows", 15)

    estimate = seconds(lambda: expected_size(*small, 500, 0.1, score="lac"))
    loss = seconds(lambda: log_loss(small[1], small[0]))
    yield within("Estimate of LAC size alone, 10,000 rows", estimate, loss, "`log_loss`", 2)


def narrower(work, ours, theirs, name, most):
    ratio = ours / theirs
    widths = f"width {ours:.3g}", f"{name}: {theirs:.3g}", f"{ratio:.2f}x the width"
    return Row(work, *widths, f"at most {most:g}x", ratio <= most)


def width(curve, n_cal, alpha):
    return curve.upper(n_cal, alpha) - curve.lower(n_cal, alpha)


def housing_widths():
    """Compare with the DKW interval of Dhillon et al., for the perceptron of Zecchin et al."""
    x, y = datasets.load_housing()
    order = np.random.default_rng(0).permutation(len(y))
    x, y, bounds = x[order], y[order] / 1e5, (y.min() / 1e5, y.max() / 1e5)
    model = make_pipeline(
        StandardScaler(), MLPRegressor(hidden_layer_sizes=(50, 50), random_state=0)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        predictions = model.fit(x[:500], y[:500]).predict(x)
    unclipped = {"bounds": bounds, "clip": False}
    for m in (200, 1000):
        widths = {"ld_highest_density": [], "dkw": []}
        for start in range(500, 500 + 10 * m, m):
            rows = predictions[start : start + m], y[start : start + m]
            for method, found in widths.items():
                curve = cpopda.size_curve(*rows, score="absolute", method=method, **unclipped)
                found.append(width(curve, 100, LEVELS))
        estimates = [
            expected_size(predictions[i], y[i], 100, LEVELS, score="absolute", **unclipped)
            for i in np.random.default_rng(0).integers(500, len(y), (2000, m))
        ]
        spans = np.ptp(np.quantile(estimates, [0.05, 0.95], axis=0), axis=0)
        means = (np.mean(found, axis=0) for found in widths.values())
        for alpha, span, ours, theirs in zip(LEVELS, spans, *means, strict=True):
            work = f"Housing band, {m:,} rows, n_cal 100, alpha {alpha}"
            row = narrower(work, ours, theirs, "DKW", 0.5)
            yield row._replace(result=f"{row.result} (noise alone: {span / theirs:.2f}x)")


def range_only_widths(probabilities, y, score, n_cal, alpha):
    """Return the widths with Hoeffding's inequality and with KL inversion for the size's error.

    Each spends half of the 10% on the band, and is generously applied to one design alone.
    """
    m, classes = probabilities.shape
    scores = cpopda.calibrate(probabilities, y, score=score).scores
    sizes = np.append(cpopda.score_size(probabilities, score=score).size(scores), classes) / classes
    lower, upper = cpopda.band_limits(m, confidence=0.95)
    low, high = (
        size_sum(binomial_tail, p, sizes, *check_grid(n_cal, alpha))
        for p in (np.append(upper, 1), np.append(0, lower))
    )
    cost, means = math.log(2 / 0.05) / m, np.linspace(0, 1, 100_001)
    hoeffding = min(high + math.sqrt(cost / 2), 1) - max(low - math.sqrt(cost / 2), 0)
    kl = means[binary_kl(high, means) <= cost].max() - means[binary_kl(low, means) <= cost].min()
    return classes * hoeffding, classes * kl


def mnist_widths():
    """Use the shipped network, and the weaker logistic model of Zecchin et al."""
    x, y = datasets.load_mnist()
    train, test = np.split(np.random.default_rng(0).permutation(len(y))[:1500], [500])
    logistic = LogisticRegression(max_iter=500).fit(x[train] / 255, y[train])
    models = {
        "network": datasets.load_mnist_predictions(),
        "logistic": (logistic.predict_proba(x[test] / 255), y[test]),
    }
    for (name, rows), score in itertools.product(models.items(), ("lac", "aps")):
        ours = width(cpopda.size_curve(*rows, score=score), 100, 0.1)
        hoeffding, kl = range_only_widths(*rows, score, 100, 0.1)
        work = f"MNIST {name}, {score.upper()} band, 1,000 rows, n_cal 100, alpha 0.1"
        yield narrower(work, ours, hoeffding, "Hoeffding", 0.75)
        yield narrower(work, ours, kl, "KL inversion", 0.75)


def run() -> list[Row]:
    return [*sets(10**6, 10), *sets(50_000, 1000), *curves(), *housing_widths(), *mnist_widths()]


if __name__ == "__main__":
    print(table(run()))
