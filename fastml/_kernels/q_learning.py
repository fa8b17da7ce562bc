"""Tabular Q-learning (Watkins). The helpers also run as plain Python, for live environments."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.rows import Array
from fastml._runtime.jit import inline, kernel

RATE_DECAY = 0.6  # in (1/2, 1], as convergence needs; slower decay forgets early targets sooner


class Learner(NamedTuple):
    q: Array
    visits: Array
    rate: float  # 0 for 1 / visits**RATE_DECAY
    discount: float
    epsilon: float


class Outcomes(NamedTuple):
    """Arrays of shape (states, actions, outcomes), and the cumulative chances of the starts."""

    cumulative: Array
    next_states: Array
    rewards: Array
    terminated: Array
    starts: Array


@inline
def _best_value(q: Array, state: int) -> float:
    best = -np.inf
    for action in range(q.shape[1]):
        if q[state, action] > best:
            best = q[state, action]
    return best


@inline
def choose_action(learner: Learner, state: int, explore: float, pick: float) -> int:
    """Epsilon-greedy, from two uniform numbers. Equally good actions are equally likely."""
    q = learner.q
    floor = -np.inf if explore < learner.epsilon else _best_value(q, state)
    count = 0
    for action in range(q.shape[1]):
        count += int(q[state, action] >= floor)
    skip = int(pick * count)
    for action in range(q.shape[1]):
        skip -= int(q[state, action] >= floor)
        if skip < 0:
            return action
    return 0


@inline
def learn(
    learner: Learner, state: int, action: int, reward: float, following: int, terminated: bool
) -> None:
    target = reward if terminated else reward + learner.discount * _best_value(learner.q, following)
    learner.visits[state, action] += 1
    rate = learner.rate if learner.rate > 0 else learner.visits[state, action] ** -RATE_DECAY
    learner.q[state, action] += rate * (target - learner.q[state, action])


@kernel
def replay(
    learner: Learner, states: Array, actions: Array, rewards: Array, following: Array,
    terminated: Array,
) -> None:  # fmt: skip
    for t in range(len(states)):
        learn(learner, states[t], actions[t], rewards[t], following[t], terminated[t])


@kernel
def simulate(
    learner: Learner, table: Outcomes, uniforms: Array, max_steps: int, returns: Array,
    episode: int, step: int, state: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Take a step for each row of four uniform numbers, and return where to go on from."""
    for t in range(len(uniforms)):
        if step == 0:
            state, high = 0, len(table.starts) - 1
            while state < high:
                middle = (state + high) // 2
                if table.starts[middle] <= uniforms[t, 0]:
                    state = middle + 1
                else:
                    high = middle
        action, outcome = choose_action(learner, state, uniforms[t, 1], uniforms[t, 2]), 0
        while table.cumulative[state, action, outcome] <= uniforms[t, 3]:  # the last is exactly 1
            outcome += 1
        at = state, action, outcome
        learn(
            learner, state, action, table.rewards[at], table.next_states[at], table.terminated[at]
        )
        returns[episode] += table.rewards[at]
        state, step = table.next_states[at], step + 1
        if table.terminated[at] or step == max_steps:
            episode, step = episode + 1, 0
            if episode == len(returns):
                break
    return episode, step, state
