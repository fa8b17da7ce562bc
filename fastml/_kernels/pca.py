"""The density of probabilistic PCA, on the panels of `gaussian`."""

from fastml._kernels.gaussian import TILE, outer_tile
from fastml._kernels.pairwise import PANEL_REGISTERS
from fastml._kernels.rows import Array, to_index
from fastml._runtime.jit import kernel
from fastml._runtime.simd import fma, lanes, load_as, peek, store, zeros


@kernel
def squared_lengths(
    panels: Array, mean: Array, down: Array, up: Array, noise_precision: float, along: Array,
    out: Array,
) -> None:  # fmt: skip
    """Each row's squared Mahalanobis distance from the mean. The panels are overwritten.

    `down` whitens along the components, into the scratch `along`, and `up` leads back; both are
    in tiles. What lies beside the components is taken from differences, which cannot cancel.
    """
    zero = zeros(panels, PANEL_REGISTERS)
    d, k, width = len(mean), up.shape[1], lanes(zero)
    for p in range(len(panels)):
        first, squares, beside = p * d * width, zero, zero
        for f in range(d):
            store(
                panels, first + f * width, load_as(zero, panels, first + f * width) - peek(mean, f)
            )
        for tile in range(len(down)):
            found = outer_tile(panels, first, width, down, tile * d * TILE, TILE, d)
            for r in range(TILE):
                store(along, (tile * TILE + r) * width, found[r])
                squares = fma(found[r], found[r], squares)
        for tile in range(len(up)):
            found = outer_tile(along, to_index(0), width, up, tile * k * TILE, TILE, k)
            for r in range(TILE):
                if tile * TILE + r < d:
                    rest = load_as(zero, panels, first + (tile * TILE + r) * width) - found[r]
                    beside = fma(rest, rest, beside)
        store(out, p * width, fma(beside, noise_precision, squares))
