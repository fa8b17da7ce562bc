"""Self-training (Yarowsky): adopt the model's confident predictions as labels, and refit."""

from collections.abc import Callable, Sequence

# Given the labels so far by row, returns every row's probabilities of the classes 0, 1, ...
Learner = Callable[[dict[int, int]], Sequence[Sequence[float]]]


def self_train(
    learner: Learner, labels: dict[int, int], threshold: float, k_best: int | None, rounds: int
) -> dict[int, int]:
    labels = dict(labels)
    for _ in range(rounds):
        posteriors = [list(row) for row in learner(labels)]
        confidence = {i: max(row) for i, row in enumerate(posteriors) if i not in labels}
        ranked = sorted(confidence, key=confidence.__getitem__, reverse=True)
        chosen = ranked[:k_best] if k_best else [i for i in ranked if confidence[i] > threshold]
        labels |= {i: posteriors[i].index(confidence[i]) for i in chosen}
    return labels
