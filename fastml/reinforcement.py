"""Tabular Q-learning, from a transition table, from logged steps or in a Gymnasium environment."""

from typing import Any, NamedTuple

import numpy as np

from fastml._api import params
from fastml._api.distributions import check_distribution
from fastml._api.seeds import as_random_state
from fastml._api.targets import check_targets
from fastml._engines import q_learning as engine
from fastml._engines.matrix import frozen
from fastml._engines.memory import require_memory
from fastml._kernels.q_learning import Learner, Outcomes
from fastml._kernels.rows import Array

__all__ = [
    "QTable",
    "TransitionTable",
    "cumulative_return",
    "discounted_return",
    "q_learning",
    "q_learning_from_log",
]

_RULES = {
    "discount": params.real(0, 1),
    "learning_rate": params.NONE | params.real(0, 1, "(]"),
    "epsilon": params.real(0, 1),
    "n_episodes": params.integer(1),
    "max_steps": params.integer(1),
    "n_passes": params.integer(1),
    "n_states": params.NONE | params.integer(1),
    "n_actions": params.NONE | params.integer(1),
    "random_state": params.RANDOM_STATE,
}


class TransitionTable(NamedTuple):
    """A Markov decision process: what each action in each state can lead to.

    All but `start` broadcast to (states, actions, outcomes). With the usual array P[s, a, s'],
    pass ``next_states=np.arange(n_states)``. `start` is a state, or a distribution over them.

    Parameters
    ----------
    probabilities, next_states, rewards : array-like
        Of each outcome.
    terminated : array-like of bool, default=False
        Whether an outcome ends the episode.
    start : int or array of shape (n_states,), default=0
    """

    probabilities: Any
    next_states: Any
    rewards: Any
    terminated: Any = False
    start: Any = 0

    @classmethod
    def from_gymnasium(cls, env: Any) -> "TransitionTable":
        """The table of a toy-text environment such as FrozenLake or Taxi."""
        rules = env.unwrapped.P
        width = max(len(outcomes) for actions in rules.values() for outcomes in actions.values())
        table = np.zeros((len(rules), env.action_space.n, width, 4))
        for state, actions in rules.items():
            for action, outcomes in actions.items():
                table[state, action, : len(outcomes)] = outcomes
        chances, following, rewards, ends = np.moveaxis(table, -1, 0)
        starts = env.unwrapped.initial_state_distrib
        return cls(chances, following.astype(int), rewards, ends.astype(bool), starts)


class QTable(NamedTuple):
    """Action values and visit counts by (state, action), and each training episode's return.

    Attributes
    ----------
    q, visits : ndarray of shape (n_states, n_actions)
    returns : ndarray of shape (n_episodes,)
    """

    q: Array
    visits: Array
    returns: Array

    @property
    def policy(self) -> Array:
        """Each state's best action among those tried, the first of equals; -1 if none was."""
        tried = self.visits > 0
        return np.where(tried.any(1), np.where(tried, self.q, -np.inf).argmax(1), -1)


def _check(owner: str, **given: Any) -> None:
    for name, value in given.items():
        _RULES[name].check(name, value, owner)


def _indices(values: Any, name: str, length: int | None, limit: int | None) -> Array:
    numbers = check_targets(values, length, name=name)
    if (bad := (numbers % 1 != 0) | (numbers < 0) | (numbers >= (limit or 2**31))).any():
        raise ValueError(
            f"{name} must hold whole numbers from 0 to {(limit or 2**31) - 1}, but has "
            f"{numbers[bad][0]:g} at position {bad.argmax()}."
        )
    return frozen(numbers, np.intp)


def _cumulative(chances: Array) -> Array:
    sums = chances.cumsum(-1)
    return frozen(sums / sums[..., -1:])


def _outcomes(table: TransitionTable) -> Outcomes:
    try:
        chances, following, rewards, ends = np.broadcast_arrays(*map(np.asarray, table[:4]))
    except ValueError as error:
        raise ValueError(f"The arrays of the transition table do not agree: {error}") from None
    if len(shape := chances.shape) != 3:
        raise ValueError(f"A transition table has shape (states, actions, outcomes), not {shape}.")
    rows = check_distribution(chances.reshape(-1, shape[2]), "probabilities", (None, shape[2]))
    if np.ndim(table.start) == 0:
        starts = np.bincount(_indices([table.start], "start", 1, shape[0]), minlength=shape[0])
    else:
        starts = check_distribution(table.start, "start", shape[:1])
    return Outcomes(
        _cumulative(rows.reshape(shape)),
        _indices(following.ravel(), "next_states", None, shape[0]).reshape(shape),
        check_targets(rewards.ravel(), None, name="rewards").reshape(shape),
        frozen(_indices(ends.ravel(), "terminated", None, 2).reshape(shape), bool),
        _cumulative(starts),
    )


def _learner(
    shape: tuple[int, ...], rate: float | None, discount: float, epsilon: float
) -> Learner:
    require_memory(
        16.0 * shape[0] * shape[1], f"A table of {shape[0]} states by {shape[1]} actions"
    )
    return Learner(
        np.zeros(shape),
        np.zeros(shape, np.int64),
        float(rate or 0),
        float(discount),
        float(epsilon),
    )


def q_learning(
    environment: Any,
    *,
    discount: float = 0.99,
    learning_rate: float | None = None,
    epsilon: float = 0.1,
    n_episodes: int = 10_000,
    max_steps: int = 1000,
    random_state: Any = None,
) -> QTable:
    """Learn action values while acting epsilon-greedily.

    Parameters
    ----------
    environment : TransitionTable or Gymnasium environment with discrete spaces
        A table is simulated in compiled code; an environment is stepped from Python.
    discount : float, default=0.99
    learning_rate : float, optional
        A constant rate. By default it is ``1 / visits**0.6``, which converges under noise.
    epsilon : float, default=0.1
        The chance of a random action.
    n_episodes : int, default=10000
    max_steps : int, default=1000
        Where an episode is cut off.
    random_state : int, RandomState or None

    Examples
    --------
    In the one state, action 0 ends with a reward of 1, and action 1 with 5 half of the time.

    >>> from fastml.reinforcement import TransitionTable, q_learning
    >>> table = TransitionTable([0.5, 0.5], 0, [[[1, 1], [5, 0]]], terminated=True)
    >>> q_learning(table, random_state=0).policy
    array([1])
    """
    _check(
        "q_learning", discount=discount, learning_rate=learning_rate, epsilon=epsilon,
        n_episodes=n_episodes, max_steps=max_steps, random_state=random_state,
    )  # fmt: skip
    schedule = int(n_episodes), int(max_steps), as_random_state(random_state)
    if isinstance(environment, TransitionTable):
        table = _outcomes(environment)
        learner = _learner(table.rewards.shape[:2], learning_rate, discount, epsilon)
        return QTable(learner.q, learner.visits, engine.from_table(learner, table, *schedule))
    spaces = [getattr(environment, f"{kind}_space", None) for kind in ("observation", "action")]
    if not all(hasattr(space, "n") and hasattr(space, "start") for space in spaces):
        raise TypeError(
            "environment must be a TransitionTable, or have Discrete observation and action spaces."
        )
    shape = int(environment.observation_space.n), int(environment.action_space.n)
    learner = _learner(shape, learning_rate, discount, epsilon)
    return QTable(
        learner.q, learner.visits, engine.from_environment(learner, environment, *schedule)
    )


def q_learning_from_log(
    states: Any,
    actions: Any,
    rewards: Any,
    next_states: Any,
    terminated: Any,
    *,
    discount: float = 0.99,
    learning_rate: float | None = None,
    n_passes: int = 100,
    n_states: int | None = None,
    n_actions: int | None = None,
    random_state: Any = None,
) -> QTable:
    """Learn action values from logged steps, in `n_passes` shuffled passes.

    States and actions are numbered from 0; their counts default to the highest seen plus one. An
    action that the log never takes in a state has the value -inf there, unless none is taken.

    Parameters
    ----------
    states, actions, rewards, next_states, terminated : array of shape (n_steps,)
    n_passes : int, default=100
    n_states, n_actions : int, optional
    discount, learning_rate, random_state
        As for `q_learning`.

    Examples
    --------
    >>> from fastml.reinforcement import q_learning_from_log
    >>> learnt = q_learning_from_log([0, 1], [0, 0], [0, 8], [1, 1], [False, True], discount=0.5)
    >>> learnt.q.round(2)
    array([[4.],
           [8.]])
    """
    _check(
        "q_learning_from_log", discount=discount, learning_rate=learning_rate, n_passes=n_passes,
        n_states=n_states, n_actions=n_actions, random_state=random_state,
    )  # fmt: skip
    states = _indices(states, "states", None, n_states)
    if not (n := len(states)):
        raise ValueError("The log is empty.")
    actions = _indices(actions, "actions", n, n_actions)
    following = _indices(next_states, "next_states", n, n_states)
    ends = frozen(_indices(terminated, "terminated", n, 2), bool)
    log = states, actions, check_targets(rewards, n, name="rewards"), following, ends
    shape = (
        n_states or int(max(states.max(), following.max())) + 1,
        n_actions or int(actions.max()) + 1,
    )
    learner = _learner(shape, learning_rate, discount, 0)
    # An untried action left at 0 would beat every tried one wherever rewards are costs.
    learner.q[np.unique(states)] = -np.inf
    learner.q[states, actions] = 0
    engine.from_log(learner, log, int(n_passes), as_random_state(random_state))
    return QTable(learner.q, learner.visits, np.empty(0))


def discounted_return(rewards: Any, discount: float) -> float:
    """The sum of ``discount**t * rewards[t]`` over one episode.

    Examples
    --------
    >>> from fastml.reinforcement import discounted_return
    >>> discounted_return([1, 0, 4], 0.5)
    2.0
    """
    _check("discounted_return", discount=discount)
    checked = check_targets(rewards, None, name="rewards")
    return float((checked * float(discount) ** np.arange(len(checked))).sum())


def cumulative_return(rewards: Any) -> float:
    """The sum of one episode's rewards."""
    return discounted_return(rewards, 1)
