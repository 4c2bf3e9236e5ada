"""A command's files appear whole and together, or not at all."""

import os
import signal
import sys
from pathlib import Path

import pytest
from helpers import fresh_processes

import cpopda
from cpopda.cli.main import main

CALIBRATE = "calibrate rows.csv --target y --predictions guess --score absolute -o c.json".split()  # noqa: SIM905
PREDICT = ["predict", "c.json", "rows.csv", "--alpha", "0.2", "-o", "sets.csv"]


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def before(tmp_path, monkeypatch):
    """Work in a folder that holds a table, its calibration, and older outputs."""
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("y,guess\n" + "".join(f"{y},0\n" for y in range(20)))
    assert main([*CALIBRATE, "--bounds", "0", "99"]) == 0
    for name in ("sets.csv", "figure.svg"):
        Path(name).write_text("older")
    return files()


@pytest.mark.parametrize("name", ["c.json", "figure.svg", "sets.csv"])
def test_a_read_only_file_is_kept_and_so_are_the_others(before, name, capsys):
    Path(name).chmod(0o444)
    assert main(PREDICT if name == "sets.csv" else [*CALIBRATE, "--plot", "figure.svg"]) == 2
    assert f"{name}: it is read-only" in capsys.readouterr().err
    assert files() == before


def test_a_plot_that_fails_leaves_the_output_as_it_was(before, monkeypatch):
    monkeypatch.setattr(cpopda.Calibration, "plot", lambda *_: float("no picture"))
    assert main([*CALIBRATE, "--plot", "figure.svg"]) == 2
    assert files() == before


def test_a_replaced_file_keeps_its_permissions_and_its_links(before):
    Path("sets.csv").rename("real.csv").chmod(0o640)
    Path("sets.csv").symlink_to("real.csv")
    assert main(PREDICT) == 0
    assert Path("real.csv").read_text().startswith("y,lower,upper")
    assert Path("real.csv").stat().st_mode & 0o777 == 0o640


def predict_until_killed(folder, name, moment):
    os.chdir(folder)
    number = getattr(signal, name)
    if number != signal.SIGKILL:  # whatever ran the tests may have been told to ignore it
        signal.signal(number, signal.SIG_DFL)
    pytest.MonkeyPatch().setattr(moment, lambda *_, **__: signal.raise_signal(number))
    main(PREDICT)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize(
    ("name", "moment"),
    [("SIGKILL", "csv.writer"), ("SIGTERM", "os.fsync"), ("SIGHUP", "os.fsync")],
)
def test_a_killed_command_leaves_nothing(before, tmp_path, name, moment):
    process = fresh_processes().Process(target=predict_until_killed, args=(tmp_path, name, moment))
    process.start()
    process.join()
    assert abs(process.exitcode) % 128 == getattr(signal, name)
    assert files() == before
