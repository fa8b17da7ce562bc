"""What the estimators that are fitted by an iterative convex solver share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._api.inputs import check_weights, require_finite
from fastml._api.targets import check_labels, class_weights, encode_labels
from fastml._engines.origins import NotFiniteError
from fastml._kernels.rows import Array, Matrix


@contextmanager
def naming_bad_values(X: Matrix) -> Iterator[None]:
    """Solvers notice NaN and infinity in their first pass; this then says where they are."""
    try:
        yield
    except NotFiniteError as error:
        require_finite(X)
        raise ValueError(str(error)) from None


def warn_unconverged(name: str, max_iter: int, detail: str = "") -> None:
    warnings.warn(
        f"{name} did not converge in max_iter={max_iter} iterations{detail}. Raise max_iter or "
        "tol, regularise more, or put the features on one scale.",
        ConvergenceWarning,
        stacklevel=4,
    )


def checked_start(value: Any, shape: tuple[int, ...], name: str) -> Array:
    """Coefficients to start from, as a finite float64 array of this shape."""
    start = np.array(value.toarray() if hasattr(value, "toarray") else value, np.float64)
    if start.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"{name} has shape {start.shape}, but this fit needs {shape} to start.")
    require_finite(start.reshape(-1), name)
    return start.reshape(shape)


def classes_and_weights(
    y: Any, n_rows: int, sample_weight: Any, class_weight: Any
) -> tuple[Array, Array, Array, Array]:
    """The classes, each row's code and weight, and each class's factor."""
    classes, codes = encode_labels(check_labels(y, n_rows))
    weights = check_weights(sample_weight, n_rows)
    return classes, codes, weights, checked_factors(class_weight, classes, codes, weights)


def checked_factors(class_weight: Any, classes: Array, codes: Array, weights: Array) -> Array:
    """Each class's factor, for a fit that needs two classes and some weight."""
    if len(classes) < 2:
        raise ValueError(
            f"y needs at least 2 classes, but holds only one class: {classes.tolist()[0]!r}."
        )
    factors = class_weights(class_weight, classes, codes, weights)
    if class_weight is not None and not weights @ factors[codes] > 0:
        raise ValueError("class_weight leaves no row with any weight.")
    return factors
