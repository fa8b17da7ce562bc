# How every grower divides a node's rows. A key is a rank or a bin; missing values have the highest.

cdef enum:
    MOVED_ABREAST = 4
    TESTED_IN_A_RUN = 8

ctypedef fused key_t:
    uint8_t
    uint16_t
    int

cdef struct Sample:
    int row
    uint16_t label
    uint16_t slot  # its class among those in the node, or whether its target is above the mean
    double weight

cdef struct Rule:  # which keys go to the back of a list
    uint32_t first  # `count` keys from here on, wrapping around
    uint32_t count
    const uint8_t* subset  # or, unless NULL, the keys whose bit equals `first`

cdef struct RowList:
    int* cells  # where each row's keys are
    int* spare_cells  # as long as the list; filled from the end
    Sample* samples  # what moves along with the cells, or NULL
    Sample* spare_samples
    Py_ssize_t n


cdef inline Rule right_of(int last_left, int missing, bint missing_left) noexcept nogil:
    """The rule that sends the right side of a threshold to the back."""
    return Rule(
        last_left + 1, <uint32_t>(missing if missing_left else INT_MAX) - (last_left + 1), NULL
    )


cdef inline Rule outside(const uint8_t* subset) noexcept nogil:
    return Rule(0, 0, subset)


cdef inline Rule opposite(Rule rule) noexcept nogil:
    if rule.subset:
        return Rule(1 - rule.first, 0, rule.subset)
    return Rule(rule.first + rule.count, -rule.count, NULL)


cdef inline size_t goes_back(Rule rule, uint32_t key) noexcept nogil:
    if rule.subset:
        return <uint32_t>in_subset(rule.subset, key) == rule.first
    return key - rule.first < rule.count


cdef inline Py_ssize_t move_some(
    RowList rows, const key_t* keys, bint by_cell, Rule rule, int n, Py_ssize_t shift
) noexcept nogil:
    """Write each of n rows to both sides, so that no branch depends on a key. `shift` is minus the
    number that have gone back, and counts down from the spares."""
    cdef int cells[MOVED_ABREAST]
    cdef uint32_t own[MOVED_ABREAST]
    cdef Sample sample
    cdef Py_ssize_t k
    for k in range(n):  # loads come first, so that none waits behind a store
        cells[k] = rows.cells[k]
        own[k] = keys[<uint32_t>cells[k] if by_cell else k]
    for k in range(n):
        (rows.cells + k)[shift] = rows.spare_cells[shift] = cells[k]
        if rows.samples:
            sample = rows.samples[k]
            (rows.samples + k)[shift] = rows.spare_samples[shift] = sample
        shift -= goes_back(rule, own[k])
    return shift


cdef inline Py_ssize_t move_all(
    RowList rows, const key_t* keys, bint by_cell, Rule rule
) noexcept nogil:
    cdef const int* groups_end = rows.cells + rows.n - rows.n % MOVED_ABREAST
    cdef Py_ssize_t shift = 0
    while rows.cells != groups_end:
        shift = move_some(rows, keys, by_cell, rule, MOVED_ABREAST, shift)
        rows.cells, keys = rows.cells + MOVED_ABREAST, keys + MOVED_ABREAST * (not by_cell)
        if rows.samples:
            rows.samples += MOVED_ABREAST
    return move_some(rows, keys, by_cell, rule, rows.n % MOVED_ABREAST, shift)


cdef inline int* end_of_run(int* cells, int* end, const key_t* keys, Rule rule) noexcept nogil:
    cdef Py_ssize_t k
    while end - cells >= TESTED_IN_A_RUN:
        for k in range(TESTED_IN_A_RUN):
            if goes_back(rule, keys[<uint32_t>cells[k]]):
                return cells + k
        cells += TESTED_IN_A_RUN
    while cells != end and not goes_back(rule, keys[cells[0]]):
        cells += 1
    return cells


cdef inline Py_ssize_t move_runs(RowList rows, const key_t* keys, Rule rule) noexcept nogil:
    """Where few rows go back, those between them move up as blocks."""
    cdef int* start = rows.cells
    cdef int* stop
    cdef Py_ssize_t shift = 0
    while True:
        stop = end_of_run(start, rows.cells + rows.n, keys, rule)
        memmove(start + shift, start, (stop - start) * sizeof(int))
        if stop == rows.cells + rows.n:
            return shift
        rows.spare_cells[shift], start = stop[0], stop + 1
        shift -= 1


cdef inline int partition(
    RowList rows, const key_t* keys, bint by_cell, Rule rule, bint few
) noexcept nogil:
    """Move the rule's rows to the back, keep the order on both sides, and return how many stay.

    `keys` has an entry for each cell, or else for each row of the list. `few` is a hint that under
    one row in thirty goes back.
    """
    cdef Py_ssize_t shift, i
    cdef Rule bounds = Rule(rule.first, rule.count, NULL)
    rows.spare_cells += rows.n - 1
    if rows.samples:
        rows.spare_samples += rows.n - 1
    if rule.subset:  # the calls differ in constants that the compiler can use
        shift = move_all(rows, keys, by_cell, rule)
    elif few and by_cell and rows.samples == NULL:
        shift = move_runs(rows, keys, bounds)
    else:
        shift = move_all(rows, keys, by_cell, bounds)
    for i in range(-shift):
        rows.cells[rows.n + shift + i] = rows.spare_cells[-i]
    for i in range(-shift if rows.samples else 0):
        rows.samples[rows.n + shift + i] = rows.spare_samples[-i]
    return rows.n + shift
