"""Clustering."""

from fastml.cluster._kmeans import KMeans, kmeans_plusplus
from fastml.cluster._minibatch_kmeans import MiniBatchKMeans

__all__ = ["KMeans", "MiniBatchKMeans", "kmeans_plusplus"]
