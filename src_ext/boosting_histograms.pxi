# The sums of a node's rows in each bin.

cdef extern from *:
    void prefetch "__builtin_prefetch" (const void*) noexcept nogil

cdef enum:
    AHEAD = 24  # rows
    NARROW = 12  # bundles that are summed in one pass


cdef inline void add_row(Sums* bins, const uint8_t* codes, Sums sums, int width) noexcept nogil:
    cdef Py_ssize_t j
    cdef Sums* bin
    for j in range(width):
        bin = bins + j * BUNDLE_STRIDE + codes[j]
        bin[0] = plus(bin[0], sums)


cdef inline void add_narrow(const Growth* growth, Sums* bins, const int* rows, int n, int width) noexcept nogil:
    cdef const uint8_t* codes = growth.table.codes
    cdef const Sums* row_sums = growth.row_sums
    cdef Py_ssize_t i, length = growth.table.row_length
    for i in range(n):
        prefetch(codes + rows[i + AHEAD] * length)
        prefetch(row_sums + rows[i + AHEAD])
        add_row(bins, codes + rows[i] * length, row_sums[rows[i]], width)


cdef inline void add_tile(Sums* bins, const uint8_t* codes, const Sums* sums, int n, int width) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        add_row(bins, codes + i * TILE, sums[i], width)


cdef void add_block(const Growth* growth, const Share* share, const int* rows, int n, int first, int last) noexcept nogil:
    """Gather up to 64 bundles of some rows once, then add them a tile at a time."""
    cdef const uint8_t* codes = growth.table.codes + first
    cdef const Sums* row_sums = growth.row_sums
    cdef uint8_t* staged = share.staged_codes
    cdef Sums* sums = share.staged_sums
    cdef Py_ssize_t length = growth.table.row_length, i, j, tile, stride = BLOCK + 8
    cdef Py_ssize_t n_tiles = (last - first + TILE - 1) // TILE
    cdef const uint8_t* row
    for i in range(n):
        row = codes + rows[i + AHEAD] * length
        prefetch(row)
        prefetch(row + last - first - 1)
        prefetch(row_sums + rows[i + AHEAD])
        sums[i], row = row_sums[rows[i]], codes + rows[i] * length
        for tile in range(n_tiles):
            memcpy(staged + (tile * stride + i) * TILE, row + tile * TILE, TILE)
    for tile in range(n_tiles):
        j = first + tile * TILE
        if j + TILE <= last:
            add_tile(share.bins + j * BUNDLE_STRIDE, staged + (j - first) * stride, sums, n, TILE)
        else:
            add_tile(share.bins + j * BUNDLE_STRIDE, staged + (j - first) * stride, sums, n, last - j)


cdef void sum_rows(const Growth* growth, const Share* share, int node) noexcept nogil:
    """Fill the share's own bins from its rows of a node."""
    cdef Span span = share.training.spans[node]
    cdef const int* rows = share.training.order + span.start
    cdef int width = growth.table.n_bundles, n = span.stop - span.start, b, block, start
    for b in range(width):
        memset(share.bins + b * BUNDLE_STRIDE, 0, growth.table.bundles[b].size * sizeof(Sums))
    if width <= NARROW:
        add_narrow(growth, share.bins, rows, n, width)
        return
    for b in range(0, width, 64):
        for block in range((n + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            add_block(growth, share, rows + start, min(n - start, BLOCK), b, min(b + 64, width))


cdef void merge_bundle(const Growth* growth, int b, Sums* histogram) noexcept nogil:
    """Add up a bundle over the shares, and take it apart into its features' bins."""
    cdef const Table* table = &growth.table
    cdef Bundle bundle = table.bundles[b]
    cdef const Feature* feature = table.features + table.members[bundle.first]
    cdef Sums joint[256]
    cdef Sums* merged = &joint[0] if bundle.last - bundle.first > 1 else histogram + feature.offset
    cdef const Sums* part
    cdef Sums total
    cdef int size = bundle.size, share, member, radix, digit, i
    memcpy(merged, growth.shares[0].bins + b * BUNDLE_STRIDE, size * sizeof(Sums))
    for share in range(1, growth.team.size):
        part = growth.shares[share].bins + b * BUNDLE_STRIDE
        for i in range(size):
            merged[i] = plus(merged[i], part[i])
    if merged != &joint[0]:
        return
    for member in range(bundle.last - 1, bundle.first - 1, -1):
        feature = table.features + table.members[member]
        radix = feature.n_bins + feature.has_missing
        size //= radix
        for digit in range(radix):
            part, total = joint + digit * size, Sums(0, 0)
            for i in range(size):
                total = plus(total, part[i])
            histogram[feature.offset + digit] = total
            if digit:
                for i in range(size):
                    joint[i] = plus(joint[i], part[i])
