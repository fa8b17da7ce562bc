from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.linear_model import BayesianRidge, LinearRegression, Ridge, RidgeCV
from fastml.preprocessing import Normalizer, PolynomialFeatures, StandardScaler
from tests.contract.subject import ANY_UNITS, Subject

NO_ITERATIONS = {
    "check_non_transformer_estimators_n_iter": "A direct solution leaves n_iter_ at None."
}
AFFINE = {"shift_invariant": True, "units": ANY_UNITS, "mixed_units": True}


def penalised_by(name):
    units = {"X": {name: 2}, "y": {}, "sample_weight": {name: 1}}
    return {"shift_invariant": True, "units": units}


SUBJECTS = [
    Subject(LinearRegression(), "least_squares", **AFFINE),
    Subject(Ridge(), "least_squares", exempt=NO_ITERATIONS, **penalised_by("alpha")),
    Subject(RidgeCV(), "least_squares", **penalised_by("alphas")),
    Subject(BayesianRidge(), "least_squares", shift_invariant=True),
    Subject(PCA(), "pca", shift_invariant=True, units=ANY_UNITS, incremental=True),
    Subject(LinearDiscriminantAnalysis(), "discriminant", **AFFINE),
    Subject(QuadraticDiscriminantAnalysis(), "discriminant", **AFFINE),
    Subject(StandardScaler(), "preprocessing", incremental=True, **AFFINE),
    Subject(Normalizer(), "preprocessing", units=ANY_UNITS),
    Subject(PolynomialFeatures(), "preprocessing", units=ANY_UNITS, mixed_units=True),
]
