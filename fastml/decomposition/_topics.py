import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._api import params
from fastml._api.base import Estimator, fits
from fastml._api.distributions import check_shaped, require_non_negative
from fastml._api.inputs import check_X, float_dtype
from fastml._api.seeds import as_random_state
from fastml._engines.compress import compressed
from fastml._engines.matrix import frozen
from fastml._engines.topic_passes import Online, Passes, random_start, training_type
from fastml._engines.topics import Topics, document_topics
from fastml._kernels.rows import Array, Csr
from fastml._kernels.topics import Inference
from fastml._runtime.progress import Progress


def _perplexity(bound: float, n_words: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.exp(-np.float64(bound) / n_words))


class LatentDirichletAllocation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Topics of a matrix of word counts, by batch or online variational Bayes.

    Parameters
    ----------
    n_components : int, default=10
        The number of topics.
    doc_topic_prior, topic_word_prior : float, optional
        Dirichlet concentrations; by default ``1 / n_components``.
    learning_method : {"batch", "online"}, default="batch"
        Update the topics once in each pass, or after each batch of documents.
    learning_decay : float, default=0.7
        How fast online updates shrink; above 0.5 they converge.
    learning_offset : float, default=10.0
        Online update t has the rate ``(learning_offset + t) ** -learning_decay``.
    max_iter : int, default=10
        Passes over the documents.
    batch_size : int, default=128
        Documents in one online update.
    evaluate_every : int, default=-1
        If positive, measure the perplexity after so many passes, and stop once it has settled.
    total_samples : float, default=1e6
        The size of the whole corpus, for `partial_fit`.
    perp_tol : float, default=0.1
        The change in perplexity below which it has settled.
    mean_change_tol : float, default=1e-3
        A document's topics are iterated until they change less on average.
    max_doc_update_iter : int, default=100
        The most iterations for one document.
    n_jobs : int, optional
        Threads; by default all.
    verbose : int, default=0
        Print a line for each pass.
    random_state : int, RandomState or None
        Seeds the starts of topics and documents.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The prior plus the expected count of each word in each topic.
    exp_dirichlet_component_ : ndarray of shape (n_components, n_features)
        ``exp(E[log p(word | topic)])``, which is what `transform` reads.
    bound_ : float
        The perplexity of the training documents.
    n_iter_, n_batch_iter_ : int
        The passes made, and the number of the next update.
    doc_topic_prior_, topic_word_prior_ : float
    random_state_ : RandomState
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.decomposition import LatentDirichletAllocation
    >>> X = [[9, 5, 0, 0], [8, 6, 0, 0], [0, 0, 4, 9], [0, 0, 5, 7]]
    >>> model = LatentDirichletAllocation(2, random_state=0).fit(X)
    >>> sorted(model.top_words(2, ["cat", "dog", "bus", "car"]).tolist())
    [['car', 'bus'], ['cat', 'dog']]
    """

    _rules: ClassVar[dict[str, params.Rule]] = {
        "n_components": params.integer(1),
        "doc_topic_prior": params.NONE | params.real(0),
        "topic_word_prior": params.NONE | params.real(0),
        "learning_method": params.one_of("batch", "online"),
        "learning_decay": params.real(0, 1),
        "learning_offset": params.real(1),
        "max_iter": params.integer(0),
        "batch_size": params.integer(1),
        "evaluate_every": params.integer(),
        "total_samples": params.POSITIVE,
        "perp_tol": params.real(0),
        "mean_change_tol": params.real(0),
        "max_doc_update_iter": params.integer(0),
        "n_jobs": params.N_JOBS,
        "verbose": params.VERBOSE,
        "random_state": params.RANDOM_STATE,
    }
    components_: Array

    def __init__(
        self,
        n_components: int = 10,
        *,
        doc_topic_prior: float | None = None,
        topic_word_prior: float | None = None,
        learning_method: str = "batch",
        learning_decay: float = 0.7,
        learning_offset: float = 10.0,
        max_iter: int = 10,
        batch_size: int = 128,
        evaluate_every: int = -1,
        total_samples: float = 1e6,
        perp_tol: float = 0.1,
        mean_change_tol: float = 1e-3,
        max_doc_update_iter: int = 100,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.doc_topic_prior = doc_topic_prior
        self.topic_word_prior = topic_word_prior
        self.learning_method = learning_method
        self.learning_decay = learning_decay
        self.learning_offset = learning_offset
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.evaluate_every = evaluate_every
        self.total_samples = total_samples
        self.perp_tol = perp_tol
        self.mean_change_tol = mean_change_tol
        self.max_doc_update_iter = max_doc_update_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32", "float64"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _counts(self, X: Any, reset: bool) -> tuple[Csr, np.dtype[Any]]:
        """X as float64 CSR, and the type that it came in."""
        X = check_X(self, X, reset=reset)
        require_non_negative(X)
        counts = compressed(X)
        return counts._replace(data=frozen(counts.data, np.float64)), X.dtype

    def _inference(self, k: int) -> Inference:
        prior, tol = float(self.doc_topic_prior_), float(self.mean_change_tol)
        return Inference(k, prior, int(self.max_doc_update_iter), tol)

    def _start(self, n_words: int) -> Topics:
        self.random_state_ = as_random_state(self.random_state)
        self.n_batch_iter_, self.n_iter_ = 1, 0
        self.doc_topic_prior_, self.topic_word_prior_ = (
            1 / self.n_components if prior is None else prior
            for prior in (self.doc_topic_prior, self.topic_word_prior)
        )
        return Topics(random_start(self.random_state_, self.n_components, n_words))

    def _passes(self, topics: Topics, corpus: float | None) -> Passes:
        """Batch updates or, given the size of the corpus, online ones."""
        online = None
        if corpus is not None:
            online = Online(self.batch_size, corpus, self.learning_offset, self.learning_decay)
        inference, prior = self._inference(topics.k), self.topic_word_prior_
        return Passes(topics, inference, prior, self.random_state_, online, self.n_batch_iter_)

    def _keep(self, topics: Topics, dtype: Any) -> None:
        self.components_ = topics.components(dtype)
        self.exp_dirichlet_component_ = topics.weights(dtype)

    def _training_perplexity(self, topics: Topics, X: Csr, dtype: Any) -> float:
        self._keep(topics, dtype)
        bound = topics.refresh().bound(X, self._inference(topics.k), self.topic_word_prior_)
        return _perplexity(bound, X.data.sum())

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn topics from counts, dense or sparse, with one row for each document."""
        X, dtype = self._counts(X, reset=True)
        topics, last = self._start(X.shape[1]), math.inf
        training = self._passes(topics, X.shape[0] if self.learning_method == "online" else None)
        training.dtype = training_type(X, training.inference, training.word_prior)
        with Progress("topics", self.max_iter * X.shape[0], "doc") as progress:
            for passes in range(1, self.max_iter + 1):
                due = self.evaluate_every > 0 and passes % self.evaluate_every == 0
                training.run(X, passes < self.max_iter and not due, progress)
                self.n_batch_iter_ = training.update
                if due:
                    self.bound_ = self._training_perplexity(topics, X, dtype)
                if self.verbose:
                    figure = f", perplexity {self.bound_:.4f}" if due else ""
                    print(f"Pass {passes} of {self.max_iter}{figure}")
                if due:
                    if abs(last - self.bound_) < self.perp_tol:
                        return self
                    last = self.bound_
                self.n_iter_ = passes
            self.bound_ = self._training_perplexity(topics, X, dtype)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Make online updates from these documents, taken as part of `total_samples`."""
        first = not hasattr(self, "components_")
        X, dtype = self._counts(X, reset=first)
        topics = self._start(X.shape[1]) if first else self._topics()
        training = self._passes(topics, self.total_samples)
        with Progress("topics", X.shape[0], "doc") as progress:
            training.run(X, False, progress)
        self.n_batch_iter_ = training.update
        self._keep(topics, dtype if first else self._dtype)
        return self

    @property
    def _dtype(self) -> type:
        return float_dtype(np.asarray(self.components_).dtype)

    def _topics(self) -> Topics:
        components = check_shaped(self.components_, "components_", (None, self.n_features_in_))
        require_non_negative(components, "components_")
        return Topics(components)

    def transform(self, X: Any, *, normalize: bool = True) -> Array:
        """Return each document's share in each topic or, unnormalised, its Dirichlet parameters."""
        with self._threads():
            X = self._counts(X, reset=False)[0]
            components = self._fitted_array("components_", (None, X.shape[1]))
            weights = self._fitted_array("exp_dirichlet_component_", components.shape)
            weights = weights.astype(float_dtype(weights.dtype), copy=False)
            gammas = document_topics(X, weights, components, self._inference(len(weights)))
        if normalize:
            gammas = gammas / gammas.sum(1, keepdims=True)
        return np.ascontiguousarray(gammas, self._dtype)

    def fit_transform(self, X: Any, y: Any = None, *, normalize: bool = True) -> Array:
        """Fit, and `transform` the same documents."""
        return self.fit(X).transform(X, normalize=normalize)

    def _bound(self, X: Any, sub_sampling: bool) -> tuple[float, float]:
        """The bound, and the number of words that it covers."""
        with self._threads():
            X, topics = self._counts(X, reset=False)[0], self._topics().refresh()
            scale = self.total_samples / X.shape[0] if sub_sampling else 1.0
            bound = topics.bound(X, self._inference(topics.k), self.topic_word_prior_, scale)
        return bound, scale * X.data.sum()

    def score(self, X: Any, y: Any = None) -> float:
        """Return the variational lower bound on the log-likelihood of X."""
        return self._bound(X, False)[0]

    def perplexity(self, X: Any, sub_sampling: bool = False) -> float:
        """Return ``exp(-score / words)``; with `sub_sampling`, X stands for `total_samples`."""
        return _perplexity(*self._bound(X, sub_sampling))

    def top_words(self, n_words: int = 10, vocabulary: Any = None) -> Array:
        """Return each topic's likeliest words, likeliest first, in an array with a row per topic.

        Words are taken from `vocabulary`, such as a vectoriser's ``get_feature_names_out()``, or
        else from the training frame's columns. With neither, they are column numbers.
        """
        self._require_fitted()
        params.integer(1).check("n_words", n_words, "top_words")
        columns = np.argsort(-np.asarray(self.components_), axis=1, kind="stable")[:, :n_words]
        names = getattr(self, "feature_names_in_", None) if vocabulary is None else vocabulary
        if names is None:
            return columns
        if np.shape(names) != (self.n_features_in_,):
            raise ValueError(
                f"vocabulary has shape {np.shape(names)}, but must list the {self.n_features_in_} "
                "words in the order of the columns."
            )
        return np.asarray(names)[columns]
