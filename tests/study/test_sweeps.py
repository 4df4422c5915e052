from pathlib import Path
from xml.etree import ElementTree

import pytest

import hmmcos
from hmmcos.accuracy.trials import Task
from hmmcos.files import models
from hmmcos.study.grid import AXES, RANDOM_AXES, Axis

DOOR = "name: door\nparameters: {False_Alarm: 0.05, bias: 0.2}\nemission: [[rest, False_Alarm], [bias, rest]]\n"
GAUSSIAN = "{channels: [{name: x, gaussian: {mean: [0, 1], sd: [1, 1]}}]}"


@pytest.fixture(autouse=True)
def door(sh):
    sh.write("door.yaml", DOOR)


def rows_of(sh, config, *options):
    return sh.rows("run", sh.write("c.yaml", config), *options)


def test_noise_is_the_chance_of_a_uniform_symbol(sh):
    rows = rows_of(sh, "scenarios: [{emission: [[1, 0], [0, 1]]}]\nsweep: {noise: [0.1, 0.5]}")
    assert [row["exact"] for row in rows] == pytest.approx([0.95, 0.75])


def test_parameters_are_swept_together_and_before_noise(sh):
    rows = rows_of(
        sh, "scenarios: door.yaml\nsweep: {noise: 0.2, false_alarm: {from: 0, to: 0.3, step: 0.1}, bias: [0, 0.4]}"
    )
    assert [(row["False_Alarm"], row["bias"]) for row in rows] == [(f, b) for f in (0, 0.1, 0.2, 0.3) for b in (0, 0.4)]
    for row in rows:
        assert row["exact"] == pytest.approx(0.8 * (1 - (row["False_Alarm"] + row["bias"]) / 2) + 0.1)
    assert set(rows[0]) - {"False_Alarm", "bias"} <= {*AXES, *models.ROW_FIELDS}
    summary = sh.rows("run", "c.yaml", "--summary")[0]
    assert (summary["swept_bias"], summary["bias"]) == (0, pytest.approx(rows[0]["predicted"] - rows[0]["measured"]))


def test_model_files_reserve_the_name_of_every_axis():
    """The reader of models keeps its own list, so that loading a model need not import the decoders."""
    assert tuple(AXES) == models.AXES
    assert set(RANDOM_AXES) <= set(models.ROW_FIELDS)


def test_a_scenario_without_the_parameter_has_one_row(sh):
    rows = rows_of(sh, "scenarios: [m.yaml, door.yaml]\nsweep: {bias: [0, 0.1]}")
    assert [(row["scenario"], row["bias"]) for row in rows] == [("m", None), ("door", 0), ("door", 0.1)]


@pytest.mark.parametrize(
    ("config", "decoders"),
    [
        ("lag: 3", [("posterior", 3)]),
        ("lag: 3\nsweep: {lag: [0, none]}", [("posterior", 0), ("posterior", None)]),
        ("lag: 0\nsweep: {decoder: [posterior, viterbi]}", [("posterior", 0), ("viterbi", None)]),
        (
            "sweep: {lag: [0, 1], decoder: [viterbi, posterior]}",
            [("viterbi", None), ("posterior", 0), ("posterior", 1)],
        ),
    ],
)
def test_a_lag_goes_to_the_decoder_that_takes_one(sh, config, decoders):
    rows = rows_of(sh, f"scenarios: m.yaml\n{config}")
    assert [(row["decoder"], row["lag"]) for row in rows] == decoders
    for row in rows:
        assert (
            row["measured"] == hmmcos.simulate(hmmcos.load("m.yaml"), decoder=row["decoder"], lag=row["lag"]).accuracy
        )


@pytest.mark.parametrize(
    ("config", "start", "cause"),
    [
        ("scenarios: door.yaml\nsweep:\n  length: 5\n  bias: [0.5, 1.25]", "c.yaml:4:", "invalid with bias = 1.25"),
        ("scenarios: door.yaml\nsweep:\n  bais: [0.5]", "c.yaml:3:", "did you mean 'bias'"),
        (f"scenarios: [m.yaml, {GAUSSIAN}]\nsweep:\n  stay: 0.9\n  noise: [0, 0.1]", "c.yaml:4:", "no meaning"),
        ("scenarios: [{initial: stationary, emission: [[1], [1]]}]\nsweep: {stay: 1}", "c.yaml:2:", "stationary"),
        ("scenarios: m.yaml\ndecoder: viterbi\nlag: 2", "c.yaml:3:", "goes with the posterior decoder"),
        ("scenarios: m.yaml\ndecoder: viterbi\nsweep:\n  lag: [1, 2]", "c.yaml:4:", "goes with the posterior decoder"),
        ("scenarios: m.yaml\nlag: -1", "c.yaml:2:", "lag must be between 0"),
        ("scenarios: m.yaml\npredictors: [switchng]", "c.yaml:2:", "did you mean 'switching'"),
        ("scenarios: m.yaml\nfigure: {width: 800}", "c.yaml:2:", "in inches"),
    ],
)
def test_an_unusable_value_is_refused_with_its_line_before_any_trial(sh, monkeypatch, config, start, cause):
    monkeypatch.delattr(Task, "run")
    said = sh.refusal("run", sh.write("c.yaml", config))
    assert said.startswith(start)
    assert cause in said


def test_adding_an_axis_takes_one_entry(sh, monkeypatch):
    def with_start(scenario, share):
        return type(scenario)(scenario.model.replace(initial=[share, 1 - share]))

    monkeypatch.setitem(
        AXES, "start", Axis("First share", "start {}", lambda node: node.probability("start"), vary=with_start)
    )
    rows = rows_of(sh, "scenarios: m.yaml\nlength: 1\nsweep: {start: [0.5, 1]}", "-o", "p.svg", "-o", "t.md")
    assert [(row["start"], row["exact"]) for row in rows] == [(0.5, pytest.approx(0.75)), (1, 1)]
    assert "| Start |" in Path("t.md").read_text()
    assert "First share" in ElementTree.parse("p.svg").getroot().itertext()


@pytest.mark.parametrize("saved", ["saved.yaml", "saved.json"])
def test_saved_models_rerun_to_the_same_rows(sh, saved):
    config = (
        "scenarios: scenarios/paper_4x4.yaml\nrandom: {count: 3, states: [2, 3], transitions: [uniform, dirichlet]}"
    )
    rows = rows_of(sh, config + "\ncosine: {over: columns}", "--save-models", saved)
    assert sh.rows("run", saved) == rows


def test_saved_models_include_those_that_a_sweep_made(sh):
    sweep = "sweep: {bias: [0.1, 0.1000001], stay: [1/3, 0.9], noise: 0.1, lag: [0, 1]}"
    rows = rows_of(sh, f"scenarios: door.yaml\n{sweep}", "--save-models", "saved.yaml")
    again = rows_of(sh, "scenarios: saved.yaml\nsweep: {lag: [0, 1]}")
    assert [(row["measured"], row["predicted"]) for row in again] == [
        (row["measured"], row["predicted"]) for row in rows
    ]
    assert again[4]["scenario"] == "door (bias 0.1000001, stay 1/3)"
    assert "named twice" in sh.refusal("run", "m.yaml", "-o", "x.json", "--save-models", "x.json")


WRONG_BELIEF = "scenarios: door.yaml\ntrials: 200\ndecode_with: door.yaml\nsweep:\n  bias: [0.1, 0.4]\n"


def test_a_swept_belief_gives_the_rows_of_models_written_out(sh):
    config = WRONG_BELIEF + "  decode_with.false_alarm: [0.01, 0.9]"
    rows = rows_of(sh, config, "--store", "s")
    settings = [(row["bias"], row["decode_with.False_Alarm"]) for row in rows]
    assert settings == [(0.1, 0.01), (0.1, 0.9), (0.4, 0.01), (0.4, 0.9)]
    assert sh.rows("run", "c.yaml", "--store", "s") == rows
    assert "decode_with.False_Alarm" in sh("run", "c.yaml", "-o", "f.svg").stdout
    assert "assumed false_alarm" in Path("f.svg").read_text().lower()
    for row, (bias, alarm) in zip(rows, settings, strict=True):
        source = f"scenarios: [{{emission: [[0.95, 0.05], [{bias}, rest]]}}]\ntrials: 200\n"
        [alone] = rows_of(sh, source + f"decode_with: {{emission: [[rest, {alarm}], [0.2, 0.8]]}}")
        assert (row["measured"], row["exact"]) == (alone["measured"], alone["exact"])
    # The second belief reverses every decision, so on the same trials its hits are the first one's misses.
    assert rows[0]["measured"] + rows[1]["measured"] == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize(
    ("decode_with", "swept", "message"),
    [
        ("decode_with: door.yaml", "bais: 0.1", "decode_with.bias"),
        ("decode_with: door.yaml", "bias: [0.1, 2]", "invalid with bias = 2"),
        ("decode_with: {transition: uniform}", "bias: 0.1", "it has none"),
        ("seed: 1", "bias: 0.1", "has no `decode_with`"),
    ],
)
def test_a_belief_that_cannot_be_swept_is_refused_at_its_line(sh, decode_with, swept, message):
    sh.write("c.yaml", f"scenarios: door.yaml\n{decode_with}\nsweep:\n  length: 5\n  decode_with.{swept}")
    error = sh("run", "c.yaml", code=2).stderr
    assert "c.yaml:5" in error
    assert message in error
