"""Fits with few labels, and when the held-out accuracy of a fit from a start can be trusted."""

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, Gaussian, ImpossibleSequenceError, InputError
from hmmcos.model import chains

LEFT_TO_RIGHT = HMM([1, 0, 0], [[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]], chains.sticky(3, 0.8))
PHASES = np.repeat([0, 1, 2], 100).astype(np.int32)


@pytest.mark.parametrize("labelled", [1, 3])
def test_states_without_labels_are_found_and_said_not_to_be_checked(labelled):
    hmm = HMM("uniform", chains.sticky(6, 0.95), channels=[Gaussian("x", np.arange(6) * 4.0, [1] * 6)])
    drawn = hmmcos.sample(hmm, length=2000)
    x, z = drawn.symbols[0], drawn.states[0]
    labels = np.ma.array(z, mask=(np.arange(2000) % 5 > 0) | (z >= labelled))
    fit = hmmcos.fit([x], [labels], state_labels="abcdef", gaussian=True, folds=2)
    means = fit.model.channels[0].mean
    assert [*means[:labelled], *sorted(means[labelled:])] == pytest.approx(hmm.channels[0].mean, abs=0.3)
    assert f"only the {labelled} of 6 states" in fit.remarks[0]
    assert fit.record.seed == 0


@pytest.mark.parametrize("frozen", [(), ["initial"]])
def test_a_fold_may_cut_a_sequence_whose_first_state_is_certain(frozen):
    start = LEFT_TO_RIGHT.replace(transition=chains.sticky(3, 0.9))
    fit = hmmcos.fit([PHASES], [PHASES], start=start, use_labels=True, freeze=frozen)
    assert (fit.held_out.accuracy, fit.model.initial.tolist()) == (pytest.approx(1), [1, 0, 0])


def test_a_fold_that_fails_leaves_the_fit(monkeypatch):
    monkeypatch.setattr("hmmcos.learning.folds.Folds.suited_start", lambda _, start: start)
    fit = hmmcos.fit([PHASES], [PHASES], start=LEFT_TO_RIGHT, use_labels=True)
    assert (fit.held_out, "no held-out accuracy" in fit.remarks[0]) == (None, True)
    with pytest.raises(ImpossibleSequenceError):
        hmmcos.fit([PHASES], [PHASES[::-1]], start=LEFT_TO_RIGHT, use_labels=True)


@pytest.mark.parametrize(
    ("pseudocount", "settings", "leaks"),
    [(0.01, {"freeze": "emission"}, True), (0.01, {"iterations": 0}, True), (0, {}, True), (0.01, {}, False)],
)
def test_a_start_that_has_seen_the_data_cannot_make_noise_look_decodable(pseudocount, settings, leaks):
    random = np.random.default_rng(0)
    x, z = random.integers(400, size=600), random.integers(2, size=600, dtype=np.int32)
    start = hmmcos.fit([x], [z], pseudocount=pseudocount, folds=0).model
    fit = hmmcos.fit([x], [z], start=start, use_labels=True, **settings)
    if leaks:
        assert (fit.held_out, "itself fitted" in " ".join(fit.remarks)) == (None, True)
    else:
        assert fit.held_out.accuracy == pytest.approx(0.5, abs=0.06)


def test_a_search_that_was_cut_short_claims_no_optimum(sh):
    report = sh("fit", "-", "--states", 3, "--iterations", 0, "-o", "f.yaml", stdin="a b c a b b a c").stdout
    assert "the best so far" in " ".join(report.split())
    assert "optimum" not in report


def test_one_path_for_several_sequences_needs_lengths():
    with pytest.raises(InputError, match="an array of its own"):
        hmmcos.fit([[0, 1], [1, 0]], [[0, 1, 1, 0]])


def test_a_perfect_held_out_score_is_not_worth_only_five_positions():
    states = np.tile(np.repeat([0, 1], 25), 60)
    held_out = hmmcos.fit([states], [states]).held_out
    assert held_out.accuracy == 1
    assert 0.85 < held_out.low < 0.99
