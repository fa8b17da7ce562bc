"""Choosing features. scikit-learn's `SelectKBest` and `SelectFromModel` take these as they are."""

from fastml.feature_selection._mutual_info import mutual_info_classif
from fastml.feature_selection._sequential import SequentialFeatureSelector

__all__ = ["SequentialFeatureSelector", "mutual_info_classif"]
