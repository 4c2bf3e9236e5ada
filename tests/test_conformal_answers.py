"""P-values, tiny and rounded probabilities, inputs that came apart, and honest evaluations."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, Margin, assert_rate
from scipy import special, stats

import cpopda
from cpopda import APS, LAC, RAPS, GuaranteeWarning, Lp, OnlineCalibration, calibrate

pytestmark = pytest.mark.filterwarnings("error::cpopda.GuaranteeWarning")
quiet = pytest.mark.usefixtures("recwarn")  # warnings are recorded, and are not errors
FIXTURES = DATA / "calibrations"


def classified(rows, sharpness=2.0, seed=0, classes=10):
    """Return probabilities and labels. Above a sharpness of 2, the model is overconfident."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    logits = rng.normal(size=(rows, classes)) + 2 * np.eye(classes)[y]
    return special.softmax(sharpness * logits, axis=1), y


def codes(result):
    return [doubt.code for doubt in result.doubts]


def flat(result):
    return " ".join(str(result).split())


@quiet
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("strata", [None, "class", "group"])
def test_p_values_give_the_sets_at_every_alpha(strata, weighted):
    rng = np.random.default_rng(0)
    used = {"strata": rng.integers(2, size=39) if strata == "group" else strata}
    used["weights"] = rng.choice([0, 0.1, 0.3], 39) if weighted else None
    new = used | ({"strata": rng.integers(3, size=39)} if strata == "group" else {})
    scores = ["zero_one", "lac", LAC(nonempty=True), APS(randomized=True), RAPS(), Margin()]
    for score, sharpness in zip(scores, itertools.cycle([2, 60])):
        (p, y), rows = (classified(39, sharpness, seed, 3) for seed in (0, 1))
        result = calibrate(p, y, score=score, rng=0, **used)
        values = result.p_values(rows[0], rng=1, **new)
        assert (result.p_values(*rows, rng=1, **new) == values[np.arange(39), rows[1]]).all()
        for alpha in {*values[(values > 0) & (values < 1)][:20], *np.arange(1, 20) / 20}:
            assert (result.predict_set(rows[0], alpha, rng=1, **new) == (values > alpha)).all()


@quiet
@pytest.mark.parametrize("score", ["absolute", Lp(3), "normalized", "cqr"])
@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_p_values_agree_with_computed_intervals_on_rounded_targets(score, bounds):
    rng = np.random.default_rng(0)
    p, y = np.sort(rng.integers(1, 11, (1039, 2))) / 10, rng.integers(11, size=1039) / 10
    p = p if score in ("normalized", "cqr") else p[:, 0]
    result = calibrate(p[:39], y[:39], score=score, bounds=bounds)
    values = result.p_values(p[39:], y[39:])
    for alpha in np.arange(1, 80) / 80:
        low, high = result.predict_set(p[39:], alpha).T
        assert (((low <= y[39:]) & (y[39:] <= high)) == (values > alpha)).all()


@pytest.mark.parametrize("by_group", [False, True])
def test_p_values_agree_with_crepes(by_group):
    crepes = pytest.importorskip("crepes")
    (p, y), (new, _) = classified(300), classified(30, seed=1)
    old, groups = (np.arange(n) % 3 if by_group else None for n in (300, 30))
    peer = crepes.ConformalClassifier().fit(1 - p[np.arange(300), y], bins=old)
    ours = calibrate(p, y, score="lac", strata=old).p_values(new, strata=groups)
    assert ours == pytest.approx(peer.predict_p(1 - new, bins=groups, smoothing=False))
    peer = crepes.ConformalRegressor().fit(p[:, 0] - p[:, 1], bins=old)
    ours = calibrate(p[:, 0], p[:, 1], score="absolute", strata=old)
    expected = peer.predict_p(new[:, 0], new[:, 1], bins=groups, smoothing=False)
    assert ours.p_values(new[:, 0], new[:, 1], strata=groups) == pytest.approx(expected)


def test_p_values_of_odd_answers_and_no_rows():
    labels = calibrate(*classified(50), score="lac", strata="class")
    numbers = calibrate([1, 1, 1], [1, 2, 3], score="absolute", bounds=(0, 4))
    assert labels.p_values([]).shape == (0, 10) and numbers.p_values([], []).shape == (0,)
    with pytest.warns(GuaranteeWarning, match="not among the classes"):
        assert labels.p_values(classified(1)[0], ["fox"]).tolist() == [0]
    with pytest.warns(GuaranteeWarning, match="outside bounds"):
        assert numbers.p_values([1, 1, 1], [2, 4, 5]).tolist() == [0.75, 0.25, 0]
    with pytest.raises(ValueError, match="Pass the numbers as y"):
        numbers.p_values([1])


def test_a_threshold_with_confidence_holds_for_one_calibration():
    samples = np.random.default_rng(0).random((2000, 100))  # a uniform score is its own coverage
    found = np.array([cpopda.conformal_threshold(x, [0.1, 0.3], confidence=0.8) for x in samples])
    for short, rank, alpha in zip(
        (found < [0.9, 0.7]).sum(axis=0), [94, 75], [0.1, 0.3], strict=True
    ):
        assert_rate(short, 2000, 0.2, side="at_most")
        assert_rate(short, 2000, stats.beta.cdf(1 - alpha, rank, 101 - rank))
        assert stats.beta.cdf(1 - alpha, rank - 1, 102 - rank) > 0.2
    assert cpopda.conformal_threshold(range(22), 0.1, confidence=0.9) == 21
    with pytest.warns(GuaranteeWarning, match="90% confidence.*At least 22"):
        assert cpopda.conformal_threshold(range(21), 0.1, confidence=0.9) == np.inf
    with pytest.raises(ValueError, match=r"use 0\.9"):
        cpopda.conformal_threshold(range(22), 0.1, confidence=90)


class Surprise(cpopda.LabelScore):
    def label_scores(self, probabilities, noise):
        return -np.log(probabilities)


@pytest.mark.parametrize("score", ["lac", LAC(nonempty=True), "aps", APS(randomized=True)])
@pytest.mark.parametrize("strata", [None, "class"])
def test_tiny_probabilities_keep_their_order(score, strata, tmp_path):
    (p, y), (new, answers) = classified(2000, 60), classified(500, 60, seed=1)
    result = calibrate(p, y, score=score, strata=strata, rng=0)
    expected = calibrate(p, y, score=Surprise(), strata=strata).predict_set(new, 0.05)
    result.save(tmp_path / "c.json")
    for each in (
        result,
        cpopda.load_calibration(tmp_path / "c.json"),
        pickle.loads(pickle.dumps(result)),
    ):
        assert (each.predict_set(new, 0.05, rng=1) == expected).all()
    assert expected.sum() / 500 < 4 and np.all(result.scores <= 1 + 1e-15)
    assert result.evaluate(new, answers, 0.05, rng=1).mean_size == expected.sum() / 500


@pytest.mark.parametrize("score", ["lac", "aps"])
def test_every_tool_sees_the_order_of_tiny_probabilities(score):
    p, y = classified(600, 60)
    size = calibrate(p, y, score=score).evaluate(p, y, 0.05).mean_size
    assert cpopda.size_curve(p, y, score=score).point(600, 0.05) == pytest.approx(size, rel=0.1)
    online = OnlineCalibration(0.05, score=score)
    online.warm_up(p, y)
    assert online.predict_set(p).sum() / 600 == size < 4


def test_a_reported_threshold_is_safe_to_use_by_hand():
    p, y = classified(2000, 60)
    result = calibrate(p, y, score="lac")
    assert (result.scores == np.sort(1 - p[np.arange(2000), y])).all()
    assert ((1 - p <= result.threshold(0.05)) >= result.predict_set(p, 0.05)).all()
    online = OnlineCalibration(0.05, score="lac")
    online.warm_up(p, y)
    assert ((1 - p <= online.threshold) >= online.predict_set(p)).all()
    assert online.evaluate(p, y).mean_size < 4


def test_files_and_pickles_keep_the_sets_that_they_were_saved_with():
    """Each was calibrated on the true probabilities 0.9, 1e-20 and 1e-40."""
    new = [[1, 1e-30, 1e-60]]
    old = pickle.loads((DATA / "pickles" / "format_2_tiny.pickle").read_bytes())
    for score in ("lac", "aps"):
        for split in (
            old[score],
            cpopda.load_calibration(FIXTURES / f"version_1_tiny_{score}.json"),
        ):
            assert split.predict_labels(new, 0.25) == [[0, 1, 2]]
    assert old["online"].predict_set(new).all() and old["online"].to_dict()["waiting"] == 2
    split = cpopda.load_calibration(FIXTURES / "version_2_tiny.json")
    assert split.predict_labels(new, 0.25) == [[0, 1]] and codes(split) == ["row_order"]
    online = cpopda.load_calibration(FIXTURES / "online_2.json")
    assert online.predict_set(new, ids=["waiting"]).tolist() == [[True, True, False]]
    assert online.to_dict()["waiting"] == 1
    cross = cpopda.load_calibration(FIXTURES / "cross_1.json")
    assert cross.predict_set([new] * 3, 0.25).tolist() == [[True, True, False]]


@pytest.mark.parametrize("score", ["lac", "aps"])
@pytest.mark.parametrize(("kind", "sharpness"), [("float16", 12), ("float32", 80)])
@pytest.mark.parametrize("converted", [False, True])
def test_underflow_raises_a_doubt(score, kind, sharpness, converted):
    p, y = classified(1000, sharpness)
    p = p.astype(kind).astype(float if converted else kind)
    with pytest.warns(GuaranteeWarning, match="softmax in float64"):
        result = calibrate(p, y, score=score)
    with pytest.warns(GuaranteeWarning, match="labels of probability 0"):
        assert result.predict_set(p, 0.01).all()
    assert codes(result) == ["underflow"] and "Doubt" in str(result)


@pytest.mark.parametrize("score", ["lac", "aps"])
@pytest.mark.parametrize(("kind", "sharpness"), [("float16", 12), ("float32", 80)])
def test_serving_in_a_lower_precision_raises_a_doubt(score, kind, sharpness, tmp_path):
    calibrate(*classified(1000, sharpness), score=score).save(tmp_path / "c.json")
    result, (p, y) = cpopda.load_calibration(tmp_path / "c.json"), classified(1000, sharpness, 1)
    for rounded in (p.astype(kind), pd.DataFrame(p.astype(kind)), p.astype(kind).tolist()):
        with pytest.warns(GuaranteeWarning, match="bit precision"):
            result.predict_set(rounded, 0.02)
    with pytest.warns(GuaranteeWarning):
        found = result.evaluate(p.astype(kind), y, 0.02)
    assert found.coverage < 0.97 and "lower_precision" in codes(found)


@pytest.mark.parametrize("score", ["lac", "aps"])
def test_harmless_precisions_raise_none(score):
    p, y = classified(1000)
    for made, used in [("f8", "f4"), ("f4", "f4"), ("f2", "f2"), ("f2", "f8")]:
        result = calibrate(p.astype(made), y, score=score)
        assert not result.evaluate(p.astype(used), y, 0.1).doubts
    assert calibrate(p, y, score=score).predict_set([[0.75, 0.25, *[0] * 8]], 0.1)[0, 0]
    assert not calibrate(p.round(1) / p.round(1).sum(axis=1, keepdims=True), y, score=score).doubts


@pytest.mark.parametrize("moved", ["y", "strata", "weights"])
def test_a_series_in_another_order_is_paired_by_position_with_a_doubt(moved):
    rng = np.random.default_rng(0)
    p, rows = (
        pd.Series(rng.random(80)),
        {"y": rng.random(80), "strata": [0, 1] * 40, "weights": 1 + rng.random(80)},
    )
    sound = calibrate(p, **{name: pd.Series(x) for name, x in rows.items()}, score="absolute")
    apart = rows | {moved: pd.Series(rows[moved], index=np.arange(80)[::-1])}
    with pytest.warns(GuaranteeWarning, match=f"predictions and {moved} have the same index"):
        result = calibrate(p, **apart, score="absolute")
    assert (result.scores == sound.scores).all() and codes(result) == ["row_order"]
    with pytest.warns(GuaranteeWarning, match="same index"):
        assert codes(sound.evaluate(p, alpha=0.1, **apart)) == ["row_order"]
    with pytest.warns(GuaranteeWarning, match="same index"):
        sound.p_values(p, **apart)
    online = OnlineCalibration(0.1, score="absolute")
    with pytest.warns(GuaranteeWarning, match="same index"):
        if moved == "y":
            online.update(p, apart["y"])
        else:
            sound.predict_set(p, 0.1, strata=apart["strata"], weights=apart["weights"])
    assert codes(online) == ["row_order"] * (moved == "y")


def test_groups_classes_and_ids_above_64_bits_stay_apart(tmp_path):
    names = [2**63 + 1, 2**63 + 2, -1]
    result = calibrate([0] * 9, [1, 2, 3] * 3, score="absolute", strata=names * 3)
    result.save(tmp_path / "c.json")
    loaded = cpopda.load_calibration(tmp_path / "c.json")
    assert loaded.threshold(0.5) == dict(zip(names, [1, 2, 3], strict=True))
    assert loaded.predict_set([0] * 3, 0.5, strata=names)[:, 1].tolist() == [1, 2, 3]
    assert not calibrate(np.eye(3), names, score="lac", classes=names).scores.any()
    online = OnlineCalibration(0.1, score="absolute")
    online.predict_set([1, 2, 3], ids=names)
    online.update([2, 3], [2, 3], ids=names[1:])
    assert online.to_dict()["waiting"] == 1 and not online.doubts


@pytest.mark.parametrize("classes", [None, ["a", "b", "c"]])
def test_the_zero_one_score_takes_predicted_labels(classes):
    guess, truth = pd.Series(list("ababababab")), list("abababacab")
    result = calibrate(guess, truth, score="zero_one", classes=classes)
    assert result.threshold(0.2) == 0 and result.predict_labels(["c", "a"], 0.2) == [["c"], ["a"]]
    assert result.evaluate(guess, truth, 0.2).coverage == 0.9
    with pytest.raises(ValueError, match=r"predictions\[0\] is 'z'"):
        result.predict_set(["z"], 0.2)
    with pytest.raises(ValueError, match="1 - p and p"):
        calibrate([0.2, 0.7], [0, 1], score="zero_one")


@quiet
def test_four_strata_raise_false_doubts_at_most_at_the_stated_rate():
    """At 70% confidence, a few hundred runs can tell whether the tests share their error."""
    rng, groups = np.random.default_rng(0), np.arange(800) % 4
    doubted = sum(
        bool(
            calibrate(np.zeros(800), rng.normal(size=800), score="absolute", strata=groups)
            .evaluate(np.zeros(800), rng.normal(size=800), 0.3, strata=groups, confidence=0.7)
            .doubts
        )
        for _ in range(500)
    )
    assert doubted / 500 > 0.15
    assert_rate(doubted, 500, 0.3, side="at_most")


@pytest.mark.parametrize("score", ["lac", "aps", "zero_one"])
def test_a_dead_model_raises_a_doubt(score):
    p, y = np.full((200, 10), 0.1), np.arange(200) % 10
    with pytest.warns(GuaranteeWarning, match="100% of the sets hold every answer") as caught:
        result = calibrate(p, y, score=score).evaluate(p, y, 0.1)
    assert codes(result) == ["full_sets"] and caught[0].message.codes == ("full_sets",)


def test_low_coverage_warns_once_and_is_recorded():
    result = calibrate(np.zeros(99), np.arange(99), score="absolute")
    with pytest.warns(GuaranteeWarning, match="Coverage is 7%") as caught:
        found = result.evaluate(np.zeros(100), np.repeat([0, 200], [7, 93]), 0.1)
    assert len(caught) == 1 and codes(found) == ["low_coverage"]


def test_what_is_known_of_the_width_is_used():
    p, y = np.random.default_rng(0).normal(size=(2, 300))
    groups, result = np.arange(300) % 2, calibrate(p, y, score="absolute")
    found, width = result.evaluate(p, y, 0.1), 2 * result.threshold(0.1)
    assert found.size_interval == pytest.approx((width, width)) and found.single is None
    assert "Every set has size" in flat(found) and "Intervals are guaranteed" not in flat(found)
    result = calibrate(p, y * (1 + groups), score="absolute", strata=groups)
    narrow, wide = 2 * np.array([*result.threshold(0.1).values()])
    low, high = result.evaluate(p, y, 0.1, strata=groups).size_interval
    assert narrow < low < (narrow + wide) / 2 < high < wide
    with pytest.warns(GuaranteeWarning, match="never saw"):
        found = result.evaluate(p, y, 0.1, strata=2 * groups)
    assert (found.mean_size, found.infinite) == (np.inf, 0.5)
    assert found.mean_finite_size == pytest.approx(narrow) and "the rest average" in flat(found)


def test_the_error_among_single_labels_is_not_alpha():
    p, y = np.repeat([[0.9, 0.1], [0.5, 0.5]], [20, 80], axis=0), np.repeat([1, 0], [8, 92])
    result = calibrate(p, y, score="lac").evaluate(p, y, 0.1)
    assert (result.coverage, result.single, result.to_dict()["single_error"]) == (0.92, 0.2, 0.4)
    assert "20% of sets hold exactly one label, and 40% of those are wrong" in flat(result)
    assert flat(result).startswith("Coverage of 92%")


def test_to_dict_gives_the_thresholds_that_were_asked_for():
    y = np.arange(1, 19)
    found = calibrate(0 * y, y, score="absolute").to_dict(alpha=[0.5, 0.01])
    assert (found["alpha"], found["threshold"]) == ([0.5, 0.01], [10, np.inf])
    found = calibrate(0 * y, y, score="absolute", strata=y % 2).to_dict(alpha=0.5)
    assert found["threshold"] == {0: [10], 1: [9]}


def test_loading_a_small_file_takes_little_memory():
    tracemalloc.start()
    cpopda.load_calibration(FIXTURES / "version_1_classes.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_errors_about_a_regression_speak_of_regression():
    ends, y = pd.DataFrame({"low": [0.0] * 9, "high": 1.0}), np.ones(9)
    for call, words in [
        (lambda: calibrate(ends, y, score="absolute"), "'absolute'.*calibrate_outputs"),
        (lambda: calibrate(y, ends, score="absolute"), "calibrate_outputs"),
        (
            lambda: calibrate(ends, y, score="cqr").predict_set(ends[["high", "low"]], 0.1),
            "Reorder",
        ),
        (lambda: calibrate(y, y, score="absolute", strata=y).predict_set(y, 0.1), "strata="),
    ]:
        with pytest.raises(ValueError, match=words) as caught:
            call()
        assert not any(word in str(caught.value) for word in ("Lp(", "class", "control_recall"))
