import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import discriminant_analysis as peer
from sklearn.covariance import OAS

from fastml.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from fastml.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from fastml.reference import discriminant as twin

pytestmark = pytest.mark.xdist_group("test_moments")
SAMPLES = st.integers(1, 6), st.integers(2, 5), st.integers(0, 999)


def sample(d=4, k=3, seed=0, n=120):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(n - 20) % k, np.zeros(20, int)]
    X = rng.normal(size=(n, d)) * (1 + y[:, None] / 3) + rng.normal(size=(k, d))[y]
    return X @ (np.eye(d) + 0.3) + 2, y


def assert_same_columns(got, want):
    assert_allclose(got * np.sign((got * want).sum(0)), want, atol=1e-7)


@given(*SAMPLES, st.sampled_from([LDA, QDA]), st.sampled_from([None, 0.3]))
def test_posteriors_equal_the_twins(d, k, seed, cls, shrinkage):
    X, y = sample(d, k, seed)
    model, want = (
        cls(shrinkage=shrinkage).fit(X, y),
        twin.posteriors(X, y, X[:9], cls is LDA, shrinkage or 0),
    )
    assert_allclose(model.predict_proba(X[:9]), want, atol=1e-10)
    assert_allclose(model.predict_log_proba(X)[:9], np.log(want), atol=1e-9)


@given(*SAMPLES)
def test_projection_equals_the_twins(d, k, seed):
    X, y = sample(d, k, seed)
    assert_same_columns(LDA().fit_transform(X, y), (X - X.mean(0)) @ twin.fisher_directions(X, y))


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"store_covariance": True, "n_components": 1},
        {"solver": "lsqr", "shrinkage": "auto"},
        {"solver": "eigen"},
        {"solver": "eigen", "shrinkage": 0.4},
        {"solver": "eigen", "shrinkage": "auto"},
        {"solver": "eigen", "covariance_estimator": OAS()},
    ],
)
@pytest.mark.parametrize("equal_priors", [False, True])
def test_lda_equals_the_peers(options, k, equal_priors):
    X, y = sample(k=k)
    priors = np.full(k, 1 / k) if equal_priors else None
    ours = LDA(priors=priors, **options).fit(X, y)
    theirs = peer.LinearDiscriminantAnalysis(priors=priors, **options).fit(X, y)
    for name in {name for name in vars(theirs) if name.endswith("_")} - {"scalings_"}:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    if ours.solver != "lsqr":
        assert_same_columns(ours.transform(X), theirs.transform(X))


@pytest.mark.parametrize(
    "options",
    [
        {"reg_param": 0.2, "priors": [0.2, 0.3, 0.5]},
        {"solver": "eigen", "shrinkage": "auto"},
        {"solver": "eigen", "covariance_estimator": OAS()},
    ],
)
def test_qda_equals_the_peers(options):
    X, y = sample()
    ours, theirs = (
        cls(store_covariance=True, **options).fit(X, y)
        for cls in (QDA, peer.QuadraticDiscriminantAnalysis)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    assert_allclose(ours.covariance_, theirs.covariance_)
    assert_allclose(ours.scalings_, theirs.scalings_)


@pytest.mark.parametrize("model", [LDA(), LDA("lsqr"), LDA("eigen"), QDA()])
def test_units_and_offsets_change_no_probability(model):
    X, y = sample()
    want, X = model.fit(X, y).predict_proba(X), X * [1e9, 1e-9, 1, 1] + [0, 0, 1e8, 0]
    assert_allclose(model.fit(X, y).predict_proba(X), want, atol=1e-6)


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
def test_redundant_columns_change_nothing(solver):
    X, y = sample()
    wider = np.c_[X, X[:, 0] - X[:, 1], np.full(len(X), 0.1)]
    assert_allclose(
        LDA(solver).fit(wider, y).predict_proba(wider), LDA().fit(X, y).predict_proba(X)
    )


def test_a_direction_without_variance_within_classes_separates_them():
    X, y = sample()
    for wider in (np.c_[X, 1e-9 * y], np.c_[X, X[:, 0] + y / 10], np.c_[y, 3.0 * y]):
        model = LDA().fit(wider, y)
        assert model.score(wider, y) == 1
        assert model.transform(wider).shape == (len(X), 2)


def test_more_columns_than_rows():
    X, y = sample(d=100, n=500)
    assert LDA().fit(X[:30], y[:30]).score(X[30:], y[30:]) > 0.9


@pytest.mark.parametrize("priors", [None, [0.2, 0.3, 0.5]])
def test_few_rows_give_the_model_of_their_covariance_matrix(priors):
    X, y = sample(d=100, n=500)
    X = np.c_[X * np.logspace(-6, 6, 100), y / 7, np.full(500, 0.1)]
    wide, square = (
        LDA(priors=priors, store_covariance=s).fit(X[:40], y[:40]) for s in (False, True)
    )
    assert_allclose(wide.decision_function(X), square.decision_function(X), 1e-6)
    assert_allclose(wide.transform(X), square.transform(X), 1e-5, 1e-3)


def test_many_columns_need_no_square_matrix():
    X, y = np.random.default_rng(0).normal(size=(12, 200_000)), np.arange(12) % 3
    assert LDA().fit(X, y).score(X, y) == 1


def test_rows_that_are_all_equal_give_the_priors():
    assert_allclose(
        LDA().fit(np.ones((4, 2)), [0, 0, 0, 1]).predict_proba([[5, 5]]), [[0.75, 0.25]]
    )


@pytest.mark.parametrize("cls", [LDA, QDA])
def test_a_class_with_prior_zero_is_never_predicted(cls):
    X, y = sample()
    assert not cls(priors=[0, 0.5, 0.5]).fit(X, y).predict_proba(X)[:, 0].any()
    with pytest.raises(ValueError, match="priors has shape"):
        cls(priors=[0.5, 0.5]).fit(X, y)


def test_qda_names_a_collinear_class():
    X, y = sample()
    X[y == 1, 0] = X[y == 1, 1]
    with pytest.raises(np.linalg.LinAlgError, match=r"class 1 .* not full rank"):
        QDA().fit(X, y)


@pytest.mark.parametrize("gap", [1, 1e-3])
def test_float32_products_give_the_float64_model(gap):
    X, y = sample(d=60, n=30_000)
    X = np.c_[X[:, 0] + gap * X[:, 1], np.delete(X, 1, axis=1)].astype(np.float32)
    want = LDA().fit(X.astype(float), y).coef_
    assert_allclose(LDA().fit(X, y).coef_, want, atol=1e-4 * np.abs(want).max())


def test_the_quadratic_discriminant_is_blind_to_a_nanosecond_timestamp():
    X, y = np.random.default_rng(0).normal(size=(300, 6)), np.arange(300) % 2
    expected = QDA().fit(X, y).predict_proba(X)
    X[:, 2] = 1.7e18 + 1e16 * X[:, 2]
    assert_allclose(QDA().fit(X, y).predict_proba(X), expected, atol=1e-9)


def test_two_class_log_probabilities_keep_their_digits():
    model, X = LDA().fit([[-3], [-1], [1], [3]], [0, 0, 1, 1]), np.linspace(-170, 170, 37)[:, None]
    scores = model.decision_function(X)
    assert_allclose(model.predict_log_proba(X), -np.logaddexp(0, np.c_[scores, -scores]), 1e-13)
