"""From probabilities to decisions: functions on posteriors, and estimators that wrap any model."""

from fastml.decision._classifiers import (
    MinimumLossClassifier,
    PriorCorrectedClassifier,
    RejectOptionClassifier,
)
from fastml.decision._combined import CombinedClassifier
from fastml.decision._minkowski import MinkowskiRegressor, minkowski_estimate
from fastml.decision._novelty import NoveltyDetector, novelty_threshold
from fastml.decision._rules import (
    combine_posteriors,
    correct_priors,
    error_coverage_curve,
    expected_loss,
    minimum_loss,
    reject,
)

__all__ = [
    "CombinedClassifier",
    "MinimumLossClassifier",
    "MinkowskiRegressor",
    "NoveltyDetector",
    "PriorCorrectedClassifier",
    "RejectOptionClassifier",
    "combine_posteriors",
    "correct_priors",
    "error_coverage_curve",
    "expected_loss",
    "minimum_loss",
    "minkowski_estimate",
    "novelty_threshold",
    "reject",
]
