"""One singular value decomposition that serves every ridge penalty."""

from typing import NamedTuple

import numpy as np

from fastml._engines.centred import may_copy
from fastml._engines.chunks import stack_chunks
from fastml._engines.least_squares import Problem, factorise, refined
from fastml._engines.memory import require_memory
from fastml._engines.normal_equations import Factor, products_of
from fastml._engines.scatter import axes_of_wide, decompose, leading_eigenpairs, thin_svd
from fastml._engines.tiled import product, row_products
from fastml._kernels.rows import Array
from fastml._runtime.progress import Progress

_EIGEN_CONDITION = 1e5


class Spectrum(NamedTuple):
    """``Z = U @ diag(sqrt(values)) @ V.T``, without the null directions."""

    values: Array
    rotated: Array  # U'y, rank x targets
    residual: Array  # the squares of what is left of each target beside U
    basis: Array | None  # V / sqrt(values), so that U = Z @ basis
    left: Array | None = None  # U, for a wide problem


def spectrum_of_factor(factor: Factor) -> Spectrum:
    """The SVD of the whitener is accurate for the short directions, on which a penalty acts."""
    _, inverse, rotation = thin_svd(factor.whitener)
    # That SVD loses the longest directions, but the root, which inverts the whitener, has them.
    values = ((rotation @ factor.root) ** 2).sum(axis=1)
    resolved = inverse > 1e-8 * inverse.max(initial=0)
    values[resolved] = inverse[resolved] ** -2.0
    return Spectrum(
        values, rotation @ factor.rotated, factor.residual, factor.whitener @ rotation.T
    )


def _spectrum_of_products(problem: Problem) -> Spectrum | None:
    """From eigenvectors, at a fraction of the cost; None if they or the residual lose digits."""
    products, d = products_of(problem.moments, problem.intercept), problem.X.shape[1]
    lengths, totals = np.split(products.diagonal(), [d])
    if not lengths.min() * _EIGEN_CONDITION > lengths.max() or len(problem.columns(0.0).live) < d:
        return None
    values, vectors = decompose(np.linalg.eigh, products[:d, :d])
    if not values[0] * _EIGEN_CONDITION > values[-1]:
        return None
    basis = vectors / np.sqrt(values)
    rotated = basis.T @ products[:d, d:]
    residual = totals - (rotated * rotated).sum(axis=0)
    close_fit = (residual * _EIGEN_CONDITION <= totals).any()
    return None if close_fit else Spectrum(values, rotated, residual, basis)


def spectrum(problem: Problem) -> Spectrum:
    if problem.is_tall:
        found = _spectrum_of_products(problem)
        return found or spectrum_of_factor(refined(problem, factorise(problem), 0.0)[1])
    design, targets, basis = problem.design, problem.weighted_targets, None
    rank = problem.n_rows - problem.intercept
    values, left = leading_eigenpairs(design.row_gram(), rank)
    if rank and values[-1] <= 1e-9 * values[0] and may_copy(problem.X):
        values, right, left = axes_of_wide(design.columns())
        values[rank:] = 0
        basis = right[values > 0].T / np.sqrt(values[values > 0])
    left, values = left[values > 0].T, values[values > 0]
    rotated = left.T @ targets
    return Spectrum(values, rotated, ((targets - left @ rotated) ** 2).sum(axis=0), basis, left)


def _combine(problem: Problem, found: Spectrum, amounts: Array) -> Array:
    """``basis @ amounts``, without forming the basis of a wide problem."""
    if found.basis is not None:
        return found.basis @ amounts
    assert found.left is not None
    return problem.design.transposed_times(found.left @ (amounts / found.values[:, None]))


def ridge_coef(problem: Problem, found: Spectrum, penalty: float | Array) -> Array:
    """Features x targets, for one penalty or for one per target."""
    values = found.values[:, None]
    return _combine(problem, found, found.rotated * values / (values + penalty))


def leave_one_out(problem: Problem, found: Spectrum, penalties: Array) -> Array:
    """Each row's weighted error when it is left out: rows x targets x penalties.

    That is its residual over one minus its leverage. Both are sums of what the penalty takes from
    each direction and of what no direction reaches, so neither cancels for a small penalty.
    """
    design, targets = problem.design, problem.weighted_targets
    (n_rows, n_targets), rank = targets.shape, len(found.values)
    require_memory(8 * n_rows * n_targets * len(penalties), "The leave-one-out errors")
    taken = penalties / (found.values[:, None] + penalties)
    of_squares = np.concatenate([taken.T, -np.ones((1, rank))])
    of_targets = found.rotated.T[:, None] * of_squares
    of_targets = of_targets.reshape(n_targets * len(of_squares), rank)
    outside, near_zero = 1 - design.constant**2, problem.is_near_zero(problem.columns(0.0))

    def errors(rows: slice) -> Array:
        """Rows come last until the end, since NumPy's loops are slow along a short axis."""
        if found.left is None:
            assert found.basis is not None
            U = design.rows_times(rows, found.basis, near_zero).T
        else:
            U = found.left[rows].T
        above = (of_targets @ U).reshape(n_targets, len(of_squares), U.shape[1])
        below = of_squares @ (U * U)
        unreached = outside[rows] + below[-1]
        spare = unreached > 1e-12
        residual = (targets[rows].T + above[:, -1]) * spare
        result: Array = (above[:, :-1] + residual[:, None]) / (below[:-1] + unreached * spare)
        return result.transpose(2, 0, 1)

    out = np.empty((n_targets, len(penalties), n_rows)).transpose(2, 0, 1)
    return stack_chunks(errors, (n_rows, max(rank, 1)), out, rank + 2 * out[0].size)


class GammaPriors(NamedTuple):
    """Shapes and rates of the priors on the precisions of the noise and of the coefficients."""

    noise_shape: float
    noise_rate: float
    coef_shape: float
    coef_rate: float


class Posterior(NamedTuple):
    mean: Array
    covariance: Array
    noise_precision: float
    coef_precision: float
    log_evidence: list[float]  # before each update, and after the last
    converged: bool


def maximise_evidence(
    found: Spectrum, basis: Array, weight: float, priors: GammaPriors, start: tuple[float, float],
    tol: float, max_iter: int,
) -> Posterior:  # fmt: skip
    """MacKay's fixed-point updates for one target, each in O(features x rank)."""
    values, rotated, (noise, precision) = found.values, found.rotated[:, 0], start
    d, scores, before, converged = len(basis), [], None, False
    with Progress("Evidence", max_iter) as progress:
        for iteration in range(max_iter + 1):
            curvature = precision + noise * values
            share = noise * values / curvature
            coef = basis @ (rotated * share)
            missed = rotated * precision / curvature
            squares, length = found.residual[0] + missed @ missed, coef @ coef
            with np.errstate(divide="ignore", invalid="ignore"):
                log_noise, log_precision = np.log(noise), np.log(precision)
                fit = weight * (log_noise - np.log(2 * np.pi)) - noise * squares
                occam = len(values) * log_precision - np.log(curvature).sum() - precision * length
                belief = priors.noise_shape * log_noise - priors.noise_rate * noise
                belief += priors.coef_shape * log_precision - priors.coef_rate * precision
            scores.append(float(belief + (fit + occam) / 2))
            if converged or iteration == max_iter:
                break
            determined = share.sum()
            precision = (determined + 2 * priors.coef_shape) / (length + 2 * priors.coef_rate)
            count, spread = weight + 2 * priors.noise_shape, squares + 2 * priors.noise_rate
            if count > determined:
                noise = (count - determined) / spread
            else:  # small weights; the EM step has the same fixed points, and stays positive
                noise = count / (spread + determined / noise)
            converged, before = before is not None and np.abs(coef - before).sum() < tol, coef
            progress.advance()
    covariance = product(basis * (values / curvature), basis.T)
    if len(values) < d:  # the data say nothing of the other directions
        covariance += (np.eye(d) - row_products(basis * np.sqrt(values))) / precision
    return Posterior(coef, covariance, float(noise), float(precision), scores, bool(converged))


def full_basis(problem: Problem, found: Spectrum) -> Array:
    if found.basis is not None:
        return found.basis
    assert found.left is not None
    return problem.design.transposed_times(found.left / found.values)
