"""Ensembles of trees."""

from fastml.ensemble._adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastml.ensemble._boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from fastml.ensemble._forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
