"""Mixture models."""

from fastml.mixture._gaussian import GaussianMixture

__all__ = ["GaussianMixture"]
