"""Features from counts. Tokenising stays with scikit-learn's `CountVectorizer`."""

from fastml.feature_extraction.text import TfidfTransformer

__all__ = ["TfidfTransformer"]
