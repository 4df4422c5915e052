"""Files that version 0.2.0 wrote open whole, and its seeds give the same trials. Never write these files again."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import hmmcos
from tests.conftest import ROOT

RELEASED = ROOT / "tests/released/0.2.0"
FITTED = ["counted", "partly_labelled", "unlabelled"]

either_format = pytest.mark.parametrize("suffix", ["yaml", "json"])


def written(name):
    """A model's YAML file holds the same as its JSON file, which can be read without hmmcos."""
    return json.loads((RELEASED / f"{name}.json").read_text(encoding="utf-8"))


def channel_as_written(channel):
    if isinstance(channel, hmmcos.Gaussian):
        return {"name": channel.name, "gaussian": {"mean": channel.mean.tolist(), "sd": channel.sd.tolist()}}
    if isinstance(channel, hmmcos.Poisson):
        return {"name": channel.name, "poisson": {"rate": channel.rate.tolist()}}
    return {
        "name": channel.name,
        "symbols": list(channel.symbols),
        "unknown": channel.unknown,
        "emission": channel.emission.tolist(),
    }


def assert_same_rows(rows, released_rows):
    """A later version may add fields."""
    for row, released in zip(rows, released_rows, strict=True):
        for field, value in released.items():
            assert row[field] == pytest.approx(value), field


@either_format
@pytest.mark.parametrize("name", ["saved", *FITTED])
def test_a_model_has_every_number_and_label(name, suffix):
    hmm, released = hmmcos.load(RELEASED / f"{name}.{suffix}"), written(name)
    assert hmm.name == released["name"]
    assert list(hmm.states) == released["states"]
    assert {group: list(states) for group, states in hmm.groups.items()} == released.get("groups", {})
    assert hmm.initial.tolist() == released["initial"]
    assert hmm.transition.tolist() == released["transition"]
    assert [channel_as_written(channel) for channel in hmm.channels] == released["channels"]


@either_format
@pytest.mark.parametrize("name", FITTED)
def test_the_record_of_a_fit_survives_loading_and_saving(tmp_path, name, suffix):
    hmmcos.save(hmmcos.load(RELEASED / f"{name}.{suffix}"), tmp_path / "again.json")
    record = json.loads((tmp_path / "again.json").read_text(encoding="utf-8"))["fitted"]
    assert_same_rows([record], [written(name)["fitted"]])


@either_format
@pytest.mark.parametrize("name", ["counted", "partly_labelled"])
def test_predict_reports_the_recorded_held_out_accuracy(name, suffix):
    found = hmmcos.predict(hmmcos.load(RELEASED / f"{name}.{suffix}"), 5, precision=0.05).held_out
    released = written(name)["fitted"]["held_out"]
    assert {"accuracy": found.accuracy, "low": found.low, "high": found.high} == pytest.approx(released)


@either_format
def test_a_model_fitted_without_labels_still_has_its_states_matched(sh, suffix):
    sh("sample", RELEASED / "parameters.yaml", "--length", 100, "-o", "room.csv")
    [row] = sh.rows("evaluate", RELEASED / f"unlabelled.{suffix}", "room.csv")
    assert row["matching"] == {"S1": "occupied", "S2": "empty"}


def test_parameters_stand_for_their_values():
    hmm = hmmcos.load(RELEASED / "parameters.yaml")
    door, light, _ = hmm.channels
    assert hmm.transition.ravel() == pytest.approx([0.9, 0.1, 0.1, 0.9])
    assert door.emission.ravel() == pytest.approx([0.95, 0.05, 0.4, 0.6])
    assert light.mean.tolist() == [30, 160]


@either_format
def test_the_saved_models_of_a_study_give_its_rows(sh, suffix):
    """The rows show each model's `family`, and the cosines of the first come from its `as_written`."""
    assert_same_rows(sh.rows("run", RELEASED / f"study_models.{suffix}"), written("study_models_rows")["rows"])


def test_a_store_needs_no_trial_run_again(sh):
    shutil.copytree(RELEASED, "released")
    study = ("run", "released/store/study.yaml", "--store", "released/store")
    assert {row["steps"] for row in sh.rows(*study, "--dry-run")} == {0}

    before = {log: log.read_bytes() for log in Path("released/store").iterdir()}
    assert_same_rows(sh.rows(*study), written("store/rows")["rows"])
    assert {log: log.read_bytes() for log in Path("released/store").iterdir()} == before


def test_new_trials_equal_the_stored_ones(sh):
    assert_same_rows(sh.rows("run", RELEASED / "store/study.yaml"), written("store/rows")["rows"])


def sampled_steps(path):
    with open(path, encoding="utf-8", newline="") as file:
        steps = list(csv.DictReader(file))
    for step in steps:
        if "level" in step:
            step["level"] = float(step["level"])  # the number matters, not how it is spelt
    return steps


@pytest.mark.parametrize(
    ("name", "model", "options"),
    [("numeric", "saved.json", []), ("categorical", "study_models.json", ["--scenario", "weights"])],
)
def test_a_seed_gives_the_same_sample(sh, name, model, options):
    sh("sample", RELEASED / model, *options, "--count", 3, "--length", 12, "--seed", 5, "-o", "sample.csv")
    assert_same_rows(sampled_steps("sample.csv"), sampled_steps(RELEASED / f"sample_{name}.csv"))
