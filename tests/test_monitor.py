"""The monitor: few false alarms, quick true ones, and a state that does not grow."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, Margin, assert_rate
from pairs import each_pair
from scipy import stats

import cpopda
from cpopda import Monitor, calibrate, control_precision
from cpopda.conformal.calibration.files import to_document
from cpopda.conformal.production.alarms import Watch, new_watches

DIGITS, LABELS = cpopda.datasets.load_mnist_predictions()
SHUFFLED = np.random.default_rng(0).permutation(1000)
DIGITS, LABELS = DIGITS[SHUFFLED], LABELS[SHUFFLED]


def uniform(rng, rows, **options):
    """Calibrate on scores that are uniform from 0 to 1."""
    return calibrate(np.zeros(rows), rng.random(rows), score="absolute", **options)


def test_the_evidence_is_a_fair_bet_at_every_rate_within_the_limit():
    # Over all 2^9 streams, with the weight that is left for later changes added back.
    streams = (np.arange(512)[:, None] >> np.arange(9)) % 2 == 1
    for limit, rates in [(0.3, [0.3]), (0.6, [0.05, 0.3, 0.45, 0.6])]:
        watch = Watch(0.3, limit, 5, 0.05)
        evidence = np.exp([watch.after(x, np.arange(1, 10)).evidence for x in streams])
        for rate in rates:
            mean = evidence @ np.where(streams, rate, 1 - rate).prod(axis=1) / (9 / 5009)
            assert mean == pytest.approx(1) if limit == 0.3 else 0.1 < mean < 1


@pytest.mark.parametrize("n_cal", [20, 1000])
def test_false_alarms_are_rare_with_the_luck_of_the_calibration(n_cal):
    rng, runs, numbers = np.random.default_rng(0), 150, np.arange(1, 6001)
    (watch,) = new_watches(np.array([n_cal]), False, 0.1, 0.8)
    rates = rng.beta((n_cal + 1) // 10, n_cal + 1 - (n_cal + 1) // 10, runs)
    alarms = sum(watch.after(rng.random(6000) < p, numbers).alarm_at > 0 for p in rates)
    assert_rate(alarms, runs, 0.2, side="at_most")


def test_the_watches_share_the_whole_chance_of_a_false_alarm():
    watches = new_watches(np.array([99, 199, 3]), True, 0.1, 0.9)
    assert sum(watch.chance for watch in watches) == pytest.approx(0.08)
    assert stats.beta.sf(watches[2].limit, 20, 180) == pytest.approx(0.02 / 2 / 3)
    limit = watches[0].limit
    assert (np.sqrt(0.1 * limit) + np.sqrt(0.9 * (1 - limit))) ** 604 == pytest.approx(0.01)


@pytest.mark.filterwarnings("ignore:At alpha")
@pytest.mark.parametrize("kind", ["ties", "class", "group"])
def test_false_alarms_are_rare_with_ties_and_over_all_strata(kind):
    rng, runs, alarms = np.random.default_rng(0), 60, 0
    for _ in range(runs):
        old, new = rng.integers(1000, size=300), rng.integers(1000, size=2000)
        strata = {"ties": None, "class": "class", "group": old % 4}[kind]
        score = "zero_one" if kind == "ties" else "lac"
        calibration = calibrate(DIGITS[old], LABELS[old], score=score, strata=strata)
        monitor = Monitor(calibration, 0.07, confidence=0.8)
        monitor.update(DIGITS[new], LABELS[new], strata=new % 4 if kind == "group" else None)
        alarms += monitor.alarm
    assert_rate(alarms, runs, 0.2, side="at_most")


def test_a_doubled_miss_rate_is_found_soon_and_dated():
    rng, delays, errors = np.random.default_rng(0), [], []
    for _ in range(80):
        monitor = Monitor(uniform(rng, 1000), 0.1)
        monitor.update(np.zeros(6500), rng.random(6500) * np.repeat([1, 1.125], [5000, 1500]))
        delays.append((monitor.alarm_at or 6500) - 5000)
        errors.append(abs((monitor.changed_at or 0) - 5001))
    assert 100 < np.median(delays) < 300
    assert np.median(errors) < 60


def test_a_change_in_many_small_classes_is_found_from_the_first_day():
    rng = np.random.default_rng(0)
    monitor = Monitor(uniform(rng, 4000, strata=np.arange(4000) % 200), 0.1)
    monitor.update(np.zeros(2000), 1.15 * rng.random(2000), strata=rng.integers(200, size=2000))
    assert monitor.alarm
    assert monitor.alarmed == ()
    assert "strongest in group" in str(monitor)


@pytest.mark.parametrize("kind", ["class", "plain", "precision"])
def test_the_class_that_changed_is_named(kind):
    rng = np.random.default_rng(0)
    watched = calibrate(DIGITS, LABELS, score="lac", strata="class" if kind == "class" else None)
    monitor = Monitor(
        control_precision(DIGITS, LABELS, 0.05) if kind == "precision" else watched, 0.05
    )
    for day in range(6):
        rows = rng.integers(1000, size=500)
        assert not monitor.alarm
        y = np.where((LABELS[rows] == 4) & (day == 5), 9, LABELS[rows])  # 4s are now called 9
        monitor.update(DIGITS[rows], y, batch_id=f"day {day}")
    assert monitor.alarmed == ((9,) if kind == "class" else ())
    assert "class 9" in " ".join(str(monitor).split())
    assert abs(monitor.changed_at - 2500) < 100
    assert "came in 'day" in str(monitor)


def test_only_accepted_rows_are_judged_for_precision():
    control = control_precision(DIGITS, LABELS, 0.02)
    monitor, accepted = Monitor(control, 0.02), control.accept(DIGITS)
    monitor.update(DIGITS, np.where(accepted, LABELS, (DIGITS.argmax(axis=1) + 1) % 10))
    right = (DIGITS.argmax(axis=1) == LABELS)[accepted]
    assert not monitor.alarm
    assert monitor.recent_coverage == pytest.approx(right[-500:].mean())
    assert monitor.recent_size == accepted[-500:].mean()
    assert monitor.to_frame().rows[0] == accepted.sum()


@each_pair(Monitor.update, strata=[True], batch_id=["monday"], rng=[5])
def test_each_pair_of_options_counts_the_sets_that_were_served(options):
    groups = np.arange(1000) % 3 if options.get("strata") else None
    score = cpopda.APS(randomized="rng" in options)
    calibration = calibrate(DIGITS, LABELS, score=score, strata=groups, rng=0)
    monitor = Monitor(calibration, 0.2)
    monitor.update(DIGITS, LABELS, **options | {"strata": groups})
    sets = calibration.predict_set(DIGITS, 0.2, strata=groups, rng=options.get("rng"))
    covered = sets[np.arange(1000), LABELS]
    expected = [covered.mean()] + [covered[x::3].mean() for x in range(3) if groups is not None]
    assert monitor.to_frame().coverage.tolist() == pytest.approx(expected)
    assert monitor.recent_coverage == pytest.approx(covered[-500:].mean())
    assert monitor.recent_size == sets[-500:].sum() / 500
    assert monitor.batches == ({"monday": (1, 1000)} if "batch_id" in options else {})


@pytest.mark.parametrize("options", [{}, {"confidence": 0.5}, {"confidence": 0.999}])
def test_a_run_of_errors_rings_when_the_bet_first_pays_enough(options):
    monitor = Monitor(control_precision([[1, 0]] * 100, [0] * 100, 0.1), 0.1, **options)
    monitor.update([[1, 0]] * 40, [1] * 40)
    gains, t = np.array([[1.25 / 1.025], [2 / 1.1], [4 / 1.3]]), np.arange(40)
    weights = 5000 / (5000 + t) - 5000 / (5001 + t)
    wealth = np.array([[0.25, 0.5, 0.25] @ gains ** (n - t[:n]) @ weights[:n] for n in t])
    assert monitor.alarm_at == np.argmax(wealth >= 1 / (1 - options.get("confidence", 0.95)))


def test_batches_saving_and_pickling_change_nothing(tmp_path):
    rng = np.random.default_rng(0)
    groups, y = rng.integers(2, size=4000), rng.random(4000) * np.repeat([1, 1.4], [3500, 500])
    whole = Monitor(uniform(rng, 600, strata=groups[:600]), 0.1)
    cut = pickle.loads(pickle.dumps(whole))
    whole.update(np.zeros(4000), y, strata=groups)
    for rows in np.split(np.arange(4000), [0, 1, 2, 2, 1500, 3199, 3201, 3520, 3521, 3900]):
        cut.update(np.zeros(len(rows)), y[rows], strata=groups[rows])
        cut.save(tmp_path / "m.json")
        cut = cpopda.load_calibration(tmp_path / "m.json")
    assert whole.alarm
    assert cut.to_dict() == whole.to_dict()
    rows, coverage = cut.plot().lines[1].get_data()
    limits = np.array([cut.calibration.threshold(0.1)[x] for x in (0, 1)])[groups]
    assert rows[:2].tolist() == [50, 150]
    assert coverage == pytest.approx((y <= limits).reshape(40, 100).mean(axis=1))


def test_the_state_does_not_grow(monkeypatch):
    def items(value):
        value = list(value.values()) if isinstance(value, dict) else value
        return sum(map(items, value)) if isinstance(value, list) else 1

    monkeypatch.setattr("cpopda.conformal.production.monitor.MOST_IDS", 3)
    rng, sizes = np.random.default_rng(0), set()
    monitor = Monitor(uniform(rng, 100), 0.1)
    for day, rows in enumerate([500, 500, 500, 5000, 100_000]):
        monitor.update(np.zeros(rows), rng.random(rows), batch_id=str(day))
        sizes |= {items(json.loads(json.dumps(to_document(monitor))))} if day >= 2 else set()
    assert len(sizes) == 1
    assert list(monitor.batches) == ["2", "3", "4"]


def test_a_repeated_empty_or_bad_batch_changes_nothing():
    monitor = Monitor(calibrate(DIGITS, LABELS, score="lac", strata="class"), 0.1)
    assert "No alarm after 0" in str(monitor)
    assert np.isnan([monitor.recent_coverage, monitor.recent_size]).all()
    monitor.plot()
    monitor.update(DIGITS[:50], LABELS[:50], batch_id="monday")
    before = to_document(monitor)
    with pytest.warns(cpopda.GuaranteeWarning, match="counted before"):
        monitor.update(DIGITS[:50], LABELS[:50], batch_id="monday")
    monitor.update([], [])
    for predictions, y, options, cause in [
        (DIGITS[:2], [1], {}, "1 rows"),
        ([], [1], {}, "1 rows"),
        (DIGITS[:2], [1, None], {}, "no label"),
        (DIGITS[:2] * np.nan, [1, 2], {}, "NaN"),
        (DIGITS[:2, :9], [1, 2], {}, "9 columns"),
        (DIGITS[:2], [1, 2], {"strata": ["a", "b"]}, "Leave out strata"),
        (DIGITS[:2], [1, 2], {"batch_id": 3}, "must be text"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            monitor.update(predictions, y, **options)
    assert to_document(monitor) == before


@pytest.mark.parametrize("strata", [None, "class"])
def test_unknown_labels_are_misses(strata):
    monitor = Monitor(calibrate(DIGITS, LABELS, score="lac", strata=strata), 0.1)
    with pytest.warns(cpopda.GuaranteeWarning, match="count as misses"):
        monitor.update(DIGITS[:40], ["ten"] * 40)
    assert (monitor.alarm, monitor.recent_coverage, monitor.changed_at) == (True, 0, 1)
    assert [doubt.code for doubt in monitor.doubts] == ["unforeseen"]


def test_an_unknown_group_gets_full_sets(tmp_path):
    monitor = Monitor(uniform(np.random.default_rng(0), 100, strata=["a"] * 100), 0.1)
    with pytest.warns(cpopda.GuaranteeWarning, match="never saw"):
        monitor.update([0, 0], [5, 6], strata=["b", "b"])
    monitor.save(tmp_path / "m.json")
    monitor.plot()
    assert cpopda.load_calibration(tmp_path / "m.json").recent_size == np.inf
    assert monitor.to_frame().rows.tolist() == [2, 0]
    monitor.update([0], [0.5], strata=["a"])
    assert [doubt.code for doubt in monitor.doubts] == ["unseen_groups"]


@pytest.mark.parametrize(
    ("order", "code"),
    [(LABELS.argsort(), "sorted_rows"), (-DIGITS.max(axis=1), "sorted_rows"), (None, "row_order")],
)
def test_rows_out_of_order_leave_a_doubt(order, code, tmp_path):
    monitor = Monitor(calibrate(DIGITS, LABELS, score=Margin()), 0.1)
    rows = pd.DataFrame(DIGITS), pd.Series(LABELS)[::-1]
    if order is not None:
        order = order if order.dtype == int else order.argsort()
        rows = DIGITS[order], LABELS[order]
    with pytest.warns(cpopda.GuaranteeWarning):
        monitor.update(*rows)
    monitor.save(tmp_path / "m.json")
    loaded = cpopda.load_calibration(tmp_path / "m.json", score=Margin())
    assert [doubt.code for doubt in loaded.doubts] == [code]


@pytest.mark.filterwarnings("ignore:No threshold")
def test_what_cannot_be_monitored():
    for watched, cause in [
        (calibrate([0, 0], [1, 2], score="absolute", weights=[1, 2]), "without weights"),
        (cpopda.OnlineCalibration(0.1, score="absolute"), "OnlineCalibration cannot"),
        (cpopda.control_risk([[1, 0]] * 9, [1, 2], 0.5), "RiskControl cannot"),
        (control_precision(DIGITS[:20], LABELS[:20], 0.01, classes=range(10)), "accepts no rows"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            Monitor(watched, 0.1)


def test_a_file_of_version_1_goes_on_where_it_stopped():
    monitor = cpopda.load_calibration(DATA / "calibrations" / "monitor_1.json")
    assert (monitor.n, monitor.alarm, monitor.batches) == (40, False, {"monday": (1, 40)})
    fresh = Monitor(monitor.calibration, 0.2)
    fresh.update([0] * 40, [5, 30, 90, 12, 60] * 8, strata=["a", "b"] * 20, batch_id="monday")
    for each in (monitor, fresh):
        each.update([0] * 100, [200, 5] * 50, strata=["a", "b"] * 50)
    assert monitor.alarmed == ("a",)
    assert monitor.to_dict() == fresh.to_dict()
