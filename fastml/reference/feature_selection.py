"""Greedy search over feature sets, and the information that one feature has about a class."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence


def sequential_selection(
    score: Callable[[list[int]], float], n_features: int, wanted: int, forward: bool
) -> list[int]:
    everything = set(range(n_features))
    chosen = set() if forward else everything
    while len(chosen) != wanted:
        moves = sorted(everything - chosen if forward else chosen)
        chosen = set(max((sorted(chosen ^ {feature}) for feature in moves), key=score))
    return sorted(chosen)


def information_gain(values: Sequence[Hashable], labels: Sequence[Hashable]) -> float:
    n, of_value, of_label = len(labels), Counter(values), Counter(labels)
    return sum(
        count / n * math.log(count * n / (of_value[value] * of_label[label]))
        for (value, label), count in Counter(zip(values, labels, strict=True)).items()
    )


def neighbour_information(values: Sequence[float], labels: Sequence[Hashable], k: int) -> float:
    """Ross's estimate, for distinct values and classes of more than k rows."""

    def psi(count: int) -> float:  # the digamma function, less a constant that cancels
        return sum(1 / i for i in range(1, count))

    total, rows = 0.0, list(zip(values, labels, strict=True))
    for x, label in rows:
        classmates = sorted(abs(x - other) for other, its_label in rows if its_label == label)
        closer = sum(abs(x - other) < classmates[k] for other in values)
        total += psi(len(rows)) + psi(k) - psi(len(classmates)) - psi(closer)
    return max(total / len(rows), 0.0)
