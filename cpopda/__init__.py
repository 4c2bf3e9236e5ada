"""Tuning curves and conformal set sizes, with exact confidence bands."""

from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from cpopda import datasets
from cpopda.bands.cdf import CDFBand, cdf_band
from cpopda.bands.crossing import band_coverage
from cpopda.bands.limits import band_limits
from cpopda.base.messages import GuaranteeWarning
from cpopda.conformal import *  # noqa: F403
from cpopda.io import *  # noqa: F403
from cpopda.selection.objectives import size_objective, size_scorer
from cpopda.selection.planner import SplitPlan, plan_split
from cpopda.tuning.comparison import Comparison, compare
from cpopda.tuning.curves import TuningCurve, tuning_curve
from cpopda.tuning.estimators import expected_best
from cpopda.tuning.planning import reach, trials_needed

__all__ = [
    "CDFBand",
    "Comparison",
    "GuaranteeWarning",
    "SplitPlan",
    "TuningCurve",
    "band_coverage",
    "band_limits",
    "cdf_band",
    "compare",
    "datasets",
    "expected_best",
    "plan_split",
    "reach",
    "size_objective",
    "size_scorer",
    "trials_needed",
    "tuning_curve",
]

# The adapters inherit from scikit-learn, which is optional and slow to load: import them on use.
_ADAPTERS = ["ConformalClassifier", "ConformalRegressor"]

if TYPE_CHECKING:
    from cpopda.selection.adapters import ConformalClassifier, ConformalRegressor

    __all__ += ["ConformalClassifier", "ConformalRegressor"]
else:
    with suppress(ImportError, ValueError):  # without it, `import *` and `help` must still work
        __all__ += _ADAPTERS if find_spec("sklearn") else []

    def __getattr__(name: str) -> type:
        if name not in _ADAPTERS:
            raise AttributeError(f"module 'cpopda' has no attribute {name!r}")
        from cpopda.base.messages import require

        require("sklearn", "sklearn")
        from cpopda.selection import adapters

        return getattr(adapters, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


del TYPE_CHECKING, find_spec, suppress
