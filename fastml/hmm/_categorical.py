from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from fastml._api import params as rules
from fastml._api.distributions import check_distribution, refuse_first, require_non_negative
from fastml._api.inputs import check_columns, require_finite, to_numbers
from fastml._api.seeds import as_random_state
from fastml._engines.baum_welch import symbol_step
from fastml._engines.hmm_emissions import Symbols, SymbolStates
from fastml._engines.matrix import frozen
from fastml._engines.tables import draw
from fastml._kernels.rows import Array
from fastml.hmm._base import PRIOR, BaseHMM, letters

MAX_SYMBOLS = 2**24
_GAP = -1


def _require_below(symbols: Array, n_symbols: int) -> None:
    if int(symbols.max()) >= n_symbols:
        refuse_first(symbols, symbols >= n_symbols, "X", f"Symbols must be below {n_symbols}")


def _symbols(X: Array) -> Array:
    known = X
    if X.dtype.kind == "f":
        require_finite(X, allow_nan=True)
        known, X = np.nan_to_num(X), np.nan_to_num(X, nan=_GAP)
        refuse_first(known, known != np.rint(known), "X", "Symbols must be whole numbers")
    require_non_negative(known)
    if X.dtype.itemsize >= 4:  # narrower types cannot wrap around
        _require_below(known, MAX_SYMBOLS)
    return frozen(X, np.int32).reshape(-1)


class CategoricalHMM(BaseHMM):
    """A hidden Markov model that emits symbols 0, 1, 2, ... X is one column; NaN is a gap.

    Parameters
    ----------
    n_components : int, default=1
        The number of states.
    startprob_prior, transmat_prior, emissionprob_prior : float or array, default=1.0
        Dirichlet concentrations; 1 gives maximum likelihood.
    n_features : int, optional
        The number of symbols; by default, one more than the greatest in the training data.
    algorithm : {"viterbi", "map"}, default="viterbi"
        What `decode` and `predict` use.
    random_state : int, RandomState or None
        Seeds the start of a fit, and `sample`.
    n_iter : int, default=10
        The most iterations of Baum-Welch.
    tol : float, default=0.01
        Stop once the log-likelihood gains less.
    verbose : bool, default=False
        Print each iteration's log-likelihood to standard error.
    params, init_params : str, default="ste"
        What `fit` updates, and what it starts afresh: (s)tarts, (t)ransitions, (e)missions.
    implementation : {"log", "scaling"}, default="log"
        Left to fastml, which scales where that is exact and uses logs elsewhere.

    Attributes
    ----------
    startprob_ : ndarray of shape (n_components,)
    transmat_ : ndarray of shape (n_components, n_components)
        Row i holds the probabilities of the state that follows state i.
    emissionprob_ : ndarray of shape (n_components, n_features)
    monitor_ : ConvergenceMonitor
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from fastml.hmm import CategoricalHMM
    >>> model = CategoricalHMM(2)
    >>> model.startprob_, model.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
    >>> model.emissionprob_ = [[0.9, 0.1], [0.2, 0.8]]
    >>> model.predict([[0], [0], [1], [float("nan")], [1]])
    array([0, 0, 1, 1, 1])
    """

    _rules = BaseHMM._rules | {
        "emissionprob_prior": PRIOR,
        "n_features": rules.NONE | rules.integer(1, MAX_SYMBOLS),
        "params": letters("ste"),
        "init_params": letters("ste"),
    }
    _emission_attributes = ("emissionprob_",)
    _shaping_params = ("n_components", "n_features")
    emissionprob_: Array

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10,
        tol: float = 0.01,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self.n_components = n_components
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.emissionprob_prior = emissionprob_prior
        self.n_features = n_features
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags

    def _states(self) -> SymbolStates:
        shape = self.n_components, self.n_features
        return SymbolStates(check_distribution(self.emissionprob_, "emissionprob_", shape))

    def _observations(self, X: Any, reset: bool) -> tuple[Array, int]:
        numbers = to_numbers(X, "X")
        if not isinstance(numbers, np.ndarray) or numbers.shape[1] != 1 or not len(numbers):
            raise ValueError(
                f"X must be one dense column of symbols, not of shape {numbers.shape}."
            )
        if reset or "n_features_in_" in self.__dict__:
            check_columns(self, X, 1, reset)
        return _symbols(numbers), len(numbers)

    def _start_states(self, observations: Array) -> SymbolStates:
        if self._needs_start("e", "emissionprob_"):
            n_symbols = self.n_features or max(int(observations.max()), 0) + 1
            table = as_random_state(self.random_state).rand(self.n_components, n_symbols)
            self.emissionprob_ = table / table.sum(1, keepdims=True)
        return self._emissions(observations, self._states()).states

    def _emissions(self, observations: Array, states: SymbolStates) -> Symbols:
        _require_below(observations, states.probabilities.shape[1])
        return Symbols(observations, states)

    def _step(self, observations: Array, states: SymbolStates) -> Any:
        excess = self._excess("e", "emissionprob_prior", states.probabilities.shape)
        return partial(symbol_step, observations, excess)

    def _keep_states(self, states: SymbolStates) -> None:
        if "e" in self.params:
            self.emissionprob_ = np.ascontiguousarray(states.probabilities)

    def _emit(self, states: SymbolStates, path: Array, random: np.random.RandomState) -> Array:
        uniforms, symbols = random.random_sample(len(path)), np.empty((len(path), 1), np.intp)
        for state, row in enumerate(states.probabilities):
            own = path == state
            symbols[own, 0] = draw(row, uniforms[own])
        return symbols

    def _n_emission_parameters(self) -> int:
        return self.n_components * (np.shape(self.emissionprob_)[1] - 1)
