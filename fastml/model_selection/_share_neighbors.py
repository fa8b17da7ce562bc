"""Neighbours: one search at the largest k serves every smaller k and every weighting."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cache, partial
from typing import Any

from fastml._kernels.rows import Array
from fastml.model_selection._candidates import fresh
from fastml.model_selection._family import Family, Fitted
from fastml.model_selection._folds import Fold, Side

_VOTES = {"predict": "_predict_from", "predict_proba": "_proba_from"}


class Neighbours(Family):
    varies = ("n_neighbors", "weights", "algorithm", "leaf_size")

    @classmethod
    def key(cls, model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
        suits = model.n_neighbors is not None and model.metric != "precomputed"
        return super().key(model, fit_params) if suits else None

    def fits(self, fold: Fold) -> Iterator[tuple[int, Fitted]]:
        searcher = fold.fit(fresh(self.first, None))
        wanted = [model.n_neighbors for model in self.models.values()]
        most = max((k for k in wanted if k <= searcher.n_samples_fit_), default=0)

        @cache
        def search(side: Side) -> tuple[Array, Array]:
            return searcher.kneighbors(fold.X(side), most)

        def vote(count: Any, k: int, side: Side) -> Any:
            distances, indices = search(side)
            # A copy, since a callable that gives weights may write into it.
            return count(distances[:, :k].copy(), indices[:, :k])

        for number in self.models:
            model = self.adopt(number, searcher, fold)
            answers = {
                (side, method): partial(vote, getattr(model, name), model.n_neighbors, side)
                for method, name in _VOTES.items()
                for side in fold.rows
                if hasattr(model, name) and model.n_neighbors <= most
            }
            yield number, Fitted(model, fold, answers)
