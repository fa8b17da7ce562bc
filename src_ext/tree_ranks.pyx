"""From a column's values to their ranks. Equal values share a rank, and NaN has the highest."""

from libc.math cimport NAN
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from tree_shared cimport address

cdef enum:
    FEW = 256
    TABLE_BITS = 12


cdef inline uint64_t ordered_bits(double value) noexcept nogil:
    """An integer that sorts as the value does."""
    cdef uint64_t bits
    value = value + 0.0 if value == value else NAN  # one zero and one NaN
    memcpy(&bits, &value, 8)
    return bits ^ (<uint64_t>(<long long>bits >> 63) | 1ULL << 63)


def read_columns(X, Py_ssize_t first, out):
    """Fill the rows of `out` with the ordered bits of X's columns from `first` on."""
    cdef Py_ssize_t down = X.strides[0], across = X.strides[1], i, j, block
    cdef Py_ssize_t count = out.shape[0], n = out.shape[1]
    cdef const char* cells = <const char*>address(X) + first * across
    cdef const char* cell
    cdef uint64_t* bits = <uint64_t*>address(out)
    cdef bint single = X.itemsize == 4
    with nogil:
        for block in range(0, n, 64):
            for j in range(count):
                for i in range(block, min(block + 64, n)):
                    cell = cells + i * down + j * across
                    bits[j * n + i] = ordered_bits(
                        (<const float*>cell)[0] if single else (<const double*>cell)[0]
                    )


cdef int hash_ranks(const uint64_t* bits, Py_ssize_t n, uint8_t* ranks) noexcept nogil:
    cdef short table[1 << TABLE_BITS]
    cdef uint64_t seen[FEW + 1]
    cdef uint8_t rank_of[FEW]
    cdef int levels = 0, a, b, below
    cdef Py_ssize_t i, slot
    memset(table, 0, sizeof(table))
    seen[0] = 0  # no value has these bits, so an empty slot matches none
    for i in range(n):
        slot = (bits[i] ^ bits[i] >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - TABLE_BITS)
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
        rank_of[a] = below
    for i in range(n):
        ranks[i] = rank_of[ranks[i]]
    return levels


def rank_few(column, out):
    """Write 8-bit ranks and return their number, or 0 if there are more than 256."""
    cdef const uint64_t* bits = <const uint64_t*>address(column)
    cdef uint8_t* ranks = <uint8_t*>address(out)
    cdef Py_ssize_t n = len(column)
    cdef int levels
    with nogil:
        levels = hash_ranks(bits, n, ranks)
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
