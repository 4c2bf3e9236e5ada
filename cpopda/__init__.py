"""Tuning curves and conformal set sizes, with exact confidence bands."""

from cpopda.bands.cdf import CDFBand, cdf_band
from cpopda.bands.crossing import band_coverage
from cpopda.bands.limits import band_limits
from cpopda.base.messages import GuaranteeWarning
from cpopda.conformal import *  # noqa: F403
from cpopda.io import *  # noqa: F403
from cpopda.tuning.comparison import Comparison, compare
from cpopda.tuning.curves import TuningCurve, tuning_curve
from cpopda.tuning.estimators import expected_best
from cpopda.tuning.planning import reach, trials_needed

__all__ = [
    "CDFBand",
    "Comparison",
    "GuaranteeWarning",
    "TuningCurve",
    "band_coverage",
    "band_limits",
    "cdf_band",
    "compare",
    "expected_best",
    "reach",
    "trials_needed",
    "tuning_curve",
]
