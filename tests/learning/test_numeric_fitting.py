"""Fits of measurements and counts whose states differ by orders of magnitude."""

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, Gaussian, Poisson
from hmmcos.model import chains


def drawn_from(channel, length=1000, seed=0):
    hmm = HMM("uniform", chains.sticky(channel.states, 0.95), channels=[channel])
    drawn = hmmcos.sample(hmm, length=length, seed=seed)
    return hmm, drawn.symbols[0], drawn.states[0]


@pytest.mark.parametrize(("mean", "sd"), [([0, 1, 3000], [0.1, 0.1, 30]), ([0, 5, 1.7e9], [1, 1, 1])])
def test_counting_gives_each_state_its_own_sd(mean, sd):
    _, x, z = drawn_from(Gaussian("x", mean, sd))
    fitted = hmmcos.fit([x], [z], gaussian=True, folds=0).model.channels[0]
    assert fitted.sd == pytest.approx([x[z == i].std() for i in range(3)], rel=1e-6)


def test_the_sd_of_rounded_data_is_at_least_the_error_of_rounding():
    x, z = np.append(np.zeros(50), np.arange(100, 200, 0.5)), np.repeat([0, 1], [50, 200])
    assert hmmcos.fit([x], [z], gaussian=True, folds=0).model.channels[0].sd[0] == pytest.approx(0.5 / 12**0.5)


@pytest.mark.parametrize(
    ("counts", "steps"), [([0, 1, 10**6], [300, 300, 300]), ([0, 5], [100_000, 10])], ids=["large mean", "small mean"]
)
def test_the_pseudocount_hardly_moves_a_rate(counts, steps):
    x, z = np.repeat(counts, steps), np.repeat(range(len(steps)), steps)
    rates = hmmcos.fit([x], [z], poisson=True, folds=0).model.channels[0].rate
    assert rates == pytest.approx(counts, rel=2e-3, abs=1e-4)
    assert rates.min() > 0


@pytest.mark.parametrize("channel", [Gaussian("x", [0, 1, 3000], [0.1, 0.1, 30]), Poisson("x", [0.05, 1, 1e6])])
def test_the_search_tells_near_states_apart_beside_a_distant_one(channel):
    hmm, x, _ = drawn_from(channel)
    fit = hmmcos.fit([x], 3, restarts=8, **{channel.family: True})
    assert fit.log_likelihood > hmmcos.baum_welch(hmm, [x]).log_likelihood - 0.1


@pytest.mark.parametrize("seed", [3, 5])
def test_a_surplus_state_does_not_collapse_onto_a_few_points(seed):
    _, x, _ = drawn_from(Gaussian("x", [0, 4], [1, 1]), length=60, seed=seed)
    assert hmmcos.fit([x], 3, gaussian=True).model.channels[0].sd.min() > 0.05
