"""The second argument of an HMM's methods is `lengths`, so these subjects keep y away from it."""

import hmmlearn.hmm

from fastml import hmm
from fastml._api.base import fits
from tests.contract.subject import Subject, default_data


class OneSequence:
    @fits
    def fit(self, X, y=None):
        return super().fit(X)

    def score(self, X, y=None):
        return super().score(X)


class GaussianHMM(OneSequence, hmm.GaussianHMM):
    pass


class CategoricalHMM(OneSequence, hmm.CategoricalHMM):
    pass


class SequenceSubject(Subject):
    def new(self):
        return globals()[type(self.estimator).__name__](**self.estimator.get_params())

    def peer_class(self):
        cls = getattr(hmmlearn.hmm, type(self.estimator).__name__)

        class Peer(cls):
            """hmmlearn takes symbols as integers only; the contract's data is whole floats."""

            def fit(self, X, y=None):
                return super().fit(X.astype(int))

            def predict_proba(self, X):
                return super().predict_proba(X.astype(int))

        return Peer


def symbols(estimator):
    X, y = default_data(estimator)
    return X[:, :1], y


SUBJECTS = [
    SequenceSubject(
        hmm.GaussianHMM(2, random_state=0),
        "hmm",
        peer="hmmlearn",
        shift_invariant=True,
        units={"X": {"min_covar": 2, "covars_prior": 2}},
        exempt={
            "check_dont_overwrite_parameters": "hmmlearn's users read n_features.",
            "check_methods_sample_order_invariance": "The order of a sequence matters.",
            "check_methods_subset_invariance": "A step's posterior depends on its neighbours.",
        },
    ),
    SequenceSubject(
        hmm.CategoricalHMM(2, random_state=0),
        "hmm",
        data=symbols,
        peer="hmmlearn",
        exempt=dict.fromkeys(
            ("test_scikit_learn_checks", "test_column_names_are_held"),
            "They feed several columns, and X is one column of symbols.",
        ),
    ),
]
