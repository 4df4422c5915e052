import numpy as np
import pytest

import hmmcos
from hmmcos.inference.sampling import Sampler, _alias_table
from tests import oracles


@pytest.mark.parametrize("seed", range(30))
def test_alias_tables_hold_the_distribution(seed):
    random = np.random.default_rng(seed)
    size = random.integers(1, 70)
    rows = np.vstack([oracles.coarse_rows(random, 5, size), random.dirichlet(np.full(size, 0.1), 5)])
    for row, entries in zip(rows, _alias_table(rows).view(np.uint64), strict=True):
        kept = (entries >> 24) / 2**40
        found = (kept + np.bincount((entries & 2**24 - 1).astype(int), 1 - kept, len(entries))) / len(entries)
        assert found[:size] == pytest.approx(row, abs=1e-11)
        assert not found[size:].any()
        assert not found[:size][row == 0].any()


def test_the_generator_is_splitmix64():
    def outputs(state):
        while True:
            z = state = (state + 0x9E3779B97F4A7C15) % 2**64
            z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
            yield z ^ z >> 31

    assert next(outputs(1234567)) == 6457827717110365317  # the reference implementation's first output
    hmm = hmmcos.HMM(emission=np.full((1, 256), 1 / 256))
    trial = outputs(next(outputs(Sampler(hmm, 3)._model[-1])))
    expected = [next(trial) % 256 for _ in range(20)][1::2]
    assert hmmcos.sample(hmm, length=10, seed=3).symbols[0].tolist() == expected


def test_whole_sequences_have_their_joint_probability():
    hmm, count = oracles.coarse_model(5, n=3, m=2), 200_000
    drawn = hmmcos.sample(hmm, count=count, length=2)
    seen, counts = np.unique(np.hstack([drawn.states, drawn.symbols]), axis=0, return_counts=True)
    expected = count * np.array([oracles.joint(hmm, row[2:])[tuple(row[:2])] for row in seen])
    assert expected.sum() == pytest.approx(count)
    assert (np.abs(counts - expected) < 5 * np.sqrt(expected)).all()


def test_a_trial_depends_only_on_seed_model_and_number():
    few, many = (hmmcos.sample(oracles.M, count=count, length=50, seed=1) for count in (2, 9))
    renamed = hmmcos.sample(oracles.M.replace(states="PQ", name="other"), count=2, length=50, seed=1)
    assert np.array_equal(few.symbols, many.symbols[:2])
    assert np.array_equal(few.symbols, renamed.symbols)
    assert not np.array_equal(few.symbols, hmmcos.sample(oracles.M, count=2, length=50, seed=2).symbols)
