"""The adapters' sets beside MAPIE's and crepes's. The adapters' notebook explains each case."""

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import BayesianRidge, LogisticRegression

import cpopda


class Task:
    """A fitted model, rows to calibrate it, and rows to test it."""

    def __init__(self, model, X, y, adapter):
        self.model, self.adapter = model.fit(X[:300], y[:300]), adapter
        self.X, self.y, self.test = X[300:600], y[300:600], X[600:]

    def rows(self, n):
        return self.X[:n], self.y[:n]

    def ours(self, n, alpha, **options):
        adapter = self.adapter(self.model, prefit=True, **options).fit(*self.rows(n))
        return adapter.predict_set(self.test, alpha)


@pytest.fixture(scope="module")
def labels():
    X, y = make_classification(2600, n_informative=8, n_classes=5, random_state=0)
    return Task(LogisticRegression(), X, y, cpopda.ConformalClassifier)


@pytest.fixture(scope="module")
def targets():
    X, y = make_regression(700, 20, noise=10, random_state=0)
    return Task(BayesianRidge(), X, y, cpopda.ConformalRegressor)


def mapie_sets(task, n, level, score="lac"):
    peer = pytest.importorskip("mapie.classification").SplitConformalClassifier(
        task.model, confidence_level=level, conformity_score=score, random_state=0
    )
    return peer.conformalize(*task.rows(n)).predict_set(task.test)[1][:, :, 0]


def mapie_intervals(task, n, level):
    peer = pytest.importorskip("mapie.regression").SplitConformalRegressor(task.model, level)
    return peer.conformalize(*task.rows(n)).predict_interval(task.test)[1][:, :, 0]


def crepes_sets(task, n, level, **options):
    peer = pytest.importorskip("crepes").WrapClassifier(task.model)
    peer.calibrate(*task.rows(n))
    return peer.predict_set(task.test, labels=False, confidence=level, **options).astype(bool)


def crepes_intervals(task, n, level):
    peer = pytest.importorskip("crepes").WrapRegressor(task.model)
    peer.calibrate(*task.rows(n))
    return peer.predict_int(task.test, confidence=level)


@pytest.mark.parametrize(("n", "alpha", "level"), [(200, 0.1, 0.9), (57, 0.2, 0.8)])
def test_the_usual_case_agrees(labels, targets, n, alpha, level):
    assert (labels.ours(n, alpha) == mapie_sets(labels, n, level)).all()
    assert (labels.ours(n, alpha) == crepes_sets(labels, n, level, smoothing=False)).all()
    np.testing.assert_allclose(targets.ours(n, alpha), mapie_intervals(targets, n, level))
    np.testing.assert_allclose(targets.ours(n, alpha), crepes_intervals(targets, n, level))


def test_normalized_intervals_agree_with_crepes(targets):
    X, y = targets.rows(200)
    centre, scale = targets.model.predict(X, return_std=True)
    peer = pytest.importorskip("crepes").ConformalRegressor().fit(y - centre, sigmas=scale)
    theirs = peer.predict_int(*targets.model.predict(targets.test, True), confidence=0.9)
    np.testing.assert_allclose(targets.ours(200, 0.1, nonconformity="normalized"), theirs)


def test_crepes_smooths_to_subsets(labels):
    ours, theirs = labels.ours(200, 0.1), crepes_sets(labels, 200, 0.9, seed=0)
    assert (theirs <= ours).all() and (theirs < ours).any()


def test_crepes_is_one_rank_larger_when_the_rank_is_whole(labels, targets):
    theirs = crepes_sets(labels, 199, 0.9, smoothing=False)
    assert (theirs == labels.ours(199, 0.095)).all() and (theirs > labels.ours(199, 0.1)).any()
    np.testing.assert_allclose(crepes_intervals(targets, 199, 0.9), targets.ours(199, 0.095))
    assert (mapie_sets(labels, 199, 0.9) == labels.ours(199, 0.1)).all()
    np.testing.assert_allclose(mapie_intervals(targets, 199, 0.9), targets.ours(199, 0.1))


def test_mapie_is_one_rank_larger_when_its_ceiling_rounds_up(labels):
    assert 150 * (1 - 0.18) > 123
    theirs = mapie_sets(labels, 149, 0.82)
    assert (theirs == labels.ours(149, 0.175)).all() and (theirs > labels.ours(149, 0.18)).any()


def test_mapie_aps_applies_a_randomised_threshold_to_whole_labels(labels):
    theirs, ours = mapie_sets(labels, 200, 0.9, "aps"), labels.ours(200, 0.1, nonconformity="aps")
    assert (theirs >= ours).all() and (theirs > ours).any()

    X, y = labels.rows(200)
    noise = 1 - np.random.RandomState(0).uniform(size=(200, 1))
    table = cpopda.APS(randomized=True).label_scores(labels.model.predict_proba(X), noise)
    threshold = cpopda.conformal_threshold(table[np.arange(200), y], 0.1)
    whole = cpopda.APS().label_scores(labels.model.predict_proba(labels.test), 0)
    assert (theirs == (whole <= threshold)).all()


def test_too_few_rows(targets):
    with pytest.warns(cpopda.GuaranteeWarning):
        ours = targets.ours(5, 0.1)
    with pytest.warns(UserWarning, match="too small"):
        assert np.isinf(ours).all() and (crepes_intervals(targets, 5, 0.9) == ours).all()
    with pytest.raises(ValueError, match="too low"):
        mapie_intervals(targets, 5, 0.9)
