"""What the lessons share: a blank figure, sliders, and a judge of simulations."""

import inspect

import numpy as np
from matplotlib import pyplot as plt
from scipy import stats

BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"


def figure(xlabel, ylabel):
    """Return the labelled Axes of a new figure."""
    ax = plt.subplots(figsize=(6.4, 3.6), layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.set_prop_cycle(color=[BLUE, ORANGE, GREEN])
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def sliders(draw, **options):
    """Show `draw`'s figure under one slider for each list of options, set to its defaults."""
    import ipywidgets

    parameters = inspect.signature(draw).parameters
    controls = {
        name: ipywidgets.SelectionSlider(
            options=values,
            value=parameters[name].default,
            continuous_update=False,
            layout={"width": "30em"},
        )
        for name, values in options.items()
    }
    return ipywidgets.interactive(draw, **controls)


def confirm(events, relation, chance):
    """Test a claim about a probability on independent runs, each of which is true or false.

    `relation` is "==", ">=" or "<=", and the claim stands unless the exact 99.9% interval rules
    it out. For "<" and ">", the whole interval must be on that side.
    """
    hits, runs = int(np.sum(events)), np.size(events)
    low, high = stats.binomtest(hits, runs).proportion_ci(0.999)
    holds, words = {
        "==": (low <= chance <= high, "consistent with"),
        ">=": (chance <= high, "consistent with at least"),
        "<=": (low <= chance, "consistent with at most"),
        "<": (high < chance, "clearly below"),
        ">": (chance < low, "clearly above"),
    }[relation]
    found = f"{hits / runs:.1%} of {runs:,} runs"
    assert holds, f"{found} is not {words} {chance:.1%}"
    print(f"{found}: {words} {chance:.1%}")
