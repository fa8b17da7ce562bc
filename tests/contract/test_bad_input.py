"""Nothing unchecked reaches a kernel, and the message names the cause."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from tests.contract.subject import for_subjects

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@for_subjects()
def test_a_bad_value_is_named_by_row_and_column(subject):
    X, y = subject.dataset()
    model, column = subject.new().fit(X, y), X.shape[1] - 1
    containers = [np.asarray, sp.csr_array] if subject.tags.input_tags.sparse else [np.asarray]
    for value in [np.inf] if subject.tags.input_tags.allow_nan else [np.inf, np.nan]:
        bad = X.copy()
        bad[7, column] = value
        for container in containers:
            with pytest.raises(ValueError, match=f"X .* row 7, column {column}"):
                subject.new().fit(container(bad), y)
            with pytest.raises(ValueError, match=f"X .* row 7, column {column}"):
                subject.output(model, container(bad))


@for_subjects(lambda subject: subject.weighted)
def test_bad_weights_are_refused(subject):
    X, y = subject.dataset()
    for weights in (np.ones(len(X) - 1), np.r_[np.nan, y[1:] * 0 + 1], np.r_[-1, y[1:] * 0 + 1]):
        with pytest.raises(ValueError, match="sample_weight"):
            subject.new().fit(X, y, sample_weight=weights)


@for_subjects(lambda subject: subject.tags.input_tags.sparse)
def test_malformed_csr_is_refused(subject):
    X, y = subject.dataset()
    model = subject.new().fit(X, y)
    for array, value in (("indices", 10**6), ("indices", -1), ("indptr", 10**6)):
        broken = sp.csr_array(X)
        getattr(broken, array)[5] = value
        with pytest.raises(ValueError, match="malformed"):
            subject.new().fit(broken, y)
        with pytest.raises(ValueError, match="malformed"):
            subject.output(model, broken)


@for_subjects()
def test_a_fitted_array_of_the_wrong_shape_is_refused_or_unused(subject):
    X, y = subject.dataset()
    model = subject.new().fit(X, y)
    want = subject.output(model, X)
    for name, value in vars(model).items():
        if name.endswith("_") and isinstance(value, np.ndarray) and value.ndim > 1:
            edited = copy.copy(model)
            setattr(edited, name, value[..., :-1])
            try:
                got = subject.output(edited, X)
            except ValueError:
                continue
            assert_array_equal(got, want, err_msg=name)
