from dataclasses import replace
from itertools import permutations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import hmmcos
from hmmcos import HMM, InputError
from hmmcos.accuracy.outcomes import best_assignment
from hmmcos.data.sequences import offsets_of
from hmmcos.inference.sampling import Sampler
from hmmcos.report.wording import size_of_gap
from tests import oracles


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
    assert "Warning" in sh("evaluate", "m.yaml", "-", stdin="ab" * 500).stdout


def test_common_symbols_in_the_wrong_order_are_called_out():
    hmm = HMM("uniform", [[0.1, 0.9], [0.9, 0.1]], np.kron(np.eye(2), [0.5] + [0.5 / 200] * 200))
    found = hmmcos.evaluate(hmm, [np.zeros(500, int)])
    assert found.log_likelihood > found.expected_log_likelihood
    assert (found.misfit, found.failed_tests) == (True, ("order",))


def test_impossible_sequences_count_as_wrong(sh):
    sh.write("i.yaml", "states: [X, Y]\nsymbols: [a, b]\ntransition: {stay: 1}\nemission: [[1, 0], [0, 1]]")
    [row] = sh.rows("evaluate", "i.yaml", "-", stdin="sequence,state,symbol\n1,X,a\n1,X,a\n2,X,a\n2,Y,b\n")
    assert (row["accuracy"], row["impossible"], row["misfit"]) == (0.5, 1, True)
    assert (row["recall"]["X"], row["recall"]["Y"]) == (pytest.approx(2 / 3), 0)


def test_true_states_that_the_model_lacks(sh):
    rows = "state,symbol\n" + "X,a\n" * 19
    assert sh.rows("evaluate", "m.yaml", "-", stdin=rows + "Z,a\n?,a\n")[0]["accuracy"] == 0.95
    assert "no state 'y'; did you mean 'Y'" in sh.refusal("evaluate", "m.yaml", "-", stdin=rows + "y,b\n")


def test_the_warning_names_the_test_that_failed(sh):
    hmmcos.save(HMM("uniform", [[0.1, 0.9], [0.9, 0.1]], np.kron(np.eye(2), [0.5] + [0.5 / 200] * 200)), "o.yaml")
    shown = " ".join(sh("evaluate", "o.yaml", "-", stdin="E1 " * 500).stdout.split())
    assert "Warning: the order of the data's observations" in shown
    assert "log-likelihood is worse" not in shown


@pytest.mark.parametrize("side", ["higher", "lower"])
def test_a_prediction_that_does_not_hold_is_called_out(sh, side):
    drawn = hmmcos.sample(oracles.M, length=4000)
    x, path = drawn.symbols[0], hmmcos.viterbi(oracles.M, drawn.symbols[0]).path
    labels = path if side == "higher" else np.roll(path, 500)
    rows = "state,symbol\n" + "".join(
        f"{'XY'[state]},{'ab'[symbol]}\n" for state, symbol in zip(labels, x, strict=True)
    )
    shown = " ".join(sh("evaluate", "m.yaml", "-", stdin=rows).stdout.split())
    assert f"own figure does not hold: the real accuracy is much {side}" in shown


@pytest.mark.parametrize(
    ("gap", "words"),
    [
        (-0.0004, "slightly lower, by 0.04 points"),
        (0.03, "higher, by 3.0 points"),
        (-0.2, "much lower, by 20.0 points"),
    ],
)
def test_words_follow_the_size_of_a_gap(gap, words):
    assert size_of_gap(gap) == words


@pytest.mark.parametrize("seed", range(200))
def test_the_assignment_is_the_best_of_all(seed):
    random = np.random.default_rng(seed)
    gains = random.integers(random.choice([2, 5, 100]), size=random.integers(1, 7, 2))
    chosen, wide = best_assignment(gains), gains if gains.shape[0] <= gains.shape[1] else gains.T
    best = max(wide[range(len(wide)), order].sum() for order in permutations(range(wide.shape[1]), len(wide)))
    assert gains[chosen >= 0, chosen[chosen >= 0]].sum() == best
    assert len(set(chosen[chosen >= 0])) == len(wide)


@pytest.mark.parametrize("seed", range(4))
def test_an_unsupervised_fit_is_matched_even_if_its_names_are_the_labels(sh, seed):
    sh.write("u.yaml", "transition: [[0.9, 0.1], [0.05, 0.95]]\nemission: [[0.9, 0.1], [0.1, 0.9]]")
    sh("sample", "u.yaml", "--count", 10, "--length", 300, "--seed", seed, "-o", "d.csv")
    sh("fit", "d.csv", "--states", 2, "--seed", seed, "-o", "f.yaml")
    [matched], [true] = sh.rows("evaluate", "f.yaml", "d.csv"), sh.rows("evaluate", "u.yaml", "d.csv")
    assert matched["accuracy"] == pytest.approx(true["accuracy"], abs=0.01)
    assert (matched["matching"], true["matching"]) == ({"S1": "S2", "S2": "S1"}, None)
    assert sh.rows("evaluate", "f.yaml", "d.csv", "--no-match")[0]["accuracy"] == pytest.approx(1 - matched["accuracy"])


def test_matching_more_states_than_labels_and_more_labels_than_states(sh):
    three = HMM(emission=np.eye(3), states="ABC")
    found = hmmcos.evaluate(three, [0, 0, 0, 1, 2, 2, 2], [*"xxxxyy", None], lengths=[4, 3], match=True)
    assert (found.matching, found.accuracy) == ({"A": "x", "B": None, "C": "y"}, pytest.approx(5 / 6))
    assert found.many_to_one == pytest.approx(1)
    rows = "state,symbol\n" + "p,b\n" * 30 + "q,b\n" * 10 + "r,a\n" * 10
    [row] = sh.rows("evaluate", "m.yaml", "-", "--match", "-o", "c.svg", stdin=rows)
    assert (row["matching"], row["recall"]) == ({"X": "r", "Y": "p"}, {"r": 1, "p": 1, "q": 0})
    assert {"p", "q", "r"} <= set(ElementTree.parse("c.svg").getroot().itertext())
    with pytest.raises(InputError, match="no state 'x'"):
        hmmcos.evaluate(three, [[0]], [["x"]])


def test_true_labels_may_be_groups(sh):
    sh.write("g.yaml", "symbols: [a, b]\nemission: [[.9, .1], [.8, .2], [.2, .8]]\ngroups: {low: [S1, S2], high: [S3]}")
    rows = sh("sample", "g.yaml", "--count", 100, "--length", 100, "--format", "csv").stdout
    grouped = rows.replace("S1", "low").replace("S2", "low").replace("S3", "high")
    [row] = sh.rows("evaluate", "g.yaml", "-", stdin=grouped)
    assert (row["accuracy"], row["predicted"], row["label_free"]) == pytest.approx([2.5 / 3] * 3, abs=0.01)
    assert (row["by_group"], list(row["recall"])) == (True, ["low", "high"])
    assert not sh.rows("evaluate", "g.yaml", "-", stdin=rows)[0]["by_group"]
    assert "did you mean 'low'" in sh.refusal("evaluate", "g.yaml", "-", stdin=grouped.replace("low", "LOW"))


def test_true_states_go_by_the_rules_of_fit():
    drawn = hmmcos.sample(oracles.M, length=400)
    x, indices = drawn.symbols[0], drawn.states[0]
    frame = pd.DataFrame({"symbol": np.array(["a", "b"])[x], "activity": 2 - indices})
    fitted = hmmcos.fit(frame, "activity", categorical="symbol").model
    right = np.array(fitted.states)[hmmcos.decode(fitted, frame).path] == frame.activity.astype(str)
    for states in ("activity", frame.activity, frame.activity.astype(float), [frame.activity.astype(str).tolist()]):
        assert hmmcos.evaluate(fitted, [frame], states).accuracy == pytest.approx(right.mean())
    by_index = [hmmcos.evaluate(oracles.M, [x], [states]).accuracy for states in (indices, pd.Series(indices))]
    assert by_index == pytest.approx([np.mean(hmmcos.viterbi(oracles.M, x).path == indices)] * 2)


def test_sequences_that_agree_by_chance_still_leave_doubt():
    hmm, states = hmmcos.HMM(emission=[[0.9, 0.1], [0.1, 0.9]]), np.zeros((40, 20), int)
    observed = states.copy()
    observed[:, 3] = 1
    measured = hmmcos.evaluate(hmm, list(observed), list(states)).measured
    assert measured.low < measured.accuracy == 0.95 < measured.high


def test_training_data_is_known_in_any_form_and_no_other_data_is(sh):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": random.normal(size=200), "word": random.choice(list("abc"), 200), "state": [*"uv"] * 100}
    )
    frame.loc[3, "x"] = np.nan
    frame.to_csv("d.csv", index=False)
    frame.to_parquet("d.parquet")
    sh("fit", "d.csv", "--gaussian", "x", "--categorical", "word", "-o", "f.yaml")
    for file in ("d.csv", "d.parquet"):
        assert sh.rows("evaluate", "f.yaml", file)[0]["training_data"] is True
    hmm = hmmcos.load("f.yaml")
    assert hmmcos.evaluate(hmm, [pd.read_csv("d.csv").drop(columns="state")]).training_data
    frame.loc[150, "x"] += 0.001
    assert hmmcos.evaluate(hmm, [frame]).training_data is False
    without_hash = hmm.replace(fitted=replace(hmm.fitted, data_digest=None))
    assert hmmcos.evaluate(without_hash, [pd.read_csv("d.csv")]).training_data is None


def test_the_held_out_accuracy_leads(sh):
    sh("sample", "scenarios/casino.yaml", "--count", 10, "--length", 100, "-o", "d.csv")
    [fitted] = sh.rows("fit", "d.csv", "-o", "f.yaml")
    for command, *options in (["decode"], ["decode", "--steps"]):
        arguments = command, "f.yaml", "d.csv", *options
        assert sh(*arguments).stdout.startswith(f"f: {fitted['held_out']:.2%} accurate on held-out data")
        assert sh.json(*arguments)["settings"]["held_out"] == pytest.approx(fitted["held_out"])
    shown = " ".join(sh("evaluate", "f.yaml", "d.csv").stdout.split())
    assert shown.index("Real") < shown.index(f"fitted {fitted['held_out']:.2%}") < shown.index("If the model is right")
    assert sh.json("evaluate", "f.yaml", "d.csv")["settings"]["held_out"] == pytest.approx(fitted["held_out"])
    for arguments in (["advise", "f.yaml", "--data", "d.csv"], ["run", "f.yaml", "--trials", 10]):
        assert "accurate on held-out data" in sh(*arguments).stdout.splitlines()[0]


def test_words_seen_once_are_no_misfit():
    states = np.arange(4000) // 5 % 2
    words = [f"w{rank}-{state}" for rank, state in zip(np.random.default_rng(0).zipf(1.3, 4000), states, strict=True)]
    frame = pd.DataFrame({"symbol": words, "state": np.array(["u", "v"])[states]})
    evaluation = hmmcos.evaluate(hmmcos.fit([frame], folds=0).model, [frame])
    assert evaluation.log_likelihood < evaluation.expected_log_likelihood - 0.3
    assert evaluation.training_data
    assert not evaluation.misfit
