import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml.reference import q_learning as reference
from fastml.reinforcement import (
    TransitionTable,
    cumulative_return,
    discounted_return,
    q_learning,
    q_learning_from_log,
)


def optimal_values(env, discount):
    rules = env.unwrapped.P
    return np.array(reference.value_iteration([list(a.values()) for a in rules.values()], discount))


def taxi():
    return gym.make(max(name for name in gym.registry if name.startswith("Taxi")))


def test_slippery_frozen_lake_converges_to_value_iteration():
    env = gym.make("FrozenLake-v1")
    table, best = TransitionTable.from_gymnasium(env), optimal_values(env, 0.9)
    learnt = q_learning(table, discount=0.9, epsilon=0.5, n_episodes=300_000, random_state=0)
    assert_allclose(learnt.q, best, atol=0.05)
    seen = learnt.policy >= 0
    assert_allclose(best[seen, learnt.policy[seen]], best[seen].max(1), atol=0.02)


def test_taxi_converges_to_value_iteration():
    table, best = TransitionTable.from_gymnasium(taxi()), optimal_values(taxi(), 0.9)
    learnt = q_learning(table, discount=0.9, learning_rate=1, epsilon=0.5, random_state=0)
    starts = table.start > 0
    assert_allclose(learnt.q[starts].max(1), best[starts].max(1))
    assert learnt.returns[-1000:].mean() > learnt.returns[:100].mean()


def test_stepping_an_environment_finds_the_shortest_path_and_repeats():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    options = {"discount": 0.9, "learning_rate": 1, "epsilon": 0.6, "n_episodes": 1000}
    learnt = q_learning(env, **options, random_state=0)
    assert_allclose(learnt.q[0], optimal_values(env, 0.9)[0])
    assert_array_equal(q_learning(env, **options, random_state=0).returns, learnt.returns)


def test_a_cut_off_episode_still_bootstraps():
    endless = TransitionTable([[[1]]], 0, 1)
    learnt = q_learning(endless, discount=0.5, learning_rate=1, max_steps=1, n_episodes=60)
    assert_allclose(learnt.q, 2)
    assert_array_equal(learnt.returns, 1)


@given(st.integers(0, 1000), st.floats(0.05, 1), st.floats(0, 1))
def test_logged_steps_match_the_reference(seed, rate, discount):
    rng = np.random.default_rng(seed)
    pair = np.arange(36) % 12
    log = pair // 3, pair % 3, rng.normal(size=36), rng.integers(0, 4, 36), rng.random(36) < 0.2
    learnt = q_learning_from_log(
        *log, discount=discount, learning_rate=rate, n_passes=1, random_state=seed
    )
    steps = [[column[t] for column in log] for t in np.random.RandomState(seed).permutation(36)]
    assert_allclose(learnt.q, reference.q_learning(steps, 4, 3, rate, discount), atol=1e-12)


def test_an_action_missing_from_the_log_is_neither_chosen_nor_bootstrapped_from():
    learnt = q_learning_from_log(
        [0, 1], [0, 1], [-1, -4], [1, 2], [0, 1], learning_rate=1, discount=1
    )
    assert_array_equal(learnt.policy, [0, 1, -1])
    assert learnt.q[0, 0] == -5


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TransitionTable([[[0.5, 0.4]]], 0, 0), "probabilities"),
        (TransitionTable([[[1]]], 1, 0), "next_states"),
        (TransitionTable([[[1]]], 0, np.nan), "rewards"),
        (TransitionTable([[[1]]], 0, 0, start=3), "start"),
        (TransitionTable([[1]], 0, 0), "states, actions, outcomes"),
        (TransitionTable([[[0.5, 0.5]]], [0, 0, 0], 0), "do not agree"),
    ],
)
def test_a_bad_table_is_refused_by_name(table, message):
    with pytest.raises(ValueError, match=message):
        q_learning(table)


def test_a_continuous_environment_is_refused():
    with pytest.raises(TypeError, match="Discrete"):
        q_learning(gym.make("CartPole-v1"))


def test_returns():
    assert cumulative_return([1, 2, 3]) == 6
    assert discounted_return([1, 2, 4], 0.5) == 3
    assert discounted_return([1, 2, 4], 0) == 1
