"""Tuning curves and conformal set sizes, with exact confidence bands."""

from cpopda.base.messages import GuaranteeWarning
from cpopda.conformal import *  # noqa: F403
from cpopda.io import *  # noqa: F403

__all__ = ["GuaranteeWarning"]
