from fastml.feature_selection import SequentialFeatureSelector
from fastml.linear_model import LinearRegression
from fastml.naive_bayes import GaussianNB
from fastml.semi_supervised import SelfTrainingClassifier
from tests.contract.subject import ANY_UNITS, Subject

SUBJECTS = [
    Subject(
        SequentialFeatureSelector(LinearRegression(), cv=2),
        "feature_selection",
        units=ANY_UNITS,
        mixed_units=True,
    ),
    Subject(
        SelfTrainingClassifier(GaussianNB()),
        "self_training",
        shift_invariant=True,
        units=ANY_UNITS,
        exempt={"check_non_transformer_estimators_n_iter": "With all labels, no round is run."},
    ),
]
