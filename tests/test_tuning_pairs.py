"""Every pair of options of the tuning functions, against a known truth or a relation."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_rate
from pairs import each_pair
from scipy import stats

import cpopda
from cpopda import Trials
from cpopda.tuning.trials import State, apply_policy

pytestmark = pytest.mark.filterwarnings("ignore:The estimate cannot pass the best score")

N, K, BOUNDS = 40, np.arange(1, 5), (-2, 3)
UNIFORM = np.sort(np.random.default_rng(0).random((4000, N)))
ANYTIME = {"anytime": True, "focus": 4}
CURVE = {
    "confidence": [0.5],
    "method": ["ks"],
    "bounds": [BOUNDS],
    "minimize": [True],
    "statistic": [0.3, "mean"],
    "focus": [4],
    "anytime": [ANYTIME],
}
NOT_A_CURVE = {("statistic=mean", "focus"): "cannot be focused", ("anytime", "method"): "its own"}


def sign_of(options):
    return -1 if options.get("minimize") else 1


def search(seed, options, *, after=(), unfinished="worst", pruned=False, shift=0.0, unit=1):
    """Make a search with ties and a failure. `after` has the states of further, good trials."""
    rng, sign = np.random.default_rng(seed), sign_of(options)
    scores, costs = rng.random(N).round(2) + shift, rng.integers(1, 4, N)
    tests = (scores + rng.normal(0, 0.1, N)).round(2)
    states = np.where(np.arange(N) == 7, State.FAILED, State.COMPLETED)
    states[pruned & (scores < np.maximum.accumulate(scores)) & (rng.random(N) < 0.3)] = State.PRUNED
    more = np.full(len(after), 1.9)
    return apply_policy(
        sign * np.append(scores, more),
        np.append(states, after).astype(int),
        unit * np.append(costs, 9 * more),
        test_values=sign * np.append(tests, more),
        minimize=sign < 0,
        unfinished=unfinished,
    )


def shuffled(trials):
    order = np.random.default_rng(0).permutation(len(trials.scores))
    columns = {name: getattr(trials, name)[order] for name in ("scores", "costs", "test_scores")}
    return replace(trials, **columns)


def mirrored(options):
    """Return the options that ask the same question of the negated scores."""
    other = options | {"minimize": not options.get("minimize")}
    if "bounds" in options:
        other["bounds"] = tuple(-x for x in options["bounds"][::-1])
    if isinstance(options.get("statistic"), float):
        other["statistic"] = 1 - options["statistic"]
    return other


def sides(curve, k=K):
    return np.array([curve.lower(k), curve.point(k), curve.upper(k)])


def assert_same(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-12)


def assert_sound(curve, options, k=K):
    """The sides are in order and in bounds, and the result survives being stored."""
    low, high = options.get("bounds", (-np.inf, np.inf))
    lower, point, upper = sides(curve, k)
    assert ((low <= lower) & (lower <= point) & (point <= upper) & (upper <= high)).all()
    assert curve.confidence == options.get("confidence", 0.8)
    assert str(pickle.loads(pickle.dumps(curve))) == str(curve)


@each_pair(cpopda.tuning_curve, NOT_A_CURVE, **CURVE)
def test_tuning_curve(options):
    def band(**data):
        return sides(cpopda.tuning_curve(search(0, options, **data), **options))

    trials, other = search(0, options), mirrored(options)
    curve = cpopda.tuning_curve(trials, **options)
    assert_sound(curve, options)
    assert_same(sides(cpopda.tuning_curve(shuffled(trials), **options)), band())
    for policy in ("worst", "keep", "drop"):
        data = {"unfinished": policy, "pruned": True}
        cut, whole = band(**data), band(unfinished=policy)
        assert (cut[0] <= whole[0]).all() and (cut[2] >= whole[2]).all()
        assert_same(sides(cpopda.tuning_curve(search(0, other, **data), **other)), -cut[::-1])
        # An anytime band ignores all that began after a running trial.
        later = [State.PRUNED, State.COMPLETED, State.FAILED] * options.get("anytime", 0)
        assert_same(band(**data, after=[State.PENDING, *later]), cut)

    # Each limit is a rank, so the band of one sample gives the band of any other.
    grid = np.arange(1, N + 1) / (N + 1)
    curve, q = cpopda.tuning_curve(grid, **options), options.get("statistic", 0.5)
    if q == "mean":
        return assert_same(curve.point(K), cpopda.expected_best(grid, K, minimize=curve.minimize))
    truth = 1 - (1 - q) ** (1 / K) if curve.minimize else q ** (1 / K)
    padded = np.pad(UNIFORM, [(0, 0), (1, 1)], constant_values=(0, 1))
    lower, _, upper = (
        padded[:, x] for x in (sides(curve).clip(0, 1) * (N + 1)).round().astype(int)
    )
    covered = ((lower <= truth) & (truth <= upper)).all(axis=1).sum()
    is_exact = "focus" in options and "anytime" not in options
    side = "exact" if is_exact else "at_least"
    assert_rate(covered, len(UNIFORM), curve.achieved_confidence, side=side)
    assert curve.achieved_confidence >= curve.confidence - 1e-9


@each_pair(
    cpopda.reach,
    NOT_A_CURVE,
    **{name: x for name, x in CURVE.items() if name != "bounds"} | {"statistic": [0.3]},
)
def test_reach(options):
    reach, curve = cpopda.reach(N, **options), cpopda.tuning_curve(range(N), **options)
    optimistic = curve.lower if curve.minimize else curve.upper
    assert np.isfinite(optimistic([reach * (1 - 1e-9), reach * 1.001])).tolist() == [True, False]
    assert reach == pytest.approx(cpopda.reach(N, **mirrored(options)))


@each_pair(cpopda.expected_best, estimator=["u", "v", "naive"], minimize=[True, False])
def test_expected_best(options):
    scores = [3, 1, 4, 1, 5]
    searches = {
        "u": itertools.combinations(scores, 3),
        "v": itertools.product(scores, repeat=3),
        "naive": [scores[:3]],
    }[options["estimator"]]
    truth = np.mean([*map(min if options["minimize"] else max, searches)])
    assert cpopda.expected_best(scores, 3, **options) == pytest.approx(truth)


LISTED = {name: CURVE[name] for name in ("confidence", "bounds", "minimize", "statistic")}
NO_MEAN = {("statistic=mean",): "a quantile and not the mean"}


def quantile(results, options):
    """Return the quantile of equally likely results. Of two that qualify, it is the worse."""
    sign, q = sign_of(options), options.get("statistic", 0.5)
    level = (q if sign > 0 else 1 - q) - 1e-9
    return sign * np.quantile(sign * np.array(results), level, method="inverted_cdf")


@each_pair(cpopda.winner_curve, NO_MEAN, budgets=[[2, 3]], test_scores=["passed"], **LISTED)
def test_winner_curve(options):
    options = {"budgets": [1, 2]} | options
    k, sign = options["budgets"], sign_of(options)

    def curve_of(trials, options):
        if "test_scores" in options:  # those that are passed replace the trials' own
            options = options | {"test_scores": trials.test_scores}
            trials = replace(trials, test_scores=np.zeros(len(trials.scores)))
        return cpopda.winner_curve(trials, **options)

    trials, other = search(0, options), mirrored(options)
    assert_sound(curve := curve_of(trials, options), options, k)
    for same in (shuffled(trials), search(0, options, after=[State.PENDING])):
        assert_same(sides(curve_of(same, options), k), sides(curve, k))
    mirror = curve_of(search(0, other), other)
    assert_same(sides(mirror, k), -sides(curve, k)[::-1])
    assert_same(mirror.optimism(k), curve.optimism(k))
    pairs = itertools.permutations(range(N), 2)  # in both orders, for the ties
    winners = [max(pair, key=lambda i: sign * trials.scores[i]) for pair in pairs]
    assert curve.point(2) == quantile(trials.test_scores[winners], options)
    assert curve.validation(2) == quantile(trials.scores[winners], options)


@each_pair(
    cpopda.optimizer_curve, NO_MEAN, budgets=[[4, 9, 30]], by=["cost"], on=["test"], **LISTED
)
def test_optimizer_curve(options):
    options = {"budgets": [3, 20]} | options
    k, sign, other = options["budgets"], sign_of(options), mirrored(options)

    def runs(options, **data):
        return [search(seed, options, pruned=True, **data) for seed in range(11)]

    def result(run, budget):
        spent = np.cumsum(run.costs if "by" in options else np.ones(N))
        winner = np.argmax(sign * run.scores[spent <= budget])
        return (run.test_scores if "on" in options else run.scores)[winner]

    assert_sound(curve := cpopda.optimizer_curve(runs(options), **options), options, k)
    for same in (runs(options)[::-1], runs(options, after=[State.PENDING, State.COMPLETED])):
        assert_same(sides(cpopda.optimizer_curve(same, **options), k), sides(curve, k))
    assert_same(sides(cpopda.optimizer_curve(runs(other), **other), k), -sides(curve, k)[::-1])

    results = sorted(result(run, k[-1]) for run in runs(options))
    low, high = options.get("bounds", (-np.inf, np.inf))
    miss, q = (1 - curve.confidence) / (2 * len(k)), options.get("statistic", 0.5)
    first, last = stats.binom.ppf(miss, 11, q), stats.binom.isf(miss, 11, q) + 1
    lower, upper = np.array([low, *results, high])[[int(first), int(last)]]
    assert sides(curve, k[-1]).tolist() == [lower, quantile(results, options), upper]


COMPARE = CURVE | {"by": ["cost"], "budgets": [[3, 6]], "on": ["test"], "baseline": ["c"]}
ONLY_VALIDATION = "only the validation curve|validation scores of single|not the mean"


def check_comparison(options, model, alone):
    """`model` makes a model from a seed, and `alone` makes its curve without `compare`."""

    def compared(options, names="abc", **data):
        shifts = {"a": 0.4, "b": 0.0, "c": 0.2}
        models = {x: model(ord(x), options, shift=shifts[x], **data) for x in names}
        return cpopda.compare(models, **options)

    def table(result):
        frame = result.to_frame().sort_values(["model", "budgets"])
        grades = [result.evidence(*x, result.budgets) for x in itertools.permutations("abc", 2)]
        return frame[["lower", "point", "upper"]].to_numpy().T, np.array(grades).tolist()

    result = compared(options)
    numbers, grades = table(result)
    assert_same(numbers[:, len(result.budgets) : -len(result.budgets)], alone(result.budgets))
    assert ("approximate" in result.verdict) == ("by" in options and model is search)
    assert not result.doubts and result.baseline == options.get("baseline")
    assert result.baseline is None or {*result.to_frame()["against"]} == {"c"}
    same = [compared(options, "cab"), pickle.loads(pickle.dumps(result))]
    later = [State.COMPLETED] * (model is not search or "anytime" in options)
    same.append(compared(options, after=[State.PENDING, *later]))
    if "by" in options:  # the unit of cost cannot matter
        same.append(compared(options | {"budgets": 64 * result.budgets}, unit=64))
    for other in same:
        assert_same(table(other)[0], numbers)
        assert table(other)[1] == grades
    mirror = compared(mirrored(options))
    assert_same(table(mirror)[0], -numbers[::-1])
    assert table(mirror)[1] == grades


@each_pair(
    cpopda.compare,
    NOT_A_CURVE
    | {("on", name): ONLY_VALIDATION for name in ("method", "focus", "statistic=mean")}
    | {("on", "by"): "by trials, and not by cost"},
    **COMPARE,
)
def test_compare_single_searches(options):
    def alone(budgets):
        trials, own = search(ord("b"), options), {x: options[x] for x in CURVE if x in options}
        if "on" in options:
            return sides(cpopda.winner_curve(trials, budgets=budgets, **own), budgets)
        price = trials.costs.mean() if "by" in options else 1
        return sides(cpopda.tuning_curve(trials, **own), budgets / price)

    check_comparison(options, search, alone)


@each_pair(
    cpopda.compare,
    {(name,): ONLY_VALIDATION for name in ("method", "focus", "statistic=mean")}
    | {pair: text for pair, text in NOT_A_CURVE.items() if "anytime" in pair},
    **COMPARE,
)
def test_compare_repeated_runs(options):
    def runs(seed, options, **data):
        return [search([seed, i], options, pruned=True, **data) for i in range(6)]

    def alone(budgets):
        own = {name: x for name, x in options.items() if name != "baseline"} | {"budgets": budgets}
        return sides(cpopda.optimizer_curve(runs(ord("b"), options), **own), budgets)

    check_comparison(options, runs, alone)


@each_pair(cpopda.race, budget=[1, 2.5], max_trials=[45, 400], confidence=[0.6], minimize=[True])
def test_race(options):
    options = {"budget": 2, "max_trials": 200} | options

    def raced(options):
        scores = np.random.default_rng(0).random((2, 400)) + np.array([[0], [0.7]])
        return cpopda.race(dict(zip("ab", sign_of(options) * scores, strict=True)), **options)

    result, mirror = raced(options), raced(mirrored(options))
    sizes = [len(trials.scores) for trials in result.trials.values()]
    assert result.winner == mirror.winner == "b" and sum(sizes) <= options["max_trials"]
    assert sizes == mirror.to_frame()["trials"].tolist()
    assert_same(result.to_frame()["point"], -mirror.to_frame()["point"])
    # If the loser is as good, this is the chance that none of its trials beat its median best.
    assert 0.5 ** (sizes[0] / options["budget"]) <= (1 - result.confidence) / 2


SCORES = np.random.default_rng(0).random(12)


@each_pair(
    Trials,
    minimize=[True],
    costs=[np.arange(1.0, 13)],
    metric=["value"],
    cost=["seconds"],
    bounds=[(0, 1)],
    unfinished=["keep", "drop"],
    n_failed=[2],
    n_pruned=[3],
    n_pending=[4],
    mean_cost=[{"mean_cost": 9.0, "costs": np.ones(12)}],
    notes=[("A note.",)],
    doubts=[("A doubt.",)],
    test_scores=[SCORES[::-1]],
    test_metric=["held out"],
    test_rows=[np.eye(12, 3)],
    pruned=[np.arange(12) % 4 == 3],
    n_before_pending=[{"n_before_pending": 9, "n_pruned_before_pending": 0}],
    n_pruned_before_pending=[{"n_pruned_before_pending": 2, "n_pruned": 3}],
)
def test_trials(options):
    if options.get("n_pruned_before_pending") == 0:
        options["n_pruned_before_pending"] = None
    trials = Trials(SCORES, **options)
    for copy in (trials, replace(trials), pickle.loads(pickle.dumps(trials))):
        assert copy.to_dict() == trials.to_dict()
        for name, value in options.items():
            kept = getattr(copy, name)
            assert np.array_equal(kept[: len(value)] if name == "notes" else kept, value)
    negated = mirrored(options) | {"test_scores": None, "test_rows": None}
    for design in ({}, ANYTIME):
        curve = cpopda.tuning_curve(trials, **design)
        mirror = cpopda.tuning_curve(Trials(-SCORES, **negated), **design)
        assert_same(sides(mirror), -sides(curve)[::-1])
        assert curve.doubts == options.get("doubts", ())
        assert ("approximate" in str(curve)) == (trials.n_pruned > 0)
        # Every trial that spent budget counts, unless it failed and was dropped.
        dropped = trials.n_pruned * (trials.unfinished == "drop")
        assert len(curve.scores) == (
            trials.n_before_pending if design and trials.n_before_pending else 12 + dropped
        )
