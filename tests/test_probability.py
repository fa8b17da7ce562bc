import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastml import probability as p
from fastml.reference import probability as twin

seeds = st.integers(0, 2**32 - 1)


def test_girls_and_trousers():
    assert p.bayes_rule([0.4, 0.6], [0.5, 1])[0] == pytest.approx(0.25)
    assert p.conditional([[0.2, 0.2], [0.6, 0]], {1: 0})[0] == pytest.approx(0.25)


def test_log_likelihoods_do_not_underflow():
    got = p.bayes_rule([0.2, 0.6, 0.2], [[-5000, -5000, -np.inf]], log=True)
    assert_allclose(got, [[0.25, 0.75, 0]])


@given(seeds)
def test_tables_are_the_twins(seed):
    rng = np.random.default_rng(seed)
    joint = rng.dirichlet(np.ones(24)).reshape(2, 3, 4)
    cells, axes = dict(np.ndenumerate(joint)), rng.permutation(3)[:2].tolist()
    assert dict(np.ndenumerate(p.marginal(joint, axes))) == pytest.approx(
        twin.marginal(cells, axes)
    )
    one = p.conditional(joint, {axes[0]: 1})
    assert dict(np.ndenumerate(one)) == pytest.approx(twin.conditional(cells, {axes[0]: 1}))
    assert_allclose(p.conditional(joint, axes[0]).take(1, axes[0]), one)
    table, likelihood = p.marginal(joint, -1), rng.random(4)
    assert_allclose(p.bayes_rule(table, likelihood), twin.bayes_rule(table, likelihood))
    want = [twin.inverse_transform(table, u) for u in np.random.RandomState(seed).random(9)]
    assert_array_equal(p.sample_table(table, 9, random_state=seed), want)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=6), st.integers(2, 5), st.integers(2, 5))
def test_the_beta_posterior_is_the_integrated_one(successes, a, b):
    grid = np.linspace(0, 1, 801)
    wins, losses = sum(successes), 4 * len(successes) - sum(successes)
    mass = twin.posterior_on_grid(
        grid, lambda x: x ** (a - 1) * (1 - x) ** (b - 1), lambda x: x**wins * (1 - x) ** losses
    )
    fits = {
        m: p.fit_binomial(successes, 4, m, prior=(a, b)) for m in ("map", "posterior", "predictive")
    }
    assert_allclose(fits["posterior"].pdf(grid) / 800, mass, atol=1e-5)
    assert fits["map"].mean() / 4 == pytest.approx(grid[np.argmax(mass)], abs=2e-3)
    assert fits["predictive"].pmf(3) == pytest.approx(stats.binom.pmf(3, 4, grid) @ mass, abs=1e-4)
    counts = [[s, 4 - s] for s in successes]
    same = p.fit_multinomial(counts, "predictive", prior=stats.dirichlet([a, b]))
    assert same.pmf([3, 1]) == pytest.approx(fits["predictive"].pmf(3))


def test_maximum_likelihood():
    assert p.fit_bernoulli([True, False, True], sample_weight=[1, 6, 1]).mean() == 0.25
    assert_allclose(p.fit_binomial([1, 3], [2, 6]).mean(), [1, 3])
    assert_allclose(p.fit_multinomial([[1, 0, 1], [0, 0, 2]]).mean(), [0.5, 0, 1.5])
    fitted = p.fit_gaussian(1.7e9 + np.array([1, 2, 3, 99]), sample_weight=[1, 1, 1, 0])
    assert_allclose([fitted.mean() - 1.7e9, fitted.var()], [2, 2 / 3])


def test_the_gaussian_posterior_is_prior_times_likelihood():
    x, prior = np.array([0.3, 1.9, 1.1, 2.5]), stats.normal_inverse_gamma(1, 2, 3, 4)
    means, variances = np.meshgrid(np.linspace(-6, 8, 281), np.linspace(0.02, 25, 1250))
    mass = prior.pdf(means, variances) * stats.norm.pdf(
        x[:, None, None], means, variances**0.5
    ).prod(0)
    mass /= mass.sum()
    posterior = p.fit_gaussian(x, "posterior", prior=prior)
    assert_allclose(posterior.pdf(means, variances) * 0.05 * 0.02, mass, atol=1e-6)
    want = (mass * stats.norm.pdf(3, means, variances**0.5)).sum()
    assert p.fit_gaussian(x, "predictive", prior=prior).pdf(3) == pytest.approx(want, 1e-3)
    mode, top = p.fit_gaussian(x, "map", prior=prior), mass.argmax()
    assert_allclose([mode.mean(), mode.var()], [means.flat[top], variances.flat[top]], atol=0.03)


@pytest.mark.parametrize(
    ("fit", "options"),
    [(p.fit_bernoulli, {}), (p.fit_gaussian, {}), (p.fit_gaussian, {"variance": 2})],
)
def test_a_posterior_serves_as_the_next_prior(fit, options):
    x = [1, 0, 1, 1, 0, 1]
    stepwise = fit(x[3:], "predictive", prior=fit(x[:3], "posterior", **options), **options)
    assert_allclose(stepwise.stats(), fit(x, "predictive", **options).stats())


@pytest.mark.parametrize(
    "law", [stats.norm(1.7e9, 3), stats.expon(scale=1e-30), stats.cauchy(), stats.binom(9, 0.3)]
)
def test_sampling_inverts_the_cdf(law):
    want = law.ppf(np.random.RandomState(0).random((5, 8)))
    assert_allclose(p.sample_cdf(law.cdf, (5, 8), random_state=0), want, 1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: p.bayes_rule([0.5, 0.6], [1, 1]), "prior must sum to 1"),
        (lambda: p.bayes_rule([0.5, 0.5], [1, 1, 1]), "likelihood has shape"),
        (lambda: p.bayes_rule([1, 0], [0, 1]), "no posterior"),
        (lambda: p.marginal([[0.5, 0.6]], 0), "joint must sum to 1"),
        (lambda: p.marginal([[1.5, -0.5]], 0), "joint holds -0.5 at row 0, column 1"),
        (lambda: p.conditional([[1, 0]], {1: 1}), "probability zero"),
        (lambda: p.conditional([[1, 0]], {1: 2}), r"given\[1\]"),
        (lambda: p.sample_table([1, 1]), "table must sum to 1"),
        (lambda: p.sample_cdf(lambda x: x / 2, support=(0, 1)), "cdf must rise"),
        (lambda: p.sample_cdf(lambda x: x), "cdf must lie"),
        (lambda: p.fit_bernoulli([0, 2]), "x holds 2.0 at row 1"),
        (lambda: p.fit_bernoulli([0], prior=(1, 1)), "uses no prior"),
        (lambda: p.fit_bernoulli([0], "map", prior=stats.norm()), "prior must be a beta"),
        (lambda: p.fit_multinomial([1, 2], "map", prior=[1, 0]), "prior holds 0"),
        (lambda: p.fit_multinomial([[1, 2], [1, 1]]), "n must be given"),
        (lambda: p.fit_gaussian([0.1] * 7), "does not vary"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_many_draws_from_a_large_table_are_those_of_few():
    table = np.random.default_rng(0).dirichlet(np.ones(2000))
    many = p.sample_table(table, (40, 50), random_state=0)
    assert many[0].tolist() == p.sample_table(table, 50, random_state=0).tolist()


def test_a_prior_without_moments_is_given_by_its_parameters():
    with pytest.raises(ValueError, match="lmbda"):
        p.fit_gaussian([1, 2], "map", prior=stats.normal_inverse_gamma(0, 1, 1, 1))
