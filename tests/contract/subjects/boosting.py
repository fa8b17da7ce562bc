import numpy as np
from sklearn.base import is_classifier

from fastml.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from tests.contract.subject import Subject
from tests.contract.subjects.trees import ORDER_ONLY


def training_loss(model, X, y):
    """Cuts with equal gains are told apart by rounding in the peer, so the trees may differ."""
    if is_classifier(model):
        return -np.log(model.predict_proba(X)[np.arange(len(y)), y]).mean()
    return np.mean((model.predict(X) - y) ** 2)


SUBJECTS = [
    Subject(
        cls(max_iter=20, random_state=0),
        "boosting",
        objective=training_loss,
        **ORDER_ONLY,
        exempt={"test_a_bad_value_is_named_by_row_and_column": "Infinity is an ordinary value."},
    )
    for cls in (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
]
