"""pass@k and best-of-n: against enumeration, exact sums and simulations with a known truth."""

import itertools
import json
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import assert_rate, study_file
from pairs import each_pair
from scipy import special, stats

import cpopda
from cpopda import GuaranteeWarning, best_of_curve
from cpopda.cli.main import main

CRUXEVAL = ["7b_temp0.2", "7b_temp0.8", "13b_temp0.8", "34b_temp0.8"]


def enumerated(scores, ranks, k):
    """Average over every subset, and over a coin among the attempts that rank highest."""
    means = []
    for subset in map(list, itertools.combinations(range(len(scores)), k)):
        means.append(scores[subset][ranks[subset] == ranks[subset].max()].mean())
    return np.mean(means)


def outcomes(rng, problems, attempts=10, a=0.4, b=0.6):
    return rng.random((problems, attempts)) < rng.beta(a, b, (problems, 1))


def true_pass(k, a=0.4, b=0.6):
    return 1 - np.exp(special.betaln(a, b + np.asarray(k)) - special.betaln(a, b))


@each_pair(
    best_of_curve,
    {("ranked_by", "keep=worst"): "leave out keep"},
    budgets=[[1], [4, 2, 3]],
    problems=["long"],
    ranked_by=["tied"],
    keep=["worst"],
    confidence=[0.5],
    bounds=[(-1, 7), (0, None)],
    minimize=[True],
)
@pytest.mark.filterwarnings("ignore:A mean has no guaranteed limit")
def test_every_pair_of_options_agrees_with_enumeration_and_its_mirror(options):
    rng = np.random.default_rng(0)
    scores = {f"p{i}": rng.integers(0, 5, 4 + i % 3) for i in range(6)}
    ranks = {name: rng.integers(0, 3, len(x)) for name, x in reversed(scores.items())}
    options = {"budgets": [2, 4], "bounds": (0, 4)} | options
    highest = (options.get("keep") == "worst") == options.get("minimize", False)
    order = (
        ranks if "ranked_by" in options else {p: x * (2 * highest - 1) for p, x in scores.items()}
    )
    given = scores
    if "problems" in options:
        shuffle = rng.permutation(sum(map(len, scores.values())))
        given, ranks = (np.concatenate([x[p] for p in scores])[shuffle] for x in (scores, ranks))
        options["problems"] = np.array([p for p in scores for _ in scores[p]])[shuffle]
    options |= {"ranked_by": ranks} if "ranked_by" in options else {}

    curve, k = best_of_curve(given, **options), options["budgets"]
    truth = [np.mean([enumerated(scores[p], order[p], x) for p in scores]) for x in k]
    assert curve.point(k) == pytest.approx(truth)
    low, high = options["bounds"]
    flipped = {"minimize": not curve.minimize, "bounds": (high and -high, -low)}
    negated = -given if "problems" in options else {p: -x for p, x in scores.items()}
    mirror = best_of_curve(negated, **options | flipped).to_frame()
    ends = ["lower", "approximate_lower", "point", "approximate_upper", "upper"]
    frame = curve.to_frame()
    np.testing.assert_allclose(frame[ends], -mirror[ends[::-1]], atol=1e-9)
    np.testing.assert_allclose(frame["oracle"], -mirror["oracle"])
    assert (np.diff(frame[ends]) >= 0).all() and not curve.doubts


def test_the_oracle_is_the_curve_without_a_ranker():
    rng = np.random.default_rng(1)
    passed = outcomes(rng, 50)
    ranked = best_of_curve(passed, budgets=[1, 5], ranked_by=passed + rng.normal(size=passed.shape))
    plain = best_of_curve(passed, budgets=[1, 5])
    assert ranked.oracle([1, 5]) == pytest.approx(plain.point([1, 5]))
    assert ranked.point(5) < ranked.oracle(5) and "perfect ranker" in str(ranked)


@pytest.mark.parametrize("problems", [1, 5, 30])
def test_each_limit_holds_exactly_when_problems_are_always_or_never_solved(problems):
    rows = np.arange(problems)[:, None]
    curves = [best_of_curve(rows < solved, budgets=1) for solved in range(problems + 1)]
    lower, upper = np.array([[x.lower(1), x.upper(1)] for x in curves]).T
    near = np.array([x.approximate(1) for x in curves]).T
    for rate in np.concatenate([lower[1:] - 1e-9, upper[:-1] + 1e-9, np.linspace(0, 1, 201)]):
        chances = stats.binom.pmf(range(problems + 1), problems, rate)
        assert max(chances @ (lower > rate), chances @ (upper < rate)) <= 0.025
        assert chances @ ((near[0] <= rate) & (rate <= near[1])) >= 0.93


@pytest.mark.parametrize(("a", "b"), [(0.4, 0.6), (0.05, 1), (30, 30)])
def test_the_limits_hold_at_all_budgets_at_once(a, b):
    rng, k, hits = np.random.default_rng(2), [1, 3, 6], 0
    for _ in range(150):
        attempts = [x[: 6 + i % 5] for i, x in enumerate(outcomes(rng, 40, 10, a, b))]
        curve, truth = best_of_curve(attempts, budgets=k, confidence=0.5), true_pass(k, a, b)
        hits += ((curve.lower(k) <= truth) & (truth <= curve.upper(k))).all()
    assert_rate(hits, 150, 0.5, side="at_least")


def test_more_budgets_share_the_confidence():
    passed = outcomes(np.random.default_rng(3), 100)
    alone = best_of_curve(passed, budgets=2, confidence=0.95)
    assert best_of_curve(passed, budgets=[1, 2, 3, 4], confidence=0.8).lower(2) == pytest.approx(
        alone.lower(2)
    )


def test_a_gap_is_covered_and_its_p_value_is_valid():
    rng, covered, false = np.random.default_rng(4), 0, 0
    for _ in range(200):
        # Both have pass@1 = 0.1. One gains a little almost everywhere, and loses a lot on a few.
        rare = rng.random((40, 1)) < 0.1
        a, b = (best_of_curve(x, budgets=1) for x in (rng.random((40, 10)) < 0.1, rare))
        gap = a.difference(b, 1, confidence=0.6)
        covered, false = covered + (gap.lower <= 0 <= gap.upper), false + (gap.p_value <= 0.2)
        assert (gap.lower > 0) == (gap.p_value < 0.2)
    assert_rate(covered, 200, 0.6, side="at_least")
    assert_rate(false, 200, 0.2, side="at_most")


@each_pair(cpopda.BestOfCurve.difference, confidence=[0.8], names=[("new", "old")])
def test_models_are_paired_by_id_whichever_direction_is_better(options):
    rng = np.random.default_rng(5)
    old = outcomes(rng, 200)
    new = old | (rng.random(old.shape) < 0.15)

    def gap(sign, order):
        given = {"budgets": 2, "minimize": sign < 0, "bounds": sorted((0, sign))}
        a = best_of_curve(dict(enumerate(sign * new)), **given)
        return a.difference(best_of_curve({i: sign * old[i] for i in order}, **given), 2, **options)

    plain, shuffled, mirror = gap(1, range(200)), gap(1, rng.permutation(200)), gap(-1, range(200))
    assert plain.guaranteed and 0 < plain.lower < plain.point < plain.upper
    assert plain.point == pytest.approx(
        best_of_curve(new, budgets=2).point(2) - best_of_curve(old, budgets=2).point(2)
    )
    for other, sign in ((shuffled, 1), (mirror, -1)):
        assert sorted([sign * other.lower, sign * other.upper]) == pytest.approx(
            [plain.lower, plain.upper]
        )
        assert other.p_value == pytest.approx(plain.p_value)


@pytest.mark.parametrize("model", CRUXEVAL)
def test_cruxeval_is_reproduced_with_narrow_limits(model):
    published = json.loads(study_file(f"codellama-{model}_output.json").read_bytes())
    passed = cpopda.datasets.load_cruxeval(f"codellama-{model}")
    for k in (1, 5):
        curve = best_of_curve(passed, budgets=k)
        assert 100 * curve.point(k) == pytest.approx(published[f"pass_at_{k}"], abs=1e-9)
        each = [1 - math.comb(10 - sum(x), k) / math.comb(10, k) for x in passed.values()]
        assert curve.upper(k) - curve.lower(k) < 1.55 * 2 * 1.96 * stats.sem(each)


def test_every_layout_and_spelling_gives_one_answer():
    passed = outcomes(np.random.default_rng(6), 12, 4)
    ids = [2**63 + i for i in range(12)]
    long = pd.DataFrame({"id": [x for x in ids for _ in range(4)], "ok": passed.ravel()})
    expected = best_of_curve(passed, budgets=2, problems=ids)
    for scores, problems in [
        (dict(zip(ids, passed.astype(int).tolist(), strict=True)), None),
        (pd.DataFrame(passed, index=ids), None),
        (long.groupby("id")["ok"].apply(list), None),
        (long["ok"].map({True: "true", False: "False"}), long["id"]),
        (long["ok"].astype("boolean"), long["id"].tolist()),
        (passed.astype(np.float32), ids),
    ]:
        curve = best_of_curve(scores, budgets=2, problems=problems)
        assert curve.to_dict() == expected.to_dict() and curve.problems == tuple(ids)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ({"a": [1, 0, 1], "b": [1]}, {}, "problem 'b' has 1 .1 of 2 have too few"),
        ({"a": [1, 0], "b": []}, {}, "problem 'b' has 0"),
        ({"a": [1, None]}, {}, "no value for attempt 1 of problem 'a'"),
        (pd.Series([True, None], dtype="boolean"), {"problems": [7, 7]}, "attempt 1 of problem 7"),
        ([[1, "maybe"]], {}, "'maybe', which is not a number"),
        ([[1, np.inf]], {}, "must be finite"),
        ([[1, 3]], {"bounds": (0, 2)}, "attempt 1 of problem 0 is 3"),
        ([1, 0], {}, "pass problems="),
        ([1, 0], {"problems": ["a"]}, "one id for each"),
        ([1, 0], {"problems": ["a", np.nan]}, r"problems\[1\] is missing"),
        ([[1, 0], [1, 1]], {"problems": ["a", "a"]}, "'a' has two rows"),
        ({"a": [1, 0]}, {"problems": ["a"]}, "Leave out problems="),
        ({"a": [1, 0]}, {"ranked_by": {"b": [1, 0]}}, "Only scores has 1 problem, such as 'a'"),
        ({"a": [1, 0]}, {"ranked_by": {"a": [1, 0, 2]}}, "ranked_by has 3"),
        (pd.Series([1, 0]), {"problems": pd.Series([*"ab"], index=[1, 0])}, "different orders"),
        ({}, {}, "empty"),
        ([], {}, "empty"),
        ([[1, 0]], {"budgets": 1.5}, "whole numbers"),
        ([[1, 0]], {"confidence": 95}, "use 0.95"),
    ],
)
def test_bad_input_names_its_cause(scores, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        best_of_curve(scores, **{"budgets": 2} | options)


def test_curves_that_do_not_belong_together_are_not_compared():
    curve = best_of_curve({"a": [1, 0], "b": [0, 0]}, budgets=[1, 2])
    for scores, options, message in [
        ({"a": [1, 0]}, {}, "has 1 problem, such as 'b'"),
        ({"a": [1, 0], "b": [1, 0], "c": [1, 1]}, {}, "has 1 problem, such as 'c'"),
        ({"a": [1, 0], "b": [1, 0]}, {"budgets": 1}, "not made for a budget of 2"),
        ({"a": [1, 0], "b": [1, 0]}, {"keep": "worst"}, "keep"),
        ({"a": [1, 0], "b": [1, 0]}, {"minimize": True}, "minimize"),
    ]:
        with pytest.raises(ValueError, match=message):
            curve.difference(best_of_curve(scores, **{"budgets": 2} | options), 2)


def test_an_unbounded_score_gets_no_finite_guarantee():
    with pytest.warns(GuaranteeWarning, match="Pass bounds="):
        curve = best_of_curve([[0.5, 0.7], [0.1, 0.2]], budgets=2)
    gap = curve.difference(curve, 2)
    assert (curve.lower(2), curve.upper(2), gap.upper, gap.p_value) == (-np.inf, np.inf, np.inf, 1)
    with pytest.warns(GuaranteeWarning, match="too few"):
        assert curve.approximate(2) == pytest.approx(stats.t.interval(0.95, 1, 0.45, 0.25))


def test_stopping_at_the_first_pass_is_doubted_and_uneven_attempts_are_not():
    rng = np.random.default_rng(7)
    passed = outcomes(rng, 100)
    stopped = [x[: x.argmax() + 1] if x.any() else x for x in passed]
    with pytest.warns(GuaranteeWarning, match="first pass"):
        curve = best_of_curve(stopped, budgets=1)
    sound = best_of_curve([x[: rng.integers(1, 11)] for x in passed], budgets=1)
    assert [x.code for x in curve.doubts] == ["stopped_by_scores"] and not sound.doubts
    assert [x.code for x in sound.difference(curve, 1).doubts] == ["stopped_by_scores"]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_ranker_that_is_upside_down_is_doubted(sign):
    scores = np.random.default_rng(8).random((50, 4))
    options = {"budgets": 2, "bounds": (0, 1), "minimize": sign < 0}
    assert not best_of_curve(scores, ranked_by=sign * scores, **options).doubts
    with pytest.warns(GuaranteeWarning, match="negate it"):
        best_of_curve(scores, ranked_by=-sign * scores, **options)


@pytest.fixture
def attempts(tmp_path):
    rng = np.random.default_rng(9)
    old = outcomes(rng, 60)
    passed = {"new": old | (rng.random(old.shape) < 0.3), "old": old}
    ids = [f"HumanEval/{i}" for i in range(60) for _ in range(10)]
    frames = {
        name: pd.DataFrame({"task_id": ids, "passed": x.ravel()}) for name, x in passed.items()
    }
    for name, frame in frames.items():
        shuffled = frame.sample(frac=1, random_state=len(name) + ord(name[0]))
        shuffled.to_json(tmp_path / f"{name}.jsonl", orient="records", lines=True)
    pd.concat(frames, names=["model"]).reset_index(0).to_csv(tmp_path / "both.csv", index=False)
    return passed


def test_the_command_compares_two_files_or_the_models_in_one(attempts, tmp_path, capsys):
    new, old = (best_of_curve(x, budgets=[1, 10]) for x in attempts.values())
    for words in (["new.jsonl", "old.jsonl"], ["both.csv", "--split-by=model"]):
        words = [x if x[0] == "-" else str(tmp_path / x) for x in words]
        assert main(["best-of", *words, "--json"]) == 0
        answer = json.loads(capsys.readouterr().out)
        assert [x["name"] for x in answer["models"]] == ["new", "old"]
        assert answer["models"][1]["lower"] == pytest.approx(old.lower([1, 10]))
        assert answer["differences"][0]["lower"] == pytest.approx(new.difference(old, 10).lower)
    for style in ("text", "csv", "markdown", "latex"):
        assert main(["best-of", *words, "--format", style, "--plot", str(tmp_path / "a.svg")]) == 0
        printed = capsys.readouterr()
        assert "old" in printed.out and not printed.err


def test_the_command_doubts_pooled_models_and_names_a_blank_outcome(attempts, tmp_path, capsys):
    assert main(["best-of", str(tmp_path / "both.csv")]) == 0
    assert all("--split-by" in text for text in capsys.readouterr())
    (tmp_path / "blank.csv").write_text("task_id,passed\na,1\na,\nb,0\n")
    assert main(["best-of", str(tmp_path / "blank.csv")]) == 2
    assert "line 3: 'passed'" in capsys.readouterr().err


def test_reading_attempts_as_trials_points_to_the_right_function(attempts, tmp_path):
    frame = pd.read_json(tmp_path / "old.jsonl", lines=True).astype({"passed": int})
    with warnings.catch_warnings(record=True):
        trials = cpopda.read_trials(frame, metric="passed", minimize=False)
    assert "best_of_curve" in " ".join(trials.doubts)
