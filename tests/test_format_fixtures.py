"""Files of format 1, which every later release must open. They are never rewritten.

``python -m tests.test_format_fixtures`` adds the files of estimators that have none.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone, is_classifier
from sklearn.model_selection import RandomizedSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline

import fastml
from fastml import ensemble, linear_model, preprocessing, svm, tree
from fastml._catalogue import public_estimators
from tests.contract.subject import default_data, families
from tests.model_files import outputs

FOLDER = Path(__file__).parent / "fixtures" / "format-1"
NAMES = sorted(path.stem for path in FOLDER.glob("*.fastml"))
ROWS = 45


def as_input(name, X):
    """Arrays of numbers are stored as inputs; this gives them the form that the model takes."""
    if name.endswith("-sparse"):
        return sp.csr_array(X)
    if name.endswith("-frame"):
        kinds = np.array(["a", "b", "c", None], object)[X[:, 0].astype(int) % 4]
        return pd.DataFrame({"kind": kinds, "size": X[:, 1]})
    return X


def test_every_estimator_has_a_file():
    assert not set(public_estimators()) - set(NAMES), "Run python -m tests.test_format_fixtures."


@pytest.mark.parametrize("name", NAMES)
def test_a_file_of_format_1_opens_and_predicts_as_it_did(name):
    model, stored = fastml.load(FOLDER / f"{name}.fastml"), dict(np.load(FOLDER / f"{name}.npz"))
    got = outputs(model, as_input(name, stored.pop("X")))
    assert stored
    for method, want in stored.items():
        if want.dtype.kind == "f":  # other processors round otherwise
            assert_allclose(got[method], want, rtol=1e-6, atol=1e-9, err_msg=method)
        else:
            assert_array_equal(got[method], want, err_msg=method)


def further_models():
    """State that the subjects' own settings do not bring about."""
    pipeline = make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
    space = {"logisticregression__C": stats.loguniform(0.1, 10)}
    return {
        "multiway-frame": tree.DecisionTreeClassifier(categorical_split="multiway", max_depth=3),
        "boosting-frame": ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5),
        "probabilities-sparse": svm.SVC(probability=True, random_state=0),
        "averaged-l1": linear_model.SGDClassifier(average=True, penalty="l1", random_state=0),
        "search-of-pipelines": RandomizedSearchCV(
            pipeline, space, n_iter=2, cv=StratifiedKFold(2), random_state=0
        ),
    }


def add(name, model, X, y):
    if name in NAMES:
        return
    few = {"n_estimators": 2} if "n_estimators" in model.get_params() else {}
    few |= {"max_iter": 2, "min_samples_leaf": 5} if "max_bins" in model.get_params() else {}
    labels = np.char.add("class ", y.astype(str)) if is_classifier(model) else y
    target = () if name.startswith("hmm.") else (labels[:ROWS],)
    model.set_params(**few).fit(as_input(name, X[:ROWS]), *target)
    rows = X[:8] if model.__sklearn_tags__().input_tags.categorical else X[:8] + 0.25
    np.savez(FOLDER / f"{name}.npz", X=rows, **outputs(model, as_input(name, rows)))
    fastml.save(model, FOLDER / f"{name}.fastml")
    print("Added", name)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for subject in (subject for members in families().values() for subject in members):
        add(subject.path, clone(subject.estimator), *subject.dataset())
    for name, model in further_models().items():
        add(name, model, *default_data(model))
