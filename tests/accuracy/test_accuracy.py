import itertools
import re
import tracemalloc
from statistics import NormalDist

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, InputError, costs
from hmmcos.accuracy.exact import exact_accuracy, merge_scores
from hmmcos.accuracy.trials import Task
from hmmcos.inference.decoders import decoder_named
from hmmcos.intervals import student_t95
from hmmcos.model import chains
from tests import oracles
from tests.conftest import ROOT
from tests.reference import EXACT_ACCURACIES


def agrees(simulation, truth):
    return abs(simulation.accuracy - truth) < 2.5 * simulation.margin


@pytest.mark.parametrize("name", EXACT_ACCURACIES)
def test_reference_accuracies(name):
    *model, length, truth = EXACT_ACCURACIES[name]
    prediction = hmmcos.predict(HMM(*model), length)
    assert (prediction.method, prediction.accuracy) == ("exact", pytest.approx(truth, abs=1e-9))
    assert agrees(hmmcos.simulate(HMM(*model), 50_000, length), truth)


@pytest.mark.parametrize("seed", range(60))
def test_exact_accuracy_agrees_with_enumeration(seed):
    hmm, length = oracles.coarse_model(seed, m=2), seed % 4 + 2
    if seed % 5 == 0:
        hmm = hmm.replace(transition=np.tile(hmm.transition[0], (len(hmm.states), 1)))
    truth, prediction = oracles.accuracy(hmm, length), hmmcos.predict(hmm, length)
    assert prediction.accuracy == pytest.approx(truth, abs=1e-12)
    assert (prediction.method == "closed-form") == (hmm.transition == hmm.transition[0]).all()
    assert agrees(hmmcos.simulate(hmm, 20_000, length), truth)


@pytest.mark.parametrize("seed", range(10))
def test_bounds_hold_under_a_tiny_budget(seed):
    hmm = oracles.dense_model(seed, 3, 2, stay=0.8)
    bounds = merge_scores(Task(hmm, hmm, 5), budget=5 * (costs.EXACT_STEP + 300), tolerance=10)
    assert bounds.method == "bounded"
    assert bounds.low - 1e-12 <= oracles.accuracy(hmm, 5) <= bounds.high + 1e-12


@pytest.mark.parametrize("seed", range(12))
def test_decoding_with_another_model(seed):
    source, believed = oracles.coarse_model(seed, 3, 2), oracles.dense_model(seed, 3, 2, stay=0.5)
    believed = believed.replace(transition="uniform") if seed % 2 else believed
    truth = oracles.accuracy(source, 4, lambda x: oracles.best_path(believed, x))
    assert exact_accuracy(Task(source, believed, 4)).accuracy == pytest.approx(truth, abs=1e-12)
    assert agrees(hmmcos.simulate(source, 20_000, 4, decode_with=believed), truth)


@pytest.mark.parametrize("decoder", ["viterbi", "posterior"])
def test_a_decoding_model_that_cannot_explain_the_data_is_refused(decoder):
    rigid = HMM("uniform", np.eye(2), np.eye(2))
    assert exact_accuracy(Task(oracles.M, rigid, 5, decoder_named(decoder))) is None
    with pytest.raises(InputError, match="impossible under the model that decodes"):
        hmmcos.simulate(oracles.M, decode_with=rigid, decoder=decoder)


def test_posterior_decoding_is_the_ceiling():
    hmm = oracles.dense_model(1, 3, 2, stay=0.3)
    truth = oracles.accuracy(hmm, 5, lambda x: oracles.posteriors(hmm, x).argmax(axis=1))
    prediction = hmmcos.predict(hmm, 5)
    assert agrees(hmmcos.simulate(hmm, 50_000, 5, decoder="posterior"), truth)
    assert 1 - prediction.posterior_error_rate == pytest.approx(truth, abs=0.002)
    assert truth > prediction.accuracy


@pytest.mark.parametrize("stay", [0.6, 0.9, 0.99])
def test_the_papers_matrices_are_exact_with_sticky_transitions(stay):
    for n, i in itertools.product((3, 4), range(1, 11)):
        hmm = hmmcos.load(ROOT / f"scenarios/paper_{n}x{n}.yaml", f"{n}({i})").replace(
            transition=chains.sticky(n, stay)
        )
        prediction = hmmcos.predict(hmm, 15)
        assert prediction.method == "exact"
        assert agrees(hmmcos.simulate(hmm, 20_000, 15), prediction.accuracy)


@pytest.mark.parametrize(("stay", "length", "trials"), [(0.9, 15, 300), (0.99, 200, 100), (0.999, 100, 400)])
def test_the_interval_covers_in_about_95_percent_of_seeds(stay, length, trials):
    hmm = HMM("uniform", chains.sticky(2, stay), [[0.7, 0.3], [0.3, 0.7]])
    truth = hmmcos.predict(hmm, length).accuracy
    runs = [hmmcos.simulate(hmm, trials, length, seed, jobs=1) for seed in range(600)]
    assert 0.92 < np.mean([run.low <= truth <= run.high for run in runs]) < 0.98


@pytest.mark.parametrize("rare", [1e-5, 1e-4, 1e-3])
def test_the_interval_covers_when_errors_are_rare_but_whole(rare):
    hmm = HMM([1 - rare, rare], np.eye(2), np.ones((2, 1)))
    runs = [hmmcos.simulate(hmm, 1000, 20, seed, jobs=1) for seed in range(200)]
    assert np.mean([run.low <= 1 - rare <= run.high for run in runs]) > 0.93
    assert min(run.margin for run in runs) > 1e-3


def test_student_quantiles():
    assert [student_t95(d) for d in (1, 2, 5, 30)] == pytest.approx([12.706, 4.303, 2.571, 2.042], rel=0.01)


def test_simulation_is_the_same_for_any_number_of_threads():
    assert len({hmmcos.simulate(oracles.CASINO, 70_001, 300, jobs=jobs) for jobs in (1, 2, 5)}) == 1


def test_long_trials_give_the_sampled_and_decoded_share():
    drawn = hmmcos.sample(oracles.CASINO, count=2, length=600_000)
    right = np.equal(hmmcos.decode(oracles.CASINO, drawn.symbols).paths, drawn.states).mean()
    assert hmmcos.simulate(oracles.CASINO, 2, 600_000).accuracy == pytest.approx(right, abs=1e-15)


def test_memory_does_not_grow_with_the_trials():
    def peak(trials):
        tracemalloc.start()
        hmmcos.simulate(oracles.M, trials, jobs=1)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(100)
    assert peak(3_000_000) < 1.5 * peak(100_000)


def test_a_model_out_of_reach_is_simulated_to_a_tenth_of_a_point():
    prediction = hmmcos.predict(oracles.dense_model(0, 6, 6, stay=0.8), 100)
    assert prediction.method == "simulated"
    assert 0 < prediction.margin <= 0.001


def test_a_small_error_rate_is_simulated_to_a_fiftieth_of_itself_unless_a_precision_is_given():
    hmm = HMM("uniform", chains.sticky(2, 0.99), channels=[hmmcos.Gaussian("x", [0, 3], [1, 1])])
    usual, rough, fine = (hmmcos.predict(hmm, 100, precision=precision) for precision in (None, 0.01, 1.5e-5))
    assert fine.margin <= 1.5e-5 < usual.margin <= 0.02 * usual.error_rate < 0.001
    assert usual.margin <= rough.margin


def test_each_position_alone_is_marked_where_it_is_simulated(sh):
    assert re.search(r"each step alone +about \d", sh("predict", "scenarios/machine.yaml", "--length", 10).stdout)
    assert re.search(r"each step alone +\d", sh("predict", "scenarios/casino.yaml", "--length", 10).stdout)


def test_the_baselines_by_group(sh):
    """a and b are one group. Seeing x, the likeliest state is c, but the likeliest group is theirs."""
    chain = "states: [a, b, c]\ngroups: {ab: [a, b]}\ninitial: uniform\ntransition: {stay: 0.8}\n"
    sh.write("g.yaml", chain + "symbols: [x, y, z]\nemission: [[0.4, 0.6, 0], [0.4, 0.6, 0], [0.5, 0.1, 0.4]]")
    [row] = sh.rows("predict", "g.yaml", "--length", 5)
    assert row["each_position_alone"] == pytest.approx((0.5 + 0.6 + 0.4) / 3)
    assert row["groups"]["each_position_alone"] == pytest.approx((0.8 + 1.2 + 0.4) / 3)
    assert row["groups"]["commonest_group"] == pytest.approx(2 / 3)

    sh.write("n.yaml", chain + "channels: [{name: x, gaussian: {mean: [0, 0, 2], sd: [1, 1, 1]}}]")
    [row] = sh.rows("predict", "n.yaml", "--length", 5)
    boundary, phi = 1 + np.log(2) / 2, NormalDist().cdf
    assert row["groups"]["each_position_alone"] == pytest.approx((2 * phi(boundary) + phi(2 - boundary)) / 3, abs=1e-3)


@pytest.mark.parametrize("path", sorted((ROOT / "scenarios").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_default_report_fits_a_screen(sh, monkeypatch, path):
    for budget in ("EXACT_BUDGET", "SIMULATION_BUDGET", "BREAKDOWN_BUDGET"):
        monkeypatch.setattr(costs, budget, 1e7)
    choice = {"paper_3x3": ["--scenario", "3(2)"], "paper_4x4": ["--scenario", "4(2)"]}.get(path.stem, [])
    lines = sh("predict", path, *choice).stdout.splitlines()
    assert lines[3].startswith("Accuracy")
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80


def test_a_tiny_error_rate_keeps_its_digits(sh):
    sh.write("t.yaml", "emission: [[0.999999999, 1e-9], [1e-9, 0.999999999]]\ntransition: {stay: 0.9}")
    [row] = sh.rows("predict", "t.yaml", "--length", 100)
    assert (row["method"], row["error_rate"]) == ("exact", pytest.approx(1e-9, rel=1e-3))
    shown = sh("predict", "t.yaml", "--length", 100, "--details").stdout
    assert "99.99999990%" in shown
    assert "1 billion" in shown


def test_the_casino_report(sh):
    [row] = sh.rows("predict", "scenarios/casino.yaml", "--length", 300)
    assert row["accuracy"] == pytest.approx(0.793625303446, abs=1e-9)
    assert row["segments_found"]["loaded"] == pytest.approx(0.42, abs=0.03)
    assert np.trace(row["confusion"]) == pytest.approx(row["accuracy"], abs=0.003)
    fair = np.mean([2 / 3 - 0.85**t / 6 for t in range(300)])
    assert row["commonest_state"] == pytest.approx(fair)
    assert row["each_position_alone"] == pytest.approx(fair * 5 / 6 + (1 - fair) / 2)
    assert (row["switching"], row["filtering"]) == (
        pytest.approx(0.809446, abs=1e-6),
        pytest.approx(0.77365, abs=0.002),
    )
    assert row["held_out"] is None
    assert row["spread"][0] < row["accuracy"] < row["posterior"] < row["spread"][1]


def test_the_report_has_four_lengths_and_goes_by_group(sh, monkeypatch):
    monkeypatch.setattr("hmmcos.costs.SIMULATION_BUDGET", 1e8)
    lines = sh("predict", "scenarios/cpg_islands.yaml").stdout.splitlines()
    assert lines[1].split() == ["Length", "10", "100", "1,000", "10,000"]
    island = next(line for line in lines if line.startswith("island"))
    assert float(re.search(r"\+/-(\S+)", island)[1]) < 5  # it is rare, so it takes more trials than the accuracy does
    assert ["Baseline:", "commonest", "group", *["99.01%"] * 4] in [line.split() for line in lines]


def test_unreachable_states_and_groups(sh):
    model = "initial: [1,0,0,0]\ntransition: [[0,1,0,0],[0,0,1,0],[0,0,1,0],[0,0,0,1]]\nemission: [[1],[1],[1],[1]]"
    sh.write("u.yaml", model + "\ngroups: {early: [S1, S2]}")
    short, long = sh.rows("predict", "u.yaml", "--length", 2, "--length", 4)
    assert (short["unreachable"], long["unreachable"]) == (["S3", "S4"], ["S4"])
    assert long["recall"] == {"S1": 1, "S2": 1, "S3": 1, "S4": None}
    assert long["groups"]["confusion"] == [[0.5, 0, 0], [0, 0.5, 0], [0, 0, 0]]


def test_cosines():
    hmm = HMM(emission=[[0.6, 0.2, 0.2], [0.4, 0.5, 0.1], [0.45, 0.1, 0.45]])
    assert hmmcos.cosine_formula(hmm).pairwise == pytest.approx([0.837, 0.889, 0.659], abs=1e-3)
    assert hmmcos.cosine_formula(hmm, "columns").pairwise == pytest.approx([0.784, 0.849, 0.491], abs=1e-3)
    wide = oracles.dense_model(0, 3, 1200)
    units = wide.emission / np.linalg.norm(wide.emission, axis=0)
    assert hmmcos.cosine_formula(wide, "columns").mean == pytest.approx(
        (units.T @ units)[np.triu_indices(1200, 1)].mean()
    )


@pytest.mark.parametrize(("rare", "precision"), [(0.001, None), (0.005, None), (0.005, 0.001)])
def test_the_interval_covers_when_a_rare_regime_hides_among_ordinary_errors(rare, precision):
    initial = [(1 - rare) / 2] * 2 + [rare / 2] * 2
    hmm = HMM(initial, np.kron(np.eye(2), np.full((2, 2), 0.5)), [[0.99, 0.01, 0], [0.01, 0.99, 0], *[[0, 0, 1]] * 2])
    trials, truth = 100_000 if precision else 1000, 0.99 * (1 - rare) + 0.5 * rare
    runs = [hmmcos.simulate(hmm, trials, 300, seed, precision=precision, jobs=1) for seed in range(100)]
    assert np.mean([run.low <= truth <= run.high for run in runs]) > 0.9


def test_group_accuracy_is_that_of_the_groups(sh):
    emission = "[[.4999, .5, 1e-4], [.5, .4999, 1e-4], [0, 0, 1]]"
    sh.write("g.yaml", f"emission: {emission}\ngroups: {{alike: [S1, S2]}}")
    [row] = sh.rows("predict", "g.yaml", "--length", 100)
    assert 1 - row["groups"]["accuracy"] == pytest.approx(2e-4 / 3, rel=0.3)


def test_what_was_not_seen_is_not_called_perfect(sh):
    sh.write("r.yaml", "initial: [1, 1e-12]\ntransition: {stay: 1}\nemission: [[1], [1]]")
    assert sh.rows("predict", "r.yaml", "--length", 10)[0]["balanced_accuracy"] is None
    sh.write("p.yaml", "transition: {stay: 0}\nemission: [[.6, .4], [.4, .6]]")
    assert ">99.99999999999%" in sh("predict", "p.yaml", "--length", 2001).stdout


@pytest.mark.parametrize("arguments", [{"trials": 1e4}, {"length": 2.5}, {"seed": None}, {"jobs": 0}])
def test_counts_are_whole_numbers(arguments):
    with pytest.raises(InputError):
        hmmcos.simulate(oracles.M, **arguments)
