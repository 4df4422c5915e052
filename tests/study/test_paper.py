import csv
import io
import itertools
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest
import yaml

from hmmcos.study.grid import RANDOM_TRANSITIONS
from tests.conftest import ROOT

EXACT = {
    1: [100, 79.67, 80, 76.67, 67, 58.33, 51.67, 50, 43.33, 33.33],
    2: [100, 94, 70, 67.5, 62.5, 53.75, 53.75, 50, 48.75, 25],
}


@pytest.mark.parametrize(("table", "cells"), [(1, "58 of 60"), (2, "84 of 90")])
def test_check_passes_whatever_the_seed(sh, table, cells):
    for options in (*(("--seed", seed) for seed in range(15)), ("--trials", 1), ("--trials", 100_000), ("--length", 1)):
        assert f"check passed: {cells}" in sh("run", f"configs/table{table}.yaml", "--check", *options).stdout


@pytest.mark.parametrize("table", [1, 2])
def test_the_table_is_the_papers_and_fits_80_columns(sh, table):
    config = f"configs/table{table}.yaml"
    lines = sh("run", config).stdout.splitlines()
    assert lines[1].split() == [
        "Scenario",
        *(f"cos{i + 1}" for i in range(3 * table)),
        "Mean",
        "PA",
        "AA",
        "Error",
        "Exact",
    ]
    assert max(map(len, lines)) <= 80
    for line in lines[3:13]:
        predicted, measured, error = (int(cell[:-1]) for cell in line.split()[-4:-1])
        assert error == abs(predicted - measured)
    rows = sh.rows("run", config)
    assert [100 * row["exact"] for row in rows] == pytest.approx(EXACT[table], abs=0.005)
    assert rows == sh.rows("run", f"scenarios/paper_{table + 2}x{table + 2}.yaml")
    as_csv = list(csv.DictReader(io.StringIO(sh("run", config, "--format", "csv").stdout)))
    assert [list(row) for row in as_csv] == [list(row) for row in rows]
    assert [float(row["measured"]) for row in as_csv] == [row["measured"] for row in rows]


def test_table_1_lists_adjacent_pairs_first(sh):
    assert "3(7)      0.784  0.491  0.849  0.708   53%" in sh("run", "configs/table1.yaml").stdout


@pytest.mark.parametrize("n", [3, 4])
def test_check_fails_wherever_a_tenth_is_moved(sh, n):
    paper = yaml.safe_load(Path(f"scenarios/paper_{n}x{n}.yaml").read_text())
    moved = []
    for scenario, (i, a, b) in itertools.product(paper["scenarios"], itertools.product(range(n), repeat=3)):
        emission = [list(row) for row in scenario["emission"]]
        if a != b and emission[i][a] >= 0.1:
            emission[i][a] -= 0.1
            emission[i][b] += 0.1
            moved.append(scenario | {"name": f"moved{len(moved)}", "emission": emission})
    sh.write("moved.yaml", yaml.dump(paper | {"scenarios": moved}))
    lines = sh("run", "moved.yaml", "--check", "--trials", 10, code=1).stdout.splitlines()
    assert {line.split()[1] for line in lines if line.startswith("MISMATCH")} == {s["name"] for s in moved}


def test_check_notices_a_broken_decoder(sh, monkeypatch):
    monkeypatch.setattr(
        "hmmcos.inference.viterbi.LaneDecoder.paths", lambda _, symbols, offsets: symbols[:, 0].astype("uint16")
    )
    assert "MISMATCH: 3(3) AA: measured" in sh("run", "configs/table1.yaml", "--check", code=1).stdout


@pytest.mark.parametrize(
    ("published", "cause"),
    [
        ("{cosines: [0, 0, 0]}", "cos2: published, but this model has no such figure"),
        ("{PA: 100%, errata: {PA: {actual: 100%, reason: none}}}", "but declared an erratum"),
        ("{PA: 100%, AA: 100%, error: 3%}", "not |PA - AA|"),
    ],
)
def test_a_stale_published_block_fails_the_check_only(sh, published, cause):
    sh.write("s.yaml", f"emission: [[1, 0], [0, 1]]\npublished: {published}")
    sh("run", "s.yaml")
    assert cause in sh("run", "s.yaml", "--check", code=1).stdout


def test_a_check_with_nothing_to_compare_fails(sh):
    sh.write("c.yaml", "scenarios: m.yaml\ndecoder: posterior")
    assert "no published or exact figure" in sh("run", "c.yaml", "--check", code=1).stdout


@pytest.mark.parametrize("table", ["table1", "table2"])
def test_results_are_current(sh, table):
    names = [f"{table}.{suffix}" for suffix in ("md", "csv", "tex")]
    sh("run", f"configs/{table}.yaml", *(word for name in names for word in ("-o", name)))
    for name in (names[0], names[2]):
        assert Path(name).read_text() == (ROOT / "results" / name).read_text()
    fresh, stored = (
        list(csv.DictReader(path.read_text().splitlines())) for path in (Path(names[1]), ROOT / "results" / names[1])
    )
    # The last digit of a cosine may depend on the CPU.
    assert [(row["measured"], round(float(row["predicted"]), 12)) for row in fresh] == [
        (row["measured"], round(float(row["predicted"]), 12)) for row in stored
    ]


@pytest.mark.parametrize(
    ("study", "errors", "within"),
    [("states", [3.1, 3.0, 6.8, 18.8, 29.4, 37.1], 0.4), ("transitions", [None, 3.0, 2.2, None, 11.9, 26.3], 2)],
)
def test_the_shipped_studies_are_current_and_agree_with_independent_figures(sh, study, errors, within):
    rows = sh.rows("run", f"configs/{study}.yaml", "--summary", "-o", "summary.md")
    assert Path("summary.md").read_text() == (ROOT / f"results/{study}.md").read_text()
    for row, expected in zip((row for row in rows if row["over"] == "columns"), errors, strict=True):
        assert expected is None or 100 * row["mean_error"] == pytest.approx(expected, abs=within)


def test_the_chain_cosine_is_close_on_every_kind_of_chain_in_the_shipped_study(sh):
    rows = sh.rows("run", "configs/predictors.yaml", "-o", "rows.md")
    summary = (ROOT / "results/predictors.md").read_text()
    assert Path("rows.md").read_text().endswith(summary)
    for decoder, predictor, limit in [("viterbi", "chain-cosine", 3), ("posterior", "chain-cosine-posterior", 2)]:
        errors = defaultdict(list)
        for row in rows:
            if row["decoder"] == decoder:
                errors[row["transitions"]].append(100 * abs(row["predictions"][predictor] - row["measured"]))
        means = {kind: fmean(each) for kind, each in errors.items()}
        assert list(means) == list(RANDOM_TRANSITIONS)
        assert fmean(means.values()) < limit
        assert max(means.values()) < 5
        for kind, mean in (means | {"all": fmean(means.values())}).items():
            [line] = [line for line in summary.splitlines() if line.startswith(f"| {decoder} | {kind} |")]
            assert line.split("|")[5 + (decoder == "posterior")].strip() == f"{mean:.1f}"


def test_the_readmes_figure_has_the_models_of_the_shipped_study():
    study, figure = (yaml.safe_load((ROOT / f"configs/{name}.yaml").read_text()) for name in ("predictors", "chains"))
    assert all(figure[key] == study[key] for key in ("random", "trials", "length", "seed"))


def test_the_shipped_lags_are_current_and_agree_with_independent_figures(sh):
    by_lag = {row["lag"]: row["measured"] for row in sh.rows("run", "configs/lag.yaml", "-o", "lag.md")}
    assert Path("lag.md").read_text() == (ROOT / "results/lag.md").read_text()
    # From a plain NumPy simulation with a margin of 0.0004.
    expected = {0: 0.77365, 1: 0.7915, 2: 0.80256, 5: 0.81501, 10: 0.81817, 20: 0.81843}
    assert {lag: by_lag[lag] for lag in expected} == pytest.approx(expected, abs=0.001)


def test_an_undefined_cosine_is_blank_with_its_reason(sh):
    sh.write("c.yaml", "cosine: {over: columns}\nscenarios: [{emission: [[.5, .5]]}, {emission: [[1, 0], [1, 0]]}]")
    assert [(row["predicted"], row["error"], row["exact"]) for row in sh.rows("run", "c.yaml")] == [
        (None, None, 1),
        (None, None, 0.5),
    ]
    shown = sh("run", "c.yaml").stdout
    assert "only one state" in shown
    assert "no state emits" in shown
