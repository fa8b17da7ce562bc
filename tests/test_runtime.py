"""Settings, the pool, progress bars and the command line."""

import io
import operator
import signal
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import fastml
from fastml.__main__ import main
from fastml._ext.handover import Bell
from fastml._runtime import config, progress
from fastml._runtime.blas import serial_blas
from fastml._runtime.pool import checkpoint, reduce_blocks, row_blocks, run_tasks


def test_thread_count_follows_cores_environment_and_settings(monkeypatch):
    monkeypatch.setattr(config, "_usable_cores", lambda: 8)
    monkeypatch.setattr(config, "_settings", dict(config._settings))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert config.thread_count() == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "4,2")
    assert config.thread_count() == 4
    fastml.set_config(n_threads=-2)
    assert config.thread_count() == 3
    with fastml.config_context(n_threads=6):
        assert run_tasks(lambda _: config.thread_count(), range(4)) == [6] * 4
    assert fastml.get_config() == {"n_threads": -2, "progress": True}


@pytest.mark.parametrize("setting", [{"n_threads": 0}, {"n_threads": 1.5}, {"progress": "no"}])
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        fastml.set_config(**setting)


@given(st.integers(1, 10**7), st.floats(0.1, 1e5), st.sampled_from([1, 6, 64]))
def test_blocks_cover_the_rows_once(n_rows, row_cost, step):
    starts, stops = zip(*row_blocks(n_rows, row_cost, step), strict=True)
    assert (*starts, n_rows) == (0, *stops)
    assert all(start % step == 0 for start in starts)


def test_results_are_merged_in_row_order():
    with fastml.config_context(n_threads=4):
        merged = reduce_blocks(lambda a, b: list(range(a, b)), operator.add, 1000, 1e6)
    assert merged == list(range(1000))


def test_tasks_really_run_side_by_side():
    meeting = threading.Barrier(3)
    with fastml.config_context(n_threads=3):
        assert sorted(run_tasks(lambda _: meeting.wait(60), range(3))) == [0, 1, 2]


def test_nested_jobs_keep_to_the_thread_limit():
    def threads_used(_):
        return set(run_tasks(lambda _: threading.get_ident(), range(20)))

    with fastml.config_context(n_threads=3):
        assert len(set().union(*run_tasks(threads_used, range(20)))) <= 3


@pytest.mark.parametrize(
    ("trouble", "error"),
    [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
    ],
)
def test_a_failure_or_ctrl_c_stops_the_other_tasks(trouble, error):
    meeting = threading.Barrier(2)

    def endless(task):
        if meeting.wait(60) == 0:
            trouble()
        while True:
            checkpoint()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with fastml.config_context(n_threads=2), pytest.raises(error):
            run_tasks(endless, range(2))
    finally:
        signal.signal(signal.SIGINT, previous)


def test_blas_is_held_to_one_thread_and_restored():
    def most_blas_threads():
        return max(lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas")

    with threadpool_limits(2, "blas"):
        with serial_blas, serial_blas:
            pass
        assert most_blas_threads() == 2
        with serial_blas:
            assert all(lib.num_threads == 1 for lib, _ in serial_blas._limited)
            assert serial_blas._limited


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "delay", "wanted", "shown"),
    [(Terminal, 0, True, True), (Terminal, 1e9, True, False), (Terminal, 0, False, False),
     (io.StringIO, 0, True, False)],
)  # fmt: skip
def test_only_the_outermost_long_loop_on_a_terminal_is_drawn(
    monkeypatch, stream, delay, wanted, shown
):
    monkeypatch.setattr(sys, "stderr", screen := stream())
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    with fastml.config_context(progress=wanted), progress.Progress("outer", 3) as outer:
        outer.advance(gap=0.5)
        with progress.Progress("inner") as inner:
            inner.advance()
    assert ("outer" in screen.getvalue() and "gap=0.5" in screen.getvalue()) == shown
    assert "inner" not in screen.getvalue()


def test_info_and_warmup(capsys):
    main(["info"])
    main(["warmup", "KMeans"])
    printed = capsys.readouterr().out
    assert "vector bits" in printed
    assert "cluster.KMeans" in printed and "MiniBatch" not in printed
    with pytest.raises(SystemExit):
        main(["warmup", "KMean"])
    assert "no estimator or module is called KMean" in capsys.readouterr().err


def test_a_bell_is_heard_only_if_it_rings_during_the_wait():
    bell, heard = Bell(), threading.Event()
    bell.ring()
    assert not bell.listen()

    def listen():
        while not bell.listen():
            pass
        heard.set()

    threading.Thread(target=listen, daemon=True).start()
    for _ in range(60_000):
        bell.ring()
        if heard.wait(0.001):
            break
    assert heard.is_set()
