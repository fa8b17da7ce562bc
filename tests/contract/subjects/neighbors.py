import numpy as np
from sklearn.feature_extraction import text

from fastml.feature_extraction.text import TfidfTransformer
from fastml.neighbors import (
    KernelDensity,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestNeighbors,
)
from tests.contract.subject import ANY_UNITS, Subject, default_data


def untied_data(estimator):
    """Whole numbers so far apart that no two distances tie, where the peer's choice is its own."""
    X, y = default_data(estimator)
    return X * 50 + (X > 0) * np.random.default_rng(1).integers(0, 50, X.shape), y


class TextSubject(Subject):
    def peer_class(self):
        return text.TfidfTransformer  # the peer has it only in the submodule


SUBJECTS = [
    Subject(
        KNeighborsClassifier(), "neighbors", untied_data, shift_invariant=True, units=ANY_UNITS
    ),
    Subject(KNeighborsRegressor(), "neighbors", untied_data, shift_invariant=True, units=ANY_UNITS),
    Subject(
        NearestNeighbors(),
        "neighbors",
        output=lambda model, X: model.kneighbors(X)[0],
        units=ANY_UNITS,
        shift_invariant=True,
    ),
    Subject(
        KernelDensity(bandwidth=8.0),
        "density",
        units={"X": {"bandwidth": 1}, "sample_weight": {}},
        shift_invariant=True,
        deprecated=("tree_",),  # an instance of scikit-learn's own tree class
    ),
    TextSubject(TfidfTransformer(), "tfidf", units=ANY_UNITS),
]
