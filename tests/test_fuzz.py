"""Damaged files give a result or exit 2: never a traceback."""

import random

import pytest
from click.testing import CliRunner

from hmmcos.cli.main import cli
from tests.conftest import M_YAML
from tests.data.test_data_files import THREE
from tests.files.test_csv_matrices import MATRICES

PIECES = [
    *(piece.encode() for piece in "\n\r\t ,;:\"'[]{}#>?*&-|/%.0\0é²"),
    *(
        b"1e999",
        b"-1",
        b"nan",
        b"1e-320",
        b"9" * 30,
        b"\xff",
        b"<<: ",
        b"&a ",
        b"*a",
        b"- ",
        b"---\n",
        b"symbol",
        b"state",
    ),
]
CHANNELS = "initial: stationary\ntransition: {stay: .8}\ngroups: {g: [S1]}\nchannels:\n" + "".join(
    f"- {{name: {name}, symbols: [a, b], unknown: b, emission: [[.5, .5], [.1, .9]]}}\n" for name in "pq"
)
CONFIG = """\
scenarios:
- m.yaml
- {emission: [[1, 0], [0, 1]], published: {cosines: [0], PA: 1, errata: {PA: {actual: 1, reason: r}}}}
random: {count: 2, states: [2], concentration: 1, transitions: dirichlet}
sweep: {stay: {from: .1, to: .9, count: 2}, length: {from: 1, to: 3, step: 2}, noise: [0, .1]}
decode_with: {initial: uniform}
cosine: {over: columns}
precision: 1%
"""
ONE_STATE = "--states", "1", "-o", "f.yaml"
TARGETS = [
    ("x.yaml", [M_YAML, CHANNELS], ["run", "x.yaml", "--trials", "2", "--length", "2"]),
    ("x.yaml", [CONFIG], ["run", "x.yaml", "--dry-run"]),
    ("b.csv", list(MATRICES.values()), ["sample", "csv.yaml", "--length", "2"]),
    ("d.csv", ["p,q,state\na,b,S1\n,a,S2\n"], ["decode", "channels.yaml", "d.csv", "--trellis"]),
    *((name, [text], ["decode", "m.yaml", name]) for name, text in THREE.items()),
    *(
        (name, [text], ["fit", name, "--states", "2", "--iterations", "1", "--restarts", "1", "-o", "f.yaml"])
        for name, text in THREE.items()
    ),
    ("d.csv", ["sequence,state,symbol\n1,X,a\n1,Y,b\n2,X,?\n"], ["fit", "d.csv", "-o", "f.yaml"]),
    ("d.csv", ["state;x;n\nA;1,5;2\nB;NA;0\n"], ["fit", "d.csv", "--gaussian", "x", "--poisson", "n", "-o", "f.yaml"]),
    ("d.csv", ["id,when,p,q\n1,x,a,0\n2,y,b,1\n3,x,a,\n"], ["fit", "d.csv", *ONE_STATE]),
    ("d.csv", ["id,t1,t2,t3\n1,a,b,\n2,b,?,a\n"], ["decode", "m.yaml", "d.csv", "--wide", "t1:t3", "--steps"]),
    ("d.csv", ["chrom,start,end,symbol\nc,0,5,a\nc,9,11,b\n"], ["decode", "m.yaml", "d.csv", "--format", "bed"]),
    ("d_binary.txt", ["A\tchr1\np\tq\n0\t1\n2\t0\n"], ["fit", "d_binary.txt", *ONE_STATE]),
]


def mutated(text, dice):
    data = bytearray(text.encode())
    for _ in range(dice.choice([1, 1, 2, 4])):
        at, size = dice.randrange(len(data) + 1), dice.choice([0, 1, 1, 3, 20])
        data[at : at + size] = dice.choice(
            [b"", dice.choice(PIECES), dice.choice(PIECES), data[dice.randrange(at + 1) :][:9]]
        )
    return bytes(data)


@pytest.mark.parametrize("target", range(len(TARGETS)))
def test_damaged_files_never_give_a_traceback(sh, target, pytestconfig):
    (name, texts, command), dice = TARGETS[target], random.Random(target)
    sh.write("csv.yaml", "emission: b.csv")
    sh.write("channels.yaml", CHANNELS)
    for _ in range(pytestconfig.getoption("--fuzz-rounds") * min(5, len(texts) * (1 + name.endswith("yaml")))):
        sh.write(name, content := mutated(dice.choice(texts), dice))
        result = CliRunner().invoke(cli, command)
        assert result.exit_code in (0, 2), (content, result.exc_info)
