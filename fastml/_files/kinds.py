"""The values other than estimators and arrays that a file may hold, by their stored names.

A name and its fields are part of the format: they never change, wherever the class moves.
"""

import datetime
import decimal
import importlib
import math
from collections.abc import Callable
from inspect import isfunction, signature
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy import stats
from sklearn import model_selection
from sklearn.utils.metadata_routing import MetadataRequest

from fastml import metrics
from fastml._api import params
from fastml._api.sparse import canonical_csr
from fastml._engines.forest import Bootstrap
from fastml._engines.matrix import to_scipy
from fastml._engines.moments import Moments
from fastml._engines.regression_statistics import Statistics
from fastml._engines.sgd_outputs import Iterate
from fastml._engines.svm_sources import KernelFunction
from fastml._engines.tree import Tree
from fastml._files.archive import NUMBER_DTYPE
from fastml._files.expected import (
    ANYTHING,
    FLAG,
    NONE,
    TEXT,
    Expected,
    Fields,
    allowed,
    choice,
    each,
    finite,
    floats,
    instance,
    integers,
    labels,
    size,
)
from fastml.hmm import ConvergenceMonitor

_ARRAY, _INT = instance(np.ndarray), instance(int, np.integer)
_MASK = _ARRAY & Expected(lambda mask, _: mask.dtype == bool, "of bool")  # a cast could take GBs
_METRICS = {name: getattr(metrics, name) for name in metrics.__all__}  # as for `oob_score`
_ROUTED_METHODS = (
    *("fit", "partial_fit", "predict", "predict_proba", "predict_log_proba"),
    *("decision_function", "score", "split", "transform", "inverse_transform"),
)
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
    *("RepeatedKFold", "RepeatedStratifiedKFold", "PredefinedSplit"),
    *("LeaveOneOut", "LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut"),
)


class Kind(NamedTuple):
    covers: Callable[[Any], bool]
    take_apart: Callable[[Any], tuple[Any, ...]]  # in the order of `fields`
    build: Callable[..., Any]  # from checked fields, in that order
    fields: Fields


def _is(*classes: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in classes


def _is_pandas(name: str) -> Callable[[Any], bool]:
    """By name, since pandas may not be installed."""
    return lambda value: any(
        cls.__name__ == name and cls.__module__.partition(".")[0] == "pandas"
        for cls in type(value).__mro__
    )


def _pandas(name: str) -> Callable[..., Any]:
    return lambda *fields: getattr(importlib.import_module("pandas"), name)(*fields)


def _record(cls: type, **fields: Any) -> Kind:
    """A dataclass or NamedTuple. Fields that it gains later must have defaults."""
    return Kind(
        _is(cls),
        lambda value: tuple(getattr(value, name) for name in fields),
        lambda *values: cls(**dict(zip(fields, values, strict=True))),
        fields,
    )


def _collection(cls: type) -> Kind:
    return Kind(_is(cls), lambda value: (list(value),), cls, {"items": each(ANYTHING)})


def _as_text(cls: type, parse: Callable[[str], Any]) -> Kind:
    return Kind(_is(cls), lambda value: (str(value),), parse, {"text": TEXT})


def _scalar_parts(value: Any) -> tuple[str, Any]:
    return value.dtype.str, (value.astype(np.int64) if value.dtype.kind in "mM" else value).item()


def _scalar(dtype: str, value: Any) -> Any:
    if not NUMBER_DTYPE.fullmatch(dtype):
        raise ValueError(f"a scalar has the dtype {dtype!r:.40}, which the format does not allow.")
    return np.array(value, dtype)[()]


def _objects(shape: list[int], items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _csr_parts(value: Any) -> tuple[Any, ...]:
    rows = to_scipy(canonical_csr(value, value.dtype, "to save"))
    return isinstance(value, sp.spmatrix), *rows.shape, rows.data, rows.indices, rows.indptr


def _csr(matrix: bool, n_rows: int, n_columns: int, *arrays: Any) -> Any:
    rows = (sp.csr_matrix if matrix else sp.csr_array)(arrays, (n_rows, n_columns))
    rows.check_format(full_check=True)
    if (np.diff(rows.indptr) < 0).any() or rows.nnz != len(arrays[0]):
        raise ValueError("a sparse matrix has row starts that do not divide its values.")
    return rows


def _is_mersenne_twister(value: Any) -> bool:
    return type(value) is np.random.RandomState and "MT19937" in str(value)


def _random_state(
    key: Any, position: int, has_gaussian: int, gaussian: float
) -> np.random.RandomState:
    random = np.random.RandomState(0)
    random.set_state(("MT19937", key, position, has_gaussian, gaussian))
    return random


def _metric_names(value: Any) -> tuple[str, ...]:
    return tuple(name for name, function in _METRICS.items() if function is value)[:1]


def _family(name: Any) -> Any:
    family = vars(stats).get(name)
    return family if isinstance(family, stats.rv_continuous | stats.rv_discrete) else None


def _is_distribution(value: Any) -> bool:
    family = getattr(value, "dist", None)
    return family is not None and type(_family(getattr(family, "name", None))) is type(family)


def _distribution(name: str, args: list[Any], names: list[str], values: list[Any]) -> Any:
    if _family(name) is None:
        raise ValueError(f"scipy.stats has no distribution {name!r:.40}.")
    return _family(name)(*args, **dict(zip(names, values, strict=True)))


def _request_parts(value: Any) -> tuple[Any, ...]:
    owner = value.owner if isinstance(value.owner, str) else type(value.owner).__name__
    return owner, [
        [method, name, alias]
        for method in _ROUTED_METHODS
        for name, alias in getattr(value, method).requests.items()
    ]


def _requests(owner: str, entries: list[Any]) -> Any:
    requests = MetadataRequest(owner)
    for method, name, alias in entries:
        if method not in _ROUTED_METHODS:
            raise ValueError("metadata is requested for an unknown method.")
        getattr(requests, method).add_request(param=name, alias=alias)
    return requests


def _splitter(cls: type) -> Kind:
    def take_apart(value: Any) -> tuple[Any, ...]:
        state = vars(value) | getattr(value, "cvargs", {})
        return list(names := signature(cls).parameters), [state[name] for name in names]

    setting = NONE | floats() | integers(None) | instance(np.random.RandomState)
    return Kind(
        _is(cls),
        take_apart,
        lambda names, values: cls(**dict(zip(names, values, strict=True))),
        {"names": each(TEXT), "values": each(setting)},
    )


_PYTHON = {
    "float": Kind(
        lambda value: type(value) is float and not math.isfinite(value),
        lambda value: (str(value),),
        float,
        {"text": choice("text", "nan", "inf", "-inf")},
    ),
    "tuple": _collection(tuple),
    "set": _collection(set),
    "dict": Kind(
        lambda value: isinstance(value, dict),
        lambda value: (list(value), list(value.values())),
        lambda keys, values: dict(zip(keys, values, strict=True)),
        {"keys": each(ANYTHING), "values": each(ANYTHING)},
    ),
    **{
        cls.__name__: Kind(
            _is(cls),
            lambda value: (value.start, value.stop, value.step),
            cls,
            dict.fromkeys(("start", "stop", "step"), NONE | _INT),
        )
        for cls in (range, slice)
    },
    "date": _as_text(datetime.date, datetime.date.fromisoformat),
    "datetime": _as_text(datetime.datetime, datetime.datetime.fromisoformat),
    "decimal": _as_text(decimal.Decimal, decimal.Decimal),
    "metric": Kind(
        lambda value: isfunction(value) and bool(_metric_names(value)),
        _metric_names,
        lambda name: _METRICS[name],
        {"name": TEXT},
    ),
}

_NUMPY_AND_SCIPY = {
    "scalar": Kind(
        lambda value: (
            isinstance(value, np.generic) and bool(NUMBER_DTYPE.fullmatch(value.dtype.str))
        ),
        _scalar_parts,
        _scalar,
        {"dtype": TEXT, "value": instance(int, float)},
    ),
    "masked": Kind(
        _is(np.ma.MaskedArray),
        lambda value: (value.filled(), np.ma.getmaskarray(value)),
        np.ma.MaskedArray,
        {"data": _ARRAY, "mask": _MASK},
    ),
    "objects": Kind(
        lambda value: isinstance(value, np.ndarray) and value.dtype == object,
        lambda value: (list(value.shape), list(value.flat)),
        _objects,
        {"shape": each(size()), "items": each(ANYTHING)},
    ),
    "csr": Kind(
        lambda value: sp.issparse(value) and value.ndim == 2,
        _csr_parts,
        _csr,
        {"matrix": FLAG, "rows": size(), "columns": size(), "data": floats(None)}
        | {"indices": integers(None), "indptr": integers(None)},
    ),
    "random_state": Kind(
        _is_mersenne_twister,
        lambda value: value.get_state()[1:],
        _random_state,
        # NumPy does not check the position.
        {"key": integers(624), "position": allowed(params.integer(0, 624))}
        | {"has_gaussian": size(), "gaussian": finite()},
    ),
    "distribution": Kind(
        _is_distribution,
        lambda value: (value.dist.name, [*value.args], [*value.kwds], [*value.kwds.values()]),
        _distribution,
        {"name": TEXT, "args": each(floats()), "names": each(TEXT), "values": each(floats())},
    ),
}

_PANDAS = {
    "pandas.Timestamp": Kind(
        _is_pandas("Timestamp"), lambda value: (str(value),), _pandas("Timestamp"), {"text": TEXT}
    ),
    "pandas.Interval": Kind(
        _is_pandas("Interval"),
        lambda value: (value.left, value.right, value.closed),
        _pandas("Interval"),
        dict.fromkeys(("left", "right"), floats() | instance(datetime.datetime)) | {"closed": TEXT},
    ),
    "pandas.Index": Kind(
        _is_pandas("Index"),
        lambda value: (value.to_numpy(),),
        _pandas("Index"),
        {"values": labels(None)},
    ),
    "pandas.Series": Kind(
        _is_pandas("Series"),
        lambda value: (value.to_numpy(), value.index.to_numpy()),
        _pandas("Series"),
        {"values": labels(None), "index": labels(None)},
    ),
    "pandas.DataFrame": Kind(
        _is_pandas("DataFrame"),
        lambda value: (value.to_numpy(), value.index.to_numpy(), value.columns.to_numpy()),
        _pandas("DataFrame"),
        {"values": floats("rows", "columns"), "index": labels("rows")}
        | {"columns": labels("columns")},
    ),
}

_SCIKIT_LEARN = {
    **{f"sklearn.{name}": _splitter(getattr(model_selection, name)) for name in _SPLITTERS},
    "sklearn.MetadataRequest": Kind(
        _is(MetadataRequest),
        _request_parts,
        _requests,
        {"owner": TEXT, "requests": each(each(TEXT | FLAG | NONE, 3))},
    ),
}

# The owner of a record checks that its sizes fit the model; see schema.py.
_RECORDS = {
    "Tree": _record(
        Tree,
        n_features=size("features"),
        n_classes=integers("outputs"),
        children_right=integers("nodes"),
        feature=integers("nodes"),
        flags=integers("nodes"),
        impurity=floats("nodes"),
        split_threshold=floats(None),
        split_value=NONE | floats(None, None),
        leaf_samples=integers("leaves"),
        leaf_weight=floats("leaves"),
        leaf_value=floats("leaves", "values"),
        subsets=integers(None, None),
    ),
    "Bootstrap": _record(
        Bootstrap, n_rows=size("rows"), n_draws=size(), cumulative=NONE | finite("rows")
    ),
    "Moments": _record(
        Moments,
        **dict.fromkeys(("weight", "origin", "offset", "squares"), _ARRAY),
        scatter=NONE | _ARRAY,
    ),
    "Statistics": _record(
        Statistics,
        **dict.fromkeys(("estimates", "unit_variances", "residual", "total", "root"), _ARRAY),
        n_rows=size(),
        rank=size(),
        intercept=FLAG,
        log_weights=floats(),
    ),
    "Iterate": _record(
        Iterate,
        **dict.fromkeys(("coef", "intercept"), _ARRAY),
        **dict.fromkeys(
            ("n_averaged", "mean_coef", "mean_intercept", "l1_due", "l1_paid"), NONE | _ARRAY
        ),
    ),
    "KernelFunction": _record(
        KernelFunction,
        name=choice("kernel", "linear", "poly", "rbf", "sigmoid", "precomputed"),
        gamma=allowed(params.real(0)),
        degree=size(),
        coef0=finite(),
    ),
    "ConvergenceMonitor": _record(
        ConvergenceMonitor,
        tol=floats(),
        n_iter=size(),
        verbose=FLAG | size(),
        history=floats(None),
        iter=size(),
    ),
}

KINDS: dict[str, Kind] = _RECORDS | _PYTHON | _NUMPY_AND_SCIPY | _PANDAS | _SCIKIT_LEARN
