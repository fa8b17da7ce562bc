"""From a `random_state` parameter to a generator with scikit-learn's stream of numbers."""

from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from sklearn.utils import check_random_state


class _Blank(ISeedSequence):
    """Saves hashing fresh entropy into a state that is overwritten at once: 0.1 ms of each fit."""

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return [0] * n_words


def as_random_state(seed: Any) -> np.random.RandomState:
    if not isinstance(seed, int | np.integer):
        return check_random_state(seed)
    blank: Any = _Blank()
    random = np.random.RandomState(np.random.MT19937(blank))
    random.seed(int(seed))
    return random
