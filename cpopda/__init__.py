"""Tuning curves and conformal set sizes, with exact confidence bands."""

from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cpopda import datasets
from cpopda.bands.cdf import CDFBand, cdf_band
from cpopda.bands.crossing import band_coverage
from cpopda.bands.limits import band_limits
from cpopda.base.legacy import keep_old_paths
from cpopda.base.messages import GuaranteeWarning
from cpopda.conformal.beyond import cross_calibration as _cross  # noqa: F401  (a kind of file)
from cpopda.base.signatures import shorten_signatures as _shorten
from cpopda.conformal.beyond.online import OnlineCalibration
from cpopda.conformal.beyond.recall import RecallControl, control_recall
from cpopda.conformal.beyond.risk import RiskControl, control_risk
from cpopda.conformal.calibration.evaluation import Evaluation
from cpopda.conformal.calibration.files import load_calibration
from cpopda.conformal.calibration.split import Calibration, calibrate
from cpopda.conformal.calibration.threshold import conformal_threshold
from cpopda.conformal.regression.coverage import OutputEvaluation
from cpopda.conformal.regression.distribution import PredictiveDistribution, predictive_distribution
from cpopda.conformal.regression.outputs import OutputCalibration, calibrate_outputs
from cpopda.conformal.production.monitor import Monitor
from cpopda.conformal.production.precision import PrecisionControl, control_precision
from cpopda.conformal.scores.intervals import IntervalScore, Lp
from cpopda.conformal.scores.labels import APS, LAC, RAPS, LabelScore, Score
from cpopda.conformal.sizes.bound import SizeBound, size_bound
from cpopda.conformal.sizes.comparison import SizeComparison, SizeDifference, compare_sizes
from cpopda.conformal.sizes.curve import SizeCurve, size_curve
from cpopda.conformal.sizes.generalization import (
    GeneralizationGap,
    ScoreSize,
    beta_information,
    beta_pac_bayes,
    generalization_gap,
    score_size,
)
from cpopda.conformal.sizes.planning import labels_needed
from cpopda.io.reading import read_searches, read_trials
from cpopda.selection.objectives import size_objective, size_scorer
from cpopda.selection.planner import SplitPlan, plan_split
from cpopda.tuning.attempts.curve import BestOfCurve, best_of_curve
from cpopda.tuning.comparing.comparison import Comparison, compare
from cpopda.tuning.curves import TuningCurve, tuning_curve
from cpopda.tuning.estimators import expected_best
from cpopda.tuning.planning import reach, trials_needed
from cpopda.tuning.reporting.differences import Difference
from cpopda.tuning.reporting.optimizer import OptimizerCurve, optimizer_curve
from cpopda.tuning.reporting.tasks import TaskComparison, compare_tasks
from cpopda.tuning.reporting.winner import WinnerCurve, winner_curve
from cpopda.tuning.stopping.forecasts import Forecast, forecast
from cpopda.tuning.stopping.races import Race, race
from cpopda.tuning.trials import Trials

__all__ = [
    "APS",
    "BestOfCurve",
    "CDFBand",
    "Calibration",
    "Comparison",
    "Difference",
    "Evaluation",
    "Forecast",
    "GeneralizationGap",
    "GuaranteeWarning",
    "IntervalScore",
    "LAC",
    "LabelScore",
    "Lp",
    "Monitor",
    "OnlineCalibration",
    "OptimizerCurve",
    "OutputCalibration",
    "OutputEvaluation",
    "PrecisionControl",
    "PredictiveDistribution",
    "RAPS",
    "Race",
    "RecallControl",
    "RiskControl",
    "Score",
    "ScoreSize",
    "SizeBound",
    "SizeComparison",
    "SizeCurve",
    "SizeDifference",
    "SplitPlan",
    "TaskComparison",
    "Trials",
    "TuningCurve",
    "WinnerCurve",
    "band_coverage",
    "band_limits",
    "best_of_curve",
    "beta_information",
    "beta_pac_bayes",
    "calibrate",
    "calibrate_outputs",
    "cdf_band",
    "compare",
    "compare_sizes",
    "compare_tasks",
    "conformal_threshold",
    "control_precision",
    "control_recall",
    "control_risk",
    "datasets",
    "expected_best",
    "forecast",
    "generalization_gap",
    "labels_needed",
    "load_calibration",
    "optimizer_curve",
    "plan_split",
    "predictive_distribution",
    "race",
    "reach",
    "read_searches",
    "read_trials",
    "score_size",
    "size_bound",
    "size_curve",
    "size_objective",
    "size_scorer",
    "trials_needed",
    "tuning_curve",
    "winner_curve",
]

keep_old_paths()
_shorten(*globals().values(), *vars(datasets).values())

# The adapters inherit from scikit-learn, which is optional and slow to load: import them on use.
_ADAPTERS = ["ConformalClassifier", "ConformalRegressor"]

if TYPE_CHECKING:
    from cpopda.selection.adapters import ConformalClassifier, ConformalRegressor

    __all__ += ["ConformalClassifier", "ConformalRegressor"]
    __version__: str
else:
    with suppress(ImportError, ValueError):  # without it, `import *` and `help` must still work
        __all__ += _ADAPTERS if find_spec("sklearn") else []

    def __getattr__(name: str) -> type | str:
        if name == "__version__":  # installing records the version that settings.ini states
            from importlib import metadata

            try:
                return metadata.version("cpopda")
            except metadata.PackageNotFoundError:
                return "0+unknown"
        if name not in _ADAPTERS:
            raise AttributeError(f"module 'cpopda' has no attribute {name!r}")
        from cpopda.base.messages import require

        require("sklearn", "sklearn")
        from cpopda.selection import adapters

        _shorten(*vars(adapters).values())
        return getattr(adapters, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})


del TYPE_CHECKING, find_spec, keep_old_paths, suppress
