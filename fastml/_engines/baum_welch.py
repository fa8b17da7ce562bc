"""The updates of Baum-Welch: posterior modes under conjugate priors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._engines.gaussian import precision_factors, too_far
from fastml._engines.hmm_emissions import Emissions, Normals, NormalStates, Symbols, SymbolStates
from fastml._engines.hmm_gaps import Gaps
from fastml._engines.hmm_logs import Expectation
from fastml._engines.moments import Moments
from fastml._kernels.rows import Array

_LEAST_WEIGHT = 1e-5  # hmmlearn's floor under the divisor of a variance

Count = Callable[[Emissions], Expectation]


def dirichlet_mode(old: Array, counts: Array, excess: Array) -> Array:
    """Of each row, under concentrations of ``1 + excess``. Zeros stay.

    So does a row that nothing informs, as where the excess is minus infinity.
    """
    mass = np.maximum(counts + excess, 0.0)
    if np.count_nonzero(old) < old.size:
        mass[old == 0] = 0
    sums = mass.sum(1, keepdims=True)
    if np.count_nonzero(sums) < len(sums):
        return np.divide(mass, sums, out=old.copy(), where=sums > 0)
    mass /= sums
    return mass


def symbol_step(
    symbols: Array, excess: Array, states: SymbolStates, count: Count
) -> tuple[Expectation, SymbolStates]:
    found = count(Symbols(symbols, states))
    return found, SymbolStates(dirichlet_mode(states.probabilities, found.emitted[1:].T, excess))


class NormalPrior(NamedTuple):
    covariance_type: str
    moves_means: bool
    centre: Array  # of the means
    pull: Array  # its weight in observations
    scale: Array | None  # of the covariances; None leaves them alone
    freedom: float


def _is_definite(covariance: Array) -> bool:
    try:
        precision_factors(covariance[None])
    except np.linalg.LinAlgError:
        return False
    return True


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _covariances(found: Moments, means: Array, prior: NormalPrior, scale: Array) -> Array:
    gap = np.sqrt(found.weight) * ((found.origin - means) + found.offset)
    pulled = np.sqrt(prior.pull) * (means - prior.centre)
    if found.scatter is None:
        weight = np.maximum(max(prior.freedom - 1, 0) + found.weight, _LEAST_WEIGHT)
        variances: Array = (found.squares + gap**2 + pulled**2 + scale) / weight
        if prior.covariance_type == "spherical":
            variances[:] = variances.mean(1, keepdims=True)
        return variances
    scatter = found.scatter + sum(v[:, :, None] * v[:, None, :] for v in (gap, pulled))
    weight = found.weight[:, :, None]
    if prior.covariance_type == "tied":
        scatter, weight = scatter.sum(0, keepdims=True), weight.sum(0, keepdims=True)
    return (scatter + scale) / (weight + max(prior.freedom - means.shape[1], 0))


def normal_step(
    X: Array, gaps: Gaps | None, prior: NormalPrior, states: NormalStates, count: Count
) -> tuple[Expectation, NormalStates]:
    emissions = Normals(X, gaps, states)
    expected = count(emissions)
    found, (means, old, _) = emissions.moments(expected.emitted), states
    floor = 0 if prior.scale is None else prior.scale.min()
    if too_far(found, floor / np.maximum(found.weight, _LEAST_WEIGHT)):
        emissions = Normals(X, gaps, states, found.mean)
        found = emissions.moments(count(emissions).emitted)
    if prior.moves_means:
        weight, mean = prior.pull + found.weight, found.mean
        share = prior.pull / np.where(weight > 0, weight, 1)
        means = np.where(weight > 0, mean + share * (prior.centre - mean), means)
    new = old if prior.scale is None else _covariances(found, means, prior, prior.scale)
    try:
        return expected, NormalStates.of(means, new)
    except np.linalg.LinAlgError:  # keeping a covariance never lowers the likelihood
        kept = [a if _is_definite(a) else b for a, b in zip(new, old, strict=True)]
        return expected, NormalStates.of(means, np.array(kept))
