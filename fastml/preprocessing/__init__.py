"""Transformers that scale columns, scale rows, or add polynomial terms."""

from fastml.preprocessing._polynomial import PolynomialFeatures
from fastml.preprocessing._scalers import Normalizer, StandardScaler

__all__ = ["Normalizer", "PolynomialFeatures", "StandardScaler"]
