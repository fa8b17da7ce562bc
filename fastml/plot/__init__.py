"""Pictures of fitted models. Each function draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib, which the ``plot`` extra installs.
"""

from fastml.plot._curves import (
    bias_variance,
    error_coverage,
    explained_variance,
    loss_curve,
    regularization_path,
)
from fastml.plot._svm import svm_margin
from fastml.plot._tree import tree

__all__ = [
    "bias_variance",
    "error_coverage",
    "explained_variance",
    "loss_curve",
    "regularization_path",
    "svm_margin",
    "tree",
]
