import numpy as np
import oracles
import pytest

import hmmcos
from hmmcos import HMM
from hmmcos.inference.sample import Sampler
from hmmcos.model.sequences import offsets_of


def test_on_its_own_samples_all_three_figures_agree(sh):
    sh("sample", "scenarios/casino.yaml", "--count", 400, "--length", 300, "-o", "d.csv")
    [row] = sh.rows("evaluate", "scenarios/casino.yaml", "d.csv")
    assert row["low"] < 0.7936 < row["high"]
    assert (row["predicted"], row["label_free"]) == pytest.approx((0.7936, 0.7936), abs=0.004)
    assert not row["misfit"]
    drawn = hmmcos.sample(oracles.CASINO, count=400, length=300)
    assert row["accuracy"] == pytest.approx(
        np.equal(hmmcos.decode(oracles.CASINO, drawn.symbols).paths, drawn.states).mean()
    )


def test_the_prediction_is_for_the_datas_own_lengths_and_gaps():
    sequences = [[0]] * 30 + [[0, 1, 0]] * 10
    expected = (oracles.accuracy(oracles.M, 1) + oracles.accuracy(oracles.M, 3)) / 2
    assert hmmcos.evaluate(oracles.M, sequences).predicted.accuracy == pytest.approx(expected, abs=0.002)
    blind = hmmcos.evaluate(oracles.M, [np.ma.masked_all(1, int)] * 30)
    assert (blind.predicted.accuracy, blind.accuracy) == (pytest.approx(0.5, abs=0.002), None)


def evaluations(hmm, lengths, seeds):
    """Of the model on its own samples of these lengths."""
    for seed in range(1, seeds + 1):
        states, data = Sampler(hmm, seed).sequences(0, offsets_of(lengths))
        yield hmmcos.evaluate(hmm, *(np.split(x, data.offsets[1:-1]) for x in (data.observations, states)), jobs=1)


@pytest.mark.parametrize("lengths", [[3000], [50] * 60, [5000] + [10] * 29, [3000] * 2 + [20] * 60], ids=len)
def test_intervals_cover_any_mix_of_lengths_and_false_alarms_are_rare(lengths, monkeypatch):
    monkeypatch.setattr("hmmcos.costs.REPLICATES_BUDGET", 8e6)
    exact = {length: hmmcos.predict(oracles.CASINO, length).accuracy for length in set(lengths)}
    truth, found = np.average([*map(exact.get, lengths)], weights=lengths), [*evaluations(oracles.CASINO, lengths, 400)]
    assert 0.92 <= np.mean([one.measured.low <= truth <= one.measured.high for one in found]) <= 0.98
    assert sum(one.misfit for one in found) <= 6


def test_blocks_that_err_together_get_the_variance_of_the_models_own_samples(monkeypatch):
    monkeypatch.setattr("hmmcos.costs.REPLICATES_BUDGET", 4e6)
    # A sequence keeps its first state's accuracy, of 95% or 55%, so its blocks all agree.
    emission = [[0.95, 0.05, 0, 0], [0.05, 0.95, 0, 0], [0, 0, 0.55, 0.45], [0, 0, 0.45, 0.55]]
    hmm = HMM("uniform", np.kron(np.eye(2), np.full((2, 2), 0.5)), emission)
    assert np.mean([one.measured.low <= 0.75 <= one.measured.high for one in evaluations(hmm, [1500] * 2, 40)]) > 0.9


def test_data_from_another_process_is_called_out(sh):
    assert "much worse" in sh("evaluate", "m.yaml", "-", stdin="ab" * 500).stdout


def test_common_symbols_in_the_wrong_order_are_called_out():
    hmm = HMM("uniform", [[0.1, 0.9], [0.9, 0.1]], np.kron(np.eye(2), [0.5] + [0.5 / 200] * 200))
    found = hmmcos.evaluate(hmm, [np.zeros(500, int)])
    assert found.log_likelihood > found.expected_log_likelihood
    assert found.misfit


def test_impossible_sequences_count_as_wrong(sh):
    sh.write("i.yaml", "states: [X, Y]\nsymbols: [a, b]\ntransition: {stay: 1}\nemission: [[1, 0], [0, 1]]")
    [row] = sh.rows("evaluate", "i.yaml", "-", stdin="sequence,state,symbol\n1,X,a\n1,X,a\n2,X,a\n2,Y,b\n")
    assert (row["accuracy"], row["impossible"], row["misfit"]) == (0.5, 1, True)
    assert (row["recall"]["X"], row["recall"]["Y"]) == (pytest.approx(2 / 3), 0)


def test_true_states_that_the_model_lacks(sh):
    rows = "state,symbol\n" + "X,a\n" * 19
    assert sh.rows("evaluate", "m.yaml", "-", stdin=rows + "Z,a\n?,a\n")[0]["accuracy"] == 0.95
    assert "no state 'y'; did you mean 'Y'" in sh.refusal("evaluate", "m.yaml", "-", stdin=rows + "y,b\n")
