from fastml.svm import SVC, SVR, OneClassSVM
from tests.contract.subject import Subject

GAMMA_IGNORES_WEIGHTS = dict.fromkeys(
    (
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ),
    "As in scikit-learn, gamma='scale' counts a repeated row again, but not a weighted one.",
)

SUBJECTS = [
    Subject(
        model,
        "smo",
        tolerance=1e-5,
        shift_invariant=True,
        units={"X": {}, "y": {"C": 1, "epsilon": 1, "tol": 1}, "sample_weight": weight_units},
        slow=True,
        deprecated=("probability",) if isinstance(model, SVC) else (),
        exempt=GAMMA_IGNORES_WEIGHTS,
    )
    for model, weight_units in (
        (SVC(tol=1e-7), {"C": -1}),
        (SVR(tol=1e-7), {"C": -1}),
        (OneClassSVM(tol=1e-7), {"tol": 1}),
    )
]
