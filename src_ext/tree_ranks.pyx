"""From a column's values to their ranks. Equal values share a rank, and NaN has the highest."""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from tree_shared cimport address

include "tree_cells.pxi"

cdef enum:
    FEW = 256
    TABLE_BITS = 12


NAN_KEY = MISSING_KEY


def read_columns(X, rows, Py_ssize_t first, out):
    """Fill the rows of `out` with the keys of X's columns from `first` on, at int64 `rows` or
    all."""
    cdef Cells cells = cells_of(X, rows)
    cdef Py_ssize_t count = out.shape[0], n = out.shape[1]
    cdef uint64_t* keys = <uint64_t*>address(out)
    with nogil:
        read_keys(cells, first, count, 0, n, keys, n)


cdef int hash_ranks(
    const uint64_t* bits, Py_ssize_t n, uint8_t* ranks, uint64_t* distinct
) noexcept nogil:
    cdef short table[1 << TABLE_BITS]
    cdef uint64_t seen[FEW + 1]
    cdef uint8_t rank_of[FEW]
    cdef int levels = 0, a, b, below
    cdef Py_ssize_t i, slot
    memset(table, 0, sizeof(table))
    seen[0] = 0  # no value has these bits, so an empty slot matches none
    for i in range(n):
        slot = bits[i] * 0x9E3779B97F4A7C15ULL >> (64 - TABLE_BITS)
        while seen[table[slot]] != bits[i]:
            if table[slot]:
                slot = (slot + 1) & ((1 << TABLE_BITS) - 1)
            elif levels == FEW:
                return 0
            else:
                levels += 1
                table[slot], seen[levels] = levels, bits[i]
        ranks[i] = table[slot] - 1
    for a in range(levels):
        below = 0
        for b in range(levels):
            below += seen[b + 1] < seen[a + 1]
        rank_of[a], distinct[below] = below, seen[a + 1]
    for i in range(n):
        ranks[i] = rank_of[ranks[i]]
    return levels


def rank_few(column, out, distinct_out):
    """Write 8-bit ranks and the key of each. Return their number, or 0 if that is above 256."""
    cdef const uint64_t* bits = <const uint64_t*>address(column)
    cdef uint8_t* ranks = <uint8_t*>address(out)
    cdef uint64_t* distinct = <uint64_t*>address(distinct_out)
    cdef Py_ssize_t n = len(column)
    cdef int levels
    with nogil:
        levels = hash_ranks(bits, n, ranks, distinct)
    return levels


def tag_rows(column, out):
    """Each value's leading bits above its row: sorting these is far quicker than an argsort."""
    cdef const uint64_t* bits = <const uint64_t*>address(column)
    cdef uint64_t* tags = <uint64_t*>address(out)
    cdef Py_ssize_t n = len(column), i
    cdef int row_bits = len(column).bit_length(), shift = 0
    cdef uint64_t low = bits[0], high = bits[0]
    with nogil:
        for i in range(n):
            low, high = min(low, bits[i]), max(high, bits[i])
        while (high - low) >> shift >> (64 - row_bits):
            shift += 1
        for i in range(n):
            tags[i] = (bits[i] - low) >> shift << row_bits | i


cdef int rank_in_order(
    const uint64_t* bits, Py_ssize_t n, uint64_t* order, uint64_t row_mask, int* ranks
) noexcept nogil:
    cdef Py_ssize_t i, j, moves = 0
    cdef uint64_t row
    cdef int rank = 0
    for i in range(n):  # an insertion sort settles values that share their leading bits
        row, j = order[i] & row_mask, i
        while j and bits[order[j - 1]] > bits[row]:
            order[j] = order[j - 1]
            j -= 1
        order[j] = row
        moves += i - j
        if moves > 4 * n:
            return 0
    ranks[order[0]] = 0
    for i in range(1, n):
        rank += bits[order[i]] != bits[order[i - 1]]
        ranks[order[i]] = rank
    return rank + 1


def rank_sorted(column, tags, out):
    """Write 32-bit ranks and return their number, or 0 if the tags are far from sorted."""
    cdef const uint64_t* bits = <const uint64_t*>address(column)
    cdef uint64_t* order = <uint64_t*>address(tags)
    cdef int* ranks = <int*>address(out)
    cdef Py_ssize_t n = len(column)
    cdef uint64_t row_mask = (1ULL << <int>len(column).bit_length()) - 1
    cdef int levels
    with nogil:
        levels = rank_in_order(bits, n, order, row_mask, ranks)
    return levels
