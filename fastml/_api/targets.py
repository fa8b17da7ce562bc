"""From whatever a user passes as y to regression targets or class codes."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.utils.validation import column_or_1d

from fastml._api.dask_inputs import refuse_dask
from fastml._api.inputs import require_finite, to_numbers
from fastml._engines.matrix import frozen
from fastml._kernels.rows import Array


def _require_dense(y: Any, name: str) -> None:
    if y is None:
        raise ValueError(
            f"This estimator requires {name} to be passed, but the target {name} is None."
        )
    refuse_dask(y, name)
    if sp.issparse(y):
        raise TypeError(f"Sparse data was passed for {name}, but dense data is required.")


def _shaped(y: Array, n_rows: int | None, multi_output: bool, name: str) -> Array:
    if y.ndim != 1 and not (multi_output and y.ndim == 2 and y.shape[1] > 0):
        y = column_or_1d(y, warn=True, input_name=name)
    if n_rows not in (None, len(y)):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(y)}]. "
            f"{name} needs one entry per row."
        )
    return y


def check_targets(
    y: Any,
    n_rows: int | None,
    *,
    multi_output: bool = False,
    dtype: DTypeLike = np.float64,
    name: str = "y",
) -> Array:
    """Read-only finite regression targets: 1-D, or also 2-D with `multi_output`."""
    _require_dense(y, name)
    targets = frozen(_shaped(to_numbers(y, name, ndim=None), n_rows, multi_output, name), dtype)
    require_finite(targets, name)
    return targets


def check_labels(
    y: Any, n_rows: int | None, *, multi_output: bool = False, name: str = "y"
) -> Array:
    """Class labels as an array of their own type. Floats must be whole numbers."""
    _require_dense(y, name)
    if np.ma.is_masked(y):
        raise ValueError(f"Input {name} has a masked label at row {np.argwhere(y.mask)[0, 0]}.")
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple) and "nan" in labels:
        labels = np.asarray(y, object)  # NumPy would spell a gap as the string "nan"
    labels = _shaped(labels, n_rows, multi_output, name)
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if labels.dtype.kind == "f":
        require_finite(frozen(labels, np.float64), name)
        if (fractional := labels != np.rint(labels)).any():
            raise ValueError(
                f"Unknown label type: continuous. Input {name} holds {labels[fractional][0]} at "
                f"row {np.argwhere(fractional)[0, 0]}, but a classifier needs discrete classes."
            )
    return labels


def _encode_objects(labels: Array, name: str) -> tuple[Array, Array]:
    items = labels.tolist()
    distinct = set(items)
    if not all(isinstance(label, str) for label in distinct):
        if all(isinstance(label, int | np.integer | np.bool_) for label in distinct):
            return encode_labels(np.array(items), name)
        row = next(i for i, label in enumerate(items) if not isinstance(label, str))
        raise ValueError(
            f"Unknown label type: {name} holds {items[row]!r} at row {row}. Labels must be all "
            "strings or all integers, with none missing (NaN or None)."
        )
    classes = sorted(distinct)
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.int32, len(items))
    return np.array(classes, object), frozen(codes)


def encode_labels(labels: Array, name: str = "y") -> tuple[Array, Array]:
    """The sorted classes of 1-D checked labels, and each row's read-only int32 position in them."""
    if labels.dtype.kind in "OU":
        classes, codes = _encode_objects(labels, name)
        return (classes.astype(labels.dtype) if labels.dtype.kind == "U" else classes), codes
    if labels.dtype.kind in "biuf" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low <= 4 * len(labels) and max(-low, high) < 2**31:  # counting beats sorting
            offsets = labels.astype(np.intp, copy=False)
            offsets = offsets - low if low else offsets
            present = np.zeros(high - low + 1, bool)
            present[offsets if high - low > 1 else slice(None)] = True
            classes = (np.flatnonzero(present) + low).astype(labels.dtype)
            codes = offsets if present.all() else (np.cumsum(present, dtype=np.int32) - 1)[offsets]
            return classes, frozen(codes, np.int32)
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, frozen(codes, np.int32)


def codes_in(classes: Array, labels: Array, name: str = "y") -> Array:
    """Each label's position in known `classes`; a label outside them is refused."""
    present, codes = encode_labels(labels, name)
    position = {label: code for code, label in enumerate(classes.tolist())}
    lookup = np.array([position.get(label, -1) for label in present.tolist()], np.int32)
    if (lookup < 0).any():
        row = int(np.argmax(lookup[codes] < 0))
        raise ValueError(
            f"Input {name} holds the label {present.tolist()[codes[row]]!r} at row {row}, which is "
            f"not in the classes {classes.tolist()}."
        )
    return frozen(lookup[codes])


def partial_fit_classes(estimator: Any, classes: Any) -> Array:
    """The classes of an incremental fit: given on the first call, and the same ever after."""
    known: Array | None = getattr(estimator, "classes_", None)
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    given = encode_labels(check_labels(classes, None, name="classes"), "classes")[0]
    if known is not None and not np.array_equal(known, given):
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}"
        )
    return given


def class_weights(class_weight: Any, classes: Array, codes: Array, weights: Array) -> Array:
    """One float64 factor per class, from None, "balanced" or a dict by label."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        mass = np.bincount(codes, weights, len(classes))
        share = mass.sum() / np.count_nonzero(mass)
        balanced: Array = np.divide(share, mass, out=np.zeros(len(classes)), where=mass > 0)
        return balanced
    labels = classes.tolist()
    # A label that this fold lacks is harmless, unless it looks like a misspelling of another.
    unnamed = [label for label in labels if label not in class_weight]
    if unnamed and len(labels) - len(unnamed) != len(class_weight):
        raise ValueError(f"The classes, {unnamed}, are not in class_weight")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative, got {class_weight!r}.")
    return factors
