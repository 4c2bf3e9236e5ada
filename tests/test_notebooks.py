"""Every notebook runs, and `cpopda/` is their export."""

import json
import os
import shutil
import subprocess
import sys

import nbdev.test
import pytest
from helpers import ROOT, fresh_processes, study_file

NOTEBOOKS = sorted(
    path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts
)
# The loaders of third-party data, and the files that a study which calls them needs.
STUDY_DATA = {
    "load_deberta": ["deberta-base_tuning.results.jsonl", "deberta-v3-base_tuning.results.jsonl"],
    "load_alexnet": ["alexnet_tuning.results.jsonl"],
    "load_housing": ["housing.csv"],
    "load_cruxeval": [
        f"codellama-{model}_output.json"
        for model in ("7b_temp0.2", "7b_temp0.8", "13b_temp0.8", "34b_temp0.8")
    ],
}


def each(paths):
    names = [path.relative_to(ROOT / "nbs").as_posix() for path in paths]
    return pytest.mark.parametrize("path", paths, ids=names)


def code_cells(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def run_notebook(path, log):
    sys.__stderr__ = log.open("w", buffering=1, encoding="utf-8")  # where nbdev reports a failure
    if folder := os.environ.get("CPOPDA_DATA"):  # a notebook runs in its own folder
        os.environ["CPOPDA_DATA"] = os.path.abspath(folder)
    sys.exit(not nbdev.test.test_nb(path)[0])


# The how-tos and the lessons have tests of their own, which run them as their readers do.
@each([path for path in NOTEBOOKS if path.parent.name not in ("how_to", "lessons")])
def test_notebook_runs(path, tmp_path):
    if "studies" in path.parts:
        code = "".join(line for cell in code_cells(path) for line in cell["source"])
        for name in (name for key, names in STUDY_DATA.items() if key in code for name in names):
            study_file(name)
    process = fresh_processes().Process(target=run_notebook, args=(path, tmp_path / "log"))
    process.start()
    process.join()
    assert process.exitcode == 0, (tmp_path / "log").read_text(encoding="utf-8")


@each(NOTEBOOKS)
def test_saved_outputs_are_fit_to_publish(path):
    assert path.stat().st_size < 600_000
    for cell in code_cells(path):
        for output in cell["outputs"]:
            assert output["output_type"] != "error" and output.get("name") != "stderr"
        has_figure = any("image/png" in output.get("data", {}) for output in cell["outputs"])
        in_metadata = "fig-alt" in cell["metadata"].get("nbdev", {})
        has_alt_text = in_metadata or "#| fig-alt" in "".join(cell["source"])
        assert has_figure == has_alt_text, "a figure has no alt text, or failed to draw"


def test_export_is_fresh(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs", symlinks=True)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    export = "from nbdev.doclinks import nbdev_export; nbdev_export.__wrapped__()"
    subprocess.run([sys.executable, "-c", export], cwd=tmp_path, check=True)

    def modules(root):
        paths = (root / "cpopda").rglob("*.py")
        return {
            path.relative_to(root).as_posix(): path.read_text(encoding="utf-8")
            for path in paths
            if not path.name.startswith("_")
        }

    fresh, committed = modules(tmp_path), modules(ROOT)
    stale = [name for name in fresh | committed if fresh.get(name) != committed.get(name)]
    assert fresh and not stale, "run `make export`"
