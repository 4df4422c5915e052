import pickle
from dataclasses import replace
from pathlib import Path

import pytest

import hmmcos
from hmmcos.files.models import AXES, ROW_FIELDS, read_one
from hmmcos.files.saving import save_scenarios
from hmmcos.files.yaml_tree import Source
from hmmcos.study.config import read_study

ROOM = """\
initial: [{start}, rest]
transition: {{stay: {keep}}}
channels:
  - {{name: light, gaussian: {{mean: [30, {bright}], sd: [{spread}, {spread}]}}}}
  - {{name: door, emission: [[rest, {alarm}], [0.2, 0.8]]}}
  - {{name: calls, poisson: {{rate: [2, {busy}]}}}}
"""
FIRST = {"start": 0.5, "keep": 0.9, "bright": 460, "spread": 40, "alarm": 0.05, "busy": 4}
SECOND = {"start": 0.1, "keep": 0.7, "bright": -5, "spread": 2, "alarm": 0.07, "busy": 9}
NAMED_ROOM = f"parameters: {FIRST}\n" + ROOM.format(**{name: name for name in FIRST})


def scenario(sh, text):
    return read_one(Source(Path(sh.write("s.yaml", text))), None)


def test_a_name_stands_for_any_number(sh):
    room = pickle.loads(pickle.dumps(scenario(sh, NAMED_ROOM)))
    assert room.parameters == FIRST
    for changes in ({}, SECOND, *({name: value} for name, value in SECOND.items())):
        changed = room.with_parameters(changes)
        assert changed.model.digest == scenario(sh, ROOM.format(**FIRST | changes)).model.digest
        assert changed.parameters == FIRST | changes


def test_rest_is_the_number_that_one_would_type(sh):
    hmm = scenario(sh, "emission: [[.07, rest, 0], [rest, .5, Rest], [1/3, 0, rest], [.1, .9, rest]]").model
    assert hmm.emission.tolist() == [[0.07, 0.93, 0], [0.25, 0.5, 0.25], [1 / 3, 0, 2 / 3], [0.1, 0.9, 0]]


def test_what_follows_from_a_parameter_changes_with_it(sh, caplog):
    text = "parameters: {w: 1}\nnormalize: true\ninitial: stationary\npublished: {aa: 0.5}\n"
    base = scenario(sh, text + "transition: [[1, w], [1, 1]]\nemission: [[w, 1], [1, 4]]")
    changed = base.with_parameters({"w": 3})
    assert changed.model.initial == pytest.approx([0.4, 0.6])
    assert changed.model.emission.tolist() == [[0.75, 0.25], [0.2, 0.8]]
    assert changed.as_written[0].tolist() == [[3, 1], [1, 4]]
    assert changed.published is None
    assert base.with_parameters({"w": 1}).published.figures == {"AA": 0.5}
    assert not caplog.records


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"alarm": 1.2}, "alarm = 1.2: emission row 1 sums to 1.2 without `rest`"),
        ({"alarm": -0.1}, "alarm = -0.1: emission row 1 holds -0.1"),
        ({"keep": 1.001}, "keep = 1.001: stay must be from 0 to 1"),
        ({"spread": 0}, "spread = 0: sd of state 1 is 0"),
        ({"alarm": float("nan")}, "alarm = nan"),
        ({"alram": 0}, "did you mean 'alarm'"),
    ],
)
def test_a_value_that_spoils_the_model_is_named(sh, values, cause):
    with pytest.raises(hmmcos.InputError, match=cause):
        scenario(sh, NAMED_ROOM).with_parameters(values)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("parameters: {rest: .5}\nemission: [[rest, rest]]", 1, "already has a meaning"),
        ("parameters: {1e3: .5}\nemission: [[1]]", 1, "already has a meaning"),
        ("parameters: {Noise: .5}\nemission: [[noise, rest]]", 1, "an axis of a sweep"),
        ("parameters: {stay: .5}\nemission: [[stay, rest]]", 1, "an axis of a sweep"),
        ("parameters: {error: .5}\nemission: [[error, rest]]", 1, "a field of a study's rows"),
        ("parameters: {p: .5, P: .5}\nemission: [[p, rest]]", 1, "duplicate key"),
        ("parameters: {p: 1 - q}\nemission: [[p, rest]]", 1, "must be a number"),
        ("parameters: {miss: .5}\nemission:\n  - [mis, rest]", 3, "did you mean 'miss'"),
        ("emission:\n  - [0, 1, 0]\n  - [.6, .6, rest]", 3, "row 2 sums to 1.2 without `rest`"),
        ("channels:\n  - {name: n, poisson: {rate: [rest]}}", 2, "must be a number"),
    ],
)
def test_refusals(sh, text, line, cause):
    message = sh.refusal("run", sh.write("bad.yaml", text))
    assert message.startswith(f"bad.yaml:{line}: ")
    assert cause in message


def test_stay_may_name_itself_and_an_unused_parameter_gets_a_note(sh):
    sh.write("s.yaml", "parameters: {stay: .9, idle: 1}\ntransition: {stay: stay}\nemission: [[1, 0], [0, 1]]")
    assert sh("run", "s.yaml").stderr == "note: s.yaml:1: parameter 'idle' is not used in the model\n"


def test_no_parameter_can_overwrite_a_field_of_a_row(sh):
    sh.write("c.yaml", "random: {count: 1, states: 2}\nsweep: {stay: .5, noise: .1}\ntrials: 1")
    assert set(sh.rows("run", "c.yaml")[0]) <= {*AXES, *ROW_FIELDS}


@pytest.mark.parametrize("name", ["all.yaml", "all.json"])
def test_saved_scenarios_rerun_to_the_same_rows(sh, name):
    sh.write(
        "w.yaml", "normalize: true\ninitial: stationary\ntransition: [[7, 3], [1, 6]]\nemission: [[1, 2], [40, 9]]"
    )
    config = "scenarios: [m.yaml, w.yaml, scenarios/paper_3x3.yaml]\ncosine: {over: columns, entries: as-written}\n"
    sh.write("c.yaml", config + "random: {count: 2, states: 3, transitions: [uniform, dirichlet]}")
    scenarios = read_study(Source(Path("c.yaml"))).scenarios
    save_scenarios(scenarios, name)
    assert sh.rows("run", name) == sh.rows("run", "c.yaml")
    for old, new in zip(scenarios, read_study(Source(Path(name))).scenarios, strict=True):
        assert old.model.digest == new.model.digest
        assert replace(old, model=new.model, as_written=None, published=None) == replace(new, as_written=None)
