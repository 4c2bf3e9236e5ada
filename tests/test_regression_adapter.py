"""The regressor's difficulty, quantile models and transforms, and both adapters' options."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, study_file
from pairs import each_pair
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, LinearRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.tree import DecisionTreeRegressor

import cpopda
from cpopda import ConformalClassifier, ConformalRegressor, GuaranteeWarning

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 1, (3000, 2))
Y = 5 + X[:, 1] + (0.05 + X[:, 0] ** 2) * RNG.normal(size=3000)
LABELS = (X[:, 0] + RNG.normal(0, 0.2, 3000) > 0.5).astype(int)
GROUPS = np.where(X[:, 1] > 0.5, "up", "down")
OLD, NEW, OTHER = slice(160), slice(1000, 1100), slice(2000, None)
LINE = LinearRegression().fit(X[OTHER], Y[OTHER])


def quantiles():
    return [DummyRegressor(strategy="quantile", quantile=q) for q in (0.05, 0.95)]


def width(model, X):
    return np.ptp(model.predict_set(X), axis=1).mean()


def assert_covers_its_own_rows(model, y, strata=None):
    """A split covers the conformal rank of its calibration rows. Folds come near it."""
    rows, alpha = model.calibration_rows_, model.alpha
    n, groups = len(rows), None if strata is None or isinstance(strata, str) else strata[rows]
    hits = round(n * model.evaluate(X[rows], y[rows], strata=groups).coverage)
    if model.cv is None:
        rank = np.ceil((n + 1) * (1 - alpha) - 1e-9)
        assert rank <= hits <= rank + 2 * (strata is not None)
    else:
        assert n == 160 and abs(hits / n - (1 - alpha)) < 0.08


SHARED = {"alpha": [0.2], "calibration_size": [60], "random_state": [1], "cv": [2], "n_jobs": [1]}


@each_pair(
    ConformalRegressor,
    {("cv", "prefit"): "cannot be prefit", ("nonconformity=cqr", "difficulty"): "Leave out"},
    nonconformity=["normalized", "cqr"],
    bounds=[(2, 9)],
    clip=[False],
    prefit=[True],
    difficulty=["auto", DecisionTreeRegressor(max_depth=1).fit(X, abs(Y - LINE.predict(X)))],
    target_transform=["log", "log1p"],
    **SHARED,
)
def test_regressor(options):
    estimator = quantiles() if options.get("nonconformity") == "cqr" else [BayesianRidge()]
    if "prefit" in options:
        estimator = [model.fit(X[OTHER], Y[OTHER]) for model in estimator]
    estimator = estimator if len(estimator) == 2 else estimator[0]
    model = ConformalRegressor(estimator, **{"random_state": 0} | options).fit(X[OLD], Y[OLD])
    assert_covers_its_own_rows(model, Y)
    assert abs(model.predict(X[NEW]) - 5.5).max() < 1.2  # in the target's own units
    if model.distribution_ is not None:
        rows = model.calibration_rows_
        ranks = np.sort(model.predict_cdf(X[rows], Y[rows])) * (len(rows) + 1)
        assert np.allclose(ranks, np.arange(len(rows)) + 1.5)
        below = (Y[rows] <= model.predict_quantile(X[rows], 0.75)).sum()
        assert below == np.ceil(0.75 * (len(rows) + 1))


@pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
@each_pair(
    ConformalClassifier,
    {("cv", "prefit"): "cannot be prefit"},
    nonconformity=[cpopda.LAC(nonempty=False)],
    classes=[[2, 1, 0]],
    prefit=[True],
    strata=[GROUPS[OLD], "class"],
    **SHARED,
)
def test_classifier(options):
    estimator = GaussianNB().fit(X[OTHER], LABELS[OTHER])
    model = ConformalClassifier(estimator, **{"random_state": 0} | options).fit(X[OLD], LABELS[OLD])
    assert_covers_its_own_rows(model, LABELS, options.get("strata"))
    assert model.classes_.tolist() == sorted(options.get("classes", [0, 1]))


def check_method(method, options):
    """An adapter's method gives what its calibration gives for the same predictions."""
    groups = GROUPS[:600] if "strata" in options else None
    labels = ConformalClassifier(GaussianNB(), nonconformity=cpopda.APS(randomized=True))
    for adapter, y in [(labels, LABELS), (ConformalRegressor(Ridge()), Y)]:
        if not hasattr(adapter, method):
            continue
        model = adapter.set_params(random_state=0).fit(X[:600], y[:600], strata=groups)
        predictions = getattr(model, "predict_proba", model.predict)(X[NEW])
        given, answers = {"rng": 0} | options, [y[NEW]] * (method == "evaluate")
        found = getattr(model, method)(X[NEW], *answers, **given)
        expected = getattr(model.calibration_, method)(
            predictions, *answers, **{"alpha": 0.1} | given
        )
        np.testing.assert_equal(*(x.to_dict() if answers else x for x in (found, expected)))


USES = {"alpha": [0.3], "strata": [GROUPS[NEW]], "rng": [5]}
test_predict_set = each_pair(ConformalRegressor.predict_set, **USES)(
    partial(check_method, "predict_set")
)
test_predict_labels = each_pair(ConformalClassifier.predict_labels, **USES)(
    partial(check_method, "predict_labels")
)
test_evaluate = each_pair(ConformalRegressor.evaluate, confidence=[0.999], **USES)(
    partial(check_method, "evaluate")
)


class Spy(RegressorMixin, BaseEstimator):
    """Record the rows, numbered in X's only column, of every fit. Know their answers exactly."""

    fits = ()

    def fit(self, X, y, sample_weight=None):
        Spy.fits += ((X[:, 0], y, sample_weight),)
        self.known_ = dict(zip(X[:, 0], y, strict=True))
        return self

    def predict(self, X):
        return np.array([self.known_.get(row, 0) for row in X[:, 0]])


def test_difficulty_learns_from_out_of_fold_residuals_of_the_training_rows(monkeypatch):
    monkeypatch.setattr(Spy, "fits", ())
    rows = np.arange(100)
    model = ConformalRegressor(Spy(), difficulty=Spy())
    model.fit(rows[:, None], np.full(100, 3.0), sample_weight=rows)
    training = set(rows) - set(model.calibration_rows_)
    *fits, (seen, residuals, _) = Spy.fits
    assert [len(x) for x, _, _ in fits] == [75, 50, 50, 50]
    assert all(set(x) <= training and (x == weights).all() for x, _, weights in fits)
    assert set(seen) == training and (residuals == 3).all()  # in the sample they would be 0


@pytest.mark.parametrize("prefit", [False, True])
def test_the_calibration_rows_cannot_affect_the_difficulty(prefit):
    adapter = ConformalRegressor(LINE, difficulty="auto", prefit=prefit, random_state=0)
    first, y = clone(adapter).fit(X[OLD], Y[OLD]), Y[OLD].copy()
    y[first.calibration_rows_] *= -7
    second = clone(adapter).fit(X[OLD], y)
    assert len(first.calibration_rows_) == 40
    assert (first.estimator_.predict(X[NEW]) == second.estimator_.predict(X[NEW])).all()


TREE = DecisionTreeRegressor(random_state=0)  # it memorises its training rows


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (TREE, {"difficulty": "auto"}),
        (TREE, {"difficulty": TREE}),
        ([Ridge(), TREE], {"nonconformity": "cqr"}),
    ],
)
@pytest.mark.filterwarnings("ignore:The low quantile")
def test_coverage_is_exact_where_the_options_meet(estimator, options, grouped):
    """Each of five rows takes its turn as the new one, beside four that calibrate."""
    shared = {"target_transform": "log", "bounds": (1, 9), "calibration_size": 4 + 3 * grouped}
    adapter = ConformalRegressor(estimator, random_state=0, **shared, **options)
    peers, hits = clone(adapter).fit(X[:40], Y[:40]).calibration_rows_[:4], 0
    strata, own = (np.isin(np.arange(40), peers), [True]) if grouped else (None, None)
    for new in [*peers, 40]:
        old = np.where(np.arange(40) == new, 40, np.arange(40))
        model = clone(adapter).fit(X[old], Y[old], strata=strata, sample_weight=X[:40, 1])
        low, high = model.predict_set(X[[new]], 0.4, strata=own)[0]
        hits += low <= Y[new] <= high
    assert hits == 3


def test_cross_validation_with_a_difficulty_a_transform_and_strata_is_cv_plus():
    model = ConformalRegressor(Ridge(), difficulty=TREE, target_transform="log", cv=3)
    model.set_params(random_state=0).fit(X[OLD], Y[OLD], strata=GROUPS[OLD])
    ends = []
    for row in np.flatnonzero(GROUPS[OLD] == "up"):
        fold = model.estimators_[model.calibration_.folds[row]]
        (centre, scale), (new, new_scale) = fold.predict(X[[row, 1000]])
        score = abs(np.log(Y[row] / centre)) * centre / scale
        ends.append(new * np.exp(np.array([-1, 1]) * score * new_scale / new))
    (lows, highs), rank = np.sort(ends, axis=0).T, -(-9 * (len(ends) + 1) // 10)
    assert np.allclose(model.predict_set(X[[1000]], strata=["up"]), [lows[-rank], highs[rank - 1]])


@pytest.mark.parametrize(
    ("noise", "most"), [(0.05 + X[:, 0] ** 2, 0.85), (1, 1.03)], ids=["uneven", "even"]
)
def test_difficulty_narrows_uneven_noise_and_costs_little_otherwise(noise, most):
    y = X[:, 1] + noise * np.random.default_rng(1).normal(size=3000)
    plain = ConformalRegressor(Ridge(), calibration_size=0.5, random_state=0).fit(X, y)
    auto = clone(plain).set_params(difficulty="auto").fit(X, y)
    assert width(auto, X) < most * width(plain, X)
    assert (auto.predict(X) == plain.predict(X)).all()


def test_housing_with_its_categories_and_gaps():
    """Many rows calibrate, so that the luck of a threshold does not decide the comparison."""
    frame = pd.read_csv(study_file("housing.csv")).sample(12_000, random_state=0)
    y = frame.pop("median_house_value").to_numpy()
    encoder = OneHotEncoder(handle_unknown="ignore"), ["ocean_proximity"]
    steps = make_column_transformer(encoder, remainder="passthrough")
    pipeline = make_pipeline(steps, HistGradientBoostingRegressor(max_iter=50))
    plain = ConformalRegressor(pipeline, calibration_size=9000, random_state=0).fit(frame, y)
    auto = clone(plain).set_params(difficulty="auto").fit(frame, y)
    frame, y = frame.iloc[auto.calibration_rows_], y[auto.calibration_rows_]
    assert frame.isna().any(axis=None) and width(auto, frame) < 0.9 * width(plain, frame)
    fifths = pd.qcut(auto.predict(frame), 5, labels=False)
    assert min(auto.evaluate(frame, y, strata=fifths).coverage_by.values()) > 0.85


def kinds_of_input():
    """Yield models and inputs, in each of which only one category is noisy."""
    town = np.where(X[:600, 0] > 0.5, "noisy", "calm")
    gaps = pd.array(np.where(X[:600, 1] > 0.9, None, 1), "Int64")
    frame = pd.DataFrame({"town": town, "rooms": gaps}, index=np.arange(600)[::-1] // 2)
    steps = make_column_transformer((OneHotEncoder(), ["town"]), (SimpleImputer(), ["rooms"]))
    yield make_pipeline(steps, Ridge()), frame
    yield HistGradientBoostingRegressor(max_iter=2), frame.astype({"town": "category"})
    yield make_pipeline(CountVectorizer(), Ridge()), town.tolist()
    yield Ridge(), sparse.csr_matrix(town[:, None] == ["noisy", "calm"], dtype=float)
    yield DummyRegressor(), [[name, None] for name in town.tolist()]


@pytest.mark.parametrize(("estimator", "rows"), list(kinds_of_input()))
def test_difficulty_reads_every_kind_of_input(estimator, rows):
    noisy = X[:600, 0] > 0.5
    y = np.where(noisy, 10, 1) * np.random.default_rng(0).normal(size=600)
    model = ConformalRegressor(estimator, difficulty="auto", random_state=0).fit(rows, y)
    widths = np.ptp(pickle.loads(pickle.dumps(model)).predict_set(rows), axis=1)
    aside = np.isin(np.arange(600), model.calibration_rows_)
    assert widths[aside & noisy].mean() > 4 * widths[aside & ~noisy].mean()


def test_a_target_encoder_does_not_leak_the_answers_into_the_difficulty():
    ids = np.random.default_rng(0).integers(1000, size=(3000, 1))
    pipeline = make_pipeline(TargetEncoder(target_type="continuous"), Ridge())
    plain = ConformalRegressor(pipeline, calibration_size=0.5, random_state=0).fit(ids, Y)
    auto = clone(plain).set_params(difficulty="auto").fit(ids, Y)
    assert width(auto, ids) < 1.1 * width(plain, ids)


def test_difficulty_ignores_a_dropped_column_and_refuses_reordered_ones():
    frame = pd.DataFrame({"a": X[OLD, 0], "b": X[OLD, 1], "leak": Y[OLD]})
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["a", "b"])), Ridge())
    model = ConformalRegressor(pipeline, difficulty="auto").fit(frame, Y[OLD])
    assert (model.predict_set(frame) == model.predict_set(frame[["b", "a"]])).all()
    model = ConformalRegressor(DummyRegressor(), difficulty="auto").fit(frame, Y[OLD])
    with pytest.raises(ValueError, match="columns of fit, in order"):
        model.predict_set(frame[["b", "a", "leak"]])


@pytest.mark.parametrize("transform", [None, "log", "log1p"])
@pytest.mark.parametrize(
    "difficulty", [None, "auto", DummyRegressor(strategy="constant", constant=-1)]
)
def test_a_constant_target_and_a_negative_learned_scale(difficulty, transform):
    model = ConformalRegressor(Ridge(), difficulty=difficulty, target_transform=transform)
    model.fit(X[OLD], np.full(160, 5.0))
    for low, high in (model.predict_set(X[:1])[0], model.predict_quantile(X[:1], [0.1, 0.9])[0]):
        assert low <= 5 <= high and high - low < 1e-9


@pytest.mark.parametrize(
    ("transform", "to", "back"), [("log", np.log, np.exp), ("log1p", np.log1p, np.expm1)]
)
@pytest.mark.parametrize(
    "options", [{}, {"difficulty": Ridge()}, {"cv": 3}, {"nonconformity": "normalized"}]
)
def test_a_transform_gives_the_intervals_of_the_logarithms(transform, to, back, options, tmp_path):
    y = np.exp(3 * Y - 15)
    by_hand = ConformalRegressor(BayesianRidge(), random_state=0, **options)
    model = clone(by_hand).set_params(target_transform=transform).fit(X[OLD], y[OLD])
    by_hand.fit(X[OLD], to(y[OLD]))
    ends = model.predict_set(X[NEW])
    assert np.allclose(ends, back(by_hand.predict_set(X[NEW]))) and (ends > back(-np.inf)).all()
    assert np.allclose(model.predict(X[NEW]), back(by_hand.predict(X[NEW])))
    assert model.evaluate(X[NEW], y[NEW]).mean_size == pytest.approx(np.ptp(ends, axis=1).mean())
    if "cv" not in options:
        assert (model.predict_cdf(X[NEW], y[NEW]) == by_hand.predict_cdf(X[NEW], to(y[NEW]))).all()
        assert not model.predict_cdf(X[NEW], [[-5, back(-np.inf)]]).any()
        model.calibration_.save(tmp_path / "c.json")
        loaded = cpopda.load_calibration(tmp_path / "c.json")
        assert (loaded.predict_set(model.estimator_.predict(X[NEW]), 0.1) == ends).all()


def test_too_few_rows_on_a_log_scale_give_every_positive_number():
    model = ConformalRegressor(Ridge(), target_transform="log").fit(X[:12], Y[:12])
    with pytest.warns(GuaranteeWarning, match="At least 9"):
        assert model.predict_set(X[:1]).tolist() == [[0, np.inf]]
    with pytest.warns(GuaranteeWarning, match="unbounded"):
        assert model.predict_quantile(X[:1], [0.1, 0.9]).tolist() == [[0, np.inf]]


def test_a_saved_log_scale_loads_for_good():
    """The targets were 1/2, 1, 2 and 4 times their predictions."""
    loaded = cpopda.load_calibration(DATA / "calibrations" / "version_2_log_scale.json")
    assert np.allclose(loaded.predict_set([100], 0.2), [[25, 400]])


def test_a_prefit_model_of_the_logarithms_is_noticed():
    logs = FrozenEstimator(LinearRegression().fit(X, np.log(Y)))
    with pytest.warns(GuaranteeWarning, match="predict the logarithm"):
        ConformalRegressor(logs, target_transform="log").fit(X[OLD], Y[OLD])


def test_two_quantile_models_fitted_or_not_and_crossed():
    model = ConformalRegressor(tuple(quantiles()), nonconformity="cqr", random_state=0)
    rows = model.fit(X[OLD], Y[OLD], sample_weight=np.ones(160)).calibration_rows_
    low, high = model.estimator_.models
    ends = np.column_stack([low.predict(X), high.predict(X)])
    expected = cpopda.calibrate(ends[rows], Y[rows], score="cqr").predict_set(ends, 0.1)
    frozen = ConformalRegressor([*map(FrozenEstimator, (low, high))], nonconformity="cqr")
    for adapter in (model, clone(frozen).fit(X[rows], Y[rows])):
        assert (adapter.predict_set(X) == expected).all()
    with pytest.warns(GuaranteeWarning, match="low quantile is above the high"):
        crossed = ConformalRegressor([high, low], nonconformity="cqr", prefit=True)
        assert_covers_its_own_rows(crossed.fit(X[OLD], Y[OLD]), Y)


def test_distributions_by_group_and_where_there_is_none():
    model = ConformalRegressor(Ridge(), random_state=0).fit(X, Y, strata=GROUPS)
    rows, predictions = model.calibration_rows_, model.predict(X)
    by_hand = cpopda.predictive_distribution(predictions[rows], Y[rows], strata=GROUPS[rows])
    assert (
        model.predict_cdf(X, 6, strata=GROUPS) == by_hand.cdf(predictions, 6, strata=GROUPS)
    ).all()
    assert model.predict_quantile(X[:0], 0.9, strata=[]).shape == (0,)
    with pytest.raises(ValueError, match="without cv"):
        model.set_params(cv=2).fit(X, Y).predict_cdf(X, 6)


@pytest.mark.parametrize(
    ("estimator", "options", "y", "message"),
    [
        (Ridge(), {}, X, "calibrate_outputs"),
        (Ridge(), {"target_transform": "log"}, Y.clip(max=5) - 5, "needs values above 0"),
        (Ridge(), {"target_transform": "log"}, np.append(Y[1:], 0), r"y\[2999\] is 0.0.*log1p"),
        (Ridge(), {"target_transform": "log1p"}, -Y, "above -1"),
        (Ridge(), {"target_transform": "sqrt"}, Y, "must be one of 'log', 'log1p'"),
        (Ridge(), {"target_transform": "log", "nonconformity": cpopda.Lp(2)}, Y, "'absolute'"),
        (Ridge().fit(X, -Y), {"target_transform": "log", "prefit": True}, Y, r"predictions\[0\]"),
        (Ridge(), {"difficulty": True}, Y, "'auto'"),
        (Ridge(), {"difficulty": "auto", "calibration_size": 2998}, Y, "2 training rows"),
        (LINE, {"difficulty": Ridge(), "prefit": True}, Y, "difficulty must be fitted"),
        (LINE, {"difficulty": Ridge().fit(X, -Y), "prefit": True}, Y, "must be positive"),
        (quantiles(), {}, Y, "with 'absolute'"),
        ([Ridge()] * 3, {"nonconformity": "cqr"}, Y, "This has 3"),
        ([FrozenEstimator(LINE), Ridge()], {"nonconformity": "cqr"}, Y, "not fitted"),
        (Ridge(), {"nonconformity": "cqr"}, Y, r"\[low, high\]"),
    ],
)
def test_bad_input_is_named(estimator, options, y, message):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        ConformalRegressor(estimator, **options).fit(X, y)
    assert not any(word in str(caught.value) for word in ("classes", "p=1.0", "CQR()", "draws"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_stored_regressors_with_several_models_give_their_old_intervals():
    stored = pickle.loads((DATA / "pickles" / "format_3_regression.pickle").read_bytes())
    for model, ends in stored:
        np.testing.assert_allclose(model.predict_set([[0.2, 0.9]]), ends)
    assert len(stored) == 2 and np.isfinite(stored[0][0].predict_quantile([[0.2, 0.9]], 0.9))
