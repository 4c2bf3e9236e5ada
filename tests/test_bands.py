"""Bands against reference values, exact arithmetic and simulation."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from helpers import assert_rate, reference
from hypothesis import given
from hypothesis import strategies as st
from pairs import each_pair
from scipy import special, stats

import cpopda
from cpopda.bands import limits

LD = ["ld_highest_density", "ld_equal_tailed"]
METHODS = [*LD, "ks", "dkw"]


def steck(lower, upper, number=Fraction):
    """Steck's (1971) determinant, by the recurrence for a Hessenberg matrix. It shares nothing
    with the Poisson walk, and cancels so badly that it needs exact or very long numbers."""
    lower = [number(x) for x in np.maximum.accumulate(lower).tolist()]
    upper = [number(x) for x in np.minimum.accumulate(upper[::-1])[::-1].tolist()]
    minors = [number(1)]
    for size in range(1, len(lower) + 1):
        total = number(0)
        for length in range(1, size + 1):
            gap = upper[size - length] - lower[size - 1]
            if gap <= 0:
                break
            total -= (-gap) ** length * math.comb(size, length) * minors[size - length]
        minors.append(total)
    return float(minors[-1])


def binomial_walk(lower, upper):
    """Coverage in extended precision by a plain walk over all of [0, 1]: points that are still
    unplaced fall into each gap binomially. No Poisson process, symmetry or matrix product."""
    n, ld = len(lower), np.longdouble
    times = np.unique(np.concatenate([lower, upper, [0, 1]]))[:-1]
    floors, ceilings = np.searchsorted(upper, times, "right"), np.searchsorted(lower, times)
    mass, first = np.ones(1, ld), 0
    for before, now, floor, ceiling in zip(
        times, times[1:], floors[1:], ceilings[1:], strict=False
    ):
        odds = (ld(now) - ld(before)) / (1 - ld(now))
        left = n - first - np.arange(len(mass))
        term, moved = mass * np.exp(-left * np.log1p(odds)), np.zeros(len(mass) + 30, ld)
        for jump in range(30):
            moved[jump : jump + len(mass)] += term
            term = term * (left - jump) * (odds / (jump + 1))
        mass, first = moved[floor - first : ceiling - first + 1], floor
    return float(mass.sum())


@pytest.mark.parametrize(
    "row", reference("bands")["rows"], ids=lambda r: f"{r['method']}-{r['n']}-{r['confidence']}"
)
def test_reference_values(row):
    n, design = row["n"], {"confidence": row["confidence"], "method": row["method"]}
    lower, upper = cpopda.band_limits(n, **design)
    beta = stats.beta(np.arange(1, n + 1), np.arange(n, 0, -1))
    np.testing.assert_allclose(beta.cdf(lower) + beta.sf(upper), row["pointwise_miss"], atol=1e-10)
    assert cpopda.reach(n, **design) == pytest.approx(row["reach"], abs=2e-8)
    if "lower" in row:
        np.testing.assert_allclose([lower, upper], [row["lower"], row["upper"]], atol=2e-10)


@pytest.mark.parametrize("method", [*LD, "ks"])
@pytest.mark.parametrize("confidence", [0.01, 0.3, 0.8, 0.999])
@pytest.mark.parametrize("n", [1, 2, 3, 7, 48, 150])
def test_coverage_by_steck(n, confidence, method):
    band = cpopda.band_limits(n, confidence=confidence, method=method)
    with mpmath.workdps(150):
        assert steck(*band, mpmath.mpf) == pytest.approx(confidence, abs=1e-9)


@pytest.mark.parametrize(
    ("n", "confidence", "method"),
    [(1024, 0.999, LD[0]), (1024, 0.01, LD[1]), (3000, 0.01, LD[0]), (10_000, 0.8, LD[0])],
)
def test_large_samples_by_an_independent_walk(n, confidence, method):
    band = cpopda.band_limits(n, confidence=confidence, method=method)
    assert binomial_walk(*band) == pytest.approx(confidence, abs=1e-9)


@given(st.lists(st.tuples(st.integers(0, 16), st.integers(0, 16)), min_size=1, max_size=9))
def test_any_limits_in_exact_arithmetic(pairs):
    lower, upper = np.sort(np.sort(pairs, axis=1), axis=0).T / 16
    assert cpopda.band_coverage(lower, upper) == pytest.approx(steck(lower, upper), abs=1e-13)


def test_limits_need_not_rise():
    lower, upper = np.array([0.2, 0.1, 0.5, 0]), np.array([0.9, 0.6, 1, 0.95])
    assert cpopda.band_coverage(lower, upper) == pytest.approx(steck(lower, upper), abs=1e-13)


@pytest.mark.parametrize("n", [40, 3000, 200_000])
def test_two_constrained_ranks_by_quadrature(n):
    """Long jumps between checkpoints, and a band that is not symmetric."""
    i, j, a, b = n // 5, 7 * n // 10, 0.2 - 0.2 / n**0.5, 0.7 + 0.3 / n**0.5
    lower, upper = np.zeros(n), np.ones(n)
    lower[i - 1], upper[j - 1] = a, b
    below = np.arange(i)  # points under a; then enough of the rest must be under b
    expected = stats.binom.pmf(below, n, a) @ stats.binom.sf(
        j - 1 - below, n - below, (b - a) / (1 - a)
    )
    assert cpopda.band_coverage(lower, upper) == pytest.approx(expected, abs=1e-11)


@given(st.integers(1, 400), st.floats(0.01, 0.999), st.sampled_from(METHODS))
def test_shape_of_every_band(n, confidence, method):
    lower, upper = cpopda.band_limits(n, confidence=confidence, method=method)
    steps = np.arange(n + 1) / n
    assert (np.diff(lower) >= 0).all() and (lower >= 0).all()
    assert (lower <= steps[1:]).all() and (upper >= steps[:-1]).all()
    np.testing.assert_allclose(lower, 1 - upper[::-1], atol=1e-15)
    excess = cpopda.band_coverage(lower, upper) - confidence
    assert excess > 0 if method == "dkw" else abs(excess) < 1e-9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [1, 2, 5, 300])
@pytest.mark.parametrize("confidence", [1e-6, 1 - 1e-9])
def test_extreme_confidence(n, confidence, method):
    excess = cpopda.cdf_band(range(n), confidence=confidence, method=method).achieved_confidence
    excess -= confidence
    assert excess > -1e-12 if method == "dkw" else abs(excess) <= 1e-10


def test_constant_width_bands():
    ranks = np.arange(1, 101)
    for method, width in [
        ("dkw", math.sqrt(math.log(10) / 200)),
        ("ks", stats.kstwo.ppf(0.8, 100)),
    ]:
        lower, _ = cpopda.band_limits(100, method=method)
        np.testing.assert_allclose(lower, np.maximum(ranks / 100 - width, 0), atol=1e-9)


@pytest.mark.parametrize("method", ["ks", "dkw"])
@pytest.mark.parametrize("confidence", [0.3, 0.98])
def test_constant_width_above_ten_thousand(method, confidence):
    design = {"confidence": confidence, "method": method}
    exact = cpopda.band_coverage(*cpopda.band_limits(10_001, **design))
    reported = cpopda.cdf_band(np.arange(10_001), **design).achieved_confidence
    assert reported == pytest.approx(exact, abs=1e-7) and exact > confidence - 1e-7


def test_a_million_scores():
    n = 1_000_000
    band = cpopda.cdf_band(np.arange(n))
    assert band.achieved_confidence == pytest.approx(0.8, abs=1e-9)
    # Simulate the constrained order statistics alone, from Gamma gaps.
    lower, upper = cpopda.band_limits(n)
    ranks = limits._constrained_ranks(n)
    assert len(np.unique(lower)) <= len(ranks) <= 10_000
    rng, gaps, held = np.random.default_rng(0), np.diff(ranks, prepend=0, append=n + 1), 0
    for _ in range(20):
        sums = rng.standard_gamma(gaps, (200, len(gaps))).cumsum(axis=1)
        uniforms = sums[:, :-1] / sums[:, -1:]
        held += ((lower[ranks - 1] <= uniforms) & (uniforms <= upper[ranks - 1])).all(axis=1).sum()
    assert_rate(held, 4000, 0.8)
    # Thinning costs little width beside the same miss at every rank.
    full = -2 * special.ndtri(limits.solve_limits(n, 0.8, LD[0]).miss / 2) * 0.5 / n**0.5
    assert (upper - lower)[n // 2 - 500 : n // 2 + 500].mean() < 1.06 * full


def test_cache_is_bounded_and_cannot_be_corrupted():
    expected = np.array(cpopda.band_limits(9))
    for array in cpopda.band_limits(9):
        array[:] = 0.5
    with pytest.raises(ValueError, match="WRITEABLE"):
        cpopda.cdf_band(range(9))._lower.setflags(write=True)
    np.testing.assert_array_equal(cpopda.band_limits(9), expected)
    limits._solve.cache_clear()
    np.testing.assert_array_equal(cpopda.band_limits(9), expected)
    assert limits._solve.cache_info().maxsize == 256


@pytest.mark.parametrize("method", METHODS)
def test_cdf_band_covers_a_known_cdf(method):
    rng, held = np.random.default_rng(1), 0
    for scores in rng.exponential(size=(1500, 12)):
        band = cpopda.cdf_band(scores, method=method, bounds=(0, None))
        y = np.append(scores, np.nextafter(scores, 0))
        held += ((band.lower(y) <= -np.expm1(-y)) & (-np.expm1(-y) <= band.upper(y))).all()
    assert_rate(held, 1500, band.achieved_confidence)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cpopda.band_limits(0), ValueError, "n must be a whole number from 1"),
        (lambda: cpopda.band_limits(2.5), ValueError, "whole number"),
        (lambda: cpopda.band_limits(10**8), ValueError, "10,000,000"),
        (lambda: cpopda.band_limits("48"), TypeError, "not a number"),
        (lambda: cpopda.band_limits(48, 0.8), TypeError, "positional"),
        (lambda: cpopda.band_limits(48, confidence=1), ValueError, "strictly between"),
        (lambda: cpopda.band_limits(48, confidence=1e-9), ValueError, "from 1e-6"),
        (lambda: cpopda.band_limits(48, method="ld"), ValueError, "'ld_highest_density'"),
        (lambda: cpopda.band_coverage([0], [1, 1]), ValueError, "one pair per rank"),
        (lambda: cpopda.band_coverage([0], [1.5]), ValueError, r"upper\[0\] is 1.5"),
        (lambda: cpopda.cdf_band([1, 2], bounds=(0, 1)), ValueError, "outside bounds"),
        (lambda: cpopda.cdf_band([1, 2]).lower(np.nan), ValueError, "y is nan"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def assert_coverage(lower, upper, options):
    wanted, found = options.get("confidence", 0.8), steck(lower, upper)
    assert found > wanted if options.get("method") == "dkw" else found == pytest.approx(wanted)


@each_pair(cpopda.band_limits, confidence=[0.3, 0.99], method=METHODS[1:])
def test_each_pair_of_options_of_the_limits(options):
    assert_coverage(*cpopda.band_limits(7, **options), options)


@each_pair(cpopda.cdf_band, confidence=[0.3, 0.99], method=METHODS[1:], bounds=[(0, 8), (0, None)])
def test_each_pair_of_options_of_the_band(options):
    scores = np.array([3, 1, 7, 5, 2, 6, 4])
    band, (low, high) = cpopda.cdf_band(scores, **options), options.get("bounds", (None, None))
    assert_coverage(band.lower(np.sort(scores)), band.upper(np.sort(scores) - 0.5), options)
    assert (band.upper(-1) == 0, band.lower(8) == 1) == (low is not None, high is not None)
