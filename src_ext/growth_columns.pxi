# Reading a node's rows from encoded columns.


cdef inline void find_range(Span* span) noexcept nogil:
    cdef const int* keys = span.keys
    cdef int low = INT_MAX, high = -1
    cdef Py_ssize_t i
    for i in range(span.n):
        low, high = min(low, keys[i]), max(high, keys[i])
    span.low, span.high = low, high


cdef inline void copy_keys(const key_t* ranks, const int* cells, Span* span) noexcept nogil:
    cdef int* keys = span.keys
    cdef int low = INT_MAX, high = -1, key
    cdef Py_ssize_t i
    for i in range(span.n):
        keys[i] = key = ranks[cells[i]]
        low, high = min(low, key), max(high, key)
    span.low, span.high = low, high


cdef inline const void* ranks_of(const Search* search, const Column* column) noexcept nogil:
    return search.ranks[search.node.task.stage][column - search.problem.columns]


cdef inline bint known_constant(const Search* search, int feature, const Task* task) noexcept nogil:
    """A node's range lies within those of its ancestors, and of no other node."""
    cdef const Constant* known = search.constants + feature
    return (
        known.planted == search.problem.planted
        and known.start <= task.start and task.stop <= known.stop
    )


cdef inline void note_variation(Search* search, int feature, bint varies) noexcept nogil:
    cdef const Task* task = &search.node.task
    if varies:
        search.varied = True
    else:
        search.constants[feature] = Constant(search.problem.planted, task.start, task.stop)


cdef inline void copy_ranks(
    const key_t* ranks, const int* cells, int n, key_t* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = ranks[cells[i]]


cdef void restage(Search* search, Node* node) noexcept nogil:
    """Copy a subtree's ranks side by side, once they fit the outer cache and again for the inner
    one, if they will be read often enough. In the columns, each read costs a cache line."""
    cdef const Problem* problem = search.problem
    cdef int64_t size = problem.row_bytes * (node.n + 3), levels = 0
    cdef int stage = 0, feature, width, i
    cdef const void* source
    while stage < STAGES and size <= STAGE_BYTES[stage + 1]:
        stage += 1
    if stage <= node.task.stage or size == 0 or node.n < 64:
        return
    while node.n >> levels > 1 and node.task.depth + levels < problem.max_depth:
        levels += 1
    if 4 * levels * problem.max_features < 5 * <int64_t>problem.n_features or levels < 3:
        return
    cdef char* out = search.stages[stage]
    for feature in range(problem.n_features):
        source, width = search.ranks[node.task.stage][feature], problem.columns[feature].rank_bytes
        search.ranks[stage][feature] = out
        if known_constant(search, feature, &node.task):
            memset(out, 0, node.n * width)
        elif width == 1:
            copy_ranks(<const uint8_t*>source, node.cells, node.n, <uint8_t*>out)
        elif width == 2:
            copy_ranks(<const uint16_t*>source, node.cells, node.n, <uint16_t*>out)
        else:
            copy_ranks(<const int*>source, node.cells, node.n, <int*>out)
        out += ((node.n + 3) & ~3) * width
    for i in range(node.n):
        node.cells[i] = i
    node.task.stage = stage


cdef inline int find_listed(const Column* column, int row) noexcept nogil:
    """The row's place in the column's list, or -1."""
    cdef int first = 0, size = column.n_listed, half
    if size == 0:
        return -1
    while size > 1:
        half = size >> 1
        first += half * (column.listed_rows[first + half] <= row)
        size -= half
    return first if column.listed_rows[first] == row else -1


cdef inline double stored_value(const Column* column, Py_ssize_t at) noexcept nogil:
    cdef const char* cell = column.values + at * column.stride
    return (<const float*>cell)[0] if column.single else (<const double*>cell)[0]


cdef inline double value_at(const Column* column, int row) noexcept nogil:
    if column.sparse:
        row = find_listed(column, row)
    return stored_value(column, row) if row >= 0 else 0


cdef int match_listed(
    Search* search, const Column* column, int* entries, int* index
) noexcept nogil:
    """Find the node's listed rows: their places in the list, and among the node's samples."""
    cdef const Node* node = search.node
    cdef const int* position = search.problem.position
    cdef int i, at, found = 0, start = node.task.start, n = node.n
    if search.problem.repeats or column.n_listed > 12 * <int64_t>n:
        for i in range(n):
            at = find_listed(column, node.samples[i].row)
            entries[found], index[found] = at, i
            found += at >= 0
    else:
        for at in range(column.n_listed):
            i = position[column.listed_rows[at]] - start
            entries[found], index[found] = at, i
            found += <unsigned int>i < <unsigned int>n
    return found


cdef void gather(Search* search, const Column* column, Span* span) noexcept nogil:
    """Make the span's keys the ranks of all the node's samples, and find their range."""
    cdef const Node* node = search.node
    cdef int i
    span.n, span.index = node.n, search.problem.identity
    if column.ranks == NULL:
        for i in range(node.n):
            span.keys[i] = column.usual
        for i in range(match_listed(search, column, search.spare_keys, search.spare_index)):
            span.keys[search.spare_index[i]] = column.listed_ranks[search.spare_keys[i]]
        find_range(span)
    elif column.rank_bytes == 1:
        copy_keys(<const uint8_t*>ranks_of(search, column), node.cells, span)
    elif column.rank_bytes == 2:
        copy_keys(<const uint16_t*>ranks_of(search, column), node.cells, span)
    else:
        copy_keys(<const int*>ranks_of(search, column), node.cells, span)


cdef void gather_values(Search* search, const Column* column) noexcept nogil:
    cdef const Node* node = search.node
    cdef Column local = column[0]
    cdef int i
    if column.sparse:
        memset(search.values, 0, node.n * sizeof(double))
        for i in range(match_listed(search, column, search.spare_keys, search.spare_index)):
            search.values[search.spare_index[i]] = stored_value(column, search.spare_keys[i])
    else:
        for i in range(node.n):
            search.values[i] = stored_value(&local, node.samples[i].row)


@cython.final
cdef class Columns:
    """Where each column's values and ranks are. It keeps their arrays alive."""

    cdef Column* columns
    cdef Memory memory
    cdef list arrays
    cdef int n_rows, n_features, most_categories
    cdef bint has_lists

    def __init__(self, int n_rows, int n_features):
        self.memory, self.arrays = Memory(), []
        self.n_rows, self.n_features = n_rows, n_features
        self.columns = <Column*>self.memory.take(n_features, sizeof(Column))
        memset(self.columns, 0, n_features * sizeof(Column))

    def set_dense(self, X):
        cdef const char* cells = <const char*>address(X)
        cdef Py_ssize_t down = X.strides[0], across = X.strides[1], j
        cdef bint single = X.itemsize == 4
        self.arrays.append(X)
        for j in range(self.n_features):
            self.columns[j].values, self.columns[j].stride = cells + j * across, down
            self.columns[j].single, self.columns[j].n_listed = single, -1

    def set_sparse(self, data, rows, starts, ranks, int zero_rank, int levels):
        """CSC arrays without stored zeros, and ranks among all the matrix's values."""
        cdef const char* values = <const char*>address(data)
        cdef const int* listed_rows = <const int*>address(rows)
        cdef const int* listed_ranks = <const int*>address(ranks)
        cdef const int64_t* start = <const int64_t*>address(starts)
        cdef Py_ssize_t size = data.itemsize, j
        self.arrays.append((data, rows, ranks))
        self.has_lists = True
        for j in range(self.n_features):
            self.columns[j] = Column(
                NULL, 0, levels, -1, False, start[j + 1] - start[j], zero_rank,
                listed_rows + start[j], listed_ranks + start[j], values + start[j] * size, size,
                size == 4, True,
            )

    def set_ranks(self, list features, ranks, list levels, list has_missing, list categorical):
        """`ranks` and the lists have an entry for each of `features`."""
        cdef const char* start = <const char*>address(ranks)
        cdef Py_ssize_t size = ranks.itemsize, k
        cdef Column* column
        self.arrays.append(ranks)
        for k in range(len(features)):
            column = self.columns + <Py_ssize_t>features[k]
            column.ranks, column.rank_bytes = start + k * size * self.n_rows, size
            column.levels, column.categorical = levels[k], categorical[k]
            column.missing = column.levels - 1 if has_missing[k] else -1
            if column.categorical:
                self.most_categories = max(self.most_categories, column.levels)

    def set_list(self, int j, int usual, rows, ranks):
        cdef Column* column = self.columns + j
        self.arrays.append((rows, ranks))
        self.has_lists, column.usual, column.n_listed = True, usual, len(rows)
        column.listed_rows, column.listed_ranks = <int*>address(rows), <int*>address(ranks)

    def few_valued(self):
        """The levels of each numeric column with 8-bit ranks and no NaN, else 0; and `n_listed`."""
        cdef const Column* column
        facts = np.empty((2, self.n_features), np.intp)
        cdef Py_ssize_t* out = <Py_ssize_t*>address(facts)
        cdef Py_ssize_t j
        for j in range(self.n_features):
            column = self.columns + j
            out[j] = column.levels * (
                column.rank_bytes == 1 and column.missing < 0 and not column.categorical
            )
            out[self.n_features + j] = column.n_listed
        return facts
