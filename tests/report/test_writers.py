import csv
import io
import json
import math

import numpy as np
import pytest

from hmmcos.data.alphabet import Cells
from hmmcos.report.columns import Columnar
from hmmcos.report.table import FORMATS, Report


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
