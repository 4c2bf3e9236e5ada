"""Smooth functions of a few hyperparameters, each drawn uniformly from -1 to 1, to be maximised.

`SEEN` were used to choose the ranges of the forecast's models. `UNSEEN` played no part in that.
"""

import numpy as np
from scipy.special import expit


def square(x):
    return (x**2).sum(axis=1)


def branin(x):
    a, b = 2.5 + 7.5 * x[:, 0], 7.5 + 7.5 * x[:, 1]
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return -(valley**2) - 10 * (1 - 1 / (8 * np.pi)) * np.cos(a)


def hartmann(x, steepness, centres):
    distances = (steepness * ((x[:, None] + 1) / 2 - np.divide(centres, 1e4)) ** 2).sum(axis=2)
    return np.exp(-distances) @ [1, 1.2, 3, 3.2]


def hartmann_3(x):
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    return hartmann(x, [[3, 10, 30], [0.1, 10, 35]] * 2, centres)


def hartmann_6(x):
    steepness = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    return hartmann(x, steepness, centres)


def rosenbrock(x):
    return -100 * square(2 * x[:, 1:] - 4 * x[:, :-1] ** 2) - square(1 - 2 * x[:, :-1])


def camel(x):
    a, b = 2 * x[:, 0], x[:, 1]
    return -(4 - 2.1 * a**2 + a**4 / 3) * a**2 - a * b - 4 * (b**2 - 1) * b**2


def waves(x):
    """Add up 30 random waves, which is close to a draw from a Gaussian process."""
    rng = np.random.default_rng(0)
    return np.cos(x @ rng.normal(0, 1.5, (x.shape[1], 30)) + rng.uniform(0, 7, 30)).sum(axis=1) / 4


SEEN = {
    "bowl, 2": lambda x: -square(x),
    "bowl, 8": lambda x: -square(x),
    "bump, 2": lambda x: np.exp(-8 * square(x)),
    "wide bump, 4": lambda x: np.exp(-2 * square(x)),
    "bump, 4": lambda x: np.exp(-4 * square(x)),
    "narrow bump, 4": lambda x: np.exp(-8 * square(x)),
    "bump, 8": lambda x: np.exp(-square(x)),
    "sigmoid, 3": lambda x: expit(4 - 10 * square(x)),
    "sigmoid, 5": lambda x: expit(2 - 4 * square(x)),
    "spire, 3": lambda x: 1 / (1 + 10 * square(x)),
    "two peaks, 3": lambda x: np.exp(-8 * square(x - 0.5)) + 0.7 * np.exp(-2 * square(x + 0.4)),
    "Branin, 2": branin,
    "Hartmann, 6": hartmann_6,
    "Rosenbrock, 4": rosenbrock,
}
UNSEEN = {
    "uneven bump, 6": lambda x: np.exp(-square((x - 0.3) * np.geomspace(3, 0.3, 6))),
    "curved ridge, 3": lambda x: np.exp(-20 * (x[:, 1] - x[:, 0] ** 2) ** 2 - square(x - 0.4)),
    "cosines, 5": lambda x: np.cos(np.pi * x / 2).prod(axis=1),
    "ripples, 3": lambda x: np.sinc(2 * np.sqrt(square(x))),
    "gates, 6": lambda x: expit(4 * x + 1).prod(axis=1),
    "logarithm, 4": lambda x: -np.log(0.05 + square(x)),
    "waves, 6": waves,
    "sigmoid of waves, 4": lambda x: expit(2 * waves(x) - 3),
    "Hartmann, 3": hartmann_3,
    "camel, 2": camel,
    "Styblinski-Tang, 4": lambda x: -(625 * x**4 - 400 * x**2 + 25 * x).sum(axis=1),
    "Rastrigin, 3": lambda x: (10 * np.cos(4 * np.pi * x) - 4 * x**2).sum(axis=1),
}


def scores_of(name, count=100_000):
    """Return the scores of a long random search. A name ends with its number of dimensions."""
    x = np.random.default_rng(0).uniform(-1, 1, (count, int(name.rpartition(" ")[2])))
    return (SEEN | UNSEEN)[name](x)
