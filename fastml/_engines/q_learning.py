"""Three sources of experience for one Q-learning update."""

from typing import Any

import numpy as np

from fastml._kernels.q_learning import Learner, Outcomes, choose_action, learn, replay, simulate
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress

_STEPS_PER_CALL = 8192


def from_table(
    learner: Learner,
    table: Outcomes,
    n_episodes: int,
    max_steps: int,
    random: np.random.RandomState,
) -> Array:
    """Simulate episodes, and return each one's cumulative reward."""
    returns, place = np.zeros(n_episodes), (0, 0, 0)
    with Progress("Q-learning", n_episodes, "episode") as progress:
        while (done := place[0]) < n_episodes:
            uniforms = random.random_sample((_STEPS_PER_CALL, 4))
            place = simulate(learner, table, uniforms, max_steps, returns, *place)
            progress.advance(place[0] - done)
    return returns


def from_log(
    learner: Learner, log: tuple[Array, ...], n_passes: int, random: np.random.RandomState
) -> None:
    with Progress("Q-learning", n_passes, "pass") as progress:
        for _ in range(n_passes):
            order = random.permutation(len(log[0]))
            for start in range(0, len(order), _STEPS_PER_CALL):
                part = order[start : start + _STEPS_PER_CALL]
                replay(learner, *(column.take(part) for column in log))  # loads that overlap
                progress.advance(len(part) / len(order))


def from_environment(
    learner: Learner, env: Any, n_episodes: int, max_steps: int, random: np.random.RandomState
) -> Array:
    """Act in a Gymnasium environment. An episode that is only truncated still bootstraps."""
    returns, first_action = np.zeros(n_episodes), int(env.action_space.start)

    def as_state(observation: Any) -> int:
        state = int(observation) - int(env.observation_space.start)
        if not 0 <= state < len(learner.q):
            raise ValueError(f"The environment gave {observation!r}, which is outside its space.")
        return state

    with Progress("Q-learning", n_episodes, "episode") as progress:
        for episode in range(n_episodes):
            state = as_state(env.reset(seed=None if episode else int(random.randint(2**31)))[0])
            for _ in range(max_steps):
                action = choose_action(
                    learner, state, random.random_sample(), random.random_sample()
                )
                observation, reward, terminated, truncated, _ = env.step(first_action + action)
                if not np.isfinite(reward):
                    raise ValueError(f"The environment gave the reward {reward!r}.")
                learn(
                    learner, state, action, reward, following := as_state(observation), terminated
                )
                returns[episode] += reward
                state = following
                if terminated or truncated:
                    break
            progress.advance()
    return returns
