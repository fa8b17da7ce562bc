"""Exact nearest neighbours, and kernel density."""

from fastml.neighbors._density import KernelDensity
from fastml.neighbors._supervised import KNeighborsClassifier, KNeighborsRegressor
from fastml.neighbors._unsupervised import NearestNeighbors

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "KernelDensity", "NearestNeighbors"]
