"""Linear models for regression and classification."""

from fastml.linear_model._bayesian_ridge import BayesianRidge
from fastml.linear_model._lasso import ElasticNet, Lasso, lasso_path
from fastml.linear_model._lasso_cv import LassoCV
from fastml.linear_model._least_squares import LinearRegression
from fastml.linear_model._logistic import LogisticRegression
from fastml.linear_model._ridge import Ridge, RidgeCV
from fastml.linear_model._sgd import SGDClassifier, SGDRegressor

__all__ = [
    "BayesianRidge",
    "ElasticNet",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "lasso_path",
]
