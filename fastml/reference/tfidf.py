"""TF-IDF on lists of counts."""

import math
from collections.abc import Sequence


def tfidf(
    documents: Sequence[Sequence[float]], smooth: bool, sublinear: bool, norm: int | None
) -> list[list[float]]:
    """`norm` is 1, 2 or None."""
    holders = [sum(count != 0 for count in term) for term in zip(*documents, strict=True)]
    rows = []
    for document in documents:
        row = [0.0] * len(document)
        for term, count in enumerate(document):
            if count:
                rarity = 1 + math.log((len(documents) + smooth) / (holders[term] + smooth))
                row[term] = (1 + math.log(count) if sublinear else count) * rarity
        length = sum(abs(x) ** norm for x in row) ** (1 / norm) if norm else 1
        rows.append([x / (length or 1) for x in row])
    return rows
