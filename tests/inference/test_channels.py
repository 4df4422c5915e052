import math
import tracemalloc

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM
from tests import oracles
from tests.oracles import CASINO

HOME = "scenarios/smart_home.yaml"


@pytest.mark.parametrize("seed", range(20))
def test_a_channel_model_agrees_with_its_multiplied_out_twin(seed):
    make = oracles.coarse_model if seed % 2 else oracles.dense_model
    first, second = make(seed, 3, 2), make(seed + 100, 3, 3)
    hmm = oracles.with_channels(first, first.emission, second.emission)
    twin = HMM(first.initial, first.transition, np.einsum("ia,ib->iab", first.emission, second.emission).reshape(3, 6))
    x = hmmcos.sample(hmm, length=40).symbols[0]
    joint = 3 * x[:, 0] + x[:, 1]
    assert hmmcos.log_likelihood(hmm, x) == pytest.approx(hmmcos.log_likelihood(twin, joint))
    assert hmmcos.posterior(hmm, x) == pytest.approx(hmmcos.posterior(twin, joint))
    assert hmmcos.viterbi(hmm, x).path.tolist() == hmmcos.viterbi(twin, joint).path.tolist()
    assert hmmcos.cosine_formula(hmm).mean == pytest.approx(hmmcos.cosine_formula(twin).mean)
    exact, simulated = hmmcos.predict(hmm, 5).accuracy, hmmcos.simulate(hmm, 20_000, 5)
    assert exact == pytest.approx(hmmcos.predict(twin, 5).accuracy, abs=1e-12)
    assert abs(simulated.accuracy - exact) < 2.5 * simulated.margin
    without_second = np.ma.array(x, mask=np.tile([False, True], (40, 1)))
    assert hmmcos.log_likelihood(hmm, without_second) == pytest.approx(hmmcos.log_likelihood(first, x[:, 0]))


def test_two_readings_a_step_in_the_casino():
    twice = hmmcos.predict(oracles.with_channels(CASINO, CASINO.emission, CASINO.emission), 300)
    assert (twice.method, twice.accuracy) == ("exact", pytest.approx(0.8620, abs=5e-5))
    advice = hmmcos.advise(CASINO, 300)
    best = advice.changes[0]
    assert (advice.baseline.accuracy, best.change) == (pytest.approx(0.7936, abs=5e-5), "repeat")
    assert best.gain == pytest.approx(twice.accuracy - advice.baseline.accuracy, abs=0.001)
    assert 0 < best.high - best.low <= 0.002


def test_forty_binary_channels_need_no_joint_table(sh):
    hmmcos.save(oracles.with_channels(CASINO, *[[[0.55, 0.45], [0.45, 0.55]]] * 40), "wide.yaml")
    [row] = sh.rows("predict", "wide.yaml", "--length", 20)
    fair = np.mean([2 / 3 - 0.85**t / 6 for t in range(20)])
    alone = sum(
        math.comb(40, k) * max(fair * 0.45**k * 0.55 ** (40 - k), (1 - fair) * 0.55**k * 0.45 ** (40 - k))
        for k in range(41)
    )
    assert (row["method"], row["each_position_alone"]) == ("simulated", pytest.approx(alone, abs=0.003))
    assert sh.rows("run", "wide.yaml")[0]["exact"] is None
    sh("sample", "wide.yaml", "--count", 500, "--length", 20, "-o", "d.csv")
    assert sh.rows("evaluate", "wide.yaml", "d.csv")[0]["accuracy"] == pytest.approx(row["accuracy"], abs=0.02)


def test_fit_keeps_the_channels_separate(sh):
    sh("sample", HOME, "--count", 20, "--length", 3000, "-o", "d.csv")
    sh("fit", "d.csv", "--pseudocount", 0, "-o", "counted.yaml")
    sh("fit", "d.csv", "--start", HOME, "--iterations", 3, "-o", "refined.yaml")
    for fitted in map(hmmcos.load, ("counted.yaml", "refined.yaml")):
        assert [channel.name for channel in fitted.channels] == ["motion", "power", "light", "door"]
        light = fitted.channels[2]
        assert light.emission[fitted.states.index("asleep"), light.symbols.index("lit")] == pytest.approx(0.1, abs=0.01)


def test_a_missing_column_is_a_column_of_missing_cells(sh):
    absent = sh("score", HOME, "-", stdin="light,Motion\nlit,still\n,\ndark,?\n")
    empty = sh("score", HOME, "-", stdin="motion,power,light,door\nstill,,lit,\n?,,,\n,,dark,\n")
    assert absent.stdout == empty.stdout
    assert "no column for power, door" in absent.stderr


@pytest.mark.parametrize("objective", ["overall", "balanced"])
def test_gains_agree_with_the_closed_form(objective):
    prior, sensors = np.array([0.8, 0.2]), [np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[0.7, 0.3], [0.25, 0.75]])]

    def value(*used):
        joint = np.ones((2, 1))
        for sensor in used:
            joint = np.einsum("ia,ib->iab", joint, sensors[sensor]).reshape(2, -1)
        recall = (joint * ((prior[:, None] * joint).argmax(axis=0) == [[0], [1]])).sum(axis=1)
        return recall @ (prior if objective == "overall" else [0.5, 0.5])

    advice = hmmcos.advise(oracles.with_channels(HMM(prior, [prior] * 2, np.eye(2)), *sensors), 50, objective)
    changed = {("drop", "c0"): (1,), ("drop", "c1"): (0,), ("repeat", "c0"): (0, 1, 0), ("repeat", "c1"): (0, 1, 1)}
    assert advice.baseline.accuracy == pytest.approx(value(0, 1), abs=0.003)
    for change in advice.changes:
        expected = value(*changed.get((change.change, change.channel), (0, 1))) - value(0, 1)
        assert change.gain == pytest.approx(expected, abs=0.0015)


def test_equal_channels_tie_and_a_useless_one_costs_least(sh):
    good = [[0.8, 0.2], [0.25, 0.75]]
    hmmcos.save(oracles.with_channels(CASINO, good, good, [[0.5, 0.5]] * 2), "t.yaml")
    report = sh.json("advise", "t.yaml", "--length", 100)
    first, second = report["rows"][:2]
    assert {first["channel"], second["channel"]} == {"c0", "c1"}
    assert (first["rank"], second["rank"], first["last_rank"], first["tied"]) == (1, 1, 2, True)
    assert "costs least to lose is c2 (+0.00 points)." in report["settings"]["conclusion"]


def test_ties_do_not_chain():
    graded = [[[p, 1 - p], [1 - p, p]] for p in np.linspace(0.55, 0.65, 12)]
    changes = hmmcos.advise(oracles.with_channels(CASINO, *graded), 50).changes
    assert any(change.tied for change in changes)
    for change in changes:
        assert all(abs(change.gain - other.gain) < 0.003 for other in changes[change.rank - 1 : change.last_rank])


@pytest.mark.parametrize("seed", range(4))
def test_a_state_too_rare_to_sample_widens_the_balanced_interval(seed, monkeypatch):
    monkeypatch.setattr("hmmcos.costs.ADVICE_BUDGET", 1e9)
    hmm = HMM("stationary", [[1 - 1e-7, 1e-7]] * 2, [[0.99999, 1e-5], [0.5, 0.5]])
    [twice] = [c for c in hmmcos.advise(hmm, objective="balanced", seed=seed).changes if c.change == "repeat"]
    assert twice.low < 0.125 < twice.high  # the rare state's recall goes from 0 to 1/4


def test_memory_does_not_grow_with_columns_squared_times_steps():
    names = [f"c{c}" for c in range(60)]
    channel = hmmcos.Multivariate("c", names, np.eye(2, 60), [np.eye(60)] * 2, np.ones(60))
    hmm = hmmcos.HMM("uniform", [[0.9, 0.1], [0.1, 0.9]], channels=[channel])
    x = hmmcos.sample(hmm, length=20_000).symbols[0]
    hmmcos.baum_welch(hmm, [x[:200]], 1)  # compiling takes memory too
    tracemalloc.start()
    hmmcos.baum_welch(hmm, [x], 1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * x.nbytes


@pytest.mark.parametrize("steps", [1, 3, 32, 71])
@pytest.mark.parametrize("n", [2, 7, 12, 17, 41])
def test_numeric_channels_with_gaps_and_a_rate_of_0_agree_with_their_own_densities(n, steps):
    random = np.random.default_rng([n, steps])
    channels = [hmmcos.Gaussian(name, random.normal(size=n), random.uniform(1, 2, n)) for name in "ab"]
    hmm = oracles.dense_model(0, n, 2).replace(channels=[*channels, hmmcos.Poisson("c", np.arange(n) % 3)])
    x = np.where(random.random((steps, 3)) < 0.2, np.nan, hmmcos.sample(hmm, length=steps).symbols[0])
    logs = sum(channel.log_likelihoods(column) for channel, column in hmm.by_channel(x))
    assert hmmcos.posterior(hmm, x) == pytest.approx(hmmcos.posterior(hmm, log_likelihoods=logs))
    ours, given = hmmcos.viterbi(hmm, x), hmmcos.viterbi(hmm, log_likelihoods=logs)
    assert ours.log_probability == pytest.approx(given.log_probability)


@pytest.mark.parametrize("wrong", [np.inf, -1e51])
def test_one_wrong_number_is_found_in_a_long_array_with_gaps(wrong):
    hmm, x = CASINO.replace(channels=[hmmcos.Gaussian("a", [0, 1], [1, 1])]), np.zeros(50_000)
    x[::7], x[40_000] = np.nan, wrong
    with pytest.raises(hmmcos.InputError, match="position 40001"):
        hmmcos.viterbi(hmm, x)
