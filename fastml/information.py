"""Entropy and its relatives, of distributions or of samples, with 0 log 0 = 0."""

import math
from typing import Any

import numpy as np
from scipy.special import digamma, rel_entr, xlogy

from fastml._api import params
from fastml._api.dask_inputs import refuse_dask
from fastml._api.distributions import check_shaped, refuse_first, require_non_negative
from fastml._api.groups import check_table, encode_groups
from fastml._api.inputs import check_matrix, check_weights
from fastml._engines import contingency
from fastml._engines.density import log_ball_volume
from fastml._engines.distance_metrics import Metric
from fastml._engines.matrix import frozen
from fastml._engines.neighbors import Index
from fastml._kernels.rows import Array

__all__ = [
    "conditional_entropy",
    "cross_entropy",
    "differential_entropy",
    "entropy",
    "gain_ratio",
    "gaussian_entropy",
    "gini_impurity",
    "information_gain",
    "joint_entropy",
    "kl_divergence",
    "mutual_information",
    "self_information",
]

_NATS_IN = {"nats": 1.0, "bits": math.log(2)}


def _nats_in(unit: str) -> float:
    params.one_of(*_NATS_IN).check("unit", unit, "an information measure")
    return _NATS_IN[unit]


def _codes(samples: Any, name: str, n_rows: int | None = None) -> Array:
    """Numbers from 0 for the distinct values, or for the distinct rows of a matrix."""
    refuse_dask(samples, name)
    if np.ndim(samples) == 2:
        array = np.asanyarray(samples)
        columns = [_codes(column, name, n_rows) for column in array.T]
        samples = np.zeros(len(array), np.int64)
        for column in columns:
            samples = _codes(samples, name) * (np.int64(column.max()) + 1) + column
    codes = encode_groups(samples, name, n_rows)[1]
    if not len(codes):
        raise ValueError(f"{name} holds no samples.")
    return codes


def _weights(sample_weight: Any, from_samples: bool, n_rows: int = 0) -> Array | None:
    params.BOOLEAN.check("from_samples", from_samples, "an information measure")
    if sample_weight is not None and not from_samples:
        raise ValueError("sample_weight needs from_samples=True.")
    return None if sample_weight is None else check_weights(sample_weight, n_rows)


def _masses(p: Any, name: str, from_samples: bool, sample_weight: Any = None) -> Array:
    """In proportion to the probabilities."""
    if from_samples:
        codes = _codes(p, name)
        masses = np.bincount(codes, _weights(sample_weight, from_samples, len(codes)))
    else:
        _weights(sample_weight, from_samples)
        masses = np.atleast_1d(check_shaped(p, name))
        require_non_negative(masses, name)
        if not masses.max():
            raise ValueError(f"Every entry of {name} is zero, so it is no distribution.")
    return masses


def _distribution(p: Any, name: str, from_samples: bool, sample_weight: Any = None) -> Array:
    masses = _masses(p, name, from_samples, sample_weight)
    return np.asarray(masses / masses.sum())


def _by_label(p: Any, q: Any) -> tuple[Any, Any]:
    """Two pandas tables over the labels of both, since `value_counts` orders each its own way."""
    for table, name in ((p, "p"), (q, "q")):
        check_shaped(table, name)
        if not all(labels.is_unique for labels in table.axes):
            raise ValueError(f"{name} repeats a label, so it cannot be matched by label.")
    if any(a.intersection(b).empty for a, b in zip(p.axes, q.axes, strict=True)):
        raise ValueError("p and q share no label. To match them by position, pass arrays.")
    return tuple(table.fillna(0) for table in p.align(q))


def _aligned(p: Any, q: Any, from_samples: bool) -> tuple[Array, Array]:
    """Flat `_masses` of two distributions over the same outcomes."""
    if from_samples:
        refuse_dask(p, "p")
        refuse_dask(q, "q")
        p, q = np.asanyarray(p), np.asanyarray(q)
        _codes(p, "p"), _codes(q, "q")  # so that a bad value is named by its own argument and row
        if (p.dtype.kind in "biuf") != (
            q.dtype.kind in "biuf"
        ) and "O" not in p.dtype.kind + q.dtype.kind:
            raise ValueError("Mix of sample types (string and number) in p and q.")
        codes = _codes(np.concatenate([p, q]), "p and q")
        p, q = (np.bincount(part, minlength=codes.max() + 1) for part in np.split(codes, [len(p)]))
    elif hasattr(p, "iloc") and hasattr(q, "iloc") and p.ndim == q.ndim:
        p, q = _by_label(p, q)
    p, q = _masses(p, "p", False), _masses(q, "q", False)
    if p.shape != q.shape:
        raise ValueError(f"p has shape {p.shape}, but q has shape {q.shape}.")
    return p.ravel(), q.ravel()


def _joint(x: Any, y: Any, from_samples: bool, sample_weight: Any) -> contingency.Table:
    if (y is not None) != bool(from_samples):
        raise ValueError("Pass one joint table, or samples of x and y with from_samples=True.")
    if not from_samples:
        _weights(sample_weight, from_samples)
        return check_table(x, "the joint table")
    rows = _codes(x, "x")
    columns, weights = _codes(y, "y", len(rows)), _weights(sample_weight, from_samples, len(rows))
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    return contingency.cross_tabulate(rows, columns, shape, weights)


def self_information(
    p: Any, *, from_samples: bool = False, sample_weight: Any = None, unit: str = "nats"
) -> Any:
    """-log p for each probability, taken as it is; or for each sample, from its frequency.

    Parameters
    ----------
    p : array-like
        Probabilities, or with `from_samples` observed values.
    from_samples, sample_weight, unit
        As for `entropy`.

    Examples
    --------
    >>> from fastml.information import self_information
    >>> self_information([1, 0.5, 0.125, 0], unit="bits")
    array([ 0.,  1.,  3., inf])
    """
    if from_samples:
        codes = _codes(p, "p")
        chances = _distribution(codes, "p", True, sample_weight)[codes]
    else:
        _weights(sample_weight, from_samples)
        chances = check_shaped(p, "p")
        refuse_first(chances, (chances < 0) | (chances > 1), "p", "Not a probability")
    return 0.0 - xlogy(1, chances) / _nats_in(unit)


def entropy(
    p: Any, *, from_samples: bool = False, sample_weight: Any = None, unit: str = "nats"
) -> float:
    """-Σ p log p, over all entries of a table of any shape.

    Parameters
    ----------
    p : array-like
        Probabilities or counts, which are divided by their sum.
    from_samples : bool, default=False
        Whether `p` holds observed values instead, of any type; a row of a matrix is one value.
    sample_weight : array of shape (n_samples,) or None
        Only with `from_samples`.
    unit : {"nats", "bits"}, default="nats"

    Examples
    --------
    >>> from fastml.information import entropy
    >>> entropy([1 / 2, 1 / 4, 1 / 8, 1 / 8], unit="bits")
    1.75
    >>> entropy(["heads", "tails"], from_samples=True, unit="bits")
    1.0
    """
    return contingency.entropy(_masses(p, "p", from_samples, sample_weight)) / _nats_in(unit)


def gini_impurity(p: Any, *, from_samples: bool = False, sample_weight: Any = None) -> float:
    """1 - Σ p²: the chance that two draws differ.

    Parameters
    ----------
    p, from_samples, sample_weight
        As for `entropy`.

    Examples
    --------
    >>> from fastml.information import gini_impurity
    >>> gini_impurity([5, 5])
    0.5
    """
    chances = _distribution(p, "p", from_samples, sample_weight)
    return float((chances * (1 - chances)).sum())


def cross_entropy(p: Any, q: Any, *, from_samples: bool = False, unit: str = "nats") -> float:
    """-Σ p log q, which is infinite if q rules out what p allows. Samples may differ in number.

    Parameters
    ----------
    p, q : array-like
        Each as for `entropy`. Two pandas series or frames are matched by label.
    from_samples, unit
        As for `entropy`.

    Examples
    --------
    >>> from fastml.information import cross_entropy
    >>> cross_entropy([1, 0], [0.25, 0.75], unit="bits")
    2.0
    """
    p, q = _aligned(p, q, from_samples)
    total = q.sum()
    nats = -contingency.sum_logs(p, lambda rows: q[rows] / total) / float(p.sum())
    return nats / _nats_in(unit) + 0.0


def kl_divergence(p: Any, q: Any, *, from_samples: bool = False, unit: str = "nats") -> float:
    """Σ p log(p / q): the `cross_entropy` less the entropy of p.

    Parameters
    ----------
    p, q, from_samples, unit
        As for `cross_entropy`.

    Examples
    --------
    >>> from fastml.information import kl_divergence
    >>> kl_divergence([1, 0], [0.5, 0.5], unit="bits")
    1.0
    """
    p, q = _aligned(p, q, from_samples)
    scale = (total := float(p.sum())) / q.sum()
    nats = -contingency.sum_logs(p, lambda rows: q[rows] * scale / p[rows]) / total
    if not math.isfinite(nats):  # perhaps only a ratio that left the range of floats
        nats = float(rel_entr(p / total, q / q.sum()).sum())
    return max(0.0, nats) / _nats_in(unit)


def joint_entropy(
    x: Any, y: Any = None, *, from_samples: bool = False, sample_weight: Any = None,
    unit: str = "nats",
) -> float:  # fmt: skip
    """H(X, Y). For more variables, give `entropy` their table or their columns of samples.

    Parameters
    ----------
    x, y : array-like
        A joint table as `x`, with its values along the rows; or samples of each.
    from_samples : bool, default=False
        Whether they are samples.
    sample_weight, unit
        As for `entropy`.

    Examples
    --------
    >>> from fastml.information import joint_entropy
    >>> joint_entropy([0, 0, 1, 1], [0, 1, 0, 1], from_samples=True, unit="bits")
    2.0
    """
    return contingency.entropy(_joint(x, y, from_samples, sample_weight).counts) / _nats_in(unit)


def conditional_entropy(
    x: Any, y: Any = None, *, from_samples: bool = False, sample_weight: Any = None,
    unit: str = "nats",
) -> float:  # fmt: skip
    """H(Y | X): what is left of the entropy of the columns, y, once the row, x, is known.

    Parameters
    ----------
    x, y, from_samples, sample_weight, unit
        As for `joint_entropy`.

    Examples
    --------
    >>> from fastml.information import conditional_entropy
    >>> conditional_entropy([[2, 0], [1, 1]], unit="bits")
    0.5
    """
    table = _joint(x, y, from_samples, sample_weight)
    surprise = xlogy(table.counts, table.counts / table.margin(0)[table.rows]).sum()
    return 0.0 - float(surprise / table.counts.sum()) / _nats_in(unit)


def mutual_information(
    x: Any, y: Any = None, *, from_samples: bool = False, sample_weight: Any = None,
    unit: str = "nats",
) -> float:  # fmt: skip
    """I(X; Y) = H(Y) - H(Y | X). `information_gain` is its name when x splits the labels y.

    Parameters
    ----------
    x, y, from_samples, sample_weight, unit
        As for `joint_entropy`.

    Examples
    --------
    >>> from fastml.information import mutual_information
    >>> mutual_information([[0.5, 0], [0, 0.5]], unit="bits")
    1.0
    """
    table = _joint(x, y, from_samples, sample_weight)
    return contingency.mutual_information(table) / _nats_in(unit)


information_gain = mutual_information


def gain_ratio(
    x: Any, y: Any = None, *, from_samples: bool = False, sample_weight: Any = None
) -> float:
    """Quinlan's information gain over the entropy of the split x; 0 if x is constant.

    Parameters
    ----------
    x, y, from_samples, sample_weight
        As for `joint_entropy`.

    Examples
    --------
    >>> from fastml.information import gain_ratio
    >>> gain_ratio([0, 1, 2, 3], ["no", "no", "yes", "yes"], from_samples=True)
    0.5
    """
    table = _joint(x, y, from_samples, sample_weight)
    gain = contingency.mutual_information(table)
    return gain / contingency.entropy(table.margin(0)) if gain else 0.0


def _centred_samples(X: Any, name: str, least: int) -> Array:
    rows = check_matrix(
        np.reshape(X, (-1, 1)) if np.ndim(X) == 1 else X, name, sparse=False, min_rows=least
    )
    shifted = np.subtract(rows, rows[0], dtype=np.float64)  # a constant column becomes exactly zero
    return np.asarray(shifted - shifted.mean(0))


def gaussian_entropy(covariance: Any, *, from_samples: bool = False, unit: str = "nats") -> float:
    """log det(2πe Σ) / 2, for a variance, a vector of variances or a covariance matrix.

    With `from_samples`, Σ is the unbiased covariance of the rows. A singular Σ gives -inf.

    Parameters
    ----------
    covariance : float, or array of shape (n_features,) or (n_features, n_features)
    from_samples : bool, default=False
        Whether `covariance` holds samples instead, one in each row.
    unit : {"nats", "bits"}, default="nats"

    Examples
    --------
    >>> from fastml.information import gaussian_entropy
    >>> round(gaussian_entropy(1.0), 4)
    1.4189
    """
    if from_samples:
        rows = _centred_samples(covariance, "the samples", 2)
        covariance = rows.T @ rows / (len(rows) - 1)
    matrix = np.atleast_1d(check_shaped(covariance, "covariance"))
    if matrix.shape not in ((len(matrix),), (len(matrix),) * 2):
        raise ValueError(f"covariance must be square, but its shape is {matrix.shape}.")
    variances = matrix if matrix.ndim == 1 else matrix.diagonal()
    require_non_negative(variances, "the variances")
    factors, nats = variances, _nats_in(unit)
    if matrix.ndim == 2 and variances.all():
        correlation = matrix / np.sqrt(variances) / np.sqrt(variances)[:, None]  # free of units
        spectrum = np.linalg.eigvalsh(correlation)
        if spectrum[0] < -1e-6 or not np.allclose(correlation, correlation.T, atol=1e-6):
            raise ValueError("covariance must be symmetric and positive semi-definite.")
        rounding = 4 * len(spectrum) * np.finfo(np.float64).eps * spectrum[-1]
        factors = np.r_[variances, np.where(spectrum > rounding, spectrum, 0)]
    return float(len(matrix) * math.log(2 * math.pi * math.e) + xlogy(1, factors).sum()) / 2 / nats


def differential_entropy(X: Any, *, n_neighbors: int = 3, unit: str = "nats") -> float:
    """Kozachenko and Leonenko's estimate from each sample's distance to its k-th neighbour.

    Columns are scaled to unit variance first, and the scales' logarithms added back, so that mixed
    units do not bias the estimate. A constant column gives -inf.

    Parameters
    ----------
    X : array of shape (n_samples,) or (n_samples, n_features)
    n_neighbors : int, default=3
    unit : {"nats", "bits"}, default="nats"

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.information import differential_entropy
    >>> round(differential_entropy(np.random.default_rng(0).normal(size=5000)), 1)
    1.4
    """
    params.integer(1).check("n_neighbors", n_neighbors, "differential_entropy")
    rows, nats = _centred_samples(X, "X", n_neighbors + 1), _nats_in(unit)
    (n, d), scales = rows.shape, rows.std(0)
    if not scales.all():
        return -math.inf
    rows = frozen(rows / scales)
    radii = Index(rows, Metric(2.0)).nearest(rows, int(n_neighbors) + 1)[0][:, -1]
    if not radii.all():
        raise ValueError(
            f"Row {radii.argmin()} of X occurs more than n_neighbors={n_neighbors} times, so X is "
            "not continuous. Raise n_neighbors, or add noise as large as X's rounding."
        )
    spread = log_ball_volume(d, 2) + d * np.log(radii).mean() + np.log(scales).sum()
    return float(digamma(n) - digamma(n_neighbors) + spread) / nats
