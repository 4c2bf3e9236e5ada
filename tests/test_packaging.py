"""An installed copy works outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

from helpers import ROOT

# Run the demo from the wheel alone, with no optional package and no network.
DEMO = """
import socket, sys
sys.path.insert(0, sys.argv[1])
for name in "nbdev fastcore sklearn optuna pooch mlxtend openpyxl pyarrow IPython".split():
    sys.modules[name] = None
socket.socket.connect = None
from cpopda import *
import cpopda.cli.main as cli
assert cli.__file__.startswith(sys.argv[1])
sys.exit(cli.main(["demo"]))
"""


def test_wheel_from_the_source_distribution_runs_the_demo(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "cpopda", source / "cpopda")
    for name in [
        "settings.ini",
        "setup.py",
        "pyproject.toml",
        "MANIFEST.in",
        "README.md",
        "LICENSE",
    ]:
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
        names = set(wheel.namelist())
    files = [path for path in (ROOT / "cpopda").rglob("*.*") if "__pycache__" not in path.parts]
    assert {path.relative_to(ROOT).as_posix() for path in files} <= names
    assert "cpopda/py.typed" in names
    metadata = next((tmp_path / "installed").glob("*.dist-info/METADATA")).read_text("utf-8")
    needs = [line for line in metadata.splitlines() if line.startswith("Requires-Dist")]
    core = {line.split()[1].split(">")[0] for line in needs if "extra" not in line}
    assert core == {"numpy", "scipy", "matplotlib", "pandas", "tqdm", "chardet"}

    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    command = [sys.executable, "-c", DEMO, tmp_path / "installed"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "SVM beats" in " ".join(done.stdout.split()) and (tmp_path / "cpopda-demo.png").exists()
