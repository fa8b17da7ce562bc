"""What the tree modules share. They trust their arguments: fastml._engines checks them."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.float cimport DBL_MAX
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from *:
    void prefetch "__builtin_prefetch" (const void*) noexcept nogil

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


cdef inline uint64_t key_of(double value) noexcept nogil:
    """An integer that sorts as the value does, and is quicker to compare. -0 lies below 0."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits ^ (<uint64_t>(<int64_t>bits >> 63) | 1ULL << 63)


cdef inline double value_of(uint64_t key) noexcept nogil:
    cdef double value
    key ^= <uint64_t>(<int64_t>~key >> 63) | 1ULL << 63
    memcpy(&value, &key, 8)
    return value


cdef inline double between(double low, double high) noexcept nogil:
    """The threshold that parts two values: finite, and half way where the numbers allow."""
    cdef double middle = min(low / 2 + high / 2, DBL_MAX)
    return middle if low <= middle < high else low


cdef inline bint in_subset(const uint8_t* subset, size_t code) noexcept nogil:
    return subset[code >> 3] >> (code & 7) & 1


cdef inline void put_in_subset(uint8_t* subset, size_t code, bint member) noexcept nogil:
    subset[code >> 3] = subset[code >> 3] & ~(1 << (code & 7)) | member << (code & 7)
