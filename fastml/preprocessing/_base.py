"""What the transformers share."""

from typing import Any

from sklearn.base import TransformerMixin

from fastml._api.base import Estimator


class Transformer(TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
