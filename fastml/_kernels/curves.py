"""Counting positives and negatives above each threshold, by merging their sorted scores."""

from fastml._kernels.rows import Array, to_index
from fastml._runtime.jit import kernel
from fastml._runtime.simd import peek, poke


@kernel
def select(flags: Array, wanted: bool, numbers: Array, out: Array) -> None:
    """Copy the numbers whose flag is as wanted, without a branch; `out` needs one spare place."""
    count = to_index(0)
    for i in range(len(numbers)):
        poke(out, count, peek(numbers, i))
        count += (peek(flags, i) != 0) == wanted


@kernel
def sweep(
    scores: Array, weights: Array, n_positive: int, curve: Array
) -> tuple[int, float, float, float, float]:
    """Lower a threshold through the rising scores of positives and then negatives, each after -inf.

    `weights` is laid out alike, or empty for ones. Unless it has no columns, `curve` takes the
    false positives, true positives and threshold of each step. Returns the number of steps, the
    last two counts, the area under the ROC curve and the sum of precisions, both not normalised.
    """
    a, b, steps, room = n_positive, len(scores) - 1, 0, curve.shape[1]
    false = true = false_before = true_before = area = precisions = 0.0
    for _ in range(len(scores) - 2):
        is_positive = to_index(peek(scores, a) > peek(scores, b))
        taken = b + is_positive * (a - b)
        score, weight = peek(scores, taken), peek(weights, taken) if len(weights) else 1.0
        a -= is_positive
        b -= 1 - is_positive
        true += is_positive * weight
        false += (1 - is_positive) * weight
        if (peek(scores, a) != score) & (peek(scores, b) != score):
            area += (false - false_before) * (true + true_before) / 2
            precisions += (true - true_before) * true / (true + false)
            false_before, true_before = false, true
            if room:
                poke(curve, steps, false)
                poke(curve, room + steps, true)
                poke(curve, 2 * room + steps, score)
            steps += 1
    return steps, false, true, area, precisions
