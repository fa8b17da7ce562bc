# The sums of a node's rows in each bin.

cdef extern from *:
    void prefetch "__builtin_prefetch" (const void*) noexcept nogil

cdef enum:
    AHEAD = 24  # rows
    CACHED_ROWS = 100000  # fewer need no prefetching
    WIDEST_PASS = 10  # bundles, whose bins about fill the first cache
    NARROW = 2 * WIDEST_PASS  # wider rows are gathered before they are summed
    TILE = 8  # bundles of gathered rows in one pass
    LINE = 64  # bundles that are gathered together


cdef inline void add_row(Sums* bins, const uint8_t* codes, Sums sums, int width) noexcept nogil:
    """`width` should be a constant, so that the loops unroll."""
    cdef Sums* chosen[WIDEST_PASS]
    cdef Py_ssize_t j
    for j in range(width):
        chosen[j] = bins + codes[j]
    for j in range(width):
        chosen[j][j * BUNDLE_STRIDE] = plus(chosen[j][j * BUNDLE_STRIDE], sums)


cdef struct Pass:
    Sums* bins
    const uint8_t* codes
    Py_ssize_t row_length
    const Sums* sums
    const int* rows  # NULL for gathered rows
    Py_ssize_t n
    bint far  # whether the rows are likely out of cache


cdef inline void add_rows(Pass p, int width) noexcept nogil:
    cdef Py_ssize_t i
    if p.rows == NULL:
        for i in range(p.n):
            add_row(p.bins, p.codes + i * TILE, p.sums[i], width)
        return
    for i in range(p.n):
        if p.far:
            prefetch(p.codes + p.rows[i + AHEAD] * p.row_length)
            prefetch(p.sums + p.rows[i + AHEAD])
        add_row(p.bins, p.codes + p.rows[i] * p.row_length, p.sums[p.rows[i]], width)


cdef void add_pass(Pass p, int width) noexcept nogil:
    if width == 1: add_rows(p, 1)
    elif width == 2: add_rows(p, 2)
    elif width == 3: add_rows(p, 3)
    elif width == 4: add_rows(p, 4)
    elif width == 5: add_rows(p, 5)
    elif width == 6: add_rows(p, 6)
    elif width == 7: add_rows(p, 7)
    elif width == 8: add_rows(p, 8)
    elif width == 9: add_rows(p, 9)
    else: add_rows(p, WIDEST_PASS)


cdef void add_narrow(const Growth* growth, const Share* share, const int* rows, int n, bint far) noexcept nogil:
    cdef const Table* table = &growth.table
    cdef int n_passes = (table.n_bundles + WIDEST_PASS - 1) // WIDEST_PASS, k, first, last = 0
    for k in range(n_passes):
        first, last = last, table.n_bundles * (k + 1) // n_passes
        add_pass(
            Pass(share.bins + first * BUNDLE_STRIDE, table.codes + first, table.row_length, growth.row_sums, rows, n, far and k == 0),
            last - first,
        )


cdef void gather(const Growth* growth, const Share* share, const int* rows, int n, int first, int last) noexcept nogil:
    """Copy the sums of some rows, and a range of their bundles tile by tile."""
    cdef const uint8_t* codes = growth.table.codes + first
    cdef const Sums* row_sums = growth.row_sums
    cdef uint8_t* gathered = share.gathered_codes
    cdef Sums* sums = share.gathered_sums
    cdef Py_ssize_t length = growth.table.row_length, n_tiles = (last - first + TILE - 1) // TILE, tile, i
    cdef const uint8_t* row
    for i in range(n):
        row = codes + rows[i + AHEAD] * length
        prefetch(row)
        prefetch(row + last - first - 1)
        prefetch(row_sums + rows[i + AHEAD])
        sums[i], row = row_sums[rows[i]], codes + rows[i] * length
        for tile in range(n_tiles):
            memcpy(gathered + (tile * TILE_ROWS + i) * TILE, row + tile * TILE, TILE)


cdef void add_gathered(Sums* bins, const Share* source, int n, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
    """`bins` and the range of bundles count from the first that was gathered."""
    cdef const uint8_t* codes
    cdef int width
    while first < last:
        codes = source.gathered_codes + first // TILE * TILE_ROWS * TILE + first % TILE
        width = min(TILE - first % TILE, last - first)
        add_pass(Pass(bins + first * BUNDLE_STRIDE, codes, TILE, source.gathered_sums, NULL, n, False), width)
        first += width


cdef inline void clear_bins(const Table* table, Sums* bins, int first, int last) noexcept nogil:
    cdef Py_ssize_t b
    for b in range(first, last):
        memset(bins + b * BUNDLE_STRIDE, 0, table.bundles[b].size * sizeof(Sums))


cdef void offer_rows(const Growth* growth, Share* share, int node) noexcept nogil:
    """Give the team this share's rows of a node: summed, or just gathered if that is less to send."""
    cdef Span span = share.training.spans[node]
    cdef const int* rows = share.training.order + span.start
    cdef int n_bundles = growth.table.n_bundles, n = span.stop - span.start, line, block, start, size, first, last
    if growth.by_rows:
        share.n_gathered = n
        gather(growth, share, rows, n, 0, n_bundles)
        return
    clear_bins(&growth.table, share.bins, 0, n_bundles)
    for line in range((n_bundles + LINE - 1) // LINE):
        first, last = line * LINE, min((line + 1) * LINE, n_bundles)
        for block in range((n + BLOCK - 1) // BLOCK):
            start, size = block * BLOCK, min(n - block * BLOCK, BLOCK)
            if n_bundles <= NARROW:
                add_narrow(growth, share, rows + start, size, node and growth.table.n_rows > CACHED_ROWS)
            else:
                gather(growth, share, rows + start, size, first, last)
                add_gathered(share.bins + <Py_ssize_t>first * BUNDLE_STRIDE, share, size, 0, last - first)


cdef inline void fetch(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((n_bytes + 63) // 64):
        prefetch(<const char*>start + 64 * line)


cdef void collect_rows(const Growth* growth, int s) noexcept nogil:
    """Sum a share's bundles over the rows that all shares have gathered."""
    cdef const Share* share = growth.shares + s
    cdef const Share* source
    cdef int turn
    clear_bins(&growth.table, share.bins, share.first_bundle, share.last_bundle)
    for turn in range(growth.team.size):
        source = growth.shares + (s + turn) % growth.team.size
        add_gathered(share.bins, source, source.n_gathered, share.first_bundle, share.last_bundle)


cdef inline void fetch_bundle(const Growth* growth, int s, Py_ssize_t b) noexcept nogil:
    cdef int other
    for other in range(growth.team.size):
        if other != s:
            fetch(growth.shares[other].bins + b * BUNDLE_STRIDE, growth.table.bundles[b].size * sizeof(Sums))


cdef void merge_bundle(const Growth* growth, int s, Py_ssize_t b, const Node* node) noexcept nogil:
    """Add up a bundle over the shares, and take it apart into its features' bins."""
    cdef const Table* table = &growth.table
    cdef Bundle bundle = table.bundles[b]
    cdef const Feature* feature = table.features + table.members[bundle.first]
    cdef Sums* histogram = node.histogram
    cdef Sums joint[256]
    cdef Sums* merged = &joint[0] if bundle.last - bundle.first > 1 else histogram + feature.offset
    cdef const Sums* part
    cdef Sums total, rest
    cdef int size = bundle.size, turn, member, radix
    cdef Py_ssize_t digit, i
    memcpy(merged, growth.shares[s].bins + b * BUNDLE_STRIDE, size * sizeof(Sums))
    for turn in range(1, 1 if growth.by_rows else growth.team.size):
        part = growth.shares[(s + turn) % growth.team.size].bins + b * BUNDLE_STRIDE
        for i in range(size):
            merged[i] = plus(merged[i], part[i])
    if merged != &joint[0]:
        return
    for member in range(bundle.last - 1, bundle.first - 1, -1):
        feature = table.features + table.members[member]
        radix = feature.n_bins + feature.has_missing
        size //= radix
        rest = node.total
        for digit in range(1, radix):
            part, total = joint + digit * size, Sums(0, 0)
            for i in range(size):
                total, joint[i] = plus(total, part[i]), plus(joint[i], part[i])
            histogram[feature.offset + digit], rest = total, minus(rest, total)
        histogram[feature.offset] = rest
