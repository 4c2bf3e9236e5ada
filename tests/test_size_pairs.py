"""Each pair of options of the size tools, against a plain sum over a small population."""

import numpy as np
import pytest
from pairs import each_pair
from scipy import stats
from sklearn.base import BaseEstimator

import cpopda

pytestmark = pytest.mark.filterwarnings("ignore::cpopda.GuaranteeWarning")

RNG, ROWS = np.random.default_rng(0), np.arange(60)
LABELS, GROUPS, NAMES = ROWS % 3, ROWS % 2, ("c", "a", "b")
PROBABILITIES = RNG.dirichlet([1] * 3, 60) * 0.7 + 0.3 * np.eye(3)[LABELS]
CENTRES, SCALES, TARGETS = RNG.uniform([1, 0.5, 0], [3, 1, 4], (60, 3)).T
REAL = ("absolute", "normalized")

SCORE = {"score": ["zero_one", "normalized"]}
BOUNDS = {"bounds": [{"bounds": (0, 4), "score": "absolute"}]}
CLIP = {"clip": [{"clip": False, "bounds": (0, 4), "score": "absolute"}]}
SHARED = {**SCORE, **BOUNDS, "rng": [1]}
REFUSED = {("score=zero_one", "bounds"): "bounds"}
REFUSED |= {(f"score={name}", "classes"): "classes" for name in REAL}
REFUSED |= {(f"score={name}", "strata=class"): "strata" for name in REAL}


def prepared(options):
    """Return predictions, answers and keywords that suit the options."""
    options = {"score": "lac", **options}
    predictions = {"absolute": CENTRES, "normalized": np.c_[CENTRES, SCALES]}
    predictions = predictions.get(options["score"], PROBABILITIES)
    y = TARGETS if options["score"] in REAL else LABELS
    if "classes" in options and y is LABELS:
        y = np.array(NAMES)[y]
    if options.get("draws") == "all":
        predictions = np.array([predictions] * 2)
    if options.get("strata") == "group":
        options["strata"] = GROUPS
    return predictions, y, options


def plain_sets(options):
    """Return each row's score, and its size at a threshold, with a column for each label."""
    score = options.get("score", "lac")
    if score in REAL:
        scale = SCALES if score == "normalized" else 1
        low, high = (options.get("clip", True) and options.get("bounds")) or (-np.inf, np.inf)
        return abs(TARGETS - CENTRES) / scale, lambda r: np.c_[
            np.minimum(CENTRES + r * scale, high) - np.maximum(CENTRES - r * scale, low)
        ]
    table = 1 - PROBABILITIES
    if score == "zero_one":
        table = 1.0 * (table > table.min(axis=1, keepdims=True))
    return table[ROWS, LABELS], lambda r: table <= r


def plain_size(options, n_cal=80, alpha=0.2):
    """Add up each stratum's size over its counts and thresholds. Full sets are negligible."""
    (scores, sizes_at), strata, total = plain_sets(options), options.get("strata"), 0
    members = {"class": LABELS, "group": GROUPS, None: 0 * ROWS}[strata]
    for stratum in set(members):
        own, counts = members == stratum, np.arange(n_cal + 1)
        cells = np.s_[:, stratum] if strata == "class" else own
        sizes = np.array([sizes_at(r)[cells].sum() / 60 for r in np.sort(scores[own])])
        ranks = np.ceil((counts + 1) * (1 - alpha) - 1e-9)
        levels = np.arange(1, own.sum() + 1)[:, None] / own.sum()
        cdf = stats.binom.sf(ranks - 1, counts, levels) @ stats.binom.pmf(counts, n_cal, own.mean())
        if "statistic" in options:
            return sizes[cdf.searchsorted(options["statistic"])]
        total += np.diff(cdf, prepend=0) @ sizes
    return total


@each_pair(
    cpopda.size_curve,
    REFUSED | {("statistic", "strata"): "only the mean", ("strata=group", "holdout"): "no groups"},
    **SHARED,
    **CLIP,
    confidence=[0.6],
    classes=[NAMES],
    statistic=[0.7],
    method=["dkw"],
    draws=["all"],
    strata=["class", "group"],
    focus=[(80, 0.2)],
    holdout=[True],
)
def test_size_curve(options):
    predictions, y, given = prepared(options)
    if "holdout" in options:
        given["holdout"] = np.roll(predictions, 1, axis=int("draws" in options))
    curve, truth = cpopda.size_curve(predictions, y, **given), plain_size(options)
    low, high = curve.approximate(80, 0.2)
    assert curve.point(80, 0.2) == pytest.approx(truth, rel=1e-4)
    for least, most in [(low, high), (curve.lower(80, 0.2), curve.upper(80, 0.2))]:
        assert least - 1e-9 <= truth <= most + 1e-9


@each_pair(
    cpopda.compare_sizes,
    REFUSED,
    **SHARED,
    **CLIP,
    n_cal=[120],
    alpha=[0.3],
    confidence=[0.6],
    classes=[NAMES],
    strata=["class", "group"],
)
def test_compare_sizes(options):
    predictions, y, given = prepared({"n_cal": 80, "alpha": 0.2, **options})
    result = cpopda.compare_sizes(dict.fromkeys("ab", predictions), y, **given)
    gap, truth = result.difference("a", "b"), plain_size(options, given["n_cal"], given["alpha"])
    assert result.size["a"] == pytest.approx(truth, rel=1e-4) and gap.lower == gap.upper == 0


@each_pair(
    cpopda.size_bound,
    REFUSED,
    **SHARED,
    n_cal=[120],
    alpha=[0.3],
    beta=[0.2],
    tail=["chernoff"],
    draws=["all", "per_row"],
    delta=[0.3],
    holdout=[True],
    classes=[NAMES],
)
def test_size_bound(options):
    predictions, y, given = prepared({"n_cal": 80, "alpha": 0.2, "beta": 0, **options})
    closed = given["score"] in ("zero_one", "absolute")
    if "holdout" in options or not closed:
        given["holdout"] = predictions
    if given.get("draws") == "per_row" or not closed:
        given.setdefault("delta", 0.1)
    size = cpopda.size_bound(predictions, y, **given).size
    truth = plain_size(options | {"clip": not closed}, given["n_cal"], given["alpha"])
    if closed and not given["beta"] and "tail" not in given and given.get("draws") != "per_row":
        assert size == pytest.approx(truth)
    assert truth - 1e-9 <= size <= cpopda.size_bound(predictions, y, **given | {"beta": 1}).size


@each_pair(cpopda.generalization_gap, REFUSED, **SHARED, draws=["all"], classes=[NAMES])
def test_generalization_gap(options):
    (predictions, y, given), scores = prepared(options), plain_sets(options)[0]
    train, test = np.split(predictions, [25], axis=int("draws" in options))
    result = cpopda.generalization_gap(train, y[:25], test, y[25:], **given)
    assert result.gap == pytest.approx(stats.ks_2samp(scores[:25], scores[25:]).statistic)


@each_pair(
    cpopda.score_size,
    REFUSED,
    **SHARED,
    clip=[{"clip": True, "bounds": (0, 4), "score": "absolute"}],
    draws=["all"],
)
def test_score_size(options):
    predictions, _, given = prepared(options)
    truth = plain_sets({"clip": False, **options})[1](1.5 if "bounds" in given else 0.6).sum() / 60
    size = cpopda.score_size(predictions, **given).size(1.5 if "bounds" in given else 0.6)
    assert size == pytest.approx(truth)


class Fixed(BaseEstimator):
    """A model that learns nothing: its one feature is the row's place in the population."""

    def __init__(self, predictions, classes):
        self.predictions, self.classes = predictions, classes

    def fit(self, X, y):
        self.classes_ = np.array(self.classes)
        return self

    def predict(self, X):
        return self.predictions[X[:, 0]]

    predict_proba = predict


def model_for(options):
    predictions, y, given = prepared(options)
    return Fixed(predictions, NAMES if "classes" in given else range(3)), y, given


@each_pair(
    cpopda.size_scorer, REFUSED, **SHARED, **CLIP, classes=[NAMES], strata=["class", "group"]
)
def test_size_scorer(options):
    model, y, _ = model_for(options)
    scorer = cpopda.size_scorer(80, 0.2, **{"score": "lac", **options})
    groups = {"strata": GROUPS} if options.get("strata") == "group" else {}
    size = -scorer(model.fit(ROWS, y), ROWS[:, None], y, **groups)
    assert size == pytest.approx(plain_size(options), rel=1e-4)


class EveryRow:
    """A splitter that validates on every row, and insists on the groups if there are any."""

    def __init__(self, groups):
        self.groups = groups

    def split(self, X, y, groups):
        assert np.array_equal(groups, self.groups)
        return [(ROWS, ROWS)]

    get_n_splits = None


@each_pair(
    cpopda.size_objective,
    REFUSED,
    **SHARED,
    **CLIP,
    cv=[[(ROWS, ROWS[::-1])] * 2],
    groups=[ROWS // 5],
    strata=["class", "group"],
)
def test_size_objective(options):
    trial = pytest.importorskip("optuna").trial.FixedTrial({})
    model, y, given = model_for({"cv": EveryRow(options.get("groups")), **options})
    size = cpopda.size_objective(lambda _: model, ROWS[:, None], y, 80, 0.2, **given)(trial)
    assert size == pytest.approx(plain_size(options), rel=1e-4)


@each_pair(
    cpopda.plan_split,
    REFUSED,
    **SHARED,
    **CLIP,
    confidence=[0.7],
    min_coverage=[0.75],
    folds=[4],
    n_jobs=[1],
)
def test_plan_split(options):
    model, y, given = model_for({"folds": 3, **options})
    plan = cpopda.plan_split(model, ROWS[:, None], y, 300, 0.2, **given)
    assert plan.point(80) == pytest.approx(plain_size(options), rel=1e-3)
    rank = np.ceil((plan.n_cal + 1) * 0.8 - 1e-9)
    short = stats.beta.cdf(options.get("min_coverage", 0), rank, plan.n_cal + 1 - rank)
    assert short <= 1 - plan.confidence and plan.lower(80) <= plan.point(80) <= plan.upper(80)


def plain_risk(n, shares, alpha, least):
    """Return the summed chances, at each n, that a class covers less than `least`."""
    counts = np.arange(np.max(n) + 1)
    ranks = np.ceil((counts + 1) * (1 - alpha) - 1e-9)
    short = np.where(ranks > counts, 1, stats.binom.sf(ranks - 1, counts, least))
    return sum(stats.binom.pmf(counts, np.c_[n], share) @ short for share in shares)


@each_pair(cpopda.labels_needed, min_coverage=[0.7], confidence=[0.8], shares=[(0.3, 0.7), (0.1,)])
def test_labels_needed(options):
    options = {"min_coverage": 0.6, "confidence": 0.95, **options}
    n = cpopda.labels_needed(0.2, **options) + np.arange(-12, 40)
    risks = plain_risk(n.clip(min=0), options.get("shares", [1]), 0.2, options["min_coverage"])
    assert risks[:12].max() > 1 - options["confidence"] >= risks[12:].max()


@pytest.mark.parametrize(("alpha", "least"), [(0.1, 0.8), (0.05, 0.85), (0.1, 0.85)])
@pytest.mark.parametrize("stated", [0.5, 0.8, 0.95])
def test_labels_suffice_for_a_class_that_is_commoner_than_stated(alpha, least, stated):
    n = cpopda.labels_needed(alpha, min_coverage=least, shares=[stated]) + np.arange(30)
    for share in np.linspace(stated, 1, 21):
        assert plain_risk(n, [share], alpha, least).max() <= 0.05


CURVE = cpopda.size_curve(CENTRES, TARGETS, score="absolute", bounds=(0, 4), clip=False)


@each_pair(cpopda.SizeCurve.spread, share=[0.5, 0.8], predictive=[True, False])
def test_spread(options):
    """A later calibration's threshold is the k-th held-out score, or lies between two of them."""
    ends, tail = np.array(CURVE.spread(80, 0.2, **options)), (1 - options["share"]) / 2
    places = np.sort(2 * abs(TARGETS - CENTRES)).searchsorted(ends + 1e-9)
    if options["predictive"]:
        first, last = stats.betabinom(60, 65, 16).ppf([tail, 1 - tail])
        assert places.tolist() == [first, last + 1]
    else:
        assert places.tolist() == np.ceil(60 * stats.beta(65, 16).ppf([tail, 1 - tail])).tolist()


@each_pair(cpopda.SizeCurve.labels_needed, max_size=[6, 7], guaranteed=[True, False])
def test_labels_for_a_size(options):
    n, end = np.arange(1, 3000), CURVE.upper if options["guaranteed"] else CURVE.point
    expected = n[end(n, 0.3) > options["max_size"]].max() + 1
    assert CURVE.labels_needed(0.3, **options) == expected


@each_pair(cpopda.beta_pac_bayes, delta=[0.01, 0.3], kl=[0, 5])
def test_beta_pac_bayes(options):
    """It must allow at least what the DKW inequality does for one of exp(kl) models."""
    dkw = np.sqrt((options["kl"] + np.log(2 / options["delta"])) / 2)
    assert dkw < cpopda.beta_pac_bayes(100, **options) < 2 * dkw


@each_pair(cpopda.beta_information, delta=[0.01, 0.3], c=[0, 2])
def test_beta_information(options):
    """Markov's inequality turns the information into a divergence, for half of delta."""
    delta, kl = options["delta"] / 2, 2 * options["c"] * np.log(100) / options["delta"]
    tighter = cpopda.beta_pac_bayes(100, delta=delta, kl=kl)
    assert tighter < cpopda.beta_information(100, **options) < 7 * tighter
