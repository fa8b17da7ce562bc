import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

from fastml import ensemble
from fastml._engines import tree_predictor
from fastml._engines.tree_predictor import Predictor
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor


def table(n, seed, n_categories=7):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(n, 2)), rng.permutation(n) % n_categories]
    y = 3 * X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2] % 2 + rng.normal(size=n)
    X[rng.random(n) < 0.1, 1:] = np.nan
    return X, y


@pytest.fixture
def methods(monkeypatch):
    """Whether each batch was given to the vectors."""
    chosen, choose = [], Predictor._layout_for

    def spy(self, n_rows):
        chosen.append((layout := choose(self, n_rows)) is not None)
        return layout

    monkeypatch.setattr(Predictor, "_layout_for", spy)
    return chosen


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (ensemble.RandomForestClassifier(60, max_depth=4), "predict_proba"),
        (ensemble.RandomForestClassifier(20, max_depth=4, categorical_features=[2]), "apply"),
        (ensemble.ExtraTreesRegressor(80, max_depth=5), "predict"),  # over 255 thresholds
        (ensemble.AdaBoostClassifier(), "decision_function"),
        (ensemble.AdaBoostRegressor(), "predict"),
    ],
)
def test_small_trees_of_any_model_get_vectors_and_the_bits_of_the_walk(
    model, method, order, methods
):
    (X, y), rows = table(600, 0), np.asarray(table(6000, 1)[0], order=order)
    model.set_params(random_state=0).fit(X, np.digitize(y, [-1, 1]) if is_classifier(model) else y)
    methods.clear()
    batch = getattr(model, method)(rows)
    assert methods == [True]
    one_by_one = [getattr(model, method)(row[None])[0] for row in rows[::40]]
    assert_array_equal(batch[::40], one_by_one)
    rows[17, 0] = np.inf
    with pytest.raises(ValueError, match="infinity at row 17, column 0"):
        getattr(model, method)(rows)


def test_large_trees_and_small_batches_are_walked(methods):
    X, y = table(3000, 0)
    ensemble.RandomForestRegressor(3).fit(X, y).predict(X)
    ensemble.RandomForestRegressor(3, max_depth=2).fit(X, y).predict(X[:50])
    assert methods == [False, False]


def test_the_last_of_256_categories_is_not_taken_for_missing(monkeypatch):
    monkeypatch.setattr(tree_predictor, "_LEAST_SAVING", -np.inf)
    X, y = table(3000, 0, 256)
    model = ensemble.RandomForestRegressor(9, max_depth=3, categorical_features=[2])
    model.fit(X, y + 9 * (X[:, 2] == 255))
    assert_array_equal(model.predict(X)[X[:, 2] == 255][0], model.predict(X[X[:, 2] == 255][:1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", [np.asfortranarray, sp.csr_array])
def test_one_tree_reads_any_layout(layout, dtype):
    X, y = table(2500, 0)
    X = np.nan_to_num(X).astype(dtype)
    assert_array_equal(DecisionTreeRegressor().fit(X, y).predict(layout(X)), y)


def test_infinity_is_found_in_a_late_column_major_block():
    X, y = table(2500, 0)
    model, X = DecisionTreeClassifier().fit(np.nan_to_num(X), y > 0), np.nan_to_num(X).T.copy().T
    X[2400, 2] = -np.inf
    with pytest.raises(ValueError, match="infinity at row 2400, column 2"):
        model.predict(X)
