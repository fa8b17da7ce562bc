from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.linear_model import BayesianRidge, LinearRegression, Ridge, RidgeCV
from fastml.preprocessing import Normalizer, PolynomialFeatures, StandardScaler
from tests.contract.subject import Subject

NO_ITERATIONS = {
    "check_non_transformer_estimators_n_iter": "A direct solution leaves n_iter_ at None."
}

SUBJECTS = [
    Subject(LinearRegression(), "least_squares", shift_invariant=True),
    Subject(Ridge(), "least_squares", shift_invariant=True, exempt=NO_ITERATIONS),
    Subject(RidgeCV(), "least_squares", shift_invariant=True),
    Subject(BayesianRidge(), "least_squares", shift_invariant=True),
    Subject(PCA(), "pca", shift_invariant=True, incremental=True),
    Subject(LinearDiscriminantAnalysis(), "discriminant", shift_invariant=True),
    Subject(QuadraticDiscriminantAnalysis(), "discriminant", shift_invariant=True),
    Subject(StandardScaler(), "preprocessing", shift_invariant=True, incremental=True),
    Subject(Normalizer(), "preprocessing"),
    Subject(PolynomialFeatures(), "preprocessing"),
]
