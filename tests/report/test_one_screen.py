import re

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, Gaussian, costs


@pytest.fixture
def large(sh, monkeypatch):
    """30 states x 30 channels, its samples, and a fit to them."""
    for budget in ("ADVICE", "CHOOSING", "SIMULATION", "BREAKDOWN", "REPLICATES", "EACH_POSITION"):
        monkeypatch.setattr(costs, f"{budget}_BUDGET", 1e7)
    means = np.random.default_rng(0).normal(0, 0.3, (30, 30))
    channels = [Gaussian(f"c{c}", mean, np.ones(30)) for c, mean in enumerate(means)]
    hmmcos.save(HMM(transition=0.5 * np.eye(30) + 0.5 / 30, channels=channels), "true.yaml")
    sh("sample", "true.yaml", "--count", 10, "--length", 200, "-o", "d.csv")
    sh("fit", "d.csv", "--gaussian", "c*", "-o", "f.yaml")


@pytest.mark.parametrize(
    ("command", "last"),
    [
        ("fit d.csv --gaussian c* -o g.yaml", "c29 sd"),
        ("evaluate f.yaml d.csv", "S30"),
        ("predict f.yaml --length 200", "S30"),
        ("advise f.yaml --data d.csv", "drop c29"),
        ("advise true.yaml --length 50", "observe c29 twice"),
        ("advise f.yaml --data d.csv --keep 1", "Keep"),
    ],
)
def test_a_report_fits_a_screen_and_details_has_the_rest(sh, large, command, last):
    lines = sh(*command.split()).stdout.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    whole = sh(*command.split(), "--details").stdout
    assert last in whole
    assert whole.count("\n") > 24


def test_data_cannot_show_a_second_observation(sh, large):
    advise = "advise", "f.yaml", "--data", "d.csv"
    assert "twice" not in sh(*advise, "--details").stdout
    assert sum(row["change"] == "repeat" for row in sh.rows(*advise)) == 30


def test_one_quantity_has_one_value(sh):
    sh("sample", "scenarios/machine.yaml", "--count", 10, "--length", 50, "-o", "d.csv")
    fitted = sh("fit", "d.csv", "--gaussian", "vibration", "-o", "f.yaml").stdout
    [row] = sh.rows("predict", "f.yaml", "--length", 50)
    assert f"{row['held_out']:.2%}" in fitted
    assert sh.json("advise", "f.yaml", "--length", 50, "--assume-model")["settings"]["baseline"] == row["accuracy"]
    beside_held_out = re.search(r"At length 50, .* expects (\S+%)", sh("predict", "f.yaml", "--length", 10).stdout)[1]
    assert beside_held_out == f"{row['accuracy']:.2%}"


def test_nearly_equal_sds_get_three_digits_and_means_enough_to_tell_apart(sh):
    noise = np.random.default_rng(0).normal(size=50)
    noise = 0.22315 * (noise - noise.mean()) / noise.std()
    rows = [f"{state},{1e6 + k + x!r}\n" for k, state in enumerate("ab") for x in noise.tolist()]
    sh.write("d.csv", "state,x\n" + "".join(rows))
    lines = sh("fit", "d.csv", "--gaussian", "x", "--folds", 0, "--pseudocount", 0, "-o", "f.yaml").stdout.splitlines()
    assert [line.split()[-2:] for line in lines[3:5]] == [["1,000,000", "0.223"], ["1,000,001", "0.223"]]


@pytest.mark.parametrize("command", ["fit", "decode", "score", "evaluate", "advise"])
def test_options_for_reading_have_their_own_heading(sh, command):
    own, reading = sh(command, "--help").stdout.split("Options:")[1].split("Reading data:")
    assert "--jobs" in own
    assert "--missing" in reading
    assert "--missing" not in own


def test_a_fitted_model_shows_its_states_at_the_length_nearest_its_data(sh):
    sh("sample", "scenarios/casino.yaml", "--count", 10, "--length", 30, "-o", "d.csv")
    sh("fit", "d.csv", "-o", "f.yaml")
    lengths = "--length", 2, "--length", 20, "--length", 200
    assert "simulated at length 20\n" in sh("predict", "f.yaml", *lengths).stdout
    assert "simulated at length 200\n" in sh("predict", "scenarios/casino.yaml", *lengths).stdout


def test_a_trellis_of_measurements_fits_across(sh):
    sh("sample", "scenarios/machine.yaml", "--length", 3, "-o", "d.csv")
    trellis = sh("decode", "scenarios/machine.yaml", "d.csv", "--trellis").stdout.partition("Trellis")[2]
    assert trellis.splitlines()[1].split() == ["State", "Step", "1", "Step", "2", "Step", "3"]
    assert max(map(len, trellis.splitlines())) <= 80


def test_small_parameters_have_no_exponent(sh):
    sh.write("d.csv", "state,x\n" + "a,0.00001\na,0.00003\nb,1\nb,3\n" * 5)
    lines = sh("fit", "d.csv", "--gaussian", "x", "--folds", 0, "--pseudocount", 0, "-o", "f.yaml").stdout.splitlines()
    assert lines[3].split()[-2:] == ["0.00002", "0.00001"]


def test_details_has_the_whole_matching(sh, large):
    shown = " ".join(sh("evaluate", "true.yaml", "d.csv", "--match", "--details").stdout.split())
    assert "S30 is S30." in shown
