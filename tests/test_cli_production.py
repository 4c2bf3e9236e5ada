"""`cpopda precision` and `monitor`, and `predict` with a precision threshold."""

import io
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpopda
from cpopda.cli.main import main
from cpopda.cli.monitor import locked

DIGITS, LABELS = cpopda.datasets.load_mnist_predictions()
ROWS = pd.DataFrame(DIGITS).add_prefix("p_").assign(y=LABELS, shop=np.arange(1000) % 2)
ROWS = ROWS.sample(frac=1, random_state=0)
HELD_OUT = "rows.csv --target y --predictions p_*"
MONITOR = "monitor c.json {} --target y --alpha 0.1 --state s.json"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that has some rows, and a calibration on them."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    for name, rows in {"rows": ROWS, "a": ROWS[:100], "b": ROWS[100:250]}.items():
        rows.to_csv(f"{name}.csv", index_label="id")
    run(f"calibrate {HELD_OUT} --score lac -o c.json")
    return run


def counted():
    return cpopda.load_calibration("s.json").n


@pytest.mark.parametrize("label", [None, 0])
def test_a_threshold_is_chosen_applied_and_watched(run, label):
    flag = "" if label is None else f"--label {label}"
    shown = run(f"precision {HELD_OUT} --alpha 0.1 {flag} --confidence 0.8 -o c.json --json")
    expected = cpopda.control_precision(DIGITS, LABELS, 0.1, label=label, confidence=0.8)
    assert json.loads(shown.out) == expected.to_dict()
    ROWS.iloc[:, ::-1].to_csv("new.csv", index_label="id")  # columns are found by name
    found = pd.read_csv(io.StringIO(run("predict c.json new.csv --alpha 0.1 --keep id").out))
    assert list(found) == ["id", "prediction", "accepted"]
    assert (found.accepted == expected.accept(DIGITS)[found.id]).all()
    assert (found.prediction == (DIGITS.argmax(axis=1)[found.id] if label is None else 0)).all()
    assert "precision" in run(MONITOR.format("a.csv")).out


def test_one_column_of_probabilities_will_do(run):
    pd.DataFrame({"p": DIGITS[:, 3], "y": np.where(LABELS == 3, "yes", "no")}).to_csv("two.csv")
    run("precision two.csv --target y --predictions p --label YES --alpha 0.1 -o p.json")
    found = pd.read_csv(io.StringIO(run("predict p.json two.csv --alpha 0.1").out))
    expected = cpopda.control_precision(DIGITS, LABELS, 0.1, label=3)
    assert (found.accepted == expected.accept(DIGITS)).all()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"precision {HELD_OUT} --alpha 0.1 --label ten", "--label must be one of"),
        ("predict p.json a.csv --alpha 0.05", "holds for --alpha 0.1"),
        ("predict p.json a.csv --alpha 0.1 --strata shop", "no --strata"),
        ("evaluate p.json a.csv --alpha 0.1 --target y", "cpopda monitor"),
        ("monitor p.json b.csv --alpha 0.1 --target y --state s.json", "another calibration"),
        ("monitor c.json b.csv --alpha 0.2 --target y --state s.json", "began with --alpha 0.1"),
        (MONITOR.format("b.csv") + " --confidence 0.9", "cannot change"),
        (MONITOR.format("b.csv") + " --strata shop", "Leave out --strata"),
        (MONITOR.format("b.csv") + " --state p.json", "not a monitor"),
        (MONITOR.format("b.csv") + " --state c.json", "also an input"),
        (MONITOR.format("b.csv") + " --state no/s.json", "no folder"),
        (MONITOR.format("grown.csv"), "line 103"),
    ],
)
def test_a_refusal_changes_nothing(run, command, cause):
    run(f"precision {HELD_OUT} --alpha 0.1 -o p.json")
    run(MONITOR.format("a.csv"))
    ROWS[:102].assign(p_0=[*ROWS.p_0[:101], 0.9]).to_csv("grown.csv", index_label="id")
    before = {path: path.read_bytes() for path in Path().glob("*.json") if path.name[0] != "."}
    assert cause in run(command, status=2).err
    assert before == {path: path.read_bytes() for path in before}


def test_files_add_up_as_the_library_does_and_an_alarm_exits_with_1(run):
    run(f"calibrate {HELD_OUT} --score lac --strata shop -o c.json")
    changed = ROWS[250:].assign(y=lambda x: np.where(x.shop == 1, (x.y + 1) % 10, x.y))
    changed.to_csv("c.csv")
    for name, status in [("a.csv", 0), ("b.csv", 0), ("c.csv", 1), ("a.csv", 1)]:
        shown = run(MONITOR.format(name) + " --strata shop --json", status)
    monitor = cpopda.Monitor(cpopda.load_calibration("c.json"), 0.1)
    rows = pd.concat([ROWS[:250], changed])
    monitor.update(rows.filter(like="p_"), rows.y, strata=rows.shop)
    assert json.loads(shown.out) == monitor.to_dict()
    assert monitor.alarmed == (1,)


def test_no_row_is_counted_twice(run):
    run(MONITOR.format("a.csv"))
    before = Path("s.json").read_bytes()
    shutil.copy("a.csv", "copy.csv")
    ROWS[:0].to_csv("empty.csv")
    assert "Left out 100 rows" in run(MONITOR.format("copy.csv")).err
    assert "100 labelled rows" in run(MONITOR.format("empty.csv")).out
    assert Path("s.json").read_bytes() == before
    for rows in (130, 170, 170):  # a log that grows
        ROWS[:rows].to_csv("a.csv", index_label="id")
        run(MONITOR.format("a.csv"))
        assert counted() == rows
    ROWS[:100].set_axis(range(5000, 5100)).to_csv("a.csv", index_label="id")  # other ids
    run(MONITOR.format("a.csv"))
    assert counted() == 270


def test_an_unknown_label_is_a_miss_and_its_line_is_named(run):
    ROWS[:3].assign(y=[ROWS.y.iloc[0], "ten", "ten"]).to_csv("odd.csv")
    assert "line 3" in run(MONITOR.format("odd.csv")).err
    assert cpopda.load_calibration("s.json").recent_coverage < 0.34


def test_an_interrupted_run_changes_nothing(run, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    run(MONITOR.format("a.csv"))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr("cpopda.cli.main.save_figure", interrupt)  # the last step of all
    run(MONITOR.format("b.csv") + " --plot m.png", status=130)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}
    run(MONITOR.format("b.csv"))
    assert counted() == 250


def test_two_runs_at_once_lose_no_rows(run, monkeypatch):
    # The first run has read the state and is about to write it, when the second starts.
    second = threading.Thread(target=main, args=[MONITOR.format("b.csv").split()])

    def start_another(*arguments):
        second.start()
        second.join(1)

    monkeypatch.setattr("cpopda.cli.main.save_figure", start_another)
    run(MONITOR.format("a.csv") + " --plot m.png")
    second.join()
    assert counted() == 250


def test_another_process_is_kept_out_while_the_lock_is_held(tmp_path):
    probe = "import sqlite3; sqlite3.connect('.s.json.lock', 0).execute('BEGIN EXCLUSIVE')"
    command = {"args": [sys.executable, "-Ic", probe], "cwd": tmp_path, "capture_output": True}
    with locked(tmp_path / "s.json"):
        assert b"locked" in subprocess.run(**command).stderr
    assert subprocess.run(**command).returncode == 0
