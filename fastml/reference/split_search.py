"""Decision trees by exhaustive search: try every split, and work out each impurity from scratch."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any, NamedTuple


class Sample(NamedTuple):
    x: Sequence[float]  # NaN is a missing value
    y: Sequence[Any]  # a label or a target for each output
    weight: float = 1.0


Weighted = list[tuple[Any, float]]  # the (label or target, weight) pairs of one output
Router = Callable[[Sequence[float]], int]  # from a row to its branch


def weight_of(samples: Sequence[Sample]) -> float:
    return math.fsum(sample.weight for sample in samples)


def shares(pairs: Weighted) -> dict[Any, float]:
    total, by_label = math.fsum(w for _, w in pairs), defaultdict[Any, float](float)
    for label, w in pairs:
        by_label[label] += w
    return {label: w / total for label, w in sorted(by_label.items())}


def mean(pairs: Weighted) -> float:
    return math.fsum(y * w for y, w in pairs) / math.fsum(w for _, w in pairs)


def median(pairs: Weighted) -> float:
    """The middle of the targets that leave at most half of the weight on either side."""
    half = math.fsum(w for _, w in pairs) / 2
    low = min(m for m, _ in pairs if math.fsum(w for y, w in pairs if y <= m) >= half)
    high = max(m for m, _ in pairs if math.fsum(w for y, w in pairs if y >= m) >= half)
    return (low + high) / 2


def gini(pairs: Weighted) -> float:
    return 1 - math.fsum(share**2 for share in shares(pairs).values())


def entropy(pairs: Weighted) -> float:
    return -math.fsum(share * math.log2(share) for share in shares(pairs).values())


def squared_error(pairs: Weighted) -> float:
    centre = mean(pairs)
    return mean([((y - centre) ** 2, w) for y, w in pairs])


def absolute_error(pairs: Weighted) -> float:
    centre = median(pairs)
    return mean([(abs(y - centre), w) for y, w in pairs])


def poisson(pairs: Weighted) -> float:
    """Half the mean Poisson deviance."""
    centre = mean(pairs)
    return mean([(y * math.log(y / centre) if y else 0, w) for y, w in pairs])


IMPURITIES = {f.__name__: f for f in (gini, entropy, squared_error, absolute_error, poisson)}
IMPURITIES["gain_ratio"] = entropy


def outputs(samples: Sequence[Sample]) -> list[Weighted]:
    return [[(s.y[output], s.weight) for s in samples] for output in range(len(samples[0].y))]


def impurity(samples: Sequence[Sample], criterion: str) -> float:
    return math.fsum(map(IMPURITIES[criterion], outputs(samples))) / len(samples[0].y)


def score(parts: Sequence[Sequence[Sample]], criterion: str) -> float:
    """The fall in impurity from a whole to its parts; for "gain_ratio", per bit of the split."""
    whole = [sample for part in parts for sample in part]
    if criterion == "poisson" and any(
        mean(own) == 0 < mean(everyone)
        for part in parts
        for own, everyone in zip(outputs(part), outputs(whole), strict=True)
    ):
        return -math.inf  # a leaf may not predict 0
    gain = impurity(whole, criterion) - mean(
        [(impurity(p, criterion), weight_of(p)) for p in parts]
    )
    if criterion == "gain_ratio":
        return gain / entropy([(branch, weight_of(part)) for branch, part in enumerate(parts)])
    return gain


def by_threshold(feature: int, threshold: float, gaps_go_right: bool) -> Router:
    return lambda x: int(gaps_go_right if math.isnan(x[feature]) else x[feature] > threshold)


def by_category(feature: int, branch_of: dict[str, int]) -> Router:
    return lambda x: branch_of.get(str(x[feature]), 0)


def threshold_splits(samples: Sequence[Sample], feature: int) -> Iterator[Router]:
    values = sorted({s.x[feature] for s in samples if not math.isnan(s.x[feature])})
    has_gaps = any(math.isnan(s.x[feature]) for s in samples)
    for below, above in pairwise(values):
        for gaps_go_right in (True, False) if has_gaps else (True,):
            yield by_threshold(feature, below / 2 + above / 2, gaps_go_right)
    if values and has_gaps:
        yield by_threshold(feature, math.inf, True)


def category_splits(samples: Sequence[Sample], feature: int, multiway: bool) -> Iterator[Router]:
    categories = sorted({str(s.x[feature]) for s in samples})  # as text, NaN equals itself
    if multiway and len(categories) > 1:
        yield by_category(feature, {category: i for i, category in enumerate(categories)})
    for size in () if multiway else range(1, len(categories)):
        for subset in combinations(categories[1:], size):
            yield by_category(feature, dict.fromkeys(subset, 1))


class Split(NamedTuple):
    score: float
    route: Router
    parts: list[list[Sample]]


def best_split(
    samples: Sequence[Sample],
    criterion: str,
    categorical: Collection[int] = (),
    multiway: bool = False,
    min_samples_leaf: int = 1,
) -> Split | None:
    """The first of the best splits of samples with positive weights, if any is allowed."""
    best = None
    for feature in range(len(samples[0].x)):
        for route in (
            category_splits(samples, feature, multiway)
            if feature in categorical
            else threshold_splits(samples, feature)
        ):
            branches = defaultdict(list)
            for sample in samples:
                branches[route(sample.x)].append(sample)
            parts = [branches[branch] for branch in sorted(branches)]
            if min(map(len, parts)) >= min_samples_leaf:
                found = score(parts, criterion)
                if found > (best.score if best else -math.inf):
                    best = Split(found, route, parts)
    return best


@dataclass
class Node:
    value: list[Any]  # for each output, its weightiest class or its predicted target
    route: Router | None = None
    children: list["Node"] = field(default_factory=list)

    def predict(self, x: Sequence[float]) -> list[Any]:
        return self.children[self.route(x)].predict(x) if self.route else self.value


def leaf_value(pairs: Weighted, criterion: str) -> Any:
    if criterion in ("gini", "entropy", "gain_ratio"):
        return max(shares(pairs).items(), key=lambda item: item[1])[0]
    return median(pairs) if criterion == "absolute_error" else mean(pairs)


def grow(
    samples: Sequence[Sample], criterion: str, max_depth: float = math.inf, **options: Any
) -> Node:
    """Split until leaves are pure or `max_depth` deep. `options` are those of `best_split`."""
    samples = [sample for sample in samples if sample.weight > 0]
    node = Node([leaf_value(pairs, criterion) for pairs in outputs(samples)])
    is_mixed = len({tuple(sample.y) for sample in samples}) > 1
    if max_depth > 0 and is_mixed and (split := best_split(samples, criterion, **options)):
        node.route = split.route
        node.children = [grow(part, criterion, max_depth - 1, **options) for part in split.parts]
    return node
