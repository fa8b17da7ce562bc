from fastml.ensemble import AdaBoostClassifier, AdaBoostRegressor
from tests.contract.subject import Subject
from tests.contract.subjects.trees import DRAWS_FOLLOW_ROWS, ORDER_ONLY

SUBJECTS = [
    Subject(AdaBoostClassifier(n_estimators=5, random_state=0), "adaboost", **ORDER_ONLY),
    Subject(
        AdaBoostRegressor(n_estimators=5, random_state=0),
        "adaboost",
        **ORDER_ONLY,
        exempt=DRAWS_FOLLOW_ROWS
        | {
            "test_model_is_as_good_as_the_peers": "Splits of small nodes tie, and one other choice "
            "changes every later draw. test_adaboost.py compares each stage on larger data."
        },
    ),
]
