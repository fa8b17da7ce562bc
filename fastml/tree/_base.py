"""What single decision trees share."""

from typing import Any, Self

from sklearn.base import clone
from sklearn.utils import Bunch, metadata_routing

from fastml._api import params
from fastml._api.base import Estimator, fits
from fastml._engines.tree import Tree
from fastml._engines.tree_growth import Grower
from fastml._engines.tree_pruning import pruning_path
from fastml._kernels.rows import Array
from fastml.tree import _training
from fastml.tree._model import TreeClassifier, TreeModel
from fastml.tree._training import Training

_NOT_METADATA = {"check_input": metadata_routing.UNUSED}


class BaseDecisionTree(TreeModel):
    """The base of all decision trees. `check_input` has no effect: input is always checked."""

    __metadata_request__fit = _NOT_METADATA
    __metadata_request__predict = _NOT_METADATA
    __metadata_request__predict_proba = _NOT_METADATA

    _rules = _training.GROWTH_RULES | {
        "splitter": params.one_of("best", "random"),
        "categorical_split": params.one_of("subset", "multiway"),
    }

    max_features: Any
    random_state: Any
    categorical_features: Any
    tree_: Tree

    @classmethod
    def _warmup_example(cls) -> None:
        return None

    def _trees(self) -> tuple[Tree, ...]:
        return (self.tree_,)

    def _class_factors(self, data: Training) -> Array | None:
        if (class_weight := getattr(self, "class_weight", None)) is None:
            return None
        return _training.class_factors(class_weight, data, 1.0 * (data.weights > 0))

    def _keep_outputs(self, data: Training) -> None:
        super()._keep_outputs(data)
        self.max_features_ = _training.max_features_of(self.max_features, data.X.shape[1])

    def _as_member(self, ensemble: Estimator, data: Training) -> Self:
        """A copy with all fitted attributes but `tree_`, for an ensemble that has read the data."""
        member, state = clone(self), vars(ensemble)
        # Names travel with categories, since such a member can only be given the same frame.
        names = ["feature_names_in_"] if state["categories_"] else []
        for name in ("n_features_in_", "is_categorical_", "categories_", *names):
            if name in state:
                setattr(member, name, state[name])
        member._keep_outputs(data)
        return member

    def _with_tree(self, tree: Tree, seed: int) -> Self:
        member = object.__new__(type(self))
        member.__dict__.update(vars(self), tree_=tree, random_state=seed)
        return member

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree on an array, a frame or a sparse matrix; y has one output or several."""
        data = _training.read_training(
            self, X, y, sample_weight, categorical_features=self.categorical_features,
            classify=isinstance(self, TreeClassifier),
        )  # fmt: skip
        plan, factors = _training.make_plan(self, data), self._class_factors(data)
        weights = data.weights if factors is None else data.weights * factors
        grower = Grower(data.encode(plan), data.y, data.n_classes, plan)
        self.tree_ = grower.grow(weights, _training.seed_of(self.random_state))
        self._keep_outputs(data)
        return self

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """The leaf that each row reaches, as a node of `tree_`."""
        return self._leaves(X).ravel()

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A CSR matrix of shape (rows, nodes) that marks the nodes each row passes."""
        return self._paths(X)[0]

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        self._require_fitted()
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        self._require_fitted()
        return self.tree_.n_leaves

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned tree; return the `ccp_alphas` at which it shrinks, and `impurities`."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(whole.tree_)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity."""
        self._require_fitted()
        return self.tree_.compute_feature_importances()
