"""Q-learning's update, and value iteration, which gives the values that it converges to."""

from collections.abc import Iterable, Sequence

Outcome = tuple[float, int, float, bool]  # probability, next state, reward, terminated
Step = tuple[int, int, float, int, bool]  # state, action, reward, next state, terminated


def q_learning(
    steps: Iterable[Step], n_states: int, n_actions: int, rate: float, discount: float
) -> list[list[float]]:
    q = [[0.0] * n_actions for _ in range(n_states)]
    for state, action, reward, following, terminated in steps:
        target = reward + (0 if terminated else discount * max(q[following]))
        q[state][action] += rate * (target - q[state][action])
    return q


def value_iteration(
    outcomes: Sequence[Sequence[Sequence[Outcome]]], discount: float, tolerance: float = 1e-9
) -> list[list[float]]:
    """Optimal action values, by applying Bellman's equation until nothing changes."""
    values = [0.0] * len(outcomes)
    while True:
        q = [
            [
                sum(p * (r + (0 if end else discount * values[s])) for p, s, r, end in action)
                for action in state
            ]
            for state in outcomes
        ]
        previous, values = values, [max(row) for row in q]
        if max(abs(a - b) for a, b in zip(previous, values, strict=True)) <= tolerance:
            return q
