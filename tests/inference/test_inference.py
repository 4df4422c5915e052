import math

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, ImpossibleSequenceError, InputError
from hmmcos.accuracy import trials
from hmmcos.inference import viterbi
from hmmcos.inference.decoders import DECODERS
from hmmcos.inference.layout import tables_for
from hmmcos.inference.sampling import Sampler
from hmmcos.inference.viterbi import LaneDecoder
from tests import oracles
from tests.oracles import M
from tests.reference import CASINO_PATH, CASINO_ROLLS

SINKING = HMM([0.5, 0.5], np.eye(2), [[0.8, 0.2], [0.2, 0.8]])


@pytest.mark.parametrize("seed", range(150))
def test_every_algorithm_agrees_with_brute_force(seed):
    hmm, random = oracles.coarse_model(seed), np.random.default_rng(seed)
    observed = [
        None if random.random() < 0.15 else int(k) for k in random.integers(len(hmm.symbols), size=seed % 5 + 1)
    ]
    x = np.ma.masked_equal([-1 if k is None else k for k in observed], -1)
    paths = oracles.joint(hmm, observed)
    if not any(paths.values()):
        first = next(t for t in range(1, 7) if not any(oracles.joint(hmm, observed[:t]).values()))
        assert hmmcos.score(hmm, [x]).impossible_at.tolist() == [first]
        assert hmmcos.log_likelihood(hmm, x) == -math.inf
        for function in (hmmcos.viterbi, hmmcos.posterior):
            with pytest.raises(ImpossibleSequenceError, match=f"position {first}"):
                function(hmm, x)
        return
    best, posteriors = oracles.best_path(hmm, observed), oracles.posteriors(hmm, observed)
    found = hmmcos.viterbi(hmm, x)
    assert tuple(found.path) == best
    assert found.log_probability == pytest.approx(math.log(paths[best]), abs=1e-12)
    assert hmmcos.log_likelihood(hmm, x) == pytest.approx(math.log(sum(paths.values())), abs=1e-12)
    assert hmmcos.posterior(hmm, x) == pytest.approx(posteriors, abs=1e-12)
    product = np.exp(hmmcos.forward(hmm, x) + hmmcos.backward(hmm, x))
    assert product == pytest.approx(posteriors * sum(paths.values()), abs=1e-12)
    assert hmmcos.decode(hmm, [x]).expected_accuracy[0] == pytest.approx(posteriors[range(len(x)), best].mean())
    assert hmmcos.decode(hmm, [x], "posterior").path.tolist() == posteriors.round(10).argmax(axis=1).tolist()


@pytest.mark.parametrize("n", [1, 2, 3, 5, 11, 17, 33, 70, 300])
@pytest.mark.parametrize("kind", ["dense", "ties", "banded", "sparse", "sparse ties"])
def test_any_number_of_states_across_windows(n, kind, tiny_windows):
    hmm = oracles.coarse_model(n, n, 3) if kind == "ties" else oracles.dense_model(n, n, 4, stay=0.5)
    if "sparse" in kind:
        hmm = oracles.sparse_model(n, n, min(n, 3), ties="ties" in kind)
        assert (tables_for(hmm).transitions.scores.edges is not None) == (n > 32)
    if kind == "banded":
        band = np.triu(np.tril(hmm.transition, 12), -9)
        hmm = hmm.replace(transition=band / band.sum(axis=1, keepdims=True))
    sequences = [hmmcos.sample(hmm, length=length, seed=length).symbols[0] for length in (1, 3, 2, 80, 7, 8, 13)]
    decoding, scores = hmmcos.decode(hmm, sequences), hmmcos.score(hmm, sequences)
    tables = np.split(decoding.posteriors, np.cumsum([len(x) for x in sequences]))
    for s, x in enumerate(sequences):
        alpha, beta, total = oracles.log_forward_backward(hmm, x)
        path, posterior = oracles.plain_viterbi(hmm, x), np.exp(alpha + beta - total)
        assert decoding.paths[s].tolist() == path
        assert decoding.log_probability[s] == pytest.approx(np.log(oracles.factors(hmm, path, x)).sum())
        assert decoding.expected_accuracy[s] == pytest.approx(posterior[range(len(x)), path].mean())
        assert scores.log_likelihood[s] == pytest.approx(total, abs=1e-10)
        np.testing.assert_allclose(tables[s], posterior, atol=1e-11)


@pytest.mark.parametrize("n", [64, 100, 200, 290])
@pytest.mark.parametrize("stay", [0, 1, 5000])
@pytest.mark.parametrize("weights", [(1,), (1, 2), (0, 1, 2, 4), (1, 1, 1, 8)])
def test_skipping_sources_keeps_the_path_and_the_tie_rule(n, stay, weights):
    random = np.random.default_rng(n + stay)
    moves = random.permuted(np.tile(np.resize(weights, n), (n, 1)), axis=1)
    np.fill_diagonal(moves, stay)
    shares = random.permuted(np.tile([0, 1, 1, 2, 2, 8, 16], (n, 1)), axis=1)
    hmm = HMM("uniform", moves / moves.sum(axis=1, keepdims=True), shares / 30)
    assert tables_for(hmm).transitions.bounds is not None
    x = hmmcos.sample(hmm, length=100).symbols[0]
    assert hmmcos.viterbi(hmm, x).path.tolist() == oracles.plain_viterbi(hmm, x)


@pytest.mark.parametrize("seed", range(30))
def test_both_viterbi_kernels_give_identical_paths(seed):
    hmm, length = oracles.coarse_model(seed, n=seed % 7 + 1), (1, 2, 200)[seed % 3]
    sampler = Sampler(hmm, seed)
    states, symbols = sampler.in_lanes(5, np.array([0, length]), 32)
    same_states, data = sampler.sequences(5, np.arange(33) * length)
    assert states.T.ravel().tolist() == same_states.tolist()
    one_by_one = np.concatenate([hmmcos.viterbi(hmm, x).path for x in data.observations.reshape(32, -1)])
    assert np.array_equal(LaneDecoder(hmm, length).paths(symbols, np.array([0, length])).T.ravel(), one_by_one)


@pytest.mark.parametrize("decoder", DECODERS)
def test_decoder_contract(decoder):
    noiseless = HMM("uniform", oracles.dense_model(0, 3, 3).transition, np.eye(3))
    drawn = hmmcos.sample(noiseless, count=4, length=9)
    assert np.array_equal(hmmcos.decode(noiseless, drawn.symbols, decoder).paths, drawn.states)
    assert hmmcos.decode(HMM(emission=np.full((3, 2), 0.5)), [[0, 1]], decoder).path.tolist() == [0, 0]
    with pytest.raises(ImpossibleSequenceError, match=r"sequence 2 .* position 3"):
        hmmcos.decode(HMM([1, 0], np.eye(2), np.eye(2)), [[0], [0, 0, 1]], decoder)


@pytest.mark.parametrize("counts", [(800, 1500, 0), (800, 3000, 800), (340, 345, 0), (1500, 800, 0)])
@pytest.mark.parametrize("small", [False, True])
def test_a_state_that_sinks_and_returns_is_not_lost(counts, small, request):
    if small:
        request.getfixturevalue("tiny_windows")
    x = np.repeat([0, 1, 0], counts)
    a, b = counts[0] + counts[2], counts[1]
    each = math.log(0.5) + np.array([a * math.log(0.8) + b * math.log(0.2), a * math.log(0.2) + b * math.log(0.8)])
    total = np.logaddexp(*each)
    assert hmmcos.log_likelihood(SINKING, x) == pytest.approx(total, abs=1e-9)
    np.testing.assert_allclose(hmmcos.posterior(SINKING, x), np.tile(np.exp(each - total), (len(x), 1)), atol=1e-9)
    fitted = hmmcos.baum_welch(SINKING, [x], iterations=1, pseudocount=0).model
    assert fitted.emission[each.argmax()] == pytest.approx([a / (a + b), b / (a + b)])


@pytest.mark.parametrize("seed", range(40))
def test_probabilities_down_to_1e_300(seed, tiny_windows):
    random = np.random.default_rng(seed)

    def rows(count, size):
        weights = 10.0 ** -random.choice([0, 1, 30, 90, 150, 300, np.inf], (count, size))
        weights[range(count), random.integers(size, size=count)] = 1
        return weights / weights.sum(axis=1, keepdims=True)

    hmm, x = HMM(rows(1, 4)[0], rows(4, 4), rows(4, 3)), random.integers(3, size=30)
    alpha, beta, total = oracles.log_forward_backward(hmm, x)
    assert hmmcos.log_likelihood(hmm, x) == pytest.approx(total, abs=1e-8)
    if total > -np.inf:
        np.testing.assert_allclose(hmmcos.posterior(hmm, x), np.exp(alpha + beta - total), atol=1e-9)
        assert hmmcos.viterbi(hmm, x).path.tolist() == oracles.plain_viterbi(hmm, x)
    else:
        assert hmmcos.score(hmm, [x]).impossible_at[0] == np.isinf(alpha).all(axis=1).argmax() + 1


def test_impossible_far_into_a_long_sequence(tiny_windows):
    hmm = HMM([1, 0], np.eye(2), np.eye(2))
    sequences = [np.arange(30) == position for position in range(30)]
    assert hmmcos.score(hmm, sequences).impossible_at.tolist() == list(range(1, 31))


def test_known_figures_of_the_two_state_model():
    assert hmmcos.score(M, [0, 0, 1, 1, 0, 1], lengths=[3, 1, 2]).log_likelihood.sum() == pytest.approx(-4.696036)
    assert math.exp(hmmcos.log_likelihood(M, hmmcos.encode(M, "a?b"))) == pytest.approx(0.1935)
    best = hmmcos.viterbi(M, np.ones(5000, int))
    assert best.path.all()
    assert best.log_probability == pytest.approx(-2899.562480, abs=1e-6)


def test_textbook_examples():
    chain = [0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]]
    fever = hmmcos.viterbi(HMM(*chain, [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]), [0, 1, 2])
    assert (fever.path.tolist(), fever.log_probability) == ([0, 0, 1], pytest.approx(math.log(0.01512), abs=1e-12))
    rings = hmmcos.viterbi(HMM(*chain, [[0.1, 0.4, 0.5], [0.7, 0.2, 0.1]]), [0, 1, 0, 2])
    assert (rings.path.tolist(), rings.log_probability) == ([1, 1, 1, 0], pytest.approx(-5.8702, abs=1e-4))
    umbrella, days = HMM("uniform", [[0.7, 0.3], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]]), [0, 0, 1, 0, 0]
    assert hmmcos.log_likelihood(umbrella, days) == pytest.approx(-3.3725, abs=1e-4)
    assert hmmcos.posterior(umbrella, days)[:, 0] == pytest.approx([0.8673, 0.8204, 0.3075, 0.8204, 0.8673], abs=1e-4)
    path = hmmcos.viterbi(oracles.CASINO, [int(roll) - 1 for roll in CASINO_ROLLS]).path
    assert "".join("FL"[state] for state in path) == CASINO_PATH


def test_a_decoding_does_not_follow_its_input():
    x = np.array([0, 0, 0])
    decoding = hmmcos.decode(M, [x])
    x[:] = 10**9
    assert decoding.log_probability[0] == pytest.approx(math.log(0.5 * 0.8**3 * 0.9**2))


def test_ties_stay_exact_after_millions_of_nats():
    """Each reading costs 690 nats, and the last two favour state 1 by a few units of the grid."""
    hmm = HMM(emission=[[1, 1e-300, 1e-300], [1, 1e-300, 1e-300 * (1 + 1e-9)]])
    x = np.repeat([1, 2], [30_000, 2]).astype(np.int32)
    expected = [0] * 30_000 + [1, 1]
    assert hmmcos.viterbi(hmm, x).path.tolist() == expected
    assert (
        LaneDecoder(hmm, len(x)).paths(np.tile(x[:, None, None], 32), np.array([0, len(x)]))[:, 7].tolist() == expected
    )


def test_one_state_or_one_symbol():
    assert hmmcos.log_likelihood(HMM(emission=[[0.25, 0.75]]), [0, 1]) == pytest.approx(math.log(0.1875))
    blind = M.replace(emission=[[1], [1]], symbols=None)
    assert hmmcos.posterior(blind, [0, 0]) == pytest.approx(np.array([[0.5, 0.5], [0.55, 0.45]]))


@pytest.mark.parametrize(
    "lengths", [[2, 2], [2, 4], [6, -1], [0, 5], [2.0, 3.0], [[2, 3]], [], [2**63 - 1, 2**63 - 1, 7]]
)
def test_lengths_must_cut_up_the_sequence(lengths):
    for function in (hmmcos.decode, hmmcos.score, hmmcos.baum_welch):
        with pytest.raises(InputError, match="lengths must be positive"):
            function(M, [0, 1, 0, 1, 0], lengths=lengths)


@pytest.mark.parametrize("states", [[[0, 1], [0]], [[0], [0, 1, 1]], [[0, 1, 0]]])
def test_true_states_must_match_their_sequences(states):
    with pytest.raises(InputError, match="as many states"):
        hmmcos.evaluate(M, [[0, 1], [1, 1]], states)
    with pytest.raises(InputError, match="as many states"):
        hmmcos.fit([[0, 1], [1, 1]], states)


@pytest.mark.parametrize("n", [40, 130])
def test_sparse_models_count_and_trace_like_dense_ones(n, tiny_windows):
    hmm = oracles.sparse_model(n, n)
    x = hmmcos.sample(hmm, length=30).symbols[0]
    alpha, beta, total = oracles.log_forward_backward(hmm, x)
    counts = hmm.transition * np.exp(alpha[:-1, :, None] + (np.log(hmm.emission.T[x]) + beta)[1:, None, :] - total).sum(
        axis=0
    )
    visited = counts.any(axis=1)
    fitted = hmmcos.baum_welch(hmm, [x], iterations=1, pseudocount=0).model
    np.testing.assert_allclose(
        fitted.transition[visited], (counts / counts.sum(axis=1, keepdims=True).clip(1e-300))[visited], atol=1e-10
    )
    assert viterbi.trellis(hmm, x[:, None]).scores[-1].max() == pytest.approx(hmmcos.viterbi(hmm, x).log_probability)


def test_threads_give_the_same_bytes_and_the_right_sequence(monkeypatch):
    hmm = oracles.dense_model(0, 3, 3, stay=0.5)
    lengths = np.random.default_rng(0).integers(1, 40, 200)
    x = hmmcos.sample(hmm, length=int(lengths.sum())).symbols[0]

    def figures(jobs):
        decoding = hmmcos.decode(hmm, x, lengths=lengths, jobs=jobs)
        fitted = hmmcos.baum_welch(hmm, x, 2, lengths=lengths, jobs=jobs).model
        lazy = decoding.log_probability, decoding.expected_accuracy, decoding.posteriors
        scores = hmmcos.score(hmm, x, lengths=lengths, jobs=jobs).log_likelihood
        return np.concatenate([decoding.path, *lazy, scores, fitted.transition, fitted.emission], axis=None)

    in_one_part = figures(1)
    monkeypatch.setattr("hmmcos.costs.steps_worth_a_thread", lambda hmm: 100)
    assert figures(1).tobytes() == figures(3).tobytes()
    assert figures(3) == pytest.approx(in_one_part)
    with pytest.raises(ImpossibleSequenceError, match=r"sequence 151 .* position 2"):
        hmmcos.decode(HMM([1, 0], np.eye(2), np.eye(2)), [[0] * 9] * 150 + [[0, 1]] * 50, jobs=3)


@pytest.mark.parametrize("seed", range(10))
def test_log_likelihoods_from_an_outside_model(seed, tiny_windows):
    hmm, random = oracles.coarse_model(seed), np.random.default_rng(seed)
    x, offsets = hmmcos.sample(hmm, length=20).symbols[0], random.normal(0, 1e4, (20, 1))
    with np.errstate(divide="ignore"):
        logs = np.log(hmm.emission.T[x]) + offsets
    alpha, beta, total = oracles.log_forward_backward(hmm, x)
    assert hmmcos.log_likelihood(hmm, log_likelihoods=logs) == pytest.approx(total + offsets.sum(), abs=1e-8)
    assert hmmcos.posterior(hmm, log_likelihoods=logs) == pytest.approx(np.exp(alpha + beta - total), abs=1e-9)
    best = np.log(oracles.factors(hmm, oracles.plain_viterbi(hmm, x), x)).sum() + offsets.sum()
    assert hmmcos.viterbi(hmm, log_likelihoods=logs).log_probability == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize(
    ("logs", "cause"),
    [
        ([[0, 0], [0, np.nan]], "state 'Y' holds nan at position 2"),
        ([[np.inf, 0]], "state 'X' holds inf at position 1"),
        ([[0, 0, 0]], "must hold 2 log-likelihood"),
        ([["a", "b"]], "must all be numbers"),
        ([[0, 0], [-np.inf, -np.inf]], "impossible under the model at position 2"),
        (None, "either a sequence or"),
    ],
)
def test_bad_log_likelihoods_are_refused_with_their_place(logs, cause):
    for function in (hmmcos.viterbi, hmmcos.posterior):
        with pytest.raises(InputError, match=cause):
            function(M, log_likelihoods=logs)


def test_posterior_windows_come_in_order(tiny_windows):
    decoding = hmmcos.decode(M, hmmcos.sample(M, count=3, length=30).symbols)
    rows = [table[:, :2].copy() for _, table in decoding.posterior_windows()]
    assert len(rows) > 3
    assert np.array_equal(np.concatenate(rows), decoding.posteriors)


@pytest.mark.parametrize("kind", ["dense", "sparse", "cycle"])
def test_large_chains_have_the_visits_and_about_the_episodes_of_the_plain_sums(kind, monkeypatch):
    hmm = oracles.dense_model(0, 60, 2, stay=0.8) if kind == "dense" else oracles.sparse_model(0, 120, 2)
    if kind == "cycle":
        hmm = hmm.replace(initial=np.eye(120)[0], transition=np.kron(np.eye(40), np.roll(np.eye(3), 1, axis=1)))
    exact = trials.occupancy(hmm, 900), trials.episodes(hmm, 900)[1]
    monkeypatch.setattr("hmmcos.model.chains.MANY_STATES", 10)
    assert trials.occupancy(hmm.replace(), 900) == pytest.approx(exact[0], abs=1e-12)
    assert 0.7 < trials.episodes(hmm.replace(), 900)[1].sum() / exact[1].sum() < 3


@pytest.mark.parametrize("seed", range(24))
def test_a_long_sequence_has_the_same_path_in_pieces(seed, monkeypatch):
    """Short margins, so that pieces often fail to join."""
    for name, value in (("SHORTEST_PIECE", 70), ("LONGEST_PIECE", 100), ("SHORTEST_MARGIN", (65, 12, 3)[seed % 3])):
        monkeypatch.setattr(viterbi, name, value)
    hmm = oracles.coarse_model(seed) if seed % 2 else oracles.dense_model(seed, seed // 4 + 2, 5, stay=0.4)
    x = hmmcos.sample(hmm, length=2500 + 175 * seed).symbols[0]
    joined = viterbi.decode_in_pieces(hmm, x[:, None], np.empty(len(x), np.uint16))
    assert seed % 2 or seed % 3 or joined
    assert hmmcos.viterbi(hmm, x).path.tolist() == oracles.plain_viterbi(hmm, x)


def test_pieces_do_not_join_where_the_start_is_never_forgotten():
    x = np.repeat([0, 1], [60_000, 50_000])
    assert not hmmcos.viterbi(SINKING, x).path.any()
    with pytest.raises(ImpossibleSequenceError, match="position 60001"):
        hmmcos.viterbi(HMM("uniform", np.eye(2), np.eye(2)), x)
