from fastml.linear_model import ElasticNet, Lasso, LassoCV
from tests.contract.subject import ANY_UNITS, Subject

SUBJECTS = [
    Subject(
        Lasso(0.05, tol=1e-10),
        "lasso",
        shift_invariant=True,
        units={"X": {"alpha": 1}, "y": {"alpha": 1}, "sample_weight": {}},
    ),
    Subject(
        ElasticNet(0.05, tol=1e-10), "lasso", shift_invariant=True, units={"sample_weight": {}}
    ),
    Subject(
        LassoCV(alphas=5, cv=3, eps=0.01, tol=1e-10),
        "lasso",
        shift_invariant=True,
        units=ANY_UNITS,
        exempt={
            "test_unscaled_data_is_learnt_or_the_fit_says_not": "As in scikit-learn, the "
            "grid of penalties starts from the largest column."
        },
    ),
]
