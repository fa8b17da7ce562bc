"""Measures of predictions, clusterings and rankings, with scikit-learn's signatures."""

from fastml.metrics import pairwise
from fastml.metrics._classification import (
    accuracy_score,
    confusion_matrix,
    zero_one_loss,
)
from fastml.metrics._clustering import (
    adjusted_mutual_info_score,
    adjusted_rand_score,
    mutual_info_score,
    normalized_mutual_info_score,
    silhouette_samples,
    silhouette_score,
)
from fastml.metrics._curves import (
    auc,
    average_precision_score,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
)
from fastml.metrics._losses import hinge_loss, log_loss
from fastml.metrics._precision_recall import (
    classification_report,
    f1_score,
    fbeta_score,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
)
from fastml.metrics._ranking import hit_rate_at_k, mean_average_precision_at_k, ndcg_score
from fastml.metrics._regression import (
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    r2_score,
    root_mean_squared_error,
)
from fastml.metrics.pairwise import euclidean_distances, pairwise_distances

__all__ = [
    "accuracy_score",
    "adjusted_mutual_info_score",
    "adjusted_rand_score",
    "auc",
    "average_precision_score",
    "classification_report",
    "confusion_matrix",
    "euclidean_distances",
    "f1_score",
    "fbeta_score",
    "hinge_loss",
    "hit_rate_at_k",
    "log_loss",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_average_precision_at_k",
    "mean_squared_error",
    "mutual_info_score",
    "ndcg_score",
    "normalized_mutual_info_score",
    "pairwise",
    "pairwise_distances",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "silhouette_samples",
    "silhouette_score",
    "zero_one_loss",
]
