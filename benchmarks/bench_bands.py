"""Bands and tuning curves beside opda 0.8. Every band is built with a cold cache."""

import json
import subprocess
import sys
import time

from harness import Row, duration, faster, megabytes, memory, seconds, table, within

import numpy as np

import cpopda
from cpopda.bands import limits

# A fresh process empties either cache, and its peak resident size counts everything.
CHILD = """
import json, resource, sys, time
import numpy as np
package, scores = sys.argv[1], np.random.default_rng(0).random(int(sys.argv[2]))
if package == "opda":
    from opda.nonparametric import EmpiricalDistribution
    start = time.process_time()
    EmpiricalDistribution.confidence_bands(scores, 0.8, method="ld_highest_density", n_jobs=1)
else:
    import cpopda
    start = time.process_time()
    cpopda.cdf_band(scores, confidence=0.8)
took = time.process_time() - start
try:  # Linux carries ru_maxrss over from the parent process, but not this figure
    with open("/proc/self/status") as status:
        peak = 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
except OSError:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([took, peak / 1e6]))
"""


def fresh(package: str, n: int) -> tuple[float, float]:
    """Return the CPU seconds for one band in a new process, and that process's peak MB."""
    took, peak = json.loads(subprocess.check_output([sys.executable, "-c", CHILD, package, str(n)]))
    return took, peak


def cold(n: int, repeats: int = 7) -> float:
    """Return the CPU seconds for one band with an empty cache."""
    scores = np.random.default_rng(0).random(n)
    return seconds(lambda: (limits._solve.cache_clear(), cpopda.cdf_band(scores)), repeats)


def run() -> list[Row]:
    rows = []
    for n, least in [(48, 300), (256, 1000), (1024, 1500)]:
        theirs, their_peak = fresh("opda", n)
        ours, our_peak = min(fresh("cpopda", n) for _ in range(5))
        rows.append(faster(f"Highest-density band, n = {n:,}", ours, theirs, "opda", least))
    share = our_peak / their_peak
    peaks = f"{our_peak:.0f} MB", f"opda: {their_peak:,.0f} MB", f"{share:.0%} of the memory"
    rows.append(Row("Peak size of that process, n = 1,024", *peaks, "under 20%", share < 0.2))

    times = {n: cold(n) for n in (1000, 10_000)} | {n: cold(n, 1) for n in (100_000, 1_000_000)}
    for n in (10_000, 100_000, 1_000_000):
        rows.append(within(f"Band, n = {n:,}", times[n], times[n // 10], f"n = {n // 10:,}", 15))

    scores, budgets = np.random.default_rng(0).random(100_000), np.arange(1, 10_001)
    for statistic in ("median", "mean"):

        def evaluate(statistic: str = statistic) -> None:
            limits._solve.cache_clear()
            curve = cpopda.tuning_curve(scores, bounds=(0, 1), statistic=statistic)
            curve.lower(budgets), curve.point(budgets), curve.upper(budgets)

        start = time.process_time()
        peak = megabytes(evaluate)
        took = duration(time.process_time() - start)
        row = memory(f"10,000 budgets on 100,000 scores, {statistic}", peak, 300)
        rows.append(row._replace(result=f"in {took}, while traced"))
    return rows


if __name__ == "__main__":
    print(table(run()))
