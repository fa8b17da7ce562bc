"""Times one library on the cells that standard input lists, and prints a JSON line for each."""

import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from inspect import signature
from json import dumps
from typing import Any

import numpy as np

from benchmarks.datasets import Data
from benchmarks.memory import traced
from benchmarks.sweep import data as generated
from benchmarks.sweep.case import LARGE, ONE_ROW, SMALL, USUAL, Case, Variant, find, groups, resolve
from benchmarks.workload import load

QUERIES = (
    "predict", "predict_proba", "decision_function", "transform", "score_samples", "kneighbors",
    "score",
)  # fmt: skip
# These add little to a query but their own last step, so they are timed on plain arrays only.
RARER_QUERIES = ("predict_log_proba", "apply", "decision_path", "inverse_transform", "decode")
SECONDS_OF_REPEATS = 0.03
LONG_ENOUGH_ALONE = 0.15

Cell = tuple[str, str, Callable[[], Any]]  # variant, method, call


def dataset(case: Case, variant: Variant) -> Data:
    features, sparse = case.features * variant.widening, variant.container == "CSR"
    return generated.generate(case.task, variant.rows, features, variant.classes, sparse)


def configured(case: Case, variant: Variant, library: str, all_cores: bool) -> Callable[..., Any]:
    """The library's class or function, with its parameters bound."""
    if library in case.others:
        path, params = case.others[library]
        target = load(path)
    else:
        target, params = find(library, case.path), resolve(case.params, library)
    params = params | resolve(variant.params, library)
    if "random_state" in signature(target).parameters:
        params = {"random_state": 0} | params
    if case.parallel and library != "fastml" and all_cores:
        params["n_jobs"] = os.cpu_count()
    return partial(target, **params)


def _weights(variant: Variant, rows: int) -> dict[str, Any]:
    return {"sample_weight": generated.weights(rows)} if variant.weighted else {}


def _function_cells(case: Case, variant: Variant, library: str) -> Iterator[Cell]:
    given = resolve(case.arguments(dataset(case, variant)), library)
    given = [generated.contain(argument, variant.container) for argument in given]
    call = configured(case, variant, library, all_cores=variant.name != SMALL)
    yield variant.name, "call", partial(call, *given, **_weights(variant, variant.rows))


def _estimator_cells(case: Case, variant: Variant, library: str) -> Iterator[Cell]:
    data = dataset(case, variant)
    X, X_test = (generated.contain(X, variant.container) for X in (data.X, data.X_test))
    sequence = case.task in ("sequence", "symbols")
    y, y_test = (None, None) if sequence else (data.y, data.y_test)
    new, extra = (
        configured(case, variant, library, all_cores=variant.name != SMALL),
        _weights(variant, variant.rows),
    )
    model: Any = None

    def fit() -> None:
        nonlocal model
        model = new().fit(X, y, **extra)
        if case.indexes:
            next(getattr(model, name) for name in QUERIES if hasattr(model, name))(X_test[:1])

    yield variant.name, "fit", fit
    if model is None:
        return
    plain = variant.name in (SMALL, USUAL)
    if plain and hasattr(model, "partial_fit"):
        labels = {"classes": np.unique(y)} if hasattr(model, "classes_") else {}
        yield variant.name, "partial_fit", lambda: new().partial_fit(X, y, **labels)
    methods = [name for name in QUERIES + RARER_QUERIES * plain if hasattr(model, name)]
    inputs = {name: X_test for name in methods}
    if "inverse_transform" in inputs:
        inputs["inverse_transform"] = model.transform(X_test)
    for name, rows in inputs.items():
        targets = (y_test,) if name == "score" else ()
        yield variant.name, name, partial(getattr(model, name), rows, *targets)
    if variant.name == USUAL:
        if case.parallel:
            model.n_jobs = None
        inputs.pop("score", None)
        for name, rows in inputs.items():
            yield ONE_ROW, name, partial(getattr(model, name), rows[:1])


def _time(call: Callable[[], Any]) -> dict[str, float]:
    """The best of the calls that fit into a short while, and what a score came to."""
    times: list[float] = []
    while sum(times) < (LONG_ENOUGH_ALONE if len(times) < 3 else SECONDS_OF_REPEATS):
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    value = {"value": float(f"{result:.5g}")} if isinstance(result, float | np.floating) else {}
    return {"seconds": float(f"{min(times):.3g}")} | value


def records(case: Case, variant: Variant, library: str) -> Iterator[dict[str, Any]]:
    cells = _function_cells if case.arguments else _estimator_cells
    for name, method, call in cells(case, variant, library):
        place = {"case": case.name, "variant": name, "method": method}
        if library != "fastml":
            with suppress(Exception):  # a peer need not take every input
                yield place | _time(call)
            continue
        call()  # compiles
        record = place | _time(call)
        if name in (USUAL, LARGE) and method in ("fit", "call"):
            record["mib"] = round(traced(call)[2] or 0, 1)
        yield record


def main() -> None:
    library, group, chosen = pickle.load(sys.stdin.buffer)
    warnings.simplefilter("ignore")
    results, sys.stdout = sys.stdout, sys.stderr  # some peers print
    for case in groups()[group]:
        for variant in chosen.get(case.name, ()):
            # A peer under other names would ignore the options.
            if library in case.libraries and not (variant.params and library in case.others):
                for record in records(case, variant, library):
                    print("record", dumps(record), file=results, flush=True)


if __name__ == "__main__":
    main()
