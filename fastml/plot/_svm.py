"""The boundary, margin and support vectors of a machine on two features."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.pipeline import Pipeline

from fastml._api.inputs import check_columns, check_matrix
from fastml._api.targets import check_labels, codes_in
from fastml._engines.matrix import dense_rows
from fastml._kernels.rows import Array
from fastml.plot._axes import add_legend, axes_or_new, name_axes
from fastml.svm import SVC, LinearSVC, OneClassSVM

_GRID = 250
_BORDER = 0.08


def _like(X: Any, points: Array) -> Any:
    """Points in the container of X, so that a model fitted on a frame finds its column names."""
    if hasattr(X, "columns"):
        return type(X)(dict(zip(X.columns, points.T, strict=True)))
    return sp.csr_array(points) if sp.issparse(X) else points


def _support(model: Any, machine: Any, X: Any, points: Array, codes: Array | None) -> Array:
    """The support vectors, in the units of X."""
    if isinstance(machine, LinearSVC):
        if codes is None or len(machine.classes_) > 2:
            return points[:0]
        return points[(2 * codes - 1) * model.decision_function(X) <= 1 + 1e-3]
    if model is machine:
        return dense_rows(check_matrix(machine.support_vectors_, min_rows=0), slice(None))
    if len(points) != machine.shape_fit_[0]:
        raise ValueError("To mark the support vectors of a Pipeline, X must be its training rows.")
    return points[machine.support_]


def _grid(points: Array) -> tuple[Array, ...]:
    low, high = points.min(axis=0), points.max(axis=0)
    border = np.where(high > low, _BORDER * (high - low), 0.5)
    return tuple(np.meshgrid(*np.linspace(low - border, high + border, _GRID).T))


def svm_margin(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw an SVM's boundary and margin over the rows of X, and ring its support vectors.

    The margin is drawn for two classes. More classes get their regions, and a one-class machine
    its boundary. A `LinearSVC` keeps no support vectors, so with two classes the rows of X that
    lie on or inside its margin are ringed.

    Parameters
    ----------
    model : SVC, LinearSVC or OneClassSVM, or a Pipeline that ends in one
    X : array-like of shape (rows, 2)
        For a Pipeline, the rows that it was fitted on.
    y : array-like, optional
        Labels that colour the rows.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml import plot
    >>> from fastml.svm import SVC
    >>> X, y = [[0, 0], [0, 1], [2, 0], [2, 1]], [0, 0, 1, 1]
    >>> plot.svm_margin(SVC(kernel="linear").fit(X, y), X, y).get_xlabel()
    'x[0]'
    """
    machine = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(machine, SVC | LinearSVC | OneClassSVM):
        raise TypeError(f"model must be an SVC, LinearSVC or OneClassSVM, got {machine!r}.")
    machine._require_fitted()
    if callable(kernel := getattr(machine, "kernel", None)) or kernel == "precomputed":
        raise ValueError("A precomputed or callable kernel has no features to draw.")
    matrix = check_matrix(X)
    if matrix.shape[1] != 2:
        raise ValueError(f"svm_margin draws two features, but X has {matrix.shape[1]}.")
    if model is machine:
        check_columns(machine, X, 2, reset=False)
    points, codes = dense_rows(matrix, slice(None)).astype(np.float64), None
    classes = getattr(machine, "classes_", np.array([-1, 1]))
    if y is not None and not isinstance(machine, OneClassSVM):
        codes = codes_in(classes, check_labels(y, len(points)))
    support = _support(model, machine, X, points, codes)

    across, up = _grid(np.vstack([points, support]))
    cells = _like(X, np.column_stack([across.ravel(), up.ravel()]))
    ax, colours = axes_or_new(ax), [f"C{code}" for code in range(len(classes))]
    if len(classes) > 2:
        regions = np.searchsorted(classes, model.predict(cells)).reshape(across.shape)
        limits: dict[str, Any] = {"vmin": -0.5, "vmax": len(classes) - 0.5}
        ax.pcolormesh(across, up, regions, cmap=ListedColormap(colours), alpha=0.15, **limits)
    else:
        scores = model.decision_function(cells).reshape(across.shape)
        one_class = isinstance(machine, OneClassSVM)
        shades = ["white", "C0"] if one_class else colours
        ax.contourf(across, up, scores, [-np.inf, 0, np.inf], colors=shades, alpha=0.15)
        lines = {"boundary": ([0], "-")} | ({} if one_class else {"margin": ([-1, 1], "--")})
        for label, (levels, style) in lines.items():
            ax.contour(across, up, scores, levels, colors="0.15", linestyles=style, linewidths=1.2)
            ax.plot([], [], style, color="0.15", lw=1.2, label=label)

    dots, (x0, x1) = [], points.T
    if codes is None:
        ax.scatter(x0, x1, s=14, color="0.35")
    for code, label in enumerate(() if codes is None else classes):
        own = codes == code
        dots.append(ax.scatter(x0[own], x1[own], s=14, c=colours[code], label=str(label)))
    if len(support):
        ax.scatter(
            support[:, 0],
            support[:, 1],
            s=70,
            fc="none",
            ec="black",
            lw=0.8,
            label="support vectors",
        )
    name_axes(ax, *getattr(X, "columns", ("x[0]", "x[1]")))
    add_legend(ax, dots)
    return ax
