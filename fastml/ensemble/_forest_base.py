"""What random forests and extra trees share."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastml._api import params
from fastml._api.base import fits
from fastml._api.dask_inputs import is_dask
from fastml._api.inputs import MAX_ROWS
from fastml._api.replicated import fit_on_workers
from fastml._api.seeds import as_random_state
from fastml._engines.forest import Bootstrap, cumulative_shares, grow_forest, out_of_bag
from fastml._engines.spread import can_spread, spread
from fastml._engines.tree import Tree
from fastml._engines.tree_growth import Grower
from fastml._kernels.rows import Array
from fastml.ensemble._members import Members
from fastml.metrics import accuracy_score, r2_score
from fastml.tree import _training
from fastml.tree._base import BaseDecisionTree
from fastml.tree._model import TreeClassifier, TreeModel, TreeRegressor
from fastml.tree._training import Training

_TREE = attrgetter("tree_")
_OUT_OF_BAG = ("oob_score_", "oob_decision_function_", "oob_prediction_")


class BaseForest(Members, TreeModel):
    _rules = _training.GROWTH_RULES | {
        "n_estimators": params.integer(1),
        "bootstrap": params.BOOLEAN,
        "oob_score": params.BOOLEAN | params.CALLABLE,
        "n_jobs": params.N_JOBS,
        "verbose": params.VERBOSE,
        "warm_start": params.BOOLEAN,
        "max_samples": params.NONE | params.POSITIVE,
    }
    _trains_on_dask = True
    _member: ClassVar[type[BaseDecisionTree]]
    estimator_params = ("criterion", *_training.GROWTH_RULES)

    n_estimators: int
    bootstrap: bool
    oob_score: Any
    random_state: Any
    verbose: int
    warm_start: bool
    max_samples: Any
    categorical_features: Any

    @classmethod
    def _warmup_example(cls) -> None:
        return None

    @property
    def estimator(self) -> BaseDecisionTree:
        """The kind of tree that the forest grows."""
        return self._member()

    def _trees(self) -> tuple[Tree, ...]:
        return tuple(map(_TREE, self.estimators_))

    def _draws(self, data: Training) -> int:
        if self.max_samples is None:
            return int(np.count_nonzero(data.weights))
        draws = self.max_samples
        if not isinstance(draws, Integral):
            draws = max(draws * data.weights.sum(), 1)
            if draws < max(10, len(data.y) ** (1 / 3)):
                warnings.warn(
                    f"max_samples={self.max_samples} of a total weight of {data.weights.sum()} "
                    f"gives each tree only {int(draws)} row(s). An int sets their number directly.",
                    stacklevel=5,
                )
        if draws > MAX_ROWS:
            raise ValueError(f"max_samples asks for {draws:.0f} draws; the limit is {MAX_ROWS}.")
        return int(draws)

    def _sampling(self, data: Training) -> Callable[[int], Array]:
        """Record how rows are drawn, and return what gives a tree's weights from its seed."""
        class_weight = getattr(self, "class_weight", None)
        by_sample = self.bootstrap and class_weight == "balanced_subsample"
        if class_weight is not None and not by_sample:
            factors = _training.class_factors(class_weight, data, data.weights)
            data = data._replace(weights=data.weights * factors)
        self._n_rows = len(data.y)
        if not self.bootstrap:
            self._bootstrap = None
            return lambda seed: data.weights
        even = data.weights.min() == data.weights.max()
        shares = None if even else cumulative_shares(data.weights)
        self._bootstrap = bootstrap = Bootstrap(len(data.y), self._draws(data), shares)

        def weights_for(seed: int) -> Array:
            counts = bootstrap.counts(seed)
            return (
                counts * _training.class_factors("balanced", data, counts) if by_sample else counts
            )

        return weights_for

    def _check_combination(self, n_kept: int) -> None:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples cannot be set with bootstrap=False.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation (oob_score) needs bootstrap=True.")
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be at least the {n_kept} trees that "
                "warm_start keeps."
            )
        if self.n_estimators == n_kept:
            message = "Warm-start fitting adds no tree unless n_estimators is raised."
            warnings.warn(message, stacklevel=4)

    def _read(self, X: Any, y: Any, sample_weight: Any, resumed: bool) -> Training:
        classes = getattr(self, "classes_", None) if resumed else None
        data = _training.read_training(
            self, X, y, sample_weight, categorical_features=self.categorical_features,
            classify=isinstance(self, TreeClassifier), reset=not resumed,
            known_classes=[classes] if isinstance(classes, np.ndarray) else classes,
        )  # fmt: skip
        if resumed and data.y.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {data.y.shape[1]} outputs, but the model has {self.n_outputs_}."
            )
        if data.y.shape[1] == 1 and np.asarray(y).ndim == 2:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
        return data

    def _grow(self, data: Training, seeds: Sequence[int]) -> list[BaseDecisionTree]:
        template = self._member(**{name: getattr(self, name) for name in self.estimator_params})
        plan = _training.make_plan(template, data)
        encoded, n_classes = data.encode(plan), data.n_classes
        if self.verbose:
            print(f"building {len(seeds)} trees")
        trees = grow_forest(
            lambda shared: Grower(encoded, data.y, n_classes, plan, shared),
            self._sampling(data),
            seeds,
            (lambda i: print(f"building tree {i + 1} of {len(seeds)}"))
            if self.verbose > 1
            else None,
        )
        positions = data.classes and [np.arange(len(own), dtype=float) for own in data.classes]
        member = template._as_member(self, data._replace(classes=positions))
        return list(map(member._with_tree, trees, seeds))

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees on an array, a frame or a sparse matrix; y has one output or several."""
        if is_dask(X):
            return fit_on_workers(self, X, y, sample_weight=sample_weight)
        kept = list(getattr(self, "estimators_", ())) if self.warm_start else []
        self._check_combination(len(kept))
        data = self._read(X, y, sample_weight, resumed=bool(kept))
        seeds = as_random_state(self.random_state).randint(
            _training.MAX_SEED, size=self.n_estimators
        )
        self.estimator_ = self._member()
        grow, new_seeds = partial(self._grow, data), seeds[len(kept) :].tolist()
        if can_spread():
            self._sampling(data)  # for its record, which the workers make only in their copies
        self.estimators_ = kept + (spread(grow, new_seeds) if can_spread() else grow(new_seeds))
        self._keep_outputs(data)
        for name in _OUT_OF_BAG:
            self.__dict__.pop(name, None)
        if self.oob_score and self._bootstrap:
            self._score_out_of_bag(data, self._bootstrap)
        return self

    def _score_out_of_bag(self, data: Training, bootstrap: Bootstrap) -> None:
        seeds = [member.random_state for member in self.estimators_]
        means, votes = out_of_bag(self._predictor(), data.X, bootstrap, seeds)
        if not votes.all():
            warnings.warn(
                "Some inputs do not have OOB scores, since every tree drew them, and are left out "
                "of oob_score_. Use more trees.",
                stacklevel=4,
            )
        predicted, metric = self._keep_out_of_bag(means)
        scored = (votes > 0) & (data.weights > 0)
        y = data.y.reshape(predicted.shape)
        metric = self.oob_score if callable(self.oob_score) else metric
        self.oob_score_ = metric(y[scored], predicted[scored]) if scored.any() else np.nan

    def _keep_out_of_bag(self, means: Array) -> tuple[Array, Callable[..., float]]:
        """Store out-of-bag means; return them as predictions, with the default metric."""
        raise NotImplementedError

    def apply(self, X: Any) -> Array:
        """The leaf that each row reaches in each tree, of shape (rows, trees)."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A CSR matrix that marks the nodes each row passes, and each tree's first column."""
        return self._paths(X)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, made anew from its seed."""
        self._require_fitted()
        if self._bootstrap is None:
            return [np.arange(self._n_rows, dtype=np.int32) for _ in self.estimators_]
        return [self._bootstrap.rows(member.random_state) for member in self.estimators_]

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity, averaged over the trees."""
        self._require_fitted()
        totals: Any = sum(tree.compute_feature_importances() for tree in self._trees())
        return totals / totals.sum() if totals.any() else totals


def _exact_matches(y: Array, predicted: Array) -> float:
    return float(np.mean((y == predicted).all(axis=1)))


class ForestClassifier(TreeClassifier, BaseForest):
    _rules = BaseForest._rules | {
        "criterion": _training.CLASS_CRITERIA,
        "class_weight": _training.CLASS_WEIGHT | params.one_of("balanced_subsample"),
    }

    def _keep_out_of_bag(self, means: Array) -> tuple[Array, Callable[..., float]]:
        if self.n_outputs_ > 1:
            means = means.reshape(len(means), self.n_outputs_, -1).transpose(0, 2, 1)
        self.oob_decision_function_ = means
        return means.argmax(axis=1), accuracy_score if self.n_outputs_ == 1 else _exact_matches

    def predict(self, X: Any) -> Array:
        """The class with the greatest mean share over the trees."""
        return self._labels(X)

    def predict_proba(self, X: Any) -> Any:
        """The mean class shares over the trees; a list of such arrays for several outputs."""
        return self._shares(X)


class ForestRegressor(TreeRegressor, BaseForest):
    _rules = BaseForest._rules | {"criterion": _training.TARGET_CRITERIA}

    def _keep_out_of_bag(self, means: Array) -> tuple[Array, Callable[..., float]]:
        self.oob_prediction_ = means.ravel() if self.n_outputs_ == 1 else means
        return self.oob_prediction_, r2_score

    def predict(self, X: Any) -> Array:
        """The mean of the trees' predictions."""
        return self._targets(X)
