"""The shared checks, on containers that the contract tests do not reach."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from fastml._api.inputs import check_matrix, check_weights
from fastml._api.seeds import as_random_state
from fastml._api.targets import check_labels, check_targets, class_weights, codes_in, encode_labels
from fastml._engines.matrix import to_scipy


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_contiguous_floats_are_read_in_place(dtype):
    X = np.ones((5, 3), dtype)
    csr = sp.csr_array(X)
    assert np.shares_memory(check_matrix(X), X) and X.flags.writeable
    assert np.shares_memory(check_matrix(X.T, keep_fortran=True), X)
    assert np.shares_memory(check_matrix(csr).data, csr.data)
    assert check_matrix(pd.DataFrame(X)).dtype == check_matrix(pl.DataFrame(X)).dtype == dtype


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"a": [True, False], "b": pd.array([2, 3], "Int8")}),
        pd.DataFrame({"a": [1.0, 0.0], "b": pd.Categorical([2, 3])}),
        pl.DataFrame({"a": [True, False], "b": [2, 3]}),
        np.array([[1, 2], [0, 3]], object),
        np.array([[1, 2], [0, 3]], np.float16),
        sp.lil_array([[1, 2], [0, 3]]),
    ],
)
def test_mixed_columns_become_float64(X):
    checked = check_matrix(X)
    assert checked.dtype == np.float64
    assert_array_equal(sp.csr_array(to_scipy(checked)).toarray(), [[1, 2], [0, 3]])


@pytest.mark.parametrize(
    "X",
    [
        [[1, 2], [None, 3]],
        [[1, 2], ["n/a", 3]],
        pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [2, 3]}),
        pd.DataFrame({"a": ["1", "one"], "b": [2, 3]}),
        pl.DataFrame({"a": [1, None], "b": [2, 3]}),
        np.ma.array([[1, 2], [0, 3]], mask=[[0, 0], [1, 0]]),
        np.asfortranarray([[1, 2], [-np.inf, 3]]),
    ],
)
def test_gaps_and_text_are_located(X):
    with pytest.raises(ValueError, match="row 1, column 0"):
        check_matrix(X, keep_fortran=True)


def test_huge_finite_values_are_not_mistaken_for_infinity():
    assert check_matrix(np.full((2, 2), 3e38, np.float32)).max() == np.float32(3e38)


def test_repeated_small_integer_entries_do_not_wrap():
    X = sp.coo_array((np.uint8([200, 200]), ([0, 0], [0, 0])))
    assert check_matrix(X).data == [400]


def test_a_stale_canonical_flag_is_not_trusted():
    X = sp.csr_array([[1.0, 2.0]])
    assert X.has_canonical_format
    X.indices[:] = [1, 0]
    assert_array_equal(check_matrix(X).data, [2, 1])


def test_too_many_columns_are_refused_before_any_allocation():
    with pytest.raises(ValueError, match="the limit is"):
        check_matrix(sp.csr_array((1, 2**40)))


@pytest.mark.parametrize(
    "labels",
    [[5, -3, 5, 0], [True, False], [2.0, 7.0], ["b", "a", "b"], [10**12, 3], np.uint8([255, 0, 7])],
)
def test_labels_are_encoded_as_numpy_would(labels):
    classes, codes = encode_labels(check_labels(labels, None))
    want_classes, want_codes = np.unique(labels, return_inverse=True)
    assert_array_equal(classes, want_classes, strict=True)
    assert_array_equal(codes, want_codes)


@pytest.mark.parametrize(
    "labels", [["a", None], ["a", np.nan], [1, np.nan], [1, 0.5], pd.Series(["a", None])]
)
def test_a_missing_or_fractional_label_is_located(labels):
    with pytest.raises(ValueError, match="row 1"):
        encode_labels(check_labels(labels, 2))


def test_unknown_labels_and_bad_targets_are_named():
    with pytest.raises(ValueError, match="'c' at row 1"):
        codes_in(np.array(["a", "b"]), np.array(["b", "c"]))
    with pytest.raises(ValueError, match="y contains NaN at row 1"):
        check_targets([0, np.nan], 2)


def test_a_seed_gives_numpys_stream_and_pickles():
    random = pickle.loads(pickle.dumps(as_random_state(7)))
    assert_array_equal(random.normal(size=700), np.random.RandomState(7).normal(size=700))


def test_balanced_class_weights_count_sample_weight():
    weights = check_weights([1, 2, 1, 0], 4)
    factors = class_weights("balanced", np.arange(3), np.array([0, 0, 1, 2]), weights)
    assert_array_equal(factors, [2 / 3, 2, 0])


@pytest.mark.parametrize("rows", [3, 100_000])
@pytest.mark.parametrize("keep_fortran", [False, True])
def test_frames_of_mixed_columns_keep_every_value(rows, keep_fortran):
    count = np.arange(rows)
    columns = {
        "a": count / 7,
        "b": count - 2**40,
        "c": count % 3 == 0,
        "d": np.uint64(count),
    }
    want = np.column_stack([column.astype(float) for column in columns.values()])
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns)):
        assert_array_equal(check_matrix(frame, keep_fortran=keep_fortran), want)


def test_polars_gaps_become_nan():
    frame = pl.DataFrame({"a": [1, None], "b": [None, True], "c": [0.5, None]})
    assert_array_equal(check_matrix(frame, allow_nan=True), [[1, np.nan, 0.5], [np.nan, 1, np.nan]])


def test_a_long_frame_on_row_major_memory_is_read_in_place():
    X = np.ones((100_000, 2))
    assert np.shares_memory(check_matrix(pd.DataFrame(X, copy=False)), X)


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_a_series_is_a_target_but_no_matrix(series):
    assert_array_equal(check_targets(series([3, 4]), 2), [3.0, 4.0])
    with pytest.raises(ValueError, match="NaN at row 1"):
        check_targets(series([True, None]), 2)
    with pytest.raises(ValueError, match=r"2D array|2-dimensional"):
        check_matrix(series([3, 4]))
