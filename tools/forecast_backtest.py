"""Make ``nbs/studies/results/forecasts.csv``: ``python tools/forecast_backtest.py``.

Each forecast sees a few trials, drawn with replacement from a long search or a distribution, and
is judged against the curve of all of it. This needs the DeBERTa and AlexNet data, and takes about
three minutes.
"""

import warnings
from pathlib import Path

import landscapes
import numpy as np
import pandas as pd
from scipy import stats
from tqdm import tqdm

import cpopda
from cpopda import datasets
from cpopda.compat.parametric import NoisyQuadraticDistribution

OUTPUT = Path(__file__).resolve().parents[1] / "nbs" / "studies" / "results" / "forecasts.csv"
SEED = 1  # the models were chosen with another
SAMPLES = 300
SIZES, BUDGETS, MORE = (24, 48), np.array([100, 150, 1000]), 100


def searches():
    """Yield a group, a name and every possible score."""
    yield "main", "DeBERTa", datasets.load_deberta("deberta-base").scores
    yield "main", "DeBERTaV3", datasets.load_deberta("deberta-v3-base").scores
    yield "main", "AlexNet", datasets.load_alexnet().scores
    yield "main", "MNIST network", datasets.load_mnist_search("mlp").scores
    yield "main", "MNIST SVM", datasets.load_mnist_search("svm").scores
    for task, methods in datasets.load_optimizer_runs().items():
        yield "fresh", task, np.concatenate([run.scores for run in methods["random"]])
    for group, names in [("seen", landscapes.SEEN), ("unseen", landscapes.UNSEEN)]:
        for name in names:
            yield group, name, landscapes.scores_of(name)
    levels = (np.arange(5000) + 0.5) / 5000
    for c in (1, 4):
        model = NoisyQuadraticDistribution(0, 1, c, 0.02)
        yield "made up", f"noisy quadratic, c = {c}", model.ppf(levels)
    yield "made up", "lognormal", stats.lognorm(1).ppf(levels)
    yield "made up", "rare excellent region", levels + (levels > 0.99)


def measure(scores, n):
    """Return a row for each budget."""
    ordered, rng, rows = np.sort(scores), np.random.default_rng(SEED), []
    truth = np.quantile(ordered, 0.5 ** (1 / BUDGETS), method="inverted_cdf")
    wins = np.diff((np.arange(len(ordered) + 1) / len(ordered)) ** MORE)  # to be the best of MORE
    for sample in rng.choice(scores, (SAMPLES, n)):
        try:
            result = cpopda.forecast(sample)
        except ValueError:  # too few different scores
            continue
        found = result.to_frame(budgets=BUDGETS)
        lower, point, upper = (found[side].to_numpy() for side in ("lower", "point", "upper"))
        covered, warned = (lower <= truth) & (truth <= upper), bool(result.doubts)
        better = slice(ordered.searchsorted(result.best), None)
        row = {
            "budget": BUDGETS,
            "covered": covered,
            "too_low": upper < truth,
            "warned": warned,
            "silent_miss": ~covered & (not warned),
            "width": upper - lower,
            "error": abs(point - truth),
            "error_of_best": abs(result.best - truth),
            "gain": result.gain(MORE),
            "true_gain": wins[better] @ (ordered[better] - result.best),
        }
        rows.append(np.transpose(np.broadcast_arrays(*row.values())))
    groups = pd.DataFrame(np.vstack(rows), columns=list(row)).groupby("budget")
    return groups.mean().assign(width=groups["width"].median(), truth=truth, samples=len(rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore", cpopda.GuaranteeWarning)
    cases = [(group, name, scores, n) for group, name, scores in searches() for n in SIZES]
    tables = {(group, name, n): measure(scores, n) for group, name, scores, n in tqdm(cases)}
    pd.concat(tables, names=["group", "search", "trials"]).to_csv(OUTPUT, float_format="%.4g")
