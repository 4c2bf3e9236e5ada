"""Make ``nbs/studies/results/splits.csv``: ``python tools/split_backtest.py``.

It sets the plans of ten pilots for each case beside the true set sizes, found by brute force.
This needs the housing data, and takes about a minute.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import set_config
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_digits, make_friedman1
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from tqdm import tqdm

import cpopda

OUTPUT = Path(__file__).resolve().parents[1] / "nbs" / "studies" / "results" / "splits.csv"

small_pixels, small_digits = load_digits(return_X_y=True)
small = small_pixels / 16, small_digits
pixels, digits = cpopda.datasets.load_mnist()
mnist = PCA(30, random_state=0).fit_transform(pixels / 255), digits
housing = tuple(map(np.asarray, cpopda.datasets.load_housing()))
friedman = make_friedman1(30_000, 5, noise=0.3, random_state=0)
tree = DecisionTreeRegressor(min_samples_leaf=10, random_state=0)

tasks = {  # the learner, its data, the score and alpha
    "digits, logistic": (LogisticRegression(max_iter=200), *small, "lac", 0.05),
    "digits, neighbours": (KNeighborsClassifier(), *small, "lac", 0.05),
    "MNIST, naive Bayes": (GaussianNB(), *mnist, "lac", 0.1),
    "housing, tree": (tree, *housing, "absolute", 0.1),
    "diabetes, ridge": (Ridge(0.1), *load_diabetes(return_X_y=True), "absolute", 0.1),
    "Friedman, neighbours": (KNeighborsRegressor(), *friedman, "absolute", 0.1),
}
cases = [
    ("digits, neighbours", 150, 150),
    ("MNIST, naive Bayes", 80, 80),
    ("housing, tree", 80, 80),
    ("diabetes, ridge", 80, 80),
    ("Friedman, neighbours", 80, 80),
    ("digits, logistic", 1000, 300),
    ("digits, neighbours", 1000, 300),
    ("MNIST, naive Bayes", 500, 300),
    ("housing, tree", 500, 300),
    ("diabetes, ridge", 200, 200),
    ("Friedman, neighbours", 20_000, 300),
    ("Friedman, neighbours", 20_000, 5000),
]


def plan(task, labels, rows, seed):
    learner, X, y, score, alpha = tasks[task]
    pilot = np.random.default_rng(seed).permutation(len(y))[:rows]
    return cpopda.plan_split(learner, X[pilot], y[pilot], labels, alpha, score=score, rng=0)


def mean_size(task, train, held, n_cal, rng):
    learner, X, y, score, alpha = tasks[task]
    model = clone(learner).fit(X[train], y[train])
    if score == "lac":
        table = np.zeros((len(held), 10))  # -p orders labels as 1 - p does, without rounding
        table[:, model.classes_] = -model.predict_proba(X[held])
        scores = table[np.arange(len(held)), y[held]]
    else:
        scores = abs(y[held] - model.predict(X[held]))
    rank = int(np.ceil((n_cal + 1) * (1 - alpha) - 1e-9))
    thresholds = np.sort(rng.choice(scores, (n_cal, 200)), axis=0)[rank - 1]
    if score == "lac":
        return np.sort(table.ravel()).searchsorted(thresholds, side="right").mean() / len(held)
    return 2 * thresholds.mean()


def brute_force(task, labels, chosen):
    *_, y, _, alpha = tasks[task]
    others = (np.geomspace(1, alpha * labels / 2, 5).round() / alpha - 1).round().astype(int)
    splits, repeats = np.unique([labels // 5, *chosen, *others]), []
    for seed in range(6 if labels > 1000 else 20):
        rows = np.random.default_rng([1, seed]).permutation(len(y))
        held = rows[labels : labels + 2000]
        repeats.append(
            [
                mean_size(task, rows[: labels - n], held, n, np.random.default_rng(seed))
                for n in splits
            ]
        )
    return pd.Series(np.mean(repeats, axis=0), splits)


if __name__ == "__main__":
    set_config(assume_finite=True, skip_parameter_validation=True)  # thousands of tiny fits
    rows = []
    for case in tqdm(cases):
        for seed in range(10):
            found = plan(*case, seed)
            rows.append([*case, seed, n := found.n_cal, found.lower(n), found.upper(n)])
    plans = pd.DataFrame(
        rows, columns=["task", "labels", "pilot", "seed", "n_cal", "lower", "upper"]
    )
    budgets = plans.groupby(["task", "labels"]).n_cal
    truth = {budget: brute_force(*budget, chosen) for budget, chosen in budgets}
    truth = pd.concat(truth, names=["task", "labels", "n_cal"]).rename("truth").reset_index()
    # A split that no pilot chose has only its true size.
    plans.merge(truth, how="outer").to_csv(OUTPUT, index=False, float_format="%.6g")
