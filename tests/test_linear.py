import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastml._api.linear import LinearClassifier, LinearRegressor, Sparsifiable

CONTAINERS = [np.ascontiguousarray, np.asfortranarray, sp.csr_array]


class Classifier(LinearClassifier, Sparsifiable):
    pass


class Regressor(LinearRegressor, Sparsifiable):
    pass


def problem(n_rows, n_outputs, kind=Classifier):
    random, model = np.random.default_rng(0), kind()
    model.coef_, model.intercept_ = random.normal(size=(n_outputs, 21)), random.random(n_outputs)
    model.coef_[:, 4] = 0
    model.classes_, model.n_features_in_ = np.arange(max(n_outputs, 2)) + 10, 21
    return model, random.normal(size=(n_rows, 21))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_outputs", [1, 3, 11, 70])
@pytest.mark.parametrize("n_rows", [1, 5, 20_003])
def test_scores_and_classes(n_rows, n_outputs, container):
    model, X = problem(n_rows, n_outputs)
    scores = X @ model.coef_.T + model.intercept_
    picks = scores.argmax(axis=1) if n_outputs > 1 else scores[:, 0] > 0
    for _ in ("dense", "sparsified"):
        found = model.decision_function(container(X))
        assert_allclose(found, scores if n_outputs > 1 else scores[:, 0], atol=1e-12)
        assert_array_equal(model.predict(container(X)), picks + 10)
        model.sparsify()


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_outputs", [1, 3, 70])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_value_is_found_under_a_zero_coefficient(bad, n_outputs, container):
    model, X = problem(100, n_outputs)
    X[99, 4] = bad
    for _ in ("dense", "sparsified"):
        with pytest.raises(ValueError, match="row 99, column 4"):
            model.predict(container(X))
        model.sparsify()


def test_float64_coefficients_are_never_cast_down():
    model, X = problem(100, 3)
    X = X.astype(np.float32)
    assert_allclose(model.decision_function(X), X @ model.coef_.T + model.intercept_, atol=1e-12)


def test_regressor_keeps_the_shape_of_its_coefficients():
    model, X = problem(9, 1, Regressor)
    assert model.predict(X).shape == (9, 1)
    model.coef_, model.intercept_ = model.coef_[0], 2.0
    assert_allclose(model.predict(X), X @ model.coef_ + 2)
    assert_allclose(model.sparsify().predict(X), X @ model.densify().coef_ + 2)


@pytest.mark.parametrize("name", ["coef_", "intercept_", "classes_"])
def test_attribute_of_the_wrong_shape_is_refused(name):
    model, X = problem(9, 3)
    setattr(model, name, getattr(model, name)[..., :2])
    with pytest.raises(ValueError, match=name):
        model.predict(X)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_sparse_rows_may_be_unsorted_but_not_out_of_range(n_outputs):
    model, _ = problem(1, n_outputs, Regressor)
    X = sp.csr_array((np.arange(300.0), np.tile([20, 3, 20], 100), range(0, 301, 3)), (100, 21))
    assert_allclose(model.predict(X), X.toarray() @ model.coef_.T + model.intercept_)
    for index in (-1, 21):
        X.indices[7] = index
        with pytest.raises(ValueError, match="malformed"):
            model.predict(X)
