"""Models that end, against the enumeration of all paths and against published figures."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM
from hmmcos.data.sequences import LogLikelihoods, as_patterns, join
from hmmcos.errors import ImpossibleSequenceError
from hmmcos.inference import decoders, forward_backward, viterbi, windows
from hmmcos.inference.decoders import POSTERIOR, VITERBI, Posterior
from hmmcos.inference.decoding import decode_data, posterior_table
from hmmcos.inference.forward_backward import scores
from hmmcos.inference.sampling import Sampler
from hmmcos.learning import em, folds, search


def random_model(random, n=3, zeros=0.3):
    """It has zeros anywhere, and now and then a state that always stops."""
    moves = random.random((n, n + 1)) * (random.random((n, n + 1)) > zeros)
    moves[random.integers(n), n] += 0.2
    moves[~moves.any(axis=1) | (random.random(n) < zeros / 2)] = np.eye(n + 1)[n]
    moves /= moves.sum(axis=1, keepdims=True)
    return HMM(random.dirichlet(np.ones(n)), moves[:, :n], random.dirichlet(np.ones(3), n), final=moves[:, n])


def enumerated(hmm, symbols, stops=True):
    """Every path, and its probability together with the symbols."""
    paths = np.array(list(itertools.product(range(len(hmm.states)), repeat=len(symbols))))
    chances = hmm.initial[paths[:, 0]] * hmm.transition[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    chances *= hmm.emission[paths, symbols].prod(axis=1)
    return paths, chances * hmm.final[paths[:, -1]] if stops else chances


def marginal(hmm, symbols, stops, t):
    paths, chances = enumerated(hmm, symbols, stops)
    return np.bincount(paths[:, t], chances, len(hmm.states)) / chances.sum()


def as_data(parts, ends):
    return replace(join([part[:, None].astype(np.int32) for part in parts]), ends=np.array(ends))


@pytest.fixture(params=["whole", "tiny windows", "log space"])
def route(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(windows, "WINDOW_CELLS", 1)
        monkeypatch.setattr(windows, "FEWEST_STEPS", 3)
        monkeypatch.setattr(forward_backward, "UNCUT_CELLS", 0)
    if request.param == "log space":
        monkeypatch.setattr(forward_backward.ScaledPasses, "forward", lambda _, w, __: w.offsets[1:] * np.nan)


@pytest.mark.parametrize("seed", range(10))
def test_one_forward_pass_gives_the_paths_of_smoothing_and_of_filtering(seed, route):
    hmm = random_model(np.random.default_rng(seed))
    _, data = Sampler(hmm, seed).sequences(0, np.arange(21) * 12)
    smoothed, filtered = decoders.smoothed_and_filtered(hmm, data)
    assert smoothed.tolist() == decoders.Posterior().paths(hmm, data).tolist()
    assert filtered.tolist() == decoders.Posterior(lag=0).paths(hmm, data).tolist()


@pytest.mark.parametrize("seed", range(25))
def test_all_algorithms_agree_with_enumeration(seed, route):
    random = np.random.default_rng(seed)
    hmm, parts = random_model(random), [random.integers(3, size=length) for length in (1, 7, 2, 1, 5, 3)]
    ends = random.random(len(parts)) < 0.7
    chances = [enumerated(hmm, part, stops)[1] for part, stops in zip(parts, ends, strict=True)]
    found = scores(hmm, as_data(parts, ends))
    np.testing.assert_allclose(np.exp(found.log_likelihood), [each.sum() for each in chances], rtol=1e-11)
    for part, stops, at in zip(parts, ends, found.impossible_at, strict=True):
        possible = [enumerated(hmm, part[: t + 1], stops and t + 1 == len(part))[1].any() for t in range(len(part))]
        assert at == (0 if all(possible) else possible.index(False) + 1)

    kept = np.flatnonzero(found.impossible_at == 0)
    if len(kept) < len(parts):
        for decoder in (VITERBI, POSTERIOR):
            with pytest.raises(ImpossibleSequenceError):
                decode_data(hmm, as_data(parts, ends), decoder)
    data = as_data(parts, ends).take(kept)
    best = decode_data(hmm, data, VITERBI).log_probability
    np.testing.assert_allclose(np.exp(best), [chances[s].max() for s in kept])
    for lag in (0, 1, 3, 99):
        expected = [
            marginal(hmm, parts[s][: t + lag + 1], ends[s] and t + lag + 1 >= len(parts[s]), t)
            for s in kept
            for t in range(len(parts[s]))
        ]
        decoder = POSTERIOR if lag == 99 else Posterior(lag)
        np.testing.assert_allclose(posterior_table(hmm, data, decoder), expected, atol=1e-11)


@pytest.mark.parametrize("seed", range(20))
def test_tables_and_given_log_likelihoods(seed):
    random = np.random.default_rng(seed)
    hmm, symbols = random_model(random), random.integers(3, size=4)
    chances, given = enumerated(hmm, symbols)[1], np.log(hmm.emission.T[symbols])
    alpha, beta = np.exp(hmmcos.forward(hmm, symbols)), hmm.final
    for t in reversed(range(4)):
        np.testing.assert_allclose(np.exp(hmmcos.backward(hmm, symbols))[t], beta)
        assert alpha[t] @ beta == pytest.approx(chances.sum())
        beta = hmm.transition @ (hmm.emission[:, symbols[t]] * beta)
    assert np.exp(hmmcos.log_likelihood(hmm, log_likelihoods=given)) == pytest.approx(chances.sum())
    last_scores = viterbi.trellis(hmm, symbols[:, None].astype(np.int32)).scores[-1]
    np.testing.assert_allclose(np.exp(last_scores), chances.reshape(-1, 3).max(axis=0))
    if chances.any():
        assert np.exp(hmmcos.viterbi(hmm, log_likelihoods=given).log_probability) == pytest.approx(chances.max())


def test_only_a_very_unlikely_state_can_stop():
    hmm = HMM([0.5, 0.5], [[1, 0], [0, 1 - 1e-200]], [[1], [1]], final=[0, 1e-200])
    given = np.array([[0, -1.0], [0, -2000]])
    assert hmmcos.log_likelihood(hmm, log_likelihoods=given) == pytest.approx(np.log(0.5e-200) - 2001)
    np.testing.assert_allclose(hmmcos.posterior(hmm, log_likelihoods=given), [[0, 1], [0, 1]])


def test_lanes_and_pieces_give_the_general_path():
    random = np.random.default_rng(0)
    hmm = HMM("uniform", [[0.7, 0.3], [0.3, 0.7]], [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]], final=[0, 0.01])

    def general(data):
        given = LogLikelihoods(np.log(hmm.emission.T[data.observations[:, 0]]), data.offsets, ends=data.ends)
        return viterbi.viterbi_paths(hmm, given)

    many = as_data([random.integers(3, size=random.integers(18, 21)) for _ in range(128)], random.random(128) < 0.5)
    np.testing.assert_array_equal(viterbi.paths_in_lanes(hmm, many), general(many))
    for stops in (False, True):
        long, path = as_data([np.append(random.integers(3, size=20_000), [0] * 5)], [stops]), np.empty(20_005, "u2")
        assert viterbi.decode_in_pieces(hmm, long.observations, path, stops)
        assert path[-1] == stops
        np.testing.assert_array_equal(path, general(long))


def test_a_sparse_model_and_patterns():
    random, n = np.random.default_rng(0), 200
    transition = sum(np.eye(n)[random.permutation(n)] for _ in range(2)) / 2
    channels = [hmmcos.Channel(name, random.dirichlet(np.ones(2), n)) for name in "ab"]
    hmm = HMM("uniform", transition, channels=channels, final=random.random(n) * (np.arange(n) % 3 == 0))
    symbols = random.integers(2, size=(100, 2)).astype(np.int32)
    evidence = channels[0].emission.T[symbols[:, 0]] * channels[1].emission.T[symbols[:, 1]]
    total = best = hmm.initial * evidence[0]
    for row in evidence[1:]:
        total, best = total @ hmm.transition * row, (best[:, None] * hmm.transition).max(axis=0) * row
    for data in (join([symbols]), as_patterns(join([symbols]))):
        assert scores(hmm, data).log_likelihood == pytest.approx(np.log(total @ hmm.final))
        assert decode_data(hmm, data, VITERBI).log_probability == pytest.approx(np.log((best * hmm.final).max()))


def test_published_figures():
    eisner = HMM("uniform", [[0.8, 0.1], [0.1, 0.8]], [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], final=[0.1, 0.1])
    cones = np.array(list("233232322313311121113121112332322"), int) - 1
    assert hmmcos.log_likelihood(eisner, cones) == pytest.approx(-41.537818, abs=1e-6)

    emission = [[0.25] * 4, [0.05, 0, 0.95, 0], [0.4, 0.1, 0.1, 0.4]]
    eddy = HMM([1, 0, 0], [[0.9, 0.1, 0], [0, 0, 1], [0, 0, 0.9]], emission, final=[0, 0, 0.1], symbols=list("ACGT"))
    bases = ["ACGT".index(base) for base in "CTTCATGTGAAAGCAGACGTAAGTCA"]
    best = hmmcos.viterbi(eddy, bases)
    assert hmmcos.log_likelihood(eddy, bases) == pytest.approx(-40.447426, abs=1e-6)
    assert best.log_probability == pytest.approx(-41.219678, abs=1e-6)
    assert best.path.tolist() == [0] * 18 + [1] + [2] * 7

    fever = HMM([0.6, 0.4], [[0.69, 0.3], [0.4, 0.59]], [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]], final=[0.01, 0.01])
    assert hmmcos.log_likelihood(fever, [0, 1, 2]) == pytest.approx(-7.939504, abs=1e-6)
    assert hmmcos.viterbi(fever, [0, 1, 2]).path.tolist() == [0, 0, 1]


@pytest.mark.parametrize("seed", range(15))
def test_a_step_of_baum_welch_agrees_with_enumeration(seed, route):
    random = np.random.default_rng(seed)
    hmm, parts, ends = random_model(random), [], []
    initial, moves, emission = np.zeros(3), np.zeros((3, 4)), np.zeros((3, 3))
    for length, stops in zip((1, 6, 2, 4, 3, 1), (True, True, False, True, False, True), strict=True):
        symbols = random.integers(3, size=length)
        paths, chances = enumerated(hmm, symbols, stops)
        if chances.any():
            parts, ends = [*parts, symbols], [*ends, stops]
            for path, weight in zip(paths, chances / chances.sum(), strict=True):
                visited = np.append(path, 3) if stops else path
                initial[path[0]] += weight
                np.add.at(moves, (visited[:-1], visited[1:]), weight)
                np.add.at(emission, (path, symbols), weight)
    data = as_data(parts, ends)
    found = em.EMRun(em.Problem(data, em.priors_for(hmm, data, 0), 1), hmm, accelerated=False).advance().hmm
    for counts, before, after in ((moves, hmm.moves, found.moves), (emission, hmm.emission, found.emission)):
        counts = np.where(counts.any(axis=1, keepdims=True), counts, before)
        np.testing.assert_allclose(after, counts / counts.sum(axis=1, keepdims=True), atol=1e-11)
    np.testing.assert_allclose(found.initial, initial / len(parts), atol=1e-11)


ENDING = HMM([0.8, 0.2], [[0.8, 0.18], [0.1, 0.65]], [[0.9, 0.1, 0], [0, 0.1, 0.9]], final=[0.02, 0.25])


@pytest.fixture(scope="module")
def stopped():
    """States and symbols of sequences from ENDING, drawn without hmmcos."""
    random, paths = np.random.default_rng(0), []
    for _ in range(600):
        path = [random.choice(2, p=ENDING.initial)]
        while path[-1] != 2:
            path.append(random.choice(3, p=ENDING.moves[path[-1]]))
        paths.append(np.array(path[:-1]))
    return paths, [np.where(random.random(len(path)) < 0.1, 1, 2 * path) for path in paths]


def test_counting_gives_the_share_of_steps_that_were_last(stopped):
    paths, symbols = stopped
    found = hmmcos.fit(symbols, paths, final=True, pseudocount=0)
    stops = np.bincount([path[-1] for path in paths])
    np.testing.assert_allclose(found.model.final, stops / np.bincount(np.concatenate(paths)))
    assert found.parameters == hmmcos.fit(symbols, paths, pseudocount=0).parameters + 2
    assert found.held_out.accuracy > 0.95


def test_the_search_and_partial_labels_learn_final(stopped):
    paths, symbols = stopped
    searched = hmmcos.fit(symbols, 2, final=True, restarts=4)
    assert np.diff(searched.objectives).min() > -1e-8
    partial = [np.ma.array(path, mask=np.arange(len(path)) % 3 > 0) for path in paths]
    for found in (searched, hmmcos.fit(symbols, partial, final=True, folds=0)):
        np.testing.assert_allclose(found.model.moves, ENDING.moves, atol=0.03)


def test_final_is_improved_or_frozen_with_the_transitions(stopped):
    start = ENDING.replace(transition="uniform", final=[0.3, 0.3])
    np.testing.assert_allclose(hmmcos.baum_welch(start, stopped[1]).model.final, ENDING.final, atol=0.03)
    np.testing.assert_array_equal(hmmcos.fit(stopped[1], start=start, freeze="transition").model.moves, start.moves)
    with pytest.raises(hmmcos.InputError, match="no `final`"):
        hmmcos.fit(stopped[1], start=start.replace(transition="uniform", final=None), final=True)


def test_folds_and_excerpts_are_no_ends():
    data = as_data([np.zeros(600, int), np.zeros(600, int)], [True, True])
    assert folds._selected(data, np.arange(1200) // 400 != 1).stops.tolist() == [False, True]
    problem = em.Problem(data, em.priors_for(ENDING, data, 0), 1)
    assert search._on_excerpts(problem, np.array([300, 688])).data.stops.tolist() == [True, False, True]
    # Four of the five folds' models see the one end, and the other must do without.
    path = np.arange(500) // 10 % 2
    assert hmmcos.fit([path], [path], final=True, pseudocount=0).held_out.accuracy == 1


def test_a_gap_is_no_end(tmp_path):
    hmm = HMM([1], [[0.75]], [[0.5, 0.5]], final=[0.25], symbols=["A", "C"])
    (tmp_path / "a.fa").write_text(f">a\nAC{'N' * 100}AC\n>b\nAC{'N' * 100}\n>c\nAC\n")
    (tmp_path / "a.csv").write_text("time,symbol\n1,A\n2,C\n1000,A\n1001,C\n")
    goes_on, stops = 0.25 * 0.75, 0.25 * 0.75 * 0.25
    with pytest.warns(UserWarning, match="gap"):
        found = hmmcos.score(hmm, [tmp_path / "a.fa", tmp_path / "a.csv"]).log_likelihood
    np.testing.assert_allclose(np.exp(found), [goes_on, stops, goes_on, stops, goes_on, stops])
