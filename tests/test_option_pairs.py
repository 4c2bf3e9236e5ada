"""Every public function and method with two options or more has each pair of them tried."""

import importlib
import inspect

import pairs
import reference
from helpers import ROOT

# These only lay a result out. `test_plot_options.py` and `test_promises.py` try them on every kind.
LAYOUTS = {"plot", "to_dict", "to_frame", "to_latex", "to_markdown", "to_text"}


def callables():
    for name, item in reference.public().items():
        # A result's constructor is only for the function that makes it.
        if not inspect.isclass(item) or "Parameters\n" in item.__doc__:
            yield name, item
        for member in reference.members(item) if inspect.isclass(item) else ():
            if inspect.isfunction(method := getattr(item, member)) and member not in LAYOUTS:
                yield f"{name}.{member}", method


def test_no_pair_of_options_goes_untried():
    for path in (ROOT / "tests").glob("test_*.py"):
        if "each_pair" in path.read_text("utf-8"):
            importlib.import_module(path.stem)
    untried = [
        name
        for name, item in callables()
        if item not in pairs.TRIED and len(pairs.options_of(item)) > 1
    ]
    assert not untried, "try these with `each_pair`, from tests/pairs.py"
