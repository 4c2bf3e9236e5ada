"""Intervals for several outputs: together or apart, in any units."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, assert_rate
from matplotlib import pyplot as plt
from pairs import each_pair

import cpopda
from cpopda import GuaranteeWarning, calibrate_outputs, load_calibration

Y = np.random.default_rng(0).normal(size=(200, 3)).cumsum(axis=1) * [1, 1e6, 1e-6]
ZERO = np.zeros_like(Y)
PREDICTIONS = {
    "absolute": ZERO,
    "normalized": np.stack([ZERO, ZERO + np.linspace(1, 2, 200)[:, None]], axis=2),
    "cqr": np.stack([ZERO - Y.std(axis=0), ZERO + Y.std(axis=0)], axis=2),
}


def covered(calibration, predictions, y, alpha):
    ends = calibration.predict_set(predictions, alpha)
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


@each_pair(calibrate_outputs, score=["normalized", "cqr"], joint=[False], rng=[3])
def test_options(options):
    score = options.get("score", "absolute")
    predictions = PREDICTIONS[score]
    found = calibrate_outputs(predictions, Y, **options)
    if "joint" in options:
        for j in range(3):
            alone = cpopda.calibrate(predictions[:, j], Y[:, j], score=score)
            ends = alone.predict_set(predictions[:, j], 0.1)
            assert (found.predict_set(predictions, 0.1)[:, j] == ends).all()
    else:  # of the 150 rows that calibrate, ceil(0.9 * 151) are covered as a whole
        rows = np.random.default_rng(3).permutation(200)[50:]
        assert covered(found, predictions[rows], Y[rows], 0.1).all(axis=1).sum() == 136


def test_joint_coverage_is_exact_even_with_few_rows_and_many_outputs():
    """Scales taken from the calibration rows themselves would cover far less here."""
    rng, hits = np.random.default_rng(0), 0
    for y in rng.standard_t(3, size=(300, 20, 12)):
        found = calibrate_outputs(0 * y[1:], y[1:], rng=rng)
        hits += covered(found, 0 * y[:1], y[:1], 0.25).all()
    assert_rate(hits, 300, 0.75)


def test_repeated_answers_are_not_lost_to_rounding():
    rng = np.random.default_rng(0)
    for _ in range(50):
        kinds = rng.integers(1, 100, (2, 2, 3))[:, np.arange(40) % 2] / 10
        assert covered(calibrate_outputs(*kinds, rng=rng), *kinds, 0.1).all()


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_units_do_not_matter(factor):
    first, second = (calibrate_outputs(ZERO, y, rng=0) for y in (Y, Y * [factor, 1, 1]))
    ratio = second.predict_set(ZERO[:1], 0.1) / first.predict_set(ZERO[:1], 0.1)
    assert np.allclose(ratio[0, :, 0] / [factor, 1, 1], 1)
    shares = first.evaluate(ZERO, Y, 0.1).coverage_by.values()
    assert 0.92 < min(shares) <= max(shares) < 1


@pytest.mark.parametrize("error", [0, 0.1])
def test_a_constant_output_neither_widens_the_others_nor_is_widened(error):
    y = np.column_stack([Y, np.full(200, error)])
    ends = calibrate_outputs(0 * y, y, rng=0).predict_set(0 * y[:1], 0.1)[0]
    assert np.allclose(ends[:3] / calibrate_outputs(ZERO, Y, rng=0).predict_set(ZERO[:1], 0.1), 1)
    assert ends[3] == pytest.approx([-error, error])


def test_an_output_that_errs_only_outside_the_scaling_rows():
    y = Y[:12].copy()
    y[np.random.default_rng(0).permutation(12)[:3], 0] = 0
    with pytest.warns(GuaranteeWarning, match="joint=False"):
        assert np.isinf(calibrate_outputs(0 * y, y, rng=0).predict_set(ZERO[:1], 0.2)).all()


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize("alpha", [0.3, 0.1, 0.05, 0.03, 0.01])
def test_the_number_of_rows_that_a_warning_asks_for_is_the_least(alpha, joint):
    def ends(rows):
        return calibrate_outputs(ZERO[:rows], Y[:rows], joint=joint).predict_set(ZERO[:1], alpha)

    with pytest.warns(GuaranteeWarning) as caught:
        ends(3 if joint else 1)
        needed = int(re.search(r"at least (\d+) rows", str(caught[0].message))[1])
        assert np.isinf(ends(needed - 1)).all()
    assert np.isfinite(ends(needed)).all()


@pytest.mark.parametrize("joint", [True, False])
def test_evaluate_doubts_a_shift_and_seldom_anything_else(joint):
    rng, alarms = np.random.default_rng(0), 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GuaranteeWarning)
        for old, new in rng.normal(size=(150, 2, 200, 3)):
            found = calibrate_outputs(ZERO, old, joint=joint, rng=rng)
            alarms += bool(found.evaluate(ZERO, new, 0.1, confidence=0.9).doubts)
    assert_rate(alarms, 150, 0.1, side="at_most")
    with pytest.warns(GuaranteeWarning, match="together" if joint else "output 1"):
        result = found.evaluate(ZERO, new * [1, 3, 1], 0.1)
    inside = covered(found, ZERO, new * [1, 3, 1], 0.1)
    assert result.doubts[0].code == "low_coverage" and result.coverage == inside.all(axis=1).mean()
    assert [*result.coverage_by.values()] == inside.mean(axis=0).tolist()
    assert result.plot().lines[0].get_ydata().tolist() == inside.mean(axis=0).tolist()
    plt.close("all")


def test_named_columns_must_keep_their_order():
    y = pd.DataFrame(Y, columns=["price", "size", "age"])
    predictions, turned = (0 * y).add_prefix("predicted_"), np.s_[:, ::-1]
    found = calibrate_outputs(predictions, y)
    assert found.outputs == ("price", "size", "age") and found.predict_set([], 0.1).shape == (
        0,
        3,
        2,
    )
    for use in (
        lambda: calibrate_outputs(predictions.iloc[turned], y),
        lambda: found.predict_set(predictions.iloc[turned], 0.1),
        lambda: calibrate_outputs(ZERO, y).predict_set(y.iloc[turned], 0.1),
        lambda: found.evaluate(predictions, y.iloc[turned], 0.1),
    ):
        with pytest.raises(ValueError, match="Reorder them"):
            use()
    with pytest.warns(GuaranteeWarning, match="same index"):
        assert calibrate_outputs(predictions, y[::-1]).doubts[0].code == "row_order"


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((ZERO, np.where(Y[7, 1] == Y, np.nan, Y)), {}, r"y\[7, 1\] is nan"),
        ((np.where(Y[7, 1] == Y, np.inf, Y), Y), {}, r"predictions\[7, 1\] is inf"),
        ((ZERO[:, 0], Y[:, 0]), {}, "cpopda.calibrate"),
        ((ZERO[:, :2], Y), {}, r"'absolute' with 3 outputs takes \(rows, 3\)"),
        ((ZERO, Y), {"score": "cqr"}, r"takes \(rows, 3, 2\)"),
        ((ZERO[1:], Y), {}, "200 rows but the predictions have 199"),
        ((ZERO[:2], Y[:2]), {}, "at least 3 rows"),
        ((ZERO, Y), {"score": "lac"}, "scores labels"),
        ((np.zeros((200, 3, 2)), Y), {"score": "normalized"}, "output 0, .* must be positive"),
        ((ZERO, Y), {"joint": "no"}, "True or False"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        calibrate_outputs(*arguments, **options)


@pytest.mark.parametrize("score", PREDICTIONS)
def test_files_and_pickles_keep_the_bits(score, tmp_path):
    found = calibrate_outputs(PREDICTIONS[score], pd.DataFrame(Y, columns=[*"abc"]), score=score)
    found.save(tmp_path / "o.json")
    for copy in (load_calibration(tmp_path / "o.json"), pickle.loads(pickle.dumps(found))):
        first, second = (x.predict_set(PREDICTIONS[score], 0.07) for x in (copy, found))
        assert first.tobytes() == second.tobytes() and repr(copy) == repr(found)


def test_version_1_loads_for_good():
    """The errors were 1, 2, 1 and 0 in price, and 10, 30, 20 and 10 in size."""
    found = load_calibration(DATA / "calibrations" / "outputs_1.json")
    assert found.outputs == ("price", "size") and not found.joint
    assert found.predict_set([[5, 500]], 0.4).tolist() == [[[4, 6], [480, 520]]]
