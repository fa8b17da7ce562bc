from fastml.linear_model import Ridge
from fastml.model_selection import GridSearchCV, RandomizedSearchCV
from tests.contract.subject import Subject

ALPHAS = {"alpha": [0.1, 10.0, 1000.0]}

SUBJECTS = [
    Subject(
        GridSearchCV(Ridge(), ALPHAS, cv=2), "selection", shift_invariant=True, units={"y": {}}
    ),
    Subject(RandomizedSearchCV(Ridge(), ALPHAS, n_iter=2, cv=2, random_state=0), "selection"),
]
