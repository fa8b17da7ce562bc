from fastml import decision
from fastml.mixture import GaussianMixture
from fastml.naive_bayes import GaussianNB
from tests.contract.subject import ANY_UNITS, Subject, default_data


def ratings(estimator):
    return default_data(GaussianNB())


HALVES = [("even", GaussianNB(), slice(0, None, 2)), ("odd", GaussianNB(), slice(1, None, 2))]
GAUSSIAN = {"peer": None, "shift_invariant": True, "units": ANY_UNITS}

SUBJECTS = [
    Subject(decision.MinimumLossClassifier(GaussianNB()), "decision", **GAUSSIAN),
    Subject(decision.RejectOptionClassifier(GaussianNB(), 0.0), "decision", **GAUSSIAN),
    Subject(decision.PriorCorrectedClassifier(GaussianNB()), "decision", **GAUSSIAN),
    Subject(decision.MinkowskiRegressor(GaussianNB()), "decision", data=ratings, **GAUSSIAN),
    Subject(
        decision.NoveltyDetector(GaussianMixture(random_state=0)),
        "decision",
        peer=None,
        shift_invariant=True,
    ),
    Subject(
        decision.CombinedClassifier(HALVES),
        "decision",
        **GAUSSIAN,
        exempt={
            "test_a_bad_value_is_named_by_row_and_column": "Each member counts its own columns.",
        },
    ),
]
