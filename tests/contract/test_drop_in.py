"""Changing the import is enough, and gives a model at least as good."""

import inspect
import warnings

import pytest
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from fastml._catalogue import public_estimators
from tests.contract.subject import families, for_subjects

pytestmark = pytest.mark.filterwarnings("ignore")
with_peer = for_subjects(lambda subject: subject.peer)


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_") and hasattr(thing, name)}


def fitted_peer(subject, X, y):
    cls = subject.peer_class()
    known = inspect.signature(cls).parameters
    params = {k: v for k, v in subject.new().get_params(deep=False).items() if k in known}
    return cls(**params).fit(X, y)


def test_every_public_estimator_is_a_subject():
    covered = {subject.path for members in families().values() for subject in members}
    assert covered == set(public_estimators())


@for_subjects()
def test_scikit_learn_checks(subject):
    results = check_estimator(
        subject.new(), expected_failed_checks=subject.exempt, on_skip=None, on_fail=None
    )
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failures


@for_subjects()
def test_column_names_are_held(subject):
    check_dataframe_column_names_consistency(subject.path, subject.new())


@with_peer
def test_parameters_and_defaults_are_the_peers(subject):
    ours = inspect.signature(type(subject.estimator)).parameters
    for position, theirs in enumerate(inspect.signature(subject.peer_class()).parameters.values()):
        if theirs.name not in subject.deprecated:
            assert repr(ours[theirs.name].default) == repr(theirs.default), theirs.name
            if theirs.kind is theirs.POSITIONAL_OR_KEYWORD and not subject.deprecated:
                assert list(ours)[position] == theirs.name


@with_peer
def test_methods_and_attributes_are_the_peers(subject):
    X, y = subject.dataset()
    model, peer = subject.new().fit(X, y), fitted_peer(subject, X, y)
    with warnings.catch_warnings(action="ignore"):
        missing = public_names(peer) - public_names(model) - set(subject.deprecated)
    assert not {name for name in missing if name.endswith("_") or callable(getattr(peer, name))}


@for_subjects()
def test_every_parameter_is_checked_by_name(subject):
    X, y = subject.dataset()
    for name in subject.estimator.get_params(deep=False):
        with pytest.raises((ValueError, TypeError), match=f"'{name}' parameter"):
            subject.new().set_params(**{name: object()}).fit(X, y)


@with_peer
def test_model_is_as_good_as_the_peers(subject):
    X, y = subject.dataset()
    model, peer = subject.new().fit(X, y), fitted_peer(subject, X, y)
    if subject.objective is None:
        subject.assert_close(subject.output(model, X), subject.output(peer, X))
    else:
        theirs = subject.objective(peer, X, y)
        assert subject.objective(model, X, y) <= theirs + subject.tolerance * abs(theirs)
