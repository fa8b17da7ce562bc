"""What the tree modules share. They trust their arguments: fastml._engines checks them."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint64_t

# The bits of `Tree.flags`.
cdef enum:
    MISSING_LEFT = 1
    CATEGORICAL = 2
    LINK = 4

ctypedef fused real:
    float
    double


cdef inline void* address(object array) except? NULL:
    """Where an array's data starts. Memoryviews would double the time to compile each module."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    """SplitMix64, by Steele, Lea and Flood."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ state[0] >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef inline double random_fraction(uint64_t* state) noexcept nogil:
    return <long long>(random_bits(state) >> 11) * (1.0 / 9007199254740992.0)
