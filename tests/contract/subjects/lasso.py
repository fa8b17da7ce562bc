from fastml.linear_model import ElasticNet, Lasso, LassoCV
from tests.contract.subject import Subject

SUBJECTS = [
    Subject(Lasso(0.05, tol=1e-10), "lasso", shift_invariant=True),
    Subject(ElasticNet(0.05, tol=1e-10), "lasso", shift_invariant=True),
    Subject(LassoCV(alphas=5, cv=3, eps=0.01, tol=1e-10), "lasso", shift_invariant=True),
]
