"""Each how-to runs as a reader uses it: from the top, in one empty folder.

The reader has only what the page shows, which is its Python and its `sh` blocks. Hidden cells
hold the page's checks. They run too, but they can leave the reader neither a name nor a file.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, in_fresh_process, run_cell

PAGES = sorted((ROOT / "nbs" / "how_to").glob("*.ipynb"))


def steps(path):
    """Yield the kind of each block of code ("python", "sh" or "hidden") and its text."""
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            yield from re.findall(r"^```(python|sh)\n(.*?)^```", source, re.S | re.M)
        else:
            hidden = re.search(r"^#\| *(hide|echo: false)", source, re.M)
            yield "hidden" if hidden else "python", source


def follow(path, scratch):
    """Do what the page shows, in a new folder inside `scratch`."""
    folder = scratch.resolve() / "reader"
    folder.mkdir()
    os.environ.pop("CPOPDA_DATA", None)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shown, hidden = {"__name__": "__main__"}, {}
    for number, (kind, code) in enumerate(steps(path)):
        if kind == "hidden":
            os.chdir(shutil.copytree(folder, scratch / str(number)))
            names = hidden | shown
            run_cell(code, names)
            hidden = names
        elif kind == "python":
            os.chdir(folder)
            run_cell(code, shown)
            assert Path.cwd() == folder, f"this leaves the reader's folder:\n{code}"
        else:
            done = subprocess.run(["sh", "-ec", code], cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"
    likely = [each.name for each in folder.iterdir() if not re.search("example|demo", each.name)]
    assert not likely, f"a reader may have files named {likely}: put 'example' in each name"


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_runs_as_shown(path, tmp_path):
    in_fresh_process(follow, path, tmp_path)


def test_the_readme_runs_as_shown_in_a_clone(tmp_path):
    shutil.copytree(ROOT / "cpopda", tmp_path / "cpopda")
    blocks = re.findall(
        r"^```(python|sh)\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.S | re.M
    )
    shown = {
        kind: "".join(code for each, code in blocks if each == kind) for kind in ("python", "sh")
    }
    commands = re.sub(r"^(pip install|make test).*", "", shown["sh"], flags=re.M)
    assert commands.count("cpopda ") == 3 and "import cpopda" in shown["python"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in (["sh", "-ec", commands], [sys.executable, "-c", shown["python"]]):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0 and not done.stderr, done.stderr


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        (["import os; os.chdir('..')"], "leaves the reader's folder"),
        (["open('results.csv', 'w').close()"], "a reader may have"),
        (["#| hide\nx = 1", "x"], "NameError"),
        (["#| hide\nopen('example', 'w').close()", "```sh\ncat example\n```"], "No such file"),
        (["x = 1", "#| hide\nassert x == 2"], "AssertionError"),
    ],
)
def test_a_page_that_would_fail_its_reader_is_caught(cells, complaint, tmp_path):
    page = tmp_path / "page.ipynb"
    listed = [{"cell_type": "markdown" if "```" in c else "code", "source": c} for c in cells]
    page.write_text(json.dumps({"cells": listed}))
    with pytest.raises(AssertionError, match=complaint):
        in_fresh_process(follow, page, tmp_path)
