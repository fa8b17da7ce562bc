# A quick look at the root for columns of few values: how good is the best Gini cut of each?

cdef enum:
    ABREAST = 8  # columns tallied together, so that an addition seldom waits for the one before


@cython.final
cdef class Screen:
    """Histograms are indexed by class, rank and column. Rows are visited class by class."""

    cdef Columns columns
    cdef object arrays
    cdef const int* labels
    cdef const int* order
    cdef const int* starts
    cdef const double* weights
    cdef double* shares  # of the whole weight, in `order`
    cdef double* totals
    cdef double whole
    cdef int n_classes

    def __init__(self, Columns columns, labels, order, starts):
        shares, totals = np.empty(len(order)), np.empty(len(starts))
        self.columns, self.arrays = columns, [labels, order, starts, shares, totals, None]
        self.labels, self.order = <const int*>address(labels), <const int*>address(order)
        self.starts, self.n_classes = <const int*>address(starts), len(starts) - 1
        self.shares, self.totals = <double*>address(shares), <double*>address(totals)

    def weigh(self, weights, double whole):
        cdef const double* weight = <const double*>address(weights)
        cdef double total
        cdef int k, i
        self.arrays[5], self.weights, self.whole = weights, weight, whole
        with nogil:
            for k in range(self.n_classes):
                total = 0
                for i in range(self.starts[k], self.starts[k + 1]):
                    self.shares[i] = weight[self.order[i]] / whole
                    total += self.shares[i]
                self.totals[k] = total

    cdef void tally_dense(self, const Column** group, int levels, double* bins) noexcept nogil:
        cdef const uint8_t* ranks[ABREAST]
        cdef const int* order = self.order
        cdef const double* shares = self.shares
        cdef Py_ssize_t k, i, j, row
        cdef double share
        for j in range(ABREAST):
            ranks[j] = <const uint8_t*>group[j].ranks
        for k in range(self.n_classes):
            for i in range(self.starts[k], self.starts[k + 1]):
                row, share = order[i], shares[i]
                for j in range(ABREAST):
                    bins[<size_t>ranks[j][row] * ABREAST + j] += share
            bins += levels * ABREAST

    cdef void tally_listed(self, const Column** group, int levels, double* bins) noexcept nogil:
        cdef const int* labels = self.labels
        cdef const double* weights = self.weights
        cdef const int* rows[ABREAST]
        cdef const int* ranks[ABREAST]
        cdef Py_ssize_t[ABREAST] sizes
        cdef Py_ssize_t k, i, j, row, rank, longest = 0
        cdef double rest
        for j in range(ABREAST):
            rows[j], ranks[j] = group[j].listed_rows, group[j].listed_ranks
            sizes[j], longest = group[j].n_listed, max(longest, group[j].n_listed)
        for i in range(longest):
            for j in range(ABREAST):
                if i < sizes[j]:
                    row, rank = rows[j][i], ranks[j][i]
                    bins[(<Py_ssize_t>labels[row] * levels + rank) * ABREAST + j] += weights[row]
        for i in range(self.n_classes * levels * ABREAST):
            bins[i] /= self.whole
        for k in range(self.n_classes):
            for j in range(ABREAST):
                rest = self.totals[k]
                for rank in range(levels):
                    rest -= bins[rank * ABREAST + j]
                bins[group[j].usual * ABREAST + j] = rest
            bins += levels * ABREAST

    cdef void scan(self, int levels, double* bins, double* best) noexcept nogil:
        """A side's purity is at most its weight, which keeps a nearly empty side's error small."""
        cdef double[ABREAST] weight, left_squares, right_squares
        cdef double[ABREAST] own
        cdef double* cell
        cdef double total, left, right
        cdef Py_ssize_t rank, k, j
        for j in range(ABREAST):
            best[j] = 0
        for rank in range(levels - 1):
            for j in range(ABREAST):
                weight[j] = left_squares[j] = right_squares[j] = 0
            for k in range(self.n_classes):
                total, cell = self.totals[k], bins + (k * levels + rank) * ABREAST
                for j in range(ABREAST):
                    own[j] = cell[j]
                    weight[j] += own[j]
                    left_squares[j] += own[j] * own[j]
                    right_squares[j] += (total - own[j]) * (total - own[j])
                for j in range(ABREAST):
                    cell[ABREAST + j] += own[j]
            for j in range(ABREAST):
                left, right = max(weight[j], 1e-100), max(1 - weight[j], 1e-100)
                total = min(left_squares[j] / left, left) + min(right_squares[j] / right, right)
                best[j] = max(best[j], total)

    def purities(self, groups):
        """1 less the Gini impurity after the best cut, for rows of ABREAST features each. A row's
        columns have 8-bit ranks, and either all have lists or none has."""
        cdef const int* features = <const int*>address(groups)
        result = np.empty(groups.shape)
        cdef double* best = <double*>address(result)
        cdef const Column* group[ABREAST]
        cdef Memory memory = Memory()
        cdef double* bins = <double*>memory.take(self.n_classes * 256 * ABREAST, sizeof(double))
        cdef Py_ssize_t n_groups = len(groups), g, j
        cdef int levels
        with nogil:
            for g in range(n_groups):
                levels = 0
                for j in range(ABREAST):
                    group[j] = self.columns.columns + features[g * ABREAST + j]
                    levels = max(levels, group[j].levels)
                memset(bins, 0, self.n_classes * levels * ABREAST * sizeof(double))
                if group[0].n_listed < 0:
                    self.tally_dense(group, levels, bins)
                else:
                    self.tally_listed(group, levels, bins)
                self.scan(levels, bins, best + g * ABREAST)
        return result
