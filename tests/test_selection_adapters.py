"""The conformal classifier and regressor, used as scikit-learn's own estimators are."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, assert_rate
from scipy import stats
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import estimator_checks

import cpopda
from cpopda import ConformalClassifier, ConformalRegressor

X, Y = make_classification(200, 5, n_informative=3, n_classes=3, random_state=0)
WORDS = np.array(["pear", "apple", "fig"])[Y]
FEATURES, TARGET = make_regression(200, 5, noise=5, random_state=0)
ADAPTERS = {
    "classifier": ConformalClassifier(LogisticRegression()),
    "regressor": ConformalRegressor(Ridge()),
    "folds by class": ConformalClassifier(GaussianNB(), cv=2, strata="class"),
    "folds": ConformalRegressor(Ridge(), cv=2),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("adapter", ADAPTERS.values(), ids=ADAPTERS)
def test_estimator_checks(adapter):
    estimator_checks.check_estimator(adapter)
    estimator_checks.check_dataframe_column_names_consistency(type(adapter).__name__, adapter)


def test_dataframes_with_any_index_and_string_labels():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down")})
    frame.index = frame.index[::-1] // 2
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["x"]))
    adapter = ConformalClassifier(make_pipeline(encode, LogisticRegression()), random_state=0)
    plain = clone(adapter).fit(frame.reset_index(drop=True), WORDS).predict_set(frame)
    for dtype in (object, "category", "string"):
        model = clone(adapter).fit(frame, pd.Series(WORDS, frame.index, dtype))
        assert model.classes_.tolist() == ["apple", "fig", "pear"]
        assert (pickle.loads(pickle.dumps(model)).predict_set(frame) == plain).all()
    assert model.feature_names_in_.tolist() == ["x", "kind"]


def test_lists_of_text():
    model = ConformalClassifier(make_pipeline(CountVectorizer(), MultinomialNB()), random_state=0)
    model.fit(["good film", "bad film"] * 40, [True, False] * 40)
    assert model.predict_set(["good good", "bad bad"]).tolist() == [[False, True], [True, False]]


def test_as_the_last_step_of_a_pipeline_and_inside_a_search():
    pipeline = make_pipeline(StandardScaler(), ConformalClassifier(LogisticRegression()))
    search = GridSearchCV(pipeline, {"conformalclassifier__estimator__tol": [0.1, 0.01]}, cv=2)
    best = search.fit(X, WORDS).best_estimator_
    assert best[-1].predict_set(best[:-1].transform(X)).shape == (200, 3)


def test_prefit_and_frozen_models_calibrate_on_every_row_and_survive_clone():
    fitted = Ridge().fit(FEATURES[:100], TARGET[:100])
    rows, predictions = (FEATURES[100:], TARGET[100:]), fitted.predict(FEATURES)
    calibration = cpopda.calibrate(predictions[100:], TARGET[100:], score="absolute")
    prefit = ConformalRegressor(fitted, prefit=True)
    models = [clone(m).fit(*rows) for m in (prefit, ConformalRegressor(FrozenEstimator(fitted)))]
    assert cross_val_score(prefit, *rows, cv=2).min() > 0.9
    fitted.fit(FEATURES, -TARGET)  # the adapters hold copies
    for model in models:
        np.testing.assert_allclose(
            model.predict_set(FEATURES, 0.2), calibration.predict_set(predictions, 0.2)
        )


def test_a_class_that_training_missed_counts_against_coverage():
    seen = WORDS != "fig"
    model = ConformalClassifier(GaussianNB().fit(X[seen], WORDS[seen]), prefit=True).fit(X, WORDS)
    assert model.classes_.tolist() == ["apple", "fig", "pear"]
    with pytest.warns(cpopda.GuaranteeWarning, match="Pass classes="):
        assert (model.predict_proba(X)[:, 1] == 0).all() and model.predict_set(X).all()
    assert not model.predict_set(X, 0.6)[:, 1].any()  # nothing to warn of at this level


def long_tail(rng, rows):
    weights = 1 / np.arange(1, 101)
    y = rng.choice(100, rows, p=weights / weights.sum())
    return y[:, None] + rng.normal(0, 0.1, (rows, 1)), y


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_labels_absent_from_y_need_classes():
    rng, hits = np.random.default_rng(0), 0
    learner = KNeighborsClassifier(1)
    for _ in range(150):
        x, y = long_tail(rng, 61)
        model = ConformalClassifier(learner, classes=range(99, -1, -1), calibration_size=19)
        hits += model.set_params(random_state=rng).fit(x[1:], y[1:]).predict_set(x[:1])[0, y[0]]
    assert stats.binomtest(hits, 150, 0.9, alternative="less").pvalue > 0.001
    assert model.classes_.tolist() == list(range(100))

    model.set_params(classes=None).fit(x, y)
    new_x, new_y = long_tail(rng, 1000)
    with pytest.warns(cpopda.GuaranteeWarning) as caught:
        result = model.evaluate(new_x, new_y)
    assert any("coverage falls short" in str(each.message) for each in caught)
    assert {doubt.code for doubt in result.doubts} == {"unforeseen", "full_sets", "low_coverage"}
    assert result.full == 1 and result.coverage == np.isin(new_y, y).mean() < 0.9
    with pytest.warns(cpopda.GuaranteeWarning, match="coverage falls short|coded as the classes"):
        assert model.evaluate(new_x, new_y.astype(str)).unforeseen == 1000


def test_labels_coded_from_one_draw_a_warning():
    model = ConformalClassifier(GaussianNB(), random_state=0).fit(X, Y)
    with pytest.warns(cpopda.GuaranteeWarning, match=f"is 3, which .* in {sum(Y == 2)} of 200"):
        model.evaluate(X, Y + 1)


@pytest.mark.parametrize("dtype", ["string", object, "category"])
def test_a_missing_label_is_named(dtype):
    with pytest.raises(ValueError, match="y has a missing label"):
        ConformalClassifier(GaussianNB()).fit(X, pd.Series([*WORDS[1:], None], dtype=dtype))


def test_a_classifier_without_probabilities():
    model = ConformalClassifier(SVC(), nonconformity="zero_one", random_state=0).fit(X, WORDS)
    assert not hasattr(model, "predict_proba")
    assert (model.classes_[model.predict_set(X, 0.6).argmax(axis=1)] == model.predict(X)).all()


class Witness(RegressorMixin, BaseEstimator):
    """Record which rows, numbered in X's only column, each call sees."""

    calls = ()

    def __init__(self, setting=0):
        self.setting = setting

    def fit(self, X, y, sample_weight=None):
        self.rows_, self.weights_ = set(X[:, 0]), sample_weight
        return self

    def predict(self, X):
        Witness.calls += ((self.rows_, set(X[:, 0])),)
        return np.zeros(len(X))


def test_training_selection_and_calibration_rows_stay_apart(monkeypatch):
    monkeypatch.setattr(Witness, "calls", ())
    scorer = cpopda.size_scorer(30, 0.1, score="absolute")
    search = GridSearchCV(Witness(), {"setting": [0, 1]}, scoring=scorer, cv=3)
    model = ConformalRegressor(search, calibration_size=30).fit(np.arange(200)[:, None], TARGET)
    *selecting, (trained, calibrated) = Witness.calls
    assert calibrated == set(model.calibration_rows_) and len(selecting) == 6
    assert len(calibrated) == 30 and trained == set(range(200)) - calibrated
    assert all(a.isdisjoint(b) and a | b == trained for a, b in selecting)


def test_weights_follow_their_rows():
    numbers = np.arange(100)
    for weights in (
        numbers,
        numbers.tolist(),
        tuple(numbers),
        range(100),
        pd.Series(numbers, numbers[::-1]),
    ):
        model = ConformalRegressor(Witness(), calibration_size=0.07)
        model.fit(numbers[:, None], TARGET[:100], sample_weight=weights)
        assert set(model.estimator_.weights_) == model.estimator_.rows_
        assert len(model.calibration_rows_) == 7


@pytest.mark.parametrize("cv", [None, 3])
def test_metadata_routing_brings_weights_and_groups(cv):
    numbers = np.arange(100)
    rows, data = (numbers[:, None], TARGET[:100]), {"sample_weight": numbers, "strata": numbers % 2}
    with config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            ConformalRegressor(Witness(), cv=cv).fit(*rows, **data)
        adapter = ConformalRegressor(Witness().set_fit_request(sample_weight=True), cv=cv)
        adapter.set_fit_request(strata=True)
        scaler = StandardScaler(with_mean=False, with_std=False).set_fit_request(sample_weight=True)
        scorer = cpopda.size_scorer(99, 0.1, score="absolute")
        search = GridSearchCV(make_pipeline(scaler, adapter), {}, scoring=scorer, cv=2)
        fitted = search.fit(*rows, **data).best_estimator_[-1]
    assert all(set(model.weights_) == model.rows_ for model in fitted.estimators_)
    assert set(fitted.calibration_.to_dict()["strata"]) == {0, 1}


def test_routed_groups_reach_the_splitter_and_a_prefit_clone_keeps_its_requests():
    groups = np.arange(200) % 4
    with config_context(enable_metadata_routing=True):
        with pytest.warns(cpopda.GuaranteeWarning, match="come in groups"):
            ConformalRegressor(Ridge(), cv=GroupKFold(2)).fit(FEATURES, TARGET, groups=groups)
        prefit = ConformalRegressor(Ridge().fit(FEATURES, TARGET), prefit=True)
        pipeline = clone(make_pipeline(prefit.set_fit_request(strata=True)))
        assert len(pipeline.fit(FEATURES, TARGET, strata=groups)[-1].calibration_.strata) == 4


@pytest.mark.parametrize("cv", [None, 3])
def test_groups_under_an_alias_are_never_split_at_random(cv):
    with config_context(enable_metadata_routing=True):
        splitter = GroupKFold(2).set_split_request(groups="patient")
        search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=splitter)
        for inner in (search, make_pipeline(StandardScaler(), search)):
            with pytest.raises(ValueError, match="not exchangeable"):
                ConformalRegressor(inner, cv=cv).fit(FEATURES, TARGET, patient=Y)
        with pytest.warns(cpopda.GuaranteeWarning):
            model = ConformalRegressor(Ridge(), cv=splitter).fit(FEATURES, TARGET, patient=Y)
    assert [doubt.code for doubt in model.calibration_.doubts] == ["grouped_folds"]


def test_no_seed_follows_numpys_global_one():
    state, found = np.random.get_state(), []  # noqa: NPY002
    for seed in (0, 0, 1):
        np.random.seed(seed)  # noqa: NPY002
        found.append(ConformalRegressor(Ridge()).fit(FEATURES, TARGET).calibration_rows_.tolist())
    np.random.set_state(state)  # noqa: NPY002
    assert found[0] == found[1] != found[2]


def test_a_subclass_of_a_stratified_splitter_is_doubted():
    class Mine(StratifiedKFold):
        pass

    with pytest.warns(cpopda.GuaranteeWarning):
        model = ConformalClassifier(GaussianNB(), cv=Mine(3)).fit(X, Y)
    assert [doubt.code for doubt in model.calibration_.doubts] == ["stratified_folds"]


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("name", ["y", "strata", "sample_weight"])
def test_an_index_in_another_order_is_paired_by_position_and_doubted(name, cv):
    frame, adapter = pd.DataFrame(FEATURES), ConformalRegressor(Ridge(), cv=cv, random_state=0)
    given = {"y": TARGET, "strata": Y % 2, "sample_weight": 1.0 + Y}
    turned = given | {name: pd.Series(given[name], frame.index[::-1])}
    expected = clone(adapter).fit(frame, **given)
    with pytest.warns(cpopda.GuaranteeWarning, match=f"X and {name} have the same index"):
        model = clone(adapter).fit(frame, **turned)
    sets = model.predict_set(frame, strata=Y % 2)
    assert (sets == expected.predict_set(frame, strata=Y % 2)).all()
    for result in filter(None, [model.calibration_, model.distribution_]):
        assert [doubt.code for doubt in result.doubts] == ["row_order"]
    if name != "sample_weight":
        with pytest.warns(cpopda.GuaranteeWarning, match="same index"):
            result = expected.evaluate(frame, turned["y"], strata=turned["strata"])
        assert [doubt.code for doubt in result.doubts] == ["row_order"]
    if name == "strata":
        with pytest.warns(cpopda.GuaranteeWarning, match="same index"):
            expected.predict_set(frame, strata=turned["strata"])


def test_groups_above_two_to_the_63_stay_apart():
    groups = [2**63 + 1, 2**63 + 2, -1, -1] * 50
    model = ConformalRegressor(Ridge(), alpha=0.3, random_state=0)
    assert set(model.fit(FEATURES, TARGET, strata=groups).calibration_.strata) == set(groups)


def test_strata_give_the_sets_of_calibrate():
    groups = pd.Series(np.where(X[:, 4] > 0, "up", "down"), index=np.arange(200)[::-1])
    for own, given in [("class", None), (groups, None), (None, groups), (None, groups.tolist())]:
        model = ConformalClassifier(GaussianNB(), alpha=0.2, strata=own, random_state=0)
        aside, p = model.fit(X, WORDS, strata=given).calibration_rows_, model.predict_proba(X)
        old, new = ("class", None) if isinstance(own, str) else (groups.iloc[aside], groups)
        options = {"score": "lac", "classes": model.classes_, "strata": old}
        by_hand = cpopda.calibrate(p[aside], WORDS[aside], **options)
        assert model.predict_labels(X, strata=new) == by_hand.predict_labels(p, 0.2, strata=new)
        expected = by_hand.evaluate(p, WORDS, 0.2, strata=new)
        assert model.evaluate(X, WORDS, strata=new).to_dict() == expected.to_dict()
    assert model.predict_labels(X[:0], strata=[]) == []
    with pytest.raises(ValueError, match="needs each new row's group"):
        model.predict_set(X)


def test_several_labels_in_a_row_point_to_recall_control():
    with pytest.raises(ValueError, match="control_recall"):
        ConformalClassifier(GaussianNB()).fit(X, X > 0)


def test_an_overfitted_model_covers_exactly():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(250):
        x, y = rng.normal(size=(40, 1)), rng.normal(size=40)
        model = ConformalRegressor(DecisionTreeRegressor(), calibration_size=9, random_state=rng)
        low, high = model.fit(x[1:], y[1:]).predict_set(x[:1], 0.2)[0]
        hits += low <= y[0] <= high
    assert_rate(hits, 250, 0.8)


def test_a_randomised_score_draws_fresh_noise_for_each_call():
    score = cpopda.APS(randomized=True)
    model = ConformalClassifier(GaussianNB(), nonconformity=score, random_state=0).fit(X, Y)
    assert (model.predict_set(X) != model.predict_set(X)).any()
    assert (model.predict_set(X, rng=1) == model.predict_set(X, rng=1)).all()


@pytest.mark.parametrize(
    ("adapter", "params", "message"),
    [
        (ConformalClassifier(GaussianNB(), alpha=10), {}, "use 0.1"),
        (ConformalClassifier(GaussianNB(), calibration_size=200), {}, "from 1 to 199"),
        (ConformalClassifier(GaussianNB(), calibration_size=1.0), {}, "between 0 and 1"),
        (ConformalClassifier(GaussianNB(), nonconformity="cqr"), {}, "ConformalRegressor"),
        (ConformalRegressor(Ridge(), nonconformity="lac"), {}, "ConformalClassifier"),
        (ConformalRegressor(Ridge(), bounds=(0, 1)), {}, "outside bounds"),
        (ConformalClassifier(GaussianNB(), strata="classes"), {}, 'must be "class"'),
        (ConformalClassifier(GaussianNB()), {"strata": Y[1:]}, "not 199 values"),
        (ConformalClassifier(GaussianNB(), strata="class"), {"strata": Y}, "Leave out one"),
        (ConformalClassifier(GaussianNB(), cv=3), {"groups": Y}, "not exchangeable"),
        (ConformalClassifier(SVC()), {}, "no predict_proba"),
        (ConformalClassifier(Ridge()), {}, "no classes_"),
        (ConformalClassifier(SVC(kernel="precomputed")), {}, "prefit=True"),
        (ConformalClassifier(GaussianNB()), {"groups": Y}, "not exchangeable"),
        (ConformalClassifier(make_pipeline(GaussianNB())), {"a__groups": Y}, "not exchangeable"),
        (ConformalClassifier(GaussianNB(), classes=[0, 1]), {}, "label 2. Add it"),
        (ConformalClassifier(GaussianNB(), prefit=True), {}, "not fitted"),
        (ConformalClassifier(GaussianNB().fit(X, WORDS), prefit=True), {}, "Code them alike"),
    ],
)
def test_bad_settings_are_refused(adapter, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        adapter.fit(X, Y, **params)
    with pytest.raises(NotFittedError):
        adapter.predict_set(X)


WITHOUT_EXTRAS = """
import sys
import cpopda
assert not {"sklearn", "optuna"} & set(sys.modules) and "ConformalClassifier" in dir(cpopda)
for name in [name for name in sys.modules if name.startswith("cpopda")]:
    del sys.modules[name]
sys.modules["sklearn"] = sys.modules["optuna"] = None
import cpopda
from cpopda import *
assert all(hasattr(cpopda, name) for name in dir(cpopda)) and not hasattr(cpopda, "Conformal")
size_scorer(100, 0.1, score="lac")
for use in (
    lambda: cpopda.ConformalRegressor,
    lambda: size_objective(print, [], [], 100, 0.1, score="lac"),
    lambda: plan_split(None, [], [], 100, 0.1, score="lac"),
):
    try:
        use()
    except ImportError as error:
        print(error)
"""


def test_scikit_learn_and_optuna_are_optional():
    command = [sys.executable, "-c", WITHOUT_EXTRAS]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.count("'sklearn' extra") == 3, done.stderr
