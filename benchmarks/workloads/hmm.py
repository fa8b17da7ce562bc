"""In this family, y holds the lengths of the sequences."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Contender, Quality, Workload, fit, load, predict

TITLE = "Hidden Markov models"
LIKELIHOOD = Quality("log-likelihood", lambda model, data: model.monitor_.history[-1])
MEAN_OUTPUT = Quality("mean output", lambda output, _: float(np.mean(output)))


def _regimes(rows: int, k: int, features: int = 0, length: int | None = None) -> Data:
    """States that last ten steps on average, seen as Gaussians or else as one of 4k symbols."""
    rng = np.random.default_rng(0)
    states = rng.integers(k, size=rows)[np.cumsum(rng.random(rows) < 0.1)]
    if features:
        X = rng.normal(0, 2, (k, features))[states] + rng.normal(size=(rows, features))
    else:
        X = ((4 * states + rng.geometric(0.25, rows)) % (4 * k))[:, None]
    lengths = None
    if length:
        cuts = np.sort(rng.choice(rows - 1, rows // length - 1, replace=False)) + 1
        lengths = np.diff(cuts, prepend=0, append=rows)
    return Data(X, lengths, X)


def _libraries(timed: Any, name: str, **params: Any) -> dict[str, Contender]:
    common = {"random_state": 0, "implementation": "scaling"} | params
    return {library: timed(f"{library}.hmm.{name}", **common) for library in ("fastml", "hmmlearn")}


def _training(
    label: str, data: Callable[[], Data], k: int, kind: str = "", target: Any = 10
) -> Workload:
    name, params = ("GaussianHMM", {"covariance_type": kind}) if kind else ("CategoricalHMM", {})
    return Workload(
        f"10 iterations, {kind or 'categorical'}, {label}, {k} states",
        data,
        _libraries(fit, name, n_components=k, tol=-np.inf, **params),
        LIKELIHOOD,
        target,
    )


def _from_start(library: str) -> Contender:
    """Baum-Welch alone: the means are given, so there are no k-means starts."""

    def prepare(data: Data) -> Callable[[], Any]:
        def train() -> Any:
            model = load(f"{library}.hmm.GaussianHMM")(
                6, tol=-np.inf, init_params="stc", implementation="scaling", random_state=0
            )
            model.means_ = data.X[:600:100]
            return model.fit(data.X)

        return train

    return prepare


def _queried() -> Data:
    data = _regimes(300_000, 8, 4)
    return data._replace(X=data.X[:5000])


WORKLOADS = [
    _training("E. coli genome", datasets.ecoli_genome, 2),
    _training("one sequence of 500k", partial(_regimes, 500_000, 8), 8),
    _training("one sequence of 60k", partial(_regimes, 60_000, 32), 32),
    _training("5k sequences of 30", partial(_regimes, 150_000, 5, length=30), 5),
    _training("one sequence of 300k x 4", partial(_regimes, 300_000, 6, 4), 6, "diag"),
    Workload(
        "10 iterations from given means, diag, one sequence of 300k x 4, 6 states",
        partial(_regimes, 300_000, 6, 4),
        {library: _from_start(library) for library in ("fastml", "hmmlearn")},
        LIKELIHOOD,
        10,
    ),
    _training("one sequence of 100k x 10", partial(_regimes, 100_000, 4, 10), 4, "full"),
    _training("2k sequences of 50 x 3", partial(_regimes, 100_000, 4, 3, 50), 4, "diag"),
    _training("one sequence of 500 x 2", partial(_regimes, 500, 3, 2), 3, "diag", None),
    *(
        Workload(
            f"{method}, diag, {label} x 4, 8 states",
            _queried,
            _libraries(predict, "GaussianHMM", method=method, rows=rows, n_components=8),
            MEAN_OUTPUT,
        )
        for method, rows, label in (
            ("predict", None, "300k"),
            ("predict_proba", None, "300k"),
            ("score", None, "300k"),
            ("predict", 1, "1"),
            ("score", 100, "100"),
        )
    ),
]
