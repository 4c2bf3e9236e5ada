"""The split planner. Its notebook and its study compare it with the truth."""

import json
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_digits, make_classification, make_regression
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import cpopda

X, Y = make_regression(150, 20, noise=10, random_state=0)


def plan(n_labels=400, alpha=0.1, *, model=None, X=X, y=Y, **options):
    options = {"score": "absolute", "folds": 4, "rng": 0} | options
    return cpopda.plan_split(model or Ridge(), X, y, n_labels, alpha, **options)


@pytest.fixture(scope="module")
def usual():
    return plan()


def test_a_model_that_cannot_learn_has_its_size_curve():
    fixed, counts = plan(model=DummyRegressor(strategy="constant", constant=0)), [9, 33, 199, 399]
    curve = cpopda.size_curve(0 * Y, Y, score="absolute")
    np.testing.assert_allclose(fixed.point(counts), curve.point(counts, 0.1))


def test_every_split_has_an_estimate_within_its_interval(usual):
    counts = np.arange(1, 301)
    lower, point, upper = usual.lower(counts), usual.point(counts), usual.upper(counts)
    assert usual.n_cal == 400 - usual.n_tr and usual.point(usual.n_cal) <= usual.point(80)
    assert (lower <= point).all() and (point <= upper).all() and np.isinf(lower[:8]).all()
    assert usual.point(usual.n_cal) == pytest.approx(point[usual.n_cal - 1])
    assert usual.to_frame(n_cal=[19, 80]).n_tr.tolist() == [381, 320]
    assert usual.point([[10], [11]]).shape == (2, 1)


def test_min_coverage_is_met():
    careful = plan(2000, min_coverage=0.87)
    splits = pd.DataFrame(careful.to_dict()["splits"]).set_index("n_cal")
    rank = -(-9 * (careful.n_cal + 1) // 10)
    floor = stats.beta.ppf(0.1, rank, careful.n_cal + 1 - rank)
    assert splits.coverage_floor[careful.n_cal] == pytest.approx(floor) and floor >= 0.87


def test_it_prints_plots_pickles_and_repeats(usual):
    assert "extrapolated" in repr(usual) and "is guaranteed" in usual._repr_html_()
    assert usual.plot().lines[-1].get_xdata() == [usual.n_tr]
    assert pickle.loads(pickle.dumps(usual)).point(77) == usual.point(77)
    with joblib.parallel_backend("threading"):
        assert json.dumps(plan(n_jobs=2).to_dict()) == json.dumps(usual.to_dict())


def test_sorted_string_labels_with_a_rare_class():
    X, y = make_classification(120, n_informative=4, n_classes=3, shuffle=False, random_state=0)
    words = pd.Series([*np.array(["a", "b", "c"])[y[:-1]], "rare"], index=range(120, 0, -1))
    score = cpopda.APS(randomized=True)
    result = plan(100, model=GaussianNB(), X=pd.DataFrame(X), y=words, score=score)
    assert (
        result.point(3) == 4 and 1 < result.point(result.n_cal) <= result.upper(result.n_cal) <= 4
    )
    assert result.point([49, 51])[0] == pytest.approx(result.point(49))


def test_an_estimate_at_the_least_size_still_favours_training():
    X, y = load_digits(return_X_y=True)
    rows = np.random.default_rng(2).permutation(len(y))[:400]
    options = {"score": "lac", "folds": 10, "rng": 2}
    result = plan(5000, 0.05, model=KNeighborsClassifier(), X=X[rows], y=y[rows], **options)
    assert result.lower(result.n_cal) >= 0.95 and result.n_cal == 1000


@pytest.mark.parametrize("model", [LogisticRegression(max_iter=200), KNeighborsClassifier()])
def test_a_nearly_perfect_model_keeps_its_calibration_rows(model):
    X, y = load_digits(return_X_y=True)
    rows = np.random.default_rng(5).permutation(1797)[:300]
    result = plan(1000, 0.05, model=model, X=X[rows] / 16, y=y[rows], score="lac", folds=10)
    assert result.n_cal == 200 and "shows no split" in str(result)


def test_it_leaves_80_20_on_evidence_and_keeps_coverage_steady():
    X, y = make_regression(400, 100, noise=10, random_state=0)  # every training row counts
    assert plan(150, X=X, y=y, folds=10).n_cal >= 30
    daring = plan(150, X=X, y=y, folds=10, min_coverage=0.7)
    assert daring.n_cal < 30 and "evidence that this split beats 80/20" in str(daring)
    few = plan(60, 0.05)  # 80/20 would give infinite intervals
    assert few.n_cal >= 19 and "too few rows" in str(few) and np.isfinite(few.point(few.n_cal))


def test_a_subsample_may_hold_one_class():
    result = plan(model=LogisticRegression(), y=np.arange(150) < 2, score="lac")
    assert 0.9 <= result.point(result.n_cal) < 1.1


def test_progress_counts_every_fit(monkeypatch):
    import tqdm

    totals = []
    monkeypatch.setattr(tqdm, "tqdm", lambda items, total, **_: totals.append(total) or items)
    plan()
    assert totals[0] == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_labels": 20}, "Raise n_labels"),
        ({"min_coverage": 0.89}, "lower min_coverage"),
        ({"X": X[:30], "y": Y[:30]}, "at least 40"),
        ({"y": Y[:100]}, "inconsistent"),
        ({"y": np.append(Y[1:], np.nan)}, r"y\[149\] is nan"),
        ({"confidence": 90}, "use 0.9"),
        ({"model": Ridge(alpha=-1)}, "could not fit"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        plan(**options)


def test_a_thin_pilot_warns_and_a_split_must_train(usual):
    with pytest.warns(cpopda.GuaranteeWarning, match="500 or more"):
        plan(alpha=0.01)
    with pytest.raises(ValueError, match="so that some train"):
        usual.point(400)
