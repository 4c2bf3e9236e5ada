"""What several test files need."""

import ast
import json
import multiprocessing
import os
import traceback
from pathlib import Path

import pytest
from scipy import stats

import cpopda

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "tests" / "data"


def reference(name):
    """Load independently computed values."""
    return json.loads((DATA / "reference" / f"{name}.json").read_text())


def assert_rate(hits, runs, rate, *, side="exact"):
    """Judge a simulated frequency by its 99.9% Clopper-Pearson interval.

    `side` is "exact", "at_least" (a conservative guarantee) or "at_most".
    """
    low, high = stats.binomtest(int(hits), int(runs)).proportion_ci(0.999)
    agrees = {"exact": low <= rate <= high, "at_least": rate <= high, "at_most": low <= rate}[side]
    assert agrees, f"{hits}/{runs} gives [{low:.4f}, {high:.4f}]; expected {side} {rate}"


def study_file(name):
    """Return the path of a third-party data file, or skip the test and say why."""
    path = Path(os.environ.get("CPOPDA_DATA", "")) / name
    if not path.is_file():
        assert not os.environ.get("CI"), f"CI must set CPOPDA_DATA to a folder with {name}"
        pytest.skip(f"{name} is absent: set CPOPDA_DATA to the folder that holds it")
    return path


def run_cell(source, names):
    """Run a notebook's cell, and return its last value as Jupyter would show it."""
    *body, last = ast.parse(source).body or [ast.Pass()]
    shows = isinstance(last, ast.Expr)
    exec(compile(ast.Module(body if shows else [*body, last], []), source, "exec"), names)
    value = eval(compile(ast.Expression(last.value), source, "eval"), names) if shows else None
    return getattr(value, "_repr_html_", value.__repr__)()


def fresh_processes():
    """Give each notebook its own process, without paying for the large imports each time."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    large = ["nbdev.test", "matplotlib.pyplot", "scipy.stats", "pandas", "pytest", "hypothesis"]
    context.set_forkserver_preload(large)
    return context


def _report(pipe, function, arguments):
    try:
        function(*arguments)
    except Exception:
        pipe.send(traceback.format_exc())
    else:
        pipe.send("")


def in_fresh_process(function, *arguments):
    """Call a function in a process of its own, and fail with its traceback if it raises."""
    context = fresh_processes()
    ours, theirs = context.Pipe()
    process = context.Process(target=_report, args=(theirs, function, arguments))
    process.start()
    theirs.close()
    failure = ours.recv()
    process.join()
    assert not failure, failure


class Margin(cpopda.LabelScore):
    """A user's own score. A stored fixture names it, so it must stay here."""

    def __init__(self, scale=2.0):
        self.scale = scale

    def label_scores(self, probabilities, noise):
        return self.scale * (probabilities.max(axis=1, keepdims=True) - probabilities)


def build_constant(trial):
    """A user's `build` for `size_objective`. A stored fixture names it, so it must stay here."""
    from sklearn.dummy import DummyRegressor

    return DummyRegressor(strategy="constant", constant=trial.suggest_float("guess", 0, 1))
