"""Do cpopda's curves agree with opda's on the DeBERTa results, within opda's simulation error?

opda calibrates its band on 100,000 simulated samples, so its true coverage strays from 80% with a
standard error of sqrt(0.8 * 0.2 / 100,000). Agreement means that its band lies between our exact
bands at the two ends of the 99.9% interval which that error gives.

Sample sizes may be named on the command line. At 1,024, all of the trials, opda takes minutes.
"""

import math
import sys
import warnings

from harness import Row, table

import numpy as np
from opda.nonparametric import EmpiricalDistribution

import cpopda
from cpopda.datasets import load_deberta

CONFIDENCE = 0.8
STANDARD_ERROR = math.sqrt(CONFIDENCE * (1 - CONFIDENCE) / 100_000)
Z = 3.29
LEVELS = (CONFIDENCE - Z * STANDARD_ERROR, CONFIDENCE, CONFIDENCE + Z * STANDARD_ERROR)


def opda_bands(scores, generator, bounds=(0, 1)):
    """Return opda's three CDFs. It simulates once for each sample size and generator."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # the scores tie
        return EmpiricalDistribution.confidence_bands(
            scores, CONFIDENCE, *bounds, generator=generator, n_jobs=1
        )


def limit_rows(n, generator):
    """Compare the limits on the ranks, which do not depend on the scores."""
    ranks = np.arange(1.0, n + 1)
    lower, _, upper = opda_bands(ranks, generator, (0, n + 1))
    theirs = np.array([lower.cdf(ranks), upper.cdf(ranks - 0.5)])
    narrow, ours, wide = (np.array(cpopda.band_limits(n, confidence=level)) for level in LEVELS)
    gap = np.abs(theirs - ours).max()
    allowed = max(np.abs(narrow - ours).max(), np.abs(wide - ours).max())
    coverage = cpopda.band_coverage(*theirs)
    errors = abs(coverage - CONFIDENCE) / STANDARD_ERROR
    return [
        Row(
            f"CDF limits, n = {n:,}",
            "",
            "opda",
            f"differ by at most {gap:.1e}",
            f"under {allowed:.1e}",
            bool(gap < allowed),
        ),
        Row(
            f"Exact coverage of the 80% band, n = {n:,}",
            f"{cpopda.band_coverage(*ours):.9f}",
            f"opda: {coverage:.5f}",
            f"{errors:.2f} standard errors of {STANDARD_ERROR:.5f}",
            f"under {Z}",
            errors < Z,
        ),
    ]


def curve_rows(model, n, generator):
    """Compare the curves of a model's first n trials."""
    scores = load_deberta(model).scores[:n]
    lower, point, upper = opda_bands(scores, generator)
    narrow, ours, wide = (
        cpopda.tuning_curve(scores, confidence=level, bounds=(0, 1)) for level in LEVELS
    )
    mean = cpopda.tuning_curve(scores, bounds=(0, 1), statistic="mean")
    k = np.linspace(1, n, 10_000)
    gaps = np.abs(ours.point(k) - point.quantile_tuning_curve(k))
    # At k = 1 the median of an even n sits exactly on a step, and opda's running sum of 1/n can
    # round to the wrong side of it. NumPy's median is the judge there.
    exact = ours.point(1) == np.quantile(scores, 0.5, method="inverted_cdf")
    median_gap = gaps[1:].max()
    rounding = f" (at k = 1 opda is {gaps[0]:.2g} off the sample median)" if gaps[0] else ""
    mean_gap = np.abs(mean.point(k) - point.average_tuning_curve(k)).max()

    k = np.linspace(1, ours.reach, 10_000, endpoint=False)  # past the reach, agreement is cheap
    low, high = upper.quantile_tuning_curve(k), lower.quantile_tuning_curve(k)
    identical = (low == ours.lower(k)) & (high == ours.upper(k))
    between = (wide.lower(k) <= low) & (low <= narrow.lower(k))
    between &= (narrow.upper(k) <= high) & (high <= wide.upper(k))
    return [
        Row(
            f"Point curves, {model}, n = {n:,}",
            "",
            f"opda{rounding}",
            f"medians differ by at most {median_gap:.2g} for k > 1, means by {mean_gap:.1e}",
            "under 1e-12",
            bool(exact and max(median_gap, mean_gap) < 1e-12),
        ),
        Row(
            f"Median band up to its reach, {model}, n = {n:,}",
            "",
            "opda",
            f"both ends identical at {identical.mean():.1%} of budgets",
            "within simulation error at all",
            bool(between.all()),
        ),
    ]


def run(sizes=(48, 256, 1024)) -> list[Row]:
    rows = []
    for n in sizes:
        generator = np.random.default_rng(0)
        rows += limit_rows(n, generator)
        for model in ("deberta-base", "deberta-v3-base"):
            rows += curve_rows(model, n, generator)
    return rows


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]]
    print(table(run(sizes) if sizes else run()))
