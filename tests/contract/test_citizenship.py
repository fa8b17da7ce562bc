"""Reproducible, safe beside other work, made of plain state, and checked by a twin."""

import ast
import dataclasses
import importlib
import multiprocessing
import numbers
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

import fastml
from tests.contract.subject import for_subjects

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STANDARD_LIBRARY_ONLY = {"sgd", "smo", "split_search", "kmeans", "adaboost"}


@for_subjects()
def test_same_bits_at_any_thread_count(subject, small_blocks):
    X, y = subject.dataset()
    X = X if subject.tags.input_tags.categorical else X * 1.1  # so that sums must round
    with fastml.config_context(n_threads=1):
        want = subject.result(X, y)
    with fastml.config_context(n_threads=3):
        assert_array_equal(subject.result(X, y), want)


@for_subjects()
def test_concurrent_fits_do_not_mix(subject, small_blocks):
    X, y = subject.dataset()
    want = subject.result(X, y)
    with ThreadPoolExecutor(3) as threads:
        for got in threads.map(lambda _: subject.result(X, y), range(3)):
            assert_array_equal(got, want)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@for_subjects()
def test_fit_after_fork(subject, small_blocks):
    X, y = subject.dataset()
    with fastml.config_context(n_threads=2):
        want = subject.result(X, y)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: assert_array_equal(subject.result(X, y), want), daemon=True
        )
        child.start()
    child.join(120)
    assert child.exitcode == 0


@for_subjects()
def test_an_interrupted_fit_changes_nothing(subject):
    X, y = subject.dataset()
    model = subject.new().fit(X, y)
    before = pickle.dumps(model)
    body = getattr(type(model).fit, "__wrapped__", type(model).fit).__code__

    def interrupt_at_the_last_moment(frame, event, _):
        if event == "return" and frame.f_code is body:
            raise KeyboardInterrupt

    sys.setprofile(interrupt_at_the_last_moment)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[::2], y[::2])
    finally:
        sys.setprofile(None)
    assert pickle.dumps(model) == before


def is_plain(value):
    if isinstance(value, np.ndarray):
        return value.dtype != object or all(map(is_plain, value.flat))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, dict):
        return is_plain(list(value.items()))
    if isinstance(value, BaseEstimator) or dataclasses.is_dataclass(value):
        return is_plain(vars(value))
    leaves = numbers.Number | np.generic | str | slice | np.random.RandomState | None
    return isinstance(value, leaves) or sp.issparse(value)


@for_subjects()
def test_state_is_plain_and_pickles(subject):
    X, y = subject.dataset()
    model = subject.new().fit(X, y)
    want = subject.output(model, X)
    assert [name for name, value in vars(model).items() if not is_plain(value)] == []
    assert_array_equal(subject.output(pickle.loads(pickle.dumps(model)), X), want)


@for_subjects()
def test_has_a_reference_twin(subject):
    twin = importlib.import_module(f"fastml.reference.{subject.reference}")
    imported = {
        (node.module if isinstance(node, ast.ImportFrom) else node.names[0].name).split(".")[0]
        for node in ast.walk(ast.parse(Path(twin.__file__).read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    allowed = {"fastml"} if subject.reference in STANDARD_LIBRARY_ONLY else {"fastml", "numpy"}
    assert imported - sys.stdlib_module_names <= allowed
