"""Real exports give the right answers, and each tracker's trap is avoided."""

import io
import json
import pickle
import shutil
import sqlite3
import warnings
from contextlib import closing

import numpy as np
import optuna
import pandas as pd
import pytest
from helpers import DATA
from scipy import stats
from sklearn.datasets import load_iris
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingRandomSearchCV, RandomizedSearchCV
from sklearn.tree import DecisionTreeClassifier

from cpopda import GuaranteeWarning, Trials, read_trials

pytestmark = pytest.mark.filterwarnings("error::cpopda.GuaranteeWarning")
optuna.logging.set_verbosity(optuna.logging.ERROR)

EXPORTS = DATA / "exports"
EXPECTED = json.loads((EXPORTS / "expected.json").read_text())
DATABASE = EXPORTS / "optuna_random.db"
RMSE = {"metric": "val_rmse", "minimize": True}
OPTIONS = {
    "mlflow_search_runs.csv": RMSE,
    "optuna_random_max_mlp.csv": {"minimize": False},
    "optuna_random_max_svm.csv": {"minimize": False},
    "ray_tune_results.csv": RMSE,
    "sklearn_random_multimetric.csv": {"metric": "accuracy"},
    "sklearn_random_tree_nan.csv": {},
}
CASES = [(EXPORTS / name, OPTIONS[name], EXPECTED[name]) for name in OPTIONS]
CASES += [(DATABASE, {"study": name}, right) for name, right in EXPECTED[DATABASE.name].items()]


def frame_of(name):
    """Load an export with Python's floats, which older versions of pandas miss by a bit."""
    frame = pd.read_csv(EXPORTS / name)
    floats = frame.select_dtypes(float).columns
    frame[floats] = pd.read_csv(EXPORTS / name, dtype=str)[floats].map(float)
    return frame


def says(trials, words):
    return any(words in note for note in trials.notes)


@pytest.mark.parametrize(("path", "options", "right"), CASES)
def test_real_exports(path, options, right):
    trials = read_trials(path, **options)
    finished = read_trials(path, unfinished="drop", **options)
    assert trials.minimize == (right["direction"] == "minimize")
    assert len(trials.scores) == right["n_rows"]
    for count in ("n_completed", "n_failed", "n_pruned"):
        assert getattr(trials, count) == getattr(finished, count) == right[count]
    assert np.array_equal(trials.scores[np.isfinite(trials.scores)], finished.scores)
    assert (min if trials.minimize else max)(trials.scores) == pytest.approx(right["best"], 1e-14)
    assert np.median(finished.scores) == pytest.approx(right["median"], 1e-14)
    folds = right.get("n_splits", 1)
    assert trials.mean_cost == pytest.approx(folds * right["mean_duration_s_all"])
    assert finished.costs.mean() == pytest.approx(folds * right["mean_duration_s_completed"])
    assert finished.mean_cost * len(finished.scores) == pytest.approx(trials.costs.sum())
    assert pickle.loads(pickle.dumps(trials)).to_dict() == trials.to_dict()


@pytest.mark.parametrize("name", OPTIONS)
def test_every_format_and_any_row_order_agree(name):
    frame, book = frame_of(name), io.BytesIO()
    shuffled = frame.sample(frac=1, random_state=0) if "multimetric" not in name else frame
    frame.to_excel(book, index=False)
    german = shuffled.rename(columns=lambda c: c.upper().replace("_", " "))
    clean = read_trials(EXPORTS / name, **OPTIONS[name])
    for source in [
        shuffled,
        frame.to_dict("records"),
        io.BytesIO(frame.to_parquet()),
        io.BytesIO(book.getvalue()),
        io.StringIO(frame.to_json(orient="records", lines=True, double_precision=15)),
        io.BytesIO(german.to_csv(sep=";", decimal=",", index=False).encode("utf-16")),
    ]:
        trials = read_trials(source, **OPTIONS[name])
        assert trials.scores == pytest.approx(clean.scores, rel=1e-12)
        assert trials.costs == pytest.approx(clean.costs, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("optuna_random_max_svm.csv", {}, "higher or a lower 'value'.*minimize=True or False"),
        ("optuna_random.db", {}, "more than one study.*'optuna_random_min_gbr'"),
        ("optuna_random.db", {"study": "svm"}, "no study named 'svm'"),
        ("optuna_random.db", {"study": "optuna_random_min_gbr", "minimize": False}, "a lower"),
        ("sklearn_random_multimetric.csv", {}, "'mean_test_accuracy', 'mean_test_neg_log_loss'"),
        (
            "sklearn_random_multimetric.csv",
            {"metric": "neg_log_loss", "minimize": True},
            "a higher",
        ),
        ("sklearn_random_tree_nan.csv", {"metric": "mean_fit_time"}, "higher or a lower"),
        ("mlflow_search_runs.csv", {}, "'metrics.train_rmse', 'metrics.val_rmse'"),
        ("mlflow_search_runs.csv", {"metric": "rmse"}, "no column 'rmse'"),
        ("ray_tune_results.csv", {}, r"one of: 'val_rmse', 'train_rmse'\."),
        ("ray_tune_results.csv", {"metric": "val_rmse"}, "higher or a lower"),
        ("ray_tune_results.csv", RMSE | {"cost": "dollars"}, "no column 'dollars'"),
        ("ray_tune_results.csv", RMSE | {"unfinished": "skip"}, "'worst', 'drop', 'keep'"),
    ],
)
def test_nothing_is_guessed(name, options, message):
    with pytest.raises(ValueError, match=message):
        read_trials(EXPORTS / name, **options)


def test_pruned_values_count_only_when_kept():
    frame = frame_of("optuna_random_max_mlp.csv")
    kept = read_trials(frame, minimize=False, unfinished="keep")
    assert kept.scores.tolist() == frame["value"].fillna(-np.inf).tolist()
    assert says(kept, 'unfinished="keep"') and says(kept, "pruner")


def test_tpe_is_caught_by_its_mark_and_by_its_drift():
    frame = frame_of("optuna_tpe_max_svm.csv")
    with pytest.warns(GuaranteeWarning, match="TPE") as caught:
        read_trials(frame, minimize=False)
    assert caught[0].filename == __file__
    with pytest.warns(GuaranteeWarning, match="improve with trial order"):
        assert says(read_trials(frame[["value"]], minimize=False), "permutation test")


def test_sorting_by_score_is_not_drift():
    scores = frame_of("optuna_random_max_svm.csv")["value"].sort_values()
    assert says(read_trials(scores, minimize=False), "sorted by score")


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_database_is_never_modified(tmp_path, journal):
    path = tmp_path / "my #1 study?.db"
    shutil.copyfile(DATABASE, path)
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA journal_mode={journal}")
    before = path.read_bytes(), path.stat().st_mtime_ns
    assert read_trials(f"sqlite:///{path}", study="optuna_random_max_svm").n_completed == 60
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_truncated_database(tmp_path):
    path = tmp_path / "cut.db"
    path.write_bytes(DATABASE.read_bytes()[:50_000])
    with pytest.raises(ValueError, match="cannot be read as a database"):
        read_trials(path)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_a_study_with_named_objectives(tmp_path):
    path = tmp_path / "study.db"
    sampler = optuna.samplers.RandomSampler(0)
    study = optuna.create_study(
        storage=f"sqlite:///{path}", directions=["maximize", "minimize"], sampler=sampler
    )
    study.set_metric_names(["accuracy", "latency"])
    for values in ([0.9, 30.0], None, [0.8, 20.0]):
        trial = study.ask()
        trial.set_user_attr("dollars", 2 + trial.number)
        study.tell(trial, values, state=None if values else optuna.trial.TrialState.FAIL)
    study.ask()
    for source in (study, path):
        with pytest.raises(ValueError, match="'values_accuracy', 'values_latency'"):
            read_trials(source)
        trials = read_trials(source, metric="latency", cost="dollars")
        assert trials.minimize and trials.scores.tolist() == [30, np.inf, 20]
        assert (trials.n_pending, trials.mean_cost) == (1, 3)
    for frame in (study.trials_dataframe(), study.trials_dataframe(multi_index=True)):
        again = read_trials(frame, metric="latency", minimize=True)
        assert again.scores.tolist() == [30, np.inf, 20]
        assert again.costs == pytest.approx(read_trials(study, metric="latency").costs, abs=2e-6)


def test_a_study_names_its_sampler():
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    with pytest.raises(ValueError, match="no trials"):
        read_trials(study)
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=3)
    with pytest.warns(GuaranteeWarning, match="TPE"):
        assert read_trials(study).minimize


def fitted(kind, space, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some fits are meant to fail
        search = kind(DecisionTreeClassifier(random_state=0), space, cv=2, **options)
        return search.fit(*load_iris(return_X_y=True))


def test_a_direction_needs_scikit_learns_ranking():
    frame = frame_of("sklearn_random_multimetric.csv")
    losses = -frame["mean_test_neg_log_loss"]
    own = pd.DataFrame({"lr": frame["param_C"], "Mean test loss": losses, "Std test loss": 0.01})
    for table, metric in [
        (own, "Mean test loss"),
        (frame.assign(mean_test_loss=losses), "loss"),
        (frame.assign(mean_test_neg_log_loss=losses), "neg_log_loss"),
        (frame.assign(mean_test_neg_log_loss=losses).filter(regex="^(mean|std)"), "neg_log_loss"),
    ]:
        with pytest.raises(ValueError, match="does not record whether"):
            read_trials(table, metric=metric)
        trials = read_trials(table, metric=metric, minimize=True)
        assert trials.minimize and trials.scores.tolist() == losses.tolist()
    assert not read_trials(frame.filter(regex="^(mean|std)"), metric="neg_log_loss").minimize
    assert not read_trials(frame, metric="split0_test_accuracy").minimize
    with pytest.raises(ValueError, match="row 0: 'mean_test_accuracy' is 'x'"):
        read_trials(frame.assign(mean_test_accuracy="x"), metric="accuracy")


def test_slow_scoring_is_pointed_out():
    frame = frame_of("sklearn_random_tree_nan.csv")
    assert not says(read_trials(frame), "fitting alone")
    slow = frame.assign(mean_score_time=13 * frame["mean_fit_time"])
    assert says(read_trials(slow), "scoring took 13.0 times as long")


def test_a_fitted_random_search():
    space = {"min_samples_split": stats.randint(1, 5)}  # 1 is invalid
    search = fitted(RandomizedSearchCV, space, random_state=0, scoring="neg_log_loss")
    means = search.cv_results_["mean_test_score"]
    for source in (search, search.cv_results_, pd.DataFrame(search.cv_results_)):
        trials = read_trials(source)
        assert trials.scores.tolist() == np.where(np.isnan(means), -np.inf, means).tolist()
        assert trials.n_failed > 0 and not trials.minimize
    with pytest.raises(ValueError, match="call its fit first"):
        read_trials(RandomizedSearchCV(DecisionTreeClassifier(), space))


def test_grid_and_halving_searches_warn_live_and_exported():
    grid = fitted(GridSearchCV, {"max_depth": [1, 2, None], "criterion": ["gini", "entropy"]})
    space = {"ccp_alpha": stats.uniform(0, 0.1)}
    halving = fitted(HalvingRandomSearchCV, space, n_candidates=9, random_state=0)
    for search, message, n in [(grid, "grid search", 6), (halving, "halving", 9)]:
        table = pd.DataFrame(getattr(search, "all_cv_results_", search.cv_results_))
        for source in (search, io.StringIO(table.to_csv())):
            with pytest.warns(GuaranteeWarning, match=message):
                assert len(read_trials(source).scores) == n
    with pytest.raises(ValueError, match="all_cv_results_"):
        read_trials(table[table["iter"] == table["iter"].max()])


def test_mlflow_comes_oldest_first_without_its_parent():
    frame = frame_of("mlflow_search_runs.csv")
    right = frame["metrics.val_rmse"][-2::-1].fillna(np.inf).tolist()
    for lost in ([], ["tags.mlflow.parentRunId"], ["run_id"], ["start_time"]):
        assert read_trials(frame.drop(columns=lost), **RMSE).scores.tolist() == right


def test_a_few_chosen_columns_keep_their_caveats():
    runs = frame_of("mlflow_search_runs.csv")
    few = runs[["run_id", "status", "start_time", "end_time", "metrics.val_rmse"]]
    assert read_trials(few, **RMSE).scores.tolist() == read_trials(runs, **RMSE).scores.tolist()
    study = frame_of("optuna_random_max_mlp.csv").filter(regex="^(number|value|params_)")
    assert says(read_trials(study, metric="value", minimize=False), "pruned trials look finished")


def test_a_table_like_optunas_keeps_its_own_states():
    frame = pd.DataFrame({"number": [0, 1], "value": [0.8, 0.9], "params_lr": [0.1, 0.2]})
    trials = read_trials(frame.assign(status=["done", "pruned"]), metric="value", minimize=False)
    assert trials.scores.tolist() == [0.8, -np.inf]


@pytest.mark.parametrize("length", ["1h", "2h"])
def test_the_first_of_parallel_runs_is_no_parent(length):
    starts = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(4), "s")
    runs = {"run_id": list("abcd"), "status": "FINISHED", "start_time": starts}
    runs["end_time"] = starts + pd.to_timedelta([length, "1h", "1h", "1h"])
    runs |= {"metrics.val_rmse": [1, 3, 4, 2], "metrics.stopped_epoch": [20, 7, 20, 5]}
    assert read_trials(pd.DataFrame(runs), **RMSE).scores.tolist() == [1, 3, 4, 2]


def test_a_stopwatch_is_not_a_calendar():
    text = "run_id,status,start_time,end_time,loss\nb,done,60,130,0.4\na,done,0,60,0.5\n"
    trials = read_trials(io.StringIO(text), metric="loss", minimize=True)
    assert trials.costs is None and says(trials, "is not a time")


def test_states_under_another_name():
    text = "trial_index,trial_status,loss\n0,COMPLETED,0.5\n1,OUT_OF_MEMORY,0.01\n2,RUNNING,0.02\n"
    trials = read_trials(io.StringIO(text), metric="loss", minimize=True)
    assert trials.scores.tolist() == [0.5, np.inf] and trials.n_pending == 1


def test_seeds_of_one_setting_are_not_independent_trials():
    rows = np.arange(50)
    frame = pd.DataFrame({"trial": rows // 5, "seed": rows % 5, "loss": np.sin(rows)})
    options = {"metric": "loss", "minimize": True}
    for table, sign in [
        (frame, "'trial' has only 10 values in 50 rows"),
        (frame.drop(columns="trial").eval("loss = loss + seed"), "column 'seed'"),
        (frame.rename(columns={"trial": "lr"})[:-1], "'lr'.*'seed'.*crossed"),
        (frame.rename(columns={"trial": "lr", "seed": "param_seed"})[:15], "'lr'.*'param_seed'"),
    ]:
        with pytest.warns(GuaranteeWarning, match=sign):
            read_trials(table, **options)
    for seeds in (rows, 0, np.random.default_rng(0).integers(3, size=50)):
        assert not read_trials(frame.assign(trial=rows, seed=seeds), **options).notes
    sweeps = frame.rename(columns={"seed": "sweep"})
    assert not read_trials(sweeps, study="3", **options).notes
    twice = pd.concat([frame_of("optuna_random_max_svm.csv")] * 2)
    with pytest.warns(GuaranteeWarning, match="'number' has only 60 values in 120 rows"):
        read_trials(twice, minimize=False)


def test_ray_reports_the_trials_that_are_absent():
    trials = read_trials(EXPORTS / "ray_tune_results.csv", **RMSE)
    assert says(trials, "raised an error") and says(trials, "at least 5 trials")


WANDB = """\
"Name","State","Notes","Created","Runtime","Sweep","loss"
"e","running","-","2026-03-02T10:40:00.000Z","5","s1","0.1"
"d","failed","-","2026-03-02T10:30:00.000Z","-","s1","-"
"c","finished","-","2026-03-02T10:20:00.000Z","30","s1","NaN"
"b","crashed","-","2026-03-02T10:10:00.000Z","10","s1","0.2"
"a","finished","-","2026-03-02T10:00:00.000Z","20","s1","0.5"
"""


def read_wandb(text, **options):
    return read_trials(io.StringIO(text), metric="loss", minimize=True, **options)


def test_wandb_runs():
    trials = read_wandb(WANDB)
    assert trials.scores.tolist() == [0.5, np.inf, np.inf, np.inf]
    assert (trials.n_failed, trials.n_pending) == (3, 1)
    assert trials.costs.tolist() == [20, 10, 30, 20] and says(trials, "mean cost of the rest")
    assert read_wandb(WANDB, unfinished="keep").scores.tolist() == [0.5, 0.2, np.inf, np.inf]


def test_several_sweeps_warn_unless_one_is_chosen():
    two = WANDB.replace('"s1","0.5"', '"s0","0.5"')
    with pytest.warns(GuaranteeWarning, match="2 sweeps"):
        read_wandb(two)
    assert read_wandb(two, study="s0").scores.tolist() == [0.5]


def test_wandb_from_its_api():
    summaries = [{"loss": float("nan"), "_runtime": 4}, {"loss": 0.5, "_runtime": 6}]
    frame = pd.DataFrame({"summary": summaries, "config": [{"lr": 1}] * 2, "name": ["b", "a"]})
    for trials in (read_wandb(frame.to_csv()), read_trials(frame, metric="loss", minimize=True)):
        assert trials.scores.tolist() == [0.5, np.inf] and trials.costs.tolist() == [6, 4]


@pytest.mark.parametrize(
    "text",
    [
        "epoch,a - loss,a - loss__MIN,a - loss__MAX\n0,1,1,1\n",
        "Step,a - loss,b - loss\n0,1,2\n",
        "loss,_step\n" + "".join(f"0.5,{step}\n" for step in range(9)),
        "epoch,loss\n" + "".join(f"{epoch},0.5\n" for epoch in range(9)),
        "epoch,step,loss\n" + "".join(f"{i // 4},{i // 2 * 49},0.5\n" for i in range(12)),
        "name,epoch,loss\n" + "".join(f"{n},{epoch},0.5\n" for n in "ab" for epoch in range(5)),
        "loss,trial_id,training_iteration\n0.9,a_00000,1\n0.8,a_00000,2\n",
    ],
)
def test_training_logs_are_refused(text):
    with pytest.raises(ValueError, match="a row for each step"):
        read_wandb(text)


def test_a_best_epoch_is_not_a_training_log():
    epochs = np.random.default_rng(0).integers(1, 9, 30)
    for column in (epochs, np.sort(epochs)):
        assert read_wandb("epoch,loss\n" + "".join(f"{e},0.5\n" for e in column)).n_completed == 30


def test_a_bad_cost_stops_the_reading_only_if_asked_for():
    text = WANDB.replace('"20"', '"-20"')
    assert read_wandb(text).costs is None and says(read_wandb(text), "line 6")
    with pytest.raises(ValueError, match="line 6: the cost"):
        read_wandb(text, cost="Runtime")


def test_learning_curves_survive_csv_and_parquet():
    frame = pd.DataFrame({"loss": [[[1, 0.5], [2, 0.3], [3, 0.4]], [[1, np.nan]], [[1, 0.7]]]})
    for source in (frame, io.StringIO(frame.to_csv()), io.BytesIO(frame.to_parquet())):
        trials = read_trials(source, metric="loss", minimize=True)
        assert trials.scores.tolist() == [0.3, np.inf, 0.7]


def test_the_plot_shows_every_trial():
    trials = read_trials(EXPORTS / "mlflow_search_runs.csv", **RMSE)
    dots, best, crosses = trials.plot().lines
    assert (len(dots.get_xdata()), len(crosses.get_xdata())) == (45, 5)
    assert best.get_ydata()[-1] == trials.scores.min()


@pytest.mark.parametrize("sign", [1, -1])
def test_diverged_trials_do_not_squash_the_plot(sign):
    losses = np.append([4e5, 2e6], np.linspace(0.3, 0.9, 50))
    ax = Trials(sign * losses, minimize=sign > 0).plot()
    dots, _, triangles = ax.lines
    assert len(dots.get_xdata()) == 50 and triangles.get_xdata().tolist() == [1, 2]
    assert np.ptp(ax.get_ylim()) < 1
