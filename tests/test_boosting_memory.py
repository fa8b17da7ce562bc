import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastml
from fastml.ensemble import HistGradientBoostingRegressor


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


@pytest.mark.parametrize("container", [np.float32, np.asfortranarray, pd.DataFrame])
@pytest.mark.parametrize("levels", [16, 1000])  # columns of 16 share a byte in pairs
def test_a_further_cell_takes_two_bytes(container, levels):
    X = np.random.default_rng(0).integers(0, levels, (24_000, 96)).astype(float)
    peak_bytes(container(X[:12_000, :2]))  # imports and compiles
    narrow, wide = (
        peak_bytes(container(X[:, :width])) - peak_bytes(container(X[:12_000, :width]))
        for width in (48, 96)
    )
    assert 1 < (wide - narrow) / (12_000 * 48) < 2.1
    assert narrow / 12_000 < 2 * 48 + 100
