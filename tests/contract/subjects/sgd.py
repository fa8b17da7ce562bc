from fastml.linear_model import SGDClassifier, SGDRegressor
from tests.contract.subject import Subject, default_data

STEPS_ARE_NOT_REPEATS = dict.fromkeys(
    (
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ),
    "One step of twice the weight is not two steps, and the check shuffles the rows.",
)


def scaled_data(estimator):
    """Rows short enough that no step is limited, so that scikit-learn takes the same steps."""
    X, y = default_data(estimator)
    return X // 4, y


# In file order, the peer visits the rows as fastml does.
SUBJECTS = [
    Subject(
        SGDClassifier(shuffle=False, max_iter=30, tol=None),
        "sgd",
        data=scaled_data,
        exempt=STEPS_ARE_NOT_REPEATS,
    ),
    Subject(
        SGDRegressor(shuffle=False, max_iter=200, tol=None, eta0=0.005),
        "sgd",
        units={"y": {}},
        data=scaled_data,
        exempt=STEPS_ARE_NOT_REPEATS,
    ),
]
