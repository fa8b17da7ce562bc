import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastml._engines import scatter
from fastml._runtime import interrupts
from fastml.linear_model import LinearRegression


def test_ctrl_c_does_not_wait_for_a_long_call():
    released, ended = threading.Event(), threading.Event()

    def long_call():
        signal.raise_signal(signal.SIGINT)
        released.wait(60)
        ended.set()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupts.interruptible(np.inf, long_call)
        assert not ended.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("collinear", [False, True])
def test_factors_on_a_spare_thread_give_the_same_fit(collinear, monkeypatch):
    X = np.random.default_rng(0).normal(size=(40, 12))
    X, y = np.c_[X[:, 1:], X[:, 1] if collinear else X[:, 1] ** 2], X[:, 0]
    want = LinearRegression().fit(X, y)
    monkeypatch.setattr(interrupts, "_LONGEST_WAIT", 0)
    monkeypatch.setattr(scatter, "_LARGEST_LOCKED", 3)
    got = LinearRegression().fit(X, y)
    assert_allclose(got.coef_, want.coef_)
    assert_allclose(got.standard_errors_, want.standard_errors_)
