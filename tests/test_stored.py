"""What users stored with any release opens whole. The fixtures are never regenerated."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
import sklearn
import surface
from helpers import DATA
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from sklearn.base import clone

import cpopda

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def stored(name):
    return pickle.loads((DATA / "pickles" / f"{name}.pickle").read_bytes())


def assert_holds(found, expected):
    """Check that nested data still has all that it had, up to rounding."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == (
            pytest.approx(expected, nan_ok=True) if isinstance(expected, float) else expected
        )


@pytest.mark.parametrize("name", ["format_1", "format_1_more", "format_2", "format_3"])
def test_stored_results_open_whole(name):
    for result, contents in stored(name).values():
        found = result.to_dict()
        if isinstance(result, cpopda.Comparison):  # these two are worded afresh from the grades
            assert contents.pop("verdict") and contents.pop("notes") and found["notes"]
            assert all(name in found["verdict"] for name in result.names)
        assert_holds(found, contents)
        assert isinstance(result.plot(), Axes) and str(result)
        plt.close("all")


def test_a_stored_calibration_still_predicts():
    old, results = stored("format_1"), surface.examples()
    for case, rows in [("calibrate_labels", np.eye(10)), ("calibrate_intervals", [0.1, 0.5])]:
        sets = [calibration.predict_set(rows, 0.1) for calibration in (old[case][0], results[case])]
        np.testing.assert_allclose(*sets)


def test_stored_doubts_are_recovered_from_notes():
    old = stored("format_1_more")
    assert "TPE" in old["tpe_trials"][0].doubts[0] and len(old["tpe_trials"][0].doubts) == 2
    assert old["exported_trials"][0].doubts == ()


def test_stored_doubts_keep_their_codes():
    trials, contents = stored("format_3")["doubted_trials"]
    assert [doubt.code for doubt in trials.doubts] == contents["doubt_codes"] != []


# The figures of an evaluation that one row on the threshold can change.
COUNTED = {"coverage", "mean_size", "empty", "full", "p_value", "coverage_by", "by_class"}
COUNTED |= {"coverage_interval", "size_interval"}


@pytest.mark.parametrize("fixture", ["format_1_selection", "format_2_selection"])
def test_stored_adapters_and_scorers_give_their_old_answers(fixture):
    old = stored(fixture)
    X = old["X"]
    for name, (model, expected) in old["adapters"].items():
        y = old["labels" if name.startswith("classifier") else "targets"]
        if name == "regressor_normalized" and int(sklearn.__version__.split(".")[1]) < 9:
            # BayesianRidge's own scales differ from those of scikit-learn 1.9, which was stored.
            centre, scale = model.estimator_.predict(X, return_std=True)
            ends = centre + np.outer([-1, 1], expected["evaluate"]["threshold"] * scale)
            np.testing.assert_allclose(model.predict_set(X), ends.T)
            continue
        refits = [old["unfitted"][name].fit(X, y), clone(model).fit(X, y)]
        # The row that set a threshold lies exactly on it, where the estimator's rounding decides.
        nudged = [model.predict_set(X + step, 0.2) for step in (-1e-9, 1e-9)]
        clear = np.isclose(*nudged, atol=1e-6)
        assert (~clear).sum() <= 3
        for each in (model, copy.deepcopy(model), *refits):
            np.testing.assert_allclose(each.predict_set(X, 0.2)[clear], expected["sets"][clear])
        assert_holds(model.predict(X).tolist(), expected["predict"].tolist())
        found, figures = model.evaluate(X, y).to_dict(), expected["evaluate"]
        assert found.keys() >= figures.keys()
        assert_holds(found, {key: figures[key] for key in figures.keys() - COUNTED})
        for key in ("coverage", "mean_size", "empty", "full"):  # that row may fall either way
            assert found[key] == pytest.approx(figures[key], abs=1.5 / len(y))
    for name, (scorer, model, expected) in old["scorers"].items():
        value = scorer(model, X, old["targets" if name == "lp" else "labels"])
        assert_holds({"name": scorer.name, "value": value}, expected)
    objective, value = old["objective"]
    assert objective(optuna.trial.FixedTrial({"guess": 0.4})) == pytest.approx(value)


def test_a_new_pickle_names_no_module_but_one():
    paths = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            paths.add(f"{module}.{name}")
            return super().find_class(module, name)

    everything = [surface.examples(), stored("format_1_more"), stored("format_1_selection")]
    Spy(io.BytesIO(pickle.dumps(everything))).load()
    assert {path for path in paths if path.startswith("cpopda")} == {"cpopda.base.stored.blank"}


EVERY_KIND = """
import importlib, pkgutil
from cpopda.base.stored import _KINDS, class_of
import cpopda
class_of("Conformal")
known = set(_KINDS)
for module in pkgutil.walk_packages(cpopda.__path__, "cpopda."):
    if not module.name.startswith(("cpopda.cli", "cpopda._")):
        importlib.import_module(module.name)
assert known == set(_KINDS), set(_KINDS) - known
"""


def test_a_fresh_process_finds_every_kind():
    done = subprocess.run([sys.executable, "-c", EVERY_KIND], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


class OwnTrials(cpopda.Trials):
    pass


def test_a_users_subclass_keeps_its_class():
    assert type(pickle.loads(pickle.dumps(OwnTrials([1, 2])))) is OwnTrials
