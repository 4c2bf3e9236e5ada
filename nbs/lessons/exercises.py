"""The checks of the lessons' exercises. Students: this file gives the answers away.

Each exercise has a reference function. Its keyword arguments are the places where a student may
go wrong, so that `partial` can make each known mistake. The cases are small enough to solve by
counting outcomes. A case that lies exactly on a boundary uses numbers such as 0.25, which floating
point holds exactly, unless rounding is what the case is about.
"""

import itertools
import math
from functools import partial

import numpy as np
from marking import Exercise, mark
from scipy import integrate, special, stats

import cpopda

EXERCISES = {}


def check(number, function):
    """Print whether `function` solves the exercise with this number, such as "1.2"."""
    if str(number) not in EXERCISES:
        raise ValueError(f"There is no exercise {number!r}. Choose from {', '.join(EXERCISES)}.")
    if not callable(function):
        raise TypeError("Give `check` your function itself: its name, with no brackets after it.")
    verdict = mark(EXERCISES[str(number)], function)
    print(f"Exercise {number}: {verdict.message}")
    if verdict.hint:
        print(f"Hint: {verdict.hint}")
    return verdict


def smallest(holds):
    """Return the first whole number from 1 for which `holds` is true."""
    return next(filter(holds, itertools.count(1)))


def quantile(values, p):
    return np.sort(values)[math.ceil(len(values) * p) - 1]


def best(scores, k):
    return quantile(scores, 0.5 ** (1 / k))


def rank(n, alpha):
    return math.ceil((n + 1) * (1 - alpha))


rng = np.random.default_rng(0)
FOUR = np.array([3.0, 1.0, 4.0, 2.0])
A, B = rng.beta(5, 2, 41).round(4), rng.beta(170, 30, 29).round(4)
COSTS = rng.lognormal(1, 1, 41).round(1)
ROUND_UP = "you are one short. Round up, not down."
WHOLE = "the answer is a count, so round it up to a whole number."


# Lesson 1


def trials_for_top(share, chance, rounded=math.ceil):
    return rounded(math.log(1 - chance) / math.log(1 - share))


EXERCISES["1.1"] = Exercise(
    trials_for_top,
    {
        "all k trials miss the top with probability (1 - share) ** k.": [
            (0.5, 0.9),
            (0.05, 0.95),
            (0.01, 0.5),
        ],
        "here two trials give exactly the chance asked for, and that is enough.": [(0.5, 0.75)],
    },
    {
        WHOLE: partial(trials_for_top, rounded=float),
        ROUND_UP: partial(trials_for_top, rounded=math.floor),
        "round up: the nearest whole number may fall short of the chance.": (
            partial(trials_for_top, rounded=round)
        ),
        "the chance that every trial misses must be at most 1 - chance.": (
            lambda share, chance: trials_for_top(share, 1 - chance)
        ),
        "one trial misses the top with probability 1 - share.": (
            lambda share, chance: trials_for_top(1 - share, chance)
        ),
    },
)


def best_loss(losses, k, q, pick=quantile):
    return pick(losses, 1 - (1 - q) ** (1 / k))


EXERCISES["1.2"] = Exercise(
    best_loss,
    {
        "the smallest of k losses exceeds y only if all k do, so its CDF is 1 - (1 - F) ** k.": [
            (FOUR, 2, 0.9),
            (FOUR, 2, 0.1),
            (A, 5, 0.5),
            (A, 3, 0.8),
        ],
        "some of these losses tie. Each trial has a rank of its own, so keep the repeats.": [
            (np.array([2.0, 1.0, 1.0, 1.0, 3.0]), 1, 0.5)
        ],
    },
    {
        "that is the largest of k, and the best loss is the smallest.": (
            lambda losses, k, q: quantile(losses, q ** (1 / k))
        ),
        "turning losses into scores also turns the quantile q into 1 - q.": (
            lambda losses, k, q: best_loss(losses, k, 1 - q)
        ),
        "your level is right, but np.quantile interpolates. Pick one of the losses.": (
            partial(best_loss, pick=np.quantile)
        ),
        "your level is right, but the losses must be sorted first.": (
            partial(best_loss, pick=lambda x, p: x[math.ceil(len(x) * p) - 1])
        ),
        "your level is right, but rank r is at index r - 1.": (
            partial(best_loss, pick=lambda x, p: np.sort(x)[math.ceil(len(x) * p)])
        ),
        "your level is right, but the rank must be rounded up.": (
            partial(best_loss, pick=lambda x, p: np.sort(x)[math.floor(len(x) * p) - 1])
        ),
    },
)


def mean_best(scores, k, weigh=np.diff, order=np.sort):
    return weigh(np.linspace(0, 1, len(scores) + 1) ** k) @ order(scores)


EXERCISES["1.3"] = Exercise(
    mean_best,
    {
        "the best of k draws is at or below the i-th smallest score with chance (i / n) ** k.": [
            (FOUR, 1),
            (FOUR, 2),
            (A[:6], 4),
        ],
        "some of these scores tie. The chance of each distinct value must count only once.": [
            (np.array([2.0, 1.0, 2.0]), 2),
            (np.array([0.5, 0.75, 0.5, 0.25, 0.75, 0.75]), 3),
        ],
    },
    {
        "the weights are right, but they belong to the sorted scores.": (
            partial(mean_best, order=np.array)
        ),
        "(i / n) ** k is a CDF. The weights are its jumps.": (
            partial(mean_best, weigh=lambda cdf: cdf[1:])
        ),
        "that draws without replacement, but here a score may be drawn again.": (
            lambda scores, k: np.mean([max(some) for some in itertools.combinations(scores, k)])
        ),
        "a score that occurs twice is twice as likely to be drawn, so keep the repeats.": (
            lambda scores, k: mean_best(np.unique(scores), k)
        ),
    },
)


def first_lead(a, b, leads=np.greater):
    return next((k for k in range(1, 51) if leads(best(a, k), best(b, k))), math.inf)


EXERCISES["1.4"] = Exercise(
    first_lead,
    {
        "compare estimate(a, k) with estimate(b, k) for k = 1, 2, 3 and so on.": [
            (np.array([1.0, 5.0, 2.0]), np.array([3.0])),
            (A, B),
            (B, A),
        ],
        "here `a` never leads, so return np.inf.": [(FOUR, FOUR + 1)],
        "here the curves are level before `a` leads, and a tie is not a lead.": [
            (np.array([1.0, 5.0, 3.0]), np.array([3.0]))
        ],
        "here `a` leads only at a large budget. Try every budget from 1 to 50.": [
            (np.arange(72.0), np.array([70.0]))
        ],
    },
    {
        "budgets start at 1, and indices at 0.": lambda a, b: first_lead(a, b) - 1,
        "that is where `b` leads `a`.": lambda a, b: first_lead(b, a),
    },
)


# Lesson 2

EXERCISES["2.1"] = Exercise(
    lambda n, confidence: (1 - confidence) ** (1 / n),
    {"the largest of n uniforms is below u with probability u ** n.": [(48, 0.8), (10, 0.95)]},
    {
        "u ** n is the chance that the claim fails, so it must equal 1 - confidence.": (
            lambda n, confidence: confidence ** (1 / n)
        ),
        "the claim is one-sided, so do not halve the error.": (
            lambda n, confidence: ((1 - confidence) / 2) ** (1 / n)
        ),
        "that is the share above your best trial. We want the share below it.": (
            lambda n, confidence: 1 - (1 - confidence) ** (1 / n)
        ),
    },
)


def audit(samples, lower, upper, order=np.sort, rows=np.all, total=np.mean):
    ordered = order(samples)
    return total(rows((lower <= ordered) & (ordered <= upper), axis=1))


EXERCISES["2.2"] = Exercise(
    audit,
    {
        "a row counts if every one of its sorted values is within its own two limits.": [
            (np.array([[0.7, 0.2], [0.1, 0.3], [0.6, 0.9]]), np.array([0, 0.5]), np.r_[0.5, 1]),
            (rng.random((50, 6)), *cpopda.band_limits(6)),
            (np.array([[0.1, 0.9], [0.6, 0.2], [0.4, 0.3]]), np.r_[0, 0.5], np.r_[0.5, 1]),
        ]
    },
    {
        "the limits are for order statistics, so sort each row.": partial(audit, order=np.array),
        "you sorted the columns. Each row is one sample, so sort along axis 1.": (
            partial(audit, order=partial(np.sort, axis=0))
        ),
        "that is pointwise coverage. A row counts only if all its limits hold.": (
            partial(audit, rows=np.mean)
        ),
        "a row counts if all its limits hold, not if any one does.": partial(audit, rows=np.any),
        "that is the number of rows. Divide to get their share.": partial(audit, total=np.sum),
    },
)


def dkw_limits(n, confidence, sides=2, before=(0, 1), ends=(0, 1)):
    i, margin = np.arange(1, n + 1), math.sqrt(math.log(sides / (1 - confidence)) / (2 * n))
    return np.clip([(i - before[0]) / n - margin, (i - before[1]) / n + margin], *ends)


EXERCISES["2.3"] = Exercise(
    dkw_limits,
    {
        "solve 2 exp(-2 n eps ** 2) = 1 - confidence for eps, and return (lower, upper).": [
            (4, 0.8),
            (48, 0.8),
            (20, 0.95),
        ]
    },
    {
        "probabilities lie between 0 and 1, so clip the limits.": (
            partial(dkw_limits, ends=(-np.inf, np.inf))
        ),
        "your upper limits can be tighter: just below the i-th score, the height is (i - 1) / n.": (
            partial(dkw_limits, before=(0, 0))
        ),
        "your lower limits can be tighter: at the i-th score, the height is already i / n.": (
            partial(dkw_limits, before=(1, 1))
        ),
        "F must be near both ends of each jump, so go down from its top and up from its foot.": (
            partial(dkw_limits, before=(1, 0))
        ),
        "the band has two sides, so keep the 2 in front of the exponential.": (
            partial(dkw_limits, sides=1)
        ),
        "the inequality gives the chance of failing, which is 1 - confidence.": (
            lambda n, confidence: dkw_limits(n, 1 - confidence)
        ),
    },
)

EXERCISES["2.4"] = Exercise(
    lambda lower: math.log(0.5, lower[-1]),
    {
        "the band has an upper side while 0.5 ** (1 / k) is at most the last lower limit.": [
            (np.array([0.1, 0.75]),),
            (cpopda.band_limits(48, method="ld_equal_tailed")[0],),
        ]
    },
    {
        "the ratio of logarithms is upside down.": lambda lower: math.log(lower[-1], 0.5),
        "that is the last whole budget. The reach is a real number, so do not round.": (
            lambda lower: int(math.log(0.5, lower[-1]))
        ),
        "use the highest of the lower limits, which is the last.": (
            lambda lower: math.log(0.5, lower[0])
        ),
    },
    tolerance=1e-3,
)


# Lesson 3


def best_for(scores, costs, seconds, typical=np.mean, rounded=float):
    return best(scores, rounded(seconds / typical(costs)))


EXERCISES["3.1"] = Exercise(
    best_for,
    {
        "every trial here costs one second, so read the estimated curve at k = seconds.": [
            (A, np.ones(41), seconds) for seconds in (1, 2, 5, 9)
        ],
        "you read the curve rightly. Divide the seconds by the mean cost, to get k.": [
            (A, np.full(41, 2.0), 8),
            (FOUR, np.array([1.0, 1.0, 1.0, 9.0]), 3),
            (A[:40], np.tile([1.0, 1.0, 2.0, 8.0], 10), 6),
        ],
        "whole numbers of trials work. Here k is a fraction, so use it without rounding.": [
            (FOUR, np.array([1.0, 1.0, 1.0, 9.0]), 4.5),
            *((A, COSTS, seconds) for seconds in (7, 12, 30)),
        ],
        "here the seconds buy less than one trial. The curve takes a k even below 1.": [
            (A, COSTS, 2)
        ],
    },
    {
        "a total is the count times the mean cost, not the median.": (
            partial(best_for, typical=np.median)
        ),
        "divide by the cost of one trial, not of all of them.": partial(best_for, typical=np.sum),
        "the curve's budgets are trials, and you gave it seconds.": (
            partial(best_for, typical=lambda costs: 1)
        ),
        "you rounded the trials down. The curve takes fractions of a trial.": (
            partial(best_for, rounded=math.floor)
        ),
        "you rounded the trials up. The curve takes fractions of a trial.": (
            partial(best_for, rounded=math.ceil)
        ),
    },
)


def best_with_failures(scores, k, fill=lambda scores: 0):
    return best(np.where(np.isnan(scores), fill(scores), scores), k)


EXERCISES["3.2"] = Exercise(
    best_with_failures,
    {
        "a crashed trial can never win, so replace each NaN by the worst possible accuracy.": [
            (np.array([np.nan, 0.9, np.nan, 0.7, 0.8]), 1),
            *((np.where(np.arange(41) % 3, A, np.nan), k) for k in (1, 2, 5)),
        ],
        "here most trials crash, so the median search ends with nothing: an accuracy of 0.": [
            (np.array([np.nan, 0.9, np.nan]), 1)
        ],
    },
    {
        "a crashed trial used up budget too, and dropping it flatters the model.": (
            lambda scores, k: best(scores[~np.isnan(scores)], k)
        ),
        "the mean gives a crashed trial credit that it did not earn.": (
            partial(best_with_failures, fill=np.nanmean)
        ),
        "NumPy sorts NaN last, so your crashed trials count as the best ones.": best,
    },
)


def fewest_trials(k, confidence, rounded=math.ceil):
    return rounded(k * math.log(1 - confidence, 0.5))


EXERCISES["3.3"] = Exercise(
    fewest_trials,
    {
        "all n trials fall below the median best of k with probability 0.5 ** (n / k).": [
            (8, 0.8),
            (5, 0.95),
            (4, 0.9),
        ]
    },
    {
        "that is what the default band needs. The floor is lower.": (
            lambda k, confidence: cpopda.trials_needed(k, confidence=confidence)
        ),
        WHOLE: partial(fewest_trials, rounded=float),
        ROUND_UP: partial(fewest_trials, rounded=math.floor),
        "0.5 ** (n / k) is the chance of failing, so compare it with 1 - confidence.": (
            lambda k, confidence: fewest_trials(k, 1 - confidence)
        ),
    },
)

EXERCISES["3.4"] = Exercise(
    lambda confidence, looks: 1 - (1 - confidence) / looks,
    {
        "for example, 4 looks share an error of 0.2, so each may fail with a chance of 0.05.": [
            (0.8, 4),
            (0.95, 10),
            (0.8, 1),
        ]
    },
    {
        "share out the error, 1 - confidence, and not the confidence.": (
            lambda confidence, looks: confidence / looks
        ),
        "that assumes independent looks, but they share trials. Use the union bound.": (
            lambda confidence, looks: confidence ** (1 / looks)
        ),
        "that is each look's error. Return its confidence.": (
            lambda confidence, looks: (1 - confidence) / looks
        ),
        "dividing by the looks is right, but the error to divide is 1 - confidence.": (
            lambda confidence, looks: 1 - confidence / looks
        ),
        "your union bound is right, but it is for one model's bands, so do not halve again.": (
            lambda confidence, looks: 1 - (1 - confidence) / (2 * looks)
        ),
        "that is the confidence of all the looks, if each has `confidence`. Go the other way.": (
            lambda confidence, looks: 1 - (1 - confidence) * looks
        ),
    },
)


# Lesson 4

TOO_FEW = "no finite threshold keeps the promise with so few scores, so return np.inf."


def threshold_of(scores, alpha, place=rank):
    return np.append(np.sort(scores), [np.inf] * 2)[place(len(scores), alpha) - 1]


EXERCISES["4.1"] = Exercise(
    threshold_of,
    {
        "sort the scores, and take the one of rank ceil((n + 1) * (1 - alpha)).": [
            (FOUR, 0.5),
            (A, 0.1),
            (B, 0.25),
            (B[:25], 0.1),
            (B[:12], 0.4),
        ],
        "here (n + 1) * (1 - alpha) is a whole number already, and that is the rank.": [
            (B[:15], 0.25)
        ],
        "here the rank is exactly n, so the largest score will do.": [(FOUR, 0.25)],
        TOO_FEW: [(FOUR, 0.1)],
    },
    {
        "the new score takes a rank too, so there are n + 1.": (
            partial(threshold_of, place=lambda n, alpha: rank(n - 1, alpha))
        ),
        "you are one rank too high. Rank r is at index r - 1.": (
            partial(threshold_of, place=lambda n, alpha: rank(n, alpha) + 1)
        ),
        "round the rank up, or coverage falls short.": (
            partial(threshold_of, place=lambda n, alpha: int((n + 1) * (1 - alpha)))
        ),
        "np.quantile interpolates, and forgets the new score's own rank.": (
            lambda scores, alpha: np.quantile(scores, 1 - alpha)
        ),
        "your rank is right, but np.quantile interpolates. Index the sorted scores.": (
            lambda s, alpha: np.quantile(s, rank(len(s), alpha) / len(s))
        ),
    },
)


def chance_below(n, alpha, level, place=rank, total=1):
    return stats.beta.cdf(level, place(n, alpha), n + total - place(n, alpha))


EXERCISES["4.2"] = Exercise(
    chance_below,
    {
        "with a threshold of rank r, coverage has the distribution Beta(r, n + 1 - r).": [
            (20, 0.25, 0.7),
            (100, 0.1, 0.88),
            (500, 0.05, 0.94),
            (22, 0.25, 0.75),
        ]
    },
    {
        "that is the chance of reaching the level, not of falling short.": (
            lambda *case: 1 - chance_below(*case)
        ),
        "the Beta distribution's two parameters add up to n + 1.": partial(chance_below, total=0),
        "the rank is a whole number, so round it up.": (
            partial(chance_below, place=lambda n, alpha: (n + 1) * (1 - alpha))
        ),
        "round the rank up, and not to the nearest whole number.": (
            partial(chance_below, place=lambda n, alpha: round((n + 1) * (1 - alpha)))
        ),
        "the rank counts the new score too: use n + 1 in it.": (
            partial(chance_below, place=lambda n, alpha: rank(n - 1, alpha))
        ),
    },
)


def intervals(errors, scales, centres, new_scales, alpha, size=abs, threshold=threshold_of):
    half = threshold(size(errors) / scales, alpha) * new_scales
    return np.column_stack([centres - half, centres + half])


EXERCISES["4.3"] = Exercise(
    intervals,
    {
        "calibrate on abs(errors) / scales, then solve abs(y - centre) / scale <= threshold.": [
            (FOUR, np.full(4, 2.0), np.array([10.0, 20.0, 30.0]), np.array([1.0, 3.0, 2.0]), 0.25),
            (A - 0.8, COSTS, FOUR, FOUR / 2, 0.1),
        ]
    },
    {
        "the threshold is in units of the scale, so multiply it by each new row's scale.": (
            lambda errors, scales, centres, _, alpha: intervals(errors, scales, centres, 1, alpha)
        ),
        "divide each calibration error by its own scale before you calibrate.": (
            lambda errors, scales, *rest: intervals(errors, 1, *rest)
        ),
        "errors have signs, and the score is their size.": partial(intervals, size=np.array),
        "use the conformal threshold, not an ordinary quantile.": (
            partial(intervals, threshold=lambda scores, alpha: np.quantile(scores, 1 - alpha))
        ),
        "the numbers are right. Put the two ends side by side, with np.column_stack.": (
            lambda *case: intervals(*case).T
        ),
    },
)


def thresholds_by_label(scores, labels, alpha, threshold=threshold_of, order=np.unique):
    return np.array([threshold(scores[labels == label], alpha) for label in order(labels)])


EXERCISES["4.4"] = Exercise(
    thresholds_by_label,
    {
        "all these rows have one label, so return one threshold: that of Exercise 4.1.": [
            (A, np.zeros(41, int), 0.1),
            (B[:25], np.zeros(25, int), 0.1),
            (B[:15], np.zeros(15, int), 0.25),
        ],
        "one label works. With several, give each the threshold of its own rows alone.": [
            (np.arange(8.0), np.array([1, 0] * 4), 0.25),
            (A, np.arange(41) % 3, 0.22),
        ],
        f"label 1 has only two rows here: {TOO_FEW}": [
            (np.arange(10.0), np.array([0, 1, 0, 0, 2, 2, 2, 1, 0, 2]), 0.25)
        ],
        "the labels here are 1 and 7. Give a threshold only to those that occur: see np.unique.": [
            (np.arange(8.0), np.array([7, 1] * 4), 0.25)
        ],
    },
    {
        "one threshold for all rows covers only on average over the labels.": (
            lambda scores, labels, alpha: [threshold_of(scores, alpha)] * len(set(labels))
        ),
        "within each label, use the conformal threshold and not an ordinary quantile.": (
            partial(thresholds_by_label, threshold=lambda s, alpha: np.quantile(s, 1 - alpha))
        ),
        "the thresholds are right. List them in increasing order of label.": (
            partial(thresholds_by_label, order=dict.fromkeys)
        ),
    },
)


# Lesson 5


def accuracy_needed(size, n_cal, alpha):
    tail = partial(special.bdtr, rank(n_cal, alpha) - 1, n_cal)
    return next(a / 100 for a in range(1, 101) if 1 + 9 * tail(a / 100) <= size)


EXERCISES["5.1"] = Exercise(
    accuracy_needed,
    {
        "try 0.01, 0.02 and so on in mean_size, and return the first that is enough.": [
            (1.5, 100, 0.1),
            (2, 100, 0.1),
        ],
        "this case has another n_cal or alpha. Pass both on to mean_size.": [
            (1.5, 1000, 0.1),
            (1.1, 30, 0.2),
            (5.2, 20, 0.3),
            (3, 12, 0.25),
        ],
        "here only a perfect model will do, so try an accuracy of 1 too.": [(1.2, 10, 0.1)],
        "here the mean size equals `size` exactly, and that is enough.": [(1, 9, 0.25)],
        "here any model will do, and the first accuracy to try is 0.01.": [(10, 3, 0.5)],
    },
    {
        "at an accuracy of 1 - alpha, about half of all calibrations give full sets.": (
            lambda size, n_cal, alpha: 1 - alpha
        ),
        "that is a percentage. Return a share, such as 0.95.": (
            lambda *case: 100 * accuracy_needed(*case)
        ),
        "that is the last accuracy that is not enough. Return the next one.": (
            lambda *case: accuracy_needed(*case) - 0.01
        ),
    },
)


def gap(train, test, at=np.append, total=np.max):
    points = at(train, test)[:, None]
    return total(abs((train <= points).mean(axis=1) - (test <= points).mean(axis=1)))


EXERCISES["5.2"] = Exercise(
    gap,
    {
        "at each score, find the share of each sample that is at or below it, and compare.": [
            (FOUR, FOUR + 2.5),
            (A[:29] - 0.1, B),
        ],
        "here the test scores are the lower ones. The gap counts a distance either way.": [
            (FOUR + 2.5, FOUR),
            (FOUR + 4, FOUR),
        ],
        "these samples differ in length, so divide each count by its own sample's length.": [
            (A, B),
            (B, A),
        ],
        "these scores tie. A CDF takes all the scores that equal a value in one jump.": [
            (np.zeros(3), np.array([0.0, 1.0])),
            (np.array([0.0, 0.0, 1.0]), np.array([0.0, 0.0, 1.0])),
        ],
    },
    {
        "the gap is between the CDFs, not between the means.": (
            lambda train, test: abs(train.mean() - test.mean())
        ),
        "the gap is the largest distance, not the mean distance.": partial(gap, total=np.mean),
        "the largest distance may be at a test score, so look at those too.": (
            partial(gap, at=lambda train, test: train)
        ),
        "the largest distance may be at a training score, so look at those too.": (
            partial(gap, at=lambda train, test: test)
        ),
    },
)


def divergence(a, p):
    return special.rel_entr(a, p) + special.rel_entr(1 - a, 1 - p)


def chernoff(p, n_cal, n_alpha, kl=divergence):
    return math.exp(-n_cal * kl(n_alpha / n_cal, p)) if p > n_alpha / n_cal else 1


EXERCISES["5.3"] = Exercise(
    chernoff,
    {
        "with a = n_alpha / n_cal, work out KL(a, p), and return exp(-n_cal * KL).": [
            (0.95, 100, 90),
            (0.97, 50, 45),
        ],
        "here p is below a, where the formula is no bound. Only 1 is safe there.": [(0.8, 100, 90)],
    },
    {
        "KL is not symmetric: its first argument is n_alpha / n_cal.": (
            partial(chernoff, kl=lambda a, p: divergence(p, a))
        ),
        "use the natural logarithm, to match exp.": (
            partial(chernoff, kl=lambda a, p: divergence(a, p) / math.log(2))
        ),
        "KL is right. Multiply it by n_cal, not by n_alpha.": (
            partial(chernoff, kl=lambda a, p: a * divergence(a, p))
        ),
    },
)


def rows_needed(gap, models, delta, price=math.log, less=1):
    return smallest(lambda n: price(models) + math.log(4 * n / delta) <= gap**2 * (2 * n - less))


EXERCISES["5.4"] = Exercise(
    rows_needed,
    {
        "with one model kl is 0, and the gap that n_tr rows prove is beta / sqrt(n_tr).": [
            (gap, 1, 0.05) for gap in (0.2, 0.25, 0.3, 0.35, 0.5)
        ],
        "one model works. Choosing among several costs kl = log(models).": [
            (0.2, 100, 0.05),
            (0.3, 1000, 0.05),
        ],
        "this case has another delta. Pass it on.": [(0.25, 1, 0.01)],
        "so wide a gap is proven by one row, so start counting at 1.": [
            (2.1, 1, 0.05),
            (3, 1, 0.05),
        ],
        "one row is just too few here. Use the same n_tr in beta and under the root.": [
            (2, 1, 0.05)
        ],
    },
    {
        "the choice among the models has a price: kl = log(models).": (
            partial(rows_needed, price=lambda models: 0)
        ),
        "your search is right, but kl is the logarithm of the number of models.": (
            partial(rows_needed, price=float)
        ),
        "nearly: the bound divides by 2 * n_tr - 1, and not by 2 * n_tr.": (
            partial(rows_needed, less=0)
        ),
        "your search is right, but the bound is the square root of what you compare.": (
            lambda gap, models, delta: rows_needed(gap**0.5, models, delta)
        ),
        "use the natural logarithm of the number of models.": partial(rows_needed, price=math.log2),
        "that is the last n_tr that is not enough. Return the next one.": (
            lambda *case: rows_needed(*case) - 1
        ),
    },
)


# Lesson 6


def equivalent_budget(n_cal, alpha, centre=stats.beta.median):
    return math.log(0.5, centre(rank(n_cal, alpha), n_cal + 1 - rank(n_cal, alpha)))


EXERCISES["6.1"] = Exercise(
    equivalent_budget,
    {
        "find the threshold's rank r, then solve 0.5 ** (1 / k) = level(r, n_cal) for k.": [
            (10, 0.1),
            (100, 0.1),
            (500, 0.05),
            (22, 0.25),
        ]
    },
    {
        "1 - alpha is the threshold's level only with unlimited calibration rows.": (
            lambda n_cal, alpha: math.log(0.5, 1 - alpha)
        ),
        "r / (n + 1) is the Beta distribution's mean, and we need its median.": (
            partial(equivalent_budget, centre=stats.beta.mean)
        ),
        "the ratio of logarithms is upside down.": lambda *case: 1 / equivalent_budget(*case),
    },
    tolerance=1e-3,
)


def rough_size(p, labels, alpha, admits=np.less_equal, threshold=threshold_of):
    limit = threshold(1 - p[np.arange(len(labels)), labels], alpha)
    return admits(1 - p, limit).sum(axis=1).mean()


def exact_probabilities(rows):
    """Return multiples of 1/1024, for which 1 - p is never rounded."""
    return rng.multinomial(1024, rng.dirichlet(np.ones(5), rows)) / 1024


EXERCISES["6.2"] = Exercise(
    rough_size,
    {
        "calibrate on the true labels' scores, then count every label within the threshold.": [
            (np.array([[0.75, 0.25], [0.5, 0.5], [0.125, 0.875]]), np.array([0, 0, 1]), 0.25),
            (exact_probabilities(40), rng.integers(5, size=40), 0.2),
            (exact_probabilities(45), rng.integers(5, size=45), 0.1),
        ]
    },
    {
        "a label whose score equals the threshold is in the set.": (
            partial(rough_size, admits=np.less)
        ),
        "that is the share of labels in a set. Count them in each row before you average.": (
            lambda p, labels, alpha: rough_size(p, labels, alpha) / p.shape[1]
        ),
        "use the conformal threshold, not an ordinary quantile.": (
            partial(rough_size, threshold=lambda scores, alpha: np.quantile(scores, 1 - alpha))
        ),
        "calibrate on each row's true label, not on the model's top label.": (
            lambda p, labels, alpha: rough_size(p, p.argmax(axis=1), alpha)
        ),
    },
)


def mean_over_u(chance):
    """Return a function that integrates chance(P(one threshold > u), candidates) over u."""
    return lambda r, n, candidates: integrate.quad(
        lambda u: chance(special.bdtr(r - 1, n, u), candidates), 0, 1, points=[0.8, 0.9]
    )[0]


EXERCISES["6.3"] = Exercise(
    mean_over_u(lambda above, k: above**k),
    {
        "with one candidate, average stats.beta.sf(u, r, n + 1 - r) over 10,000 values of u.": [
            (9, 9, 1),
            (18, 19, 1),
        ],
        "one candidate works. The smallest of several exceeds u only if all of them do.": [
            (90, 99, 20),
            (18, 19, 5),
        ],
    },
    {
        "that is the largest threshold, and selection keeps the smallest.": (
            mean_over_u(lambda above, k: 1 - (1 - above) ** k)
        ),
        "you integrated the chance of being below u. Use the chance of exceeding it.": (
            mean_over_u(lambda above, k: (1 - above) ** k)
        ),
    },
    tolerance=1e-3,
)


# Lesson 7


def winner_mean(validation, test, k, searches=itertools.combinations):
    return np.mean([max(some)[1] for some in searches(zip(validation, test, strict=True), k)])


EXERCISES["7.1"] = Exercise(
    winner_mean,
    {
        "in each choice of k trials, find the best on validation, and take its test score.": [
            (FOUR, np.array([5.0, 1.0, 2.0, 4.0]), 2),
            (A[:8], B[:8], 3),
            (A[:6], B[:6], 1),
        ]
    },
    {
        "that picks the winner by its test score. Pick it by its validation score.": (
            lambda validation, test, k: winner_mean(test, test, k)
        ),
        "that is the winner's validation score. Report its test score.": (
            lambda validation, test, k: winner_mean(validation, validation, k)
        ),
        "the k trials must be distinct, and you allowed repeats.": (
            partial(winner_mean, searches=lambda trials, k: itertools.product(trials, repeat=k))
        ),
    },
)


def runs_needed(confidence, budgets, sides=2, rounded=math.ceil):
    return rounded(math.log2(sides * budgets / (1 - confidence)))


EXERCISES["7.2"] = Exercise(
    runs_needed,
    {
        "all the runs fall below the median with probability 0.5 ** runs.": [(0.8, 1), (0.95, 1)],
        "one budget works. With several, each gets an equal share of 1 - confidence.": [
            (0.8, 4),
            (0.95, 10),
            (0.8, 7),
        ],
        "here three runs give exactly the confidence asked for, and that is enough.": [(0.75, 1)],
    },
    {
        "that treats the budgets as independent, but they share runs. Use the union bound.": (
            lambda confidence, budgets: runs_needed(confidence ** (1 / budgets), 1)
        ),
        "the runs may all fall above the median too, which doubles the chance of a miss.": (
            partial(runs_needed, sides=1)
        ),
        WHOLE: partial(runs_needed, rounded=float),
    },
)


def stopping_time(wins, stake, alpha, grow=np.cumprod):
    rich = grow(np.where(wins, 1 + stake, 1 - stake)) >= 1 / alpha
    return np.argmax(rich) + 1 if rich.any() else math.inf


EXERCISES["7.3"] = Exercise(
    stopping_time,
    {
        "start from 1, and multiply by 1 + stake at each win until you reach 1 / alpha.": [
            (np.full(6, True), 0.5, 0.25),
            (np.full(12, True), 0.4, 0.05),
        ],
        "there are losses here, and each multiplies the wealth by 1 - stake.": [
            (np.array([True, False, True, True, True, True, True, True]), 0.5, 0.25),
            (np.array([False] * 2 + [True] * 10), 0.25, 0.25),
        ],
        "here the wealth reaches 1 / alpha and falls again. Stop the first time.": [
            (np.array([True] * 4 + [False] * 3), 0.5, 0.25)
        ],
        "here the wealth never reaches 1 / alpha, so return np.inf.": [
            (np.array([True, False, True]), 0.5, 0.25)
        ],
        "here the wealth is exactly 1 / alpha after two trials, and that is enough.": [
            (np.full(3, True), 1.0, 0.25)
        ],
    },
    {
        "rounds are counted from 1, and indices from 0.": lambda *case: stopping_time(*case) - 1,
        "the stake is a share of your present wealth, so multiply, and do not add.": (
            partial(stopping_time, grow=lambda factors: 1 + np.cumsum(factors - 1))
        ),
    },
)


def trials_for_record(n, chance, rounded=math.ceil):
    return rounded(round(n * chance / (1 - chance), 9))


EXERCISES["7.4"] = Exercise(
    trials_for_record,
    {
        "count more up from 1, until more / (n + more) is at least the chance.": [
            (10, 0.3),
            (48, 0.83),
            (7, 0.6),
            (4, 0.125),
        ],
        "here doubling the search gives exactly the chance asked for, and that is enough.": [
            (48, 0.5)
        ],
        "your formula is right, but in floating point it gives a little over 432, which rounds up. "
        "Round to nine decimals first, or count up.": [(48, 0.9)],
    },
    {
        "that is the total. Leave out the n trials that you have run.": (
            lambda n, chance: n + trials_for_record(n, chance)
        ),
        "the new trials all face the same record, so their chances are not independent.": (
            lambda n, chance: trials_for_top(1 / (n + 1), chance)
        ),
        WHOLE: partial(trials_for_record, rounded=float),
        ROUND_UP: partial(trials_for_record, rounded=math.floor),
    },
)


# Lesson 8


def coverage_by_class(sets, labels):
    return np.array([sets[labels == label, label].mean() for label in range(sets.shape[1])])


EXERCISES["8.1"] = Exercise(
    coverage_by_class,
    {
        "for class c, take the rows whose true label is c, and look at column c of their sets.": [
            (np.array([[1, 0], [1, 1], [1, 0], [1, 0], [0, 1]], bool), np.array([0, 0, 1, 1, 1])),
            (rng.random((40, 3)) < 0.7, np.arange(40) % 3),
        ]
    },
    {
        "that is how often each label is in any set. Use only the rows whose true label it is.": (
            lambda sets, labels: sets.mean(axis=0)
        ),
        "divide by the number of rows in the class, not by all the rows.": (
            lambda sets, labels: coverage_by_class(sets, labels) * np.bincount(labels) / len(labels)
        ),
        "that is precision. Divide by the rows of the class, not by the sets that hold it.": (
            lambda sets, labels: (
                coverage_by_class(sets, labels) * np.bincount(labels) / sets.sum(axis=0)
            )
        ),
    },
)


def weighted_threshold(scores, weights, new_weight, alpha):
    below = (scores <= scores[:, None]) @ weights
    enough = below >= (1 - alpha) * (weights.sum() + new_weight)
    return scores[enough].min(initial=np.inf)


EXERCISES["8.2"] = Exercise(
    weighted_threshold,
    {
        "add up the weights in order of score, until they reach 1 - alpha of the total.": [
            (FOUR, np.array([1.0, 5.0, 3.0, 1.0]), 1.0, 0.4),
            (A, COSTS, 12.0, 0.2),
            (A, COSTS, 9.0, 0.35),
        ],
        "here the weights reach the target exactly, and that is enough.": [
            (FOUR, np.array([2.0, 1.0, 1.0, 3.0]), 1.0, 0.25)
        ],
        "here the new row outweighs alpha of the total, so only np.inf is safe.": [
            (FOUR, np.ones(4), 4.0, 0.25)
        ],
    },
    {
        "the total must include the new row's own weight.": (
            lambda scores, weights, new_weight, alpha: weighted_threshold(scores, weights, 0, alpha)
        ),
        "you sorted the scores, but left their weights in the old order.": (
            lambda scores, *rest: weighted_threshold(np.sort(scores), *rest)
        ),
        "that is the plain threshold, which gives every row the same weight.": (
            lambda scores, weights, new_weight, alpha: threshold_of(scores, alpha)
        ),
    },
)


def final_threshold(scores, alpha, step):
    threshold = 0.0
    for score in scores:
        threshold += step * ((score > threshold) - alpha)
    return threshold


EXERCISES["8.3"] = Exercise(
    final_threshold,
    {
        "every score here is a miss, and each raises the threshold by step * (1 - alpha).": [
            (FOUR + 4, 0.25, 1.0),
            (FOUR + 4, 0.125, 0.5),
        ],
        "misses work. After a score within the threshold, lower it by step * alpha.": [
            (A, 0.125, 0.25)
        ],
        "here a score equals the threshold, which counts as covered.": [
            (np.array([3.0, 0.75]), 0.25, 1.0)
        ],
        "here the threshold falls below 0. Let it, since the proof adds up every move.": [
            (np.array([0.5, 0.125, 0.125, 0.125]), 0.375, 1.0),
            (np.zeros(2), 0.25, 1.0),
        ],
    },
    {
        "a miss should raise the threshold, and yours lowers it.": (
            lambda scores, alpha, step: -len(scores) * step * (1 - alpha)
        ),
        "alpha is the share of misses that you allow, and you used 1 - alpha.": (
            lambda scores, alpha, step: final_threshold(scores, 1 - alpha, step)
        ),
    },
)


def risk_threshold(losses, thresholds, alpha, worst=1, extra=1, pick=np.min):
    safe = thresholds[(losses.sum(axis=0) + worst) / (len(losses) + extra) <= alpha]
    return pick(safe) if len(safe) else math.inf


GRID = np.arange(41) / 40
LOSSES = (rng.random((19, 4, 1)) > GRID).mean(axis=1)
EXERCISES["8.4"] = Exercise(
    risk_threshold,
    {
        "for each column, work out (sum of losses + 1) / (n + 1), and compare it with alpha.": [
            (np.array([[1, 0.5, 0], [1, 0.25, 0], [0.5, 0, 0]]), np.array([0.1, 0.2, 0.3]), 0.3),
            *((LOSSES, GRID, alpha) for alpha in (0.13, 0.33, 0.62, 0.81)),
        ],
        "here even a loss of 0 on every row proves too little, so return np.inf.": [
            (LOSSES, GRID, 0.04)
        ],
        "here the second column gives exactly alpha, and that is enough.": [
            (np.array([[1, 0.5, 0], [1, 0.5, 0], [1, 0, 0]]), np.array([0.1, 0.2, 0.3]), 0.5)
        ],
    },
    {
        "that is the plain mean. Add one more row, with the worst loss of 1.": (
            partial(risk_threshold, worst=0, extra=0)
        ),
        "the extra row counts in the divisor too, which is n + 1.": (
            partial(risk_threshold, extra=0)
        ),
        "that threshold is safe, but we want the smallest that is.": (
            partial(risk_threshold, pick=np.max)
        ),
        "that is the column's index. Return its threshold.": (
            lambda losses, thresholds, alpha: risk_threshold(
                losses, np.arange(len(thresholds)), alpha
            )
        ),
    },
)
