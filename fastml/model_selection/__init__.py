"""Cross-validation and searches that share work. The splitters are scikit-learn's own."""

from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    LeavePGroupsOut,
    LeavePOut,
    ParameterGrid,
    ParameterSampler,
    PredefinedSplit,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
    check_cv,
    train_test_split,
)

from fastml.model_selection._bias_variance import BiasVariance, bias_variance_decomposition
from fastml.model_selection._curves import learning_curve, validation_curve
from fastml.model_selection._search import GridSearchCV, RandomizedSearchCV
from fastml.model_selection._theory import Choice, choose_by_criterion, pac_sample_size, vc_bound
from fastml.model_selection._validation import cross_val_predict, cross_val_score, cross_validate

__all__ = [
    "BiasVariance",
    "Choice",
    "GridSearchCV",
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "ParameterGrid",
    "ParameterSampler",
    "PredefinedSplit",
    "RandomizedSearchCV",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
    "bias_variance_decomposition",
    "check_cv",
    "choose_by_criterion",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "learning_curve",
    "pac_sample_size",
    "train_test_split",
    "validation_curve",
    "vc_bound",
]
