"""``python -m fastml info`` and ``python -m fastml warmup``."""

import argparse
import platform
import time
import warnings
from importlib.metadata import version

import numpy as np
import scipy.sparse as sp
from llvmlite.binding import get_host_cpu_name
from numba import config
from sklearn.utils import get_tags
from threadpoolctl import threadpool_info

import fastml
from fastml._api.base import Estimator
from fastml._catalogue import public_estimators
from fastml._runtime.cache import cache_folder
from fastml._runtime.config import thread_count
from fastml._runtime.vector import REGISTER_BITS

_PREDICTIONS = ("predict", "predict_proba", "decision_function", "transform", "score_samples")


def info() -> None:
    blas = {
        f"{library['internal_api']} {library.get('architecture', '')}".strip()
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    facts = {
        "fastml": fastml.__version__,
        "python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "numba", "scikit-learn")},
        "processor": f"{config.CPU_NAME or get_host_cpu_name()} ({platform.machine()})",
        "vector bits": REGISTER_BITS,
        "threads": thread_count(),
        "blas": ", ".join(sorted(blas)),
        "cache": f"{cache_folder()} ({len(list(cache_folder().glob('fastml.*')))} kernels)",
    }
    for name, value in facts.items():
        print(f"{name:14}{value}")


def _exercise(estimator: Estimator) -> None:
    """Fit and predict with each type of input, on few rows, and on narrow and wide data."""
    accepts = get_tags(estimator).input_tags
    for n_rows, n_features in ((200, 4), (600, 4), (600, 80)):
        counts = np.random.default_rng(0).poisson(2, (n_rows, n_features))
        for dtype in (np.float64, np.float32):
            dense = counts.astype(dtype)
            for X in (dense, sp.csr_array(dense)) if accepts.sparse else (dense,):
                for n_classes in (2, 3):
                    estimator.fit(X, counts[:, 0] % n_classes)
                    for method in _PREDICTIONS:
                        if hasattr(estimator, method):
                            getattr(estimator, method)(X)


def warmup(estimators: dict[str, Estimator]) -> None:
    for name, estimator in estimators.items():
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            _exercise(estimator)
        print(f"{name:56}{time.perf_counter() - started:5.1f} s")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m fastml")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show versions, processor, threads and the cache")
    compile_ahead = commands.add_parser("warmup", help="compile kernels into the cache now")
    compile_ahead.add_argument("names", nargs="*", help="such as KMeans or svm; default: all")
    options = parser.parse_args(arguments)
    if options.command == "info":
        info()
        return
    classes = public_estimators()
    known = {part for path in classes for part in (path, *path.split("."))}
    if unknown := set(options.names) - known:
        parser.error(f"no estimator or module is called {', '.join(sorted(unknown))}")
    warmup(
        {
            path: example
            for path, cls in classes.items()
            if not options.names or {path, *path.split(".")} & set(options.names)
            if (example := cls._warmup_example()) is not None
        }
    )


if __name__ == "__main__":
    main()
