"""Precision control and monitoring: how fast they run, and how soon a change is found."""

import warnings
from functools import partial

from harness import Row, faster, seconds, table, within

import numpy as np
from crepes.martingales import SimpleJumper, SleeperStayer, semi_online_p_values
from mapie.exchangeability_testing import RiskMonitoring
from mapie.risk_control import BinaryClassificationController
from scipy import stats

import cpopda

# The number of quiet rows, and the miss rate of each row after them.
CHANGES = {
    "a late change": (5000, np.full(8000, 0.2)),
    "a change from the first row": (0, np.full(4000, 0.2)),
    "a gradual change": (2000, np.linspace(0.1, 0.26, 8000)),
}
RUNS = {"cpopda": 400, "SleeperStayer": 25, "SimpleJumper": 25, "MAPIE": 5}


def threshold(rng: np.random.Generator) -> list[Row]:
    """Time a threshold from a million rows, with distinct probabilities and with tied ones."""
    rows, smooth = [], rng.random(10**6)
    for name, p in [("distinct", smooth), ("tied", smooth.round(2))]:
        probabilities, y = np.column_stack([1 - p, p]), (rng.random(10**6) < p**0.1).astype(int)
        ours = partial(cpopda.control_precision, probabilities, y, 0.05, label=1)
        peer = BinaryClassificationController(np.asarray, "precision", 0.95)
        theirs = seconds(partial(peer.calibrate, probabilities, y), 1)
        rows.append(
            faster(f"Precision threshold, {name} rows", seconds(ours, 3), theirs, "MAPIE", 5)
        )
    return rows


def monitor_of(held_out: np.ndarray) -> cpopda.Monitor:
    """Return a monitor for sets that miss when a score is above its 90% quantile."""
    return cpopda.Monitor(cpopda.calibrate(0 * held_out, held_out, score="absolute"), 0.1)


def peer_of(held_out: np.ndarray, scores: np.ndarray) -> RiskMonitoring:
    """Return MAPIE's monitor after these scores, with no tolerance, which is its quickest."""
    limit = cpopda.conformal_threshold(held_out, 0.1)
    old, new = ((np.ones(len(x), int), (x <= limit).astype(int)) for x in (held_out, scores))
    return RiskMonitoring("accuracy", tolerance=0, reference_data=old, warn=False).update(*new)


def speed(rng: np.random.Generator) -> list[Row]:
    """Time 10,000 labels at once, and single labels early and late in a stream."""
    held_out, scores = rng.random(1000), rng.random(10_000)
    ours = seconds(lambda: monitor_of(held_out).update(0 * scores, scores))
    theirs = seconds(partial(peer_of, held_out, scores), 1)
    monitors = [monitor_of(held_out), monitor_of(held_out)]
    for monitor, count in zip(monitors, [10_000, 1_000_000], strict=True):
        monitor.update(np.zeros(count), rng.random(count))

    def steps(monitor: cpopda.Monitor) -> list[bool]:
        return [monitor.update([0], [score]) or monitor.alarm for score in scores[:100]]

    times = [[seconds(partial(steps, x), 1) / 100 for x in monitors] for _ in range(7)]
    early, late = np.min(times, axis=0)
    one_more = seconds(partial(peer_of(held_out, scores).update, *np.ones((2, 1), int)), 1)
    return [
        faster("Monitor, 10,000 labels at once", ours, theirs, "MAPIE", 50),
        faster("Monitor, one more label after 10,000", early, one_more, "MAPIE", 50),
        within("Monitor, one more label after 1,000,000", late, early, "after 10,000", 1.2),
    ]


def alarm_at(method: str, rates: np.ndarray, seed: int) -> float:
    """Return the row of the first alarm, if normal scores shift so as to miss at these rates."""
    rng = np.random.default_rng(seed)
    held_out = 10 + rng.normal(size=1000)
    scores = 10 + rng.normal(size=len(rates)) + stats.norm.isf(0.1) - stats.norm.isf(rates)
    if method == "cpopda":
        monitor = monitor_of(held_out)
        monitor.update(0 * scores, scores)
        return monitor.alarm_at or np.inf
    if method == "MAPIE":
        peer = peer_of(held_out, scores)
        rung = peer.online_risk_lower_bound_sequence_history > peer.threshold
    else:
        p_values = semi_online_p_values(np.append(held_out, scores), seed=seed)[1000:]
        martingale = SleeperStayer() if method == "SleeperStayer" else SimpleJumper()
        rung = np.arange(len(scores)) >= martingale.apply(p_values, c=20)
    return rung.argmax() + 1 if rung.any() else np.inf


def delays() -> list[Row]:
    """Measure the median number of labels from a change to its alarm, and the false alarms."""
    rows = []
    for name, (quiet, after) in CHANGES.items():
        rates, medians = np.append(np.full(quiet, 0.1), after), {}
        for method, runs in RUNS.items():
            found = np.array([alarm_at(method, rates, seed) for seed in range(runs)]) - quiet
            medians[method] = np.median(found[found > 0])
        ours, *theirs = (
            f"{x:,.0f}" if x < np.inf else f"over {len(after):,}" for x in medians.values()
        )
        peers = ", ".join(f"{a}: {b}" for a, b in zip(list(RUNS)[1:], theirs, strict=True))
        ratio = medians.pop("cpopda") / min(medians.values())
        met = float(ours.replace(",", "")) <= 400 or quiet != 5000
        result = f"{ratio:.2f}x the labels of the best"
        rows.append(Row(f"Labels to find {name}", ours, peers, result, "at most 400", met))
    alarms = sum(alarm_at("cpopda", np.full(20_000, 0.1), seed) < np.inf for seed in range(400))
    work = "False alarms in 400 quiet streams of 20,000"
    return [*rows, Row(work, str(alarms), "allowed: 20", "", "at most 20", alarms <= 20)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)  # crepes' martingales underflow
    rng = np.random.default_rng(0)
    print(table([*threshold(rng), *speed(rng), *delays()]))
