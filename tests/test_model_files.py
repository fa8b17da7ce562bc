"""What goes into a model file, how saving fails, and what loading does with damage."""

import datetime
import decimal
import io
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
import sklearn.model_selection
import sklearn.preprocessing
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline, make_union

import fastml
from fastml import decision, ensemble, hmm, metrics, model_selection, neighbors, svm, tree
from fastml._engines.tree import LINK
from fastml._files.kinds import KINDS
from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.linear_model import LinearRegression, LogisticRegression, Ridge, SGDClassifier
from fastml.mixture import GaussianMixture
from fastml.naive_bayes import GaussianNB
from fastml.preprocessing import StandardScaler
from tests import model_files as files
from tests.contract.subject import default_data

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = default_data(GaussianNB())


def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "word": np.where(rng.random(150) < 0.1, None, np.array(["ä\0", "$b$", "c"], object)[y]),
            "band": pd.cut(X[:, 0], 4),
            "day": pd.Categorical(pd.Timestamp("2020-01-01") + pd.to_timedelta(y, "D")),
            "number": np.where(rng.random(150) < 0.1, np.nan, X[:, 1]),
        }
    )


def round_trip(model, rows=X):
    back = files.loaded(files.saved(model))
    got = files.outputs(back, rows)
    for name, want in files.outputs(model, rows).items():
        assert_array_equal(got[name], want, err_msg=name, strict=True)
    return back


def test_importing_fastml_loads_no_numba():
    code = "import sys, fastml; assert 'save' in dir(fastml) and 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("model", "rows", "target"),
    [
        (tree.DecisionTreeClassifier(categorical_split="multiway"), table(), y),
        (ensemble.RandomForestRegressor(3, criterion="absolute_error"), table(), y),
        (ensemble.AdaBoostClassifier(n_estimators=3), table(), y),
        (ensemble.HistGradientBoostingClassifier(max_iter=3, early_stopping=True), table(), y % 2),
        (ensemble.RandomForestClassifier(3, class_weight="balanced"), X, np.c_[y, y[::-1]]),
        (ensemble.RandomForestClassifier(30, oob_score=metrics.accuracy_score), X, y),
        (ensemble.AdaBoostClassifier(GaussianNB(), n_estimators=3), X, y),
        (tree.DecisionTreeClassifier(), X, 0 * y),
        (neighbors.KNeighborsClassifier(p=3, metric_params={"w": X[0] + 1}), X, np.c_[y, y[::-1]]),
        (svm.SVC(probability=True, class_weight={0: 2.5}), X, y),
        (svm.SVC(kernel="precomputed"), X @ X.T, y % 2 == 0),
        (svm.SVR(epsilon=100), X, y),
        (SGDClassifier(average=True, penalty="l1", early_stopping=True), X, y),
        (LinearRegression(), X, X[:, :2]),
        (Ridge(fit_intercept=False), X, X[:, :1]),
        (PCA(0), X, None),
        (StandardScaler(), np.where(np.arange(6) == 2, np.nan, X), None),
        *((GaussianMixture(2, covariance_type=kind), X, None) for kind in ("tied", "spherical")),
        (hmm.GaussianHMM(2, "full"), X, None),
        (decision.MinimumLossClassifier(GaussianNB(), pd.DataFrame(1 - np.eye(3))), X, y),
        (decision.RejectOptionClassifier(FrozenEstimator(GaussianNB().fit(X, y))), X, y),
        (make_pipeline(make_union(StandardScaler(), PCA(2)), "passthrough", Ridge()), X, y),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_other_shapes_of_state(model, rows, target):
    round_trip(clone(model).fit(rows, target), rows)


def test_models_set_up_by_hand():
    line = LinearRegression()
    line.coef_, line.intercept_, line.n_features_in_ = [1, 2, 3, 4, 5, 6.5], 2, 6
    round_trip(line)
    chain = hmm.CategoricalHMM(2)
    chain.startprob_, chain.transmat_, chain.emissionprob_ = [1, 0], [[0, 1], [1, 0]], np.eye(2)
    round_trip(chain, [[0], [1], [0]])
    round_trip(LogisticRegression().fit(X, y).sparsify())


def test_a_fit_on_dask_is_saved_without_its_lazy_labels():
    import dask.array

    model = KMeans(3, random_state=0).fit(dask.array.from_array(X, (75, 6)))
    assert not hasattr(round_trip(model), "labels_")


def test_reports_and_settings_come_back():
    model = LinearRegression().fit(X, y)
    assert round_trip(model).summary() == model.summary()
    forest = ensemble.RandomForestClassifier(2).fit(X, y, sample_weight=1 + y)
    assert_array_equal(round_trip(forest).estimators_samples_, forest.estimators_samples_)
    scaler = StandardScaler().set_output(transform="pandas").fit(X)
    assert isinstance(round_trip(scaler).transform(X), pd.DataFrame)
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight="weight").fit(X, y)
        assert str(round_trip(model).get_metadata_routing()) == str(model.get_metadata_routing())


@pytest.mark.parametrize("library", [model_selection, sklearn.model_selection])
def test_fitted_searches(library):
    pipeline = make_pipeline(StandardScaler(), Ridge())
    grid = [{"ridge__alpha": range(1, 3)}, {"standardscaler": ["passthrough", PCA(2)]}]
    folds = library.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    space = {"ridge__alpha": stats.loguniform(0.1, b=10)}
    for search in (
        library.GridSearchCV(pipeline, grid, cv=folds),
        library.RandomizedSearchCV(
            pipeline, space, n_iter=2, scoring=["r2"], refit="r2", random_state=0
        ),
    ):
        back = round_trip(search.fit(X, y))
        assert back.score(X, y) == search.score(X, y)
        assert repr(back.cv_results_) == repr(search.cv_results_)
        assert back.fit(X, y).best_score_ == search.best_score_


VALUES = [
    [float("-inf"), -0.0, 1e-320, 2**80, "\ud800\0", (1, (None,)), {1, 2}],
    {"type": "array", 3: slice(None, 2), (1, 2): range(5)},
    [datetime.date(2020, 2, 29), datetime.datetime(2020, 1, 1, 5), decimal.Decimal("1.10")],
    [np.float32(0.1), np.True_, np.uint64(2**63), np.float64("nan"), np.datetime64("2020-01-01")],
    [np.array(3), np.empty((0, 2)), np.array(["a", "bc"]), np.array([1], "m8[s]"), X[:4:2, ::3].T],
    [np.ma.array([1.5, 2], mask=[0, 1]), np.array([[1, "a"], [None, 2.5]], object)],
    [sp.csr_matrix(np.eye(2)), sp.csr_array((1, 4)), metrics.r2_score],
    [pd.Index(["a"]), pd.Series({"a": 0.5}), pd.Interval(0, 1), pd.Timestamp("2020-01-01 01:02")],
    [model_selection.PredefinedSplit([0, 1]), model_selection.LeaveOneOut()],
    [model_selection.StratifiedShuffleSplit(3, test_size=0.3), model_selection.TimeSeriesSplit(2)],
]


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_values_keep_their_types(value):
    model = Ridge()
    model.note = value
    assert repr(files.loaded(files.saved(model)).note) == repr(value)


def test_byte_order_is_not_stored():
    model = Ridge().fit(X, y)
    want = files.saved(model)
    model.coef_ = model.coef_.astype(">f8")
    assert files.saved(model) == want


class Custom(Ridge):
    pass


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (svm.SVC(kernel=lambda a, b: a @ b.T), r"SVC\.kernel: it is the callable <lambda>"),
        (make_pipeline(sklearn.preprocessing.MinMaxScaler(), Ridge()), r"steps\[0\].*MinMaxScaler"),
        (model_selection.GridSearchCV(Ridge(), {"alpha": [1]}, refit=lambda _: 0), r"\.refit"),
        (Custom(), "Custom"),
    ],
)
def test_what_cannot_be_saved_is_named_and_spares_the_old_file(model, words, tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    with pytest.raises(TypeError, match=words):
        fastml.save(model.fit(X, y), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_model_that_would_not_load_is_not_saved():
    model = Ridge().fit(X, y)
    model.coef_ = model.coef_[1:]
    with pytest.raises(ValueError, match=r"Cannot save Ridge: coef_ .* \(5,\).* features=6"):
        files.saved(model)
    model.coef_ = [model]
    with pytest.raises(ValueError, match="contains itself"):
        files.saved(model)


@pytest.mark.parametrize("failure", [OSError("No space left"), KeyboardInterrupt()])
def test_a_save_that_fails_halfway_leaves_the_old_file(failure, tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        raise failure

    (path := tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(failure)):
        fastml.save(Ridge().fit(X, y), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_saving_keeps_links_and_permissions(tmp_path):
    (path := tmp_path / "model").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    fastml.save(Ridge(2), str(link))
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert fastml.load(path).alpha == 2
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        fastml.save(Ridge(), tmp_path / "pipe")
    with pytest.raises(FileNotFoundError):
        fastml.load(tmp_path / "absent")


def test_cuts_and_flipped_bytes_are_refused_or_harmless():
    contents, rng = files.saved(svm.SVC().fit(X[:30], y[:30])), np.random.default_rng(0)
    for length in [0, len(contents) - 1, *rng.integers(len(contents), size=100)]:
        with pytest.raises(ValueError, match="Cannot load"):
            files.loaded(contents[:length])
    n_refused = 0
    for place in rng.integers(len(contents), size=600):
        damaged = bytearray(contents)
        damaged[place] ^= rng.integers(1, 256)
        try:
            back = files.loaded(damaged)
        except ValueError:
            n_refused += 1
        else:
            assert files.saved(back) == contents
    assert n_refused > 400


STATE = ("model", "state")


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (("format",), 2, "has format 2.*Upgrade"),
        (("format",), ..., "no format version"),
        (("model",), 3, "no estimator"),
        (("model", "type"), "os.system", "'os.system', which .* does not know"),
        (("model", "params", "C"), -1, "'C' parameter"),
        ((*STATE, "predict"), {"type": "metric", "name": "r2_score"}, "replace its predict"),
        ((*STATE, "classes_"), np.array([0, 1, None]), "dtype object"),
        ((*STATE, "classes_"), np.arange(4), "n_support_ .* classes=4"),
        ((*STATE, "n_support_"), np.array([-5, 5, 0]), "n_support_"),
        ((*STATE, "support_"), np.array([150]), "support_ .* below rows"),
        ((*STATE, "dual_coef_"), ..., "lacks dual_coef_"),
        ((*STATE, "_kernel", "name"), "callable", "name of KernelFunction"),
    ],
)
def test_the_message_names_the_cause(path, value, words):
    document = files.unpack(files.saved(svm.SVC().fit(X, y)))
    with pytest.raises(ValueError, match=words):
        files.loaded(files.pack(files.edited(document, path, value)))


def test_indices_out_of_range_are_refused_by_load():
    stump = tree.DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    sparse = neighbors.KNeighborsClassifier().fit(sp.csr_array(X), y)
    seeded = Ridge(random_state=np.random.RandomState(0))
    for model, path, cell, value in [
        (stump, (*STATE, "tree_", "feature"), 0, 6),
        (stump, (*STATE, "tree_", "children_right"), 0, 99),
        (stump, (*STATE, "tree_", "flags"), np.flatnonzero(stump.tree_.feature >= 0)[1], LINK),
        (sparse, (*STATE, "_fit_X", "indices"), 3, 6),
        (sparse, (*STATE, "_fit_X", "indptr"), 3, 10**6),
        (sparse, (*STATE, "_y"), 0, 3),
        (seeded, ("model", "params", "random_state"), "position", 625),
    ]:
        document = files.unpack(files.saved(model))
        files.at(document, path)[cell] = value
        with pytest.raises(ValueError, match="Cannot load"):
            files.loaded(files.pack(document))


def test_pickles_and_caches_of_pickles_are_never_opened(tmp_path):
    with pytest.raises(ValueError, match="no fastml model file"):
        files.loaded(pickle.dumps(Ridge()))
    document = files.unpack(files.saved(make_pipeline(Ridge(), memory=str(tmp_path))))
    assert document["model"]["params"]["memory"] is None
    document["model"]["params"]["memory"] = str(tmp_path)
    with pytest.raises(ValueError, match="memory"):
        files.loaded(files.pack(document))


def with_note(note, member=b"", compression=zipfile.ZIP_STORED):
    model = {"type": "linear_model.Ridge", "params": {}, "state": {"note": "NOTE"}}
    text = json.dumps({"format": 1, "model": model}).replace('"NOTE"', note)
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as members:
        members.writestr("model.json", text)
        members.writestr("a.npy", member)
    return file.getvalue()


def array_member(shape, n_bytes):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue() + bytes(n_bytes)


def test_no_file_allocates_past_the_stated_limit():
    def many(node, count):
        return "[" + ",".join([node if isinstance(node, str) else json.dumps(node)] * count) + "]"

    entry, huge = {"type": "array", "member": "a.npy"}, {"type": "range", "start": 0, "step": 1}
    normal = {"type": "distribution", "name": "norm", "args": [], "names": [], "values": []}
    fields = dict.fromkeys(KINDS["Tree"].fields, huge | {"stop": 10**8}) | {"n_features": 1}
    masked = {"type": "masked", "data": {"type": "objects", "shape": [0], "items": []}}
    masked["mask"] = entry
    np.save(text := io.BytesIO(), np.empty(0, "U50000000"))
    files.loaded(with_note(json.dumps(normal)))  # so that imports are not counted
    for contents, words in [
        (with_note(many(entry, 1), array_member((10**9,), 8)), "does not hold"),
        (with_note(many(entry, 1000), array_member((10**4,), 8 * 10**4)), "used twice"),
        (with_note("0", bytes(10**7), zipfile.ZIP_DEFLATED), "compressed"),
        (with_note(json.dumps({"type": "Tree"} | fields)), "is a range"),
        (with_note('{"type": "scalar", "dtype": "U99999999", "value": 1}'), "dtype"),
        (with_note(json.dumps(masked), text.getvalue()), "of bool"),
        (with_note(many(normal, 1000)), "distributions"),
        (with_note("[" * 10**5), "damaged"),
        (with_note(many("[" * 50 + "]" * 50, 2000)), None),
    ]:
        tracemalloc.start()
        try:
            if words is None:
                files.loaded(contents)
            else:
                with pytest.raises(ValueError, match=words):
                    files.loaded(contents)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        allowance = 50e6 if words == "distributions" else 1e6
        assert peak < 100 * len(contents) + allowance, words


def test_a_read_only_file_is_not_replaced(tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        fastml.save(Ridge(), path)
    assert path.read_bytes() == b"old"
