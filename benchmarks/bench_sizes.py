"""Speed of size curves, and the widths of the certified bands."""

import itertools
import math
import warnings
from functools import partial

from harness import Row, duration, faster, megabytes, memory, seconds, table, within

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cpopda
from bench_conformal import classifier_output
from bench_size_intervals import populations
from cpopda import datasets
from cpopda.bands.limits import _solve
from cpopda.conformal.calibration.threshold import check_grid
from cpopda.conformal.sizes.size import binary_kl, binomial_tail, expected_size, size_sum

N_CAL = np.linspace(20, 1000, 50).round().astype(int)[:, None]
ALPHA = np.linspace(0.01, 0.5, 50)
LEVELS = [0.2, 0.1, 0.05]


def whole_curve(probabilities, y):
    _solve.cache_clear()  # so that the band's limits are paid for every time
    curve = cpopda.size_curve(probabilities, y, score="lac")
    return curve.lower(N_CAL, ALPHA), curve.point(N_CAL, ALPHA), curve.upper(N_CAL, ALPHA)


def resample(probabilities, y, settings):
    """Calibrate on 1,000 resamples for each setting, and measure each one's sets on all rows."""
    rng, label_scores = np.random.default_rng(0), 1 - probabilities
    scores = label_scores[np.arange(len(y)), y]
    for n_cal, alpha in settings:
        rank = math.ceil((n_cal + 1) * (1 - alpha)) - 1
        for _ in range(1000):
            sample = np.append(scores[rng.integers(len(y), size=n_cal)], np.inf)
            np.count_nonzero(label_scores <= np.partition(sample, rank)[rank])


def curves():
    small, large = classifier_output(10_000, 10, 0), classifier_output(100_000, 10, 0)
    settings = list(zip(N_CAL[2::5, 0], ALPHA[2::5], strict=True))
    baseline = seconds(lambda: resample(*small, settings), 1) * 2500 / len(settings)
    ours = seconds(lambda: whole_curve(*small), 2)
    work = "`size_curve` with its band, 10,000 rows, 50 x 50 settings"
    yield faster(work, ours, baseline, "1,000 resamples a setting, scaled up from 10 settings", 100)
    yield memory(work, megabytes(lambda: whole_curve(*small)), 500)
    more = seconds(lambda: whole_curve(*large), 1)
    yield within("`size_curve`, 100,000 rows", more, ours, "10,000 rows", 15)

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

    Each spends half of the 10% on the band, and is generously applied to one setting alone.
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
    floor = max(1 - alpha, score == "aps") / classes  # any method may use this
    hoeffding = min(high + math.sqrt(cost / 2), 1) - max(low - math.sqrt(cost / 2), floor)
    least = max(means[binary_kl(low, means) <= cost].min(), floor)
    kl = means[binary_kl(high, means) <= cost].max() - least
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


def focused_widths():
    """Compare with the default band on the same 1,000 rows, with and without unlabelled ones."""
    network = datasets.load_mnist_predictions()
    cases = {f"MNIST network, {s.upper()}": (*network, {"score": s}) for s in ("lac", "aps")}
    names = "MNIST, LAC", "MNIST, APS", "Housing, absolute", "Housing, cqr"
    for name, (predictions, y, options) in (cases | {n: populations()[n] for n in names}).items():
        rows, rest = (predictions[:1000], y[:1000]), predictions[1000:4500]
        default = cpopda.size_curve(*rows, **options)
        for setting in [(100, 0.05), (1000, 0.1)]:
            work, wide = (
                f"{name}, n_cal {setting[0]:,}, alpha {setting[1]}",
                width(default, *setting),
            )
            focused = cpopda.size_curve(*rows, **options, focus=[setting])
            most = 0.75 if name.startswith("MNIST") else 1
            yield narrower(f"{work}, `focus`", width(focused, *setting), wide, "default", most)
        for focus in [None, [setting]] * bool(len(rest)):
            pooled = cpopda.size_curve(*rows, **options, focus=focus, holdout=rest)
            work = f"The same, {'`focus` and' if focus else 'only'} a `holdout` of 3,500 rows"
            yield narrower(work, width(pooled, *setting), wide, "default", 1)


def recalibrating_bootstrap(probabilities, y, resamples):
    """For each resample, average the size of its sets over 20 calibrations drawn from it."""
    rng, label_scores = np.random.default_rng(0), 1 - probabilities
    for rows in rng.integers(len(y), size=(resamples, len(y))):
        resampled = label_scores[rows]
        scores = resampled[np.arange(len(y)), y[rows]]
        for _ in range(20):
            threshold = np.partition(scores[rng.integers(len(y), size=500)], 450)[450]
            np.count_nonzero(resampled <= threshold)


def approximate(probabilities, y):
    return cpopda.size_curve(probabilities, y, score="lac").approximate(500, 0.1)


def compare(probabilities, y, n_cal=500, strata=None):
    models, scores = (
        dict.fromkeys("ab", probabilities),
        {"a": "lac", "b": cpopda.LAC(nonempty=True)},
    )
    return cpopda.compare_sizes(models, y, n_cal=n_cal, alpha=0.1, score=scores, strata=strata)


def resampling():
    cases = {
        "`size_curve` and `.approximate`": (approximate, 2000),
        "`compare_sizes` of two": (compare, 2 * 5000),
    }
    rows = {classes: classifier_output(10_000, classes, 0) for classes in (10, 1000)}
    large = classifier_output(100_000, 10, 0)
    for name, (work, resamples) in cases.items():
        for classes, timed in [(1000, 2), (10, 100)]:
            ours = seconds(partial(work, *rows[classes]), 2)
            peer = seconds(partial(recalibrating_bootstrap, *rows[classes], timed), 1)
            described = f"{name}, 10,000 rows, {classes:,} classes"
            yield faster(described, ours, peer * resamples / timed, "recalibrating bootstrap", 50)
        yield memory(
            f"{name}, 10,000 rows, 1,000 classes", megabytes(partial(work, *rows[1000])), 500
        )
        more = seconds(partial(work, *large), 2)
        yield within(f"{name}, 100,000 rows, 10 classes", more, ours, "10,000 rows", 15)


def by_class():
    rows = classifier_output(10_000, 1000, 0)
    warnings.simplefilter("ignore", cpopda.GuaranteeWarning)  # each class has few rows
    _solve.cache_clear()
    cases = {
        "Make and print a `size_curve`": lambda: str(
            cpopda.size_curve(*rows, score="lac", strata="class")
        ),
        "`compare_sizes` of two": lambda: str(compare(*rows, 20_000, "class")),
    }
    for name, work in cases.items():
        took, work = seconds(work, 1), f"{name} by class, 10,000 rows, 1,000 classes"
        yield Row(work, duration(took), "", "", "under 5 s", took < 5)


def run() -> list[Row]:
    return [
        *curves(),
        *resampling(),
        *by_class(),
        *focused_widths(),
        *housing_widths(),
        *mnist_widths(),
    ]


if __name__ == "__main__":
    print(table(run()))
