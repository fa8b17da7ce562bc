from typing import Any

from fastml.ensemble._forest_base import ForestClassifier, ForestRegressor
from fastml.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)


class RandomForestClassifier(ForestClassifier):
    """The mean of exact classification trees, each grown on a bootstrap sample.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        "entropy" and "log_loss" both mean information gain. "gain_ratio" divides that by the
        entropy of the split itself, as C4.5 does.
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
    max_leaf_nodes : int or None, default=None
        If given, the leaf whose split gains most is split first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, weighted by the node's share of all weight, for a split.
    bootstrap : bool, default=True
        Whether each tree draws rows with replacement, in proportion to their weights.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by accuracy, or by ``f(y, predicted)``.
    n_jobs : int or None, default=None
        Threads; None is all that `fastml.set_config` allows.
    random_state : int, RandomState or None, default=None
        Seeds each tree and its sample.
    verbose : int, default=0
        1 announces the fit, and 2 each tree.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to `n_estimators`.
    class_weight : dict, list of dicts, "balanced", "balanced_subsample" or None, default=None
        A list has a dict for each output. "balanced_subsample" evens out each bootstrap sample.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    max_samples : int, float or None, default=None
        Draws for each tree. A float is a share of the total weight, and None is one per row.
    monotonic_cst : array of -1, 0 and 1, of shape (n_features,), default=None
        Whether the second of two classes may only grow less or more likely with each feature.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.

    Attributes
    ----------
    estimator_ : DecisionTreeClassifier
        An unfitted tree of the kind grown.
    estimators_ : list of DecisionTreeClassifier
        Their classes are positions in `classes_`.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    oob_score_ : float
        Only with `oob_score`, as is the next.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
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
    >>> from fastml.ensemble import RandomForestClassifier
    >>> X, y = [[0], [1], [2], [10], [11], [12]], [0, 0, 0, 1, 1, 1]
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[3], [9]])
    array([0, 1])
    """

    _member = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features


class RandomForestRegressor(ForestRegressor):
    """The mean of exact regression trees, each grown on a bootstrap sample.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        With "absolute_error" a leaf predicts its median, and otherwise its mean.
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
    max_leaf_nodes : int or None, default=None
        If given, the leaf whose split gains most is split first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, weighted by the node's share of all weight, for a split.
    bootstrap : bool, default=True
        Whether each tree draws rows with replacement, in proportion to their weights.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by R², or by ``f(y, predicted)``.
    n_jobs : int or None, default=None
        Threads; None is all that `fastml.set_config` allows.
    random_state : int, RandomState or None, default=None
        Seeds each tree and its sample.
    verbose : int, default=0
        1 announces the fit, and 2 each tree.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to `n_estimators`.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    max_samples : int, float or None, default=None
        Draws for each tree. A float is a share of the total weight, and None is one per row.
    monotonic_cst : array of -1, 0 and 1, of shape (n_features,), default=None
        Whether the prediction may only fall or rise with each feature.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.

    Attributes
    ----------
    estimator_ : DecisionTreeRegressor
        An unfitted tree of the kind grown.
    estimators_ : list of DecisionTreeRegressor
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    oob_score_ : float
        Only with `oob_score`, as is the next.
    oob_prediction_ : ndarray of shape (n_samples[, n_outputs])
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
    >>> from fastml.ensemble import RandomForestRegressor
    >>> X, y = [[x] for x in range(40)], [2] * 20 + [5] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[3], [35]])
    array([2., 5.])
    """

    _member = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features


class ExtraTreesClassifier(ForestClassifier):
    """The mean of classification trees that try one random split of each feature drawn.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        "entropy" and "log_loss" both mean information gain. "gain_ratio" divides that by the
        entropy of the split itself, as C4.5 does.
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
    max_leaf_nodes : int or None, default=None
        If given, the leaf whose split gains most is split first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, weighted by the node's share of all weight, for a split.
    bootstrap : bool, default=False
        Whether each tree draws rows with replacement, in proportion to their weights.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by accuracy, or by ``f(y, predicted)``.
    n_jobs : int or None, default=None
        Threads; None is all that `fastml.set_config` allows.
    random_state : int, RandomState or None, default=None
        Seeds each tree and its sample.
    verbose : int, default=0
        1 announces the fit, and 2 each tree.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to `n_estimators`.
    class_weight : dict, list of dicts, "balanced", "balanced_subsample" or None, default=None
        A list has a dict for each output. "balanced_subsample" evens out each bootstrap sample.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    max_samples : int, float or None, default=None
        Draws for each tree. A float is a share of the total weight, and None is one per row.
    monotonic_cst : array of -1, 0 and 1, of shape (n_features,), default=None
        Whether the second of two classes may only grow less or more likely with each feature.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.

    Attributes
    ----------
    estimator_ : ExtraTreeClassifier
        An unfitted tree of the kind grown.
    estimators_ : list of ExtraTreeClassifier
        Their classes are positions in `classes_`.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    oob_score_ : float
        Only with `oob_score`, as is the next.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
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
    >>> from fastml.ensemble import ExtraTreesClassifier
    >>> X, y = [[0], [1], [2], [10], [11], [12]], [0, 0, 0, 1, 1, 1]
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict([[3], [9]])
    array([0, 1])
    """

    _member = ExtraTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features


class ExtraTreesRegressor(ForestRegressor):
    """The mean of regression trees that try one random split of each feature drawn.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        With "absolute_error" a leaf predicts its median, and otherwise its mean.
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
    max_leaf_nodes : int or None, default=None
        If given, the leaf whose split gains most is split first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, weighted by the node's share of all weight, for a split.
    bootstrap : bool, default=False
        Whether each tree draws rows with replacement, in proportion to their weights.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by R², or by ``f(y, predicted)``.
    n_jobs : int or None, default=None
        Threads; None is all that `fastml.set_config` allows.
    random_state : int, RandomState or None, default=None
        Seeds each tree and its sample.
    verbose : int, default=0
        1 announces the fit, and 2 each tree.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to `n_estimators`.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    max_samples : int, float or None, default=None
        Draws for each tree. A float is a share of the total weight, and None is one per row.
    monotonic_cst : array of -1, 0 and 1, of shape (n_features,), default=None
        Whether the prediction may only fall or rise with each feature.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Names, indices or a mask; by default a frame's category and text columns.

    Attributes
    ----------
    estimator_ : ExtraTreeRegressor
        An unfitted tree of the kind grown.
    estimators_ : list of ExtraTreeRegressor
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    oob_score_ : float
        Only with `oob_score`, as is the next.
    oob_prediction_ : ndarray of shape (n_samples[, n_outputs])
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
    >>> from fastml.ensemble import ExtraTreesRegressor
    >>> ExtraTreesRegressor(random_state=0).fit([[0], [1], [2]], [1, 4, 9]).predict([[1]])
    array([4.])
    """

    _member = ExtraTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
