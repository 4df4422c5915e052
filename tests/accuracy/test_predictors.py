import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import hmmcos
from hmmcos.accuracy import chain_cosine
from hmmcos.accuracy.chain_cosine import chain_cosines
from hmmcos.accuracy.predictors import PREDICTORS, of_model, switching
from hmmcos.accuracy.trials import Task
from tests import oracles
from tests.conftest import ROOT

CASINO = hmmcos.load(ROOT / "scenarios/casino.yaml")
CHAIN_COSINES = ["chain-cosine", "chain-cosine-posterior"]
RING = hmmcos.HMM(transition=np.roll(np.eye(3), 1, axis=1), emission=(np.eye(3) + 1) / 4)


def both_decoders(model, length):
    [formula] = chain_cosines.__wrapped__((model,), length)
    return formula.viterbi, formula.posterior


@pytest.mark.parametrize(
    ("model", "length", "accuracies"),
    [(CASINO, 300, (0.801685, 0.815865)), (CASINO, 15, (0.774629, 0.790411)), (RING, 100, (0.993637, 0.994589))],
)
def test_the_chain_cosine_gives_the_figures_of_a_separate_implementation(monkeypatch, model, length, accuracies):
    assert both_decoders(model, length) == pytest.approx(accuracies, abs=1e-4)
    monkeypatch.setattr(chain_cosine, "_chosen_steps", np.arange)
    assert both_decoders(model, length) == pytest.approx(accuracies, abs=5e-7)


@pytest.mark.parametrize("length", [1, 2, 101, 10**8])
def test_the_chain_cosine_weighs_the_phases_of_a_periodic_chain_exactly(length):
    # Even steps are in the first state for certain, and odd ones in either of the others.
    model = hmmcos.HMM([1, 0, 0], [[0, 0.5, 0.5], [1, 0, 0], [1, 0, 0]], [[0.5, 0.5], [0.8, 0.2], [0.2, 0.8]])
    assert both_decoders(model, length) == pytest.approx([1 - 0.2 * (length // 2) / length] * 2)


def test_the_chain_cosine_counts_the_end_as_evidence():
    # The states look alike, but only the second stops, and it does so at once.
    model = hmmcos.HMM([1, 0], [[0.5, 0.5], [0, 0]], [[1], [1]], final=[0, 1])
    assert both_decoders(model, 10**8) == pytest.approx([1, 1], abs=1e-5)


def test_the_chain_cosine_samples_observations_that_cannot_be_listed():
    pair = hmmcos.HMM(channels=[hmmcos.Gaussian("x", [0, 0.6], [1, 1]), hmmcos.Gaussian("y", [0, 0.8], [1, 1])])
    assert both_decoders(pair, 50) == pytest.approx([0.69146246] * 2, abs=0.003)


def test_a_models_chain_cosine_does_not_depend_on_its_neighbours():
    models = CASINO, RING, oracles.M, hmmcos.load(ROOT / "scenarios/ice_cream.yaml"), CASINO
    for model, formula in zip(models, chain_cosines(models, 500), strict=True):
        assert formula[:2] == pytest.approx(both_decoders(model, 500), abs=1e-10)


def test_past_its_limits_the_chain_cosine_says_why_it_is_undefined(sh):
    slow = hmmcos.HMM(transition=np.eye(2), emission=[[0.5, 0.5], [0.51, 0.49]])
    assert chain_cosines((slow,), 10**8) == [
        (None, None, "the evidence about a state is still growing after 1,000 steps")
    ]
    predict = "predict", sh.write("wide.yaml", f"emission: {[[1]] * 101}"), "--length", 2
    assert "more than 100 states" in " ".join(sh(*predict).stdout.split())
    assert sh.rows(*predict)[0]["chain_cosine"] is None


def test_predict_shows_the_chain_cosine(sh):
    predict = "predict", "scenarios/casino.yaml", "--length", 15
    assert sh.rows(*predict)[0]["chain_cosine"] == pytest.approx(0.774629, abs=5e-7)
    assert "chain cosine 77.46%" in " ".join(sh(*predict).stdout.split())


def test_switching_gives_the_casinos_figures():
    assert (switching(CASINO, 300), switching(CASINO, 15)) == pytest.approx((0.809446, 0.773972), abs=5e-7)


@pytest.mark.parametrize(
    ("model", "accuracy"),
    [
        (hmmcos.HMM(emission=[[0.5, 0.5]]), 1),
        (hmmcos.HMM(transition=[[0.9, 0.1], [0.1, 0.9]], emission=np.eye(2)), 1),
        (hmmcos.HMM(transition=[[0.9, 0.1], [0.1, 0.9]], emission=[[0.3, 0.7], [0.3, 0.7]]), 0.5),
        (hmmcos.HMM([1, 0], np.eye(2), [[0.3, 0.7], [0.3, 0.7]]), 1),
        (hmmcos.HMM(channels=[hmmcos.Gaussian("x", [0, 1], [1, 1])]), 0.69146246),
        (hmmcos.HMM(channels=[hmmcos.Poisson("x", [2, 4])]), 0.71928656),
    ],
)
def test_formulas_with_transitions_are_exact_where_memory_cannot_help(model, accuracy):
    assert both_decoders(model, 20) == pytest.approx([accuracy] * 2)
    assert switching(model, 20) == pytest.approx(accuracy)


@pytest.mark.parametrize("n", [3, 4])
def test_formulas_with_transitions_are_exact_on_the_papers_matrices(sh, n):
    names = ["switching", "each-position-alone", *CHAIN_COSINES]
    config = f"scenarios: scenarios/paper_{n}x{n}.yaml\npredictors: {names}\ntrials: 1"
    rows = sh.rows("run", sh.write("c.yaml", config))
    assert len(rows) == 10
    for row in rows:
        assert list(row["predictions"].values()) == pytest.approx([row["exact"]] * 4, abs=1e-12)


def test_bhattacharyya_is_the_papers_formula_on_square_roots(sh):
    [row] = sh.rows("run", sh.write("c.yaml", "scenarios: m.yaml\npredictors: bhattacharyya"))
    assert row["predictions"] == {"bhattacharyya": pytest.approx(1 - (0.24**0.5 + 0.14**0.5) / 2)}
    assert row["predicted"] == pytest.approx(1 - 0.38 / (0.68 * 0.58) ** 0.5 / 2)


def test_a_predictor_with_no_meaning_is_blank_with_its_reason(sh):
    sh.write("c.yaml", "scenarios: [{emission: [[1]]}, m.yaml]\npredictors: [bhattacharyya, switching]")
    report = sh.json("run", "c.yaml")
    assert report["rows"][0]["predictions"] == {"bhattacharyya": None, "switching": 1}
    assert [(row["predictor"], row["models"]) for row in report["summary"]] == [("bhattacharyya", 1), ("switching", 2)]
    for options in ((), ("--summary",)):
        assert "No bhattacharyya for c-1: there is only one state" in sh("run", "c.yaml", *options).stdout


def test_adding_a_predictor_takes_one_entry(sh, monkeypatch):
    monkeypatch.setitem(PREDICTORS, "guessing", of_model(lambda hmm, length: 1 / len(hmm.states)))
    sh.write("c.yaml", "random: {count: 3, states: [2, 4]}\npredictors: [cosine, guessing]\ntrials: 20")
    report = sh.json("run", "c.yaml", "-o", "p.svg", "-o", "t.md")
    assert [row["predictions"]["guessing"] for row in report["rows"]] == [0.5] * 3 + [0.25] * 3
    last = report["summary"][-1]
    assert (last["predictor"], last["bias"]) == ("guessing", pytest.approx(0.25 - last["measured"]))
    assert "| guessing |" in Path("t.md").read_text()
    assert "guessing" in ElementTree.parse("p.svg").getroot().itertext()


MINE = """\
from dataclasses import dataclass
from neighbour import SHARE
print("loading")

@dataclass
class Rule:
    share: "float"

def cosine(hmm, length):
    return 0.25

def stay(hmm, length):
    print(hmm.name)
    return Rule(SHARE).share * hmm.transition[0, 0] / length
"""


def test_ones_own_function_joins_the_comparison(sh):
    sh.write("neighbour.py", "SHARE = 0.5")
    run = "run", "m.yaml", "--length", 2, "--predictor", sh.write("mine.py", MINE) + ":stay"
    [row] = sh.rows(*run, "--predictor", "mine.py:cosine")
    assert row["predictions"] == {"cosine": row["predicted"], "stay": 0.225, "mine.py:cosine": 0.25}
    assert "is an input" in sh.refusal(*run, "--save-models", "mine.py")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return 1 / 0", "predictor 'f' failed on 'm': ZeroDivisionError: division by zero (mine.py:2)"),
        ("raise SystemExit", "predictor 'f' failed on 'm': SystemExit (mine.py:2)"),
        ("pass", "predictor 'f' returned None for 'm'"),
        ("return '0.5'", "returned '0.5' for 'm'"),
        ("return True", "returned True for 'm'"),
        ("return float('nan')", "returned nan for 'm'"),
        ("return hmm.initial", "returned array([0.5, 0.5]) for 'm'"),
        ("return (", "mine.py: cannot be loaded: SyntaxError"),
        ("return 1\ndel f\ndef ff(): pass", "mine.py: has no function 'f'; did you mean 'ff'?"),
    ],
)
def test_a_failing_function_is_named_before_any_trial(sh, monkeypatch, body, cause):
    monkeypatch.delattr(Task, "run")
    sh.write("mine.py", f"def f(hmm, length):\n    {body}")
    assert cause in sh.refusal("run", "m.yaml", "--predictor", "mine.py:f")


def test_a_config_never_runs_code(sh):
    sh.write("mine.py", "open('ran', 'w')\ndef f(hmm, length): return 1")
    assert "c.yaml:2: a config never names code" in sh.refusal(
        "run", sh.write("c.yaml", "scenarios: m.yaml\npredictors: [mine.py:f]")
    )
    assert not Path("ran").exists()


def test_python_gives_the_rows_of_the_json(sh):
    rows = hmmcos.run("configs/table1.yaml", trials=50, seed=3)
    assert rows == json.loads(json.dumps(rows)) == sh.rows("run", "configs/table1.yaml", "--trials", 50, "--seed", 3)
    [row] = hmmcos.run("m.yaml", predictors={"mine": lambda hmm, length: np.float32(length / 30)})
    assert (row["predictions"]["mine"], type(row["predictions"]["mine"])) == (0.5, float)
    assert row["measured"] == hmmcos.simulate(oracles.M).accuracy
    with pytest.raises(hmmcos.InputError, match="'cosine' is a built-in"):
        hmmcos.run("m.yaml", predictors={"cosine": lambda hmm, length: 1})


def test_every_predictor_serves_numeric_channels(sh):
    model = "{channels: [{name: x, gaussian: {mean: [0, 1], sd: [1, 1]}}]}"
    [row] = sh.rows("run", sh.write("c.yaml", f"scenarios: [{model}]\npredictors: [{', '.join(PREDICTORS)}]"))
    closed_forms = {"cosine": 1 - np.exp(-1 / 4) / 2, "bhattacharyya": 1 - np.exp(-1 / 8) / 2}
    assert row["predictions"] == pytest.approx(
        closed_forms | dict.fromkeys(["switching", "each-position-alone", *CHAIN_COSINES], 0.69146246)
    )
    assert row["predicted_columns"] is None
