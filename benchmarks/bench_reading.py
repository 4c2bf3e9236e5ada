"""Reading large files, beside pandas.read_csv and beside an earlier commit of cpopda."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import Row, memory, seconds, table, within

import numpy as np
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
EXPORTS = ROOT / "tests" / "data" / "exports"
BASELINE = os.environ.get("CPOPDA_BASELINE", "b21f6e2")  # the commit of the last release
TIMER = """
import json, sys, time, cpopda
for path, options, count in json.loads(sys.argv[1]):
    start = time.process_time()
    assert len(cpopda.read_trials(path, **options).costs) == count
    print(time.process_time() - start)
"""
TRIALS = 100_000
SOURCES = {
    "Optuna": ("optuna_random_max_mlp.csv", {"minimize": False}),
    "scikit-learn": ("sklearn_random_tree_nan.csv", {}),
    "MLflow": ("mlflow_search_runs.csv", {"metric": "val_rmse", "minimize": True}),
    "Ray Tune": ("ray_tune_results.csv", {"metric": "val_rmse", "minimize": True}),
}


def enlarge(name: str, n: int, folder: Path) -> Path:
    """Write an export of `n` trials in the form of a real one, with fresh numbers and times."""
    rng = np.random.default_rng(0)
    real = pd.read_csv(EXPORTS / name).iloc[:-1]  # MLflow's last row is the parent
    frame = real.iloc[rng.integers(len(real), size=n)].reset_index(drop=True)
    floats = frame.select_dtypes(float).columns
    frame[floats] *= rng.uniform(0.9, 1, size=(n, len(floats)))
    length = pd.to_timedelta(rng.integers(10**5, 10**7, size=n), unit="us")
    start = pd.Timestamp("2026-01-01") + pd.to_timedelta(10 * np.arange(n), unit="s") + length
    fresh = {
        "number": np.arange(n),
        "trial_id": [f"b31f9_{trial:05}" for trial in range(n)],
        "run_id": [rng.bytes(16).hex() for _ in range(n)],
        "datetime_start": start,
        "datetime_complete": start + length,
        "duration": length,
        "start_time": start[::-1].floor("ms").tz_localize("UTC"),
        "end_time": (start + length)[::-1].floor("ms").tz_localize("UTC"),
    }
    frame = frame.assign(**{column: fresh[column] for column in fresh if column in frame})
    if "rank_test_score" in frame:
        ranks = frame["mean_test_score"].rank(ascending=False, method="min", na_option="bottom")
        frame["rank_test_score"] = ranks.astype(int)
    path = folder / f"{n}_{name}"
    frame.drop(columns="Unnamed: 0").to_csv(path)
    return path


def python(version: Path, *arguments: object) -> tuple[str, float, float]:
    """Run Python with the cpopda in a folder. Return its output, CPU seconds and peak megabytes."""
    command = [sys.executable, "-W", "ignore", *map(str, arguments)]
    with subprocess.Popen(command, cwd=version, stdout=subprocess.PIPE, text=True) as process:
        output, (_, status, used) = process.stdout.read(), os.wait4(process.pid, 0)
    assert status == 0, command
    unit = 1e-6 if sys.platform == "darwin" else 1024e-6
    return output, used.ru_utime + used.ru_stime, used.ru_maxrss * unit


def predict_rows(folder: Path, earlier: Path) -> list[Row]:
    """Time the whole command, start-up included, on a million rows and on a hundred."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.dirichlet(np.ones(10), 10_000)).add_prefix("p_")
    frame["label"] = (frame * rng.random(frame.shape)).to_numpy().argmax(axis=1)
    header, *lines = frame.to_csv(index=False).splitlines(keepends=True)
    for count in (100, 1_000_000):
        with (folder / f"{count}.csv").open("w") as file:
            file.write(f"id,{header}")
            file.writelines(f"r{row},{lines[row % len(lines)]}" for row in range(count))
    saved, columns = folder / "saved.json", ["--target", "label", "--predictions", "p_*"]
    calibrate = ["calibrate", folder / "100.csv", *columns, "--score", "lac", "-o", saved]
    python(earlier, "-m", "cpopda", *calibrate)
    rows = []
    for count, repeats in [(100, 2), (1_000_000, 1)]:
        predict = ["predict", saved, folder / f"{count}.csv", "--alpha", 0.1, "-o", folder / "out"]
        (ours, peak), (before, peak_before) = (
            min(python(version, "-m", "cpopda", *predict)[1:] for _ in range(repeats))
            for version in (ROOT, earlier)
        )
        rows.append(within(f"`cpopda predict`, {count:,} rows", ours, before, "last release", 1.1))
    row = memory("Peak memory of that command", peak, 1000)
    return [*rows, row._replace(peer=f"last release: {peak_before:,.1f} MB")]


def run(folder: Path) -> list[Row]:
    """Time `predict`, each tracker's export, and how the time grows with the rows."""
    archive = subprocess.check_output(["git", "archive", BASELINE, "cpopda"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    rows, last = [], predict_rows(folder, folder)  # first, since a child inherits our peak memory
    files = [(*source, TRIALS) for source in SOURCES.values()]
    files.append((*SOURCES["Optuna"], TRIALS // 10))
    jobs = [(str(enlarge(name, n, folder)), options, n) for name, options, n in files]
    outputs = (python(x, "-c", TIMER, json.dumps(jobs * 3))[0].split() for x in (ROOT, folder))
    ours, before = (np.array(x, dtype=float).reshape(3, -1).min(axis=0) for x in outputs)
    for tracker, (path, *_), own, earlier in zip(SOURCES, jobs, ours, before, strict=False):
        peer = seconds(partial(pd.read_csv, path), 3)
        rows.append(within(f"Read {TRIALS:,} {tracker} trials", own, peer, "read_csv", 10))
        rows.append(within("The same", own, earlier, "last release", 1.1))
    rows.append(within("Ten times the Optuna trials", ours[0], ours[-1], "10,000 trials", 15))
    return rows + last


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(table(run(Path(scratch))))
