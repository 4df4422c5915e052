import math

import numpy as np
import pytest

from hmmcos.model.emissions.noise import Noise

DISTRIBUTION_FUNCTIONS = {
    0.5: lambda x: math.erf(math.sqrt(x)),
    1: lambda x: 1 - math.exp(-x),
    3: lambda x: 1 - math.exp(-x) * (1 + x + x * x / 2),
    1e20: lambda x: (1 + math.erf((x - 1e20) / math.sqrt(2e20))) / 2,
}


@pytest.mark.parametrize("shape", DISTRIBUTION_FUNCTIONS)
def test_gamma_numbers_pass_kolmogorovs_test(shape):
    count = 50_001
    numbers = np.sort(Noise(np.arange(count)).gamma(np.full(count, float(shape))))
    chances = np.array([DISTRIBUTION_FUNCTIONS[shape](x) for x in numbers])
    assert np.abs(chances - np.arange(count) / count).max() < 1.95 / math.sqrt(count)


def test_a_gamma_number_does_not_depend_on_its_neighbours():
    keys, shapes = np.arange(100), np.geomspace(0.01, 50, 100)
    alone = [Noise(keys[k : k + 1]).gamma(shapes[k : k + 1])[0] for k in keys]
    assert Noise(keys).gamma(shapes).tolist() == alone


def test_the_normal_numbers_of_a_step_are_independent_in_any_layout():
    count = 50_001
    keys = np.arange(3 * count).reshape(count, 3)
    numbers = Noise(keys).normal()
    assert np.array_equal(numbers[5:9], Noise(np.asfortranarray(keys[5:9])).normal())
    assert np.corrcoef(np.hstack([numbers, numbers**2]).T) == pytest.approx(np.eye(6), abs=0.02)
    for column in np.sort(numbers.T):
        chances = np.array([(1 + math.erf(x / math.sqrt(2))) / 2 for x in column])
        assert np.abs(chances - np.arange(count) / count).max() < 1.95 / math.sqrt(count)
