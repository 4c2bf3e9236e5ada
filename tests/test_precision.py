"""Precision control, judged on populations whose true error is known exactly."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, assert_rate
from pairs import each_pair
from scipy import stats

import cpopda
from cpopda import control_precision
from cpopda.conformal.production.certifying import plan_starts, ranked, walk

DIGITS, LABELS = cpopda.datasets.load_mnist_predictions()
quiet = pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")


def binary(certainty, wrong):
    """Return probabilities and labels with these certainties and errors."""
    return np.column_stack([certainty, 1 - np.asarray(certainty)]), np.asarray(wrong, dtype=int)


@pytest.mark.parametrize(("alpha", "confidence"), [(0.5, 0.8), (0.3, 0.6), (0.6, 0.95)])
def test_by_enumeration_a_flat_error_passes_no_more_often_than_allowed(alpha, confidence):
    n, chance = 11, 0
    for wrong in map(np.array, itertools.product([False, True], repeat=n)):
        if walk(wrong, alpha, confidence).any():
            chance += alpha ** wrong.sum() * (1 - alpha) ** (n - wrong.sum())
    assert len(plan_starts(n, alpha, confidence)) > 1
    assert 0.2 * (1 - confidence) < chance <= 1 - confidence


@pytest.mark.parametrize("rates", [(0.401, 0.401), (0.1, 0.702), (0.7, 0.102), (0.399, 0.403)])
def test_by_enumeration_two_blocks_of_ties_pass_no_more_often_than_allowed(rates):
    n, chance, (a, b) = 12, 0, rates  # each block holds half of the population
    for counts in itertools.product(range(n + 1), repeat=3):
        if sum(counts) <= n:
            counts = (*counts, n - sum(counts))
            certainty, wrong = np.repeat([[0.9, 0.9, 0.7, 0.7], [1, 0, 1, 0]], counts, axis=1)
            certainty, wrong = ranked(certainty, wrong == 1)
            passed = walk(wrong, 0.4, 0.75) & (np.diff(certainty, append=0) < 0)
            if passed[-1] or (passed.any() and a > 0.4):
                chance += stats.multinomial.pmf(counts, n, np.array([a, 1 - a, b, 1 - b]) / 2)
    assert 0.025 < chance <= 0.25


U = (np.arange(1000) + 0.5) / 1000  # each population has 1,000 equally likely kinds of row
POPULATIONS = {
    "flat": np.full(1000, 0.201),
    "a step, which uses all of the allowance": np.where(U < 0.75, 0, 1),
    "just good, then just bad": np.where(U < 0.5, 0.19, 0.23),
    "good and bad by turns": 0.2005 - 0.2 * np.sign(np.sin(8 * np.pi * U)) * 0.99,
    "overconfident": np.where(U < 0.1, 0.6, np.where(U < 0.7, 0.05, 0.7)),
}


@pytest.mark.parametrize("levels", [1000, 8])
@pytest.mark.parametrize("name", POPULATIONS)
def test_the_error_is_held_with_the_stated_confidence(name, levels):
    rng, rates, runs = np.random.default_rng(0), POPULATIONS[name], 400
    sureness = 1 - np.floor(U * levels) / (2 * levels)  # the surest rows tie at exactly 1
    failures = 0
    for kinds in rng.integers(1000, size=(runs, 200)):
        certainty, wrong = ranked(sureness[kinds], rng.random(200) < rates[kinds])
        passed = walk(wrong, 0.2, 0.7) & (np.diff(certainty, append=0) < 0)
        failures += passed.any() and rates[sureness >= certainty[passed][-1]].mean() > 0.2
    assert_rate(failures, runs, 0.3, side="at_most")
    assert failures > 0.15 * runs or "step" not in name or levels == 8


@quiet
def test_the_error_and_the_share_hold_on_real_predictions():
    rng, runs, failures, outside, shares = np.random.default_rng(0), 120, 0, 0, []
    wrong = DIGITS.argmax(axis=1) != LABELS
    for rows in rng.integers(1000, size=(runs, 500)):
        result = control_precision(DIGITS[rows], LABELS[rows], 0.03)
        accepted = result.accept(DIGITS)
        failures += wrong[accepted].sum() > 0.03 * accepted.sum()
        outside += not result.share_interval[0] <= accepted.mean() <= result.share_interval[1]
        shares.append(accepted.mean())
    assert_rate(failures, runs, 0.1, side="at_most")
    assert_rate(outside, runs, 0.05, side="at_most")
    assert np.mean(shares) > 0.8


@each_pair(
    control_precision,
    confidence=[0.6, 0.95],
    classes=[list("jihgfedcba")],
    label=[0, 7],
    rng=[3],
)
def test_each_pair_of_options(options):
    names = options.get("classes", range(10))
    column = options.get("label")
    options = options | ({} if column is None else {"label": names[column]})
    result = control_precision(DIGITS, np.array(names)[LABELS], 0.1, **options)
    guess = DIGITS.argmax(axis=1) if column is None else np.full(1000, column)
    accepted = DIGITS[np.arange(1000), guess] >= result.threshold
    errors, count = (guess != LABELS)[accepted].sum(), accepted.sum()
    assert (result.accept(DIGITS) == accepted).all()
    assert (result.share, result.error) == (count / 1000, errors / count)
    chance = sum(math.comb(count, k) * 0.1**k * 0.9 ** (count - k) for k in range(errors + 1))
    assert chance <= 1 - options.get("confidence", 0.9)
    assert result.recall == (None if column is None else (count - errors) / (guess == LABELS).sum())


@pytest.mark.parametrize("digits", [1, 9])
def test_neither_the_order_of_the_rows_nor_the_seed_matters(digits):
    rows = binary(DIGITS.max(axis=1).round(digits).clip(0.5), DIGITS.argmax(axis=1) != LABELS)
    order = np.argsort(rows[1], kind="stable")
    results = [
        control_precision(rows[0][x], rows[1][x], 0.02, rng=seed)
        for seed, x in enumerate([order, order[::-1]])
    ]
    assert results[0].share > 0.5
    assert results[0].to_dict() == results[1].to_dict()


@pytest.mark.filterwarnings("ignore:No threshold")
@pytest.mark.parametrize("certainty", [1.0, 0.7])
def test_tied_rows_are_accepted_together_or_not_at_all(certainty):
    # In a file that lists the errors last, the first 900 rows would pass.
    for errors, share in [(100, 0), (10, 1), (0, 1)]:
        rows = binary([certainty] * 1000, np.arange(1000) >= 1000 - errors)
        assert control_precision(*rows, 0.05).share == share


def test_with_no_errors_the_fewest_labels_accept_everything():
    result = control_precision(*binary(np.linspace(0.6, 0.9, 115), [0] * 115), 0.02)
    assert (result.threshold, result.share, result.error) == (0, 1, 0)
    with pytest.warns(cpopda.GuaranteeWarning, match="it takes 115.*about 115 in all"):
        result = control_precision(*binary(np.linspace(0.6, 0.9, 50), [0] * 50), 0.02)
    assert (result.threshold, result.share, result.labels_needed) == (math.inf, 0, 115)
    assert [doubt.code for doubt in result.doubts] == ["none_accepted"]
    assert not result.accept([[1, 0]]).any()


@quiet
def test_the_estimate_of_the_labels_needed():
    def evenly(n, period):
        return binary(np.linspace(0.99, 0.6, n), np.arange(1, n + 1) % period == 0)

    needed = control_precision(*evenly(200, 25), 0.05).labels_needed
    assert needed > 200
    hopeless = control_precision(*evenly(2000, 4), 0.05)
    assert hopeless.labels_needed is None
    assert "unlikely to help" in hopeless.doubts[0]
    # Two blocks of tied rows, of which the first is 4% wrong: that is certified at the estimate.
    blocks = [0.9, 0.6] * 200, [x % 50 == 0 or x % 2 for x in range(400)]
    needed = control_precision(*binary(*blocks), 0.045).labels_needed
    for share, size in [(0, needed // 400 // 5), (0.5, 4 * needed // 400)]:
        larger = binary(*(np.tile(x, size) for x in blocks))
        assert control_precision(*larger, 0.045).share == share


def test_rounding_to_single_precision_moves_no_tied_row():
    votes = np.random.default_rng(0).multinomial(50, DIGITS / DIGITS.sum(axis=1)[:, None]) / 50
    result = control_precision(votes, LABELS, 0.02)
    assert result.accept(votes.astype(np.float32)).mean() == result.share
    assert repr(result.threshold) in str(result)
    assert result.accept([]).shape == (0,)


def test_rounding_that_reaches_the_threshold_is_warned_of():
    probabilities, y = binary([0.99999] * 100 + [0.9999] * 100, [0] * 100 + [0, 1] * 50)
    result = control_precision(probabilities, y, 0.05)
    assert result.accept(probabilities.astype(np.float32)).mean() == 0.5
    with pytest.warns(cpopda.GuaranteeWarning, match="16 bits"):
        assert result.accept(probabilities.astype(np.float16)).all()


def test_columns_and_rows_must_stay_in_order():
    frame = pd.DataFrame(DIGITS).add_prefix("p_")
    with pytest.raises(ValueError, match="order"):
        control_precision(frame, LABELS, 0.05).accept(frame.iloc[:, ::-1])
    with pytest.warns(cpopda.GuaranteeWarning):
        result = control_precision(frame, pd.Series(LABELS)[::-1], 0.05)
    assert "row_order" in [doubt.code for doubt in result.doubts]


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((DIGITS, LABELS, 2), {}, "use 0.02"),
        ((DIGITS, LABELS, 0.1), {"confidence": 90}, "use 0.9"),
        ((DIGITS, LABELS, 0.1), {"label": "7"}, "not among the classes"),
        ((DIGITS, LABELS, 0.1), {"label": [1, 2]}, "not among the classes"),
        ((DIGITS, LABELS + 1, 0.1), {}, "not among the classes"),
        ((DIGITS[:0], LABELS[:0], 0.1), {}, "empty"),
        ((DIGITS[:, 0], LABELS, 0.1), {}, "1 - p and p"),
        ((DIGITS * 5, LABELS, 0.1), {}, "softmax"),
        ((DIGITS * np.nan, LABELS, 0.1), {"label": 3}, "NaN"),
        ((DIGITS, LABELS[1:], 0.1), {}, "999 rows"),
    ],
)
def test_bad_input_is_refused(arguments, options, cause):
    with pytest.raises(ValueError, match=cause):
        control_precision(*arguments, **options)


@quiet
@pytest.mark.parametrize(("alpha", "label"), [(0.02, None), (0.1, 0), (0.0001, None)])
def test_saving_pickling_and_every_layout(alpha, label, tmp_path):
    result = control_precision(DIGITS, LABELS, alpha, label=label)
    result.save(tmp_path / "p.json")
    for copy in (cpopda.load_calibration(tmp_path / "p.json"), pickle.loads(pickle.dumps(result))):
        np.testing.assert_equal(copy.to_dict(), result.to_dict())
        assert (copy.accept(DIGITS) == result.accept(DIGITS)).all()
        assert (copy.to_latex(), copy.to_frame().share[0]) == (result.to_latex(), result.share)
    assert (
        copy.plot().lines[1].get_ydata()[-1]
        == ((DIGITS.argmax(axis=1) if label is None else 0) != LABELS).mean()
    )


def test_a_file_of_version_1_opens():
    saved = cpopda.load_calibration(DATA / "calibrations" / "precision_1.json")
    assert (saved.threshold, saved.label, saved.share, saved.recall) == (0.8, "cat", 0.8, 8 / 9)
    assert saved.accept([[0.85, 0.15], [0.1, 0.9]]).tolist() == [True, False]


def test_one_column_of_probabilities_is_not_told_about_scores():
    with pytest.raises(
        ValueError, match=r"must have shape \(rows, classes\).*1 - p and p"
    ) as caught:
        cpopda.control_precision([0.2, 0.9, 0.8], [0, 1, 1], 0.1)
    assert "score" not in str(caught.value)
