"""From columns of numbers to bins of one byte. Bin b holds the values in (edges[b - 1], edges[b]]."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from tree_shared cimport address

cdef enum:
    MISSING = 255
    BLOCK = 256  # rows
    ABREAST = 8  # searches

cdef struct Cells:
    const char* start
    Py_ssize_t down
    Py_ssize_t across
    const int64_t* rows  # NULL for all
    bint single


cdef Cells cells_of(X, rows) except *:
    return Cells(<const char*>address(X), X.strides[0], X.strides[1], <const int64_t*>address(rows), X.itemsize == 4)


cdef inline void read(Cells cells, Py_ssize_t j, Py_ssize_t first, Py_ssize_t n, double* out) noexcept nogil:
    cdef const char* column = cells.start + j * cells.across
    cdef const char* cell
    cdef Py_ssize_t i
    for i in range(n):
        cell = column + (cells.rows[first + i] if cells.rows else first + i) * cells.down
        out[i] = (<const float*>cell)[0] if cells.single else (<const double*>cell)[0]


def read_columns(X, rows, Py_ssize_t first, out):
    """Fill the rows of float64 `out` with X's columns from `first` on, at the int64 `rows` or all."""
    cdef Cells cells = cells_of(X, rows)
    cdef double* values = <double*>address(out)
    cdef Py_ssize_t count = out.shape[0], n = out.shape[1], start, j
    with nogil:
        for start in range(0, n, 64):
            for j in range(count):
                read(cells, first + j, start, min(64, n - start), values + j * n + start)


cdef inline double between(double low, double high) noexcept nogil:
    cdef double middle = min(low / 2 + high / 2, DBL_MAX)
    return middle if low <= middle < high else low


cdef int separate_all(const double* values, Py_ssize_t n, int max_bins, double* edges) noexcept nogil:
    cdef int count = 0
    cdef Py_ssize_t i
    for i in range(1, n):
        if values[i] != values[i - 1]:
            if count == max_bins - 1:
                return -1
            edges[count] = between(values[i - 1], values[i])
            count += 1
    return count


cdef int separate_quantiles(
    const double* values, const double* weight_so_far, Py_ssize_t n, int max_bins, double* edges
) noexcept nogil:
    """Quantiles of the inverted distribution function, averaged where it is flat."""
    cdef int count = 0, k
    cdef Py_ssize_t i = 0
    cdef double target, edge
    cdef bint flat
    for k in range(1, max_bins):
        if weight_so_far:
            target = weight_so_far[n - 1] * k / max_bins
            while weight_so_far[i] < target * (1 - 1e-13):
                i += 1
            flat = i + 1 < n and weight_so_far[i] <= target * (1 + 1e-13)
        else:
            i, flat = (n * k - 1) // max_bins, n * k % max_bins == 0
        edge = min(between(values[i], values[i + 1]) if flat else values[i], DBL_MAX)
        if count == 0 or edge > edges[count - 1]:
            edges[count] = edge
            count += 1
    return count


def find_edges(sorted_columns, running_weights, int max_bins, out):
    """Fill each row of `out` with up to max_bins - 1 edges of a sorted column, then infinity."""
    cdef const double* values = <const double*>address(sorted_columns)
    cdef const double* weights = <const double*>address(running_weights)
    cdef double* edges = <double*>address(out)
    cdef Py_ssize_t n_columns = sorted_columns.shape[0], length = sorted_columns.shape[1], j, n, count, b
    with nogil:
        for j in range(n_columns):
            n = length
            while n and values[n - 1] != values[n - 1]:
                n -= 1
            count = separate_all(values, n, max_bins, edges)
            if count < 0:
                count = separate_quantiles(values, weights + j * length if weights else NULL, n, max_bins, edges)
            for b in range(count, 256):
                edges[b] = INFINITY
            values, edges = values + length, edges + 256


cdef inline void search(const double* edges, int n_bins, const double* values, Py_ssize_t n, uint8_t* out) noexcept nogil:
    """Bisect without branches, for several values abreast. Reads whole groups of values."""
    cdef size_t at[ABREAST]
    cdef size_t top = 1, step
    cdef Py_ssize_t group, i, k
    cdef uint8_t bins[BLOCK]
    while 2 * top < <size_t>n_bins:
        top *= 2
    for group in range((n + ABREAST - 1) // ABREAST):
        i = group * ABREAST
        for k in range(ABREAST):
            at[k] = 0
        step = top
        while step:
            for k in range(ABREAST):
                at[k] += step & -<size_t>(values[i + k] > edges[at[k] + step - 1])
            step >>= 1
        for k in range(ABREAST):
            bins[i + k] = at[k]
    for i in range(n):
        out[i] = bins[i] | MISSING * (values[i] != values[i])


def assign_bins(X, rows, Py_ssize_t start, Py_ssize_t stop, all_edges, all_n_bins, out):
    """Write the bins of a range of the rows into the same range of each row of `out`."""
    cdef Cells cells = cells_of(X, rows)
    cdef const double* edges = <const double*>address(all_edges)
    cdef const int* n_bins = <const int*>address(all_n_bins)
    cdef uint8_t* columns = <uint8_t*>address(out)
    cdef Py_ssize_t n_features = X.shape[1], length = out.strides[0], first, n, j
    cdef double values[BLOCK]
    memset(values, 0, sizeof(values))
    with nogil:
        while start < stop:
            first, n = start, min(BLOCK, stop - start)
            start += n
            for j in range(n_features):
                read(cells, j, first, n, values)
                search(edges + 256 * j, n_bins[j], values, n, columns + j * length + first)


def pack_rows(bins, Py_ssize_t start, Py_ssize_t stop, all_bundles, all_members, all_sizes, out):
    """Write a byte for each bundle into a range of rows. Missing is a feature's highest digit."""
    cdef const uint8_t* columns = <const uint8_t*>address(bins)
    cdef const int* bundles = <const int*>address(all_bundles)
    cdef const int* members = <const int*>address(all_members)
    cdef const int* sizes = <const int*>address(all_sizes)
    cdef uint8_t* codes = <uint8_t*>address(out)
    cdef Py_ssize_t n_bundles = len(all_bundles), length = bins.shape[1], width = out.shape[1], first, n, b, i
    cdef const uint8_t* column
    cdef uint8_t joint[BLOCK]
    cdef uint8_t top, place
    cdef int member
    with nogil:
        while start < stop:
            first, n = start, min(BLOCK, stop - start)
            start += n
            for b in range(n_bundles):
                memset(joint, 0, BLOCK)
                place = 1
                for member in range(bundles[3 * b], bundles[3 * b + 1]):
                    column, top = columns + members[member] * length + first, sizes[members[member]] - 1
                    for i in range(n):
                        joint[i] += min(column[i], top) * place
                    place *= top + 1
                for i in range(n):
                    codes[(first + i) * width + b] = joint[i]
