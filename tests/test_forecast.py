"""A forecast covers, stays inside what is guaranteed, and says when its model does not fit."""

import json
import math
import pickle
import warnings

import landscapes
import numpy as np
import pytest
from helpers import assert_rate, study_file
from hypothesis import given, settings
from hypothesis import strategies as st
from pairs import each_pair
from scipy import special, stats

import cpopda
from cpopda.cli.main import main
from cpopda.compat.parametric import NoisyQuadraticDistribution
from cpopda.tuning.stopping.beyond import BeyondBest, misfit, tail_of

SCORES = np.random.default_rng(0).beta(8, 2, size=48)
BUDGETS = np.geomspace(0.5, 1e6, 16)


def quietly(*args, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cpopda.GuaranteeWarning)
        return cpopda.forecast(*args, **options)


def flat(result):
    return " ".join(str(result).split())


def covered(samples, budget, truth):
    return sum(x.lower(budget) <= truth <= x.upper(budget) for x in map(quietly, samples))


def test_it_covers_when_the_model_is_right():
    model = NoisyQuadraticDistribution(0, 1, 2, 0.02)
    samples = model.sample((150, 48), generator=np.random.default_rng(0))
    assert_rate(covered(samples, 150, model.quantile_tuning_curve(150)), 150, 0.8, side="at_least")


@pytest.mark.parametrize("name", ["svm", "deberta-base"])
def test_it_covers_on_real_searches(name):
    if name == "svm":  # its scores pile up on a plateau
        scores = cpopda.datasets.load_mnist_search(name).scores
    else:
        study_file(f"{name}_tuning.results.jsonl")
        scores = cpopda.datasets.load_deberta(name).scores
    truth = np.quantile(scores, 0.5 ** (1 / 150), method="inverted_cdf")
    assert covered(np.random.default_rng(0).choice(scores, (100, 48)), 150, truth) >= 70


@pytest.mark.parametrize(
    ("dimensions", "landscape"),
    [(4, lambda x: np.exp(-4 * x)), (5, lambda x: special.expit(2 - 4 * x))],
    ids=["bump", "sigmoid"],
)
def test_it_covers_when_the_peak_is_far_away(dimensions, landscape):
    rng = np.random.default_rng(7)
    scores = landscape((rng.uniform(-1, 1, (50_000, dimensions)) ** 2).sum(axis=1))
    truth = np.quantile(scores, 0.5 ** (1 / 150))
    assert covered(scores[:4800].reshape(100, 48), 150, truth) >= 70


def test_it_covers_on_landscapes_that_played_no_part_in_its_design():
    hits = []
    for name in landscapes.UNSEEN:
        scores = landscapes.scores_of(name, 30_000)
        truth = np.quantile(scores, 0.5 ** (1 / 150))
        hits.append(covered(scores[:960].reshape(20, 48), 150, truth))
    assert_rate(min(hits), 20, 0.7, side="at_least")
    assert_rate(sum(hits), 12 * 20, 0.8, side="at_least")


def test_it_covers_a_ceiling_at_a_large_budget():
    samples = 1 - np.random.default_rng(0).random((40, 48)) ** 3
    assert covered(samples, 5000, 1 - (1 - 0.5 ** (1 / 5000)) ** 3) >= 32


@pytest.mark.parametrize("sign", [1, -1])
def test_no_further_gain_stays_inside_when_the_best_score_is_shared(sign):
    scores = np.random.default_rng(0).binomial(50, 0.93, 48).clip(max=48) / 50
    result = quietly(sign * scores, minimize=sign < 0)
    pessimistic = result.lower if sign > 0 else result.upper
    assert {*pessimistic([100, 1e3, 1e6]), *result.point([100, 1e3, 1e6])} == {sign * 0.96}


@pytest.mark.parametrize("unfinished", ["drop", "worst", "keep"])
def test_pruned_trials_count_towards_the_chance_to_improve(unfinished):
    """A pruner that never stops a record leaves 100 trials as likely to be beaten as to win."""
    scores = np.random.default_rng(0).random(100)
    pruned = (scores < np.maximum.accumulate(scores)) & (np.arange(100) % 4 > 0)
    kept = scores[~pruned] if unfinished == "drop" else scores
    kept = np.where(pruned, -np.inf, scores) if unfinished == "worst" else kept
    result = quietly(cpopda.Trials(kept, n_pruned=int(pruned.sum()), unfinished=unfinished))
    assert result.chance(100) == 0.5 and result.to_dict()["n"] == 100
    assert "guaranteed" not in set(result.to_frame()["kind"])


@each_pair(
    cpopda.forecast, confidence=[0.5], bounds=[(-1, 1)], minimize=[True], statistic=[0.25, 0.75]
)
def test_each_pair_of_options_mirrors_and_starts_from_the_band(options):
    result, band = quietly(SCORES, **options), cpopda.tuning_curve(SCORES, **options)
    flipped = {"minimize": not result.minimize, "statistic": 1 - options.get("statistic", 0.5)}
    mirror = quietly(-SCORES, **options | flipped)
    assert result.lower(BUDGETS) == pytest.approx(-mirror.upper(BUDGETS))
    assert result.point(BUDGETS) == pytest.approx(-mirror.point(BUDGETS))
    assert (result.lower(1), result.upper(1)) == (band.lower(1), band.upper(1))
    assert band.lower(1e4) <= result.lower(1e4) < result.upper(1e4) <= band.upper(1e4)


def test_with_the_true_model_the_margin_has_its_exact_chance():
    """Exponential scores have no memory, so rho is known whatever the best score is."""
    margins = np.linspace(0, 20, 4001)
    beyond, top_share = BeyondBest(24, margins, np.exp(-margins)[None]), 1 - 0.5 ** (1 / 150)
    rng = np.random.default_rng(0)
    best = rng.exponential(size=(20_000, 24)).max(axis=1)
    for chance in (0.1, 0.5):
        above = -math.log(top_share) > best + beyond.margin(top_share, chance)
        assert_rate(above.sum(), len(best), chance)
    harmonic = sum(1 / np.arange(25, 125))  # the mean rise of the maximum from 24 to 124 draws
    assert beyond.gain(100, math.inf) == pytest.approx(harmonic, rel=0.02)


@pytest.mark.parametrize("confidence", [0.5, 0.8, 0.95])
def test_ranks_decide_when_each_limit_passes_the_best_score(confidence):
    result, miss = cpopda.forecast(SCORES, confidence=confidence), (1 - confidence) / 2
    for side, chance in [(result.upper, miss), (result.point, 0.5)]:
        budget = 48 * math.log(0.5) / math.log(chance)  # all 48 are below the curve this often
        assert side(0.99 * budget) <= SCORES.max() < side(1.01 * budget)
    assert result.lower(1e9) == SCORES.max()
    for budget in (20, 50, 100):
        rank = np.count_nonzero(result.lower(budget) >= SCORES)
        too_high = stats.binom.cdf([rank - 1, rank], 48, 0.5 ** (1 / budget))
        assert too_high[0] <= miss < too_high[1]


def test_the_chance_to_improve_is_exact():
    scores = np.random.default_rng(0).normal(size=(20_000, 148))
    beaten = scores[:, 48:].max(axis=1) > scores[:, :48].max(axis=1)
    result = cpopda.forecast(SCORES)
    assert_rate(beaten.sum(), len(scores), result.chance(100))
    assert result.chance([0, 48]).tolist() == [0, 0.5] and result.gain(0) == 0
    assert "is exact" in flat(result) and "as scores tie" in flat(quietly(SCORES.round(2)))


@settings(max_examples=30)
@given(
    st.lists(st.integers(0, 40), min_size=7, max_size=40),
    st.integers(0, 30),
    st.sampled_from([0.1, 0.8, 0.999]),
    st.sampled_from([0.125, 0.5, 0.875]),
    st.sampled_from([None, (0, 40)]),
)
def test_it_is_ordered_mirrored_and_inside_the_band(values, n_failed, confidence, q, bounds):
    scores = np.array([*values, 1, 2, 3, *[-np.inf] * n_failed])
    options = {"confidence": confidence, "bounds": bounds, "statistic": q}
    result = quietly(scores, **options)
    ours, band = (x.to_dict(budgets=BUDGETS) for x in (result, result.curve))
    stack = np.array([band["lower"], ours["lower"], ours["point"], ours["upper"], band["upper"]])
    assert (stack[:-1] <= stack[1:]).all() and (stack[:, :-1] <= stack[:, 1:]).all()
    assert np.array_equal(
        stack[[0, 4]][:, result.reach >= BUDGETS], stack[[1, 3]][:, result.reach >= BUDGETS]
    )
    assert ours["upper"][-1] < np.inf and max(ours["further"]["gain"]) <= result._room
    options |= {"bounds": bounds and (-40, 0), "statistic": 1 - q, "minimize": True}
    assert np.array_equal(quietly(-scores, **options).lower(BUDGETS), -stack[3])


def test_it_is_deterministic_and_ignores_units_and_order():
    result = cpopda.forecast(SCORES)
    assert result.to_dict() == cpopda.forecast(SCORES[::-1]).to_dict()
    assert cpopda.forecast(1e6 * SCORES - 7).upper(150) == pytest.approx(
        1e6 * result.upper(150) - 7
    )
    assert isinstance(result.upper(150), float) and result.upper([[1, 150]]).shape == (1, 2)
    assert (np.diff(result.gain([1, 10, 100])) > 0).all()
    assert cpopda.forecast(-SCORES, minimize=True).gain(100) == result.gain(100)


def test_nothing_beats_a_perfect_score():
    result = cpopda.forecast([*SCORES, *[1] * 20], bounds=(0, 1))
    assert (result.upper(1e4), result.chance(100), result.gain(100), result.doubts) == (1, 0, 0, ())


@pytest.mark.parametrize(
    "scores", [SCORES.round(1), [*SCORES, 3], [*SCORES[:6], *-1e9 * SCORES[:5]]]
)
def test_a_misfit_is_a_warning_and_a_doubt(scores):
    with pytest.warns(cpopda.GuaranteeWarning, match="model does not fit"):
        result = cpopda.forecast(scores)
    assert "Doubt: The forecast's model does not fit" in flat(result)
    assert any("does not fit" in text.get_text() for text in result.plot().texts)


def test_the_check_for_a_leap_has_its_stated_false_alarm_rate():
    samples = np.sort(np.random.default_rng(0).exponential(size=(4000, 48)))
    assert_rate(sum(misfit(tail_of(sample)) is not None for sample in samples), 4000, 0.02)


def test_doubts_travel():
    pruned = np.arange(48) % 3 == 2
    trials = cpopda.Trials(np.where(pruned, -np.inf, SCORES), pruned=pruned, doubts=["A grid."])
    with pytest.warns(cpopda.GuaranteeWarning, match="pruned trials"):
        result = cpopda.forecast(trials)
    assert result.doubts[0] == "A grid." and "pruned trials" in result.doubts[1]
    assert "assuming that" in flat(result)
    assert set(result.to_frame(budgets=[1, 99])["kind"]) == {"doubtful", "approximate"}
    assert not any("guaranteed" in text.get_text() for text in result.plot().get_legend().texts)


@pytest.mark.parametrize(
    ("scores", "options", "words"),
    [
        (SCORES[:9], {}, "at least 10 trials"),
        ([*SCORES[:5], *[-np.inf] * 43], {}, "has 5 of these 48"),
        ([0.5] * 48, {}, "only 1 value"),
        ([*SCORES, np.inf], {}, "infinite"),
        ([*SCORES, np.nan], {}, "NaN"),
        (SCORES, {"statistic": "mean"}, "not of the mean"),
        (SCORES, {"confidence": 80}, "use 0.8"),
        (SCORES, {"bounds": (0, 0.5)}, "outside bounds"),
    ],
)
def test_bad_input(scores, options, words):
    with pytest.raises(ValueError, match=words):
        cpopda.forecast(scores, **options)


def test_conversions_and_the_plot():
    result = cpopda.forecast(SCORES)
    assert result.to_frame(budgets=[8, 9])["kind"].tolist() == ["guaranteed", "approximate"]
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert "approximate" in result.to_latex() and "approximate" in result.to_markdown()
    ax = result.plot()
    keys = " ".join(text.get_text() for text in ax.get_legend().get_texts())
    assert "80% guaranteed band" in keys and "approximate 80% interval" in keys
    assert any(np.array_equal(line.get_xdata(), [result.reach] * 2) for line in ax.lines)
    assert ax.get_ylim()[1] > result.upper(ax.get_xlim()[1])
    with pytest.raises(ValueError, match="more is -1"):
        result.gain(-1)


def test_the_command(tmp_path, capsys):
    file, figure = tmp_path / "search.csv", tmp_path / "forecast.png"
    file.write_text("\n".join(["trial,loss", *(f"{i},{1 - x}" for i, x in enumerate(SCORES))]))
    words = ["forecast", str(file), "--metric", "loss", "--minimize"]
    assert main([*words, "--budgets", "4", "148", "--bounds", "0", "inf", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    expected = cpopda.forecast(1 - SCORES, minimize=True, bounds=(0, None))
    assert answer["lower"] == pytest.approx(expected.lower([4, 148]))
    assert answer["kind"] == ["guaranteed", "approximate"]
    assert (answer["further"]["more"], answer["further"]["chance"]) == ([100], [100 / 148])
    assert main([*words, "--format", "csv", "--plot", str(figure)]) == 0 and figure.exists()
    assert capsys.readouterr().out.startswith("budgets,lower,point,upper,kind")
    assert main([*words, "--where", "trial=..5"]) == 2
    assert "at least 10 trials" in capsys.readouterr().err
