"""Bayes' rule, joint tables, conjugate fits and sampling. Distributions are scipy.stats' own."""

from fastml.probability._conjugate import (
    fit_bernoulli,
    fit_binomial,
    fit_gaussian,
    fit_multinomial,
)
from fastml.probability._sampling import sample_cdf, sample_table
from fastml.probability._tables import bayes_rule, conditional, marginal

__all__ = [
    "bayes_rule",
    "conditional",
    "fit_bernoulli",
    "fit_binomial",
    "fit_gaussian",
    "fit_multinomial",
    "marginal",
    "sample_cdf",
    "sample_table",
]
