from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Contender, Quality, Workload, drop_ins, fit, predict

TITLE = "Topic models"
PATH = "decomposition.LatentDirichletAllocation"
_HELD_OUT, _FOLD_IN_STEPS = 1000, 20


def _posts(rows: int | None = None) -> Data:
    data = datasets.newsgroups(counts=True)
    return data.head(rows) if rows else data


def _word_weights(model: Any, n_words: int) -> Any:
    if hasattr(model, "components_"):
        return model.components_
    weights = np.full((model.k, n_words), model.eta)
    columns = list(map(int, model.used_vocabs))
    weights[:, columns] = [model.get_topic_word_dist(t, normalize=False) for t in range(model.k)]
    return weights


def _completion(model: Any, data: Data) -> float:
    """The log-likelihood per word of half of each held-out post, given its other half.

    It reads only the topics, so it is the same measure for variational Bayes and for Gibbs.
    """
    posts = sp.coo_array(data.X_test[:: data.X_test.shape[0] // _HELD_OUT])
    weights = _word_weights(model, posts.shape[1]).astype(float)
    words = (weights / weights.sum(1, keepdims=True)).T
    seen = np.random.default_rng(0).binomial(posts.data.astype(int), 0.5)
    shares, own = np.ones((posts.shape[0], len(weights))), words[posts.col]
    for _ in range(_FOLD_IN_STEPS):
        ratios = sp.coo_array((seen / np.vecdot(shares[posts.row], own), posts.coords), posts.shape)
        shares = shares * (ratios @ words) + 1 / len(weights)
        shares /= shares.sum(1, keepdims=True)
    unseen = posts.data - seen
    return float(unseen @ np.log(np.vecdot(shares[posts.row], own)) / unseen.sum())


COMPLETION = Quality("held-out log-likelihood", _completion)
TOP_SHARE = Quality("mean top share", lambda shares, _: float(shares.max(1).mean()))


def _tomotopy(k: int, sweeps: int) -> Contender:
    """Collapsed Gibbs sampling with the same priors. Loading and indexing are not timed."""

    def prepare(data: Data) -> Callable[[], Any]:
        import tomotopy

        loaded = tomotopy.LDAModel(k=k, alpha=1 / k, eta=1 / k, seed=0)
        for post in data.X:
            loaded.add_doc(post.indices.repeat(post.data).astype(str).tolist())
        loaded.train(0, workers=1)  # a model cannot be copied before this

        def train() -> Any:
            model = loaded.copy()
            model.train(sweeps, workers=0)
            return model

        return train

    return prepare


def _fits(peer_jobs: int | None, **params: Any) -> dict[str, Contender]:
    return {
        "fastml": fit(f"fastml.{PATH}", random_state=0, **params),
        "sklearn": fit(f"sklearn.{PATH}", random_state=0, n_jobs=peer_jobs, **params),
    }


WORKLOADS = [
    Workload(
        "batch, 10 passes, 20 Newsgroups, 20 topics",
        _posts,
        _fits(-1, n_components=20),
        COMPLETION,
        20,
    ),
    Workload(
        "online, 2 passes, 20 Newsgroups, 20 topics",
        _posts,
        _fits(None, n_components=20, learning_method="online", max_iter=2),
        COMPLETION,
        20,
        note="scikit-learn runs in one process: on small batches, workers slow it down.",
    ),
    Workload(
        "batch, 5 passes, 4,000 posts, 50 topics",
        lambda: _posts(4000),
        _fits(-1, n_components=50, max_iter=5),
        COMPLETION,
        20,
    ),
    Workload("batch, 10 passes, 500 posts, 10 topics", lambda: _posts(500), _fits(-1), COMPLETION),
    Workload(
        "Gibbs to the likelihood of 10 batch passes, 20 Newsgroups, 20 topics",
        _posts,
        {"fastml": _fits(None, n_components=20)["fastml"], "tomotopy": _tomotopy(20, 21)},
        COMPLETION,
        note="tomotopy makes 21 sweeps, about the fewest that reach fastml's held-out likelihood.",
    ),
    *(
        Workload(
            f"transform, {label}, 20 topics",
            lambda: _posts(300),
            drop_ins(
                predict, PATH, "sklearn", method="transform", rows=rows, n_components=20,
                max_iter=2, random_state=0,
            ),
            TOP_SHARE,
        )
        for rows, label in ((3000, "3,000 posts"), (1, "one post"))
    ),
]  # fmt: skip
