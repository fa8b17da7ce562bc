"""Run by `make test-package` beside an installed wheel: it must hold all that training needs."""

from pathlib import Path

from sklearn.datasets import load_iris

import fastml
from fastml._catalogue import public_estimators

if __name__ == "__main__":
    package = Path(fastml.__file__).resolve().parent
    assert package.is_relative_to(Path.cwd().resolve()), f"{package} is not the installed copy"
    assert (package / "py.typed").exists()
    X, y = load_iris(return_X_y=True)
    estimators = public_estimators()  # imports every public module, and so every extension
    assert estimators["cluster.KMeans"](3, random_state=0).fit(X).inertia_ < 80
    assert estimators["linear_model.SGDClassifier"](random_state=0).fit(X, y).score(X, y) > 0.6
    print(f"The wheel holds {len(estimators)} estimators, and trains.")
