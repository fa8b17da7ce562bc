# Reading columns of X as keys: integers that sort as the values do, with one zero and one NaN.

from libc.stdint cimport int64_t, uint64_t

from tree_shared cimport address, key_of, prefetch

cdef uint64_t MISSING_KEY = ~<uint64_t>0

cdef enum:
    READ_AHEAD = 24  # rows

cdef struct Cells:
    const char* start
    Py_ssize_t down
    Py_ssize_t across
    const int64_t* rows  # NULL for all
    bint single


cdef Cells cells_of(X, rows) except *:
    return Cells(
        <const char*>address(X), X.strides[0], X.strides[1], <const int64_t*>address(rows),
        X.itemsize == 4,
    )


cdef inline const char* row_at(Cells cells, Py_ssize_t i) noexcept nogil:
    return cells.start + (cells.rows[i] if cells.rows else i) * cells.down


cdef inline uint64_t key_at(Cells cells, const char* cell) noexcept nogil:
    cdef double value = (<const float*>cell)[0] if cells.single else (<const double*>cell)[0]
    return key_of(value + 0.0) | -<uint64_t>(value != value)


cdef void read_keys(
    Cells cells, Py_ssize_t first, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
    uint64_t* out, Py_ssize_t stride,
) noexcept nogil:
    """`count` columns from `first` on, for a range of rows, into rows of `out` `stride` apart."""
    cdef Py_ssize_t i, j, end
    cdef const char* ahead
    cells.start += first * cells.across
    while start < stop:
        end = min(start + 16, stop)
        for i in range(end + READ_AHEAD, min(end + READ_AHEAD + 16, stop)):
            ahead = row_at(cells, i)
            prefetch(ahead)
            prefetch(ahead + (count - 1) * cells.across)
        for j in range(count):
            for i in range(start, end):
                out[j * stride + i - start] = key_at(cells, row_at(cells, i) + j * cells.across)
        start, out = end, out + 16
