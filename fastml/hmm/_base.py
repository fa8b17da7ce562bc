"""What hidden Markov models share: the chain, Baum-Welch, decoding and sampling."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from fastml._api import params
from fastml._api.base import Estimator, fits
from fastml._api.distributions import check_distribution, check_shaped, refuse_first
from fastml._api.editable import derived_from_values
from fastml._api.seeds import as_random_state
from fastml._engines.baum_welch import Count, dirichlet_mode
from fastml._engines.hmm import Sequences
from fastml._engines.hmm_emissions import Emissions
from fastml._engines.hmm_logs import Chain, Expectation, viterbi
from fastml._engines.tables import cumulative, draw
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress
from fastml.hmm._monitor import ConvergenceMonitor

PRIOR = params.real() | params.ARRAY_LIKE


def letters(allowed: str) -> params.Rule:
    return params.Rule(
        lambda value: isinstance(value, str) and set(value) <= set(allowed),
        f"a string of letters from {allowed!r}",
    )


def _sequences(lengths: Any, n_rows: int) -> Sequences:
    if lengths is None:
        return Sequences(n_rows)
    sizes = check_shaped(lengths, "lengths", (None,))
    refuse_first(sizes, (sizes < 0) | (sizes != np.rint(sizes)), "lengths", "Not a length")
    if sizes.sum() != n_rows:
        raise ValueError(f"lengths sums to {sizes.sum():.0f}, but X has {n_rows} rows.")
    return Sequences(n_rows, sizes[sizes > 0].astype(np.intp))


def _require_possible(found: Expectation) -> None:
    if not math.isfinite(found.log_likelihood):
        raise ValueError("X has probability zero under the model, so its states have no posterior.")


def _count(sequences: Sequences, chain: Chain, emissions: Emissions) -> Expectation:
    found = sequences.expect(chain, emissions, count=True)
    _require_possible(found)
    return found


class _Warmup(Estimator):
    """Compiles an HMM's kernels when it is fitted like any other estimator."""

    def __init__(self, model: "BaseHMM") -> None:
        self.model = model

    def fit(self, X: Array, y: Any = None) -> Self:
        X = X[:, :1] if get_tags(self.model).input_tags.categorical else X
        self.model.fit(X[:20]).fit(np.resize(X, (2000, X.shape[1]))).predict(X)  # both recursions
        return self


class BaseHMM(Estimator):
    _score_over_rows = "sum"
    _reads_sequences = True
    _rules: ClassVar[dict[str, params.Rule]] = {
        "n_components": params.integer(1),
        "startprob_prior": PRIOR,
        "transmat_prior": PRIOR,
        "algorithm": params.one_of("viterbi", "map"),
        "random_state": params.RANDOM_STATE,
        "n_iter": params.integer(0),
        "tol": params.real(brackets="[]"),
        "verbose": params.VERBOSE,
        "implementation": params.one_of("log", "scaling"),
    }
    _emission_attributes: ClassVar[tuple[str, ...]]
    _shaping_params: ClassVar[tuple[str, ...]]  # those that the attributes' shapes depend on
    n_components: int
    algorithm: str
    random_state: Any
    n_iter: int
    tol: float
    verbose: bool
    params: str
    init_params: str
    startprob_: Array
    transmat_: Array

    @classmethod
    def _warmup_example(cls) -> Estimator:
        return _Warmup(cls().set_params(n_components=2, n_iter=1, random_state=0))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _observations(self, X: Any, reset: bool) -> tuple[Any, int]:
        """X as `_emissions` takes it, and its number of rows."""
        raise NotImplementedError

    def _states(self) -> Any:
        """The emission attributes, checked and laid out for the engine."""
        raise NotImplementedError

    def _emissions(self, observations: Any, states: Any) -> Emissions:
        """The likelihoods of the observations, which are refused if they do not suit the states."""
        raise NotImplementedError

    def _start_states(self, observations: Any) -> Any:
        """Set the emission attributes that a fit begins from, and give their `_states`."""
        raise NotImplementedError

    def _step(self, observations: Any, states: Any) -> Callable[[Any, Count], Any]:
        """A function that takes an expectation, and gives it with the updated states."""
        raise NotImplementedError

    def _keep_states(self, states: Any) -> None:
        raise NotImplementedError

    def _emit(self, states: Any, path: Array, random: np.random.RandomState) -> Array:
        raise NotImplementedError

    def _n_emission_parameters(self) -> int:
        raise NotImplementedError

    def _require_fitted(self) -> None:
        """A model is ready once it has its probabilities, whether fitted or set by hand."""
        for name in ("startprob_", "transmat_", *self._emission_attributes):
            if name not in self.__dict__:
                raise NotFittedError(
                    f"This {type(self).__name__} is not fitted yet: call 'fit', or set "
                    f"{name.lstrip('_')}."
                )

    def _needs_start(self, letter: str, name: str) -> bool:
        return letter in self.init_params or name not in self.__dict__

    def _prior(self, name: str, shape: tuple[int, ...]) -> Array:
        prior, filled = check_shaped(getattr(self, name), name), np.empty(shape)
        try:
            filled[...] = prior
        except ValueError:
            raise ValueError(f"{name} has shape {prior.shape}, but needs {shape}.") from None
        return filled

    def _excess(self, letter: str, name: str, shape: tuple[int, ...]) -> Array:
        """A Dirichlet prior as `dirichlet_mode` takes it."""
        return self._prior(name, shape) - 1 if letter in self.params else np.full(shape, -np.inf)

    def _chain(self) -> Chain:
        k = self.n_components
        starts = check_distribution(self.startprob_, "startprob_", (k,))
        transitions = check_distribution(self.transmat_, "transmat_", (k, k))
        return Chain(np.concatenate([transitions, starts[None]]))

    @fits
    def fit(self, X: Any, lengths: Any = None) -> Self:
        """Run Baum-Welch on the rows of X: one sequence, or several of the given `lengths`."""
        observations, n_rows = self._observations(X, reset=True)
        sequences, k = _sequences(lengths, n_rows), self.n_components
        random = as_random_state(self.random_state)
        if self._needs_start("s", "startprob_"):
            self.startprob_ = random.dirichlet(np.full(k, 1 / k))
        if self._needs_start("t", "transmat_"):
            self.transmat_ = random.dirichlet(np.full(k, 1 / k), size=k)
        states, chain = self._start_states(observations), self._chain()
        step = self._step(observations, states)
        excess = np.concatenate(
            [
                self._excess("t", "transmat_prior", (k, k)),
                self._excess("s", "startprob_prior", (1, k)),
            ]
        )
        self.monitor_ = monitor = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)
        with Progress("Baum-Welch", self.n_iter) as progress:
            while not monitor.converged:
                found, states = step(states, partial(_count, sequences, chain))
                chain = Chain(dirichlet_mode(chain.probabilities, found.moves, excess))
                monitor.report(found.log_likelihood)
                progress.advance(log_likelihood=found.log_likelihood)
        if "s" in self.params:
            self.startprob_ = chain.initial.copy()
        if "t" in self.params:
            self.transmat_ = chain.transitions.copy()
        self._keep_states(states)
        return self

    def _model(self) -> tuple[Chain, Any]:
        """The chain and the states, checked again whenever an attribute has changed."""
        self._require_fitted()
        names = "startprob_", "transmat_", *self._emission_attributes
        sources = tuple(map(self.__dict__.get, names))
        shapes = [getattr(self, name) for name in self._shaping_params]
        return derived_from_values(
            self, "model", sources, lambda: (self._chain(), self._states()), shapes
        )

    def _query(self, X: Any, lengths: Any) -> tuple[Chain, Emissions, Sequences]:
        chain, states = self._model()
        observations, n_rows = self._observations(X, reset=False)
        return chain, self._emissions(observations, states), _sequences(lengths, n_rows)

    def score(self, X: Any, lengths: Any = None) -> float:
        """Return the log-likelihood of the sequences; minus infinity if one is impossible."""
        chain, emissions, sequences = self._query(X, lengths)
        return sequences.expect(chain, emissions).log_likelihood

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Array]:
        """Return the log-likelihood, and each row's posterior over the states."""
        chain, emissions, sequences = self._query(X, lengths)
        posteriors = np.empty((len(sequences.begins), self.n_components))
        found = sequences.expect(chain, emissions, posteriors=posteriors)
        _require_possible(found)
        return found.log_likelihood, posteriors

    def predict_proba(self, X: Any, lengths: Any = None) -> Array:
        """Return each row's posterior over the states, given its whole sequence."""
        return self.score_samples(X, lengths)[1]

    def decode(
        self, X: Any, lengths: Any = None, algorithm: str | None = None
    ) -> tuple[float, Array]:
        """Return a score and a state for each row.

        "viterbi" gives the likeliest path and its log probability. "map" gives each row's
        likeliest state, and the expected number of them that are right.
        """
        algorithm = algorithm or self.algorithm
        self._rules["algorithm"].check("algorithm", algorithm, type(self).__name__)
        if algorithm == "map":
            posteriors = self.predict_proba(X, lengths)
            return float(posteriors.max(1).sum()), posteriors.argmax(1)
        chain, emissions, sequences = self._query(X, lengths)
        return viterbi(chain, emissions, sequences.begins)

    def predict(self, X: Any, lengths: Any = None) -> Array:
        """Return the states that `decode` finds."""
        return self.decode(X, lengths)[1]

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """Return the observations and states of one sequence, begun in `currstate` if given."""
        chain, states = self._model()
        params.integer(1).check("n_samples", n_samples, "sample")
        state_rule = params.NONE | params.integer(0, self.n_components - 1)
        state_rule.check("currstate", currstate, "sample")
        random = as_random_state(self.random_state if random_state is None else random_state)
        uniforms, steps = random.random_sample(n_samples), cumulative(chain.transitions).tolist()
        first = draw(chain.initial, uniforms[:1])[0] if currstate is None else currstate
        walk = accumulate(
            uniforms[1:].tolist(), lambda state, u: bisect_right(steps[state], u), initial=first
        )
        path = np.fromiter(walk, np.intp, n_samples)
        return self._emit(states, path, random), path

    def get_stationary_distribution(self) -> Array:
        """Return a distribution over the states that `transmat_` leaves as it is."""
        if "transmat_" not in self.__dict__:
            self._require_fitted()
        k = self.n_components
        balance = check_distribution(self.transmat_, "transmat_", (k, k)).T.copy()
        # Outflows are summed, not taken from 1, which would round a sticky state's to nothing.
        np.fill_diagonal(balance, 0)
        balance -= np.diag(balance.sum(0))
        equations = np.vstack([balance / (np.abs(balance).max() or 1), np.ones(k)])
        shares = np.maximum(np.linalg.lstsq(equations, np.eye(k + 1)[k])[0], 0)
        return shares / shares.sum()

    def _n_parameters(self) -> int:
        return self.n_components**2 - 1 + self._n_emission_parameters()

    def aic(self, X: Any, lengths: Any = None) -> float:
        """Return Akaike's information criterion; lower is better."""
        return -2 * self.score(X, lengths) + 2 * self._n_parameters()

    def bic(self, X: Any, lengths: Any = None) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return -2 * self.score(X, lengths) + self._n_parameters() * math.log(len(X))
