"""`cpopda.compat` against opda itself: the same call must have the same outcome."""

import inspect
import warnings

import numpy as np
import pytest

from cpopda.compat import nonparametric, random, utils

opda_nonparametric = pytest.importorskip("opda.nonparametric")
opda_random = pytest.importorskip("opda.random")
opda_utils = pytest.importorskip("opda.utils")

OURS, THEIRS = nonparametric.EmpiricalDistribution, opda_nonparametric.EmpiricalDistribution
INF = np.inf


def outcome(call, cls, module):
    """Return what a call gives or raises, and the kinds of warning that it issues."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = eval(call, {**vars(module), "E": cls, "inf": INF, "np": np})
        except (TypeError, ValueError) as error:
            result = type(error)
    return result, {warning.category for warning in caught}


def assert_same(ours, theirs, atol=1e-9):
    if isinstance(theirs, THEIRS):
        assert isinstance(ours, OURS)
        for name in ("ys", "ws", "a", "b", "mean", "variance"):
            assert_same(getattr(ours, name), getattr(theirs, name), atol)
    elif isinstance(theirs, tuple):
        assert isinstance(ours, tuple)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, atol)
    elif theirs is None or isinstance(theirs, str | type):
        assert ours == theirs
    else:
        assert np.shape(ours) == np.shape(theirs)
        assert np.asarray(ours).dtype == np.asarray(theirs).dtype
        assert np.ndim(ours) or np.isscalar(ours)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol)


def assert_same_outcome(call):
    ours, our_warnings = outcome(call, OURS, utils)
    theirs, their_warnings = outcome(call, THEIRS, opda_utils)
    assert_same(ours, theirs)
    assert our_warnings == their_warnings
    return ours


def test_every_name_has_the_same_signature():
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert parameters(OURS) == parameters(THEIRS)
    for ours, theirs in [(OURS, THEIRS), (utils, opda_utils), (random, opda_random)]:
        names = [
            name for name, _ in inspect.getmembers(theirs, inspect.isroutine) if name[0] != "_"
        ]
        assert names
        for name in names:
            assert parameters(getattr(ours, name)) == parameters(getattr(theirs, name))


SAMPLES = [
    "E([0.5])",
    "E([1, 1], a=1, b=1)",
    "E([3, 1, 2, 2, 0, 3, 3], a=0, b=5)",
    "E(np.random.default_rng(0).normal(size=31))",
    "E([3., 1, 2, 4, 2], [0.35, 0, 0.2, 0, 0.45], -1., 9.)",
    "E([-inf, 1, 2, inf], [0, 0.4, 0.6, 0])",
    "E.confidence_bands([3., 1, 2, 4, 0.5], 0.6, 0., 5., method='ks')[0]",
    "E.confidence_bands([3., 1, 2, 4, 0.5], 0.6, 0., 5., method='dkw')[2]",
]
CALLS = [
    "cdf(2.0)",
    "cdf(-7.0)",
    "cdf([[-inf, 0, 1], [2, 2.5, inf]])",
    "cdf([])",
    "pmf(2)",
    "pmf([[-inf, 0, 1], [2, 2.5, inf]])",
    "ppf(0.37)",
    "ppf([[-1e-11, 0, 0.01], [0.77, 1, 1 + 1e-11]])",
    "sample(generator=np.random.default_rng(1))",
    "sample((3, 4), generator=np.random.default_rng(1))",
    *(
        f"{curve}_tuning_curve({ns}, minimize={minimize})"
        for curve in ("quantile", "average", "naive", "u", "v")
        for ns in ("2", "[[1, 3], [7, 40]]", "[0.3, 2.5]", "[]")
        for minimize in (False, True)
    ),
    *(f"quantile_tuning_curve([0.5, 3], {q}, {m})" for q in (0, 0.1, 1) for m in (False, True)),
]


@pytest.mark.parametrize("sample", SAMPLES)
def test_methods(sample):
    assert_same_outcome(sample)
    for call in CALLS:
        assert_same_outcome(f"{sample}.{call}")


@pytest.mark.parametrize(
    "call",
    [
        "repr(E([3, 1], a=0, b=5.5)), str(E([3, 1], a=0, b=5.5))",
        "repr(E([3., 1], [0.25, 0.75])), str(E([3., 1], [0.25, 0.75]))",
        "E([1, 2]) == E([1., 2.]), E([1, 2]) == E([2, 1]), E([1, 2]) == E([1, 2], a=0)",
        "E([1]) == 1",
        "E([1, 2], [0.2, 0.8]) == E([1, 2], [0.2, 0.8]), E([1, 2], [0.2, 0.8]) != E([1, 2])",
        "E([1, 2], [0.5, 0.5])",
        "E([1, 2], [0.5, 0.5 + 5e-11]).cdf(2)",
        "E([1, inf]), E([-inf, 1, inf]), E([1, inf], [1., 0])",
        "E([-inf, 1, inf]).cdf([-inf, 1, inf]), E([-inf, 1, inf]).pmf([-inf, 0, inf])",
        "E([-inf, 1, inf]).quantile_tuning_curve([0.2, 1, 5])",
        "E([1, 2, inf]).average_tuning_curve([1, 4]), E([-inf, 2]).v_tuning_curve([1, 4], True)",
        *(
            f"E.confidence_bands({ys}, {confidence}, {bounds}method='{method}')"
            for ys, bounds in [("[3, 1, 2, 0]", "0, 5, "), ("[0.5]", ""), ("[2, inf, 1]", "")]
            for confidence in (0, 0.8, 1)
            for method in ("dkw", "ks")
        ),
        "E.confidence_bands([2, 1, 2], 0.5, method='dkw')[0].cdf([0, 1, 2])",
        "E.confidence_bands([2, 1, 2], 0.5, method='ks')[2].cdf([0, 1, 2])",
        "sort_by_first(), sort_by_first([]), sort_by_first([3, 1, 2], [0.1, 0.2, 0.3])",
        "dkw_epsilon(7, 0), dkw_epsilon(7, 0.9), dkw_epsilon(7, 1)",
        "normal_pdf(0.3), normal_cdf(0.3), normal_ppf(0.3), normal_ppf([[0, 1, 1 + 1e-12]])",
        "normal_pdf([[-inf, -2, 5]]), normal_cdf([[-inf, -2, inf]])",
        "binomial_confidence_interval(3, 10, 0.9)",
        "binomial_confidence_interval([0, 2, 4], [[4], [90]], [[[0]], [[0.5]], [[1]]])",
        *(
            f"beta_{kind}_{what}({arguments})"
            for kind in ("equal_tailed", "highest_density")
            for what in ("interval", "coverage")
            for arguments in (
                "2, 3, 0.4",
                "2, 3, [0, 1]",
                "[0.8, 1, 1.5, 40], [[2], [9.5]], [[[0.05]], [[0.5]], [[0.95]]]",
                "[2, 9.5], [[0.8], [1]], 0.7",
            )
        ),
    ],
)
def test_results_and_warnings(call):
    assert not isinstance(assert_same_outcome(call), type)


@pytest.mark.parametrize(
    "call",
    [
        *(f"E({arguments})" for arguments in ("[]", "1", "[[1]]", "[1], a=2", "[1], b=0")),
        *(
            f"E([1, 2], {rest})"
            for rest in ("[1]", "[-1, 2]", "[0.5, 0.500001]", "a=[0]", "b=None")
        ),
        "hash(E([1]))",
        "E([1]).ppf(1.1)",
        "E([1]).quantile_tuning_curve(1, q=2)",
        "E([1]).quantile_tuning_curve(1, q=[0.5])",
        *(
            f"E([1, 2]).{curve}_tuning_curve({arguments})"
            for curve in ("quantile", "average", "naive", "u", "v")
            for arguments in ("0", "[1, -1]", "1, minimize=1")
        ),
        *(
            f"E.confidence_bands([1, 2], {rest})"
            for rest in (
                "80",
                "-0.1",
                "[0.5]",
                "None",
                "0.5, 3",
                "0.5, method='x'",
                "0.5, n_jobs=0",
            )
        ),
        "sort_by_first([1, 2], [1])",
        *(f"dkw_epsilon({arguments})" for arguments in ("0, 0.5", "[1], 0.5", "1, 2", "1, [0.5]")),
        "normal_ppf(2)",
        *(
            f"binomial_confidence_interval({arguments})"
            for arguments in ("5, 4, 0.5", "-1, 4, 0.5", "1.5, 4, 0.5", "0, 0, 0.5", "1, 4, 2")
        ),
        *(
            f"beta_{kind}_{what}({arguments})"
            for kind in ("equal_tailed", "highest_density")
            for what in ("interval", "coverage")
            for arguments in ("0, 2, 0.5", "2, inf, 0.5", "2, 2, 1.5", "[2, 3], [2, 3, 4], 0.5")
        ),
        "beta_highest_density_interval(1, 1, 0.5)",
        "beta_highest_density_coverage(1, 0.5, 0.5)",
        "beta_highest_density_interval(2, 2, 0.5, atol=-1)",
    ],
)
def test_errors(call):
    assert assert_same_outcome(call) in (TypeError, ValueError)


@pytest.mark.parametrize("method", ["ld_equal_tailed", "ld_highest_density"])
def test_simulated_bands_agree_within_simulation_error(method):
    call = (
        "E.confidence_bands([0.3, 0.1, 0.4, 0.2], 0.8, 0, 1, "
        f"method='{method}', generator=np.random.default_rng(0), n_jobs=1)"
    )
    ours, theirs = outcome(call, OURS, utils)[0], outcome(call, THEIRS, opda_utils)[0]
    assert_same(ours, theirs, atol=3.29 * np.sqrt(0.8 * 0.2 / 100_000))


def test_a_seed_gives_the_same_draws(monkeypatch):
    for module in (random, opda_random):
        monkeypatch.setattr(module, "DEFAULT_GENERATOR", None)
        module.set_seed(5)
    assert_same_outcome("E([1, 2, 3]).sample(20), E([1, 2], [0.3, 0.7]).sample(20)")
