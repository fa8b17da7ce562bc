import inspect
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pytest import approx
from scipy.spatial.distance import cdist
from sklearn import metrics as peer

import fastml
from fastml import metrics
from fastml.reference import information
from fastml.reference import metrics as twin

pytestmark = pytest.mark.xdist_group("test_neighbors")
generators = st.integers(0, 9999).map(np.random.default_rng)

N, RNG = 70, np.random.default_rng(0)
TWO, OTHER_TWO = RNG.integers(0, 2, (2, N))
MANY, OTHER_MANY = RNG.integers(0, 4, N), RNG.integers(1, 6, N)
TAGS, OTHER_TAGS = RNG.integers(0, 2, (2, N, 4))
CHANCES, REAL = RNG.dirichlet(np.ones(4), N), RNG.normal(size=(2, N, 3))
TIED, NAMES = CHANCES[:, 0].round(1), np.array(list("abcdef"))
WEIGHTS = [None, RNG.integers(0, 3, N), RNG.random(N)]
LABEL_PAIRS = [
    (TWO, OTHER_TWO),
    (TWO == 1, 0.0 * TWO),
    (MANY, OTHER_MANY),
    (MANY * 10**12, OTHER_MANY * 10**12),
    (NAMES[MANY], NAMES[OTHER_MANY].astype(object)),
    (pd.Series(MANY, dtype="category"), pl.Series(OTHER_MANY)),
    (MANY[:, None], OTHER_MANY.tolist()),
    (TAGS, OTHER_TAGS),
    (sp.csr_matrix(TAGS), OTHER_TAGS),
]


def assert_same(got, want):
    if isinstance(want, dict):
        assert list(got) == list(want)
        assert_same(tuple(got.values()), tuple(want.values()))
    elif isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, str | None):
        assert got == want
    else:
        assert np.shape(got) == np.shape(want)
        assert_allclose(got, want, rtol=1e-9, atol=1e-12)


def outcome(library, name, args, options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = getattr(library, name)(*args, **options)
        except (ValueError, TypeError):
            return "refused", None
    return result, any(issubclass(w.category, UserWarning) for w in caught)


def assert_like_peer(name, *args, **options):
    """The same result, or a refusal from both; and a warning from both or neither."""
    got, want = (outcome(library, name, args, options) for library in (metrics, peer))
    assert_same(got[0], want[0])
    assert got[1] == want[1]


@pytest.mark.parametrize("name", sorted(set(metrics.__all__) & set(dir(peer)) - {"pairwise"}))
def test_signatures_are_the_peers(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (metrics, peer))
    theirs = [p for p in theirs.values() if p.default != "deprecated"]
    assert [(p.name, p.kind) for p in ours.values()] == [(p.name, p.kind) for p in theirs]
    assert all(ours[p.name].default == p.default for p in theirs if p.name != "y_proba")


@pytest.mark.parametrize("pair", LABEL_PAIRS)
@pytest.mark.parametrize("weights", WEIGHTS[::2])
def test_label_metrics_are_the_peers(pair, weights):
    def check(name, **options):
        assert_like_peer(name, *pair, sample_weight=weights, **options)

    for normalize in (True, False):
        check("accuracy_score", normalize=normalize)
        check("zero_one_loss", normalize=normalize)
    for normalize in (None, "true", "pred", "all"):
        check("confusion_matrix", normalize=normalize)
    for average in (None, "binary", "micro", "macro", "weighted", "samples"):
        check("precision_recall_fscore_support", average=average, beta=2)
    for name in ("precision_score", "recall_score", "f1_score"):
        check(name, average="macro", zero_division=np.nan)
    check("classification_report", output_dict=True, zero_division=1)


@pytest.mark.parametrize("pair", [(MANY, OTHER_MANY), (TWO, OTHER_TWO), (TAGS, OTHER_TAGS)])
@pytest.mark.parametrize("labels", [None, [3, 1], [9, 0], [0, 1, 2, 3, 4, 5]])
def test_chosen_labels_are_the_peers(pair, labels):
    assert_like_peer("confusion_matrix", *pair, labels=labels, sample_weight=WEIGHTS[1])
    assert_like_peer("f1_score", *pair, labels=labels, average="weighted")
    assert_like_peer("fbeta_score", *pair, labels=labels, beta=np.inf, pos_label=0)
    assert_like_peer("classification_report", *pair, labels=labels, digits=3)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_score_metrics_are_the_peers(weights):
    def check(name, *args, **options):
        assert_like_peer(name, *args, sample_weight=weights, **options)

    for true in (TWO, 2 * TWO - 1, NAMES[TWO], 0 * TWO, MANY):
        for scores in (TIED, CHANCES[:, 1]):
            for curve in ("roc_curve", "precision_recall_curve"):
                check(curve, true, scores, drop_intermediate=weights is not WEIGHTS[2])
                check(curve, true, scores, drop_intermediate=False, pos_label=true[0])
            check("roc_auc_score", true, scores)
            check("roc_auc_score", true, scores, max_fpr=0.3)
            check("average_precision_score", true, scores, pos_label=true[0])
            check("log_loss", true, scores)
            check("hinge_loss", true, scores * 3 - 1)
    for average in (None, "micro", "macro", "weighted", "samples"):
        for true in (MANY, TAGS):
            check("average_precision_score", true, CHANCES, average=average)
            check("roc_auc_score", true, CHANCES, average=average, multi_class="ovr")
    for average in ("macro", "weighted"):
        check("roc_auc_score", NAMES[MANY], CHANCES, average=average, multi_class="ovo")
    for true, labels in ((MANY, None), (TWO, None), (TWO, [0, 1, 2, 3]), (TAGS, None)):
        check("log_loss", true, CHANCES, labels=labels, normalize=False)
        check("log_loss", true, CHANCES / 2, labels=labels)
        check("hinge_loss", true, CHANCES * 4, labels=labels)
    for k in (None, 2):
        check("ndcg_score", TAGS * MANY[:, None], CHANCES.round(1), k=k)


@pytest.mark.parametrize("name", [n for n in metrics.__all__ if "error" in n or n == "r2_score"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_regression_metrics_are_the_peers(name, weights):
    for multioutput in ("raw_values", "uniform_average", "variance_weighted", [1, 0, 2]):
        for pair in (REAL, (REAL[0, :, :1], REAL[1, :, 0]), REAL * [1, 0, 1], (MANY, TWO)):
            assert_like_peer(name, *pair, sample_weight=weights, multioutput=multioutput)


def test_clustering_metrics_are_the_peers():
    rng = np.random.default_rng(0)
    large = rng.integers(0, 300, 3000), rng.geometric(0.02, 3000)
    for pair in (
        (MANY, OTHER_MANY),
        (NAMES[MANY], MANY),
        (0 * TWO, TWO),
        ([0], [0]),
        large,
        (TIED, TWO),
    ):
        assert_like_peer("adjusted_rand_score", *pair)
        assert_like_peer("mutual_info_score", *pair)
        assert_like_peer("adjusted_mutual_info_score", *pair)
        for method in ("min", "geometric", "max"):
            assert_like_peer("normalized_mutual_info_score", *pair, average_method=method)
    assert_like_peer("mutual_info_score", None, None, contingency=sp.csr_array(TAGS))
    for X, metric in ((REAL[0], "euclidean"), (sp.csr_array(REAL[0]), "manhattan"),
                      (REAL[0], "cosine"), (cdist(CHANCES, CHANCES), "precomputed")):  # fmt: skip
        assert_like_peer("silhouette_samples", X, np.r_[9, MANY[1:]], metric=metric)
        assert_like_peer("silhouette_score", X, MANY, metric=metric, sample_size=30, random_state=0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("features", "clusters"), [(3, 5), (3, 60), (50, 5)])
def test_silhouettes_over_many_blocks_are_the_peers(metric, features, clusters, small_blocks):
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(450, features)), rng.integers(0, clusters, 450)
    X[::100] = 0
    distances = peer.pairwise_distances(X, metric=metric)
    want = peer.silhouette_samples(distances, labels, metric="precomputed")
    assert_allclose(metrics.silhouette_samples(X, labels, metric=metric), want, atol=1e-12)


@given(generators, st.integers(4, 25))
def test_supervised_metrics_are_the_twins(rng, n):
    true, predicted = np.r_[0, 1, 2, rng.integers(0, 3, n - 3)], rng.integers(0, 3, n)
    weights, chances = rng.uniform(0.1, 2, n), rng.dirichlet(np.ones(3), n)
    scores, matrix = chances[:, 0].round(1), twin.confusion(true, predicted, weights)

    def check(name, args, want, **options):
        assert_allclose(
            getattr(metrics, name)(*args, sample_weight=weights, **options), want, atol=1e-13
        )

    check("confusion_matrix", (true, predicted), matrix)
    precision, recall = twin.precision_and_recall(matrix, 1)
    check("precision_score", (true == 1, predicted == 1), precision, zero_division=0)
    check("recall_score", (true == 1, predicted == 1), recall)
    check("mean_absolute_error", (true, scores), twin.mean_error(true, scores, weights, 1))
    for name, definition, args in (
        ("r2_score", twin.r2, (true, scores)),
        ("log_loss", twin.log_loss, (true, chances)),
        ("hinge_loss", twin.hinge_loss, (true, chances * 5)),
        ("roc_auc_score", twin.roc_auc, ((true == 1).tolist(), scores.tolist())),
        ("average_precision_score", twin.average_precision, (true == 1, scores)),
    ):
        check(name, args, definition(*args, weights))


@given(generators)
def test_clustering_metrics_are_the_twins(rng):
    a, b = [0, 0, 1, *rng.integers(0, 3, 3).tolist()], [0, 1, 1, *rng.integers(0, 3, 3).tolist()]
    assert metrics.adjusted_rand_score(a, b) == approx(twin.adjusted_rand(a, b))
    chance = twin.by_chance(information.mutual_information, a, b)
    most = (information.sample_entropy(a) + information.sample_entropy(b)) / 2
    want = (information.mutual_information(a, b) - chance) / (most - chance)
    assert metrics.adjusted_mutual_info_score(a, b) == approx(want)
    X = rng.integers(0, 3, (6, 2)) + 1.7e9
    assert_allclose(metrics.silhouette_samples(X, a), twin.silhouettes(cdist(X, X), a), atol=1e-14)


@given(generators, st.integers(1, 6))
def test_rankings_average_over_tied_orders(rng, k):
    relevance, scores = rng.poisson(0.7, (2, 5)), rng.integers(0, 3, (2, 5))
    for function, measure in (
        (metrics.ndcg_score, twin.ndcg),
        (metrics.hit_rate_at_k, twin.hit),
        (metrics.mean_average_precision_at_k, twin.average_precision_at),
    ):
        want = [
            twin.over_orders(measure, *query, k) for query in zip(relevance, scores, strict=True)
        ]
        assert function(relevance, scores, k=k) == approx(np.mean(want))


def test_long_input_gives_the_peers_value_at_any_thread_count():
    rng = np.random.default_rng(0)
    true, scores = rng.integers(0, 2, 140_000), rng.random(140_000)
    for name in ("r2_score", "log_loss", "hinge_loss", "roc_curve", "f1_score"):
        args = true, scores > 0.5 if name == "f1_score" else scores
        assert_like_peer(name, *args)
        with fastml.config_context(n_threads=1):
            alone = getattr(metrics, name)(*args)
        with fastml.config_context(n_threads=3):
            assert np.array_equal(getattr(metrics, name)(*args), alone)


def test_hard_input_gives_the_right_value():
    assert metrics.mean_squared_error(np.uint8([10, 200]), np.uint8([110, 100])) == 1e4
    assert metrics.r2_score(np.full(777, 0.1), np.full(777, 0.2)) == 0
    assert metrics.r2_score(MANY + 2.0**50, TWO + 2.0**50) == approx(metrics.r2_score(MANY, TWO))
    long = np.full(2**20, 0.1, np.float32)
    assert metrics.mean_absolute_error(long, 0 * long) == approx(float(long[0]), rel=1e-12)
    assert metrics.hinge_loss([1, 1], [2.0, 3.0]) == 0
    assert metrics.accuracy_score(MANY, MANY, sample_weight=WEIGHTS[2]) == 1
    ids = np.arange(200_000)  # a square table of these would not fit in memory
    assert metrics.f1_score(ids, ids, average="macro") == 1
    assert metrics.adjusted_rand_score(ids, ids // 2) == 0


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("mean_squared_error", ([1, 2], [1, np.nan]), "y_pred contains NaN at row 1"),
        ("r2_score", ([1, 2], [1]), "inconsistent numbers of samples"),
        ("accuracy_score", ([], []), "empty y_true"),
        ("accuracy_score", ([0, 1], [0.2, 1]), "continuous"),
        ("accuracy_score", ([0, 1], ["0", "1"]), "string and number"),
        ("accuracy_score", (["a", None], ["a", "b"]), "None at row 1"),
        ("accuracy_score", ([[0, 2]], [[0, 1]]), "row 0, column 1"),
        ("confusion_matrix", (np.arange(40_000),) * 2, "limit"),
        ("log_loss", ([0, 1], [0.5, 1.5]), "y_proba holds 1.5 at row 1"),
        ("roc_auc_score", ([0, 1], [np.inf, 0]), "y_score contains infinity at row 0"),
        ("adjusted_rand_score", ([0, np.nan], [0, 1]), "labels_true contains NaN at row 1"),
        ("silhouette_score", ([[0], [1]], [0, 0]), "Number of labels is 1"),
        ("ndcg_score", ([[1, -1]], [[0, 1]]), "row 0, column 1"),
    ],
)
def test_bad_input_names_its_cause(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(*args)


def test_sequences_of_labels_are_refused():
    ragged = np.array([[], [1, 2]], object)
    with pytest.raises(ValueError, match="y_true holds sequences"):
        metrics.f1_score(ragged, ragged)


def test_huge_whole_weights_do_not_wrap_around():
    assert (
        metrics.confusion_matrix([0, 0, 1], [0, 0, 1], sample_weight=[2**62] * 3)[0, 0] == 2.0**63
    )


def test_the_area_under_a_long_curve():
    x = np.linspace(1, 0, 200_001)
    assert metrics.auc(x, x**2) == approx(1 / 3)
    with pytest.raises(ValueError, match="neither"):
        metrics.auc(np.r_[x, 1], np.r_[x, 1])


def test_r2_when_the_heaviest_row_is_far_from_the_others():
    y, weights = np.r_[1e9, np.zeros(10**5)], np.r_[2, np.ones(10**5)]
    assert metrics.r2_score(y, y * 0, sample_weight=weights) == approx(-2e-5, rel=1e-8)
