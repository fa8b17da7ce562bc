"""Data as users hold it gives the result of clean data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

from tests.contract.subject import for_subjects

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@for_subjects(lambda subject: subject.weighted)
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


@for_subjects()
def test_small_integers_do_not_wrap_around(subject):
    X, y = subject.dataset()
    X = X if subject.tags.input_tags.categorical else np.round(X * (255 / X.max()))
    given = {"X": X, "y": np.round((y - y.min()) * (255 / np.ptp(y)))}
    if subject.weighted:
        given["sample_weight"] = np.resize([200.0, 100, 1, 7], len(X))
    small = {name: value.astype(np.uint8) for name, value in given.items()}
    want, got = subject.new().fit(**given), subject.new().fit(**small)
    subject.assert_close(subject.output(got, small["X"]), subject.output(want, X))
    if hasattr(want, "score"):
        subject.assert_close(got.score(small["X"], small["y"]), want.score(X, given["y"]))


@for_subjects()
def test_nothing_needs_to_be_writable(subject):
    X, y = subject.dataset()
    extra = {"sample_weight": np.resize([1.0, 2, 0, 1], len(X))} if subject.weighted else {}
    for matrix in [X, sp.csr_array(X)] if subject.tags.input_tags.sparse else [X]:
        want = subject.result(matrix, y, **extra)
        buffers = (matrix.data, matrix.indices, matrix.indptr) if sp.issparse(matrix) else (X,)
        for array in (*buffers, y, *extra.values()):
            array.flags.writeable = False
        assert_array_equal(subject.result(matrix, y, **extra), want)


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
