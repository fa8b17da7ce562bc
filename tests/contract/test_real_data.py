"""Data as users hold it gives the result of clean data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from tests.contract.subject import for_subjects

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@for_subjects(lambda subject: subject.shift_invariant)
def test_a_large_offset_costs_no_accuracy(subject):
    X, y = subject.dataset()
    subject.assert_close(subject.result(X + 1.7e9, y), subject.result(X, y), 1e-5)


@for_subjects(lambda subject: has_fit_parameter(subject.estimator, "sample_weight"))
def test_zero_weight_is_a_dropped_row(subject):
    X, y = subject.dataset()
    weights = np.random.default_rng(0).integers(0, 3, len(X)).astype(float)
    kept = weights > 0
    spoilt = np.where(kept[:, None], X, X[::-1])
    weighted = subject.new().fit(spoilt, y, sample_weight=weights)
    dropped = subject.new().fit(X[kept], y[kept], sample_weight=weights[kept])
    subject.assert_close(subject.output(weighted, X), subject.output(dropped, X))


@for_subjects(lambda subject: subject.incremental)
def test_batches_equal_one_fit(subject):
    X, y = subject.dataset()
    model = subject.new()
    extra = {"classes": np.unique(y)} if is_classifier(model) else {}
    for rows in np.split(np.arange(len(X)), [40, 41, 100]):
        model.partial_fit(X[rows], y[rows], **extra)
    subject.assert_close(subject.output(model, X), subject.result(X, y))


def dense_containers(X, folder):
    names = [f"x{column}" for column in range(X.shape[1])]
    X.tofile(folder / "X")
    return {
        "integers": X.astype(np.int64),
        "lists": X.tolist(),
        "fortran": np.asfortranarray(X),
        "strided": np.repeat(X, 2, axis=1)[:, ::2],
        "big-endian": X.astype(">f8"),
        "memory map": np.memmap(folder / "X", X.dtype, "r", shape=X.shape),
        "pandas": pd.DataFrame(X, columns=names),
        "nullable": pd.DataFrame(X, columns=names).convert_dtypes(),
        "polars": pl.DataFrame(X, schema=names, orient="row"),
    }


@for_subjects()
def test_dense_containers_give_one_result(subject, tmp_path):
    X, y = subject.dataset()
    original, want = X.copy(), subject.result(X, y)
    for container in dense_containers(X, tmp_path).values():
        subject.assert_close(subject.result(container, y), want)
    for target in (y.tolist(), pd.Series(y), pl.Series(y)):
        subject.assert_close(subject.result(X, target), want)
    assert_array_equal(X, original)


@for_subjects()
def test_float32_gives_the_same_model(subject):
    X, y = subject.dataset()
    subject.assert_close(subject.result(X.astype(np.float32), y), subject.result(X, y), 1e-3)


@for_subjects(lambda subject: is_classifier(subject.estimator))
def test_string_labels_come_back(subject):
    X, y = subject.dataset()
    names = np.array([f"class {code}" for code in range(y.max() + 1)])
    want = names[subject.new().fit(X, y).predict(X)]
    for labels in (names[y], pd.Series(names[y], dtype="category"), pl.Series(names[y])):
        assert_array_equal(subject.new().fit(X, labels).predict(X), want)


def sparse_containers(X):
    csr = sp.csr_array(X)
    wide = csr.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    flipped = sp.csr_array(X[:, ::-1])
    return {
        "csr_matrix": sp.csr_matrix(X),
        "csc": csr.tocsc(),
        "coo": csr.tocoo(),
        "64-bit": wide,
        "unsorted": sp.csr_array((flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr)),
        "repeated": sp.csr_array(((csr.data / 2).repeat(2), csr.indices.repeat(2), 2 * csr.indptr)),
    }


@for_subjects(lambda subject: subject.tags.input_tags.sparse)
def test_sparse_storage_is_irrelevant(subject):
    X, y = subject.dataset()
    want = subject.result(sp.csr_array(X), y)
    for name, container in sparse_containers(X).items():
        stored = container.data.copy()
        subject.assert_close(subject.result(container, y), want)
        assert_array_equal(container.data, stored, err_msg=name)
