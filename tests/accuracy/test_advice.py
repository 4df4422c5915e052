"""Advice on data, sets of channels, and the refusal to advise from a model that is far off."""

from itertools import combinations
from statistics import NormalDist
from xml.etree import ElementTree

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, Gaussian, InputError, Multivariate
from hmmcos.accuracy.advise import Search, Sensor
from hmmcos.model import chains
from tests import oracles
from tests.oracles import CASINO

HOME = "scenarios/smart_home.yaml"


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    for name in ("ADVICE_BUDGET", "CHOOSING_BUDGET", "SIMULATION_BUDGET"):
        monkeypatch.setattr(f"hmmcos.costs.{name}", 2e8)


def sensors(*qualities):
    return oracles.with_channels(CASINO, *([[p, 1 - p], [1 - p, p]] for p in qualities))


def only(hmm, names):
    return hmm.replace(channels=[channel for channel in hmm.channels if channel.name in names])


def on_samples(hmm, count, length, seed=0, source=None, **arguments):
    drawn = hmmcos.sample(source or hmm, count=count, length=length, seed=seed)
    return hmmcos.advise(hmm, sequences=drawn.symbols, states=drawn.states, jobs=1, **arguments)


def drifting_sensors(steps, seed):
    """`sharp` is right but for its own noise. The three others share a slow drift, which no such model knows of."""
    random = np.random.default_rng(seed)
    states = hmmcos.sample(HMM("uniform", chains.sticky(2, 0.98), np.eye(2)), length=steps, seed=seed).states[0]
    drift = np.repeat(random.normal(0, 0.7, steps // 100), 100)
    columns = [states + random.normal(0, 0.4, steps), *(states + drift + random.normal(0, 0.1, steps) for _ in "abc")]
    return states, np.column_stack(columns)


@pytest.fixture
def drifting(sh):
    states, x = drifting_sensors(6000, 0)
    np.savetxt("d.csv", np.column_stack([states, x]), "%g", ",", header="state,sharp,a,b,c", comments="")
    sh("fit", "d.csv", *(f"--gaussian={name}" for name in ("sharp", "a", "b", "c")), "-o", "f.yaml")


@pytest.mark.parametrize("seed", range(3))
def test_the_best_sets_are_those_that_exact_accuracies_give(seed):
    emissions = [oracles.dense_model(10 * seed + c, 2, 2).emission for c in range(5)]
    hmm = oracles.with_channels(CASINO, *emissions)
    names = [channel.name for channel in hmm.channels]
    exact = {pair: hmmcos.predict(only(hmm, pair), 6).accuracy for pair in combinations(names, 2)}
    advice = hmmcos.advise(hmm, 6, keep=2)
    assert advice.search.is_exhaustive
    assert {tuple(chosen.channels) for chosen in advice.sets} == set(exact)
    assert all(abs(chosen.accuracy - exact[tuple(chosen.channels)]) < 2.5 * chosen.margin for chosen in advice.sets)
    assert max(exact, key=exact.get) in [tuple(chosen.channels) for chosen in advice.sets if chosen.rank == 1]


def test_a_swap_mends_a_greedy_start():
    def loss(variant):
        return -10 * ({1, 2} <= set(variant.columns)) - 2 * (0 in variant.columns) - (1 in variant.columns)

    search = Search([Sensor(str(c), (c,)) for c in range(30)], keep=2, affordable=100)
    assert not search.is_exhaustive
    assert search.run(lambda variants: map(loss, variants))[0].columns == (1, 2)


@pytest.mark.parametrize("keep", [3, 21])
def test_many_channels_are_searched_greedily(sh, keep):
    good = range(5, 5 + keep) if keep == 3 else range(3, 24)
    hmmcos.save(sensors(*((0.8 if keep == 3 else 0.58) if c in good else 0.5 for c in range(24))), "w.yaml")
    report = sh.json("advise", "w.yaml", "--keep", keep, "--length", 100)
    assert report["settings"]["search"] == "greedy"
    assert [f"c{c}" for c in good] in [row["channels"] for row in report["rows"] if row["rank"] == 1]


def test_the_luckiest_of_equal_sets_is_tied_and_not_flattered(monkeypatch):
    monkeypatch.setattr("hmmcos.costs.CHOOSING_BUDGET", 1e6)
    hmm = sensors(*[0.7] * 10)
    truth = hmmcos.predict(only(hmm, ["c0"]), 30).accuracy
    winners = [on_samples(hmm, 40, 30, seed, keep=1).sets[0] for seed in range(60)]
    assert np.mean([winner.raw_accuracy for winner in winners]) > truth + 0.02
    assert np.mean([winner.accuracy for winner in winners]) == pytest.approx(truth, abs=0.01)
    assert np.mean([winner.last_rank for winner in winners]) > 9


@pytest.mark.parametrize("objective", ["overall", "balanced"])
def test_measured_gains_are_those_of_decoding_each_way(objective):
    hmm, lengths = sensors(0.8, 0.7), [700, 40, 300, 5]
    drawn = hmmcos.sample(hmm, length=sum(lengths))
    x, states = drawn.symbols[0], np.ma.array(drawn.states[0], mask=np.arange(sum(lengths)) % 7 == 0)

    def value(model, observed, decoder=None):
        right = hmmcos.decode(model, observed, decoder, lengths=lengths).path == states
        return right.mean() if objective == "overall" else np.mean([right[states.data == i].mean() for i in (0, 1)])

    advice = hmmcos.advise(hmm, objective=objective, sequences=x, states=states, lengths=lengths)
    changed = {"c0": value(only(hmm, ["c1"]), x[:, 1]), "c1": value(only(hmm, ["c0"]), x[:, 0])}
    changed[None] = value(hmm, x, "posterior")
    assert advice.baseline.accuracy == pytest.approx(value(hmm, x))
    measured = {change.channel: change.gain for change in advice.changes if change.basis == "data"}
    assert measured == pytest.approx({channel: figure - value(hmm, x) for channel, figure in changed.items()})
    assert {(c.change, c.rank) for c in advice.changes if c.basis == "model"} == {("repeat", None)}


@pytest.mark.parametrize(("count", "length"), [(1, 3000), (150, 20)])
def test_the_interval_of_a_measured_gain_covers(count, length, monkeypatch):
    monkeypatch.setattr("hmmcos.costs.ADVICE_BUDGET", 1e5)
    hmm = sensors(0.8, 0.7)
    truth = hmmcos.predict(only(hmm, ["c1"]), length).accuracy - hmmcos.predict(hmm, length).accuracy
    monkeypatch.setattr("hmmcos.costs.EXACT_BUDGET", 0)
    changes = (change for seed in range(150) for change in on_samples(hmm, count, length, seed).changes)
    assert (
        0.9 <= np.mean([c.low <= truth <= c.high for c in changes if (c.change, c.channel) == ("drop", "c0")]) < 0.995
    )


def test_data_overrules_a_model_that_is_far_off(sh, drifting):
    refusal = sh.refusal("advise", "f.yaml")
    assert "--data" in refusal
    assert "--assume-model" in refusal
    assert "held-out" in sh("advise", "f.yaml", "--assume-model").stdout
    report = sh.json("advise", "f.yaml", "--data", "d.csv", "--folds", 5)
    costliest = [row for row in report["rows"] if row["change"] == "drop"][-1]
    assert costliest["channel"] == "sharp"
    assert costliest["high"] < costliest["model_gain"]
    assert report["settings"]["baseline"] == pytest.approx(hmmcos.load("f.yaml").fitted.held_out.accuracy)
    assert sh.rows("advise", "f.yaml", "--data", "d.csv", "--folds", 5, "--keep", 1)[0]["channels"] == ["sharp"]
    assert [report["settings"][key] for key in ("sequences", "steps", "subjects")] == [1, 6000, None]
    assert "flatters" in sh("advise", "f.yaml", "--data", "d.csv").stdout


def test_a_python_caller_is_told_of_keywords_and_not_of_flags(drifting):
    hmm = hmmcos.load("f.yaml")
    states, x = drifting_sensors(500, 1)
    calls = {
        "assume_model=True": lambda: hmmcos.advise(hmm),
        "folds= applies only to data": lambda: hmmcos.advise(hmm, folds=5),
        "give them with states=": lambda: hmmcos.advise(hmm, sequences=[x]),
        "states= applies only to data": lambda: hmmcos.advise(hmm, states=[states]),
        "goes with trained_on=": lambda: hmmcos.predict(hmm, 10, unlabelled=True),
    }
    for keyword, call in calls.items():
        with pytest.raises(InputError, match=keyword) as refusal:
            call()
        assert "--" not in str(refusal.value)


def test_predict_leads_with_the_held_out_accuracy(sh, drifting):
    held_out = hmmcos.load("f.yaml").fitted.held_out
    shown = sh("predict", "f.yaml", "--length", 100).stdout
    assert f"{held_out.accuracy:.2%}" in shown.splitlines()[0]
    assert "The two disagree" in shown
    [row] = sh.rows("predict", "f.yaml", "--length", 100)
    assert (row["held_out"], row["agrees_with_held_out"]) == (pytest.approx(held_out.accuracy), False)


@pytest.mark.parametrize("seed", range(5))
def test_a_model_that_suits_its_data_is_not_refused(sh, seed):
    sh("sample", HOME, "--count", 10, "--length", 144, "--seed", seed, "-o", "d.csv")
    sh("fit", "d.csv", "-o", "f.yaml")
    assert len(sh.rows("advise", "f.yaml", "--precision", "2%")) == 9


def test_the_groups_objective_forgives_errors_within_a_group():
    within, between = np.eye(2)[[0, 1, 0]] * 0.8 + 0.1, np.eye(2)[[0, 0, 1]] * 0.6 + 0.2
    hmm = oracles.with_channels(HMM(emission=within), within, between).replace(groups={"g": ["S1", "S2"]})
    by_group = {chosen.channels[0]: chosen.accuracy for chosen in hmmcos.advise(hmm, 50, "groups", keep=1).sets}
    assert by_group == pytest.approx({"c1": 0.8, "c0": 2 / 3}, abs=0.005)
    assert hmmcos.advise(hmm, 50, keep=1).sets[0].channels == ["c0"]
    drawn = hmmcos.sample(hmm, count=100, length=50)
    data = {"sequences": drawn.symbols, "states": np.array(["g", "g", "S3"])[drawn.states]}
    assert hmmcos.advise(hmm, objective="groups", keep=1, **data).sets[0].accuracy == pytest.approx(0.8, abs=0.02)
    with pytest.raises(InputError, match="objective='groups'"):
        hmmcos.advise(hmm, **data)


def test_a_second_measurement_divides_the_noise_by_the_root_of_two():
    def model(sd):
        return HMM(channels=[Gaussian("x", [0, 1], [sd, sd])])

    twice = hmmcos.advise(model(1), 100).changes[0]
    gain = hmmcos.predict(model(0.5**0.5), 100).accuracy - hmmcos.predict(model(1), 100).accuracy
    assert (twice.change, twice.gain) == ("repeat", pytest.approx(gain, abs=0.002))


def gains(advice):
    return {(change.change, change.channel): change.gain for change in advice.changes}


def test_a_column_that_is_useless_alone_can_be_worth_keeping():
    """Independent steps in two equally likely states are right with chance Phi(d / 2), at Mahalanobis distance d."""

    def accuracy(squared_distance):
        return NormalDist().cdf(squared_distance**0.5 / 2)

    pair = Multivariate("pair", ["signal", "noise"], [[0, 0], [1, 0]], [[[1, 0.9], [0.9, 1]]] * 2)
    hmm, of_pair = HMM(channels=[Gaussian("other", [0, 1.2], [1, 1]), pair]), 1 / (1 - 0.9**2)
    distances = {
        ("posterior", None): 1.44 + of_pair,
        ("drop", "other"): of_pair,
        ("drop", "signal"): 1.44,
        ("drop", "noise"): 1.44 + 1,
        ("repeat", "other"): 2 * 1.44 + of_pair,
        ("repeat", "pair"): 1.44 + 2 * of_pair,
    }
    expected = {change: accuracy(distance) - accuracy(1.44 + of_pair) for change, distance in distances.items()}
    assert gains(hmmcos.advise(hmm, 100)) == pytest.approx(expected, abs=0.005)
    assert hmmcos.advise(hmm, 100, keep=1).sets[0].channels == ["other"]
    best = hmmcos.advise(hmm, 100, keep=2).sets[0]
    assert (best.channels, best.accuracy) == (["signal", "noise"], pytest.approx(accuracy(of_pair), abs=0.005))

    whole = gains(hmmcos.advise(hmm, 100, sensors={"all": "*"}))
    twice = accuracy(2 * (1.44 + of_pair)) - accuracy(1.44 + of_pair)
    assert whole == pytest.approx({("posterior", None): 0, ("repeat", "all"): twice}, abs=0.005)
    with pytest.raises(InputError, match="'pair' has the name of another"):
        hmmcos.advise(hmm, sensors={"pair": ["other", "noise"]})


def test_a_sensor_that_spans_channels_leaves_the_marginal_model():
    random = np.random.default_rng(0)
    mean, roots = random.normal(0, 0.5, (2, 3)), random.normal(0, 1, (2, 3, 5))
    covariance, die = roots @ roots.transpose(0, 2, 1), CASINO.channels[0].replace(name="die")
    hmm = CASINO.replace(channels=[Multivariate("m", ["x", "y", "z"], mean, covariance), die])
    ends = Multivariate("m", ["x", "z"], mean[:, ::2], covariance[:, ::2, ::2])
    middle = Gaussian("y", mean[:, 1], covariance[:, 1, 1] ** 0.5)
    drawn = hmmcos.sample(hmm, length=2000)
    x, states = drawn.symbols[0], drawn.states[0]

    def accuracy(channels, columns):
        return np.mean(hmmcos.decode(hmm.replace(channels=channels), [x[:, columns]]).path == states)

    alone = {"ends": accuracy([ends], [0, 2]), "rest": accuracy([middle, die], [1, 3])}
    arguments = {"sequences": [x], "states": [states], "sensors": {"rest": ["die", "y"], "ends": "x,z"}}
    advice = hmmcos.advise(hmm, **arguments)
    assert advice.sensors == {"ends": ["x", "z"], "rest": ["y", "die"]}
    assert advice.baseline.accuracy + gains(advice)["drop", "rest"] == pytest.approx(alone["ends"])
    assert advice.baseline.accuracy + gains(advice)["drop", "ends"] == pytest.approx(alone["rest"])
    assert [name for change, name in gains(advice) if change == "repeat"] == ["m"]
    kept = hmmcos.advise(hmm, keep=1, **arguments).sets
    assert {chosen.channels[0]: chosen.raw_accuracy for chosen in kept} == pytest.approx(alone)


@pytest.mark.parametrize("family", ["--gaussian", "--multivariate"])
def test_a_sensor_kept_in_folds_scores_as_a_fit_to_its_columns_alone(sh, drifting, family):
    for name, columns in (("all", "sharp:c"), ("part", "a:c")):
        sh("fit", "d.csv", family, columns, "--pseudocount", 0, "-o", f"{name}.yaml")
    arguments = "advise", "all.yaml", "--data", "d.csv", "--folds", 5, "--keep", 1, "--sensor", "drifting=a:c"
    report = sh.json(*arguments)
    assert report["settings"]["sensors"] == {"drifting": ["a", "b", "c"]}
    assert [row["channels"] for row in report["rows"]] == [["sharp"], ["drifting"]]
    assert report["rows"][1]["raw_accuracy"] == pytest.approx(hmmcos.load("part.yaml").fitted.held_out.accuracy)
    assert "The sensor drifting is a, b, c." in sh(*arguments).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--keep", 5], "than the model's 4"),
        (["--keep", 4, "--sensor", "a=motion,door"], "than the model's 3"),
        (["--sensor", "a=motion,door", "--sensor", "b=do*"], "'door' is in two sensors, 'a' and 'b'"),
        (["--sensor", "a=motoin"], "for the sensor 'a', there is no column 'motoin'"),
        (["--sensor", "Door=motion"], "'Door' has the name of another"),
        (["--sensor", "a=motion", "--sensor", "A=door"], "'A' has the name of another"),
        (["--sensor", "a=motion", "--sensor", "a=door"], "given twice"),
        (["--sensor", "a=,"], "at least one column"),
        (["--sensor", "motion"], "not NAME=COLUMNS"),
        (["--folds", 5], "--folds applies only to data; give that with --data"),
        (["--objective", "groups"], "has none"),
        (["--data", "bare.csv"], "no true states"),
        (["--data", "short.csv"], "too little"),
    ],
)
def test_refusals(sh, arguments, message):
    sh.write("bare.csv", "motion\n" + "still\n" * 200)
    sh.write("short.csv", "state,motion\n" + "away,still\n" * 20)
    assert message in sh.refusal("advise", HOME, *arguments)


@pytest.mark.parametrize(
    ("arguments", "text"), [([], "drop knocks"), (["--keep", 2, "--data", "d.csv"], "knocks, valve")]
)
def test_the_plot_names_each_row(sh, arguments, text):
    sh("sample", "scenarios/machine.yaml", "--count", 5, "--length", 200, "-o", "d.csv")
    sh("advise", "scenarios/machine.yaml", *arguments, "-o", "a.svg")
    assert text in ElementTree.parse("a.svg").getroot().itertext()
