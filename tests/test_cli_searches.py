"""`cpopda curve` and `cpopda compare` on real Optuna studies, long tables and repeated runs."""

import json
import shutil
import subprocess

import numpy as np
import optuna
import pandas as pd
import pytest

import cpopda
from cpopda.cli.main import main

SCORE = ["--metric", "valid", "--maximize"]


@pytest.fixture
def run(capsys):
    def call(*words, status=0):
        assert main([str(word) for word in words]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return call


@pytest.fixture
def answer(run):
    return lambda *words: json.loads(run(*words, "--json"))


def flat(text):
    return " ".join(text.split())


def learning(trial):
    """A learning curve whose order is the same at every step, so that no record is pruned."""
    final = 1 - sum((trial.suggest_float(name, 0, 1) - 0.3) ** 2 for name in "xy")
    trial.report(final - 0.1, step=0)
    if trial.should_prune():
        raise optuna.TrialPruned
    return final


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Optuna's defaults, and random search with and without the default pruner, on one seed."""
    path = tmp_path_factory.mktemp("optuna") / "studies.db"
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for name, sampler, pruner in [
        ("default", optuna.samplers.TPESampler(seed=0), None),
        ("pruned", optuna.samplers.RandomSampler(seed=0), None),
        ("unpruned", optuna.samplers.RandomSampler(seed=0), optuna.pruners.NopPruner()),
    ]:
        study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
        study.optimize(learning, n_trials=60)
        saved = optuna.create_study(storage=storage, study_name=name, direction="maximize")
        saved.add_trials(study.trials)
    return path


@pytest.mark.parametrize("policy", ["worst", "keep", "drop"])
def test_optunas_default_pruner_earns_no_grade(studies, run, answer, policy):
    words = ["compare", studies, "--study=unpruned", "--study=pruned", "--unfinished", policy]
    found = answer(*words)
    assert "were pruned" in flat(" ".join(found["notes"])) and not found["doubts"]
    assert {grade for pair in found["evidence"] for grade in pair["grades"]} == {"none"}
    assert "A win against pruned is approximate" in found["verdict"]
    assert "-inf [" not in run(*words)


def test_optunas_default_sampler_is_doubted_or_called_unknown(studies, answer):
    found = answer("curve", studies, "--study=default")
    assert "TPE" in " ".join(found["doubts"]) or "sampler is unknown" in " ".join(found["notes"])


@pytest.mark.skipif(optuna.__version__.startswith("4."), reason="Optuna 4's TPE leaves no mark")
def test_optunas_default_sampler_is_doubted_first(studies, run, answer):
    found = answer("compare", studies, "--baseline", "unpruned")
    assert list(found["curves"]) == ["default", "pruned", "unpruned"]
    doubt, _, rest = found["verdict"].partition("No grade that involves default")
    assert doubt.startswith("Doubt") and "TPE" in doubt and "optimizer_curve" in doubt
    assert "evidence" not in doubt and "higher is better" in rest
    text = run("compare", studies, "--baseline", "unpruned")
    assert max(map(len, text.splitlines())) <= 100 and "(in doubt)" in text
    assert "TPE" in run("compare", studies, "--format", "csv").splitlines()[1]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_table_compiles_and_fits_the_page(studies, run, tmp_path):
    names = [f"--name={name}" for name in ("TPE_100%", "a & b", "=x|y")]
    table = run("compare", studies, *names, "--format", "latex")
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{document}\n{table}\n\\end{{document}}\n")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert log.returncode == 0 and "Overfull" not in log.stdout, log.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The same experiment as one long table, and as a folder of runs for each method."""
    path, rng = tmp_path_factory.mktemp("searches"), np.random.default_rng(0)
    frames = []
    for method, runs, n, shift in [("tuned", 12, 12, 1.0), ("random", 1, 72, 0.0)]:
        (path / method).mkdir()
        for seed in range(runs):
            valid = rng.random(n)
            frame = pd.DataFrame({"valid": valid + shift, "test": valid - shift, "gpu": 2.0})
            frame.to_csv(path / method / f"{seed}.csv", index=False)
            frames.append(frame.assign(method=method, repeat=seed))
    pd.concat(frames).to_csv(path / "long.csv", index=False)
    return path


def models_in(folder):
    options = {"metric": "valid", "test_metric": "test", "cost": "gpu", "minimize": False}
    tuned, random = (cpopda.read_searches(folder / x, **options) for x in ("tuned", "random"))
    return {"tuned": list(tuned.values()), "random": random["0"]}


@pytest.mark.parametrize(
    ("flags", "options"),
    [([], {}), (["--test-metric", "test"], {"on": "test"}), (["--cost", "gpu"], {"by": "cost"})],
)
def test_repeated_runs_beside_a_random_search(folder, answer, flags, options):
    expected = cpopda.compare(models_in(folder), **options).verdict
    assert "strong evidence" in expected and "12 runs and 72 trials" in expected
    for source in [
        [folder / "long.csv", "--split-by", "method", "--runs-by", "repeat"],
        [folder / "tuned", folder / "random", "--runs"],
        [folder / "tuned" / "*.csv", folder / "random" / "*.csv", "--runs"],
    ]:
        assert answer("compare", *source, *SCORE, *flags)["verdict"] == expected


def test_repeating_an_adaptive_search_answers_its_doubt(tmp_path, capsys):
    for seed, scores in enumerate(np.sort(np.random.default_rng(0).random((8, 30)))):
        pd.DataFrame({"trial": range(30), "valid": scores + np.arange(30) % 2 / 9}).to_csv(
            tmp_path / f"{seed}.csv", index=False
        )
    assert main(["curve", str(tmp_path / "0.csv"), *SCORE]) == 0
    assert all("trial order" in flat(text) for text in capsys.readouterr())
    assert main(["curve", str(tmp_path), "--runs", *SCORE]) == 0
    out, err = capsys.readouterr()
    assert "Doubt" not in out and not err


def test_each_kind_of_curve(folder, answer, tmp_path):
    models, single = models_in(folder), folder / "random" / "0.csv"
    for words, expected in [
        ([folder / "tuned", "--runs"], cpopda.optimizer_curve(models["tuned"], budgets=[2, 4])),
        (
            [folder / "long.csv", "--where=method=tuned", "--runs-by=repeat", "--cost=gpu"],
            cpopda.optimizer_curve(models["tuned"], budgets=[2, 4], by="cost"),
        ),
        ([single, "--test-metric=test"], cpopda.winner_curve(models["random"], budgets=[2, 4])),
        (
            [single, "--anytime", "--focus=4"],
            cpopda.tuning_curve(models["random"], focus=4, anytime=True),
        ),
    ]:
        found = answer("curve", *words, *SCORE, "--budgets", 2, 4, "--plot", tmp_path / "a.svg")
        assert found["lower"] == expected.lower([2, 4]).tolist()
        assert found["upper"] == expected.upper([2, 4]).tolist()


def test_the_difference_at_a_budget(folder, answer):
    words = ["compare", folder / "tuned", folder / "random", "--runs", *SCORE, "--difference", 4]
    result = cpopda.compare(models_in(folder))
    for flags, expected in [
        ([], result.difference("tuned", "random", 4)),
        (
            ["--baseline=tuned", "--confidence=0.8"],
            result.difference("random", "tuned", 4, confidence=0.8),
        ),
    ]:
        found = answer(*words, *flags)
        assert (found["lower"], found["p_value"]) == (expected.lower, expected.p_value)


def test_a_folder_holds_several_models(folder, answer):
    found = answer("compare", folder / "tuned", *SCORE, "--baseline", 3, "--budgets", 1, 2)
    assert len(found["curves"]) == 12 and found["budgets"] == [1, 2] and found["baseline"] == "3"


def test_plans_for_anytime_bands_and_rare_classes(answer):
    planned = answer("plan", "trials", "--budget", 8, "--anytime")["trials"]
    assert cpopda.reach(planned, focus=8, anytime=True) == 8
    assert cpopda.reach(planned - 1, focus=8, anytime=True) < 8
    flags = ["--alpha", 0.1, "--min-coverage", 0.85, "--shares", 0.95, 0.05]
    expected = cpopda.labels_needed(0.1, min_coverage=0.85, shares=[0.95, 0.05])
    assert answer("plan", "labels", *flags)["labels"] == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare long.csv", "--split-by"),
        ("compare long.csv --split-by method repeat", "--runs-by"),
        ("compare long.csv --split-by method --baseline best", "baseline must be one of"),
        ("compare long.csv --split-by method --on test", "--test-metric"),
        ("compare long.csv --split-by method --anytime", "--focus"),
        ("compare tuned --difference 2", "two models"),
        ("compare tuned random --runs --difference 2 --budgets 4", "Leave out --budgets"),
        ("compare tuned random --runs --name a", "--name 2 times"),
        ("compare tuned random --runs --budgets 50", "shortest run"),
        ("curve random --runs", "One run"),
        ("curve random/0.csv --cost gpu", "by trials"),
        ("curve random/0.csv --on tests", "on must be one of"),
    ],
)
def test_bad_input_is_one_line(folder, run, monkeypatch, words, message):
    monkeypatch.chdir(folder)
    error = run(*words.split(), *SCORE, status=2)
    assert error.count("\n") == 1 and message in error
