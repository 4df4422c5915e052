"""Numeric columns, wide tables, genome tracks and several files; and what `fit` refuses to guess."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hmmcos
from hmmcos.data.reading import read_for_new_model, read_labelled

ROOM = """\
states: [empty, busy]
transition: {stay: .9}
channels:
- {name: light, gaussian: {mean: [0, 400], sd: [1.0e-3, 90]}}
- {name: door, symbols: [shut, 'a,"b"'], emission: [[.9, .1], [.3, .7]]}
- {name: calls, poisson: {rate: [2, 4000]}}
"""
LEVEL = "channels: [{name: x, gaussian: {mean: [0, 5], sd: [1, 2]}}]"
EXACT = "states: [X, Y]\nsymbols: [a, b]\nemission: [[1, 0], [0, 1]]"


def read(name, model):
    return read_labelled(hmmcos.load(model), Path(name))


@pytest.mark.parametrize(
    "text",
    [
        "t,x\n1,1.5\n2,NA\n3,-0.25\n",
        "t;x\n1;1,5\n2;\n3;-0,25\n",
        "t\tX\n1\t1,5\n2\t?\n3\t-2,5e-1\n",
        't,x\n1,"1,5"\n2,NaN\n3,"-0,25"\n',
        "t;x\n1; 1.5\n\n2;nan\n3;-.25\n",
        "x\n1,5\n?\n-0,25\n",
        '"t","x"\n"1",2015-02-11 14:48:00,1.5\n"2",2015-02-11 14:49:00,NA\n"3",2015-02-11 14:50:00,-0.25\n',
        'note,x\n"two\nlines",1.5\n,?\n"a ""b""\n\nc",-0.25\n',
        "1.5 ? -0.25",
        "1,5; NA; -0,25",
    ],
)
def test_every_form_gives_the_same_numbers(sh, text):
    found = read(sh.write("d.txt", text), sh.write("x.yaml", LEVEL))
    np.testing.assert_array_equal(found.data.observations[:, 0], [1.5, math.nan, -0.25])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("light,calls\n1,2\ninf,2\n", "d.csv:3: channel 'light' holds inf at position 2"),
        ("light,calls\n1,2\ndark,2\n", "d.csv:3: channel 'light' holds 'dark' at position 2"),
        ("light,calls\n1,2.5\n", "d.csv:2: channel 'calls' holds 2.5 at position 1; a count"),
        ('light,calls,note\n1,2,"a\nb"\n\n1,-1,\n', "d.csv:5: channel 'calls' holds -1 at position 2"),
        ("light;calls\n1;1.200\n", "d.csv:2: channel 'calls' holds '1.200' at position 1; that could be thousands"),
        ('light,calls\n"1,200",1\n', "give --decimal"),
        ("light;calls\n1,5;1\n2.5;1\n", "d.csv:3: channel 'light' holds '2.5'"),
        ('light,note\n1,"a\n2,b\n3,"c\n', "d.csv:2: a quote opens"),
    ],
)
def test_bad_numbers_name_their_place(sh, text, message):
    assert message in sh.refusal("score", sh.write("r.yaml", ROOM), sh.write("d.csv", text))


def test_decimal_commas_are_not_row_numbers(sh):
    found = read(sh.write("d.csv", "x\n1,5\n2,5\n"), sh.write("x.yaml", LEVEL))
    assert found.data.observations.tolist() == [[1.5], [2.5]]


def test_the_decimal_mark_can_be_given(sh):
    sh.write("x.yaml", LEVEL)
    for text, with_comma, with_point in (
        ("t;x\n1;1.200\n", 1200, 1.2),
        ("t,x\n1,1.200\n", 1200, 1.2),
        ("t;x\n1;1,200\n", 1.2, 1200),
        ('t,x\n1,"1,200"\n', 1.2, 1200),
    ):
        for mark, value in (("comma", with_comma), ("point", with_point)):
            [row] = sh.rows("decode", "x.yaml", "-", "--steps", "--decimal", mark, stdin=text)
            assert row["x"] == value


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_samples_read_back_bit_for_bit(sh, suffix):
    sh("sample", sh.write("r.yaml", ROOM), "--count", 3, "--length", 200, "-o", "s.csv", "-o", "s.tsv", "-o", "s.json")
    pd.DataFrame(json.loads(Path("s.json").read_text())["rows"]).to_parquet("s.parquet")
    drawn, found = hmmcos.sample(hmmcos.load("r.yaml"), count=3, length=200), read(f"s.{suffix}", "r.yaml")
    assert found.data.observations.tobytes() == drawn.symbols.tobytes()
    assert (found.states.tolist(), found.data.lengths.tolist()) == (drawn.states.ravel().tolist(), [200] * 3)


@pytest.mark.parametrize("seed", range(12))
def test_block_size_and_parser_change_nothing(sh, monkeypatch, seed):
    dice, sign = random.Random(seed), ",;\t"[seed % 3]
    rows = [
        [str(t // 7), dice.choice(["1.5", "", "NA", "-2e3"]), dice.choice(["shut", "?", '"shut"']), "3", note]
        for t, note in enumerate(dice.choices(["", "x", '"p\nq"'], [9, 9, 1], k=300))
    ]
    sh.write("d.csv", "".join(sign.join(row) + "\n" for row in [["sequence", "light", "door", "calls", "note"], *rows]))
    sh.write("r.yaml", ROOM)
    at_once = read("d.csv", "r.yaml")
    monkeypatch.setattr("hmmcos.data.formats.BLOCK_CHARACTERS", 60 + seed)
    in_blocks = read("d.csv", "r.yaml")
    expected = [[math.nan if x in ("", "NA") else float(x), -(door == "?"), 3] for _, x, door, *_ in rows]
    for found in (at_once, in_blocks):
        np.testing.assert_array_equal(found.data.observations, expected)
        assert found.data.offsets.tolist() == [*range(0, 300, 7), 300]
    lines = [[line for place in found.places for line in place.lines] for found in (at_once, in_blocks)]
    assert lines[0] == lines[1]


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,male,Jul.93,Aug.93,Sep.93\n1,no,a,a,b\n2,yes,b,b,b\n", "--wide Jul.93:Sep.93"),
        (table("V1,V2,V3,V4", [["ab"[(t + i) // 4 % 2] for t in range(4)] for i in range(0, 90, 3)]), "--wide V1:V4"),
        ("id,month,symbol\n1,1,a\n1,2,b\n2,1,a\n2,2,a\n", "--sequence-column id"),
        ("day,subject,door\n1,ann,open\n1,bob,shut\n2,ann,open\n2,bob,open\n", "sort the rows by 'subject'"),
        (table("when,door", [(f"2020-01-{t // 2 + 1:02}", "ab"[t % 2]) for t in range(20)]), "dates or times"),
        (table("chrom,pos,depth", [("chr1", t, t % 40) for t in range(80)]), "'depth' holds 40 distinct whole"),
        (table("symbol", [[t / 7] for t in range(2000)]), "holds decimals, such as 0.14"),
        ("0.5 0.25 0.75", "holds decimals"),
        ("a\nb\na\n", "look like single steps"),
        ("12\n7\n105\n", "look like single steps"),
        ("rain\nsun\nrain\nrain\n", "look like single steps"),
        ("t,symbol\n(s),-\n1,a\n2,b\n", "<stdin>:2: this row seems to give units"),
        ("t,symbol\n1,2\n2,3\nTotal,5\n\n", "<stdin>:4: this row seems to sum up"),
        (table("mouse,day,symbol", [(t % 3, t // 3, "a") for t in range(30)]), "--sequence-column mouse"),
        ("GM\tchr1\nK4\tK9\n0\t1\n", "--input-format chromhmm"),
        ("sequence,symbol\nann,1\nann,2\nTotal,3\n", "<stdin>:4: this row seems to sum up"),
        ("-1.5\n2.25\n", "look like single steps"),
        ("apple\npear\nplum\nfig\n", "look like single steps"),
        (table("time,symbol\ns,code", enumerate("abab")), "<stdin>:2: this row seems to give units"),
        (table("Logger,HOBO\np,q", ["a1", "b0"] * 2), "<stdin>:2: this row seems to give units or names"),
        (table("Logger,HOBO\np,q", ["ax", "by"] * 5), "<stdin>:2: this row seems to give units or names"),
        (table("Symbol,AAPL\nExchange,NY\nt,symbol", enumerate("ab")), "and line 3 could each be the header"),
        (table("Log\nt,symbol", enumerate("ab")) + table("t,symbol", enumerate("ab")), "header stands here again"),
        (table("t,symbol,note", ["1ax", "2bxy", "3ax"]), "<stdin>:3: this row has 4 cells"),
        (table("year,count", [(1900 + t, 3 * t % 11) for t in range(12)]), "--poisson for counts"),
        (table("cage,t,symbol", [(t // 300, t % 300, "a") for t in range(900)]), "--sequence-column cage"),
        ("id,2001,2002\n1,a,b\n2,a,a\n", "--wide 2001:2002"),
        (",0,1\n0,a,b\n1,a,a\n", "--wide 0:1"),
        ("@read\nACGT\n+\nIIII\n", "FASTQ"),
    ],
)
def test_fit_refuses_what_it_would_misread(sh, text, message):
    assert message in sh.refusal("fit", "-", "--states", 2, "-o", "f.yaml", stdin=text)


@pytest.mark.parametrize(
    ("text", "options", "symbols", "lengths"),
    [
        ("chrom,pos,depth\nc1,5,0\nc1,6,2\nc2,5,2\n", {}, {"depth": ("0", "2")}, [2, 1]),
        ("id,symbol\n1,a\n1,b\n2,a\n", {"sequence_column": "id"}, {"symbol": ("a", "b")}, [2, 1]),
        ("id,symbol\n1,a\n1,b\n2,a\n", {"one_sequence": True}, {"symbol": ("a", "b")}, [3]),
        ("id,symbol\n1,a\n2,b\n3,a\n", {}, {"symbol": ("a", "b")}, [3]),
        ("x,y\n0.5,a\n1.5,b\n", {"categorical": ["x"]}, {"x": ("0.5", "1.5")}, [2]),
        ("id,9:00,9:30,10:00\np,a,,b\nq,b,a,\n", {"wide": "9:00:10:00"}, {"symbol": ("a", "b")}, [3, 2]),
        (">p\n0110\n>q\n21\n", {}, {"symbol": ("0", "1", "2")}, [4, 2]),
        ("e\u0301 \u00e9", {}, {"symbol": ("\u00e9",)}, [2]),
        ("My log\n\np,q\n" + "a,1\nb,1\n" * 5, {}, {"p": ("a", "b"), "q": ("1",)}, [10]),
        ('"p" "q"\n"1" "a" 1\n"2" "b" 1\n', {}, {"p": ("a", "b"), "q": ("1",)}, [2]),
        ('"symbol"\n"1" "a"\n"2" "b"\n', {}, {"symbol": ("a", "b")}, [2]),
        ('"symbol","note"\n"1","a",\n"2","b","x"\n"3","a",\n', {}, {"symbol": ("a", "b")}, [3]),
        ("Log\nby Ann\nroom 4\np,q\na,1\nb,1\n", {"input_format": "csv"}, {"p": ("a", "b"), "q": ("1",)}, [2]),
        ("Logger,HOBO\nt,p,q\n1,a,1\n2,b,1\n", {}, {"p": ("a", "b"), "q": ("1",)}, [2]),
        ("w,state\na,X\nsymbol,Y\na,Y\n", {}, {"w": ("a", "symbol")}, [3]),
        ("the state\na b\na a\n", {}, {"symbol": ("a", "b", "state", "the")}, [2, 2, 2]),
        ("id,1,2,3\np,a\nq,b,a\n", {"wide": "1:3"}, {"symbol": ("a", "b")}, [1, 2]),
        (">p\nAU-T\n", {}, {"symbol": ("A", "T")}, [4]),
    ],
)
def test_the_channels_and_sequences_of_a_new_model(sh, text, options, symbols, lengths):
    found = read_for_new_model([Path(sh.write("d.txt", text))], **options)
    assert {channel.name: channel.symbols for channel in found.channels} == symbols
    assert found.data.lengths.tolist() == lengths


@pytest.mark.parametrize("time", [str, lambda t: f"2020-01-01 {t // 60:02}:{t % 60:02}:00"])
def test_runs_under_a_steady_clock_are_one_sequence(sh, monkeypatch, time):
    monkeypatch.setattr("hmmcos.data.formats.BLOCK_CHARACTERS", 100)
    sh.write("d.csv", table("time,battery,symbol,state", [(time(t), 99 - t // 7, "a", "X") for t in range(300)]))
    assert read_for_new_model([Path("d.csv")]).data.lengths.tolist() == [300]


def test_u_is_t_and_a_dash_is_missing(sh):
    scores = [sh.rows("score", "scenarios/gc_content.yaml", "-", stdin=f">s\n{bases}") for bases in ("Au-G", "ATNG")]
    assert scores[0] == scores[1]


def test_a_comma_in_unspaced_text_is_no_separator(sh):
    sh.write("c.yaml", "symbols: [a, b, c, other]\nunknown: other\nemission: [[.25, .25, .25, .25]]")
    assert "one symbol or several" in sh.refusal("score", "c.yaml", "-", stdin="ab1,040cd")
    assert sh.rows("score", "c.yaml", "-", stdin="a,z,b")[0]["length"] == 3


def test_several_files_stay_apart(sh):
    files = sh.write("p.csv", "symbol\na\nb\n"), sh.write("q.txt", "b b a\n")
    rows = sh.rows("score", "m.yaml", *files)
    assert [(row["sequence"], row["length"]) for row in rows] == [("p.csv:1", 2), ("q.txt:1", 3)]
    assert "given twice" in sh.refusal("score", "m.yaml", "p.csv", "./p.csv")


def test_bed_has_the_coordinates_of_the_file_and_spans_no_hole(sh):
    def bed(text, *options):
        return sh("decode", sh.write("e.yaml", EXACT), "-", "--format", "bed", *options, stdin=text).stdout.split()

    track = "chrom start end symbol\nchr1 1000 1200 a\nchr1 1200 1400 a\nchr1 5000 5100 a\nchr1 5100 5200 b\nchr2 0 9 b"
    assert " ".join(bed(track)) == "chr1 1000 1400 X chr1 5000 5100 X chr1 5100 5200 Y chr2 0 9 Y"
    assert " ".join(bed("chrom,pos,symbol\nc,5,a\nc,6,a\nc,9,a\n")) == "c 4 6 X c 8 9 X"
    assert " ".join(bed("aab", "--bin-size", 50)) == "1 0 100 X 1 100 150 Y"
    unsorted = "chrom,start,end,symbol\nc,5,6,a\nc,1,2,a\n"
    assert "<stdin>:3: the coordinates do not rise" in sh.refusal("decode", "e.yaml", "-", "--steps", stdin=unsorted)


def test_chromhmm_files(sh):
    sh.write("A_chr2_binary.txt", "A\tchr2\nK4\tK27\n0\t1\n2\t1\n1\t0\n")
    sh.write("B_chr2_binary.txt", "B\tchr2\nK27\tK4\n1\t0\n0\t0\n")
    files = "A_chr2_binary.txt", "B_chr2_binary.txt"
    found = read_for_new_model([*map(Path, files)])
    assert found.data.observations.tolist() == [[0, 1], [-1, 1], [1, 0], [0, 1], [0, 0]]
    hmmcos.save(found.blank_model(1), "c.yaml")
    assert sh("decode", "c.yaml", files[0], "--format", "bed").stdout == "chr2\t0\t600\tS1\n"
    assert "could not tell" in sh.refusal("decode", "c.yaml", *files, "-o", "both.bed")


@pytest.mark.parametrize("lag", [None, 1])
def test_steps_have_the_posteriors_and_read_back(sh, monkeypatch, lag):
    monkeypatch.setattr("hmmcos.report.decode.CELLS_AT_ONCE", 1)
    model, bases = "scenarios/cpg_islands.yaml", ["ACGCGNTA" * 5, "TTG"]
    sh.write("g.fa", "".join(f">s{s}\n{letters}\n" for s, letters in enumerate(bases)))
    options = () if lag is None else ("--lag", lag)
    rows = sh.rows("decode", model, "g.fa", "--steps", "--posteriors", "-o", "s.csv", *options)
    hmm = hmmcos.load(model)
    found = hmmcos.decode(hmm, [hmmcos.encode(hmm, letters.replace("N", "?")) for letters in bases], lag=lag)
    assert [(row["sequence"], row["position"]) for row in rows[39:41]] == [("s0", 40), ("s1", 1)]
    assert [row["state"] for row in rows] == [hmm.states[i] for i in found.path]
    np.testing.assert_allclose([[row[f"p_{state}"] for state in hmm.states] for row in rows], found.posteriors)
    for row in rows:
        assert row["probability"] == row[f"p_{row['state']}"]
        assert row["p_island"] == pytest.approx(sum(row[f"p_{state}"] for state in hmm.groups["island"]))
    assert sh.rows("decode", model, "s.csv", "--steps", "--posteriors", *options) == rows


def test_an_option_with_one_value_is_not_repeated(sh):
    assert "--length takes one value" in sh.refusal("sample", "m.yaml", "--length", 2, "--length=3")
