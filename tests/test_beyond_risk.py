"""Risk control, judged on populations whose true risk is known exactly."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, assert_rate
from pairs import each_pair
from scipy import sparse, stats

import cpopda
from cpopda.conformal.sizes.size_function import moment_limits

GRID = np.linspace(0, 1, 201)


def tagged(rng, rows, labels=6):
    """Probabilities, and labels that follow them. About a sixth of the rows have none."""
    probabilities = rng.beta(0.5, 1.5, (rows, labels))
    return probabilities, rng.random((rows, labels)) < probabilities


def missed_shares(sets, true):
    some = true.any(axis=1)
    return (true & ~sets)[some].sum(axis=1) / true[some].sum(axis=1)


def test_the_mean_risk_is_held_and_not_wasted():
    # With one uniform u for each row, the loss max(u - t, 0) has risk (1 - t)^2 / 2.
    rng = np.random.default_rng(0)
    tables = (np.maximum(rng.random((40, 1)) - GRID, 0) for _ in range(1500))
    risks = [(1 - cpopda.control_risk(table, GRID, 0.1).threshold) ** 2 / 2 for table in tables]
    assert 0.1 - 2 / 41 < np.mean(risks) < 0.1


def test_a_loss_of_0_or_1_is_held_exactly():
    rng, hits = np.random.default_rng(0), 0
    for new, *scores in rng.random((3000, 10)):
        scores = np.sort(scores)
        hits += new > cpopda.control_risk(scores[:, None] > scores, scores, 0.2).threshold
    assert_rate(hits, 3000, 0.2)


def test_the_risk_is_held_with_the_stated_confidence():
    rng, failures = np.random.default_rng(0), 0
    for _ in range(1500):
        result = cpopda.control_risk(rng.random((100, 1)) > GRID, GRID, 0.3, confidence=0.8)
        failures += 1 - result.threshold > 0.3
    allowed = np.floor(cpopda.conformal.beyond.risk.allowed_total(100, 0.3, 0.8))
    assert 0.2 / 4 < stats.binom.cdf(allowed, 100, 0.3) <= 0.2
    assert_rate(failures, 1500, 0.2, side="at_most")


def test_recall_and_size_on_a_known_population():
    rng = np.random.default_rng(0)
    p, true = tagged(rng, 3000)  # the whole population, drawn from with replacement
    risks, failures, outside = [], 0, 0
    for drawn in rng.integers(3000, size=(500, 60)):
        mean = cpopda.control_recall(p[drawn], true[drawn], 0.2)
        sure = cpopda.control_recall(p[drawn], true[drawn], 0.2, confidence=0.9)
        sets = mean.predict_set(p)
        risks.append(missed_shares(sets, true).mean())
        failures += missed_shares(sure.predict_set(p), true).mean() > 0.2
        outside += not mean.size_interval[0] <= sets.sum() / 3000 <= mean.size_interval[1]
    assert 0.2 - 2 / 45 < np.mean(risks) < 0.2
    assert_rate(failures, 500, 0.1, side="at_most")
    assert_rate(outside, 500, 0.05, side="at_most")


def test_each_end_of_the_size_interval_spends_half_of_5_percent():
    p, true = tagged(np.random.default_rng(0), 300)
    recall = cpopda.control_recall(p, true, 0.1)
    sizes = recall.predict_set(p).sum(axis=1, keepdims=True)
    risk = cpopda.control_risk(0 * sizes, [1], 0.1, sizes=sizes, max_size=6)
    expected = np.ravel(moment_limits(sizes.mean(axis=0), sizes.var(axis=0), 300, (0, 6), 0.025))
    assert recall.size_interval == risk.size_interval == pytest.approx(expected)


def test_one_true_label_in_each_row_gives_the_split_sets():
    rng = np.random.default_rng(0)
    p, y = rng.dirichlet(np.ones(4), 149), rng.integers(4, size=149)
    split = cpopda.calibrate(p, y, score="lac").predict_set(p, 0.18)
    assert (cpopda.control_recall(p, np.eye(4)[y], 0.18).predict_set(p) == split).all()


def test_rows_with_no_true_label_count_only_towards_size():
    p, true = tagged(np.random.default_rng(0), 200)
    some = true.any(axis=1)
    result = cpopda.control_recall(p, true, 0.1)
    assert result.threshold == cpopda.control_recall(p[some], true[some], 0.1).threshold
    assert result.n_cal == some.sum() < 200 and "no true label" in str(result)
    assert result.mean_size == result.predict_set(p).sum() / 200
    assert result.risk == pytest.approx(missed_shares(result.predict_set(p), true).mean())


@pytest.mark.parametrize(("confidence", "needed"), [(None, 99), (0.9, 230)])
def test_a_risk_too_small_for_the_sample_gives_the_full_set(confidence, needed):
    p, true = tagged(np.random.default_rng(0), 50)
    for labels in (true, 0 * true):
        with pytest.warns(cpopda.GuaranteeWarning, match=f"At least {needed} "):
            result = cpopda.control_recall(p, labels, 0.01, confidence=confidence)
        assert result.predict_set(0 * p).all() and result.mean_size == 6 and result.plot()
    for candidates, full in [([1, 2], np.inf), ([2, 1], -np.inf)]:
        with pytest.warns(cpopda.GuaranteeWarning, match=f"At least {needed} "):
            result = cpopda.control_risk(np.zeros((50, 2)), candidates, 0.01, confidence=confidence)
        assert result.threshold == full and result.plot()


def test_candidates_that_all_lose_too_much():
    with pytest.warns(cpopda.GuaranteeWarning, match="No candidate is safe"):
        result = cpopda.control_risk([[1, 0.5]] * 99, [1, 2], 0.1, sizes=[[1, 2]] * 99)
    assert result.threshold == np.inf and result.mean_size is None


@pytest.mark.parametrize("rows", [3, 200])
@pytest.mark.parametrize("confidence", [None, 0.9])
def test_the_full_set_is_not_said_to_have_a_measured_loss(rows, confidence):
    losses = np.tile([0.9, 0.6, 0.5], (rows, 1))
    with pytest.warns(cpopda.GuaranteeWarning, match="lowest mean loss observed is 0.5"):
        result = cpopda.control_risk(losses, [1, 2, 3], 0.1, confidence=confidence)
    text = " ".join(str(result).split())
    assert np.isnan(result.risk) and "observed is 0.5" in result.doubts[0]
    assert "not measured" in text and "only if the full set has loss 0" in text
    assert "guaranteed to be" not in text and result.to_dict() and result.to_latex()


def test_a_safe_candidate_may_be_infinite():
    result = cpopda.control_risk([[1, 0]] * 99, [1, np.inf], 0.1)
    text = " ".join(str(result).split())
    assert result.risk == 0 and "No candidate" not in text and "assumes that the full set" in text


def test_any_kind_of_table_and_every_conversion():
    p, true = tagged(np.random.default_rng(0), 100)
    frame = pd.DataFrame(p.astype(np.float32), columns=list("abcdef"))
    result = cpopda.control_recall(frame, sparse.csr_matrix(true), 0.2)
    assert result.threshold == pytest.approx(cpopda.control_recall(p, true, 0.2).threshold)
    assert result.predict_set(frame[:0]).shape == (0, 6)
    with pytest.raises(ValueError, match="Reorder"):
        result.predict_set(frame[list("fedcba")])
    with pytest.raises(ValueError, match="there are 6"):
        result.predict_set(p[:, :5])
    for each in (result, cpopda.control_risk([[1, 0]] * 9, [1, 2], 0.2)):
        assert pickle.loads(pickle.dumps(each)).to_dict() == each.to_dict()
        assert each.to_frame().threshold[0] == each.threshold
        assert "guaranteed" in each.to_latex() and "guaranteed" in each.to_markdown()


@pytest.mark.parametrize(
    ("losses", "thresholds", "options", "cause"),
    [
        ([[0.5, 0.2, 0.3]], [1, 2, 3], {}, r"losses\[0\] is not monotone"),
        ([[1.5, 0]], [1, 2], {}, "range 0 to 1"),
        ([[1, -0.1]], [1, 2], {}, "range 0 to 1"),
        ([[1, np.nan]], [1, 2], {}, "NaN"),
        ([1, 0], [1, 2], {}, "a column for each"),
        ([[1, 0, 0]], [1, 3, 2], {}, "ascend or descend"),
        ([[1, 0]], [1, 2], {"confidence": 90}, "use 0.9"),
        ([[1, 0]], [1, 2], {"sizes": [[2, 1]]}, r"sizes\[0\] is not monotone"),
        ([[1, 0]], [1, 2], {"sizes": [[1, 9]], "max_size": 5}, "max_size"),
        ([[1, 0]], [1, 2], {"sizes": [[1, 2]] * 2}, "2 rows"),
    ],
)
def test_bad_losses_are_refused(losses, thresholds, options, cause):
    with pytest.raises(ValueError, match=cause):
        cpopda.control_risk(losses, thresholds, 0.5, **options)


@pytest.mark.parametrize(
    ("probabilities", "labels", "cause"),
    [
        ([[2.0, -1.0]], [[1, 0]], "sigmoid"),
        ([[0.5, np.nan]], [[1, 0]], "NaN"),
        ([[0.5, 0.5]], [[1, 0.5]], "0 or 1"),
        ([[0.5, 0.5]], [[1, -1]], "Mark true labels"),
        ([[0.5, 0.5]], [1], "use calibrate"),
        ([[0.5, 0.5]], [[1, 0, 0]], "must be equal"),
        ([[[0.5, 0.5]], [[0.5, 0.5]]], [[1, 0]], "stack column 1"),
    ],
)
def test_bad_labels_are_refused(probabilities, labels, cause):
    with pytest.raises(ValueError, match=cause):
        cpopda.control_recall(probabilities, labels, 0.5)


@each_pair(
    cpopda.control_risk,
    confidence=[0.9],
    sizes=[True],
    max_size=[{"max_size": 1, "sizes": True}, 2],
)
def test_each_pair_of_options(options):
    losses = np.maximum(np.random.default_rng(0).random((400, 1)) - GRID, 0)
    sizes = np.broadcast_to(GRID, losses.shape) if options.get("sizes") else None
    result = cpopda.control_risk(losses, GRID, 0.05, **options | {"sizes": sizes})
    alone = cpopda.control_risk(losses, GRID, 0.05, confidence=options.get("confidence"))
    assert result.threshold == alone.threshold
    assert result.risk <= 0.05
    if sizes is None:
        assert result.size_interval is None
    else:
        assert result.mean_size == pytest.approx(result.threshold)
        assert result.size_interval[0] < result.threshold < result.size_interval[1]
        assert np.isfinite(result.size_interval[1]) == ("max_size" in options)


def test_columns_and_rows_must_stay_in_order():
    p, true = (
        pd.DataFrame(x, columns=list("abcdef")) for x in tagged(np.random.default_rng(0), 99)
    )
    named, numbered = (cpopda.control_recall(x, true, 0.1) for x in (p, pd.DataFrame(p.to_numpy())))
    for result, table in [
        (named, p[list("bacdef")]),
        (named, p.rename(columns=str.upper)[list("BACDEF")]),
        (named, p.set_axis(list("uvwxyz"), axis=1)),
        (numbered, pd.DataFrame(p.to_numpy())[[5, 4, 3, 2, 1, 0]]),
    ]:
        with pytest.raises(ValueError, match="columns"):
            result.predict_set(table)
    with pytest.raises(ValueError, match="order"):
        cpopda.control_recall(p.add_prefix("p_"), true[list("bacdef")], 0.1)
    with pytest.raises(ValueError, match="order"):
        cpopda.control_risk(pd.DataFrame([[1, 0]] * 9, columns=[20, 10]), [10, 20], 0.5)
    with pytest.warns(cpopda.GuaranteeWarning, match="same index"):
        assert cpopda.control_recall(p, true[::-1], 0.1).doubts[0].code == "row_order"


@pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
@pytest.mark.parametrize("alpha", [0.2, 0.001])
def test_saved_controls_come_back_whole(alpha, tmp_path):
    p, true = tagged(np.random.default_rng(0), 99)
    losses = np.maximum(p[:, :1] - GRID, 0)
    for result in [
        cpopda.control_risk(losses, -GRID, alpha),
        cpopda.control_risk(losses, GRID, alpha, confidence=0.9, sizes=1 - losses),
        cpopda.control_recall(pd.DataFrame(p).add_prefix("p"), true, alpha),
    ]:
        result.save(tmp_path / "r.json")
        loaded = cpopda.load_calibration(tmp_path / "r.json")
        assert (type(loaded), str(loaded)) == (type(result), str(result))
        np.testing.assert_equal(vars(loaded), vars(result))
        assert bool(loaded.doubts) == (alpha == 0.001)


def test_files_of_version_1_open():
    risk, recall = (
        cpopda.load_calibration(DATA / "calibrations" / f"{x}_1.json") for x in ("risk", "recall")
    )
    assert (risk.threshold, risk.risk, risk.mean_size) == (20, 0.25, 2)
    assert recall.predict_set([[0.2, 0.5, 0.7]]).tolist() == [[False, True, True]]
