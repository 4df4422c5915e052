import itertools
from pathlib import Path

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM
from hmmcos.inference import windows
from tests import oracles


def distance(first, second):
    return max(np.abs(first.transition - second.transition).max(), np.abs(first.emission - second.emission).max())


@pytest.mark.parametrize("seed", range(30))
def test_one_step_agrees_with_brute_force(seed, monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_CELLS", 1)
    monkeypatch.setattr(windows, "FEWEST_STEPS", 3)
    monkeypatch.setattr("hmmcos.inference.forward_backward.UNCUT_CELLS", 0)
    hmm = oracles.coarse_model(seed)
    sequences = [hmmcos.sample(hmm, length=length, seed=seed).symbols[0] for length in (1, 2, 6, 3)]
    initial, transition, emission = (np.zeros(p.shape) for p in (hmm.initial, hmm.transition, hmm.emission))
    for x in sequences:
        paths = oracles.joint(hmm, x)
        for path, weight in zip(paths, np.array([*paths.values()]) / sum(paths.values()), strict=True):
            initial[path[0]] += weight
            np.add.at(transition, (list(path[:-1]), list(path[1:])), weight)
            np.add.at(emission, (list(path), x), weight)
    fitted = hmmcos.baum_welch(hmm, sequences, iterations=1, pseudocount=0).model
    assert fitted.initial == pytest.approx(initial / 4)
    for counts, old, new in (
        (transition, hmm.transition, fitted.transition),
        (emission, hmm.emission, fitted.emission),
    ):
        for i, row in enumerate(counts):
            assert new[i] == pytest.approx(row / row.sum() if row.any() else old[i])


def test_a_known_model_is_recovered_from_a_start_that_is_far_off():
    start = HMM([0.5, 0.5], [[0.6, 0.4], [0.4, 0.6]], [[0.6, 0.4], [0.45, 0.55]])
    fit = hmmcos.baum_welch(start, hmmcos.sample(oracles.M, count=100, length=1000).symbols)
    assert distance(fit.model, oracles.M) < 0.02 < distance(start, oracles.M)
    assert fit.stopped == "converged"


@pytest.mark.parametrize(("seed", "pseudocount"), list(itertools.product(range(10), (0, 0.5))))
def test_zeros_stay_zero_and_the_objective_never_falls(seed, pseudocount):
    start = oracles.coarse_model(seed, 3, 3)
    sequences = hmmcos.sample(start, count=5, length=30).symbols
    fit = hmmcos.baum_welch(start, sequences, 30, pseudocount)
    assert np.diff(fit.objectives).min() > -1e-9
    assert fit.log_likelihood == pytest.approx(hmmcos.score(fit.model, sequences).log_likelihood.sum())
    for part in ("initial", "transition", "emission"):
        assert not getattr(fit.model, part)[getattr(start, part) == 0].any()


def test_a_row_without_counts_stays(sh):
    sh.write("s.yaml", "states: [X, Y]\nsymbols: [a, b]\ninitial: [1, 0]\nemission: [[1, 0], [0, 1]]")
    sh("fit", "-", "--start", "s.yaml", "--pseudocount", 0, "-o", "f.yaml", stdin="a a a b")
    assert hmmcos.load("f.yaml").transition == pytest.approx(np.array([[2 / 3, 1 / 3], [0.5, 0.5]]))


def test_the_reason_for_stopping_is_honest(sh):
    said = sh("fit", "-", "--start", "m.yaml", "--iterations", 0, "-o", "f.yaml", stdin="a b a").stdout
    assert hmmcos.load("f.yaml").digest == oracles.M.digest
    assert "limit of 0 iterations" in said
    assert hmmcos.baum_welch(oracles.M, [[0, 1, 1, 0, 0, 0]], iterations=2).stopped == "iteration limit"


LABELLED = "sequence,state,symbol\n1,N,dog\n1,V,runs\n2,N,cat\n2,V,runs\n2,N,dog\n"


def test_counting_without_pseudocounts_is_maximum_likelihood(sh):
    sh("fit", sh.write("d.csv", LABELLED), "--pseudocount", 0, "-o", "f.yaml")
    hmm = hmmcos.load("f.yaml")
    assert (hmm.states, hmm.symbols) == (("N", "V"), ("cat", "dog", "runs"))
    assert (hmm.initial.tolist(), hmm.transition.tolist()) == ([1, 0], [[0, 1], [1, 0]])
    assert hmm.emission == pytest.approx(np.array([[1 / 3, 2 / 3, 0], [0, 0, 1]]))


def test_by_default_a_fitted_model_copes_with_what_it_never_saw(sh):
    sh("fit", sh.write("d.csv", LABELLED), "-o", "f.yaml")
    unknown = hmmcos.load("f.yaml").emission[:, -1]
    assert unknown == pytest.approx([1.01 / 4.04, 0.01 / 2.04])
    assert sh.rows("decode", "f.yaml", "-", stdin="fox runs\nruns runs runs")[0]["path"] == ["N", "V"]
    sh("fit", "d.csv", "--states", 2, "-o", "g.yaml")
    assert sh.rows("score", "g.yaml", "-", stdin="fox fox")[0]["impossible_at"] is None


def test_restarts_are_seeded_and_find_the_casino(sh):
    sh("sample", "scenarios/casino.yaml", "--count", 50, "--length", 1000, "-o", "d.csv")
    written = set()
    for jobs in (1, 2):
        sh("fit", "d.csv", "--states", 2, "--jobs", jobs, "-o", "f.yaml")
        written.add(Path("f.yaml").read_bytes())
    assert len(written) == 1
    assert sorted(hmmcos.load("f.yaml").emission[:, 5]) == pytest.approx([1 / 6, 0.5], abs=0.03)


def test_fit_from_python():
    drawn = hmmcos.sample(oracles.M, count=50, length=1000)
    assert distance(hmmcos.fit(drawn.symbols, drawn.states, pseudocount=0).model, oracles.M) < 0.02
    truth = hmmcos.score(oracles.M, drawn.symbols).log_likelihood.sum()
    assert hmmcos.fit(drawn.symbols, 2, restarts=2).log_likelihood > truth - 1


@pytest.mark.parametrize("name", ["f.yaml", "f.json"])
def test_saved_models_read_back_unchanged(sh, name):
    labels = ["no", "01", " ", "?", "a: b", "#", '"\\', "=1+1", "雨", "😀", "\x85\u2028", "<<", "null", "a\nb"]
    shape = oracles.dense_model(0, len(labels), len(labels))
    plain = HMM(shape.initial, shape.transition, shape.emission, states=labels, symbols=labels, groups={"<<": ["<<"]})
    for hmm in (plain, oracles.with_channels(oracles.M, [[1e-300, 1]] * 2, np.eye(2))):
        hmmcos.save(hmm, name)
        back = hmmcos.load(name)
        assert (back.digest, back.states, back.groups) == (hmm.digest, hmm.states, hmm.groups)
        assert [(c.name, c.symbols) for c in back.channels] == [(c.name, c.symbols) for c in hmm.channels]


@pytest.mark.parametrize("n", [5, 11, 40])
@pytest.mark.parametrize("rarest", [0.1, 1e-200])
def test_expected_transitions_of_larger_models_in_both_arithmetics(n, rarest):
    hmm, x = oracles.dense_model(n, n, 3), np.random.default_rng(n).integers(3, size=200)
    weights = hmm.emission * [1, 1, rarest]
    hmm = hmm.replace(emission=weights / weights.sum(axis=1, keepdims=True))
    alpha, beta, total = oracles.log_forward_backward(hmm, x)
    ahead = np.log(hmm.emission.T[x]) + beta
    counts = hmm.transition * np.exp(alpha[:-1, :, None] + ahead[1:, None, :] - total).sum(axis=0)
    fitted = hmmcos.baum_welch(hmm, [x], iterations=1, pseudocount=0).model
    np.testing.assert_allclose(fitted.transition, counts / counts.sum(axis=1, keepdims=True), rtol=1e-8)
