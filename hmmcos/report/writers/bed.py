"""Decoded paths as BED."""

from collections.abc import Sequence
from typing import TextIO

import numpy as np

from hmmcos.errors import printable
from hmmcos.report.columns import ITEMS_AT_ONCE
from hmmcos.report.table import Report


def write_bed(report: Report, out: TextIO) -> None:
    """The runs of each row's path, by group: counted from 0, ends excluded. No run spans a hole in the track."""
    shown: dict[Sequence[str], list[str]] = {}
    for row in report.rows:
        track = row["path"].track
        bounds, runs, names = row["path"].runs(by_group=True)
        if track.spans is not None:
            cuts = np.union1d(bounds, np.flatnonzero(track.spans[1:, 0] > track.spans[:-1, 1]) + 1)
            bounds, runs = cuts, runs[bounds.searchsorted(cuts[:-1], "right") - 1]
        name = _bed_field(track.chromosome)
        labels = shown.get(names) or shown.setdefault(names, [*map(_bed_field, names)])
        for at in range(0, len(runs), ITEMS_AT_ONCE):
            starts, ends = track.bases(bounds[at : at + ITEMS_AT_ONCE + 1])
            spans = zip(starts.tolist(), ends.tolist(), runs[at : at + ITEMS_AT_ONCE].tolist(), strict=True)
            out.write("".join([f"{name}\t{start}\t{end}\t{labels[i]}\n" for start, end, i in spans]))


def _bed_field(text: str) -> str:
    """BED readers split at any white space."""
    return printable("_".join(text.split())) or "_"
