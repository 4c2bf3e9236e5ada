"""Calibration by class or group and with weights, and what `evaluate` reports."""

import itertools
import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from helpers import Margin, assert_rate
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cpopda
from cpopda import APS, LAC, RAPS, GuaranteeWarning, Lp, calibrate
from cpopda.bands.means import lower_mean
from cpopda.conformal.scores.labels import label_sets

LABEL_SCORES = [
    "zero_one",
    "lac",
    LAC(nonempty=True),
    "aps",
    APS(randomized=True),
    RAPS(),
    Margin(),
]
P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.4, 0.1]] * 10)
Y = np.array([0, 1, 2, 1] * 10)
GROUPS = ["a", "b"] * 20


def classified(rng, rows, odds=(4, 1, 0.5)):
    p = rng.dirichlet(odds, rows)
    return p, (p.cumsum(axis=1)[:, :-1] <= rng.random((rows, 1))).sum(axis=1)


def regressed(rng, groups, score):
    centre, scale = rng.uniform(4, 6, len(groups)), rng.uniform(0.5, 1.5, len(groups))
    pairs = {"normalized": np.c_[centre, scale], "cqr": np.c_[centre - scale, centre + scale]}
    return pairs.get(score, centre), centre + rng.normal(size=len(groups)) * (1 + 3 * groups)


def left_out(predictions, y, alpha, strata=None, weights=None, **options):
    """Say whether each row is covered when all the others calibrate."""

    def part(rows):
        given = {"strata": strata, "weights": weights}
        return {key: x[rows] if np.ndim(x) else x for key, x in given.items()}

    covered = []
    for i in range(len(y)):
        rest = np.arange(len(y)) != i
        calibration = calibrate(predictions[rest], y[rest], **part(rest), **options)
        covered.append(calibration.evaluate(predictions[[i]], y[[i]], alpha, **part([i])).coverage)
    return np.array(covered)


@pytest.mark.parametrize("score", ["absolute", Lp(2), "normalized", "cqr"])
def test_each_group_is_covered_exactly(score):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat([0, 1, 2], [20, 10, 14]))
    covered = left_out(*regressed(rng, groups, score), 0.2, groups, score=score)
    assert np.bincount(groups, covered).tolist() == [16, 8, 12]  # ceil(0.8 * rows)


@pytest.mark.parametrize("score", LABEL_SCORES[:4] + LABEL_SCORES[5:])
def test_each_class_is_covered(score):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2], [20, 10, 5]))
    hits = np.bincount(y, left_out(classified(rng, 35)[0], y, 0.2, "class", score=score))
    assert (hits >= [16, 8, 4]).all() and (score != "lac" or hits.tolist() == [16, 8, 4])


def test_a_randomised_score_covers_a_rare_class_at_exactly_the_level():
    rng, hits, y = np.random.default_rng(0), 0, np.repeat([0, 1, 2], [30, 9, 4])
    for _ in range(1500):
        p = rng.dirichlet((4, 1, 0.5), 44)
        calibration = calibrate(p[1:], y, score=APS(randomized=True), strata="class", rng=rng)
        hits += calibration.predict_set(p[:1], 0.2, rng=rng)[0, 2]
    assert_rate(hits, 1500, 0.8)


@pytest.mark.parametrize("score", LABEL_SCORES[:4] + LABEL_SCORES[5:])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_strata_give_the_sets_of_separate_calibrations(score, dtype):
    rng = np.random.default_rng(0)
    p, y = classified(rng, 100_000)  # more than one chunk
    p, groups = p.round(2).astype(dtype), rng.choice(["x", "y", "z"], len(y))
    seen, options = np.arange(len(y)) < 900, {"score": score, "classes": range(3)}
    by_group = calibrate(p[seen], y[seen], strata=groups[seen], **options)
    by_class = calibrate(p[seen], y[seen], strata="class", **options)
    sets = by_group.predict_set(p, 0.1, strata=groups), by_class.predict_set(p, 0.1)
    for label, group in enumerate("xyz"):
        rows = groups == group
        alone = calibrate(p[seen & rows], y[seen & rows], **options)
        assert (sets[0][rows] == alone.predict_set(p[rows], 0.1)).all()
        assert by_group.threshold(0.1)[group] == alone.threshold(0.1)
        alone = calibrate(p[seen & (y == label)], y[seen & (y == label)], **options)
        assert (sets[1][:, label] == alone.predict_set(p, 0.1)[:, label]).all()


@pytest.mark.parametrize("alpha", [0.2, 0.1, 0.05])
def test_sets_and_intervals_agree_with_crepes(alpha):
    crepes, rng = pytest.importorskip("crepes"), np.random.default_rng(0)
    (p, y), (new, _) = classified(rng, 701), classified(rng, 200)
    groups, new_groups = rng.integers(3, size=701), rng.integers(3, size=200)
    scores, level = 1 - p[np.arange(701), y], {"confidence": 1 - alpha}

    def theirs(bins, new_bins):
        peer = crepes.ConformalClassifier().fit(scores, bins=bins)
        return peer.predict_p(1 - new, bins=new_bins, smoothing=False) > alpha

    ours = calibrate(p, y, score="lac", strata=groups).predict_set(new, alpha, strata=new_groups)
    assert (ours == theirs(groups, new_groups)).all()
    ours = calibrate(p, y, score="lac", strata="class").predict_set(new, alpha)
    assert all((ours[:, k] == theirs(y, np.full(200, k))[:, k]).all() for k in range(3))

    (points, y), (new, _) = regressed(rng, groups, None), regressed(rng, new_groups, None)
    peer = crepes.ConformalRegressor().fit(y - points, bins=groups)
    ours = calibrate(points, y, score="absolute", strata=groups)
    expected = peer.predict_int(new, bins=new_groups, **level)
    assert ours.predict_set(new, alpha, strata=new_groups) == pytest.approx(expected)


def test_a_class_with_too_few_rows_is_in_every_set():
    calibration = calibrate(P[:20], Y[:20], score="lac", strata="class")
    assert calibration.strata == {0: 5, 1: 10, 2: 5}
    with pytest.warns(GuaranteeWarning, match="at least 9 .*classes 0 and 2 have 5 calibration"):
        assert calibration.predict_labels([[0, 1, 0], [1, 0, 0]], 0.1) == [[0, 1, 2], [0, 2]]
    absent = calibrate(P[:2], Y[:2], score="lac", strata="class")
    with pytest.warns(GuaranteeWarning, match="class 2 has 0 calibration rows"):
        assert absent.threshold(0.5)[2] == np.inf


def test_a_small_or_unseen_group_gets_full_sets():
    calibration = calibrate([0] * 10, range(10), score="absolute", strata=["a"] * 9 + ["b"])
    assert calibration.predict_set([0], 0.1, strata=["a"]).tolist() == [[-8, 8]]
    for group, message in [("b", "group 'b' has 1 calibration row"), ("c", r"\[1\] is 'c', a gr")]:
        with pytest.warns(GuaranteeWarning, match=message):
            ends = calibration.predict_set([0, 0], 0.1, strata=["a", group])
        assert ends.tolist() == [[-8, 8], [-np.inf, np.inf]]
        with pytest.warns(GuaranteeWarning) as caught:
            result = calibration.evaluate([0, 0], [1, 99], 0.1, strata=["a", group])
        assert (result.coverage, result.p_value, result.mean_size, len(caught)) == (1, 1, np.inf, 1)


@pytest.mark.parametrize(
    "groups",
    [
        pd.Series(GROUPS, index=range(9, 49), dtype="category"),
        pd.DataFrame({"region": GROUPS}),
        [1, "1"] * 20,
        np.array([True, False] * 20),
        np.float32([0.1, 0.2] * 20),
    ],
)
def test_groups_come_in_any_container(groups):
    expected = calibrate(P, Y, score="lac", strata=GROUPS).predict_set(P, 0.2, strata=GROUPS)
    calibration = calibrate(P, Y, score="lac", strata=groups)
    assert (calibration.predict_set(P, 0.2, strata=groups) == expected).all()


@pytest.mark.parametrize(
    ("made", "used", "message"),
    [
        ({"strata": "classes"}, {}, 'strata="class"'),
        ({"strata": GROUPS[1:]}, {}, "39 rows but the predictions have 40"),
        ({"strata": [None, *GROUPS[1:]]}, {}, r"strata\[0\] is None"),
        ({"strata": [*GROUPS[1:], np.nan]}, {}, r"strata\[39\] is nan"),
        ({"strata": np.where(Y, Y, np.nan)}, {}, r"strata\[0\] is nan"),
        ({"strata": pd.array([None, *GROUPS[1:]], "string")}, {}, r"strata\[0\] is <NA>"),
        ({"strata": P}, {}, "Join several columns"),
        ({"strata": GROUPS}, {}, "needs each new row's group"),
        ({"strata": GROUPS}, {"strata": "class"}, "needs each new row's group"),
        ({"strata": "class"}, {"strata": Y}, "needs nothing more"),
        ({}, {"strata": GROUPS}, "made without strata"),
        ({"weights": np.ones(40)}, {}, "each new row needs its own"),
        ({}, {"weights": np.ones(40)}, "made without weights"),
        ({"weights": np.zeros(40)}, {}, "all zero"),
        ({"weights": Y - 1}, {}, r"weights\[0\] is -1"),
        ({"weights": Y}, {"weights": np.full(40, np.nan)}, r"weights\[0\] is nan"),
    ],
)
def test_bad_strata_and_weights_name_their_cause(made, used, message):
    with pytest.raises(ValueError, match=message):
        calibrate(P, Y, score="lac", **made).predict_set(P, 0.2, **used)


def test_intervals_have_no_classes():
    with pytest.raises(ValueError, match="is for labels"):
        calibrate(Y, Y, score="absolute", strata="class")
    with pytest.raises(TypeError, match="Use predict_set"):
        calibrate(Y, Y, score="absolute").predict_labels(Y, 0.1)


@pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
@pytest.mark.parametrize("kind", [None, "class", "group"])
def test_weighted_sets_follow_their_definition(kind):
    rng = np.random.default_rng(0)
    p, y = classified(rng, 90)
    weights, groups = rng.integers(6, size=90), rng.integers(2, size=90)
    made = {None: None, "class": "class", "group": groups[:60]}[kind]
    calibration = calibrate(p[:60], y[:60], score="lac", strata=made, weights=weights[:60])
    used = {"strata": groups[60:] if kind == "group" else None, "weights": weights[60:]}
    sets, scores = calibration.predict_set(p[60:], 0.2, **used), 1 - p[np.arange(60), y[:60]]
    for row, label in itertools.product(range(60, 90), range(3)):
        peers = {None: y[:60] >= 0, "class": y[:60] == label, "group": groups[:60] == groups[row]}
        mass = weights[:60] * peers[kind]
        below = Fraction(
            int(mass[scores < 1 - p[row, label]].sum()), int(mass.sum() + weights[row])
        )
        assert sets[row - 60, label] == (below < Fraction(4, 5))


@pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
def test_weights_cover_the_row_that_they_would_pick():
    """Given the rows, each is the new one with a chance in proportion to its weight."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=60)
    weights = np.exp(abs(y))
    covered = left_out(np.zeros(60), y, 0.2, weights=weights, score="absolute")
    assert 0.8 <= np.average(covered, weights=weights) < 0.8 + weights.max() / weights.sum()
    assert np.average(left_out(np.zeros(60), y, 0.2, score="absolute"), weights=weights) < 0.7


def test_a_weighted_calibration_says_what_it_can():
    weights = np.array([1, 3] * 20)
    calibration = calibrate(P, Y, score="lac", weights=weights)
    assert calibration.effective_rows == pytest.approx(32)
    assert "effective number" in " ".join(str(calibration).split())
    assert calibration.evaluate(P, Y, 0.2, weights=weights).p_value is None
    with pytest.warns(GuaranteeWarning, match="1 of 2 rows are full"):
        assert calibration.predict_labels(P[:2], 0.2, weights=[1, 21]) == [[0], [0, 1, 2]]
    with pytest.raises(ValueError, match="its own threshold"):
        calibration.threshold(0.2)


@given(st.floats(-0.02, 1), st.sampled_from([np.float32, np.float64]))
def test_the_lac_cutoff_is_exact_at_any_threshold(threshold, dtype):
    near = [dtype(1 - threshold), dtype(1 - threshold - np.spacing(threshold) / 2)]
    steps = [dtype(0), *(x + i * np.spacing(x) for x in near for i in range(-3, 4))]
    p = np.abs(np.array([steps], dtype))
    assert (
        label_sets(LAC(), p, np.zeros((1, 1)), threshold) == (1 - p.astype(float) <= threshold)
    ).all()


def test_nonempty_sets_are_never_empty_and_the_size_tools_agree():
    p, y = classified(np.random.default_rng(0), 400, (1, 1, 1))
    score = LAC(nonempty=True)
    assert calibrate(p, y, score="lac").evaluate(p, y, 0.5).empty > 0.1
    for strata, alpha in itertools.product((None, "class"), (0.9, 0.3, 0.05)):
        sets = calibrate(p, y, score=score, strata=strata).predict_set(p, alpha)
        assert sets[np.arange(400), p.argmax(axis=1)].all()
    calibration, curve = calibrate(p, y, score=score), cpopda.size_curve(p, y, score=score)
    size = cpopda.score_size(p, score=score).size(calibration.threshold(0.2))
    assert calibration.evaluate(p, y, 0.2).mean_size == size
    assert curve.lower(100, 0.9) == pytest.approx(1) == curve.point(100, 0.9)


@pytest.mark.parametrize("options", [{}, {"strata": GROUPS}, {"weights": np.ones(40)}])
def test_an_empty_batch_gives_an_empty_answer(options):
    none = {name: [] for name in options}
    labels = calibrate(P, Y, score="aps", **options)
    for batch in ([], P[:0], pd.DataFrame(P)[:0]):
        assert labels.predict_set(batch, 0.1, **none).shape == (0, 3)
        assert labels.predict_labels(batch, 0.1, **none) == []
    for score, predictions in [("absolute", Y), ("cqr", np.sort(P[:, :2]))]:
        intervals = calibrate(predictions, Y, score=score, **options)
        for batch in ([], predictions[:0]):
            assert intervals.predict_set(batch, 0.1, **none).shape == (0, 2)
    with pytest.raises(ValueError, match="empty"):
        labels.evaluate([], [], 0.1, **none)


def test_evaluate_finds_the_class_that_the_average_hides():
    p = np.repeat([[0.9, 0.1], [0.8, 0.2]], [950, 50], axis=0)
    y, names = np.repeat(["no", "yes"], [950, 50]), ["no", "yes"]
    result = calibrate(p, y, score="lac", classes=names).evaluate(p, y, 0.1)
    assert (result.coverage, result.coverage_by) == (0.95, {"no": 1, "yes": 0})
    text = " ".join(str(result).split())
    assert "worst-covered class is 'yes', with 0% of 50 rows" in text
    assert "clearly short of 90% for class 'yes'" in text and 'strata="class"' in text
    mended = calibrate(p, y, score="lac", classes=names, strata="class").evaluate(p, y, 0.1)
    assert mended.coverage_by == {"no": 1, "yes": 1}
    assert mended.to_frame()["class"].tolist() == ["(all)", "no", "yes"]


def test_any_calibration_reports_by_group_with_intervals_that_share_the_error():
    result = calibrate(P, Y, score="lac").evaluate(P, Y, 0.3, strata=GROUPS, confidence=0.9)
    assert result.coverage_by == {"a": 1, "b": 0.5} and "worst-covered class" in str(result)
    row = result.to_frame().set_index("group").loc["b"]
    assert (row.lower, row.upper) == pytest.approx(stats.binomtest(10, 20).proportion_ci(0.95))


def test_the_p_value_is_beta_binomial():
    calibration = calibrate(np.zeros(99), np.arange(1, 100), score="absolute")
    for hits, words in [(61, "unlikely to explain"), (86, "can explain"), (90, "meets the target")]:
        result = calibration.evaluate(np.zeros(100), np.repeat([0, 200], [hits, 100 - hits]), 0.1)
        assert result.p_value == pytest.approx(stats.betabinom.cdf(hits, 100, 90, 10))
        assert words in " ".join(str(result).split()) and bool(result.doubts) == (hits == 61)


def test_the_p_value_with_strata_is_exact_and_one_failing_stratum_is_named():
    made, used = np.repeat([0, 1, 2], [19, 9, 199]), np.repeat([0, 1, 2], [6, 5, 500])
    calibration = calibrate(np.zeros(227), np.ones(227), score="absolute", strata=made)
    y = np.repeat([0, 9, 0, 9], [6, 5, 420, 80])
    result = calibration.evaluate(np.zeros(511), y, 0.2, strata=used)
    chances = [
        stats.betabinom.pmf(range(m + 1), m, k, k // 4) for m, k in [(6, 16), (5, 8), (500, 160)]
    ]
    total = np.convolve(np.convolve(*chances[:2]), chances[2])
    assert result.p_value == pytest.approx(total[: 426 + 1].sum()) and result.p_value > 0.5
    assert "misses in group 1." in result.doubts[0]
    assert not calibration.evaluate(np.zeros(511), y, 0.2, strata=used, confidence=0.995).doubts


def test_exchangeable_rows_raise_false_alarms_at_the_stated_rate():
    rng, groups = np.random.default_rng(0), np.arange(400) % 2
    p_values = [
        calibrate(np.zeros(40), rng.normal(size=40), score="absolute", strata=groups[:40])
        .evaluate(np.zeros(400), rng.normal(size=400), 0.2, strata=groups)
        .p_value
        for _ in range(1000)
    ]
    assert_rate((np.array(p_values) <= 0.2).sum(), 1000, 0.2)


def test_the_size_interval_holds_the_mean_size():
    rng = np.random.default_rng(0)
    p, y = classified(rng, 5000)
    calibration = calibrate(p[:100], y[:100], score="lac")
    truth = calibration.evaluate(p, y, 0.1).mean_size
    draws = rng.integers(5000, size=(200, 300))
    low, high = np.array([calibration.evaluate(p[i], y[i], 0.1).size_interval for i in draws]).T
    assert_rate(((low <= truth) & (truth <= high)).sum(), 200, 0.95, side="at_least")
    assert (high - low).max() < 0.6
    result = calibration.evaluate(p, y, 0.1, confidence=0.9)  # each side may fail 5% of the time
    ends = [lower_mean(result.sizes, 0.05), 3 - lower_mean(3 - result.sizes, 0.05)]
    assert result.size_interval == pytest.approx(ends)


@pytest.mark.parametrize("strata", [None, "class"])
def test_a_new_label_is_a_reported_miss(strata):
    calibration = calibrate(P, Y, score="lac", strata=strata)
    with pytest.warns(GuaranteeWarning, match=r"y\[1\] is 7.*1 of 2 rows"):
        result = calibration.evaluate(P[[0, 2]], [0, 7], 0.1)
    assert (result.coverage, result.unforeseen, result.coverage_by) == (0.5, 1, {0: 1})
    assert "1 of 2 rows" in result.doubts[0]
    with pytest.warns(GuaranteeWarning, match="coded as the classes"):
        assert "Doubt" in str(calibration.evaluate(P[:1], ["0"], 0.1))
    for missing in (None, np.nan, pd.NA):
        with pytest.raises(ValueError, match="no label"):
            calibration.evaluate(P[:2], [0, missing], 0.1)


@pytest.mark.parametrize("clip", [True, False])
def test_a_target_outside_the_bounds_is_a_reported_miss(clip):
    calibration = calibrate([5] * 9, [2] * 9, score="absolute", bounds=(0, 9), clip=clip)
    with pytest.warns(GuaranteeWarning, match=r"y\[0\] is 10.0, outside bounds"):
        result = calibration.evaluate([9, 5], [10, 5], 0.1)
    assert (result.coverage, result.unforeseen) == (0.5, 1)


@pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
@pytest.mark.parametrize("weights", [None, Y])
@pytest.mark.parametrize("strata", [None, "class", GROUPS, np.arange(40) // 2])
def test_results_pickle_print_and_plot(strata, weights):
    options = {"strata": strata, "weights": weights}
    calibration = calibrate(P, Y, score="lac", **options)
    for result in (calibration, calibration.evaluate(P, Y, 0.2, **options)):
        copy = pickle.loads(pickle.dumps(result))
        assert json.dumps(copy.to_dict()) == json.dumps(result.to_dict())
        assert copy.to_frame().equals(result.to_frame()) and copy.to_latex() == result.to_latex()
        assert max(map(len, str(copy).splitlines())) <= 100
        assert copy.plot().get_legend().get_texts()


@pytest.mark.parametrize(
    "groups",
    [
        pd.qcut(np.arange(40), 2),
        pd.Series(pd.qcut(np.arange(40), 2)),
        pd.Series(pd.period_range("2020-01", periods=2, freq="M").repeat(20)),
        pd.Series(pd.date_range("2020-01-01", periods=2).repeat(20)),
    ],
)
def test_bins_and_dates_get_a_remedy_that_works(groups):
    with pytest.raises((TypeError, ValueError), match=r"\.astype\(str\)"):
        calibrate(P, Y, score="lac", strata=groups)
    assert list(calibrate(P, Y, score="lac", strata=groups.astype(str)).strata.values()) == [20, 20]
    with pytest.raises(ValueError, match='"unknown"'):
        calibrate(P, Y, score="lac", strata=pd.cut(np.arange(40), [0, 20, 40]))


@pytest.mark.parametrize("groups", [None, ["a"] * 110])
def test_a_program_sees_each_class_with_its_interval_and_its_verdict(groups):
    calibration = calibrate([[0.9, 0.1]] * 20, [0] * 20, score="lac")
    result = calibration.evaluate([[0.9, 0.1]] * 110, [0] * 100 + [1] * 10, 0.1, strata=groups)
    frame, contents = result.to_frame(), json.loads(json.dumps(result.to_dict()))
    assert frame.coverage[0] == 100 / 110 and not frame.clearly_short[0]
    assert [row["group"] for row in contents["by_group"]] == ["a"] * bool(groups)
    for table in (frame[frame["class"] != "(all)"], pd.DataFrame(contents["by_class"])):
        assert table["class"].tolist() == [0, 1] and table.n.tolist() == [100, 10]
        assert table.clearly_short.tolist() == [False, True]
        assert table.lower.tolist() == pytest.approx([0.0125 ** (1 / 100), 0])
        assert table.upper.tolist() == pytest.approx([1, 1 - 0.0125 ** (1 / 10)])
