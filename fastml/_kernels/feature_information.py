"""Ross's nearest-neighbour counts (2014), on a line, where sorted order is all the index needed."""

from fastml._kernels.rows import Array
from fastml._runtime.jit import kernel
from fastml._runtime.simd import maximum


@kernel(math="exact")
def count_closer(line: Array, members: Array, k: int, counts: Array) -> None:
    """For each member of one class, count the points of `line` nearer than its k-th classmate.

    `line` is sorted, `members` are rising positions in it, and a point counts itself.
    """
    window = low = high = 0
    for place in range(len(members)):
        x = line[members[place]]
        # The k + 1 members nearest to x are adjacent, and they only ever slide to the right.
        while window + k + 1 < len(members) and (
            line[members[window + k + 1]] - x < x - line[members[window]] or window + k < place
        ):
            window += 1
        radius = maximum(x - line[members[window]], line[members[window + k]] - x)
        # So do both ends of the interval that they span.
        while line[low] < x and x - line[low] >= radius:
            low += 1
        while high < len(line) and (line[high] <= x or line[high] - x < radius):
            high += 1
        counts[members[place]] = high - low
