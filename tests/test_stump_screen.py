import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml._engines import stump_screen
from fastml.ensemble import AdaBoostClassifier
from fastml.tree import DecisionTreeClassifier


def mixed_columns(n_classes):
    """Few-valued, rare, constant, repeated, continuous and gappy columns, all of some use."""
    random = np.random.default_rng(n_classes)
    y = random.integers(n_classes, size=3000)
    noisy = random.normal(size=(3000, 26)) + random.normal(size=(n_classes, 26))[y] / 2
    few, rare = np.round(noisy[:, :11] * np.arange(1, 12)), noisy[:, 11:23]
    gappy = np.where(noisy[:, 25] > 1, np.nan, noisy[:, 25].round())
    rare = np.where(abs(rare) > 2, rare.round(), 0)
    return np.c_[few, rare, few[:, :3], np.ones(3000), noisy[:, 23:25], gappy], y


@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("decades", [0, 30])
@pytest.mark.parametrize("factor", [1, 1e200])
def test_screen_changes_no_stump(monkeypatch, n_classes, decades, factor):
    X, y = mixed_columns(n_classes)
    weights = 10 ** np.random.default_rng(0).uniform(-decades, 0, len(y))
    weights[::5] *= decades == 0
    class_weight = {k: factor * (1 + k / 99) for k in range(n_classes)}
    stump = DecisionTreeClassifier(max_depth=1, class_weight=class_weight)
    ruled_out, outdone = [], stump_screen.StumpScreen.outdone

    def counted(self, weights):
        ruled_out.append(outdone(self, weights))
        return ruled_out[-1]

    monkeypatch.setattr(stump_screen.StumpScreen, "outdone", counted)
    screened = AdaBoostClassifier(stump, random_state=0).fit(X, y, weights)
    monkeypatch.setattr(stump_screen, "_WORTH_A_SCREEN", np.inf)
    plain = AdaBoostClassifier(stump, random_state=0).fit(X, y, weights)

    assert np.mean(ruled_out) > 0.7
    assert_array_equal(screened.estimator_errors_, plain.estimator_errors_)
    for ours, theirs in zip(screened, plain, strict=True):
        assert_array_equal(ours.tree_.feature, theirs.tree_.feature)
        assert_array_equal(ours.tree_.threshold, theirs.tree_.threshold)


@pytest.mark.parametrize(
    "limits",
    [{"max_depth": 1}, {"max_leaf_nodes": 6}, {"max_depth": 5, "ccp_alpha": 0.004},
     {"max_depth": 2, "categorical_features": [0], "categorical_split": "multiway"}],
)  # fmt: skip
def test_first_error_is_that_of_the_first_tree(limits):
    X, y = mixed_columns(3)
    X[:, 0] = (y + abs(X[:, 0])) % 5
    model = AdaBoostClassifier(DecisionTreeClassifier(**limits), n_estimators=1, random_state=0)
    model.fit(X, y)
    assert model.estimator_errors_[0] == pytest.approx(np.mean(model[0].predict(X) != y))
