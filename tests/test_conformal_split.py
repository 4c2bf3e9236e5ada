"""Calibration: coverage, ties, labels, shapes and bad input."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cpopda
from cpopda import APS, RAPS, GuaranteeWarning, Lp, calibrate

LABEL_SCORES = ["zero_one", "lac", "aps", APS(randomized=True), RAPS(), RAPS(randomized=True)]
P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.4, 0.1]] * 5)
Y = np.array([0, 1, 2, 1] * 5)


class Margin(cpopda.LabelScore):
    def label_scores(self, probabilities, noise):
        return probabilities.max(axis=1, keepdims=True) - probabilities


class LogRatio(cpopda.IntervalScore):
    def target_scores(self, predictions, y):
        return abs(np.log(y / predictions))

    def interval(self, predictions, threshold):
        return predictions / np.exp(threshold), predictions * np.exp(threshold)


def labelled(rng, probabilities):
    below = probabilities.cumsum(axis=1)[:, :-1] <= rng.random((len(probabilities), 1))
    return probabilities, below.sum(axis=1)


def regression(rng, rows, score):
    centre, scale = rng.uniform(4, 6, rows), rng.uniform(0.5, 1.5, rows)
    pairs = {"normalized": np.c_[centre, scale], "cqr": np.c_[centre - scale, centre + scale]}
    return pairs.get(score, centre), centre + scale * rng.uniform(-2, 2, rows)


def leave_one_out(predictions, y, alpha, **options):
    """Count the rows that the others cover. Exchangeability fixes the count, or its least value."""
    return sum(
        calibrate(np.delete(predictions, i, axis=0), np.delete(y, i), **options)
        .evaluate(predictions[[i]], y[[i]], alpha)
        .coverage
        for i in range(len(y))
    )


@pytest.mark.parametrize(("n", "alpha", "rank"), [(19, 0.1, 18), (10, 0.1, 10), (24, 0.44, 14)])
def test_rank(n, alpha, rank):
    widened = float(np.float32(alpha))
    for written in (alpha, 1 - round(1 - alpha, 2), np.float32(alpha), widened, np.float16(alpha)):
        assert cpopda.conformal_threshold(np.arange(n, 0, -1), written) == rank


def test_float32_alpha_at_the_edge_of_a_finite_threshold():
    assert cpopda.conformal_threshold(range(99), np.float32(0.01)) == 98
    assert (
        calibrate(np.zeros(99), range(99), score="absolute").predict_set([0], np.float32(0.01))[
            0, 1
        ]
        == 98
    )


@pytest.mark.parametrize("score", LABEL_SCORES)
def test_too_few_rows_give_full_sets(score):
    calibration = calibrate(P[:8], Y[:8], score=score)
    with pytest.warns(GuaranteeWarning, match="At least 9 are needed"):
        assert calibration.threshold(0.1) == np.inf
    with pytest.warns(GuaranteeWarning, match="At least 9 are needed"):
        assert calibration.predict_set(np.eye(3, dtype=np.float32), 0.1).all()


@pytest.mark.parametrize(
    ("options", "ends"),
    [
        ({}, [-np.inf, np.inf]),
        ({"bounds": (0, 9)}, [0, 9]),
        ({"bounds": (0, None)}, [0, np.inf]),
        ({"bounds": (0, 9), "clip": False}, [-8, 10]),
    ],
)
def test_too_few_rows_give_full_intervals(options, ends):
    calibration = calibrate([1, 2], [2, 2], score="absolute", **options)
    with pytest.warns(GuaranteeWarning):
        assert calibration.predict_set([1], 0.1).tolist() == [ends]
    with pytest.warns(GuaranteeWarning):
        result = calibration.evaluate([1], [3], 0.1)
    assert (result.coverage, result.full, result.mean_size) == (1, 1, ends[1] - ends[0])
    assert result.plot().patches


@pytest.mark.parametrize("score", ["absolute", Lp(2), Lp(0.5), "normalized", "cqr", LogRatio()])
def test_interval_coverage_is_exact(score):
    rows = regression(np.random.default_rng(0), 20, score)
    assert leave_one_out(*rows, 0.1, score=score, bounds=(0, 10)) == 18


@pytest.mark.parametrize("score", ["lac", Margin()])
def test_label_coverage_is_exact(score):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(9), 20)
    assert leave_one_out(probabilities, np.arange(20) % 9, 0.1, score=score) == 18


@given(
    st.lists(
        st.lists(st.integers(0, 3), min_size=6, max_size=6).filter(any), min_size=5, max_size=5
    ),
    st.lists(st.integers(0, 5), min_size=5, max_size=5),
    st.sampled_from(["zero_one", "lac", "aps", RAPS(penalty=0.1)]),
    st.sampled_from([np.float32, np.float64]),
)
def test_ties_and_zeros_keep_coverage(counts, y, score, dtype):
    probabilities = (counts / np.sum(counts, axis=1, keepdims=True)).astype(dtype)
    assert leave_one_out(probabilities, np.array(y), 0.4, score=score, classes=range(6)) >= 3


@pytest.mark.parametrize("score", ["absolute", Lp(2), Lp(3), "normalized", "cqr"])
def test_rounded_targets_stay_in_their_intervals(score):
    for centre, y in itertools.product(np.arange(10) / 10, repeat=2):
        row = {"normalized": [centre, 0.3], "cqr": [centre, centre + 0.1]}.get(score, centre)
        assert calibrate([row], [y], score=score).evaluate([row], [y], 0.5).coverage == 1


@pytest.mark.parametrize("score", ["aps", RAPS(), "lac"])
def test_one_hot_rows_get_one_label(score):
    calibration = calibrate(np.eye(3)[Y], Y, score=score)
    assert (calibration.predict_set(np.eye(3), 0.1) == np.eye(3)).all()


@pytest.mark.parametrize("score", ["lac", "aps", APS(randomized=True), RAPS(randomized=True)])
@pytest.mark.parametrize("classes", [3, 10, 300])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sets_admit_exactly_the_labels_that_score_within_the_threshold(score, classes, dtype):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(40, rng.dirichlet(np.full(classes, 0.3), 500))
    probabilities, y = labelled(rng, (counts / 40).astype(dtype))
    calibration = calibrate(probabilities, y, score=score, classes=range(classes), rng=1)
    for alpha in (0.9, 0.5, 0.1, 0.004):
        sets = calibration.predict_set(np.asfortranarray(probabilities), alpha, rng=1)
        threshold = calibration.threshold(alpha)
        assert sets[np.arange(500), y].sum() == (calibration.scores <= threshold).sum()
        size = cpopda.score_size(probabilities, score=score, rng=1).size(threshold)
        assert sets.sum() / 500 == size


def test_a_randomised_score_covers_row_by_row_as_in_a_batch():
    rng = np.random.default_rng(0)
    rows = labelled(rng, rng.dirichlet(np.full(4, 0.2), 51_500))
    calibration = calibrate(*(part[1500:] for part in rows), score=APS(randomized=True), rng=0)
    probabilities, y = (part[:1500] for part in rows)
    sets = [calibration.predict_set([row], 0.2, rng=rng)[0] for row in probabilities]
    assert_rate(np.array(sets)[np.arange(1500), y].sum(), 1500, 0.8)
    assert_rate(
        round(1500 * calibration.evaluate(probabilities, y, 0.2, rng=2).coverage), 1500, 0.8
    )
    unseeded = {bool(calibration.predict_set(np.eye(4)[:1], 0.5)[0, 0]) for _ in range(60)}
    assert unseeded == {True, False}
    with pytest.warns(GuaranteeWarning, match="one numpy Generator"):
        calibration.predict_set(probabilities[:1], 0.2, rng=0)


def test_each_row_draws_its_own_model():
    models = np.array([np.zeros(4000), np.ones(4000)])
    calibration = calibrate(models, np.zeros(4000), score="absolute", draws="all", rng=0)
    assert_rate(calibration.scores.sum(), 4000, 0.5)
    assert_rate(calibration.predict_set(models, 0.9, rng=1)[:, 0].sum(), 4000, 0.5)
    with pytest.raises(ValueError, match=r"takes \(models, rows,?\)"):
        calibration.predict_set(models[0], 0.1)


@pytest.mark.parametrize("classes", [["c", "a", "b"], [1, 2, 3], [2, 0, 1], [1, "1", None]])
def test_classes_name_the_columns(classes):
    labels = [classes[index] for index in Y]
    expected = calibrate(P, Y, score="lac")
    for y in (labels, pd.Series(labels, index=range(50, 70), dtype=object)):
        calibration = calibrate(pd.DataFrame(P), y, score="lac", classes=classes)
        assert calibration.scores.tolist() == expected.scores.tolist()
        assert calibration.classes == tuple(classes)
        assert calibration.evaluate(P, y, 0.3).coverage == expected.evaluate(P, Y, 0.3).coverage


def test_a_class_may_be_absent_from_calibration():
    calibration = calibrate(P[:2], ["a", "b"], score="lac", classes=["a", "b", "c"])
    assert calibration.evaluate([[0, 0, 1]], ["c"], 0.5).coverage == 1


def test_labels_are_never_indices_in_silence():
    with pytest.raises(ValueError, match=r"y\[2\] is 3, which is not among the classes.*classes="):
        calibrate(P, Y + 1, score="lac")
    with pytest.warns(GuaranteeWarning, match="no label 0"):
        calibrate(P[:2], [1, 2], score="lac")


@pytest.mark.parametrize(
    ("predictions", "y", "options", "message"),
    [
        (np.log(P), Y, {}, "logits"),
        (P * 100, Y, {}, "not a probability"),
        (P[:, :2], Y % 2, {}, "column for every class"),
        (np.where(P == 0.6, np.nan, P), Y, {}, r"predictions\[1, 1\] is nan"),
        (np.where(P == 0.6, np.inf, P), Y, {}, r"predictions\[1, 1\] is inf"),
        (P[:, 0], Y, {}, r"takes \(rows, classes\)"),
        (P[:0], Y[:0], {}, "empty"),
        (P, Y[1:], {}, "19 rows but the predictions have 20"),
        (P, np.eye(3)[Y], {}, "argmax"),
        (P, Y - 1, {}, "is -1, which is not among"),
        (P, Y + 0.5, {}, "is 0.5, which is not among"),
        (P, np.where(Y, Y, np.nan), {}, "is nan, which is not among"),
        (P, Y, {"classes": ["a", "b", "c"]}, "not among the classes"),
        (P, Y, {"classes": [0, 1]}, "3 columns"),
        (P, Y, {"classes": [0, 1, 1]}, "twice"),
        (P, Y, {"bounds": (0, 1)}, "bounds is for a real target"),
        (P, Y, {"score": "LAC"}, "Did you mean 'lac'"),
        (P, Y, {"score": "raps"}, r"RAPS\("),
        (P, Y, {"score": "absolute"}, r"takes \(rows,\)"),
        (Y, Y, {"score": "cqr"}, r"takes \(rows, 2\)"),
        (Y, Y, {"score": "absolute", "classes": [0, 1]}, "classes is for labels"),
        (Y, Y, {"score": "absolute", "bounds": (0, 1)}, r"y\[2\] is 2.0, outside bounds"),
        ([1, np.nan], [1, 2], {"score": "absolute"}, r"predictions\[1\] is nan"),
        ([1, 2], [1, np.inf], {"score": "absolute"}, r"y\[1\] is inf"),
        ([[1, 0]], [1], {"score": "normalized"}, "scale must be positive"),
        ([0], [1e5], {"score": Lp(100)}, "range of floating point"),
    ],
)
@pytest.mark.parametrize("function", [calibrate, cpopda.size_curve])
def test_bad_input_names_its_cause(function, predictions, y, options, message):
    with pytest.raises(ValueError, match=message):
        function(predictions, y, **{"score": "lac", **options})


@pytest.mark.parametrize("score", ["lac", "aps"])
def test_new_rows_are_checked_too(score):
    calibration, many = calibrate(P, Y, score=score), np.tile(P, (2000, 1))
    many[-1, 0] = np.nan
    with pytest.raises(ValueError, match=r"predictions\[39999, 0\] is nan"):
        calibration.predict_set(many, 0.1)
    with pytest.raises(ValueError, match="2 columns, but there are 3 classes"):
        calibration.predict_set([[0.5, 0.5]], 0.1)
    with pytest.raises(TypeError, match="single number"):
        calibration.predict_set(P, [0.1, 0.2])


def test_faulty_user_scores_are_caught():
    class Flat(cpopda.LabelScore):
        def label_scores(self, probabilities, noise):
            return probabilities[:, 0]

    class Short(LogRatio):
        def interval(self, predictions, threshold):
            return super().interval(predictions, threshold / 2)

    with pytest.raises(ValueError, match="one number for each label"):
        calibrate(P, Y, score=Flat())
    with pytest.raises(ValueError, match="inverse of target_scores"):
        calibrate([1, 2], [2, 5], score=Short())
    with pytest.raises(TypeError, match="instance"):
        calibrate(P, Y, score=APS)


def test_columns_are_not_broadcast():
    predictions, y = regression(np.random.default_rng(0), 30, "absolute")
    expected = np.sort(abs(y - predictions)).tolist()
    for left, right in itertools.product((predictions, predictions[:, None]), (y, y[:, None])):
        calibration = calibrate(left, right, score="absolute")
        assert calibration.scores.tolist() == expected
        assert calibration.evaluate(left, right, 0.1).sizes.shape == (30,)


def test_evaluation_counts_everything():
    calibration = calibrate([[0.625, 0.375]] * 9, [0] * 8 + [1], score="lac")
    rows, y = [[0.5, 0.5], [0.75, 0.25], [0.75, 0.25], [0.5, 0.5]], [0, 0, 1, 1]
    wide, narrow = calibration.evaluate(rows, y, 0.1), calibration.evaluate(rows, y, 0.2)
    assert (wide.coverage, wide.mean_size, wide.empty, wide.full) == (0.75, 1.5, 0, 0.5)
    assert (narrow.coverage, narrow.mean_size, narrow.empty, narrow.full) == (0.25, 0.5, 0.5, 0)
    assert wide.coverage_interval == pytest.approx(stats.binomtest(3, 4).proportion_ci(0.95))


def test_clipping_and_empty_intervals():
    options = {"score": "absolute", "bounds": (0, 5)}
    assert calibrate([9], [4], **options).predict_set([-3], 0.5).tolist() == [[0, 1]]
    assert calibrate([9], [4], clip=False, **options).predict_set([-3], 0.5).tolist() == [[-1, 1]]
    calibration = calibrate([[0, 4]], [2], score="cqr")
    np.testing.assert_equal(calibration.predict_set([[0, 1], [0, 6]], 0.5), [[np.nan] * 2, [2, 4]])
    result = calibration.evaluate([[0, 1], [0, 6]], [0.5, 3], 0.5)
    assert (result.coverage, result.mean_size, result.empty) == (0.5, 1, 0.5)


@pytest.mark.parametrize("score", ["zero_one", RAPS(), Margin(), Lp(2), "cqr", LogRatio()])
def test_results_pickle_print_and_plot(score):
    for_labels = score == "zero_one" or isinstance(score, cpopda.LabelScore)
    rows = (P, Y) if for_labels else regression(np.random.default_rng(0), 20, score)
    originals = [part.copy() for part in rows]
    options = {"score": score} if for_labels else {"score": score, "bounds": (0, 10)}
    calibration, gap = (
        calibrate(*rows, **options),
        cpopda.generalization_gap(*rows, *rows, **options),
    )
    design = {"n_cal": 50, "alpha": 0.1, "beta": 0.1, "holdout": rows[0], "delta": 0.1}
    ax = None
    for result in (
        calibration,
        calibration.evaluate(*rows, 0.1),
        gap,
        cpopda.score_size(rows[0], **options),
        cpopda.size_curve(*rows, **options),
        cpopda.size_bound(*rows, **options, **design),
    ):
        copy = pickle.loads(pickle.dumps(result))
        assert json.dumps(copy.to_dict()) == json.dumps(result.to_dict())
        assert repr(copy) == repr(result) and "<table>" in result._repr_html_()
        ax = copy.plot(ax, label="_$5")
        assert any("$5" in text.get_text() for text in ax.get_legend().get_texts())
        ax.clear()
    assert all((part == original).all() for part, original in zip(rows, originals, strict=True))


def test_labels_needed_delivers_its_confidence():
    assert cpopda.labels_needed(0.1, min_coverage=0.88, confidence=0.95) == 650
    n = cpopda.labels_needed(0.2, min_coverage=0.7, confidence=0.9)
    for rows, side in [(n, "at_least"), (n - 1, "at_most")]:
        rank = int(cpopda.conformal_threshold(range(rows), 0.2))
        coverage = np.sort(np.random.default_rng(0).random((40_000, rows)))[:, rank]
        assert_rate((coverage >= 0.7).sum(), 40_000, 0.9, side=side)
    with pytest.raises(ValueError, match="limit"):
        cpopda.labels_needed(0.1, min_coverage=0.899999)


def test_reordered_columns_of_a_data_frame_are_refused():
    frame = pd.DataFrame([[0.7, 0.2, 0.1]] * 20, columns=["a", "b", "c"])
    named = cpopda.calibrate(frame, ["a"] * 20, score="lac", classes=["a", "b", "c"])
    assert named.evaluate(frame, ["a"] * 20, 0.1).coverage == 1
    prefixed = cpopda.calibrate(frame.add_prefix("p_"), [0] * 20, score="lac")
    numbered = frame.set_axis([2, 0, 1], axis=1)
    quantiles = pd.DataFrame({"low": [0.0] * 20, "high": 1.0})
    intervals = cpopda.calibrate(quantiles, [0.5] * 20, score="cqr")
    for call in (
        lambda: named.predict_set(frame[["c", "a", "b"]], 0.1),
        lambda: prefixed.predict_set(frame[["c", "a", "b"]].add_prefix("p_"), 0.1),
        lambda: intervals.predict_set(quantiles[["high", "low"]], 0.1),
        lambda: cpopda.size_curve(numbered, [0] * 20, score="lac"),
        lambda: cpopda.calibrate(frame, ["a"] * 20, score="lac", classes=["b", "a", "c"]),
        lambda: cpopda.generalization_gap(
            frame, [0] * 20, frame[["b", "a", "c"]], [0] * 20, score="lac"
        ),
    ):
        with pytest.raises(ValueError, match="columns in the order"):
            call()
    # A default numbering names nothing, so classes= decides.
    unnamed = pd.DataFrame(frame.to_numpy())
    scores = cpopda.calibrate(unnamed, [2] * 20, score="lac", classes=[2, 0, 1]).scores
    assert scores == pytest.approx([0.3] * 20)


def test_predictions_in_other_units_draw_a_warning():
    y = np.linspace(0.1, 0.9, 20)
    with pytest.warns(cpopda.GuaranteeWarning, match="same units"):
        cpopda.calibrate(1e5 * y, y, score="absolute", bounds=(0, 1))


@pytest.mark.parametrize(("parent", "arguments"), [(APS, ()), (RAPS, ()), (Lp, (2,))])
def test_a_subclass_of_a_built_in_score_is_refused(parent, arguments):
    score = type("Mine", (parent,), {})(*arguments)
    with pytest.raises(TypeError, match=f"Mine inherits from {parent.__name__},"):
        calibrate(P, Y, score=score)


def test_a_score_may_wrap_a_built_in_one():
    class Softened(cpopda.LabelScore):
        randomized = True

        def label_scores(self, probabilities, noise):
            roots = np.sqrt(probabilities)
            return APS(randomized=True).label_scores(roots / roots.sum(1, keepdims=True), noise)

    rng, hits = np.random.default_rng(0), 0
    for _ in range(300):
        p, y = labelled(rng, rng.dirichlet(np.full(5, 0.3), 10))
        sets = calibrate(p[1:], y[1:], score=Softened(), classes=range(5), rng=rng).predict_set
        hits += sets(p[:1], 0.2, rng=rng)[0, y[0]]
    assert_rate(hits, 300, 0.8)


def test_swapped_quantiles_draw_a_warning():
    predictions, y = regression(np.random.default_rng(0), 50, "cqr")
    with pytest.warns(GuaranteeWarning, match="50 of 50 rows"):
        calibrate(predictions[:, ::-1], y, score="cqr")
    calibration = calibrate(predictions, y, score="cqr")
    with pytest.warns(GuaranteeWarning, match=r"\(low, high\)"):
        calibration.predict_set(predictions[:, ::-1], 0.1)
    assert calibration.predict_set(predictions[:1, ::-1], 0.1).shape == (1, 2)  # one may cross


def test_float32_targets_lie_within_their_own_range():
    y = np.float32([0.7, 2, 3.7] * 4)  # 0.7 rounds down, and 3.7 up
    calibration = calibrate(np.full(12, 2), y, score="absolute", bounds=(y.min(), y.max()))
    assert calibration.evaluate(np.full(12, 2), y, 0.1).coverage == 1
