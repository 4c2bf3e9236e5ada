"""Each pair of options of split, cross and online calibration, beside their definitions."""

import math

import numpy as np
import pytest
from pairs import each_pair
from scipy import stats
from sklearn.linear_model import LogisticRegression

import cpopda
from cpopda import APS, RAPS, Calibration, OnlineCalibration, calibrate
from cpopda.conformal.beyond.cross_calibration import CrossCalibration

pytestmark = pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
NAMES, ROWS, ALPHA = ["eel", "cat", "dog"], 60, 0.25
INTERVALS = ("absolute", "normalized", "cqr")
MISMATCHED = {("classes", "bounds"): "Omit it"}
MISMATCHED |= {(f"score={name}", "classes"): "is for labels" for name in INTERVALS}
MISMATCHED |= {(f"score={name}", "bounds"): "real target" for name in ("zero_one", "lac", "aps")}


def sample(score, seed, rows=ROWS):
    """Return predictions, answers, groups and weights. Sixteenths add up exactly, and often tie."""
    rng = np.random.default_rng(seed)
    extras = rng.choice(["a", "b"], rows), rng.integers(1, 4, rows)
    if score not in INTERVALS:
        p = (1 + rng.multinomial(13, rng.dirichlet([1, 1, 1], rows))) / 16
        return p, (p.cumsum(axis=1)[:, :-1] <= rng.random((rows, 1))).sum(axis=1), *extras
    centre, scale, y = (
        rng.integers(16, 48, rows) / 16,
        2.0 ** -rng.integers(3, size=rows),
        rng.integers(65, size=rows) / 16,
    )
    pairs = {"normalized": np.c_[centre, scale], "cqr": np.c_[centre - scale, centre + scale]}
    return pairs.get(score, centre), y, *extras


DEFINITIONS = {
    "zero_one": lambda p, y: float(y != p.argmax()),
    "lac": lambda p, y: 1 - p[y],
    "aps": lambda p, y: p[p > p[y]].sum(),
    "absolute": lambda p, y: abs(y - p),
    "normalized": lambda p, y: abs(y - p[0]) / p[1],
    "cqr": lambda p, y: max(p[0] - y, y - p[1]),
}


def plain_p_values(score, old, new, strata=None, weights=None):
    """Return the share of each answer's stratum, with its own row, that scores at least as high."""
    known, found = np.array([*map(DEFINITIONS[score], *old[:2])]), []
    for p, y, group, weight in zip(*new, strict=True):
        own = np.append(old[3], weight) if weights else np.ones(len(known) + 1)
        peers = {"class": old[1] == y, "group": old[2] == group}.get(strata, known == known)
        own = own * np.append(peers, True)
        found.append(own @ np.append(known >= DEFINITIONS[score](p, y), True) / own.sum())
    return np.array(found)


def given(options, rows, new=False):
    """Put the rows' own groups and weights in place of the words that stand for them."""
    strata = {"group": rows[2], "class": None if new else "class"}.get(options.get("strata"))
    return {"strata": strata, "weights": rows[3] if options.get("weights") else None}


def holds(sets, y):
    if sets.dtype == bool:
        return sets[np.arange(len(y)), y]
    return (sets[:, 0] <= y) & (y <= sets[:, 1])


def default_score(options):
    real = {"bounds", "clip"} & set(options) and "classes" not in options
    return "absolute" if real and options.get("strata") != "class" else "lac"


@each_pair(
    calibrate,
    MISMATCHED
    | {("strata=class", "bounds"): "real target"}
    | {(f"score={name}", "strata=class"): "is for labels" for name in INTERVALS},
    score=[*DEFINITIONS],
    classes=[NAMES],
    bounds=[(0, 4), (0, None)],
    clip=[False],
    draws=["all", "per_row"],
    strata=["class", "group"],
    weights=[True],
    rng=[0],
)
def test_calibrate(options):
    score = options.setdefault("score", default_score(options))
    old, new = sample(score, 0), sample(score, 1, 20)
    named = np.array(NAMES).take if "classes" in options else np.asarray
    stacked = (lambda p: [p, p]) if options.get("draws") == "all" else np.asarray
    answers = old[1] if score in INTERVALS else named(old[1])
    result = calibrate(stacked(old[0]), answers, **options | given(options, old))
    expected = plain_p_values(score, old, new, options.get("strata"), options.get("weights"))
    used = given(options, new, new=True)
    assert result.p_values(stacked(new[0]), named(new[1]), **used) == pytest.approx(expected)
    for alpha in (0.02, ALPHA, 0.7):
        sets = result.predict_set(stacked(new[0]), alpha, **used)
        assert holds(sets, new[1]).tolist() == (expected > alpha).tolist()
        if "bounds" in options and alpha < 0.5:
            assert (np.nanmin(sets) >= 0) == options.get("clip", True)


def served(options):
    """Return a calibration that suits the options, new rows, their arguments, and their true sets.

    With `rng`, each row draws from two models. They are equal, so the truth is known all the same.
    """
    old, new = sample("aps", 0), sample("aps", 1, 40)
    stacked = (lambda p: [p, p]) if "rng" in options else np.asarray
    draws = "all" if "rng" in options else "fixed"
    result = calibrate(stacked(old[0]), old[1], score="aps", draws=draws, **given(options, old))
    each_label = [(new[0], 0 * new[1] + label, *new[2:]) for label in range(3)]
    kinds = options.get("strata"), options.get("weights")
    p_values = np.column_stack([plain_p_values("aps", old, rows, *kinds) for rows in each_label])
    return result, stacked(new[0]), new[1], options | given(options, new), p_values


SERVING = {"strata": ["class", "group"], "weights": [True], "rng": [0]}


@each_pair(Calibration.predict_set, **SERVING)
def test_predict_set(options):
    result, p, _, options, p_values = served(options)
    assert (result.predict_set(p, ALPHA, **options) == (p_values > ALPHA)).all()


@each_pair(Calibration.predict_labels, **SERVING)
def test_predict_labels(options):
    result, p, _, options, p_values = served(options)
    expected = [np.flatnonzero(row > ALPHA).tolist() for row in p_values]
    assert result.predict_labels(p, ALPHA, **options) == expected


@each_pair(Calibration.p_values, y=[True], **SERVING)
def test_p_values(options):
    result, p, y, options, p_values = served(options)
    if "y" in options:
        options["y"], p_values = y, p_values[np.arange(len(y)), y]
    assert result.p_values(p, **options) == pytest.approx(p_values)


def assert_measures(result, sets, y, options):
    covered, sizes = holds(sets, y), sets.sum(axis=1)
    assert (result.coverage, result.mean_size) == (covered.mean(), sizes.mean())
    assert result.single == (sizes == 1).mean()
    assert result.single_error == pytest.approx(1 - covered[sizes == 1].mean())
    interval = stats.binomtest(covered.sum(), len(y)).proportion_ci(options.get("confidence", 0.95))
    assert result.coverage_interval == pytest.approx(interval)
    by = y if np.ndim(options.get("strata")) == 0 else options["strata"]
    assert result.coverage_by == {name: covered[by == name].mean() for name in set(by.tolist())}


@each_pair(Calibration.evaluate, confidence=[0.5], **SERVING)
def test_evaluate(options):
    result, p, y, options, p_values = served(options)
    assert_measures(result.evaluate(p, y, ALPHA, **options), p_values > ALPHA, y, options)


def crossed(options):
    """Return a cross-calibration, new rows, their arguments, and the sets of its adapter."""
    (p, y, groups, _), new = sample("aps", 0), sample("aps", 1, 40)
    strata = given(options, (p, y, groups))["strata"]
    score = APS(randomized="rng" in options)
    model = cpopda.ConformalClassifier(
        LogisticRegression(), nonconformity=score, cv=2, random_state=0
    )
    model.fit(10 * p, y, strata=strata)
    options = options | {"strata": given(options, new)["strata"]}
    sets = model.predict_set(10 * new[0], ALPHA, strata=options["strata"], rng=options.get("rng"))
    predictions = [each.predict_proba(10 * new[0]) for each in model.estimators_]
    return model.calibration_, predictions, new[1], options, sets


@each_pair(CrossCalibration.predict_set, strata=["class", "group"], rng=[0])
def test_cross_predict_set(options):
    result, p, _, options, sets = crossed(options)
    assert (result.predict_set(p, ALPHA, **options) == sets).all()


@each_pair(CrossCalibration.evaluate, strata=["class", "group"], confidence=[0.5], rng=[0])
def test_cross_evaluate(options):
    result, p, y, options, sets = crossed(options)
    assert_measures(result.evaluate(p, y, ALPHA, **options), sets, y, options)


@each_pair(
    OnlineCalibration,
    MISMATCHED,
    score=[*DEFINITIONS],
    classes=[NAMES],
    bounds=[(0, 4)],
    clip=[False],
    step=[0.4],
    window=[7],
    max_waiting=[1],
)
def test_online_calibration(options):
    score = options.setdefault("score", default_score(options))
    online, (p, y, *_) = OnlineCalibration(ALPHA, **options), sample(score, 0, 24)
    scores, level, hits = [*map(DEFINITIONS[score], p, y)], ALPHA, []
    labels = np.array(NAMES)[y] if "classes" in options else y
    for t in range(len(y)):
        recent = [*sorted(scores[:t][-options.get("window", 1000) :]), math.inf]
        rank = min(math.ceil(len(recent) * (1 - level) - 1e-9), len(recent))
        hits.append(rank > 0 and scores[t] <= recent[rank - 1])
        assert holds(online.predict_set(p[t : t + 1]), y[t : t + 1]).tolist() == hits[-1:]
        online.update(p[t : t + 1], labels[t : t + 1])
        level += options.get("step", ALPHA / 10) * (ALPHA - (not hits[-1]))
    assert online.coverage == np.mean(hits) and not online.doubts


def warm():
    """Return a stream and a split calibration with the same randomised scores, and new rows."""
    (p, y, *_), score = sample("aps", 0), APS(randomized=True)
    online = OnlineCalibration(ALPHA, score=score)
    online.warm_up(p, y, rng=5)
    return online, calibrate(p, y, score=score, rng=5), sample("aps", 1, 40)


@each_pair(OnlineCalibration.predict_set, ids=[range(40)], rng=[0])
def test_online_predict_set(options):
    online, split, (p, *_) = warm()
    assert (online.predict_set(p, **options) == split.predict_set(p, ALPHA, rng=0)).all()


@each_pair(OnlineCalibration.update, ids=[range(40)], rng=[0])
def test_online_update(options):
    online, _, (p, y, *_) = warm()
    sets = online.predict_set(p, ids=options["ids"], rng=1)
    online.update(p, y, **options)
    assert (online.coverage, online.mean_size) == (holds(sets, y).mean(), sets.sum() / 40)


@each_pair(OnlineCalibration.evaluate, strata=["class", "group"], confidence=[0.5], rng=[0])
def test_online_evaluate(options):
    online, split, new = warm()
    options = {"rng": 1} | options | {"strata": given(options, new)["strata"]}
    sets = split.predict_set(new[0], ALPHA, rng=options["rng"])
    assert_measures(online.evaluate(*new[:2], **options), sets, new[1], options)
    assert online.n == 0


@each_pair(RAPS, randomized=[True], penalty=[0, 0.5], free=[0, 2])
def test_raps(options):
    p, noise = sample("aps", 0)[0], np.random.default_rng(0).random((ROWS, 1))
    above = p[:, None, :] > p[:, :, None]
    late = np.maximum(1 + above.sum(axis=2) - options.get("free", 1), 0)
    expected = (above * p[:, None, :]).sum(axis=2) + options.get("penalty", 0.01) * late
    expected += noise * p * options.get("randomized", False)
    assert RAPS(**options).label_scores(p, noise) == pytest.approx(expected)
