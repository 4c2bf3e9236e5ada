"""Record the public interface in tests/data/api.json: ``python tools/surface.py``.

The record only grows. The tests check that the package still offers all that it lists.
"""

import contextlib
import inspect
import io
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from reference import commands, members, parameters, public

import cpopda
from cpopda.cli.main import build_parser, main
from cpopda.compat import nonparametric, parametric, utils, visualization

ROOT = Path(__file__).resolve().parents[1]
RECORD = ROOT / "tests" / "data" / "api.json"
DATA = ROOT / "cpopda" / "data"


def examples() -> dict[str, Any]:
    """Return a small result of each kind, by a name for the case."""
    from sklearn.linear_model import Ridge

    probabilities, labels = (part[:120] for part in cpopda.datasets.load_mnist_predictions())
    x = np.linspace(0, 1, 120)
    y = (x + np.sin(40 * x) / 4).clip(0, 1)
    trials = cpopda.Trials(y[:30], costs=x[:30] + 1, metric="accuracy", cost="seconds")
    calibration = cpopda.calibrate(probabilities, labels, score=cpopda.RAPS())
    design = {"n_cal": 50, "alpha": 0.1}
    tested = cpopda.Trials(y[:60], test_scores=y[60:])
    pair = {"a": y[:60], "b": y[60:]}
    sizes = cpopda.compare_sizes(
        {"a": probabilities, "b": probabilities},
        labels,
        score={"a": "lac", "b": "aps"},
        rng=0,
        **design,
    )
    online = cpopda.OnlineCalibration(0.2, score="absolute")
    online.update(x, y)
    groups = np.where(x < 0.5, "low", "high")
    by_group = cpopda.calibrate(x, y, score="absolute", strata=groups)
    both = np.column_stack([x, x]), np.column_stack([y, y[::-1]])
    outputs = cpopda.calibrate_outputs(*both, rng=0)
    return {
        "predictive_distribution": cpopda.predictive_distribution(x, y),
        "calibrate_outputs": outputs,
        "evaluate_outputs": outputs.evaluate(*both, 0.1),
        "trials": trials,
        "cdf_band": cpopda.cdf_band(y[:30]),
        "tuning_curve": cpopda.tuning_curve(trials, focus=4),
        "compare": cpopda.compare({"a": trials, "b": y[90:]}),
        "difference": cpopda.compare(pair).difference("a", "b", 2),
        "difference_wins": cpopda.compare(pair).difference("a", "b", 2, measure="wins"),
        "winner_curve": cpopda.winner_curve(tested, budgets=[2, 4]),
        "optimizer_curve": cpopda.optimizer_curve(y.reshape(12, 10).tolist(), budgets=[2, 10]),
        "compare_tasks": cpopda.compare_tasks({"s": pair, "t": pair}, budget=2, baseline="a"),
        "best_of_curve": cpopda.best_of_curve(y.reshape(12, 10) > 0.5, budgets=[1, 2]),
        "race": cpopda.race(pair, budget=2, max_trials=40),
        "forecast": cpopda.forecast(cpopda.datasets.load_mnist_search("mlp").scores[:48]),
        "calibrate_strata": by_group,
        "evaluate_strata": by_group.evaluate(x, y, 0.1, strata=groups),
        "calibrate_weights": cpopda.calibrate(x, y, score="absolute", weights=1 + x),
        "compare_sizes": sizes,
        "size_difference": sizes.difference("a", "b"),
        "online": online,
        "cross_calibration": cpopda.ConformalRegressor(Ridge(), cv=5, random_state=0)
        .fit(x[:, None], y)
        .calibration_,
        "control_risk": cpopda.control_risk([[1, 0.25, 0]] * 9, [10, 20, 30], 0.4),
        "control_precision": cpopda.control_precision(probabilities, labels, 0.2),
        "monitor": cpopda.Monitor(by_group, 0.1),
        "control_recall": cpopda.control_recall([[0.9, 0.4, 0.1]] * 9, [[1, 1, 0]] * 9, 0.2),
        "calibrate_labels": calibration,
        "calibrate_intervals": cpopda.calibrate(x, y, score="absolute", bounds=(0, 1)),
        "evaluate": calibration.evaluate(probabilities, labels, 0.1),
        "size_curve": cpopda.size_curve(probabilities, labels, score="lac"),
        "size_bound": cpopda.size_bound(probabilities, labels, score="zero_one", beta=1, **design),
        "score_size": cpopda.score_size(probabilities, score="aps"),
        "generalization_gap": cpopda.generalization_gap(
            x[::2], y[::2], x[1::2], y[1::2], score="absolute"
        ),
        "plan_split": cpopda.plan_split(Ridge(), x[:, None], y, 200, 0.1, score="absolute", rng=0),
    }


def printed(folder: Path) -> dict[str, Any]:
    """Return what each command prints with --json. Their files go in `folder`."""
    searches = [str(DATA / f"mnist_{name}_search.csv") for name in ("svm", "mlp")]
    metric = ["--metric=accuracy", "--maximize"]
    columns = ["--target=label", "--predictions=p_*", "--score=lac"]
    digits, saved, long = (
        str(DATA / "mnist_predictions.csv"),
        str(folder / "saved.json"),
        folder / "long.csv",
    )
    rows = itertools.product("st", "ab", range(20))
    scores = np.random.default_rng(0)
    long.write_text(
        "task,model,accuracy\n" + "".join(f"{t},{m},{scores.random()}\n" for t, m, _ in rows)
    )
    lines = {
        "curve": [searches[0], *metric],
        "compare": [*searches, *metric, "--name=a", "--name=b"],
        "size": [digits, *columns],
        "tasks": [str(long), *metric, "--split-by", "task", "model", "--budget=2", "--baseline=a"],
        "best-of": [
            str(long),
            "--problem=task",
            "--metric=accuracy",
            "--split-by=model",
            "--bounds",
            "0",
            "1",
        ],
        "forecast": [searches[1], *metric],
        "calibrate": [digits, *columns, "--output", saved],
        "predict": [saved, digits, "--alpha=0.1"],
        "evaluate": [saved, digits, "--alpha=0.1", "--target=label"],
        "precision": [digits, *columns[:2], "--alpha=0.05"],
        "monitor": [saved, digits, "--alpha=0.1", "--target=label", f"--state={folder}/state.json"],
        "compare-sizes": [
            digits,
            *columns[:2],
            "--score",
            "lac",
            "aps",
            "--n-cal=50",
            "--alpha=0.1",
        ],
        "plan trials": ["--budget=2"],
        "plan labels": ["--alpha=0.1", "--min-coverage=0.8"],
    }
    answers = {"demo": build_parser().parse_args(["demo"]).run(None).data()}
    for command, words in lines.items():
        with contextlib.redirect_stdout(io.StringIO()) as text:
            main([*command.split(), *words, "--json"])
        answers[command] = json.loads(text.getvalue())
    return answers


def keys(value: Any, path: str) -> Iterator[str]:
    """Yield the path of every key in nested data."""
    value = value.to_dict() if hasattr(value, "to_dict") else value
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(item, f"{path}.{key}")
    elif isinstance(value, list) and value:
        yield from keys(value[0], f"{path}[]")


def arguments(name: str, item: Any) -> Iterator[str]:
    """Yield a name, then each of its arguments with its position and default."""
    yield name
    signature = parameters(item)
    places = itertools.count()  # an argument that can only be named takes no place
    for given in signature.parameters.values() if signature else ():
        position = "keyword" if given.kind == given.KEYWORD_ONLY else next(places)
        yield f"{name}({position}: {given})"


def surface() -> set[str]:
    """Return a line for each public name, argument, flag and JSON key."""
    names = public() | {
        f"compat.{module.__name__.split('.')[-1]}.{name}": getattr(module, name)
        for module in (nonparametric, parametric, utils, visualization)
        for name in module.__all__
    }
    lines = set()
    for name, item in names.items():
        lines.update(arguments(name, item))
        if inspect.isclass(item):
            fields = getattr(item, "__dataclass_fields__", ())
            lines.update(f"{name}.{field}" for field in fields if not field.startswith("_"))
            for member, value in members(item).items():
                lines.update(arguments(f"{name}.{member}", value))
    for parser in commands(build_parser()):
        for action in parser._actions:
            flag = action.option_strings[-1] if action.option_strings else action.metavar
            default = " (required)" if action.required else f" = {action.default}"
            lines.add(f"{parser.prog} {flag}{default}")
    for name, result in examples().items():
        lines.update(keys(result, f"to_dict {name}"))
    with tempfile.TemporaryDirectory() as folder:
        for command, answer in printed(Path(folder)).items():
            lines.update(keys(answer, f"--json {command}"))
    return lines


if __name__ == "__main__":
    recorded = json.loads(RECORD.read_text(encoding="utf-8")) if RECORD.exists() else []
    RECORD.write_text(json.dumps(sorted({*recorded, *surface()}), indent=0) + "\n", "utf-8")
