"""What one entry point doubts, its siblings doubt too, in Python and on the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import cpopda
from cpopda import GuaranteeWarning, Trials
from cpopda.cli.main import main

rng = np.random.default_rng(0)
Y = rng.integers(10, size=1000)
LOGITS = rng.normal(size=(1000, 10)) + 2.5 * np.eye(10)[Y]
SHARP = softmax(15 * LOGITS, axis=1)
HALF = SHARP.astype(np.float16)


def codes(result):
    return [doubt.code for doubt in result.doubts]


def test_the_size_tools_doubt_a_softmax_that_underflowed():
    with pytest.warns(GuaranteeWarning, match="16-bit"):
        curve = cpopda.size_curve(HALF, Y, score="lac")
        both = cpopda.compare_sizes({"a": SHARP, "b": HALF}, Y, score="lac", n_cal=50, alpha=0.1)
    assert codes(curve) == codes(both) == ["underflow"] and both.doubts[0].startswith("b: ")


def test_recall_doubts_probabilities_that_round_to_zero():
    labels = np.eye(10)[Y]
    control = cpopda.control_recall(SHARP, labels, 0.02)
    assert not control.doubts
    assert control.predict_set(SHARP.astype(np.float32))[labels == 1].mean() > 0.975
    with pytest.warns(GuaranteeWarning, match="16 bits"):
        assert control.predict_set(HALF)[labels == 1].mean() < 0.975
    with pytest.warns(GuaranteeWarning, match="every label is returned"):
        assert codes(cpopda.control_recall(HALF, labels, 0.02)) == ["full_sets"]


@pytest.mark.parametrize("output", [None, "out.csv"])
@pytest.mark.parametrize("kind", ["sets", "precision", "saved doubt"])
def test_predict_reports_doubts(kind, output, tmp_path, monkeypatch, capsys, recwarn):
    monkeypatch.chdir(tmp_path)
    if kind == "precision":
        cpopda.control_precision(SHARP, Y, 0.05).save("saved.json")
    else:
        cpopda.calibrate(SHARP if kind == "sets" else HALF, Y, score="lac").save("saved.json")
    table = pd.DataFrame(HALF.astype(float)).add_prefix("p_")
    table.to_csv("new.csv", index=False)
    command = ["predict", "saved.json", "new.csv", "--alpha", "0.05", "--json", "--predictions"]
    assert main([*command, *table.columns, *(["--output", output] if output else [])]) == 0
    printed = capsys.readouterr()
    expected = "underflow" if kind == "saved doubt" else "lower_precision"
    assert json.loads(printed.out)["doubt_codes"] == [expected]
    assert printed.err.count("warning") == 1


def test_a_threshold_that_only_looks_full_says_so():
    assert "is rounded" in str(cpopda.calibrate(softmax(80 * LOGITS, axis=1), Y, score="lac"))
    assert "is rounded" not in str(cpopda.calibrate(softmax(LOGITS, axis=1), Y, score="lac"))


def test_negated_right_or_wrong_rows_give_the_mirror():
    draws = np.random.default_rng(1)
    rows = {name: draws.random((5, 150)) < rate for name, rate in [("a", 0.8), ("b", 0.7)]}
    gaps, cells = [], []
    for sign in (1, -1):
        models = {
            name: Trials(sign * np.arange(5.0), test_rows=sign * x, minimize=sign < 0)
            for name, x in rows.items()
        }
        options = {"budget": "all", "on": "test", "measure": "mean"}
        table = cpopda.compare_tasks({"task": models}, **options).to_frame()
        cells.append(np.sort(sign * table[["lower", "point", "upper"]].to_numpy(float)))
        gap = cpopda.compare(models, on="test", budgets=[1]).difference(
            "a", "b", "all", measure="mean"
        )
        gaps.append([gap.p_value, *sorted(sign * x for x in (gap.lower, gap.point, gap.upper))])
    np.testing.assert_allclose(*gaps)
    np.testing.assert_allclose(*cells)


def test_a_monitor_doubts_a_dead_model_until_it_recovers():
    sound = softmax(LOGITS, axis=1)
    monitor = cpopda.Monitor(cpopda.calibrate(sound, Y, score="lac"), 0.01)
    monitor.update(sound, Y)
    assert not monitor.doubts
    with pytest.warns(GuaranteeWarning, match="every answer"):
        for label in Y[:100]:
            monitor.update([[0.1] * 10], [label])
    assert codes(monitor) == ["full_sets"] and not monitor.alarm
    monitor.update(sound, Y)
    assert not monitor.doubts
