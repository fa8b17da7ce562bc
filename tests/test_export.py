"""Exported models predict as the originals do, in scikit-learn and in the tools built on it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.linear_model
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fastml
from fastml import ensemble, linear_model, svm, tree
from fastml._export import _peers
from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.naive_bayes import GaussianNB
from fastml.preprocessing import PolynomialFeatures, StandardScaler
from tests.contract.subject import OUTPUTS, for_subjects

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def data(model, n_classes=3, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5)).astype(dtype)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=300) / 3
    cuts = np.quantile(signal, np.arange(1, n_classes) / n_classes)
    y = signal if is_regressor(model) else np.digitize(signal, cuts)
    return X[:200], y[:200], X[200:]


def assert_equivalent(model, X):
    exported = pickle.loads(pickle.dumps(fastml.to_sklearn(model)))
    assert b"fastml" not in pickle.dumps(exported)
    for method in (name for name in OUTPUTS if hasattr(model, name)):
        want, got = (getattr(each, method)(X) for each in (model, exported))
        want, got = (each.toarray() if sp.issparse(each) else each for each in (want, got))
        assert np.shape(got) == np.shape(want), method
        if np.asarray(want).dtype.kind == "f":
            assert_allclose(got, want, rtol=1e-7, atol=1e-8, err_msg=method)
        else:
            assert_array_equal(got, want, err_msg=method)
    return exported


@for_subjects(lambda subject: type(subject.estimator) in _peers())
def test_every_exportable_class(subject):
    X, y = subject.dataset()
    model = subject.new().fit(X, y)
    exported = assert_equivalent(model, X + 0.25)
    assert type(exported).__name__ == type(model).__name__
    for name, value in vars(exported).items():
        if isinstance(value, np.ndarray) and hasattr(model, name):
            assert not np.shares_memory(value, getattr(model, name)), name
    clone(exported).fit(X, y)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        svm.SVC(kernel="poly", degree=2, coef0=1),
        svm.SVC(kernel="linear", decision_function_shape="ovo"),
        svm.SVC(kernel="sigmoid", break_ties=True),
        svm.LinearSVC(fit_intercept=False),
        linear_model.LogisticRegression(),
        linear_model.SGDClassifier(loss="softmax", random_state=0),
        linear_model.SGDClassifier(loss="log_loss", alpha=0.01, average=True, random_state=0),
        linear_model.SGDClassifier(loss="modified_huber", random_state=0),
        ensemble.RandomForestClassifier(5, criterion="gain_ratio", random_state=0),
        ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), n_estimators=5),
        make_pipeline(
            StandardScaler(),
            "passthrough",
            PolynomialFeatures((2, 2)),
            make_pipeline(PCA(4, whiten=True), sklearn.preprocessing.MinMaxScaler()),
            svm.SVC(),
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_classifiers_on_frames_and_string_labels(model, n_classes):
    X, y, new = data(model, n_classes)
    X, new = (pd.DataFrame(rows, columns=list("abcde")) for rows in (X, new))
    assert_equivalent(clone(model).fit(X, np.array(list("zyxw"))[y]), new)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("model", [svm.SVC(), svm.SVR(), svm.OneClassSVM()], ids=repr)
def test_sparse_and_precomputed_svms(model, n_classes):
    X, y, new = data(model, n_classes)
    assert_equivalent(clone(model).fit(sp.csr_array(X * (X > 0)), y), sp.csr_array(new))
    assert_equivalent(clone(model).set_params(kernel="precomputed").fit(X @ X.T, y), new @ X.T)


def test_an_svm_without_support_vectors():
    X, y, new = data(svm.SVR())
    assert_equivalent(svm.SVR(epsilon=100).fit(X, y), new)


def test_trees_with_gaps_and_several_outputs():
    X, y, new = data(GaussianNB())
    X[y == 1, 3] = X[::7, 0] = new[::3, 3] = new[::4, 0] = new[::5, 1] = np.nan
    for model in (ensemble.RandomForestClassifier(5), ensemble.ExtraTreesRegressor(5)):
        model.set_params(random_state=0).fit(X, np.c_[y, y[::-1]])
        exported = assert_equivalent(model, new)
        assert_array_equal(exported.apply(new), model.apply(new))
        assert_allclose(exported.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (svm.SVC(kernel=lambda a, b: a @ b.T), "callable"),
        (svm.SVC(probability=True), "probability"),
        (KMeans(3, metric="cosine"), "cosine"),
        (PCA(whiten=True), "whitens component 4"),
        (ensemble.RandomForestClassifier(2, categorical_features=[4]), r"\[4\] are categorical"),
    ],
)
def test_no_faithful_equivalent_is_refused(model, reason):
    X, y, _ = data(model)
    X[:, 4] = 0
    with pytest.raises(ValueError, match=reason):
        fastml.to_sklearn(make_pipeline("passthrough", model).fit(X, y))


@pytest.mark.parametrize(("offset", "step", "period"), [(1.7e9, 1, 20), (1, 1e-10, 2)])
def test_splits_finer_than_float32_are_refused(offset, step, period):
    X, y = offset + step * np.arange(40.0)[:, None], np.arange(40) // period % 2
    model = tree.DecisionTreeClassifier().fit(X, y)
    for rows in (None, X):
        with pytest.raises(ValueError, match="float32"):
            fastml.to_sklearn(model, rows)
    scaled = make_pipeline(StandardScaler(), tree.DecisionTreeClassifier()).fit(X, y)
    assert_array_equal(fastml.to_sklearn(scaled, X).predict(X), y)


def test_rows_that_lie_on_a_threshold_keep_their_side():
    forest = ensemble.RandomForestRegressor(10, random_state=0)
    X, y, new = data(forest)
    X, new = X.round(1), new.round(2)
    assert_equivalent(forest.fit(X, y), np.r_[X, new])
    assert_equivalent(forest.fit(np.float32(X), y), np.float32(new))
    scaled = make_pipeline(StandardScaler(), forest).fit(X, y)
    assert_allclose(fastml.to_sklearn(scaled, X).predict(X), scaled.predict(X))


def test_large_values_that_float32_can_part_are_exported():
    X, y, _ = data(GaussianNB())
    X = 1e9 + 1e8 * X
    single = X.astype(np.float32)
    assert_equivalent(tree.DecisionTreeClassifier().fit(single, y), single)
    assert_array_equal(fastml.to_sklearn(tree.DecisionTreeClassifier().fit(X, y), X).predict(X), y)


def test_other_things_are_refused_by_name():
    class Custom(linear_model.Ridge):
        pass

    X, y, _ = data(GaussianNB())
    search = GridSearchCV(linear_model.Ridge(), {"alpha": [1]})
    for model, words in ((GaussianNB(), "GaussianNB"), (Custom(), "Custom"), (search, "best_est")):
        with pytest.raises(TypeError, match=words):
            fastml.to_sklearn(model.fit(X, y))
    with pytest.raises(NotFittedError):
        fastml.to_sklearn(svm.SVC())


def test_libsvm_gets_no_unchecked_arrays():
    X, y, _ = data(GaussianNB())
    model = svm.SVC().fit(X, y)
    model.dual_coef_ = model.dual_coef_[:, :-1]
    with pytest.raises(ValueError, match="dual_coef_"):
        fastml.to_sklearn(model)


FORESTS = [ensemble.RandomForestClassifier(8), ensemble.ExtraTreesRegressor(8, max_depth=6)]


@pytest.mark.parametrize("model", FORESTS, ids=repr)
def test_shap_values_add_up_to_the_predictions(model):
    import shap

    X, y, new = data(model)
    model = clone(model).set_params(random_state=0).fit(X, y)
    explainer = shap.TreeExplainer(fastml.to_sklearn(model))
    total = explainer.shap_values(new).sum(axis=1) + explainer.expected_value
    assert_allclose(total, getattr(model, "predict_proba", model.predict)(new), atol=1e-9)


@pytest.mark.parametrize("model", FORESTS, ids=repr)
def test_treelite_agrees(model):
    import treelite

    X, y, new = data(model)
    model = clone(model).set_params(random_state=0).fit(X, y)
    got = treelite.gtil.predict(treelite.sklearn.import_model(fastml.to_sklearn(model)), new)
    assert_allclose(got.squeeze(), getattr(model, "predict_proba", model.predict)(new), atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        *FORESTS,
        tree.DecisionTreeClassifier(),
        linear_model.Ridge(),
        svm.LinearSVC(),
        svm.SVC(),
        svm.SVR(),
        KMeans(4),
        make_pipeline(StandardScaler(), PCA(3), linear_model.LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_onnxruntime_agrees(model):
    import onnxruntime
    import skl2onnx

    X, y, new = data(model, dtype=np.float32)
    seeds = {name: 0 for name in model.get_params() if name.endswith("random_state")}
    model = clone(model).set_params(**seeds).fit(X, y)
    graph = skl2onnx.to_onnx(fastml.to_sklearn(model), X[:1])
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    predicted, *others = session.run(None, {"X": new})
    assert_allclose(predicted.ravel(), model.predict(new), atol=1e-4)
    if hasattr(model, "predict_proba"):
        assert_allclose(pd.DataFrame(others[0]), model.predict_proba(new), atol=1e-5)
