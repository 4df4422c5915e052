import io
import json
import os
import pickle
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml

import hmmcos
from hmmcos import HMM, Channel, Gaussian, Poisson
from hmmcos.files import yaml_tree
from hmmcos.model.hmm import Columns
from tests.conftest import M_YAML, ROOT
from tests.oracles import M

E = "emission: [[1, 0], [0, 1]]\n"
G = "channels:\n  - name: x\n    "
BOMB = "a0: &a0 [x,x,x,x,x,x,x,x,x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("emission:\n  - [1, 0]\n  - [0.5, 0.3]", 3, "row 2 sums to 0.8"),
        ("emission:\n  - [1.5, -0.5]", 2, "holds -0.5"),
        ("normalize: true\nemission:\n  - [3, 1]\n  - [-1, -1]", 4, "holds -1"),
        ("normalize: true\nemission:\n  - [0, 0]", 3, "row 1 is all zeros"),
        ("emission:\n  - [1, 0]\n  - [.nan, 1]", 3, "'.nan'"),
        ("emission:\n  - [1, 0]\n  - [1/0, 1]", 3, "'1/0'"),
        ("emission:\n  - [1, 0]\n  - [1]", 3, "row 2 has 1 entries"),
        ("emission:\n  - [.9, .4]\n  - [.1, .6]", 2, "columns sum to 1"),
        ("normalize: true\nemission:\n  - [0,5, 0,5]", 3, "decimal commas"),
        (E + "transition: [[1]]", 2, "must be 2 x 2"),
        (E + "transition: {stay: 1.5}", 2, "from 0 to 1"),
        (E + "transition: {stay: 0,9}", 2, "unknown key '9' in transition"),
        (E + "symbols: [?, NA]", 2, "in quotes"),
        pytest.param("transition:\n  - [" + "0, " * 2001, 2, "limit of 2,000", id="states"),
        (E + "transition:", 2, "transition must be"),
        (E + "states: [a, b, c]", 2, "3 labels"),
        (E + "symbols:\n  - a\n  - a", 4, "duplicate label"),
        (E + "name: a\n" + E, 3, "duplicate key 'emission'"),
        (E + "transtion: uniform", 2, "did you mean 'transition'"),
        ("emision: [[1]]", 1, "did you mean 'emission'"),
        (E + "transition: {stay: 1}\ninitial: stationary", 3, "no stationary distribution is unique"),
        (E + "groups:\n  g: [S3]", 3, "'S3' is no state"),
        (E + "---\n" + E, 3, "second YAML document"),
        ("emission: [[1, 0]\nstates: [a]", 2, "invalid YAML"),
        ("emission: nowhere.csv", 1, "no file 'nowhere.csv'"),
        ("", 1, "empty"),
        ("title: t\nscenarios: nowhere.yaml", 2, "no file"),
        ("scenarios: m.yaml\ntrials: 0", 2, "trials must be between 1"),
        ("scenarios: m.yaml\ntrails: 10", 2, "did you mean 'trials'"),
        ("scenarios: m.yaml\nlength: 1.5", 2, "whole number"),
        ("scenarios: m.yaml\nlength: 1e12", 2, "between 1 and 100,000,000"),
        ("scenarios: m.yaml\nprecision: 0", 2, "95% margin"),
        ("scenarios:\n  - m.yaml\n  - m.yaml", 3, "duplicate scenario name"),
        ("scenarios: m.yaml\nsweep: {stay: {from: 0, to: 1, step: 1e-9}}", 2, "at most 10,000"),
        ("random: {count: 1e6, states: 2}\nsweep: {length: [1, 2]}", 2, "rows in the grid"),
        ("random: {count: 1e6, states: 2000}", 1, "matrix entries"),
        pytest.param("a: " + "[" * 100, 1, "nested deeper", id="nesting"),
        pytest.param("a: " + "[" * 100_000, 1, "nest", id="deep nesting"),
        pytest.param(BOMB, 8, "aliases expanded", id="aliases"),
        ("emission: [\n  [1,\n   0],\n  [0.5,\n   0.3]]", 4, "row 2 sums to 0.8"),
        ("emission: [[1,\r\n  0]]\r\nstates: [a, b]", 3, "2 labels"),
        ('{\n\t"emission": [\n\t\t[1, 0],\n\t\t[null, 1]\n\t]\n}', 4, "but is empty"),
        ('{"emission": [[1]],\n"emission": [[1]]}', 2, "duplicate key"),
        ('{"emission": [[1]],\n"name": "\\ud83d"}', 2, "invalid"),
        (G + "gaussian:\n      mean: [0, 1]\n      sd: [1,\n        0]", 6, "sd of state 2 is 0"),
        (G + "gaussian:\n      mean: [0, 1]\n      sd: [1]", 5, "but sd has 1"),
        (G + "gaussian: {mean: [0, 1]}", 3, "gaussian needs `sd`"),
        (G + "gaussian: {mean: [0], variance: [1]}", 3, "unknown key 'variance'"),
        (G + "gaussian: {mean: [0, NA], sd: [1, 1]}", 3, "but is 'NA'"),
        (G + "gaussian: {mean: [1,5, 2,5], sd: [1, 1]}", 3, "decimal commas"),
        (G + "poisson: {rate: [2, -1]}", 3, "rate of state 2 is -1"),
        (G + "poisson: {rate: 2}", 3, "must be a list"),
        (G + "poisson: {rate: [2]}\n    symbols: [a]", 4, "numeric channel has no `symbols`"),
        (G + "poisson: {rate: [2]}\n    emission: [[1]]", 2, "just one of"),
        (G + "poisson: {rate: [2]}\n  - {name: y, poisson: {rate: [1, 2]}}", 4, "for 2 states"),
        (E + "as_written: [[1, 1], [0, 1]]", 2, "no longer rescales"),
        ("a: &a [*a]", 1, "no finished anchor"),
    ],
)
def test_bad_input_names_file_line_and_cause(sh, text, line, cause):
    message = sh.refusal("run", sh.write("bad.yaml", text))
    assert message.startswith(f"bad.yaml:{line}: ")
    assert cause in message


def test_a_missing_or_oversized_file(sh):
    assert sh.refusal("run", "nowhere.yaml") == "nowhere.yaml: No such file or directory\n"
    with open("huge.yaml", "wb") as file:
        file.truncate(2**28 + 1)
    assert "over the limit of 256 MiB" in sh.refusal("run", "huge.yaml")


def test_numbers_and_labels_are_read_as_typed(sh):
    hmm = hmmcos.load(sh.write("n.yaml", "states: [on]\nsymbols: [no, 01, 1.0, ~]\nemission: [[1/4, 25%, .4, 1e-1]]"))
    assert (hmm.name, hmm.states, hmm.symbols) == ("n", ("on",), ("no", "01", "1.0", "~"))
    assert hmm.emission.tolist() == [[0.25, 0.25, 0.4, 0.1]]


def test_rows_a_little_off_get_one_note(sh):
    sh.write("n.yaml", "emission:\n  - [.333, .333, .333]\n  - [.5, .5, .01]")
    assert (
        sh("run", "n.yaml").stderr
        == "note: n.yaml:2: emission row 1 sums to 0.999 and was rescaled (and so were 1 more)\n"
    )
    assert not sh("run", sh.write("w.yaml", "normalize: true\nemission: [[3, 1]]")).stderr


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + M_YAML.replace("\n", "  \r\n\r\n"),
        "---\n" + M_YAML.replace("states", "States").replace("emission", "EMISSION").strip(),
        M_YAML.replace(", ", ",").replace(".8,.2", "0.8,0.2"),
        "scenarios:\n  - <<: {" + M_YAML.replace("\n", ", ") + "}\n    name: merged",
    ],
)
def test_yaml_as_people_save_it(sh, text):
    assert hmmcos.load(sh.write("my model.yaml", text)).digest == M.digest


def test_one_of_several_models_is_picked_by_name(sh):
    assert "--scenario" in sh.refusal("predict", "scenarios/paper_3x3.yaml")
    [row] = sh.rows("predict", "scenarios/paper_3x3.yaml", "--scenario", "3(5)", "--length", 15)
    assert (row["method"], row["accuracy"], row["cosine"]) == (
        "closed-form",
        pytest.approx(0.67),
        pytest.approx(0.684, abs=1e-3),
    )


def test_json_is_read_as_json(sh):
    labels = ["\U0001f600", "null", 'a "b" \\ /', "\x85\u2028\x7f", "[1, 2]"]
    model = {"symbols": labels, "unknown": None, "transition": None, "emission": [[0.2] * 5]}
    for text in (json.dumps(model), "\ufeff" + json.dumps(model, ensure_ascii=False, indent="\t").replace(":", "\n:")):
        [channel] = hmmcos.load(sh.write("m.json", text)).channels
        assert (channel.symbols, channel.unknown) == (tuple(labels), None)


def test_a_list_of_numbers_stays_text_where_text_is_meant(sh):
    text = "# was [1, 0]\nname: run [1, 2]\nstates: ['[3]']\nsymbols: [1.50, 1e3]\nemission: &e [[0.5, 0.5]]"
    for name in ("run [1, 2]", "run"):
        hmm = hmmcos.load(sh.write("t.yaml", text.replace("run [1, 2]", name).replace("[3]", name)))
        assert (hmm.name, hmm.states, hmm.symbols) == (name, (name,), ("1.50", "1e3"))


@pytest.mark.parametrize("name", ["big.yaml", "big.json"])
def test_a_saved_matrix_is_read_without_a_node_for_each_number(sh, monkeypatch, name):
    rows = np.random.default_rng(0).dirichlet(np.full(200, 0.02), 200)
    hmmcos.save(hmm := HMM(transition=rows, emission=rows), name)
    nodes, make = [], yaml_tree.Node.__init__
    monkeypatch.setattr(yaml_tree.Node, "__init__", lambda *arguments: nodes.append(make(*arguments)))
    assert hmmcos.load(name).digest == hmm.digest
    assert len(nodes) < 2000


def test_a_pipe_is_read_to_its_end(sh, monkeypatch):
    os.mkfifo("pipe")
    threading.Thread(target=sh.write, args=("pipe", "#\n" * 100_000 + M_YAML), daemon=True).start()
    # macOS gives the bytes that a pipe holds at the moment as its size.
    real = os.fstat
    monkeypatch.setattr(os, "fstat", lambda file: os.stat_result((*real(file)[:6], 512, 0, 0, 0)))
    assert hmmcos.load("pipe").digest == M.digest


def test_pyyaml_without_libyaml_gives_one_line(sh, monkeypatch):
    monkeypatch.setattr(yaml, "__with_libyaml__", False)
    monkeypatch.delattr(yaml, "CBaseLoader")
    [line] = sh.refusal("run", "m.yaml").splitlines()
    assert "without libyaml" in line


def test_numeric_channels_are_saved_tidily(sh):
    hmm = HMM(channels=[Gaussian("light", [30, 460], [90, 40]), Poisson("calls", [2, 4]), Channel("door", np.eye(2))])
    hmmcos.save(hmm, "n.yaml")
    assert Path("n.yaml").read_text().partition("channels:\n")[2].splitlines()[:7] == [
        '  - name: "light"',
        "    gaussian:",
        "      mean: [30.0, 460.0]",
        "      sd: [90.0, 40.0]",
        '  - name: "calls"',
        "    poisson:",
        "      rate: [2.0, 4.0]",
    ]
    assert hmmcos.load("n.yaml").digest == hmm.digest


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_models_saved_by_the_first_release_open_whole(suffix):
    fitted = hmmcos.load(ROOT / f"tests/released/fitted.{suffix}")
    assert (fitted.states, fitted.symbols, fitted.channels[0].unknown) == (("X", "Y"), ("a", "b", "<unk>"), "<unk>")
    assert fitted.digest.hex() == "5bd862de9ccbc9212dc7cf3f4fc0939b"
    saved = hmmcos.load(ROOT / f"tests/released/saved.{suffix}")
    assert (saved.name, saved.states, saved.groups) == (
        "a: [1, 2]",
        ("no", "rest", "雨\u2028😀"),
        {"null": ("no", "rest")},
    )
    assert [(c.name, c.symbols, c.unknown) for c in saved.channels] == [
        ("p", ("01", "null"), "null"),
        ("q", ("#", '"'), None),
    ]
    assert saved.transition.tolist() == [[1 / 3, 2 / 3, 0], [1e-300, 0.5, 0.5], [0, 0, 1]]
    assert saved.digest.hex() == "3a9b2e1da8f1ec3293101ccfc5ed903c"


def test_loading_imports_neither_numba_nor_pandas(sh):
    code = "import hmmcos, sys; hmmcos.load('m.yaml'); print({'numba', 'pandas'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def workbook():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<worksheet/>" * 20)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("fitted.pkl", pickle.dumps(M), "a pickle"),
        ("book.xlsx", workbook(), "a spreadsheet workbook"),
        ("latin.csv", "é,b\n.5,.5".encode("latin-1"), "not UTF-8"),
    ],
    ids=["pickle", "workbook", "latin-1"],
)
def test_a_file_that_is_no_text_is_called_what_it_is(sh, name, content, kind):
    sh.write(name, content)
    for model in (name, sh.write("x.yaml", f"emission: {name}")):
        assert sh.refusal("sample", model).startswith(f"{name}: this is {kind}")


def test_the_columns_of_a_model_are_read_and_saved(sh):
    hmm = hmmcos.load(sh.write("x.yaml", M_YAML + "\ncolumns: {state: activity, Time: when, missing: -9999}"))
    assert hmm.columns == Columns(state="activity", time="when", missing=("-9999",))
    hmmcos.save(hmm, "y.yaml")
    assert hmmcos.load("y.yaml").columns == hmm.columns


def test_picking_a_scenario_is_asked_for_in_the_callers_words(sh):
    sh.write("x.yaml", "scenarios: [{name: a, emission: [[1]]}, {name: b, emission: [[1]]}]")
    assert "pick one with --scenario:" in sh.refusal("sample", "x.yaml")
    with pytest.raises(hmmcos.InputError, match="pick one with scenario="):
        hmmcos.load("x.yaml")
