"""Speed and memory of prediction sets, in Python and from the command line."""

import math
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

from harness import Row, faster, megabytes, memory, seconds, table, within

import crepes
import numpy as np
import pandas as pd
from mapie.classification import SplitConformalClassifier
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin

import cpopda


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


def flat_output(rows, classes, seed):
    """Simulate a calibrated classifier that is unsure of every row, so that its sets are large."""
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.full(classes, 0.3), rows)
    return probabilities, (probabilities.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)


def mapie(held_out, y, score):
    model = Precomputed().fit(held_out, y)
    peer = SplitConformalClassifier(model, confidence_level=0.9, conformity_score=score)
    return peer.conformalize(held_out, y)


def sets(rows, classes, output, scores):
    (held_out, y), (new, _) = output(10_000, classes, 0), output(rows, classes, 1)
    shape = f"{rows:,} x {classes:,}, {'flat' if output is flat_output else 'confident'}"
    for score, least in scores.items():
        ours = partial(cpopda.calibrate(held_out, y, score=score).predict_set, new, 0.1)
        theirs = seconds(partial(mapie(held_out, y, score).predict_set, new), 2)
        work = f"{score.upper()} sets, {shape}"
        yield faster(work, seconds(ours), theirs, "MAPIE", least)
        if score == "lac":  # the floor that the machine's memory sets
            bare = seconds(lambda: new >= 0.1)
            yield within(work, seconds(ours), bare, "one NumPy comparison, with no checks", 4)
        yield memory(f"{work}, beyond input and output", megabytes(ours) - new.size / 1e6, 200)


def scaling():
    (held_out, y), (new, _) = classifier_output(10_000, 10, 0), classifier_output(10**6, 10, 1)
    calibration, peer = cpopda.calibrate(held_out, y, score="aps"), mapie(held_out, y, "aps")
    times = [seconds(partial(calibration.predict_set, new[:rows], 0.1)) for rows in (10**6, 10**5)]
    yield within("APS sets, 1,000,000 x 10", *times, "100,000 rows", 15)
    ours = seconds(partial(calibration.predict_set, new[:1], 0.1), 200)
    yield faster("APS set of one row", ours, seconds(lambda: peer.predict_set(new[:1])), "MAPIE", 1)


def strata():
    (held_out, y), (new, _) = classifier_output(10_000, 10, 0), classifier_output(100_000, 10, 1)
    by_class = cpopda.calibrate(held_out, y, score="lac", strata="class")
    plain = cpopda.calibrate(held_out, y, score="lac")
    model = crepes.WrapClassifier(Precomputed().fit(held_out, y))
    model.calibrate(held_out, y, class_cond=True)
    theirs = 20 * seconds(lambda: model.predict_set(new[:5000], confidence=0.9, smoothing=False), 1)
    ours, base = (seconds(partial(x.predict_set, new, 0.1), 30) for x in (by_class, plain))
    work = "LAC sets by class, 100,000 x 10"
    yield faster(work, ours, theirs, "crepes, scaled up from 5,000 rows", 200)
    yield within(work, ours, base, "without strata", 2)

    def grouped(count):
        groups = np.random.default_rng(0).integers(count, size=len(new))
        calibration = cpopda.calibrate(new, y.repeat(10), score="lac", strata=groups)
        return calibration.predict_set(new, 0.1, strata=groups)

    many, few = seconds(lambda: grouped(1000)), seconds(lambda: grouped(2))
    yield within("Calibration and sets, 100,000 x 10, 1,000 groups", many, few, "2 groups", 3)

    wide, y = classifier_output(20_000, 1000, 0)

    def classed(strata):
        return cpopda.calibrate(wide, y, score="lac", strata=strata).predict_set(wide, 0.2)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cpopda.GuaranteeWarning)  # a class may have too few rows
        many, one = seconds(lambda: classed("class"), 3), seconds(lambda: classed(None), 3)
    yield within("Calibration and sets by class, 20,000 x 1,000", many, one, "without strata", 2)


def p_values():
    for output in (classifier_output, flat_output):
        (held_out, y), (new, _) = output(10_000, 10, 0), output(100_000, 10, 1)
        peer = crepes.ConformalClassifier().fit(1 - held_out[np.arange(len(y)), y])
        calibration, scores = cpopda.calibrate(held_out, y, score="lac"), 1 - new[:2000]
        theirs = 50 * seconds(partial(peer.predict_p, scores, smoothing=False), 3)
        work = f"LAC p-values, 100,000 x 10, {'flat' if output is flat_output else 'confident'}"
        ours = seconds(partial(calibration.p_values, new))
        yield faster(work, ours, theirs, "crepes, scaled up from 2,000 rows", 100)
    guess, y = np.random.default_rng(0).normal(size=(2, 110_000))
    peer = crepes.ConformalRegressor().fit((y - guess)[-10_000:])
    calibration = cpopda.calibrate(guess[-10_000:], y[-10_000:], score="absolute")
    theirs = 20 * seconds(partial(peer.predict_p, guess[:5000], y[:5000], smoothing=False), 3)
    ours = seconds(partial(calibration.p_values, guess[:100_000], y[:100_000]))
    work = "P-values of 100,000 real targets"
    yield faster(work, ours, theirs, "crepes, scaled up from 5,000 rows", 100)


def weights():
    (held_out, y), (new, _) = classifier_output(10_000, 10, 0), classifier_output(100_000, 10, 1)
    old, own = np.split(np.random.default_rng(0).lognormal(size=110_000), [10_000])
    for score, column in [("lac", slice(None)), ("aps", slice(None)), ("absolute", 0)]:
        first, rows = held_out[:, column], new[:, column].copy()
        plain = cpopda.calibrate(first, y, score=score)
        weighted = cpopda.calibrate(first, y, score=score, weights=old)
        ours = seconds(partial(weighted.predict_set, rows, 0.1, weights=own), 30)
        base = seconds(partial(plain.predict_set, rows, 0.1), 30)
        work = f"{score.upper()} sets" if rows.ndim == 2 else "Intervals"
        yield within(f"{work} with weights, 100,000 rows", ours, base, "without weights", 3)


# A child's peak memory includes its parent's at the fork, so a small process starts the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def command_line():
    probabilities, y = classifier_output(10_000, 10, 0)
    frame = pd.DataFrame(probabilities).add_prefix("p_").rename_axis("id")
    header, body = frame.to_csv(float_format="%.6g").split("\n", 1)
    with tempfile.TemporaryDirectory() as folder:
        saved, new = Path(folder) / "calibration.json", Path(folder) / "new.csv"
        cpopda.calibrate(frame, y, score="aps").save(saved)
        new.write_text(f"{header}\n{body * 100}")
        command = [sys.executable, "-m", "cpopda", "predict", saved, new, "--alpha", "0.1"]
        used = subprocess.check_output([sys.executable, "-c", MEASURE, *command], text=True)
        work = f"`cpopda predict`, APS, 1,000,000 x 10, {new.stat().st_size / 1e6:.0f} MB of CSV"
        read = seconds(lambda: pd.read_csv(new), 1)
    time, peak = map(float, used.split())
    yield within(work, time, read, "`pandas.read_csv` alone", math.inf)
    yield memory(f"{work}, whole process", peak / 1e6, 1000)


def run() -> list[Row]:
    return [
        *sets(10**6, 10, classifier_output, {"lac": 1, "aps": 5}),
        *sets(50_000, 1000, classifier_output, {"lac": 1, "aps": 8}),
        *sets(50_000, 1000, flat_output, {"aps": 8}),
        *scaling(),
        *strata(),
        *p_values(),
        *weights(),
        *command_line(),
    ]


if __name__ == "__main__":
    print(table(run()))
