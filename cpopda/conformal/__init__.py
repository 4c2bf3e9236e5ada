from cpopda.conformal.bound import SizeBound, size_bound
from cpopda.conformal.curve import SizeCurve, size_curve
from cpopda.conformal.generalization import (
    GeneralizationGap,
    ScoreSize,
    beta_information,
    beta_pac_bayes,
    generalization_gap,
    score_size,
)
from cpopda.conformal.interval_scores import IntervalScore, Lp
from cpopda.conformal.label_scores import APS, RAPS, LabelScore, Score
from cpopda.conformal.planning import labels_needed
from cpopda.conformal.split import Calibration, Evaluation, calibrate
from cpopda.conformal.threshold import conformal_threshold

__all__ = [
    "APS",
    "RAPS",
    "Calibration",
    "Evaluation",
    "GeneralizationGap",
    "IntervalScore",
    "LabelScore",
    "Lp",
    "Score",
    "ScoreSize",
    "SizeBound",
    "SizeCurve",
    "beta_information",
    "beta_pac_bayes",
    "calibrate",
    "conformal_threshold",
    "generalization_gap",
    "labels_needed",
    "score_size",
    "size_bound",
    "size_curve",
]
