import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction import text as peer

from fastml.feature_extraction.text import TfidfTransformer
from fastml.reference.tfidf import tfidf

pytestmark = pytest.mark.xdist_group("test_neighbors")


@given(
    arrays(int, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 3)),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, 1, 2]),
)
def test_weights_are_the_twins_and_the_peers(counts, smooth, sublinear, norm):
    options = {"smooth_idf": smooth, "sublinear_tf": sublinear, "norm": norm and f"l{norm}"}
    with np.errstate(divide="ignore"):
        got = TfidfTransformer(**options).fit_transform(counts)
        want = peer.TfidfTransformer(**options).fit_transform(counts)
    assert type(got) is type(want)
    assert_allclose(got.toarray(), want.toarray())
    assert_allclose(got.toarray(), tfidf(counts, smooth, sublinear, norm))


def test_a_stored_zero_is_no_occurrence():
    stored = sp.csr_array(([2.0, 0.0, 1.0, 3.0], [0, 1, 0, 1], [0, 2, 4]))
    model = TfidfTransformer(sublinear_tf=True)
    want = model.fit_transform(stored.toarray()).toarray()
    assert_array_equal(model.fit_transform(stored).toarray(), want)


def test_idf_may_be_set_by_hand_and_goes_with_use_idf():
    model = TfidfTransformer(norm=None)
    model.idf_ = np.array([2.0, 3.0])
    assert model.transform([[1, 1]]).toarray().tolist() == [[2, 3]]
    assert model.set_params(use_idf=False).fit_transform([[1, 1]]).toarray().tolist() == [[1, 1]]


def test_an_unseen_term_without_smoothing_is_refused():
    with np.errstate(divide="ignore"):
        model = TfidfTransformer(smooth_idf=False).fit([[1, 0]])
    with pytest.raises(ValueError, match=r"unseen term.*row 0, column 1"):
        model.transform([[1, 1]])


def test_large_and_fractional_counts_in_many_blocks(small_blocks):
    X = np.random.default_rng(0).choice([0, 0, 0.5, 2, 255, 256, 1e6], (300, 9))
    X[[0, 150, -1]] = 0
    ours, theirs = (cls(sublinear_tf=True) for cls in (TfidfTransformer, peer.TfidfTransformer))
    got = ours.fit_transform(X)
    assert got.nnz == np.count_nonzero(X)
    assert_allclose(got.toarray(), theirs.fit_transform(X).toarray())
