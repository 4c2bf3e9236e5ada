"""Focused bands, strata, resampling, label plans and comparisons, against known truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, assert_rate
from populations import ALPHA, N_CAL, RANK, Population, tied
from scipy import special, stats

import cpopda
from cpopda import GuaranteeWarning, compare_sizes, size_curve
from cpopda.conformal.sizes.size import expected_size

DIGITS = cpopda.datasets.load_mnist_predictions()
SCORES = ["zero_one", "lac", "aps", "absolute", "normalized", "cqr"]
SCORES += [cpopda.LAC(nonempty=True), cpopda.RAPS(penalty=0.1)]


def width(curve, *setting):
    return curve.upper(*setting) - curve.lower(*setting)


def coarse():
    """Return a population of digits in which scores tie and the model is often unsure."""
    rounded = np.round(special.softmax(np.log(DIGITS[0][:300] + 1e-4) / 2, axis=1), 1) + 1e-3
    return Population(rounded / rounded.sum(axis=1)[:, None], DIGITS[1][:300], score="lac")


@pytest.mark.parametrize("name", [*SCORES, "coarse"], ids=str)
def test_a_focused_band_covers_with_ties(name):
    population, rng = coarse() if name == "coarse" else tied(name), np.random.default_rng(0)
    cells, hits = ([2, 3], [2, 1]), 0
    named = N_CAL[cells[0], 0], ALPHA[cells[1]]
    for run in range(24):
        statistic = ["mean", "median"][run % 2]
        options = {"statistic": statistic, "focus": np.transpose(named), "confidence": 0.95}
        curve = size_curve(*population.draw(rng, 400), **population.options, **options)
        truth = population.truth[statistic][cells]
        hits += (abs(np.clip(truth, curve.lower(*named), curve.upper(*named)) - truth) < 1e-9).all()
    assert_rate(hits, 24, 0.95, side="at_least")


def test_a_focused_band_covers_without_ties():
    """Flat Dirichlet rows have S(r) = 4 r^3, and the true label's score is Beta(3, 2)."""
    truth = stats.beta(81, 20).expect(lambda v: 4 * stats.beta.ppf(v, 3, 2) ** 3)
    rng, hits = np.random.default_rng(0), 0
    for _ in range(100):
        rows = rng.dirichlet([2, 1, 1, 1], 200), np.zeros(200)
        curve = size_curve(*rows, score="lac", focus=[(100, 0.2)], confidence=0.6)
        hits += curve.lower(100, 0.2) <= truth <= curve.upper(100, 0.2)
    assert_rate(hits, 100, 0.6, side="at_least")


@pytest.mark.parametrize(("score", "most"), [("lac", 0.6), ("aps", 0.65)])
def test_a_focus_narrows_its_settings_and_leaves_true_answers_elsewhere(score, most):
    default, focused = (size_curve(*DIGITS, score=score, focus=f) for f in (None, (100, 0.05)))
    assert width(focused, 100, 0.05) < most * width(default, 100, 0.05)
    assert focused.lower(101, 0.05) <= default.lower(101, 0.05)
    assert focused.upper(100, 0.06) > default.upper(100, 0.06)
    assert focused.to_dict()["n_cal"] == [100] and focused.to_dict()["focus"] == [[100, 0.05]]
    (bar,) = focused.plot().collections[-1].get_segments()
    assert bar[:, 1].tolist() == [focused.lower(100, 0.05), focused.upper(100, 0.05)]
    assert repr(pickle.loads(pickle.dumps(focused))) == repr(focused)


def test_no_lower_end_is_below_the_promised_coverage():
    curve = size_curve(*DIGITS, score="lac")
    assert (curve.lower(N_CAL, ALPHA) >= RANK / (N_CAL + 1)).all()
    assert curve.lower(100, 0.05) == pytest.approx(96 / 101)


@pytest.mark.parametrize("named", [None, [(100, 0.1)]])
def test_unlabelled_rows_narrow_the_band_and_are_never_counted_twice(named):
    rng = np.random.default_rng(0)
    rows = rng.dirichlet([8] + [0.002] * 199, 6000)
    labelled, options = (rows[:300], np.zeros(300)), {"score": "aps", "focus": named}
    alone, pooled = (size_curve(*labelled, holdout=more, **options) for more in (None, rows[300:]))
    assert width(pooled, 100, 0.1) < 0.2 * width(alone, 100, 0.1)
    advice = " ".join(alone.to_text(n_cal=100, alpha=0.1).split())
    assert "as holdout" in advice and "as large as 200 labels" in advice
    for holdout, same in [(rows, pooled), (rows[:300], alone)]:
        assert size_curve(*labelled, holdout=holdout, **options).upper(100, 0.1) == same.upper(
            100, 0.1
        )


def stratified(kind):
    """Return a population with a rare stratum, and the keywords for its rows at some places."""
    rng = np.random.default_rng(1)
    members = np.repeat([0, 1, 2], [36, 18, 6])
    if kind == "intervals":
        y, options = rng.integers(0, 3, 60) * (1 + members), {"score": "absolute", "bounds": (0, 9)}
        predictions = rng.integers(0, 3, 60)
    else:
        y = members if kind == "class" else rng.integers(0, 3, 60)
        predictions = special.softmax(rng.integers(0, 3, (60, 3)) + 2 * np.eye(3)[y], axis=1)
        options = {"score": cpopda.LAC(nonempty=kind == "class"), "classes": range(3)}

    def at(places):
        strata = "class" if kind == "class" else members[places]
        return {"predictions": predictions[places], "y": y[places], "strata": strata}

    return at, options


@pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
@pytest.mark.parametrize("kind", ["class", "group", "intervals"])
def test_sizes_with_strata_are_those_of_real_calibrations(kind):
    (at, options), rng = stratified(kind), np.random.default_rng(0)
    everyone, sizes = at(np.arange(60)), []
    for _ in range(500):
        calibration = cpopda.calibrate(**at(rng.integers(60, size=40)), **options)
        sets = calibration.predict_set(everyone["predictions"], 0.2, strata=everyone["strata"])
        sizes.append(np.mean(np.diff(sets) if kind == "intervals" else sets.sum(axis=1)))
    truth = expected_size(**everyone, n_cal=40, alpha=0.2, **options)
    assert abs(truth - np.mean(sizes)) < 3.5 * stats.sem(sizes)
    assert size_curve(**everyone, **options).point(40, 0.2) == pytest.approx(truth)

    for named in (None, [(40, 0.2)]):
        curves = [
            size_curve(**at(rng.integers(60, size=3000)), **options, focus=named, method="dkw")
            for _ in range(3)
        ]
        for curve in curves:
            assert 0.6 * truth < curve.lower(40, 0.2) < truth < curve.upper(40, 0.2) < 1.4 * truth
    assert "calibration rows and needs 4" in " ".join(curve.to_text(n_cal=40, alpha=0.2).split())


def test_resampling_with_strata_allows_for_a_rare_share():
    """Every row scores alike, so the only doubt is how often the rare class is in every set."""
    y = np.repeat([0, 1], [1900, 100])
    curve = size_curve(np.eye(2)[y], y, score="lac", strata="class")
    shares = np.array(stats.binom.interval(0.9, 2000, 0.05)) / 2000
    expected = 1 + 0.95 * stats.binom.cdf(3, 80, shares[::-1])
    np.testing.assert_allclose(curve.approximate(80, 0.2), expected, atol=0.015)


def test_groups_without_bounds_get_the_size_given_enough_rows():
    """For uniform errors, N rows give a mean length of 2 * scale * rank / (N + 1)."""
    groups, even = np.repeat([0, 1], [3800, 200]), (np.arange(200) + 0.5) / 200
    y, counts, truth = np.r_[np.tile(even, 19), 5 * even], np.arange(9, 201), 0
    for share, scale in [(0.95, 1), (0.05, 5)]:
        chances, ranks = stats.binom.pmf(counts, 200, share), counts + 1 - (counts + 1) // 10
        truth += share * 2 * scale * np.average(ranks / (counts + 1), weights=chances)
    options = {"score": "absolute", "strata": groups}
    curve = size_curve(0 * y, y, **options, focus=[(200, 0.1)])
    low, high = curve.approximate(200, 0.1)
    assert curve.point(200, 0.1) == pytest.approx(truth, rel=1e-3)
    assert 0.7 * truth < curve.lower(200, 0.1) < low < truth < high < 1.05 * truth
    assert curve.upper(200, 0.1) == curve.point(5, 0.1) == np.inf
    result = compare_sizes({"a": 0 * y, "b": 0 * y - 1}, y, n_cal=200, alpha=0.1, **options)
    assert all("at most 0.33" in " ".join(repr(each).split()) for each in (curve, result))
    enough = np.flatnonzero(stats.binom.cdf(8, np.arange(999), 0.05) > 0.1).max() + 1
    assert curve.labels_needed(0.1, max_size=4, guaranteed=False) == enough


def test_an_absent_class_is_always_included_and_one_group_changes_no_estimate():
    curve = size_curve(np.eye(3)[[0, 1] * 50], [0, 1] * 50, score="lac", strata="class")
    assert curve.point(1000, 0.1) == pytest.approx(2) and curve.lower(1000, 0.1) <= 1
    plain, one = (size_curve(*DIGITS, score="lac", strata=s) for s in (None, ["all"] * 1000))
    assert one.point(100, 0.1) == pytest.approx(plain.point(100, 0.1))
    assert one.lower(100, 0.1) < one.point(100, 0.1) < plain.upper(100, 0.1) < one.upper(100, 0.1)


def test_labels_for_every_class_are_enough_and_not_wasteful():
    shares, rng = {"rare": 0.05, "scarce": 0.05, "some": 0.1, "most": 0.8}, np.random.default_rng(0)
    n = cpopda.labels_needed(0.1, min_coverage=0.8, confidence=0.9, shares=shares)
    counts = rng.multinomial(n, list(shares.values()), 100_000)
    above = (counts + 1) // 10
    covered = (above > 0) & (rng.beta(counts + 1 - above, above.clip(min=1)) >= 0.8)
    assert_rate(covered.all(axis=1).sum(), 100_000, 0.9, side="at_least")
    assert covered.all(axis=1).mean() < 0.907
    assert (
        cpopda.labels_needed(0.1, min_coverage=0.8, confidence=0.9, shares=pd.Series(shares)) == n
    )
    for wrong, message in [
        ([5, 95], "divide"),
        ([0, 1], "positive"),
        ([1e-9], "merge"),
        ([], "empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            cpopda.labels_needed(0.1, min_coverage=0.8, shares=wrong)


@pytest.mark.parametrize("name", SCORES, ids=str)
def test_a_predictive_spread_holds_the_next_size_with_ties(name):
    population, rng, hits = tied(name), np.random.default_rng(0), 0
    for _ in range(40):
        curve = size_curve(*population.draw(rng, 100), **population.options)
        low, high = curve.spread(100, 0.2, predictive=True)
        size = population.sizes[population.cdf.searchsorted(rng.beta(81, 20))]
        hits += low - 1e-9 <= size <= high + 1e-9
    assert_rate(hits, 40, 0.9, side="at_least")


def test_a_predictive_spread_allows_for_heavy_tailed_scales():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(60):
        scales = rng.lognormal(0, 1.5, 60)
        curve = size_curve(np.c_[0 * scales, scales], scales * rng.random(60), score="normalized")
        low, high = curve.spread(999, 0.1, predictive=True)
        hits += 0 < low <= 2 * np.exp(1.5**2 / 2) * rng.beta(900, 100) <= high
    assert_rate(hits, 60, 0.9, side="at_least")


def test_a_predictive_spread_pays_for_the_size_function():
    curve = size_curve(*DIGITS, score="lac")
    low, high = curve.spread(100, 0.1, predictive=True)
    first, last = stats.betabinom(1000, 91, 10).interval(0.9 + 2 * 0.1 / 8)
    sizes = curve._band.terms[0].sizes
    assert (low, high) == (sizes[0, int(first) - 1], sizes[2, int(last)])
    with pytest.warns(GuaranteeWarning, match="confidence=0.99"):
        assert curve.spread(100, 0.1, share=0.99, predictive=True) == (0, 10)


def test_an_approximate_interval_covers_about_as_often_as_it_says():
    rng, hits, spans, points = np.random.default_rng(0), 0, [], []
    for _ in range(150):
        curve = size_curve(np.zeros(100), rng.random(100), score="absolute", confidence=0.6)
        low, high = curve.approximate(49, 0.2)
        hits, spans, points = (
            hits + (low <= 1.6 <= high),
            [*spans, high - low],
            [*points, curve.point(49, 0.2)],
        )
    assert_rate(hits, 150, 0.6)
    assert np.mean(spans) == pytest.approx(2 * stats.norm.ppf(0.8) * np.std(points), rel=0.2)
    assert curve.upper(49, 0.2) == np.inf and f"{high:.3f}]" in curve.to_text(n_cal=49, alpha=0.2)
    assert curve.approximate([3, 49], 0.2)[1].tolist() == pytest.approx([np.inf, high])
    with pytest.warns(GuaranteeWarning, match="needs about 2,053 held-out rows"):
        curve.approximate(500, 0.01)


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_resampling_in_blocks_keeps_the_width_of_a_large_sample(statistic):
    y = np.linspace(0, 1, 200_000)
    curve = size_curve(0 * y, y, score="absolute", statistic=statistic, method="dkw")
    expected = 2 * 2 * stats.norm.ppf(0.95) * np.sqrt(0.09 / 200_000)
    assert np.ptp(curve.approximate(10**8, 0.1)) == pytest.approx(expected, rel=0.12)


def test_labels_for_a_size_say_which_kind_of_answer_they_are():
    curve, n_cal = size_curve(*DIGITS, score="lac"), np.arange(1, 1500)
    for end, guaranteed in [(curve.upper, True), (curve.point, False)]:
        expected = n_cal[end(n_cal, 0.05) > 1.4].max() + 1
        assert curve.labels_needed(0.05, max_size=1.4, guaranteed=guaranteed) == expected
    assert curve.labels_needed(0.05, max_size=10) == 1
    with pytest.warns(GuaranteeWarning, match="is an estimate and is not guaranteed"):
        assert curve.labels_needed(0.05, max_size=1.1) == 99
    for max_size, message in [(1.0, "a better model"), (0.5, "no better model could")]:
        with pytest.warns(GuaranteeWarning, match=message):
            assert curve.labels_needed(0.05, max_size=max_size) is None
    with pytest.raises(ValueError, match="max_size"):
        curve.labels_needed(0.05, max_size=-1)


def test_a_focus_at_the_foot_of_a_tooth_is_no_plan():
    """With 3 errors in 100, the 0-1 size is 1 + 9 P(the threshold is an error)."""
    n_cal, y = np.arange(1, 2000), np.repeat([0, 1], [1940, 60])
    truth = 1 + 9 * stats.binom.sf((n_cal + 1) // 10 - 1, n_cal, 0.03)
    options = {"score": "zero_one", "classes": range(10), "focus": [(19, 0.1)]}
    curve = size_curve(0 * y, y, **options)
    assert truth[18] < curve.upper(19, 0.1) < 2.5 < truth[27] == pytest.approx(2.84, abs=0.005)
    for max_size in (2.3, 2.5):
        needed = curve.labels_needed(0.1, max_size=max_size)
        assert truth[needed - 1 :].max() <= curve.upper(n_cal[needed - 1 :], 0.1).max() <= max_size
        assert curve.upper(needed - 1, 0.1) > max_size
    with pytest.warns(GuaranteeWarning, match="not guaranteed.*at exactly 500"):
        size_curve(*DIGITS, score="lac", focus=[(500, 0.05)]).labels_needed(0.05, max_size=1.2)


def test_every_size_tool_agrees_with_sets_that_are_never_empty():
    score, rng = cpopda.LAC(nonempty=True), np.random.default_rng(0)
    curve = size_curve(*DIGITS, score=score, focus=[(50, 0.1)])
    sizes = []
    for places in rng.integers(1000, size=(400, 50)):
        calibration = cpopda.calibrate(
            DIGITS[0][places], DIGITS[1][places], score=score, classes=range(10)
        )
        sizes.append(calibration.predict_set(DIGITS[0], 0.1).sum(axis=1).mean())
    assert abs(curve.point(50, 0.1) - np.mean(sizes)) < 3.5 * stats.sem(sizes)
    assert expected_size(*DIGITS, 50, 0.1, score=score) == pytest.approx(curve.point(50, 0.1))
    bound = cpopda.size_bound(
        *DIGITS, score=score, n_cal=50, alpha=0.5, beta=0, holdout=DIGITS[0], delta=0.1
    )
    lowest = [curve.lower(50, [0.1, 0.5]), *curve.approximate(50, 0.5), bound.size]
    lowest += [
        *curve.spread(50, 0.5, predictive=True),
        cpopda.score_size(DIGITS[0], score=score).size(0),
    ]
    assert np.hstack(lowest).min() == 1


def test_a_curve_from_format_1_works_without_resampling():
    curve = pickle.loads((DATA / "pickles" / "format_1.pickle").read_bytes())["size_curve"][0]
    low, high = curve.spread(100, 0.2, predictive=True)
    assert low < curve.lower(100, 0.2) + 0.05 and high > curve.point(100, 0.2)
    assert curve.labels_needed(0.2, max_size=2) < 100 and "approximate" not in repr(curve)
    with pytest.raises(ValueError, match="Call size_curve again"):
        curve.approximate(100, 0.2)


@pytest.mark.parametrize("options", [{}, {"focus": [(300, 0.1)]}, {"statistic": "median"}])
def test_a_summary_gives_the_size_first_and_few_words_after_the_table(options):
    curve = size_curve(*DIGITS, score="lac", **options)
    finding, _, *rest = curve.to_text(n_cal=300, alpha=0.1).split("\n\n")
    assert f"about {curve.point(300, 0.1):.4f}" in finding and len(" ".join(rest).split()) <= 60


def test_a_bound_converts_at_any_settings():
    options = {"score": "zero_one", "beta": 0.5}
    bound = cpopda.size_bound(*DIGITS, n_cal=50, alpha=0.2, **options)
    other = cpopda.size_bound(*DIGITS, n_cal=[20, 300], alpha=0.05, **options)
    assert bound.to_frame(n_cal=[20, 300], alpha=0.05).equals(other.to_frame())
    assert bound.to_dict(alpha=[0.1, 0.3])["n_cal"] == [50, 50] and "300" in bound.to_latex(
        n_cal=300
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"focus": []}, "pairs"),
        ({"focus": 0.1}, "pairs"),
        ({"focus": [(0.1, 100)]}, "alpha"),
        ({"holdout": np.eye(3)}, "holdout has 3 columns"),
        ({"holdout": np.eye(10), "strata": DIGITS[1]}, "no groups"),
        ({"strata": "class", "statistic": "median"}, "only the mean"),
        ({"strata": [1, 2]}, "strata has 2 rows"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        size_curve(*DIGITS, score="lac", **options)


def test_equal_candidates_rarely_differ_in_any_pair():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(30):
        models = dict(zip("abcd", rng.random((4, 70)), strict=True))
        options = {"n_cal": 20, "alpha": 0.3, "score": "absolute", "confidence": 0.7}
        pairs = compare_sizes(models, np.zeros(70), **options).to_dict()["differences"]
        alarms += any(not pair["lower"] <= 0 <= pair["upper"] for pair in pairs)
    assert_rate(alarms, 30, 0.3)


def test_a_comparison_of_heavy_tails_at_the_largest_score_has_a_doubt():
    errors = dict(zip("ab", np.random.default_rng(0).lognormal(size=(2, 200)), strict=True))
    with pytest.warns(GuaranteeWarning, match="needs about 860 held-out rows"):
        result = compare_sizes(errors, np.zeros(200), n_cal=9, alpha=0.1, score="absolute")
    assert [doubt.code for doubt in result.doubts] == ["few_rows"]


@pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
def test_a_comparison_of_zero_one_scores_covers_or_doubts():
    """Error rates on either side of alpha give the largest gap, which samples rarely reach."""
    rng, rates, y, hits = np.random.default_rng(0), np.array([0.13, 0.07]), np.zeros(200), 0
    truth = 9 * stats.binom.sf(19, 200, rates) @ [1, -1]
    options = {"alpha": 0.1, "score": "zero_one", "classes": range(10)}
    for _ in range(150):
        models = dict(zip("ab", 1 * (rng.random((200, 1)) < rates).T, strict=True))
        gap = compare_sizes(models, y, n_cal=200, **options).difference("a", "b")
        hits += gap.lower <= truth <= gap.upper
    assert_rate(hits, 150, 0.9, side="at_least")
    models, twins = ({"a": y.astype(int), "b": 1 * (np.arange(200) < k)} for k in (20, 3))
    for given, n_cal, cause in [
        (models, 500, "fewer rows than n_cal"),
        (twins, 100, "only 3 rows"),
    ]:
        with pytest.warns(GuaranteeWarning, match=cause):
            assert compare_sizes(given, y, n_cal=n_cal, **options).doubts


def test_pairing_separates_what_separate_intervals_cannot():
    errors = np.random.default_rng(0).normal(size=1000)
    models = {"worse": 1.02 * errors, "better": errors}
    result = compare_sizes(models, 0 * errors, n_cal=200, alpha=0.1, score="absolute")
    curve = size_curve(errors, 0 * errors, score="absolute")
    gap, mirror = result.difference("worse", "better"), result.difference("better", "worse")
    assert 0 < gap.lower < gap.point < gap.upper < np.ptp(curve.approximate(200, 0.1))
    assert gap.point == pytest.approx(0.02 * curve.point(200, 0.1))
    assert (mirror.lower, mirror.point, mirror.upper) == (-gap.upper, -gap.point, -gap.lower)
    assert result.verdict.startswith("better gives the smallest") and "other rows" in result.verdict
    assert result.coverage["better"] == pytest.approx(181 / 201, abs=1e-3)
    assert result.to_frame()["candidate"].tolist() == ["better", "worse"]
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result) and gap.plot() and result.plot()
    with pytest.raises(ValueError, match="no candidate 'best'"):
        result.difference("best", "worse")


@pytest.mark.parametrize("strata", [None, "class"])
def test_identical_candidates_differ_by_nothing_even_with_noise(strata):
    options = {"n_cal": 300, "alpha": 0.3, "score": cpopda.APS(randomized=True), "strata": strata}
    result = compare_sizes(dict.fromkeys("ab", DIGITS[0]), DIGITS[1], **options)
    gap = result.difference("a", "b")
    assert gap.lower == gap.point == gap.upper == 0 and "cannot tell" in result.verdict


FRAME = pd.DataFrame(DIGITS[0]).add_prefix("p")


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (DIGITS[0][:900], {}, "Candidate 'b'.* 900"),
        (np.pad(DIGITS[0], [(0, 0), (0, 1)]), {}, "11 classes, but 'a' predicts 10"),
        (FRAME.iloc[:, ::-1], {}, "Candidate 'b'.*Reorder them"),
        (DIGITS[1], {"score": {"a": "lac", "b": "absolute"}}, "a real target"),
        (FRAME, {"score": {"a": "lac"}}, "one score for each"),
        (FRAME, {"confidence": 0.999}, "0.99 or less"),
    ],
)
def test_candidates_that_cannot_be_paired(other, options, message):
    options = {"n_cal": 100, "alpha": 0.1, "score": "lac", **options}
    with pytest.raises(ValueError, match=message):
        compare_sizes({"a": FRAME, "b": other}, DIGITS[1], **options)


def test_named_columns_in_another_order_cannot_be_paired():
    named = FRAME.set_axis(list("jihgfedcba"), axis=1)
    models = {"a": named, "b": named.iloc[:, [1, 0, *range(2, 10)]]}
    with pytest.raises(ValueError, match="another order"):
        compare_sizes(models, DIGITS[1], n_cal=100, alpha=0.1, score="lac")


def test_a_comparison_carries_its_doubts():
    models = {"a": FRAME, "b": FRAME.sample(frac=1, random_state=0)}
    with pytest.warns(GuaranteeWarning, match="different row indexes"):
        result = compare_sizes(models, DIGITS[1], n_cal=100, alpha=0.1, score="lac")
    assert result.verdict.startswith("Doubt:") and result.difference("a", "b").doubts
    with pytest.raises(ValueError, match="infinite"):
        compare_sizes(
            {"a": [0] * 99, "b": [1] * 99}, [0] * 99, n_cal=3, alpha=0.1, score="absolute"
        )
