import numpy as np

from fastml.reference import linear_svm
from fastml.svm import LinearSVC, LinearSVR
from tests.contract.subject import Subject


def objective(model, X, y):
    A, coefs = np.c_[X, np.ones(len(X))], np.c_[np.atleast_2d(model.coef_), model.intercept_]
    targets = [np.where(y == k, 1, -1) for k in model.classes_] if len(coefs) > 1 else [y]
    return sum(
        linear_svm.objective(A, target, np.full(len(y), model.C), coef, model.loss)
        for target, coef in zip(targets, coefs, strict=True)
    )


UNITS = {
    "X": {"C": -2, "intercept_scaling": 1},
    "y": {"C": 1, "epsilon": 1},
    "sample_weight": {"C": -1},
}

SUBJECTS = [
    Subject(cls(tol=1e-10, random_state=0), "linear_svm", objective=objective, units=UNITS)
    for cls in (LinearSVC, LinearSVR)
]
