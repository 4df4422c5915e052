"""Fits of measurements and counts whose states differ by orders of magnitude."""

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, Gamma, Gaussian, NegativeBinomial, Poisson, VonMises
from hmmcos.model import chains


def drawn_from(channel, length=1000, seed=0):
    hmm = HMM("uniform", chains.sticky(channel.states, 0.95), channels=[channel])
    drawn = hmmcos.sample(hmm, length=length, seed=seed)
    return hmm, drawn.symbols[0], drawn.states[0]


@pytest.mark.parametrize(("mean", "sd"), [([0, 1, 3000], [0.1, 0.1, 30]), ([0, 5, 1.7e9], [1, 1, 1])])
def test_counting_gives_each_state_its_own_sd(mean, sd):
    _, x, z = drawn_from(Gaussian("x", mean, sd))
    for pseudocount, tolerance in ((0, 1e-6), (0.01, 5e-4)):
        fitted = hmmcos.fit([x], [z], gaussian=True, folds=0, pseudocount=pseudocount).model.channels[0]
        assert fitted.sd == pytest.approx([x[z == i].std() for i in range(3)], rel=tolerance)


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


def spreads(channel):
    if isinstance(channel, VonMises):
        return channel.concentration**-0.5
    return channel.moments()[1] if channel.is_joint else channel.sd


WITH_A_SPREAD = ["gaussian", "gamma", "von_mises", "multivariate"]


@pytest.mark.parametrize("family", WITH_A_SPREAD)
def test_no_state_collapses_onto_a_heap_of_rounded_values(family):
    """Like Old Faithful's eruptions: most were timed to the second, but some long ones were noted as 4 minutes."""
    random = np.random.default_rng(0)
    is_long = random.random(300) < 0.65
    x = np.round(60 * random.normal(np.where(is_long, 4.3, 2), 0.3)) / 60
    x[is_long & (random.random(300) < 0.27)] = 4
    fit = hmmcos.fit([x], 3, restarts=8, **{family: True})
    assert spreads(fit.model.channels[0]).min() > 0.1
    assert np.diff(fit.objectives).min() > -1e-8


@pytest.mark.parametrize("family", WITH_A_SPREAD)
@pytest.mark.parametrize("seed", range(4))
def test_no_state_collapses_onto_one_of_a_few_points(family, seed):
    x = np.random.default_rng(seed).normal(3, 0.5, 32)
    fit = hmmcos.fit([x], 3, restarts=8, **{family: True})
    assert spreads(fit.model.channels[0]).min() > 0.04
    assert np.diff(fit.objectives).min() > -1e-8


EXTREMES = [
    NegativeBinomial("x", [0.05, 1e9], [3, 1e-8]),
    NegativeBinomial("x", [4, 1e6], [0, 30]),
    Gamma("x", [1e-20, 1e20], [5e-20, 1e17], [0.4, 0]),
    Gamma("x", [1.7e9, 1.7e9 + 9], [1, 2]),
    VonMises("x", [3.14, -3.1], [1e6, 500]),
    VonMises("x", [0, 6.2], [0, 30]),
]


@pytest.mark.parametrize("channel", EXTREMES)
def test_counting_gives_the_likeliest_parameters(channel):
    _, x, z = drawn_from(channel)
    fitted = hmmcos.fit([x], [z], pseudocount=0, folds=0, **{channel.family: True}).model.channels[0]
    rivals = [channel]
    for key, values in fitted.parameters.items():
        for step in (-1e-3, 1e-3):
            rivals.append(fitted.replace(**{key: values * (1 + step)}))
    best, *others = (np.bincount(z, each.log_likelihoods(x)[np.arange(len(x)), z]) for each in (fitted, *rivals))
    assert (best >= np.max(others, axis=0) - 1e-7).all()


@pytest.mark.parametrize("channel", EXTREMES)
def test_the_search_reaches_the_optimum_at_extreme_parameters(channel):
    hmm, x, _ = drawn_from(channel, length=500)
    fit = hmmcos.fit([x], 2, restarts=8, **{channel.family: True})
    from_the_truth = hmmcos.baum_welch(hmm, [x], pseudocount=0.01)
    assert fit.log_likelihood > from_the_truth.log_likelihood - 0.1
    assert np.diff([*fit.objectives, np.inf]).min() > -1e-5
    assert np.diff(from_the_truth.objectives).min() > -1e-5


@pytest.mark.parametrize("pseudocount", [0, 0.01])
@pytest.mark.parametrize("x", [[0] * 30, [3] * 30, [0] * 29 + [5], [1, 2] * 14 + [6, np.nan]], ids=str)
@pytest.mark.parametrize("family", ["negative_binomial", "gamma", "von_mises"])
def test_degenerate_columns_do_not_collapse(family, x, pseudocount):
    for states in (2, [np.arange(30) // 29], [np.arange(30) // 28]):
        options = {"restarts": 4} if states == 2 else {}
        fit = hmmcos.fit([np.array(x, float)], states, pseudocount=pseudocount, **options, **{family: True})
        assert -100 < fit.log_likelihood < 30


@pytest.mark.parametrize("pseudocount", [0, 0.01])
def test_the_pseudocount_keeps_a_zero_amount_possible(pseudocount):
    fit = hmmcos.fit([np.arange(1.0, 101)], 1, gamma=True, pseudocount=pseudocount)
    assert np.exp(hmmcos.log_likelihood(fit.model, [0.0])) == pytest.approx(pseudocount / (100 + 2 * pseudocount))


@pytest.mark.parametrize(("least", "parameters"), [(1, 2), (0, 3)])
def test_the_chance_of_zero_is_a_free_parameter_if_there_are_zeros(least, parameters):
    fit = hmmcos.fit([np.arange(least, 100.0)], 1, gamma=True)
    assert fit.aic == pytest.approx(2 * parameters - 2 * fit.log_likelihood)


def test_the_pseudocount_keeps_a_count_possible_in_a_state_of_zeros():
    x, z = np.repeat([0, 10**6], 300), np.repeat([0, 1], 300)
    means = hmmcos.fit([x], [z], negative_binomial=True, folds=0).model.channels[0].mean
    assert means == pytest.approx([0, 10**6], rel=1e-6, abs=1e-4)
    assert means[0] > 0


def test_angles_may_be_measured_from_0_or_from_minus_pi():
    _, x, _ = drawn_from(VonMises("x", [3.1, 0], [4, 1]))
    signed, positive = (hmmcos.fit([each], 2, restarts=4, von_mises=True) for each in (x, x % (2 * np.pi)))
    assert signed.log_likelihood == pytest.approx(positive.log_likelihood, abs=1e-4)
