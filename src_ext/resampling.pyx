"""Bootstrap draws, and AdaBoost's reweighting."""

from libc.float cimport DBL_EPSILON
from libc.math cimport exp, expm1, fabs
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from tree_shared cimport address, random_fraction

import numpy as np


def fractions(uint64_t seed, Py_ssize_t count):
    """Uniform numbers in [0, 1). Seeding NumPy's generators takes longer than a small tree."""
    result = np.empty(count)
    cdef double* out = <double*>address(result)
    cdef Py_ssize_t i
    with nogil:
        for i in range(count):
            out[i] = random_fraction(&seed)
    return result


cdef inline Py_ssize_t even_row(double fraction, Py_ssize_t n_rows) noexcept nogil:
    return min(<Py_ssize_t>(fraction * n_rows), n_rows - 1)


def rows_at(draws, cumulative, Py_ssize_t n_rows):
    """The row that each fraction picks: by cumulative weights that end at 1, or evenly if None."""
    cdef Py_ssize_t count = len(draws), i, row = 0
    result, guides = np.empty(count, np.int32), np.empty(n_rows + 1, np.int32)
    cdef const double* fraction = <const double*>address(draws)
    cdef const double* upto = <const double*>address(cumulative)
    cdef int* out = <int*>address(result)
    cdef int* guide = <int*>address(guides)  # where to start looking (Chen and Asau)
    with nogil:
        if upto:
            memset(guide, 0, (n_rows + 1) * sizeof(int))
            for i in range(n_rows):
                guide[min(<Py_ssize_t>(upto[i] * n_rows) + 1, n_rows)] += 1
            for i in range(n_rows):
                guide[i + 1] += guide[i]
        for i in range(count):
            row = even_row(fraction[i], n_rows)
            if upto:
                row = guide[row]
                row += upto[row] <= fraction[i]
                while upto[row] <= fraction[i]:
                    row += 1
            out[i] = row
    return result


def even_counts(uint64_t seed, Py_ssize_t count, Py_ssize_t n_rows):
    """`fractions`, `rows_at` and `count_rows` in one pass, for rows that are all alike."""
    result = np.zeros(n_rows)
    cdef double* counts = <double*>address(result)
    cdef Py_ssize_t _
    with nogil:
        for _ in range(count):
            counts[even_row(random_fraction(&seed), n_rows)] += 1
    return result


def count_rows(rows, Py_ssize_t n_rows):
    result = np.zeros(n_rows)
    cdef double* counts = <double*>address(result)
    cdef const int* row = <const int*>address(rows)
    cdef Py_ssize_t count = len(rows), i
    with nogil:
        for i in range(count):
            counts[row[i]] += 1
    return result


cdef void rescale(double* weight, const double* given, Py_ssize_t n, double total) noexcept nogil:
    """To a sum of 1, with a floor that keeps every row of positive `given` weight in play."""
    cdef Py_ssize_t i
    cdef double scale = 1 / total
    for i in range(n):
        weight[i] = max(weight[i] * scale, DBL_EPSILON) if given[i] > 0 else 0


def weigh_mistakes(weights, mistakes):
    """The weights of the rows that are right, and of those that are wrong."""
    cdef const double* weight = <const double*>address(weights)
    cdef const uint8_t* wrong = <const uint8_t*>address(mistakes)
    cdef double hit = 0, missed = 0, own
    cdef Py_ssize_t n = len(weights), i
    with nogil:
        for i in range(n):
            own = weight[i] * wrong[i]
            hit, missed = hit + (weight[i] - own), missed + own
    return hit, missed


def boost_mistakes(weights, given_weights, mistakes, double hit, double missed, double alpha):
    """SAMME's update. Right rows shrink, rather than wrong ones grow, so nothing overflows."""
    cdef double* weight = <double*>address(weights)
    cdef const double* given = <const double*>address(given_weights)
    cdef const uint8_t* wrong = <const uint8_t*>address(mistakes)
    cdef double[2] factor = [exp(-alpha), 1]
    cdef Py_ssize_t n = len(weights), i
    with nogil:
        for i in range(n):
            weight[i] *= factor[wrong[i]]
        rescale(weight, given, n, hit * factor[0] + missed)


def relative_losses(weights, errors, int power):
    """Turn errors into R2's losses in place, and return their weighted sum. Power 0 is the
    exponential loss."""
    cdef const double* weight = <const double*>address(weights)
    cdef double* loss = <double*>address(errors)
    cdef double largest = 0, total = 0, ratio
    cdef Py_ssize_t n = len(weights), i
    with nogil:
        for i in range(n):
            loss[i] = fabs(loss[i]) if weight[i] > 0 else 0
            largest = max(largest, loss[i])
        for i in range(n if largest > 0 else 0):
            ratio = loss[i] / largest
            loss[i] = ratio if power == 1 else ratio * ratio if power == 2 else -expm1(-ratio)
            total += weight[i] * loss[i]
    return total


def boost_losses(weights, given_weights, losses, double alpha):
    """R2's update, relative to the worst row so that the sum cannot underflow."""
    cdef double* weight = <double*>address(weights)
    cdef const double* given = <const double*>address(given_weights)
    cdef const double* loss = <const double*>address(losses)
    cdef double worst = losses.max(), total = 0
    cdef Py_ssize_t n = len(weights), i
    with nogil:
        for i in range(n):
            weight[i] *= exp(alpha * (loss[i] - worst))
            total += weight[i]
        rescale(weight, given, n, total)
