"""Every estimator comes back whole from a file, and no edited file gets past the checks."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from fastml._files.schema import SCHEMAS
from tests import model_files as files
from tests.contract.subject import for_subjects

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
MOST_MUTATIONS = 100


def fitted(subject, X, y):
    model = subject.new().fit(X, y)
    model.__class__ = type(subject.estimator)  # a subject may fit through a subclass
    return model


def assert_comes_back(model, X):
    contents = files.saved(model)
    back = files.loaded(contents)
    assert type(back) is type(model)
    assert files.saved(back) == contents
    got = files.outputs(back, X)
    for name, want in files.outputs(model, X).items():
        assert_array_equal(got[name], want, err_msg=name, strict=True)
    return back


@for_subjects()
def test_a_saved_model_comes_back_whole(subject):
    X, y = subject.dataset()
    assert_comes_back(fitted(subject, X.astype(np.float32), y), X.astype(np.float32))
    if subject.tags.input_tags.sparse:
        assert_comes_back(fitted(subject, sp.csr_array(X), y), sp.csr_array(X))
    frame = pd.DataFrame(X).add_prefix("column ")
    labels = np.char.add("class ", y.astype(str)) if is_classifier(subject.estimator) else y
    model = fitted(subject, frame, labels)
    assert set(vars(model)) - set(vars(assert_comes_back(model, frame))) <= {"_checked_cv_orig"}
    assert repr(files.loaded(files.saved(subject.estimator))) == repr(subject.estimator)


@for_subjects(lambda subject: hasattr(subject.estimator, "partial_fit"))
def test_training_goes_on_after_a_load(subject):
    X, y = subject.dataset()
    extra = {"classes": np.unique(y)} if is_classifier(subject.estimator) else {}
    model = subject.new().partial_fit(X[:90], y[:90], **extra)
    back = files.loaded(files.saved(model))
    results = [subject.output(each.partial_fit(X[90:], y[90:]), X) for each in (model, back)]
    assert_array_equal(*results)


def small_file(subject):
    X, y = subject.dataset()
    model = subject.new()
    few = {"n_estimators": 2} if "n_estimators" in model.get_params() else {}
    model.set_params(**few).fit(X, y).__class__ = type(subject.estimator)
    return files.unpack(files.saved(model)), np.tile(X, (2, 1)), np.tile(y, 2)


@for_subjects()
def test_arrays_that_disagree_are_refused_by_load(subject):
    assert subject.path in SCHEMAS, "Describe its fitted state in fastml/_files/schema.py."
    document, X, _ = small_file(subject)
    want = files.outputs(files.loaded(files.pack(document)), X)
    for path in files.places(document):
        array = files.at(document, path)
        for wrong in files.resized(array) if isinstance(array, np.ndarray) else ():
            try:
                model = files.loaded(files.pack(files.edited(document, path, wrong)))
            except ValueError:
                continue
            # Only reports, whose length is their own, may get through.
            for name, got in files.outputs(model, X).items():
                assert_allclose(got, want[name], err_msg=str(path))


@for_subjects()
def test_an_edited_file_is_refused_or_safe(subject):
    document, X, y = small_file(subject)
    rng = np.random.default_rng(0)
    edits = [
        (path, value)
        for path in files.places(document)
        for value in files.mutations(files.at(document, path), rng)
        if "params" not in path or rng.random() < 0.2
    ]
    for index in rng.permutation(len(edits))[:MOST_MUTATIONS]:
        path, value = edits[index]
        with files.refused_or_fine(f"{path} = {value!r}"):
            model = files.loaded(files.pack(files.edited(document, path, value)))
            files.outputs(model, X)
            if hasattr(model, "decision_path"):
                model.decision_path(X)
            if hasattr(model, "partial_fit") and value is not ...:  # hand-made models lack its sums
                model.partial_fit(X, y)
