import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from fastml._runtime.blas import serial_blas


def blas_threads():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


def test_blas_is_limited_and_restored_by_whichever_thread_calls():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before = blas_threads()
        with serial_blas:
            assert blas_threads() == {1}
        other.submit(serial_blas.__enter__).result()
        with serial_blas:
            inside = blas_threads()
            other.submit(serial_blas.__exit__).result()
        assert (inside, blas_threads()) == ({1}, before)


def test_a_long_call_works_after_the_main_thread_has_ended():
    program = """
import threading
from fastml._runtime.interrupts import interruptible

def late():
    threading.main_thread().join()
    print(interruptible(1e18, abs, -7))

threading.Thread(target=late).start()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.strip() == "7", run.stderr
