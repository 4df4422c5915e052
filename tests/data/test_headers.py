"""Which line of a text table is its header, and files that have none."""

import lzma
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from hmmcos.data.reading import read_for_new_model

FIT = "fit", "--states", 1, "-o", "f.yaml"


@pytest.mark.parametrize(
    "above",
    [
        '"Light:","Light"\n',
        '"Activity","Mean"\n"Day 1",7\n"Day 2",8\n\n',
        "Activity\n",
        "Logger,HOBO,7\n",
        "Serial,17,,\n" * 150,
    ],
)
def test_the_header_has_the_columns_and_is_as_wide_as_the_rows(sh, above):
    text = above + '"Activity","Light","Wake"\n1,5,0\n2,6,0\n3,7,1\n4,7,1\n'
    found = read_for_new_model(Path(sh.write("d.csv", text)), gaussian="Activity")
    assert found.data.observations.tolist() == [[1], [2], [3], [4]]


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        (
            "d.csv",
            "epoch,x,energy\n,,Expenditure\n,,kcal/min\n1,0,2\n2,0,2\n3,3,4\n",
            ["--gaussian", "x"],
            "d.csv:2: this row",
        ),
        ("d.txt", "weather mood\nsun glad\nrain sad\nsun sad\nsun glad\n", [], "--input-format csv"),
        ("d.csv", "Weather log,Station four\nrain,wind\nyes,no\nno,no\nyes,yes\n", [], "d.csv:2: this row"),
        ("d.bedGraph", "track type=bedGraph\nchr1\t0\t100\t3\nchr1\t100\t200\t4\n", [], "--columns"),
        ("d.txt", "chr1 0 100 3\nchr1 100 200 4\n", [], "--columns"),
        ("d.csv", "0;2020.10.16 00:00;4;10\n1;2020.10.16 00:01;5;11\n", ["--gaussian", "4"], "--columns"),
        ("d.csv", "chr1,4,10\nchr1,5,11\nchr1,6,11\n", ["--gaussian", "4"], "--columns"),
        ("d.txt", "1.5\n2.5\n", ["--gaussian", "x"], "--columns"),
        ("d.csv", "1,2\n3,4\n", ["--columns", "a,b,c"], "names 3 columns, but the rows have 2"),
        ("d.csv", '#,"Temp, C (S/N: 1)"\n1,20.5\n2,21\n', ["--gaussian", "Temp"], "among '#', 'Temp, C (S/N: 1)'"),
        ("d.csv", "t,air temp\n1,20.5\n2,21\n", [], "--gaussian 'air temp'"),
    ],
)
def test_what_could_be_misread_is_refused(sh, name, text, options, message):
    assert message in sh.refusal(*FIT, sh.write(name, text), *options)


@pytest.mark.parametrize("form", ["%d", "%.18e"])
def test_a_column_that_numpy_saved(sh, form):
    np.savetxt("d.txt", [6, 6, 1], fmt=form)
    assert "--columns symbol" in sh.refusal("score", "scenarios/casino.yaml", "d.txt")
    named = sh.rows("score", "scenarios/casino.yaml", "d.txt", "--columns", "symbol")
    assert named == sh.rows("score", "scenarios/casino.yaml", "-", stdin="661")


@pytest.mark.parametrize(
    "above", ["", "track type=bedGraph name=a b=c\n", "# made here\n", "chrom\tstart\tend\tdepth\n"]
)
def test_columns_names_a_file_without_a_header(sh, above):
    path = Path(sh.write("d.bedGraph", above + "chr1\t0\t100\t3\nchr1\t100\t200\t4\nchr2\t0\t100\t5\n"))
    found = read_for_new_model(path, columns="chrom,start,end,depth", poisson="depth")
    assert (found.data.observations.tolist(), found.data.lengths.tolist()) == ([[3], [4], [5]], [2, 1])


def test_a_long_header(sh):
    names = [f"a_long_name_{c}" for c in range(3000)]
    path = Path(sh.write("d.csv", ",".join(names) + "\n" + (",".join(map(str, range(3000))) + "\n") * 2))
    assert read_for_new_model(path, gaussian=names[-1]).data.observations.tolist() == [[2999], [2999]]


def test_numbered_columns_can_be_named(sh):
    for header, chosen in (("0,1,2", "1"), ("id,400,415", "400"), ("400,410,420", "410")):
        path = Path(sh.write("d.csv", header + "\n7,8,9\n6,5,9\n"))
        assert read_for_new_model(path, gaussian=chosen, one_sequence=True).data.observations.tolist() == [[8], [5]]


def test_a_workbook_and_a_pickle_are_called_what_they_are(sh):
    with zipfile.ZipFile("d.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    assert "workbook" in sh.refusal("score", "m.yaml", "d.xlsx")
    with lzma.open("d.csv.xz", "wt") as packed:
        packed.write("symbol\na\n")
    assert "unpack it" in sh.refusal("score", "m.yaml", "d.csv.xz")
    assert "pickle" in sh.refusal("score", "m.yaml", sh.write("d.pkl", pickle.dumps([1, 2])))


@pytest.mark.parametrize(
    "text",
    [
        'note\tsymbol\n"ends\n"\ta\n"\nboth\n"\tb\n',
        'symbol\tnote\na\t"\nbegins"\nb\tx\n',
        'note\tsymbol\n"\nbegins"\ta\nx\tb\n',
        'symbol\tnote\na\t"\nb\t"\n',
    ],
)
def test_a_quote_between_tabs_opens_a_cell_or_is_a_word(sh, text):
    assert sh.rows("score", "m.yaml", sh.write("d.tsv", text)) == sh.rows("score", "m.yaml", "-", stdin="ab")
