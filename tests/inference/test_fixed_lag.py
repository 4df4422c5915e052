import tracemalloc

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, ImpossibleSequenceError, InputError
from hmmcos.inference import forward_backward
from tests import oracles
from tests.oracles import CASINO


def by_smoothing_each_prefix(hmm, x, lag):
    rows = []
    for t in range(len(x)):
        alpha, beta, total = oracles.log_forward_backward(hmm, x[: t + lag + 1])
        rows.append(np.exp(alpha[t] + beta[t] - total))
    return np.array(rows)


@pytest.mark.parametrize("seed", range(24))
def test_lagged_posteriors_agree_with_brute_force(seed):
    hmm, lag = oracles.coarse_model(seed), seed % 6
    x = hmmcos.sample(hmm, length=5).symbols[0]
    expected = np.array([oracles.posteriors(hmm, x[: t + lag + 1])[t] for t in range(5)])
    assert hmmcos.posterior(hmm, x, lag=lag) == pytest.approx(expected, abs=1e-12)
    decoding = hmmcos.decode(hmm, [x], lag=lag)
    assert decoding.path.tolist() == expected.round(10).argmax(axis=1).tolist()
    assert decoding.expected_accuracy[0] == pytest.approx(expected.max(axis=1).mean())


@pytest.mark.parametrize("lag", [0, 1, 4])
@pytest.mark.parametrize("n", [2, 11, 70])
def test_any_number_of_states_across_windows(n, lag, tiny_windows):
    hmm = oracles.sparse_model(n, n) if n == 70 else oracles.dense_model(n, n, 3, stay=0.7)
    sequences = [hmmcos.sample(hmm, length=length, seed=length).symbols[0] for length in (1, 3, 40, 16, 15, 2)]
    expected = np.vstack([by_smoothing_each_prefix(hmm, x, lag) for x in sequences])
    np.testing.assert_allclose(hmmcos.decode(hmm, sequences, lag=lag).posteriors, expected, atol=1e-11)


@pytest.mark.parametrize("lag", [0, 3, 50])
def test_a_state_that_sinks_matters_for_a_while_and_sinks_again(lag, tiny_windows):
    hmm, x = HMM([0.5, 0.5], np.eye(2), [[1, 1e-20], [1e-20, 1]]), np.repeat([0, 1, 0], [30, 70, 100])
    expected = by_smoothing_each_prefix(hmm, x, lag)
    assert expected[:, 1].max() == pytest.approx(1)
    np.testing.assert_allclose(hmmcos.posterior(hmm, x, lag=lag), expected, atol=1e-9)


def test_a_long_lag_is_full_smoothing():
    x = hmmcos.sample(CASINO, length=20_000).symbols[0]
    assert np.array_equal(hmmcos.posterior(CASINO, x, lag=10**9), hmmcos.posterior(CASINO, x))
    np.testing.assert_allclose(hmmcos.posterior(CASINO, x, lag=15_000), hmmcos.posterior(CASINO, x), atol=1e-12)


@pytest.mark.parametrize(("lag", "accuracy"), [(0, 0.77365), (1, 0.7915), (2, 0.80256), (5, 0.81501), (20, 0.81843)])
def test_the_casino_agrees_with_a_plain_simulation(lag, accuracy):
    assert hmmcos.simulate(CASINO, 20_000, 300, lag=lag).accuracy == pytest.approx(accuracy, abs=0.0012)


def test_memory_does_not_grow_with_the_length():
    def peak(length):
        decoding = hmmcos.decode(CASINO, [np.zeros(length, int)], lag=5)
        tracemalloc.start()
        assert sum(len(table) for _, table in decoding.posterior_windows()) == length
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(2_000_000) < 1.2 * peak(200_000)


def test_refusals():
    with pytest.raises(InputError, match="lag goes with the posterior decoder"):
        hmmcos.decode(CASINO, [[0]], "viterbi", lag=1)
    with pytest.raises(InputError, match="lag must be between 0"):
        hmmcos.posterior(CASINO, [0], lag=-1)
    with pytest.raises(ImpossibleSequenceError, match="position 3"):
        hmmcos.posterior(HMM([1, 0], np.eye(2), np.eye(2)), [0, 0, 1, 1], lag=0)


def test_a_long_lag_on_a_chain_that_never_forgets():
    hmm, lag = HMM([0.5, 0.5], np.eye(2), [[0.501, 0.499], [0.499, 0.501]]), 100_000
    x = np.random.default_rng(0).integers(2, size=200_000)
    log_odds = np.cumsum(1 - 2 * x)[np.minimum(np.arange(len(x)) + lag, len(x) - 1)] * np.log(0.501 / 0.499)
    np.testing.assert_allclose(hmmcos.posterior(hmm, x, lag=lag)[:, 0], 1 / (1 + np.exp(-log_odds)), atol=1e-9)


@pytest.mark.parametrize("lag", [3, 6, 13])
@pytest.mark.parametrize("hmm", [oracles.sparse_model(70, 70), oracles.dense_model(3, 3, 3, stay=0.9)])
def test_doubling_the_lag(hmm, lag, monkeypatch):
    monkeypatch.setattr(forward_backward, "SINGLE_STEPS", 1)
    sequences = [hmmcos.sample(hmm, length=length, seed=length).symbols[0] for length in (1, 20, 4)]
    expected = np.vstack([by_smoothing_each_prefix(hmm, x, lag) for x in sequences])
    np.testing.assert_allclose(hmmcos.decode(hmm, sequences, lag=lag).posteriors, expected, atol=1e-11)


def test_a_long_lag_on_many_states_that_never_forget_is_refused(monkeypatch):
    monkeypatch.setattr(forward_backward, "SINGLE_STEPS", 5)
    hmm = HMM(np.full(50, 0.02), np.eye(50), [[0.5 + i / 1e5, 0.5 - i / 1e5] for i in range(50)])
    with pytest.raises(InputError, match="slow to forget, the lag must be between 0 and 10,000"):
        hmmcos.posterior(hmm, np.arange(20_000) % 2, lag=15_000)
