"""Make ``nbs/studies/results/{power,coverage}.csv``: ``python tools/power_study.py``.

The first file has how often each test reports a win or a loss at 95% confidence, on data where
the truth is known. The second has how often the approximate intervals hold it. It takes about
three minutes.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from tqdm import tqdm

from cpopda import Trials, datasets
from cpopda.tuning.measures.contests import Question, contest_of

OUTPUT = Path(__file__).resolve().parents[1] / "nbs" / "studies" / "results"
REPEATS, RESAMPLES, MISS = 1000, 500, 0.025
rng = np.random.default_rng(0)
Pair = tuple[Trials, Trials]

SVM, MLP = (datasets.load_mnist_search(name).scores for name in ("svm", "mlp"))
LEVELS = (np.arange(1000) + 0.5) / 1000
NORMAL = special.ndtri(LEVELS)
SHAPES = {
    "MNIST": (SVM, MLP),
    "equal": (NORMAL, NORMAL),
    "large lead": (NORMAL + 2, NORMAL),
    "unequal spreads": (NORMAL / 10 + 1, NORMAL),
    "steady, with a rare loss": (0 * NORMAL, NORMAL - 1.3),
    "skewed": (0.4 - np.log(LEVELS), -np.log(LEVELS)),
    "heavy ties": (np.round(NORMAL + 0.7), np.round(NORMAL)),
    "rare crashes": (np.where(np.arange(1000) % 10, NORMAL + 2, -80), NORMAL),
    "rare, excellent": (NORMAL + 1, np.where(np.arange(1000) % 25, NORMAL, 4)),
}
DESIGNS = [(5, 5, 1), (8, 30, 1), (30, 8, 1), (20, 20, 1)]  # two sizes and a budget
DESIGNS += [(48, 48, 4), (48, 48, 8), (120, 30, 6), (48, 48, 24)]


def drawn(a: np.ndarray, b: np.ndarray, n: int, m: int) -> Callable[[], Pair]:
    """Draw two independent searches from two populations of scores."""
    return lambda: (Trials(rng.choice(a, n)), Trials(rng.choice(b, m)))


def splits(lead: float) -> Pair:
    """Score two models on 12 splits, which differ far more than the models do."""
    a, b = rng.normal(0, 3, 12) + rng.normal(0, 0.7, (2, 12))
    return Trials(a + lead), Trials(b)


def shared_rows(lead: float) -> Pair:
    """Score 48 trials of each model on 150 shared rows. Each model finds its own rows hard."""
    skill = rng.normal(0, 0.2, (2, 48, 1)) + np.array([lead, 0])[:, None, None]
    ease = 1 + rng.normal(size=150) + rng.normal(size=(2, 1, 150))
    rows = rng.random((2, 48, 150)) < special.expit(skill + ease)
    validation = skill[..., 0] + rng.normal(0, 0.1, (2, 48))
    return Trials(validation[0], test_rows=rows[0]), Trials(validation[1], test_rows=rows[1])


def bootstrap(pair: Pair, k: int, paired: bool) -> int:
    """Judge the gap in the median result by a percentile bootstrap over trials."""
    found, picks = [], None
    for trials in pair:
        n = len(trials.scores)
        picks = picks if paired and picks is not None else rng.integers(n, size=(RESAMPLES, n))
        shown = trials.scores if trials.test_scores is None else trials.test_scores
        ranked = shown[np.take_along_axis(picks, trials.scores[picks].argsort(1), 1)]
        order = ranked.argsort(1)
        middle = (np.diff((np.arange(n + 1) / n) ** k)[order].cumsum(1) < 0.5 - 1e-9).sum(1)
        found.append(np.take_along_axis(ranked, order, 1)[np.arange(RESAMPLES), middle])
    low, high = np.quantile(found[0] - found[1], [MISS, 1 - MISS])
    return int(low > 0) - int(high < 0)


def verdicts(pair: Pair, k: int, paired: bool) -> Iterator[tuple[str, int]]:
    """Yield each test, and 1 if it says that the first model is better, or -1 for the second."""
    models, on = dict(zip("ab", pair, strict=True)), "validation"
    a, b = (trials.scores for trials in pair)
    if pair[0].test_rows is not None:
        on, (a, b) = "test", (trials.test_scores for trials in pair)
    questions = {x: Question(k, on=on, measure=x, paired=paired) for x in ("wins", "mean")}
    questions["curve"] = Question(k, on=on)
    if on == "test":
        questions["mean, all"] = Question(np.inf, on=on, measure="mean")
    for name, question in questions.items():
        contest = contest_of(models, dict.fromkeys(models), question)
        yield name, int(contest.p_value("a", "b") <= MISS) - int(contest.p_value("b", "a") <= MISS)
    ranks = stats.mannwhitneyu(a, b)
    yield "Mann-Whitney", int(ranks.pvalue <= 2 * MISS) * np.sign(ranks[0] - len(a) * len(b) / 2)
    if paired:
        better, worse = (stats.wilcoxon(a, b, alternative=x).pvalue for x in ("greater", "less"))
        yield "Wilcoxon", int(better <= MISS) - int(worse <= MISS)
    yield "bootstrap", bootstrap(pair, k, paired)


def power() -> Iterator[dict]:
    """Yield each test's share of wins and losses in each case."""
    runs = datasets.load_optimizer_runs()["digits"]
    tpe, random = (np.array([x.scores[:40].max() for x in runs[y]]) for y in ("tpe", "random"))
    cases = {
        ("48 trials, budget 8", "equal"): (drawn(MLP, MLP, 48, 48), 8, False),
        ("48 trials, budget 8", "MNIST"): (drawn(SVM, MLP, 48, 48), 8, False),
        ("20 runs", "equal"): (drawn(NORMAL, NORMAL, 20, 20), 1, False),
        ("20 runs", "normal"): (drawn(NORMAL + 0.9, NORMAL, 20, 20), 1, False),
        ("20 runs", "TPE on digits"): (drawn(tpe, random, 20, 20), 1, False),
        ("30 steady runs, 10 erratic", "equal"): (drawn(NORMAL / 10, NORMAL, 30, 10), 1, False),
        ("12 shared splits", "equal"): (lambda: splits(0), 1, True),
        ("12 shared splits", "normal"): (lambda: splits(1), 1, True),
        ("150 shared test rows, budget 1", "equal"): (lambda: shared_rows(0), 1, False),
        ("150 shared test rows, budget 8", "equal"): (lambda: shared_rows(0), 8, False),
        ("150 shared test rows, budget 8", "large"): (lambda: shared_rows(0.8), 8, False),
    }
    for (design, lead), (make, k, paired) in tqdm(cases.items(), disable=None):
        counts = Counter(x for _ in range(REPEATS) for x in verdicts(make(), k, paired))
        for test in dict.fromkeys(name for name, _ in counts):
            shares = {"wins": counts[test, 1] / REPEATS, "losses": counts[test, -1] / REPEATS}
            yield {"design": design, "lead": lead, "test": test} | shares


def coverage() -> Iterator[dict]:
    """Yield how often each approximate interval holds the truth, for each shape and design."""
    for n, m, k in tqdm(DESIGNS, disable=None):
        for shape, pools in SHAPES.items():
            a, b = map(np.sort, pools)
            of_a, of_b = (np.diff((np.arange(len(x) + 1) / len(x)) ** k) for x in (a, b))
            truths = {"wins": of_a @ (np.sign(a[:, None] - b) + 1) @ of_b / 2}
            truths["mean"], hits = of_a @ a - of_b @ b, Counter()
            for _ in range(REPEATS):
                models = dict(zip("ab", drawn(a, b, n, m)(), strict=True))
                for measure, truth in truths.items():
                    found = contest_of(models, {}, Question(k, measure=measure)).test(
                        "a", "b", MISS
                    )
                    hits[measure] += found.lower <= truth <= found.upper
            shares = {measure: hits[measure] / REPEATS for measure in truths}
            yield {"n_a": n, "n_b": m, "budget": k, "shape": shape} | shares


if __name__ == "__main__":
    for study in (power, coverage):
        pd.DataFrame(study()).to_csv(OUTPUT / f"{study.__name__}.csv", index=False)
