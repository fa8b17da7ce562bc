import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytest import approx

from fastml import information as info
from fastml.reference import information as twin

pytestmark = pytest.mark.xdist_group("test_neighbors")
pairs = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=30)


def test_known_values():
    assert info.entropy([1 / 2, 1 / 4, 1 / 8, 1 / 8, 0], unit="bits") == approx(1.75)
    assert info.self_information(0.25, unit="bits") == 2
    assert info.kl_divergence([0.5, 0.5], [1, 0]) == math.inf
    assert info.gain_ratio([[1, 3]]) == 0
    assert_allclose(
        info.self_information(list("aaab"), from_samples=True), -np.log([0.75] * 3 + [0.25])
    )


@given(pairs)
def test_samples_tables_and_weights_agree_with_the_twin(observed):
    x, y = zip(*observed, strict=True)
    table = np.histogram2d(x, y, [range(5), range(6)])[0]
    rows, columns = np.indices(table.shape).reshape(2, -1)
    gain = twin.mutual_information(x, y)
    for function, want in {
        info.joint_entropy: twin.sample_entropy(x, y),
        info.conditional_entropy: twin.conditional_entropy(x, y),
        info.information_gain: gain,
        info.gain_ratio: gain / (twin.sample_entropy(x) or 1),
    }.items():
        want = approx(want, abs=1e-12)
        assert function(x, list(map(str, y)), from_samples=True) == want
        assert function(table / table.sum()) == want
        assert function(rows, columns, from_samples=True, sample_weight=table.ravel()) == want
    assert info.entropy(observed, from_samples=True) == approx(twin.sample_entropy(x, y))
    shares = twin.frequencies(x).values()
    assert info.gini_impurity(x, from_samples=True) == approx(twin.gini_impurity(shares))


@given(pairs)
def test_cross_entropy_is_entropy_plus_divergence(observed):
    x, y = zip(*observed, strict=True)
    p, q = (np.bincount(samples, minlength=5) / len(samples) for samples in (x, y))
    want = approx(twin.cross_entropy(p, q), abs=1e-12)
    assert info.cross_entropy(p, q) == want
    assert info.cross_entropy(x, y + y, from_samples=True) == want
    assert info.entropy(p) + info.kl_divergence(p, q) == want


def test_differential_entropies():
    covariance = np.array([[4.0, 1], [1, 1]])
    want = scipy.stats.multivariate_normal(cov=covariance).entropy()
    units = np.array([1e9, 1e-9])
    assert info.gaussian_entropy(covariance * units * units[:, None]) == approx(want)
    assert info.gaussian_entropy([[1, 2], [2, 4]]) == -math.inf
    X = np.random.default_rng(0).multivariate_normal([1e3, 0], covariance, 5000)
    assert info.gaussian_entropy(X * units, from_samples=True) == approx(want, abs=0.03)
    assert info.differential_entropy(X * units) == approx(want, abs=0.05)
    scaled = X[:60] / X[:60].std(0)
    assert info.differential_entropy(scaled) == approx(twin.differential_entropy(scaled, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: info.entropy([1, -1]), "Negative values"),
        (lambda: info.entropy([0, 0]), "no distribution"),
        (lambda: info.entropy([1], unit="bans"), "'unit' parameter"),
        (lambda: info.entropy([1], sample_weight=[1]), "needs from_samples"),
        (lambda: info.entropy(["a", None], from_samples=True), "None at row 1"),
        (lambda: info.self_information(2), "Not a probability"),
        (lambda: info.kl_divergence([1], [1, 1]), "shape"),
        (lambda: info.mutual_information([0, 1], [0, 1]), "from_samples=True"),
        (lambda: info.gaussian_entropy([[1, 2], [2, 1]]), "semi-definite"),
        (lambda: info.differential_entropy([0, 0, 0, 0, 1]), "not continuous"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("measure", [info.kl_divergence, info.cross_entropy])
def test_pandas_tables_are_matched_by_label(measure):
    p, q = pd.Series(list("aaab")), pd.Series(list("abbbcc"))
    assert measure(p.value_counts(), q.value_counts()) == approx(measure(p, q, from_samples=True))
    table = pd.DataFrame([[1, 2], [3, 4]])
    assert measure(table, table.iloc[::-1, ::-1]) == measure(table, table)
    with pytest.raises(ValueError, match="share no label"):
        measure(p.value_counts(), pd.Series([3, 1]))
