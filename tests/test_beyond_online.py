"""Online calibration, against opponents who see each set and choose the answers and the delays."""

import copy
import itertools
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, Margin

import cpopda
from cpopda import OnlineCalibration

pytestmark = pytest.mark.filterwarnings("error::cpopda.GuaranteeWarning")


def play(online, rng, *, wish, most_waiting, rounds):
    """Return whether each set missed, in order of arrival, as judged from the sets themselves."""
    waiting, missed = [], []
    for t in range(rounds):
        ((low, high),) = online.predict_set([0.0], ids=[t])
        y = high + 1 if wish(t) == "miss" and np.isfinite(high) else 0.0
        waiting.append((t, y, not low <= y <= high))
        while len(waiting) == most_waiting or (waiting and rng.random() < 0.2):
            name, y, miss = waiting.pop(rng.integers(len(waiting)))
            online.update([0.0], [y], ids=[name])
            missed.append(miss)
    return np.array(missed)


@pytest.mark.parametrize("most_waiting", [1, 15])
@pytest.mark.parametrize(
    "wish",
    [lambda t: "miss", lambda t: "hit", lambda t: ("hit", "miss")[t // 150 % 2]],
    ids=["miss", "hit", "both"],
)
def test_no_opponent_breaks_the_bound(wish, most_waiting):
    alpha, step = 0.2, 0.05
    online = OnlineCalibration(alpha, score="absolute", step=step, window=40)
    missed = play(
        online, np.random.default_rng(0), wish=wish, most_waiting=most_waiting, rounds=600
    )
    excess = np.append(0, np.cumsum(missed - alpha))
    most, least = (
        alpha / step + (1 - alpha) * most_waiting,
        (alpha - 1) / step - alpha * most_waiting,
    )
    assert least <= excess.min() and excess.max() <= most
    # The opponent does drive the level out of (0, 1), so full or empty sets were needed.
    assert excess.max() >= alpha / step - 1e-9 or excess.min() <= (alpha - 1) / step + 1e-9
    report = online.to_dict()
    assert report["coverage"] == pytest.approx(1 - missed.mean())
    assert report["lower"] == pytest.approx(1 - alpha - most / len(missed))
    assert report["upper"] == pytest.approx(1 - alpha - least / len(missed))


@pytest.mark.parametrize("wish", ["miss", "hit", "both"])
def test_the_bound_holds_at_every_moment_while_the_default_step_shrinks(wish):
    alpha, rng = 0.4, np.random.default_rng(0)
    online = OnlineCalibration(alpha, score="absolute", window=40)
    waiting, issued, most, excess, extremes = [], 0, 0, 0.0, 0
    for t in range(500):
        ids = issued + np.arange(rng.integers(1, 3 + t // 15))
        high = online.predict_set(0.0 * ids, ids=ids)[0, 1]
        miss = wish == "miss" or (wish == "both" and t // 60 % 2)
        y = high + 1 if miss and np.isfinite(high) else 0.0
        waiting += [(name, y, not y <= high) for name in ids]
        issued, most = ids[-1] + 1, max(most, len(waiting))
        extremes += t > 100 and not np.isfinite(high)
        step = alpha / max(10, most)
        due = [waiting.pop(rng.integers(len(waiting))) for _ in waiting[rng.integers(4) :]]
        for *_, missed in due:
            excess += missed - alpha
            assert (alpha - 1) / step - alpha * most <= excess <= alpha / step + (1 - alpha) * most
        online.update([0.0] * len(due), [row[1] for row in due], ids=[row[0] for row in due])
        assert online.step == step and online.level == pytest.approx(alpha - step * excess)
    assert extremes and most > 30


@pytest.mark.parametrize(("batch", "delay"), [(200, 0), (1000, 0), (200, 5)])
def test_the_default_step_suits_batches_and_late_labels(batch, delay):
    rng, online = np.random.default_rng(0), OnlineCalibration(0.1, score="absolute")
    online.update(np.zeros(1000), rng.normal(size=1000))
    p, errors = rng.normal(size=(2, 30, batch))
    for day in range(30):
        low, high = online.predict_set(p[day]).T
        assert (high - low) / 2 == pytest.approx(1.645, abs=0.2)  # the normal's 95% quantile
        if day >= delay:
            online.update(p[day - delay], (p + errors)[day - delay])
    assert online.coverage == pytest.approx(0.9, abs=0.01)
    assert online.step == 0.1 / (batch * (delay + 1))


def test_a_step_too_large_for_the_waiting_sets_warns_once():
    online = OnlineCalibration(0.1, score="absolute", step=0.01)
    online.predict_set(np.arange(100))
    with pytest.warns(cpopda.GuaranteeWarning, match="step=0.0001"):
        online.predict_set(np.arange(100, 1000))
    online.predict_set([-1])
    assert online.step == 0.01 and "too large" in str(online)


def test_the_summary_says_which_sets_the_mean_size_is_of():
    online = OnlineCalibration(0.5, score="absolute", step=0.5)
    online.update([0] * 4, [0] * 4)  # the sets are infinite, a point, empty and a point
    text = " ".join(str(online).split())
    assert "mean finite size" in text and "leaves out the 25% of sets that were infinite" in text
    assert "25% of sets that were empty" in text and online.to_dict()["infinite"] == 0.25


def test_repeated_predictions_raise_a_doubt_unless_their_sets_are_equal(tmp_path):
    plain, named = (OnlineCalibration(0.5, score="absolute") for _ in range(2))
    for online, ids in [(plain, lambda *names: None), (named, lambda *names: names)]:
        online.predict_set([0, 0], ids=ids(1, 2))
        online.update([0], [1], ids=ids(2))  # both sets are full, so either will do
        assert online.predict_set([0], ids=ids(3)).tolist() == [[-1, 1]]
    named.update([0], [5], ids=[3])
    assert named.coverage == 0.5 and not named.doubts
    with pytest.warns(cpopda.GuaranteeWarning, match="ids="):
        plain.update([0], [5])
    plain.save(tmp_path / "online.json")
    assert "ids=" in plain.doubts[0]
    assert cpopda.load_calibration(tmp_path / "online.json").doubts == plain.doubts


@pytest.mark.parametrize(
    ("score", "issued", "other"), [("absolute", 0.0, 0.5), ("lac", [0.9, 0.1], [0.1, 0.9])]
)
def test_an_id_with_other_predictions_is_refused(tmp_path, score, issued, other):
    online = OnlineCalibration(0.1, score=score)
    online.predict_set([issued], ids=["a"])
    online.save(tmp_path / "online.json")
    for each in (online, cpopda.load_calibration(tmp_path / "online.json")):
        with pytest.raises(ValueError, match="id a has other predictions"):
            each.update([other], [1], ids=["a"])
        each.update([issued], [1], ids=["a"])
        assert each.n == 1 and not each.doubts


@pytest.mark.parametrize("issue", [False, True])
@pytest.mark.parametrize("labels", [False, True])
def test_unforeseen_answers_are_misses_that_do_not_steer(tmp_path, labels, issue):
    p, y = drifting(600)
    options = {"score": "lac"} if labels else {"score": "absolute", "bounds": (0, 3)}
    p, odd = p if labels else 3 * p[:, 0], np.arange(600) % 4 == 0
    online, clean = (OnlineCalibration(0.1, **options) for _ in range(2))
    for rows in np.arange(600).reshape(-1, 8):
        kept = rows[~odd[rows]]
        if issue:
            assert np.array_equal(
                online.predict_set(p[rows])[~odd[rows]], clean.predict_set(p[kept])
            )
        with pytest.warns(cpopda.GuaranteeWarning, match="count as misses"):
            online.update(p[rows], np.where(odd, 99, y)[rows])
        clean.update(p[kept], y[kept])
    assert (online.n, online.unforeseen, len(online.doubts)) == (600, 150, 1)
    assert (online.level, online.threshold) == (clean.level, clean.threshold)
    online.save(tmp_path / "online.json")
    report = cpopda.load_calibration(tmp_path / "online.json").to_dict()
    assert (
        report == online.to_dict()
        and report["waiting"] == 0
        and "150 unforeseen" in " ".join(str(online).split())
    )
    assert report["coverage"] == pytest.approx(0.75 * clean.coverage)
    assert report["lower"] == pytest.approx((0.9 * 450 - 10 - 0.9 * (8 if issue else 1)) / 600)
    assert report["upper"] == pytest.approx(0.75)


def drifting(rows, seed=0):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.full(4, 0.4), rows)
    wrong = rng.random(rows) < np.linspace(0, 0.6, rows)
    return probabilities, np.where(wrong, rng.integers(4, size=rows), probabilities.argmax(axis=1))


@pytest.mark.parametrize("score", ["lac", "zero_one", cpopda.APS(randomized=True), Margin()])
def test_late_shuffled_labels_are_judged_by_the_sets_issued(score):
    (p, y), rng = drifting(3000), np.random.default_rng(1)
    online, sets = OnlineCalibration(0.1, score=score, step=0.01), []
    for start in range(0, 3040, 20):
        sets.append(online.predict_set(p[start : start + 20], rng=rng))
        due = rng.permutation(np.arange(max(start - 40, 0), max(start - 20, 0)))
        online.update(p[due], y[due])
    sets = np.vstack(sets)
    assert online.n == 3000 and online.coverage == sets[np.arange(3000), y].mean()
    assert online.mean_size == pytest.approx(sets.sum() / 3000)
    assert abs(online.coverage - 0.9) < 0.02


def test_memory_is_bounded_even_if_labels_never_come():
    rng, sizes = np.random.default_rng(0), []
    online = OnlineCalibration(0.1, score="absolute", window=100, max_waiting=50)
    for rows in (4096, 28_672):
        predictions = rng.normal(size=rows)
        with pytest.warns(cpopda.GuaranteeWarning) if rows == 4096 else np.errstate():
            for start in range(0, rows, 512):
                online.predict_set(predictions[start : start + 512])
            online.update(predictions[:-50], rng.normal(size=rows - 50))
        sizes.append(len(pickle.dumps(online)))
    assert sizes[1] < 1.05 * sizes[0] and online.to_dict()["waiting"] == 50
    assert "raise max_waiting" in online.doubts[0] and "Doubt" in online.to_markdown()


@pytest.mark.parametrize("score", ["aps", cpopda.APS(randomized=True), Margin(3.0)])
@pytest.mark.parametrize("stop", [0, 10, 100])
def test_a_resumed_stream_gives_the_same_sets(tmp_path, score, stop):
    p, y = drifting(160)

    def run(online, steps):
        for t in steps:
            yield online.predict_set(p[t : t + 2], rng=t).tolist()
            due = slice(max(t - 6, 0), max(t - 4, 0))
            online.update(p[due], y[due])

    online = OnlineCalibration(0.2, score=score, window=30)
    list(run(online, range(0, stop, 2)))
    online.save(tmp_path / "online.json")
    own = score if isinstance(score, Margin) else None
    twins = (
        cpopda.load_calibration(tmp_path / "online.json", score=own),
        pickle.loads(pickle.dumps(online)),
    )
    expected = list(run(online, range(stop, 160, 2)))
    for twin in twins:
        assert list(run(twin, range(stop, 160, 2))) == expected
        assert twin.to_dict() == online.to_dict()


def test_the_stored_file_resumes():
    """The file is never regenerated. Rows 100, 101 and "last" were waiting when it was saved."""
    online = cpopda.load_calibration(DATA / "calibrations" / "online_1.json")
    assert (online.n, online.coverage, online.to_dict()["waiting"]) == (12, 0.75, 3)
    online.update([100, 101], [100, 120])
    online.update([0], [1], ids=["last"])
    assert (online.n, online.coverage, online.to_dict()["waiting"]) == (15, 11 / 15, 0)
    assert online.predict_set([50]).tolist() == [[40, 60]] and not online.doubts


def test_a_refused_update_changes_nothing():
    online = OnlineCalibration(0.2, score="absolute", bounds=(0, 10))
    assert np.isnan(online.coverage) and online.plot() and "is full" in str(online)
    online.update([1, 2, 3, 4], [2, 2, 2, 2])
    online.predict_set([5, 6])
    before = pickle.dumps(online)
    with pytest.raises(cpopda.GuaranteeWarning, match="outside bounds"):  # warnings are errors here
        online.update([5, 6], [5, 11])
    for y, cause in [([5, np.nan], "finite"), ([5], "1 rows")]:
        with pytest.raises(ValueError, match=cause):
            online.update([5, 6], y)
    assert pickle.dumps(online) == before


def test_named_classes_and_columns():
    frame = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]] * 5, columns=["p", "q"])
    online = OnlineCalibration(0.2, score="lac", classes=["cat", "dog"])
    online.update(frame, ["cat", "dog"] * 5)
    assert online.predict_set(frame[:1]).tolist() == [[True, False]]
    with pytest.raises(ValueError, match="Reorder"):
        online.predict_set(frame[["q", "p"]])
    with pytest.warns(cpopda.GuaranteeWarning, match="not among the classes"):
        online.update(frame[:1], ["fox"])
    assert (online.n, online.unforeseen, online.coverage) == (11, 1, 10 / 11)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"step": 0}, "step must lie"),
        ({"window": 5}, "at least 9"),
        ({"max_waiting": 0}, "max_waiting"),
        ({"bounds": (0, 1)}, "scores labels"),
    ],
)
def test_bad_settings_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        OnlineCalibration(0.1, score="lac", **options)


@pytest.mark.parametrize("score", ["lac", cpopda.APS(randomized=True)])
def test_a_retried_id_gets_the_same_set_and_waits_once(score):
    (p, y), rng = drifting(400), np.random.default_rng(0)
    online = OnlineCalibration(0.2, score=score)
    online.warm_up(p[:50], y[:50], rng=rng)
    first = online.predict_set(p[:100], ids=range(100), rng=rng)
    online.predict_set(p[200:], ids=range(200, 400), rng=rng)
    online.update(p[200:], y[200:], ids=range(200, 400))  # this moves the threshold
    ids = [*range(150), *range(100, 150)]
    again = online.predict_set(p[ids], ids=ids, rng=rng)
    assert (again[:100] == first).all() and (again[100:150] == again[150:]).all()
    assert online.to_dict()["waiting"] == 150
    with pytest.raises(ValueError, match="id 0 has other predictions"):
        online.predict_set(p[1:2], ids=[0])
    before = online.coverage * online.n
    online.update(p[:150], y[:150], ids=range(150))
    assert online.coverage * online.n - before == pytest.approx(again[range(150), y[:150]].sum())
    assert online.to_dict()["waiting"] == 0 and not online.doubts


def test_forgetting_a_set_raises_a_doubt():
    online = OnlineCalibration(0.1, score="absolute", max_waiting=3)
    online.predict_set([1, 1, 2])
    assert not online.doubts
    with pytest.warns(cpopda.GuaranteeWarning, match="raise max_waiting"):
        online.predict_set([3])
    online.update([3, 2, 1], [3, 2, 1])  # the newest three are the ones that were kept
    assert [doubt.code for doubt in online.doubts] == ["forgotten"]
    assert online.to_dict()["waiting"] == 0


def test_rows_that_warm_up_do_not_count():
    online = OnlineCalibration(0.1, score="absolute", window=19)
    online.warm_up(np.zeros(29), np.arange(-29, 0))
    assert (online.n, online.level, online.threshold) == (0, 0.1, 18)
    online.update([0], [20])
    assert (online.n, online.coverage, online.to_dict()["full"]) == (1, 0, 0)


def interrupted(work, line):
    """Run `work`, with Ctrl-C before the stream's code runs its `line`-th line. Say if it came."""
    lines, tracer = itertools.count(), sys.gettrace()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename.endswith(("online.py", "memory.py")) else None

    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(tracer)
    return False


@pytest.mark.usefixtures("recwarn")
@pytest.mark.parametrize("method", ["update", "predict_set", "warm_up"])
def test_ctrl_c_at_any_line_leaves_all_or_nothing(method):
    start = OnlineCalibration(0.3, score="absolute", window=3, max_waiting=3)
    start.update([0, 0, 0], [1, 2, 3])
    rows = ([5, 7], [9, 9])[: 1 if method == "predict_set" else 2]

    def state(line):
        online = copy.deepcopy(start)
        online.predict_set([5, 6])
        came = interrupted(lambda: getattr(online, method)(*rows), line)
        return came, repr(online._document()) + repr(online.doubts)

    (_, before), (_, after) = state(0), state(-1)
    states = [*itertools.takewhile(lambda found: found[0], map(state, itertools.count()))]
    assert before != after and len(states) > 30
    assert {text for _, text in states[:-1]} == {before} and states[-1][1] in (before, after)
