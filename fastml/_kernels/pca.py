"""Projections and the density of probabilistic PCA, on the panels of `gaussian`."""

from fastml._kernels.gaussian import TILE, outer_tile
from fastml._kernels.pairwise import PANEL_REGISTERS
from fastml._kernels.rows import Array
from fastml._runtime.jit import kernel
from fastml._runtime.simd import fma, lanes, load_as, peek, store, zeros


@kernel
def project_panels(panels: Array, mean: Array, down: Array, along: Array) -> None:
    """Centre the panels in place, and multiply them by the tiles of `down`."""
    zero = zeros(panels, PANEL_REGISTERS)
    d, width = len(mean), lanes(zero)
    for p in range(len(panels)):
        for f in range(d):
            at = (p * d + f) * width
            store(panels, at, load_as(zero, panels, at) - peek(mean, f))
        for tile in range(len(down)):
            found = outer_tile(panels, p * d * width, width, down, tile * d * TILE, TILE, d)
            for r in range(TILE):
                store(along, (p * along.shape[1] + tile * TILE + r) * width, found[r])


@kernel
def squared_lengths(
    panels: Array, along: Array, up: Array, noise_precision: float, out: Array
) -> None:
    """Squared Mahalanobis distances of centred rows, from their whitened projections.

    The tiles of `up` lead back. What is left is taken from differences, which cannot cancel.
    """
    zero = zeros(panels, PANEL_REGISTERS)
    d, k, width = panels.shape[1], up.shape[1], lanes(zero)
    for p in range(len(panels)):
        first, squares, beside = p * along.shape[1] * width, zero, zero
        for j in range(k):
            y = load_as(zero, along, first + j * width)
            squares = fma(y, y, squares)
        for tile in range(len(up)):
            found = outer_tile(along, first, width, up, tile * k * TILE, TILE, k)
            for r in range(TILE):
                if tile * TILE + r < d:
                    rest = load_as(zero, panels, (p * d + tile * TILE + r) * width) - found[r]
                    beside = fma(rest, rest, beside)
        store(out, p * width, fma(beside, noise_precision, squares))
