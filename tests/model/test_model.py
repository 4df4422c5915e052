import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, InputError
from hmmcos.model import chains
from tests import oracles

EYE = np.eye(2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"emission": [[0.5, 0.3], [0.4, 0.6]]}, "row 1 sums to 0.8"),
        ({"emission": [[0.5, 0.5], [1.2, -0.2]]}, "row 2 holds -0.2"),
        ({"emission": [[np.nan, 1], [0, 1]]}, "holds nan"),
        ({"emission": [[1], [0.5, 0.5]]}, "all of one length"),
        ({"emission": [[0.9, 0.3], [0.1, 0.7]]}, "transpose"),
        ({"emission": EYE, "transition": np.eye(3)}, "must be 2 x 2"),
        ({"emission": EYE, "initial": [1]}, "initial has 1 entries"),
        ({"emission": EYE, "states": "aa"}, "duplicate label 'a'"),
        ({"emission": EYE, "transition": EYE, "initial": "stationary"}, "no stationary distribution is unique"),
        ({"emission": EYE, "groups": {"g": ["S1"], "h": ["S1"]}}, "listed twice"),
        ({"emission": EYE, "groups": {"S2": ["S1"]}}, "named after a state"),
        ({"emission": np.ones((2001, 1))}, "between 1 and 2,000"),
        ({}, "needs either emission"),
    ],
)
def test_an_invalid_model_cannot_exist(arguments, cause):
    with pytest.raises(InputError, match=cause):
        HMM(**arguments)


def test_a_model_is_frozen_and_owns_its_arrays():
    emission = np.eye(2)
    hmm = HMM(emission=emission)
    emission[0] = 0.5
    assert hmm.emission[0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        hmm.emission[0, 0] = 0
    with pytest.raises(AttributeError):
        hmm.initial = [1, 0]


@pytest.mark.parametrize(
    ("transition", "expected"),
    [
        ([[0.95, 0.05], [0.1, 0.9]], [2 / 3, 1 / 3]),
        ([[0, 1], [1, 0]], [0.5, 0.5]),
        ([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]], [0, 0, 1]),
        ([[1, 1e-300], [3e-300, 1]], [0.75, 0.25]),
    ],
)
def test_stationary_start(transition, expected):
    hmm = HMM("stationary", transition, np.ones((len(expected), 1)))
    assert hmm.initial == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(40))
def test_chain_facts_match_linear_algebra(seed):
    hmm = oracles.coarse_model(seed, n=4)
    found = chains.stationary(hmm.transition)
    assert (found is not None) == (np.linalg.matrix_rank(hmm.transition - np.eye(4)) == 3)
    if found is not None:
        assert found @ hmm.transition == pytest.approx(found)
    visits = sum(hmm.initial @ np.linalg.matrix_power(hmm.transition, t) for t in range(seed + 1))
    assert chains.expected_visits(hmm.initial, hmm.transition, seed + 1) == pytest.approx(visits)


@pytest.mark.parametrize("sequence", [[0, -1], [2], [0.5], [], [[0, 1]], "ab", 3])
def test_bad_indices_are_refused(sequence):
    for function in (hmmcos.viterbi, hmmcos.log_likelihood, hmmcos.posterior):
        with pytest.raises(InputError):
            function(oracles.M, sequence)


def test_encode():
    assert hmmcos.encode(oracles.M, ["b", "?", None, "a"]).tolist() == [1, None, None, 0]
    with pytest.raises(InputError, match="unknown symbol 'c' at position 2"):
        hmmcos.encode(oracles.M, "ac")
