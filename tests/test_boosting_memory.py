import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import fastml
from fastml._api import categories
from fastml._engines import binning
from fastml.ensemble import HistGradientBoostingRegressor


def mixed_frame(X):
    frame = pd.DataFrame(X).astype({1: int})
    frame[0] = (frame[0] % 5).astype("category")
    return frame


def peak_bytes(X):
    """Of a fit's arrays. The grower's row lists and histograms are not traced."""
    model, y = HistGradientBoostingRegressor(max_iter=1), np.arange(len(X), dtype=float)
    tracemalloc.start()
    try:
        with fastml.config_context(n_threads=1):
            model.fit(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("container", [np.float32, np.asfortranarray, np.int32, mixed_frame])
@pytest.mark.parametrize("levels", [16, 1000])  # columns of 16 share a byte in pairs
def test_a_further_cell_takes_two_bytes(container, levels, monkeypatch):
    monkeypatch.setattr(categories, "_LARGE_TABLE", 1000)
    X = np.random.default_rng(0).integers(0, levels, (24_000, 96)).astype(float)
    peak_bytes(container(X[:12_000, :2]))  # imports and compiles
    narrow, wide = (
        peak_bytes(container(X[:, :width])) - peak_bytes(container(X[:12_000, :width]))
        for width in (48, 96)
    )
    assert 0 < (wide - narrow) / (12_000 * 48) < 2.1  # less while converting sets the peak
    assert narrow / 12_000 < 2 * 48 + 100


def table_with_gaps():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 19)).astype(np.float32)).add_prefix("x")
    frame["time"] = 1_700_000_000_000 + rng.integers(0, 1000, 600)
    frame["count"] = pd.array(rng.choice([None, 1, 2], 600), "Int64")
    frame["colour"] = pd.Categorical(rng.choice(["red", "green", None], 600))
    return frame, frame.x0 * frame.x9 + frame.time % 1000 / 300 + (frame.colour == "red")


@pytest.mark.parametrize(
    "container", [pd.DataFrame, pl.from_pandas, lambda X: np.int16(X.iloc[:, :19] * 99)]
)
@pytest.mark.parametrize("held", ["none", "own", "given"])
@pytest.mark.parametrize("sampled_rows", [300, 200_000])
def test_a_few_columns_at_a_time_give_the_same_model(container, held, sampled_rows, monkeypatch):
    frame, y = table_with_gaps()
    X, weights = container(frame), np.arange(600) % 7
    extra = {"X_val": X[:50], "y_val": y[:50]} if held == "given" else {}
    monkeypatch.setattr(binning, "SAMPLED_ROWS", sampled_rows)

    def fit():
        model = HistGradientBoostingRegressor(
            max_iter=9, early_stopping=held != "none", random_state=0
        )
        return model.fit(X, y, weights, **extra)

    whole = fit()
    monkeypatch.setattr(categories, "_LARGE_TABLE", 1000)
    assert_array_equal((parts := fit()).predict(X), whole.predict(X))
    assert_array_equal(parts.validation_score_, whole.validation_score_)
    assert vars(parts).keys() == vars(whole).keys()
