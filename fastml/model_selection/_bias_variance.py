"""How much of a model's error is bias, variance and noise, estimated by the bootstrap."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_consistent_length, indexable

from fastml._api import params
from fastml._api.dask_inputs import refuse_dask
from fastml._api.seeds import as_random_state
from fastml._api.targets import check_labels, check_targets, encode_labels
from fastml._kernels.rows import Array
from fastml.model_selection._candidates import configured
from fastml.model_selection._dispatch import Workers, evaluate
from fastml.model_selection._family import Fitted, Outcome
from fastml.model_selection._folds import Data, Fold, row_count
from fastml.model_selection._setup import check_arguments


class BiasVariance(NamedTuple):
    """Means over the test rows. See `bias_variance_decomposition`.

    Attributes
    ----------
    loss, bias, variance, noise, net_variance : float
    main_prediction : ndarray of shape (n_test,)
    """

    loss: float
    bias: float
    variance: float
    noise: float
    net_variance: float
    main_prediction: Array


class _Resamples(Data):
    """Each fold trains on a bootstrap sample, and is asked about the same other rows."""

    def __init__(self, X: Any, y: Any, X_test: Any, seeds: list[int]) -> None:
        super().__init__(X, y, {}, [])
        self._X_test, self._seeds = X_test, seeds

    def __len__(self) -> int:
        return len(self._seeds)

    def fold(self, number: int, pairwise: bool, seed: int | None) -> Fold:
        random = np.random.default_rng(self._seeds[number])
        train = random.integers(self.n_rows, size=self.n_rows)
        fold = Fold(self, number, train, train[:0], pairwise, int(random.integers(2**31 - 1)))
        # A copy, since another library's model may write into it.
        asked = np.asarray(self._X_test)[:, train] if pairwise else copy.deepcopy(self._X_test)
        return fold.with_X(fold.X_fit, lambda _: asked)


class _Predictions:
    raises, shows_rows = True, False

    def __call__(self, fitted: Fitted) -> Outcome:
        return Outcome(np.asarray(fitted.answer("test", "predict")))


def _squared(predictions: Array, y: Array, optimal: Array) -> BiasVariance:
    predictions = predictions.reshape(-1, *y.shape)
    main = predictions.mean(axis=0, dtype=float)
    variance = float(np.mean([np.mean((own - main) ** 2) for own in predictions]))
    errors = (float(np.mean((a - b) ** 2)) for a, b in ((main, y), (main, optimal), (y, optimal)))
    missed, bias, noise = errors
    return BiasVariance(missed + variance, bias, variance, noise, variance, main)


def _zero_one(predictions: Array, y: Array, optimal: Array) -> BiasVariance:
    predictions = predictions.reshape(-1, len(y))
    classes, codes = encode_labels(predictions.ravel())
    votes, rows = np.zeros((len(y), len(classes)), np.intp), np.arange(len(y))
    for own in codes.reshape(predictions.shape):
        votes[rows, own] += 1
    main = classes[votes.argmax(axis=1)]
    pairs = (predictions, y), (main, optimal), (predictions, main), (y, optimal)
    loss, bias, variance, noise = (float(np.mean(a != b)) for a, b in pairs)
    net = float(np.mean(predictions != optimal)) - bias
    return BiasVariance(loss, bias, variance, noise, net, main)


def bias_variance_decomposition(
    estimator: Any, X_train: Any, y_train: Any, X_test: Any, y_test: Any, *, loss: str = "squared",
    y_optimal: Any = None, n_rounds: int = 200, random_state: Any = None, n_jobs: int | None = None,
) -> BiasVariance:  # fmt: skip
    """Fit on bootstrap samples, and split the test loss by Domingos's definitions.

    Parameters
    ----------
    estimator : estimator
    X_train, y_train : array-like
        Each round draws as many of these rows, with replacement.
    X_test, y_test : array-like
    loss : {"squared", "zero_one"}, default="squared"
    y_optimal : array-like, default=None
        The best possible prediction for each test row: the true function, or Bayes's class. One
        target for each row cannot tell noise from bias, so without it `bias` holds both and
        `noise` is 0.
    n_rounds : int, default=200
    random_state : int, RandomState or None
        Draws the samples, and seeds an estimator whose own `random_state` is None.
    n_jobs : int, default=None
        As for `GridSearchCV`.

    Returns
    -------
    BiasVariance
        `main_prediction` is each row's mean prediction, or its most frequent one. `bias` is the
        loss of that against `y_optimal` (so the squared bias), `variance` that of the predictions
        against it, `noise` that of `y_optimal` against `y_test`, and `loss` that of the predictions
        against `y_test`. ``bias + net_variance`` is their loss against `y_optimal`: under zero-one
        loss, variance helps on the rows where the main prediction is wrong.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml.linear_model import Ridge
    >>> from fastml.model_selection import bias_variance_decomposition
    >>> X, y = load_diabetes(return_X_y=True)
    >>> parts = bias_variance_decomposition(Ridge(), X[:300], y[:300], X[300:], y[300:])
    >>> parts.bias > 10 * parts.variance
    True
    """
    owner = "bias_variance_decomposition"
    check_arguments(owner, estimator=estimator, n_jobs=n_jobs)
    params.one_of("squared", "zero_one").check("loss", loss, owner)
    params.integer(2).check("n_rounds", n_rounds, owner)
    params.RANDOM_STATE.check("random_state", random_state, owner)
    for name, value in {"X_train": X_train, "y_train": y_train, "X_test": X_test}.items():
        refuse_dask(value, name)
    check_consistent_length(X_test, y_test)
    check: Any = partial(check_targets, multi_output=True) if loss == "squared" else check_labels
    y_test = check(y_test, row_count(X_test), name="y_test")
    optimal = y_test if y_optimal is None else check(y_optimal, len(y_test), name="y_optimal")
    seeds = as_random_state(random_state).randint(2**31 - 1, size=n_rounds).tolist()
    X_train, y_train = indexable(X_train, y_train)
    data = _Resamples(X_train, y_train, X_test, seeds)
    models = configured(estimator, [{}])
    (outcomes,) = evaluate(models, data, _Predictions(), Workers(n_jobs), share=False)
    predictions = np.stack([outcome.test for outcome in outcomes])
    if predictions[0].size != y_test.size or optimal.size != y_test.size:
        raise ValueError("y_test, y_optimal and the predictions need the same number of outputs.")
    decompose = _squared if loss == "squared" else _zero_one
    return decompose(predictions, y_test, optimal.reshape(y_test.shape))
