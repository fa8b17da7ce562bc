"""Ranks coarsened to bins of one byte. Bin b holds the values in (edges[b - 1], edges[b]], and
missing values have the bin after the last."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int16_t, uint8_t
from libc.string cimport memset

from tree_shared cimport between, value_of

include "tree_cells.pxi"

cdef enum:
    BLOCK = 256  # rows
    ABREAST = 8  # searches, and columns read together


cdef int separate_quantiles(
    const uint64_t* keys, const double* weight_so_far, Py_ssize_t n, int max_bins, double* edges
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
        edge = value_of(keys[i])
        edge = min(between(edge, value_of(keys[i + 1])) if flat else edge, DBL_MAX)
        if count == 0 or edge > edges[count - 1]:
            edges[count] = edge
            count += 1
    return count


def find_edges(sorted_keys, running_weights, int max_bins, out):
    """Write the edges of a column, or of its distinct keys if each can have a bin, and fill up to
    256 with infinity. Return the number of bins."""
    cdef const uint64_t* keys = <const uint64_t*>address(sorted_keys)
    cdef double* edges = <double*>address(out)
    cdef Py_ssize_t n = len(sorted_keys), count, b
    while n and keys[n - 1] == MISSING_KEY:
        n -= 1
    if n > max_bins:
        count = separate_quantiles(keys, <double*>address(running_weights), n, max_bins, edges)
    else:
        count = max(n - 1, 0)
        for b in range(count):
            edges[b] = between(value_of(keys[b]), value_of(keys[b + 1]))
    for b in range(count, 256):
        edges[b] = INFINITY
    return count + 1


cdef void search(
    const uint64_t* edges, size_t n_bins, const uint64_t* keys, Py_ssize_t n, uint8_t* out
) noexcept nogil:
    """Bisect without branches, for several keys abreast. A missing key lies above infinity."""
    cdef size_t at[ABREAST]
    cdef size_t top = 1, step
    cdef Py_ssize_t i = 0, k
    while 2 * top <= n_bins:
        top *= 2
    while i + ABREAST <= n:
        for k in range(ABREAST):
            at[k] = 0
        step = top
        while step:
            for k in range(ABREAST):
                at[k] += step & -<size_t>(keys[i + k] > edges[at[k] + step - 1])
            step >>= 1
        for k in range(ABREAST):
            out[i + k] = min(at[k], n_bins)
        i += ABREAST
    for i in range(i, n):
        step = 0
        while step < n_bins and keys[i] > edges[step]:
            step += 1
        out[i] = step


def bin_keys(column, edge_keys, int n_bins, out):
    """Write the bins of a column's keys, given the keys of its 256 edges."""
    cdef const uint64_t* keys = <const uint64_t*>address(column)
    cdef const uint64_t* edges = <const uint64_t*>address(edge_keys)
    cdef uint8_t* bins = <uint8_t*>address(out)
    cdef Py_ssize_t n = len(column)
    with nogil:
        search(edges, n_bins, keys, n, bins)


def bin_rows(X, rows, Py_ssize_t start, Py_ssize_t stop, edge_keys, all_n_bins, out):
    """`bin_keys` for all columns of a range of rows, into the same range of each row of `out`."""
    cdef Cells cells = cells_of(X, rows)
    cdef const uint64_t* edges = <const uint64_t*>address(edge_keys)
    cdef const int* n_bins = <const int*>address(all_n_bins)
    cdef uint8_t* columns = <uint8_t*>address(out)
    cdef Py_ssize_t n_features = X.shape[1], length = out.strides[0], n, j
    cdef uint64_t keys[ABREAST][BLOCK + 8]  # so that the rows fall into different cache sets
    with nogil:
        while start < stop:
            n = min(BLOCK, stop - start)
            for j in range(n_features):
                if j % ABREAST == 0:
                    read_keys(
                        cells, j, min(ABREAST, n_features - j), start, start + n, keys[0], BLOCK + 8
                    )
                search(
                    edges + 256 * j, n_bins[j], keys[j % ABREAST], n, columns + j * length + start
                )
            start += n


cdef int number_pairs(
    const uint8_t* codes, const uint8_t* bins, Py_ssize_t n, int n_bins, int most, uint8_t* joint,
    int64_t* examples,
) noexcept nogil:
    cdef int16_t numbers[256 * 256]
    cdef int16_t* number
    cdef int count = 0
    cdef Py_ssize_t i
    memset(numbers, -1, n_bins * 256 * sizeof(int16_t))
    for i in range(n):
        number = numbers + (<size_t>bins[i] << 8 | codes[i])
        if number[0] < 0:
            if count == most:
                return 0
            number[0], examples[count] = count, i
            count += 1
        joint[i] = number[0]
    return count


def join(first, second, int n_bins, int most, out, examples_out):
    """Number the pairs of bytes that occur in two columns, and note a row of each. Return their
    count, or 0 if it is above `most`. The second column's bytes are below `n_bins`."""
    cdef const uint8_t* codes = <const uint8_t*>address(first)
    cdef const uint8_t* bins = <const uint8_t*>address(second)
    cdef uint8_t* joint = <uint8_t*>address(out)
    cdef int64_t* examples = <int64_t*>address(examples_out)
    cdef Py_ssize_t n = len(out)
    cdef int count
    with nogil:
        count = number_pairs(codes, bins, n, n_bins, most, joint, examples)
    return count


def pack_rows(list columns, Py_ssize_t start, Py_ssize_t stop, out):
    """Copy a range of rows from columns of bytes into the row-major `out`."""
    cdef uint8_t* codes = <uint8_t*>address(out)
    cdef Py_ssize_t width = out.shape[1], n_columns = len(columns), end, b, i
    starts = bytearray(n_columns * sizeof(void*))
    cdef const uint8_t** sources = <const uint8_t**>address(starts)
    cdef const uint8_t* source
    for b in range(n_columns):
        sources[b] = <const uint8_t*>address(columns[b])
    with nogil:
        while start < stop:
            end = min(start + BLOCK, stop)
            for b in range(n_columns):
                source = sources[b]
                for i in range(start, end):
                    codes[i * width + b] = source[i]
            start = end
