"""Principal components and topic models."""

from fastml.decomposition._pca import PCA
from fastml.decomposition._topics import LatentDirichletAllocation

__all__ = ["PCA", "LatentDirichletAllocation"]
