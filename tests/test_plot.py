"""The pictures show the model's own numbers, and scikit-learn's displays take fastml's models."""

import itertools

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.inspection import DecisionBoundaryDisplay, PartialDependenceDisplay
from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay
from sklearn.model_selection import LearningCurveDisplay
from sklearn.pipeline import make_pipeline

from fastml import ensemble, metrics, plot, svm
from fastml.decision import RejectOptionClassifier
from fastml.decomposition import PCA
from fastml.hmm import GaussianHMM
from fastml.linear_model import LogisticRegression, SGDClassifier, lasso_path
from fastml.mixture import GaussianMixture
from fastml.model_selection import bias_variance_decomposition, cross_val_score
from fastml.preprocessing import StandardScaler
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

matplotlib.use("agg")
rng = np.random.default_rng(0)
y = np.arange(120) % 2
X = rng.normal(size=(120, 2)) + 1.8 * y[:, None]
AWKWARD = ["$\\oops{$", "_hidden"]  # broken mathematics, and what legends leave out


@pytest.fixture
def ax():
    yield (axes := plt.subplots()[1])
    try:
        axes.figure.canvas.draw()
    finally:
        plt.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def labelled(artists, label):
    return next(artist for artist in artists if artist.get_label() == label)


def weather():
    sky = np.array([*AWKWARD, "rain"])[np.arange(120) % 3]
    frame = pd.DataFrame({"sky": sky, "$t$": X[:, 0]})
    return frame, np.where((sky == "rain") | ((sky == "_hidden") & (X[:, 0] > 1)), "stay", "go")


def test_tree_branches_name_categories_and_thresholds(ax):
    model = DecisionTreeClassifier(categorical_split="multiway").fit(*weather())
    assert plot.tree(model, ax=ax) is ax
    threshold = round(np.nanmax(model.tree_.threshold), 3)
    assert texts(ax)[0].split("\n")[1:] == ["120 rows", "sky?"]
    assert {"_hidden", "rain", "(others)", f"≤ {threshold}", f"> {threshold}"} <= {*texts(ax)}
    assert "stay (100%)\n40 rows" in texts(ax)
    plot.tree(model, feature_names=AWKWARD, class_names=AWKWARD).figure.canvas.draw()
    subsets = texts(plot.tree(DecisionTreeClassifier().fit(*weather()), max_depth=1))
    assert subsets[2].removeprefix("not ") == subsets[4].removeprefix("not ")
    assert sum(text.endswith("(…)") for text in subsets) == 1


@pytest.mark.parametrize("own_figure", [True, False])
def test_tree_texts_neither_overlap_nor_leave_the_figure(ax, own_figure):
    model = DecisionTreeRegressor(random_state=0).fit(X, X)
    ax = plot.tree(model, feature_names=["a long name " * 3, "b"], ax=None if own_figure else ax)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) == 15 + 14
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_huge_tree_is_refused_with_a_depth_that_fits():
    rows = np.arange(1024.0)[:, None]
    with pytest.raises(ValueError, match="max_depth=7"):
        plot.tree(DecisionTreeRegressor().fit(rows, rows[:, 0]), max_depth=None)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, pd.DataFrame, pl.DataFrame])
def test_svm_margin_lies_at_one_and_rings_the_support(ax, container):
    rows = container(X)
    model = svm.SVC().fit(rows, labels := np.array(AWKWARD)[y])
    assert plot.svm_margin(model, rows, labels, ax=ax) is ax
    assert_array_equal(labelled(ax.collections, "support vectors").get_offsets(), X[model.support_])
    assert set(legend(ax)) == {"boundary", "margin", "support vectors", *AWKWARD}
    margin = next(each for each in ax.collections if list(getattr(each, "levels", ())) == [-1, 1])
    for level, path in zip(margin.levels, margin.get_paths(), strict=True):
        assert_allclose(model.decision_function(container(path.vertices)), level, atol=0.01)


def test_svm_margin_of_other_machines(ax):
    scaled = make_pipeline(StandardScaler(), svm.SVC(kernel="linear")).fit(X, y)
    rings = labelled(plot.svm_margin(scaled, X, y, ax=ax).collections, "support vectors")
    assert_array_equal(rings.get_offsets(), X[scaled[-1].support_])
    assert "support vectors" in legend(plot.svm_margin(svm.LinearSVC().fit(X, y), X, y))
    assert legend(plot.svm_margin(svm.OneClassSVM().fit(X), X)) == ["boundary", "support vectors"]
    three = np.arange(120) % 3
    assert "margin" not in legend(plot.svm_margin(svm.SVC().fit(X, three), X, three))
    with pytest.raises(ValueError, match="training rows"):
        plot.svm_margin(scaled, X[:50])
    with pytest.raises(ValueError, match="two features, but X has 4"):
        plot.svm_margin(svm.SVC().fit(np.c_[X, X], y), np.c_[X, X])


def test_loss_curves(ax):
    for name in (AWKWARD[0], "second"):
        sgd = SGDClassifier(early_stopping=True, random_state=0).fit(X, y)
        assert plot.loss_curve(sgd, label=name, ax=ax) is ax
    assert_array_equal(ax.lines[0].get_ydata(), sgd.loss_curve_)
    _, right = ax.figure.axes
    assert_array_equal(right.lines[1].get_ydata(), sgd.validation_scores_)
    assert legend(ax)[2:] == ["second, training", "second, validation score"]
    boosted = ensemble.HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    training, held = plot.loss_curve(boosted.fit(X, y)).lines
    assert_array_equal(held.get_ydata(), -boosted.validation_score_)
    assert training.get_ydata()[0] == pytest.approx(np.log(2))
    for model in (GaussianMixture(3, random_state=0), GaussianHMM(2, random_state=0)):
        losses = plot.loss_curve(model.fit(X)).lines[0].get_ydata()
        assert losses[-1] < losses[0]
    with pytest.raises(ValueError, match="early_stopping=True"):
        plot.loss_curve(boosted.set_params(early_stopping=False).fit(X, y))
    with pytest.raises(NotFittedError):
        plot.loss_curve(SGDClassifier())


def test_regularization_path_names_the_largest(ax):
    rows = np.random.default_rng(0).normal(size=(100, 14))
    alphas, coefs, _ = lasso_path(rows, rows @ np.arange(14, 0, -1))
    names = [*AWKWARD, *"cdefghijklmn"]
    assert plot.regularization_path(alphas, coefs, feature_names=names, chosen=0.5, ax=ax) is ax
    assert set(legend(ax)) == {*names[:10], "alpha = 0.5"} and len(ax.lines) == 15
    assert_array_equal(labelled(ax.lines, "c").get_xydata(), np.c_[alphas, coefs[2]][::-1])
    assert plot.regularization_path([0, 1], [[2, 0]]).get_xscale() == "symlog"
    with pytest.raises(ValueError, match="coefs has shape"):
        plot.regularization_path(alphas, coefs.T)


def test_bias_and_variance(ax):
    depths, truth = [1, 3, None], np.sin(X[:, 0])
    noisy = truth + np.random.default_rng(0).normal(size=120) / 3
    split, options = (X[:60], noisy[:60], X[60:], noisy[60:]), {"n_rounds": 5, "random_state": 0}
    parts = [
        bias_variance_decomposition(
            DecisionTreeRegressor(max_depth=depth), *split, y_optimal=truth[60:], **options
        )
        for depth in depths
    ]
    assert plot.bias_variance(depths, parts, name=AWKWARD[0], ax=ax) is ax
    assert legend(ax) == ["test loss", "bias", "variance", "noise"]
    assert_array_equal(ax.lines[2].get_ydata(), [part.variance for part in parts])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["1", "3", "None"]
    assert plot.bias_variance([10, 0.1, 1], parts).get_xscale() == "log"
    with pytest.raises(ValueError, match="2 capacities and 3"):
        plot.bias_variance(depths[:2], parts)


def test_error_coverage_marks_what_the_model_does(ax):
    model = RejectOptionClassifier(LogisticRegression(), 0.8).fit(X, y)
    assert plot.error_coverage(model, X, y, ax=ax) is ax
    answered = (predicted := model.predict(X)) != -1
    curve, dot = (line.get_xydata() for line in ax.lines)
    assert_allclose(dot[0], [answered.mean(), (predicted != y)[answered].mean()])
    assert_allclose(curve[-1], [1, 1 - model.estimator_.score(X, y)])


def test_explained_variance(ax):
    model = make_pipeline(StandardScaler(), PCA()).fit(X)
    assert plot.explained_variance(model, ax=ax) is ax
    assert_allclose([bar.get_height() for bar in ax.patches], model[-1].explained_variance_ratio_)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        svm.SVC(),
        ensemble.RandomForestClassifier(5, random_state=0),
        ensemble.HistGradientBoostingClassifier(max_iter=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_displays_of_scikit_learn(model, ax):
    model.fit(X, y)
    score = model.predict_proba if hasattr(model, "predict_proba") else model.decision_function

    def positive(rows):
        return score(rows).reshape(len(rows), -1)[:, -1]

    roc = RocCurveDisplay.from_estimator(model, X, y, ax=ax)
    assert roc.roc_auc == pytest.approx(metrics.roc_auc_score(y, positive(X)))
    counts = ConfusionMatrixDisplay.from_estimator(model, X, y, ax=ax).confusion_matrix
    assert_array_equal(counts, metrics.confusion_matrix(y, model.predict(X)))
    curve = LearningCurveDisplay.from_estimator(model, X, y, train_sizes=[0.5, 1.0], cv=2, ax=ax)
    assert_allclose(curve.test_scores[-1], cross_val_score(model, X, y, cv=2))
    regions = DecisionBoundaryDisplay.from_estimator(model, X, response_method="predict", ax=ax)
    cells = np.c_[regions.xx0.ravel(), regions.xx1.ravel()]
    assert_array_equal(regions.response.ravel(), model.predict(cells))
    (found,) = PartialDependenceDisplay.from_estimator(model, X, [0], grid_resolution=5).pd_results
    at_first = np.c_[np.full(120, found["grid_values"][0][0]), X[:, 1]]
    assert found["average"][0, 0] == pytest.approx(positive(at_first).mean())
