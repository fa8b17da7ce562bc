from fastml.cluster import KMeans, MiniBatchKMeans
from tests.contract.subject import ANY_UNITS, Subject

ORDER_MATTERS = dict.fromkeys(
    (
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ),
    "The check shuffles the rows, and random draws follow their order.",
)

SUBJECTS = [
    Subject(
        cls(3, random_state=0),
        "kmeans",
        shift_invariant=True,
        units=ANY_UNITS,
        exempt=ORDER_MATTERS,
    )
    for cls in (KMeans, MiniBatchKMeans)
]
