"""The same cases of rows, columns and ids that have come apart, through every entry point."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import DATA
from sklearn.linear_model import LinearRegression, LogisticRegression

import cpopda
from cpopda import GuaranteeWarning

pytestmark = pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")
N, RNG = 120, np.random.default_rng(0)
ANIMALS, HUGE = ["bird", "cat", "dog"], [2**63 + 1, 2**63 + 2, -1]
P = pd.DataFrame(RNG.dirichlet([0.3] * 3, N))
NAMED = P.set_axis([f"p_{animal}" for animal in ANIMALS], axis=1)
Y = pd.Series(P.to_numpy().argmax(axis=1))
LABELS, TRUE = np.array(ANIMALS)[Y], pd.DataFrame(np.eye(3, dtype=int)[Y])
GUESS, GROUP = P[0], pd.Series(np.arange(N) % 2)
VALUE, WEIGHT = GUESS + RNG.normal(size=N), 1 + P[1]
LAC, ABSOLUTE = {"score": "lac"}, {"score": "absolute"}
SIZE = {"n_cal": 20, "alpha": 0.2}


def split(table, y, **classes):
    found = cpopda.calibrate(table, y, **LAC, **classes)
    return [
        partial(found.predict_set, alpha=0.1),
        partial(found.predict_labels, alpha=0.1),
        partial(found.evaluate, y=y, alpha=0.1),
        found.p_values,
        partial(cpopda.Monitor(found, 0.1).update, y=y),
    ]


def online(table, y, **classes):
    found = cpopda.OnlineCalibration(0.1, **LAC, **classes)
    found.warm_up(table, y)
    labelled = (found.update, found.warm_up, found.evaluate)
    return [found.predict_set, *(partial(method, y=y) for method in labelled)]


def precision(table, y, **classes):
    found = cpopda.control_precision(table, y, 0.2, rng=0, **classes)
    return [found.accept, partial(cpopda.Monitor(found, 0.2).update, y=y)]


def recall(table, y, **classes):
    return [cpopda.control_recall(table, TRUE.to_numpy(), 0.2).predict_set]


def outputs(table, y, **classes):
    found = cpopda.calibrate_outputs(table, TRUE.to_numpy(), rng=0)
    return [
        partial(found.predict_set, alpha=0.2),
        partial(found.evaluate, y=TRUE.to_numpy(), alpha=0.2),
    ]


def side_by_side(table, y, **classes):
    """Return the calls that take two tables, whose columns must match."""
    truth = TRUE.set_axis(getattr(table, "column_names", table.columns), axis=1)
    return [
        lambda new: cpopda.best_of_curve(truth, ranked_by=new, budgets=[1]),
        lambda new: cpopda.calibrate_outputs(new, truth, rng=0),
        lambda new: cpopda.control_recall(new, truth, 0.2),
    ]


def curve(table, y, **classes):
    cpopda.size_curve(table, y, **LAC, **classes)


def comparison(table, y, **classes):
    cpopda.compare_sizes({"a": P.to_numpy(), "b": table}, y, **SIZE, **LAC, **classes)


def arrow(frame):
    return pytest.importorskip("pyarrow").Table.from_pandas(frame)


@pytest.mark.parametrize("entry", [split, online, precision, recall, outputs, side_by_side])
@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (P, P[[2, 1, 0]], pd.DataFrame),
        (NAMED, NAMED.iloc[:, ::-1], pd.DataFrame),
        (NAMED, NAMED.iloc[:, ::-1], arrow),
        (NAMED, NAMED.iloc[:, ::-1].rename(columns=str.upper), pd.DataFrame),
        (NAMED, P.set_axis(["Dog", "Cat", "Bird"], axis=1), pd.DataFrame),
    ],
    ids=["numbered", "named", "arrow", "capitals", "no prefix"],
)
def test_reordered_columns_are_refused(entry, before, after, kind):
    for call in entry(kind(before), Y):
        call(kind(before))
        with pytest.raises(ValueError, match="Reorder"):
            call(kind(after))


@pytest.mark.parametrize("entry", [split, online, precision, recall])
def test_other_classes_are_refused(entry):
    for call in entry(NAMED, LABELS, classes=ANIMALS):
        with pytest.raises(ValueError, match=r"'ox'.*'p_bird'.*rename"):
            call(P.set_axis(["ox", "owl", "elk"], axis=1))


@pytest.mark.parametrize("entry", [split, online, precision, curve, comparison])
def test_columns_that_contradict_the_classes_are_refused_with_both_orders(entry):
    both, moved = r"\['p_dog', 'p_cat', 'p_bird'\].*\['bird', 'cat', 'dog'\]", NAMED.iloc[:, ::-1]
    with pytest.raises(ValueError, match=both):
        entry(moved, LABELS, classes=ANIMALS)
    for call in entry(P.to_numpy(), LABELS, classes=ANIMALS) or ():
        with pytest.raises(ValueError, match=both):
            call(moved)


def test_the_columns_of_each_fold_and_of_a_distribution_are_checked():
    cross = cpopda.load_calibration(DATA / "calibrations" / "cross_1.json")
    with pytest.raises(ValueError, match="Reorder"):
        cross.predict_set([P, P, P[[2, 1, 0]]], 0.25)
    both = pd.DataFrame({"centre": WEIGHT + GUESS, "scale": WEIGHT})
    found = cpopda.predictive_distribution(both, VALUE, score="normalized")
    for method in (found.cdf, found.quantile):
        with pytest.raises(ValueError, match="Reorder"):
            method(both[["scale", "centre"]], 0.5)


def fitted(name):
    """Return a fresh object whose methods take rows."""
    grouped = {"strata": GROUP, **ABSOLUTE}
    return {
        "split": lambda: cpopda.calibrate(GUESS, VALUE, weights=WEIGHT, **grouped),
        "monitor": lambda: cpopda.Monitor(cpopda.calibrate(GUESS, VALUE, **grouped), 0.1),
        "online": lambda: cpopda.OnlineCalibration(0.1, **ABSOLUTE),
        "distribution": lambda: cpopda.predictive_distribution(GUESS, VALUE, strata=GROUP),
        "outputs": lambda: cpopda.calibrate_outputs(P, TRUE, rng=0),
        "regressor": lambda: cpopda.ConformalRegressor(LinearRegression(), random_state=0),
        "classifier": lambda: cpopda.ConformalClassifier(LogisticRegression(), random_state=0),
    }[name]()


GROUPED = {"y": VALUE, "strata": GROUP}
WEIGHTED = GROUPED | {"weights": WEIGHT}
ROWS = {  # each entry point's first argument, those that are paired with it, and the rest
    "calibrate": (GUESS, WEIGHTED, ABSOLUTE),
    "split.evaluate": (GUESS, WEIGHTED, {"alpha": 0.1}),
    "split.p_values": (GUESS, WEIGHTED, {}),
    "split.predict_set": (GUESS, {"strata": GROUP, "weights": WEIGHT}, {"alpha": 0.1}),
    "monitor.update": (GUESS, GROUPED, {}),
    "online.warm_up": (GUESS, {"y": VALUE}, {}),
    "online.update": (GUESS, {"y": VALUE}, {}),
    "online.predict_set": (GUESS, {"ids": pd.Series(range(N))}, {}),
    "control_precision": (P, {"y": Y}, {"alpha": 0.2}),
    "control_recall": (P, {"labels": TRUE}, {"alpha": 0.2}),
    "predictive_distribution": (GUESS, GROUPED, {}),
    "distribution.cdf": (GUESS, {"x": VALUE, "strata": GROUP}, {}),
    "distribution.quantile": (GUESS, {"strata": GROUP}, {"q": 0.5}),
    "calibrate_outputs": (P, {"y": TRUE}, {}),
    "outputs.evaluate": (P, {"y": TRUE}, {"alpha": 0.2}),
    "size_curve": (GUESS, GROUPED, ABSOLUTE),
    "regressor.fit": (P, {"y": VALUE}, {}),
    "classifier.fit": (P, {"y": Y}, {}),
    # Nothing was released that paired these by position, so they refuse.
    "best_of_curve": (Y // 2, {"problems": GROUP, "ranked_by": VALUE}, {"budgets": [1]}),
    "winner_curve": (GUESS, {"test_scores": VALUE}, {"budgets": [1]}),
}


@pytest.mark.parametrize(("entry", "moved"), [(x, y) for x in ROWS for y in ROWS[x][1]])
def test_the_same_index_in_another_order_is_never_paired_in_silence(entry, moved, recwarn):
    owner, _, name = entry.rpartition(".")
    first, paired, others = ROWS[entry]

    def call(**changed):
        method = getattr(fitted(owner) if owner else cpopda, name)
        return method(first, **paired | changed, **others)

    call()
    assert not any("same index" in str(x.message) for x in recwarn)
    apart = {moved: paired[moved].set_axis(range(N)[::-1])}
    if entry in ("best_of_curve", "winner_curve"):
        with pytest.raises(ValueError, match=f"{moved} have the same index"):
            call(**apart)
        return
    with pytest.warns(GuaranteeWarning, match=f"{moved} have the same index"):
        result = call(**apart)
    if hasattr(result, "doubts"):
        assert "row_order" in [doubt.code for doubt in result.doubts]


def test_groups_classes_and_problems_above_63_bits_stay_apart():
    ids = HUGE * (N // 3)
    calibration = cpopda.calibrate(GUESS, VALUE, strata=ids, **ABSOLUTE)
    distribution = cpopda.predictive_distribution(GUESS, VALUE, strata=ids)
    assert calibration.strata == distribution.strata == dict.fromkeys(HUGE, N // 3)
    small = cpopda.calibrate(GUESS, VALUE, strata=np.arange(N) % 3, **ABSOLUTE)
    expected = small.p_values(GUESS, VALUE, strata=np.arange(N) % 3)
    assert np.array_equal(calibration.p_values(GUESS, VALUE, strata=ids), expected)
    monitor = cpopda.Monitor(calibration, 0.1)
    monitor.update(GUESS, VALUE, strata=ids)
    assert all(str(name) in str(monitor.to_dict()) for name in HUGE)
    labels = [HUGE[index] for index in Y]
    control = cpopda.control_precision(P, labels, 0.2, classes=HUGE, label=HUGE[1], rng=0)
    assert (
        control.accept(P) == cpopda.control_precision(P, Y, 0.2, label=1, rng=0).accept(P)
    ).all()
    assert set(cpopda.best_of_curve(Y // 2, problems=ids, budgets=[1]).problems) == set(HUGE)
