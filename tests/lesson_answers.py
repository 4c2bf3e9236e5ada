"""Answers that students might give, written apart from the lessons' solutions and references.

`RIGHT` lists right answers by different routes. `WRONG` maps words of a hint to an answer that
should earn it, with one answer for each hint. `ALSO_WRONG` lists further such pairs.
"""

import itertools
import math
from fractions import Fraction

import numpy as np
import pandas as pd
from scipy import integrate, optimize, special, stats

import cpopda

RIGHT, WRONG = {}, {}
log, ceil, inf = np.log, math.ceil, np.inf


def count_until(enough):
    n = 1
    while not enough(n):
        n += 1
    return n


def median_best(scores, k):
    return np.quantile(scores, 0.5 ** (1 / k), method="inverted_cdf")


def r_of(n, alpha):
    return int(np.ceil((n + 1) * (1 - alpha)))


def clamped(scores, alpha):
    return sorted(scores)[min(r_of(len(scores), alpha), len(scores)) - 1]


def plain_quantile(scores, alpha):
    return np.quantile(scores, 1 - alpha)


RIGHT["1.1"] = [
    lambda s, c: count_until(lambda k: 1 - (1 - s) ** k >= c),
    lambda s, c: np.ceil(math.log(1 - c, 1 - s)),
    lambda s, c: stats.geom.ppf(c, s),
]
WRONG["1.1"] = {
    "all k trials miss": lambda s, c: ceil(c / s),
    "exactly the chance": lambda s, c: int(log(1 - c) / log(1 - s)) + 1,
    "whole number": lambda s, c: log(1 - c) / log(1 - s),
    "not down": lambda s, c: int(log(1 - c) / log(1 - s)),
    "nearest": lambda s, c: round(log(1 - c) / log(1 - s)),
    "at most 1 - chance": lambda s, c: ceil(log(c) / log(1 - s)),
    "1 - share.": lambda s, c: ceil(log(1 - c) / log(s)),
}


def low(k, q):
    return 1 - (1 - q) ** (1 / k)


RIGHT["1.2"] = [
    lambda x, k, q: np.quantile(x, low(k, q), method="inverted_cdf"),
    lambda x, k, q: -np.quantile(-x, (1 - q) ** (1 / k), method="inverted_cdf"),
    lambda x, k, q: min(y for y in x if 1 - np.mean(x > y) ** k >= q),
    lambda x, k, q: cpopda.tuning_curve(x, minimize=True, statistic=q).point(k),
]
WRONG["1.2"] = {
    "exceeds y only if": lambda x, k, q: x[:k].min(),
    "keep the repeats": lambda x, k, q: np.quantile(list({*x}), low(k, q), method="inverted_cdf"),
    "largest of k": lambda x, k, q: cpopda.tuning_curve(x, statistic=q).point(k),
    "into 1 - q": lambda x, k, q: -cpopda.tuning_curve(-x, statistic=q).point(k),
    "interpolates": lambda x, k, q: np.quantile(x, low(k, q)),
    "sorted first": lambda x, k, q: x[ceil(len(x) * low(k, q)) - 1],
    "index r - 1": lambda x, k, q: sorted(x)[ceil(len(x) * low(k, q))],
    "rounded up": lambda x, k, q: sorted(x)[int(len(x) * low(k, q)) - 1],
}


def by_value(values, x, k):
    return sum(y * (np.mean(x <= y) ** k - np.mean(x < y) ** k) for y in values)


def by_rank(x, k):
    return sum(y * ((i + 1) ** k - i**k) for i, y in enumerate(x)) / len(x) ** k


RIGHT["1.3"] = [
    lambda x, k: np.mean([max(draw) for draw in itertools.product(x, repeat=k)]),
    lambda x, k: by_value(set(x), x, k),
    lambda x, k: by_rank(sorted(x), k),
    cpopda.expected_best,
]
WRONG["1.3"] = {
    "at or below the i-th": median_best,
    "only once": lambda x, k: by_value(x, x, k),
    "sorted scores": by_rank,
    "jumps": lambda x, k: sum(y * np.mean(x <= y) ** k for y in x),
    "drawn again": lambda x, k: np.max(list(itertools.combinations(x, k)), axis=1).mean(),
    "keep the repeats": lambda x, k: by_rank(sorted(set(x)), k),
}


def leads(a, b, last=50):
    return [k for k in range(1, last + 1) if median_best(a, k) > median_best(b, k)]


def ahead(a, b):
    return cpopda.tuning_curve(a).point(range(1, 51)) - cpopda.tuning_curve(b).point(range(1, 51))


RIGHT["1.4"] = [
    lambda a, b: min(leads(a, b), default=inf),
    lambda a, b: np.argmax(ahead(a, b) > 0) + 1 if (ahead(a, b) > 0).any() else math.inf,
    lambda a, b: np.where(ahead(a, b) > 0, np.arange(1, 51), inf).min(),
]
WRONG["1.4"] = {
    "compare estimate": lambda a, b: next(
        (k for k in range(1, 51) if max(a[:k]) > max(b[:k])), inf
    ),
    "never leads": lambda a, b: np.argmax(ahead(a, b) > 0) + 1,
    "a tie": lambda a, b: np.where(ahead(a, b) >= 0, np.arange(1, 51), inf).min(),
    "from 1 to 50": lambda a, b: min(leads(a, b, last=49), default=inf),
    "indices at 0": lambda a, b: np.argmax(ahead(a, b) > 0),
    "`b` leads": lambda a, b: min(leads(b, a), default=inf),
}

RIGHT["2.1"] = [
    lambda n, c: np.exp(log(1 - c) / n),
    lambda n, c: stats.beta(n, 1).ppf(1 - c),
    lambda n, c: optimize.brentq(lambda u: 1 - u**n - c, 0, 1),
]
WRONG["2.1"] = {
    "below u with": lambda n, c: n / (n + 1),
    "claim fails": lambda n, c: stats.beta(n, 1).ppf(c),
    "one-sided": lambda n, c: stats.beta(n, 1).interval(c)[0],
    "share above": lambda n, c: stats.beta(1, n).ppf(c),
}


def within(x, lower, upper):
    return (x >= lower) & (x <= upper)


RIGHT["2.2"] = [
    lambda x, lo, up: sum(all(within(np.sort(row), lo, up)) for row in x) / len(x),
    lambda x, lo, up: 1 - ((np.sort(x) < lo) | (np.sort(x) > up)).any(axis=1).mean(),
    lambda x, lo, up: (x.sort(axis=1), np.mean(np.all((lo < x) & (x < up), axis=1)))[1],
]
WRONG["2.2"] = {
    "its own two limits": lambda x, lo, up: (np.sort(x) >= lo).all(axis=1).mean(),
    "sort each row": lambda x, lo, up: within(x, lo, up).all(axis=1).mean(),
    "columns": lambda x, lo, up: within(np.sort(x, axis=0), lo, up).all(axis=1).mean(),
    "pointwise": lambda x, lo, up: within(np.sort(x), lo, up).mean(),
    "any one": lambda x, lo, up: within(np.sort(x), lo, up).any(axis=1).mean(),
    "number of rows": lambda x, lo, up: within(np.sort(x), lo, up).all(axis=1).sum(),
}


def dkw(n, miss, down_from=1, up_from=0):
    eps = math.sqrt(-math.log(miss / 2) / 2 / n)
    lower = [max(0, (i + down_from) / n - eps) for i in range(n)]
    return lower, [min(1, (i + up_from) / n + eps) for i in range(n)]


def unclipped(n, c):
    heights, eps = np.linspace(0, 1, n + 1), (log(2 / (1 - c)) / (2 * n)) ** 0.5
    return heights[1:] - eps, heights[:-1] + eps


RIGHT["2.3"] = [
    lambda n, c: dkw(n, 1 - c),
    lambda n, c: np.clip(unclipped(n, c), 0, 1),
    lambda n, c: cpopda.band_limits(n, confidence=c, method="dkw"),
]
WRONG["2.3"] = {
    "solve 2 exp": lambda n, c: cpopda.band_limits(n, confidence=c),
    "clip": unclipped,
    "upper limits can": lambda n, c: dkw(n, 1 - c, 1, 1),
    "lower limits can": lambda n, c: dkw(n, 1 - c, 0, 0),
    "both ends": lambda n, c: dkw(n, 1 - c, 0, 1),
    "two sides": lambda n, c: dkw(n, 2 * (1 - c)),
    "chance of failing": dkw,
}

RIGHT["2.4"] = [
    lambda lower: -1 / np.log2(max(lower)),
    lambda lower: optimize.brentq(lambda k: 0.5 ** (1 / k) - lower[-1], 0.01, 1000),
    lambda lower: max(k for k in np.arange(1, 10, 0.0005) if 0.5 ** (1 / k) <= lower[-1]),
]
WRONG["2.4"] = {
    "upper side while": lambda lower: 1 / (1 - lower[-1]),
    "upside down": lambda lower: -np.log2(lower[-1]),
    "do not round": lambda lower: count_until(lambda k: 0.5 ** (1 / k) > lower[-1]) - 1,
    "highest": lambda lower: log(0.5) / log(lower[0]),
}

RIGHT["3.1"] = [
    lambda x, costs, t: median_best(x, t * len(costs) / sum(costs)),
    lambda x, costs, t: sorted(x)[ceil(len(x) * 0.5 ** (costs.mean() / t)) - 1],
    lambda x, costs, t: cpopda.tuning_curve(x).point([t / costs.mean()]),
]
WRONG["3.1"] = {
    "one second": lambda x, costs, t: x[np.cumsum(costs) <= t].max(),
    "curve rightly": lambda x, costs, t: median_best(x, t * costs.mean()),
    "a fraction": lambda x, costs, t: median_best(x, round(t / costs.mean())),
    "even below 1": lambda x, costs, t: median_best(x, max(1, t / costs.mean())),
    "not the median": lambda x, costs, t: median_best(x, t / np.median(costs)),
    "one trial": lambda x, costs, t: median_best(x, t / costs.sum()),
    "gave it seconds": lambda x, costs, t: median_best(x, t),
    "trials down": lambda x, costs, t: median_best(x, t // costs.mean()),
    "trials up": lambda x, costs, t: median_best(x, ceil(t / costs.mean())),
}

RIGHT["3.2"] = [
    lambda x, k: median_best(np.nan_to_num(x), k),
    lambda x, k: cpopda.tuning_curve(pd.Series(x).fillna(0)).point(k),
    lambda x, k: max(0, median_best([-1 if math.isnan(y) else y for y in x], k)),
]
WRONG["3.2"] = {
    "never win": lambda x, k: cpopda.tuning_curve(x).point(k),
    "most trials crash": lambda x, k: median_best(np.nan_to_num(x, nan=np.nanmin(x)), k),
    "dropping": lambda x, k: median_best(pd.Series(x).dropna(), k),
    "credit": lambda x, k: median_best(np.nan_to_num(x, nan=np.nanmean(x)), k),
    "NaN last": lambda x, k: np.sort(x)[ceil(len(x) * 0.5 ** (1 / k)) - 1],
}

RIGHT["3.3"] = [
    lambda k, c: count_until(lambda n: 1 - (0.5 ** (1 / k)) ** n >= c),
    lambda k, c: np.ceil(-k * np.log2(1 - c)),
    lambda k, c: stats.geom.ppf(c, 1 - 0.5 ** (1 / k)),
]
WRONG["3.3"] = {
    "all n trials": lambda k, c: k,
    "default band": lambda k, c: cpopda.trials_needed(k, confidence=c),
    "whole number": lambda k, c: -k * np.log2(1 - c),
    "not down": lambda k, c: int(-k * np.log2(1 - c)),
    "chance of failing": lambda k, c: count_until(lambda n: 0.5 ** (n / k) <= c),
}

RIGHT["3.4"] = [
    lambda c, looks: (looks - 1 + c) / looks,
    lambda c, looks: 1 - (1 - Fraction(str(c))) / looks,
    lambda c, looks: optimize.brentq(lambda each: looks * (1 - each) - (1 - c), 0, 1),
]
WRONG["3.4"] = {
    "for example": lambda c, looks: c,
    "error to divide": lambda c, looks: (looks - c) / looks,
    "halve again": lambda c, looks: 1 - (1 - c) / looks / 2,
    "other way": lambda c, looks: 1 - looks + looks * c,
    "share out": lambda c, looks: c / looks,
    "independent": lambda c, looks: np.exp(log(c) / looks),
    "Return its confidence": lambda c, looks: (1 - c) / looks,
}


def at_rank(x, r):
    return sorted(x)[r - 1] if r <= len(x) else inf


RIGHT["4.1"] = [
    lambda x, a: np.quantile([*x, inf], 1 - a, method="inverted_cdf"),
    lambda x, a: min((y for y in x if np.sum(x <= y) / (len(x) + 1) >= 1 - a), default=inf),
    lambda x, a: [inf, *sorted(x, reverse=True)][math.floor(a * (len(x) + 1))],
    cpopda.conformal_threshold,
]
WRONG["4.1"] = {
    "sort the scores": lambda x, a: x[r_of(len(x), a) - 1],
    "whole number already": lambda x, a: at_rank(x, int((len(x) + 1) * (1 - a)) + 1),
    "exactly n": lambda x, a: clamped(x, a) if r_of(len(x), a) < len(x) else inf,
    "return np.inf": clamped,
    "takes a rank too": lambda x, a: np.quantile(x, 1 - a, method="inverted_cdf"),
    "one rank too high": lambda x, a: np.quantile(x, r_of(len(x), a) / len(x), method="higher"),
    "round the rank up": lambda x, a: at_rank(x, int((len(x) + 1) * (1 - a))),
    "forgets": plain_quantile,
    "rank is right": lambda x, a: np.quantile(x, r_of(len(x), a) / len(x)),
}

RIGHT["4.2"] = [
    lambda n, a, c: stats.binom.sf(r_of(n, a) - 1, n, c),
    lambda n, a, c: stats.beta(n + 1 - int((n + 1) * a), int((n + 1) * a)).cdf(c),
    lambda n, a, c: sum(
        math.comb(n, j) * c**j * (1 - c) ** (n - j) for j in range(r_of(n, a), n + 1)
    ),
]
WRONG["4.2"] = {
    "has the distribution": lambda n, a, c: stats.binom.cdf(c * n, n, 1 - a),
    "reaching": lambda n, a, c: stats.beta.sf(c, r_of(n, a), n + 1 - r_of(n, a)),
    "add up": lambda n, a, c: stats.beta.cdf(c, r_of(n, a), n - r_of(n, a)),
    "round it up": lambda n, a, c: stats.beta.cdf(c, (n + 1) * (1 - a), (n + 1) * a),
    "nearest": lambda n, a, c: stats.binom.sf(round((n + 1) * (1 - a)) - 1, n, c),
    "new score too": lambda n, a, c: stats.binom.sf(ceil(n * (1 - a)) - 1, n, c),
}


def around(centres, scales, t):
    return [(c - t * s, c + t * s) for c, s in zip(centres, scales, strict=True)]


RIGHT["4.3"] = [
    lambda e, s, c, new, a: around(c, new, clamped(np.abs(e / s), a)),
    lambda e, s, c, new, a: c[:, None] + np.outer(new, [-1, 1]) * clamped(abs(e) / s, a),
    lambda e, s, c, new, a: around(c, new, cpopda.conformal_threshold((e / s) ** 2, a) ** 0.5),
]
WRONG["4.3"] = {
    "then solve": lambda e, s, c, new, a: around(c, new, clamped(abs(e) / s, a) / 2),
    "multiply": lambda e, s, c, new, a: around(c, new**0, clamped(abs(e) / s, a)),
    "its own scale": lambda e, s, c, new, a: around(c, new, clamped(abs(e), a)),
    "signs": lambda e, s, c, new, a: around(c, new, clamped(e / s, a)),
    "ordinary": lambda e, s, c, new, a: around(c, new, plain_quantile(abs(e) / s, a)),
    "side by side": lambda e, s, c, new, a: np.transpose(around(c, new, clamped(abs(e) / s, a))),
}


def each_label(threshold, order=sorted):
    return lambda x, y, a: [threshold(x[y == label], a) for label in order(pd.unique(y))]


RIGHT["4.4"] = [
    each_label(cpopda.conformal_threshold),
    lambda x, y, a: {c: at_rank(x[y == c], r_of(sum(y == c), a)) for c in y},
    lambda x, y, a: pd.Series(x).groupby(y).apply(cpopda.conformal_threshold, a),
]
WRONG["4.4"] = {
    "that of Exercise 4.1": each_label(lambda x, a: at_rank(x, ceil(len(x) * (1 - a)))),
    "those that occur": each_label(
        lambda x, a: at_rank(x, r_of(len(x), a)), order=lambda y: range(max(y) + 1)
    ),
    "own rows alone": lambda x, y, a: [sorted(x[y == c])[r_of(len(x), a) - 1] for c in set(y)],
    "only two rows": each_label(clamped),
    "on average": lambda x, y, a: [clamped(x, a) for _ in set(y)],
    "ordinary": each_label(plain_quantile),
    "increasing order": each_label(clamped, order=list),
}


def size_at(p, n=100, a=0.1):
    return 10 - 9 * special.bdtrc(r_of(n, a) - 1, n, p)


RIGHT["5.1"] = [
    lambda size, n, a: count_until(lambda p: size_at(p / 100, n, a) <= size) / 100,
    lambda size, n, a: min(p for p in np.linspace(0.01, 1, 100) if size_at(p, n, a) <= size),
    lambda size, n, a: (1 + np.sum(size_at(np.arange(1, 101) / 100, n, a) > size)) / 100,
]
WRONG["5.1"] = {
    "try 0.01": lambda size, n, a: optimize.brentq(lambda p: size_at(p, n, a) - size, 0, 1),
    "Pass both": lambda size, n, a: count_until(lambda p: size_at(p / 100) <= size) / 100,
    "1 too": lambda size, n, a: (
        min(p for p in range(1, 100) if size_at(p / 100, n, a) <= size) / 100
    ),
    "exactly": lambda size, n, a: (
        min(p for p in range(1, 101) if size_at(p / 100, n, a) < size) / 100
    ),
    "any model": lambda size, n, a: (
        min(p for p in range(101) if size_at(p / 100, n, a) <= size) / 100
    ),
    "half of all": lambda size, n, a: 1 - a,
    "percentage": lambda size, n, a: count_until(lambda p: size_at(p / 100, n, a) <= size),
    "not enough": lambda size, n, a: np.mean(size_at(np.arange(1, 101) / 100, n, a) > size),
}


def differences(a, b, points):
    return np.array([np.mean(a <= y) - np.mean(b <= y) for y in points])


def merged_walk(a, b):
    steps = np.r_[np.full(len(a), 1 / len(a)), np.full(len(b), -1 / len(b))]
    return abs(steps[np.argsort(np.r_[a, b], kind="stable")].cumsum()).max()


RIGHT["5.2"] = [
    lambda a, b: stats.ks_2samp(a, b).statistic,
    lambda a, b: max(abs(differences(a, b, {*a, *b}))),
    lambda a, b: max(abs(np.mean(a < y) - np.mean(b < y)) for y in [*a, *b]),
]
WRONG["5.2"] = {
    "share of each sample": lambda a, b: abs(np.sort(a) - np.sort(b)).max(),
    "either way": lambda a, b: max(differences(a, b, [*a, *b])),
    "differ in length": lambda a, b: max(abs(sum(a <= y) - sum(b <= y)) for y in [*a, *b]) / len(a),
    "one jump": merged_walk,
    "between the means": lambda a, b: abs(np.mean(b) - np.mean(a)),
    "mean distance": lambda a, b: abs(differences(a, b, [*a, *b])).mean(),
    "at a test score": lambda a, b: max(abs(differences(a, b, a))),
    "at a training score": lambda a, b: max(abs(differences(a, b, b))),
}


def kl(a, p, log=math.log):
    return a * log(a / p) + (1 - a) * log((1 - a) / (1 - p))


RIGHT["5.3"] = [
    lambda p, n, m: math.exp(-n * kl(m / n, p)) if p > m / n else 1,  # as the lesson prints it
    lambda p, n, m: np.exp(-n * stats.entropy([m, n - m], [p, 1 - p]) * (n * p > m)),
    lambda p, n, m: np.where(n * p <= m, 1, (n * p / m) ** m * (n * (1 - p) / (n - m)) ** (n - m)),
]
WRONG["5.3"] = {
    "work out KL": lambda p, n, m: stats.binom.cdf(m, n, p),
    "Only 1 is safe": lambda p, n, m: math.exp(-n * kl(m / n, p)),
    "not symmetric": lambda p, n, m: math.exp(-n * kl(p, m / n)),
    "natural": lambda p, n, m: math.exp(-n * kl(m / n, p, math.log2)),
    "not by n_alpha": lambda p, n, m: math.exp(-m * kl(m / n, p)),
}


def proven_gap(n, kl, delta):
    return np.sqrt((kl + log(4 * n / delta)) / (2 * n - 1))


RIGHT["5.4"] = [
    lambda g, m, d: count_until(
        lambda n: cpopda.beta_pac_bayes(n, delta=d, kl=log(m)) <= g * n**0.5
    ),
    lambda g, m, d: ceil(optimize.brentq(lambda n: proven_gap(n, log(m), d) - g, 0.501, 1e9)),
    lambda g, m, d: 1 + np.argmax(proven_gap(np.arange(1, 10**5), log(m), d) <= g),
]
WRONG["5.4"] = {
    "with one model": lambda g, m, d: ceil(log(2 * m / d) / (2 * g**2)),
    "one model works": lambda g, m, d: count_until(lambda n: proven_gap(n, np.log10(m), d) <= g),
    "counting at 1": lambda g, m, d: count_until(lambda n: n > 1 and proven_gap(n, log(m), d) <= g),
    "the same n_tr": lambda g, m, d: count_until(
        lambda n: cpopda.beta_pac_bayes(n + (n == 1), delta=d, kl=log(m)) <= g * n**0.5
    ),
    "is the logarithm": lambda g, m, d: count_until(lambda n: proven_gap(n, m, d) <= g),
    "2 * n_tr - 1": lambda g, m, d: count_until(lambda n: log(4 * n * m / d) / (2 * n) <= g**2),
    "square root": lambda g, m, d: count_until(lambda n: proven_gap(n, log(m), d) ** 2 <= g),
    "another delta": lambda g, m, d: count_until(lambda n: proven_gap(n, log(m), 0.05) <= g),
    "a price": lambda g, m, d: count_until(lambda n: proven_gap(n, 0, d) <= g),
    "natural": lambda g, m, d: count_until(lambda n: proven_gap(n, np.log2(m), d) <= g),
    "not enough": lambda g, m, d: np.argmax(proven_gap(np.arange(1, 10**5), log(m), d) <= g),
}


def threshold_level(n, a):
    return optimize.brentq(lambda u: stats.binom.cdf(r_of(n, a) - 1, n, u) - 0.5, 0, 1)


RIGHT["6.1"] = [
    lambda n, a: -1 / np.log2(threshold_level(n, a)),
    lambda n, a: optimize.brentq(lambda k: threshold_level(n, a) ** k - 0.5, 1, 100),
    lambda n, a: math.log(0.5, stats.beta.ppf(0.5, r_of(n, a), n - r_of(n, a) + 1)),
]
WRONG["6.1"] = {
    "then solve": lambda n, a: 1 / a,
    "unlimited": lambda n, a: log(0.5) / log(1 - a),
    "its median": lambda n, a: log(0.5) / log(r_of(n, a) / (n + 1)),
    "upside down": lambda n, a: -np.log2(threshold_level(n, a)),
}


def misfits(p, y):
    return [1 - row[label] for row, label in zip(p, y, strict=True)]


RIGHT["6.2"] = [
    lambda p, y, a: (p >= 1 - cpopda.conformal_threshold(misfits(p, y), a)).sum() / len(p),
    lambda p, y, a: np.mean([sum(1 - row <= clamped(misfits(p, y), a)) for row in p]),
    lambda p, y, a: cpopda.calibrate(p, y, score="lac").predict_set(p, a).sum(axis=1).mean(),
]
WRONG["6.2"] = {
    "then count": lambda p, y, a: (p >= clamped(misfits(p, y), a)).sum() / len(p),
    "equals": lambda p, y, a: (1 - p < clamped(misfits(p, y), a)).sum() / len(p),
    "before you average": lambda p, y, a: (1 - p <= clamped(misfits(p, y), a)).mean(),
    "ordinary": lambda p, y, a: (1 - p <= plain_quantile(misfits(p, y), a)).sum() / len(p),
    "top label": lambda p, y, a: (1 - p <= clamped(1 - p.max(axis=1), a)).sum() / len(p),
}

U = np.linspace(0, 1, 1001)
RIGHT["6.3"] = [
    lambda r, n, k: np.mean(stats.beta(r, n + 1 - r).sf(U) ** k),
    lambda r, n, k: integrate.trapezoid((1 - stats.beta.cdf(U, r, n + 1 - r)) ** k, U),
    lambda r, n, k: np.random.default_rng(0).beta(r, n + 1 - r, (50_000, k)).min(axis=1).mean(),
]
WRONG["6.3"] = {
    "10,000 values": lambda r, n, k: np.mean(stats.beta.sf(U[::100], r, n + 1 - r) ** k),
    "only if all": lambda r, n, k: r / (n + 1),
    "largest": lambda r, n, k: np.mean(1 - stats.beta.cdf(U, r, n + 1 - r) ** k),
    "being below": lambda r, n, k: np.mean(stats.beta.cdf(U, r, n + 1 - r) ** k),
}


def weighed(by, values, k):
    weights = [math.comb(i, k - 1) for i in range(len(by))]
    return np.average(values[np.argsort(by)], weights=weights)


RIGHT["7.1"] = [
    weighed,
    lambda v, t, k: np.mean(
        [t[max(some, key=v.__getitem__)] for some in itertools.permutations(range(len(v)), k)]
    ),
    lambda v, t, k: t @ [math.comb(sum(v < y), k - 1) for y in v] / math.comb(len(v), k),
]
WRONG["7.1"] = {
    "each choice": lambda v, t, k: t[v.argmax()],
    "Pick it by": lambda v, t, k: weighed(t, t, k),
    "Report its test": lambda v, t, k: weighed(v, v, k),
    "distinct": lambda v, t, k: by_rank(t[np.argsort(v)], k),
}

RIGHT["7.2"] = [
    lambda c, b: count_until(lambda runs: 1 - b * 2 * 0.5**runs >= c),
    lambda c, b: 1 + np.ceil(-np.log2((1 - c) / b)),
    lambda c, b: count_until(lambda runs: Fraction(1, 2**runs) <= (1 - c) / (2 * b)),
]
WRONG["7.2"] = {
    "all the runs fall": lambda c, b: count_until(lambda runs: 2 * b * 0.5**runs <= c),
    "equal share": lambda c, b: count_until(lambda runs: 2 * 0.5**runs <= 1 - c),
    "independent": lambda c, b: count_until(lambda runs: (1 - 2 * 0.5**runs) ** b >= c),
    "exactly": lambda c, b: count_until(lambda runs: 2 * b * 0.5**runs < 1 - c),
    "doubles": lambda c, b: count_until(lambda runs: b * 0.5**runs <= 1 - c),
    "whole number": lambda c, b: 1 - np.log2((1 - c) / b),
}


def wealths(wins, up, down):
    return np.array(list(itertools.accumulate([up if w else down for w in wins], np.multiply)))


def first_true(flags):
    return next((t for t, flag in enumerate(flags, 1) if flag), inf)


RIGHT["7.3"] = [
    lambda w, s, a: first_true(wealths(w, 1 + s, 1 - s) >= 1 / a),
    lambda w, s, a: first_true(np.cumsum(np.log2(1 + s * (2 * w - 1))) >= -np.log2(a)),
    lambda w, s, a: first_true(a * (1 + s) ** np.cumsum(w) * (1 - s) ** np.cumsum(~w) >= 1),
]
WRONG["7.3"] = {
    "start from 1": lambda w, s, a: first_true(wealths(w, 1 + s, 1 - s) >= a),
    "losses here": lambda w, s, a: first_true(wealths(w, 1 + s, 1) >= 1 / a),
    "the first time": lambda w, s, a: (
        first_true(rich) if (rich := wealths(w, 1 + s, 1 - s) >= 1 / a)[-1] else inf
    ),
    "never reaches": lambda w, s, a: np.argmax(wealths(w, 1 + s, 1 - s) >= 1 / a) + 1,
    "exactly": lambda w, s, a: first_true(wealths(w, 1 + s, 1 - s) > 1 / a),
    "indices from 0": lambda w, s, a: np.argmax(wealths(w, 1 + s, 1 - s) >= 1 / a),
    "do not add": lambda w, s, a: first_true(1 + s * np.cumsum(2 * w - 1) >= 1 / a),
}

RIGHT["7.4"] = [
    lambda n, c: count_until(lambda more: more / (n + more) >= c),
    lambda n, c: np.ceil(round(n / (1 - c), 9)) - n,
    lambda n, c: ceil(n / (1 / Fraction(str(c)) - 1)),
]
WRONG["7.4"] = {
    "count more up": lambda n, c: ceil(n * c),
    "floating point": lambda n, c: ceil(n * c / (1 - c)),
    "exactly the chance": lambda n, c: count_until(lambda more: more / (n + more) > c),
    "the total": lambda n, c: ceil(n / (1 - c)),
    "not independent": lambda n, c: count_until(lambda more: 1 - (n / (n + 1)) ** more >= c),
    "whole number": lambda n, c: n / (1 - c) - n,
    "not down": lambda n, c: int(n / (1 - c)) - n,
}


def hits(sets, y):
    return sets[np.arange(len(y)), y]


RIGHT["8.1"] = [
    lambda sets, y: np.bincount(y, hits(sets, y)) / np.bincount(y),
    lambda sets, y: pd.Series(hits(sets, y)).groupby(y).mean(),
    lambda sets, y: {c: np.mean([row[c] for row in sets[y == c]]) for c in set(y)},
]
WRONG["8.1"] = {
    "column c": lambda sets, y: [sets[y == c].mean() for c in np.unique(y)],
    "in any set": lambda sets, y: [column.mean() for column in sets.T],
    "not by all": lambda sets, y: np.bincount(y, hits(sets, y)) / len(y),
    "precision": lambda sets, y: [np.mean(y[sets[:, c]] == c) for c in np.unique(y)],
}


def walk_up(pairs, target, enough=np.greater_equal, otherwise=inf):
    total = 0
    for score, weight in pairs:
        total += weight
        if enough(total, target):
            return score
    return otherwise


def in_order(x, w):
    return sorted(zip(x, w, strict=True))


def searched(x, w, new, a):
    shares = np.cumsum(w[np.argsort(x)]) / (w.sum() + new)
    return np.append(np.sort(x), inf)[np.searchsorted(shares, 1 - a)]


RIGHT["8.2"] = [
    searched,
    lambda x, w, new, a: walk_up(in_order(x, w), (1 - a) * (sum(w) + new)),
    lambda x, w, new, a: min(
        (y for y in x if w[x > y].sum() + new <= a * (w.sum() + new)), default=inf
    ),
]
WRONG["8.2"] = {
    "add up the weights": lambda x, w, new, a: clamped(x * w, a),
    "exactly": lambda x, w, new, a: walk_up(in_order(x, w), (1 - a) * (sum(w) + new), np.greater),
    "only np.inf": lambda x, w, new, a: min(searched(x, w, new, a), max(x)),
    "own weight": lambda x, w, new, a: walk_up(in_order(x, w), (1 - a) * sum(w)),
    "old order": lambda x, w, new, a: walk_up(in_order(sorted(x), w), (1 - a) * (sum(w) + new)),
    "plain threshold": lambda x, w, new, a: clamped(x, a),
}


def track(scores, up, down, missed=np.greater, floor=-inf):
    threshold = 0
    for score in scores:
        threshold = threshold + up if missed(score, threshold) else max(floor, threshold - down)
    return threshold


def by_misses(scores, alpha, step):
    misses = 0
    for t, score in enumerate(scores):
        misses += score > step * (misses - alpha * t)
    return step * (misses - alpha * len(scores))


RIGHT["8.3"] = [
    lambda x, a, step: track(x, step * (1 - a), step * a),
    lambda x, a, step: step * track(x / step, 1 - a, a),
    by_misses,
]
WRONG["8.3"] = {
    "every score here": lambda x, a, step: track(x, step, step),
    "misses work": lambda x, a, step: track(x, step * (1 - a), 0),
    "counts as covered": lambda x, a, step: track(x, step * (1 - a), step * a, np.greater_equal),
    "below 0": lambda x, a, step: track(x, step * (1 - a), step * a, floor=0),
    "yours lowers": lambda x, a, step: track(x, step * (a - 1), -step * a),
    "used 1 - alpha": lambda x, a, step: track(x, step * a, step * (1 - a)),
}


def padded_risk(losses):
    return np.vstack([losses, np.ones(losses.shape[1])]).mean(axis=0)


RIGHT["8.4"] = [
    lambda x, t, a: min(t[padded_risk(x) <= a], default=inf),
    lambda x, t, a: np.where(x.mean(axis=0) <= a - (1 - a) / len(x), t, inf).min(),
    lambda x, t, a: [*t, inf][np.sum(x.sum(axis=0) > a * (len(x) + 1) - 1)],
]
WRONG["8.4"] = {
    "for each column": lambda x, t, a: t[x.mean(axis=1) <= a][0],
    "too little": lambda x, t, a: t[np.argmax(padded_risk(x) <= a)],
    "exactly alpha": lambda x, t, a: min(t[padded_risk(x) < a], default=inf),
    "plain mean": lambda x, t, a: t[x.mean(axis=0) <= a][0],
    "divisor": lambda x, t, a: min(t[x.mean(axis=0) + 1 / len(x) <= a], default=inf),
    "smallest": lambda x, t, a: t[padded_risk(x) <= a][-1],
    "index": lambda x, t, a: np.argmax(padded_risk(x) <= a),
}

# Each got part of the answer right, and its hint must not be about that part.
ALSO_WRONG = [
    ("3.1", "one second", lambda x, costs, t: cpopda.expected_best(x, t / costs.mean())),
    ("3.4", "may be right", lambda c, looks: 1 - (1 - c) / len(looks)),
    ("4.4", "Exercise 4.1", each_label(lambda x, a: at_rank(x, r_of(len(x), a) + 1))),
    (
        "4.4",
        "those that occur",
        each_label(cpopda.conformal_threshold, lambda y: range(max(y) + 1)),
    ),
]
