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


def test_log_densities_keep_their_digits_at_an_offset(steps, columns):
    observed, means, factors = case(steps, columns, offset=1e9)
    d, constants = observed[:, None] - means, np.arange(STATES, dtype=float)
    distances = np.einsum("tia,iab,tib->ti", d, np.linalg.inv(factors @ factors.swapaxes(1, 2)), d)
    found = log_densities(observed, means, np.tril(np.linalg.inv(factors)), constants)
    np.testing.assert_allclose(found, constants - distances / 2, rtol=1e-10)


def test_weighted_sums_leave_out_incomplete_rows(steps, columns):
    observed, centres, _ = case(steps, columns, offset=1e9)
    weights = np.random.default_rng(0).random((steps, STATES + 1))[:, :STATES]
    complete = ~np.isnan(observed).any(axis=1)
    v = np.insert(observed[complete, None] - centres, 0, 1, axis=2)
    expected = np.einsum("ti,tia,tib->iab", weights[complete], v, v)
    np.testing.assert_allclose(weighted_sums(observed, weights, centres), expected, atol=1e-10)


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
