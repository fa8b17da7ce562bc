"""Search C and gamma for handwritten digits, then keep the best model in a file."""

import tempfile
from pathlib import Path

from sklearn.datasets import load_digits

import fastml
from fastml.model_selection import GridSearchCV, train_test_split
from fastml.svm import SVC

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, random_state=0)

search = GridSearchCV(SVC(), {"C": [1, 10, 100], "gamma": [0.03, 0.1, 0.3]}).fit(X, y)
print("best parameters:", search.best_params_)

with tempfile.TemporaryDirectory() as folder:
    fastml.save(search.best_estimator_, Path(folder, "digits.fastml"))
    model = fastml.load(Path(folder, "digits.fastml"))
print(f"held-out accuracy: {model.score(X_test, y_test):.3f}")
