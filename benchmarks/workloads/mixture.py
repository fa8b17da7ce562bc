from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Data
from benchmarks.workload import Quality, Workload, drop_ins, fit, predict

TITLE = "Gaussian mixtures"
PATH = "mixture.GaussianMixture"
LIKELIHOOD = Quality("held-out log density", lambda model, data: model.score(data.X_test))
MEAN_OUTPUT = Quality("mean output", lambda output, _: float(np.mean(output, dtype=float)))


def _fit(label: str, data: Callable[[], Data], k: int, target: Any = 10, **params: Any) -> Workload:
    kind = params.get("covariance_type", "full")
    contenders = drop_ins(fit, PATH, "sklearn", n_components=k, random_state=0, **params)
    what = f"{params['max_iter']} iterations" if "max_iter" in params else "default fit"
    return Workload(f"{what}, {kind}, {label}, k={k}", data, contenders, LIKELIHOOD, target)


_middling = partial(datasets.blobs, 100_000, 16, 8, spread=6.0)
_fixed = partial(_fit, max_iter=15, tol=0)

WORKLOADS = [
    *(
        _fixed("100k x 16", _middling, 8, covariance_type=kind)
        for kind in ("full", "tied", "diag", "spherical")
    ),
    _fixed("100k x 16 float32", lambda: _middling().astype(np.float32), 8),
    _fixed("300k x 2", partial(datasets.blobs, 300_000, 2, 5, spread=1.5), 5),
    _fixed("20k x 64", partial(datasets.classification, 20_000, 64, classes=5), 10),
    # From rows, since rounding in float32 sends scikit-learn's k-means to another start.
    _fixed("10k of Fashion-MNIST", lambda: datasets.fashion_mnist().head(10_000), 20,
           covariance_type="diag", reg_covar=1e-3, init_params="random_from_data"),
    _fit("Diamonds", lambda: datasets.diamonds().standardised(), 10),
    _fit("500 x 10", partial(datasets.classification, 500, 10), 3, target=None),
    *(
        Workload(
            f"{method}, full, {label} x 16, k=8",
            lambda: _middling().head(2000),
            drop_ins(
                predict, PATH, "sklearn", method=method, rows=rows, n_components=8, random_state=0
            ),
            MEAN_OUTPUT,
        )
        for method, rows, label in (
            ("predict", None, "25k"),
            ("score_samples", None, "25k"),
            ("predict", 1, "1"),
        )
    ),
]  # fmt: skip
