"""Lourie's DeBERTa notebook runs on `cpopda.compat`. Its code is read at run time."""

import ast
import re
import warnings

import numpy as np
import pytest
from helpers import assert_rate, study_file
from matplotlib import pyplot as plt
from matplotlib.figure import Figure


def code_cells(text):
    """Return each cell's code: the most paragraphs after its prompt that parse as Python."""
    cells = []
    for chunk in re.split(r"^In \[\d+\]:\n", text.replace("\xa0", " "), flags=re.MULTILINE)[1:]:
        paragraphs = chunk.split("\n\n")
        for end in range(len(paragraphs), 0, -1):
            try:
                ast.parse(code := "\n\n".join(paragraphs[:end]))
            except SyntaxError:
                continue
            assert not re.search(r"^    |^plt\.", chunk[len(code) :], flags=re.MULTILINE)
            cells.append(code)
            break
    return cells


def change(cells, pattern, replacement, times=1):
    """Rewrite the cells where they match, which must be in as many places as expected."""
    changed = [re.subn(pattern, replacement, cell, flags=re.MULTILINE) for cell in cells]
    assert sum(count for _, count in changed) == times
    return [cell for cell, _ in changed]


def ported_cells():
    """Return the notebook with its imports, style line and data path changed."""
    folder = study_file("deberta-base_tuning.results.jsonl").resolve().parent
    path = folder.parent / "papers" / "lourie-deberta-analysis.txt"
    if not path.is_file():
        pytest.skip(f"{path.name} is absent: put it in papers/, beside the CPOPDA_DATA folder")
    cells = code_cells(path.read_text(encoding="utf-8"))
    cells = change(cells, r"^from (opda|experiments) ", "from cpopda.compat ", times=2)
    cells = change(cells, r"experiments\.default", "default")
    return change(cells, r"[./]+data/deberta/(\{\w+\})", rf"{folder.as_posix()}/\1_tuning")


def run(cells):
    """Run the cells in one namespace and return it, undoing the global settings that they make."""
    namespace, state = {}, np.random.get_state()  # noqa: NPY002
    try:
        with warnings.catch_warnings(), plt.rc_context():
            for number, cell in enumerate(cells, 1):
                exec(compile(cell, f"In [{number}]", "exec"), namespace)
    finally:
        np.random.set_state(state)  # noqa: NPY002
    return namespace


def test_the_deberta_notebook_runs(monkeypatch, capsys):
    cells = ported_cells()
    assert len(cells) == 30

    # To save minutes, simulate 16 searches a setting in place of 1,024, and lay out no figure.
    cells = change(cells, r"^(n_trials = ).*", r"\g<1>16")
    shown = []
    monkeypatch.setattr(Figure, "tight_layout", lambda figure: None)
    monkeypatch.setattr(plt, "show", lambda: (shown.append(plt.gcf().axes), plt.close()))
    namespace = run(cells)

    assert len(shown) == 27
    assert all(axes[0].has_data() for axes in shown)

    # The notebook prints these lines from simulated bands. Ours are the exact ones.
    lines = re.findall(r"y = (\S+)x \+ (\S+)", capsys.readouterr().out)
    slopes, intercepts = np.array(lines, dtype=float).T
    np.testing.assert_allclose(slopes, [0.136, 0.161], atol=0.0011)
    np.testing.assert_allclose(intercepts, [0.360, 0.470], atol=0.01)

    # Its last simulation measures the coverage of tuning curves' bands, four times a confidence.
    results = namespace["model_to_evaluation_to_coverage"].values()
    rates = np.array([rate for result in results for _, rate, _ in result.values()])
    for confidence, rate in zip(namespace["confidences"], rates.T, strict=True):
        assert_rate(round(16 * rate.sum()), 16 * len(rate), confidence)
