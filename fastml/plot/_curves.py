"""Curves of training, regularisation, capacity, rejection and variance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastml._api.distributions import check_shaped
from fastml._kernels.rows import Array
from fastml.decision import error_coverage_curve
from fastml.plot._axes import LITERAL, add_legend, axes_or_new, name_axes
from fastml.tree._description import printable

_MOST_NAMED = 10  # the colours of matplotlib's cycle


def _fitted_last_step(model: Any) -> Any:
    model = model[-1] if isinstance(model, Pipeline) else model
    check_is_fitted(model)
    return model


def _history(model: Any) -> tuple[str, str, int, dict[str, Any]]:
    """The unit of progress, what was recorded, the number of the first record, and the curves."""
    if hasattr(model, "loss_curve_"):
        return "epoch", "loss", 1, {"training": model.loss_curve_}
    if hasattr(model, "lower_bounds_"):
        return (
            "iteration",
            "mean negative log-likelihood",
            1,
            {"training": -np.r_[model.lower_bounds_]},
        )
    if hasattr(model, "monitor_"):
        return (
            "iteration",
            "negative log-likelihood",
            0,
            {"training": -np.r_[model.monitor_.history]},
        )
    if len(getattr(model, "train_score_", ())):
        sign, quantity = (-1, "loss") if model.scoring == "loss" else (1, "score")
        scores = {"training": model.train_score_, "validation": model.validation_score_}
        return "round", quantity, 0, {name: sign * own for name, own in scores.items() if len(own)}
    hint = " Fit it with early_stopping=True." if hasattr(model, "train_score_") else ""
    raise ValueError(f"This {type(model).__name__} has no record of its loss.{hint}")


def loss_curve(model: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the loss that a model recorded while it was fitted.

    Parameters
    ----------
    model : estimator
        SGD, gradient boosting with early stopping, a Gaussian mixture or an HMM, or a Pipeline
        that ends in one. SGD's held-out score, which is no loss, gets an axis on the right.
    label : str, optional
        Names the model in the legend, for several models on one `ax`.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml import plot
    >>> from fastml.linear_model import SGDClassifier
    >>> plot.loss_curve(SGDClassifier().fit([[0.0], [1.0]], [0, 1])).get_xlabel()
    'epoch'
    """
    model = _fitted_last_step(model)
    unit, quantity, first, curves = _history(model)
    ax, lines, colour = axes_or_new(ax), [], None

    def draw(on: Axes, name: str, curve: Any) -> Any:
        named = name if label is None else f"{label}, {name}"
        style = "-" if name == "training" else "--"
        steps, marker = first + np.arange(len(curve)), "o" if len(curve) == 1 else ""
        return on.plot(steps, curve, ls=style, marker=marker, color=colour, label=named)[0]

    for name, curve in curves.items():
        lines.append(draw(ax, name, curve))
        colour = lines[0].get_color()
    if (scores := getattr(model, "validation_scores_", None)) is not None:
        beside = [other for other in ax.figure.axes if other.get_label() == f"right of {id(ax)}"]
        right = beside[0] if beside else ax.twinx()
        right.set(label=f"right of {id(ax)}", ylabel="validation score")
        score = draw(right, "validation score", scores)
        lines += ax.plot([], [], "--", color=colour, label=score.get_label())
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    name_axes(ax, unit, quantity)
    add_legend(ax, lines, loc="best" if scores is None else "center right")
    return ax


def regularization_path(
    alphas: Any,
    coefs: Any,
    *,
    feature_names: Sequence[Any] | None = None,
    chosen: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each coefficient against the penalty, and name the ten that grow largest.

    Parameters
    ----------
    alphas : array-like of shape (penalties,)
    coefs : array-like of shape (features, penalties)
        The first two results of `fastml.linear_model.lasso_path`, or those of any other sweep.
    feature_names : sequence, optional
    chosen : float, optional
        A penalty to mark, such as the `alpha_` of `LassoCV`.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml import plot
    >>> from fastml.linear_model import lasso_path
    >>> alphas, coefs, _ = lasso_path([[1, 0], [0, 1], [1, 1]], [1, 2, 3])
    >>> len(plot.regularization_path(alphas, coefs).lines)
    2
    """
    alphas = check_shaped(alphas, "alphas", (None,))
    coefs = check_shaped(coefs, "coefs", (None, len(alphas)))
    names = [f"x[{j}]" for j in range(len(coefs))] if feature_names is None else [*feature_names]
    if len(names) != len(coefs):
        raise ValueError(f"feature_names has {len(names)} names, but coefs has {len(coefs)} rows.")
    order, peaks = alphas.argsort(), np.abs(coefs).max(axis=1)
    alphas, coefs = alphas[order], coefs[:, order]
    ranked = np.argsort(-peaks, kind="stable")[: max(np.count_nonzero(peaks), 1)]
    ax = axes_or_new(ax)
    ax.plot(alphas, coefs[ranked[_MOST_NAMED:]].T, color="0.8", lw=0.7)
    lines = [ax.plot(alphas, coefs[j], label=str(names[j]))[0] for j in ranked[:_MOST_NAMED]]
    if chosen is not None:
        ax.axvline(chosen, color="0.2", ls="--", lw=1, label=f"alpha = {chosen:.3g}")
    if alphas[0] > 0:
        ax.set_xscale("log")
    elif (positive := alphas[alphas > 0]).size:
        ax.set_xscale("symlog", linthresh=positive[0])
    name_axes(ax, "penalty (alpha)", "coefficient")
    add_legend(ax, lines, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _positions(ax: Axes, values: Sequence[Any]) -> Array:
    """Numbers stand on their own scale, and other values, such as None, side by side."""
    if not all(isinstance(value, int | float | np.number) for value in values):
        ax.set_xticks(range(len(values)), [printable(value) for value in values], **LITERAL)
        return np.arange(len(values))
    positions = np.array(values)
    if positions.min() > 0 and positions.max() >= 100 * positions.min():
        ax.set_xscale("log")
    elif positions.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return positions


def bias_variance(
    capacities: Sequence[Any],
    decompositions: Sequence[Any],
    *,
    name: str = "capacity",
    ax: Axes | None = None,
) -> Axes:
    """Draw the test loss and its parts against a model's capacity.

    Parameters
    ----------
    capacities : sequence
        The values of a parameter, such as a depth or a degree.
    decompositions : sequence
        For each, the result of `fastml.model_selection.bias_variance_decomposition`. Noise is
        drawn where `y_optimal` told it from bias.
    name : str, default="capacity"
        The label of the horizontal axis.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> import numpy as np
    >>> from fastml import plot
    >>> from fastml.model_selection import bias_variance_decomposition
    >>> from fastml.tree import DecisionTreeRegressor
    >>> X, y, depths = np.arange(40.0)[:, None], np.sin(np.arange(40) / 5), [1, 2, 4]
    >>> split = X[::2], y[::2], X[1::2], y[1::2]
    >>> models = [DecisionTreeRegressor(max_depth=depth) for depth in depths]
    >>> parts = [bias_variance_decomposition(model, *split, n_rounds=5) for model in models]
    >>> [line.get_label() for line in plot.bias_variance(depths, parts, name="depth").lines]
    ['test loss', 'bias and noise', 'variance']
    """
    values, parts = list(capacities), list(decompositions)
    if len(values) != len(parts) or not parts:
        raise ValueError(
            f"There are {len(values)} capacities and {len(parts)} decompositions; each of at "
            "least one capacity needs its own."
        )
    noisy = any(part.noise for part in parts)
    labels = {"loss": "test loss", "bias": "bias" if noisy else "bias and noise"}
    labels |= {"variance": "variance"} | ({"noise": "noise"} if noisy else {})
    ax = axes_or_new(ax)
    order = (positions := _positions(ax, values)).argsort()
    for field, label in labels.items():
        curve = [getattr(parts[index], field) for index in order]
        ax.plot(positions[order], curve, ":" if field == "noise" else "o-", ms=4, label=label)
    name_axes(ax, name, "loss")
    add_legend(ax)
    return ax


def error_coverage(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the error on the rows that a classifier answers, as it rejects its least sure ones.

    Parameters
    ----------
    model : classifier with predict_proba
        For a `RejectOptionClassifier`, a dot marks where its threshold stands.
    X, y, sample_weight : array-like
        Held-out rows.
    label : str, optional
        Names the model in the legend, for several models on one `ax`.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml import plot
    >>> from fastml.naive_bayes import GaussianNB
    >>> X, y = [[0.0], [1.0], [1.5], [3.0]], [0, 1, 0, 1]
    >>> plot.error_coverage(GaussianNB().fit(X, y), X, y).get_ylabel()
    'error on the rows answered'
    """
    coverage, error, thresholds = error_coverage_curve(
        y, model.predict_proba(X), classes=model.classes_, sample_weight=sample_weight
    )
    ax, name = axes_or_new(ax), type(model).__name__ if label is None else label
    (line,) = ax.plot(coverage, error, marker="." if len(error) < 30 else "", label=name)
    if hasattr(model, "reject_label_") and (n := np.count_nonzero(thresholds >= model.threshold)):
        named = f"threshold {model.threshold:g}"
        ax.plot(coverage[n - 1], error[n - 1], "o", color=line.get_color(), label=named)
    ax.update_datalim([(0, 0), (1, 0)])
    ax.autoscale_view()
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    name_axes(ax, "coverage: rows answered", "error on the rows answered")
    add_legend(ax, [line])
    return ax


def explained_variance(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each principal component's share of the variance, and the running total.

    Parameters
    ----------
    model : PCA, or a Pipeline that ends in one
        Or any other model with `explained_variance_ratio_`.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from fastml import plot
    >>> from fastml.decomposition import PCA
    >>> ax = plot.explained_variance(PCA().fit([[2, 0], [-2, 0], [0, 1], [0, -1]]))
    >>> ax.lines[0].get_ydata().round(2)
    array([0.8, 1. ])
    """
    model = _fitted_last_step(model)
    if not hasattr(model, "explained_variance_ratio_"):
        raise TypeError(f"{type(model).__name__} has no explained_variance_ratio_.")
    shares = np.asarray(model.explained_variance_ratio_, np.float64)
    ax, numbers, few = axes_or_new(ax), np.arange(1, len(shares) + 1), len(shares) <= 40
    ax.bar(numbers, shares, 0.8 if few else 1, color="C0", label="each component")
    ax.plot(numbers, shares.cumsum(), color="C1", marker="o" * few, ms=4, label="running total")
    ax.set_ylim(0, 1.03)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    name_axes(ax, "component", "explained variance")
    add_legend(ax, loc="upper left" if shares[:1].sum() < 0.4 else "center right")
    return ax
