"""Short waits without sleep. Waking a thread takes about as long as a small block of work.

Threads that meet at the GIL sleep too, so kernels leave and take it through the two functions
here. These only delay the real call for a moment, and a wrong guess costs nothing but that.
"""

from cpython.pystate cimport PyThreadState
from libc.stdint cimport int64_t, uintptr_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

include "atomics.pxi"

cdef extern from "Python.h":
    PyThreadState* PyEval_SaveThread() noexcept nogil
    void PyEval_RestoreThread(PyThreadState*) noexcept nogil

cdef enum:
    GIL_PATIENCE_NS = 60000
    BELL_PATIENCE_NS = 500000

cdef int64_t gil_seems_held = 0


cdef inline int64_t now() noexcept nogil:
    cdef timespec moment
    clock_gettime(CLOCK_MONOTONIC, &moment)
    return moment.tv_sec * <int64_t>1000000000 + moment.tv_nsec


cdef PyThreadState* leave_gil() noexcept nogil:
    cdef PyThreadState* state = PyEval_SaveThread()
    atomic_store(&gil_seems_held, 0, RELEASE)
    return state


cdef void take_gil(PyThreadState* state) noexcept nogil:
    cdef int64_t deadline
    if not replace_if(&gil_seems_held, 0, 1):
        deadline = now() + GIL_PATIENCE_NS
        while now() < deadline:
            if not atomic_load(&gil_seems_held, ACQUIRE) and replace_if(&gil_seems_held, 0, 1):
                break
    PyEval_RestoreThread(state)


GIL_CALLS = {
    "PyEval_SaveThread": <uintptr_t>&leave_gil,
    "PyEval_RestoreThread": <uintptr_t>&take_gil,
}


cdef class Bell:
    cdef int64_t rings

    def ring(self):
        atomic_store(&self.rings, self.rings + 1, RELEASE)

    def listen(self):
        """Stay awake for a moment, without the GIL. Returns whether the bell rang meanwhile."""
        cdef int64_t before = self.rings, deadline = now() + BELL_PATIENCE_NS
        cdef PyThreadState* state = leave_gil()
        while atomic_load(&self.rings, ACQUIRE) == before and now() < deadline:
            sched_yield()
        take_gil(state)
        return self.rings != before
