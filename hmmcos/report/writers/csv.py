"""Rows as CSV or TSV, written as they come."""

import csv
from typing import Any, TextIO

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
    def label(text: str) -> str:
        text = guard(text)
        return (
            '"' + text.replace('"', '""') + '"' if separator in text or '"' in text or not text.isprintable() else text
        )

    out.writelines(rows.texts(["", *[separator] * (len(rows.names) - 1)], "\n", "", label))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return guard(value)
    return value if value is None or type(value) in (int, float) else to_json(value).decode()
