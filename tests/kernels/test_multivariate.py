import numpy as np
import pytest

from hmmcos.kernels.multivariate import correlated, from_asinh, log_densities, to_asinh, weighted_sums

pytestmark = pytest.mark.parametrize(("steps", "columns"), [(0, 2), (1, 1), (31, 3), (256, 4), (300, 9), (700, 18)])
STATES = 3


def case(steps, columns, offset=0.0):
    """A strided slice of observations with one missing cell, and each state's means and Cholesky factor."""
    random = np.random.default_rng(steps)
    observed = (random.normal(size=(steps, columns + 3)) + offset)[:, 1:-2]
    observed[5:6, -1] = np.nan
    factors = np.tril(random.normal(size=(STATES, columns, columns)), -1) / 4 + np.eye(columns)
    return observed, random.normal(size=(STATES, columns)) + offset, factors


def with_gaps(steps, columns):
    """At an offset, with more states than one vector holds, and with rows that lack no cell, some, or all."""
    random = np.random.default_rng(steps)
    observed = case(steps, columns, offset=1e9)[0]
    observed[random.random(observed.shape) < random.choice([0, 0.1, 0.6, 1], (steps, 1))] = np.nan
    factors = np.tril(random.normal(size=(10, columns, columns)), -1) / 4 + np.eye(columns)
    return observed, random.normal(size=(10, columns)) + 1e9, factors @ factors.mT, np.tril(np.linalg.inv(factors))


def test_log_densities_are_those_of_the_cells_that_are_seen(steps, columns):
    observed, means, covariances, whitening = with_gaps(steps, columns)
    found = log_densities(observed, means, whitening, -np.linalg.slogdet(2 * np.pi * covariances)[1] / 2)
    for row, logs in zip(observed, found, strict=True):
        seen = ~np.isnan(row)
        d, block = (row - means)[:, seen], covariances[:, seen][:, :, seen]
        distances = np.einsum("ia,iab,ib->i", d, np.linalg.inv(block), d)
        np.testing.assert_allclose(logs, -(distances + np.linalg.slogdet(2 * np.pi * block)[1]) / 2, rtol=1e-10)


def test_weighted_sums_regress_missing_cells_on_the_others(steps, columns):
    observed, centres, covariances, whitening = with_gaps(steps, columns)
    weights, expected = np.random.default_rng(0).random((steps, 11))[:, :10], np.zeros((10, columns + 1, columns + 1))
    for row, weight in zip(observed, weights[:, :, None, None], strict=True):
        if (seen := ~np.isnan(row)).any():
            slopes = np.linalg.solve(covariances[:, seen][:, :, seen], covariances[:, seen])
            v = np.insert((row - centres)[:, None, seen] @ slopes, 0, 1, axis=2)
            expected += weight * v.mT * v
            expected[:, 1:, 1:] += weight * (covariances - covariances[:, :, seen] @ slopes)
    np.testing.assert_allclose(weighted_sums(observed, weights, centres, whitening), expected, atol=1e-9)


def test_correlated_samples(steps, columns):
    normals, means, factors = case(steps, columns)
    normals[5:6, -1], states = 0, (np.arange(steps) % STATES).astype(np.uint16)
    expected = means[states] + np.einsum("tab,tb->ta", factors[states], normals)
    np.testing.assert_allclose(correlated(normals, states, means, factors), expected, atol=1e-13)


def test_the_asinh_scale_and_its_inverse(steps, columns):
    observed, units = case(steps, columns)[0] ** 5, np.resize([0.01, 0, 3], columns)
    scaled, log_jacobian = to_asinh(observed, units)
    expected = np.where(units > 0, np.arcsinh(observed / np.where(units > 0, units, 1)), observed)
    np.testing.assert_allclose(scaled, expected, atol=1e-14)
    np.testing.assert_allclose(log_jacobian, -np.nansum(np.log(np.hypot(observed, units))[:, units > 0], axis=1))
    np.testing.assert_allclose(from_asinh(scaled, units), observed, atol=1e-14)
