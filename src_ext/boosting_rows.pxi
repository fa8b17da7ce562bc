# Adding a node's rows into the bins of bundles.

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
    const int* rows  # NULL for the first n
    Py_ssize_t n
    bint far  # whether the rows are likely out of cache


cdef inline void add_rows(Pass p, int width) noexcept nogil:
    cdef Py_ssize_t i
    if p.rows == NULL:
        for i in range(p.n):
            add_row(p.bins, p.codes + i * p.row_length, p.sums[i], width)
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


cdef void add_narrow(const Table* table, Pass p) noexcept nogil:
    cdef int n_passes = (table.n_bundles + WIDEST_PASS - 1) // WIDEST_PASS, done = 0, k, width
    for k in range(n_passes):
        width = table.n_bundles * (k + 1) // n_passes - done
        add_pass(p, width)
        p.bins, p.codes, p.far = p.bins + width * BUNDLE_STRIDE, p.codes + width, False
        done += width


cdef void gather(
    const Growth* growth, const Share* share, const int* rows, int n, int first, int last
) noexcept nogil:
    """Copy the sums of some rows, and a range of their bundles tile by tile."""
    cdef const uint8_t* codes = growth.table.codes + first
    cdef const Sums* row_sums = growth.row_sums
    cdef uint8_t* gathered = share.gathered_codes
    cdef Sums* sums = share.gathered_sums
    cdef Py_ssize_t length = growth.table.row_length, tile, i
    cdef Py_ssize_t n_tiles = (last - first + TILE - 1) // TILE
    cdef const uint8_t* row
    for i in range(n):
        row = codes + rows[i + AHEAD] * length
        prefetch(row)
        prefetch(row + last - first - 1)
        prefetch(row_sums + rows[i + AHEAD])
        sums[i], row = row_sums[rows[i]], codes + rows[i] * length
        for tile in range(n_tiles):
            memcpy(gathered + (tile * TILE_ROWS + i) * TILE, row + tile * TILE, TILE)


cdef void add_gathered(
    Sums* bins, const Share* source, int n, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """`bins` and the range of bundles count from the first that was gathered."""
    cdef const uint8_t* codes
    cdef int width
    while first < last:
        codes = source.gathered_codes + first // TILE * TILE_ROWS * TILE + first % TILE
        width = min(TILE - first % TILE, last - first)
        add_pass(
            Pass(bins + first * BUNDLE_STRIDE, codes, TILE, source.gathered_sums, NULL, n, False),
            width
        )
        first += width


cdef void clear_offer(const Table* table, const Share* share) noexcept nogil:
    """Empty the bins of the bundles that other shares search."""
    cdef Py_ssize_t b
    for b in range(table.n_bundles):
        if not share.first_bundle <= b < share.last_bundle:
            memset(share.bins + b * BUNDLE_STRIDE, 0, table.bundles[b].size * sizeof(Sums))


cdef void add_listed(
    const Growth* growth, const Share* share, const int* rows, int n
) noexcept nogil:
    cdef const Table* table = &growth.table
    cdef int line, block, size, first, last
    cdef bint far = table.n_rows > CACHED_ROWS
    for line in range((table.n_bundles + LINE - 1) // LINE):
        first, last = line * LINE, min((line + 1) * LINE, table.n_bundles)
        block = 0
        while block < n:
            size = min(n - block, BLOCK)
            if table.n_bundles <= NARROW:
                add_narrow(
                    table,
                    Pass(
                        share.bins, table.codes, table.row_length, growth.row_sums, rows + block,
                        size, far
                    ),
                )
            else:
                gather(growth, share, rows + block, size, first, last)
                add_gathered(
                    share.bins + <Py_ssize_t>first * BUNDLE_STRIDE, share, size, 0, last - first
                )
            block += size


cdef void offer_rows(const Growth* growth, const Share* share, Span span) noexcept nogil:
    """Give the team this share's rows of a node: summed, or just gathered if that is less to
    send."""
    cdef const int* rows = share.training.order + span.start
    if growth.orders.by_rows:
        (share.gathered_sums - 1).mass = span.stop - span.start
        gather(growth, share, rows, span.stop - span.start, 0, growth.table.n_bundles)
    else:
        clear_offer(&growth.table, share)
        add_listed(growth, share, rows, span.stop - span.start)


cdef void collect_rows(const Growth* growth, int s) noexcept nogil:
    """Sum a share's bundles over the rows that all shares have gathered."""
    cdef const Share* share = growth.shares + s
    cdef const Share* source
    cdef Py_ssize_t expected = count_of(&growth.limits, growth.orders.pair[0].total), turn, tile
    expected = min(expected, expected // growth.team.size + 16)
    for turn in range(1, growth.team.size):
        source = growth.shares + (s + turn) % growth.team.size
        fetch(source.gathered_sums - 4, (expected + 4) * sizeof(Sums))
        for tile in range(share.first_bundle // TILE, (share.last_bundle + TILE - 1) // TILE):
            fetch(source.gathered_codes + tile * TILE_ROWS * TILE, expected * TILE)
    for turn in range(growth.team.size):
        source = growth.shares + (s + turn) % growth.team.size
        add_gathered(
            share.bins, source, (source.gathered_sums - 1).mass, share.first_bundle,
            share.last_bundle
        )
