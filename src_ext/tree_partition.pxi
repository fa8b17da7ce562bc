# How every grower divides a node's rows. A key is a rank or a bin; missing values have the highest.

cdef enum:
    MOVED_ABREAST = 4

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
    int* spare_cells
    Sample* samples  # what moves along with the cells, or NULL
    Sample* spare_samples
    Py_ssize_t n


cdef inline Rule right_of(int last_left, int missing, bint missing_left) noexcept nogil:
    """The rule that sends the right side of a threshold to the back."""
    return Rule(last_left + 1, <uint32_t>(missing if missing_left else INT_MAX) - (last_left + 1), NULL)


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


cdef inline void place(RowList rows, Py_ssize_t i, int cell, Py_ssize_t n_back) noexcept nogil:
    """Write a row to both sides, so that no branch depends on its key."""
    cdef Sample sample
    rows.cells[i - n_back] = rows.spare_cells[n_back] = cell
    if rows.samples:
        sample = rows.samples[i]
        rows.samples[i - n_back] = rows.spare_samples[n_back] = sample


cdef inline Py_ssize_t divide(
    RowList rows, const key_t* keys, bint by_cell, Rule rule, bint few, bint far
) noexcept nogil:
    cdef Py_ssize_t i = 0, k, n_back = 0
    cdef int cells[MOVED_ABREAST]
    cdef size_t back[MOVED_ABREAST]
    while i + MOVED_ABREAST <= rows.n:
        for k in range(MOVED_ABREAST):  # loads come first, so that none waits behind a store
            cells[k] = rows.cells[i + k]
        if far:
            prefetch(keys + rows.cells[min(i + 256, rows.n - 1)])
        if few and rows.samples == NULL and not (
            goes_back(rule, keys[cells[0]]) or goes_back(rule, keys[cells[1]])
            or goes_back(rule, keys[cells[2]]) or goes_back(rule, keys[cells[3]])
        ):
            memmove(rows.cells + i - n_back, rows.cells + i, sizeof(cells))
        else:
            for k in range(MOVED_ABREAST):
                back[k] = goes_back(rule, keys[cells[k] if by_cell else i + k])
            for k in range(MOVED_ABREAST):
                place(rows, i + k, cells[k], n_back)
                n_back += back[k]
        i += MOVED_ABREAST
    for i in range(i, rows.n):
        k = goes_back(rule, keys[rows.cells[i] if by_cell else i])
        place(rows, i, rows.cells[i], n_back)
        n_back += k
    return n_back


cdef inline int partition(
    RowList rows, const key_t* keys, bint by_cell, Rule rule, bint few, bint far
) noexcept nogil:
    """Move the rule's rows to the back, keep the order on both sides, and return how many stay.

    `keys` has an entry for each cell, or else for each row of the list. Two hints serve keys by
    cell: that `few` rows go back, and that the keys are `far`, out of cache.
    """
    cdef Py_ssize_t n_back
    cdef Rule bounds = Rule(rule.first, rule.count, NULL)
    if rule.subset:  # the calls differ in constants that the compiler can use
        n_back = divide(rows, keys, by_cell, rule, False, far)
    elif few and by_cell:
        n_back = divide(rows, keys, True, bounds, True, far)
    else:
        n_back = divide(rows, keys, by_cell, bounds, False, far)
    memcpy(rows.cells + rows.n - n_back, rows.spare_cells, n_back * sizeof(int))
    if rows.samples:
        memcpy(rows.samples + rows.n - n_back, rows.spare_samples, n_back * sizeof(Sample))
    return rows.n - n_back
