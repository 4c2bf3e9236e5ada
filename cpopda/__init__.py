"""Tuning curves and conformal set sizes, with exact confidence bands."""

from cpopda.bands.cdf import CDFBand, cdf_band
from cpopda.bands.crossing import band_coverage
from cpopda.bands.limits import band_limits
from cpopda.base.messages import GuaranteeWarning
from cpopda.conformal import *  # noqa: F403
from cpopda.io import *  # noqa: F403

__all__ = ["CDFBand", "GuaranteeWarning", "band_coverage", "band_limits", "cdf_band"]
