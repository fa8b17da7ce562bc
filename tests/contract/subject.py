"""How an estimator enters the contract tests: one `Subject` in a file of subjects/."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from tests.contract import subjects

OUTPUTS = ("decision_function", "predict_proba", "transform", "score_samples", "predict")
ANY_UNITS = {"X": {}, "y": {}, "sample_weight": {}}


def default_data(estimator):
    """Small whole numbers, a third of them zero, which every container holds exactly."""
    rng = np.random.default_rng(0)
    group = np.arange(150) % 3
    means = rng.uniform(5, 30, (3, 6))
    X = rng.poisson(means[group]) * (rng.random((150, 6)) < [1, 1, 1, 0.4, 0.3, 0.3])
    y = X @ rng.normal(size=6) / 10 + rng.normal(size=150) if is_regressor(estimator) else group
    return X.astype(float), y


def default_output(model, X):
    """The most informative prediction that the model offers."""
    result = getattr(model, next(name for name in OUTPUTS if hasattr(model, name)))(X)
    return result.toarray() if sp.issparse(result) else np.asarray(result)


@dataclass
class Subject:
    estimator: object  # small, quick and seeded
    reference: str  # its twin's module in fastml.reference
    data: Callable = default_data
    output: Callable = default_output
    # The package whose class of the same path it replaces; None if there is none.
    peer: str | None = "sklearn"
    # (model, X, y) -> a number to keep as low as the peer's; None compares outputs instead.
    objective: Callable | None = None
    # Relative error of outputs, or of the objective, that rounding and stopping rules may cause.
    tolerance: float = 1e-6
    # Whether adding a constant to every feature leaves the outputs as they are, in theory.
    shift_invariant: bool = False
    # "X", "y" or "sample_weight" -> {parameter: power}, where multiplying that argument by c, and
    # each parameter by c ** power, gives the same model in theory.
    units: dict[str, dict[str, int]] = field(default_factory=dict)
    # Whether each feature may have a unit of its own, in theory.
    mixed_units: bool = False
    # Whether a fit on tens of thousands of rows takes too long for a test.
    slow: bool = False
    # Whether batches through partial_fit equal one fit, in theory.
    incremental: bool = False
    # The peer's parameters and attributes that it deprecates.
    deprecated: tuple[str, ...] = ()
    # Name of a contract test or of a scikit-learn check -> why it cannot hold.
    exempt: dict[str, str] = field(default_factory=dict)

    @property
    def path(self):
        cls = type(self.estimator)
        return f"{cls.__module__.split('.')[1]}.{cls.__name__}"

    @property
    def tags(self):
        return get_tags(self.estimator)

    @property
    def weighted(self):
        return has_fit_parameter(self.estimator, "sample_weight")

    def new(self):
        return clone(self.estimator)

    def dataset(self):
        return self.data(self.estimator)

    def result(self, X, y, **fit_params):
        return self.output(self.new().fit(X, y, **fit_params), X)

    def peer_class(self):
        module, name = self.path.split(".")
        return getattr(importlib.import_module(f"{self.peer}.{module}"), name)

    def assert_close(self, got, want, tolerance=0):
        want = np.asarray(want, float)
        scale = np.abs(want[np.isfinite(want)]).max() * max(tolerance, self.tolerance)
        np.testing.assert_allclose(np.asarray(got, float), want, rtol=0, atol=scale)


def families():
    return {
        found.name: importlib.import_module(f"{subjects.__name__}.{found.name}").SUBJECTS
        for found in pkgutil.iter_modules(subjects.__path__)
    }


def for_subjects(applies=lambda subject: True):
    """Run a test on every subject that it applies to, on the worker of tests/test_FAMILY.py."""

    def decorate(test):
        cases = []
        for family, members in families().items():
            for subject in filter(applies, members):
                marks = [pytest.mark.xdist_group(f"test_{family}")]
                if reason := subject.exempt.get(test.__name__):
                    marks.append(pytest.mark.xfail(reason=reason))
                cases.append(pytest.param(subject, id=f"{family}-{subject.path}", marks=marks))
        return pytest.mark.parametrize("subject", cases)(test)

    return decorate
