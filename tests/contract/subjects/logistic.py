import numpy as np

from fastml.linear_model import LogisticRegression
from fastml.reference import logistic
from tests.contract.subject import Subject


def objective(model, X, y):
    fitted = model.coef_, model.intercept_, model.C, model.l1_ratio
    return logistic.objective(X, y, np.ones(len(y)), *fitted)


SUBJECTS = [
    Subject(
        LogisticRegression(tol=1e-9),
        "logistic",
        objective=objective,
        shift_invariant=True,
        units={"X": {"C": -2}, "sample_weight": {"C": -1}},
        deprecated=("penalty", "n_jobs"),
    )
]
