"""From a column's values to their ranks. Equal values share a rank, and NaN has the highest."""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from tree_shared cimport address

import numpy as np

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


cdef bint tag_rows(const uint64_t* bits, Py_ssize_t n, int row_bits, uint64_t* tags) noexcept nogil:
    """Each value's leading bits above its row: sorting these is far quicker than an argsort.
    Returns whether any value is missing."""
    cdef Py_ssize_t i
    cdef int shift = 0
    cdef uint64_t low = bits[0], high = bits[0]
    for i in range(n):
        low, high = min(low, bits[i]), max(high, bits[i])
    while (high - low) >> shift >> (64 - row_bits):
        shift += 1
    for i in range(n):
        tags[i] = (bits[i] - low) >> shift << row_bits | i
    return high == MISSING_KEY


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


cdef rank_by_argsort(column, int* ranks):
    """For values whose tags are far from sorted."""
    order = column.argsort().astype(np.uint64)
    return rank_in_order(
        <uint64_t*>address(column), len(column), <uint64_t*>address(order), ~<uint64_t>0, ranks
    )


def rank_columns(keys):
    """Rank each row of `keys`. Returns 8-bit ranks, valid where there are at most 256 levels; 32-bit
    ranks, a row for each of the others; and for all the levels, and whether a value is missing."""
    cdef Py_ssize_t count = keys.shape[0], n = keys.shape[1], n_sorted = 0, j
    cdef int row_bits = keys.shape[1].bit_length()
    few, tags = np.empty((count, n), np.uint8), np.empty((count, n), np.uint64)
    all_levels, gaps = np.empty(count, np.int32), np.empty(count, bool)
    cdef const uint64_t* bits = <const uint64_t*>address(keys)
    cdef uint8_t* narrow = <uint8_t*>address(few)
    cdef uint64_t* order = <uint64_t*>address(tags)
    cdef int* levels = <int*>address(all_levels)
    cdef uint8_t* missing = <uint8_t*>address(gaps)
    cdef uint64_t distinct[FEW]
    with nogil:
        for j in range(count):
            levels[j] = hash_ranks(bits + j * n, n, narrow + j * n, distinct)
            if levels[j]:
                missing[j] = distinct[levels[j] - 1] == MISSING_KEY
            else:
                missing[j] = tag_rows(bits + j * n, n, row_bits, order + n_sorted * n)
                n_sorted += 1
    tags[:n_sorted].sort()
    many = np.empty((n_sorted, n), np.int32)
    cdef int* wide = <int*>address(many)
    with nogil:
        for j in range(count):
            if levels[j]:
                continue
            levels[j] = rank_in_order(bits + j * n, n, order, (1ULL << row_bits) - 1, wide)
            if not levels[j]:
                with gil:
                    levels[j] = rank_by_argsort(keys[j], wide)
            order, wide = order + n, wide + n
    return few, many, all_levels, gaps
