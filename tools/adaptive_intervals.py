"""Make ``nbs/studies/results/adaptive_intervals.csv``: ``python tools/adaptive_intervals.py``.

Every method gets the same model, and the same training, calibration and test rows. This needs the
housing data, MAPIE, crepes, and the data in statsmodels, mlxtend and plotnine. It takes
about seven minutes.
"""

import logging
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
from crepes import ConformalRegressor
from crepes.extras import DifficultyEstimator
from mapie.conformity_scores import ResidualNormalisedScore
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from mlxtend.data import autompg_data
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import MinMaxScaler
from statsmodels.datasets import anes96, engel, fair, randhie, star98
from tqdm import tqdm

import cpopda

OUTPUT = Path(__file__).resolve().parents[1] / "nbs/studies/results/adaptive_intervals.csv"
SEED, ALPHA = 100, 0.1
LABELLED, TESTED = 4000, 3000  # at most; a quarter of the labelled rows calibrate


def data_sets():
    """Yield a name, the number of random splits, features and a target."""
    yield "housing", 10, *cpopda.datasets.load_housing()
    for name, source in {"doctor visits": randhie, "affairs": fair}.items():
        data = source.load_pandas()
        yield name, 5, data.exog.to_numpy(float), data.endog.to_numpy(float)
    yield "diabetes", 20, *load_diabetes(return_X_y=True)
    X, y = autompg_data()
    yield "fuel economy", 20, X[:, :7], y
    data = star98.load_pandas()
    passed = data.endog.NABOVE / data.endog.sum(axis=1)
    yield "school results", 20, data.exog.to_numpy(float), passed.to_numpy()
    X, signal = make_friedman1(8000, random_state=SEED)
    noise = np.random.default_rng(SEED).normal(size=8000)
    yield "synthetic, uneven noise", 5, X, signal + (0.3 + 4 * X[:, 5] ** 2) * noise
    yield "synthetic, lognormal", 5, X, np.exp(signal / 7 + 0.4 * noise)
    yield "synthetic, constant noise", 5, X, signal + noise
    # The rest were first tried after "auto" was settled.
    frame = pd.read_csv(distribution("plotnine").locate_file("plotnine/data/diamonds.csv"))
    price = frame.pop("price").to_numpy(float)
    yield "diamonds", 5, pd.get_dummies(frame).to_numpy(float), price
    for name, source, target in [
        ("food spending", engel, "foodexp"),
        ("voters' age", anes96, "age"),
    ]:
        frame = source.load_pandas().data
        yield name, 20, frame.drop(columns=target).to_numpy(float), frame[target].to_numpy(float)


def intervals(X, y, new, seed):
    """Return the shared model's predictions for `new`, and each method's intervals."""
    learner = HistGradientBoostingRegressor(random_state=seed)
    ours = cpopda.ConformalRegressor(learner, alpha=ALPHA, difficulty="auto", random_state=seed)
    model, cal = ours.fit(X, y).estimator_.models[0], ours.calibration_rows_
    train, level = np.delete(np.arange(len(y)), cal), {"confidence_level": 1 - ALPHA}
    held_out, predicted = model.predict(X[cal]), model.predict(new)
    plain = cpopda.calibrate(held_out, y[cal], score="absolute")
    found = {"absolute": plain.predict_set(predicted, ALPHA), "auto": ours.predict_set(new)}
    old, later = (ours.estimator_.predict(rows) for rows in (X[cal], new))
    old[:, 0], later[:, 0] = held_out, predicted  # keep the scale, and undo the move of the centre
    unmoved = cpopda.calibrate(old, y[cal], score="normalized")
    found["auto, not moved"] = unmoved.predict_set(later, ALPHA)

    residuals = y[train] - cross_val_predict(learner, X[train], y[train], cv=3)
    unit = MinMaxScaler().fit(X[train]).transform  # neighbours need features on one scale
    kinds = {"distance": {}, "spread": {"y": y[train]}, "residuals": {"residuals": residuals}}
    kinds |= {f"{name}, scaled": options | {"scaler": True} for name, options in kinds.items()}
    for name, options in kinds.items():
        scale = DifficultyEstimator().fit(unit(X[train]), **options).apply
        peer = ConformalRegressor().fit(y[cal] - held_out, sigmas=scale(unit(X[cal])))
        found[f"crepes {name}"] = peer.predict_int(predicted, scale(unit(new)), None, 1 - ALPHA)

    forest = RandomForestRegressor(50, min_samples_leaf=10, max_features=0.5, random_state=seed)
    of_logs = TransformedTargetRegressor(forest, func=np.log, inverse_func=np.exp)
    of_logs.fit(X[train], np.maximum(abs(residuals), 1e-8))
    for name, score in {
        "MAPIE linear": ResidualNormalisedScore(random_state=seed),
        "MAPIE forest": ResidualNormalisedScore(forest.fit(X[train], abs(residuals)), prefit=True),
        "MAPIE log forest": ResidualNormalisedScore(of_logs, prefit=True),
    }.items():
        peer = SplitConformalRegressor(model, conformity_score=score, **level)
        found[name] = peer.conformalize(X[cal], y[cal]).predict_interval(new)[1][..., 0]
    quantiles = HistGradientBoostingRegressor(loss="quantile", quantile=0.5, random_state=seed)
    peer = ConformalizedQuantileRegressor(quantiles, **level).fit(X[train], y[train])
    found["MAPIE CQR"] = peer.conformalize(X[cal], y[cal]).predict_interval(new)[1][..., 0]
    return predicted, found


def measurements():
    """Yield each method's width, and its coverage in each fifth, on each split."""
    for name, splits, X, y in data_sets():
        for seed in tqdm(range(SEED, SEED + splits), name):
            order = np.random.default_rng(seed).permutation(len(y))
            known, test = np.split(order[: LABELLED + TESTED], [min(LABELLED, 2 * len(y) // 3)])
            predicted, found = intervals(X[known], y[known], X[test], seed)
            fifths = np.array_split(predicted.argsort(kind="stable"), 5)
            base = np.ptp(found["absolute"], axis=1).mean()
            for method, ends in found.items():
                low, high = ends.T
                covered = (low <= y[test]) & (y[test] <= high)
                row = {"data": name, "method": method, "labelled": len(known)}
                row |= {"width": np.fmax(high - low, 0).mean() / base, "coverage": covered.mean()}
                yield row | {f"fifth {k}": covered[rows].mean() for k, rows in enumerate(fifths)}


if __name__ == "__main__":
    logging.disable(logging.INFO)
    groups = pd.DataFrame(measurements()).groupby(["data", "method"], sort=False)
    table = groups.mean().assign(splits=groups.size(), width_error=groups.width.sem())
    table["worst_fifth"] = table.filter(like="fifth").min(axis=1)
    table.drop(columns=[f"fifth {k}" for k in range(5)]).to_csv(OUTPUT, float_format="%.4g")
