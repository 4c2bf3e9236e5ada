"""Predictive distributions: exact coverage, the band, crepes, files and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, assert_rate
from matplotlib import pyplot as plt
from matplotlib.colors import same_color
from pairs import each_pair
from scipy import stats

import cpopda
from cpopda import GuaranteeWarning, load_calibration, predictive_distribution

RNG = np.random.default_rng(0)
CENTRE, SCALE = RNG.uniform(4, 6, 300), RNG.uniform(0.5, 1.5, 300)
Y, GROUPS = (CENTRE + SCALE * RNG.normal(size=300)).clip(3, 8), RNG.choice(["a", "b"], 300)
BOTH = np.column_stack([CENTRE, SCALE])
OLD, NEW = slice(200), slice(200, None)


@pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
@pytest.mark.parametrize("n", [1, 4, 9, 19, 22])
def test_each_bound_covers_as_many_rows_as_it_must_and_no_more(n):
    """Each of n + 1 rows takes its turn as the new one, which is all that exchangeability says."""
    hundredths = np.arange(1, 100)
    hits = 0
    for new in range(n + 1):
        old = np.delete(np.arange(n + 1), new)
        found = predictive_distribution(BOTH[old], CENTRE[old] + old, score="normalized")
        bounds, y = found.quantile(BOTH[[new]], hundredths / 100)[0], CENTRE[new] + new
        hits += np.where(hundredths < 50, y >= bounds, y <= bounds)
        assert (bounds[:-1] <= bounds[1:]).all()
    assert (hits == -(-np.maximum(hundredths, 100 - hundredths) * (n + 1) // 100)).all()


def test_repeated_answers_are_not_lost_to_rounding():
    rng = np.random.default_rng(0)
    for centre, scale, y in rng.integers(1, 100, (200, 3)) / 10:
        found = predictive_distribution([[centre, scale]] * 9, [y] * 9, score="normalized")
        low, high = found.quantile([[centre, scale]], [0.1, 0.9])[0]
        assert low <= y <= high and high - low < 1e-12


def test_the_band_holds_at_every_level_at_once_as_often_as_it_says():
    rng, n, held, within = np.random.default_rng(0), 19, 0, 0
    levels = np.delete(np.arange(1, 20), 9) / 20  # each rank but the middle one, which 0.5 has
    levels = np.append(levels, 0.5)
    for y in rng.normal(size=(600, n)):
        found = predictive_distribution(np.zeros(n), y)
        low, high = found.true_level(levels, confidence=0.7)
        truth = stats.norm.cdf(found.quantile([0], levels)[0])
        held += (holds := ((low <= truth) & (truth <= high)).all())
        x = np.concatenate([y, y - 1e-9, [-50, 50]])
        error = abs(found.cdf([0], [x])[0] - stats.norm.cdf(x)).max()
        within += (small := error <= found.largest_error(confidence=0.7))
        assert small or not holds
    assert_rate(held, 600, 0.7)
    assert_rate(within, 600, 0.7, side="at_least")


def test_the_bands_of_groups_hold_together():
    found = predictive_distribution(np.zeros(50), np.arange(50), strata=["a"] * 19 + ["b"] * 31)
    coverage = 1.0
    for name, n in found.strata.items():
        levels = np.arange(1, n + 1) / (n + 1)
        coverage *= cpopda.band_coverage(*found.true_level(levels, confidence=0.8)[name])
    assert coverage == pytest.approx(0.8)
    assert found.largest_error()["a"] > found.largest_error()["b"]


@each_pair(predictive_distribution, score=["normalized"], bounds=[(3, 8)], strata=[GROUPS[OLD]])
def test_options_against_a_plain_count(options):
    scaled, grouped = "score" in options, "strata" in options
    predictions, scale = (BOTH, SCALE) if scaled else (CENTRE, np.ones(300))
    found = predictive_distribution(predictions[OLD], Y[OLD], **options)
    strata, (low, high) = GROUPS[NEW] if grouped else None, options.get("bounds", (-99, 99))
    x = np.array([2.5, 3, 5, 7.9, 8])
    cdf = found.cdf(predictions[NEW], [x], strata=strata)
    quantiles = found.quantile(predictions[NEW], [0.05, 0.9], strata=strata)
    for place, row in enumerate(range(200, 300)):
        peers = (GROUPS[OLD] == GROUPS[row]) | (not grouped)
        values = np.sort(CENTRE[row] + scale[row] * ((Y - CENTRE) / scale)[OLD][peers])
        n = len(values)
        counted = ((values[:, None] <= x).sum(axis=0) + 0.5) / (n + 1)
        assert np.allclose(cdf[place], np.where(x < low, 0, np.where(x >= high, 1, counted)))
        ends = values[[(n + 1) // 20 - 1, -(-9 * (n + 1) // 10) - 1]]
        assert np.allclose(quantiles[place], ends.clip(low, high))
    assert repr(found).startswith("Every stated probability") and len(found.to_frame()) % 7 == 0


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_agrees_with_crepes(scaled, grouped):
    crepes = pytest.importorskip("crepes")

    def extras(rows):
        return {
            "sigmas": SCALE[rows] if scaled else None,
            "bins": GROUPS[rows] if grouped else None,
        }

    theirs = crepes.ConformalPredictiveSystem().fit((Y - CENTRE)[OLD], **extras(OLD))
    predictions, score = (BOTH, "normalized") if scaled else (CENTRE, "absolute")
    ours = predictive_distribution(
        predictions[OLD], Y[OLD], score=score, strata=extras(OLD)["bins"]
    )
    strata = extras(NEW)["bins"]
    levels = {"lower_percentiles": [2.6, 31], "higher_percentiles": [51, 94]}
    assert np.allclose(
        ours.quantile(predictions[NEW], [0.026, 0.31, 0.51, 0.94], strata=strata),
        theirs.predict_percentiles(CENTRE[NEW], **extras(NEW), **levels),
    )
    counts = np.array([ours.strata[name] for name in strata]) if grouped else 200
    top = theirs.predict_p(CENTRE[NEW], Y[NEW], smoothing=False, **extras(NEW))
    assert np.allclose(ours.cdf(predictions[NEW], Y[NEW], strata=strata), top - 0.5 / (counts + 1))


def test_shapes_and_extremes():
    found = predictive_distribution([0, 0, 0, 0], [-3, -1, 0, 2])
    assert found.cdf([0, 0], [-np.inf, np.inf]).tolist() == [0, 1]
    assert found.cdf([0, 1], [[-9, 0], [0, 9]]).tolist() == [[0.1, 0.7], [0.5, 0.9]]
    assert found.cdf([], 1).shape == (0,) and found.quantile([], [0.2, 0.8]).shape == (0, 2)
    assert found.quantile([1], np.float32(0.8)).tolist() == [3]
    with pytest.warns(GuaranteeWarning, match="at least 19 calibration rows. With 4"):
        assert found.quantile([0], [0.05, 0.95]).tolist() == [[-np.inf, np.inf]]
    assert found.true_level(0.95) == (1, 1) and found.true_level(0.05) == (0, 0)


def test_a_new_group_gets_no_made_up_probability():
    found = predictive_distribution(CENTRE, Y, strata=GROUPS, bounds=(0, None))
    with pytest.warns(GuaranteeWarning, match="never saw"):
        assert np.isnan(found.cdf([5, 5], 5, strata=["a", "z"])).tolist() == [False, True]
        assert found.quantile([5], [0.2, 0.8], strata=["z"]).tolist() == [[0, np.inf]]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: predictive_distribution(BOTH, Y, score="cqr"), "not 'cqr'"),
        (lambda: predictive_distribution(BOTH * [1, 0], Y, score="normalized"), "must be positive"),
        (lambda: predictive_distribution(BOTH * [1, -1], Y, score="normalized"), "be positive"),
        (lambda: predictive_distribution([0, 0], [1, np.nan]), r"y\[1\] is nan"),
        (lambda: predictive_distribution([], []), "empty"),
        (lambda: predictive_distribution(BOTH, BOTH), "'absolute' takes .*calibrate_outputs"),
        (lambda: predictive_distribution(CENTRE, Y, strata="class"), "labels, not a real target"),
        (lambda: predictive_distribution(CENTRE, Y, bounds=(0, 5)), "outside bounds"),
        (lambda: predictive_distribution(CENTRE, Y).cdf([1, 2], [1, 2, 3]), r"\[\[a, b, c\]\]"),
        (lambda: predictive_distribution(CENTRE, Y).cdf([1], np.nan), "NaN"),
        (lambda: predictive_distribution(CENTRE, Y).quantile([1], 95), "use 0.95"),
        (lambda: predictive_distribution(CENTRE, Y, strata=GROUPS).cdf([1], 1), "row's group"),
    ],
)
def test_bad_input_is_named(use, message):
    with pytest.raises(ValueError, match=message):
        use()


def test_files_and_pickles_keep_the_answers_and_the_doubts(tmp_path):
    with pytest.warns(GuaranteeWarning, match="same index"):
        y = pd.Series(Y, range(299, -1, -1))
        found = predictive_distribution(pd.DataFrame(BOTH), y, score="normalized", strata=GROUPS)
    found.save(tmp_path / "d.json")
    for copy in (load_calibration(tmp_path / "d.json"), pickle.loads(pickle.dumps(found))):
        assert repr(copy) == repr(found) and copy.doubts[0].code == "row_order"
        for method, at in [("cdf", Y), ("quantile", [0.1, 0.5, 0.9])]:
            first, second = (getattr(x, method)(BOTH, at, strata=GROUPS) for x in (copy, found))
            assert first.tobytes() == second.tobytes()


def test_version_1_loads_for_good():
    """Residuals of -3, -1, 0 and 2 in group a, and factors of 1/2, 1, 2 and 4 on a log scale."""
    found = load_calibration(DATA / "calibrations" / "distribution_1.json")
    assert found.quantile([[10, 2]], [0.2, 0.8], strata=["a"]).tolist() == [[5, 14]]
    assert found.cdf([[10, 2]], 11, strata=["a"]).tolist() == [0.7]
    logs = load_calibration(DATA / "calibrations" / "distribution_1_log.json")
    assert np.allclose(logs.quantile([100], [0.2, 0.8]), [[50, 400]])


LOOKS = {"ax": ["given"], "label": ["mine"], "color": ["red"]}


def drawn(method, options, *arguments):
    """Return a distribution and the line that its method drew, whose looks are checked."""
    groups = GROUPS[OLD] if {"group", "strata"} & set(options) else None
    found = predictive_distribution(CENTRE[OLD], Y[OLD], strata=groups)
    given = {"ax": found.plot()} if "ax" in options else {}
    ax = getattr(found, method)(*arguments, **options | given)
    line = ax.lines[-1]
    assert given.get("ax", ax) is ax
    assert ("mine" in ax.get_legend_handles_labels()[1]) == ("label" in options)
    assert same_color(line.get_color(), "red") == ("color" in options)
    plt.close("all")
    return found, *line.get_data()


@each_pair(cpopda.PredictiveDistribution.plot_row, group=["a"], **LOOKS)
def test_plot_row_shows_the_cdf(options):
    found, x, heights = drawn("plot_row", options, 5)
    strata = ["a"] if "group" in options else None
    assert (heights == found.cdf([5], [x], strata=strata)[0]).all() and np.ptp(heights) > 0.95


@each_pair(cpopda.PredictiveDistribution.plot_check, strata=[GROUPS[NEW]], **LOOKS)
def test_plot_check_shows_the_gaps(options):
    found, _, gaps = drawn("plot_check", options, CENTRE[NEW], Y[NEW] + 1)
    below = Y[NEW] + 1 <= found.quantile(CENTRE[NEW], 0.5, strata=options.get("strata"))
    assert gaps[49] == pytest.approx(100 * (below.mean() - 0.5))
