"""Everything here runs on one real cluster of two worker processes."""

import os
import pickle
import signal
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastml
from fastml import metrics
from fastml._engines import partitions
from fastml.cluster import KMeans, MiniBatchKMeans
from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.ensemble import RandomForestClassifier
from fastml.hmm import GaussianHMM
from fastml.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from fastml.mixture import GaussianMixture
from fastml.model_selection import GridSearchCV, bias_variance_decomposition, cross_val_score
from fastml.naive_bayes import CategoricalNB, GaussianNB, MultinomialNB
from fastml.preprocessing import StandardScaler
from fastml.svm import SVC
from fastml.tree import DecisionTreeClassifier

rng = np.random.default_rng(0)
LABELS = np.repeat([0, 1, 2], 200)  # sorted, so that most blocks lack a class
X = rng.normal(size=(600, 4)) + 1.5 * rng.normal(size=(3, 4))[LABELS]
TARGET = X @ [1, -2, 0, 0.5] + rng.normal(size=600)
WEIGHTS = rng.uniform(0.5, 2, 600) * (np.arange(600) >= 50)  # the first block has none
CUTS = (50, 0, 1, 249, 300)
START = X[[60, 70, 80, 500]]


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def cut(array, lengths=CUTS):
    return da.from_array(array, (lengths, *array.shape[1:]))


def assert_same_state(got, want, tolerance=1e-9, but=()):
    def fitted(model):
        return {name for name in vars(model) if name.endswith("_")}

    assert fitted(got) == fitted(want)
    for name in fitted(want) - set(but):
        a, b = np.asarray(getattr(got, name)), np.asarray(getattr(want, name))
        assert (a.shape, a.dtype) == (b.shape, b.dtype), name
        if b.dtype.kind == "f":
            assert_allclose(a, b, tolerance, tolerance * np.abs(b).max(), err_msg=name)
        else:
            assert_array_equal(a, b, err_msg=name)


def fit_both(model, X, y=None, weights=None):
    def fit(form):
        extra = {} if weights is None else {"sample_weight": form(weights)}
        return clone(model).fit(form(X), None if y is None else form(y), **extra)

    return fit(cut), fit(np.asarray)


COUNTS = np.floor(np.abs(X))
TWO_TARGETS = np.column_stack([TARGET, -(X[:, 0] ** 2)])


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (LinearRegression(), (X + 1e6, TARGET, WEIGHTS)),
        (LinearRegression(positive=True), (X, TARGET)),
        (Ridge([1, 30], fit_intercept=False), (X, TWO_TARGETS, WEIGHTS)),
        (Lasso(0.1), (X, TARGET, WEIGHTS)),
        (ElasticNet(0.1), (X, TWO_TARGETS)),
        (PCA(2), (X + 1e6,)),
        (StandardScaler(), (np.where(X > 3, np.nan, X), None, WEIGHTS)),
        (LinearDiscriminantAnalysis(), (X, np.array(list("abc"))[LABELS])),
        (LinearDiscriminantAnalysis("eigen", "auto"), (X, LABELS)),
        (QuadraticDiscriminantAnalysis(), (X, LABELS)),
        (GaussianNB(), (X, LABELS, WEIGHTS)),
        (MultinomialNB(), (COUNTS, LABELS, WEIGHTS)),
        (CategoricalNB(min_categories=9), (COUNTS, LABELS)),
        (KMeans(4, init=START, tol=0), (X, None, WEIGHTS)),
        (KMeans(4, init=START, metric="cosine"), (X * (LABELS > 0)[:, None],)),
        (KMeans(3, init=[X[0], X[300], X[0] + 1e3]), (X,)),  # a cluster starts empty
        (
            GaussianMixture(
                2, weights_init=[0.5] * 2, means_init=START[2:], precisions_init=[np.eye(4)] * 2
            ),
            (X,),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_same_model_as_a_local_fit(model, data):
    assert_same_state(*fit_both(model, *data), 1e-8, but=["dual_gap_", "rotations_"])


@pytest.mark.parametrize(
    ("options", "y"),
    [({}, LABELS > 0), ({"class_weight": "balanced"}, LABELS), ({"l1_ratio": 1}, LABELS > 0)],
)
def test_logistic_regression(options, y):
    model = LogisticRegression(C=0.1, tol=1e-9, **options)
    assert_same_state(*fit_both(model, X + 100, y, WEIGHTS), 1e-5, but=["n_iter_"])


@pytest.mark.parametrize("gap", [0, 1e-4, 1e-7])
def test_collinear_columns_revisit_the_rows(gap):
    wider = np.column_stack([X, X[:, 0] + gap * np.sin(np.arange(600))])
    got, want = fit_both(LinearRegression(), wider, TARGET, WEIGHTS)
    assert_same_state(got, want, 1e-6)
    assert got.rank_ == want.rank_ == 4 + (gap > 0)
    assert_allclose(got.aic_, want.aic_)


def test_unknown_sizes_frames_and_other_cuts():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=TARGET)
    kept, lazy = frame[frame.a > 0], dd.from_pandas(frame, npartitions=20)
    lazy, want = lazy[lazy.a > 0], Ridge().fit(kept[list("abcd")], kept.y)
    y = kept.y.to_numpy()
    for target in (lazy.y, y, da.from_array(y, 100)):
        assert_same_state(Ridge().fit(lazy[list("abcd")], target), want)
    rows = da.from_array(X, (100, 2))
    rows = rows[rows[:, 0] > 0]
    model = Ridge().fit(rows, y)
    assert_allclose(model.predict(rows).compute(), want.predict(kept[list("abcd")]))


def test_sparse_blocks():
    rows = cut(COUNTS).map_blocks(sp.csr_matrix, meta=sp.csr_matrix((0, 0)))
    model = MultinomialNB().fit(rows, LABELS)
    assert_same_state(model, MultinomialNB().fit(COUNTS, LABELS))
    assert_array_equal(model.predict(rows).compute(), model.predict(COUNTS))


def test_data_too_large_to_hold_is_read_at_every_pass(monkeypatch):
    monkeypatch.setattr(partitions, "_HELD_SHARE", 0)
    assert_same_state(*fit_both(KMeans(4, init=START, tol=0), X))
    both = fit_both(LogisticRegression(tol=1e-9), X, LABELS > 0)
    assert_same_state(*both, 1e-5, but=["n_iter_"])


def test_seeding_finds_every_cluster_and_repeats():
    blobs = np.repeat(np.arange(12.0), 50)[:, None] * 100 + X
    first, again = (KMeans(12, random_state=0).fit(cut(blobs)) for _ in range(2))
    assert_array_equal(np.bincount(first.labels_.compute()), 50)
    assert_array_equal(first.cluster_centers_, again.cluster_centers_)
    assert_allclose(GaussianMixture(12, random_state=0).fit(cut(blobs)).weights_, 1 / 12)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        KMeans(5, random_state=0).fit(cut(np.eye(4)[LABELS]))


def test_lazy_labels_stay_out_of_pickles_and_files(tmp_path):
    model = KMeans(4, init=START, max_iter=1).fit(cut(X))
    fastml.save(model, tmp_path / "model")
    for twin in (pickle.loads(pickle.dumps(model)), fastml.load(tmp_path / "model")):
        assert not hasattr(twin, "labels_")
        assert_array_equal(twin.predict(X), model.labels_.compute())


def _never(block):
    raise AssertionError("A block was computed.")


UNTOUCHABLE = cut(X).map_blocks(_never, meta=X[:0])


def test_prediction_is_lazy_and_outlives_a_refit():
    tree = DecisionTreeClassifier(max_depth=3).fit(X, np.column_stack([LABELS, LABELS > 0]))
    assert tree.predict(UNTOUCHABLE).shape == (600, 2)
    want, lazy = tree.predict_proba(X), tree.predict_proba(X=cut(X))
    tree.fit(X, LABELS[::-1])
    for got, own in zip(dask.compute(*lazy), want, strict=True):
        assert_array_equal(got, own)


def test_frames_come_out_lazily_when_asked_for():
    frame = pd.DataFrame(X, np.arange(600) * 2, list("abcd"))
    scaler = StandardScaler().set_output(transform="pandas")
    lazy = scaler.fit_transform(dd.from_pandas(frame, npartitions=3))
    assert isinstance(lazy, dd.DataFrame)
    pd.testing.assert_frame_equal(lazy.compute(), scaler.transform(frame))


def test_blocks_follow_the_callers_scikit_learn_settings():
    frame = pd.DataFrame(X, columns=list("abcd"))
    scaler = StandardScaler().fit(frame)
    with sklearn.config_context(transform_output="pandas"):
        lazy, want = scaler.transform(dd.from_pandas(frame, 3)), scaler.transform(frame)
    pd.testing.assert_frame_equal(lazy.compute(), want)


def test_prediction_by_a_model_that_refuses_made_up_rows():
    codes, model = LABELS[:, None] + 1, make_pipeline(OneHotEncoder(sparse_output=False), Ridge())
    search = GridSearchCV(model, {}, cv=[(np.arange(600),) * 2]).fit(codes, TARGET)
    assert_allclose(search.predict(cut(codes, (0, 100, 500))).compute(), search.predict(codes))


def test_sequences_are_never_cut():
    model, lengths = GaussianHMM(2, n_iter=2, random_state=0).fit(X), [120, 180, 10, 290]
    assert_allclose(model.predict_proba(cut(X), lengths).compute(), model.predict_proba(X, lengths))


def test_score():
    for model, y in ((GaussianNB(), LABELS), (Ridge(), TWO_TARGETS)):
        want = model.fit(X, y).score(X, y, WEIGHTS)
        assert_allclose(model.score(cut(X), cut(y), cut(WEIGHTS)), want)


def test_scores_that_sum_or_average_over_rows():
    for model in (KMeans(3, random_state=0), GaussianMixture(2, random_state=0), PCA(2)):
        assert_allclose(model.fit(X).score(cut(X)), model.score(X))
    means = KMeans(3, random_state=0).fit(X)
    assert_allclose(means.score(cut(X), None, cut(WEIGHTS)), means.score(X, None, WEIGHTS))
    chain, lengths = GaussianHMM(2, random_state=0).fit(X), [30, 270, 100, 200]
    assert_allclose(chain.score(cut(X), lengths), chain.score(X, lengths))
    search = GridSearchCV(GaussianNB(), {}).fit(X, LABELS)
    assert_allclose(search.score(cut(X), cut(LABELS)), search.score(X, LABELS))
    with pytest.raises(TypeError, match="is a Dask"):
        search.set_params(scoring="balanced_accuracy").score(cut(X), LABELS)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SVC().fit(UNTOUCHABLE, LABELS), "SVC cannot train on partitioned"),
        (lambda: MiniBatchKMeans().partial_fit(UNTOUCHABLE), "MiniBatchKMeans cannot"),
        (lambda: Ridge().fit(X, UNTOUCHABLE), "y is a Dask"),
        (lambda: Ridge().fit(X, TARGET, sample_weight=UNTOUCHABLE), "sample_weight is a Dask"),
        (lambda: Ridge().fit(X, X).score(X, UNTOUCHABLE), "y_true is a Dask"),
        (lambda: metrics.accuracy_score(LABELS, UNTOUCHABLE[:, 0]), "is a Dask"),
        (lambda: metrics.r2_score(UNTOUCHABLE, X), "is a Dask"),
        (lambda: cross_val_score(Ridge(), UNTOUCHABLE, TARGET), "X is a Dask"),
        (lambda: bias_variance_decomposition(Ridge(), X, TARGET, UNTOUCHABLE, TARGET), "X_test is"),
    ],
)
def test_nothing_is_gathered_in_silence(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_bad_input_names_its_block():
    bad, model = X.copy(), PCA()
    bad[60, 2] = np.nan
    with pytest.raises(ValueError, match=r"block 3 .* row 51: .* NaN at row 9, column 2"):
        model.fit(cut(bad))
    assert not hasattr(model, "n_features_in_")
    with pytest.raises(ValueError, match="inconsistent numbers"):
        GaussianNB().fit(cut(X), LABELS[1:])
    with pytest.raises(ValueError, match="Every weight"):
        GaussianNB().fit(cut(X), LABELS, 0 * WEIGHTS)
    with pytest.raises(ValueError, match="declares 4"):
        KMeans().fit(cut(X).map_blocks(lambda block: block[:, :3], meta=X[:0]))


def workers_that_ran(client, call):
    def shares(dask_worker):
        return len({entry[0] for entry in dask_worker.state.log if "fastml-share" in str(entry[0])})

    before, result = client.run(shares), call()
    return result, sum(count > before[name] for name, count in client.run(shares).items())


def test_forests_and_searches_use_every_worker(client):
    forest = RandomForestClassifier(25, oob_score=True, random_state=0)
    (got, want), used = workers_that_ran(client, lambda: fit_both(forest, X, LABELS))
    assert used == 2
    assert_array_equal(got.predict_proba(X), want.predict_proba(X))
    assert got.oob_score_ == want.oob_score_

    search = GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 1, 100]}, cv=3)
    (got, want), used = workers_that_ran(client, lambda: fit_both(search, X, LABELS))
    assert used == 2
    assert_allclose(got.cv_results_["mean_test_score"], want.cv_results_["mean_test_score"])
    assert_array_equal(got.predict(cut(X)).compute(), want.predict(X))


def test_a_task_has_one_thread():
    class Reporter(Ridge):
        def predict(self, X):
            from fastml._runtime.config import thread_count

            return np.full(len(X), thread_count())

    with dask.config.set(scheduler="threads"):
        assert set(Reporter().predict(cut(X)).compute()) == {1}


def test_local_work_never_imports_dask():
    code = (
        "import sys; from fastml._catalogue import public_estimators as all\n"
        "all()['linear_model.Ridge']().fit([[0], [1]], [0, 1]).predict([[2]])\n"
        "assert not {'dask', 'distributed'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_worker_killed_during_a_fit_changes_nothing(client, monkeypatch):
    fold, passes, pids = partitions.Partitioned.fold, [], client.run(os.getpid)

    def kill_in_third_pass(self, *args):
        passes.append(None)
        if len(passes) == 3:
            held = client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            assert held[victim]
            os.kill(pids[victim], signal.SIGKILL)
        return fold(self, *args)

    monkeypatch.setattr(partitions.Partitioned, "fold", kill_in_third_pass)
    assert_same_state(*fit_both(KMeans(4, init=START, tol=0), X))
    assert len(passes) > 5
    assert set(client.run(os.getpid).values()) != set(pids.values())
