import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import hmmcos
from hmmcos.accuracy.trials import Task
from hmmcos.model.scenario import CosineRule
from hmmcos.study.grid import RANDOM_TRANSITIONS, RandomModels
from hmmcos.study.results import spearman
from tests import oracles
from tests.conftest import ROOT

STUDY = "scenarios: [m.yaml, scenarios/casino.yaml]\nsweep: {length: [5, 40]}\ntrials: 3000\n"
LATE = """\
scenarios: [{parameters: {p: 0.1}, transition: {stay: 0.9}, emission: [[rest, p], [0.3, 0.7]]}]
sweep: {p: [0.1, 0.4], decoder: [viterbi, posterior], lag: [0, 2]}
predictors: [switching]
"""


@pytest.fixture
def ran(monkeypatch):
    """Small chunks, and a list of the number of trials in each one that is run."""
    sizes, run = [], Task.run
    monkeypatch.setattr("hmmcos.costs.CHUNK", 30_000)
    monkeypatch.setattr(Task, "run", lambda task, first, stop: sizes.append(stop - first) or run(task, first, stop))
    return sizes


def test_a_sweep_is_a_grid_of_lists_and_ranges(sh):
    sweep = "{stay: {from: 0.1, to: 0.3, step: 0.1}, length: {from: 1, to: 100, count: 3, scale: log}, noise: [0, 1],"
    rows = sh.rows(
        "run", sh.write("c.yaml", f"scenarios: m.yaml\ntrials: 10\nsweep: {sweep} decoder: [viterbi, posterior]}}")
    )
    assert len({(row["stay"], row["length"], row["noise"], row["decoder"]) for row in rows}) == len(rows) == 36
    assert ({row["stay"] for row in rows}, {row["length"] for row in rows}) == ({0.1, 0.2, 0.3}, {1, 10, 100})
    assert {round(row["predicted"], 9) for row in rows if row["noise"]} == {0.5}
    assert {row["length"] for row in sh.rows("run", "c.yaml", "--length", 7)} == {7}


def test_viterbi_can_do_worse_than_ignoring_the_transitions(sh):
    rows = sh.rows("run", sh.write("c.yaml", "scenarios: scenarios/paper_3x3.yaml\nsweep: {stay: [1/3, 0.6]}"))
    assert [row["exact"] for row in rows if row["scenario"] == "3(4)"] == pytest.approx([0.767, 0.749], abs=5e-4)


def test_more_random_models_leave_the_first_as_they_were(sh):
    few = sh.rows("run", sh.write("a.yaml", "random: {count: 2, states: 3, transitions: dirichlet}"))
    more = sh.rows("run", sh.write("b.yaml", "random: {count: 4, states: [2, 3], transitions: dirichlet}"))
    assert few == more[4:6]
    assert few[0]["predicted"] != sh.rows("run", "a.yaml", "--seed", 1)[0]["predicted"]


def test_the_decoding_model_is_matched_by_label(sh):
    sh.write(
        "flipped.yaml",
        "states: [Y, X]\nsymbols: [b, a]\ntransition: [[.8, .2], [.1, .9]]\nemission: [[.7, .3], [.2, .8]]",
    )
    assert sh.rows("run", sh.write("c.yaml", "scenarios: m.yaml\ndecode_with: flipped.yaml")) == sh.rows(
        "run", "m.yaml"
    )
    [row] = sh.rows("run", sh.write("c.yaml", "scenarios: m.yaml\nlength: 4\ndecode_with: {transition: uniform}"))
    assert row["exact"] == pytest.approx(oracles.accuracy(oracles.M, 4, lambda x: x))
    sh.write("c.yaml", "scenarios: m.yaml\ndecode_with: scenarios/casino.yaml")
    assert sh.refusal("run", "c.yaml").startswith("c.yaml:2: 'casino' and 'm' must have the same states")


def test_each_row_says_why_it_stopped(sh):
    sh.write("c.yaml", "scenarios: m.yaml\nsweep: {length: [1, 500]}\nprecision: 0.2%\ntrials: 5000")
    short, long = sh.rows("run", "c.yaml")
    assert (short["stopped"], short["trials"], long["stopped"]) == ("trials", 5000, "precision")
    assert long["trials"] < 5000
    assert long["measured_high"] - long["measured_low"] <= 0.004


def test_the_summary_follows_from_the_rows(sh):
    report = sh.json("run", sh.write("c.yaml", "random: {count: 50, states: 3}"))
    predicted, measured = np.array([(row["predicted_columns"], row["measured"]) for row in report["rows"]]).T
    summary, errors = report["summary"][1], predicted - measured
    expected = errors.mean(), np.abs(errors).mean(), np.abs(errors).max()
    assert (summary["bias"], summary["mean_error"], summary["worst_error"]) == pytest.approx(expected)
    assert spearman(np.array([1.0, 2, 2, 4]), np.array([1.0, 3, 2, 4])) == pytest.approx(0.9486833)
    assert len(sh("run", "c.yaml", "-o", "rows.csv").stdout.splitlines()) < 12
    assert len(Path("rows.csv").read_text().splitlines()) == 51
    assert "3x3#50" in sh("run", "c.yaml", "-o", "p.png").stdout


@pytest.mark.parametrize("config", [STUDY, STUDY + "precision: 0.9%", LATE], ids=["plain", "precision", "late"])
def test_threads_and_shards_give_the_same_bytes_and_run_no_trial_twice(sh, ran, config):
    run = "run", sh.write("c.yaml", config), "--format", "json"
    expected, needed = sh(*run, "--jobs", 1).stdout, sum(ran)
    assert sh(*run, "--jobs", 3).stdout == expected
    ran.clear()
    for shard in ("1/3", "3/3", "1/3"):
        assert not sh(*run, "--store", "s", "--shard", shard).stdout
    assert 0 < sum(ran) < needed
    assert sh(*run, "--store", "s").stdout == expected
    assert sum(ran) == needed
    assert json.loads(sh(*run, "--store", "s", "--dry-run").stdout)["settings"]["steps"] == 0


def test_a_store_adds_trials_and_follows_content_not_names(sh, ran):
    sh("run", "m.yaml", "--store", "s")
    Path("m.yaml").rename("moved.yaml")
    Path("s").rename("t")
    assert sh.json("run", "moved.yaml", "--store", "t", "--trials", 2500, "--dry-run")["settings"]["steps"] == 1500 * 15
    raised = sh.rows("run", "moved.yaml", "--store", "t", "--trials", 2500)
    assert sum(ran) == 2500
    assert raised == sh.rows("run", "moved.yaml", "--trials", 2500)
    assert sh.rows("run", "moved.yaml", "--store", "t", "--trials", 70) == sh.rows("run", "moved.yaml", "--trials", 70)
    sh.write("moved.yaml", Path("moved.yaml").read_text().replace(".3, .7", ".4, .6"))
    assert sh.rows("run", "moved.yaml", "--store", "t") == sh.rows("run", "moved.yaml")


def test_a_log_cut_at_any_byte_resumes(sh):
    run = "run", sh.write("u.yaml", "emission: [[.9, .1], [.2, .8]]"), "--store", "s"
    expected = sh(*run).stdout
    whole = next(Path("s").iterdir()).read_bytes()
    for size in range(len(whole)):
        for log in Path("s").iterdir():
            log.unlink()
        sh.write("s/cut.jsonl", whole[:size])
        assert sh(*run).stdout == expected


def test_a_store_of_format_1_opens_whole(sh, ran):
    Path("s").mkdir()
    sh.write(
        "s/log.jsonl",
        '{"hmmcos_store":1}\n'
        '{"task":"cfb8041438dd87ee2a9b630216ca8f07","f'
        'irst":0,"trials":1000,"hits":11780,"squared_hits":"146456","flawed":820,"crc":2784534770}\n',
    )
    assert sh.rows("run", "m.yaml", "--store", "s")[0]["measured"] == pytest.approx(11780 / 15000, abs=1e-12)
    assert not ran
    assert hmmcos.simulate(oracles.M).accuracy == pytest.approx(11780 / 15000, abs=1e-12)


def test_a_released_store_needs_no_trial_run_again(sh, ran):
    """The store and the rows are those of version 0.1.0."""
    shutil.copytree(ROOT / "tests/released/store", "released")
    for name in ("decoders", "decode_with"):
        rows = sh.rows("run", f"released/{name}.yaml", "--store", "released")
        assert not ran
        for row, released in zip(rows, json.loads(Path(f"released/{name}.json").read_text())["rows"], strict=True):
            assert row.pop("cosines") == pytest.approx(released.pop("cosines"))
            assert {key: row[key] for key in released} == pytest.approx(released)
        assert [row["measured"] for row in sh.rows("run", f"released/{name}.yaml")] == [row["measured"] for row in rows]
        ran.clear()


def test_a_store_tells_decoding_models_apart(sh):
    right = sh.rows("run", "m.yaml", "--store", "s")
    sh.write("c.yaml", "scenarios: m.yaml\ndecode_with: {transition: uniform}")
    assert sh.rows("run", "c.yaml", "--store", "s") == sh.rows("run", "c.yaml") != right


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"hits":1', '"hits":2', ":2: the store is damaged"),
        ('store":1', 'store":2', "newer"),
        ("{", "\0", ":1: the store"),
    ],
)
def test_a_damaged_store_is_refused_and_kept(sh, old, new, cause):
    sh("run", "m.yaml", "--store", "s")
    [log] = Path("s").iterdir()
    log.write_text(damaged := log.read_text().replace(old, new))
    assert cause in sh.refusal("run", "m.yaml", "--store", "s")
    assert log.read_text() == damaged


def test_a_full_disk_keeps_finished_work(sh):
    limited = "import resource, hmmcos.cli.main as m; resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400)); m.main()"
    run = "run", "configs/table1.yaml", "--store", "s"
    expected = sh(*run[:2]).stdout
    failed = subprocess.run([sys.executable, "-c", limited, *run], capture_output=True, text=True)
    assert (failed.returncode, "cannot save to the store" in failed.stderr) == (2, True)
    assert 0 < sh.json(*run, "--dry-run")["settings"]["steps"] < 150_000
    assert sh(*run).stdout == expected


LONG = "run", "scenarios/casino.yaml", "--length", "2000", "--trials", "400000", "--format", "json"


def start_and_wait_for_a_record(*options):
    process = subprocess.Popen(
        [sys.executable, "-m", "hmmcos", *LONG, "--store", "s", *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while process.poll() is None and not any(log.stat().st_size for log in Path("s").glob("*.jsonl")):
        time.sleep(0.005)
    return process


@pytest.mark.parametrize(("sign", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_resumes(sh, sign, code):
    process = start_and_wait_for_a_record()
    process.send_signal(sign)
    _, said = process.communicate()
    assert process.returncode == code
    assert code != 130 or "run the same command to resume" in said
    assert 0 < json.loads(sh(*LONG, "--store", "s", "--dry-run").stdout)["settings"]["steps"] < 2000 * 400_000
    assert sh(*LONG, "--store", "s").stdout == sh(*LONG).stdout


def test_a_cluster_that_loses_a_worker_gives_the_same_rows(sh):
    import distributed

    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))
        process = start_and_wait_for_a_record("--scheduler", cluster.scheduler_address)
        assert process.poll() is None
        os.kill(victim, signal.SIGKILL)
        printed, said = process.communicate()
    assert (process.returncode, said) == (0, "")
    assert json.loads(printed) == json.loads(sh(*LONG).stdout)


def test_an_unreachable_scheduler_is_an_error(sh, monkeypatch):
    monkeypatch.setattr("hmmcos.study.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        assert "cannot reach" in sh.refusal("run", "m.yaml", "--scheduler", f"127.0.0.1:{ours.getsockname()[1]}")


@pytest.fixture
def dask():
    import distributed

    with distributed.LocalCluster(
        n_workers=1, processes=False, dashboard_address="127.0.0.1:0", host="127.0.0.1", protocol="tcp://"
    ) as cluster:
        yield cluster


def test_a_cluster_gives_the_same_rows_for_parameters_lags_and_ones_own_function(sh, dask):
    run = "run", sh.write("c.yaml", LATE), "--predictor", sh.write("f.py", "f = lambda hmm, length: 0.5") + ":f"
    assert sh.rows(*run, "--scheduler", dask.scheduler_address) == sh.rows(*run)


@pytest.mark.parametrize(
    ("package", "version", "named"),
    [("distributed", "1.2", "distributed 1.2"), ("python", "3.9.1.final.0", "Python 3.9")],
)
def test_a_scheduler_of_another_version_is_named(sh, dask, package, version, named):
    from distributed.versions import get_versions

    dask.scheduler.handlers["versions"] = lambda **_: {"packages": get_versions()["packages"] | {package: version}}
    dask.scheduler.handlers["identity"] = lambda: {}  # as in older versions, where a newer client's greeting fails
    said = sh.refusal("run", "m.yaml", "--scheduler", dask.scheduler_address)
    assert f"the scheduler at {dask.scheduler_address} has {named}, but this machine has {named.split()[0]} " in said


def random_models(kind, states=5, count=20):
    return [each.model for each in RandomModels(count, [states], transitions=[kind]).scenarios(7, CosineRule())]


def test_dirichlet_models_are_drawn_as_in_earlier_releases():
    entropy = [7, 5, 5, int(np.float64(1).view(np.uint64))]
    emissions, transitions = (rng.dirichlet(np.ones(5), (20, 5)) for rng in np.random.default_rng(entropy).spawn(2))
    models = random_models("dirichlet")
    assert np.array([model.transition for model in models]) == pytest.approx(transitions, abs=1e-15)
    assert np.array([model.emission for model in models]) == pytest.approx(emissions, abs=1e-15)


@pytest.mark.parametrize("kind", RANDOM_TRANSITIONS)
@pytest.mark.parametrize("states", [1, 2, 5])
def test_a_higher_count_only_adds_models(kind, states):
    few, more = random_models(kind, states, 2), random_models(kind, states, 4)
    assert [model.digest for model in few] == [model.digest for model in more[:2]]


def test_random_chains_have_their_structure():
    stay_or_next = np.eye(5) + np.eye(5, k=1)
    for model in random_models("ring"):
        assert np.array_equal(model.transition > 0, stay_or_next + np.eye(5, k=-4))
    for model in random_models("left-to-right"):
        assert np.array_equal(model.transition > 0, stay_or_next)
        assert model.initial.tolist() == [1, 0, 0, 0, 0]
    for model in random_models("sparse"):
        assert (model.transition > 0).sum(axis=1).max() <= 2
        assert np.linalg.matrix_power(np.eye(5) + model.transition, 4).all()


@pytest.mark.parametrize(
    ("config", "notes"),
    [
        ("random: {count: 2, states: 2}", []),
        ("random: {count: 2, states: 2}\nsweep: {stay: 0.9}", []),
        ("scenarios: scenarios/paper_3x3.yaml\nsweep: {stay: 0.9}", []),
        ("scenarios: scenarios/paper_3x3.yaml", ["Uniform transitions were assumed."]),
        ("scenarios: m.yaml\nsweep: {stay: 0.9}", ["The sweep of stay replaced the transitions of m."]),
    ],
)
def test_a_note_tells_of_transitions_that_the_user_did_not_choose(sh, config, notes):
    lines = sh("run", sh.write("c.yaml", config), "--trials", 10).stdout.splitlines()
    assert [line for line in lines if "transitions" in line] == notes
