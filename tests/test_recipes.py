"""The recipes of docs/architecture.md: one class or function, and one table entry."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import hmmcos
from hmmcos import Poisson
from hmmcos.cli.output import Destinations
from hmmcos.inference.decoders import DECODERS, Decoder
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.emissions.family import Draws
from hmmcos.model.emissions.numeric import Quadratic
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


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Geometric(Poisson):
    """Failures before a success, by their mean `rate`, for which Poisson's M-step is right too."""

    family = "geometric"

    def quadratic(self):
        zeros = np.zeros(len(self.rate))
        return Quadratic(zeros, -np.log1p(self.rate), np.log(self.rate / (1 + self.rate)), zeros)

    def log_base(self, observed):
        return None

    def draws(self):
        return Draws(table=np.exp(self.log_likelihoods(np.arange(500.0))).T)


def test_adding_an_emission_family(sh, monkeypatch):
    monkeypatch.setitem(NUMERIC_FAMILIES, "geometric", Geometric)
    sh.write("g.yaml", "transition: {stay: 0.9}\nchannels: [{name: wait, geometric: {rate: [1, 9]}}]")
    [row] = sh.rows("score", "g.yaml", "-", stdin="wait\n2\n")
    assert row["log_likelihood"] == pytest.approx(math.log((0.5**3 + 0.1 * 0.9**2) / 2))
    sh("sample", "g.yaml", "--length", 20_000, "-o", "d.csv")
    sh("fit", "d.csv", "--start", "g.yaml", "-o", "f.yaml")
    assert hmmcos.load("f.yaml").channels[0].rate == pytest.approx([1, 9], rel=0.06)


def write_lines(report, out):
    out.writelines(f"{key}={value}\n" for row in report.rows for key, value in row.items())


def test_adding_an_output_format(sh, monkeypatch):
    monkeypatch.setitem(FORMATS, "lines", Format("lines", f"{__name__}:write_lines"))
    Destinations(None, [Path("s.lines")], [], ["table", "lines"]).write(Report({}, [{"length": 2}], []))
    assert "length=2\n" in Path("s.lines").read_text()
