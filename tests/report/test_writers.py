import csv
import io
import json
import math

import numpy as np
import pytest

from hmmcos.data.alphabet import Cells
from hmmcos.report.columns import Columnar
from hmmcos.report.table import FORMATS, Erratum, Report, text_table
from hmmcos.report.wording import accuracy_percent, percent, setting_text


def written(format_name, names, *blocks):
    out = io.StringIO(newline="")
    FORMATS[format_name].write(Report({}, Columnar(names, blocks), []), out)
    return out.getvalue()


def cells(column):
    return written("csv", ["x"], [np.array(column)]).splitlines()[1:]


def test_every_float_is_written_so_that_it_reads_back():
    dice = np.random.default_rng(0)
    anywhere = dice.integers(-(2**63), 2**63, 100_000).view(float)
    powers = np.concatenate([2.0 ** np.arange(-1074, 1024), 10.0 ** np.arange(-320, 308)])
    edges = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), [0.0, -0.0, np.finfo(float).max]]
    values = np.concatenate([anywhere[np.isfinite(anywhere)], dice.random(50_000), *edges])
    assert np.array(json.loads(f"[{','.join(cells(values))}]")).tobytes() == values.tobytes()


def test_numbers_are_written_briefly():
    assert cells([0.1, -23.18, 400.0, 1e-4, 2.5e-7, math.nan]) == ["0.1", "-23.18", "400.0", "0.0001", "2.5e-7", ""]
    wholes = [0, -7, 9, 10, 10**15, 2**63 - 1, -(2**63)]
    assert cells(wholes) == [str(whole) for whole in wholes]


LABELS = ["a,b", 'say "hi"', "two\nlines", "=1+1", "雨\t", "null"]
BLOCKS = [
    [np.array([1, 2, 3]), Cells(LABELS, np.array([0, 1, -1])), np.array([0.5, math.nan, -2.0])],
    [np.array([4, 5, 6, 7]), Cells(LABELS, np.array([2, 3, 4, 5], np.uint8)), np.array([math.inf, 1e-9, 3.0, 0.0])],
]


@pytest.mark.parametrize(("format_name", "separator"), [("csv", ","), ("tsv", "\t")])
def test_labels_are_quoted_and_guarded(format_name, separator):
    text = written(format_name, ["n", "=label", "x"], *BLOCKS)
    n, labels, x = zip(*csv.reader(io.StringIO(text, newline=""), delimiter=separator), strict=True)
    assert n == ("n", *"1234567")
    assert labels == ("'=label", "a,b", 'say "hi"', "", "two\nlines", "'=1+1", "雨\t", "null")
    assert x == ("x", "0.5", "", "-2.0", "", "1e-9", "3.0", "0.0")


def test_json_has_null_for_what_is_unknown():
    rows = json.loads(written("json", ["n", "label", "x"], *BLOCKS))["rows"]
    assert [row["label"] for row in rows] == [*LABELS[:2], None, *LABELS[2:]]
    assert [row["x"] for row in rows] == [0.5, None, -2.0, None, 1e-9, 3.0, 0.0]


def latex(headers, rows, title="Results", notes=()):
    out, table = io.StringIO(), text_table(headers, rows, title)
    table.notes += notes
    FORMATS["latex"].write(Report({}, [], [table]), out)
    return out.getvalue()


def test_a_long_latex_table_breaks_across_pages_under_its_header():
    text = latex(["Name", "N"], [[f"row{i}", str(i)] for i in range(100)])
    assert r"\begin{table}" not in text
    assert "Name & N" in text[text.index(r"\endfirsthead") : text.index(r"\endhead")]
    assert all(f"row{i} & {i} " in text for i in range(100))


@pytest.mark.parametrize("rows", [1, 100])
def test_a_wide_latex_table_is_set_in_parts_that_name_their_rows(rows):
    headers = ["Name", *(f"c{i}" for i in range(40))]
    text = latex(headers, [[f"row{r}", *(f"{i}.125" for i in range(40))] for r in range(rows)])
    parts = [line.removesuffix(r" \\").split(" & ")[1:] for line in text.splitlines() if line.startswith("row0 ")]
    assert [cell for part in parts for cell in part] == [f"{i}.125" for i in range(40)]
    assert max(map(len, parts)) <= 12
    assert text.count(r"\label") == 1


def test_the_parts_of_a_latex_table_number_rows_that_have_one_name():
    text = latex(["Name", *"abcdefghijklmnopqrst"], [["door", *["0.125"] * 20]] * 2)
    assert text.count("\nRow & ") == text.count("\n2 & ") == text.count(r"\toprule") > 1


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ([percent(0.794, 0), percent(0.5), percent(0.61234, 2), percent(0.7)], ["79.4", "50.0", "61.2", "70.0"]),
        ([setting_text(value) for value in (0.0, 0.05, 0.1)], ["0.00", "0.05", "0.10"]),
        (["12.3", "0.223"], [r"12.3\phantom{00}", "0.223"]),
        ([percent(0.5), percent(0.6), accuracy_percent(1e-4)], [r"50.0\phantom{00}", r"60.0\phantom{00}", "99.990"]),
    ],
)
def test_a_latex_column_has_one_number_of_decimals_but_no_false_digit(column, expected):
    lines = latex(["Name", "x"], [["row", cell] for cell in column]).replace(r"\%", "").splitlines()
    assert [line.split()[2] for line in lines if line.startswith("row")] == expected


def test_the_blanks_that_line_up_points_count_toward_the_width_of_a_latex_table():
    # Each cell has 7 signs at most, but lined up they take 12, and nine such columns are wider than a page.
    text = latex(["Name", *"abcdefghi"], [["large", *["123456"] * 9], ["small", *["0.12345"] * 9]])
    assert text.count(r"\begin{tabular}") == 2


def test_latex_keeps_indents_and_sets_lone_greek_letters_as_mathematics():
    text = latex(["Name", "x"], [["  λ-phage ≥ Δt", "1"], ["ύπνος", "2"]])
    assert r"\quad $\lambda$-phage $\geq$ $\Delta$t & 1" in text
    assert "ύπνος & 2" in text


def test_latex_marks_errata_and_leaves_the_numbering_to_latex():
    text = latex(["Name", "x"], [["a", Erratum("0.5")], ["b", "0.6"]], "Table 2: Four states", [Erratum("Wrong.")])
    assert r"\caption{Four states}" in text
    assert r"a & 0.5\rlap{$^\dagger$}" in text
    assert r"$^\dagger$Wrong." in text
    assert text.count(r"\dag") == 2
