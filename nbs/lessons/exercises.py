"""The checks of the lessons' exercises. Students: this file gives the answers away.

An exercise is a function to write. Its check calls the student's function on a few cases and
compares it with a reference. A wrong function that agrees with a known mistake gets that
mistake's hint, and any other gets the general one.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import integrate, special, stats

import cpopda


@dataclass(frozen=True)
class Exercise:
    cases: list[tuple]  # arguments, the simplest first
    right: Callable
    hint: str
    mistakes: dict[str, Callable]  # by hint
    tolerance: float = 1e-6


@dataclass(frozen=True, repr=False)
class Verdict:
    """A message that is true if the answer was right."""

    message: str
    correct: bool = False

    def __repr__(self):
        return self.message

    def __bool__(self):
        return self.correct


def same(answer, expected, tolerance):
    try:
        answer = np.asarray(answer, dtype=float)
    except (TypeError, ValueError):
        return False
    return answer.shape == np.shape(expected) and np.allclose(answer, expected, 0, tolerance)


def plain(value):
    return str(value) if isinstance(value, np.generic) else repr(value)


def brief(value):
    """Write a value on one line, with the middle of a long array left out."""
    with np.printoptions(precision=4, threshold=12, edgeitems=2):
        return " ".join((f"{value:.6g}" if isinstance(value, float) else plain(value)).split())


def check(number, function):
    """Say whether `function` solves the exercise with this number, such as "1.2"."""
    exercise, title = EXERCISES[number], f"Exercise {number}"
    calls = [f"{function.__name__}({', '.join(map(brief, case))})" for case in exercise.cases]
    answers = []
    for call, case in zip(calls, exercise.cases, strict=True):
        try:
            answers.append(function(*copy.deepcopy(case)))
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            return Verdict(f"{title}: not yet.\n{call} raised {problem}\nHint: {exercise.hint}")
    if all(answer is ... for answer in answers):
        return Verdict(f"{title}: not attempted yet.")
    if all(answer is None for answer in answers):
        return Verdict(f"{title}: not yet.\nHint: your function has no `return`.")

    def agreement(other):
        pairs = zip(answers, exercise.cases, strict=True)
        return [same(answer, other(*case), exercise.tolerance) for answer, case in pairs]

    if all(passed := agreement(exercise.right)):
        return Verdict(f"{title}: correct.", correct=True)
    known = (hint for hint, mistake in exercise.mistakes.items() if all(agreement(mistake)))
    first = passed.index(False)
    found = f"{calls[first]} gave {brief(answers[first])}"
    wanted = brief(exercise.right(*exercise.cases[first]))
    return Verdict(f"{title}: not yet.\n{found}, not {wanted}.\nHint: {next(known, exercise.hint)}")


# What the references and the mistakes are made of.


def smallest(holds, start=1):
    """Return the first whole number from `start` for which `holds` is true."""
    while not holds(start):
        start += 1
    return start


def best(scores, k, **options):
    return cpopda.tuning_curve(scores, **options).point(k)


def first_budget(ahead):
    return int(np.argmax(ahead)) + 1 if ahead.any() else math.inf


def dkw(n, confidence, sides=2, shift=1):
    i, margin = np.arange(1, n + 1), math.sqrt(math.log(sides / (1 - confidence)) / (2 * n))
    return np.array([i / n - margin, (i - shift) / n + margin])


def inside(ordered, lower, upper):
    return (lower <= ordered) & (ordered <= upper)


def rank(n, alpha):
    return math.ceil((n + 1) * (1 - alpha))


def ranked(scores, place):
    return np.append(np.sort(scores), np.inf)[place - 1]


def around(centre, half_width):
    return np.column_stack([centre - half_width, centre + half_width])


def by_class(scores, labels, alpha):
    groups = [scores[labels == label] for label in np.unique(labels)]
    return np.array([cpopda.conformal_threshold(group, alpha) for group in groups])


def accuracy_for(size, n_cal, allowed, extra):
    """Return the first whole percentage at which 0-1 sets are small enough on average."""
    return smallest(lambda a: 1 + extra * stats.binom.cdf(allowed, n_cal, a / 100) <= size) / 100


def cdf_gaps(train, test, at):
    return stats.ecdf(train).cdf.evaluate(at) - stats.ecdf(test).cdf.evaluate(at)


def kl_tail(n, a, p):
    return math.exp(-n * (special.rel_entr(a, p) + special.rel_entr(1 - a, 1 - p)))


def rows_for(gap, delta, kl):
    return smallest(lambda n: cpopda.beta_pac_bayes(n, delta=delta, kl=kl) <= gap * n**0.5)


def set_sizes(probabilities, labels, alpha, admits=np.less_equal):
    threshold = cpopda.calibrate(probabilities, labels, score="lac").threshold(alpha)
    return admits(1 - probabilities, threshold).sum(axis=1)


def mean_of(survival):
    return integrate.quad(survival, 0, 1, points=[0.8, 0.9])[0]


rng = np.random.default_rng(0)
FOUR = np.array([3.0, 1.0, 4.0, 2.0])
A, B = rng.beta(5, 2, 41).round(3), rng.beta(170, 30, 29).round(3)
COSTS, BUDGETS = rng.lognormal(1, 1, 41).round(1), np.arange(1, 51)
FAILING = np.where(rng.random(41) < 0.3, np.nan, A)

EXERCISES = {
    "1.1": Exercise(
        [(0.5, 0.9), (0.05, 0.95), (0.01, 0.5), (0.2, 0.99)],
        lambda share, chance: smallest(lambda k: (1 - share) ** k <= 1 - chance),
        "all k trials miss the top with probability (1 - share) ** k.",
        {
            "a search runs whole trials, so round up.": (
                lambda share, chance: math.log(1 - chance) / math.log(1 - share)
            ),
            "one trial more: round up, not down.": (
                lambda share, chance: smallest(lambda k: (1 - share) ** k <= 1 - chance) - 1
            ),
        },
    ),
    "1.2": Exercise(
        [(FOUR, 2, 0.9), (FOUR, 2, 0.1), (A, 5, 0.5), (A, 3, 0.8)],
        lambda losses, k, q: best(losses, k, minimize=True, statistic=q),
        "the smallest of k losses exceeds y only if all k do, so its CDF is 1 - (1 - F) ** k.",
        {
            "that is the largest of k, and the best loss is the smallest.": (
                lambda losses, k, q: best(losses, k, statistic=q)
            ),
            "turning losses into scores also turns the quantile q into 1 - q.": (
                lambda losses, k, q: best(losses, k, minimize=True, statistic=1 - q)
            ),
        },
    ),
    "1.3": Exercise(
        [(FOUR, 1), (FOUR, 2), (A, 7)],
        cpopda.expected_best,
        "the best of k draws is at or below the i-th smallest score with chance (i / n) ** k.",
        {
            "the weights belong to the sorted scores.": (
                lambda s, k: np.diff(np.linspace(0, 1, len(s) + 1) ** k) @ s
            ),
            "(i / n) ** k is a CDF; the weights are its jumps.": (
                lambda s, k: np.linspace(0, 1, len(s) + 1)[1:] ** k @ np.sort(s)
            ),
        },
    ),
    "1.4": Exercise(
        [(FOUR, np.array([3.0])), (A, B), (B, A), (FOUR, FOUR + 1), (A, np.sort(A)[-2:-1])],
        lambda a, b: first_budget(best(a, BUDGETS) > best(b, BUDGETS)),
        "compare the two curves at budgets 1 to 50, and return np.inf if `a` never leads.",
        {
            "a tie is not a lead.": lambda a, b: first_budget(best(a, BUDGETS) >= best(b, BUDGETS)),
            "budgets start at 1, and indices at 0.": (
                lambda a, b: first_budget(best(a, BUDGETS) > best(b, BUDGETS)) - 1
            ),
        },
    ),
    "2.1": Exercise(
        [(1, 0.8), (48, 0.8), (10, 0.95)],
        lambda n, confidence: stats.beta.isf(confidence, n, 1),
        "the largest of n uniforms is below u with probability u ** n.",
        {
            "that is the upper limit; u ** n is the chance that a lower limit fails.": (
                lambda n, confidence: confidence ** (1 / n)
            ),
            "the limit is one-sided, so do not halve the error.": (
                lambda n, confidence: ((1 - confidence) / 2) ** (1 / n)
            ),
        },
    ),
    "2.2": Exercise(
        [
            (np.array([[0.7, 0.2], [0.1, 0.3]]), np.array([0, 0.5]), np.array([0.5, 1])),
            (rng.random((50, 6)), *cpopda.band_limits(6)),
        ],
        lambda samples, *limits: inside(np.sort(samples), *limits).all(axis=1).mean(),
        "a row counts if every one of its sorted values is within its own limits.",
        {
            "the limits are for order statistics, so sort each row.": (
                lambda samples, *limits: inside(samples, *limits).all(axis=1).mean()
            ),
            "that is pointwise coverage; a row counts only if all its limits hold.": (
                lambda samples, *limits: inside(np.sort(samples), *limits).mean()
            ),
        },
    ),
    "2.3": Exercise(
        [(4, 0.8), (48, 0.8), (20, 0.95)],
        lambda n, confidence: cpopda.band_limits(n, confidence=confidence, method="dkw"),
        "solve 2 exp(-2 n eps ** 2) = 1 - confidence for eps, and return (lower, upper).",
        {
            "probabilities lie in [0, 1], so clip the limits.": dkw,
            "just below the i-th score the empirical CDF is (i - 1) / n: use that above.": (
                lambda n, confidence: dkw(n, confidence, shift=0).clip(0, 1)
            ),
            "the band has two sides, so keep the 2 in front of the exponential.": (
                lambda n, confidence: dkw(n, confidence, sides=1).clip(0, 1)
            ),
        },
    ),
    "2.4": Exercise(
        [(np.array([0.1, 0.5]),), (cpopda.band_limits(48)[0],)],
        lambda lower: math.log(0.5, lower[-1]),
        "the band has an upper side while 0.5 ** (1 / k) is at most the last lower limit.",
        {
            "the ratio of logarithms is upside down.": lambda lower: math.log(lower[-1], 0.5),
        },
    ),
    "3.1": Exercise(
        [(FOUR, np.array([1.0, 1.0, 1.0, 9.0]), 3), *((A, COSTS, s) for s in (7, 12, 30))],
        lambda scores, costs, seconds: best(scores, seconds / costs.mean()),
        "turn seconds into trials, without rounding, and read the curve there.",
        {
            "a total is the count times the mean cost, not the median.": (
                lambda scores, costs, seconds: best(scores, seconds / np.median(costs))
            ),
            "the curve's budgets are trials, and you gave it seconds.": (
                lambda scores, costs, seconds: best(scores, seconds)
            ),
        },
    ),
    "3.2": Exercise(
        [
            (np.array([np.nan, 0.9, np.nan, 0.7, 0.8]), 1),
            (np.array([np.nan, 0.9, np.nan]), 1),
            (FAILING, 2),
            (FAILING, 5),
        ],
        lambda scores, k: best(np.nan_to_num(scores), k),
        "replace each NaN by 0, the worst possible accuracy, before you make the curve.",
        {
            "a failed trial used up budget too; dropping it flatters the model.": (
                lambda scores, k: best(scores[~np.isnan(scores)], k)
            ),
        },
    ),
    "3.3": Exercise(
        [(8, 0.8), (5, 0.95), (12, 0.9)],
        lambda k, confidence: smallest(lambda n: 0.5 ** (n / k) <= 1 - confidence),
        "all n trials fall below the median best of k with probability 0.5 ** (n / k).",
        {
            "that is what the default band needs; the floor is lower.": (
                lambda k, confidence: cpopda.trials_needed(k, confidence=confidence)
            ),
            "one trial more: round up, not down.": (
                lambda k, confidence: int(k * math.log(1 - confidence, 0.5))
            ),
        },
    ),
    "3.4": Exercise(
        [(0.8, 1), (0.8, 4), (0.95, 10)],
        lambda confidence, looks: 1 - (1 - confidence) / looks,
        "the chance that some look fails is at most the sum of their chances.",
        {
            "share out the error, 1 - confidence, and not the confidence.": (
                lambda confidence, looks: confidence / looks
            ),
            "that assumes independent looks, but they share trials. Use the union bound.": (
                lambda confidence, looks: confidence ** (1 / looks)
            ),
        },
    ),
    "4.1": Exercise(
        [
            (FOUR, 0.25),
            (FOUR, 0.5),
            (A, 0.1),
            (B, 0.25),
            (FOUR, 0.1),
            (B[:15], 0.1),
            (B[:19], 0.25),
        ],
        lambda scores, alpha: ranked(scores, rank(len(scores), alpha)),
        "take the score of rank ceil((n + 1) * (1 - alpha)), or np.inf if that is past n.",
        {
            "with too few scores, no finite threshold keeps the promise.": (
                lambda s, alpha: min(ranked(s, rank(len(s), alpha)), s.max())
            ),
            "the new score takes a rank too, so there are n + 1.": (
                lambda s, alpha: ranked(s, rank(len(s) - 1, alpha))
            ),
            "np.quantile interpolates, and forgets the new score's own rank.": (
                lambda s, alpha: np.quantile(s, 1 - alpha)
            ),
        },
    ),
    "4.2": Exercise(
        [(19, 0.25, 0.7), (100, 0.1, 0.88), (500, 0.05, 0.94)],
        lambda n, alpha, level: stats.binom.sf(rank(n, alpha) - 1, n, level),
        "coverage is the uniform order statistic of rank r, which is Beta(r, n + 1 - r).",
        {
            "that is the chance of reaching the level, not of falling short.": (
                lambda n, alpha, level: stats.binom.cdf(rank(n, alpha) - 1, n, level)
            ),
            "the Beta law's two parameters add up to n + 1.": (
                lambda n, alpha, level: stats.beta.cdf(level, r := rank(n, alpha), n - r)
            ),
        },
    ),
    "4.3": Exercise(
        [
            (FOUR, np.full(4, 2.0), np.array([10.0, 20.0]), np.array([1.0, 3.0]), 0.25),
            (A - 0.8, COSTS, FOUR, FOUR / 2, 0.1),
        ],
        lambda errors, scales, centres, new_scales, alpha: around(
            centres, cpopda.conformal_threshold(abs(errors) / scales, alpha) * new_scales
        ),
        "calibrate abs(errors) / scales, then solve abs(y - centre) / scale <= threshold for y.",
        {
            "the threshold is in units of the scale, so multiply by each new row's.": (
                lambda errors, scales, centres, new_scales, alpha: around(
                    centres, cpopda.conformal_threshold(abs(errors) / scales, alpha)
                )
            ),
            "errors have signs, and the score is their size.": (
                lambda errors, scales, centres, new_scales, alpha: around(
                    centres, cpopda.conformal_threshold(errors / scales, alpha) * new_scales
                )
            ),
        },
    ),
    "4.4": Exercise(
        [(np.arange(8.0), np.arange(8) % 2, 0.25), (A, np.arange(41) % 3, 0.2)],
        by_class,
        "calibrate each label on its own rows, and return the thresholds in label order.",
        {
            "one threshold for all rows gives only the marginal guarantee.": (
                lambda s, labels, alpha: [cpopda.conformal_threshold(s, alpha)] * len(set(labels))
            ),
        },
    ),
    "5.1": Exercise(
        [(1.5, 100, 0.1), (1.5, 1000, 0.1), (1.1, 30, 0.2), (5.2, 20, 0.3), (3, 12, 0.25)],
        lambda size, n, alpha: accuracy_for(size, n, rank(n, alpha) - 1, 9),
        "try the accuracies 0.01, 0.02, ..., 1 in turn, and return the first that is enough.",
        {
            "at an accuracy of 1 - alpha, about half of all calibrations give full sets.": (
                lambda size, n, alpha: 1 - alpha
            ),
        },
    ),
    "5.2": Exercise(
        [
            (FOUR, FOUR + 2),
            (FOUR + 2, FOUR),
            (A, B),
            (np.zeros(3), np.array([0.0, 1.0])),
            (FOUR + 4, FOUR),
            (FOUR, FOUR + 4),
        ],
        lambda train, test: abs(cdf_gaps(train, test, np.append(train, test))).max(),
        "evaluate both empirical CDFs at every score of either sample.",
        {
            "the gap is a distance, so take the absolute value.": (
                lambda train, test: cdf_gaps(train, test, np.append(train, test)).max()
            ),
            "the gap is between the CDFs, not between the means.": (
                lambda train, test: abs(train.mean() - test.mean())
            ),
        },
    ),
    "5.3": Exercise(
        [(0.95, 100, 90), (0.99, 50, 45), (0.8, 100, 90), (1.0, 100, 90)],
        lambda p, n, n_alpha: kl_tail(n, n_alpha / n, max(p, n_alpha / n)),
        "with a = n_alpha / n_cal, KL(a, p) is a log(a / p) + (1 - a) log((1 - a) / (1 - p)).",
        {
            "the bound holds only for p > n_alpha / n_cal; otherwise return 1.": (
                lambda p, n, n_alpha: kl_tail(n, n_alpha / n, p)
            ),
            "KL is not symmetric: its first argument is n_alpha / n_cal.": (
                lambda p, n, n_alpha: kl_tail(n, max(p, n_alpha / n), n_alpha / n)
            ),
        },
    ),
    "5.4": Exercise(
        [(0.2, 100, 0.05), (0.1, 10**6, 0.05), (0.15, 1, 0.01)],
        lambda gap, models, delta: rows_for(gap, delta, math.log(models)),
        "count n_tr up from 1 until beta / sqrt(n_tr) is at most the gap, with kl = log(models).",
        {
            "the choice among the models has a price: kl = log(models).": (
                lambda gap, models, delta: rows_for(gap, delta, 0)
            ),
        },
    ),
    "6.1": Exercise(
        [(9, 0.1), (100, 0.1), (500, 0.05)],
        lambda n, alpha: math.log(0.5, stats.beta.median(r := rank(n, alpha), n + 1 - r)),
        "find the threshold's rank and its level, then solve 0.5 ** (1 / k) = level.",
        {
            "1 - alpha is the threshold's level only with unlimited calibration rows.": (
                lambda n, alpha: math.log(0.5, 1 - alpha)
            ),
        },
    ),
    "6.2": Exercise(
        [
            (np.array([[0.75, 0.25], [0.5, 0.5], [0.125, 0.875]]), np.array([0, 0, 1]), 0.25),
            (rng.dirichlet(np.ones(5), 40), rng.integers(5, size=40), 0.2),
            (rng.dirichlet(np.ones(5), 41), rng.integers(5, size=41), 0.1),
        ],
        lambda *rows: set_sizes(*rows).mean(),
        "calibrate on the true labels' scores, then count every label within the threshold.",
        {
            "a label whose score equals the threshold is in the set.": (
                lambda *rows: set_sizes(*rows, np.less).mean()
            ),
            "count the labels in each row before you average.": (
                lambda p, labels, alpha: set_sizes(p, labels, alpha).mean() / p.shape[1]
            ),
        },
    ),
    "6.3": Exercise(
        [(9, 9, 1), (90, 99, 20), (18, 19, 5)],
        lambda r, n, k: mean_of(lambda u: stats.binom.cdf(r - 1, n, u) ** k),
        "the smallest exceeds u only if all do; average that chance over a fine grid of u.",
        {
            "that is the largest threshold, and selection keeps the smallest.": (
                lambda r, n, k: mean_of(lambda u: 1 - stats.binom.sf(r - 1, n, u) ** k)
            ),
            "that is the coverage of a candidate chosen beforehand.": lambda r, n, k: r / (n + 1),
        },
        tolerance=1e-3,
    ),
}
