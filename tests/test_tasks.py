"""Several models on several tasks, in Python and from the command line."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate

from cpopda import Trials, compare, compare_tasks, optimizer_curve, winner_curve
from cpopda.cli.main import main

LEADS = {"one": [0, 2, -2], "two": [0, 0.9, 0], "loss": [0, 2, 1]}


def make_tasks():
    rng = np.random.default_rng(0)
    return {
        task: {
            name: Trials(sign * rng.normal(lead, 1, 60), minimize=sign < 0)
            for name, lead in zip("abc", leads, strict=True)
        }
        for (task, leads), sign in zip(LEADS.items(), [1, 1, -1], strict=True)
    }


@pytest.mark.parametrize(("baseline", "count"), [("a", 12), (None, 18)])
def test_claims_are_holms_procedure_on_the_direct_tests(baseline, count):
    tasks = make_tasks()
    result = compare_tasks(tasks, budget=2, baseline=baseline)
    tests = sorted(result.to_dict()["tests"], key=lambda test: test["p_value"])
    assert len(tests) == count
    going, wins, losses = True, dict.fromkeys("abc", 0), dict.fromkeys("abc", 0)
    for place, test in enumerate(tests):
        direct = compare(tasks[test["task"]]).difference(test["a"], test["b"], 2)
        going &= direct.p_value <= 0.05 / (count - place)
        assert test["p_value"] == direct.p_value and (test["adjusted"] <= 0.05) == going
        wins[test["a"]] += going
        losses[test["b"]] += going
    assert tests[1]["adjusted"] >= (count - 1) * tests[1]["p_value"]
    for found, expected in [(result.wins, wins), (result.losses, losses)]:
        assert found == {name: x for name, x in expected.items() if name != baseline}
    assert result.wins["b"] >= 2 and result.losses["c"] >= 1


def test_any_false_claim_is_rare_at_the_hardest_null():
    rng, runs, hits = np.random.default_rng(1), 300, 0
    for _ in range(runs):  # every median is 0, but a is otherwise good, and b otherwise fails
        tasks = {
            str(task): {
                name: Trials(np.where(rng.random(30) < 0.499, sign * x, 0), minimize=sign < 0)
                for name, x in [("a", 1), ("b", -np.inf)]
            }
            for task, sign in enumerate([1, -1] * 2)
        }
        hits += any(compare_tasks(tasks, budget=1, confidence=0.8).wins.values())
    assert_rate(hits, runs, 0.2, side="at_most")
    assert hits > 0.03 * runs


def test_ranks_follow_each_tasks_direction_and_share_ties():
    def task(*scores, minimize):
        return {x: Trials([y] * 9, minimize=minimize) for x, y in zip("abc", scores, strict=True)}

    tasks = {"up": task(3, 1, 1, minimize=False), "down": task(3, 1, 2, minimize=True)}
    tasks["down"] = dict(reversed(tasks["down"].items()))
    result = compare_tasks(tasks, budget=1)
    assert result.mean_rank == {"a": 2, "b": 1.75, "c": 2.25}
    assert result.to_frame().point.tolist() == [3, 1, 1, 3, 1, 2]
    assert "higher is better, except on down" in " ".join(result.to_latex().split())


def test_each_cell_is_its_curve_at_that_one_budget():
    rng = np.random.default_rng(2)
    one, *runs = (Trials(x, test_scores=x + rng.random(40)) for x in rng.random((13, 40)))
    frame = compare_tasks({"t": {"a": one, "b": runs}}, budget=3, on="test").to_frame()
    options = {"budgets": 3, "confidence": 0.95}
    curves = winner_curve(one, **options), optimizer_curve(runs, on="test", **options)
    expected = [[curve.lower(3), curve.point(3), curve.upper(3)] for curve in curves]
    assert frame[["lower", "point", "upper"]].values.tolist() == expected


def test_the_correction_can_make_the_trials_too_few():
    tasks = {str(task): {"a": range(100, 148), "b": range(48)} for task in range(5)}
    result = compare_tasks(tasks, budget=8, baseline="b")
    assert result.wins == {"a": 0}
    needed = int(result.notes[0].split(" trials of b")[0].split()[-1])
    tasks = {task: models | {"b": range(needed)} for task, models in tasks.items()}
    assert compare_tasks(tasks, budget=8, baseline="b").wins == {"a": 5}


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ({"a": [1, 2]}, {}, "Task 'y' has no results for 'b'"),
        ({"a": [1], "b": [1], "c": [1]}, {}, "Task 'x' has no results for 'c'"),
        ({"a": [1], "b": Trials([1], minimize=True)}, {}, "Task 'y'.*different directions"),
        ({"a": [1], "b": [[1], [2, 3]]}, {}, "Task 'y': Model 'b'.*beyond the shortest run"),
        ([1, 2], {}, "must map each task"),
        ({"a": [1], "b": [2]}, {"baseline": "c"}, "baseline must be one of"),
        ({"a": [1], "b": [2]}, {"by": "cost"}, "'a on x' has none"),
        ({"a": [1], "b": [2]}, {"statistic": "mean"}, "not the mean"),
    ],
)
def test_bad_tasks(second, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare_tasks({"x": {"a": [1, 2], "b": [3, 4]}, "y": second}, budget=2, **options)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_pruned_trials_placeholder_is_never_an_estimate_or_a_rank(sign):
    pruned, options = np.arange(20) > 3, {"minimize": sign < 0}
    cut = Trials(sign * np.where(pruned, -np.inf, 50 - np.arange(20)), pruned=pruned, **options)
    models = {"a": Trials(sign * np.arange(20), **options), "b": cut}
    alone = compare_tasks({"t": models}, budget=1)
    assert alone.to_frame().point.isna().tolist() == [False, True] and "unknown [" in str(alone)
    assert np.isnan(list(alone.mean_rank.values())).all() and "nan" not in str(alone)
    both = compare_tasks({"t": models, "u": {"a": [1], "b": [2]}}, budget=1)
    assert both.mean_rank == {"a": 2, "b": 1} and "leave out t" in " ".join(str(both).split())
    assert compare_tasks({"t": models}, budget=5).mean_rank == {"a": 2, "b": 1}
    comparison = compare(models, budgets=[1, 5])
    assert comparison.to_frame().point.isna().tolist() == [False, False, True, False]
    early, late = (comparison.difference("a", "b", k) for k in (1, 20))
    assert early.to_frame()[["point", "win_chance"]].isna().all().all() and "nan" not in str(early)
    assert sign * late.point == -31 and late.win_chance < 0.02
    for result in (alone, early):
        result.plot().figure.canvas.draw()


def test_metrics_with_different_names_are_mentioned_with_the_finding():
    models = {"a": Trials(range(30), metric="acc"), "b": Trials(range(50, 80), metric="f1")}
    comparison, said = compare(models), "different names (acc and f1)"
    assert said in comparison.verdict
    for result in (comparison.difference("a", "b", 1), compare_tasks({"t": models}, budget=1)):
        assert said in result.to_dict()["notes"][0]
        assert said in " ".join(result.to_latex().partition("end{table}")[0].split())


def test_doubts_and_odd_names_reach_every_output():
    failed = Trials([-np.inf] * 9, doubts=["Odd."])
    tasks = {"=a_%": {"$x$": failed, "_y": [1.0] * 9}, "b": {"$x$": range(9), "_y": range(1, 10)}}
    result = pickle.loads(pickle.dumps(compare_tasks(tasks, budget=1)))
    assert result.doubts == ("=a_%: $x$: Odd.",) and "doubts" in result.to_frame()
    assert r"=a\_\% &" in result.to_latex() and "Odd." in result.to_markdown()
    ax = result.plot()
    ax.figure.canvas.draw()
    assert any("Odd." in text.get_text() for text in ax.texts)


@pytest.fixture
def long_csv(tmp_path):
    frames = [
        pd.DataFrame({"data": task, "method": name, "val": x.scores, "held_out": x.scores + 1})
        for task, models in make_tasks().items()
        for name, x in models.items()
    ]
    table = pd.concat(frames).assign(seconds=2)
    table.to_csv(tmp_path / "long.csv", index=False)
    table.assign(search=table.index // 5).to_csv(tmp_path / "runs.csv", index=False)
    return tmp_path / "long.csv"


def command(capsys, name, path, flags):
    path = path.with_name("runs.csv") if "--runs-by" in flags else path
    status = main([name, str(path), "--metric", "val", *flags.split()])
    return status, *capsys.readouterr()


def test_one_command_reads_a_long_table(long_csv, capsys):
    flags = "--split-by data method --minimize-task loss --budget 2 --baseline a"
    status, out, err = command(capsys, "tasks", long_csv, f"{flags} --format csv")
    expected = compare_tasks(make_tasks(), budget=2, baseline="a")
    assert (status, err) == (0, "")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)), expected.to_frame())
    flags += f" --runs-by search --test-metric held_out --cost seconds --plot {long_csv}.pdf --json"
    data = json.loads(command(capsys, "tasks", long_csv, flags)[1])
    assert (data["on"], data["unit"], data["minimize"]) == ("test", "seconds", [False, False, True])
    firsts = np.sort(make_tasks()["one"]["a"].scores[::5])
    assert data["results"]["point"][0] == pytest.approx(firsts[5] + 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--maximize --split-by method", "two columns"),
        ("--split-by data method --minimize-task los", "Did you mean 'loss'"),
        ("--split-by data method --minimize-task loss --minimize", "every task"),
    ],
)
def test_the_command_names_what_is_wrong(long_csv, capsys, flags, message):
    status, out, err = command(capsys, "tasks", long_csv, f"--budget 2 {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_the_other_commands_give_test_scores_runs_and_gaps(long_csv, capsys):
    def data(name, flags):
        flags += " --maximize --where data=one --json"
        status, out, err = command(capsys, name, long_csv, flags)
        assert (status, err) == (0, "")
        return json.loads(out)

    models = {x: Trials(y.scores, test_scores=y.scores + 1) for x, y in make_tasks()["one"].items()}
    runs = {name: list(trials.scores.reshape(12, 5)) for name, trials in models.items()}
    two = "--split-by method --where method=a --where method=b --baseline a --difference 4"
    for name, flags, result in [
        (
            "curve",
            "--where method=b --test-metric held_out --budgets 4",
            winner_curve(models["b"], budgets=4),
        ),
        (
            "curve",
            "--where method=b --runs-by search --budgets 4",
            optimizer_curve(runs["b"], budgets=4),
        ),
        ("compare", two, compare(models).difference("b", "a", 4)),
        ("compare", f"{two} --runs-by search", compare(runs).difference("b", "a", 4)),
        (
            "compare",
            f"{two} --test-metric held_out",
            compare(models, on="test").difference("b", "a", 4),
        ),
    ]:
        found, expected = data(name, flags), result.to_dict()
        for key in {"lower", "point", "upper", "p_value"} & expected.keys():
            assert found[key] == pytest.approx(expected[key])
