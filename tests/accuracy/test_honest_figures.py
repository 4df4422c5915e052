"""Figures that drift, luck or a coincidence of names must not distort."""

import math

import numpy as np
import pytest

import hmmcos
from hmmcos.model.scenario import Scenario
from hmmcos.report.predict import prediction_report

STUDENT_T95_OF_TEN = 2.262


def sensors(**reliabilities):
    """Two states with no memory, so that a sensor on its own is right as often as it is reliable."""
    channels = [hmmcos.Channel(name, [[p, 1 - p], [1 - p, p]]) for name, p in reliabilities.items()]
    return hmmcos.HMM(transition=np.full((2, 2), 0.5), channels=channels)


def days_of_drift():
    """100 days in ten spells. Sensor a is always right in the first seven, and b in the rest; the other guesses."""
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=(100, 50))
    readings = rng.integers(2, size=(100, 50, 2))
    readings[:70, :, 0] = states[:70]
    readings[70:, :, 1] = states[70:]
    return readings, states


def test_a_gain_that_drifts_has_the_interval_of_ten_long_parts():
    readings, states = days_of_drift()
    advice = hmmcos.advise(sensors(a=0.9, b=0.8), 10, sequences=list(readings), states=list(states), precision=0.05)
    drop_a = min(advice.changes, key=lambda change: change.gain)

    # The model follows a, and without it b.
    by_spell = (readings == states[..., None]).reshape(10, -1, 2).mean(axis=1)
    gains = by_spell[:, 1] - by_spell[:, 0]
    margin = STUDENT_T95_OF_TEN * gains.std(ddof=1) / math.sqrt(10)
    assert drop_a.gain == pytest.approx(gains.mean())
    assert (drop_a.low, drop_a.high) == pytest.approx((gains.mean() - margin, gains.mean() + margin), abs=0.002)


def test_a_lead_that_comes_in_spells_is_a_tie_and_a_steady_one_is_not():
    readings, states = days_of_drift()

    def best_sensor(days):
        data = {"sequences": list(readings[days]), "states": list(states[days])}
        return hmmcos.advise(sensors(a=0.9, b=0.8), 10, keep=1, precision=0.05, **data).sets[0]

    in_spells = best_sensor(np.arange(100))
    interleaved = best_sensor(np.arange(100).reshape(10, 10).T.ravel())
    assert in_spells.raw_accuracy == pytest.approx(interleaved.raw_accuracy)
    assert in_spells.tied
    assert not interleaved.tied


def test_the_best_of_many_equal_sensors_are_not_credited_with_their_luck_in_the_search(monkeypatch):
    """The budget leaves 8 trials for each stage. On those of the search, the best 20 lead by 7 standard errors."""
    monkeypatch.setattr("hmmcos.costs.CHOOSING_BUDGET", 1)
    length, trials = 4000, 8
    hmm = sensors(**{f"sensor{i}": 0.7 for i in range(200)})
    sets = hmmcos.advise(hmm, length, keep=1).sets

    standard_error = math.sqrt(0.7 * 0.3 / (length * trials * len(sets)))
    assert np.mean([found.raw_accuracy for found in sets]) == pytest.approx(0.7, abs=3 * standard_error)
    assert sets[0].low < 0.7 < sets[0].high
    assert sets[0].accuracy < sets[0].raw_accuracy


@pytest.mark.parametrize("n", [2, 3, 6])
@pytest.mark.parametrize("lead", [0, 1])
def test_equal_names_break_a_tie_in_matching_but_never_outweigh_a_step(n, lead):
    """Each state is decoded once where the label is its own name, and once or more where it is the next state's."""
    names = list("zyxwvu"[:n])  # not sorted, so that no tie falls to equal names by chance
    hmm = hmmcos.HMM(transition=np.full((n, n), 1 / n), emission=np.eye(n), states=names)
    own = np.arange(n)
    following = (own + 1) % n
    decoded = np.concatenate([own, own, own[:lead]])
    labels = [names[i] for i in np.concatenate([following, own, following[:lead]])]

    evaluation = hmmcos.evaluate(hmm, [decoded], [labels], match=True)
    partners = following if lead else own
    assert evaluation.matching == {state: names[i] for state, i in zip(names, partners, strict=True)}
    assert evaluation.accuracy == pytest.approx((n + lead) / (2 * n + lead))


def test_the_share_of_a_rare_group_is_exact_and_its_simulated_figures_carry_their_doubt(sh):
    """Islands begin at a rate of 1 in 100,000 steps and end at 1 in 1,000, so they hold 1/101 of the steps."""
    arguments = "predict", "scenarios/cpg_islands.yaml", "--length", 10_000
    islands = [sh.rows(*arguments, "--seed", seed)[0]["groups"] for seed in range(4)]
    assert [found["shares"]["island"] for found in islands] == pytest.approx([1 / 101] * 4, abs=2e-5)
    rates = np.array([found["segments_found"]["island"] for found in islands])
    margins = np.array([found["segments_found_margin"]["island"] for found in islands])
    assert np.ptp(rates) > 0.03
    assert (rates - margins).max() < (rates + margins).min()
    assert "0.99%" in sh(*arguments).stdout


def test_what_was_simulated_too_thinly_is_left_blank(monkeypatch):
    monkeypatch.setattr("hmmcos.costs.BREAKDOWN_BUDGET", 1)
    hmm = hmmcos.HMM("stationary", [[0.9998, 0.0002], [0.1, 0.9]], [[0.9, 0.1], [0.1, 0.9]])
    details = hmmcos.predict(hmm, 20_000).details
    assert 0 < details.states.segments[1] < 10
    assert (details.states.recall["S2"], details.states.segments_found["S2"], details.spread) == (None, None, None)


def sticky_sensors(stay, *reliabilities):
    named = {f"c{i}": reliability for i, reliability in enumerate(reliabilities)}
    return sensors(**named).replace(transition=[[stay, 1 - stay], [1 - stay, stay]])


@pytest.fixture
def advice_on_samples(monkeypatch):
    """Of one sequence for each seed. The model's own figures are not wanted, so they get no budget."""

    def each(hmm, length, seeds, **arguments):
        for budget in ("ADVICE_BUDGET", "CHOOSING_BUDGET", "EXACT_BUDGET"):
            monkeypatch.setattr(f"hmmcos.costs.{budget}", 1e4)
        for seed in range(seeds):
            drawn = hmmcos.sample(hmm, length=length, seed=seed)
            yield hmmcos.advise(hmm, 10, sequences=drawn.symbols, states=drawn.states, jobs=1, **arguments)

    return each


def test_the_interval_of_a_drop_covers_where_the_state_seldom_changes(advice_on_samples):
    hmm = sticky_sensors(0.99, 0.8, 0.7)
    both = hmmcos.predict(hmm, 1000).accuracy
    truth = {
        name: hmmcos.predict(sticky_sensors(0.99, p), 1000).accuracy - both for name, p in (("c0", 0.7), ("c1", 0.8))
    }
    drops = [c for advice in advice_on_samples(hmm, 1000, 150) for c in advice.changes if c.change == "drop"]
    assert 0.9 <= np.mean([drop.low <= truth[drop.channel] <= drop.high for drop in drops]) <= 0.98


def test_the_interval_of_the_best_of_equal_sets_covers_and_each_has_its_own_figure(advice_on_samples):
    truth = hmmcos.predict(sticky_sensors(0.9, 0.7, 0.7), 3000).accuracy
    rankings = [advice.sets for advice in advice_on_samples(sticky_sensors(0.9, *[0.7] * 6), 3000, 150, keep=2)]
    assert 0.9 <= np.mean([sets[0].low <= truth <= sets[0].high for sets in rankings]) <= 0.98
    for sets in rankings:
        assert np.diff([s.accuracy for s in sets]) == pytest.approx(np.diff([s.raw_accuracy for s in sets]))


def test_a_set_that_leads_clearly_keeps_its_score(advice_on_samples):
    [advice] = advice_on_samples(sticky_sensors(0.9, 0.9, 0.6, 0.6), 5000, 1, keep=1)
    assert advice.sets[0].accuracy == advice.sets[0].raw_accuracy


def test_the_interval_of_a_gain_is_by_subject_wherever_their_rows_stand(sh):
    """The ten spells are ten people, with ten days each."""
    readings, states = days_of_drift()
    hmmcos.save(sensors(a=0.9, b=0.8), "m.yaml")
    symbols, names = sensors(a=0.9).channels[0].symbols, sensors(a=0.9).states
    rows = [
        f"p{day // 10},d{day},{names[state]},{symbols[a]},{symbols[b]}"
        for day in np.arange(100).reshape(10, 10).T.ravel()
        for state, (a, b) in zip(states[day], readings[day], strict=True)
    ]
    sh.write("d.csv", "\n".join(["subject,sequence,state,a,b", *rows]))
    arguments = "advise", "m.yaml", "--data", "d.csv", "--precision", "5%"
    drop_a = min(sh.rows(*arguments), key=lambda row: row["gain"])

    by_person = (readings == states[..., None]).reshape(10, -1, 2).mean(axis=1)
    margin = STUDENT_T95_OF_TEN * (by_person[:, 1] - by_person[:, 0]).std(ddof=1) / math.sqrt(10)
    assert drop_a["high"] - drop_a["gain"] == pytest.approx(margin, abs=0.002)
    assert "The intervals are for new subjects." in sh(*arguments).stdout


def test_a_models_own_accuracy_has_one_value_at_one_length():
    truth = hmmcos.HMM(transition=[[0.9, 0.1], [0.1, 0.9]], channels=[hmmcos.Gaussian("x", [0, 1], [1, 1])])
    sample = hmmcos.sample(truth, count=20, length=100)
    hmm = hmmcos.fit(list(sample.symbols), list(sample.states), gaussian=True).model
    predictions = [hmmcos.predict(hmm, length, seed=3) for length in (10, 100)]
    note = prediction_report(Scenario(hmm), predictions).tables[0].notes[0]
    assert note.startswith(f"At length 100, as in its data, the model expects {predictions[1].accuracy:.2%}")
