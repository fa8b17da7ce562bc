"""Trees and ensembles: columns are encoded once, and a smaller ensemble begins a larger one."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from fastml._api.base import Estimator
from fastml._engines.tree_columns import LastEncoding
from fastml.model_selection._candidates import fingerprint, fresh
from fastml.model_selection._family import Family, Fitted
from fastml.model_selection._folds import Fold


class Trees(Family):
    """All candidates of one class. Those that differ only in `size` are one fit."""

    size = "n_estimators"

    @classmethod
    def key(cls, model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
        from_others = not isinstance(getattr(model, "estimator", None), Estimator | None)
        return None if from_others else type(model).__name__

    def _shorten(self, model: Any) -> None:
        """Cut the fitted state of a larger ensemble down to this model's size."""
        for name in ("estimators_", "estimator_weights_", "estimator_errors_"):
            if name in vars(model):
                setattr(model, name, getattr(model, name)[: model.n_estimators])

    def fits(self, fold: Fold) -> Iterator[tuple[int, Fitted]]:
        nested: dict[Hashable, list[int]] = {}
        for number, model in self.models.items():
            free = () if getattr(model, "oob_score", False) else (self.size,)
            nested.setdefault(fingerprint(model, free), []).append(number)
        encoding = LastEncoding()
        for numbers in nested.values():
            largest = max(numbers, key=lambda number: getattr(self.models[number], self.size, 0))
            with encoding.reused():
                whole = fold.fit(fresh(self.models[largest], fold.seed))
            for number in numbers:
                self._shorten(model := self.adopt(number, whole, fold))
                yield number, Fitted(model, fold)


class Boosters(Trees):
    size = "max_iter"

    @classmethod
    def key(cls, model: Any, fit_params: Mapping[str, Any]) -> Hashable | None:
        return fingerprint(model, (cls.size,))

    def _shorten(self, model: Any) -> None:
        rounds = model.max_iter
        model._keep_trees(model.trees_[: rounds * model.n_trees_per_iteration_])
        model.train_score_ = model.train_score_[: rounds + 1]
        model.validation_score_ = model.validation_score_[: rounds + 1]
