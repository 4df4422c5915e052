"""Decoded paths as BED."""

from itertools import pairwise
from typing import TextIO

from hmmcos.errors import printable
from hmmcos.report.columns import ITEMS_AT_ONCE
from hmmcos.report.table import Report


def write_bed(report: Report, out: TextIO) -> None:
    """The runs of each row's path, by group: counted from 0, ends excluded."""
    for row in report.rows:
        bounds, runs, labels = row["path"].runs(by_group=True)
        name, labels = _bed_field(row["sequence"]), [_bed_field(label) for label in labels]
        for at in range(0, len(runs), ITEMS_AT_ONCE):
            edges = (bounds[at : at + ITEMS_AT_ONCE + 1] + row["start"] - 1).tolist()
            spans = zip(pairwise(edges), runs[at : at + ITEMS_AT_ONCE].tolist(), strict=True)
            out.write("".join([f"{name}\t{start}\t{end}\t{labels[i]}\n" for (start, end), i in spans]))


def _bed_field(text: str) -> str:
    """BED readers split at any white space."""
    return printable("_".join(text.split())) or "_"
