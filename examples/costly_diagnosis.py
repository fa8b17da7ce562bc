"""Diagnose breast tumours when a missed cancer costs twenty times a false alarm."""

import numpy as np
from sklearn.datasets import load_breast_cancer

from fastml.decision import MinimumLossClassifier
from fastml.linear_model import LogisticRegression
from fastml.metrics import confusion_matrix
from fastml.model_selection import cross_val_predict

X, y = load_breast_cancer(return_X_y=True)  # class 0 is malignant
loss = np.array([[0, 20], [1, 0]])  # rows are the truth, columns the decision

for name, model in (
    ("most probable class", LogisticRegression()),
    ("least expected loss", MinimumLossClassifier(LogisticRegression(), loss)),
):
    counts = confusion_matrix(y, cross_val_predict(model, X, y))
    print(
        f"{name}: {counts[0, 1]} missed, {counts[1, 0]} false alarms, cost {np.vdot(counts, loss)}"
    )
