"""What is released keeps working, and all of it is documented."""

import inspect
import json
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
import readme
import reference
import surface
from helpers import ROOT
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

import cpopda
from cpopda.base.results import Result


@pytest.fixture(scope="module")
def results():
    return surface.examples()


def test_no_name_argument_flag_or_key_disappears():
    recorded, found = set(json.loads(surface.RECORD.read_text("utf-8"))), surface.surface()
    assert not recorded - found, "these were released, and must stay"
    for line in found - recorded:  # a new argument must be optional, or old calls would break
        assert "=" in line or line.split("(")[0] not in recorded, line
    assert not found - recorded, "record these with `python tools/surface.py`"


def test_results_have_one_shape(results):
    kinds = {x for x in reference.public().values() if inspect.isclass(x) and issubclass(x, Result)}
    unnamed = type(results["cross_calibration"])  # only an adapter's `calibration_` is one
    assert {type(result) for result in results.values()} == kinds | {unnamed}
    for result in results.values():
        text = json.dumps(result.to_dict())
        assert json.dumps(pickle.loads(pickle.dumps(result)).to_dict()) == text
        assert "<table>" in result._repr_html_() and "array(" not in str(result)
        assert len(result.to_frame()) and "|--" in result.to_markdown()
        assert r"\toprule" in result.to_latex() and isinstance(result.doubts, tuple)
        assert max(map(len, str(result).splitlines())) <= 100
        ax = result.plot()
        assert isinstance(ax, Axes)
        assert any(panel.get_xlabel() for panel in ax.get_shared_x_axes().get_siblings(ax))
        assert ax.get_ylabel() or not len(ax.get_yticks())  # one interval needs no second axis
        assert result.plot(ax=ax) is ax
        ax.figure.canvas.draw()
        plt.close(ax.figure)
        if isinstance(result, cpopda.OnlineCalibration | cpopda.Monitor):  # these follow a stream
            continue
        with pytest.raises(FrozenInstanceError):
            result.extra = 1
        arrays = [value for value in vars(result).values() if isinstance(value, np.ndarray)]
        assert not any(array.flags.writeable for array in arrays)


def test_every_public_name_has_an_entry_and_an_example():
    text = "".join(reference.pages().values())
    for name, item in reference.public().items():
        assert f"## `{name}`" in text and ">>> " in item.__doc__, name
        for member, value in reference.members(item).items() if inspect.isclass(item) else ():
            assert inspect.getdoc(value) or member in item.__doc__, f"{name}.{member}"


def test_readme_is_fresh():
    for name, contents in readme.render().items():
        assert (ROOT / name).read_bytes() == contents, "run `make readme`"
