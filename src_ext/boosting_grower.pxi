# The face of the module: memory, and what the store asks of a gradient tree.

cdef enum:
    CELLS_IN_A_CALL = 100000000


cdef inline double scale_for(double total, int bits) noexcept nogil:
    """The power of two that brings a sum of magnitudes just below 2**bits."""
    cdef int exponent = 0
    frexp(total, &exponent)
    return ldexp(1, min(bits - exponent, 1000))


cdef Pair describe(void* context, const Visit* leaf, double* value) noexcept nogil:
    """A leaf's weight is its number of rows. Leaves come in the order of the exported tree."""
    cdef Growth* growth = <Growth*>context
    value[0] = growth.value_unit * growth.nodes[-leaf.link].own.value
    growth.leaves[growth.n_described] = -leaf.link
    growth.n_described += 1
    return Pair(leaf.stop - leaf.start, 0)


cdef void write_subset(
    void* context, const Visit* split, uint8_t* bits, int n_bytes
) noexcept nogil:
    memcpy(bits, (<Growth*>context).nodes[split.link - 1].cut.subset, n_bytes)


cdef void spread_gains(Growth* growth, const int* listed, int n_splits) noexcept nogil:
    """A node's impurity is the gain of all splits below it, for each row."""
    cdef double unit = growth.curvature_scale / growth.gradient_scale, gain
    cdef Node* node
    cdef Sums total
    cdef int i, n_rows
    for i in range(n_splits - 1, -1, -1):
        node = growth.nodes + listed[i] - 1
        gain = node.cut.gain
        if node.parent < 0:  # the root's value is 0, but no feature earns the step that all share
            total = node.own.total
            gain += newton_value(&growth.limits, &node.own, total) * total.gradient
        node.gain_below += max(gain, 0.0) * unit / growth.gradient_scale
        n_rows = count_of(&growth.limits, node.own.total)
        growth.store.splits[listed[i]].impurity = node.gain_below / n_rows
        if node.parent >= 0:
            growth.nodes[node.parent].gain_below += node.gain_below


@cython.final
@cython.auto_pickle(False)
cdef class Grower:
    """Grows trees on a `BinnedTable` by a `Plan`. One thread leads, and others may `assist`."""

    cdef Growth growth
    cdef Memory memory
    cdef list arrays
    cdef double* masses  # the last totals of |gradient| and curvature, then the next as guessed
    cdef int* listed
    cdef Visit* visits
    cdef double l2, min_curvature
    cdef Py_ssize_t n_bins, subset_bytes

    cdef void* keep(self, array) except? NULL:
        self.arrays.append(array)
        return address(array)

    def __init__(self, table, plan, double min_curvature, int max_leaves, int n_histograms, bounds):
        cdef Growth* growth = &self.growth
        cdef Memory memory = Memory()
        self.memory, self.arrays = memory, []
        self.l2, self.min_curvature = plan.l2, min_curvature
        self.n_bins, self.subset_bytes = table.n_bins, table.subset_bytes
        growth.table = Table(
            <uint8_t*>self.keep(table.columns), <uint8_t*>self.keep(table.codes),
            <Feature*>self.keep(table.features), <Bundle*>self.keep(table.bundles),
            <int*>self.keep(table.members), <uint8_t*>self.keep(table.joint_codes),
            <int*>self.keep(table.joint_starts), <int8_t*>self.keep(plan.monotonic),
            <double*>self.keep(table.edges),
            <uint8_t*>self.keep(table.seen), table.columns.shape[1], table.codes.shape[1],
            len(table.columns), len(table.bundles), table.n_rows, table.first_held, table.n_held,
        )
        growth.limits.count_bits = table.n_rows.bit_length()
        growth.limits.count_mask = (<int64_t>1 << growth.limits.count_bits) - 1
        growth.limits.min_rows = min(plan.min_rows, table.n_rows)
        growth.max_nodes = 2 * max_leaves - 1
        growth.max_depth = min(plan.max_depth or max_leaves, max_leaves)
        growth.best_first = plan.max_leaves is not None
        growth.nodes = <Node*>memory.take(growth.max_nodes, sizeof(Node))
        growth.heap = <int*>memory.take(max_leaves, sizeof(int))
        growth.leaves = <int*>memory.take(max_leaves, sizeof(int))
        growth.leaf_values = <double*>memory.take(max_leaves, sizeof(double))
        growth.store = Store(
            <Split*>memory.take(growth.max_nodes + 1, sizeof(Split)), 0, table.n_rows, NULL, growth,
            describe, write_subset,
        )
        self.listed = <int*>memory.take(max_leaves, sizeof(int))
        self.visits = <Visit*>memory.take(max_leaves, sizeof(Visit))
        growth.free_histograms = <Histogram*>memory.take(n_histograms, sizeof(Histogram))
        for _ in range(n_histograms):
            free_histogram(growth, Histogram(
                <Sums*>memory.take(self.n_bins, sizeof(Sums)),
                <uint8_t*>memory.take(self.n_bins, 1),
                <uint16_t*>memory.take(self.n_bins, sizeof(uint16_t)),
            ))
        growth.groups, growth.n_groups = <uint8_t*>self.keep(plan.groups), len(plan.groups)
        growth.max_interacting, growth.feature_share = plan.max_interacting, plan.feature_share
        if growth.n_groups or plan.max_interacting < len(table.columns) or plan.feature_share < 1:
            growth.allowed = <uint8_t*>memory.zeros(2, len(table.columns))
        self.form_team(table, bounds)

    cdef form_team(self, table, bounds):
        """`bounds` divides the bundles among the shares."""
        cdef int n_shares = len(bounds) - 1
        cdef Growth* growth = &self.growth
        cdef Share* share
        cdef Memory memory = self.memory
        growth.orders = <Orders*>memory.zeros(1, sizeof(Orders))
        growth.team.size, growth.team.context = n_shares, growth
        growth.team.orders, growth.team.order_bytes = growth.orders, sizeof(Orders)
        growth.team.seats = <Seat*>memory.zeros(n_shares, sizeof(Seat))
        growth.team.absent = <bint*>memory.zeros(n_shares, sizeof(bint))
        growth.shares = <Share*>memory.take(n_shares, sizeof(Share))
        room = max(self.room_for(table.n_rows), self.room_for(table.n_held))
        for s in range(n_shares):
            share = growth.shares + <int>s
            share.first_bundle, share.last_bundle = bounds[s], bounds[s + 1]
            share.training = self.new_rows(0, table.n_rows)
            share.held = self.new_rows(table.first_held, table.n_held)
            share.spare = <int*>memory.take(room, sizeof(int))
            share.best = <Cut*>memory.take(2, sizeof(Cut))
            share.bins = <Sums*>memory.zeros(len(table.bundles) * BUNDLE_STRIDE, sizeof(Sums))
            share.gathered_sums = <Sums*>memory.take(MOST_GATHERED + 4, sizeof(Sums)) + 4
            share.gathered_codes = <uint8_t*>memory.take(TILE_ROWS, table.codes.shape[1])
        if n_shares > 1:
            row_bytes = sizeof(Sums) + table.codes.shape[1] // 2
            growth.most_by_rows = min(
                MOST_GATHERED, table.bundles[:, 2].sum() * sizeof(Sums) // row_bytes
            )

    cdef Py_ssize_t room_for(self, int n_rows) noexcept:
        """A share's stripes, and the entries that prefetching reads beyond them."""
        return n_rows // self.growth.team.size + stripe_length(n_rows) + 64 + AHEAD

    cdef Rows new_rows(self, int first, int n) except *:
        return Rows(
            <int*>self.memory.zeros(self.room_for(n), sizeof(int)),
            <Span*>self.memory.take(self.growth.max_nodes, sizeof(Span)), first, n,
        )

    def assist(self, int share):
        """Work on a share above 0 until dismissed, or, with the result True, until a lull."""
        cdef bint again
        with nogil:
            again = assist(&self.growth.team, share)
        return again

    def dismiss(self):
        atomic_store(&self.growth.team.dismissed, True, RELEASE)

    def set_objective(self, size_t derive, loss, data, scores, sums):
        """See `Objective`. `derive` is the address of the loss's kernel."""
        cdef const Table* table = &self.growth.table
        cdef Py_ssize_t n_outputs = len(scores), totals_length = 8 * (7 * n_outputs + 1)
        cdef Py_ssize_t n_stripes = stripes_in(table.n_rows) + stripes_in(table.n_held)
        self.masses = <double*>self.memory.zeros(4 * n_outputs, sizeof(double))
        self.growth.objective = Objective(
            <Derive>derive, loss.kind, loss.threshold, <double*>self.keep(data),
            <double*>self.keep(scores), <Sums*>self.keep(sums),
            <double*>self.memory.zeros(2 * n_outputs, sizeof(double)),
            <double*>self.memory.zeros(n_stripes * totals_length, sizeof(double)), n_outputs,
            scores.shape[1], totals_length, False,
        )

    cdef double total(self, Py_ssize_t k, int first, int n_stripes) noexcept nogil:
        cdef const Objective* objective = &self.growth.objective
        cdef double total = 0
        cdef Py_ssize_t stripe
        for stripe in range(first, first + n_stripes):
            total += objective.totals[stripe * objective.totals_length + k]
        return total

    cdef bint rescale(self, const double* masses) noexcept nogil:
        """Fit the scales to the masses, and return whether any has changed."""
        cdef double* scales = self.growth.objective.scales
        cdef bint changed = False
        cdef double scale
        cdef Py_ssize_t k
        for k in range(2 * self.growth.objective.n_outputs):
            scale = scale_for(
                masses[k], min(51, 62 - self.growth.limits.count_bits) if k % 2 else 62
            )
            if scale != scales[k]:
                scales[k], changed = scale, True
        return changed

    def derive(self, bint with_value):
        """Find all gradients and curvatures. Return whether they are finite, and `with_value` the
        losses of the training rows and of the held-out ones.

        Their scales depend on their totals, so those are guessed, and a wrong guess is redone.
        """
        cdef Growth* growth = &self.growth
        cdef int n_training = stripes_in(growth.table.n_rows)
        cdef Py_ssize_t n = 2 * growth.objective.n_outputs, k
        cdef double mass, whole = 0
        growth.objective.with_value = with_value
        with nogil:
            self.rescale(self.masses + n)
            lead(&growth.team, derive_share, NULL)
            growth.n_leaves = 0
            for k in range(n):
                mass = self.total(1 + k, 0, n_training)
                self.masses[n + k] = mass * (mass / self.masses[k] if self.masses[k] else 1)
                self.masses[k], whole = mass, whole + mass
            if whole < INFINITY and self.rescale(self.masses):
                lead(&growth.team, derive_share, NULL)
        if not with_value:
            return whole < INFINITY, ()
        held = self.total(0, n_training, stripes_in(growth.table.n_held))
        return whole < INFINITY, (self.total(0, 0, n_training), held)

    def plant(self, int output, uint64_t seed):
        """Start a tree for one score."""
        cdef Growth* growth = &self.growth
        growth.output = output
        growth.row_sums = growth.objective.sums + output * growth.objective.length
        growth.gradient_scale = growth.objective.scales[2 * output]
        growth.curvature_scale = growth.objective.scales[2 * output + 1]
        growth.limits.l2 = min(self.l2 * growth.curvature_scale, 1e100)
        growth.limits.min_curvature = <int64_t>min(
            max(ceil(self.min_curvature * growth.curvature_scale), 1.0), 4e18
        )
        growth.seed = seed
        with nogil:
            plant(growth)

    def grow(self):
        """Split for a while, and return whether there is more to do."""
        cdef Growth* growth = &self.growth
        cdef int64_t cells = 0
        with nogil:
            while growth.n_open and growth.n_nodes < growth.max_nodes and cells < CELLS_IN_A_CALL:
                cells += split_best(growth) * growth.table.n_bundles + 8 * self.n_bins
        return growth.n_open > 0 and growth.n_nodes < growth.max_nodes

    def export(self, double shrinkage):
        """The arrays of the finished tree, by their names in `Tree`."""
        cdef Growth* growth = &self.growth
        cdef int n_splits = list_splits(&growth.store, self.listed)
        spread_gains(growth, self.listed, n_splits)
        growth.value_unit = shrinkage * (growth.curvature_scale / growth.gradient_scale)
        growth.n_described = 0
        return export_tree(
            &growth.store, self.listed, n_splits, self.visits, 1, self.subset_bytes, False
        )

    def rows_by_leaf(self):
        """The training rows of the exported tree, one leaf after another."""
        cdef const Growth* growth = &self.growth
        result = np.empty(growth.table.n_rows, np.int32)
        cdef int* out = <int*>address(result)
        cdef Span span
        cdef int leaf, s
        for leaf in range(growth.n_described):
            for s in range(growth.team.size):
                span = growth.shares[s].training.spans[growth.leaves[leaf]]
                memcpy(
                    out, growth.shares[s].training.order + span.start,
                    (span.stop - span.start) * sizeof(int)
                )
                out += span.stop - span.start
        return result

    def add_outputs(self, leaf_values):
        """Have the next step add a float64 for each leaf of the exported tree to its rows'
        scores."""
        cdef Growth* growth = &self.growth
        growth.n_leaves, growth.last_output = growth.n_described, growth.output
        memcpy(growth.leaf_values, address(leaf_values), growth.n_leaves * sizeof(double))
