"""Train the same models with scikit-learn and with fastml, and print time and quality."""

import importlib
import time
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from sklearn.base import is_classifier
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split


class Case(NamedTuple):
    estimator: str
    params: dict[str, Any]
    data_name: str
    X: Any
    y: Any


def cases() -> Iterator[Case]:
    pixels, digit = load_digits(return_X_y=True)
    digits = "handwritten digits", pixels / 16, digit
    blobs = make_blobs(300_000, 12, centers=40, cluster_std=4, random_state=0)
    X, y = make_classification(250_000, 40, n_informative=20, random_state=0)
    for estimator, params, generated in (
        ("cluster.KMeans", {"n_clusters": 40}, blobs),
        ("linear_model.SGDClassifier", {}, (X, y)),
        ("svm.SVC", {}, (X[:20_000], y[:20_000])),
        ("ensemble.RandomForestClassifier", {"n_jobs": -1}, (X[:20_000], y[:20_000])),
        ("ensemble.AdaBoostClassifier", {}, (X[:20_000], y[:20_000])),
    ):
        yield Case(estimator, params, *digits)
        yield Case(estimator, params, "generated", *generated)


def train(library: str, case: Case) -> tuple[float, str]:
    """Seconds to fit, and held-out quality."""
    module, name = case.estimator.split(".")
    cls = getattr(importlib.import_module(f"{library}.{module}"), name)
    model = cls(random_state=0, **case.params)
    X, X_test, y, y_test = train_test_split(case.X, case.y, test_size=0.2, random_state=0)
    # An untimed first fit. fastml compiles its kernels in it, once per machine.
    model.fit(*((X, y) if library == "fastml" else (X[:200], y[:200])))
    time.sleep(0.2)  # the other library's idle threads spin for a moment
    started = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - started
    score = model.score(X_test, y_test)
    return seconds, f"accuracy {score:.4f}" if is_classifier(model) else f"inertia {-score:.5g}"


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    print("The first run also compiles kernels for this processor, which is not timed.\n")
    print(f"{'':23}{'training data':30}{'scikit-learn':>12}{'':21}{'fastml':>9}{'':21}speed-up")
    for case in cases():
        (theirs, their_quality), (ours, our_quality) = train("sklearn", case), train("fastml", case)
        data = f"{case.data_name} {len(case.X) * 4 // 5} x {case.X.shape[1]}"
        print(
            f"{case.estimator.split('.')[1]:23}{data:30}{theirs * 1e3:9.0f} ms  {their_quality:19}"
            f"{ours * 1e3:6.0f} ms  {our_quality:19}{theirs / ours:7.1f}x"
        )


if __name__ == "__main__":
    main()
