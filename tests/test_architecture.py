"""Imports run one way, and importing is light and changes nothing."""

import ast
import graphlib
import importlib.util
import re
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


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for annotations, count too."""
    needs = {}
    for path in MODULES:
        name, nodes = module_name(path), ast.walk(ast.parse(path.read_text("utf-8")))
        found = set(imports(nodes, name.rpartition(".")[0]))
        needs[name] = found | {each.rpartition(".")[0] for each in found}
    assert set(graphlib.TopologicalSorter(needs).static_order()) > set(needs)


def private_uses(source):
    """Yield each private attribute, import or keyword that a module uses but does not define."""
    nodes, own = list(ast.walk(ast.parse(source))), {"_asdict", "_fields", "_make", "_replace"}
    used = []
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            own.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own.add(node.id)
        elif isinstance(node, ast.Attribute):
            if ast.unparse(node.value) not in ("self", "cls", "super()"):
                used.append(node.attr)
            elif isinstance(node.ctx, ast.Store):
                own.add(node.attr)
        elif isinstance(node, ast.alias | ast.keyword):
            used.append(getattr(node, "name", None) or getattr(node, "arg", None) or "")
    return [name for name in used if re.match("_[^_]", name) and name not in own]


def test_modules_keep_out_of_each_others_private_members():
    assert private_uses("from a import _b\nx._c(_d=self._e)\ndef _f(): y._f") == ["_b", "_c", "_d"]
    uses = [f"{x.stem}: {name}" for x in MODULES for name in private_uses(x.read_text("utf-8"))]
    assert len(uses) < 20, uses


@pytest.mark.parametrize("path", MODULES, ids=module_name)
def test_a_notebook_has_the_path_of_its_module(path):
    notebook = re.search(r"File to edit: \S*?nbs/(\S+)\.ipynb", path.read_text("utf-8"))[1]
    assert "cpopda." + re.sub(r"\b\d+_", "", notebook).replace("/", ".") == module_name(path)


def test_no_module_has_the_name_of_a_public_function():
    assert not {path.stem for path in MODULES} & set(api.public())


LIGHT = """
import random, sys, warnings
import numpy as np, scipy.special  # these two add warning filters of their own
def state():
    return warnings.filters[:], random.getstate(), np.random.get_state()[1].tolist(), np.geterr()
before = state()
import cpopda
heavy = {"matplotlib", "pandas", "sklearn", "scipy.stats", "optuna", "tqdm", "pooch", "chardet"}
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
