"""Make ``nbs/studies/results/automation.csv``: ``python tools/automation_runs.py``.

Each model's held-out rows serve as a population, so a threshold's true share and error are known.
Calibration rows are drawn from it with replacement, and every method gets the same draws.
This needs the housing data, and takes a few minutes.
"""

import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.risk_control import BinaryClassificationController, FWERFixedSequenceTesting
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

import cpopda

OUTPUT = Path(__file__).resolve().parents[1] / "nbs" / "studies" / "results" / "automation.csv"
SEED, RUNS = 0, 300
LABELS = (250, 500, 1000, 2000, 4000)


def held_out(model, X, y, training_rows):
    """Fit a model on a random part of the rows, and return its probabilities for the rest."""
    train, rest = np.split(np.random.default_rng(SEED).permutation(len(y)), [training_rows])
    return model.fit(X[train], y[train]).predict_proba(X[rest]), y[rest].astype(int)


def tasks():
    """Yield a name, probabilities and labels, the levels to try, and any one class to accept."""
    pixels, digits = cpopda.datasets.load_mnist()
    model = LogisticRegression(max_iter=300)
    yield "MNIST", held_out(model, pixels / 255, digits, 1000), (0.02, 0.05), None
    yield "Digits", held_out(GaussianNB(), *load_digits(return_X_y=True), 600), (0.05, 0.1), None
    model = make_pipeline(StandardScaler(), LogisticRegression())
    yield "Cancer", held_out(model, *load_breast_cancer(return_X_y=True), 50), (0.02,), None
    X, value = cpopda.datasets.load_housing()
    X, forest = np.nan_to_num(X), RandomForestClassifier(50, random_state=SEED)
    yield "Housing", held_out(forest, X, value > np.median(value), 2000), (0.05,), None
    yield "Dear houses", held_out(forest, X, value > np.quantile(value, 0.8), 2000), (0.1,), 1


def by_mapie(certainty, wrong, alpha, **options):
    """Return the threshold of MAPIE's controller, whose positive class is a right answer."""
    peer = BinaryClassificationController(np.asarray, "precision", 1 - alpha, 0.9, **options)
    peer.calibrate(np.column_stack([1 - certainty, certainty]), 1 - wrong)
    return np.inf if peer.best_predict_param is None else peer.best_predict_param


def uncorrected(certainty, wrong, alpha):
    """Return the lowest threshold at which these rows' own error is within alpha."""
    order = np.argsort(-certainty)
    certainty, rates = certainty[order], wrong[order].cumsum() / np.arange(1, len(wrong) + 1)
    return certainty[(rates <= alpha) & (np.diff(certainty, append=-1) < 0)].min(initial=np.inf)


def measure(probabilities, y, alpha, label, n):
    """Yield a method, its number of runs, its mean true share, and how often it failed."""
    guess = probabilities.argmax(axis=1) if label is None else np.full(len(y), label)
    certainty, wrong = probabilities[np.arange(len(y)), guess], (guess != y).astype(int)
    rng, classes = np.random.default_rng(SEED), range(probabilities.shape[1])
    draws = rng.integers(len(y), size=(RUNS, n))
    grid = np.unique(np.quantile(certainty, np.linspace(0, 0.99, 100)))
    starts = FWERFixedSequenceTesting(n_starts=3)
    options = {"classes": classes, "label": label}
    ours = (cpopda.control_precision(probabilities[x], y[x], alpha, **options) for x in draws)
    samples = [(certainty[x], wrong[x], alpha) for x in draws]
    thresholds = {
        "cpopda": [result.threshold for result in ours],
        "MAPIE": [by_mapie(*x) for x in samples],
        "MAPIE, quantiles": [by_mapie(*x, list_predict_params=grid) for x in samples],
        "MAPIE, 3 starts": [
            by_mapie(*x, list_predict_params=grid, fwer_method=starts) for x in samples
        ],
        "uncorrected": [uncorrected(*x) for x in samples],
        "unlimited": [uncorrected(certainty, wrong, alpha)],
    }
    for method, found in thresholds.items():
        accepted = certainty >= np.array(found)[:, None]
        failed = (accepted & (wrong == 1)).sum(axis=1) > alpha * accepted.sum(axis=1) + 1e-9
        yield method, len(found), accepted.mean(), accepted.mean(axis=1).std(), failed.mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # both libraries warn when they can accept nothing
    rows = [
        (name, alpha, n, *row)
        for name, data, alphas, label in tasks()
        for alpha, n in tqdm(list(itertools.product(alphas, LABELS)), name)
        for row in measure(*data, alpha, label, n)
    ]
    columns = ["task", "alpha", "labels", "method", "runs", "share", "deviation", "failed"]
    pd.DataFrame(rows, columns=columns).to_csv(OUTPUT, index=False, float_format="%.4g")
