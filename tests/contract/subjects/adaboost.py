from fastml.ensemble import AdaBoostClassifier, AdaBoostRegressor
from tests.contract.subject import Subject
from tests.contract.subjects.trees import DRAWS_FOLLOW_ROWS

SUBJECTS = [
    Subject(AdaBoostClassifier(n_estimators=5, random_state=0), "adaboost", shift_invariant=True),
    Subject(
        AdaBoostRegressor(n_estimators=5, random_state=0),
        "adaboost",
        shift_invariant=True,
        exempt=DRAWS_FOLLOW_ROWS,
    ),
]
