"""The mutual information that two labellings share by chance."""

import numpy as np

from fastml._kernels.rows import Array
from fastml._runtime.jit import kernel

_NEGLIGIBLE = 1e-25  # beside the likeliest count


@kernel
def chance_information(
    sizes: Array, other_sizes: Array, repeats: Array, n: int, out: Array
) -> None:
    """For each cluster size a, the sum over other sizes b of E[c log(n c / (a b))] / n.

    The shared count c is hypergeometric (Vinh, Epps and Bailey). Its probabilities follow from
    their ratios, outward from the mode, and are normalised by their own sum.
    """
    for i in range(len(sizes)):
        out[i] = 0.0
        for j in range(len(other_sizes)):
            a, b = np.float64(sizes[i]), np.float64(other_sizes[j])
            mode, mass, information = np.floor((a + 1) * (b + 1) / (n + 2)), 0.0, 0.0
            for step in (1.0, -1.0):
                count, chance = mode, 1.0
                while chance > _NEGLIGIBLE:
                    if step > 0 or count != mode:
                        mass += chance
                        information += chance * count * np.log(max(count, 1.0) * n / (a * b))
                    if step > 0:
                        chance *= (
                            (a - count) * (b - count) / ((count + 1) * (n - a - b + count + 1))
                        )
                    else:
                        chance *= count * (n - a - b + count) / ((a - count + 1) * (b - count + 1))
                    count += step
            out[i] += repeats[j] * information / (mass * n)
