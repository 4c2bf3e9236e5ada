"""The adapters with cv=, beside the definition, the guarantee and MAPIE."""

import contextlib
import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
from helpers import assert_rate
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification, make_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB

import cpopda
from cpopda import ConformalClassifier, ConformalRegressor
from cpopda.conformal.beyond import cross_calibration
from cpopda.conformal.beyond.cross_calibration import CrossCalibration
from cpopda.conformal.scores.inputs import check_setting, read_rows

pytestmark = pytest.mark.filterwarnings("error::cpopda.GuaranteeWarning")

X, Y = make_classification(200, 5, n_informative=3, n_classes=3, random_state=0)
FEATURES, TARGET = make_regression(200, 8, noise=20, random_state=0)
GROUPS = np.array(["north", "south"])[np.arange(200) % 3 % 2]
UNEVEN = PredefinedSplit(np.repeat([0, 1, 2], [5, 35, 110]))


@pytest.mark.parametrize("cv", [2, UNEVEN, LeaveOneOut()], ids=["two", "uneven", "jackknife"])
@pytest.mark.parametrize("groups", [None, GROUPS], ids=["plain", "groups"])
def test_intervals_follow_the_definition(monkeypatch, cv, groups):
    monkeypatch.setattr(cross_calibration, "BLOCK", 30 if cv in (2, UNEVEN) else 450)
    old, new = (None, None) if groups is None else (groups[:150], groups[150:154])
    model = ConformalRegressor(BayesianRidge(), nonconformity="normalized", cv=cv, random_state=0)
    model.fit(FEATURES[:150], TARGET[:150], strata=old)
    table = np.array([each.predict(FEATURES, return_std=True) for each in model.estimators_])
    centre, scale = table[model.calibration_.folds].transpose(1, 0, 2)
    scores = (abs(TARGET[:150] - centre.diagonal()) / scale.diagonal())[:, None]
    low, high = centre - scores * scale, centre + scores * scale
    for alpha in (0.05, 0.45):
        for row, found in enumerate(model.predict_set(FEATURES[150:154], alpha, strata=new), 150):
            peers = np.arange(150) if groups is None else np.flatnonzero(old == groups[row])
            h = int(alpha * (len(peers) + 1))
            expected = np.sort(low[peers, row])[h - 1], np.sort(high[peers, row])[-h]
            np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("strata", [None, "class", GROUPS], ids=["plain", "class", "groups"])
def test_label_sets_follow_the_definition(monkeypatch, strata):
    monkeypatch.setattr(cross_calibration, "BLOCK", 200)
    old, new = (GROUPS[:150], GROUPS[150:]) if strata is GROUPS else (strata, None)
    model = ConformalClassifier(GaussianNB(), cv=UNEVEN).fit(X[:150], Y[:150], strata=old)
    table = np.array([1 - each.predict_proba(X) for each in model.estimators_])[UNEVEN.test_fold]
    scores, sets = table[range(150), range(150), Y[:150]], model.predict_set(X[150:], strata=new)
    for (row, label), found in np.ndenumerate(sets):
        peers = np.ones(150, bool) if strata is None else Y[:150] == label
        peers = old == new[row] if strata is GROUPS else peers
        backers = (scores >= table[:, 150 + row, label])[peers].sum()
        assert found == ((1 + backers) / (1 + peers.sum()) > 0.1)
    result = model.evaluate(X[150:], Y[150:], strata=new)
    assert result.coverage == sets[range(50), Y[150:]].mean() and result.p_value is None


@pytest.mark.parametrize("cv", [KFold(7, shuffle=True, random_state=0), LeaveOneOut()])
def test_intervals_agree_with_mapie(cv):
    peer = pytest.importorskip("mapie.regression").CrossConformalRegressor(Ridge(), 0.9, cv=cv)
    theirs = peer.fit_conformalize(FEATURES[:60], TARGET[:60]).predict_interval(FEATURES[60:])[1]
    ours = ConformalRegressor(Ridge(), cv=cv).fit(FEATURES[:60], TARGET[:60])
    np.testing.assert_allclose(ours.predict_set(FEATURES[60:]), theirs[:, :, 0])


def test_label_sets_agree_with_mapie():
    cv, learner = KFold(5, shuffle=True, random_state=0), LogisticRegression()
    peer = pytest.importorskip("mapie.classification").CrossConformalClassifier(learner, 0.9, cv=cv)
    theirs = peer.fit_conformalize(X[:100], Y[:100]).predict_set(X[100:], agg_scores="crossval")[1]
    ours = ConformalClassifier(learner, cv=cv).fit(X[:100], Y[:100]).predict_set(X[100:])
    assert (ours == theirs[:, :, 0]).all()


@pytest.mark.parametrize(("folds", "each"), [(20, 1), (10, 2)])
def test_the_bound_for_equal_folds_holds_for_any_contests(folds, each):
    """Every row takes its turn as the new one, with contests rigged to make many rows strange."""
    total, alpha = folds * each, 0.25
    setting, fold_of = check_setting([[0.5, 0.5]], "lac")[0], np.arange(total) % folds
    rates = []
    for ring in range(7, 13):
        # Row i's score when row j's fold is left out too. Rows in the ring score above all others,
        # and each scores above half of the ring.
        i, j = np.indices((total, folds))
        scores = np.where(i < ring, np.where((j >= ring) | ((i - j) % ring <= ring // 2), 3, 2), 1)
        predictions, missed = np.stack([1 - scores / 4, scores / 4], axis=2), 0
        for new, own in enumerate(fold_of):
            old, others = fold_of != own, np.delete(np.arange(folds), own)
            rows = read_rows(setting, predictions[old, own], None)
            numbers = others.searchsorted(fold_of[old])
            result = CrossCalibration.of(rows, 0 * numbers, numbers, None, complete=True)
            sets = result.predict_set(predictions[new, others, None], alpha)
            missed += not sets[0, 0]
        rates.append(missed / total)
    allowed = 1 - result.to_dict(alpha=alpha)["least_coverage"][0]
    assert max(rates) <= allowed + 1e-12
    if each == 1:  # for the jackknife+, the bound is reached
        assert max(rates) == pytest.approx(allowed) and allowed > alpha


class Mean(RegressorMixin, BaseEstimator):
    """A quick learner, whose fit moves a great deal when a few rows change."""

    def fit(self, X, y):
        self.guess_ = np.sin(50 * y.sum())
        return self

    def predict(self, X):
        return np.full(len(X), self.guess_)


def test_coverage_with_a_learner_that_is_not_stable():
    rng, hits, zeros = np.random.default_rng(0), 0, np.zeros((20, 1))
    for y in rng.normal(0, 0.3, size=(250, 20)):
        model = ConformalRegressor(Mean(), alpha=0.2, cv=3, random_state=rng).fit(zeros[1:], y[1:])
        ((low, high),) = model.predict_set(zeros[:1])
        hits += low <= y[0] <= high
    assert_rate(
        hits, 250, model.calibration_.to_dict(alpha=0.2)["least_coverage"][0], side="at_least"
    )


HALVES = [(np.arange(30, 50), np.arange(30)), (np.arange(20), np.arange(30, 60))]
THIN = [(np.setdiff1d(range(60), [i, (i + 1) % 60]), [i]) for i in range(60)]


@pytest.mark.parametrize(
    ("cv", "strata", "missed"),
    [
        (5, None, 15 / 65),
        (20, None, 13 / 63),  # equal folds of 3
        (25, None, 35 / 85),  # unequal folds
        (LeaveOneOut(), None, 11 / 61),
        (HALVES, None, 12 / 62),
        (THIN, None, 70 / 120),  # the models did not see all other rows
        (KFold(6), np.arange(60) < 20, 10 / 44),  # 20 rows in 2 folds, and 40 in 4
    ],
)
def test_the_stated_guarantee_is_for_the_folds_used(cv, strata, missed):
    result = ConformalRegressor(Mean(), cv=cv).fit(X[:60], TARGET[:60], strata=strata).calibration_
    assert result.to_frame(alpha=0.1).least_coverage[0] == pytest.approx(1 - missed)
    assert "estimate" in str(result) and result.plot() and not result.doubts


class OwnFolds(StratifiedKFold):
    pass


@pytest.mark.parametrize("kind", [StratifiedKFold, OwnFolds])
def test_folds_that_look_at_the_rows_carry_a_doubt(kind):
    with pytest.warns(cpopda.GuaranteeWarning, match="Stratified folds"):
        model = ConformalClassifier(GaussianNB(), cv=kind(3)).fit(X, Y)
    assert "not proved" in model.evaluate(X, Y).doubts[0] and "Doubt" in str(model.calibration_)
    assert not model.set_params(strata="class").fit(X, Y).calibration_.doubts
    with pytest.warns(cpopda.GuaranteeWarning, match="come in groups"):
        model = ConformalRegressor(Ridge(), cv=GroupKFold(2)).fit(FEATURES, TARGET, groups=GROUPS)
    assert len({*zip(GROUPS, model.calibration_.folds, strict=True)}) == 2


@pytest.mark.parametrize("common", [Y % 2, 0 * Y], ids=["of three", "of two"])
def test_a_class_that_one_fold_never_trains_on(common):
    y = np.append(common[:59], 7)
    model = ConformalClassifier(LogisticRegression(), cv=4, classes=np.unique(y), random_state=0)
    assert model.fit(X[:60], y).predict_set(X, 0.2).shape == (200, len(set(y)))
    assert model.calibration_._scores[-1] == 1  # its one row had probability 0
    with pytest.warns(cpopda.GuaranteeWarning, match="class 7 has 1 calibration row"):
        assert model.set_params(strata="class").fit(X[:60], y).predict_set(X, 0.2)[:, -1].all()


def test_too_few_rows_a_new_group_bounds_and_an_empty_batch():
    bounds = (TARGET.min(), TARGET.max())
    model = ConformalRegressor(Ridge(), cv=2, bounds=bounds).fit(FEATURES[:8], TARGET[:8])
    with pytest.warns(cpopda.GuaranteeWarning, match="At least 9"):
        assert (model.predict_set(FEATURES) == bounds).all()
    model.fit(FEATURES, TARGET, strata=GROUPS)
    with pytest.warns(cpopda.GuaranteeWarning, match="never saw"):
        known, new = model.predict_set(FEATURES[:2], strata=["north", "west"])
    assert tuple(new) == bounds and bounds[0] <= known[0] < known[1] <= bounds[1]
    assert model.predict_set(FEATURES[:0], strata=[]).shape == (0, 2)
    with pytest.raises(ValueError, match="needs each new row's group"):
        model.predict_set(FEATURES)


def test_parallel_fits_pickles_and_sparse_rows_give_the_same_sets():
    score = cpopda.APS(randomized=True)
    model = ConformalClassifier(LogisticRegression(), nonconformity=score, cv=3, random_state=0)
    expected = model.fit(X, Y).predict_labels(X, rng=0)
    assert pickle.loads(pickle.dumps(model)).predict_labels(X, rng=0) == expected
    with joblib.parallel_backend("threading"):
        model.set_params(n_jobs=2).fit(sparse.coo_matrix(X), Y)
    assert model.predict_labels(sparse.coo_matrix(X), rng=0) == expected


def test_the_jackknife_builds_no_table_of_rows_by_rows(monkeypatch):
    monkeypatch.setattr(cross_calibration, "BLOCK", 2**16)
    model = ConformalRegressor(Mean(), cv=LeaveOneOut()).fit(np.zeros((50, 1)), TARGET[:50])
    tracemalloc.start()
    model.predict_set(np.zeros((30_000, 1)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 50 * 30_000  # one such table


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cv": ShuffleSplit(5, test_size=0.5)}, "overlap"),
        ({"cv": TimeSeriesSplit()}, "OnlineCalibration"),
        ({"cv": [(np.arange(200), np.arange(200))]}, "trains and tests"),
        ({"cv": -1}, "LeaveOneOut"),
        ({"cv": 201}, "n_samples = 200"),
        ({"cv": 5, "prefit": True}, "cannot be prefit"),
        ({"cv": 5, "estimator": FrozenEstimator(Ridge().fit(X, Y))}, "cannot be prefit"),
    ],
)
def test_bad_folds_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        ConformalRegressor(**{"estimator": Ridge()} | options).fit(X, TARGET)


@pytest.mark.parametrize(("hits", "doubted"), [(38, True), (140, True), (160, False), (200, False)])
def test_a_doubt_comes_below_the_guarantee_and_not_below_the_target(hits, doubted):
    model = ConformalRegressor(Ridge(), cv=KFold(5, shuffle=True, random_state=0))
    model.fit(FEATURES, TARGET)
    y = model.predict(FEATURES) + 1e4 * (np.arange(200) >= hits)
    with pytest.warns(cpopda.GuaranteeWarning) if doubted else contextlib.nullcontext():
        result = model.evaluate(FEATURES, y, alpha=0.1)
    assert result.coverage == hits / 200 and bool(result.doubts) == doubted
    assert all("promised 79%" in doubt for doubt in result.doubts)
    assert "no p-value, because with cross-validation" in " ".join(str(result).split())
