"""The recipes of docs/architecture.md: one class or function, and one table entry."""

import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import hmmcos
from hmmcos.cli.output import Destinations
from hmmcos.inference.decoders import DECODERS, Decoder
from hmmcos.model.emissions import NUMERIC_FAMILIES, Listed
from hmmcos.model.emissions.numeric import POSITIVE, Numeric, PerState, parameter
from hmmcos.report.table import FORMATS, Format, Report


@dataclass(frozen=True)
class FirstState(Decoder):
    name = "first"

    def paths(self, hmm, data):
        return np.zeros(data.steps, np.uint16)


def test_adding_a_decoder(sh, monkeypatch):
    monkeypatch.setitem(DECODERS, "first", FirstState)
    assert sh.rows("decode", "m.yaml", "-", "--decoder", "first", stdin="b b")[0]["path"] == ["X", "X"]
    rows = sh.rows("run", sh.write("c.yaml", "scenarios: m.yaml\nlength: 2\nsweep: {decoder: [viterbi, first]}"))
    assert (rows[1]["measured"], rows[1]["exact"]) == (pytest.approx(0.525, abs=0.04), None)


@dataclass(frozen=True, eq=False, repr=False)
class Exponential(Numeric):
    family = "exponential"

    mean: PerState = parameter(POSITIVE)

    def log_density(self, observed):
        return -np.log(self.mean) - observed[:, None] / self.mean

    def fitted(self, observed, weights, prior):
        return self.replace(mean=observed @ weights / weights.sum(axis=0))

    def sample(self, states, noise):
        return -self.mean[states] * np.log(noise.uniform())


def test_adding_an_emission_family(sh, monkeypatch):
    monkeypatch.setitem(NUMERIC_FAMILIES, "exponential", Listed(__name__, "Exponential", "waiting times"))
    sh.write("e.yaml", "transition: {stay: 0.95}\nchannels: [{name: wait, exponential: {mean: [1, 9]}}]")
    [row] = sh.rows("score", "e.yaml", "-", stdin="wait\n2\n")
    assert row["log_likelihood"] == pytest.approx(math.log((math.exp(-2) + math.exp(-2 / 9) / 9) / 2))
    assert hmmcos.cosine_formula(hmmcos.load("e.yaml")).mean == pytest.approx(2 * 3 / (1 + 9), abs=1e-3)
    sh("sample", "e.yaml", "--length", 20_000, "-o", "d.csv")
    for states in ("state", 2):
        fitted = hmmcos.fit(Path("d.csv"), states, exponential="wait").model
        assert sorted(fitted.channels[0].mean) == pytest.approx([1, 9], rel=0.06)
    hmmcos.save(fitted, "f.yaml")
    assert sh.rows("evaluate", "f.yaml", "d.csv")[0]["accuracy"] == pytest.approx(
        sh.rows("predict", "e.yaml", "--length", 1000, "--precision", "1%")[0]["accuracy"], abs=0.02
    )


def test_listing_a_family_gives_fit_its_option(sh):
    """In a new process, since the options are made when the command line is imported."""
    program = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from hmmcos.model.emissions import NUMERIC_FAMILIES, Listed
NUMERIC_FAMILIES["exponential"] = Listed("tests.test_recipes", "Exponential", "waiting times")
from hmmcos.cli.main import cli
cli("fit d.csv --exponential wait -o f.json".split())
"""
    sh.write("d.csv", "state,wait\na,1\na,2\nb,8\nb,10\n")
    subprocess.run([sys.executable, "-c", program], check=True)
    assert json.loads(Path("f.json").read_text())["channels"] == [{"name": "wait", "exponential": {"mean": [1.5, 9]}}]


def write_lines(report, out):
    out.writelines(f"{key}={value}\n" for row in report.rows for key, value in row.items())


def test_adding_an_output_format(sh, monkeypatch):
    monkeypatch.setitem(FORMATS, "lines", Format("lines", f"{__name__}:write_lines"))
    Destinations(None, [Path("s.lines")], [], ["table", "lines"]).write(Report({}, [{"length": 2}], []))
    assert "length=2\n" in Path("s.lines").read_text()
