"""Rows as CSV or TSV, written as they come."""

import csv
from typing import Any, TextIO

import msgspec

from hmmcos.report.columns import Columnar
from hmmcos.report.table import Report
from hmmcos.report.writers.json import to_json
from hmmcos.spreadsheet import guard


def write_csv(report: Report, out: TextIO, separator: str = ",") -> None:
    """A list or mapping is one cell of JSON, and an unknown value is an empty cell."""
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    if isinstance(report.rows, Columnar):
        writer.writerow(map(guard, report.rows.names))
        _write_blocks(report.rows, out, separator)
        return
    for i, row in enumerate(report.rows):
        if not i:
            writer.writerow(map(guard, row))
        writer.writerow(map(_cell, row.values()))


def write_tsv(report: Report, out: TextIO) -> None:
    write_csv(report, out, "\t")


def _write_blocks(rows: Columnar, out: TextIO, separator: str) -> None:
    """A flat JSON list of the cells is nearly CSV, and msgspec writes numbers ten times as fast as `repr`.

    Two bytes that UTF-8 never uses stand for the start of a row, and for a comma inside a label.
    """

    def label(text: str) -> msgspec.Raw:
        text = guard(text)
        if separator in text or '"' in text or not text.isprintable():
            text = '"' + text.replace('"', '""') + '"'
        return msgspec.Raw(text.encode(errors="backslashreplace").replace(b",", b"\xfe"))

    width, signs = len(rows.names) + 1, bytes.maketrans(b",\xfe", separator.encode() + b",")
    for columns in rows.lists(label, msgspec.Raw(b"")):
        cells: list[Any] = [msgspec.Raw(b"\xff")] * (width * len(columns[0]) + 1)
        for c, column in enumerate(columns, 1):
            cells[c::width] = column
        out.write((to_json(cells)[3:-1] + b",").replace(b",\xff,", b"\n").translate(signs).decode())


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return guard(value)
    return value if value is None or type(value) in (int, float) else to_json(value).decode()
