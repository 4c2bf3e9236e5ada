"""Imports run one way, and importing is light and changes nothing."""

import ast
import importlib.util
import subprocess
import sys

import pytest
import reference as api
from helpers import ROOT

MODULES = sorted(path for path in (ROOT / "cpopda").rglob("*.py") if path.name[0] != "_")
CORE = {"base", "bands", "plots"}
# Each part, and the others that it may import.
ALLOWED = {
    "base": set(),
    "plots": {"base"},
    "bands": {"base", "plots"},
    "tuning": CORE,
    "conformal": CORE,
    "io": {"base", "tuning"},
    "datasets": {"base", "tuning", "io"},
    "compat": CORE | {"tuning"},
    "selection": CORE | {"tuning", "conformal", "io"},
    "cli": CORE | {"tuning", "conformal", "io", "datasets"},
}


def imports(nodes, package):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_imports_run_one_way(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    tree, package, part = ast.parse(path.read_text("utf-8")), ".".join(parts[:-1]), parts[1]
    everywhere, at_top = set(imports(ast.walk(tree), package)), set(imports(tree.body, package))
    ours = {name.split(".")[1] for name in everywhere if name.startswith("cpopda.")}
    assert ours - {part} <= ALLOWED[part]
    assert part in ("plots", "compat") or not any(x.startswith("cpopda.plots") for x in at_top)
    others = {name.split(".")[0] for name in everywhere} - sys.stdlib_module_names - {"cpopda"}
    assert not others & {"nbdev", "fastcore", "opda", "mapie", "crepes"}
    if part == "bands":  # matplotlib appears only in annotations
        assert others <= {"numpy", "scipy", "matplotlib"}


def test_no_module_has_the_name_of_a_public_function():
    assert not {path.stem for path in MODULES} & set(api.public())


LIGHT = """
import random, sys, warnings
import numpy as np, scipy.special  # these two add warning filters of their own
def state():
    return warnings.filters[:], random.getstate(), np.random.get_state()[1].tolist(), np.geterr()
before = state()
import cpopda
heavy = {"matplotlib", "pandas", "sklearn", "scipy.stats", "optuna", "tqdm", "pooch"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
assert state() == before
cpopda.datasets.load_mnist_search  # needs no import of its own

import matplotlib
matplotlib.use("agg")
settings = dict(matplotlib.rcParams)
str(cpopda.compare({"a": range(9), "b": range(9)}))
cpopda.tuning_curve(range(9)).plot()
assert dict(matplotlib.rcParams) == settings and state()[1:] == before[1:]
"""


def test_import_is_light_and_changes_no_global_state():
    done = subprocess.run([sys.executable, "-c", LIGHT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
