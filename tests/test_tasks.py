"""Several models on several tasks, in Python and from the command line."""

import io
import json
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate
from pairs import each_pair
from scipy import stats

import cpopda
from cpopda import Trials, compare, compare_tasks, optimizer_curve, trials_needed, winner_curve
from cpopda.base.results import summary_of
from cpopda.cli.main import main
from cpopda.tuning.measures.outcomes import Outcomes
from cpopda.tuning.measures.wins import averaged, chance_of_win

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


def repeated(sign=1, tasks=2, leads=(9, 4, 0)):
    """Return 10 runs of each model. The runs' keys name splits, and are not in one order."""
    rng = np.random.default_rng(3)
    return {
        f"task {task}": {
            name: {
                split: Trials(sign * x, test_scores=sign * (x - 1), costs=[1, 1], minimize=sign < 0)
                for split in rng.permutation(10).tolist()
                for x in [lead + split / 10 + rng.random(2)]
            }
            for name, lead in zip("abcdef", leads, strict=False)
        }
        for task in range(tasks)
    }


@each_pair(
    compare_tasks,
    {
        ("baseline", "proposed"): "not both",
        ("paired", "measure=curve"): "no use of pairs",
        ("statistic", "measure=mean"): "Leave out statistic",
    },
    budget=["all"],
    baseline=["c"],
    confidence=[0.9],
    by=["cost"],
    on=["test"],
    bounds=[(-20, 20)],
    minimize=[True],
    statistic=[0.4],
    measure=["wins", "mean"],
    paired=[{"paired": True, "measure": "wins"}],
    proposed=["b"],
)
def test_compare_tasks(options):
    sign, options = -1 if options.get("minimize") else 1, {"budget": 1} | options
    tasks = repeated(sign, tasks=1)
    result = compare_tasks(tasks, **options)
    expected = {
        "c": {"a": 1, "b": 1},
        "b": {"a": 1, "b": 1, "c": 0},
        None: {"a": 2, "b": 1, "c": 0},
    }
    assert result.wins == expected[result.baseline or result.proposed]
    for runs, point in zip(tasks["task 0"].values(), result.to_frame().point, strict=True):
        best = np.array(
            [(sign * x.scores)[: 2 if result.budget == "all" else 1].max() for x in runs.values()]
        )
        best = sign * (best - (result.on == "test"))
        level = options.get("statistic", 0.5)
        quantile = sign * np.quantile(
            sign * best, level if sign > 0 else 1 - level, method="inverted_cdf"
        )
        assert point == pytest.approx(best.mean() if result.measure == "mean" else quantile)
    asked = {x: options[x] for x in ("by", "on", "bounds", "statistic") if x in options}
    alone = compare(tasks["task 0"], budgets=1, **asked).difference(
        "b", "c", result.budget, measure=result.measure, paired=result.paired
    )
    (test,) = (x for x in result.to_dict()["tests"] if (x["a"], x["b"]) == ("b", "c"))
    assert test["p_value"] == pytest.approx(alone.p_value) and result.guaranteed == alone.guaranteed
    overall = result.overall("b", "c")
    assert overall.point == pytest.approx(1) and overall.p_value == pytest.approx(2**-10)
    assert overall.lower == pytest.approx(((1 - result.confidence) / 2) ** 0.1)


def test_overall_is_the_mean_of_mann_whitney_shares_as_in_rliable():
    scores = np.random.default_rng(6).normal([[[0.7]], [[0]]], 1, (4, 2, 20, 3)).round(1)
    tasks = {str(i): {"tpe": a, "random": b[:13]} for i, (a, b) in enumerate(scores)}
    result = pickle.loads(pickle.dumps(compare_tasks(tasks, budget=3, baseline="random")))
    best = [[runs.max(axis=1) for runs in task.values()] for task in tasks.values()]
    expected = np.mean([stats.mannwhitneyu(a, b).statistic / (len(a) * len(b)) for a, b in best])
    found, back = result.overall("tpe", "random"), result.overall("random", "tpe")
    assert found.point == pytest.approx(expected) and found.p_value < 0.001
    assert (found.lower, found.upper) == pytest.approx((1 - back.upper, 1 - back.lower))


def test_overall_covers_the_mean_of_unlike_tasks():
    rng, runs, hits = np.random.default_rng(4), 500, 0
    leads, sizes = np.array([2, -1, 0.5, 0]), [3, 5, 20, 8]
    truth = stats.norm.cdf(leads / np.sqrt(2)).mean()
    for _ in range(runs):
        pairs = (rng.normal([[lead], [0]], 1, (2, n)) for lead, n in zip(leads, sizes, strict=True))
        found = averaged([chance_of_win(*map(Outcomes, x)) for x in pairs]).estimate(0.025)
        hits += found.lower <= truth <= found.upper
    assert_rate(hits, runs, 0.95, side="at_least")
    assert hits < runs


def test_a_proposed_models_wins_read_as_wins():
    result = compare_tasks(repeated(), budget=2, measure="wins", paired=True, proposed="b")
    assert (result.wins["b"], result.losses["b"]) == (2, 2)
    summary = summary_of(result)
    assert "b is shown to be better in 2 of 4 comparisons, and worse in 2" in summary.title
    assert [cell[-1] for cell in summary.rows[0][1:]] == ["†", "]", "*"]
    assert [row[1:] for row in summary.rows[-2:]] == [["0 / 2", "", "2 / 0"], ["0.00", "", "1.00"]]
    assert summary.bold == [(0, 1), (1, 1)]
    frame = result.to_frame().set_index(["task", "model"]).loc["task 0"]
    assert frame.p_proposed_better["c"] < 0.05 and frame.p_proposed_worse["a"] < 0.05


def test_the_budget_that_was_spent_has_a_usable_row():
    rng = np.random.default_rng(5)
    rows = {name: rng.random((30, 400)) < rate for name, rate in [("a", 0.9), ("b", 0.7)]}
    models = {
        name: Trials(
            rng.random(30), test_rows=x, pruned=np.arange(30) == 5, test_metric="user_attrs_test"
        )
        for name, x in rows.items()
    }
    result = compare_tasks({"t": models}, budget="all", on="test", measure="mean", proposed="a")
    right = int(rows["a"][models["a"].scores.argmax()].sum())
    cell = result.to_frame().iloc[0]
    assert (cell.lower, cell.upper) == pytest.approx(stats.binomtest(right, 400).proportion_ci())
    assert (
        result.wins["a"] == 1 and "in test score after the whole search" in summary_of(result).title
    )


@pytest.mark.parametrize("on", ["validation", "test"])
@pytest.mark.parametrize("measure", ["curve", "wins"])
def test_the_planned_trials_show_a_clear_lead_in_the_table(on, measure):
    def count_wins(n):
        models = {
            x: lead + np.linspace(0, 0.01, n)
            for x, lead in zip("abcd", [0.98, 0.5, 0.4, 0.3], strict=True)
        }
        task = {name: Trials(x, test_scores=x) for name, x in models.items()}
        options = {"budget": 8, "proposed": "a", "on": on, "measure": measure}
        return compare_tasks(dict.fromkeys("wxyz", task), **options).wins["a"]

    planned = trials_needed(8, tests=24)
    assert (count_wins(48), count_wins(planned)) == (0, 12)
    assert count_wins(planned - 1) == (0 if (on, measure) == ("test", "curve") else 12)


@each_pair(
    trials_needed,
    {("anytime", "method"): "shape of its own", ("anytime", "tests"): "fixed number"},
    confidence=[0.97],
    method=["ks"],
    statistic=[0.3],
    focused=[True],
    minimize=[True],
    anytime=[True],
    tests=[6],
)
def test_trials_needed(options):
    n, tests = trials_needed(2, **options), options.pop("tests", None)
    alone = trials_needed(2, **options)
    focus = 2 if options.pop("focused", False) or options.get("anytime") else None
    assert cpopda.reach(n, focus=focus, **options) >= 2
    if not options.get("anytime"):  # an anytime band's other limit may be the last to appear
        assert cpopda.reach(alone - 1, focus=focus, **options) < 2
    if tests:
        sign, asked = -1 if options.get("minimize") else 1, options.copy()
        asked.pop("method", None)
        task = {"a": sign * np.arange(n, 2 * n), "b": sign * np.arange(n)}
        assert compare_tasks(dict.fromkeys("xyz", task), budget=2, **asked).wins["a"] == 3


def test_six_models_on_eight_tasks_make_one_table_for_a_paper():
    result = compare_tasks(repeated(tasks=8, leads=range(6, 0, -1)), budget=2, proposed="b")
    latex = result.to_latex(label="tab:main", digits=1)
    caption = " ".join(latex.partition(r"\caption{")[2].partition(r"}\label{tab:main}")[0].split())
    assert latex.count(r"\begin{tabular}") == 1 and latex.count(r"\mathbf") == 8
    assert len(re.findall(r"\.(?: |$)", caption)) == 2 and "†" not in latex
    assert not re.search(r"\d\.\d\d", latex.partition("task 0")[2].partition("mean rank")[0])


def test_a_list_of_studies_is_read_as_runs_without_a_warning():
    optuna = pytest.importorskip("optuna")
    studies = [optuna.create_study(sampler=optuna.samplers.TPESampler(seed=x)) for x in range(3)]
    for study in studies:
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=3)
    table = pd.DataFrame(
        {"seed": np.repeat([1, 2], 40), "x": np.arange(80.0) + np.arange(80) % 2 * 3}
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        runs = cpopda.read_searches(studies)
        assert optimizer_curve(runs, budgets=3).point(3) == np.median(
            [x.best_value for x in studies]
        )
        assert list(cpopda.read_searches({7: studies[0]})) == ["7"]
        drifting = cpopda.read_searches(table, by="seed", metric="x", minimize=False)
    assert runs["0"].doubts[0].code == "not_random" and drifting["1"].doubts[0].code == "drift"
    with pytest.warns(cpopda.GuaranteeWarning):
        cpopda.read_searches(
            table.set_axis(["model", "x"], axis=1), by="model", metric="x", minimize=False
        )
    with pytest.raises(TypeError, match="only Optuna studies"):
        cpopda.read_searches([*studies, "more.db"])


def test_the_commands_offer_the_same_choices(tmp_path, capsys):
    tasks = repeated()
    rows = [
        {"data": task, "method": name, "split": split, "val": score}
        for task, models in tasks.items()
        for name, runs in models.items()
        for split, run in runs.items()
        for score in run.scores
    ]
    pd.DataFrame(rows).to_csv(path := tmp_path / "runs.csv", index=False)
    flags = "--maximize --runs-by split --measure mean --paired"
    table = f"{flags} --split-by data method --budget all --proposed b"
    expected = compare_tasks(tasks, budget="all", measure="mean", paired=True, proposed="b")
    latex = command(capsys, "tasks", path, f"{table} --format latex --caption Ours. --digits 1")[1]
    assert latex.strip() == expected.to_latex(caption="Ours.", digits=1)
    overall = json.loads(command(capsys, "tasks", path, f"{table} --overall a b --json")[1])
    assert overall["lower"] == pytest.approx(expected.overall("a", "b").lower)
    pair = f"{flags} --split-by method --where method=a --where method=b"
    pd.DataFrame(rows[:60]).to_csv(path, index=False)
    found = json.loads(command(capsys, "compare", path, f"{pair} --difference all --json")[1])
    alone = compare(tasks["task 0"]).difference("a", "b", "all", measure="mean", paired=True)
    assert (found["lower"], found["budget"]) == (pytest.approx(alone.lower), "all")
    assert "Add --difference" in command(capsys, "compare", path, pair)[2]
    assert "--format latex" in command(capsys, "tasks", path, f"{table} --digits 2")[2]
    assert main(["plan", "trials", "--budget", "8", "--tests", "24"]) == 0
    assert f"Run {trials_needed(8, tests=24)} trials" in capsys.readouterr().out
