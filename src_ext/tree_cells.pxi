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


cdef inline uint64_t key_at(const char* cell, bint single) noexcept nogil:
    cdef double value = (<const float*>cell)[0] if single else (<const double*>cell)[0]
    return key_of(value + 0.0) if value == value else ~<uint64_t>0


cdef void read_keys(
    Cells cells, Py_ssize_t first, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
    uint64_t* out, Py_ssize_t stride,
) noexcept nogil:
    """`count` columns from `first` on, for a range of rows, into rows of `out` `stride` apart."""
    cdef Py_ssize_t i, j
    cdef const char* row
    cells.start += first * cells.across
    for i in range(start, stop):
        row = row_at(cells, min(i + READ_AHEAD, stop - 1))
        prefetch(row)
        prefetch(row + (count - 1) * cells.across)
        row = row_at(cells, i)
        for j in range(count):
            out[j * stride] = key_at(row + j * cells.across, cells.single)
        out += 1
