from xml.etree import ElementTree

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, Gaussian, InputError
from hmmcos.model import chains
from tests.oracles import CASINO


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    for name in ("TRAINING_BUDGET", "UNLABELLED_TRAINING_BUDGET"):
        monkeypatch.setattr(f"hmmcos.costs.{name}", 5e8)


def test_the_casinos_curve_agrees_with_a_plain_simulation(sh):
    # Means of 1,000 training sets, each +/-0.0012, from a NumPy program that shares no code with hmmcos.
    reference = {300: 0.7764, 900: 0.7887, 9000: 0.7939}
    sizes = [f"--trained-on={steps}" for steps in reference]
    rows = sh.rows("predict", "scenarios/casino.yaml", "--length", 300, *sizes, "-o", "curve.svg")
    assert [row["trained_on"] for row in rows] == list(reference)
    assert all(row["low"] - 0.0012 < reference[row["trained_on"]] < row["high"] + 0.0012 for row in rows)
    assert "Labelled training steps" in ElementTree.parse("curve.svg").getroot().itertext()


def test_the_spread_is_that_of_the_fits_and_not_of_their_tests():
    drawn = hmmcos.sample(CASINO, count=1500, length=20, seed=1)
    sets = zip(drawn.symbols.reshape(100, 15, 20), drawn.states.reshape(100, 15, 20), strict=True)
    fits = [hmmcos.fit(x, states, pseudocount=0).model for x, states in sets]
    fits = [CASINO.replace(initial=f.initial, transition=f.transition, emission=f.emission + 1e-4) for f in fits]
    accuracies = [hmmcos.simulate(CASINO, 10_000, 20, decode_with=fit, jobs=1).accuracy for fit in fits]
    found = hmmcos.predict(CASINO, 20, trained_on=300)
    assert found.training_spread == pytest.approx(np.quantile(accuracies, [0.05, 0.95]), abs=0.015)
    # Every fit to this model is right half the time, though 90% of their tests would span 4 points.
    blind = HMM("uniform", chains.sticky(2, 0.9), [[0.5, 0.5]] * 2)
    assert np.ptp(hmmcos.predict(blind, 20, trained_on=300).training_spread) < 0.02


def test_a_state_that_training_never_shows_is_never_decoded():
    stuck = HMM("uniform", np.eye(2), channels=[Gaussian("x", [0, 9], [1, 1])])
    assert hmmcos.predict(stuck, 50, trained_on=50).accuracy == pytest.approx(0.5, abs=0.01)


def test_unlabelled_fits_are_matched_to_the_true_states():
    hmm = HMM("uniform", chains.sticky(2, 0.9), channels=[Gaussian("x", [3, 0], [1, 1])])
    found = hmmcos.predict(hmm, 100, trained_on=1000, unlabelled=True)
    assert found.accuracy == pytest.approx(found.true_model.accuracy, abs=0.003)


def test_the_result_is_the_same_for_any_number_of_threads(monkeypatch):
    monkeypatch.setattr("hmmcos.costs.TRAINING_BUDGET", 1)
    assert len({hmmcos.predict(CASINO, 300, trained_on=600_000, jobs=jobs) for jobs in (1, 3)}) == 1


def test_a_list_of_sizes_gives_what_each_gives_alone():
    curve = hmmcos.predict(CASINO, 100, trained_on=[3000, 1000], precision=0.05)
    assert curve == [hmmcos.predict(CASINO, 100, trained_on=steps, precision=0.05) for steps in (3000, 1000)]
    assert curve[0].accuracy > curve[1].accuracy


def test_refusals(sh):
    assert "goes with --trained-on" in sh.refusal("predict", "m.yaml", "--unlabelled")
    with pytest.raises(InputError, match="fewer steps"):
        hmmcos.predict(CASINO, 300, trained_on=10**8, unlabelled=True)
