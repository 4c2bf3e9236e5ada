"""Designed tables get a doubt whatever their columns are called, and random searches do not."""

import io
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, assert_rate

from cpopda import GuaranteeWarning, read_searches, read_trials
from cpopda.cli.main import main
from cpopda.io.rows.designs import review_design
from cpopda.io.searches.recognising import recognise
from cpopda.io.tables.sources import read_table

pytestmark = pytest.mark.filterwarnings("error::cpopda.GuaranteeWarning")
SCORE = {"metric": "score", "minimize": False}


def reviewed(columns, scores, tracked=False):
    table = {"number": np.arange(len(scores)), "value": scores}
    table |= {f"params_{i}" if tracked else f"x{i}": x for i, x in enumerate(columns)}
    review_design(search := recognise(read_table(table)), ["value"], scores)
    return search


def false_alarms(n, shape, runs, rng, tracked=False, workers=0):
    """Count the random searches that get a doubt. The first setting matters, as it would."""
    count = 0
    for _ in range(runs):
        columns = list(rng.integers(shape, size=(n, len(shape))).T)
        scores = columns[0] + rng.normal(0, 0.1, n)
        columns += [np.arange(n) % workers] if workers else []
        count += bool(reviewed(columns, scores, tracked).doubts)
    return count


# Sizes at which an even cross is likeliest, and a column of workers that take turns.
@pytest.mark.parametrize(
    ("n", "shape", "workers"),
    [
        (8, [2, 2, 2], 0),
        (9, [3, 3], 0),
        (16, [2] * 6, 0),
        (24, [6], 0),
        (48, [2, 2, 2, 3], 4),
        (48, [3, 4], 8),
        (100, [7, 7], 0),
        (200, [2, 3, 4], 0),
    ],
)
@pytest.mark.parametrize("tracked", [True, False])
def test_fewer_than_one_random_search_in_a_hundred_gets_a_doubt(n, shape, workers, tracked):
    count = false_alarms(n, shape, 150, np.random.default_rng(n), tracked, workers)
    assert_rate(count, 150, 0.005, side="at_most")


def test_the_shared_cases():
    pooled, options = DATA / "cases" / "datasets_pooled.csv", {"metric": "accuracy"}
    with pytest.warns(GuaranteeWarning, match="'dataset_name'.*'iteration'.*read_searches"):
        found = read_searches(pooled, by="classifier_name", minimize=False, **options)
    assert [doubt.code for doubt in found["birch"].doubts] == ["designed"]
    read_searches(pooled, by=["dataset_name", "classifier_name"], minimize=False, **options)
    grid, options = DATA / "cases" / "grid_repeated.csv", {"metric": "rmse", "minimize": True}
    with pytest.warns(GuaranteeWarning, match="'iter'.*'eta'.*'max_depth'.*average_over"):
        read_trials(grid, **options)
    with pytest.warns(GuaranteeWarning, match=r"columns 'eta' .* and 'max_depth'"):
        assert len(read_trials(grid, average_over="iter", **options).scores) == 12


@pytest.mark.parametrize(
    ("shape", "lost"), [((3, 4), 0), ((2, 30), 0), ((2, 3, 3), 0), ((6, 5), 2), ((164, 10), 40)]
)
def test_a_cross_is_found_in_any_order_among_other_columns(shape, lost):
    rng = np.random.default_rng(0)
    plan = pd.DataFrame(itertools.product(*map(range, shape))).add_prefix("factor")
    frame = plan.assign(noise=rng.integers(3, size=len(plan)), score=rng.random(len(plan)))
    with pytest.warns(GuaranteeWarning):
        [doubt] = read_trials(frame.sample(len(frame) - lost, random_state=0), **SCORE).doubts
    assert doubt.code == "designed" and "'noise'" not in doubt
    assert all(repr(name) in doubt for name in plan)


def test_settings_drawn_from_a_few_values_and_run_with_each_seed():
    rng = np.random.default_rng(0)
    drawn = pd.DataFrame(rng.integers(4, size=(20, 3)), columns=list("abc"))
    frame = drawn.merge(pd.DataFrame({"again": range(3)}), how="cross")
    with pytest.warns(GuaranteeWarning, match="'again'.*average_over"):
        read_trials(frame.assign(score=rng.random(60)).sample(frac=1, random_state=0), **SCORE)


@pytest.mark.parametrize("problems", [10, 164])
def test_attempts_at_problems_point_to_best_of_curve(problems, tmp_path, capsys):
    passed = np.random.default_rng(0).random(10 * problems) < 0.4
    rows = (
        {"task_id": f"HumanEval/{row // 10}", "completion": f"return {row}", "passed": bool(x)}
        for row, x in enumerate(passed)
    )
    (path := tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.warns(GuaranteeWarning, match="'task_id'.*best_of_curve.*average_over"):
        trials = read_trials(path, metric="passed", minimize=False)
    assert trials.scores.tolist() == passed.tolist()
    assert main(["curve", str(path), "--metric", "passed", "--maximize"]) == 0
    assert "use 'cpopda best-of'" in capsys.readouterr().err


def test_a_column_added_to_a_trackers_table_counts_if_the_scores_depend_on_it():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"number": range(60), "params_x": rng.random(60), "state": "COMPLETE"})
    frame = frame.assign(value=rng.random(60), user_attrs_where=np.arange(60) % 6)
    assert not read_trials(frame, minimize=False).doubts
    with pytest.warns(GuaranteeWarning, match="'user_attrs_where'"):
        read_trials(frame.assign(value=frame.value + frame.user_attrs_where), minimize=False)


@pytest.mark.parametrize("names", [["svm"] * 20 + ["mlp"] * 13, ["svm", "mlp"] * 16])
def test_two_stacked_searches_get_a_note(names):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"learner": names, "score": rng.random(len(names))})
    [note] = read_trials(io.StringIO(frame.to_csv()), **SCORE).notes
    assert "'learner' are pooled ('svm', 'mlp')" in note
    assert not read_trials(frame.sample(frac=1, random_state=0), **SCORE).notes


@pytest.mark.parametrize("lengths", [[12] * 4, [5, 30], [20, 9, 14]])
def test_a_resumed_sampler_is_named(lengths):
    draws = np.random.default_rng(0).random((30, 2))
    draws = np.concatenate([draws[:n] for n in lengths])
    [doubt] = reviewed(draws.T, draws.sum(axis=1), tracked=True).doubts
    assert "resumed with the same seed" in doubt and "optimizer_curve" in doubt
