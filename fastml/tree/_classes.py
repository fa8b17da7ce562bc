from typing import Any

from fastml._kernels.rows import Array
from fastml.tree import _training
from fastml.tree._base import BaseDecisionTree
from fastml.tree._model import TreeClassifier, TreeRegressor


class DecisionTreeClassifier(TreeClassifier, BaseDecisionTree):
    """A classification tree whose every split is the exact best one.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        "entropy" and "log_loss" both mean information gain. "gain_ratio" divides that by the
        entropy of the split itself, as C4.5 does.
    splitter : {"best", "random"}, default="best"
        "random" tries one random split of each feature.
    max_depth : int or None, default=None
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to split. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        Features drawn for each node. If none of them varies there, more are drawn.
    random_state : int, RandomState or None, default=None
        Sets the order of the features in each node, which also settles ties.
    max_leaf_nodes : int or None, default=None
        If given, the leaf whose split gains most is split first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, weighted by the node's share of all weight, for a split.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the weights of each class's rows. A list has a dict for each output.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : array of -1, 0 and 1, of shape (n_features,), default=None
        Whether the second of two classes may only grow less or more likely with each feature.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.
    categorical_split : {"subset", "multiway"}, default="subset"
        Two sets of categories, or a branch for each category as in ID3 and C4.5.

    Attributes
    ----------
    tree_ : Tree
        Read-only node arrays: `children_left`, `feature`, `threshold`, `value` and so on.
    max_features_ : int
        The number of features drawn for a node.
    classes_ : ndarray, or a list with one for each output
    n_classes_ : int, or an array with one for each output
    n_outputs_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    is_categorical_ : ndarray of shape (n_features,) or None
        None if no feature is categorical.
    categories_ : list or None
        The sorted categories of each categorical feature.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on named columns.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X = [["sun", 30], ["rain", 18], ["fog", 20], ["sun", 15], ["rain", 31]]
    >>> model = DecisionTreeClassifier(categorical_features=[0]).fit(X, [1, 0, 1, 1, 0])
    >>> model.predict([["rain", 25], ["fog", 10]])
    array([0, 1])
    """

    _rules = BaseDecisionTree._rules | {
        "criterion": _training.CLASS_CRITERIA,
        "class_weight": _training.CLASS_WEIGHT,
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        categorical_split: str = "subset",
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.categorical_split = categorical_split

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The weightiest class in each row's leaf."""
        return self._labels(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The class shares in each row's leaf; a list of such arrays for several outputs."""
        return self._shares(X)


class DecisionTreeRegressor(TreeRegressor, BaseDecisionTree):
    """A regression tree whose every split is the exact best one.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        With "absolute_error" a leaf predicts its median, and otherwise its mean.
    splitter : {"best", "random"}, default="best"
        "random" tries one random split of each feature.
    max_depth : int or None, default=None
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to split. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        Features drawn for each node. If none of them varies there, more are drawn.
    random_state : int, RandomState or None, default=None
        Sets the order of the features in each node, which also settles ties.
    max_leaf_nodes : int or None, default=None
        If given, the leaf whose split gains most is split first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, weighted by the node's share of all weight, for a split.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : array of -1, 0 and 1, of shape (n_features,), default=None
        Whether the prediction may only fall or rise with each feature.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.
    categorical_split : {"subset", "multiway"}, default="subset"
        Two sets of categories, or a branch for each category as in ID3 and C4.5.

    Attributes
    ----------
    tree_ : Tree
        Read-only node arrays: `children_left`, `feature`, `threshold`, `value` and so on.
    max_features_ : int
        The number of features drawn for a node.
    n_outputs_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    is_categorical_ : ndarray of shape (n_features,) or None
        None if no feature is categorical.
    categories_ : list or None
        The sorted categories of each categorical feature.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on named columns.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor
    >>> seconds = [[1.7e9], [1.7e9 + 1], [1.7e9 + 2], [1.7e9 + 3]]
    >>> DecisionTreeRegressor(max_depth=1).fit(seconds, [1, 2, 8, 9]).predict(seconds)
    array([1.5, 1.5, 8.5, 8.5])
    """

    _rules = BaseDecisionTree._rules | {"criterion": _training.TARGET_CRITERIA}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        categorical_split: str = "subset",
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.categorical_split = categorical_split

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The value of each row's leaf."""
        return self._targets(X)


class ExtraTreeClassifier(DecisionTreeClassifier):
    """`DecisionTreeClassifier` with random splits of few features: a member of extra trees.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        "entropy" and "log_loss" both mean information gain. "gain_ratio" divides that by the
        entropy of the split itself, as C4.5 does.
    splitter : {"best", "random"}, default="random"
        "random" tries one random split of each feature.
    max_depth : int or None, default=None
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to split. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        Features drawn for each node. If none of them varies there, more are drawn.
    random_state : int, RandomState or None, default=None
        Sets the order of the features in each node, which also settles ties.
    max_leaf_nodes : int or None, default=None
        If given, the leaf whose split gains most is split first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, weighted by the node's share of all weight, for a split.
    class_weight : dict, list of dicts, "balanced" or None, default=None
        A factor on the weights of each class's rows. A list has a dict for each output.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : array of -1, 0 and 1, of shape (n_features,), default=None
        Whether the second of two classes may only grow less or more likely with each feature.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.
    categorical_split : {"subset", "multiway"}, default="subset"
        Two sets of categories, or a branch for each category as in ID3 and C4.5.

    Attributes
    ----------
    tree_ : Tree
        Read-only node arrays: `children_left`, `feature`, `threshold`, `value` and so on.
    max_features_ : int
        The number of features drawn for a node.
    classes_ : ndarray, or a list with one for each output
    n_classes_ : int, or an array with one for each output
    n_outputs_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    is_categorical_ : ndarray of shape (n_features,) or None
        None if no feature is categorical.
    categories_ : list or None
        The sorted categories of each categorical feature.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on named columns.

    Examples
    --------
    >>> from fastml.tree import ExtraTreeClassifier
    >>> ExtraTreeClassifier(random_state=0).fit([[0], [1]], ["a", "b"]).predict([[1]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        categorical_split: str = "subset",
    ) -> None:
        super().__init__(
            criterion=criterion,
            splitter=splitter,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_features=max_features,
            random_state=random_state,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            class_weight=class_weight,
            ccp_alpha=ccp_alpha,
            monotonic_cst=monotonic_cst,
            categorical_features=categorical_features,
            categorical_split=categorical_split,
        )


class ExtraTreeRegressor(DecisionTreeRegressor):
    """`DecisionTreeRegressor` with random splits: a member of extra trees.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        With "absolute_error" a leaf predicts its median, and otherwise its mean.
    splitter : {"best", "random"}, default="random"
        "random" tries one random split of each feature.
    max_depth : int or None, default=None
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to split. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of all weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        Features drawn for each node. If none of them varies there, more are drawn.
    random_state : int, RandomState or None, default=None
        Sets the order of the features in each node, which also settles ties.
    max_leaf_nodes : int or None, default=None
        If given, the leaf whose split gains most is split first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, weighted by the node's share of all weight, for a split.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : array of -1, 0 and 1, of shape (n_features,), default=None
        Whether the prediction may only fall or rise with each feature.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.
    categorical_split : {"subset", "multiway"}, default="subset"
        Two sets of categories, or a branch for each category as in ID3 and C4.5.

    Attributes
    ----------
    tree_ : Tree
        Read-only node arrays: `children_left`, `feature`, `threshold`, `value` and so on.
    max_features_ : int
        The number of features drawn for a node.
    n_outputs_ : int
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    is_categorical_ : ndarray of shape (n_features,) or None
        None if no feature is categorical.
    categories_ : list or None
        The sorted categories of each categorical feature.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on named columns.

    Examples
    --------
    >>> from fastml.tree import ExtraTreeRegressor
    >>> ExtraTreeRegressor(random_state=0).fit([[0], [1]], [3, 5]).predict([[1]])
    array([5.])
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        categorical_split: str = "subset",
    ) -> None:
        super().__init__(
            criterion=criterion,
            splitter=splitter,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_features=max_features,
            random_state=random_state,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            ccp_alpha=ccp_alpha,
            monotonic_cst=monotonic_cst,
            categorical_features=categorical_features,
            categorical_split=categorical_split,
        )
