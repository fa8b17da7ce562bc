import numpy as np
from sklearn.base import is_classifier

from fastml import ensemble, tree
from tests.contract.subject import ANY_UNITS, Subject

ORDER_ONLY = {"shift_invariant": True, "units": ANY_UNITS, "mixed_units": True}
DRAWS_FOLLOW_ROWS = dict.fromkeys(
    (
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ),
    "The check shuffles and repeats rows, and bootstrap draws follow their order and number.",
)


def training_error(model, X, y):
    """Ties and random draws differ from the peer's, so the trees do too."""
    errors = model.predict(X) != y if is_classifier(model) else (model.predict(X) - y) / y.std()
    return 1 + np.mean(np.square(errors, dtype=float))


def subject(model, **options):
    return Subject(model, "split_search", objective=training_error, **ORDER_ONLY, **options)


SUBJECTS = [
    subject(tree.DecisionTreeClassifier(random_state=0)),
    subject(tree.DecisionTreeRegressor(random_state=0)),
    subject(tree.ExtraTreeClassifier(random_state=0)),
    subject(tree.ExtraTreeRegressor(random_state=0)),
    subject(ensemble.ExtraTreesClassifier(5, random_state=0)),
    subject(ensemble.ExtraTreesRegressor(5, random_state=0)),
    *(
        subject(cls(20, random_state=0), tolerance=0.01, exempt=DRAWS_FOLLOW_ROWS)
        for cls in (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor)
    ),
]
