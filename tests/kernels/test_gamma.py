import numpy as np
import pytest

from hmmcos.kernels.gamma import log_densities, weighted_sums

pytestmark = pytest.mark.parametrize("steps", [0, 1, 32, 77])


def amounts(steps):
    """A strided column with zeros, and with numbers too small to be normal floats."""
    return np.resize([2.5, 0, 5e-324, 1e-310, 1e-19, 1, 300], (steps, 2))[:, 0]


def test_log_densities(steps):
    x, terms = amounts(steps)[:, None], np.random.default_rng(0).normal(size=(4, 3))
    expected = np.where(x == 0, terms[0], terms[1] + terms[2] * x + terms[3] * np.log(x + (x == 0)))
    np.testing.assert_allclose(log_densities(x[:, 0], terms), expected, rtol=1e-13)


def test_weighted_sums(steps):
    x, weights = amounts(steps), np.random.default_rng(0).random((steps, 4))[:, :3]
    expected = weights.T @ np.column_stack([x == 0, x > 0, x, np.log(x + (x == 0))])
    np.testing.assert_allclose(weighted_sums(x, weights), expected, rtol=1e-13)
